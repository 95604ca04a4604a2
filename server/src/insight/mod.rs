//! Watching the buckets: latencies, traces, big keys and alarms.

mod histogram;
mod recorder;
mod traces;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use recorder::{Operation, Recorder, Run, Stage, Subject, Timer};
use taproom_store::traffic::Guardrails;

/// What is watched across all buckets.
pub struct Insight {}

impl Insight {
    /// Reads the alarms kept in the data folder. Blocks.
    pub fn open(_data_dir: &Path) -> Self {
        Self {}
    }
}

/// What is watched in one bucket.
pub struct Watch {
    pub recorder: Recorder,
}

impl Watch {
    pub fn new(guardrails: &Guardrails) -> Self {
        let recorder = Recorder::default();
        recorder.configure(guardrails);
        Self { recorder }
    }
}

/// Starts the background work, which ends when the node shuts down.
pub fn start<Node>(_node: &Arc<Node>) {}

/// The time since the Unix epoch.
fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
