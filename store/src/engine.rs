//! Where a partition's records are kept, whether or not they are also in RAM.
//!
//! [`Engine`] is all that a partition knows of that, and names no file or index. Checkpoints and
//! compaction are an engine's own business.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::tasks::Health;
use crate::{Cas, CollectionId, Error, Key, KeyRef, Meta, Record, Result, Seqno, Version};

/// How many keys have what they need brought into the processor's cache together.
pub const PREFETCHED_KEYS: usize = 32;

/// Durable records for one partition. One caller at a time commits or clears.
pub trait Engine: Send + Sync {
    /// A key's latest record, expired or not, if that [is retrievable](Version::is_retrievable).
    fn get(&self, key: KeyRef<'_>) -> Result<Option<Record>>;

    /// Like [`Self::get`], but need not read the body, nor fail if that is damaged.
    fn version(&self, key: KeyRef<'_>) -> Result<Option<Version>> {
        Ok(self.get(key)?.map(|record| record.version()))
    }

    /// A hint that this key will be read soon, so that the waits for several keys can overlap.
    fn read_ahead(&self, _key: KeyRef<'_>) {}

    /// A hint that these keys will be written soon, so that their cache misses can overlap.
    fn prefetch(&self, _keys: &[KeyRef<'_>]) {}

    /// The first keys of a range, in order. Some may have been deleted meanwhile.
    fn scan(&self, range: &KeyRange<'_>) -> Result<Vec<Key>>;

    /// The retrievable records that these keys have now, to be read later in the same order.
    /// Unless `with_values`, their attributes and bodies may be left out. Never waits.
    fn freeze(&self, keys: Vec<Key>, with_values: bool) -> Records;

    /// At least every key whose record has expired at `now_s`, a page at a time. A caller that
    /// cannot deal with a page drops the rest, and is given those keys again.
    fn expired(&self, now_s: u32) -> Pages;

    /// What changed after `position`, as it stands now. Never waits, though reading it does.
    fn changes(&self, position: Seqno, filter: Filter, deletions: Deletions) -> Snapshot;

    /// What the next commit may hold.
    fn room(&self) -> Room;

    /// Begins to store a batch. It may return before that is done, and be given further batches
    /// meanwhile. It finishes them in order.
    fn commit(&self, commit: Box<dyn Commit>);

    /// Voids every record durably, and moves the marks to the unused number `seqno`. No commit is
    /// under way. `publish` runs as [`Commit::publish`] does.
    fn clear(&self, seqno: Seqno, publish: &dyn Fn()) -> Result<()>;

    /// Makes every finished commit survive power loss.
    fn sync(&self) -> Result<()>;

    /// How far the records have got. Never waits.
    fn marks(&self) -> Marks;

    /// Its sizes and counts.
    fn stats(&self) -> EngineStats {
        EngineStats::default()
    }

    /// Runs a piece of its background work now.
    fn run_chore(&self, _chore: Chore) -> Result<()> {
        Ok(())
    }

    /// Stops. With a `memo` it syncs first, and the next open returns the memo if nothing has
    /// been disturbed. Without one, the records are about to be deleted.
    fn close(&self, memo: Option<Vec<u8>>) -> Result<()>;
}

/// A batch of records on its way into an engine, which stores all of them or none. Power loss may
/// cut it short, but not after a record that [joins the next](crate::Meta::joins_next).
pub trait Commit: Send {
    /// The records, in sequence order. There may be none.
    fn updates(&self) -> &[Update];
    /// The engine must fail the commit unless this is its committed mark, since the batch was
    /// judged as if every earlier one had been stored.
    fn follows(&self) -> Seqno;
    /// Called once the records survive `kill -9` and can be read by key, and before the marks
    /// and the feed show them.
    fn publish(&self);
    /// Called last, whether or not the records were stored.
    fn finish(self: Box<Self>, outcome: Result<()>);
}

/// A new record.
#[derive(Clone, Debug)]
pub struct Update {
    /// The record.
    pub record: Record,
    /// What [`Engine::version`] gave for its key until now.
    pub replaces: Option<Version>,
}

impl Update {
    /// What [`Engine::version`] gives for its key from now on.
    pub fn leaves(&self) -> Option<Version> {
        self.record.version().if_retrievable()
    }
}

/// What an engine has room for.
#[derive(Clone, Debug)]
pub enum Room {
    /// Any record.
    Any,
    /// Tombstones. Documents get this error.
    OnlyDeletes(Error),
    /// Nothing for a moment, for this reason.
    NotYet(&'static str),
}

/// How far an engine's records have got.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marks {
    /// Those up to here survive `kill -9`, and are in the feed.
    pub committed: Seqno,
    /// Those up to here survive power loss.
    pub durable: Seqno,
}

/// Some of one collection's keys.
#[derive(Clone, Copy, Debug)]
pub struct KeyRange<'a> {
    /// The collection, and what the names start with.
    pub prefix: KeyRef<'a>,
    /// The names follow this one.
    pub after: &'a [u8],
    /// Keys whose records have expired at this Unix time are left out.
    pub now_s: u32,
    /// The most keys to give.
    pub limit: usize,
}

impl KeyRange<'_> {
    /// Whether a key whose record has this expiry time is in the range.
    pub fn contains(&self, key: KeyRef<'_>, expiry: u32) -> bool {
        key.collection == self.prefix.collection
            && key.name.starts_with(self.prefix.name)
            && key.name > self.after
            && (expiry == 0 || expiry > self.now_s)
    }
}

/// Keys, some at a time. A page may be empty.
pub type Pages = Box<dyn Iterator<Item = Result<Vec<Key>>> + Send>;

/// Records that are read as they are taken.
pub type Records = Box<dyn Iterator<Item = Result<Record>> + Send>;

/// Which records a reader of the feed wants.
#[derive(Clone, Debug, Default)]
pub enum Filter {
    /// All of them.
    #[default]
    Everything,
    /// Those of one collection.
    Collection {
        /// The collection.
        id: CollectionId,
        /// Some records that are known to be in others, and so need not be read.
        elsewhere: RoaringTreemap,
    },
    /// Documents whose bodies have at least this many bytes.
    BodiesFrom(usize),
    /// Those with these sequence numbers.
    Seqnos(RoaringTreemap),
}

impl Filter {
    /// Whether this record is wanted.
    pub fn admits(&self, key: KeyRef<'_>, version: &Version) -> bool {
        match self {
            Self::Everything => true,
            Self::Collection { id, .. } => key.collection == *id,
            Self::BodiesFrom(bytes) => {
                !version.meta.is_tombstone() && version.body_bytes as usize >= *bytes
            }
            Self::Seqnos(seqnos) => seqnos.contains(version.meta.seqno.0),
        }
    }
}

/// Whether a reader of the feed wants the tombstones that no key leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletions {
    /// It has nothing to delete.
    Omitted,
    /// It gets those that are still recorded.
    Included,
}

/// The records after some position, as they stood at one moment.
///
/// It holds each key's retrievable record, after any other tombstones of that key.
pub struct Snapshot {
    /// The committed mark at that moment.
    pub position: Seqno,
    /// Deletions up to here may no longer be recorded.
    pub purged_through: Seqno,
    /// No body in it is larger.
    pub largest_body_bytes: usize,
    /// How many retrievable records it holds, at most.
    pub documents: u64,
    /// The records, in sequence order.
    pub records: Box<dyn FeedReader>,
}

/// Says whether a body is wanted. It may be given any bytes, since they have not been checked yet.
pub type Sift<'a> = &'a mut dyn FnMut(&[u8]) -> bool;

/// The records of a [`Snapshot`].
pub trait FeedReader: Iterator<Item = Result<Change>> + Send {
    /// Like `next`, but may pass over sound records whose bodies are not wanted, which is cheaper
    /// than giving them.
    fn next_sifted(&mut self, _sift: Sift<'_>) -> Option<Result<Change>> {
        self.next()
    }
}

impl FeedReader for std::vec::IntoIter<Result<Change>> {}

/// One entry of the feed. Its bytes may be slices of a large read buffer: copy what you keep.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    /// A document, which may have expired without having been swept yet, or a tombstone.
    Record(Record),
    /// A record whose value fails its checksum. The feed goes on.
    Damaged(Box<Damaged>),
}

impl Change {
    /// Whose record it is.
    pub fn key(&self) -> &Key {
        match self {
            Self::Record(record) => &record.key,
            Self::Damaged(damaged) => &damaged.key,
        }
    }

    /// Its metadata.
    pub fn meta(&self) -> &Meta {
        match self {
            Self::Record(record) => &record.meta,
            Self::Damaged(damaged) => &damaged.version.meta,
        }
    }
}

/// What is left of a record whose value fails its checksum.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Damaged {
    /// Its key.
    pub key: Key,
    /// Its metadata and sizes.
    pub version: Version,
    /// Where the damage is.
    pub error: Error,
}

/// An engine's sizes, and its counts since it was opened.
#[derive(Clone, Debug, Default)]
pub struct EngineStats {
    /// The size of the retrievable records.
    pub data_bytes: u64,
    /// The RAM that it uses outside the quota.
    pub index_ram_bytes: u64,
    /// Updates that its key index has yet to write out.
    pub pending_updates: u64,
    /// Steps of compaction.
    pub compactions: u64,
    /// Why documents are being refused, if they are.
    pub write_error: Option<Error>,
}

/// A piece of background work, for a caller that needs it done now. Most are for tests.
#[derive(Clone, Copy, Debug)]
pub enum Chore {
    /// Bring the key index up to date, rebuilding it if need be.
    Checkpoint,
    /// Give up the key index, as after a failure.
    DiscardKeyIndex,
    /// One step of compaction.
    Compact,
    /// Write the files that shorten a start after a crash.
    WriteHints,
    /// Delete what has expired.
    Expire,
    /// Delete the records of dropped collections.
    Purge,
    /// Load the hot types.
    WarmUp,
    /// Empty the RAM tier.
    EjectAll,
}

/// The part of a bucket's RAM quota that its engine may hold.
pub trait MemoryBudget: Send + Sync {
    /// Says how much the engine holds now.
    fn set_used_bytes(&self, bytes: usize);
    /// How much it may hold now. Never waits.
    fn limit_bytes(&self) -> usize;
}

/// What a partition lends its engine.
pub struct Context<'a> {
    /// The partition's folder.
    pub folder: PathBuf,
    /// Its share of the quota.
    pub memory: Arc<dyn MemoryBudget>,
    /// Where to report trouble.
    pub health: Health,
    /// Says which tombstones are wanted now.
    pub retention: Box<dyn Fn() -> Retention + Send + Sync>,
    /// Call this before giving up records in the middle of the log. It voids every cursor.
    pub break_history: Box<dyn Fn() -> Result<()>>,
    /// Says which member of a document has its type now.
    pub type_field: Box<dyn Fn() -> String + Send + Sync>,
    /// An engine that has to go through its records may tell this of them.
    pub recount: &'a mut dyn Recount,
}

/// Counts the retrievable records as an engine recovers, which spares reading them again.
pub trait Recount {
    /// The member of a document that has its type.
    fn type_field(&self) -> &str;
    /// Counts a record, given the JSON value of that member.
    fn add(&mut self, key: KeyRef<'_>, version: &Version, type_value: Option<&[u8]>);
    /// Takes back a record that a later one has replaced.
    fn remove(&mut self, key: KeyRef<'_>, version: &Version);
}

/// Which tombstones an engine keeps, as far as it has room.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// A running reader of the feed still needs those after this position.
    pub needed_after: Seqno,
    /// Those younger than this are for readers that may come back.
    pub lifetime: Duration,
}

/// An engine that has just been opened.
pub struct Opened {
    /// The engine.
    pub engine: Box<dyn Engine>,
    /// What [`Engine::close`] was given, if the last stop was clean.
    pub memo: Option<Vec<u8>>,
    /// Whether [`Context::recount`] has every record.
    pub has_recounted: bool,
    /// The highest CAS among its records.
    pub last_cas: Cas,
}

/// Makes the engines of a store's partitions.
pub trait EngineFactory: Send + Sync {
    /// Prepares the folder of a new partition, before that has its final name.
    fn create(&self, folder: &std::path::Path) -> Result<()>;
    /// Opens a partition's engine, and recovers it.
    fn open(&self, context: Context<'_>) -> Result<Opened>;
}
