//! The log: every mutation of a bucket, in sequence order, in a chain of segments.
//!
//! The segments' ranges of sequence numbers join up without gaps, so a missing file is
//! noticed. Only the last is open for appends. A set of sequence numbers in memory says which
//! records are live, and a locator which is each key's,
//! so that reads, writes, compaction and the feed never ask the key index.
//!
//! Lock order: `compacting`, `appending`, `syncing`, `state`. No I/O is done under `state`.

mod compact;
mod feed;
mod find;
mod locator;
mod open;
mod record;
mod salvage;
mod segment;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use locator::Locator;
pub(super) use locator::MAX_SEQNO;
pub(super) use open::Summary;
use parking_lot::Mutex;
use record::stored_bytes;
use roaring::RoaringTreemap;
pub(super) use salvage::salvage;
use segment::{Draft, Header, Segment};

use super::{Update, Version};
use crate::error::AtPath;
use crate::fs::FileSystem;
use crate::{Error, Result, pace};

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
    locator: Locator,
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

    fn segment_of(&self, seqno: u64) -> Arc<Segment> {
        self.slots[self.slot_of(seqno)].segment.clone()
    }

    fn open_segment(&self) -> Arc<Segment> {
        self.slots[self.slots.len() - 1].segment.clone()
    }

    /// Notes that a key has gone from one version to another.
    fn replace(&mut self, key: &[u8], old: Option<Version>, new: Option<Version>) {
        if let Some(old) = old {
            let slot = self.slot_of(old.meta.seqno);
            self.slots[slot].live_bytes -= stored_bytes(key, &old);
            self.live.remove(old.meta.seqno);
        }
        if let Some(new) = new {
            let slot = self.slot_of(new.meta.seqno);
            self.slots[slot].live_bytes += stored_bytes(key, &new);
            self.live.insert(new.meta.seqno);
        }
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
        (
            live_bytes,
            layouts + state.live.serialized_size() as u64 + self.locator.ram_bytes(),
        )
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
        pace::step();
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

        pace::step();
        let mut layout = segment.layout.write();
        for update in updates {
            layout.push(
                update.meta.seqno,
                update.stored_bytes(),
                update.body.is_none(),
            );
        }
        drop(layout);
        for update in updates {
            self.locator
                .update(update.key, update.replaces, update.version());
            pace::small_step();
        }
        publish();

        let mut state = self.state.lock();
        for update in updates {
            state.replace(update.key, update.replaces, update.version());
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
        self.locator.clear();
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
    /// `None` for a deletion.
    pub(super) fn version(&self) -> Option<Version> {
        Some(Version {
            meta: self.meta,
            body_bytes: self.body?.len() as u32,
        })
    }

    pub(super) fn stored_bytes(&self) -> u64 {
        stored_bytes(
            self.key,
            &self.version().unwrap_or(Version {
                meta: self.meta,
                body_bytes: 0,
            }),
        )
    }
}
