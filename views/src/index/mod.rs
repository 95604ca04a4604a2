//! The index of one view, as queries and its indexer share it.
//!
//! Only the indexer thread of the design document writes. It publishes a [`Snapshot`] each time it
//! reaches a position in the bucket's change feed; a query takes the latest and keeps it to the
//! end, so it sees every document exactly once whatever is written meanwhile.

mod indexer;
mod reading;
mod round;
mod saver;
mod update;
mod writer;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

pub use indexer::{Indexer, Signal};
pub use reading::Reading;
pub use writer::Writer;

use crate::context::Context;
use crate::definition::Definition;
use crate::script::{Cancel, MapFunction, ScriptError, ScriptHost};
use crate::tree::Tree;
use crate::{Error, Result};

/// Saves indexes whose indexer has stopped, so that the next start need not catch up.
pub fn save(context: &Context, mut writers: Vec<Writer>) {
    saver::save(context, saver::prepare(context, writers.iter_mut()));
}

/// All that decides which rows an index holds. A file is reused only if its identity matches.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub design: String,
    pub view: String,
    map: String,
    force_boa: bool,
}

impl Identity {
    pub fn new(design: &str, view: &Definition) -> Self {
        Self {
            design: design.to_owned(),
            view: view.name.clone(),
            map: view.map.clone(),
            force_boa: view.force_boa,
        }
    }
}

/// A view as it stood at one position in the change feed.
#[derive(Clone)]
pub struct Snapshot {
    pub position: u64,
    /// The position at which `rows` last changed, or a later one.
    pub rows_changed_at: u64,
    /// See [`crate::row`].
    pub rows: Tree,
    /// From a document's id to the keys it emitted, so that its rows can be retracted.
    pub emitted: Tree,
    /// From a document's id to the reason why the map function gave it no rows.
    pub failures: Tree,
}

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
    function: OnceLock<MapFunction>,
    snapshot: ArcSwapOption<Snapshot>,
    fault: Mutex<Option<Fault>>,
    /// How many documents the update in progress has mapped.
    mapped: AtomicU64,
    is_retired: AtomicBool,
    /// Wakes queries after any change to `snapshot`, `fault` or `is_retired`.
    changed: Notify,
    signal: Signal,
}

impl Index {
    pub fn new(
        identity: Identity,
        function: Option<MapFunction>,
        snapshot: Option<Arc<Snapshot>>,
        signal: Signal,
    ) -> Self {
        Self {
            identity,
            function: function.map(OnceLock::from).unwrap_or_default(),
            snapshot: ArcSwapOption::new(snapshot),
            fault: Mutex::new(None),
            mapped: AtomicU64::new(0),
            is_retired: AtomicBool::new(false),
            changed: Notify::new(),
            signal,
        }
    }

    /// The map function, compiled at its first use so that a quiet server starts no worker.
    pub fn function(
        &self,
        scripts: &ScriptHost,
        cancel: &Cancel,
    ) -> Result<&MapFunction, ScriptError> {
        if let Some(function) = self.function.get() {
            return Ok(function);
        }
        let Identity { map, force_boa, .. } = &self.identity;
        let function = MapFunction::compile(scripts, map, *force_boa, cancel)?;
        Ok(self.function.get_or_init(|| function))
    }

    /// The latest snapshot, if there is a sound one.
    pub fn snapshot(&self) -> Option<Arc<Snapshot>> {
        let snapshot = self.snapshot.load_full()?;
        if snapshot.rows.file.is_damaged() {
            self.hurry();
            return None;
        }
        Some(snapshot)
    }

    /// A snapshot that includes every write up to `position`, or `None` if the time runs out.
    pub async fn snapshot_at(
        &self,
        position: u64,
        patience: Duration,
    ) -> Result<Option<Arc<Snapshot>>> {
        let wait = async {
            let mut has_asked = false;
            loop {
                let changed = self.changed.notified();
                if let Some(snapshot) = self.snapshot().filter(|found| found.position >= position) {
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
        tokio::time::timeout(patience, wait).await.ok().transpose()
    }

    /// Asks the indexer to catch up now rather than at its leisure.
    pub fn hurry(&self) {
        self.signal.hurry();
    }

    /// About how many documents have yet to be indexed: zero only if the index is current or halted.
    pub fn pending_docs(&self, context: &Context) -> u64 {
        let position = self.snapshot().map(|snapshot| snapshot.position);
        if self.is_halted() || position.is_some_and(|at| at >= context.bucket.seqno()) {
            return 0;
        }
        let pending = context.bucket.documents_after(position.unwrap_or(0));
        pending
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

    fn publish(&self, snapshot: Option<Arc<Snapshot>>, fault: Option<Fault>) {
        *self.fault.lock() = fault;
        self.snapshot.store(snapshot);
        self.changed.notify_waiters();
    }
}
