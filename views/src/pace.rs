//! Keeps long background work from delaying requests.
//!
//! The scheduler lets a running thread finish its time slice, a few milliseconds, before a thread
//! that has just woken gets the core, and a lower priority does not change that. So indexing
//! offers its core at much shorter intervals.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::script::Cancel;
use crate::tree::TreeError;

/// How long work runs between offers.
const TURN: Duration = Duration::from_micros(100);

/// A thread that keeps the core this long is not answering a request, but is as greedy as we are.
const GREEDY: Duration = Duration::from_millis(1);

/// The pace of one piece of work on one thread.
pub struct Pace {
    pub cancel: Cancel,
    next_offer: Cell<Instant>,
}

impl Pace {
    pub fn new(cancel: Cancel) -> Self {
        // Work that a query is waiting for is usually over before this.
        let next_offer = Cell::new(Instant::now() + GREEDY);
        Self { cancel, next_offer }
    }

    /// Call this every few microseconds. It fails once the work has been cancelled.
    pub fn step(&self) -> Result<(), TreeError> {
        let now = Instant::now();
        if now >= self.next_offer.get() {
            std::thread::yield_now();
            let away = now.elapsed();
            // Yielding to a greedy thread at every turn would starve the index.
            let turn = if away > GREEDY { away * 4 } else { TURN };
            self.next_offer.set(now + away + turn);
        }
        if self.cancel.is_cancelled() {
            return Err(TreeError::Stopped);
        }
        Ok(())
    }
}
