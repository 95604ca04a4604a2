//! Updates that are in the log but not yet in sled, with repeated writes to a key merged.
//!
//! A checkpoint freezes the active generation and writes it out while the next one fills.
//! Writers are paced by its progress, rather than stopped until it ends.

use std::sync::Arc;

use foldhash::HashMap;

use crate::disk::Version;

/// A map slot at its usual load, and the key's allocation.
const ENTRY_OVERHEAD_BYTES: usize = 112;
/// Start-up replays the records since the last checkpoint, so their size is bounded too.
const REPLAY_BYTES: u64 = 256 << 20;

pub(super) fn ram_cost(key: &[u8]) -> usize {
    key.len() + ENTRY_OVERHEAD_BYTES
}

#[derive(Default)]
pub(super) struct Generation {
    /// `None` is a deletion.
    pub updates: HashMap<Box<[u8]>, Option<Version>>,
    pub ram_bytes: usize,
    body_bytes: u64,
    /// The last sequence number that it covers.
    pub seqno: u64,
    /// How many keys exist at that number, if known.
    pub keys: Option<u64>,
}

#[derive(Default)]
pub(super) struct Pending {
    pub active: Generation,
    pub frozen: Option<Arc<Generation>>,
    /// How many of the frozen updates have reached sled.
    pub written: usize,
}

/// What the pending updates say of a key.
pub(super) enum Verdict {
    Known(Option<Version>),
    AskSled,
}

impl Pending {
    /// Returns the RAM that the update takes: none if it replaces another.
    pub fn insert(&mut self, key: &[u8], seqno: u64, version: Option<Version>) -> usize {
        let body_bytes =
            |version: Option<Version>| version.map_or(0, |version| u64::from(version.body_bytes));
        let active = &mut self.active;
        active.seqno = seqno;
        active.body_bytes += body_bytes(version);
        if let Some(slot) = active.updates.get_mut(key) {
            active.body_bytes -= body_bytes(std::mem::replace(slot, version));
            return 0;
        }
        active.updates.insert(key.into(), version);
        active.ram_bytes += ram_cost(key);
        ram_cost(key)
    }

    pub fn get(&self, key: &[u8]) -> Verdict {
        let found = self
            .generations()
            .find_map(|generation| generation.updates.get(key));
        found.map_or(Verdict::AskSled, |version| Verdict::Known(*version))
    }

    /// Newest first.
    pub fn generations(&self) -> impl Iterator<Item = &Generation> {
        std::iter::once(&self.active).chain(self.frozen.as_deref())
    }

    /// Every key whose latest pending update is a document.
    pub fn documents(&self) -> impl Iterator<Item = (&[u8], Version)> {
        let frozen = self.frozen.iter().flat_map(|frozen| &frozen.updates);
        let unchanged = frozen.filter(|(key, _)| !self.active.updates.contains_key(*key));
        self.active
            .updates
            .iter()
            .chain(unchanged)
            .filter_map(|(key, version)| Some((&**key, (*version)?)))
    }

    /// The generation to write out next: the active one, unless an earlier attempt failed.
    pub fn freeze(&mut self) -> Option<Arc<Generation>> {
        if self.frozen.is_none() && !self.active.updates.is_empty() {
            let next = Generation {
                keys: self.active.keys,
                ..Generation::default()
            };
            self.frozen = Some(Arc::new(std::mem::replace(&mut self.active, next)));
        }
        self.written = 0;
        self.frozen.clone()
    }

    pub fn wants_checkpoint(&self, limit_bytes: usize) -> bool {
        self.frozen.is_some()
            || self.active.ram_bytes >= limit_bytes / 4
            || self.active.body_bytes >= REPLAY_BYTES
    }

    /// Keeps each generation within about half of `limit_bytes`.
    pub fn has_room(&self, limit_bytes: usize) -> bool {
        let quarter = limit_bytes / 4;
        let earned = self.frozen.as_ref().map_or(quarter, |frozen| {
            quarter * self.written / frozen.updates.len()
        });
        self.active.ram_bytes < quarter + earned
    }
}
