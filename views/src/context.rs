//! What all the views of one bucket share.
//!
//! The store lends views a share of the bucket's quota. Half of it is for cached nodes, a quarter
//! for cached results, a sixteenth for remembered reductions, and the rest for unwritten nodes.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use taproom_store::Bucket;

use crate::cache::Cache;
use crate::query::{Reductions, ResultCache};
use crate::script::ScriptHost;
use crate::tree::NodeCache;

pub struct Context {
    pub bucket: Arc<Bucket>,
    pub scripts: ScriptHost,
    /// Holds the index files.
    pub folder: PathBuf,
    pub nodes: Arc<NodeCache>,
    pub reductions: Reductions,
    pub results: ResultCache,
    /// The bucket's sequence number after its last flush. Nothing older is shown, however stale
    /// an answer the query allows.
    pub flushed_at: AtomicU64,
    pub queries: AtomicU64,
}

impl Context {
    pub fn new(bucket: Arc<Bucket>, scripts: ScriptHost) -> Self {
        Self {
            folder: bucket.folder().join("views"),
            nodes: Arc::new(Cache::new(&bucket, 2, 8)),
            results: ResultCache::new(Cache::new(&bucket, 4, 1)),
            reductions: Cache::new(&bucket, 16, 1),
            flushed_at: AtomicU64::new(0),
            queries: AtomicU64::new(0),
            bucket,
            scripts,
        }
    }

    /// Shrinks the caches to the present share of the quota.
    pub fn trim(&self) {
        self.nodes.trim();
        self.reductions.trim();
        self.results.entries.trim();
    }
}
