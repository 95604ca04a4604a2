//! Opening the log: finding its chain of segments, and repairing its tail.
//!
//! Unsynced pages reach the disk in any order, so beyond a segment's synced mark the first
//! damage ends the log. Before the mark, damage is real, and is reported.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::segment::{self, Draft, HEADER_BYTES, Header, Layout, Segment};
use super::{Locator, Log, Slot, State};
use crate::disk::{Version, seqno_set};
use crate::error::AtPath;
use crate::fs::FileSystem;
use crate::{Error, Options, Result};

/// What a cleanly closed log knew, which spares the next start a scan.
#[derive(Serialize, Deserialize)]
pub(in crate::disk) struct Summary {
    /// The first sequence number, live bytes and layout of each segment.
    segments: Vec<(u64, u64, Layout)>,
    #[serde(with = "seqno_set")]
    live: RoaringTreemap,
    /// The locator has a file of its own, as it is too large to copy.
    locator_checksum: u32,
}

impl Log {
    pub fn create(files: &dyn FileSystem, folder: &Path) -> Result<()> {
        std::fs::create_dir(folder).at(folder)?;
        let mut draft = Draft::new(files, folder, 1)?;
        draft.finish(Header {
            is_base: true,
            ..Header::default()
        })?;
        draft.install().map(drop)
    }

    /// Opens the segments. [`Self::adopt`] or [`Self::scan`] must come next.
    pub fn open(folder: &Path, options: &Options) -> Result<Self> {
        let segments = open_chain(&*options.files, folder)?;
        let purge_seqno = segments
            .iter()
            .map(|segment| segment.header().purge_seqno)
            .max();
        let state = State {
            slots: segments.into_iter().map(Slot::new).collect(),
            live: RoaringTreemap::new(),
            purge_seqno: purge_seqno.unwrap_or(0),
        };
        Ok(Self {
            folder: folder.to_owned(),
            files: options.files.clone(),
            segment_bytes: options.segment_bytes,
            compacting: ().into(),
            appending: Vec::new().into(),
            syncing: ().into(),
            state: state.into(),
            locator: Locator::new(),
            seqno: 0.into(),
            synced_seqno: 0.into(),
            failure: std::sync::OnceLock::new(),
        })
    }

    pub fn summarise(&self, locator_path: &Path) -> Result<Summary> {
        let saved = std::fs::File::create(locator_path).and_then(|file| self.locator.save(file));
        let locator_checksum = saved.at(locator_path)?;
        let state = self.state.lock();
        let describe = |slot: &Slot| {
            (
                slot.segment.first_seqno,
                slot.live_bytes,
                slot.segment.layout.read().clone(),
            )
        };
        Ok(Summary {
            segments: state.slots.iter().map(describe).collect(),
            live: state.live.clone(),
            locator_checksum,
        })
    }

    /// Takes all that it knew from `summary`, unless the files differ from it.
    pub fn adopt(&mut self, summary: Summary, locator_path: &Path) -> bool {
        let saved = std::fs::File::open(locator_path).ok();
        let Some(locator) = saved.and_then(|file| Locator::load(file, summary.locator_checksum))
        else {
            return false;
        };
        let mut state = self.state.lock();
        let matches = |(slot, (first_seqno, _, layout)): (&Slot, &(u64, u64, Layout))| {
            slot.segment.first_seqno == *first_seqno
                && slot.segment.file.size().ok() == Some(layout.size)
        };
        if state.slots.len() != summary.segments.len()
            || !state.slots.iter().zip(&summary.segments).all(matches)
        {
            return false;
        }
        for (slot, (_, live_bytes, layout)) in state.slots.iter_mut().zip(summary.segments) {
            slot.live_bytes = live_bytes;
            *slot.segment.layout.write() = layout;
        }
        state.live = summary.live;
        self.locator = locator;
        self.resume_after(&state.open_segment());
        true
    }

    /// Checks every record, repairs the tail, and works out which records are live.
    /// Returns whether the open segment had lost bytes that were once synced.
    pub fn scan(&self) -> Result<bool> {
        let segments: Vec<_> = self
            .state
            .lock()
            .slots
            .iter()
            .map(|slot| slot.segment.clone())
            .collect();
        let (open, sealed) = segments.split_last().expect("a log has a segment");
        for segment in sealed {
            let size = segment.file.size().at(&segment.path)?;
            if size < segment.header().synced_bytes {
                return Err(Error::damaged(&segment.path, size, "the file is cut short"));
            }
            scan_segment(segment, size, size)?;
        }

        let size = open.file.size().at(&open.path)?;
        let synced_bytes = open.header().synced_bytes;
        // A file that merely ends early is still the log as it once was, so it is served.
        let is_cut_short = size < synced_bytes;
        scan_segment(
            open,
            size,
            if is_cut_short {
                HEADER_BYTES
            } else {
                synced_bytes
            },
        )?;
        let (path, end) = (open.path.display(), open.size());
        if is_cut_short {
            log::error!(
                "{path} ends at offset {end} but was synced up to {synced_bytes}: the writes between are lost"
            );
        } else if end < size {
            log::warn!(
                "{path}: cut an unfinished write of {} bytes at offset {end}",
                size - end
            );
        }
        settle_tail(open, synced_bytes.min(end))?;
        self.resume_after(open);
        self.replay(0, |key, _, version| {
            let replaced = self.version(key)?;
            self.locator.update(key, replaced, version);
            self.state.lock().replace(key, replaced, version);
            Ok(())
        })?;
        Ok(is_cut_short)
    }

    fn resume_after(&self, open: &Segment) {
        let seqno = open
            .layout
            .read()
            .last_record_seqno
            .max(open.first_seqno - 1);
        self.seqno.store(seqno, Ordering::Release);
        self.synced_seqno.store(seqno, Ordering::Release);
    }

    /// Passes on each record after `position`, dead or alive: its key, its sequence number
    /// and, unless it is a tombstone, its version.
    pub fn replay(
        &self,
        position: u64,
        mut apply: impl FnMut(&[u8], u64, Option<Version>) -> Result<()>,
    ) -> Result<()> {
        let state = self.state.lock();
        let slots = state.slots[state.slot_of(position + 1)..].to_vec();
        drop(state);
        for record in slots
            .iter()
            .flat_map(|slot| slot.segment.scan_from(position + 1))
        {
            let record = record?;
            if record.seqno() > position {
                let version = (!record.head.is_tombstone).then_some(record.head.version);
                apply(record.key(), record.seqno(), version)?;
            }
        }
        Ok(())
    }
}

/// Opens the segments that make up the log, and removes those that are void or covered.
fn open_chain(files: &dyn FileSystem, folder: &Path) -> Result<Vec<Arc<Segment>>> {
    // After `kill -9`, a rename may be visible and yet not durable; it must be before
    // anything is removed on the strength of it.
    files.sync_folder(folder).at(folder)?;
    for entry in std::fs::read_dir(folder).at(folder)? {
        let path = entry.at(folder)?.path();
        if path.extension().is_some_and(|extension| extension == "tmp") {
            files.remove(&path).at(&path)?;
        }
    }
    let found = segment::list(folder)?
        .into_iter()
        .map(|first| Segment::open(files, folder, first));
    let mut obsolete = found.collect::<Result<Vec<_>>>()?;
    let base = obsolete
        .iter()
        .rposition(|segment| segment.header().is_base);
    let base = base.ok_or_else(|| Error::damaged(folder, 0, "the log's first file is missing"))?;

    let successor_is_missing = |sealed: &Segment| {
        let path = segment::path_of(folder, sealed.header().last_seqno + 1);
        Error::damaged(&path, 0, "the file is missing")
    };
    let mut chain: Vec<Arc<Segment>> = Vec::new();
    for segment in obsolete.split_off(base) {
        if let Some(previous) = chain.last() {
            match previous.header().last_seqno {
                // A rotation was cut short.
                0 => {
                    previous.update_header(|header| header.last_seqno = segment.first_seqno - 1)?;
                    previous.file.sync().at(&previous.path)?;
                }
                last if segment.first_seqno <= last => {
                    obsolete.push(segment);
                    continue;
                }
                last if segment.first_seqno > last + 1 => {
                    return Err(successor_is_missing(previous));
                }
                _ => {}
            }
        }
        chain.push(Arc::new(segment));
    }
    if let Some(last) = chain.last().filter(|last| last.header().last_seqno != 0) {
        return Err(successor_is_missing(last));
    }
    for segment in obsolete {
        files.remove(&segment.path).at(&segment.path)?;
    }
    Ok(chain)
}

/// Finds a segment's layout, stopping at the first damage at or beyond `synced_bytes`.
fn scan_segment(segment: &Arc<Segment>, size: u64, synced_bytes: u64) -> Result<()> {
    let mut layout = Layout::default();
    for record in segment.scan(HEADER_BYTES..size) {
        let is_synced = layout.size < synced_bytes;
        let record = match record {
            Err(Error::Damaged { .. }) if !is_synced => break,
            other => other?,
        };
        match segment.document(&record) {
            Ok(_) => {}
            Err(error) if is_synced => log::error!("{error}"),
            Err(_) => break,
        }
        layout.push(
            record.seqno(),
            record.bytes.len() as u64,
            record.head.is_tombstone,
        );
    }
    *segment.layout.write() = layout;
    Ok(())
}

/// Cuts the file to its last whole record, and makes all of it durable.
fn settle_tail(open: &Arc<Segment>, synced_bytes: u64) -> Result<()> {
    let Segment { file, path, .. } = &**open;
    let end = open.size();
    // After a failed sync, pages can look clean that never reached the disk.
    let mut tail = vec![0; (end - synced_bytes) as usize];
    file.read_at(&mut tail, synced_bytes).at(path)?;
    file.write_at(&tail, synced_bytes).at(path)?;
    file.truncate(end).and_then(|()| file.sync()).at(path)?;
    open.update_header(|header| header.synced_bytes = end)?;
    file.sync().at(path)
}
