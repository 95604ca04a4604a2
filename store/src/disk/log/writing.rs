//! Appending to the log, syncing it, and starting its next segment.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard};

use super::chain::{Chain, Link};
use super::contents::Contents;
use super::descriptors::Descriptors;
use super::draft::Draft;
use super::entry::{self, encoded_bytes};
use super::header::{Header, SegmentName};
use super::segment::Segment;
use crate::engine::Update;
use crate::error::AtPath;
use crate::fs::File;
use crate::tasks::{Health, catch_panic};
use crate::{Error, Result, Seqno};

pub(in crate::disk) struct Log {
    pub contents: Contents,
    pub(super) folder: PathBuf,
    pub(super) descriptors: Arc<Descriptors>,
    pub(super) segment_bytes: u64,
    health: Health,
    pub(super) compacting: Mutex<()>,
    /// Held to append or to change the open segment.
    appending: Mutex<()>,
    syncing: Mutex<()>,
    /// Kept open from a write to its sync, or the kernel might forget an error in between.
    unsynced_file: Mutex<Option<Arc<dyn File>>>,
    synced_seqno: AtomicU64,
    /// After a failed sync the kernel may have dropped the dirty pages, and a second sync
    /// would report success. So the first failure is final.
    failure: OnceLock<Error>,
}

impl Log {
    /// All of `contents` must be synced.
    pub(super) fn new(
        contents: Contents,
        folder: PathBuf,
        descriptors: Arc<Descriptors>,
        segment_bytes: u64,
        health: Health,
    ) -> Self {
        Self {
            synced_seqno: contents.seqno().0.into(),
            contents,
            folder,
            descriptors,
            segment_bytes,
            health,
            compacting: Mutex::default(),
            appending: Mutex::default(),
            syncing: Mutex::default(),
            unsynced_file: Mutex::default(),
            failure: OnceLock::new(),
        }
    }

    pub fn synced_seqno(&self) -> Seqno {
        Seqno(self.synced_seqno.load(Ordering::Acquire))
    }

    /// Waits for an append that is under way, and holds off the next.
    pub fn hold_appends(&self) -> MutexGuard<'_, ()> {
        self.appending.lock()
    }

    pub fn check_writable(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Runs a step after whose failure the files can no longer be trusted to match memory.
    pub(super) fn or_stop_writing<T>(&self, step: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check_writable()?;
        let outcome = catch_panic(step).unwrap_or_else(|panic| Err(panic.into()));
        outcome.map_err(|error| {
            let remedy = "Writes are refused. Fix the disk, and restart the server.";
            self.health.report("the log", &error, remedy);
            let failure = || Error::SyncFailed(error.to_string());
            self.failure.get_or_init(failure).clone()
        })
    }

    /// Appends with one write, and returns its size. `publish` runs once the records can be
    /// read, before the feed shows them and before compaction may drop what they replace.
    pub fn append(&self, updates: &[Update], publish: impl FnOnce()) -> Result<u64> {
        let Some(last) = updates.last() else {
            return Ok(0);
        };
        let _appending = self.appending.lock();
        self.check_writable()?;
        let mut segment = self.contents.chain.lock().open_segment();
        if segment.size() >= self.segment_bytes {
            segment = self.rotate()?;
        }
        let size_of = |Update { record, .. }: &Update| {
            encoded_bytes(record.key.borrowed(), &record.version())
        };
        let mut buffer = Vec::with_capacity(updates.iter().map(size_of).sum::<u64>() as usize);
        for update in updates {
            entry::encode(&update.record, &mut buffer);
        }
        self.write_at_end(&segment, &buffer)?;

        // The records are in the file, so memory must come to agree or nothing more be written.
        self.or_stop_writing(|| {
            let mut layout = segment.layout.write();
            for update @ Update { record, .. } in updates {
                layout.push(record.key.borrowed(), &record.version(), size_of(update));
            }
            drop(layout);
            for update in updates {
                let key = update.record.key.borrowed();
                (self.contents.locator).update(key, update.replaces, update.leaves());
            }
            publish();
            self.contents.advance(last.record.meta.seqno, |chain| {
                for update in updates {
                    let key = update.record.key.borrowed();
                    chain.replace(key, update.replaces, update.leaves());
                }
            });
            Ok(buffer.len() as u64)
        })
    }

    /// After a failure, the file is as it was.
    fn write_at_end(&self, segment: &Segment, bytes: &[u8]) -> Result<()> {
        let (file, end) = (segment.file.open()?, segment.size());
        let written = catch_panic(|| file.write_at(bytes, end).at(segment.path()));
        let Err(error) = written.unwrap_or_else(|panic| Err(panic.into())) else {
            self.unsynced_file.lock().get_or_insert(file);
            return Ok(());
        };
        // Synced, or power loss could bring back a write that was reported as failed.
        let _syncing = self.syncing.lock();
        self.or_stop_writing(|| {
            let cut = file.truncate(end).and_then(|()| file.sync());
            cut.at(segment.path())
        })?;
        Err(error)
    }

    /// Makes every record appended so far survive power loss.
    pub fn sync(&self) -> Result<()> {
        let _syncing = self.syncing.lock();
        self.sync_open_segment()
    }

    /// The caller holds `syncing`.
    fn sync_open_segment(&self) -> Result<()> {
        let segment = self.contents.chain.lock().open_segment();
        // Taken first, so that a write which this sync misses leaves its own.
        let unsynced_file = self.unsynced_file.lock().take();
        let (size, seqno) = {
            let layout = segment.layout.read();
            (layout.size, layout.last_seqno)
        };
        if seqno > self.synced_seqno() {
            let file = unsynced_file.map_or_else(|| segment.file.open(), Ok)?;
            self.or_stop_writing(|| {
                file.sync().at(segment.path())?;
                // Written after the sync, so that the mark is never ahead of the truth.
                segment.update_header(&*file, |header| header.synced_bytes = size)
            })?;
            self.synced_seqno.store(seqno.0, Ordering::Release);
        }
        Ok(())
    }

    /// Seals the open segment and starts the next. The caller holds `appending`.
    pub(super) fn rotate(&self) -> Result<Arc<Segment>> {
        let _syncing = self.syncing.lock();
        self.sync_open_segment()?;
        let sealed = self.contents.chain.lock().open_segment();
        let (file, last_seqno) = (sealed.file.open()?, self.contents.seqno());
        let draft = self.draft(SegmentName::after(last_seqno))?;
        let draft = draft.finish(Header::default())?;
        let next = self.or_stop_writing(|| {
            // The successor comes first: a sealed segment without one means a lost file.
            let next = draft.install()?;
            sealed.seal(&*file, last_seqno)?;
            Ok(next)
        })?;
        (self.contents.chain.lock().links).push(Link::new(next.clone()));
        Ok(next)
    }

    pub(super) fn draft(&self, name: SegmentName) -> Result<Draft<'_>> {
        Draft::new(&self.descriptors, &self.folder, name)
    }

    /// Voids every record at once, by starting the log afresh at the unused number `seqno`.
    pub fn clear(&self, seqno: Seqno, publish: impl FnOnce()) -> Result<()> {
        let _exclusive = (
            self.compacting.lock(),
            self.appending.lock(),
            self.syncing.lock(),
        );
        self.check_writable()?;
        let draft = self.draft(SegmentName::after(seqno))?.finish(Header {
            is_base: true,
            purge_seqno: seqno,
            ..Header::default()
        })?;
        let fresh = Chain::new(vec![self.or_stop_writing(|| draft.install())?]);
        self.unsynced_file.lock().take();
        self.contents.locator.clear();
        publish();
        let void = (self.contents).advance(seqno, |chain| std::mem::replace(chain, fresh));
        self.synced_seqno.store(seqno.0, Ordering::Release);
        for link in void.links {
            link.segment.file.remove_on_drop();
        }
        Ok(())
    }
}
