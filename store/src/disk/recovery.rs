//! Bringing the log and the key index back into step at start-up.
//!
//! A clean stop leaves a summary, which is believed only if the log's files have the same
//! sizes and sled's the same checksum, and is removed before anything is written. Without it,
//! the log is checked from end to end and the counts are redone.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::keys::{self, KeyIndex, Presence};
use super::log::{self as log_files, Log};
use super::{with_checksum, without_checksum};
use crate::error::AtPath;
use crate::fs::{FileSystem, remove_folder, replace_file};
use crate::{Error, Options, Result};

/// Changes with the encoding of [`Summary`], or the encoding or meaning of the memo.
const SUMMARY_MAGIC: &[u8] = b"TAPSUM02";

#[derive(Serialize, Deserialize)]
struct Summary {
    log: log_files::Summary,
    keys: keys::Summary,
    memo: Vec<u8>,
}

fn locator_path(folder: &Path) -> PathBuf {
    folder.join("keys/locator")
}

fn summary_path(folder: &Path) -> PathBuf {
    folder.join("keys/summary")
}

/// Leaves what the next start needs to be quick. The log must be synced.
pub(super) fn save_summary(
    files: &dyn FileSystem,
    folder: &Path,
    log: &Log,
    keys: keys::Summary,
    memo: Vec<u8>,
) -> Result<()> {
    let path = summary_path(folder);
    let summary = Summary {
        log: log.summarise(&locator_path(folder))?,
        keys,
        memo,
    };
    let bytes = postcard::to_extend(&summary, SUMMARY_MAGIC.to_vec())
        .expect("writing to a vector cannot fail");
    replace_file(files, &path, &with_checksum(bytes)).at(&path)
}

impl Summary {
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
    let mut log = Log::open(&log_folder, options)?;
    let (keys_summary, memo) = summary
        .and_then(|summary| {
            log.adopt(summary.log, &locator_path(folder))
                .then_some((summary.keys, summary.memo))
        })
        .unzip();
    std::fs::remove_file(locator_path(folder)).ok();
    if memo.is_none() && log.scan()? {
        discard_derived()?;
    }

    let keys_folder = folder.join("keys");
    std::fs::create_dir_all(&keys_folder).at(&keys_folder)?;
    // sled panics on some kinds of damage.
    let resumed = catch_unwind(AssertUnwindSafe(|| resume_index(&log, index, keys_summary)));
    match resumed.unwrap_or_else(|_| Err(Error::Storage("the key index is unreadable".to_owned())))
    {
        Ok(()) => {}
        Err(damage @ Error::Damaged { .. }) => return Err(damage),
        Err(reason) => {
            log::warn!("{}: {reason}; rebuilding it from the log", folder.display());
            index.clear(&index.pause());
            catch_up(&log, index)?;
        }
    }
    index.resume(log.seqno());
    Ok((log, memo))
}

fn resume_index(log: &Log, index: &KeyIndex, summary: Option<keys::Summary>) -> Result<()> {
    let usable = log.purge_seqno()..=log.seqno();
    if let Some(summary) = summary {
        return index.adopt(summary, &usable);
    }
    index.load(&usable)?;
    catch_up(log, index)?;
    if index.count()? != log.documents_after(0) {
        return Err(Error::Storage(
            "the key index disagrees with the log".to_owned(),
        ));
    }
    Ok(())
}

fn catch_up(log: &Log, index: &KeyIndex) -> Result<()> {
    log.replay(index.checkpoint_seqno(), |key, seqno, version| {
        index.replay(key, seqno, Presence::of(version));
        if index.is_over_limit() {
            // The log was synced when it was opened.
            index.checkpoint(|| Ok(()), &|| false)?;
        }
        Ok(())
    })
}
