//! The index of one view in one partition, as queries see it. Nothing here waits, unless it says so.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use taproom_store::Partition;
use tokio::sync::Notify;

use super::shared_map::SharedMap;
use super::signal::Signal;
use super::snapshot::{Identity, Snapshot};
use crate::feed::{self, Position};
use crate::keys::KeyFunction;
use crate::{Error, Result};

/// Why an index is not being kept current.
#[derive(Debug, Clone)]
pub enum Fault {
    /// The map function was given up on. Saving the design document again gives it another try.
    Halted(String),
    /// The last update failed, and will be retried.
    Stalled(String),
}

pub struct Index {
    pub identity: Identity,
    pub map: SharedMap,
    /// In a SQL++ index, the native function that stands in for the map function.
    pub(super) keys: Option<Arc<dyn KeyFunction>>,
    snapshot: ArcSwapOption<Snapshot>,
    fault: Mutex<Option<Fault>>,
    /// How many documents the round in progress has mapped.
    pub(super) mapped: AtomicU64,
    is_retired: AtomicBool,
    /// Wakes queries after any change to `snapshot`, `fault` or `is_retired`.
    changed: Notify,
    /// The signal of the runner that the view belongs to.
    runner: ArcSwapOption<Signal>,
}

impl Index {
    pub fn new(identity: Identity, map: SharedMap) -> Self {
        Self {
            identity,
            map,
            keys: None,
            snapshot: ArcSwapOption::empty(),
            fault: Mutex::new(None),
            mapped: AtomicU64::new(0),
            is_retired: AtomicBool::new(false),
            changed: Notify::new(),
            runner: ArcSwapOption::empty(),
        }
    }

    pub fn with_keys(identity: Identity, keys: Arc<dyn KeyFunction>) -> Self {
        Self {
            keys: Some(keys),
            ..Self::new(identity, SharedMap::default())
        }
    }

    /// The latest snapshot, if there is a sound one.
    pub fn snapshot(&self) -> Option<Arc<Snapshot>> {
        let snapshot = self.snapshot.load_full()?;
        if snapshot.file().is_damaged() {
            self.hurry();
            return None;
        }
        Some(snapshot)
    }

    /// The latest snapshot, if it includes every write up to `position`. With none, any will do.
    pub fn snapshot_at(&self, position: Option<&Position>) -> Option<Arc<Snapshot>> {
        self.snapshot()
            .filter(|found| position.is_none_or(|position| found.position.covers(position)))
    }

    /// Waits for [`Self::snapshot_at`] to give a snapshot. `None` if the time runs out.
    pub async fn wait_for_snapshot(
        &self,
        position: Option<&Position>,
        timeout: Duration,
    ) -> Result<Option<Arc<Snapshot>>> {
        let wait = async {
            let mut has_asked = false;
            loop {
                let changed = self.changed.notified();
                if let Some(snapshot) = self.snapshot_at(position) {
                    return Ok(snapshot);
                }
                match self.fault() {
                    _ if self.is_retired() => {
                        return Err(Error::Unavailable("the view is being closed".into()));
                    }
                    Some(Fault::Halted(reason)) => return Err(Error::Failed(reason)),
                    Some(Fault::Stalled(reason)) if has_asked => {
                        return Err(Error::Unavailable(reason));
                    }
                    _ => self.hurry(),
                }
                has_asked = true;
                changed.await;
            }
        };
        tokio::time::timeout(timeout, wait).await.ok().transpose()
    }

    /// Asks the indexer to catch up now, without resting first.
    pub fn hurry(&self) {
        if let Some(runner) = &*self.runner.load() {
            runner.hurry();
        }
    }

    /// Says that a query which allows for lag has read it, so that it is kept close behind.
    pub fn note_stale_read(&self) {
        if let Some(runner) = &*self.runner.load() {
            runner.note_read();
        }
    }

    /// About how many documents have yet to be indexed: zero only if the index is current or halted.
    pub fn pending_docs(&self, partition: &Partition) -> u64 {
        let snapshot = self.snapshot();
        let position = snapshot.as_ref().map(|snapshot| &snapshot.position);
        if self.is_halted() || position.is_some_and(|position| position.is_latest(partition)) {
            return 0;
        }
        feed::documents_after(partition, self.identity.collection, position)
            .saturating_sub(self.mapped.load(Ordering::Relaxed))
            .max(1)
    }

    pub fn fault(&self) -> Option<Fault> {
        self.fault.lock().clone()
    }

    pub fn is_halted(&self) -> bool {
        matches!(*self.fault.lock(), Some(Fault::Halted(_)))
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Ordering::Acquire)
    }

    /// Tells waiting queries that this index will never catch up.
    pub fn retire(&self) {
        self.is_retired.store(true, Ordering::Release);
        self.changed.notify_waiters();
    }

    pub(super) fn publish(&self, snapshot: Option<Arc<Snapshot>>, fault: Option<Fault>) {
        *self.fault.lock() = fault;
        self.snapshot.store(snapshot);
        self.changed.notify_waiters();
    }

    /// If `old` is published, puts `new` in its place. It must have the same rows.
    pub(super) fn replace(&self, old: &Arc<Snapshot>, new: &Arc<Snapshot>) {
        self.snapshot.compare_and_swap(old, Some(Arc::clone(new)));
    }

    pub(super) fn belongs_to(&self, runner: &Arc<Signal>) -> bool {
        (self.runner.load().as_ref()).is_some_and(|own| Arc::ptr_eq(own, runner))
    }

    /// Only the present runner may call this, between rounds.
    pub(super) fn hand_to(&self, runner: &Arc<Signal>) {
        self.runner.store(Some(Arc::clone(runner)));
    }
}
