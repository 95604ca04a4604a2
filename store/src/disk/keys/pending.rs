//! Updates that are in the log but not yet in sled, with repeated ones to a key merged.
//!
//! A checkpoint freezes the active generation and writes it out while the next one fills.
//! Writers are paced by its progress, rather than stopped until it ends.

use std::sync::Arc;

use foldhash::HashMap;

use super::Presence;

/// A map slot at its usual load, the key's allocation, and a place in the checkpoint's sort.
const ENTRY_OVERHEAD_BYTES: usize = 64;
/// After a crash, every record since the last checkpoint is offered to sled again.
const MAX_RECORDS: u64 = 500_000;

/// An open sled costs tens of megabytes, more than this many keys do here.
const KEYS_WITHOUT_SLED: usize = 32_768;
/// Tombstones stay in the log until a checkpoint.
const DELETIONS_WITHOUT_SLED: usize = 1024;

#[derive(Default)]
pub(super) struct Generation {
    pub updates: HashMap<Box<[u8]>, Presence>,
    pub ram_bytes: usize,
    /// How many records of the log it covers, most of which may have needed no update.
    records: u64,
    deletions: usize,
    /// The last of them.
    pub seqno: u64,
}

#[derive(Default)]
pub(super) struct Pending {
    pub active: Generation,
    pub frozen: Option<Arc<Generation>>,
    /// How many of the frozen updates have reached sled.
    pub written: usize,
}

impl Pending {
    pub fn advance(&mut self, seqno: u64) {
        self.active.seqno = seqno;
        self.active.records += 1;
    }

    /// Returns the RAM that the update takes: none if it replaces another.
    pub fn insert(&mut self, key: &[u8], presence: Presence) -> usize {
        let is_new = self.active.updates.insert(key.into(), presence).is_none();
        let bytes = if is_new {
            key.len() + ENTRY_OVERHEAD_BYTES
        } else {
            0
        };
        self.active.ram_bytes += bytes;
        self.active.deletions += usize::from(presence == Presence::Absent);
        bytes
    }

    pub fn get(&self, key: &[u8]) -> Option<Presence> {
        self.generations()
            .find_map(|generation| generation.updates.get(key))
            .copied()
    }

    /// Newest first.
    pub fn generations(&self) -> impl Iterator<Item = &Generation> {
        std::iter::once(&self.active).chain(self.frozen.as_deref())
    }

    /// Each key's latest update.
    pub fn updates(&self) -> impl Iterator<Item = (&[u8], Presence)> {
        let frozen = self.frozen.iter().flat_map(|frozen| &frozen.updates);
        let unchanged = frozen.filter(|(key, _)| !self.active.updates.contains_key(*key));
        self.active
            .updates
            .iter()
            .chain(unchanged)
            .map(|(key, presence)| (&**key, *presence))
    }

    /// The generation to write out next: the active one, unless an earlier attempt failed.
    pub fn freeze(&mut self) -> Option<Arc<Generation>> {
        if self.frozen.is_none() && self.active.records > 0 {
            let frozen = std::mem::take(&mut self.active);
            // Growing the next one to the same size would stall the writer at each doubling.
            self.active.updates.reserve(frozen.updates.len());
            self.frozen = Some(Arc::new(frozen));
        }
        self.written = 0;
        self.frozen.clone()
    }

    pub fn wants_checkpoint(&self, limit_bytes: usize) -> bool {
        self.frozen.is_some()
            || self.active.ram_bytes >= limit_bytes / 4
            || self.active.records >= MAX_RECORDS
    }

    pub fn is_worth_opening_sled(&self) -> bool {
        self.active.updates.len() >= KEYS_WITHOUT_SLED
            || self.active.deletions >= DELETIONS_WITHOUT_SLED
    }

    /// Keeps each generation within about half of `limit_bytes`.
    pub fn has_room(&self, limit_bytes: usize) -> bool {
        let quarter = limit_bytes / 4;
        let earned = self
            .frozen
            .as_ref()
            .and_then(|frozen| (quarter * self.written).checked_div(frozen.updates.len()));
        self.active.ram_bytes < quarter + earned.unwrap_or(quarter)
    }
}
