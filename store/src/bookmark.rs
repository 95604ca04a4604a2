//! A client's place in a bucket's feed. Clients keep its text, so that is a permanent format.
//!
//! Its numbers are in hex: the history, then `-horizon` for each partition, then `.next_id.gone`,
//! which say what collections had been made and dropped. If any partition has not been read up to
//! its horizon, `.read.deletions_after` follows for each.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::collections::Turnover;
use crate::{BadCursor, CollectionId, HistoryId, Manifest, PartitionId, Seqno};

/// Unlike a [`crate::Cursor`], this covers every partition, and can stand in the middle of a
/// snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bookmark {
    pub(crate) history: HistoryId,
    pub(crate) turnover: Turnover,
    /// By partition.
    pub(crate) progress: SmallVec<[Progress; 1]>,
}

/// How far a reader has got in one partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// The end of the last snapshot read. That left out the versions which writes up to here had
    /// replaced, so if any of those writes is lost, the reader has missed something.
    pub horizon: Seqno,
    /// The last record read.
    pub read: Seqno,
    /// The reader holds nothing that a deletion up to here has removed.
    pub deletions_after: Seqno,
}

impl Progress {
    pub fn at(horizon: Seqno) -> Self {
        Self {
            horizon,
            read: horizon,
            deletions_after: horizon,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.read == self.horizon
    }
}

impl Bookmark {
    pub(crate) fn place_in(&self, id: PartitionId) -> (HistoryId, Progress) {
        (self.history, self.progress[usize::from(id.0)])
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.progress.iter().all(Progress::is_finished)
    }

    /// Whether the reader may hold documents that a drop has removed. No deletion tells of those.
    pub(crate) fn has_lost(&self, collection: Option<CollectionId>, manifest: &Manifest) -> bool {
        let is_new = |id: CollectionId| u64::from(id.0) >= self.turnover.next_id;
        manifest.turnover().gone != self.turnover.gone
            && collection.is_none_or(|id| is_new(id) || manifest.has_dropped(id))
    }
}

impl fmt::Display for Bookmark {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:016x}", self.history.0)?;
        for progress in &self.progress {
            write!(out, "-{:x}", progress.horizon.0)?;
        }
        write!(out, ".{:x}.{:x}", self.turnover.next_id, self.turnover.gone)?;
        if !self.is_finished() {
            for it in &self.progress {
                write!(out, ".{:x}.{:x}", it.read.0, it.deletions_after.0)?;
            }
        }
        Ok(())
    }
}

fn numbers(text: &str, separator: char) -> Result<Vec<u64>, BadCursor> {
    let parts = text.split(separator);
    (parts.map(|digits| u64::from_str_radix(digits, 16).map_err(|_| BadCursor))).collect()
}

impl FromStr for Bookmark {
    type Err = BadCursor;

    fn from_str(text: &str) -> Result<Self, BadCursor> {
        let (first, rest) = text.split_once('.').ok_or(BadCursor)?;
        let (first, rest) = (numbers(first, '-')?, numbers(rest, '.')?);
        let (&[history, ref horizons @ ..], &[next_id, gone, ref midway @ ..]) = (&*first, &*rest)
        else {
            return Err(BadCursor);
        };
        if horizons.is_empty() || ![0, 2 * horizons.len()].contains(&midway.len()) {
            return Err(BadCursor);
        }
        let mut progress: SmallVec<[_; 1]> =
            (horizons.iter().copied().map(Seqno).map(Progress::at)).collect();
        for (it, &[read, deletions_after]) in progress.iter_mut().zip(midway.as_chunks().0) {
            if read.max(deletions_after) > it.horizon.0 {
                return Err(BadCursor);
            }
            (it.read, it.deletions_after) = (Seqno(read), Seqno(deletions_after));
        }
        Ok(Self {
            history: HistoryId(history),
            turnover: Turnover { next_id, gone },
            progress,
        })
    }
}
