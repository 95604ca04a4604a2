//! What the servers of a cluster ask each other about a bucket: reports, and word of a flush.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use taproom_store::sharing::{NodeId, Reply, Responder, Service, SharedBucket, pack, unpack};
use taproom_store::{Bucket, Error};

use super::hosted::HostedBucket;
use crate::insight::reports::{Answers, Question};

/// SDKs wait for a bucket's description, so a node that is slow to count is left out.
const STATS_PATIENCE: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(15);

/// Add variants at the end: nodes of successive releases talk during an upgrade.
#[derive(Serialize, Deserialize)]
enum Call {
    Report(Question),
    Flushed,
}

/// A report's JSON text, and how many partitions it covers.
type Answer = (String, usize);

pub(super) struct Answering(pub Arc<HostedBucket>);

impl Answering {
    async fn serve(&self, request: &[u8]) -> Result<Answer, Error> {
        let report = match unpack(request)? {
            Call::Report(question) => question.answer(&self.0.monitor).await?,
            Call::Flushed => {
                self.0.views.flushed();
                Value::Null
            }
        };
        Ok((report.to_string(), owned(&self.0.bucket)))
    }
}

impl Responder for Answering {
    fn answer(&mut self, request: Bytes) -> Reply<'_, Bytes> {
        Box::pin(async move { pack(&self.serve(&request).await) })
    }

    fn holds_state(&self) -> bool {
        false
    }
}

fn owned(bucket: &Bucket) -> usize {
    bucket
        .copies()
        .iter()
        .filter(|copy| copy.is_owner())
        .count()
}

/// Each other node's answer, if it has given one in time.
async fn ask_others(
    shared: &SharedBucket,
    call: &Call,
    patience: Duration,
) -> Vec<(NodeId, Option<Answer>)> {
    let ask = async |node| {
        let mut channel = shared.connect(node, Service::Node).await?;
        channel.call::<_, Result<Answer, Error>>(call).await?
    };
    let in_time = async |node| {
        let answer = tokio::time::timeout(patience, ask(node)).await;
        (node, answer.ok().and_then(Result::ok))
    };
    join_all(shared.other_nodes().into_iter().map(in_time)).await
}

/// Has other nodes forget their cached results. One that misses this keeps them until they expire.
pub(super) async fn announce_flush(bucket: &Bucket) {
    if let Some(shared) = bucket.shared() {
        ask_others(shared, &Call::Flushed, PATIENCE).await;
    }
}

impl HostedBucket {
    /// A report on the whole bucket. It has `"partial":true` if some partitions are not in it.
    pub async fn report(&self, question: Question) -> Result<Value, Error> {
        let own = question.answer(&self.monitor);
        let Some(shared) = self.bucket.shared() else {
            return Ok(own.await?);
        };
        let patience = if question == Question::Stats {
            STATS_PATIENCE
        } else {
            PATIENCE
        };
        let call = Call::Report(question);
        let (own, others) = tokio::join!(own, ask_others(shared, &call, patience));
        let mut answers: Answers = vec![(shared.this_node(), own?)];
        let (mut covered, asked) = (owned(&self.bucket), 1 + others.len());
        for (node, (text, partitions)) in others
            .into_iter()
            .filter_map(|(node, it)| Some((node, it?)))
        {
            answers.extend(
                serde_json::from_str(&text)
                    .ok()
                    .map(|report| (node, report)),
            );
            covered += partitions;
        }
        let is_partial = answers.len() < asked || covered != self.bucket.partition_count();
        Ok(self
            .monitor
            .run(move |_| question.merge(answers, is_partial))
            .await?)
    }
}
