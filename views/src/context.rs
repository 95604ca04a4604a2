//! What all the views of one bucket share, and what their indexes in one partition do.
//!
//! The store lends views a share of each partition's quota. Cached nodes may take up to half of it,
//! remembered reductions a sixteenth, and unwritten nodes three eighths. Cached results may take a
//! quarter of it in an embedded bucket, and in a cluster have a share of their own. These limits add
//! up to more than the share, but the store grants no more than that in all.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use taproom_store::tasks::Health;
use taproom_store::{Bucket, Partition};
use tokio::sync::Semaphore;

use crate::cache::{Cache, FLOOR_BYTES};
use crate::feed::Position;
use crate::pools::{Lanes, Pools, SCRIPT_REQUESTS_MAX, SortMemory};
use crate::results::ResultCache;
use crate::script::{Cancel, ScriptHost};
use crate::tree::{NodeCache, NodeId};
use crate::{Result, blocking};

/// How many rounds of a bucket's indexers update at once, and how many build. Each holds a batch
/// and sort buffers until it ends, so the others wait.
const UPDATES_MAX: usize = 4;
const BUILDS_MAX: usize = 3;

/// How many locks a bucket's cached nodes are spread over, unless it has more partitions.
const NODE_SHARDS: usize = 8;

/// How long word of a flush may take to reach every node.
const FLUSH_NOTICE: Duration = Duration::from_secs(20);

/// The JSON text of a custom reduction, or why it failed.
pub type Reduced = Result<Arc<[u8]>, Arc<str>>;

pub struct Context {
    pub bucket: Arc<Bucket>,
    pub lanes: Lanes,
    /// Use it only in [`Lanes::scripts`].
    pub scripts: ScriptHost,
    pub sort_memory: SortMemory,
    pub update_permits: Arc<Semaphore>,
    pub build_permits: Arc<Semaphore>,
    script_permits: Arc<Semaphore>,
    /// How many indexers the bucket has on this node.
    pub indexers: AtomicUsize,
    pub results: ResultCache,
    /// How often the bucket has been flushed. A result from before the last time is not served.
    pub flushes: AtomicU64,
    last_flush: Mutex<Option<Instant>>,
    pub queries: AtomicU64,
    #[cfg(test)]
    pub failpoints: crate::failpoints::Failpoints,
}

impl Context {
    pub fn new(bucket: Arc<Bucket>, pools: &Pools) -> Self {
        let share_divisor = if bucket.sole().is_some() { 4 } else { 1 };
        let results = Cache::new(|| bucket.reserve(), share_divisor, 1, FLOOR_BYTES);
        Self {
            lanes: pools.lanes(),
            scripts: pools.script_host.clone(),
            sort_memory: pools.sort_memory.clone(),
            update_permits: Arc::new(Semaphore::new(UPDATES_MAX)),
            build_permits: Arc::new(Semaphore::new(BUILDS_MAX)),
            script_permits: Arc::new(Semaphore::new(SCRIPT_REQUESTS_MAX)),
            results: ResultCache::new(results),
            indexers: AtomicUsize::new(0),
            flushes: AtomicU64::new(0),
            last_flush: Mutex::default(),
            queries: AtomicU64::new(0),
            #[cfg(test)]
            failpoints: crate::failpoints::Failpoints::default(),
            bucket,
        }
    }

    /// Voids every cached result.
    pub fn note_flush(&self) {
        *self.last_flush.lock() = Some(Instant::now());
        self.flushes.fetch_add(1, Ordering::Release);
        self.results.entries.remove_if(|_| true);
    }

    /// Whether another node may not have heard of the last flush, and may still show older rows to
    /// a query that allows for lag.
    pub fn is_flushing(&self) -> bool {
        self.bucket.shared().is_some()
            && (self.last_flush.lock()).is_some_and(|at| at.elapsed() < FLUSH_NOTICE)
    }

    /// Runs a reduction or a trial, which may keep its script worker for long.
    pub async fn run_scripts<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Cancel) -> T + Send + 'static,
    ) -> Result<T> {
        let permit = Arc::clone(&self.script_permits).acquire_owned().await;
        blocking::run(&self.lanes.scripts, move |cancel| {
            let _permit = permit;
            work(cancel)
        })
        .await
    }
}

pub struct PartitionContext {
    pub common: Arc<Context>,
    /// This node's copy.
    pub partition: Arc<Partition>,
    pub health: Health,
    /// Holds the index files.
    pub folder: PathBuf,
    pub nodes: Arc<NodeCache>,
    /// What its indexes have reserved for unwritten nodes.
    pub held_bytes: Arc<AtomicUsize>,
    /// The custom reductions of whole nodes, by view and node.
    pub reductions: Cache<(u64, NodeId), Reduced>,
    /// The position after the bucket's last flush. Nothing older is shown, however stale an answer
    /// the query allows.
    pub flushed_at: ArcSwapOption<Position>,
    caught_up_at: OnceLock<Position>,
}

impl PartitionContext {
    pub fn new(common: &Arc<Context>, partition: &Arc<Partition>) -> Self {
        let bucket = &common.bucket;
        let (reserve, count) = (|| partition.reserve(), bucket.partition_count());
        let (shards, floor_bytes) = (NODE_SHARDS.div_ceil(count), FLOOR_BYTES / count);
        Self {
            common: Arc::clone(common),
            partition: Arc::clone(partition),
            health: match bucket.sole() {
                Some(_) => bucket.health().clone(),
                None => (bucket.health()).of_part(&format!("partition {}", partition.id())),
            },
            folder: partition.folder().join("views"),
            nodes: Arc::new(Cache::new(reserve, 2, shards, floor_bytes)),
            reductions: Cache::new(reserve, 16, 1, floor_bytes),
            held_bytes: Arc::default(),
            flushed_at: ArcSwapOption::empty(),
            caught_up_at: OnceLock::new(),
        }
    }

    /// Where the copy was when it was first found to have caught up. An index that is not this far
    /// may lack documents of any age. It stays put, or steady writing could keep one from getting there.
    pub fn caught_up_at(&self) -> Option<&Position> {
        let latest = || Position::latest(&self.partition);
        (self.partition.is_ready()).then(|| self.caught_up_at.get_or_init(latest))
    }

    /// Shrinks the caches to the present share of the quota.
    pub fn trim(&self) {
        self.nodes.trim();
        self.reductions.trim();
        self.common.results.entries.trim();
    }
}
