//! How much of the data folder's disk is free. All buckets share one meter.
//!
//! Deleting takes room before it frees any: tombstones are appended, and compaction writes a
//! segment's replacement first. So a reserve is kept that documents and derived files may not use.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::Clock;
use crate::fs::FileSystem;

const MAX_RESERVE_BYTES: u64 = 256 << 20;
/// Several buckets may be compacting while deletes use half of the reserve.
const SEGMENTS_IN_RESERVE: u64 = 10;
const REMEASURE_AFTER: Duration = Duration::from_secs(1);

fn reserve_bytes(total_bytes: u64) -> u64 {
    MAX_RESERVE_BYTES.min(total_bytes / 10)
}

/// How much of a disk's free space documents and view indexes may use.
pub fn spare_disk_bytes(free_bytes: u64, total_bytes: u64) -> u64 {
    free_bytes.saturating_sub(reserve_bytes(total_bytes))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Space {
    /// The reserve is whole.
    Ample,
    /// Documents are refused, and compaction is thorough.
    Low,
    /// Half of the reserve is gone. The key index is given up, and so are tombstones that a reader
    /// of the feed has yet to see.
    Critical,
}

#[derive(Default)]
struct Measurement {
    free_bytes: u64,
    reserve_bytes: u64,
    /// How much may be appended before measuring again. Other files draw on the space too.
    allowance_bytes: u64,
    taken_at: Duration,
}

pub(crate) struct SpaceMeter {
    folder: PathBuf,
    files: Arc<dyn FileSystem>,
    clock: Arc<dyn Clock>,
    last: Mutex<Measurement>,
}

impl SpaceMeter {
    pub fn new(folder: PathBuf, files: Arc<dyn FileSystem>, clock: Arc<dyn Clock>) -> Self {
        Self {
            folder,
            files,
            clock,
            last: Mutex::default(),
        }
    }

    /// The free bytes, and the reserve.
    fn measure(&self) -> (u64, u64) {
        let (now, mut last) = (self.clock.elapsed(), self.last.lock());
        if last.allowance_bytes == 0 || now.abs_diff(last.taken_at) >= REMEASURE_AFTER {
            // Not knowing is no reason to refuse: a failed append is handled too.
            let (free_bytes, total) =
                (self.files.space(&self.folder)).unwrap_or((u64::MAX, u64::MAX));
            let reserve_bytes = reserve_bytes(total);
            *last = Measurement {
                free_bytes,
                reserve_bytes,
                allowance_bytes: free_bytes.saturating_sub(reserve_bytes) / 8,
                taken_at: now,
            };
        }
        (last.free_bytes, last.reserve_bytes)
    }

    pub fn level(&self) -> Space {
        match self.measure() {
            (free, reserve) if free > reserve => Space::Ample,
            (free, reserve) if free > reserve / 2 => Space::Low,
            _ => Space::Critical,
        }
    }

    /// What is free beyond the reserve.
    pub fn spare_bytes(&self) -> u64 {
        let (free, reserve) = self.measure();
        free.saturating_sub(reserve)
    }

    /// The largest segment that can be compacted within the reserve.
    pub fn max_segment_bytes(&self) -> u64 {
        match self.measure() {
            (_, MAX_RESERVE_BYTES) => u64::MAX,
            (_, reserve) => reserve / SEGMENTS_IN_RESERVE,
        }
    }

    pub fn note_appended(&self, bytes: u64) {
        let allowance = &mut self.last.lock().allowance_bytes;
        *allowance = allowance.saturating_sub(bytes);
    }
}
