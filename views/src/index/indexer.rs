//! The thread that keeps the indexes of one design document current.
//!
//! It works in rounds. A round pins the change feed, reads it once for all the views, maps the
//! documents in batches, and applies each view's edits in one sorted pass. The more changes a round
//! has, the less each costs, so after a round the thread rests and lets changes gather, unless a
//! query is waiting. With nothing to do it sleeps without a timer.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Select, Sender};
use parking_lot::Mutex;
use taproom_store::Follower;

use super::reading::Reading;
use super::update::Update;
use super::{Fault, Index, Writer};
use crate::context::Context;
use crate::pace::Pace;
use crate::script::Cancel;
use crate::tree::TreeError;
use crate::{Error, Result};

/// A rest is this many times as long as the round before it, within these bounds.
const REST_FACTOR: u32 = 4;
const REST_MIN: Duration = Duration::from_millis(50);
const REST_MAX: Duration = Duration::from_secs(5);

/// How long an index may go unsaved. A crash costs only the time to index these changes again.
const CHECKPOINT_DELAY: Duration = Duration::from_secs(5);

/// The memory in which a round sorts the edits of all its views. It is outside the quota.
const SORT_BYTES: usize = 8 << 20;

/// Ends the indexer's rest.
#[derive(Clone)]
pub struct Signal(Sender<()>, Receiver<()>);

impl Signal {
    pub fn new() -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        Self(sender, receiver)
    }

    /// Never waits: one unread signal is as good as many.
    pub fn hurry(&self) {
        let _ = self.0.try_send(());
    }
}

/// A handle on the thread. Dropping it stops the thread without saving.
pub struct Indexer {
    cancel: Cancel,
    signal: Signal,
    thread: Mutex<Option<JoinHandle<Vec<Writer>>>>,
}

impl Indexer {
    /// Starts indexing. An index without a writer is built from nothing.
    pub fn start(
        context: &Arc<Context>,
        indexes: Vec<(Arc<Index>, Option<Writer>)>,
        signal: Signal,
    ) -> io::Result<Self> {
        let slots = indexes
            .into_iter()
            .map(|(index, writer)| Slot { index, writer });
        let slots: Vec<_> = slots.collect();
        let oldest = slots.iter().map(|slot| slot.position().unwrap_or(0)).min();
        let (wake, woken) = crossbeam_channel::bounded(1);
        let position = oldest.unwrap_or_else(|| context.bucket.seqno());
        let cancel = Cancel::default();
        let worker = Worker {
            follower: context
                .bucket
                .follow(position, move || wake.try_send(()).unwrap_or(())),
            context: Arc::clone(context),
            slots,
            woken,
            hurried: signal.1.clone(),
            cancel: cancel.clone(),
        };
        let thread = std::thread::Builder::new().name("indexer".into());
        let thread = Mutex::new(Some(thread.spawn(|| worker.run())?));
        Ok(Self {
            cancel,
            signal,
            thread,
        })
    }

    /// Abandons any round in progress, waits for the thread, and gives back the files.
    pub fn stop(&self) -> Vec<Writer> {
        self.cancel.cancel();
        self.signal.hurry();
        let thread = self.thread.lock().take();
        thread
            .and_then(|thread| thread.join().ok())
            .unwrap_or_default()
    }
}

impl Drop for Indexer {
    fn drop(&mut self) {
        self.cancel.cancel();
        self.signal.hurry();
    }
}

struct Worker {
    context: Arc<Context>,
    /// The indexes that have not been halted.
    slots: Vec<Slot>,
    follower: Follower,
    /// Signalled by the store after writes, and when it wants memory back.
    woken: Receiver<()>,
    hurried: Receiver<()>,
    cancel: Cancel,
}

struct Slot {
    index: Arc<Index>,
    writer: Option<Writer>,
}

impl Worker {
    fn run(mut self) -> Vec<Writer> {
        let (mut rest_ends, mut checkpoint_due) = (Instant::now(), None);
        while !self.cancel.is_cancelled() && !self.context.bucket.is_closed() {
            let started = Instant::now();
            let is_hurried = self.hurried.try_recv().is_ok();
            if (is_hurried || started >= rest_ends) && self.is_behind() {
                self.round();
                let rest = started.elapsed() * REST_FACTOR;
                let is_stalled = self.slots.iter().any(|slot| slot.index.fault().is_some());
                let shortest = if is_stalled { REST_MAX } else { REST_MIN };
                rest_ends = Instant::now() + rest.clamp(shortest, REST_MAX);
            }
            if checkpoint_due.take_if(|due| started >= *due).is_some() {
                self.checkpoint();
            }
            if self.writers().any(|writer| !writer.is_saved()) {
                checkpoint_due.get_or_insert(started + CHECKPOINT_DELAY);
            } else if self.slots.iter().all(|slot| slot.writer.is_some()) {
                let oldest = self.slots.iter().filter_map(Slot::position).min();
                self.follower
                    .advance(oldest.unwrap_or(self.context.bucket.seqno()));
            }
            self.sleep(rest_ends, checkpoint_due);
        }
        self.slots
            .into_iter()
            .filter_map(|slot| slot.writer)
            .collect()
    }

    fn writers(&mut self) -> impl Iterator<Item = &mut Writer> {
        self.slots
            .iter_mut()
            .filter_map(|slot| slot.writer.as_mut())
    }

    fn is_behind(&self) -> bool {
        let seqno = Some(self.context.bucket.seqno());
        self.slots.iter().any(|slot| slot.position() < seqno)
    }

    fn sleep(&self, rest_ends: Instant, checkpoint_due: Option<Instant>) {
        let _ = self.woken.try_recv();
        self.context.trim();
        if self.cancel.is_cancelled() {
            return;
        }
        let mut signals = Select::new();
        signals.recv(&self.hurried);
        // While the thread rests, writes leave it alone.
        let deadline = if self.is_behind() {
            Some(checkpoint_due.map_or(rest_ends, |due| due.min(rest_ends)))
        } else {
            signals.recv(&self.woken);
            checkpoint_due
        };
        match deadline {
            Some(deadline) => drop(signals.ready_deadline(deadline)),
            None => drop(signals.ready()),
        }
    }

    fn round(&mut self) {
        let pace = Pace::new(self.cancel.clone());
        let slots = self.slots.iter_mut();
        let (built, unbuilt) = slots.partition(|slot| slot.position().is_some());
        // Apart, so that a new view does not make the others read the whole bucket.
        for group in [built, unbuilt] {
            update(&self.context, group, &pace);
        }
        self.slots.retain(|slot| !slot.index.is_halted());
    }

    fn checkpoint(&mut self) {
        let (context, pace) = (Arc::clone(&self.context), Pace::new(self.cancel.clone()));
        let outcome = Writer::checkpoint_all(&context, self.writers()).and_then(|()| {
            self.writers()
                .filter(|writer| !writer.is_damaged() && writer.is_mostly_garbage())
                .try_for_each(|writer| Ok(writer.compact(&context, &pace)?))
        });
        if let Err(error) = outcome
            && !self.cancel.is_cancelled()
        {
            log::warn!(
                "bucket {:?}: cannot save an index: {error}",
                context.bucket.name()
            );
        }
        // The rows are the same, but these snapshots let go of the unwritten nodes and old files.
        for slot in &self.slots {
            slot.publish(slot.index.fault());
        }
    }
}

impl Slot {
    /// `None` if the index has to be built from nothing.
    fn position(&self) -> Option<u64> {
        let writer = self.writer.as_ref().filter(|writer| !writer.is_damaged())?;
        Some(writer.snapshot.position)
    }

    fn publish(&self, fault: Option<Fault>) {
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
fn update(context: &Context, group: Vec<&mut Slot>, pace: &Pace) {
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
