//! Bringing the log and the key index back into step at start-up.
//!
//! A clean stop leaves a summary, which is believed only if the log's files have the same
//! sizes and sled's the same checksum, and is removed before anything is written. Without it,
//! the log is checked from end to end and the counts are redone.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::keys::KeyIndex;
use super::log::{self as log_files, Log};
use super::{with_checksum, without_checksum};
use crate::error::AtPath;
use crate::fs::{FileSystem, remove_folder, replace_file};
use crate::{Error, Options, Result};

/// Changes with the encoding of [`Summary`] or of the memo.
const SUMMARY_MAGIC: &[u8] = b"TAPSUM01";

#[derive(Serialize, Deserialize)]
pub(super) struct Summary {
    pub log: log_files::Summary,
    pub keys_fingerprint: u32,
    pub memo: Vec<u8>,
}

fn summary_path(folder: &Path) -> PathBuf {
    folder.join("keys/summary")
}

impl Summary {
    pub fn save(&self, files: &dyn FileSystem, folder: &Path) -> Result<()> {
        let (path, keys) = (summary_path(folder), folder.join("keys"));
        let bytes = postcard::to_extend(self, SUMMARY_MAGIC.to_vec())
            .expect("writing to a vector cannot fail");
        std::fs::create_dir_all(&keys).at(&keys)?;
        replace_file(files, &path, &with_checksum(bytes)).at(&path)
    }

    fn take(files: &dyn FileSystem, folder: &Path) -> Result<Option<Self>> {
        let path = summary_path(folder);
        let Ok(bytes) = std::fs::read(&path) else {
            return Ok(None);
        };
        files
            .remove(&path)
            .and_then(|()| files.sync_folder(&folder.join("keys")))
            .at(&path)?;
        let content =
            without_checksum(&bytes).and_then(|content| content.strip_prefix(SUMMARY_MAGIC));
        Ok(content.and_then(|content| postcard::from_bytes(content).ok()))
    }
}

/// Opens the log, fills `index`, and returns the memo if the last stop was clean.
pub(super) fn recover(
    folder: &Path,
    index: &KeyIndex,
    options: &Options,
) -> Result<(Log, Option<Vec<u8>>)> {
    let (files, log_folder) = (&*options.files, folder.join("log"));
    let discard_derived = || {
        ["keys", "views"]
            .iter()
            .try_for_each(|name| remove_folder(&folder.join(name)))
            .at(folder)?;
        files.sync_folder(folder).at(folder)
    };
    if options.skip_damaged {
        log_files::salvage(files, &log_folder, &discard_derived)?;
    }
    let summary = Summary::take(files, folder)?;
    let log = Log::open(&log_folder, options)?;

    let mut is_index_intact = true;
    let mut memo = None;
    if let Some(summary) = summary {
        is_index_intact = index
            .fingerprint()
            .is_ok_and(|found| found == summary.keys_fingerprint);
        memo = log.adopt(summary.log).then_some(summary.memo);
    }
    if memo.is_none() && log.scan()? {
        discard_derived()?;
    }

    let must_count = memo.is_none();
    let resumed = if is_index_intact {
        // sled panics on some kinds of damage.
        catch_unwind(AssertUnwindSafe(|| {
            index.load(&(log.purge_seqno()..=log.seqno()))?;
            catch_up(&log, index, must_count)
        }))
        .unwrap_or_else(|_| Err(Error::Storage("the key index is unreadable".to_owned())))
    } else {
        Err(Error::Storage(
            "the key index has changed since the last stop".to_owned(),
        ))
    };
    match resumed {
        Ok(()) => {}
        Err(damage @ Error::Damaged { .. }) => return Err(damage),
        Err(reason) => {
            log::warn!("{}: {reason}; rebuilding it from the log", folder.display());
            index.clear(&index.pause());
            catch_up(&log, index, must_count)?;
        }
    }
    index.resume(log.seqno(), log.documents_after(0));
    Ok((log, memo))
}

fn catch_up(log: &Log, index: &KeyIndex, must_count: bool) -> Result<()> {
    log.replay(index.checkpoint_seqno(), |key, seqno, version| {
        index.replay(key, seqno, version);
        if index.is_over_limit() {
            // The log was synced when it was opened.
            index.checkpoint(|| Ok(()), &|| false)?;
        }
        Ok(())
    })?;
    if must_count {
        log.forget_live();
        index.visit_all(|key, version| log.mark_live(key, version))?;
    }
    Ok(())
}
