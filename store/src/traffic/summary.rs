//! The most frequent keys of a stream, in bounded memory: Space-Saving, evicting in batches.
//!
//! A summary that has never been full is exact. When it fills, the colder half is dropped, and
//! `floor` rises to the most that any absent key can have been seen. A key that enters later
//! carries that floor as its possible error. Counts are what was seen and never include the floor,
//! so evenly spread traffic cannot make a key look hot.

use std::cmp::Reverse;

use hashbrown::HashTable;

use crate::{Key, KeyRef};

/// The most keys held. One with more than `2 / CAPACITY` of the accesses is sure to be among them.
const CAPACITY: usize = 896;

/// How many standard deviations of sampling noise an error margin covers.
const MARGIN_DEVIATIONS: f64 = 3.0;

/// How an access ended, with the bytes that it moved.
#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Hit(usize),
    Miss(usize),
    Throttled,
}

/// One key's traffic within the window. All figures are estimates unless `error` is 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HotKey {
    /// The document's key, or the text of a view query.
    pub key: Key,
    /// Accesses, with those that missed or were refused.
    pub count: u64,
    /// How far the true count may be from `count`.
    pub error: u64,
    /// What `count` is sure to be, once the luck of sampling is taken off.
    pub at_least: u64,
    /// Bytes read or written.
    pub bytes: u64,
    /// Accesses that found nothing.
    pub misses: u64,
    /// Accesses that a guardrail refused.
    pub throttled: u64,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    count: u64,
    bytes: u64,
    misses: u64,
    throttled: u64,
    /// The variance that sampling has added to `count`.
    variance: u64,
    /// How much of the summary's floor arose while the key was held, and so hides none of it.
    witnessed: u64,
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.count += other.count;
        self.bytes += other.bytes;
        self.misses += other.misses;
        self.throttled += other.throttled;
        self.variance += other.variance;
        self.witnessed += other.witnessed;
    }

    fn unseen(&self, floor: u64) -> u64 {
        floor - self.witnessed
    }
}

struct Entry {
    hash: u64,
    key: Key,
    tally: Tally,
}

#[derive(Default)]
pub(super) struct Summary {
    entries: HashTable<Entry>,
    floor: u64,
    /// All accesses, to any key.
    pub total: u64,
}

impl Summary {
    /// Counts one sampled access as `weight` accesses.
    pub fn count(&mut self, key: KeyRef<'_>, hash: u64, outcome: Outcome, weight: u64) {
        if self.entries.len() >= CAPACITY {
            self.keep_hottest(CAPACITY / 2);
        }
        let (bytes, misses, throttled) = match outcome {
            Outcome::Hit(bytes) => (bytes as u64, 0, 0),
            Outcome::Miss(bytes) => (bytes as u64, weight, 0),
            Outcome::Throttled => (0, 0, weight),
        };
        self.total += weight;
        self.tally_of(key, hash).add(Tally {
            count: weight,
            bytes: bytes * weight,
            misses,
            throttled,
            variance: weight * (weight - 1),
            witnessed: 0,
        });
    }

    /// Adds another stream. This may exceed the capacity, until [`Self::keep_hottest`].
    pub fn absorb(&mut self, other: &Self) {
        self.total += other.total;
        self.floor += other.floor;
        for entry in &other.entries {
            self.tally_of(entry.key.borrowed(), entry.hash)
                .add(entry.tally);
        }
    }

    /// Forgets all but `keep` keys.
    pub fn keep_hottest(&mut self, keep: usize) {
        if self.entries.len() <= keep {
            return;
        }
        let floor = self.floor;
        let at_most = |entry: &Entry| entry.tally.count + entry.tally.unseen(floor);
        let mut entries: Vec<Entry> = self.entries.drain().collect();
        let (_, hottest_dropped, _) =
            entries.select_nth_unstable_by_key(keep, |entry| Reverse(at_most(entry)));
        self.floor = floor.max(at_most(hottest_dropped));
        for mut entry in entries.into_iter().take(keep) {
            entry.tally.witnessed += self.floor - floor;
            self.entries
                .insert_unique(entry.hash, entry, |entry| entry.hash);
        }
    }

    /// Gives back the room of forgotten keys.
    pub fn shrink(&mut self) {
        self.entries.shrink_to_fit(|entry| entry.hash);
    }

    pub fn highest_count(&self) -> u64 {
        self.entries
            .iter()
            .map(|entry| entry.tally.count)
            .max()
            .unwrap_or(0)
    }

    pub fn hottest(self, limit: usize) -> Vec<HotKey> {
        let mut entries: Vec<Entry> = self.entries.into_iter().collect();
        entries.sort_unstable_by(|a, b| (b.tally.count, &a.key).cmp(&(a.tally.count, &b.key)));
        let report = |Entry { key, tally, .. }| {
            let noise = (MARGIN_DEVIATIONS * (tally.variance as f64).sqrt()).ceil() as u64;
            HotKey {
                key,
                count: tally.count,
                error: tally.unseen(self.floor) + noise,
                at_least: tally.count.saturating_sub(noise),
                bytes: tally.bytes,
                misses: tally.misses,
                throttled: tally.throttled,
            }
        };
        entries.into_iter().take(limit).map(report).collect()
    }

    fn tally_of(&mut self, key: KeyRef<'_>, hash: u64) -> &mut Tally {
        let is_key = |entry: &Entry| entry.hash == hash && entry.key.borrowed() == key;
        let entry = self.entries.entry(hash, is_key, |entry| entry.hash);
        let new = || Entry {
            hash,
            key: key.to_key(),
            tally: Tally::default(),
        };
        &mut entry.or_insert_with(new).into_mut().tally
    }
}
