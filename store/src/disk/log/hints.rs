//! Files that spare a start after a crash most of its reading.
//!
//! There is a digest for each of the older segments, and a recent copy of the set of live records.
//! They are derived and never synced. One that is missing, fails its checksum or was made from other
//! files costs only time.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use roaring::RoaringTreemap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::chain::Link;
use super::digest::Digest;
use super::header::SegmentName;
use super::segment::{Fingerprint, Segment};
use super::writing::Log;
use crate::encoding::{seal, seqno_set, unseal};
use crate::error::AtPath;
use crate::fs::{FileSystem, OsFileSystem, remove_folder};
use crate::space::{Space, SpaceMeter};
use crate::{Error, Result, Seqno};

/// Changes with the encoding or the meaning of either kind of file.
const MAGIC: &[u8] = b"TAPHNT01";
const LIVE_FILE: &str = "live";
/// This many segments' worth may go without a digest. It is more than the garbage that a busy log
/// gathers, so a small bucket that is often overwritten never pays for one.
const UNDIGESTED_SEGMENTS: u64 = 12;
/// The live set is saved once the log has grown by this many segments, and by this many times
/// the size of the set.
const LIVE_EVERY_SEGMENTS: u64 = 4;
const LOG_BYTES_PER_LIVE_BYTE: u64 = 64;
const FINGERPRINTED_SEGMENTS: usize = 16;

/// The records that were live when the log ended at `position`, all of which had been synced.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct LiveSet {
    pub position: Seqno,
    #[serde(with = "seqno_set")]
    pub seqnos: RoaringTreemap,
    /// The newest segments that the log had then.
    segments: Vec<(SegmentName, Fingerprint)>,
}

impl LiveSet {
    /// Whether the log that has these segments, and ends at `end`, has gone on from this one.
    fn is_of(&self, segments: &[Arc<Segment>], end: Seqno) -> bool {
        // Compaction gives a segment another name, so only the newest that is left is compared.
        let newest_left = self.segments.iter().rev().find_map(|(name, fingerprint)| {
            let place = segments.binary_search_by_key(name, |it| it.name).ok()?;
            Some(segments[place].has(*fingerprint))
        });
        self.position <= end && newest_left == Some(true)
    }
}

pub(in crate::disk) struct Hints {
    files: Arc<dyn FileSystem>,
    folder: PathBuf,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The sealed segments and the type field for which nothing is left to do.
    settled: (Vec<SegmentName>, String),
    /// Segments that could not be digested, and must not keep the others waiting.
    passed_over: HashSet<SegmentName>,
    live_position: Seqno,
}

fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    unseal(MAGIC, &std::fs::read(path).ok()?)
}

fn total_bytes<'a>(links: impl IntoIterator<Item = &'a Link>) -> u64 {
    links.into_iter().map(|link| link.segment.size()).sum()
}

impl Hints {
    pub fn new(files: Arc<dyn FileSystem>, folder: PathBuf) -> Self {
        Self {
            files,
            folder,
            progress: Mutex::default(),
        }
    }

    /// A digest for another type field has another name, and so is replaced as a missing one is.
    fn path_of(&self, segment: &Segment, type_field: &str) -> PathBuf {
        let extension = format!("{:08x}", crc32fast::hash(type_field.as_bytes()));
        (segment.name.path_in(&self.folder)).with_extension(extension)
    }

    /// Deletes a digest that cannot be used, so that it is made again.
    pub(super) fn digest(&self, segment: &Segment, type_field: &str) -> Option<Digest> {
        let path = self.path_of(segment, type_field);
        let found = read::<(String, Fingerprint, Digest)>(&path)
            .filter(|(field, it, _)| field == type_field && segment.is_all_of(*it));
        if found.is_none() {
            std::fs::remove_file(path).ok();
        }
        found.map(|(.., digest)| digest)
    }

    /// An empty one, unless the saved one is of the log that has these segments and ends at `end`.
    pub(super) fn live_set(&self, segments: &[Arc<Segment>], end: Seqno) -> Result<LiveSet> {
        let path = self.folder.join(LIVE_FILE);
        match read::<LiveSet>(&path) {
            Some(saved) if saved.is_of(segments, end) => return Ok(saved),
            // Durably, since the log may come to look like the one that it was made from.
            Some(_) => (std::fs::remove_file(&path))
                .and_then(|()| self.files.sync_folder(&self.folder))
                .at(&path)?,
            None => {}
        }
        Ok(LiveSet::default())
    }

    /// Deletes outdated digests, and writes at most one. True if more may be due. After a failure
    /// it does nothing until the log has other segments.
    pub fn step(&self, log: &Log, type_field: String, space: &SpaceMeter) -> Result<bool> {
        let mut progress = self.progress.lock();
        // Documents have the first claim on the disk.
        if space.level() != Space::Ample {
            *progress = Progress::default();
            return remove_folder(&self.folder).at(&self.folder).map(|()| false);
        }
        let mut sealed = log.contents.chain.lock().links.clone();
        sealed.pop();
        let names = sealed.iter().map(|link| link.segment.name).collect();
        let subject = (names, type_field);
        if subject == progress.settled {
            return Ok(false);
        }
        progress.settled = subject;
        let type_field = &progress.settled.1.clone();
        let mut undigested = self.prune(&sealed, type_field);
        // One with nothing live is soon compacted, or has only tombstones, which are as quick to read.
        undigested
            .retain(|it| it.live_bytes > 0 && !progress.passed_over.contains(&it.segment.name));
        if space.spare_bytes() < total_bytes(&sealed) / 2 {
            return Ok(false);
        }
        self.save_live_set(log, &mut progress.live_position)?;

        let is_due =
            total_bytes(undigested.iter().copied()) > UNDIGESTED_SEGMENTS * log.segment_bytes;
        // The fullest is the least likely to be compacted soon.
        let fullest = undigested.iter().max_by_key(|link| link.live_bytes);
        let Some(Link { segment, .. }) = fullest.filter(|_| is_due) else {
            return Ok(false);
        };
        let digest = Digest::of_sealed(segment, type_field).inspect_err(|error| {
            if matches!(error, Error::Damaged { .. }) {
                progress.passed_over.insert(segment.name);
            }
        })?;
        let content = (type_field, segment.fingerprint()?, digest);
        space.note_appended(self.write(&self.path_of(segment, type_field), &content)?);
        progress.settled = Default::default();
        Ok(true)
    }

    /// Deletes every other digest, and gives those of these segments that have none.
    fn prune<'a>(&self, sealed: &'a [Link], type_field: &str) -> Vec<&'a Link> {
        let entries = std::fs::read_dir(&self.folder).into_iter().flatten();
        let mut found: HashSet<_> = entries.flatten().map(|entry| entry.path()).collect();
        found.remove(&self.folder.join(LIVE_FILE));
        let lacks_digest = |link: &&Link| !found.remove(&self.path_of(&link.segment, type_field));
        let undigested = sealed.iter().filter(lacks_digest).collect();
        for path in found {
            std::fs::remove_file(path).ok();
        }
        undigested
    }

    fn save_live_set(&self, log: &Log, saved_position: &mut Seqno) -> Result<()> {
        let chain = log.contents.chain.lock();
        let newer = chain.segments_from(saved_position.next());
        let due_bytes = (LIVE_EVERY_SEGMENTS * log.segment_bytes)
            .max(LOG_BYTES_PER_LIVE_BYTE * chain.live.serialized_size() as u64);
        if newer.iter().map(|segment| segment.size()).sum::<u64>() <= due_bytes {
            return Ok(());
        }
        let (position, seqnos) = (log.contents.seqno(), chain.live.clone());
        let segments = chain.segments_from(Seqno::START);
        drop(chain);
        let fingerprint = |segment: &Arc<Segment>| Ok((segment.name, segment.fingerprint()?));
        let newest = &segments[segments.len().saturating_sub(FINGERPRINTED_SEGMENTS)..];
        let live = LiveSet {
            position,
            seqnos,
            segments: newest.iter().map(fingerprint).collect::<Result<_>>()?,
        };
        // A record may be called dead only once what replaced it would survive power loss.
        log.sync()?;
        self.write(&self.folder.join(LIVE_FILE), &live)?;
        *saved_position = live.position;
        Ok(())
    }

    /// Gives the size of the file.
    fn write(&self, path: &Path, content: &impl Serialize) -> Result<u64> {
        // Not `create_dir_all`, which would bring back the folder of a dropped bucket.
        std::fs::create_dir(&self.folder).ok();
        let (draft, bytes) = (self.folder.join("draft"), seal(MAGIC, content));
        (OsFileSystem.create(&draft))
            .and_then(|file| file.write_at(&bytes, 0))
            .and_then(|()| std::fs::rename(&draft, path))
            .at(path)?;
        Ok(bytes.len() as u64)
    }
}
