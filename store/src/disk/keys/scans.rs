//! What the key index is read for: listing keys, finding expired ones, and checking itself.
//!
//! Each looks at the pending updates first. They only ever move into sled, so none is missed.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::atomic::Ordering::SeqCst;

use bytes::Bytes;

use super::{KeyIndex, Presence, STEP_KEYS};
use crate::Result;

impl Presence {
    fn is_unexpired(self, now: u32) -> bool {
        matches!(self, Self::Until(expiry) if expiry == 0 || expiry > now)
    }
}

impl KeyIndex {
    /// How many keys there are, by reading them all. For start-up only.
    pub fn count(&self) -> Result<u64> {
        let pending = self
            .pending
            .lock()
            .updates()
            .filter(|(_, presence)| *presence != Presence::Absent)
            .count();
        self.with_tree(|tree| {
            tree.range(Bound::Unbounded).try_fold(0, |keys, entry| {
                let (key, _) = entry?;
                Ok(keys + u64::from(self.pending.lock().get(&key).is_none()))
            })
        })
        .map(|stored| stored + pending as u64)
    }

    /// May include keys that were deleted meanwhile.
    pub fn keys(&self, prefix: &[u8], after: &[u8], limit: usize, now: u32) -> Result<Vec<Bytes>> {
        let mut found = BTreeSet::<Bytes>::new();
        // False once nothing from this key on can be among the first.
        let mut offer = |key: &[u8], presence: Presence| {
            let is_too_late =
                found.len() >= limit && found.last().is_none_or(|last| key > &last[..]);
            if !is_too_late && presence.is_unexpired(now) {
                found.insert(Bytes::copy_from_slice(key));
                if found.len() > limit {
                    found.pop_last();
                }
            }
            !is_too_late
        };
        for (key, presence) in self.pending.lock().updates() {
            if key > after && key.starts_with(prefix) {
                offer(key, presence);
            }
        }
        self.with_tree(|tree| {
            let start = if after < prefix {
                Bound::Included(prefix)
            } else {
                Bound::Excluded(after)
            };
            for entry in tree.range(start) {
                let (key, stored) = entry?;
                let presence = self.pending.lock().get(&key).unwrap_or(stored);
                if !key.starts_with(prefix) || !offer(&key, presence) {
                    break;
                }
            }
            Ok(())
        })?;
        Ok(found.into_iter().collect())
    }

    pub fn expired(&self, now: u32, sweep: &mut dyn FnMut(&[Bytes]) -> Result<()>) -> Result<()> {
        if now < self.earliest_expiry.load(SeqCst) {
            return Ok(());
        }
        // Writes during the sweep lower it again.
        let earliest = self.earliest_expiry.swap(u32::MAX, SeqCst);
        let next = self.sweep_between(earliest, now, sweep);
        self.earliest_expiry
            .fetch_min(*next.as_ref().unwrap_or(&earliest), SeqCst);
        next.map(drop)
    }

    /// Returns the first expiry time after `now`.
    fn sweep_between(
        &self,
        earliest: u32,
        now: u32,
        sweep: &mut dyn FnMut(&[Bytes]) -> Result<()>,
    ) -> Result<u32> {
        let mut next = u32::MAX;
        let mut due = Vec::new();
        for (key, presence) in self.pending.lock().updates() {
            match presence.expiry() {
                None => {}
                Some(expiry) if expiry <= now => due.push(Bytes::copy_from_slice(key)),
                Some(expiry) => next = next.min(expiry),
            }
        }
        due.chunks(STEP_KEYS).try_for_each(&mut *sweep)?;

        let mut cursor = (earliest, Bytes::new());
        loop {
            let mut page = self.with_tree(|tree| tree.expiries_after(&cursor, STEP_KEYS))?;
            let later = page.split_off(page.partition_point(|(expiry, _)| *expiry <= now));
            let Some(last) = page.last() else {
                return Ok(later.first().map_or(next, |(expiry, _)| next.min(*expiry)));
            };
            cursor = last.clone();
            sweep(&page.into_iter().map(|(_, key)| key).collect::<Vec<_>>())?;
        }
    }
}
