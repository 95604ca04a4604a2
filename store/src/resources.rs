//! What all of a store's buckets share, so that none of it grows with their number.

use std::path::Path;
use std::sync::Arc;

use crate::Options;
use crate::disk::LocalEngines;
use crate::engine::EngineFactory;
use crate::space::SpaceMeter;
use crate::tasks::Pool;

pub(crate) struct Resources {
    pub options: Options,
    pub engines: Arc<dyn EngineFactory>,
    /// Clients' reads of documents that are not resident.
    pub reads: Pool,
    /// Judging and appending writes.
    pub writes: Pool,
    pub syncs: Pool,
    /// Long work that a request waits for: listings, exports, edits of large documents.
    pub scans: Pool,
    /// Expiry, deleting dropped collections, warm-up and traffic counts.
    pub chores: Pool,
    /// Work for other nodes. It never waits for one, so nodes cannot wait for each other.
    pub peer_work: Pool,
    /// Opening, filling and closing copies of a cluster's partitions.
    pub copying: Pool,
}

impl Resources {
    pub fn new(folder: &Path, options: Options) -> Self {
        let (files, clock) = (options.files.clone(), options.clock.clone());
        let space = Arc::new(SpaceMeter::new(folder.to_owned(), files, clock));
        let local = || Arc::new(LocalEngines::new(&options, space.clone())) as _;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            engines: options.engines.clone().unwrap_or_else(local),
            options,
            reads: Pool::new("read", 12),
            writes: Pool::new("write", cores.clamp(4, 8)),
            syncs: Pool::new("sync", 4),
            scans: Pool::new("scan", 4),
            chores: Pool::new("chore", 3),
            peer_work: Pool::new("peer", 8),
            copying: Pool::new("copy", 4),
        }
    }
}
