//! Keeps long background work from delaying requests.
//!
//! The scheduler lets a running thread finish its time slice, a few milliseconds, before a thread
//! that has just woken gets the core, and a lower priority does not change that. So long work
//! offers its core at much shorter intervals.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// How long work runs between offers.
const TURN: Duration = Duration::from_micros(100);
/// A thread that keeps the core this long is not answering a request, but is as greedy as we are.
const GREEDY: Duration = Duration::from_millis(1);

/// One such thread is often only a sync or a sort. This many in a row mean a saturated core.
const SATURATED_STREAK: u32 = 4;

thread_local! {
    /// How many of this thread's latest offers went to a greedy thread.
    static GREEDY_STREAK: Cell<u32> = const { Cell::new(0) };
}

/// The pace of one piece of work on one thread.
pub struct Pacer {
    next_offer: Cell<Instant>,
}

impl Pacer {
    /// Begins a piece of work.
    pub fn start() -> Self {
        // Work that a request is waiting for is usually over before this.
        Self {
            next_offer: Cell::new(Instant::now() + 3 * TURN),
        }
    }

    /// Call this every few microseconds.
    pub fn step(&self) {
        let now = Instant::now();
        if now >= self.next_offer.get() {
            std::thread::yield_now();
            let away = now.elapsed();
            let streak = if away > GREEDY {
                GREEDY_STREAK.get().saturating_add(1)
            } else {
                0
            };
            GREEDY_STREAK.set(streak);
            // Yielding at every turn on a saturated core would starve the work.
            let turn = if streak >= SATURATED_STREAK {
                away * 2
            } else {
                TURN
            };
            self.next_offer.set(now + away + turn);
        }
    }
}

/// Has the scheduler prefer threads that serve requests to the calling one.
pub fn lower_thread_priority() {
    // Only Linux keeps a priority for each thread. A refusal costs latency, nothing more.
    #[cfg(target_os = "linux")]
    rustix::process::nice(10).ok();
}
