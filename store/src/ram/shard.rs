//! One slice of the RAM tier's hash table, with the locks and disk reads of its keys.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use hashbrown::HashTable;
use parking_lot::RwLock;
use tokio::sync::OnceCell;

use super::census::TypeId;
use crate::{Document, DocumentRef, Meta, Result};

/// An entry's table slot, queue place and ghost at their usual loads, and its reference count.
const ENTRY_OVERHEAD_BYTES: usize = 184;
const MAX_USES: u8 = 3;

/// What a document of this size counts against the quota.
pub(super) fn ram_cost(key_and_body_bytes: usize) -> usize {
    // Allocators round a size up by a sixteenth, on average.
    key_and_body_bytes + key_and_body_bytes / 16 + ENTRY_OVERHEAD_BYTES
}

pub(super) struct Entry {
    /// The key and then the body, in one allocation of their own.
    packed: Bytes,
    pub meta: Meta,
    /// Tells this entry's place in the eviction queues from those of earlier ones.
    pub ticket: u32,
    pub type_id: TypeId,
    key_bytes: u8,
    /// Reads since eviction last passed it over. The one thing that a read writes.
    pub uses: AtomicU8,
}

impl Entry {
    pub fn new(key: &[u8], body: &[u8], meta: Meta, type_id: TypeId) -> Self {
        let packed = [key, body].concat().into();
        Self {
            packed,
            meta,
            ticket: 0,
            type_id,
            key_bytes: key.len() as u8,
            uses: 0.into(),
        }
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.packed[..self.key_bytes.into()]
    }

    #[inline]
    pub fn document(&self) -> DocumentRef<'_> {
        DocumentRef {
            meta: self.meta,
            body: &self.packed[self.key_bytes.into()..],
            owner: &self.packed,
        }
    }

    #[inline]
    pub fn packed(&self) -> &[u8] {
        &self.packed
    }

    pub fn cost(&self) -> usize {
        ram_cost(self.packed.len())
    }

    #[inline]
    pub fn note_use(&self) {
        let uses = self.uses.load(Relaxed);
        // A popular entry's cache line stays shared between cores.
        if uses < MAX_USES {
            self.uses.store(uses + 1, Relaxed);
        }
    }
}

/// A client's lock on a document.
#[derive(Clone, Copy)]
pub(crate) struct Lock {
    pub cas: u64,
    pub until: Duration,
}

/// A disk read that concurrent misses on one key share.
pub(crate) type Flight = OnceCell<Result<Option<Document>>>;

#[derive(Default)]
pub(super) struct Contents {
    pub entries: HashTable<Entry>,
    pub locks: HashMap<Box<[u8]>, Lock>,
    pub flights: HashMap<Box<[u8]>, Arc<Flight>>,
}

impl Contents {
    #[inline]
    pub fn find(&self, key: &[u8], hash: u64) -> Option<&Entry> {
        self.entries.find(hash, |entry| entry.key() == key)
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
