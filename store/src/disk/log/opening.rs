//! Opening the log: finding its chain of segments, and repairing its tail.
//!
//! Unsynced pages reach the disk in any order, so beyond a segment's synced mark the first
//! damage ends the log. Before the mark, damage is real, and is reported.

use std::path::Path;
use std::sync::Arc;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::chain::{Chain, Link};
use super::contents::Contents;
use super::descriptors::Descriptors;
use super::digest::Digest;
use super::draft::Draft;
use super::header::{Header, SegmentName};
use super::hints::Hints;
use super::layout::Layout;
use super::locator::Locator;
use super::replay::Replay;
use super::segment::Segment;
use super::writing::Log;
use crate::encoding::seqno_set;
use crate::engine::Recount;
use crate::error::AtPath;
use crate::tasks::Health;
use crate::{Error, Result, Seqno};

/// Makes an empty log.
pub(in crate::disk) fn create(descriptors: &Arc<Descriptors>, folder: &Path) -> Result<()> {
    std::fs::create_dir(folder).at(folder)?;
    let header = Header {
        is_base: true,
        ..Header::default()
    };
    let draft = Draft::new(descriptors, folder, SegmentName::after(Seqno::START))?;
    draft.finish(header)?.install().map(drop)
}

/// What a cleanly closed log knew, which spares the next start a scan.
#[derive(Serialize, Deserialize)]
pub(in crate::disk) struct LogSummary {
    /// The first sequence number, live bytes and layout of each segment.
    segments: Vec<(Seqno, u64, Layout)>,
    #[serde(with = "seqno_set")]
    live: RoaringTreemap,
    /// The locator has a file of its own, as it is too large to copy.
    locator_checksum: u32,
}

impl LogSummary {
    pub fn of(log: &Contents, locator_path: &Path) -> Result<Self> {
        let saved = std::fs::File::create(locator_path).and_then(|file| log.locator.save(file));
        let locator_checksum = saved.at(locator_path)?;
        let describe = |link: &Link| {
            let layout = link.segment.layout.read().clone();
            (link.segment.name.first_seqno, link.live_bytes, layout)
        };
        let chain = log.chain.lock();
        Ok(Self {
            segments: chain.links.iter().map(describe).collect(),
            live: chain.live.clone(),
            locator_checksum,
        })
    }
}

/// A log whose segments have been found, but not yet what they hold.
pub(in crate::disk) struct Opening<'a> {
    descriptors: &'a Arc<Descriptors>,
    folder: &'a Path,
    segments: Vec<Arc<Segment>>,
}

impl<'a> Opening<'a> {
    /// Finds the segments that make up the log, and removes those that are void or covered.
    pub fn begin(descriptors: &'a Arc<Descriptors>, folder: &'a Path) -> Result<Self> {
        let files = &*descriptors.files;
        // After `kill -9`, a rename may be visible and yet not durable; it must be before
        // anything is removed on the strength of it.
        files.sync_folder(folder).at(folder)?;
        for entry in std::fs::read_dir(folder).at(folder)? {
            let path = entry.at(folder)?.path();
            if path.extension().is_some_and(|extension| extension == "tmp") {
                files.remove(&path).at(&path)?;
            }
        }
        let (names, mut obsolete) = SegmentName::list(folder)?;
        let found = names
            .iter()
            .map(|&it| Segment::open(descriptors, folder, it));
        let segments = join_up(folder, found.collect::<Result<_>>()?, &mut obsolete)?;
        for path in obsolete.iter().map(|name| name.path_in(folder)) {
            files.remove(&path).at(&path)?;
        }
        Ok(Self {
            descriptors,
            folder,
            segments,
        })
    }

    /// Takes all that it knew from `summary`, unless the files differ from it.
    pub fn adopt(&self, summary: LogSummary, locator_path: &Path) -> Option<Contents> {
        let saved = std::fs::File::open(locator_path).ok()?;
        let locator = Locator::load(saved, summary.locator_checksum)?;
        let matches = |(segment, (first, _, layout)): (&Arc<Segment>, &(Seqno, u64, Layout))| {
            segment.name.first_seqno == *first && segment.file_bytes().ok() == Some(layout.size)
        };
        if self.segments.len() != summary.segments.len()
            || !self.segments.iter().zip(&summary.segments).all(matches)
        {
            return None;
        }
        let mut chain = Chain::new(self.segments.clone());
        for (link, (_, live_bytes, layout)) in chain.links.iter_mut().zip(summary.segments) {
            link.live_bytes = live_bytes;
            *link.segment.layout.write() = layout;
        }
        chain.live = summary.live;
        Some(Contents::new(chain, locator))
    }

    /// Reads each segment or its digest, works out which records are live, and repairs the tail.
    pub fn scan(&self, hints: &Hints, recount: &mut dyn Recount) -> Result<Scanned> {
        let (open, sealed) = self.segments.split_last().expect("a log has a segment");
        let type_field = &recount.type_field().to_owned();
        let (size, synced_bytes) = (open.file_bytes()?, open.header().synced_bytes);
        // A file that merely ends early is still the log as it once was, so it is served.
        let is_cut_short = size < synced_bytes;
        let checked_bytes = if is_cut_short { 0 } else { synced_bytes };
        let tail = Digest::of(open, size, checked_bytes, type_field)?;

        let end = (tail.layout.last_seqno).max(open.name.first_seqno.previous());
        let known = hints.live_set(&self.segments, end)?;
        let mut replay = Replay::new(self.segments.clone(), known, recount);
        let mut has_damage = tail.has_damage;
        for segment in sealed {
            let saved = hints.digest(segment, type_field);
            let digest = saved.map_or_else(|| Digest::of_sealed(segment, type_field), Ok)?;
            replay.add(segment, &digest)?;
            has_damage |= digest.has_damage;
        }
        replay.add(open, &tail)?;
        repair_tail(open, size)?;
        Ok(Scanned {
            contents: replay.finish(),
            is_cut_short,
            has_damage,
        })
    }

    pub fn finish(self, contents: Contents, segment_bytes: u64, health: Health) -> Log {
        let (folder, descriptors) = (self.folder.to_owned(), self.descriptors.clone());
        Log::new(contents, folder, descriptors, segment_bytes, health)
    }
}

/// What [`Opening::scan`] found.
pub(in crate::disk) struct Scanned {
    pub contents: Contents,
    /// The open segment had lost bytes that were once synced.
    pub is_cut_short: bool,
    /// Some value fails its checksum.
    pub has_damage: bool,
}

/// The segments from the last base on that no other covers. The rest are added to `obsolete`.
fn join_up(
    folder: &Path,
    found: Vec<Arc<Segment>>,
    obsolete: &mut Vec<SegmentName>,
) -> Result<Vec<Arc<Segment>>> {
    let base = found.iter().rposition(|segment| segment.header().is_base);
    let base = base.ok_or_else(|| Error::damaged(folder, 0, "the log's first file is missing"))?;
    let missing_after = |last_seqno| {
        let path = SegmentName::after(last_seqno).path_in(folder);
        Error::damaged(&path, 0, "the file is missing")
    };
    let mut chain: Vec<Arc<Segment>> = Vec::new();
    for (place, segment) in found.into_iter().enumerate() {
        let follows = segment.name.first_seqno.previous();
        match chain.last().map(|it| (it, it.header().last_seqno)) {
            None if place == base => chain.push(segment),
            // A rotation was cut short.
            Some((previous, None)) => {
                previous.seal(&*previous.file.open()?, follows)?;
                chain.push(segment);
            }
            Some((_, Some(last))) if last == follows => chain.push(segment),
            Some((_, Some(last))) if last < follows => return Err(missing_after(last)),
            _ => obsolete.push(segment.name),
        }
    }
    match chain.last().and_then(|last| last.header().last_seqno) {
        Some(last_seqno) => Err(missing_after(last_seqno)),
        None => Ok(chain),
    }
}

/// Cuts the open segment, whose file has this `size`, to its last whole record, and makes all of
/// it durable.
fn repair_tail(open: &Segment, size: u64) -> Result<()> {
    let (file, path) = (open.file.open()?, open.path());
    let synced_bytes = open.header().synced_bytes;
    let (name, end) = (path.display(), open.size());
    if size < synced_bytes {
        log::error!(
            "{name} ends at offset {end} but was synced up to {synced_bytes}: the writes between are lost"
        );
    } else if end < size {
        let cut_bytes = size - end;
        log::warn!("{name}: cut an unfinished write of {cut_bytes} bytes at offset {end}");
    }

    // After a failed sync, pages can look clean that never reached the disk.
    let start = synced_bytes.min(end);
    let mut tail = vec![0; (end - start) as usize];
    file.read_at(&mut tail, start).at(path)?;
    file.write_at(&tail, start).at(path)?;
    file.truncate(end).and_then(|()| file.sync()).at(path)?;
    open.update_header(&*file, |header| header.synced_bytes = end)?;
    file.sync().at(path)
}
