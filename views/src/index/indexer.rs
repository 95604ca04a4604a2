//! The thread that keeps the indexes of one design document current.
//!
//! It works in rounds. A round pins the change feed, reads it once for all the views, maps the
//! documents in batches, and applies each view's edits in one sorted pass. The more changes a round
//! has, the less each costs, so after a round the thread rests and lets changes gather, unless a
//! query is waiting. With nothing to do it sleeps without a timer.

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Select, Sender, TryRecvError};
use parking_lot::Mutex;
use taproom_store::Follower;
use taproom_store::pace::at_lower_priority;

use super::round::{self, Slot};
use super::saver::{self, Saved};
use super::{Index, Writer};
use crate::context::Context;
use crate::pace::Pace;
use crate::script::Cancel;

/// A rest is this many times as long as the round before it, within these bounds.
const REST_FACTOR: u32 = 4;
const REST_MIN: Duration = Duration::from_millis(50);
const REST_MAX: Duration = Duration::from_secs(5);

/// How long an index may go unsaved. A crash costs only the time to index these changes again.
const CHECKPOINT_DELAY: Duration = Duration::from_secs(5);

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
            saving: None,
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
    /// Gives the outcome of the checkpoint that is under way.
    saving: Option<Receiver<Vec<Saved>>>,
    cancel: Cancel,
}

impl Worker {
    fn run(mut self) -> Vec<Writer> {
        let (mut rest_ends, mut checkpoint_due) = (Instant::now(), None);
        while !self.cancel.is_cancelled() && !self.context.bucket.is_closed() {
            let has_moved = match self.saving.as_ref().map(Receiver::try_recv) {
                None | Some(Err(TryRecvError::Empty)) => false,
                Some(saved) => self.finish_saving(saved.unwrap_or_default()),
            };
            let started = Instant::now();
            let is_hurried = self.hurried.try_recv().is_ok();
            if (is_hurried || has_moved || started >= rest_ends) && self.is_behind() {
                self.round();
                let rest = started.elapsed() * REST_FACTOR;
                let is_stalled = self.slots.iter().any(|slot| slot.index.fault().is_some());
                let shortest = if is_stalled { REST_MAX } else { REST_MIN };
                rest_ends = Instant::now() + rest.clamp(shortest, REST_MAX);
            }
            let is_due = checkpoint_due.take_if(|due| started >= *due).is_some();
            if is_due {
                let (context, cancel) = (Arc::clone(&self.context), self.cancel.clone());
                let checkpoints = saver::prepare(&context, self.writers());
                self.saving = Some(saver::start(&context, checkpoints, &cancel));
            }
            if is_due || has_moved {
                // The rows are the same, but these snapshots let go of held nodes and old files.
                for slot in &self.slots {
                    slot.publish(slot.index.fault());
                }
            }
            if self.saving.is_none() && self.writers().any(|writer| !writer.is_saved()) {
                checkpoint_due.get_or_insert(started + CHECKPOINT_DELAY);
            }
            self.release_deletions();
            self.sleep(rest_ends, checkpoint_due);
        }
        if let Some(saving) = self.saving.take() {
            self.finish_saving(saving.recv().unwrap_or_default());
        }
        let slots = self.slots.into_iter();
        slots.filter_map(|slot| slot.writer).collect()
    }

    /// Gives true if an index has moved to a compacted file. That file lacks what was written while
    /// it was being made, so a round must follow before it is published.
    fn finish_saving(&mut self, saved: Vec<Saved>) -> bool {
        self.saving = None;
        let mut has_moved = false;
        for Saved {
            checkpoint,
            compacted,
        } in saved
        {
            let owner = self
                .writers()
                .find_map(|writer| writer.confirm(&checkpoint).then_some(writer));
            if let Some(mut spare) = compacted {
                if let Some(owner) = owner {
                    std::mem::swap(owner, &mut spare);
                    has_moved = true;
                }
                spare.remove();
            }
        }
        has_moved
    }

    /// Lets the store drop the deletions that no index would need after a crash.
    fn release_deletions(&self) {
        let saved_position = |slot: &Slot| slot.writer.as_ref()?.saved_position;
        let oldest = self.slots.iter().map(saved_position).min();
        if let Some(position) = oldest.unwrap_or(Some(self.context.bucket.seqno())) {
            self.follower.advance(position);
        }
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
        if let Some(saving) = &self.saving {
            signals.recv(saving);
        }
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
        let (context, pace) = (&*self.context, Pace::new(self.cancel.clone()));
        let slots = self.slots.iter_mut();
        let (built, unbuilt): (_, Vec<_>) = slots.partition(|slot| slot.position().is_some());
        round::update(context, built, &pace);
        // Apart, so that a new view does not make the others read the whole bucket.
        if !unbuilt.is_empty() {
            at_lower_priority("index-builder", || round::update(context, unbuilt, &pace));
        }
        self.slots.retain(|slot| !slot.index.is_halted());
    }
}
