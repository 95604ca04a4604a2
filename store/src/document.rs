//! A document and what is stored beside it.

use std::sync::Arc;

use bytes::Bytes;

/// The longest key.
pub const MAX_KEY_BYTES: usize = 250;
/// The largest body.
pub const MAX_DOCUMENT_BYTES: usize = 20 << 20;
/// The CAS that a read reports while the document is locked.
pub const LOCKED_CAS: u64 = u64::MAX;

/// What is stored beside a body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Meta {
    /// The place of this version in the bucket's log. Never repeats, but has gaps.
    pub seqno: u64,
    /// Never zero and never repeats. [`LOCKED_CAS`] while the document is locked.
    pub cas: u64,
    /// How many versions the document has had since it was last created, from 1.
    pub revision: u64,
    /// The client's own 32 bits.
    pub flags: u32,
    /// The Unix time at which the document expires, or 0 for never.
    pub expiry: u32,
    /// Whether the body passes [`crate::json::validate`].
    pub is_json: bool,
}

impl Meta {
    pub(crate) fn has_expired(&self, now: impl FnOnce() -> u32) -> bool {
        self.expiry != 0 && self.expiry <= now()
    }
}

/// One version of a document. Cloning it shares the body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Document {
    /// Its metadata.
    pub meta: Meta,
    /// Its bytes, exactly as written.
    pub body: Bytes,
}

/// A resident document, borrowed from the RAM tier.
#[derive(Clone, Copy)]
pub struct DocumentRef<'a> {
    /// Its metadata.
    pub meta: Meta,
    /// Its bytes, exactly as written.
    pub body: &'a [u8],
    pub(crate) owner: &'a Arc<[u8]>,
}

impl DocumentRef<'_> {
    /// Keeps the document beyond the borrow, without copying its body.
    pub fn to_document(&self) -> Document {
        Document {
            meta: self.meta,
            body: Bytes::from_owner(self.owner.clone()).slice_ref(self.body),
        }
    }
}
