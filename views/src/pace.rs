//! Long index work, which lets requests have its core, gives its thread back after a time slice,
//! and can be cancelled.

use std::time::{Duration, Instant};

use taproom_store::pace;

use crate::script::Cancel;

/// How long a task keeps a shared thread before it lets other tasks have a turn.
const TIME_SLICE: Duration = Duration::from_millis(20);

/// The work was cancelled.
#[derive(Debug, Clone, Copy)]
pub struct Stopped;

/// The pace of one piece of work on one thread.
pub struct Pace {
    pub cancel: Cancel,
    slice_ends: Instant,
}

impl Pace {
    pub fn new(cancel: Cancel) -> Self {
        Self::with_time_slice(cancel, TIME_SLICE)
    }

    pub fn with_time_slice(cancel: Cancel, slice: Duration) -> Self {
        Self {
            cancel,
            slice_ends: Instant::now() + slice,
        }
    }

    /// Call this every few microseconds. It fails once the work has been cancelled.
    pub fn step(&self) -> Result<(), Stopped> {
        pace::step();
        if self.cancel.is_cancelled() {
            return Err(Stopped);
        }
        Ok(())
    }

    /// Whether the work should pause at the next place from which it can resume.
    pub fn should_pause(&self) -> bool {
        Instant::now() >= self.slice_ends
    }
}
