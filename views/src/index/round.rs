//! One round of indexing: from a pinned change feed to published snapshots.
//!
//! A view that fails drops out of the round, and the others carry on.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::reading::Reading;
use super::update::Update;
use super::{Fault, Index, Writer};
use crate::context::Context;
use crate::pace::Pace;
use crate::tree::TreeError;
use crate::{Error, Result};

/// The memory in which a round sorts the edits of all its views. It is outside the quota.
const SORT_BYTES: usize = 8 << 20;

/// An index, and its file if it has one.
pub struct Slot {
    pub index: Arc<Index>,
    pub writer: Option<Writer>,
}

impl Slot {
    /// `None` if the index has to be built from nothing.
    pub fn position(&self) -> Option<u64> {
        let writer = self.writer.as_ref().filter(|writer| !writer.is_damaged())?;
        Some(writer.snapshot.position)
    }

    pub fn publish(&self, fault: Option<Fault>) {
        let snapshot = self
            .writer
            .as_ref()
            .map(|writer| Arc::clone(&writer.snapshot));
        self.index.publish(snapshot, fault);
    }

    fn discard(&mut self) {
        if let Some(writer) = self.writer.take() {
            writer.remove();
        }
    }

    /// Tells queries how an update ended.
    fn settle(&mut self, context: &Context, pace: &Pace, outcome: Result<()>) {
        self.index.mapped.store(0, Ordering::Relaxed);
        let (bucket, identity) = (context.bucket.name(), &self.index.identity);
        let name = || format!("view {:?} of {:?}", identity.view, identity.design);
        match outcome {
            Ok(()) => {
                let is_failing =
                    |index: &Index| index.snapshot().is_some_and(|it| it.failures.len() > 0);
                let had_failures = is_failing(&self.index);
                self.publish(None);
                if !had_failures && is_failing(&self.index) {
                    log::warn!(
                        "bucket {bucket:?}: {} fails on some documents; _info lists them",
                        name()
                    );
                }
            }
            Err(_) if pace.cancel.is_cancelled() => {}
            Err(_) if self.writer.as_ref().is_some_and(Writer::is_damaged) => self.index.hurry(),
            Err(Error::Failed(cause) | Error::InvalidDesign(cause)) => {
                let reason = format!(
                    "{} has stopped: {cause}; fix its map function and save the design document",
                    name()
                );
                log::error!("bucket {bucket:?}: {reason}");
                self.discard();
                self.publish(Some(Fault::Halted(reason)));
            }
            Err(cause) => {
                let reason = format!("{} cannot be updated: {cause}", name());
                if self.index.fault().is_none() {
                    log::warn!("bucket {bucket:?}: {reason}");
                }
                self.publish(Some(Fault::Stalled(reason)));
            }
        }
    }
}

/// Brings a group of indexes to the present. Those that are ahead of the others see some changes
/// again, which does no harm.
pub fn update(context: &Context, group: Vec<&mut Slot>, pace: &Pace) {
    let Some(oldest) = group.iter().map(|slot| slot.position()).min() else {
        return;
    };
    if oldest >= Some(context.bucket.seqno()) {
        return;
    }
    let mut changes = context.bucket.changes(oldest.unwrap_or(0));
    let (position, starts_over) = (changes.position(), changes.starts_over());
    let budget_bytes = SORT_BYTES / group.len();
    let mut jobs = Vec::new();
    for slot in group {
        if starts_over {
            slot.discard();
        }
        let writer = slot.writer.take();
        match writer.map_or_else(|| Writer::create(context, &slot.index.identity), Ok) {
            Ok(writer) => {
                let update = Update::new(context, pace, &writer.snapshot, budget_bytes);
                jobs.push((slot, writer, Ok(update)));
            }
            Err(error) => slot.settle(context, pace, Err(TreeError::Io(error).into())),
        }
    }

    let mut reading = Reading::default();
    while jobs.iter().any(|(_, _, update)| update.is_ok()) {
        let has_more = reading.refill(&mut changes, pace);
        let batch = reading.batch();
        for (slot, _, job) in &mut jobs {
            if let Ok(update) = job
                && let Err(error) =
                    (has_more.clone()).and_then(|_| reading.feed(update, &slot.index, &batch))
            {
                *job = Err(error);
            }
        }
        if !matches!(has_more, Ok(true)) {
            break;
        }
    }
    drop((reading, changes));

    for (slot, mut writer, update) in jobs {
        let outcome = update.and_then(|update| Ok(update.apply(&mut writer, position)?));
        slot.writer = Some(writer);
        if starts_over && outcome.is_err() {
            slot.discard();
        }
        slot.settle(context, pace, outcome);
    }
}
