//! The disk tier: where every document is, whether or not it is also in RAM.
//!
//! [`DiskTier`] is all that a bucket knows of it, and names no sled or file type.
//! [`LocalDisk`] implements it as a log, which is the truth, and a key index derived from it.

mod keys;
mod local;
mod log;
mod numbers;
mod recovery;

use bytes::Bytes;
pub(crate) use local::LocalDisk;
use roaring::RoaringTreemap;

use crate::{Change, Document, Meta, Result};

/// What is known of a document without reading its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Version {
    pub meta: Meta,
    pub body_bytes: u32,
}

/// A mutation on its way to the disk.
pub(crate) struct Update<'a> {
    pub key: &'a [u8],
    pub meta: Meta,
    /// `None` deletes.
    pub body: Option<&'a [u8]>,
    /// The version that this one replaces, expired or not.
    pub replaces: Option<Version>,
}

/// The changes after some position, as they stood at one moment.
pub(crate) struct Snapshot {
    pub position: u64,
    pub starts_over: bool,
    pub documents: u64,
    pub feed: Box<dyn Feed>,
}

/// Reads a [`Snapshot`] in sequence order.
pub(crate) trait Feed: Iterator<Item = Result<Change>> + Send {
    /// Leaves out deletions, and documents with smaller bodies.
    fn skip_bodies_under(&mut self, body_bytes: usize);
    /// Leaves out deletions, and documents with other sequence numbers.
    fn keep_only(&mut self, seqnos: &RoaringTreemap);
}

/// The bucket's RAM quota, which updates waiting for the key index count against.
pub(crate) trait Ledger: Send + Sync {
    fn charge(&self, bytes: usize);
    fn refund(&self, bytes: usize);
    /// How much they may hold now.
    fn limit_bytes(&self) -> usize;
}

#[derive(Clone, Debug, Default)]
pub(crate) struct DiskStats {
    pub data_bytes: u64,
    pub index_ram_bytes: u64,
    pub pending_updates: u64,
    pub compactions: u64,
    pub write_error: Option<String>,
}

/// Durable storage for one bucket. One caller at a time appends or clears.
pub(crate) trait DiskTier: Send + Sync {
    /// A key's current version, expired or not.
    fn version(&self, key: &[u8]) -> Result<Option<Version>>;
    /// A key's current document, expired or not.
    fn read(&self, key: &[u8]) -> Result<Option<Document>>;
    /// A hint that this key will be read soon, so that the waits for several keys can overlap.
    fn read_ahead(&self, key: &[u8]);
    /// The first `limit` keys with `prefix` after `after`, among documents unexpired at `now`.
    /// Some may have been deleted meanwhile.
    fn keys(&self, prefix: &[u8], after: &[u8], limit: usize, now: u32) -> Result<Vec<Bytes>>;
    /// Passes on, in batches, at least every key whose document has expired at `now`.
    fn expired(&self, now: u32, sweep: &mut dyn FnMut(&[Bytes]) -> Result<()>) -> Result<()>;

    /// A sequence number and a CAS, each above any given before, across any crash.
    fn next_numbers(&self) -> Result<(u64, u64)>;
    /// Whether an append of documents would be accepted.
    fn check_space(&self) -> Result<()>;
    /// Whether the key index is keeping up. While it is not, writers wait.
    fn is_keeping_up(&self) -> bool;
    /// Stores all of `updates` or none, so that they survive `kill -9`. `publish` runs once
    /// they can be read, and before the feed shows them.
    fn append(&self, updates: &[Update<'_>], publish: &mut dyn FnMut()) -> Result<()>;
    /// Removes every document, durably. `publish` runs as for [`Self::append`].
    fn clear(&self, publish: &mut dyn FnMut()) -> Result<()>;
    /// Makes every append so far survive power loss.
    fn sync(&self) -> Result<()>;

    fn seqno(&self) -> u64;
    fn synced_seqno(&self) -> u64;
    fn changes(&self, position: u64) -> Snapshot;
    fn documents_after(&self, position: u64) -> u64;
    fn is_current(&self, seqno: u64) -> bool;

    /// Whether [`Self::checkpoint`] should run now. At a good moment, less is reason enough.
    fn wants_checkpoint(&self, is_good_moment: bool) -> bool;
    /// Brings the key index up to date, unless `stop` says to give up.
    fn checkpoint(&self, stop: &dyn Fn() -> bool) -> Result<()>;
    /// Reclaims some space, keeping deletions after `keep_after`; false if none was worth it.
    /// A quiet bucket is tidied more thoroughly than a busy one.
    fn compact(&self, keep_after: u64, is_quiet: bool) -> Result<bool>;
    fn stats(&self) -> DiskStats;
    /// Stops. With a `memo` it syncs first, and the next open returns the memo if nothing has
    /// been disturbed; without, the files are about to be deleted.
    fn close(&self, memo: Option<Vec<u8>>) -> Result<()>;
}

/// Serialises a set of sequence numbers, for `#[serde(with)]`.
pub(crate) mod seqno_set {
    use roaring::RoaringTreemap;
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    pub fn serialize<S: Serializer>(set: &RoaringTreemap, out: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        set.serialize_into(&mut bytes).map_err(ser::Error::custom)?;
        out.serialize_bytes(&bytes)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<RoaringTreemap, D::Error> {
        RoaringTreemap::deserialize_from(<&[u8]>::deserialize(input)?).map_err(de::Error::custom)
    }
}

/// `bytes` followed by their CRC-32.
fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// What [`with_checksum`] was given, if it is intact.
fn without_checksum(bytes: &[u8]) -> Option<&[u8]> {
    let (content, checksum) = bytes.split_last_chunk()?;
    (crc32fast::hash(content).to_le_bytes() == *checksum).then_some(content)
}
