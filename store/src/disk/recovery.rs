//! Opening the log after a stop, and what a clean stop leaves to make that quick.
//!
//! A clean stop leaves a summary, which is believed only if the log's files have the same sizes,
//! and is removed before anything is written. Without it, the log is replayed, with the help of its
//! hints.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::keys::IndexSummary;
use super::log::{Descriptors, Hints, Log, LogSummary, Opening, salvage};
use crate::encoding::{seal, unseal};
use crate::engine::Context;
use crate::error::AtPath;
use crate::fs::{FileSystem, remove_folder, replace_file};
use crate::{Options, Result};

/// Changes with the encoding of [`CleanStop`], the key index's, or the encoding or meaning of the memo.
const SUMMARY_MAGIC: &[u8] = b"TAPSUM05";

/// The places in a partition's folder.
pub(super) struct Paths(pub PathBuf);

impl Paths {
    pub fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    fn keys(&self) -> PathBuf {
        self.0.join("keys")
    }

    pub fn sled(&self) -> PathBuf {
        self.keys().join("sled")
    }

    fn hints(&self) -> PathBuf {
        self.keys().join("hints")
    }

    fn locator(&self) -> PathBuf {
        self.keys().join("locator")
    }

    fn summary(&self) -> PathBuf {
        self.keys().join("summary")
    }
}

#[derive(Serialize, Deserialize)]
struct CleanStop {
    log: LogSummary,
    keys: Option<IndexSummary>,
    memo: Vec<u8>,
}

/// Leaves what the next start needs to be quick. The log must be synced.
pub(super) fn save_summary(
    files: &dyn FileSystem,
    paths: &Paths,
    log: &Log,
    keys: Option<IndexSummary>,
    memo: Vec<u8>,
) -> Result<()> {
    let log = LogSummary::of(&log.contents, &paths.locator())?;
    let bytes = seal(SUMMARY_MAGIC, &CleanStop { log, keys, memo });
    replace_file(files, &paths.summary(), &bytes).at(&paths.summary())
}

fn take_summary(files: &dyn FileSystem, paths: &Paths) -> Result<Option<CleanStop>> {
    let path = paths.summary();
    let Ok(bytes) = std::fs::read(&path) else {
        return Ok(None);
    };
    let removed = files.remove(&path);
    (removed.and_then(|()| files.sync_folder(&paths.keys()))).at(&path)?;
    Ok(unseal(SUMMARY_MAGIC, &bytes))
}

fn discard_derived(files: &dyn FileSystem, folder: &Path) -> Result<()> {
    let mut names = ["keys", "views"].iter();
    (names.try_for_each(|name| remove_folder(&folder.join(name))))
        .and_then(|()| files.sync_folder(folder))
        .at(folder)
}

pub(super) struct Recovered {
    pub log: Log,
    pub hints: Hints,
    pub has_recounted: bool,
    /// These two are there only after a clean stop.
    pub keys: Option<IndexSummary>,
    pub memo: Option<Vec<u8>>,
}

pub(super) fn recover(
    paths: &Paths,
    descriptors: &Arc<Descriptors>,
    options: &Options,
    context: &mut Context<'_>,
) -> Result<Recovered> {
    let (files, log_folder) = (&*options.files, paths.log());
    if options.skip_damaged {
        salvage(descriptors, &log_folder, &|| {
            (context.break_history)()?;
            discard_derived(files, &paths.0)
        })?;
    }
    let summary = take_summary(files, paths)?;
    let opening = Opening::begin(descriptors, &log_folder)?;
    let adopted = summary.and_then(|CleanStop { log, keys, memo }| {
        Some((opening.adopt(log, &paths.locator())?, keys, Some(memo)))
    });
    std::fs::remove_file(paths.locator()).ok();
    let hints = Hints::new(options.files.clone(), paths.hints());
    let mut has_recounted = false;
    let (contents, keys, memo) = if let Some(adopted) = adopted {
        adopted
    } else {
        let scanned = opening.scan(&hints, context.recount)?;
        if scanned.is_cut_short {
            discard_derived(files, &paths.0)?;
        }
        // The partition then reads the documents itself, and so learns which are damaged.
        has_recounted = !scanned.has_damage;
        (scanned.contents, None, None)
    };
    std::fs::create_dir_all(paths.keys()).at(&paths.keys())?;
    Ok(Recovered {
        log: opening.finish(contents, options.segment_bytes, context.health.clone()),
        hints,
        has_recounted,
        keys,
        memo,
    })
}
