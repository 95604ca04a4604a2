//! Syncing and compacting index files on a thread of their own, so that neither holds up the
//! indexer, and with it every fresh query.

use std::sync::Arc;

use crossbeam_channel::Receiver;

use super::Writer;
use super::writer::Checkpoint;
use crate::Result;
use crate::context::Context;
use crate::pace::Pace;
use crate::script::Cancel;
use crate::tree::TreeError;

/// A checkpoint that has reached the disk.
pub struct Saved {
    pub checkpoint: Checkpoint,
    /// The same snapshot in a new file, if the old one was mostly garbage.
    pub compacted: Option<Writer>,
}

/// Starts saving. The channel gives, once, what was saved; any failure has been logged.
pub fn start(
    context: &Arc<Context>,
    checkpoints: Vec<Checkpoint>,
    cancel: &Cancel,
) -> Receiver<Vec<Saved>> {
    let (sender, receiver) = crossbeam_channel::bounded(1);
    let (shared, pace) = (Arc::clone(context), Pace::new(cancel.clone()));
    let work = move || {
        let mut saved = save(&shared, checkpoints);
        for saved in &mut saved {
            if saved.checkpoint.is_mostly_garbage {
                match saved.checkpoint.compact(&shared, &pace) {
                    Ok(compacted) => saved.compacted = Some(compacted),
                    Err(TreeError::Stopped) => {}
                    Err(error) => report(&shared, error),
                }
            }
        }
        let _ = sender.send(saved);
    };
    let thread = std::thread::Builder::new().name("index-saver".into());
    if let Err(error) = thread.spawn(work) {
        report(context, error);
    }
    receiver
}

/// Writes the new nodes of every index that has changed, which needs no sync.
pub fn prepare<'a>(
    context: &Context,
    writers: impl Iterator<Item = &'a mut Writer>,
) -> Vec<Checkpoint> {
    writers
        .filter(|writer| !writer.is_saved() && !writer.is_damaged())
        .filter_map(|writer| {
            writer
                .prepare()
                .map_err(|error| report(context, error))
                .ok()
        })
        .collect()
}

/// Makes checkpoints survive a restart, on this thread.
pub fn save(context: &Context, checkpoints: Vec<Checkpoint>) -> Vec<Saved> {
    let mut saved = Vec::new();
    let commit_all = || -> Result<()> {
        if !checkpoints.is_empty() {
            context.bucket.sync()?;
        }
        for checkpoint in checkpoints {
            checkpoint.commit().map_err(TreeError::Io)?;
            saved.push(Saved {
                checkpoint,
                compacted: None,
            });
        }
        Ok(())
    };
    if let Err(error) = commit_all() {
        report(context, error);
    }
    saved
}

fn report(context: &Context, error: impl std::fmt::Display) {
    let bucket = context.bucket.name();
    log::warn!("bucket {bucket:?}: cannot save an index: {error}");
}
