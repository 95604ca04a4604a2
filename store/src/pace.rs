//! Keeps long work from delaying the requests that share its core.
//!
//! The scheduler may let a running thread finish its time slice, a few milliseconds, before a
//! thread that has just woken gets the core, and a lower priority does not change that. So long
//! work offers its core at much shorter intervals, by taking a [`step`] or a [`small_step`].
//!
//! Steps are taken only where the benchmark's `tail` suite shows that they lower the latency of
//! gets. Never take one under a lock that a read of a resident document needs.

use std::cell::Cell;
use std::cmp::Ordering;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// How long work runs between offers.
const TURN: Duration = Duration::from_micros(60);
/// Work that a request is waiting for is usually over before this.
const FIRST_TURN: Duration = Duration::from_micros(100);
/// A thread that keeps the core this long is not answering a request, and makes no offers.
const GREEDY: Duration = Duration::from_millis(1);
/// One such thread is often only a sync. This many, each soon after the last, mean a saturated core.
/// The offers between them do not count, since the scheduler declines many even then.
const SATURATED_STREAK: u32 = 4;
const STREAK_GAP: Duration = Duration::from_millis(30);
/// How many small steps go by between readings of the clock.
const SMALL_STEPS: u32 = 16;

/// Counts every thread's offers, to tell one greedy thread from many that take turns.
static OFFERS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static NEXT_OFFER: Cell<Option<Instant>> = const { Cell::new(None) };
    static STEPS: Cell<u32> = const { Cell::new(0) };
    /// How many of this thread's offers have lately gone to a greedy thread, and when the last ended.
    static GREEDY_STREAK: Cell<Option<(u32, Instant)>> = const { Cell::new(None) };
}

/// For a thread that has just been woken, so that it makes no offer if its work is short.
pub(crate) fn begin() {
    NEXT_OFFER.set(Some(Instant::now() + FIRST_TURN));
}

/// Offers the core if it is time to. For loops whose rounds take microseconds.
pub fn step() {
    let now = Instant::now();
    if NEXT_OFFER.get().is_none_or(|due| now >= due) {
        offer(now);
    }
}

/// Like [`step`], for loops whose rounds take too little time to read the clock in each.
#[inline]
pub fn small_step() {
    STEPS.set(STEPS.get().wrapping_add(1));
    if STEPS.get().is_multiple_of(SMALL_STEPS) {
        step();
    }
}

fn offer(now: Instant) {
    let offers_before = OFFERS.fetch_add(1, Relaxed);
    std::thread::yield_now();
    let away = now.elapsed();
    let turns = OFFERS.load(Relaxed).wrapping_sub(offers_before);
    let mut streak = 0;
    if away > GREEDY * turns {
        let recent = GREEDY_STREAK.get().filter(|&(_, at)| now < at + STREAK_GAP);
        streak = recent.map_or(1, |(count, _)| count.saturating_add(1));
        GREEDY_STREAK.set(Some((streak, now + away)));
    }
    // Yielding at every turn on a saturated core would starve the work.
    let turn = if streak >= SATURATED_STREAK {
        away * 2
    } else {
        TURN
    };
    NEXT_OFFER.set(Some(now + away + turn));
}

/// An unstable sort that takes steps.
pub fn sort_by<T>(items: &mut [T], mut order: impl FnMut(&T, &T) -> Ordering) {
    // A comparison is smaller still than a small step.
    let mut comparisons = 0_u8;
    items.sort_unstable_by(|one, other| {
        comparisons = comparisons.wrapping_add(1);
        if comparisons == 0 {
            step();
        }
        order(one, other)
    });
}
