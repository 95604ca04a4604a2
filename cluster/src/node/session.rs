//! What a node's tasks share: the latest snapshot, the next report, and the way to other nodes.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::Mutex;
use taproom_store::sharing::{Lease, NodeId, Service, Transport};
use taproom_store::tasks::Health;
use taproom_store::{Error, Result};
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use crate::catalog::Snapshot;
use crate::databases::Databases;
use crate::map::{Report, has_same_stages};
use crate::postgres::Database;
use crate::transport::{Keys, Peers, Target};

/// Longer than a switchover of the database takes.
const REFRESH_PATIENCE: Duration = Duration::from_secs(6);

/// What the next renewal is to say.
#[derive(Clone, Default)]
pub(super) struct Outgoing {
    pub seen: u64,
    pub report: Arc<Report>,
}

pub struct Session {
    pub databases: Databases,
    pub lease: Arc<Lease>,
    pub lease_length: Duration,
    pub health: Health,
    pub runtime: Handle,
    pub peers: Peers,
    snapshots: watch::Sender<Arc<Snapshot>>,
    outgoing: Mutex<Outgoing>,
    /// How many refreshes have been asked for, and how many of those a renewal has answered.
    asked: AtomicU64,
    answered: watch::Sender<u64>,
    pub(super) renew_now: Notify,
    pub(super) renew_soon: Notify,
}

/// Snapshots.
impl Session {
    pub fn new(databases: Databases, keys: Keys, lease_length: Duration) -> Self {
        let empty = Snapshot::empty(&databases.home().identity.id);
        Self {
            databases,
            lease: Arc::default(),
            lease_length,
            health: Health::new("cluster"),
            runtime: Handle::current(),
            peers: Peers::new(keys, Handle::current()),
            snapshots: watch::Sender::new(empty.into()),
            outgoing: Mutex::default(),
            asked: 0.into(),
            answered: watch::Sender::new(0),
            renew_now: Notify::new(),
            renew_soon: Notify::new(),
        }
    }

    pub fn home(&self) -> &Arc<Database> {
        &self.databases.home().database
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshots.borrow().clone()
    }

    /// It changes with each renewal.
    pub fn watch(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.snapshots.subscribe()
    }

    pub fn this_node(&self) -> NodeId {
        self.snapshots.borrow().this_node
    }

    /// A snapshot that was taken after this call began.
    pub async fn refresh(&self) -> Result<Arc<Snapshot>> {
        let (ticket, mut answered) = (self.asked.fetch_add(1, SeqCst), self.answered.subscribe());
        self.renew_now.notify_one();
        match timeout(REFRESH_PATIENCE, answered.wait_for(|&it| it > ticket)).await {
            Ok(_) => Ok(self.snapshot()),
            Err(_) => Err(Error::Unavailable(
                "this node cannot reach the cluster's database".to_owned(),
            )),
        }
    }

    /// Waits for a snapshot that passes `test`. False if none came in time.
    pub async fn wait_for(&self, patience: Duration, test: impl Fn(&Snapshot) -> bool) -> bool {
        let mut snapshots = self.watch();
        (timeout(patience, snapshots.wait_for(|it| test(it))).await).is_ok()
    }

    /// Lists a failed task's problem, or takes it off the list. True if the task succeeded.
    pub fn note<T>(&self, task: &str, remedy: &str, outcome: &Result<T>) -> bool {
        match outcome {
            Ok(_) => self.health.resolve(task),
            Err(error) => self.health.report(task, error, remedy),
        }
        outcome.is_ok()
    }
}

/// The heartbeat's side.
impl Session {
    /// Sets what the next renewal says. A new stage or revision brings that forward, since another
    /// node may be waiting for it. A new position does not.
    pub(super) fn report(&self, seen: u64, report: Report) {
        let mut outgoing = self.outgoing.lock();
        if seen != outgoing.seen || !has_same_stages(&report, &outgoing.report) {
            self.renew_now.notify_one();
        }
        outgoing.seen = seen;
        if report != *outgoing.report {
            outgoing.report = report.into();
        }
    }

    /// What to say in a renewal, and the refreshes that it will answer.
    pub(super) fn begin_renewal(&self) -> (Outgoing, u64) {
        let asked = self.asked.load(SeqCst);
        (self.outgoing.lock().clone(), asked)
    }

    pub(super) fn publish(&self, snapshot: Arc<Snapshot>, asked: u64, until: Duration) {
        self.peers.keep_only(|node| snapshot.nodes.is_live(node));
        self.snapshots.send_replace(snapshot);
        // Only now, so that after an eviction the lease never holds for the node's old id.
        self.lease.extend_to(until);
        self.answered.send_replace(asked);
    }
}

/// Other nodes.
impl Session {
    pub fn other_nodes(&self) -> Vec<NodeId> {
        let snapshot = self.snapshot();
        let all = snapshot.current_members().map(|(id, _)| id);
        all.filter(|&id| id != snapshot.this_node).collect()
    }

    /// `bucket` is a UUID.
    pub fn converse(
        &self,
        node: NodeId,
        service: Service,
        bucket: Option<[u8; 16]>,
    ) -> Result<Box<dyn Transport>> {
        let snapshot = self.snapshot();
        let target = Target {
            caller: snapshot.this_node,
            node,
            service,
            bucket,
        };
        let member = (snapshot.map.members.get(&node)).filter(|_| snapshot.nodes.is_live(node));
        let gone = || Error::Unavailable(format!("node {node} has left the cluster"));
        Ok((self.peers).converse(target, &member.ok_or_else(gone)?.address))
    }

    /// Asks them to renew now. One that does not hear learns the same from its next renewal.
    pub fn wake_others(&self) {
        let snapshot = self.snapshot();
        for (node, member) in snapshot.current_members() {
            if node != snapshot.this_node {
                let target = Target {
                    caller: snapshot.this_node,
                    node,
                    service: Service::Cluster,
                    bucket: None,
                };
                self.peers.tell(target, &member.address);
            }
        }
    }
}
