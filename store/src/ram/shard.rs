//! One slice of the RAM tier's hash table, with the locks and disk reads of its keys.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use hashbrown::{HashMap, HashTable};
use parking_lot::RwLock;
use tokio::sync::OnceCell;

use super::entry::Entry;
use crate::{Cas, Document, Key, KeyRef, Result};

/// A client's lock on a document.
#[derive(Clone, Copy)]
pub(crate) struct Lock {
    pub cas: Cas,
    /// On the clock that never goes back.
    pub until: Duration,
}

/// A disk read that concurrent misses on one key share.
pub(crate) type SharedRead = OnceCell<Result<Option<Document>>>;

#[derive(Default)]
pub(super) struct Contents {
    pub entries: HashTable<Entry>,
    pub locks: HashMap<Key, Lock>,
    pub reads: HashMap<Key, Arc<SharedRead>>,
}

impl Contents {
    #[inline]
    pub fn find(&self, key: KeyRef<'_>, hash: u64) -> Option<&Entry> {
        self.entries.find(hash, |entry| entry.key() == key)
    }

    /// Ends the key's lock, and detaches a disk read that may predate the write.
    pub fn note_write(&mut self, key: KeyRef<'_>) {
        if !self.reads.is_empty() {
            self.reads.remove(&key);
        }
        if !self.locks.is_empty() {
            self.locks.remove(&key);
        }
    }
}

/// Aligned so that neighbouring shards share no cache line.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Shard {
    pub(super) contents: RwLock<Contents>,
    /// Client reads that found their document in RAM, and those that did not.
    pub hits: AtomicU64,
    pub other_reads: AtomicU64,
    pub writes: AtomicU64,
}
