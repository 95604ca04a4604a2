//! Rewrites a run of sealed segments without their dead records.
//!
//! The result supersedes the run's first segment with one atomic rename, and its header covers
//! the whole run. The old files go when their last reader has let go, or at the next start.
//! Sequence numbers do not change, so the key index is not touched.

use roaring::RoaringTreemap;

use super::chain::Link;
use super::draft::Draft;
use super::header::{Header, SegmentName};
use super::plan::{Effort, Plan, Planner, TombstonePolicy, Usage};
use super::writing::Log;
use crate::{Result, Seqno};

/// Does one step. False if none is worthwhile.
pub(in crate::disk) fn compact(log: &Log, effort: Effort, policy: TombstonePolicy) -> Result<bool> {
    let _compacting = log.compacting.lock();
    if log.check_writable().is_err() {
        return Ok(false);
    }
    let planner = Planner {
        effort,
        segment_bytes: log.segment_bytes,
    };
    let appends = log.hold_appends();
    let open = log.contents.chain.lock().links.last().map(Usage::of);
    if open.is_some_and(|open| planner.should_seal(open)) {
        log.rotate()?;
    }
    drop(appends);

    let chain = log.contents.chain.lock();
    let sealed = &chain.links[..chain.links.len() - 1];
    let usages: Vec<_> = sealed.iter().map(Usage::of).collect();
    let Some(Plan { run, keep_after }) = planner.plan(&usages, policy) else {
        return Ok(false);
    };
    let (inputs, live) = (sealed[run.clone()].to_vec(), chain.live.clone());
    let clean_seqno = log.contents.seqno();
    drop(chain);

    // A record may go only once what replaced it would survive power loss.
    log.sync()?;
    let draft = rewrite(log, &inputs, &live, keep_after)?;
    let segment = log.or_stop_writing(|| draft.install())?;

    let mut chain = log.contents.chain.lock();
    chain.purge_seqno = chain.purge_seqno.max(segment.header().purge_seqno);
    let replaced = chain.links[run.clone()].iter();
    let link = Link {
        segment,
        live_bytes: replaced.map(|link| link.live_bytes).sum(),
        clean_seqno,
    };
    chain.links.splice(run, [link]);
    drop(chain);
    for input in inputs {
        input.segment.file.remove_on_drop();
    }
    Ok(true)
}

fn rewrite<'a>(
    log: &'a Log,
    inputs: &[Link],
    live: &RoaringTreemap,
    keep_after: Seqno,
) -> Result<Draft<'a>> {
    let first = &inputs[0].segment;
    let mut header = Header {
        is_base: first.header().is_base,
        ..Header::default()
    };
    let mut draft = log.draft(SegmentName {
        generation: first.name.generation + 1,
        ..first.name
    })?;
    for input in inputs {
        header.last_seqno = input.segment.header().last_seqno;
        header.purge_seqno = header.purge_seqno.max(input.segment.header().purge_seqno);
        let layout = input.segment.layout.read().clone();
        // Tombstones are not in the live set, so any block may have one.
        let stretches = layout
            .stretches(|seqnos| layout.tombstone_bytes > 0 || live.range_cardinality(seqnos) > 0);
        for entry in stretches.into_iter().flat_map(|it| input.segment.scan(it)) {
            let entry = entry?;
            let is_bare_tombstone = !entry.head.version.is_retrievable();
            if is_bare_tombstone && entry.seqno() <= keep_after {
                header.purge_seqno = header.purge_seqno.max(entry.seqno());
            } else if is_bare_tombstone || live.contains(entry.seqno().0) {
                draft.push(&entry)?;
            }
        }
    }
    draft.finish(header)
}
