//! Decides how hard to compact, from the writes that arrive and the space that is left.
//!
//! Its task also keeps the hints in step with the segments.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::keys::KeyIndex;
use super::log::{Effort, Hints, Log, TombstonePolicy, compact};
use crate::engine::Retention;
use crate::space::{Space, SpaceMeter};
use crate::tasks::Next;
use crate::{Cas, Clock, Result, Seqno};

const TICK: Duration = Duration::from_secs(1);
/// A log that grows by less than this in a tick is quiet.
const QUIET_BYTES: u64 = 256 << 10;

pub(super) struct Compactor {
    pub log: Arc<Log>,
    pub index: Arc<KeyIndex>,
    pub space: Arc<SpaceMeter>,
    pub clock: Arc<dyn Clock>,
    pub retention: Box<dyn Fn() -> Retention + Send + Sync>,
    pub hints: Hints,
    pub type_field: Box<dyn Fn() -> String + Send + Sync>,
    pub counts: Counts,
}

#[derive(Default)]
pub(super) struct Counts {
    pub steps: AtomicU64,
    pub appended_bytes: AtomicU64,
    /// `appended_bytes` when a step last reclaimed nothing.
    fruitless_at: AtomicU64,
}

impl Compactor {
    /// The steps of the background task.
    pub fn steps(self: Arc<Self>) -> impl FnMut() -> Result<Next> {
        let (mut tick, mut bytes_at_tick, mut effort) = (Instant::now(), 0, Effort::Light);
        move || {
            if tick.elapsed() >= TICK {
                let bytes = self.counts.appended_bytes.load(Relaxed);
                let is_quiet = bytes - bytes_at_tick < QUIET_BYTES;
                effort = if is_quiet {
                    Effort::Thorough
                } else {
                    Effort::Light
                };
                (tick, bytes_at_tick) = (Instant::now(), bytes);
            }
            Ok(if self.update_hints() | self.step(effort)? {
                Next::Again
            } else {
                Next::After(TICK)
            })
        }
    }

    /// False if nothing was worth doing.
    pub fn step(&self, effort: Effort) -> Result<bool> {
        let (space, retention) = (self.space.level(), (self.retention)());
        let (effort, young_after) = if space == Space::Ample {
            let time = self.clock.now().saturating_sub(retention.lifetime);
            let has_lifetime = !retention.lifetime.is_zero();
            (effort, has_lifetime.then_some(Cas(time.as_nanos() as u64)))
        } else {
            (Effort::Urgent, None)
        };
        // A reader that is left behind starts over, which is better than a full disk.
        let reader = (space < Space::Critical).then_some(retention.needed_after);
        let policy = TombstonePolicy {
            needed_after: (self.index.needs_tombstones_after()).min(reader.unwrap_or(Seqno::END)),
            young_after: young_after.unwrap_or(Cas(u64::MAX)),
        };
        let Counts {
            steps,
            appended_bytes,
            fruitless_at,
        } = &self.counts;
        let bytes_before = appended_bytes.load(Relaxed);
        let outcome = compact(&self.log, effort, policy);
        if matches!(outcome, Ok(true)) {
            steps.fetch_add(1, Relaxed);
        } else {
            fruitless_at.store(bytes_before, Relaxed);
        }
        outcome
    }

    /// False if nothing more is due. A failure must not hold compaction up, and costs only time.
    pub fn update_hints(&self) -> bool {
        let stepped = self.hints.step(&self.log, (self.type_field)(), &self.space);
        let warn = |error: &_| log::warn!("a start after a crash will take longer: {error}");
        stepped.inspect_err(warn).unwrap_or(false)
    }

    /// Whether enough has been deleted, since it last found nothing, for waiting to be of use.
    pub fn may_free_space(&self) -> bool {
        let fruitless_at = self.counts.fruitless_at.load(Relaxed);
        self.counts.appended_bytes.load(Relaxed) > fruitless_at + QUIET_BYTES
    }
}
