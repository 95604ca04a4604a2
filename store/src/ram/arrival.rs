//! A record that is in the log, on its way to being shown to readers.

use super::entry::{Entry, ram_cost};
use crate::Version;
use crate::engine::Update;

/// A larger record is not copied under a shard's lock.
const MAX_OVERWRITTEN_BYTES: usize = 4 << 10;

pub(crate) struct Arrival<'a> {
    pub(super) update: &'a Update,
    pub(super) hash: u64,
    /// The JSON value of its type field.
    pub(super) type_value: Option<&'a [u8]>,
    pub(super) placement: Placement,
}

/// How a record is to become resident.
pub(super) enum Placement {
    /// It is a tombstone that no key leads to, or this is a standby.
    None,
    New(Entry),
    /// In the memory of the version that it replaces, which was read a moment ago and so is in the
    /// processor's cache.
    OverOld,
}

impl<'a> Arrival<'a> {
    /// Copies the record, so call it under no lock.
    pub fn new(
        update: &'a Update,
        hash: u64,
        type_value: Option<&'a [u8]>,
        is_serving: bool,
    ) -> Self {
        let cost = |version: Version| ram_cost(update.record.key.borrowed(), &version);
        let placement = match update.leaves().filter(|_| is_serving).map(cost) {
            None => Placement::None,
            Some(new @ ..=MAX_OVERWRITTEN_BYTES) if update.replaces.map(cost) == Some(new) => {
                Placement::OverOld
            }
            Some(_) => Placement::New(Entry::new(&update.record)),
        };
        Self {
            update,
            hash,
            type_value,
            placement,
        }
    }
}
