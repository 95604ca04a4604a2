//! Reading a collection of a cluster, by asking the nodes that own its partitions.
//!
//! Until every owner has given its first page, a partition that has moved is asked for again. After
//! that, losing an owner fails the statement.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::try_join_all;
use serde::de::DeserializeOwned;
use taproom_sqlpp::{Error, ErrorKind, Nodes, Result, Share, Text};
use taproom_store::sharing::{Channel, NodeId, Service, SharedBucket, unpack};
use taproom_store::{Cas, CollectionId, Document, PartitionId, Reading, Record};

use super::indexes::Built;
use super::local::visible;
use super::prepared::Compiled;
use super::session::Waiter;
use super::share::{Answering, Order, Page, Shares, Task};
use crate::node::HostedBucket;

pub(super) struct Owners<'a> {
    pub waiter: Waiter<'a>,
    pub shares: &'a Arc<Shares>,
    pub compiled: &'a Compiled,
    pub hosted: Arc<HostedBucket>,
    pub collection: CollectionId,
}

enum Way {
    Here(Answering),
    There(Channel),
}

/// One owner's answer.
struct Conversation<'a> {
    waiter: Waiter<'a>,
    node: NodeId,
    partitions: usize,
    first: Option<Bytes>,
    /// Present while there are pages to come.
    way: Option<Way>,
}

impl Share for Conversation<'_> {
    fn describe(&self) -> String {
        format!(
            "node {}, for {} of the partitions",
            self.node, self.partitions
        )
    }

    fn next_piece(&mut self) -> Result<Option<Bytes>> {
        let Some(way) = self.way.as_mut().filter(|_| self.first.is_none()) else {
            return Ok(self.first.take());
        };
        let page = self.waiter.wait(async {
            match way {
                Way::Here(answering) => answering.next().await,
                Way::There(channel) => ask(channel, &()).await,
            }
        })??;
        self.way.take_if(|_| page.is_last);
        Ok(Some(page.bytes))
    }
}

async fn ask(channel: &mut Channel, request: &impl serde::Serialize) -> Result<Page> {
    let reply = channel.call::<_, Result<Page>>(request).await;
    reply.map_err(taproom_store::Error::of_read)?
}

impl<'a> Owners<'a> {
    async fn begin(
        &self,
        shared: &SharedBucket,
        (node, partitions): (NodeId, Vec<PartitionId>),
        task: Task,
    ) -> Result<Conversation<'a>> {
        let (count, time_left) = (partitions.len(), self.waiter.budget.time_left());
        let order = Order {
            collection: self.collection,
            partitions,
            time_left,
            task,
        };
        let (page, way) = if node == shared.this_node() {
            let mut answering = Answering::new(Arc::clone(self.shares), Arc::clone(&self.hosted));
            (answering.begin(order).await?, Way::Here(answering))
        } else {
            let mut channel = shared.connect(node, Service::Sql).await?;
            (ask(&mut channel, &order).await?, Way::There(channel))
        };
        Ok(Conversation {
            waiter: self.waiter,
            node,
            partitions: count,
            first: Some(page.bytes),
            way: (!page.is_last).then_some(way),
        })
    }

    /// In order of their first partitions, so that every node gives rows in the same order.
    async fn attempt(&self, task: &Task) -> Result<Vec<Conversation<'a>>> {
        let bucket = &self.hosted.bucket;
        let (shared, spread) = (bucket.shared(), bucket.spread(Reading::Fresh)?);
        let shared = shared.expect("only a cluster's bucket has owners");
        let own = spread.here.iter().map(|copy| copy.id()).collect();
        let mut owners: Vec<(_, Vec<_>)> = spread.there.into_iter().collect();
        owners.extend((!spread.here.is_empty()).then(|| (shared.this_node(), own)));
        owners.sort_by_key(|(_, partitions)| partitions[0]);
        try_join_all((owners.into_iter()).map(|owner| self.begin(shared, owner, task.clone())))
            .await
    }

    fn begin_all(&self, task: &Task) -> Result<Vec<Conversation<'a>>> {
        let retry = self.hosted.bucket.retry();
        self.waiter.wait(async {
            loop {
                match self.attempt(task).await {
                    Err(error) if error.kind == ErrorKind::Unavailable => {
                        let error = taproom_store::Error::Unavailable(error.to_string());
                        retry.after(error).await?;
                    }
                    outcome => return outcome,
                }
            }
        })?
    }

    /// Each owner's answer to a task that has one page.
    fn ask_all<T: DeserializeOwned>(&self, task: &Task) -> Result<Vec<T>> {
        let answers = self.begin_all(task)?.into_iter();
        (answers.map(|it| Ok(unpack(&it.first.unwrap_or_default())?))).collect()
    }

    pub fn await_build(&self, name: &str) -> Result<()> {
        self.ask_all::<()>(&Task::AwaitIndex(name.to_owned()))
            .map(drop)
    }

    /// The indexes that every owner has built, with their counts added up.
    pub fn built_indexes(&self) -> Result<Vec<Built>> {
        let answers = self.ask_all(&Task::CountEntries)?.into_iter();
        Ok(answers
            .reduce(|some: Vec<_>, others| Built::in_both(&some, others))
            .unwrap_or_default())
    }

    /// Turns a client's view of a document into a scan's. A lock hides the CAS from clients, so
    /// the owner is asked for the true one.
    fn as_scanned(&self, id: &str, document: Option<Document>) -> Result<Option<Document>> {
        if document
            .as_ref()
            .is_none_or(|it| it.meta.cas != Cas::LOCKED)
        {
            return Ok(visible(id, document));
        }
        let answers = self.ask_all::<Option<Document>>(&Task::Read(id.to_owned()))?;
        Ok(answers.into_iter().flatten().next())
    }
}

impl Nodes for Owners<'_> {
    fn get_many(&self, ids: &[Text]) -> Result<Vec<Option<Document>>> {
        let (bucket, collection) = (&self.hosted.bucket, self.collection);
        let possible = (ids.iter()).take_while(|id| collection.check_name_length(id.len()).is_ok());
        let keys: Vec<_> =
            (possible.map(|id| collection.key_ref(id.as_bytes()).to_key())).collect();
        let found = match keys.first() {
            None => return Ok(vec![None]),
            Some(first) if self.waiter.budget.is_brief() => {
                let document = bucket.peek_resident(first.borrowed());
                vec![Ok(document.map_err(|_| Error::needs_thread())?)]
            }
            Some(_) => {
                let records = bucket.peek_many(&keys, Reading::Fresh)?.into_iter();
                (records.map(|read| read.map(|it| it.and_then(Record::into_document)))).collect()
            }
        };
        (ids.iter().zip(found))
            .map(|(id, document)| self.as_scanned(id, document?))
            .collect()
    }

    fn scatter(&self, fragment: Bytes) -> Result<Vec<Box<dyn Share + '_>>> {
        let task = Task::Fragment {
            text: self.compiled.text.clone(),
            context: self.compiled.context.clone(),
            fragment,
        };
        let conversations = self.begin_all(&task)?.into_iter();
        Ok(conversations.map(|it| Box::new(it) as _).collect())
    }
}
