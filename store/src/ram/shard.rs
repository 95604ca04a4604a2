//! One slice of the RAM tier's hash table, with the locks and disk reads of its keys.

use std::iter::repeat_n;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::time::Duration;

use bytes::{Buf, BufMut};
use foldhash::HashMap;
use hashbrown::HashTable;
use parking_lot::RwLock;
use tokio::sync::OnceCell;

use super::census::TypeId;
use crate::{Document, DocumentRef, Meta, Result};

/// An entry's table slot, queue place and ghost, at their usual loads.
const ENTRY_OVERHEAD_BYTES: usize = 96;
const REFERENCE_COUNT_BYTES: usize = 2 * size_of::<usize>();
/// Sequence number, CAS and revision as `u64`s, flags and expiry as `u32`s, and whether it is JSON.
const META_BYTES: usize = 33;
const PAGE_BYTES: usize = 4096;
const MAX_USES: u8 = 3;

/// What a document of this size counts against the quota.
pub(super) fn ram_cost(key_and_body_bytes: usize) -> usize {
    let asked = REFERENCE_COUNT_BYTES + META_BYTES + key_and_body_bytes;
    // The allocator has four sizes in each doubling. Whole pages of the excess are never touched.
    let granule = (asked.next_power_of_two() / 8).min(PAGE_BYTES);
    asked.next_multiple_of(granule) + ENTRY_OVERHEAD_BYTES
}

/// Small, because a table under churn has up to four slots for each entry.
pub(super) struct Entry {
    /// The metadata, the key and the body, in one allocation of their own.
    packed: Arc<[u8]>,
    /// Tells this entry's place in the eviction queues from those of earlier ones.
    pub ticket: u32,
    pub type_id: TypeId,
    key_bytes: u8,
    /// Reads since eviction last passed it over. The one thing that a read writes.
    pub uses: AtomicU8,
}

impl Entry {
    pub fn new(key: &[u8], body: &[u8], meta: Meta, type_id: TypeId) -> Self {
        let mut packed: Arc<[u8]> = repeat_n(0, META_BYTES + key.len() + body.len()).collect();
        let mut out = Arc::get_mut(&mut packed).expect("it is not yet shared");
        out.put_u64_ne(meta.seqno);
        out.put_u64_ne(meta.cas);
        out.put_u64_ne(meta.revision);
        out.put_u32_ne(meta.flags);
        out.put_u32_ne(meta.expiry);
        out.put_u8(meta.is_json.into());
        out.put_slice(key);
        out.put_slice(body);
        Self {
            packed,
            ticket: 0,
            type_id,
            key_bytes: key.len() as u8,
            uses: 0.into(),
        }
    }

    #[inline]
    pub fn meta(&self) -> Meta {
        let mut fields = &self.packed[..META_BYTES];
        Meta {
            seqno: fields.get_u64_ne(),
            cas: fields.get_u64_ne(),
            revision: fields.get_u64_ne(),
            flags: fields.get_u32_ne(),
            expiry: fields.get_u32_ne(),
            is_json: fields.get_u8() != 0,
        }
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.packed[META_BYTES..][..self.key_bytes.into()]
    }

    #[inline]
    pub fn document(&self) -> DocumentRef<'_> {
        DocumentRef {
            meta: self.meta(),
            body: &self.packed[META_BYTES + usize::from(self.key_bytes)..],
            owner: &self.packed,
        }
    }

    #[inline]
    pub fn packed(&self) -> &[u8] {
        &self.packed
    }

    pub fn cost(&self) -> usize {
        ram_cost(self.packed.len() - META_BYTES)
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
