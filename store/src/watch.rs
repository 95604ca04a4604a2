//! Tells async readers that a bucket has been written to.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

/// The least time between two turns of a [`Watcher`].
const SHORTEST_GAP: Duration = Duration::from_millis(1);

/// A count of events that can be waited for.
#[derive(Default)]
pub(crate) struct Signal {
    count: AtomicU64,
    raised: Notify,
}

impl Signal {
    pub fn raise(&self) {
        self.count.fetch_add(1, SeqCst);
        self.raised.notify_waiters();
    }

    pub fn count(&self) -> u64 {
        self.count.load(SeqCst)
    }

    pub async fn passed(&self, seen: u64) {
        let raised = self.raised.notified();
        if self.count() == seen {
            raised.await;
        }
    }
}

#[derive(Default)]
pub(crate) struct Signals {
    /// Writes on any node.
    pub anywhere: Signal,
    /// Writes on this node. Other nodes wait only for these, or nodes would wake each other for ever.
    pub here: Signal,
}

impl Signals {
    /// For a write on this node.
    pub fn raise(&self) {
        self.anywhere.raise();
        self.here.raise();
    }
}

/// Gives an async reader a turn after writes. It keeps no tombstone, and no writer waits for it.
pub struct Watcher {
    signals: Arc<Signals>,
    seen: u64,
    turn_began: Instant,
    gap: Duration,
    longest_gap: Duration,
    /// Keeps other nodes' signals coming.
    _relay: Option<Arc<dyn Any + Send + Sync>>,
}

impl Watcher {
    pub(crate) fn new(
        signals: Arc<Signals>,
        longest_gap: Duration,
        relay: Option<Arc<dyn Any + Send + Sync>>,
    ) -> Self {
        Self {
            seen: signals.anywhere.count(),
            signals,
            turn_began: Instant::now(),
            gap: SHORTEST_GAP,
            longest_gap,
            _relay: relay,
        }
    }

    /// Waits until something may have changed since the last turn began: a document, the
    /// collections, or whether the bucket is open.
    ///
    /// A lone write is reported at once. While writes come faster than turns, each turn comes later
    /// than the last, so that it covers more of them.
    pub async fn next_turn(&mut self) {
        // The reader rests for at least as long as its last turn took, up to the longest gap.
        let rested_at = self.turn_began + self.gap.max(2 * self.turn_began.elapsed());
        let rested_at = rested_at.min(Instant::now() + self.longest_gap);
        self.signals.anywhere.passed(self.seen).await;
        if Instant::now() < rested_at {
            sleep_until(rested_at).await;
        }
        let before = std::mem::replace(&mut self.seen, self.signals.anywhere.count());
        self.gap = match self.seen - before {
            ..=1 => SHORTEST_GAP,
            _ => self.longest_gap.min(2 * self.gap),
        };
        self.turn_began = Instant::now();
    }
}
