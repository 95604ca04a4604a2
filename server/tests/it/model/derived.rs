//! Power loss for sled's files, the hints and the view indexes, which are written past the simulated disk.
//!
//! Their syncs cannot be seen, so any sector, length or name that has changed since an earlier
//! copy may be lost, synced or not. That covers what a real disk can do, and more.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use fastrand::Rng;

use super::disk::SECTOR_BYTES;
use super::rig::Rig;

/// The files as they were at one moment.
#[derive(Default)]
pub struct DerivedFiles(BTreeMap<PathBuf, Vec<u8>>);

impl DerivedFiles {
    pub fn copy(rig: &Rig) -> Self {
        let folders = ["keys/sled", "keys/hints", "views"];
        let folders = folders.map(|name| std::fs::read_dir(rig.path(name)));
        let entries = folders.into_iter().flatten().flatten().flatten();
        let files = entries.filter_map(|entry| {
            let path = entry.path();
            std::fs::read(&path).ok().map(|bytes| (path, bytes))
        });
        Self(files.collect())
    }

    /// Undoes a random part of what has changed since this copy. The rig must be stopped.
    pub fn tear(&self, rig: &Rig, random: &mut Rng) {
        let now = Self::copy(rig);
        // A few lost sectors are harder to notice than many.
        let lost_percent = [2, 10, 50, 100][random.usize(..4)];
        let mut survives = || random.u8(..100) >= lost_percent;
        let paths: BTreeSet<_> = self.0.keys().chain(now.0.keys()).collect();
        for path in paths {
            let (old, new) = (self.0.get(path), now.0.get(path));
            let Some(named) = (if survives() { new } else { old }) else {
                std::fs::remove_file(path).ok();
                continue;
            };
            let mut bytes = old.cloned().unwrap_or_default();
            bytes.resize(named.len(), 0);
            let written = new.into_iter().flat_map(|new| new.chunks(SECTOR_BYTES));
            for (sector, written) in bytes.chunks_mut(SECTOR_BYTES).zip(written) {
                if survives() {
                    let shared = sector.len().min(written.len());
                    sector[..shared].copy_from_slice(&written[..shared]);
                }
            }
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, bytes).unwrap();
        }
    }
}
