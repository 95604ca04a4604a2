//! Bringing the key index into step with the log at a start, and what a clean stop leaves for that.

use std::sync::atomic::Ordering::SeqCst;

use serde::{Deserialize, Serialize};

use super::checkpointer::Checkpointer;
use super::index::{Coverage, KeyIndex};
use super::presence::{Presence, Transition};
use super::tree::Tree;
use crate::disk::log::Log;
use crate::{Error, Result, Seqno};

/// What a cleanly closed index knew, which spares the next start a replay.
#[derive(Serialize, Deserialize)]
pub(in crate::disk) struct IndexSummary {
    /// The checksum of sled's files, if there are any.
    checksum: Option<u32>,
    checkpoint_seqno: Option<Seqno>,
    earliest_expiry: u32,
    /// Oldest first.
    pending: Vec<(Vec<u8>, Presence)>,
}

impl IndexSummary {
    /// Closes the index. `None` if the next start should rebuild it.
    pub fn close(index: &KeyIndex) -> Option<Self> {
        let state = index.state();
        let pending = state.pending.all_updates();
        let summary = (state.coverage == Coverage::Complete).then(|| Self {
            checksum: None,
            checkpoint_seqno: state.checkpoint_seqno,
            earliest_expiry: index.earliest_expiry.load(SeqCst),
            pending: pending.map(|(key, it)| (key.to_vec(), it.to)).collect(),
        });
        drop(state);
        index.reset(Coverage::Discarded);
        let closed = summary.zip(index.tree.close().ok());
        if closed.is_none() {
            index.tree.remove();
        }
        closed.map(|(summary, checksum)| Self {
            checksum,
            ..summary
        })
    }

    fn restore(self, index: &KeyIndex) {
        if self.checksum.is_some() {
            index.tree.adopt(self.checksum);
        }
        index.earliest_expiry.store(self.earliest_expiry, SeqCst);
        index.change(|state| {
            state.checkpoint_seqno = self.checkpoint_seqno;
            state.pending.has_tree = self.checksum.is_some();
            state.pending.count_records(self.pending.len());
            for (key, to) in self.pending {
                state
                    .pending
                    .insert(key.into(), Transition { from: None, to });
            }
        });
    }
}

/// Takes up the summary or sled's files. If neither will do, begins a rebuild.
pub(in crate::disk) fn resume(
    index: &KeyIndex,
    checkpointer: &Checkpointer,
    log: &Log,
    summary: Option<IndexSummary>,
) {
    index.tree.set_key_count(log.contents.live_records());
    if let Some(summary) = summary {
        summary.restore(index);
    } else if !index.tree.has_files() {
        return checkpointer.rebuild_from_start();
    } else if let Err(reason) = replay(index, checkpointer, log) {
        log::warn!("rebuilding a key index from the log: {reason}");
        return checkpointer.rebuild_from_start();
    }
    index.state().seqno = log.contents.seqno();
}

/// Offers sled the records since its last checkpoint, and checks the result against the log.
fn replay(index: &KeyIndex, checkpointer: &Checkpointer, log: &Log) -> Result<()> {
    let contents = &log.contents;
    let failure = |what: &str| Err(Error::Storage(format!("it {what}")));
    index.tree.adopt(None);
    let usable = contents.purge_seqno()..=contents.seqno();
    let mark = index.tree.with(Tree::mark)?;
    let Some(mark) = mark.filter(|mark| usable.contains(mark)) else {
        return failure("is out of step with the log");
    };
    index.change(|state| (state.checkpoint_seqno, state.pending.has_tree) = (Some(mark), true));
    let epoch = index.complete_epoch();
    contents.replay(mark, |key, version| {
        index.change(|state| {
            state.note(key, None, Presence::of(Some(version)));
            state.pending.count_records(1);
            state.seqno = version.meta.seqno;
        });
        // A replay can bring back more updates than were ever pending together.
        if !index.has_room() {
            checkpointer.finish()?;
        }
        if index.complete_epoch() == epoch {
            Ok(())
        } else {
            failure("could not be brought up to date")
        }
    })?;
    if count(index)? != contents.live_records() {
        return failure("disagrees with the log");
    }
    Ok(())
}

fn count(index: &KeyIndex) -> Result<u64> {
    index.tree.with(|tree| {
        let state = index.state();
        let pending = state.pending.all_updates();
        tree.count_with(&pending.map(|(key, it)| (&key[..], it.to)).collect())
    })
}
