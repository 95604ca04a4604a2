//! S3-FIFO's queues, for one class of documents: hot or cold.
//!
//! A new document joins the small queue, and leaves RAM from there unless it is read again,
//! so a scan cannot flush the main queue. One that returns soon after leaving, which a table
//! of ghosts remembers, joins the main queue at once. Reads only bump a counter and never
//! touch the queues. The cache crates with this policy have neither classes nor a budget that
//! is exact across shards, and the quota needs both.

use std::collections::VecDeque;

/// The small queue's share of the class's bytes.
const SMALL_FRACTION: usize = 10;
const MIN_GHOSTS: usize = 64;
/// Set in the ticket of an entry in the main queue.
pub(super) const IN_MAIN: u32 = 1 << 31;

/// Finds an entry, if it is still there: removing one leaves its place behind.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub hash: u64,
    pub ticket: u32,
}

#[derive(Default)]
pub(super) struct Queues {
    small: VecDeque<Place>,
    main: VecDeque<Place>,
    small_bytes: usize,
    pub bytes: usize,
    pub entries: usize,
    /// Fingerprints of recent leavers; a newer one overwrites whichever has its slot.
    ghosts: Vec<u32>,
}

impl Queues {
    pub fn push(&mut self, place: Place) {
        let queue = if place.ticket & IN_MAIN == 0 {
            &mut self.small
        } else {
            &mut self.main
        };
        queue.push_back(place);
    }

    /// The next place that eviction should consider.
    pub fn pop(&mut self) -> Option<Place> {
        if self.small_bytes * SMALL_FRACTION >= self.bytes {
            self.small.pop_front().or_else(|| self.main.pop_front())
        } else {
            self.main.pop_front().or_else(|| self.small.pop_front())
        }
    }

    pub fn count(&mut self, ticket: u32, cost: usize) {
        self.entries += 1;
        self.bytes += cost;
        self.small_bytes += if ticket & IN_MAIN == 0 { cost } else { 0 };
    }

    pub fn uncount(&mut self, ticket: u32, cost: usize) {
        self.entries -= 1;
        self.bytes -= cost;
        self.small_bytes -= if ticket & IN_MAIN == 0 { cost } else { 0 };
    }

    /// Drops abandoned places once they outnumber the entries.
    pub fn tidy(&mut self, is_taken: impl Fn(&Place) -> bool) {
        if self.small.len() + self.main.len() > 2 * self.entries + 256 {
            for queue in [&mut self.small, &mut self.main] {
                queue.retain(&is_taken);
                queue.shrink_to_fit();
            }
        }
    }

    pub fn add_ghost(&mut self, hash: u64) {
        let wanted = self.entries.max(MIN_GHOSTS);
        if !(wanted / 2..=wanted * 2).contains(&self.ghosts.len()) {
            self.ghosts = vec![0; wanted];
        }
        let slot = hash as usize % self.ghosts.len();
        self.ghosts[slot] = (hash >> 32) as u32;
    }

    pub fn has_ghost(&self, hash: u64) -> bool {
        !self.ghosts.is_empty()
            && self.ghosts[hash as usize % self.ghosts.len()] == (hash >> 32) as u32
    }
}
