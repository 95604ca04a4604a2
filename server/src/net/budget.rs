//! The in-flight budget: a bound on the memory that requests and replies hold, over all clients.
//!
//! Transfers up to [`FREE_BYTES`] bypass it, since the connection limit bounds them, so they never
//! wait. The rest queue fairly in one of two lanes, so that a crowd of 20 MiB documents cannot hold
//! up a 200 KiB multiget.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Link;

/// The largest transfer that needs no share of the budget.
pub const FREE_BYTES: usize = 64 << 10;
/// Why a request that has waited for the budget until its deadline is refused.
pub const BUDGET_IS_FULL: &str = "large requests and replies fill --max-in-flight-mb; retry";
/// The largest transfer in the lane for medium sizes, which has a quarter of the budget.
const MEDIUM_BYTES: usize = 1 << 20;
/// Permits are counted in KiB, because a semaphore hands out at most `u32::MAX` at once.
const PERMIT_BYTES: usize = 1 << 10;

const MEDIUM: usize = 0;
const LARGE: usize = 1;

/// Who asks for a lease, which decides what happens when it is their own connection that fills a lane.
#[derive(Clone, Copy)]
pub(super) enum Asker {
    /// The connection's own task. It cannot release its leases while it waits, so it takes what is
    /// left of the lane, and runs alone.
    Connection,
    /// One of several tasks that work for a connection. It waits for the others.
    Job,
}

pub(super) struct Budget {
    lanes: [Lane; 2],
    waiters: AtomicUsize,
}

struct Lane {
    free: Arc<Semaphore>,
    permits: usize,
}

/// The permits that one connection holds in each lane.
#[derive(Default)]
pub(super) struct Holdings([AtomicUsize; 2]);

/// A share of the in-flight budget, given back on drop. The default one is empty.
#[derive(Default)]
#[must_use = "the memory is reserved only while the lease is held"]
pub struct Lease(Option<Share>);

struct Share {
    permits: OwnedSemaphorePermit,
    lane: usize,
    link: Link,
}

impl Lane {
    fn new(bytes: usize) -> Self {
        let permits = (bytes / PERMIT_BYTES).max(1);
        Self {
            free: Arc::new(Semaphore::new(permits)),
            permits,
        }
    }
}

impl Holdings {
    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().all(|permits| permits.load(Relaxed) == 0)
    }
}

impl Budget {
    pub(super) fn new(bytes: usize) -> Self {
        Self {
            lanes: [Lane::new(bytes / 4), Lane::new(bytes - bytes / 4)],
            waiters: AtomicUsize::new(0),
        }
    }

    pub(super) fn has_waiters(&self) -> bool {
        self.waiters.load(Relaxed) > 0
    }

    #[inline]
    pub(super) fn try_reserve(&self, link: &Link, asker: Asker, bytes: usize) -> Option<Lease> {
        if bytes <= FREE_BYTES {
            return Some(Lease::default());
        }
        let (lane, count) = self.demand(link, asker, bytes);
        let permits = self.lanes[lane].free.clone().try_acquire_many_owned(count);
        Some(Lease::new(permits.ok()?, lane, link))
    }

    pub(super) async fn reserve(&self, link: &Link, asker: Asker, bytes: usize) -> Lease {
        struct Waiting<'a>(&'a AtomicUsize);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }

        if let Some(lease) = self.try_reserve(link, asker, bytes) {
            return lease;
        }
        self.waiters.fetch_add(1, Relaxed);
        let _waiting = Waiting(&self.waiters);
        let (lane, count) = self.demand(link, asker, bytes);
        let permits = self.lanes[lane]
            .free
            .clone()
            .acquire_many_owned(count)
            .await;
        Lease::new(permits.expect("lanes are never closed"), lane, link)
    }

    /// A lane, and how many of its permits to take: never more than can come free.
    fn demand(&self, link: &Link, asker: Asker, bytes: usize) -> (usize, u32) {
        let lane = if bytes <= MEDIUM_BYTES { MEDIUM } else { LARGE };
        let kept = match asker {
            Asker::Connection => link.holdings().0[lane].load(Relaxed),
            Asker::Job => 0,
        };
        let rest = self.lanes[lane].permits - kept;
        (lane, bytes.div_ceil(PERMIT_BYTES).min(rest) as u32)
    }
}

impl Lease {
    fn new(permits: OwnedSemaphorePermit, lane: usize, link: &Link) -> Self {
        link.holdings().0[lane].fetch_add(permits.num_permits(), Relaxed);
        Self(Some(Share {
            permits,
            lane,
            link: link.clone(),
        }))
    }

    /// Ties the lease to `bytes`: it lasts until they, and every slice of them, are dropped.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        struct Leased {
            bytes: Bytes,
            _lease: Lease,
        }
        impl AsRef<[u8]> for Leased {
            fn as_ref(&self) -> &[u8] {
                &self.bytes
            }
        }

        if self.0.is_none() {
            return bytes;
        }
        Bytes::from_owner(Leased {
            bytes,
            _lease: self,
        })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.link.holdings().0[self.lane].fetch_sub(self.permits.num_permits(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_waits_for_what_its_own_connection_holds_and_the_connection_does_not() {
        const MIB: usize = 1 << 20;
        let address = ([127, 0, 0, 1], 0).into();
        let budget = Arc::new(Budget::new(16 * MIB));
        let link = Link::new(address, address, budget.clone());
        let reserve = |asker| budget.try_reserve(&link, asker, 8 * MIB);

        let first = reserve(Asker::Job).unwrap();
        assert!(reserve(Asker::Job).is_none());
        assert!(reserve(Asker::Connection).is_some());
        drop(first);
        assert!(reserve(Asker::Job).is_some());
    }
}
