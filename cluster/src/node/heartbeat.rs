//! Renews the lease of one run of a node, and evicts the nodes that no longer do.
//!
//! It has a thread and a connection to itself, so that a busy node keeps its lease.

use std::sync::Arc;
use std::time::Duration;

use taproom_store::sharing::{Lease, NodeId, pack};
use taproom_store::{Error, Result};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::session::Session;
use crate::catalog::Snapshot;
use crate::catalog::nodes::{self, Renewal};
use crate::map::{Report, has_same_stages};
use crate::postgres::{Connection, DbError};

const PERIOD: Duration = Duration::from_millis(500);
/// The period while requests wait for a newer map, and the pause after a failure.
const SHORT_PERIOD: Duration = Duration::from_millis(100);
/// The shortest period, however often a renewal is asked for.
const MIN_PERIOD: Duration = Duration::from_millis(4);
/// A node stops serving this long before others may evict it, since clocks differ in speed.
const MARGIN: Duration = Duration::from_secs(1);
const MAX_PATIENCE: Duration = Duration::from_secs(10);
const TASK: &str = "renewing the lease";

/// Why a heartbeat has ended. The lease is revoked by then.
#[derive(Clone, Debug)]
pub enum End {
    Evicted,
    /// The catalog cannot be trusted or read, and no retry would help.
    Halted(Error),
    Stopped,
}

/// Dropping it stops it.
pub struct Heartbeat {
    pub node: NodeId,
    stopping: CancellationToken,
    end: watch::Receiver<Option<End>>,
    _guard: DropGuard,
}

impl Heartbeat {
    /// Registers a new node. No copy may be serving, since this extends the lease.
    pub async fn start(session: &Arc<Session>) -> Result<Self> {
        let node = nodes::register(session.home(), session.lease_length).await?;
        session.databases.set_node(node);
        let (stopping, (ended, end)) = (CancellationToken::new(), watch::channel(None));
        let (session, stopped) = (session.clone(), stopping.clone());
        let failed = |error| Error::Storage(format!("cannot start the lease's thread: {error}"));
        let run = move || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let runtime = builder.enable_all().build();
            let renewing = stopped.run_until_cancelled(Renewer::new(&session, node).run());
            let end = match &runtime {
                Ok(runtime) => runtime.block_on(renewing).unwrap_or(End::Stopped),
                Err(error) => End::Halted(failed(error.to_string())),
            };
            session.lease.revoke();
            ended.send_replace(Some(end));
        };
        let thread = std::thread::Builder::new().name("lease".to_owned());
        thread.spawn(run).map_err(|it| failed(it.to_string()))?;
        Ok(Self {
            node,
            _guard: stopping.clone().drop_guard(),
            stopping,
            end,
        })
    }

    pub async fn ended(&self) -> End {
        let mut end = self.end.clone();
        let end = end.wait_for(Option::is_some).await.ok();
        let panicked = || End::Halted(Error::Storage("the lease's thread panicked".to_owned()));
        end.and_then(|it| it.clone()).unwrap_or_else(panicked)
    }

    pub async fn stop(&self) {
        self.stopping.cancel();
        self.ended().await;
    }
}

struct Renewer<'a> {
    session: &'a Session,
    node: NodeId,
    patience: Duration,
    /// The last report that was sent, and the last that is known to have been stored.
    sent: Arc<Report>,
    stored: Option<Arc<Report>>,
    report_number: u64,
}

/// Renewals on one connection, with no long gap. Times are on the lease's clock.
struct Streak {
    began: Duration,
    last: Duration,
}

impl<'a> Renewer<'a> {
    fn new(session: &'a Session, node: NodeId) -> Self {
        Self {
            session,
            node,
            patience: (session.lease_length / 2).min(MAX_PATIENCE),
            sent: Arc::default(),
            stored: None,
            report_number: 1,
        }
    }

    async fn run(mut self) -> End {
        loop {
            match self.renew_on_one_connection().await {
                Ok(end) => return end,
                Err(error) => {
                    let remedy = "Without a lease this node serves only replica reads and stale \
                                  queries. Check the first database, and the network to it.";
                    self.session.health.report(TASK, error, remedy);
                }
            }
            sleep(SHORT_PERIOD).await;
        }
    }

    async fn renew_on_one_connection(&mut self) -> Result<End, DbError> {
        let connection = self.session.home().connect().await?;
        let mut streak: Option<Streak> = None;
        loop {
            let began = Instant::now();
            let snapshot = match self.renew(&connection).await? {
                Ok(snapshot) => snapshot,
                Err(end) => return Ok(end),
            };
            let now = Lease::now();
            let unbroken = streak.filter(|it| now.saturating_sub(it.last) <= self.patience);
            let first = unbroken.map_or(now, |it| it.began);
            streak = Some(Streak {
                began: first,
                last: now,
            });
            let length = now.saturating_sub(first);
            self.evict(&connection, &snapshot, length).await?;
            let expiries = snapshot.late.iter().filter_map(|it| it.left);
            let next = expiries.map(|left| Instant::now() + left);
            self.pause(began, next.fold(began + PERIOD, Instant::min))
                .await;
        }
    }

    async fn renew(
        &mut self,
        connection: &Connection,
    ) -> Result<Result<Arc<Snapshot>, End>, DbError> {
        let session = self.session;
        let ((outgoing, asked), known) = (session.begin_renewal(), session.snapshot());
        let report = outgoing.report;
        if !Arc::ptr_eq(&report, &self.sent) {
            (self.sent, self.report_number) = (report.clone(), self.report_number + 1);
        }
        let is_stored = (self.stored.as_ref()).is_some_and(|it| Arc::ptr_eq(it, &report));
        let packed = (!is_stored).then(|| pack(&report));
        let renewal = Renewal {
            node: self.node,
            seen: outgoing.seen,
            report_number: self.report_number,
            report: packed.as_deref(),
        };
        let sent_at = Lease::now();
        let reply = nodes::renew(connection, &renewal, &known, self.patience).await?;
        session.health.resolve(TASK);
        let snapshot = match reply.map(|reply| known.after(self.node, &reply)) {
            None => return Ok(Err(End::Evicted)),
            Some(Err(error)) => return Ok(Err(End::Halted(error))),
            Some(Ok(snapshot)) => Arc::new(snapshot),
        };
        let until = sent_at + session.lease_length.saturating_sub(MARGIN);
        session.publish(snapshot.clone(), asked, until);
        let before = self.stored.replace(report.clone());
        if !is_stored && before.is_some_and(|before| !has_same_stages(&before, &report)) {
            session.wake_others();
        }
        Ok(Ok(snapshot))
    }

    /// A lease is judged only after a streak as long as it. By then its node has had the same
    /// chance to renew, and any lease that an earlier primary granted by another clock has ended.
    async fn evict(
        &self,
        connection: &Connection,
        snapshot: &Snapshot,
        streak: Duration,
    ) -> Result<(), DbError> {
        let late = snapshot.late.iter();
        for node in (late.filter(|it| it.left.is_none() && it.length <= streak)).map(|it| it.node) {
            if nodes::evict(connection, node, self.patience).await? {
                log::warn!("node {node} has been evicted, since it did not renew its lease");
                self.session.renew_now.notify_one();
            }
            // Its sessions may have locked its own row, or the catalog.
            let home = self.session.home().clone();
            (self.session.runtime).spawn(async move { home.terminate_backends_of(node).await });
        }
        Ok(())
    }

    async fn pause(&self, began: Instant, until: Instant) {
        let soon = async {
            self.session.renew_soon.notified().await;
            sleep_until(began + SHORT_PERIOD).await;
        };
        tokio::select! {
            () = self.session.renew_now.notified() => {}
            () = soon => {}
            () = sleep_until(until) => {}
        }
        if began.elapsed() < MIN_PERIOD {
            sleep_until(began + MIN_PERIOD).await;
        }
    }
}
