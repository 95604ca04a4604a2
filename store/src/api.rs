//! The store's interface, ahead of its implementation.
#![allow(unused_variables, missing_docs, dead_code)]
use crate::*;
use bytes::Bytes;
use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

/// How a store runs. `Options::default()` is for production.
#[derive(Clone)]
pub struct Options {
    /// How long a write or a disk read may wait to start before it fails with `Error::Busy` (2 s).
    pub deadline: Duration,
    /// The size at which a log segment is sealed (32 MiB). `--segment-bytes`.
    pub segment_bytes: u64,
    /// Open a bucket whose log is damaged, giving up the unreadable records. `--skip-damaged`.
    pub skip_damaged: bool,
    /// Whether background threads run the chores. Tests turn it off.
    pub background: bool,
    pub clock: Arc<dyn Clock>,
    pub files: Arc<dyn fs::FileSystem>,
}
impl Default for Options { fn default() -> Self { todo!() } }

/// A data folder: FORMAT, its lock, and its buckets.
pub struct Store;
impl Store {
    /// Creates or opens the folder and recovers every bucket. Refuses a second server or a newer FORMAT.
    pub fn open(folder: &Path, options: Options) -> Result<Self> { todo!() }
    pub fn folder(&self) -> &Path { todo!() }
    /// Never waits.
    pub fn bucket(&self, name: &str) -> Option<Arc<Bucket>> { todo!() }
    /// In name order. Never waits.
    pub fn buckets(&self) -> Vec<Arc<Bucket>> { todo!() }
    pub fn create_bucket(&self, settings: Settings) -> Result<Arc<Bucket>> { todo!() }
    /// Closes the bucket and deletes its folder. Close its views first.
    pub fn drop_bucket(&self, name: &str) -> Result<()> { todo!() }
    /// Finishes queued writes and syncs, so that the next start is quick. Close views first.
    pub fn close(&self) -> Result<()> { todo!() }
}

pub struct Bucket;

pub enum Lookup<T> {
    /// What the closure returned.
    Resident(T),
    Absent,
    /// `fetch.run().await` finishes the read.
    OnDisk(Fetch),
}
/// Owned, Send and 'static.
pub struct Fetch;
impl Fetch { pub async fn run(self) -> Result<Option<Document>> { todo!() } }

impl Bucket {
    pub fn name(&self) -> &str { todo!() }
    /// 32 hex digits.
    pub fn uuid(&self) -> &str { todo!() }
    /// Holds `views/`, and may hold other derived files. Deleted with the bucket.
    pub fn folder(&self) -> &Path { todo!() }
    /// The store's clock. Never waits.
    pub fn clock(&self) -> &Arc<dyn Clock> { todo!() }
    /// Never waits.
    pub fn settings(&self) -> Arc<Settings> { todo!() }
    /// Atomic, validated, synced and applied live; returns what `change` returned.
    pub fn update_settings<T>(&self, change: impl FnOnce(&mut Settings) -> T) -> Result<T> { todo!() }
    pub fn traffic(&self) -> &traffic::Traffic { todo!() }
    /// Resolves once the bucket is dropped or closed.
    pub async fn closed(&self) { todo!() }
    /// One atomic load.
    pub fn is_closed(&self) -> bool { todo!() }

    /// A client's read: admitted and counted. Never waits. `read` runs under a shard's read lock, so copy a small
    /// body and take `to_document()` of a large one.
    pub fn lookup<T>(self: &Arc<Self>, key: &[u8], read: impl FnOnce(DocumentRef<'_>) -> T) -> Result<Lookup<T>> { todo!() }
    /// Starts loading these keys' resident documents into the CPU cache. Call it on about 16 keys ahead of their
    /// `lookup`s, so that their cache misses overlap. Counts nothing; never waits.
    pub fn prefetch<'k>(&self, keys: impl IntoIterator<Item = &'k [u8]>) { todo!() }
    /// `lookup`, then the fetch if need be.
    pub async fn get(self: &Arc<Self>, key: &[u8]) -> Result<Option<Document>> { todo!() }
    /// A scan's read: not admitted, not counted, not brought into RAM. Blocking.
    pub fn peek(&self, key: &[u8]) -> Result<Option<Document>> { todo!() }
    /// Up to `limit` (at most 10,000 a call) live keys with `prefix`, after `after`, in byte order. Blocking.
    pub fn keys(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Meta)>> { todo!() }

    /// If the future is dropped before the write starts, the write is dropped too.
    pub async fn write(&self, write: Write) -> Result<Written> { todo!() }
    /// In order, sharing log appends and one fsync; one result a write. Not atomic.
    pub async fn write_batch(&self, writes: Vec<Write>) -> Vec<Result<Written>> { todo!() }
    /// Atomic read-modify-write. After the CAS and lock checks, `edit` sees the current document, on the bucket's
    /// writer thread, and returns a Put or Delete and a value, or its own error (then nothing is written).
    pub async fn edit<T, E>(&self, key: Bytes, cas: Option<u64>, durability: Durability,
        edit: impl FnOnce(Option<&Document>) -> Result<(Action, T), E> + Send + 'static) -> Result<(Written, T), E>
    where T: Send + 'static, E: From<Error> + Send + 'static { todo!() }
    /// Removes every document, durably. Followers are told to start over. Blocking.
    pub fn flush(&self) -> Result<()> { todo!() }

    /// The sequence number of the latest write; covers every acknowledged one. One atomic load.
    pub fn seqno(&self) -> u64 { todo!() }
    /// One atomic load.
    pub fn synced_seqno(&self) -> u64 { todo!() }
    /// Makes every acknowledged write survive power loss. Call it before checkpointing anything derived. Blocking.
    pub fn sync(&self) -> Result<()> { todo!() }
    /// A snapshot of what changed after `position` (0: every live document, and no deletions). Never waits.
    pub fn changes(&self, position: u64) -> Changes { todo!() }
    /// Registers a reader of the feed at `position`: deletions after it are kept while the follower lives.
    /// `wake` is called on the writer thread after each group of writes and a flush; it must be quick.
    pub fn follow(&self, position: u64, wake: impl Fn() + Send + Sync + 'static) -> Follower { todo!() }
    /// How many live documents were written after `position`. Never waits.
    pub fn documents_after(&self, position: u64) -> u64 { todo!() }
    /// Whether the version with this sequence number is still a document's current one. Never waits.
    pub fn is_current(&self, seqno: u64) -> bool { todo!() }

    /// An empty claim on the quarter of the quota that views may use.
    pub fn reserve(&self) -> Reservation { todo!() }
    /// Walks the bucket's folder for `disk_bytes`, so blocking.
    pub fn stats(&self) -> Stats { todo!() }
    /// Totals for each of the 64 shards. Never waits.
    pub fn shard_load(&self) -> Vec<ShardLoad> { todo!() }
    pub fn shard_of(&self, key: &[u8]) -> usize { todo!() }
}

/// Released on drop. Never waits for the disk.
pub struct Reservation;
impl Reservation {
    /// Claims `bytes` in all. Growing ejects cold documents, and is refused (false, nothing changes) if the views'
    /// share is full or only hot documents could make room. Shrinking always succeeds.
    pub fn resize(&mut self, bytes: usize) -> bool { todo!() }
    pub fn bytes(&self) -> usize { todo!() }
    /// How much all reservations together may hold now. It falls when the quota shrinks or hot documents need
    /// the room; followers are then woken, and holders should shrink.
    pub fn share_bytes(&self) -> usize { todo!() }
    /// What all reservations together hold.
    pub fn total_bytes(&self) -> usize { todo!() }
}

pub struct Follower;
impl Follower {
    /// Deletions up to `position` need no longer be kept for this reader.
    pub fn advance(&self, position: u64) { todo!() }
}

/// Blocking iterator, Send + 'static, in sequence order, bypassing the RAM tier. A key appears at most once as a
/// document (its version at `position()`), after any deletions of it. Expired but unswept documents are included.
pub struct Changes;
impl Changes {
    /// Where the reader stands after consuming everything.
    pub fn position(&self) -> u64 { todo!() }
    /// The reader's position was 0 or unusable (flush, dropped tombstones): it must discard what it has, and this
    /// snapshot holds every live document and no deletions.
    pub fn starts_over(&self) -> bool { todo!() }
    /// How many documents the snapshot holds.
    pub fn documents(&self) -> u64 { todo!() }
    /// Skips deletions, and documents with smaller bodies, cheaply.
    #[must_use]
    pub fn only_documents_from(self, body_bytes: usize) -> Self { todo!() }
}
impl Iterator for Changes { type Item = Result<Change>; fn next(&mut self) -> Option<Self::Item> { todo!() } }

/// `key` and the body are slices of a 256 KiB read buffer: copy what you keep.
#[derive(Clone, Debug)]
pub struct Change { pub key: Bytes, pub content: Content }
#[derive(Clone, Debug)]
pub enum Content {
    Document(Document),
    Deleted,
    /// The document is live but its body fails its checksum; the feed goes on.
    Damaged(Box<Error>),
}

/// Serialises as the body of `_stats`.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Stats {
    pub items: u64, pub resident_items: u64, pub ram_quota_bytes: u64, pub ram_used_bytes: u64,
    pub ram_hits: u64, pub disk_reads: u64, pub ejections: u64, pub disk_bytes: u64, pub index_ram_bytes: u64,
    /// Client reads, client writes, and reads that found no document.
    pub reads: u64, pub writes: u64, pub misses: u64,
    /// The live records' size in the log.
    pub data_bytes: u64,
    /// The part of `ram_used_bytes` that views hold.
    pub view_ram_bytes: u64,
    pub pending_index_updates: u64, pub compactions: u64, pub expirations: u64,
    pub hot_types_exceed_quota: bool, pub warming_up: bool,
    /// Why writes are refused, if they are.
    pub write_error: Option<String>,
    pub types: BTreeMap<String, TypeStats>,
}
#[derive(Clone, Debug, serde::Serialize)]
pub struct TypeStats { pub items: u64, pub resident_items: u64, pub hot: bool }
#[derive(Clone, Debug, serde::Serialize)]
pub struct ShardLoad { pub reads: u64, pub writes: u64, pub resident_items: u64 }
