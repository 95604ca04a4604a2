//! The state of one connection that its protocol, its stream and the watchdog share.
//!
//! Only the connection's own task writes the phase and the byte count, so plain loads and stores
//! do: a request costs no locked instruction here.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Duration;

use tokio::time::timeout;

use super::budget::{Asker, Budget, Holdings, Lease};

/// What a connection is doing, which decides how long it may take.
///
/// In any phase, a client that takes none of its reply is closed after the stall timeout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Between requests, for up to the idle timeout. The first byte to arrive moves it to `Head`.
    /// When the server stops, a read in this phase reports the end of the stream.
    Idle,
    /// As `Idle`, but for as long as the client likes.
    Parked,
    /// Receiving the start of a request, all of which must come within the header timeout.
    Head,
    /// Receiving a body, which may take long but must not stall.
    Body,
    /// The server's turn, with no limit.
    Working,
}

const PHASES: [Phase; 5] = [
    Phase::Idle,
    Phase::Parked,
    Phase::Head,
    Phase::Body,
    Phase::Working,
];
const PHASE_COUNT: u64 = PHASES.len() as u64;

/// A cheap handle to one connection's addresses, phase and share of the in-flight budget.
#[derive(Clone)]
pub struct Link(Arc<State>);

struct State {
    peer: SocketAddr,
    local: SocketAddr,
    budget: Arc<Budget>,
    /// The phase, above a count of phase changes that tells two visits to one phase apart.
    turn: AtomicU64,
    moved_bytes: AtomicU64,
    write_blocked: AtomicBool,
    draining: AtomicBool,
    holdings: Holdings,
    task: OnceLock<Waker>,
}

impl Link {
    pub(super) fn new(peer: SocketAddr, local: SocketAddr, budget: Arc<Budget>) -> Self {
        Self(Arc::new(State {
            peer,
            local,
            budget,
            turn: AtomicU64::new(Phase::Head as u64),
            moved_bytes: AtomicU64::new(0),
            write_blocked: AtomicBool::new(false),
            draining: AtomicBool::new(false),
            holdings: Holdings::default(),
            task: OnceLock::new(),
        }))
    }

    /// The client's address.
    pub fn peer(&self) -> SocketAddr {
        self.0.peer
    }

    /// The address on which the client reached the server.
    pub fn local(&self) -> SocketAddr {
        self.0.local
    }

    /// Says what the connection does next, and restarts that phase's timeout.
    pub fn enter(&self, phase: Phase) {
        let changes = self.turn() / PHASE_COUNT + 1;
        let turn = changes * PHASE_COUNT + phase as u64;
        self.0.turn.store(turn, Relaxed);
    }

    /// Whether the server is stopping: finish what has begun, and take no more.
    pub fn is_draining(&self) -> bool {
        self.0.draining.load(Relaxed)
    }

    /// Reserves `bytes` of the in-flight budget, if that needs no wait.
    pub fn try_reserve(&self, bytes: usize) -> Option<Lease> {
        self.0.budget.try_reserve(self, Asker::Connection, bytes)
    }

    /// Reserves `bytes` of the in-flight budget, or gives up after `patience`. Slow clients that
    /// hold it are closed meanwhile.
    pub async fn reserve_within(&self, bytes: usize, patience: Duration) -> Option<Lease> {
        if let Some(lease) = self.try_reserve(bytes) {
            return Some(lease);
        }
        let lease = self.0.budget.reserve(self, Asker::Connection, bytes);
        // Boxed to keep the timer out of every request's future.
        Box::pin(timeout(patience, lease)).await.ok()
    }

    /// As [`Link::try_reserve`], for one of several tasks that work for this connection at once.
    pub fn try_reserve_for_job(&self, bytes: usize) -> Option<Lease> {
        self.0.budget.try_reserve(self, Asker::Job, bytes)
    }

    /// As [`Link::reserve_within`], for such a task. It waits for the connection's other leases too.
    pub async fn reserve_for_job(&self, bytes: usize, patience: Duration) -> Option<Lease> {
        let lease = self.0.budget.reserve(self, Asker::Job, bytes);
        timeout(patience, lease).await.ok()
    }

    pub(super) fn turn(&self) -> u64 {
        self.0.turn.load(Relaxed)
    }

    pub(super) fn phase(&self) -> Phase {
        PHASES[(self.turn() % PHASE_COUNT) as usize]
    }

    pub(super) fn moved_bytes(&self) -> u64 {
        self.0.moved_bytes.load(Relaxed)
    }

    pub(super) fn count_moved(&self, bytes: usize) {
        let total = self.moved_bytes() + bytes as u64;
        self.0.moved_bytes.store(total, Relaxed);
    }

    pub(super) fn is_write_blocked(&self) -> bool {
        self.0.write_blocked.load(Relaxed)
    }

    pub(super) fn set_write_blocked(&self, blocked: bool) {
        self.0.write_blocked.store(blocked, Relaxed);
    }

    pub(super) fn holdings(&self) -> &Holdings {
        &self.0.holdings
    }

    pub(super) fn set_task(&self, task: &Waker) {
        self.0.task.get_or_init(|| task.clone());
    }

    /// Wakes the connection's task, so that an idle read notices.
    pub(super) fn start_draining(&self) {
        self.0.draining.store(true, Relaxed);
        if let Some(task) = self.0.task.get() {
            task.wake_by_ref();
        }
    }
}
