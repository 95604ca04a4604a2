//! All that the executor knows of where documents and indexes are.
//!
//! One [`Data`] serves one run of one statement, on one thread. Its calls may block, unless the
//! run is [brief](crate::Budget::brief); then they fail with [`crate::Error::needs_thread`].

use std::ops::{ControlFlow, Range};

use bytes::Bytes;
use smallvec::SmallVec;
use taproom_store::engine::Sift;
use taproom_store::{Cas, Document, Meta};

use crate::error::Result;
use crate::index::IndexDefinition;
use crate::syntax::{KeyspaceName, Privilege};
use crate::value::Text;

/// Whether whoever is being given rows wants more.
pub type Flow = ControlFlow<()>;

/// The server, as one user sees it.
pub trait Data {
    /// Fails if the user lacks a privilege, and otherwise if there is no such keyspace.
    fn open(&self, name: &KeyspaceName, privileges: &[Privilege])
    -> Result<Box<dyn Keyspace + '_>>;

    /// Every keyspace that the user may know of. Their indexes are left out unless they are wanted.
    fn catalog(&self, wants_indexes: bool) -> Result<Vec<CatalogEntry>>;

    /// Creates or drops a scope or a collection.
    fn change_collections(&self, change: CollectionChange) -> Result<()>;
}

/// Takes a document's id, metadata and body. The id may not be UTF-8.
pub type Visit<'a> = &'a mut dyn FnMut(&[u8], &Meta, &Bytes) -> Result<Flow>;

/// One collection. No read brings anything into the RAM tier.
pub trait Keyspace {
    /// Where its documents are.
    fn reads(&self) -> Reads<'_>;

    /// Applies each write on its own. Those of one document are applied in order.
    fn write(&self, writes: Vec<DocumentWrite>) -> Result<Vec<taproom_store::Result<Meta>>>;

    /// Creates, builds or drops indexes.
    fn change_indexes(&self, change: IndexChange) -> Result<()>;
}

/// The way to a collection's documents.
#[derive(Clone, Copy)]
pub enum Reads<'a> {
    /// An embedded server's one partition, or those of a share.
    Here(&'a dyn Partitions),
    /// A cluster's nodes, this one among them.
    Elsewhere(&'a dyn Nodes),
}

/// One item for each of some [`Partitions`].
pub type PerPartition<T> = SmallVec<[T; 1]>;

/// What some partitions on this node hold of one collection.
pub trait Partitions {
    /// The document that has this id now, if it is in one of them.
    fn get(&self, id: &str) -> Result<Option<Document>>;

    /// A hint that these ids are about to be read, so that the waits for memory can overlap.
    fn prefetch(&self, _ids: &[Text]) {}

    /// Visits every document of one snapshot of each, in any order. It may leave out those whose
    /// bodies `sift` does not want.
    fn scan(&self, sift: Sift<'_>, visit: Visit<'_>) -> Result<Flow>;

    /// Some of the ids that follow `after`, in byte order, or none if there are no more.
    fn ids_after(&self, after: &[u8], limit: usize) -> Result<Vec<Bytes>>;

    /// About how many documents they have.
    fn documents(&self) -> Result<u64>;

    /// The indexes that have entries, built or not.
    fn indexes(&self) -> Vec<&IndexDefinition>;

    /// The entries of the index at that place, with every write from before the run, if all the
    /// partitions can give them. They stay the same throughout the run.
    fn entries(&self, index: usize) -> Result<Option<PerPartition<&dyn Entries>>>;

    /// Records that a scan read many more documents than it kept. An index on `keys` would serve.
    fn note_full_scan(&self, documents: u64, keys: &str);
}

/// The nodes that have a collection's partitions.
pub trait Nodes {
    /// The documents that the first of these ids have now. It answers for one at least.
    fn get_many(&self, ids: &[Text]) -> Result<Vec<Option<Document>>>;

    /// Has each node run its share of a fragment. Together they cover each partition once. While
    /// the partitions stay where they are, they come in the same order on every node.
    fn scatter(&self, fragment: Bytes) -> Result<Vec<Box<dyn Share + '_>>>;
}

/// What one node gives for a fragment. Dropping it stops that node's work.
pub trait Share {
    /// Which node and partitions it is, in words.
    fn describe(&self) -> String;

    /// The next piece that [`crate::Statement::run_share`] made, or `None` after the last.
    fn next_piece(&mut self) -> Result<Option<Bytes>>;
}

/// The entries of an index, which are known by their ranks: their places in order.
pub trait Entries {
    /// How many entries are less than `key`.
    fn rank(&self, key: &[u8]) -> Result<u64>;

    /// Whether any of these belongs to a document that has expired.
    fn has_expired(&self, ranks: Range<u64>) -> Result<bool>;

    /// Sets `key` and `id` to those of an entry, and says whether its document has yet to expire.
    fn read(&self, rank: u64, key: &mut Vec<u8>, id: &mut String) -> Result<bool>;

    /// How many documents the definition failed on.
    fn unindexed(&self) -> u64;

    /// The id of one of those.
    fn unindexed_id(&self, rank: u64) -> Result<Vec<u8>>;
}

/// A change to one document.
#[derive(Clone)]
pub struct DocumentWrite {
    /// The document's id.
    pub id: String,
    /// The new body, or `None` to delete it.
    pub body: Option<Bytes>,
    /// What the document must be for the write to go ahead.
    pub expects: Expects,
    /// The client's own 32 bits.
    pub flags: u32,
    /// Seconds from now if that is under 30 days, else a Unix time. 0 is never, and `None` keeps
    /// the document's own.
    pub expiry: Option<u32>,
}

/// The condition of a [`DocumentWrite`].
#[derive(Clone, Copy)]
pub enum Expects {
    /// There is none.
    Anything,
    /// No document has the id.
    Absent,
    /// The document is still this version.
    Version(Cas),
}

/// An index, as it is stored.
#[derive(Clone)]
pub struct IndexSpec {
    /// Its name, which no other index of its collection has.
    pub name: String,
    /// The text of each key. A primary index has none.
    pub keys: Vec<String>,
    /// The text of its WHERE.
    pub condition: Option<String>,
    /// Whether it waits for BUILD INDEX.
    pub is_deferred: bool,
}

/// What a statement does to a keyspace's indexes.
#[derive(Clone)]
pub enum IndexChange {
    /// Adds one, and waits until it has been built unless it is deferred.
    Create(IndexSpec),
    /// Starts building those of these that are deferred.
    Build(Vec<String>),
    /// Removes the one with this name.
    Drop(String),
}

/// What a statement does to a bucket's scopes and collections.
pub struct CollectionChange {
    /// The bucket's name.
    pub bucket: String,
    /// The scope's name.
    pub scope: String,
    /// Absent if the scope itself is meant.
    pub collection: Option<String>,
    /// Whether to create it, or to drop it.
    pub is_creation: bool,
    /// A new collection's `maxTTL`.
    pub max_ttl: i32,
}

/// A keyspace, for `system:keyspaces` and `system:indexes`.
pub struct CatalogEntry {
    /// Which it is.
    pub name: KeyspaceName,
    /// Its indexes.
    pub indexes: Vec<IndexStatus>,
}

/// An index, and how it stands.
pub struct IndexStatus {
    /// Its definition.
    pub spec: IndexSpec,
    /// Whether queries can use it.
    pub is_online: bool,
    /// How many entries it has.
    pub entries: u64,
    /// How many documents its definition failed on.
    pub unindexed: u64,
}
