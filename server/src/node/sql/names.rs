//! Prepared statements by name, on whichever node of a cluster they were prepared.
//!
//! A node that lacks a name asks the others for its text. A name that a user chose may come to mean
//! another text, so every node is told of that before PREPARE returns.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};
use taproom_cluster::Cluster;
use taproom_sqlpp::{Command, ErrorKind, Result};
use taproom_store::sharing::{Reply, Responder, Service, pack, unpack};

use super::prepared::{Compiled, Label};
use super::results::timed_out;
use crate::node::Node;

/// SDKs prepare again what is not found, so a node that is slow to answer is left out.
const FINDING_PATIENCE: Duration = Duration::from_secs(1);
/// How long another node's statement may wait to be compiled.
const COMPILING_PATIENCE: Duration = Duration::from_mins(1);

/// Add variants at the end: nodes of successive releases talk during an upgrade.
#[derive(Serialize, Deserialize)]
enum Call {
    Find(Label),
    Keep {
        label: Label,
        text: String,
        is_forced: bool,
    },
}

/// The text that was found.
type Answer = Result<Option<String>>;

/// The other nodes' answers, as they come.
fn ask_others<'a>(
    cluster: &'a Cluster,
    call: &'a Call,
) -> FuturesUnordered<impl Future<Output = Answer> + 'a> {
    let ask = |node| async move {
        let mut channel = cluster.connect_to(node, Service::Sql)?;
        channel.call::<_, Answer>(call).await?
    };
    cluster.other_nodes().into_iter().map(ask).collect()
}

/// The names, as one request sees them.
pub(super) struct Names<'a> {
    pub node: &'a Node,
    pub deadline: Instant,
}

impl Names<'_> {
    /// The label that this node keeps the name under now.
    pub fn own(&self, label: Label) -> Label {
        let node = self.node.cluster.as_ref().map(|it| it.this_node());
        Label { node, ..label }
    }

    pub async fn find(&self, label: Label) -> Result<Arc<Compiled>> {
        // A node without a lease may have been evicted, and so have missed a PREPARE FORCE.
        if (self.node.cluster.as_ref()).is_some_and(|it| !it.lease().holds()) {
            return Err(ErrorKind::Unavailable.because("this node has no lease now; retry shortly"));
        }
        let label = &self.own(label);
        let found = match self.node.sql.prepared.get(label) {
            None => Box::pin(self.fetch(label)).await?,
            known => known,
        };
        found.ok_or_else(|| {
            ErrorKind::UnknownPrepared
                .because(format!("No such prepared statement: {:.300}", label.name))
        })
    }

    /// Takes it from another node, if any has it.
    async fn fetch(&self, label: &Label) -> Result<Option<Arc<Compiled>>> {
        let Some(cluster) = &self.node.cluster else {
            return Ok(None);
        };
        let call = Call::Find(label.clone());
        let mut answers = ask_others(cluster, &call);
        let first = async {
            while let Some(answer) = answers.next().await {
                if let Ok(Some(text)) = answer {
                    return Some(text);
                }
            }
            None
        };
        let deadline = self.deadline.min(Instant::now() + FINDING_PATIENCE);
        let Ok(Some(text)) = tokio::time::timeout_at(deadline.into(), first).await else {
            return Ok(None);
        };
        let (prepared, compiled) = (&self.node.sql.prepared, self.compile(label, text).await?);
        // If this fails, a PREPARE has come meanwhile, and its text is the newer.
        let is_kept = prepared.insert(label, &compiled, false).is_ok();
        Ok(is_kept.then_some(compiled).or_else(|| prepared.get(label)))
    }

    async fn compile(&self, label: &Label, text: String) -> Result<Arc<Compiled>> {
        let context = label.context.clone();
        match self.node.sql.compile(text, &context, self.deadline).await? {
            (Command::Run(statement), text) => Ok(Arc::new(Compiled {
                text,
                context,
                statement,
            })),
            _ => Err(ErrorKind::Internal.because("PREPARE and EXECUTE cannot be prepared")),
        }
    }

    /// Keeps a statement, on every node, under a name that its user chose.
    pub async fn keep(
        &self,
        label: &Label,
        compiled: &Arc<Compiled>,
        is_forced: bool,
    ) -> Result<()> {
        let prepared = &self.node.sql.prepared;
        if !is_forced && prepared.get(label).is_none() {
            self.fetch(label).await?;
        }
        prepared.insert(label, compiled, is_forced)?;
        let Some(cluster) = &self.node.cluster else {
            return Ok(());
        };
        let call = Call::Keep {
            label: label.clone(),
            text: compiled.text.clone(),
            is_forced,
        };
        let answers = ask_others(cluster, &call).collect::<Vec<_>>();
        let answers = tokio::time::timeout_at(self.deadline.into(), answers).await;
        let failure = (answers.map_err(|_| timed_out())?.into_iter()).find_map(Result::err);
        failure.map_or(Ok(()), |error| {
            let message = format!("not every node has the statement, so prepare it again: {error}");
            Err(error.kind.because(message))
        })
    }

    async fn serve(&self, request: &[u8]) -> Answer {
        let prepared = &self.node.sql.prepared;
        match unpack(request)? {
            Call::Find(label) => Ok(prepared.get(&self.own(label)).map(|it| it.text.clone())),
            Call::Keep {
                label,
                text,
                is_forced,
            } => {
                let compiled = self.compile(&label, text).await?;
                (prepared.insert(&self.own(label), &compiled, is_forced)).map(|()| None)
            }
        }
    }
}

/// Answers other nodes' calls about prepared statements.
pub struct NameResponder(pub Arc<Node>);

impl Responder for NameResponder {
    fn answer(&mut self, request: Bytes) -> Reply<'_, Bytes> {
        let names = Names {
            node: &self.0,
            deadline: Instant::now() + COMPILING_PATIENCE,
        };
        Box::pin(async move { pack(&names.serve(&request).await) })
    }

    fn holds_state(&self) -> bool {
        false
    }
}
