//! The log: every mutation of a bucket, in sequence order, in a chain of segments.
//!
//! The segments' ranges of sequence numbers join up without gaps, so a missing file is
//! noticed. Only the last is open for appends. A set of sequence numbers in memory says which
//! records are live, so neither compaction nor the feed asks the key index.
//!
//! Lock order: `compacting`, `appending`, `syncing`, `state`. No I/O is done under `state`.

mod compact;
mod feed;
mod open;
mod record;
mod salvage;
mod segment;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

pub(super) use open::Summary;
use parking_lot::Mutex;
pub(super) use record::stored_bytes;
use roaring::RoaringTreemap;
pub(super) use salvage::salvage;
use segment::{Draft, Header, Segment};

use super::{Update, Version};
use crate::error::AtPath;
use crate::fs::FileSystem;
use crate::{Document, Error, Result};

/// An append buffer that has grown past this is not kept.
const KEPT_BUFFER_BYTES: usize = 1 << 20;

pub(super) struct Log {
    folder: PathBuf,
    files: Arc<dyn FileSystem>,
    segment_bytes: u64,
    compacting: Mutex<()>,
    /// Held to append or to change the open segment; holds the append buffer.
    appending: Mutex<Vec<u8>>,
    syncing: Mutex<()>,
    state: Mutex<State>,
    /// Changed only under `state`.
    seqno: AtomicU64,
    synced_seqno: AtomicU64,
    /// After a failed sync the kernel may have dropped the dirty pages, and a second sync
    /// would report success. So the first failure is final.
    failure: OnceLock<Error>,
}

struct State {
    /// Never empty.
    slots: Vec<Slot>,
    live: RoaringTreemap,
    /// A reader that stands before this has missed a deletion.
    purge_seqno: u64,
}

#[derive(Clone)]
struct Slot {
    segment: Arc<Segment>,
    live_bytes: u64,
    /// No record here was already dead at this sequence number.
    clean_seqno: u64,
}

impl Slot {
    fn new(segment: Arc<Segment>) -> Self {
        Self {
            segment,
            live_bytes: 0,
            clean_seqno: 0,
        }
    }
}

impl State {
    fn slot_of(&self, seqno: u64) -> usize {
        self.slots
            .partition_point(|slot| slot.segment.first_seqno <= seqno)
            .saturating_sub(1)
    }

    fn open_segment(&self) -> Arc<Segment> {
        self.slots[self.slots.len() - 1].segment.clone()
    }

    fn mark_live(&mut self, seqno: u64, bytes: u64) {
        let slot = self.slot_of(seqno);
        self.slots[slot].live_bytes += bytes;
        self.live.insert(seqno);
    }

    fn mark_dead(&mut self, seqno: u64, bytes: u64) {
        let slot = self.slot_of(seqno);
        self.slots[slot].live_bytes -= bytes;
        self.live.remove(seqno);
    }
}

impl Log {
    pub fn seqno(&self) -> u64 {
        self.seqno.load(Ordering::Acquire)
    }

    pub fn synced_seqno(&self) -> u64 {
        self.synced_seqno.load(Ordering::Acquire)
    }

    pub fn purge_seqno(&self) -> u64 {
        self.state.lock().purge_seqno
    }

    pub fn documents_after(&self, position: u64) -> u64 {
        self.state
            .lock()
            .live
            .range_cardinality(position.saturating_add(1)..)
    }

    pub fn is_live(&self, seqno: u64) -> bool {
        self.state.lock().live.contains(seqno)
    }

    /// The size of the live records, and the RAM spent on finding them.
    pub fn live_and_ram_bytes(&self) -> (u64, u64) {
        let state = self.state.lock();
        let layouts: u64 = state
            .slots
            .iter()
            .map(|slot| slot.segment.layout.read().ram_bytes())
            .sum();
        let live_bytes = state.slots.iter().map(|slot| slot.live_bytes).sum();
        (live_bytes, layouts + state.live.serialized_size() as u64)
    }

    pub fn check_writable(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Runs a step after whose failure the files can no longer be trusted to match memory.
    fn or_stop_writing<T>(&self, step: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check_writable()?;
        step().map_err(|error| {
            log::error!("{error}; this bucket refuses writes until the server restarts");
            self.failure
                .get_or_init(|| Error::SyncFailed(error.to_string()))
                .clone()
        })
    }

    /// The document with this sequence number, or `None` if compaction has dropped it.
    pub fn read(&self, seqno: u64) -> Result<Option<Document>> {
        self.segment_of(seqno).read(seqno)
    }

    pub fn missing_record(&self, seqno: u64) -> Error {
        Error::damaged(
            &self.segment_of(seqno).path,
            0,
            format!("record {seqno} is missing"),
        )
    }

    fn segment_of(&self, seqno: u64) -> Arc<Segment> {
        let state = self.state.lock();
        state.slots[state.slot_of(seqno)].segment.clone()
    }

    /// Appends with one write. `publish` runs once the records can be read, before the feed
    /// shows them and before compaction may drop what they replace.
    pub fn append(&self, updates: &[Update<'_>], publish: impl FnOnce()) -> Result<()> {
        let Some(last) = updates.last() else {
            return Ok(());
        };
        let mut buffer = self.appending.lock();
        self.check_writable()?;
        let mut segment = self.state.lock().open_segment();
        if segment.size() >= self.segment_bytes {
            segment = self.rotate()?;
        }
        for update in updates {
            record::encode(update, &mut buffer);
        }
        let written = segment
            .file
            .write_at(&buffer, segment.size())
            .at(&segment.path);
        buffer.clear();
        buffer.shrink_to(KEPT_BUFFER_BYTES);
        if let Err(error) = written {
            // Synced, or power loss could bring back a write that was reported as failed.
            let _syncing = self.syncing.lock();
            let file = &segment.file;
            self.or_stop_writing(|| {
                file.truncate(segment.size())
                    .and_then(|()| file.sync())
                    .at(&segment.path)
            })?;
            return Err(error);
        }

        let size_of = |update: &Update<'_>| stored_bytes(update.key, &update.version());
        let mut layout = segment.layout.write();
        for update in updates {
            layout.push(update.meta.seqno, size_of(update), update.body.is_none());
        }
        drop(layout);
        publish();

        let mut state = self.state.lock();
        for update in updates {
            if let Some(old) = &update.replaces {
                state.mark_dead(old.meta.seqno, stored_bytes(update.key, old));
            }
            if update.body.is_some() {
                state.mark_live(update.meta.seqno, size_of(update));
            }
        }
        self.seqno.store(last.meta.seqno, Ordering::Release);
        Ok(())
    }

    /// Makes every record appended so far survive power loss.
    pub fn sync(&self) -> Result<()> {
        let _syncing = self.syncing.lock();
        self.sync_open_segment()
    }

    /// The caller holds `syncing`.
    fn sync_open_segment(&self) -> Result<()> {
        let segment = self.state.lock().open_segment();
        let (size, seqno) = {
            let layout = segment.layout.read();
            (layout.size, layout.last_record_seqno)
        };
        if seqno > self.synced_seqno() {
            self.or_stop_writing(|| {
                segment.file.sync().at(&segment.path)?;
                // Written after the sync, so that the mark is never ahead of the truth.
                segment.update_header(|header| header.synced_bytes = size)
            })?;
            self.synced_seqno.store(seqno, Ordering::Release);
        }
        Ok(())
    }

    /// Seals the open segment and starts the next. The caller holds `appending`.
    fn rotate(&self) -> Result<Arc<Segment>> {
        let _syncing = self.syncing.lock();
        self.sync_open_segment()?;
        let (sealed, last_seqno) = (self.state.lock().open_segment(), self.seqno());
        let mut draft = Draft::new(&*self.files, &self.folder, last_seqno + 1)?;
        draft.finish(Header::default())?;
        let next = self.or_stop_writing(|| {
            // The successor comes first: a sealed segment without one means a lost file.
            let next = draft.install()?;
            sealed.update_header(|header| header.last_seqno = last_seqno)?;
            sealed.file.sync().at(&sealed.path)?;
            Ok(next)
        })?;
        self.state.lock().slots.push(Slot::new(next.clone()));
        Ok(next)
    }

    /// Voids every record at once, by starting the log afresh at the unused number `seqno`.
    pub fn clear(&self, seqno: u64, publish: impl FnOnce()) -> Result<()> {
        let _exclusive = (
            self.compacting.lock(),
            self.appending.lock(),
            self.syncing.lock(),
        );
        self.check_writable()?;
        let mut draft = Draft::new(&*self.files, &self.folder, seqno + 1)?;
        draft.finish(Header {
            is_base: true,
            purge_seqno: seqno,
            ..Header::default()
        })?;
        let base = self.or_stop_writing(|| draft.install())?;
        publish();
        let fresh = State {
            slots: vec![Slot::new(base)],
            live: RoaringTreemap::new(),
            purge_seqno: seqno,
        };
        let mut state = self.state.lock();
        let void = std::mem::replace(&mut *state, fresh);
        self.seqno.store(seqno, Ordering::Release);
        self.synced_seqno.store(seqno, Ordering::Release);
        drop(state);
        self.remove_files(&void.slots);
        Ok(())
    }

    /// Removes segments that another now covers. Start-up removes any that this misses.
    fn remove_files(&self, slots: &[Slot]) {
        for Slot { segment, .. } in slots {
            if let Err(error) = self.files.remove(&segment.path).at(&segment.path) {
                log::warn!("could not remove {error}");
            }
        }
    }
}

impl Update<'_> {
    pub(super) fn version(&self) -> Version {
        Version {
            meta: self.meta,
            body_bytes: self.body.map_or(0, |body| body.len() as u32),
        }
    }
}
