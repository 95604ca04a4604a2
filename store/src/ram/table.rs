//! The hash table of resident records. A read takes one shard's read lock and nothing else.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use foldhash::quality::RandomState;

use super::entry::Entry;
use super::shard::{Contents, Lock, Shard, SharedRead};
use crate::engine::PREFETCHED_KEYS;
use crate::{Key, KeyRef};

pub(crate) const SHARDS: usize = 64;
/// How many cache lines of a document are prefetched. The processor fetches on by itself.
pub(super) const BODY_LINES: usize = 16;
const MAX_LOCKS: usize = 1 << 16;

/// What RAM alone says of a key.
pub(crate) enum Residence<'a> {
    Resident(&'a Entry),
    Absent,
    Unknown,
}

pub(crate) struct Table {
    pub(super) shards: Box<[Shard; SHARDS]>,
    hasher: RandomState,
    /// Every record is resident, so a key that is not here does not exist. Cleared before
    /// an entry goes, and read under the shard's lock.
    pub(super) holds_everything: AtomicBool,
}

impl Table {
    pub(super) fn new() -> Self {
        Self {
            shards: Box::new(std::array::from_fn(|_| Shard::default())),
            hasher: RandomState::default(),
            holds_everything: false.into(),
        }
    }

    #[inline]
    pub fn hash(&self, key: KeyRef<'_>) -> u64 {
        key.hash_with(&self.hasher)
    }

    /// Uses bits that the shard's own table does not.
    #[inline]
    pub fn shard_index(hash: u64) -> usize {
        (hash >> 40) as usize % SHARDS
    }

    #[inline]
    pub fn shard(&self, hash: u64) -> &Shard {
        &self.shards[Self::shard_index(hash)]
    }

    /// Each shard, with how many records it holds.
    pub fn shards(&self) -> impl Iterator<Item = (&Shard, usize)> {
        (self.shards.iter()).map(|shard| (shard, shard.contents.read().entries.len()))
    }

    /// Shows `see` the key's residence and any lock on it, lapsed or not.
    /// `is_use` says whether that counts towards keeping the record.
    #[inline]
    pub fn look<T>(
        &self,
        key: KeyRef<'_>,
        hash: u64,
        is_use: bool,
        see: impl FnOnce(Residence<'_>, Option<&Lock>) -> T,
    ) -> T {
        let contents = self.shard(hash).contents.read();
        let residence = match contents.find(key, hash) {
            Some(entry) => {
                if is_use {
                    entry.note_use();
                }
                Residence::Resident(entry)
            }
            None if self.holds_everything.load(SeqCst) => Residence::Absent,
            None => Residence::Unknown,
        };
        // An empty map does not hash the key.
        see(residence, contents.locks.get(&key))
    }

    /// Touches the memory that looking up the first 32 of these keys will need, each in its own
    /// table, so that the cache misses overlap rather than follow one another.
    pub fn prefetch<'t, 'k>(keys: impl Iterator<Item = (&'t Self, KeyRef<'k>)>) {
        Self::touch(
            keys.map(|(table, key)| (table, table.hash(key))),
            BODY_LINES,
        );
    }

    /// Like [`Self::prefetch`], by hash, and for this many cache lines of each entry.
    pub(super) fn touch<'t>(hashes: impl Iterator<Item = (&'t Self, u64)>, lines: usize) {
        const LINE_BYTES: usize = 64;
        // Taking a lock waits for earlier loads, so all are taken before the first.
        let (mut places, mut count) = ([const { None }; PREFETCHED_KEYS], 0);
        for (place, (table, hash)) in places.iter_mut().zip(hashes) {
            *place = (table.shard(hash).contents.try_read()).map(|contents| (contents, hash));
            count += 1;
        }
        // The table's slots first: each body's address depends on one.
        let mut bodies = [&[][..]; PREFETCHED_KEYS];
        for (body, (contents, hash)) in bodies.iter_mut().zip(places[..count].iter().flatten()) {
            if let Some(entry) = contents.entries.iter_hash(*hash).next() {
                *body = entry.likely_bytes();
            }
        }
        // Then one line of each, so that their pages are looked up together, and then the rest.
        let first_bytes = bodies[..count].iter().filter_map(|body| body.first());
        let mut touched = first_bytes.fold(0, |sum, byte| sum ^ byte);
        for body in &bodies[..count] {
            let mut at = LINE_BYTES;
            while at < body.len().min(lines * LINE_BYTES) {
                touched ^= body[at];
                at += LINE_BYTES;
            }
        }
        std::hint::black_box(touched);
    }

    fn change<T>(&self, hash: u64, change: impl FnOnce(&mut Contents) -> T) -> T {
        change(&mut self.shard(hash).contents.write())
    }

    /// The disk read under way for this key, or a new one. A write to the key detaches it,
    /// so that no later reader joins a read that may predate the write.
    pub fn join_read(&self, key: &Key, hash: u64) -> Arc<SharedRead> {
        self.change(hash, |contents| {
            contents.reads.entry(key.clone()).or_default().clone()
        })
    }

    pub fn leave_read(&self, key: KeyRef<'_>, hash: u64, read: &Arc<SharedRead>) {
        self.change(hash, |Contents { reads, .. }| {
            if reads.get(&key).is_some_and(|it| Arc::ptr_eq(it, read)) {
                reads.remove(&key);
            }
        });
    }

    /// False if the key's shard already holds its part of the bucket's locks.
    pub fn set_lock(&self, key: KeyRef<'_>, hash: u64, lock: Lock) -> bool {
        self.change(hash, |contents| {
            let has_room = contents.locks.len() < MAX_LOCKS / SHARDS;
            if has_room {
                contents.locks.insert(key.to_key(), lock);
            }
            has_room
        })
    }

    pub fn remove_lock(&self, key: KeyRef<'_>, hash: u64) {
        self.change(hash, |contents| contents.locks.remove(&key));
    }

    pub fn remove_lapsed_locks(&self, elapsed: Duration) {
        let shards = self.shards.iter();
        for shard in shards.filter(|shard| !shard.contents.read().locks.is_empty()) {
            let locks = &mut shard.contents.write().locks;
            locks.retain(|_, lock| lock.until > elapsed);
            locks.shrink_to_fit();
        }
    }
}
