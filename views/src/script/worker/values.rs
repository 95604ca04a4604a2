//! Between JSON text and boa's values.

use boa_engine::object::builtins::JsArray;
use boa_engine::property::{PropertyDescriptor, PropertyKey};
use boa_engine::{Context, JsObject, JsResult, JsString, JsValue, js_string};

use crate::script::json;

/// `JSON.parse(text)`, for text that is known to be valid.
pub fn from_json(text: &[u8], context: &mut Context) -> JsValue {
    match text.first() {
        Some(b'{') => {
            let prototype = context.intrinsics().constructors().object().prototype();
            // Not a shared shape: documents use ids as member names, and boa keeps every shape.
            let object = JsObject::from_proto_and_data(
                prototype,
                boa_engine::builtins::object::OrdinaryObject,
            );
            for (name, value) in json::members(text) {
                let member = PropertyDescriptor::builder()
                    .writable(true)
                    .enumerable(true)
                    .configurable(true);
                object.insert_property(
                    PropertyKey::from(string(name)),
                    member.value(from_json(value, context)),
                );
            }
            object.into()
        }
        Some(b'[') => {
            let elements: Vec<_> = json::elements(text)
                .map(|element| from_json(element, context))
                .collect();
            JsArray::from_iter(elements, context).into()
        }
        Some(b'"') => string(json::unquoted(text)).into(),
        Some(b't') => true.into(),
        Some(b'f') => false.into(),
        Some(b'n') | None => JsValue::null(),
        Some(_) => number(json::number(text)),
    }
}

/// boa is quicker with numbers that it holds as integers.
pub fn number(number: f64) -> JsValue {
    let integer = number as i32;
    // boa overflows when it negates `i32::MIN`, so that one stays a double.
    if f64::from(integer).to_bits() == number.to_bits() && integer != i32::MIN {
        integer.into()
    } else {
        JsValue::rational(number)
    }
}

fn string(unquoted: &[u8]) -> JsString {
    let text = String::from_utf8_lossy(unquoted);
    if text.contains('\\') {
        JsString::from(&json::code_units(&text)[..])
    } else {
        JsString::from(&*text)
    }
}

/// `stringify(value)`, with `null` for what has no JSON.
pub fn to_json(value: &JsValue, stringify: &JsObject, context: &mut Context) -> JsResult<Vec<u8>> {
    let mut text = Vec::new();
    if let Some(number) = value.as_number() {
        json::write_number(&mut text, number);
    } else if value.is_null_or_undefined() {
        text.extend_from_slice(b"null");
    } else {
        let result = stringify.call(&JsValue::undefined(), std::slice::from_ref(value), context)?;
        text = result
            .as_string()
            .map_or_else(|| "null".into(), |text| text.to_std_string_lossy())
            .into_bytes();
    }
    Ok(text)
}

/// The `length` of an array, or of anything like one.
pub fn length(list: &JsObject, context: &mut Context) -> JsResult<usize> {
    let length = list.get(js_string!("length"), context)?;
    Ok(length.to_length(context)? as usize)
}

/// Its elements, with `undefined` for each hole.
pub fn elements(list: &JsObject, context: &mut Context) -> JsResult<Vec<JsValue>> {
    let indices = 0..length(list, context)?;
    indices.map(|index| list.get(index, context)).collect()
}
