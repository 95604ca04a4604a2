//! Divides a bucket's quota among the copies that this node has of its partitions.

use std::sync::Arc;

use parking_lot::Mutex;

use super::accounts::SHARE_FRACTION;
use super::tier::Ram;

/// An owner gets this many times a standby's share, which is only for its key index and its views.
const OWNER_WEIGHT: usize = 8;

/// In a cluster, this fraction of the quota is for what views cache across partitions.
const ASIDE_FRACTION: usize = 16;

pub(crate) struct Quota(Mutex<Shares>);

struct Shares {
    total_bytes: usize,
    tiers: Vec<Arc<Ram>>,
    aside: Option<Arc<Ram>>,
}

impl Quota {
    pub fn new(total_bytes: usize) -> Self {
        let (tiers, aside) = (Vec::new(), None);
        Self(Mutex::new(Shares {
            total_bytes,
            tiers,
            aside,
        }))
    }

    pub fn set_total(&self, bytes: usize) {
        self.change(|shares| shares.total_bytes = bytes);
    }

    /// Keeps a part of the quota for a tier that only views use.
    pub fn set_aside(&self, ram: Arc<Ram>) {
        self.change(|shares| shares.aside = Some(ram));
    }

    pub fn join(&self, ram: &Arc<Ram>) {
        self.change(|shares| shares.tiers.push(ram.clone()));
    }

    pub fn leave(&self, ram: &Arc<Ram>) {
        self.change(|shares| shares.tiers.retain(|it| !Arc::ptr_eq(it, ram)));
    }

    /// Call it once a copy has changed its role.
    pub fn divide_again(&self) {
        self.change(|_| {});
    }

    fn change(&self, change: impl FnOnce(&mut Shares)) {
        let mut shares = self.0.lock();
        change(&mut shares);
        let mut total_bytes = shares.total_bytes;
        if let Some(aside) = &shares.aside {
            let aside_bytes = total_bytes / ASIDE_FRACTION;
            // Views may use only a fraction of a tier's quota, so it is scaled up to give them all
            // of `aside_bytes`.
            aside.set_quota(aside_bytes * SHARE_FRACTION);
            total_bytes -= aside_bytes;
        }
        let weight = |ram: &Ram| if ram.is_serving() { OWNER_WEIGHT } else { 1 };
        let weighted: Vec<_> = shares.tiers.iter().map(|it| (it, weight(it))).collect();
        let sum: usize = weighted.iter().map(|(_, weight)| weight).sum();
        let share = |&(ram, weight)| (ram, total_bytes * weight / sum);
        let mut divided: Vec<(&Arc<Ram>, _)> = weighted.iter().map(share).collect();
        // Those that shrink go first, so that the sum never passes the quota.
        divided.sort_by_cached_key(|(ram, bytes)| ram.accounts(|it| it.quota_bytes < *bytes));
        for (ram, bytes) in divided {
            ram.set_quota(bytes);
        }
    }
}
