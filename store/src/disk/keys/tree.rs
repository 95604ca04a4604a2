//! The part of the key index that is in sled: key to expiry time, in `runs`, and the reverse.
//!
//! sled is used only as it was measured to behave well: values of about 1 KiB, single inserts in key
//! order (a batch takes a process-wide lock), a small cache, its epoch garbage drained by
//! hand, and our own fsync, since its `flush` is not one.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::block::{Fallible, Merged};
use super::presence::{Due, Presence, SortKey, Transition};
use super::runs::Runs;
use crate::error::AtPath;
use crate::{Error, Result, Seqno};

/// sled charges a page at its size on disk, which for expiries is a twentieth of its RAM.
const CACHE_BYTES: u64 = 256 << 10;
/// Changes with the encoding of entries, so that an older index is rebuilt.
const MARK_KEY: &str = "checkpoint-3";
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Tree {
    folder: PathBuf,
    db: sled::Db,
    runs: Runs,
    expiries: sled::Tree,
    marks: sled::Tree,
}

fn encode(number: u64) -> sled::IVec {
    (&*postcard::to_slice(&number, &mut [0; 10]).expect("a varint fits")).into()
}

fn expiry_key(expiry: u32, key: &[u8]) -> Vec<u8> {
    [&expiry.to_be_bytes(), key].concat()
}

/// Frees the pages that sled has replaced, which it would otherwise keep for a long time.
fn drain_garbage() {
    for _ in 0..64 {
        crossbeam_epoch::pin().flush();
    }
}

impl Tree {
    pub fn open(folder: &Path) -> Result<Self> {
        let opened = || -> Fallible<Self> {
            let db = sled::Config::new()
                .path(folder)
                .cache_capacity(CACHE_BYTES)
                .flush_every_ms(None)
                .open()?;
            let (expiries, marks) = (db.open_tree("expiries")?, db.open_tree("marks")?);
            Ok(Self {
                folder: folder.to_owned(),
                runs: Runs::open(db.open_tree("runs")?, marks.clone())?,
                db,
                expiries,
                marks,
            })
        };
        opened().map_err(|error| failure(folder, error))
    }

    fn check<T>(&self, result: Result<T, impl std::fmt::Display>) -> Result<T> {
        result.map_err(|error| failure(&self.folder, error))
    }

    fn read<T>(&self, read: impl FnOnce(Merged<'_>) -> Fallible<T>) -> Result<T> {
        let outcome = self.check(self.runs.read(read));
        drain_garbage();
        outcome
    }

    /// Every update up to this sequence number is in the tree. Some later ones may be too.
    pub fn mark(&self) -> Result<Option<Seqno>> {
        self.check(self.marks.get(MARK_KEY))?
            .map(|bytes| self.check(postcard::from_bytes(&bytes)))
            .transpose()
    }

    pub fn set_mark(&self, seqno: Seqno) -> Result<()> {
        self.check(self.marks.insert(MARK_KEY, encode(seqno.0)))
            .map(drop)
    }

    /// Up to `limit` keys that follow `after`, in order.
    pub fn keys_after(&self, after: &[u8], limit: usize) -> Result<Vec<(SortKey, Presence)>> {
        self.read(|mut keys| {
            let mut page = Vec::new();
            keys.seek_after(after)?;
            while page.len() < limit
                && let Some((key, presence)) = keys.next()?
            {
                page.extend((presence != Presence::Absent).then(|| (key.into(), presence)));
            }
            Ok(page)
        })
    }

    /// How many keys it would have after these updates.
    pub fn count_with(&self, updates: &BTreeMap<&[u8], Presence>) -> Result<u64> {
        let is_present = |presence: Presence| u64::from(presence != Presence::Absent);
        let mut count = updates.values().copied().map(is_present).sum();
        let mut pending = updates.keys().copied().peekable();
        self.read(|mut keys| {
            keys.seek_after(b"")?;
            while let Some((key, presence)) = keys.next()? {
                while pending.next_if(|it| *it < key).is_some() {}
                if pending.peek() != Some(&key) {
                    count += is_present(presence);
                }
            }
            Ok(count)
        })
    }

    /// Up to `limit` expiries that follow `after`, earliest first.
    pub fn expiries_after(&self, after: &Due, limit: usize) -> Result<Vec<Due>> {
        let start = Bound::Excluded(expiry_key(after.0, &after.1));
        let entries = self.expiries.range((start, Bound::Unbounded)).keys();
        let page = entries.take(limit).map(|entry| {
            let entry = self.check(entry)?;
            let (time, key) =
                self.check(entry.split_first_chunk().ok_or("a short expiry entry"))?;
            Ok((u32::from_be_bytes(*time), SortKey::from(key)))
        });
        let page = page.collect();
        drain_garbage();
        page
    }

    /// The updates are in order of key.
    pub fn apply(&self, updates: &[(&SortKey, &Transition)]) -> Result<()> {
        // In this order, a crash at any point leaves no expiry entry that replay would miss.
        if !self.expiries.is_empty() {
            self.read(|mut keys| {
                for (key, Transition { from, .. }) in updates {
                    if let Some(expiry) = from.map_or_else(|| keys.get(key), Ok)?.expiry() {
                        self.expiries.remove(expiry_key(expiry, key))?;
                    }
                }
                Ok(())
            })?;
        }
        let entries: Vec<_> = updates.iter().map(|(key, it)| (&key[..], it.to)).collect();
        self.check(self.runs.add(&entries))?;
        for (key, presence) in entries {
            if let Some(expiry) = presence.expiry() {
                self.check(self.expiries.insert(expiry_key(expiry, key), &[]))?;
            }
        }
        drain_garbage();
        Ok(())
    }

    /// Hands what it has buffered to the operating system.
    pub fn flush(&self) -> Result<()> {
        self.check(self.db.flush()).map(drop)
    }

    pub fn sync(&self) -> Result<()> {
        self.flush()?;
        for path in [self.folder.join("db"), self.folder.clone()] {
            std::fs::File::open(&path)
                .and_then(|file| file.sync_all())
                .at(&path)?;
        }
        Ok(())
    }

    /// Closes the tree, and waits until sled's own threads have let go of its files.
    pub fn close(self) -> Result<()> {
        let path = self.folder.join("db");
        drop(self);
        let file = std::fs::File::open(&path).at(&path)?;
        let started = Instant::now();
        while file.try_lock().is_err() {
            if started.elapsed() > RELEASE_TIMEOUT {
                return Err(failure(&path, "it is still in use"));
            }
            drain_garbage();
            std::thread::sleep(Duration::from_millis(1));
        }
        file.unlock().at(&path)
    }
}

pub(super) fn failure(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Storage(format!("{}: {cause}", path.display()))
}

/// A checksum of a closed tree's files. sled finds damage only when it reads the page, and may
/// then panic or quietly fall back to an older state, so it is not trusted to notice.
pub(super) fn fingerprint(folder: &Path) -> Result<u32> {
    use std::io::BufRead;

    let mut paths: Vec<_> = std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    let mut hasher = crc32fast::Hasher::new();
    for path in paths.iter().filter(|path| path.is_file()) {
        let mut reader =
            std::io::BufReader::with_capacity(256 << 10, std::fs::File::open(path).at(path)?);
        while let chunk @ [_, ..] = reader.fill_buf().at(path)? {
            hasher.update(chunk);
            let length = chunk.len();
            reader.consume(length);
        }
    }
    Ok(hasher.finalize())
}
