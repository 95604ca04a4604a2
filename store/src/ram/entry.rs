//! A resident record, packed into one allocation.

use std::iter::repeat_n;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use bytes::{Buf, BufMut, Bytes};

use crate::{Cas, CollectionId, DocumentRef, Key, KeyRef, Kind, Meta, Record, Seqno, Version};

/// An entry's table slot, queue place and ghost, at their usual loads.
const ENTRY_OVERHEAD_BYTES: usize = 96;
const REFERENCE_COUNT_BYTES: usize = 2 * size_of::<usize>();
/// Sequence number, CAS and revision as `u64`s, flags and expiry as `u32`s, and the bits below.
const META_BYTES: usize = 33;
/// The bits above those of the sequence number count the unused bytes at the allocation's end.
const SEQNO_BITS: u32 = Seqno::MAX.0.count_ones();
const IS_JSON: u8 = 1;
const IS_DELETED: u8 = 2;
const IS_EXPIRED: u8 = 4;
/// The key is followed by its collection and the length of the attributes, as `u32`s.
const IS_EXTENDED: u8 = 8;
const JOINS_NEXT: u8 = 16;
const EXTENSION_BYTES: usize = 8;
const PAGE_BYTES: usize = 4096;
const MAX_USES: u8 = 3;

fn is_extended(key: KeyRef<'_>, version: &Version) -> bool {
    key.collection != CollectionId::DEFAULT || version.attribute_bytes > 0
}

fn packed_bytes(key: KeyRef<'_>, version: &Version) -> usize {
    let extension_bytes = usize::from(is_extended(key, version)) * EXTENSION_BYTES;
    META_BYTES + key.name.len() + extension_bytes + version.value_bytes()
}

/// The size of a record's entry: all that the allocator would give it anyway, so that a later
/// version of about the same size can take its place.
fn capacity(key: KeyRef<'_>, version: &Version) -> usize {
    let asked = REFERENCE_COUNT_BYTES + packed_bytes(key, version);
    // The allocator has four sizes in each doubling. Whole pages of the excess are never touched.
    let granule = (asked.next_power_of_two() / 8).min(PAGE_BYTES);
    asked.next_multiple_of(granule) - REFERENCE_COUNT_BYTES
}

fn cost_of(capacity: usize) -> usize {
    REFERENCE_COUNT_BYTES + capacity + ENTRY_OVERHEAD_BYTES
}

/// What a record counts against the quota while it is resident.
pub(super) fn ram_cost(key: KeyRef<'_>, version: &Version) -> usize {
    cost_of(capacity(key, version))
}

/// `out` has the record's [`capacity`].
fn pack(record: &Record, mut out: &mut [u8]) {
    let (key, meta, version) = (record.key.borrowed(), record.meta, record.version());
    let bits = [
        (IS_JSON, meta.is_json),
        (IS_DELETED, meta.kind == Kind::Delete),
        (IS_EXPIRED, meta.kind == Kind::Expire),
        (IS_EXTENDED, is_extended(key, &version)),
        (JOINS_NEXT, meta.joins_next),
    ];
    let unused_bytes = (out.len() - packed_bytes(key, &version)) as u64;
    out.put_u64_ne(unused_bytes << SEQNO_BITS | meta.seqno.0);
    out.put_u64_ne(meta.cas.0);
    out.put_u64_ne(meta.revision);
    out.put_u32_ne(meta.flags);
    out.put_u32_ne(meta.expiry);
    out.put_u8(
        bits.map(|(bit, is_set)| bit * u8::from(is_set))
            .iter()
            .sum(),
    );
    out.put_slice(key.name);
    if is_extended(key, &version) {
        out.put_u32_ne(key.collection.0);
        out.put_u32_ne(version.attribute_bytes);
        out.put_slice(&record.attributes);
    }
    out.put_slice(&record.body);
}

/// Small, because a table under churn has up to four slots for each entry.
pub(crate) struct Entry {
    /// The metadata, the key, any extension, the attributes and the body.
    packed: Arc<[u8]>,
    /// Tells this entry's place in the eviction queues from those of earlier ones.
    pub(super) ticket: u32,
    /// Its type, and which census that is from.
    pub(super) type_tag: u16,
    key_bytes: u8,
    /// Reads since eviction last passed it over. The one thing that a read writes.
    pub(super) uses: AtomicU8,
}

impl Entry {
    /// Copies the record, so call it under no lock unless that is small.
    pub fn new(record: &Record) -> Self {
        let key = record.key.borrowed();
        let mut packed: Arc<[u8]> = repeat_n(0, capacity(key, &record.version())).collect();
        pack(
            record,
            Arc::get_mut(&mut packed).expect("it is not yet shared"),
        );
        Self {
            packed,
            ticket: 0,
            type_tag: 0,
            key_bytes: key.name.len() as u8,
            uses: 0.into(),
        }
    }

    /// Puts a later version of its key in its place. False if that needs another amount of room,
    /// or if a reader still has these bytes.
    pub(super) fn overwrite(&mut self, record: &Record) -> bool {
        let wanted = capacity(record.key.borrowed(), &record.version());
        let own = Arc::get_mut(&mut self.packed).filter(|own| own.len() == wanted);
        own.map(|own| pack(record, own)).is_some()
    }

    #[inline]
    pub fn meta(&self) -> Meta {
        let (mut fields, bits) = (&self.packed[..META_BYTES], self.packed[META_BYTES - 1]);
        Meta {
            seqno: Seqno(fields.get_u64_ne() & Seqno::MAX.0),
            cas: Cas(fields.get_u64_ne()),
            revision: fields.get_u64_ne(),
            flags: fields.get_u32_ne(),
            expiry: fields.get_u32_ne(),
            is_json: bits & IS_JSON != 0,
            kind: match bits & (IS_DELETED | IS_EXPIRED) {
                0 => Kind::Put,
                IS_DELETED => Kind::Delete,
                _ => Kind::Expire,
            },
            joins_next: bits & JOINS_NEXT != 0,
        }
    }

    /// The key, the attributes and the body.
    #[inline]
    fn parts(&self) -> (KeyRef<'_>, &[u8], &[u8]) {
        let end = self.packed.len() - ((&self.packed[..]).get_u64_ne() >> SEQNO_BITS) as usize;
        let (name, mut rest) = self.packed[META_BYTES..end].split_at(self.key_bytes.into());
        if self.packed[META_BYTES - 1] & IS_EXTENDED == 0 {
            return (name.into(), &[], rest);
        }
        let collection = CollectionId(rest.get_u32_ne());
        let attribute_bytes = rest.get_u32_ne() as usize;
        let (attributes, body) = rest.split_at(attribute_bytes);
        (KeyRef { collection, name }, attributes, body)
    }

    #[inline]
    pub fn key(&self) -> KeyRef<'_> {
        self.parts().0
    }

    /// It may be a tombstone's.
    #[inline]
    pub fn document(&self) -> DocumentRef<'_> {
        let (_, attributes, body) = self.parts();
        DocumentRef {
            meta: self.meta(),
            attributes,
            body,
            owner: &self.packed,
        }
    }

    pub fn version(&self) -> Version {
        let (_, attributes, body) = self.parts();
        Version {
            meta: self.meta(),
            attribute_bytes: attributes.len() as u32,
            body_bytes: body.len() as u32,
        }
    }

    /// Shares the entry's bytes.
    pub fn record(&self) -> Record {
        let (KeyRef { collection, name }, attributes, body) = self.parts();
        let shared = Bytes::from_owner(self.packed.clone());
        Record {
            key: Key {
                collection,
                name: shared.slice_ref(name),
            },
            meta: self.meta(),
            attributes: shared.slice_ref(attributes),
            body: shared.slice_ref(body),
        }
    }

    /// About the part of its memory that is in use, without reading any of that.
    #[inline]
    pub(super) fn likely_bytes(&self) -> &[u8] {
        &self.packed[..self.packed.len() - self.packed.len() / 8]
    }

    pub(super) fn cost(&self) -> usize {
        cost_of(self.packed.len())
    }

    #[inline]
    pub(super) fn note_use(&self) {
        let uses = self.uses.load(Relaxed);
        // A popular entry's cache line stays shared between cores.
        if uses < MAX_USES {
            self.uses.store(uses + 1, Relaxed);
        }
    }
}
