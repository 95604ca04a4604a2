//! Updates that are in the log but not yet in sled, with repeated ones to a key merged.
//!
//! A checkpoint freezes the active generation and writes it out while the next one fills.
//! Writers are paced by its progress, rather than stopped until it ends. Both are kept in order,
//! so that a reader takes only the few entries that it needs.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use super::presence::{Due, Presence, SortKey, Transition};
use crate::Seqno;

/// A place in a tree node that is two thirds full.
const ENTRY_BYTES: usize = 100;
const EXPIRY_BYTES: usize = 84;
/// After a crash, every record since the last checkpoint is offered to sled again.
const MAX_RECORDS: u64 = 250_000;
/// An open sled costs over ten megabytes, more than this many keys do here.
const KEYS_WITHOUT_SLED: usize = 32_768;

fn heap_bytes(key: &SortKey) -> usize {
    if key.spilled() { key.len() } else { 0 }
}

#[derive(Default)]
pub(super) struct Generation {
    pub updates: BTreeMap<SortKey, Transition>,
    expiries: BTreeSet<Due>,
    /// What the keys take that are too long to be held inline.
    key_bytes: usize,
    /// How many records of the log it covers, most of which may have needed no update.
    records: u64,
    /// Once it is frozen: with it, sled has every key up to here. Not so during a rebuild.
    pub completes: Option<Seqno>,
}

impl Generation {
    fn ram_bytes(&self) -> usize {
        self.key_bytes + ENTRY_BYTES * self.updates.len() + EXPIRY_BYTES * self.expiries.len()
    }

    pub fn updates_after(&self, key: &[u8]) -> impl Iterator<Item = (&SortKey, &Transition)> {
        self.updates.range::<[u8], _>((Excluded(key), Unbounded))
    }

    pub fn expiries_after(&self, due: &Due) -> impl Iterator<Item = &Due> {
        self.expiries.range((Excluded(due), Unbounded))
    }
}

#[derive(Default)]
pub(super) struct Pending {
    active: Generation,
    pub frozen: Option<Arc<Generation>>,
    /// How many of the frozen updates have reached sled.
    pub written: usize,
    /// Whether any key has gone, or is going, to sled.
    pub has_tree: bool,
}

impl Pending {
    pub fn count_records(&mut self, records: usize) {
        self.active.records += records as u64;
    }

    /// A key that comes back to where it began, as a short-lived one does, costs sled nothing.
    pub fn insert(&mut self, key: SortKey, Transition { from, to }: Transition) {
        let active = &mut self.active;
        let mut entry = match active.updates.entry(key) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => {
                active.key_bytes += heap_bytes(entry.key());
                entry.insert_entry(Transition {
                    from: if self.has_tree {
                        from
                    } else {
                        Some(Presence::Absent)
                    },
                    to: Presence::Absent,
                })
            }
        };
        if let Some(expiry) = std::mem::replace(&mut entry.get_mut().to, to).expiry() {
            active.expiries.remove(&(expiry, entry.key().clone()));
            active.key_bytes -= heap_bytes(entry.key());
        }
        if entry.get().from == Some(to) {
            active.key_bytes -= heap_bytes(&entry.remove_entry().0);
        } else if let Some(expiry) = to.expiry() {
            active.expiries.insert((expiry, entry.key().clone()));
            active.key_bytes += heap_bytes(entry.key());
        }
    }

    /// Oldest first.
    pub fn all_updates(&self) -> impl Iterator<Item = (&SortKey, &Transition)> {
        let generations = self.generations().rev();
        generations.flat_map(|generation| &generation.updates)
    }

    /// Newest first.
    pub fn generations(&self) -> impl DoubleEndedIterator<Item = &Generation> {
        std::iter::once(&self.active).chain(self.frozen.as_deref())
    }

    pub fn ram_bytes(&self) -> usize {
        self.generations().map(Generation::ram_bytes).sum()
    }

    pub fn len(&self) -> usize {
        self.generations().map(|it| it.updates.len()).sum()
    }

    /// The generation to write out: the active one, unless an earlier one is unfinished.
    pub fn freeze(&mut self, completes: Option<Seqno>) -> Option<Arc<Generation>> {
        if self.frozen.is_none() && self.active.records > 0 {
            self.active.completes = completes;
            self.frozen = Some(Arc::new(std::mem::take(&mut self.active)));
            (self.written, self.has_tree) = (0, true);
        }
        self.frozen.clone()
    }

    pub fn needs_checkpoint(&self, limit_bytes: usize) -> bool {
        self.frozen.is_some()
            || self.active.ram_bytes() >= limit_bytes / 4
            || (self.has_tree && self.active.records >= MAX_RECORDS)
    }

    /// Whether a checkpoint is worth making when the bucket is idle.
    pub fn merits_checkpoint(&self) -> bool {
        (self.has_tree && self.active.records > 0) || self.len() >= KEYS_WITHOUT_SLED
    }

    /// Keeps each generation within about half of `limit_bytes`.
    pub fn has_room(&self, limit_bytes: usize) -> bool {
        let quarter = limit_bytes / 4;
        let earned = (self.frozen.as_ref())
            .and_then(|frozen| (quarter * self.written).checked_div(frozen.updates.len()));
        self.active.ram_bytes() < quarter + earned.unwrap_or(quarter)
    }
}
