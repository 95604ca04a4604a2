//! One version of one key: what the log stores, the RAM tier holds and the feed gives.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::key::Key;

/// The largest body, counted together with the document's user attributes.
pub const MAX_DOCUMENT_BYTES: usize = 20 << 20;
/// How much a document's system attributes may add to that.
pub const MAX_SYSTEM_ATTRIBUTE_BYTES: usize = 1 << 20;

/// A record's place in its partition's order of writes. Never repeats, but has gaps.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Seqno(pub u64);

impl Seqno {
    /// Before every record.
    pub const START: Self = Self(0);
    /// After every record.
    pub const END: Self = Self(u64::MAX);
    /// The highest that a record can have. At a million writes a second, nine years.
    pub(crate) const MAX: Self = Self((1 << 48) - 1);

    pub(crate) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub(crate) fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

impl fmt::Display for Seqno {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// Names one version of a document: the Unix time of its write in nanoseconds, or the CAS before
/// it plus one if that is greater. Never zero, and never repeats.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Cas(pub u64);

impl Cas {
    /// What a read reports while the document is locked.
    pub const LOCKED: Self = Self(u64::MAX);
}

impl fmt::Display for Cas {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// What a record did to its key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// Stored a document.
    #[default]
    Put,
    /// Deleted it, at a client's request.
    Delete,
    /// Deleted it, because it had expired.
    Expire,
}

/// What is stored beside a body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meta {
    /// The place of this version in the order of writes.
    pub seqno: Seqno,
    /// [`Cas::LOCKED`] in a client's read of a locked document.
    pub cas: Cas,
    /// How many versions the document has had since it was last created, from 1.
    pub revision: u64,
    /// The client's own 32 bits.
    pub flags: u32,
    /// The Unix time at which the document, or a tombstone's attributes, expire. 0 is never.
    pub expiry: u32,
    /// Whether the body passes [`crate::json::validate`].
    pub is_json: bool,
    /// Whether this is a document or a tombstone.
    pub kind: Kind,
    /// Whether the next record belongs to the same atomic write.
    pub joins_next: bool,
}

impl Meta {
    /// Whether a later record is of the same atomic write, whatever has become of those between.
    /// Within one write, the sequence number and the CAS both rise by one for each record.
    pub(crate) fn is_joined_to(&self, later: &Self) -> bool {
        self.joins_next && later.seqno.0 - self.seqno.0 == later.cas.0.wrapping_sub(self.cas.0)
    }

    /// Whether this marks a deletion.
    #[inline]
    pub fn is_tombstone(&self) -> bool {
        self.kind != Kind::Put
    }

    /// The JSON value of the type field in its `body`.
    pub(crate) fn type_value<'a>(&self, body: &'a [u8], type_field: &str) -> Option<&'a [u8]> {
        (self.is_json).then(|| crate::json::member(body, type_field))?
    }

    /// Whether its expiry has come. The clock is read only if it has one.
    #[inline]
    pub fn has_expired(&self, now_s: impl FnOnce() -> u32) -> bool {
        self.expiry != 0 && self.expiry <= now_s()
    }
}

/// One version of one key. Cloning it shares its bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// Whose version it is.
    pub key: Key,
    /// Its metadata.
    pub meta: Meta,
    /// Its extended attributes, as a JSON object, or nothing.
    pub attributes: Bytes,
    /// Its bytes, exactly as written. A tombstone has none.
    pub body: Bytes,
}

impl Record {
    /// All but its key and bytes.
    pub fn version(&self) -> Version {
        Version {
            meta: self.meta,
            attribute_bytes: self.attributes.len() as u32,
            body_bytes: self.body.len() as u32,
        }
    }

    /// What a plain read sees of it: nothing, if it is a tombstone.
    pub fn into_document(self) -> Option<Document> {
        (!self.meta.is_tombstone()).then(|| self.into())
    }
}

/// What is known of a record without reading its attributes and body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    /// Its metadata.
    pub meta: Meta,
    /// The size of its attributes.
    pub attribute_bytes: u32,
    /// The size of its body.
    pub body_bytes: u32,
}

impl Version {
    /// Whether its key leads to it until it is replaced. That holds for a document, and for a
    /// tombstone with attributes. Any other tombstone is seen only in the feed.
    pub fn is_retrievable(&self) -> bool {
        !self.meta.is_tombstone() || self.attribute_bytes > 0
    }

    /// What its key leads to once it has been written.
    pub(crate) fn if_retrievable(self) -> Option<Self> {
        Some(self).filter(Self::is_retrievable)
    }

    /// The size of its attributes and body together.
    pub fn value_bytes(&self) -> usize {
        self.attribute_bytes as usize + self.body_bytes as usize
    }
}

/// A record without its key. Cloning it shares its bytes.
///
/// It is a tombstone only for a reader that has asked for those.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Document {
    /// Its metadata.
    pub meta: Meta,
    /// Its extended attributes, as a JSON object, or nothing.
    pub attributes: Bytes,
    /// Its bytes, exactly as written.
    pub body: Bytes,
}

impl Document {
    /// The size of its attributes and body together.
    pub fn value_bytes(&self) -> usize {
        self.attributes.len() + self.body.len()
    }
}

impl From<Record> for Document {
    fn from(record: Record) -> Self {
        Self {
            meta: record.meta,
            attributes: record.attributes,
            body: record.body,
        }
    }
}

/// A resident document, borrowed from the RAM tier.
#[derive(Clone, Copy)]
pub struct DocumentRef<'a> {
    /// Its metadata.
    pub meta: Meta,
    /// Its extended attributes, as a JSON object, or nothing.
    pub attributes: &'a [u8],
    /// Its bytes, exactly as written.
    pub body: &'a [u8],
    pub(crate) owner: &'a Arc<[u8]>,
}

impl DocumentRef<'_> {
    /// Keeps the document beyond the borrow, without copying it.
    pub fn to_document(&self) -> Document {
        let shared = Bytes::from_owner(self.owner.clone());
        Document {
            meta: self.meta,
            attributes: shared.slice_ref(self.attributes),
            body: shared.slice_ref(self.body),
        }
    }
}
