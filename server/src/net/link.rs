//! The state of one connection that its protocol, its stream and the watchdog share.
//!
//! Only the connection's own task writes the phase and the byte count, so plain loads and stores
//! do: a request costs no locked instruction here.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Duration;

use tokio::time::timeout;

use super::budget::{Budget, BudgetFull, Holdings, Lease, Requester};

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

impl Phase {
    pub(super) fn of_stamp(stamp: u64) -> Self {
        PHASES[(stamp % PHASE_COUNT) as usize]
    }
}

/// A cheap handle to one connection's addresses, phase and share of the in-flight budget.
#[derive(Clone)]
pub struct Link(Arc<State>);

struct State {
    peer: SocketAddr,
    local: SocketAddr,
    budget: Arc<Budget>,
    /// The count of phase changes times [`PHASE_COUNT`], plus the phase. The count tells two
    /// visits to one phase apart.
    phase_stamp: AtomicU64,
    moved_bytes: AtomicU64,
    write_blocked: AtomicBool,
    draining: AtomicBool,
    /// The `phase_stamp` of the last idle spell in which the watchdog asked for the buffers.
    idle_stamp: AtomicU64,
    tenant: AtomicUsize,
    holdings: Arc<Holdings>,
    task: OnceLock<Waker>,
}

impl Link {
    pub(super) fn new(peer: SocketAddr, local: SocketAddr, budget: Arc<Budget>) -> Self {
        Self(Arc::new(State {
            peer,
            local,
            budget,
            phase_stamp: AtomicU64::new(Phase::Head as u64),
            moved_bytes: AtomicU64::new(0),
            write_blocked: AtomicBool::new(false),
            draining: AtomicBool::new(false),
            idle_stamp: AtomicU64::new(u64::MAX),
            tenant: AtomicUsize::new(0),
            holdings: Arc::default(),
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
        let changes = self.phase_stamp() / PHASE_COUNT + 1;
        let phase_stamp = changes * PHASE_COUNT + phase as u64;
        self.0.phase_stamp.store(phase_stamp, Relaxed);
    }

    /// Whether the server is stopping: finish what has begun, and take no more.
    pub fn is_draining(&self) -> bool {
        self.0.draining.load(Relaxed)
    }

    /// Says for whom the connection works, so that the budget can take tenants in turn: the user
    /// and the bucket, each known by its address.
    pub fn set_tenant<U, B>(&self, user: Option<&Arc<U>>, bucket: Option<&Arc<B>>) {
        let user = user.map_or(0, |user| Arc::as_ptr(user).addr());
        let bucket = bucket.map_or(0, |bucket| Arc::as_ptr(bucket).addr());
        let tenant = user ^ bucket.rotate_left(usize::BITS / 2);
        self.0.tenant.store(tenant, Relaxed);
    }

    /// Reserves `bytes` of the in-flight budget, if that needs no wait.
    pub fn try_reserve(&self, requester: Requester, bytes: usize) -> Option<Lease> {
        (self.0.budget).try_reserve(&self.0.holdings, requester, bytes)
    }

    /// Reserves `bytes` of the in-flight budget, or gives up after `patience`. Slow clients that
    /// hold it are closed meanwhile.
    pub async fn reserve(
        &self,
        requester: Requester,
        bytes: usize,
        patience: Duration,
    ) -> Result<Lease, BudgetFull> {
        if let Some(lease) = self.try_reserve(requester, bytes) {
            return Ok(lease);
        }
        let tenant = self.0.tenant.load(Relaxed);
        let lease = (self.0.budget).reserve(&self.0.holdings, requester, tenant, bytes);
        // Boxed to keep the timer out of every request's future.
        let reserved = Box::pin(timeout(patience, lease)).await;
        reserved.map_err(|_| BudgetFull)
    }

    /// Whether the connection has been idle for so long that it should free its buffers. The
    /// watchdog wakes its task to ask, once in each idle spell.
    #[inline]
    pub fn should_free_buffers(&self) -> bool {
        self.0.idle_stamp.load(Relaxed) == self.phase_stamp()
    }

    pub(super) fn ask_to_free_buffers(&self, phase_stamp: u64) {
        if self.0.idle_stamp.swap(phase_stamp, Relaxed) != phase_stamp {
            self.wake();
        }
    }

    pub(super) fn phase_stamp(&self) -> u64 {
        self.0.phase_stamp.load(Relaxed)
    }

    pub fn phase(&self) -> Phase {
        Phase::of_stamp(self.phase_stamp())
    }

    pub(super) fn moved_bytes(&self) -> u64 {
        self.0.moved_bytes.load(Relaxed)
    }

    pub(super) fn count_moved(&self, bytes: usize) {
        let total = self.moved_bytes() + bytes as u64;
        self.0.moved_bytes.store(total, Relaxed);
    }

    /// Whether the client has yet to take some of what was written.
    pub fn is_write_blocked(&self) -> bool {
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
        self.wake();
    }

    fn wake(&self) {
        if let Some(task) = self.0.task.get() {
            task.wake_by_ref();
        }
    }
}
