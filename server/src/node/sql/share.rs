//! Doing this node's share of a statement that any node of the cluster is running.
//!
//! A conversation begins with an [`Order`]. Each reply is a [`Page`], and an empty request asks for
//! the next. A share works at most two pages ahead, and stops when its conversation is dropped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use taproom_sqlpp::{ErrorKind, Memory, Partitions, PerPartition, Result, Statement};
use taproom_store::sharing::{Reply, Responder, pack, unpack};
use taproom_store::tasks::{Lane, Pool};
use taproom_store::{CollectionId, PartitionId, Reading};
use tokio::sync::Semaphore;

use super::local::Local;
use super::prepared::{Compiled, Label, Prepared, name_for};
use super::results::{BRIEF_TEXT_BYTES, HandOver, Piece, Results, contained, run_briefly};
use super::session::Waiter;
use crate::node::HostedBucket;

/// A share keeps its thread while its statement waits for other shares. So one that queued for a
/// thread could wait for ever, and those beyond this many are refused instead.
const MAX_SHARES: usize = 512;

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub collection: CollectionId,
    /// All must be served here.
    pub partitions: Vec<PartitionId>,
    pub time_left: Duration,
    pub task: Task,
}

/// Add variants at the end: nodes of successive releases talk during an upgrade.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Task {
    /// Gives the records of a fragment of this statement.
    Fragment {
        text: String,
        context: String,
        fragment: Bytes,
    },
    /// Gives the document with this id, with its true CAS even if it is locked.
    Read(String),
    /// Gives nothing, once this index has been built.
    AwaitIndex(String),
    /// Gives the indexes that have been built.
    CountEntries,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Page {
    pub bytes: Bytes,
    pub is_last: bool,
}

/// What a node's shares have in common.
pub(super) struct Shares {
    lane: Lane,
    threads: Arc<Semaphore>,
    memory: Arc<Memory>,
    /// By a hash of their text.
    statements: Prepared,
}

impl Shares {
    pub fn new(memory: Arc<Memory>) -> Self {
        Self {
            // A lane gets half of its pool.
            lane: Pool::new("sql-share", 2 * MAX_SHARES).lane(),
            threads: Semaphore::new(MAX_SHARES).into(),
            memory,
            statements: Prepared::new(),
        }
    }

    fn compiled(&self, waiter: Waiter<'_>, text: &str, context: &str) -> Result<Arc<Compiled>> {
        if text.len() + context.len() > BRIEF_TEXT_BYTES {
            waiter.budget.may_block()?;
        }
        let label = Label {
            context: context.to_owned(),
            name: name_for(text),
            ..Label::default()
        };
        if let Some(known) = self.statements.get(&label) {
            return Ok(known);
        }
        let compiled = Arc::new(Compiled {
            statement: Statement::for_shares(text, context)?,
            text: text.to_owned(),
            context: context.to_owned(),
        });
        self.statements.insert(&label, &compiled, true)?;
        Ok(compiled)
    }

    /// Gives the last piece.
    fn carry_out(
        &self,
        hosted: &Arc<HostedBucket>,
        order: &Order,
        waiter: Waiter<'_>,
        hand_over: HandOver<'_>,
    ) -> Result<Bytes> {
        let copies = (order.partitions.iter()).map(|&id| hosted.bucket.local(id, Reading::Fresh));
        let copies = copies.collect::<Result<PerPartition<_>, _>>()?;
        let local = Local::new(waiter, Arc::clone(hosted), order.collection, copies);
        let last = match &order.task {
            Task::Fragment {
                text,
                context,
                fragment,
            } => {
                let checked = &mut |piece| local.check_whole().and_then(|()| hand_over(piece));
                let statement = &self.compiled(waiter, text, context)?.statement;
                (statement.run_share(fragment, &local, waiter.budget, checked)?).into()
            }
            Task::Read(id) => pack(&local.get(id)?),
            Task::AwaitIndex(name) => local.await_build(name).map(|()| pack(&()))?,
            Task::CountEntries => pack(&local.built_indexes()),
        };
        local.check_whole().map(|()| last)
    }
}

/// The owner's end of a conversation.
pub(super) struct Answering {
    shares: Arc<Shares>,
    hosted: Arc<HostedBucket>,
    /// Present while there are pages to come.
    running: Option<Results>,
}

impl Answering {
    pub fn new(shares: Arc<Shares>, hosted: Arc<HostedBucket>) -> Self {
        Self {
            shares,
            hosted,
            running: None,
        }
    }

    pub async fn begin(&mut self, order: Order) -> Result<Page> {
        let (shares, hosted) = (Arc::clone(&self.shares), Arc::clone(&self.hosted));
        let deadline = Instant::now() + order.time_left;
        let run = move |waiter: Waiter<'_>, hand_over: HandOver<'_>| {
            let last = contained(|| shares.carry_out(&hosted, &order, waiter, hand_over));
            last.map_or_else(Piece::failed, |bytes| Piece::whole(bytes, 0))
        };
        if let Some(piece) = run_briefly(&run) {
            return page_of(piece);
        }
        let Shares {
            lane,
            threads,
            memory,
            ..
        } = &*self.shares;
        let thread = Arc::clone(threads).try_acquire_owned().map_err(|_| {
            ErrorKind::Unavailable.because(format!(
                "a node is running its limit of {MAX_SHARES} shares of statements; retry shortly"
            ))
        })?;
        let holding = move |waiter: Waiter<'_>, hand_over: HandOver<'_>| {
            let _thread = thread;
            run(waiter, hand_over)
        };
        self.running = Some(Results::start(lane, Arc::clone(memory), deadline, holding));
        self.next().await
    }

    pub async fn next(&mut self) -> Result<Page> {
        let running = self.running.take();
        let mut running =
            running.ok_or_else(|| ErrorKind::Internal.because("the share has ended"))?;
        let piece = running.next().await;
        self.running = piece.ending.is_none().then_some(running);
        page_of(piece)
    }

    async fn serve(&mut self, request: &[u8]) -> Result<Page> {
        if self.holds_state() {
            return self.next().await;
        }
        self.begin(unpack(request)?).await
    }
}

fn page_of(Piece { rows, ending }: Piece) -> Result<Page> {
    let page = Page {
        bytes: rows,
        is_last: ending.is_some(),
    };
    ending.and_then(|it| it.failure).map_or(Ok(page), Err)
}

impl Responder for Answering {
    fn answer(&mut self, request: Bytes) -> Reply<'_, Bytes> {
        Box::pin(async move { pack(&self.serve(&request).await) })
    }

    fn holds_state(&self) -> bool {
        self.running.is_some()
    }
}
