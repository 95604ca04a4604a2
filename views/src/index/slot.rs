//! One view's index with its file, as the tasks of its indexer share them.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::published::{Fault, Index};
use super::snapshot::Snapshot;
use super::writer::{Checkpoint, Saving, Writer};
use taproom_store::privacy::for_log;

use crate::context::PartitionContext;
use crate::feed::{self, Position};
use crate::tree::TreeError;
use crate::{Error, Result};

pub struct Slot {
    pub index: Arc<Index>,
    /// Held for at most a time slice, and never across a sync or a script.
    files: Mutex<Files>,
}

#[derive(Default)]
struct Files {
    /// Only the view's runner sets or takes this.
    writer: Option<Writer>,
    /// A compacted copy of an earlier snapshot. The next round moves to it, and catches it up.
    compacted: Option<Writer>,
}

impl Slot {
    /// An index without a writer is built from nothing.
    pub fn new(index: Arc<Index>, writer: Option<Writer>) -> Self {
        index.publish(writer.as_ref().and_then(Writer::sound_snapshot), None);
        let files = Mutex::new(Files {
            writer,
            compacted: None,
        });
        Self { index, files }
    }

    /// The writer, of which there is one throughout a round.
    pub fn writer(&self) -> MappedMutexGuard<'_, Writer> {
        MutexGuard::map(self.files.lock(), |files| {
            files.writer.as_mut().expect("a round has a file")
        })
    }

    /// `None` if the index has to be built from nothing.
    pub fn position(&self) -> Option<Position> {
        let snapshot = self.files.lock().writer.as_ref()?.sound_snapshot()?;
        Some(snapshot.position.clone())
    }

    pub fn needs_round(&self, latest: &Position) -> bool {
        let has_upkeep = |files: &Files| {
            files.compacted.is_some()
                || files.writer.as_ref().is_some_and(Writer::has_more_to_drain)
        };
        has_upkeep(&self.files.lock()) || !self.position().is_some_and(|own| own.covers(latest))
    }

    /// The position after which the store must keep deletions for this index.
    pub fn needed_position(&self) -> Option<Position> {
        let files = self.files.lock();
        let writers = files.writer.iter().chain(&files.compacted);
        (writers.map(Writer::needed_position)).reduce(Position::earliest)
    }

    /// Begins an empty file in place of any other. Queries keep the snapshot that they have.
    pub fn start_over(&self, context: &PartitionContext) -> Result<()> {
        self.discard();
        let mut files = self.files.lock();
        let writer = Writer::create(context, &self.index.identity);
        files.writer = Some(writer.map_err(TreeError::Io)?);
        Ok(())
    }

    pub fn discard(&self) {
        if let Some(writer) = self.take_writer() {
            writer.remove();
        }
    }

    pub fn take_writer(&self) -> Option<Writer> {
        let Files { writer, compacted } = std::mem::take(&mut *self.files.lock());
        if let Some(compacted) = compacted {
            compacted.remove();
        }
        writer
    }

    /// Leaves a compacted copy of `source` for the next round, unless that file is no longer used.
    pub fn offer_compacted(&self, source: &Snapshot, compacted: Writer) {
        let mut files = self.files.lock();
        if !(files.writer.as_ref()).is_some_and(|writer| writer.writes(source.file())) {
            drop(files);
            return compacted.remove();
        }
        files.compacted = Some(compacted);
        self.index.hurry();
    }

    pub fn move_to_compacted(&self) {
        let mut files = self.files.lock();
        let old = (files.compacted.take()).and_then(|compacted| files.writer.replace(compacted));
        drop(files);
        if let Some(old) = old {
            old.remove();
        }
    }

    /// The snapshot to compact, if the file is mostly garbage or soon would be.
    pub fn worth_compacting(&self) -> Option<Arc<Snapshot>> {
        let files = self.files.lock();
        let writer = files.writer.as_ref()?;
        let is_worth_it = writer.is_mostly_garbage() || writer.saving() == Saving::ByCompacting;
        (writer.sound_snapshot()).filter(|_| files.compacted.is_none() && is_worth_it)
    }

    pub fn is_pressing(&self) -> bool {
        let files = self.files.lock();
        files.compacted.is_none() && files.writer.as_ref().is_some_and(Writer::is_pressing)
    }

    pub fn needs_saving(&self) -> bool {
        (self.files.lock().writer.as_ref()).is_some_and(Writer::needs_saving)
    }

    /// Makes the index as it is now survive a restart, if it would not already and that is cheap.
    /// Otherwise it may begin to make it cheap.
    pub fn save(&self, context: &PartitionContext) -> Result<()> {
        let Some(checkpoint) = self.prepare()? else {
            return Ok(());
        };
        checkpoint.commit(&context.partition)?;
        if let Some(writer) = &mut self.files.lock().writer {
            writer.confirm(&checkpoint);
        }
        Ok(())
    }

    fn prepare(&self) -> Result<Option<Checkpoint>, TreeError> {
        let mut files = self.files.lock();
        let Some(writer) = (files.writer.as_mut()).filter(|writer| writer.needs_saving()) else {
            return Ok(None);
        };
        let held = Arc::clone(&writer.snapshot);
        let checkpoint = match writer.saving() {
            Saving::AtOnce => writer
                .check_room()
                .and_then(|()| writer.prepare())
                .map(Some),
            Saving::ByDraining => writer.start_draining().map(|()| None),
            Saving::ByCompacting => writer.check_room().map(|()| None),
            Saving::Later => Ok(None),
        };
        if writer.has_more_to_drain() || writer.is_damaged() {
            self.index.hurry();
        }
        // Otherwise an index that cannot be saved would keep the log from dropping tombstones.
        let checkpoint = checkpoint.inspect_err(|_| writer.forget_checkpoint())?;
        // The rows are the same, but this snapshot lets go of the nodes that were held in memory.
        self.index.replace(&held, &writer.snapshot);
        Ok(checkpoint)
    }

    /// Tells queries how a round ended.
    pub fn settle(&self, context: &PartitionContext, outcome: Result<()>) {
        self.index.mapped.store(0, Ordering::Relaxed);
        let (bucket, identity) = (context.common.bucket.name(), &self.index.identity);
        let name = || identity.describe();
        let is_damaged = || (self.files.lock().writer.as_ref()).is_some_and(Writer::is_damaged);
        match outcome {
            Ok(()) => {
                let is_failing = || (self.index.snapshot()).is_some_and(|it| it.failures.len() > 0);
                let had_failures = is_failing();
                self.publish(None);
                if !had_failures && is_failing() {
                    log::warn!(
                        "bucket {bucket:?}: {} fails on some documents; _doctor says more",
                        name()
                    );
                }
            }
            Err(_) if is_damaged() => self.index.hurry(),
            Err(Error::Failed(cause) | Error::InvalidDesign(cause)) => {
                let reason = format!(
                    "{} has stopped: {cause}; fix its map function and save the design document",
                    name()
                );
                log::error!(
                    "bucket {bucket:?}: {} has stopped: {}",
                    name(),
                    for_log(cause)
                );
                self.discard();
                self.publish(Some(Fault::Halted(reason)));
            }
            Err(cause) => {
                if self.is_better_rebuilt(context) {
                    self.discard();
                }
                let reason = format!("{} cannot be updated: {cause}", name());
                self.publish(Some(Fault::Stalled(reason)));
            }
        }
    }

    /// After a failed round, whether the file only wastes space. On a full disk neither an update
    /// nor a compaction can shrink it, but deleting it makes room for a smaller one. Sorting many
    /// deletions can fill a disk that has room again once the round has failed.
    fn is_better_rebuilt(&self, context: &PartitionContext) -> bool {
        let documents =
            feed::documents_after(&context.partition, self.index.identity.collection, None);
        (self.files.lock().writer.as_ref()).is_some_and(|writer| {
            let is_mostly_deleted = documents < writer.snapshot.emitted.len() / 2;
            writer.sound_snapshot().is_none()
                || is_mostly_deleted
                || writer.is_disk_full() && writer.is_mostly_garbage()
        })
    }

    fn publish(&self, fault: Option<Fault>) {
        let files = self.files.lock();
        let snapshot = files.writer.as_ref().and_then(Writer::sound_snapshot);
        self.index.publish(snapshot, fault);
    }
}
