//! The change feed, which views, exports and big-key detection read.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;

use super::Bucket;
use crate::disk::Snapshot;
use crate::{Document, Error, Result};

/// One entry of the feed. Its bytes are slices of a large read buffer: copy what you keep.
#[derive(Clone, Debug)]
pub struct Change {
    /// The key that changed.
    pub key: Bytes,
    /// What it holds now.
    pub content: Content,
}

/// What a changed key holds.
#[derive(Clone, Debug)]
pub enum Content {
    /// A document, which may have expired without having been swept yet.
    Document(Document),
    /// Nothing.
    Deleted,
    /// A document whose body fails its checksum. The feed goes on.
    Damaged(Box<Error>),
}

/// A snapshot of what changed after some position, read from the disk in sequence order.
///
/// A key appears at most once as a document, in the version it had at [`Self::position`], and
/// only after any deletions of it. Later writes and compaction do not disturb it.
pub struct Changes(Snapshot);

impl Changes {
    /// Where the reader stands once it has consumed everything.
    pub fn position(&self) -> u64 {
        self.0.position
    }

    /// Whether the reader must discard what it has, because its position was 0 or is behind a
    /// flush or a forgotten deletion. The snapshot then holds every document and no deletions.
    pub fn starts_over(&self) -> bool {
        self.0.starts_over
    }

    /// How many documents the snapshot holds.
    pub fn documents(&self) -> u64 {
        self.0.documents
    }

    /// Skips deletions, and documents with smaller bodies, cheaply.
    #[must_use]
    pub fn only_documents_from(mut self, body_bytes: usize) -> Self {
        self.0.feed.skip_bodies_under(body_bytes);
        self
    }
}

impl Iterator for Changes {
    type Item = Result<Change>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.feed.next()
    }
}

struct Reader {
    position: AtomicU64,
    wake: Box<dyn Fn() + Send + Sync>,
}

/// A reader's standing in the feed. While it lives, deletions after its position are kept.
pub struct Follower(Arc<Reader>);

impl Follower {
    /// Says that deletions up to `position` need no longer be kept for this reader.
    pub fn advance(&self, position: u64) {
        self.0.position.store(position, SeqCst);
    }
}

#[derive(Default)]
pub(super) struct Followers(Mutex<Vec<Weak<Reader>>>);

impl Followers {
    fn for_each(&self, mut visit: impl FnMut(&Reader)) {
        self.0
            .lock()
            .retain(|reader| reader.upgrade().inspect(|reader| visit(reader)).is_some());
    }

    pub fn wake(&self) {
        self.for_each(|reader| (reader.wake)());
    }

    pub fn earliest_position(&self) -> u64 {
        let mut earliest = u64::MAX;
        self.for_each(|reader| earliest = earliest.min(reader.position.load(SeqCst)));
        earliest
    }
}

impl Bucket {
    /// The sequence number of the latest write, which covers every acknowledged one. Never waits.
    pub fn seqno(&self) -> u64 {
        self.disk.seqno()
    }

    /// The sequence number up to which writes would survive power loss. Never waits.
    pub fn synced_seqno(&self) -> u64 {
        self.disk.synced_seqno()
    }

    /// Makes every write so far survive power loss. Call it before checkpointing anything
    /// derived from the feed.
    pub fn sync(&self) -> Result<()> {
        self.disk.sync()
    }

    /// What has changed after `position`. Never waits, though reading the result does.
    pub fn changes(&self, position: u64) -> Changes {
        Changes(self.disk.changes(position))
    }

    /// Registers a reader of the feed at `position`.
    ///
    /// `wake` must be quick. It is called after each group of writes, after a flush, and when
    /// the views' share of the quota may have fallen.
    pub fn follow(&self, position: u64, wake: impl Fn() + Send + Sync + 'static) -> Follower {
        let reader = Arc::new(Reader {
            position: position.into(),
            wake: Box::new(wake),
        });
        self.followers.0.lock().push(Arc::downgrade(&reader));
        Follower(reader)
    }

    /// How many of the documents were written after `position`. Never waits.
    pub fn documents_after(&self, position: u64) -> u64 {
        self.disk.documents_after(position)
    }

    /// Whether this sequence number is still that of a document. Never waits.
    pub fn is_current(&self, seqno: u64) -> bool {
        self.disk.is_current(seqno)
    }
}
