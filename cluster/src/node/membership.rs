//! Joins the map, joins again under a new id after an eviction, and leaves.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::Mutex;
use taproom_store::{Error, Result};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::copies::Copies;
use super::editor::Editor;
use super::heartbeat::{End, Heartbeat};
use super::session::Session;
use crate::catalog::{Snapshot, nodes};
use crate::config::Address;
use crate::map::{self, Map, Member};

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// An SDK fails the requests that it has under way to a node that leaves the map. So a node stays
/// listed this long after its last partition has gone.
const LINGER: Duration = Duration::from_millis(500);
/// For leaving the map, and again for ending the lease. If those fail, the others only have to wait
/// for the lease to run out.
const PARTING_PATIENCE: Duration = Duration::from_secs(2);
const TASK: &str = "joining the cluster";

pub struct Membership {
    editor: Arc<Editor>,
    address: Address,
    heartbeat: Mutex<Arc<Heartbeat>>,
    is_leaving: AtomicBool,
}

/// Joining.
impl Membership {
    /// Takes a lease and reads the catalog.
    pub async fn register(editor: Arc<Editor>, address: Address) -> Result<Self> {
        let heartbeat = Heartbeat::start(&editor.session).await?;
        tokio::select! {
            read = editor.session.refresh() => read?,
            End::Halted(error) = heartbeat.ended() => return Err(error),
        };
        Ok(Self {
            editor,
            address,
            heartbeat: Arc::new(heartbeat).into(),
            is_leaving: false.into(),
        })
    }

    fn session(&self) -> &Arc<Session> {
        &self.editor.session
    }

    fn heartbeat(&self) -> Arc<Heartbeat> {
        self.heartbeat.lock().clone()
    }

    /// Keeps this node in the map. `joined` is sent the first success or refusal.
    pub async fn stay(&self, copies: &Copies, joined: oneshot::Sender<Result<()>>) {
        let (session, mut joined) = (self.session(), Some(joined));
        loop {
            let heartbeat = self.heartbeat();
            let end = tokio::select! {
                end = heartbeat.ended() => end,
                () = self.join(copies, &mut joined) => heartbeat.ended().await,
            };
            session.lease.revoke();
            // The lease will be extended for the new id, and must cover nothing of the old one's.
            copies.close_all(heartbeat.node).await;
            match end {
                End::Stopped => return,
                End::Halted(error) => {
                    let remedy = "This node serves nothing until it is restarted.";
                    session.health.report("reading the catalog", &error, remedy);
                    joined.map(|it| it.send(Err(error)));
                    return;
                }
                End::Evicted => {
                    let node = heartbeat.node;
                    log::warn!("this node was evicted as node {node}, and joins as a new one");
                    *self.heartbeat.lock() = self.register_again().await.into();
                }
            }
        }
    }

    async fn register_again(&self) -> Heartbeat {
        loop {
            match Heartbeat::start(self.session()).await {
                Ok(heartbeat) => return heartbeat,
                Err(error) => (self.session().health).report(TASK, error, "It is tried again."),
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn join(&self, copies: &Copies, joined: &mut Option<oneshot::Sender<Result<()>>>) {
        loop {
            let outcome = self.try_to_join(copies).await;
            if !outcome.as_ref().is_err_and(Error::is_passing)
                && let Some(joined) = joined.take()
            {
                self.session().health.resolve(TASK);
                joined.send(outcome).ok();
                return;
            }
            if self.session().note(TASK, "It is tried again.", &outcome) {
                return;
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn try_to_join(&self, copies: &Copies) -> Result<()> {
        let session = self.session();
        // Changes that were made while it had no lease did not wait for it.
        self.editor.catch_up().await?;
        // Members with another collation may be dead, and then this node is the one to evict them.
        let fits = |it: &Snapshot| self.check_collation(it).is_ok();
        session.wait_for(2 * session.lease_length, fits).await;
        let member = Member {
            address: self.address.clone(),
            is_leaving: false,
            databases: session.databases.ids(),
            folders: copies.folders(),
        };
        let joined = self.editor.edit_map(|map, snapshot| {
            if !self.is_leaving.load(SeqCst) {
                self.check_collation(snapshot)?;
                check_databases(map, &member.databases)?;
                map::join(map, snapshot.this_node, member.clone());
                map::advance(map, &snapshot.nodes);
            }
            Ok(())
        });
        joined.await?;
        self.editor.catch_up().await
    }

    fn check_collation(&self, snapshot: &Snapshot) -> Result<()> {
        let ours = &self.address.collation;
        let other = (snapshot.members()).find(|(_, it)| it.address.collation != *ours);
        other.map_or(Ok(()), |(node, Member { address, .. })| {
            Err(Error::Storage(format!(
                "node {node} (Taproom {}) sorts views by collation {}, and this one by {ours}; \
                 stop every node before starting this release",
                address.version, address.collation
            )))
        })
    }
}

fn check_databases(map: &Map, given: &[String]) -> Result<()> {
    if given.starts_with(&map.databases) {
        return Ok(());
    }
    Err(Error::Storage(format!(
        "the cluster keeps its partitions in {} databases; give --cluster for each of them, in \
         the order that the other nodes have",
        map.databases.len()
    )))
}

/// Leaving.
impl Membership {
    /// Hands its partitions over and leaves the map. It keeps those that no node takes in time.
    pub async fn leave(&self, patience: Duration) {
        self.is_leaving.store(true, SeqCst);
        if timeout(patience, self.hand_over()).await.is_err() {
            log::warn!("not every partition was handed over in {patience:?}");
        }
        let snapshot = self.session().snapshot();
        if owns_any(&snapshot) || !self.can_hand_over(&snapshot) {
            return;
        }
        sleep(LINGER).await;
        let unlist = self.editor.edit_map(|map, snapshot| {
            if !owns_any(snapshot) {
                map::remove(map, |node| node == snapshot.this_node);
            }
            Ok(())
        });
        let announce = async { self.editor.acknowledge(unlist.await?).await };
        timeout(PARTING_PATIENCE, announce).await.ok();
    }

    async fn hand_over(&self) {
        let session = self.session();
        loop {
            let (snapshot, began) = (session.snapshot(), Instant::now());
            let node = snapshot.this_node;
            if !session.lease.holds() {
                return;
            }
            if snapshot.map.is_staying(node) {
                let marked = self.editor.edit_map(|map, _| {
                    map::mark_leaving(map, node);
                    Ok(())
                });
                if marked.await.is_err() {
                    tokio::time::sleep_until(began + RETRY_PAUSE).await;
                }
            } else if owns_any(&snapshot) && self.can_hand_over(&snapshot) {
                let is_newer = |it: &Snapshot| it.revision != snapshot.revision;
                session.wait_for(RETRY_PAUSE, is_newer).await;
            } else {
                return;
            }
        }
    }

    fn can_hand_over(&self, snapshot: &Snapshot) -> bool {
        self.session().lease.holds()
            && snapshot.map.members.contains_key(&snapshot.this_node)
            && (snapshot.map.staying()).any(|it| snapshot.nodes.is_live(it))
    }

    /// Ends the lease, so that others need not wait for it to run out.
    pub async fn retire(&self) {
        let (session, heartbeat) = (self.session(), self.heartbeat());
        heartbeat.stop().await;
        let retired = nodes::retire(session.home(), heartbeat.node);
        if let Ok(Ok(())) = timeout(PARTING_PATIENCE, retired).await {
            session.wake_others();
        }
    }
}

fn owns_any(snapshot: &Snapshot) -> bool {
    (snapshot.map.slots()).any(|slot| slot.owner == Some(snapshot.this_node))
}
