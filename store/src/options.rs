//! How a store runs.

use std::sync::Arc;
use std::time::Duration;

use crate::Clock;
use crate::clock::SystemClock;
use crate::fs::{FileSystem, OsFileSystem};

/// How a store runs. The default is for production.
#[derive(Clone)]
pub struct Options {
    /// How long a write or a disk read may wait to start before it fails as busy.
    pub deadline: Duration,
    /// The size at which a segment of the log is sealed.
    pub segment_bytes: u64,
    /// Open a bucket whose log is damaged, giving up the records that cannot be read.
    pub skip_damaged: bool,
    /// Whether chores and the periodic sync run by themselves. Tests turn it off.
    pub background: bool,
    /// The time of day.
    pub clock: Arc<dyn Clock>,
    /// The files of the log and the settings.
    pub files: Arc<dyn FileSystem>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            deadline: Duration::from_secs(2),
            segment_bytes: 32 << 20,
            skip_damaged: false,
            background: true,
            clock: Arc::new(SystemClock),
            files: Arc::new(OsFileSystem),
        }
    }
}
