//! Rewrites runs of sealed segments without their dead records.
//!
//! The result takes the name of the run's first segment in one atomic rename, and its header
//! covers the whole run; the others are then removed, here or at the next start. Sequence
//! numbers do not change, so the key index is not touched.

use std::ops::Range;

use roaring::RoaringTreemap;

use super::segment::{Draft, HEADER_BYTES, Header};
use super::{Log, Slot};
use crate::{Result, pace};

/// A busy log waits for this many segments' worth of garbage: by then old segments are
/// nearly all dead, and cost almost nothing to rewrite.
const BUSY_GARBAGE_SEGMENTS: u64 = 8;
/// Less garbage than this is not worth a quiet log's while.
const QUIET_GARBAGE_BYTES: u64 = 64 << 10;
const MAX_RUN_SEGMENTS: usize = 32;

#[derive(Clone, Copy)]
struct Usage {
    live: u64,
    tombstones: u64,
    dead: u64,
    last_seqno: u64,
    clean_seqno: u64,
}

impl Usage {
    fn of(slot: &Slot) -> Self {
        let layout = slot.segment.layout.read();
        Self {
            live: slot.live_bytes,
            tombstones: layout.tombstone_bytes,
            dead: layout.size - HEADER_BYTES - layout.tombstone_bytes - slot.live_bytes,
            last_seqno: layout.last_record_seqno,
            clean_seqno: slot.clean_seqno,
        }
    }

    fn kept(&self) -> u64 {
        self.live + self.tombstones
    }

    fn dead_percent(&self) -> u64 {
        self.dead * 100 / (self.dead + self.kept()).max(1)
    }

    /// Deletions after this may still be hiding one of this segment's records.
    fn tombstones_unneeded_through(&self) -> u64 {
        if self.dead == 0 {
            u64::MAX
        } else {
            self.clean_seqno
        }
    }
}

impl Log {
    /// Does one step, keeping every tombstone after `keep_after`; false if none is worthwhile.
    pub fn compact(&self, keep_after: u64, is_quiet: bool) -> Result<bool> {
        let _compacting = self.compacting.lock();
        if self.failure.get().is_some() {
            return Ok(false);
        }
        let floor_bytes = if is_quiet {
            QUIET_GARBAGE_BYTES.min(self.segment_bytes / 4)
        } else {
            BUSY_GARBAGE_SEGMENTS * self.segment_bytes
        };
        if is_quiet {
            self.seal_if_mostly_garbage(floor_bytes)?;
        }

        let state = self.state.lock();
        let sealed = &state.slots[..state.slots.len() - 1];
        let usages: Vec<Usage> = sealed.iter().map(Usage::of).collect();
        let Some(chosen) = most_dead(&usages, floor_bytes, is_quiet)
            .or_else(|| next_step_to_drop_tombstones(&usages, floor_bytes, keep_after))
        else {
            return Ok(false);
        };
        let run = with_small_neighbours(&usages, chosen, self.segment_bytes);
        let earlier = usages[..run.start]
            .iter()
            .map(Usage::tombstones_unneeded_through);
        let keep_after = earlier.fold(keep_after, u64::min);
        let (inputs, live, seqno) = (
            sealed[run.clone()].to_vec(),
            state.live.clone(),
            self.seqno(),
        );
        drop(state);

        // A record may go only once what replaced it would survive power loss.
        self.sync()?;
        let draft = self.rewrite(&inputs, &live, keep_after)?;
        let segment = self.or_stop_writing(|| draft.install())?;

        let mut state = self.state.lock();
        state.purge_seqno = state.purge_seqno.max(segment.header().purge_seqno);
        let live_bytes = state.slots[run.clone()]
            .iter()
            .map(|slot| slot.live_bytes)
            .sum();
        state.slots.splice(
            run,
            [Slot {
                segment,
                live_bytes,
                clean_seqno: seqno,
            }],
        );
        drop(state);
        self.remove_files(&inputs[1..]);
        Ok(true)
    }

    fn seal_if_mostly_garbage(&self, floor_bytes: u64) -> Result<()> {
        let _appending = self.appending.lock();
        let open = self.state.lock().slots.last().map(Usage::of);
        if open.is_some_and(|open| open.dead + open.tombstones > floor_bytes.max(open.live / 2)) {
            self.rotate()?;
        }
        Ok(())
    }

    fn rewrite(
        &self,
        inputs: &[Slot],
        live: &RoaringTreemap,
        keep_after: u64,
    ) -> Result<Draft<'_>> {
        let first = &inputs[0].segment;
        let mut header = Header {
            is_base: first.header().is_base,
            ..Header::default()
        };
        let mut draft = Draft::new(&*self.files, &self.folder, first.first_seqno)?;
        for input in inputs {
            header.last_seqno = input.segment.header().last_seqno;
            header.purge_seqno = header.purge_seqno.max(input.segment.header().purge_seqno);
            if Usage::of(input).kept() == 0 {
                continue;
            }
            for record in input.segment.scan_from(0) {
                pace::small_step();
                let record = record?;
                if record.head.is_tombstone && record.seqno() <= keep_after {
                    header.purge_seqno = header.purge_seqno.max(record.seqno());
                } else if record.head.is_tombstone || live.contains(record.seqno()) {
                    draft.push(&record)?;
                }
            }
        }
        draft.finish(header)?;
        Ok(draft)
    }
}

fn most_dead(usages: &[Usage], floor_bytes: u64, is_quiet: bool) -> Option<usize> {
    let dead: u64 = usages.iter().map(|usage| usage.dead).sum();
    let kept: u64 = usages.iter().map(Usage::kept).sum();
    let tolerated = if is_quiet { kept / 5 } else { kept };
    if dead <= tolerated.max(floor_bytes) {
        return None;
    }
    (0..usages.len()).max_by_key(|&index| usages[index].dead_percent())
}

/// Tombstones can go only after the older records of their keys, so this picks the oldest
/// segment that may hold such a record, and at last the one with the tombstones.
fn next_step_to_drop_tombstones(
    usages: &[Usage],
    floor_bytes: u64,
    keep_after: u64,
) -> Option<usize> {
    let is_droppable = |usage: &Usage| usage.tombstones > 0 && usage.last_seqno <= keep_after;
    let droppable: u64 = usages
        .iter()
        .filter(|usage| is_droppable(usage))
        .map(|usage| usage.tombstones)
        .sum();
    let live: u64 = usages.iter().map(|usage| usage.live).sum();
    if droppable <= floor_bytes.max(live / 5) {
        return None;
    }
    let target = usages.iter().position(is_droppable)?;
    let is_in_the_way =
        |usage: &Usage| usage.tombstones_unneeded_through() < usages[target].last_seqno;
    Some(
        usages[..target]
            .iter()
            .position(is_in_the_way)
            .unwrap_or(target),
    )
}

/// Grows a run by neighbours that are cheap to carry along, so that small files merge.
fn with_small_neighbours(usages: &[Usage], chosen: usize, segment_bytes: u64) -> Range<usize> {
    let mut run = chosen..chosen + 1;
    let mut kept = usages[chosen].kept();
    while run.len() < MAX_RUN_SEGMENTS {
        let joins = |index: &usize| {
            usages.get(*index).is_some_and(|next| {
                kept + next.kept() <= segment_bytes && next.kept() <= 2 * kept + QUIET_GARBAGE_BYTES
            })
        };
        let Some(next) = [run.start.wrapping_sub(1), run.end].into_iter().find(joins) else {
            break;
        };
        kept += usages[next].kept();
        run = run.start.min(next)..run.end.max(next + 1);
    }
    run
}
