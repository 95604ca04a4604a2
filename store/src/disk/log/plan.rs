//! Chooses what compaction does next.

use std::ops::Range;

use super::chain::Link;
use crate::{Cas, Seqno};

/// A busy log waits for this many segments' worth of garbage: by then old segments are
/// nearly all dead, and cost almost nothing to rewrite.
const BUSY_GARBAGE_SEGMENTS: u64 = 8;
/// Less garbage than this is never worth the while.
const MIN_GARBAGE_BYTES: u64 = 64 << 10;
const MAX_RUN_SEGMENTS: usize = 32;
/// Young tombstones may take this much, or half as much as the live records.
const TOMBSTONE_ALLOWANCE_BYTES: u64 = 8 << 20;

/// How much rewriting a byte of free space is worth.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::disk) enum Effort {
    /// Writes are arriving, and would be slowed.
    Light,
    /// Writes have paused.
    Thorough,
    /// The disk is nearly full.
    Urgent,
}

/// Which tombstones compaction keeps.
#[derive(Clone, Copy)]
pub(in crate::disk) struct TombstonePolicy {
    /// All after this, since a reader has yet to see them.
    pub needed_after: Seqno,
    /// Those written after this time, within an allowance.
    pub young_after: Cas,
}

/// What a segment's bytes are spent on.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    live: u64,
    tombstones: u64,
    dead: u64,
    last_seqno: Seqno,
    last_cas: Cas,
    clean_seqno: Seqno,
}

impl Usage {
    pub fn of(link: &Link) -> Self {
        let layout = link.segment.layout.read();
        Self {
            live: link.live_bytes,
            tombstones: layout.tombstone_bytes,
            dead: layout.record_bytes - layout.tombstone_bytes - link.live_bytes,
            last_seqno: layout.last_seqno,
            last_cas: layout.last_cas,
            clean_seqno: link.clean_seqno,
        }
    }

    fn kept(&self) -> u64 {
        self.live + self.tombstones
    }

    fn dead_per_mille(&self) -> u64 {
        self.dead * 1000 / (self.dead + self.kept()).max(1)
    }

    /// Deletions after this may still be hiding one of this segment's records.
    fn tombstones_unneeded_through(&self) -> Seqno {
        if self.dead == 0 {
            Seqno::END
        } else {
            self.clean_seqno
        }
    }
}

/// Sealed segments to rewrite as one.
pub(super) struct Plan {
    pub run: Range<usize>,
    /// Tombstones up to here are dropped.
    pub keep_after: Seqno,
}

pub(super) struct Planner {
    pub effort: Effort,
    pub segment_bytes: u64,
}

impl Planner {
    fn floor_bytes(&self) -> u64 {
        match self.effort {
            Effort::Light => BUSY_GARBAGE_SEGMENTS * self.segment_bytes,
            Effort::Thorough | Effort::Urgent => MIN_GARBAGE_BYTES.min(self.segment_bytes / 4),
        }
    }

    /// How much garbage may stay beside this many bytes that are worth keeping.
    fn tolerated_bytes(&self, kept_bytes: u64) -> u64 {
        self.floor_bytes().max(match self.effort {
            Effort::Light => kept_bytes,
            Effort::Thorough => kept_bytes / 5,
            Effort::Urgent => kept_bytes / 100,
        })
    }

    /// Whether to seal the open segment early, so that its garbage can be reached.
    pub fn should_seal(&self, open: Usage) -> bool {
        self.effort != Effort::Light
            && open.dead + open.tombstones > self.floor_bytes().max(open.live / 2)
    }

    pub fn plan(&self, sealed: &[Usage], policy: TombstonePolicy) -> Option<Plan> {
        let keep_after = policy.needed_after.min(last_old(sealed, policy));
        let chosen = (self.most_dead(sealed))
            .or_else(|| self.next_step_to_drop_tombstones(sealed, keep_after))?;
        let run = self.with_small_neighbours(sealed, chosen);
        let earlier = sealed[..run.start].iter();
        Some(Plan {
            keep_after: (earlier.map(Usage::tombstones_unneeded_through))
                .fold(keep_after, Seqno::min),
            run,
        })
    }

    fn most_dead(&self, sealed: &[Usage]) -> Option<usize> {
        let dead: u64 = sealed.iter().map(|usage| usage.dead).sum();
        if dead <= self.tolerated_bytes(sealed.iter().map(Usage::kept).sum()) {
            return None;
        }
        (0..sealed.len()).max_by_key(|&index| sealed[index].dead_per_mille())
    }

    /// Tombstones can go only after the older records of their keys, so this picks the oldest
    /// segment that may hold such a record, and at last the one with the tombstones.
    fn next_step_to_drop_tombstones(&self, sealed: &[Usage], keep_after: Seqno) -> Option<usize> {
        let is_droppable = |usage: &Usage| usage.tombstones > 0 && usage.last_seqno <= keep_after;
        let droppable = sealed.iter().filter(|usage| is_droppable(usage));
        let live: u64 = sealed.iter().map(|usage| usage.live).sum();
        let tolerated = self.tolerated_bytes(live).min(live / 5);
        if droppable.map(|usage| usage.tombstones).sum::<u64>() <= tolerated.max(self.floor_bytes())
        {
            return None;
        }
        let target = sealed.iter().position(is_droppable)?;
        let is_in_the_way =
            |usage: &Usage| usage.tombstones_unneeded_through() < sealed[target].last_seqno;
        Some((sealed[..target].iter().position(is_in_the_way)).unwrap_or(target))
    }

    /// Grows a run by neighbours that are cheap to carry along, so that small files merge.
    fn with_small_neighbours(&self, sealed: &[Usage], chosen: usize) -> Range<usize> {
        let mut run = chosen..chosen + 1;
        let mut kept = sealed[chosen].kept();
        while run.len() < MAX_RUN_SEGMENTS {
            let joins = |index: &usize| {
                sealed.get(*index).is_some_and(|next| {
                    kept + next.kept() <= self.segment_bytes
                        && next.kept() <= 2 * kept + MIN_GARBAGE_BYTES
                })
            };
            let Some(next) = [run.start.wrapping_sub(1), run.end].into_iter().find(joins) else {
                break;
            };
            kept += sealed[next].kept();
            run = run.start.min(next)..run.end.max(next + 1);
        }
        run
    }
}

/// The end of the newest segment whose tombstones are too old, or too many, to keep.
fn last_old(sealed: &[Usage], policy: TombstonePolicy) -> Seqno {
    let live: u64 = sealed.iter().map(|usage| usage.live).sum();
    let mut kept = 0;
    let old = sealed.iter().rev().find(|usage| {
        kept += usage.tombstones;
        usage.tombstones > 0
            && (usage.last_cas <= policy.young_after
                || kept > TOMBSTONE_ALLOWANCE_BYTES.max(live / 2))
    });
    old.map_or(Seqno::START, |usage| usage.last_seqno)
}
