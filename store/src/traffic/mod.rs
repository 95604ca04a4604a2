//! Who is asking for which key, and whether to let them.
//!
//! A bucket calls [`Traffic::admit`] before and [`Traffic::record`] after each client access to a
//! key. With no limit or block in force, admitting is one load of a flag. Recording draws a random
//! number, and counts only the accesses that this picks (see `meter`). Neither waits for a lock,
//! and only a limit or a block reads the clock.

mod gate;
mod guardrails;
mod limiter;
mod meter;
mod summary;
#[cfg(test)]
mod tests;

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::{Clock, KeyRef, Manifest};
use gate::Gate;
pub use gate::Throttled;
pub use guardrails::{Guardrails, Listing};
use meter::Meter;
pub use summary::HotKey;
use summary::Outcome;

/// The most bytes of a view query that tell it from others.
const QUERY_BYTES_MAX: usize = 512;

/// What a client does to a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Any look at a document.
    Read,
    /// Any change to a document.
    Write,
}

/// One bucket's hot-key detection and per-key guardrails.
pub struct Traffic {
    clock: Arc<dyn Clock>,
    detecting: AtomicBool,
    window_s: AtomicU64,
    gate: Gate,
    keys: [Meter; 2],
    queries: Meter,
    throttled: AtomicU64,
}

impl Traffic {
    /// Starts with no traffic seen.
    pub fn new(guardrails: &Guardrails, manifest: &Manifest, clock: Arc<dyn Clock>) -> Self {
        let traffic = Self {
            clock,
            detecting: AtomicBool::default(),
            window_s: AtomicU64::default(),
            gate: Gate::default(),
            keys: [Meter::new(), Meter::new()],
            queries: Meter::new(),
            throttled: AtomicU64::default(),
        };
        traffic.configure(guardrails, manifest);
        traffic
    }

    /// Applies changed guardrails or collections, keeping what has been counted.
    pub fn configure(&self, guardrails: &Guardrails, manifest: &Manifest) {
        self.detecting.store(guardrails.detect_hot_keys, Relaxed);
        self.window_s.store(guardrails.hot_key_window_s, Relaxed);
        self.gate.configure(guardrails, manifest);
    }

    /// Decides whether an access may go ahead. A refusal is counted here: do not record it too.
    ///
    /// `hash` is a well-mixed hash of `key`, the same at every call.
    #[inline]
    pub fn admit(&self, access: Access, key: KeyRef<'_>, hash: u64) -> Result<(), Throttled> {
        if self.gate.is_open() {
            Ok(())
        } else {
            self.admit_by_rules(access, key, hash)
        }
    }

    #[inline(never)]
    fn admit_by_rules(&self, access: Access, key: KeyRef<'_>, hash: u64) -> Result<(), Throttled> {
        self.gate
            .admit(access, key, hash, &*self.clock)
            .inspect_err(|_| {
                self.throttled.fetch_add(1, Relaxed);
                self.count(access, key, hash, Outcome::Throttled);
            })
    }

    /// Counts an admitted access that moved `bytes`, or found no document.
    #[inline]
    pub fn record(&self, access: Access, key: KeyRef<'_>, hash: u64, bytes: Option<usize>) {
        self.count(
            access,
            key,
            hash,
            bytes.map_or(Outcome::Miss(0), Outcome::Hit),
        );
    }

    #[inline]
    fn count(&self, access: Access, key: KeyRef<'_>, hash: u64, outcome: Outcome) {
        let meter = &self.keys[access as usize];
        if self.detecting.load(Relaxed)
            && let Some(sample) = meter.pick()
        {
            meter.count(sample, key, hash, outcome);
        }
    }

    /// Counts a view query. One that the result cache did not answer is a miss.
    ///
    /// `name` is called only if this query is sampled.
    pub fn record_query(&self, name: impl FnOnce() -> Vec<u8>, bytes: usize, cached: bool) {
        if self.detecting.load(Relaxed)
            && let Some(sample) = self.queries.pick()
        {
            let mut name = name();
            name.truncate(QUERY_BYTES_MAX);
            let hash = foldhash::quality::FixedState::default().hash_one(&name);
            let outcome = if cached {
                Outcome::Hit(bytes)
            } else {
                Outcome::Miss(bytes)
            };
            self.queries.count(sample, (&name).into(), hash, outcome);
        }
    }

    /// Slides the window and adapts the sampling to the load. Call it about once a second.
    pub fn tick(&self) {
        let window = self.window();
        self.keys
            .iter()
            .chain([&self.queries])
            .for_each(|meter| meter.tick(window));
    }

    /// The most used keys of the window, hottest first, up to the last access.
    pub fn hot_keys(&self, access: Access, limit: usize) -> Vec<HotKey> {
        self.keys[access as usize].hottest(self.window(), limit)
    }

    /// A count that no key in [`Self::hot_keys`] exceeds, and much cheaper to find.
    pub fn count_bound(&self, access: Access) -> u64 {
        self.keys[access as usize].count_bound(self.window())
    }

    /// The most repeated view queries of the window, hottest first.
    pub fn hot_queries(&self, limit: usize) -> Vec<HotKey> {
        self.queries.hottest(self.window(), limit)
    }

    /// How many accesses have been refused since the bucket was opened.
    pub fn throttled(&self) -> u64 {
        self.throttled.load(Relaxed)
    }

    fn window(&self) -> meter::Window {
        meter::Window {
            now_s: self.clock.now().as_secs(),
            length_s: self.window_s.load(Relaxed),
        }
    }
}
