//! SQL++'s values: JSON's, with MISSING and binary.
//!
//! An array or an object that comes from a document stays as its text, and is parsed a level at a
//! time if anything looks inside. So a document that a statement only passes on is never parsed,
//! and comes back as it was written.

mod json;
pub mod key;
mod order;

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use taproom_store::json as skim;

pub use json::parse_number;

/// A string or a name.
pub type Text = Arc<str>;
/// An object's member.
pub type Member = (Text, Value);

/// Up to this size, skimming an object's text for each member is cheaper than parsing it.
const SKIMMED_BYTES: usize = 1024;
/// Up to this many members, comparing each pair of names is cheaper than hashing them.
const FEW_MEMBERS: usize = 16;

/// Any value. Clones share their contents.
#[derive(Clone, Debug, Default)]
pub enum Value {
    /// What an absent member is.
    #[default]
    Missing,
    /// `null`.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// Every whole number that fits.
    Int(i64),
    /// Any other number.
    Float(f64),
    /// A string.
    Text(Text),
    /// An array.
    Array(Arc<Container<Value>>),
    /// An object. Its names differ, and none of its values is MISSING.
    Object(Arc<Container<Member>>),
    /// A document that is not JSON.
    Binary(Arc<[u8]>),
}

/// The contents of an array or an object.
#[derive(Debug)]
pub struct Container<T> {
    /// Its JSON, if it came as that.
    stored: Option<Bytes>,
    parsed: OnceLock<Vec<T>>,
    bytes: usize,
    built_depth: usize,
}

impl<T> Container<T> {
    fn stored(text: Bytes) -> Arc<Self> {
        Arc::new(Self {
            bytes: size_of::<Self>() + text.len(),
            stored: Some(text),
            parsed: OnceLock::new(),
            built_depth: 0,
        })
    }

    fn built(items: Vec<T>, measure: impl Fn(&T) -> (usize, usize)) -> Arc<Self> {
        let (mut bytes, mut depth) = (size_of::<Self>(), 0);
        for (item_bytes, item_depth) in items.iter().map(measure) {
            bytes = bytes.saturating_add(item_bytes);
            depth = depth.max(item_depth);
        }
        Arc::new(Self {
            stored: None,
            parsed: items.into(),
            bytes,
            built_depth: depth + 1,
        })
    }

    fn parse(&self, parse: impl FnOnce(&Bytes) -> Vec<T>) -> &[T] {
        (self.parsed).get_or_init(|| self.stored.as_ref().map(parse).unwrap_or_default())
    }
}

impl Container<Value> {
    pub(crate) fn elements(&self) -> &[Value] {
        self.parse(|text| {
            let elements = skim::elements(text);
            elements.map(|part| Value::read(text, part)).collect()
        })
    }
}

impl Container<Member> {
    /// In the order in which they were written.
    pub(crate) fn members(&self) -> &[Member] {
        self.parse(|text| {
            let read = |(name, part)| (skim::unescape(name).into(), Value::read(text, part));
            without_repeats(skim::members(text).map(read).collect())
        })
    }

    /// In order of name.
    pub(crate) fn sorted(&self) -> Vec<&Member> {
        let mut members: Vec<_> = self.members().iter().collect();
        members.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        members
    }

    pub(crate) fn get(&self, name: &str) -> Value {
        let found = match &self.stored {
            Some(text) if text.len() <= SKIMMED_BYTES => {
                skim::member(text, name).map(|part| Value::read(text, part))
            }
            _ => (self.members().iter().find(|(own, _)| **own == *name)).map(|it| it.1.clone()),
        };
        found.unwrap_or_default()
    }
}

/// Of members with one name, the last gives the value and the first the place.
fn without_repeats(members: Vec<Member>) -> Vec<Member> {
    let is_new =
        |(place, (name, _)): (usize, &Member)| members[..place].iter().all(|it| it.0 != *name);
    if members.len() <= FEW_MEMBERS && members.iter().enumerate().all(is_new) {
        return members;
    }
    let (mut places, mut kept) = (foldhash::HashMap::default(), Vec::<Member>::new());
    for (name, value) in members {
        let place = *places.entry(name.clone()).or_insert(kept.len());
        match kept.get_mut(place) {
            Some(earlier) => earlier.1 = value,
            None => kept.push((name, value)),
        }
    }
    kept
}

impl Value {
    pub(crate) fn array(elements: Vec<Self>) -> Self {
        Self::Array(Container::built(elements, |it| {
            (it.size(), it.built_depth())
        }))
    }

    /// Leaves out the members that are MISSING.
    pub(crate) fn object(mut members: Vec<Member>) -> Self {
        members.retain(|(_, value)| !value.is_missing());
        let measure = |(name, value): &Member| {
            let name_bytes = size_of::<Text>() + name.len();
            (name_bytes + value.size(), value.built_depth())
        };
        Self::Object(Container::built(without_repeats(members), measure))
    }

    pub(crate) fn object_of<const N: usize>(members: [(&str, Self); N]) -> Self {
        Self::object(members.map(|(name, value)| (name.into(), value)).into())
    }

    /// About how much memory it takes, counting shared parts each time.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Text(text) => text.len(),
                Self::Binary(bytes) => bytes.len(),
                Self::Array(array) => array.bytes,
                Self::Object(object) => object.bytes,
                _ => 0,
            }
    }

    /// How deeply expressions have nested it. Stored text has a limit of its own.
    #[inline]
    pub(crate) fn built_depth(&self) -> usize {
        match self {
            Self::Array(array) => array.built_depth,
            Self::Object(object) => object.built_depth,
            _ => 0,
        }
    }

    /// A copy that keeps no larger buffer alive, and so takes what [`Self::size`] says.
    pub(crate) fn detached(&self) -> Self {
        if !self.is_container() {
            return self.clone();
        }
        let mut packed = Vec::new();
        key::pack(self, &mut packed);
        key::decode(&mut &packed[..])
    }

    #[inline]
    pub(crate) fn is_missing(&self) -> bool {
        matches!(self, Self::Missing)
    }

    /// Whether it is neither MISSING nor NULL.
    #[inline]
    pub(crate) fn is_valued(&self) -> bool {
        !matches!(self, Self::Missing | Self::Null)
    }

    pub(crate) fn is_container(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Object(_))
    }

    /// Whether WHERE would keep it.
    #[inline]
    pub(crate) fn is_true(&self) -> bool {
        match self {
            Self::Missing | Self::Null => false,
            Self::Bool(truth) => *truth,
            Self::Int(number) => *number != 0,
            Self::Float(number) => !number.is_nan(),
            Self::Text(text) => !text.is_empty(),
            Self::Array(array) => !array.elements().is_empty(),
            Self::Object(object) => !object.members().is_empty(),
            Self::Binary(bytes) => !bytes.is_empty(),
        }
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Int(_) | Self::Float(_) => "number",
            Self::Text(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
            Self::Binary(_) => "binary",
        }
    }

    pub(crate) fn as_number(&self) -> Option<f64> {
        match *self {
            Self::Int(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    pub(crate) fn as_int(&self) -> Option<i64> {
        match *self {
            Self::Int(number) => Some(number),
            _ => None,
        }
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn as_array(&self) -> Option<&[Self]> {
        match self {
            Self::Array(array) => Some(array.elements()),
            _ => None,
        }
    }

    /// The elements of an array. Any other value stands for a list of one.
    pub(crate) fn as_list(&self) -> &[Self] {
        self.as_array().unwrap_or(std::slice::from_ref(self))
    }

    pub(crate) fn as_object(&self) -> Option<&Container<Member>> {
        match self {
            Self::Object(object) => Some(object),
            _ => None,
        }
    }

    /// MISSING unless it is an object that has the member.
    #[inline]
    pub(crate) fn member(&self, name: &str) -> Self {
        self.as_object().map_or(Self::Missing, |it| it.get(name))
    }
}

/// The place in a list of `len` that `index` names, counting from the end if it is negative.
pub fn place_of(index: i64, len: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + len as i64 } else { index }).ok()
}

/// What most operators give instead of a result: MISSING if an operand is, else NULL if one is.
#[inline]
pub fn unknown_among<'a>(operands: impl IntoIterator<Item = &'a Value>) -> Option<Value> {
    let mut unknown = None;
    for operand in operands {
        match operand {
            Value::Missing => return Some(Value::Missing),
            Value::Null => unknown = Some(Value::Null),
            _ => {}
        }
    }
    unknown
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Int(count as i64)
    }
}

impl From<i128> for Value {
    fn from(number: i128) -> Self {
        i64::try_from(number).map_or_else(|_| (number as f64).into(), Self::Int)
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        if number.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(&number) {
            Self::Int(number as i64)
        } else {
            Self::Float(number)
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<T: Into<Self>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        Self::array(elements.into_iter().map(Into::into).collect())
    }
}
