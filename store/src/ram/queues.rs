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
/// Set in the ticket of an entry in the hot class.
pub(super) const IS_HOT: u32 = 1 << 30;
/// A queue may have this many abandoned places, beyond one for each of its entries.
const SPARE_PLACES: usize = 256;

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
    small_entries: usize,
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

    /// The queue whose front eviction should consider next.
    pub fn next_queue(&mut self) -> &mut VecDeque<Place> {
        let prefers_small = self.small_bytes * SMALL_FRACTION >= self.bytes;
        if (prefers_small && !self.small.is_empty()) || self.main.is_empty() {
            &mut self.small
        } else {
            &mut self.main
        }
    }

    pub fn count(&mut self, ticket: u32, cost: usize) {
        self.entries += 1;
        self.bytes += cost;
        if ticket & IN_MAIN == 0 {
            self.small_entries += 1;
            self.small_bytes += cost;
        }
    }

    pub fn uncount(&mut self, ticket: u32, cost: usize) {
        self.entries -= 1;
        self.bytes -= cost;
        if ticket & IN_MAIN == 0 {
            self.small_entries -= 1;
            self.small_bytes -= cost;
        }
    }

    /// Drops abandoned places once they outnumber the entries, looking at up to `max_places` of
    /// each queue. Those that are taken go to its back.
    pub fn tidy(&mut self, max_places: usize, is_taken: impl Fn(&Place) -> bool) {
        let main_entries = self.entries - self.small_entries;
        for (queue, entries) in [
            (&mut self.small, self.small_entries),
            (&mut self.main, main_entries),
        ] {
            if queue.len() > 2 * entries + SPARE_PLACES {
                for _ in 0..max_places.min(queue.len()) {
                    let place = queue.pop_front().filter(&is_taken);
                    queue.extend(place);
                }
                if queue.capacity() > 4 * queue.len() + SPARE_PLACES {
                    queue.shrink_to_fit();
                }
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
