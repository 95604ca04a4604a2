//! Functions of strings. Lengths and positions count bytes, except in those named `MB_`.

use std::ops::Range;

use foldhash::HashSet;

use super::call::{Call, Outcome, Stop};
use crate::value::{Value, place_of};

/// As in Couchbase, each character becomes one other, so `ß` has no upper case.
fn only(original: char, mut mapped: impl ExactSizeIterator<Item = char>) -> char {
    match mapped.len() {
        1 => mapped.next().unwrap_or(original),
        _ => original,
    }
}

pub fn lower(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.chars()
        .filter_map(|c| c.to_lowercase().next())
        .collect()
}

pub fn upper(text: &str) -> String {
    text.chars().map(|c| only(c, c.to_uppercase())).collect()
}

pub fn title(text: &str) -> String {
    let mut is_in_word = false;
    let capitalise = |c: char| {
        let starts_word = !std::mem::replace(&mut is_in_word, c.is_alphanumeric() || c == '_');
        if starts_word {
            only(c, c.to_uppercase())
        } else {
            c
        }
    };
    lower(text).chars().map(capitalise).collect()
}

/// A place counted from `base`, or `base - 1` if nothing was found.
pub fn position(found: Option<usize>, base: i64) -> Value {
    (found.map_or(-1, |place| place as i64) + base).into()
}

pub fn character_position(call: &Call<'_>, base: i64) -> Outcome {
    let text = call.text(0)?;
    let found = text.find(call.text(1)?);
    Ok(position(
        found.map(|place| text[..place].chars().count()),
        base,
    ))
}

/// A separator, then strings and arrays of strings.
pub fn join(call: &Call<'_>) -> Outcome {
    let separator = call.text(0)?;
    let parts = call[1..].iter().flat_map(Value::as_list);
    let parts: Vec<_> = (parts.map(Value::as_text).collect::<Option<_>>()).ok_or(Stop::Null)?;
    call.check_size(parts.len(), separator.len())?;
    Ok(parts.join(separator).into())
}

/// The text, cut to the length asked for, and the padding that it needs.
pub fn pad<'a>(call: &Call<'a>) -> Outcome<(&'a str, String)> {
    let (text, length) = (call.text(0)?, call.count(1)?);
    let filler = call.optional(2, Call::text)?.unwrap_or(" ");
    if filler.is_empty() {
        return Err(Stop::Null);
    }
    call.check_size(length, 1)?;
    let kept = &text[..text.floor_char_boundary(length)];
    let lacking = length.saturating_sub(text.len());
    let mut padding = filler.repeat(lacking.div_ceil(filler.len()));
    padding.truncate(padding.floor_char_boundary(lacking));
    Ok((kept, padding))
}

/// The test for the characters that a trim removes.
pub fn trimmed(call: &Call<'_>) -> Outcome<impl Fn(char) -> bool> {
    let listed = call.optional(1, Call::text)?;
    let listed: Option<HashSet<_>> = listed.map(|it| it.chars().collect());
    Ok(move |c: char| {
        listed
            .as_ref()
            .map_or(c.is_ascii_whitespace(), |it| it.contains(&c))
    })
}

pub fn repeat(call: &Call<'_>) -> Outcome {
    let (text, count) = (call.text(0)?, call.count(1)?);
    call.check_size(count, text.len())?;
    Ok(text.repeat(count).into())
}

pub fn replace(call: &Call<'_>) -> Outcome {
    let (text, old, new, limit) = (call.text(0)?, call.text(1)?, call.text(2)?, call.limit(3)?);
    call.check_size(text.matches(old).take(limit).count(), new.len())?;
    Ok(text.replacen(old, new, limit).into())
}

pub fn split(call: &Call<'_>) -> Outcome {
    let text = call.text(0)?;
    match call.optional(1, Call::text)? {
        None => call.collect(text.split_whitespace()),
        Some("") => call.collect(text.chars().map(String::from)),
        Some(separator) => call.collect(text.split(separator)),
    }
}

pub fn suffixes(call: &Call<'_>) -> Outcome {
    let text = call.text(0)?;
    call.collect(text.char_indices().map(|(start, _)| &text[start..]))
}

/// What SUBSTR's arguments choose from `len` units.
fn chosen(call: &Call<'_>, base: i64, len: usize) -> Outcome<Range<usize>> {
    let position = call.int(1)?;
    let start = place_of(
        if position > 0 {
            position - base
        } else {
            position
        },
        len,
    );
    let start = start.filter(|&start| start < len).ok_or(Stop::Null)?;
    let count = call.optional(2, Call::count)?.unwrap_or(len);
    Ok(start..len.min(start.saturating_add(count)))
}

pub fn bytes_from(call: &Call<'_>, base: i64) -> Outcome {
    let bytes = call.text(0)?.as_bytes();
    Ok((*String::from_utf8_lossy(&bytes[chosen(call, base, bytes.len())?])).into())
}

pub fn characters_from(call: &Call<'_>, base: i64) -> Outcome {
    let characters = call.text(0)?.chars();
    let range = chosen(call, base, characters.clone().count())?;
    Ok(characters
        .skip(range.start)
        .take(range.len())
        .collect::<String>()
        .into())
}
