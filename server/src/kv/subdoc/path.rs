//! Sub-document paths, such as ``a.`b.c`[2][-1]``, and following one through a document's text.

use taproom_store::json;

use crate::kv::status::Status;

const MAX_PATH_BYTES: usize = 1024;
const MAX_STEPS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// A member's name as JSON writes it, escapes included.
    Name(Vec<u8>),
    Index(usize),
    Last,
}

/// The empty path has no steps, and stands for the whole document.
pub fn parse(mut path: &[u8]) -> Result<Vec<Step>, Status> {
    if path.len() > MAX_PATH_BYTES {
        return Err(Status::PathTooLong);
    }
    let mut steps = Vec::new();
    while !path.is_empty() {
        if steps.len() == MAX_STEPS {
            return Err(Status::PathTooLong);
        }
        let step = match path {
            [b'[', rest @ ..] => index(rest),
            _ if steps.is_empty() => name(path),
            [b'.', rest @ ..] => name(rest),
            _ => None,
        };
        let (step, rest) = step.ok_or(Status::PathInvalid)?;
        steps.push(step);
        path = rest;
    }
    Ok(steps)
}

fn index(path: &[u8]) -> Option<(Step, &[u8])> {
    let end = memchr::memchr(b']', path)?;
    let step = match &path[..end] {
        b"-1" => Step::Last,
        digits @ [b'0'..=b'9', ..] => Step::Index(str::from_utf8(digits).ok()?.parse().ok()?),
        _ => return None,
    };
    Some((step, &path[end + 1..]))
}

/// Backticks quote punctuation, and two in a row stand for one.
fn name(mut path: &[u8]) -> Option<(Step, &[u8])> {
    let (mut name, mut is_quoted) = (Vec::new(), false);
    loop {
        path = match path {
            [b'`', b'`', rest @ ..] => {
                name.push(b'`');
                rest
            }
            [b'`', rest @ ..] => {
                is_quoted = !is_quoted;
                rest
            }
            [] | [b'.' | b'[', ..] if !is_quoted => break,
            [] => return None,
            [b']', ..] if !is_quoted => return None,
            [byte, rest @ ..] => {
                name.push(*byte);
                rest
            }
        };
    }
    // A mutation writes the name between quotes as it is.
    let is_usable = !name.is_empty() && json::validate(&[b"\"", &*name, b"\""].concat()).is_ok();
    is_usable.then_some((Step::Name(name), path))
}

/// How far a path leads.
pub enum Place<'text, 'path> {
    /// To this value.
    Value(&'text [u8]),
    /// To `container`, which lacks the first of the `missing` steps.
    Gap {
        container: &'text [u8],
        missing: &'path [Step],
    },
}

/// Follows `steps` through valid JSON. Of repeated names the last counts, as it does in views.
pub fn follow<'text, 'path>(
    text: &'text [u8],
    steps: &'path [Step],
) -> Result<Place<'text, 'path>, Status> {
    let mut value = text.trim_ascii();
    for (taken, step) in steps.iter().enumerate() {
        let next = match (step, value.first()) {
            (Step::Name(name), Some(b'{')) => json::members(value)
                .filter(|(written, _)| written == name)
                .last()
                .map(|(_, value)| value),
            (Step::Index(index), Some(b'[')) => json::elements(value).nth(*index),
            (Step::Last, Some(b'[')) => json::elements(value).last(),
            _ => return Err(Status::PathMismatch),
        };
        match next {
            Some(next) => value = next,
            None => {
                return Ok(Place::Gap {
                    container: value,
                    missing: &steps[taken..],
                });
            }
        }
    }
    Ok(Place::Value(value))
}

/// The value that a path leads to, which must exist.
pub fn find<'text>(text: &'text [u8], steps: &[Step]) -> Result<&'text [u8], Status> {
    match follow(text, steps)? {
        Place::Value(value) => Ok(value),
        Place::Gap { .. } => Err(Status::PathNotFound),
    }
}
