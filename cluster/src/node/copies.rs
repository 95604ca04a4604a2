//! This node's copies: starts, orders and closes them as the map says, and deletes their folders.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use taproom_store::sharing::NodeId;
use taproom_store::tasks::Health;
use taproom_store::{Bucket, Partition, PartitionId};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::orders::{Instruction, Situation};
use super::session::Session;
use crate::catalog::Snapshot;
use crate::host::Host;
use crate::log::{CopyEvents, Progress, Replica};
use crate::map::{CopyReport, Report, Stage};

/// How many partitions one node moves to another database at a time.
const MAX_MOVING: usize = 2;

pub struct Copies {
    session: Arc<Session>,
    events: Arc<Events>,
    state: Mutex<State>,
}

struct Events {
    host: Arc<dyn Host>,
    changed: Notify,
}

impl CopyEvents for Events {
    fn opened(&self, bucket: &Bucket, copy: &Arc<Partition>) {
        self.host.copy_opened(bucket, copy);
    }

    fn closing(&self, bucket: &Bucket, id: PartitionId) {
        self.host.copy_closing(bucket, id);
    }

    fn progressed(&self) {
        self.changed.notify_one();
    }
}

#[derive(Default)]
struct State {
    /// By UUID.
    buckets: BTreeMap<String, Held>,
    /// The revision of the catalog that the buckets have.
    adopted: u64,
    /// The last run of this node that has ended. What the map gives to that one, or to an earlier
    /// one, is ignored.
    ended: Option<NodeId>,
}

struct Held {
    bucket: Arc<Bucket>,
    partitions: Vec<Local>,
}

/// What this node has of one partition.
enum Local {
    Closed {
        may_have_folder: bool,
    },
    Open(Running),
    /// Nothing else may touch the folder until `done`.
    Closing {
        done: CancellationToken,
        keeps_folder: bool,
    },
}

struct Running {
    replica: Replica,
    instruction: Instruction,
    problem: Option<String>,
}

/// What one pass over the copies has found.
#[derive(Default)]
pub struct Round {
    pub adopted: u64,
    pub report: Report,
    /// Some copy waits for its views, and nothing will say when they are built.
    pub is_building: bool,
    moving: usize,
}

fn task_name(bucket: &Bucket, id: PartitionId) -> String {
    format!("keeping partition {id} of bucket {}", bucket.name())
}

/// Which buckets there are.
impl Copies {
    pub fn new(session: Arc<Session>, host: Arc<dyn Host>) -> Self {
        let changed = Notify::new();
        Self {
            session,
            events: Events { host, changed }.into(),
            state: Mutex::default(),
        }
    }

    pub(super) fn add_bucket(&self, bucket: Arc<Bucket>) {
        let unknown = |_| Local::Closed {
            may_have_folder: true,
        };
        let partitions = (0..bucket.partition_count()).map(unknown).collect();
        let uuid = bucket.uuid().to_owned();
        (self.state.lock().buckets).insert(uuid, Held { bucket, partitions });
        self.events.progressed();
    }

    /// Closes its copies, and deletes their folders.
    pub(super) async fn remove_bucket(&self, uuid: &str) {
        let held = self.state.lock().buckets.remove(uuid);
        wait_for_all(held.map_or_else(Vec::new, |mut it| self.close_bucket(&mut it, false))).await;
    }

    pub(super) fn set_adopted(&self, revision: u64) {
        self.state.lock().adopted = revision;
        self.events.progressed();
    }

    /// Closes every copy and keeps its folder. None opens until the node has a later id.
    pub async fn close_all(&self, node: NodeId) {
        let closing = {
            let mut state = self.state.lock();
            state.ended = Some(node);
            let buckets = state.buckets.values_mut();
            buckets.flat_map(|it| self.close_bucket(it, true)).collect()
        };
        wait_for_all(closing).await;
    }

    /// For each bucket, a bit for each partition that has a folder here.
    pub(super) fn folders(&self) -> BTreeMap<String, u64> {
        let state = self.state.lock();
        let of_bucket = |(uuid, Held { bucket, .. }): (&String, &Held)| {
            let (shared, ids) = (bucket.shared()?, 0..bucket.partition_count() as u8);
            let kept = ids.filter(|&id| shared.has_folder(PartitionId(id)));
            let bits = kept.fold(0, |bits, id| bits | 1 << id);
            (bits != 0).then(|| (uuid.clone(), bits))
        };
        state.buckets.iter().filter_map(of_bucket).collect()
    }
}

/// Following the map.
impl Copies {
    /// Resolves when another round is due, whatever the map does.
    pub(super) async fn changed(&self) {
        self.events.changed.notified().await;
    }

    /// Brings every copy in line with the latest snapshot, which it gives too. Never waits.
    pub(super) fn reconcile(&self) -> (Arc<Snapshot>, Round) {
        let mut state = self.state.lock();
        // Read under the lock, it is no older than what has been adopted.
        let snapshot = self.session.snapshot();
        let all = state.buckets.values().flat_map(|it| &it.partitions);
        let moving = all.filter(|it| matches!(it, Local::Open(it) if it.instruction.is_moving()));
        let mut round = Round {
            adopted: state.adopted,
            moving: moving.count(),
            ..Round::default()
        };
        if state.ended < Some(snapshot.this_node) {
            for (uuid, held) in &mut state.buckets {
                self.reconcile_bucket(&snapshot, uuid, held, &mut round);
            }
        }
        (snapshot, round)
    }

    fn reconcile_bucket(
        &self,
        snapshot: &Snapshot,
        uuid: &str,
        held: &mut Held,
        round: &mut Round,
    ) {
        let slots = snapshot.map.buckets.get(uuid).into_iter().flatten();
        let mut reports = BTreeMap::new();
        for ((id, slot), local) in (0..).map(PartitionId).zip(slots).zip(&mut held.partitions) {
            let situation = Situation {
                snapshot,
                bucket: uuid,
                id,
                slot,
            };
            self.open_or_close(&held.bucket, situation, local);
            if let Local::Open(running) = local {
                reports.insert(id, self.direct(&held.bucket, situation, running, round));
            }
        }
        if !reports.is_empty() {
            round.report.insert(uuid.to_owned(), reports);
        }
    }

    fn open_or_close(&self, bucket: &Arc<Bucket>, situation: Situation<'_>, local: &mut Local) {
        let Situation {
            snapshot, id, slot, ..
        } = situation;
        if let Local::Closing { done, keeps_folder } = local
            && done.is_cancelled()
        {
            let may_have_folder = *keeps_folder;
            *local = Local::Closed { may_have_folder };
        }
        match (&*local, slot.has_copy_on(snapshot.this_node)) {
            (Local::Closed { .. }, true) => {
                let instruction = Instruction::first(situation);
                let order = instruction.order(&self.session.databases);
                *local = Local::Open(Running {
                    replica: Replica::start(bucket.clone(), id, order, self.events.clone()),
                    instruction,
                    problem: None,
                });
            }
            (Local::Open(_), false) => self.close(bucket, id, local, true),
            // A node that is leaving will probably be back, and one that has yet to join may be
            // given what it has.
            (&Local::Closed { may_have_folder }, false)
                if may_have_folder
                    && slot.is_at_goal()
                    && snapshot.map.is_staying(snapshot.this_node) =>
            {
                let bucket = bucket.clone();
                *local = self.begin_closing(false, delete_folder(bucket, id));
            }
            _ => {}
        }
    }

    fn direct(
        &self,
        bucket: &Bucket,
        situation: Situation<'_>,
        running: &mut Running,
        round: &mut Round,
    ) -> CopyReport {
        let (actual, before, id) = (running.replica.state(), running.instruction, situation.id);
        let next = before.next(situation, &actual.progress, round.moving < MAX_MOVING);
        // Giving an order waits for a promotion that is under way, so the same one is not repeated.
        if next != before {
            running.replica.order(next.order(&self.session.databases));
            running.instruction = next;
            round.moving += usize::from(next.is_moving() && !before.is_moving());
        }
        if actual.problem != running.problem {
            note(&self.session.health, bucket, id, actual.problem.as_deref());
            running.problem = actual.problem;
        }
        let stage = next.stage(&actual.progress, || self.events.host.is_built(bucket, id));
        round.is_building |= matches!(
            (actual.progress, stage),
            (Progress::CaughtUp, Stage::Copying)
        );
        let position = actual.position;
        CopyReport { stage, position }
    }
}

/// Closing.
impl Copies {
    fn close_bucket(&self, held: &mut Held, keeps_folders: bool) -> Vec<CancellationToken> {
        let mut closing = Vec::new();
        for (id, local) in (0..).map(PartitionId).zip(&mut held.partitions) {
            self.close(&held.bucket, id, local, keeps_folders);
            if let Local::Closing { done, .. } = local {
                closing.push(done.clone());
            }
        }
        closing
    }

    fn close(&self, bucket: &Bucket, id: PartitionId, local: &mut Local, keeps_folder: bool) {
        let may_have_folder = true;
        *local = match std::mem::replace(local, Local::Closed { may_have_folder }) {
            Local::Open(running) => {
                note(&self.session.health, bucket, id, None);
                self.begin_closing(keeps_folder, running.replica.close(keeps_folder))
            }
            other => other,
        };
    }

    fn begin_closing(
        &self,
        keeps_folder: bool,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> Local {
        let (done, events) = (CancellationToken::new(), self.events.clone());
        let finishing = done.clone().drop_guard();
        self.session.runtime.spawn(async move {
            work.await;
            drop(finishing);
            events.progressed();
        });
        Local::Closing { done, keeps_folder }
    }
}

fn note(health: &Health, bucket: &Bucket, id: PartitionId, problem: Option<&str>) {
    let remedy = "It is tried again. Check the partition's database, and this node's disk.";
    match problem {
        Some(problem) => health.report(&task_name(bucket, id), problem, remedy),
        None => health.resolve(&task_name(bucket, id)),
    }
}

async fn delete_folder(bucket: Arc<Bucket>, id: PartitionId) {
    let delete = move || {
        let shared = bucket.shared().filter(|it| it.has_folder(id));
        if let Some(Err(error)) = shared.map(|it| it.discard_copy(id)) {
            log::warn!("the next start will try again to delete an unused copy: {error}");
        }
    };
    tokio::task::spawn_blocking(delete).await.ok();
}

async fn wait_for_all(closing: Vec<CancellationToken>) {
    for done in closing {
        done.cancelled().await;
    }
}
