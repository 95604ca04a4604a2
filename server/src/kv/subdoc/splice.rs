//! One mutation of valid JSON text, which leaves it valid and touches no other byte.

use std::num::IntErrorKind;
use std::ops::Range;

use taproom_store::json;

use super::path::{self, Place, Step};
use crate::kv::status::Status;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    AddMember,
    SetMember,
    Remove,
    Replace,
    Append,
    Prepend,
    Insert,
    AppendUnique,
    Count,
}

impl Operation {
    pub fn parse(opcode: u8) -> Option<Self> {
        Some(match opcode {
            0xc7 => Self::AddMember,
            0xc8 => Self::SetMember,
            0xc9 => Self::Remove,
            0xca => Self::Replace,
            0xcb => Self::Append,
            0xcc => Self::Prepend,
            0xcd => Self::Insert,
            0xce => Self::AppendUnique,
            0xcf => Self::Count,
            _ => return None,
        })
    }

    /// Whether the path names an array, which may be the document itself.
    pub fn extends_array(self) -> bool {
        matches!(self, Self::Append | Self::Prepend | Self::AppendUnique)
    }
}

/// The bytes to take out of the text, and those to put in their place.
type Splice = (Range<usize>, Vec<u8>);

/// Changes `text`, or fails and leaves it alone. A counter returns its new value.
pub fn apply(
    text: &mut Vec<u8>,
    operation: Operation,
    path: &[u8],
    value: &[u8],
    creates_parents: bool,
) -> Result<Option<String>, Status> {
    let steps = path::parse(path)?;
    let editor = Editor {
        text,
        steps: &steps,
        creates_parents,
    };
    let value = value.trim_ascii();
    let mut sum = None;
    let (range, replacement) = match (operation, steps.last()) {
        (Operation::Append | Operation::Prepend | Operation::AppendUnique, _) => {
            editor.extend(operation, value)?
        }
        (Operation::AddMember | Operation::SetMember, Some(Step::Name(_))) => {
            editor.set(operation, value)?
        }
        (Operation::Replace, Some(_)) => editor.set(operation, value)?,
        (Operation::Insert, Some(Step::Index(index))) => editor.insert(*index, value)?,
        (Operation::Remove, Some(last)) => editor.remove(last)?,
        (Operation::Count, Some(_)) => {
            let (splice, counted) = editor.count(value)?;
            sum = Some(counted);
            splice
        }
        _ => return Err(Status::PathInvalid),
    };
    text.splice(range, replacement);
    Ok(sum)
}

struct Editor<'a> {
    text: &'a [u8],
    steps: &'a [Step],
    creates_parents: bool,
}

impl Editor<'_> {
    fn set(&self, operation: Operation, value: &[u8]) -> Result<Splice, Status> {
        json::validate(value).map_err(|_| Status::CannotInsert)?;
        check_depth(value, self.steps.len())?;
        match (path::follow(self.text, self.steps)?, operation) {
            (Place::Value(_), Operation::AddMember) => Err(Status::PathExists),
            (Place::Value(old), _) => Ok((json::span(self.text, old), value.to_vec())),
            (Place::Gap { .. }, Operation::Replace) => Err(Status::PathNotFound),
            (Place::Gap { container, missing }, _) => self.create(container, missing, value),
        }
    }

    fn count(&self, delta: &[u8]) -> Result<(Splice, String), Status> {
        let delta = integer(delta)
            .ok()
            .filter(|delta| *delta != 0)
            .ok_or(Status::DeltaInvalid)?;
        match path::follow(self.text, self.steps)? {
            Place::Value(old) => {
                let sum = integer(old)?
                    .checked_add(delta)
                    .ok_or(Status::CannotInsert)?
                    .to_string();
                Ok(((json::span(self.text, old), sum.clone().into()), sum))
            }
            Place::Gap { container, missing } => {
                let sum = delta.to_string();
                Ok((self.create(container, missing, sum.as_bytes())?, sum))
            }
        }
    }

    fn extend(&self, operation: Operation, values: &[u8]) -> Result<Splice, Status> {
        let as_array = array_of(values, self.steps.len())?;
        if operation == Operation::AppendUnique
            && (is_container(values) || json::validate(values).is_err())
        {
            return Err(Status::CannotInsert);
        }
        let array = match path::follow(self.text, self.steps)? {
            Place::Value(array @ [b'[', ..]) => array,
            Place::Value(_) => return Err(Status::PathMismatch),
            Place::Gap { container, missing } if self.creates_parents => {
                return self.create(container, missing, &as_array);
            }
            Place::Gap { .. } => return Err(Status::PathNotFound),
        };
        if operation == Operation::AppendUnique {
            json::elements(array).try_for_each(|element| match element {
                _ if is_container(element) => Err(Status::PathMismatch),
                _ if element == values => Err(Status::PathExists),
                _ => Ok(()),
            })?;
        }
        Ok(match (operation, json::elements(array).next()) {
            (Operation::Prepend, Some(first)) => self.before(first, values),
            _ => self.at_end(array, values),
        })
    }

    fn insert(&self, index: usize, values: &[u8]) -> Result<Splice, Status> {
        array_of(values, self.steps.len() - 1)?;
        match path::follow(self.text, self.steps)? {
            Place::Value(element) => Ok(self.before(element, values)),
            Place::Gap {
                container,
                missing: [_],
            } if json::elements(container).count() == index => Ok(self.at_end(container, values)),
            Place::Gap { .. } => Err(Status::PathNotFound),
        }
    }

    /// Removes every member of that name, so that no earlier one comes to light.
    fn remove(&self, last: &Step) -> Result<Splice, Status> {
        let target = json::span(self.text, path::find(self.text, self.steps)?);
        let container = path::find(self.text, &self.steps[..self.steps.len() - 1])?;
        let members = json::members(container).map(|(name, value)| {
            let item = json::span(self.text, name).start - 1..json::span(self.text, value).end;
            (item, matches!(last, Step::Name(doomed) if doomed == name))
        });
        let elements = json::elements(container).map(|element| {
            let item = json::span(self.text, element);
            (item.clone(), item == target)
        });

        let (mut all, mut kept): (Option<Range<usize>>, _) = (None, Vec::new());
        for (item, is_doomed) in members.chain(elements) {
            let before = all.unwrap_or(item.start..item.start);
            if !is_doomed {
                // An item brings the comma before it along, unless it is now the first.
                let start = if kept.is_empty() {
                    item.start
                } else {
                    before.end
                };
                kept.extend_from_slice(&self.text[start..item.end]);
            }
            all = Some(before.start..item.end);
        }
        Ok((all.ok_or(Status::PathNotFound)?, kept))
    }

    /// Adds `value` to an object, under the names in `missing`. Elements are never created.
    fn create(&self, object: &[u8], missing: &[Step], value: &[u8]) -> Result<Splice, Status> {
        if missing.len() > 1 && !self.creates_parents {
            return Err(Status::PathNotFound);
        }
        let mut member = Vec::new();
        for step in missing {
            let Step::Name(name) = step else {
                return Err(Status::PathNotFound);
            };
            let opener: &[u8] = if member.is_empty() { b"\"" } else { b"{\"" };
            member.extend([opener, name, b"\":"].concat());
        }
        member.extend_from_slice(value);
        member.resize(member.len() + missing.len() - 1, b'}');
        Ok(self.at_end(object, &member))
    }

    fn before(&self, item: &[u8], items: &[u8]) -> Splice {
        let start = json::span(self.text, item).start;
        (start..start, [items, b","].concat())
    }

    fn at_end(&self, container: &[u8], items: &[u8]) -> Splice {
        let unclosed = container[..container.len() - 1].trim_ascii_end();
        let end = json::span(self.text, unclosed).end;
        let comma: &[u8] = if unclosed.len() == 1 { b"" } else { b"," };
        (end..end, [comma, items].concat())
    }
}

fn is_container(value: &[u8]) -> bool {
    matches!(value, [b'{' | b'[', ..])
}

/// Checks one or more values joined by commas, bound for an array that lies `depth` deep.
fn array_of(values: &[u8], depth: usize) -> Result<Vec<u8>, Status> {
    let array = [b"[", values, b"]"].concat();
    if values.is_empty() || json::validate(&array).is_err() {
        return Err(Status::CannotInsert);
    }
    check_depth(&array, depth)?;
    Ok(array)
}

/// Checks that a valid value is still valid inside `depth` containers.
fn check_depth(value: &[u8], depth: usize) -> Result<(), Status> {
    if depth + memchr::memchr2_iter(b'[', b'{', value).count() <= json::MAX_DEPTH {
        return Ok(());
    }
    let nested = [&b"[".repeat(depth), value, &b"]".repeat(depth)].concat();
    json::validate(&nested).map_err(|_| Status::ValueTooDeep)
}

fn integer(text: &[u8]) -> Result<i64, Status> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let text = str::from_utf8(text)
        .ok()
        .filter(|_| digits.iter().all(u8::is_ascii_digit));
    text.ok_or(Status::PathMismatch)?
        .parse()
        .map_err(|error: std::num::ParseIntError| match error.kind() {
            IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => Status::NumberTooLarge,
            _ => Status::PathMismatch,
        })
}
