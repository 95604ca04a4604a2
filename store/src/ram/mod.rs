//! The RAM tier: resident documents, and the quota that bounds them.
//!
//! A read takes one shard's read lock and nothing else. Everything that changes what is
//! resident goes through the one [`Keeper`], so the quota is exact for the whole bucket rather
//! than for each shard. Lock order: the keeper, then a shard. Neither is held during I/O.

mod census;
mod keeper;
mod queues;
mod shard;

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

pub(crate) use census::Census;
use foldhash::quality::RandomState;
pub(crate) use keeper::{Keeper, Stored};
use parking_lot::Mutex;
use shard::{Contents, ram_cost};
pub(crate) use shard::{Flight, Lock, Shard};

use crate::disk::Ledger;
use crate::{DocumentRef, Settings};

const SHARDS: usize = 64;

/// What RAM alone says of a key.
pub(crate) enum Residence<'a> {
    Resident(DocumentRef<'a>),
    Absent,
    Unknown,
}

pub(crate) struct Ram {
    shards: Box<[Shard; SHARDS]>,
    hasher: RandomState,
    books: Mutex<keeper::Books>,
    /// Every document is resident, so a key that is not here does not exist. Cleared before
    /// an entry goes, and read under the shard's lock.
    holds_everything: AtomicBool,
    /// Copies of what the books say, for callers that must not wait for the keeper.
    pending_limit_bytes: AtomicUsize,
    view_share_bytes: AtomicUsize,
}

impl Ram {
    /// The caller must give it a census before any key is looked up.
    pub fn new(settings: &Settings) -> Self {
        let ram = Self {
            shards: Box::new(std::array::from_fn(|_| Shard::default())),
            hasher: RandomState::default(),
            books: keeper::Books::new(settings).into(),
            holds_everything: false.into(),
            pending_limit_bytes: 0.into(),
            view_share_bytes: 0.into(),
        };
        drop(ram.keeper());
        ram
    }

    pub fn keeper(&self) -> Keeper<'_> {
        Keeper::new(self)
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> u64 {
        self.hasher.hash_one(key)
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

    /// Each shard, with how many documents it holds.
    pub fn shards(&self) -> impl Iterator<Item = (&Shard, usize)> {
        self.shards
            .iter()
            .map(|shard| (shard, shard.contents.read().entries.len()))
    }

    /// Shows `see` the key's residence and any lock on it, lapsed or not.
    /// `is_use` says whether that counts towards keeping the document.
    #[inline]
    pub fn look<T>(
        &self,
        key: &[u8],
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
                Residence::Resident(entry.document())
            }
            None if self.holds_everything.load(SeqCst) => Residence::Absent,
            None => Residence::Unknown,
        };
        see(
            residence,
            if contents.locks.is_empty() {
                None
            } else {
                contents.locks.get(key)
            },
        )
    }

    /// Touches the memory that looking up these hashes will need, so that the cache misses
    /// overlap rather than follow one another.
    pub fn prefetch(&self, hashes: &[u64]) {
        const LINE_BYTES: usize = 64;
        const LINES: usize = 16;
        let mut touched = 0_u8;
        // The table's slots first: each body's address depends on one.
        for bodies in [false, true] {
            for &hash in hashes {
                let contents = self.shard(hash).contents.read();
                let Some(entry) = contents.entries.iter_hash(hash).next() else {
                    continue;
                };
                if bodies {
                    let lines = entry.packed().iter().step_by(LINE_BYTES).take(LINES);
                    touched = lines.fold(touched, |sum, byte| sum ^ byte);
                } else {
                    touched ^= entry.packed().len() as u8 ^ entry.uses.load(Relaxed);
                }
            }
        }
        std::hint::black_box(touched);
    }

    fn change<T>(&self, hash: u64, change: impl FnOnce(&mut Contents) -> T) -> T {
        change(&mut self.shard(hash).contents.write())
    }

    /// The disk read under way for this key, or a new one. A write to the key detaches it,
    /// so that no later reader joins a read that may predate the write.
    pub fn join_flight(&self, key: &[u8], hash: u64) -> Arc<Flight> {
        self.change(hash, |contents| {
            contents.flights.entry(key.into()).or_default().clone()
        })
    }

    pub fn leave_flight(&self, key: &[u8], hash: u64, flight: &Arc<Flight>) {
        self.change(hash, |contents| {
            if contents
                .flights
                .get(key)
                .is_some_and(|current| Arc::ptr_eq(current, flight))
            {
                contents.flights.remove(key);
            }
        });
    }

    /// False if the key's shard already holds its part of `max_locks`.
    pub fn set_lock(&self, key: &[u8], hash: u64, lock: Lock, max_locks: usize) -> bool {
        self.change(hash, |contents| {
            let has_room = contents.locks.len() < max_locks / SHARDS;
            if has_room {
                contents.locks.insert(key.into(), lock);
            }
            has_room
        })
    }

    pub fn remove_lock(&self, key: &[u8], hash: u64) {
        self.change(hash, |contents| contents.locks.remove(key));
    }

    pub fn remove_lapsed_locks(&self, now: Duration) {
        for shard in self
            .shards
            .iter()
            .filter(|shard| !shard.contents.read().locks.is_empty())
        {
            let locks = &mut shard.contents.write().locks;
            locks.retain(|_, lock| lock.until > now);
            locks.shrink_to_fit();
        }
    }

    pub fn view_share_bytes(&self) -> usize {
        self.view_share_bytes.load(Relaxed)
    }
}

impl Ledger for Ram {
    fn charge(&self, bytes: usize) {
        if bytes > 0 {
            self.keeper().charge_pending(bytes);
        }
    }

    fn refund(&self, bytes: usize) {
        self.keeper().refund_pending(bytes);
    }

    fn limit_bytes(&self) -> usize {
        self.pending_limit_bytes.load(Relaxed)
    }
}
