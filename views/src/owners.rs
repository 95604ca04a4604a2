//! Putting a question about a view to each partition, on whichever node has it.
//!
//! A message between nodes is a [`Topic`] followed by its request. The reply is a `Result`.

use std::sync::Arc;

use futures_util::future::{join_all, try_join, try_join_all};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use taproom_store::sharing::{Channel, NodeId, Retry, Service};
use taproom_store::tasks::Lane;
use taproom_store::{Bucket, PartitionId, Reading};

use crate::design::{LocalIndex, View};
use crate::script::Cancel;
use crate::{Error, Result, Views, blocking};

/// What a message asks for. Add variants at the end: successive releases talk during an upgrade.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Topic {
    Open,
    Read,
    Purge,
    Describe,
    SampleRows,
    FindBigKeys,
    MeasureKeys,
}

/// The indexes of one view in some of a node's partitions.
#[derive(Serialize, Deserialize)]
pub struct Target {
    design: String,
    view: String,
    fingerprint: u32,
    ids: Vec<PartitionId>,
    reading: Reading,
}

/// Where a view's indexes are to be read.
pub struct Whereabouts {
    pub here: Vec<Arc<LocalIndex>>,
    pub there: Vec<(NodeId, Target)>,
}

/// Something that each partition answers by itself.
pub trait Question: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {
    const TOPIC: Topic;
    type Answer: Serialize + DeserializeOwned + Send + 'static;

    /// Waits until an index can answer.
    fn prepare(&self, _local: &LocalIndex) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// The threads on which this node answers its own question.
    fn lane(views: &Views) -> &Lane {
        &views.context.lanes.queries
    }

    /// It may wait for the disk.
    fn answer(&self, view: &View, local: &LocalIndex, cancel: &Cancel) -> Result<Self::Answer>;
}

/// The attempts of one operation. The time allowed for them counts from the first failure.
#[derive(Default)]
pub struct Retries(Option<Retry>);

impl Retries {
    /// Waits for a newer map if that may mend `error` and there is time. Otherwise it fails.
    pub async fn after(&mut self, bucket: &Bucket, error: Error) -> Result<()> {
        let Error::Store(error) = error else {
            return Err(error);
        };
        let retry = self.0.get_or_insert_with(|| bucket.retry());
        Ok(retry.after(error.of_read()).await?)
    }
}

/// The error of an index that has gone, which another attempt looks for again.
pub fn moved() -> Error {
    taproom_store::Error::NotOwner.into()
}

/// Sends one request, and gives its answer.
pub async fn call<A: DeserializeOwned>(
    channel: &mut Channel,
    topic: Topic,
    request: &(impl Serialize + Sync),
) -> Result<A> {
    let reply = channel.call::<_, Result<A>>(&(topic, request)).await;
    reply.map_err(taproom_store::Error::of_read)?
}

impl Views {
    pub(crate) async fn connect(&self, node: NodeId) -> Result<Channel> {
        let shared = self.context.bucket.shared().ok_or_else(moved)?;
        Ok(shared.connect(node, Service::Views).await?)
    }

    /// Where the latest map has each partition. Never waits.
    pub(crate) fn locate(&self, view: &View, reading: Reading) -> Result<Whereabouts> {
        let spread = self.context.bucket.spread(reading)?;
        let here = spread.here.iter().map(|copy| view.index_in(copy));
        let target = |ids| Target {
            design: view.identity.design.clone(),
            view: view.identity.view.clone(),
            fingerprint: view.fingerprint,
            ids,
            reading,
        };
        let there = spread.there.into_iter();
        Ok(Whereabouts {
            here: here.collect::<Option<_>>().ok_or_else(moved)?,
            there: there.map(|(node, ids)| (node, target(ids))).collect(),
        })
    }

    /// What another node has asked for, if this one has the same view and may read those partitions.
    pub(crate) fn resolve(&self, target: &Target) -> Result<(Arc<View>, Vec<Arc<LocalIndex>>)> {
        let view = self.view(&target.design, &target.view).ok();
        let Some(view) = view.filter(|view| view.fingerprint == target.fingerprint) else {
            let reason = "the nodes do not agree on the design document yet; retry shortly";
            return Err(taproom_store::Error::Unavailable(reason.into()).into());
        };
        let local = |&id: &PartitionId| {
            let copy = self.context.bucket.local(id, target.reading)?;
            view.index_in(&copy).ok_or_else(moved)
        };
        let locals = target.ids.iter().map(local).collect::<Result<_>>()?;
        Ok((view, locals))
    }

    /// Every partition's answer, in their order. It needs no lease.
    pub(crate) async fn survey<Q: Question>(
        &self,
        view: &Arc<View>,
        question: Q,
    ) -> Result<Vec<Q::Answer>> {
        let mut retries = Retries::default();
        loop {
            match self.survey_once(view, &question).await {
                Err(error) if !view.is_retired() => {
                    retries.after(&self.context.bucket, error).await?;
                }
                outcome => return outcome,
            }
        }
    }

    async fn survey_once<Q: Question>(
        &self,
        view: &Arc<View>,
        question: &Q,
    ) -> Result<Vec<Q::Answer>> {
        let Whereabouts { here, there } = self.locate(view, Reading::Stale)?;
        let own = answer(Q::lane(self), Arc::clone(view), here, question.clone());
        let others = there.into_iter().map(|(node, target)| async move {
            let mut channel = self.connect(node).await?;
            call::<Vec<_>>(&mut channel, Q::TOPIC, &(target, question)).await
        });
        let (mut answers, others) = try_join(own, try_join_all(others)).await?;
        answers.extend(others.into_iter().flatten());
        answers.sort_by_key(|(id, _)| *id);
        Ok(answers.into_iter().map(|(_, answer)| answer).collect())
    }

    /// This node's part of another's [`Self::survey`].
    pub(crate) async fn answer_survey<Q: Question>(
        &self,
        (target, question): (Target, Q),
    ) -> Result<Vec<(PartitionId, Q::Answer)>> {
        let (view, locals) = self.resolve(&target)?;
        answer(self.peer_lane(), view, locals, question).await
    }

    /// The threads for other nodes' requests.
    pub(crate) fn peer_lane(&self) -> &Lane {
        let shared = self.context.bucket.shared();
        shared.map_or(&self.context.lanes.queries, |it| it.peer_work())
    }
}

async fn answer<Q: Question>(
    lane: &Lane,
    view: Arc<View>,
    locals: Vec<Arc<LocalIndex>>,
    question: Q,
) -> Result<Vec<(PartitionId, Q::Answer)>> {
    join_all(locals.iter().map(|local| question.prepare(local))).await;
    let answer_each = move |cancel: &Cancel| {
        let answer =
            |local: &Arc<LocalIndex>| Ok((local.id(), question.answer(&view, local, cancel)?));
        locals.iter().map(answer).collect()
    };
    blocking::run(lane, answer_each).await?
}
