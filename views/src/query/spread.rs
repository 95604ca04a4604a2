//! A query's conversations with the nodes that have its partitions, this one included.

use std::sync::Arc;

use futures_util::future::{try_join, try_join_all};
use taproom_store::sharing::Channel;
use taproom_store::{PartitionId, Reading};

use super::choice::Marks;
use super::merge::{Merge, Queue};
use super::params::{Query, Shape, Stale};
use super::partial::{Open, Opened, Page, PageSize, Partials, Read, Selection};
use crate::design::View;
use crate::owners::{Topic, Whereabouts, call, moved};
use crate::{Result, Views};

/// The size of one page from each partition, together. A query holds up to twice as much, and an
/// item more from each partition.
const PAGES_BYTES: usize = 1 << 20;
/// Pages begin small, since a page of the reply may end on its size, and then double.
const FIRST_PAGE_ITEMS: usize = 256;
/// How many items a first page has beyond its partition's even share of those that are wanted.
const SPARE_ITEMS: usize = 8;

pub struct Spread {
    pub merge: Merge,
    pub total_rows: u64,
    /// By partition. `None` if the view has not been built in all of them yet.
    pub marks: Option<Vec<Marks>>,
    pub waited: bool,
    /// How documents can be read: without a lease, only as the rows were.
    pub reading: Reading,
    nodes: Vec<(Node, Vec<PartitionId>)>,
    size: PageSize,
    /// The split that the pages at hand were read with.
    split: Option<Vec<u8>>,
    rounds: usize,
}

enum Node {
    This(Partials),
    Other(Channel),
}

impl Spread {
    /// Has every partition choose a snapshot and, if `reads_at_once`, give its first page.
    pub async fn open(
        views: &Views,
        view: &Arc<View>,
        query: &Query,
        stale: Stale,
        reads_at_once: bool,
    ) -> Result<Self> {
        let count = views.context.bucket.partition_count();
        let size = first_size(query, count);
        let open = &Open {
            selection: Selection {
                spans: Arc::clone(&query.spans),
                descending: query.descending,
                shape: query.shape,
                include_docs: query.include_docs,
            },
            stale,
            timeout: query.timeout,
            first: reads_at_once.then(|| (query.start(), size)),
        };
        let reading = if stale.allows_lag() {
            Reading::Stale
        } else {
            Reading::Fresh
        };
        let Whereabouts { here, there } = views.locate(view, reading)?;
        let others = there.into_iter().map(|(node, target)| async move {
            let mut channel = views.connect(node).await?;
            let opened: Vec<Opened> = call(&mut channel, Topic::Open, &(target, open)).await?;
            Ok((Node::Other(channel), opened))
        });
        let (context, view) = (&views.context, Arc::clone(view));
        let own = Partials::open(context, &context.lanes.queries, view, here, open);
        let (mut answers, (partials, opened)) = try_join(try_join_all(others), own).await?;
        answers.push((Node::This(partials), opened));

        let (mut nodes, mut all) = (Vec::new(), Vec::new());
        for (node, opened) in answers {
            nodes.push((node, opened.iter().map(|it| it.id).collect()));
            all.extend(opened);
        }
        all.sort_by_key(|opened| opened.id);
        if !all.iter().map(|it| usize::from(it.id.0)).eq(0..count) {
            return Err(moved());
        }
        let queue = |opened: &mut Opened| {
            let mut queue = Queue::new(query.start());
            opened.page.take().into_iter().for_each(|it| queue.add(it));
            queue
        };
        let queues = all.iter_mut().map(queue).collect();
        Ok(Self {
            merge: Merge::new(queues, query.descending, query.shape),
            total_rows: all.iter().map(|it| it.total_rows).sum(),
            waited: all.iter().any(|it| it.waited),
            reading: if all.iter().all(|it| it.is_serving) {
                Reading::Fresh
            } else {
                reading
            },
            marks: all.into_iter().map(|it| it.marks).collect(),
            nodes,
            size,
            split: None,
            rounds: usize::from(reads_at_once),
        })
    }

    /// Fills the queues that have run low, with one request to each node.
    pub async fn refill(&mut self) -> Result<()> {
        let has_split = self.split != self.merge.split;
        if has_split {
            // Another split may follow at once, and void these pages too.
            self.split.clone_from(&self.merge.split);
            self.size.items = SPARE_ITEMS;
        } else if self.rounds > 0 {
            self.size.items = (2 * self.size.items).min(self.size.bytes);
        }
        self.rounds += 1;
        let (queues, size, is_long) = (&self.merge.queues, self.size, self.rounds > 2);
        let mut asked = Vec::new();
        for (node, ids) in &mut self.nodes {
            let from = ids.iter().filter_map(|&id| {
                let queue = &queues[usize::from(id.0)];
                queue.is_low().then(|| (id, queue.from.clone()))
            });
            let read = Read {
                from: from.collect(),
                size,
                split: self.split.clone(),
                is_long,
            };
            if !read.from.is_empty() {
                asked.push(node.read(read));
            }
        }
        for (id, page) in try_join_all(asked).await?.into_iter().flatten() {
            self.merge.queues[usize::from(id.0)].add(page);
        }
        Ok(())
    }
}

impl Node {
    async fn read(&mut self, read: Read) -> Result<Vec<(PartitionId, Page)>> {
        let ids: Vec<_> = read.from.iter().map(|(id, _)| *id).collect();
        let pages = match self {
            Self::This(partials) => partials.read(read).await?,
            Self::Other(channel) => call(channel, Topic::Read, &read).await?,
        };
        if pages.len() != ids.len() {
            return Err(moved());
        }
        Ok(ids.into_iter().zip(pages).collect())
    }
}

/// Rows are spread evenly among partitions, but each may have a part of every group.
fn first_size(query: &Query, partitions: usize) -> PageSize {
    let wanted = query.items_wanted().min(1 << 20) as usize;
    let share = match query.shape {
        Shape::Rows => wanted * 5 / 4 / partitions + SPARE_ITEMS,
        Shape::Groups(_) => wanted,
    };
    PageSize {
        items: share.min(wanted).clamp(1, FIRST_PAGE_ITEMS),
        bytes: PAGES_BYTES / partitions,
    }
}
