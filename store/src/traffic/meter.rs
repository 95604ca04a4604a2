//! Counts one kind of access over a sliding window, sampling more thinly as the load grows.
//!
//! A quiet meter counts every access. A busy one picks one in 2, 4, 8... at random and gives it
//! that weight, so the work per second stays about level whatever the load. The weight rises with
//! the number of samples taken, not with time, so a burst is measured as well as a trickle.
//!
//! Each thread counts into a stripe of its own. A stripe's lock is only ever tried, and a thread
//! that finds it taken uses the next. Ticks and reports move the stripes into the window's slices.
//! Lock order: slices, then a stripe.

use std::cell::Cell;
use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use super::summary::{HotKey, Outcome, Summary};
use crate::KeyRef;

/// The weight doubles each time that a stripe has taken this many samples within one tick.
const SAMPLES_PER_DOUBLING: u32 = 32_768;
/// A tick sets the weight so that the load it saw would give one to two times this many samples.
const SAMPLES_PER_TICK: u64 = 16_384;
/// Once the window holds this many samples' worth of accesses, its counts are precise enough
/// that a tick may sample up to `SUSTAINED_THINNING` times more thinly.
const SAMPLES_PER_WINDOW: u64 = 65_536;
const SUSTAINED_THINNING: u64 = 8;
const WEIGHT_MAX: u64 = 1024;

const STRIPES_MAX: usize = 64;
/// The window slides in this many steps.
const SLICES: u64 = 12;
const KEYS_PER_SLICE: usize = 224;

thread_local! {
    /// The state of this thread's random number generator.
    static SAMPLER: Cell<u64> = const { Cell::new(0) };
    static HOME_STRIPE: usize = {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        THREADS.fetch_add(1, Relaxed)
    };
}

/// The stretch of time that ends now.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub now_s: u64,
    pub length_s: u64,
}

/// An access that was picked, and how many it stands for.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    weight: u64,
}

#[derive(Default)]
struct Stripe {
    summary: Summary,
    /// The weight of the latest samples, and how many of them there have been in this tick.
    weight: u64,
    samples: u32,
}

/// Keeps neighbouring stripes off each other's cache lines.
#[derive(Default)]
#[repr(align(128))]
struct Padded(Mutex<Stripe>);

#[derive(Default)]
struct Slices {
    by_start_s: VecDeque<(u64, Summary)>,
    accesses_since_tick: u64,
}

pub(super) struct Meter {
    /// One access in this many is counted. A power of two.
    weight: AtomicU64,
    stripes: Box<[Padded]>,
    slices: Box<Mutex<Slices>>,
}

impl Meter {
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            weight: AtomicU64::new(1),
            stripes: (0..(2 * cores + 2).min(STRIPES_MAX))
                .map(|_| Padded::default())
                .collect(),
            slices: Box::default(),
        }
    }

    /// Decides whether to count an access.
    ///
    /// Taking every nth would be cheaper still, but blind to keys at fixed places in a multiget.
    #[inline]
    pub fn pick(&self) -> Option<Sample> {
        let weight = self.weight.load(Relaxed);
        // Knuth's linear congruential generator, whose high bits are the good ones.
        let random = SAMPLER
            .get()
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        SAMPLER.set(random);
        ((random >> 48) & (weight - 1) == 0).then_some(Sample { weight })
    }

    #[inline(never)]
    pub fn count(&self, Sample { weight }: Sample, key: KeyRef<'_>, hash: u64, outcome: Outcome) {
        let home = HOME_STRIPE.with(|home| *home);
        // Seeds each thread's sampler differently.
        SAMPLER.set(SAMPLER.get().wrapping_add(home as u64));
        let (before, from_home) = self.stripes.split_at(home % self.stripes.len());
        // With more threads in here than stripes, losing a sample is better than waiting.
        let Some(mut stripe) = from_home
            .iter()
            .chain(before)
            .find_map(|each| each.0.try_lock())
        else {
            return;
        };
        stripe.summary.count(key, hash, outcome, weight);
        stripe.samples = if stripe.weight == weight {
            stripe.samples.wrapping_add(1)
        } else {
            1
        };
        stripe.weight = weight;
        if stripe.samples == SAMPLES_PER_DOUBLING {
            self.weight.fetch_max((2 * weight).min(WEIGHT_MAX), Relaxed);
        }
    }

    pub fn tick(&self, window: Window) {
        let mut slices = self.slices.lock();
        self.collect(&mut slices, window);
        let accesses = std::mem::take(&mut slices.accesses_since_tick);
        let in_window: u64 = slices.by_start_s.iter().map(|(_, slice)| slice.total).sum();
        let usual = accesses / SAMPLES_PER_TICK;
        let weight = (in_window / SAMPLES_PER_WINDOW)
            .clamp(usual, usual * SUSTAINED_THINNING)
            .clamp(1, WEIGHT_MAX);
        self.weight.store(1 << weight.ilog2(), Relaxed);
        for stripe in &self.stripes {
            stripe.0.lock().samples = 0;
        }
    }

    pub fn count_bound(&self, window: Window) -> u64 {
        let mut slices = self.slices.lock();
        self.collect(&mut slices, window);
        slices
            .by_start_s
            .iter()
            .map(|(_, slice)| slice.highest_count())
            .sum()
    }

    pub fn hottest(&self, window: Window, limit: usize) -> Vec<HotKey> {
        let mut slices = self.slices.lock();
        self.collect(&mut slices, window);
        let mut whole = Summary::default();
        slices
            .by_start_s
            .iter()
            .for_each(|(_, slice)| whole.absorb(slice));
        drop(slices);
        whole.hottest(limit)
    }

    /// Drops the slices that have left the window, and empties the stripes into the newest.
    fn collect(&self, slices: &mut Slices, Window { now_s, length_s }: Window) {
        let Slices {
            by_start_s,
            accesses_since_tick,
        } = slices;
        // A slice from the future means that the clock was set back.
        by_start_s.retain(|(start_s, _)| {
            now_s
                .checked_sub(*start_s)
                .is_some_and(|age| age < length_s)
        });
        let mut newest = match by_start_s.back() {
            Some((start_s, _)) if now_s - start_s < length_s.div_ceil(SLICES) => {
                by_start_s.pop_back()
            }
            _ => None,
        };
        for stripe in &self.stripes {
            let summary = std::mem::take(&mut stripe.0.lock().summary);
            if summary.total > 0 {
                *accesses_since_tick += summary.total;
                newest
                    .get_or_insert_with(|| (now_s, Summary::default()))
                    .1
                    .absorb(&summary);
            }
        }
        if let Some((start_s, mut slice)) = newest {
            slice.keep_hottest(KEYS_PER_SLICE);
            slice.shrink();
            by_start_s.push_back((start_s, slice));
        }
    }
}
