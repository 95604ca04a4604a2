//! A bucket's feed as a client reads it: it may stop after any write, and is never sent back to the
//! start without being told.

use std::sync::Arc;

use crate::bookmark::Progress;
use crate::partition::{PartitionTail, TailStep};
use crate::routing::{RemoteTail, Snapshots};
use crate::{Bookmark, Change, CollectionId, Gone, HistoryId, Manifest, PartitionId, Result};

enum Source {
    Here(Box<PartitionTail>),
    There(RemoteTail),
}

/// A snapshot of what changed after a [`Bookmark`], with the deletions that are still recorded. It
/// gives one partition after another, and leaves out dropped collections. Reading it may wait for
/// the disk, or for another node.
pub struct Tail {
    /// The partitions that have more to give. The last is being read.
    sources: Vec<(PartitionId, Source)>,
    manifest: Arc<Manifest>,
    largest_body_bytes: usize,
    bookmark: Bookmark,
    is_within_write: bool,
}

impl Tail {
    /// `manifest` must be read after the snapshots, so that it has each of their collections that
    /// still exists.
    pub(crate) fn new(
        snapshots: Snapshots,
        manifest: Arc<Manifest>,
        collection: Option<CollectionId>,
        after: Option<&Bookmark>,
    ) -> Result<Self, Gone> {
        if after.is_some_and(|after| after.has_lost(collection, &manifest)) {
            return Err(Gone::Dropped);
        }
        let count = snapshots.here.len() + snapshots.there.len();
        let mut tail = Self {
            sources: Vec::new(),
            bookmark: Bookmark {
                history: HistoryId(0),
                turnover: manifest.turnover(),
                progress: smallvec::smallvec![Progress::default(); count],
            },
            manifest,
            largest_body_bytes: 0,
            is_within_write: false,
        };
        let here =
            (snapshots.here.into_iter()).map(|(id, it)| (id, it.start, Source::Here(it.into())));
        let there =
            (snapshots.there.into_iter()).map(|(start, it)| (it.id, start, Source::There(it)));
        for (id, start, source) in here.chain(there) {
            tail.bookmark.history = start.history;
            tail.bookmark.progress[usize::from(id.0)] = start.progress;
            tail.largest_body_bytes = tail.largest_body_bytes.max(start.largest_body_bytes);
            if !start.progress.is_finished() {
                tail.sources.push((id, source));
            }
        }
        // So that a reader with a limit neglects no partition, however busy the others are.
        fastrand::shuffle(&mut tail.sources);
        Ok(tail)
    }

    /// The collections that its records are in.
    pub fn manifest(&self) -> &Arc<Manifest> {
        &self.manifest
    }

    /// No body in it is larger.
    pub fn largest_body_bytes(&self) -> usize {
        self.largest_body_bytes
    }

    /// Where to resume: after the last write that has been taken whole.
    pub fn bookmark(&self) -> &Bookmark {
        &self.bookmark
    }

    /// Where to resume once all has been taken.
    pub fn end(&self) -> Bookmark {
        let mut end = self.bookmark.clone();
        for progress in &mut end.progress {
            *progress = Progress::at(progress.horizon);
        }
        end
    }

    /// Whether all has been taken.
    pub fn is_finished(&self) -> bool {
        self.sources.is_empty()
    }

    /// Whether the last record taken and the next are parts of one atomic write.
    pub fn is_within_write(&self) -> bool {
        self.is_within_write
    }
}

impl Iterator for Tail {
    type Item = Result<Change>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (id, source) = self.sources.last_mut()?;
            let step = match source {
                Source::Here(tail) => tail.step(),
                Source::There(tail) => tail.step(),
            };
            let TailStep {
                change,
                progress,
                is_within_write,
            } = match step {
                Ok(step) => step,
                Err(error) => return Some(Err(error)),
            };
            self.bookmark.progress[usize::from(id.0)] = progress;
            self.is_within_write = is_within_write;
            if progress.is_finished() {
                self.sources.pop();
            }
            let exists = |it: &Change| self.manifest.collection(it.key().collection).is_some();
            if let Some(change) = change.filter(exists) {
                return Some(Ok(change));
            }
        }
    }
}
