//! A rate limit for every key, in a fixed 128 KiB and without a lock.
//!
//! Each admitted access puts its key `1 / limit` seconds further in debt, time pays the debt off,
//! and a key may owe one second's worth (the generic cell rate algorithm). A key that owes nothing
//! needs no state, so a small set-associative table is enough. When a set is full, the key that
//! owes least is forgotten: crowding can let an access through, but never refuses one. Shared
//! counters without tags would be simpler, and would throttle a hot key's innocent neighbours.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const SETS: usize = 4096;
const WAYS: usize = 4;

/// A slot is the top 24 bits of the key's hash, then the wrapping time at which it owes nothing.
const TIME_MASK: u64 = (1 << 40) - 1;
const TICK_NS: u64 = 128;
const TICKS_PER_S: u64 = 1_000_000_000 / TICK_NS;

/// More than any real debt. A larger difference is a time in the past, seen through the wrap.
///
/// The time wraps every 39 hours. So a key that has kept its slot while idle for just under a
/// multiple of that seems to be in debt, and can be refused for up to this long. That is accepted:
/// a slot has no bits to spare, and a wider one or a sweep would cost more than so rare a retry.
const DEBT_TICKS_MAX: u64 = 4 * TICKS_PER_S;

pub(super) struct Limiter {
    sets: Box<[[AtomicU64; WAYS]]>,
}

impl Limiter {
    pub fn new() -> Self {
        Self {
            sets: (0..SETS).map(|_| Default::default()).collect(),
        }
    }

    /// Charges the key one access, or says how long it must wait.
    pub fn admit(&self, hash: u64, limit_per_s: u64, now: Duration) -> Result<(), Duration> {
        let limit_per_s = limit_per_s.clamp(1, TICKS_PER_S);
        let cost = TICKS_PER_S.div_ceil(limit_per_s);
        let credit = cost * limit_per_s;
        let now = now.as_nanos() as u64 / TICK_NS;
        let debt_of = |slot: u64| {
            let debt = slot.wrapping_sub(now) & TIME_MASK;
            if debt <= DEBT_TICKS_MAX { debt } else { 0 }
        };
        let tag = hash & !TIME_MASK;
        let set = &self.sets[hash as usize % SETS];
        loop {
            let slots = set.each_ref().map(|slot| slot.load(Relaxed));
            let own = slots.iter().position(|slot| slot & !TIME_MASK == tag);
            let debt = own.map_or(0, |way| debt_of(slots[way])) + cost;
            if debt > credit {
                return Err(Duration::from_nanos((debt - credit) * TICK_NS));
            }
            let least_owing = || (0..WAYS).min_by_key(|&way| debt_of(slots[way]));
            let way = own.or_else(least_owing).unwrap_or_default();
            let charged = tag | ((now + debt) & TIME_MASK);
            if set[way]
                .compare_exchange_weak(slots[way], charged, Relaxed, Relaxed)
                .is_ok()
            {
                return Ok(());
            }
        }
    }
}
