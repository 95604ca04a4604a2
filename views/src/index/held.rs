//! The memory that an index may take for changes that are not in its file yet.
//!
//! A small index holds its changed nodes whole, and writes them when they pass 2 MiB. In a large
//! index, that would write several nodes for each scattered change. So a large one holds patches
//! instead, and gets enough room to gather several changes to each leaf before writing it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use taproom_store::Reservation;

use super::snapshot::Snapshot;
use crate::context::PartitionContext;
use crate::tree::Allowance;

/// The most that a small index holds.
pub const SMALL_BYTES_MAX: usize = 2 << 20;
/// From this size an index is large.
const LARGE_INDEX_BYTES: u64 = 16 << 20;
/// The most that a large one holds.
const LARGE_BYTES_MAX: usize = 64 << 20;
/// A large index begins to write once doing so would append this much to its file.
const UNWRITTEN_BYTES_MAX: usize = 256 << 20;

pub struct Held {
    reservation: Reservation,
    /// What the reservations of all the partition's indexes come to.
    all_bytes: Arc<AtomicUsize>,
}

impl Held {
    pub fn new(context: &PartitionContext) -> Self {
        Self {
            reservation: context.partition.reserve(),
            all_bytes: Arc::clone(&context.held_bytes),
        }
    }

    fn small_limit(&self) -> usize {
        SMALL_BYTES_MAX.min(self.reservation.share_bytes() / 16)
    }

    /// `None` unless the index is large, and the quota has room to treat it so.
    fn large_limit(&self, snapshot: &Snapshot) -> Option<usize> {
        let stored_bytes = Some(snapshot.stored_bytes()).filter(|it| *it >= LARGE_INDEX_BYTES)?;
        let others = (self.all_bytes.load(Relaxed)).saturating_sub(self.reservation.bytes());
        let free = (self.reservation.share_bytes() / 8 * 3).saturating_sub(others);
        let limit = free.min(stored_bytes as usize / 4).min(LARGE_BYTES_MAX);
        (limit > SMALL_BYTES_MAX).then_some(limit)
    }

    /// What one round may add to `snapshot`.
    pub fn allowance(&self, snapshot: &Snapshot, may_grow: bool) -> Allowance {
        let large_limit = self.large_limit(snapshot).filter(|_| may_grow);
        let room = large_limit.map_or(0, |it| it.saturating_sub(snapshot.held_bytes()));
        Allowance {
            bytes: self.small_limit() + room,
            uses_patches: large_limit.is_some(),
        }
    }

    /// Pays for the nodes that `snapshot` holds, and says whether they may stay in memory.
    pub fn fits(&mut self, snapshot: &Snapshot) -> bool {
        let bytes = snapshot.held_bytes();
        match self.large_limit(snapshot) {
            None => bytes <= self.small_limit() && self.resize(bytes),
            // A claim is also refused when the quota's lock is busy. That is no reason to write
            // everything out, so the index may hold a little more than it has been granted.
            Some(limit) => {
                bytes <= limit
                    && (self.resize(bytes) || bytes <= self.reservation.bytes() + SMALL_BYTES_MAX)
            }
        }
    }

    /// Whether a large index should begin to write, so as to be done before it has no more room.
    pub fn is_nearly_full(&self, snapshot: &Snapshot) -> bool {
        let bytes = snapshot.held_bytes();
        bytes
            > self
                .large_limit(snapshot)
                .map_or(SMALL_BYTES_MAX, |it| it / 4 * 3)
            || bytes > self.reservation.bytes() + SMALL_BYTES_MAX / 2
            || snapshot.unwritten_bytes() > UNWRITTEN_BYTES_MAX
    }

    pub fn resize(&mut self, bytes: usize) -> bool {
        let before = self.reservation.bytes();
        let is_granted = self.reservation.resize(bytes);
        if is_granted {
            self.all_bytes
                .fetch_add(bytes.wrapping_sub(before), Relaxed);
        }
        is_granted
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.resize(0);
    }
}
