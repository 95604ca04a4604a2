//! Notices when a script has changed the global object or any built-in.
//!
//! Freezing them would be simpler, but breaks honest code: polyfills fail, and so does
//! `counts["constructor"] = 1` on an ordinary object.

use std::collections::HashSet;

use boa_engine::property::{PropertyDescriptor, PropertyKey};
use boa_engine::{Context, JsObject, JsResult, JsValue};

/// A record of every object that a script can reach before it has run.
pub struct Pristine(Vec<Recorded>);

struct Recorded {
    object: JsObject,
    prototype: Option<JsObject>,
    was_extensible: bool,
    properties: Vec<(PropertyKey, PropertyDescriptor)>,
}

impl Pristine {
    pub fn record(context: &mut Context) -> JsResult<Self> {
        let mut unvisited = unnamed_intrinsics(context);
        unvisited.push(context.global_object());
        let mut seen = HashSet::new();
        let mut records = Vec::new();
        while let Some(object) = unvisited.pop() {
            if !seen.insert(std::ptr::from_ref(object.as_ref()).addr()) {
                continue;
            }
            let keys = object.own_property_keys(context)?;
            let described = |key| Some((object.borrow().properties().get(&key)?, key));
            let properties: Vec<_> = keys
                .into_iter()
                .filter_map(described)
                .map(|(property, key)| (key, property))
                .collect();
            let held = properties
                .iter()
                .flat_map(|(_, property)| contents(property));
            unvisited.extend(
                held.filter_map(|value| value?.as_object())
                    .chain(object.prototype()),
            );
            records.push(Recorded {
                prototype: object.prototype(),
                was_extensible: object.is_extensible(context)?,
                object,
                properties,
            });
        }
        Ok(Self(records))
    }

    pub fn is_intact(&self, context: &mut Context) -> bool {
        self.0.iter().all(|record| {
            record
                .object
                .is_extensible(context)
                .is_ok_and(|is| is == record.was_extensible)
                && record.is_intact()
        })
    }
}

impl Recorded {
    fn is_intact(&self) -> bool {
        let object = self.object.borrow();
        let count = object.shape().keys().len() + object.properties().index_property_keys().len();
        count == self.properties.len()
            && object.prototype() == self.prototype
            && self.properties.iter().all(|(key, was)| {
                object
                    .properties()
                    .get(key)
                    .is_some_and(|now| is_same(was, &now))
            })
    }
}

fn contents(property: &PropertyDescriptor) -> [Option<&JsValue>; 3] {
    [property.value(), property.get(), property.set()]
}

fn is_same(was: &PropertyDescriptor, now: &PropertyDescriptor) -> bool {
    let flags = |property: &PropertyDescriptor| {
        [
            property.writable(),
            property.enumerable(),
            property.configurable(),
        ]
    };
    flags(was) == flags(now)
        && contents(was)
            .into_iter()
            .zip(contents(now))
            .all(|pair| match pair {
                (Some(was), Some(now)) => JsValue::same_value(was, now),
                (was, now) => was.is_none() && now.is_none(),
            })
}

/// Built-ins that no global leads to, but that a script can get from a value that it makes.
fn unnamed_intrinsics(context: &Context) -> Vec<JsObject> {
    let constructors = context.intrinsics().constructors();
    let iterators = context.intrinsics().objects().iterator_prototypes();
    vec![
        constructors.async_function().constructor(),
        constructors.generator_function().constructor(),
        constructors.async_generator_function().constructor(),
        iterators.array(),
        iterators.string(),
        iterators.regexp_string(),
        iterators.map(),
        iterators.set(),
        iterators.iterator_helper(),
        iterators.wrap_for_valid_iterator(),
    ]
}
