//! Changes the catalog, and waits for the nodes to adopt the change.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use taproom_store::sharing::NodeId;
use taproom_store::{Error, Result, Settings};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::session::Session;
use crate::catalog::Snapshot;
use crate::catalog::rows::{self, Name};
use crate::map::{self, Map};

/// How long an edit of the map is tried again, while other nodes' edits keep coming first.
const MAP_PATIENCE: Duration = Duration::from_secs(20);
/// How long a node may take to adopt a change. New settings can make it read every document.
const ADOPTION_PATIENCE: Duration = Duration::from_mins(1);
const FIRST_POLL: Duration = Duration::from_millis(2);
const LONGEST_POLL: Duration = Duration::from_millis(200);

pub struct Editor {
    pub session: Arc<Session>,
    /// This node's edits of the map take turns, since all but one would fail.
    map_turn: Mutex<()>,
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the catalog's rows are plain data")
}

impl Editor {
    pub fn new(session: Arc<Session>) -> Self {
        let map_turn = Mutex::new(());
        Self { session, map_turn }
    }

    /// Gives the new revision, or `None` if the row is no longer at `old`.
    async fn save(&self, name: Name<'_>, old: u64, body: &[u8]) -> Result<Option<u64>> {
        let saved = rows::save(self.session.home(), name, old, body).await?;
        if saved.is_some() {
            self.session.wake_others();
        }
        Ok(saved)
    }

    /// Applies `change` to the latest map, again if another node was quicker. Gives a revision
    /// that has the change.
    pub async fn edit_map(
        &self,
        change: impl Fn(&mut Map, &Snapshot) -> Result<()>,
    ) -> Result<u64> {
        let (_turn, began) = (self.map_turn.lock().await, Instant::now());
        let mut snapshot = self.session.snapshot();
        while began.elapsed() < MAP_PATIENCE {
            let mut map = Map::clone(&snapshot.map);
            change(&mut map, &snapshot)?;
            if map == *snapshot.map {
                return Ok(snapshot.map_revision);
            }
            let saved = (self.save(Name::Map, snapshot.map_revision, &json(&map))).await?;
            let refreshed = self.session.refresh().await;
            match saved {
                Some(revision) => return Ok(revision),
                None => snapshot = refreshed?,
            }
        }
        let reason = "the cluster's map keeps changing; retry shortly";
        Err(Error::Unavailable(reason.to_owned()))
    }

    /// Takes the map towards its goal whenever the nodes' reports allow. Never returns.
    pub async fn keep_planning(&self) {
        let (mut snapshots, mut settled) = (self.session.watch(), None::<Arc<Snapshot>>);
        while snapshots.changed().await.is_ok() {
            let now = self.session.snapshot();
            let is_same = |it: &Arc<Snapshot>| it.revision == now.revision && it.nodes == now.nodes;
            if settled.as_ref().is_some_and(is_same) {
                continue;
            }
            let advanced = self.edit_map(|map, snapshot| {
                map::advance(map, &snapshot.nodes);
                Ok(())
            });
            let (advanced, task) = (advanced.await, "moving partitions");
            let remedy = "It is tried again. Check the first database.";
            settled = self.session.note(task, remedy, &advanced).then_some(now);
        }
    }

    /// False if the entry is no longer at revision `old`; the snapshot then has the newer one.
    pub async fn save_entry(&self, name: &str, old: u64, body: &[u8]) -> Result<bool> {
        match self.save(Name::Entry(name), old, body).await? {
            Some(revision) => self.acknowledge(revision).await.map(|()| true),
            None => self.session.refresh().await.map(|_| false),
        }
    }

    /// The first settings of a bucket that the map has as a draft.
    pub async fn save_draft(&self, uuid: &str, settings: &Settings) -> Result<()> {
        (self.save(Name::Bucket(uuid), 0, &json(settings)).await).map(drop)
    }

    /// False if the catalog no longer has `old`; this node has then adopted what it has.
    pub async fn save_settings(&self, uuid: &str, old: &Settings, new: &Settings) -> Result<bool> {
        let snapshot = self.session.snapshot();
        if let Some(saved) = (snapshot.settings.get(uuid)).filter(|it| *it.settings == *old)
            && let Some(revision) =
                (self.save(Name::Bucket(uuid), saved.revision, &json(new))).await?
        {
            return self.acknowledge(revision).await.map(|()| true);
        }
        self.catch_up().await.map(|()| false)
    }

    /// Waits until this node has adopted all that the catalog has now.
    pub async fn catch_up(&self) -> Result<()> {
        let revision = self.session.refresh().await?.revision;
        let has_adopted = |it: &Snapshot| !laggards(it, revision).any(|node| node == it.this_node);
        if self.session.wait_for(ADOPTION_PATIENCE, has_adopted).await {
            return Ok(());
        }
        let reason = "this node has not adopted the cluster's latest settings; see its log";
        Err(Error::Unavailable(reason.to_owned()))
    }

    /// Waits until every node has adopted a revision, or has been evicted. One whose lease has
    /// merely run out may yet renew it, and would serve with the old settings.
    pub async fn acknowledge(&self, revision: u64) -> Result<()> {
        let unsure = |why| Error::OutcomeUnknown(format!("the change is saved, but {why}"));
        let deadline = Instant::now() + 2 * self.session.lease_length + ADOPTION_PATIENCE;
        let mut pause = FIRST_POLL;
        loop {
            let snapshot = (self.session.refresh().await).map_err(|it| unsure(it.to_string()))?;
            let Some(node) = laggards(&snapshot, revision).next() else {
                return Ok(());
            };
            if Instant::now() >= deadline {
                return Err(unsure(format!("node {node} has not adopted it yet")));
            }
            sleep(pause).await;
            pause = (pause * 3 / 2).min(LONGEST_POLL);
        }
    }
}

fn laggards(snapshot: &Snapshot, revision: u64) -> impl Iterator<Item = NodeId> {
    let nodes = snapshot.nodes.0.iter();
    nodes.filter_map(move |(&id, it)| (it.seen < revision).then_some(id))
}
