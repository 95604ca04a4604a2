//! JSON merge patch, in one copy of the document however many members change.

use std::collections::HashMap;

use taproom_store::json;

use super::{Work, check_members, member_start};
use crate::http::ApiError;

/// What the patch says about one name.
struct Change<'a> {
    /// As the patch spells it.
    name: &'a [u8],
    value: &'a [u8],
    /// The last member of that name in the target, which is the one that readers see.
    position: Option<usize>,
}

pub(super) fn apply(document: &[u8], patch: &[u8], work: &mut Work) -> Result<Vec<u8>, ApiError> {
    let root = json::span(document, document.trim_ascii());
    let mut out = Vec::with_capacity(document.len() + patch.len());
    out.extend_from_slice(&document[..root.start]);
    merge(&mut out, &document[root.clone()], patch, work)?;
    out.extend_from_slice(&document[root.end..]);
    Ok(out)
}

fn merge(out: &mut Vec<u8>, target: &[u8], patch: &[u8], work: &mut Work) -> Result<(), ApiError> {
    if !patch.starts_with(b"{") {
        out.extend_from_slice(patch);
        return Ok(());
    }
    let target = if target.starts_with(b"{") {
        target
    } else {
        b"{}"
    };
    work.spend(2 * (target.len() + patch.len()))?;
    check_members(patch)?;

    let (mut changes, mut by_name) = (Vec::<Change>::new(), HashMap::new());
    for (name, value) in json::members(patch) {
        let index = *by_name.entry(json::unescape(name)).or_insert(changes.len());
        if let Some(repeated) = changes.get_mut(index) {
            repeated.value = value;
        } else {
            changes.push(Change {
                name,
                value,
                position: None,
            });
        }
    }
    let index_of = |name| by_name.get(&json::unescape(name)).copied();
    for (position, (name, _)) in json::members(target).enumerate() {
        if let Some(index) = index_of(name) {
            changes[index].position = Some(position);
        }
    }

    // Each member brings the comma and space before it, but the first one kept follows the brace.
    let opening = json::members(target)
        .next()
        .map_or(1, |(name, _)| member_start(target, name));
    out.extend_from_slice(&target[..opening]);
    let (mut read_to, mut is_first) = (opening, true);
    for (position, (name, value)) in json::members(target).enumerate() {
        let value_at = json::span(target, value);
        let start = if is_first {
            member_start(target, name)
        } else {
            read_to
        };
        read_to = value_at.end;
        let change = index_of(name).map(|index| &changes[index]);
        if change.is_some_and(|change| change.value == b"null") {
            continue;
        }
        is_first = false;
        out.extend_from_slice(&target[start..value_at.start]);
        match change.filter(|change| change.position == Some(position)) {
            Some(change) => merge(out, value, change.value, work)?,
            None => out.extend_from_slice(value),
        }
    }
    for change in changes
        .iter()
        .filter(|change| change.position.is_none() && change.value != b"null")
    {
        out.extend_from_slice(if std::mem::take(&mut is_first) {
            b"\""
        } else {
            b",\""
        });
        out.extend_from_slice(change.name);
        out.extend_from_slice(b"\":");
        merge(out, b"", change.value, work)?;
    }
    out.extend_from_slice(&target[read_to..]);
    Ok(())
}
