//! One node's part of a query in a cluster: pages of each of its partitions' rows or groups.
//!
//! It keeps a snapshot of each partition, and nothing else: each request says where its pages begin.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use taproom_store::PartitionId;
use taproom_store::tasks::Lane;

use super::choice::{Chosen, Marks};
use super::page::Place;
use super::params::{Grouping, Shape, Span, Stale};
use super::reduce::{self, CALL_BYTES, CustomReducer};
use super::reply;
use super::walk::{Group, Walk};
use crate::context::{Context, Reduced};
use crate::definition::Reduce;
use crate::design::{LocalIndex, View};
use crate::owners::moved;
use crate::script::Cancel;
use crate::tree::{Access, RowSummary, TreeError};
use crate::{Error, Result, blocking};

/// A request for at most this many rows and spans is first tried on the caller's thread.
const INSTANT_STEPS: usize = 400;
/// What an item takes beside its text.
const ITEM_BYTES: usize = size_of::<Item>();

/// What a query selects.
#[derive(Clone, Serialize, Deserialize)]
pub struct Selection {
    pub spans: Arc<[Span]>,
    pub descending: bool,
    pub shape: Shape,
    pub include_docs: bool,
}

/// The first request of a query.
#[derive(Serialize, Deserialize)]
pub struct Open {
    pub selection: Selection,
    pub stale: Stale,
    pub timeout: Duration,
    /// Where the first pages begin and how large they are, if they are wanted at once.
    pub first: Option<(Option<Place>, PageSize)>,
}

/// One partition's answer to that.
#[derive(Serialize, Deserialize)]
pub struct Opened {
    pub id: PartitionId,
    /// `None` if the view has not been built yet.
    pub marks: Option<Marks>,
    pub total_rows: u64,
    pub waited: bool,
    pub is_serving: bool,
    pub page: Option<Page>,
}

/// A request for more pages.
#[derive(Serialize, Deserialize)]
pub struct Read {
    pub from: Vec<(PartitionId, Option<Place>)>,
    pub size: PageSize,
    /// The edge of a group that is wanted row by row, because its key is spelled in several ways.
    pub split: Option<Vec<u8>>,
    /// Whether the reply is a long one, whose leaves are not worth caching.
    pub is_long: bool,
}

/// A page ends at whichever of these it reaches first. It has an item, unless none is left.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PageSize {
    pub items: usize,
    pub bytes: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Page {
    pub items: Vec<Item>,
    /// Where the next begins, if there is more.
    pub next: Option<Place>,
}

/// A row or a group of one partition.
#[derive(Serialize, Deserialize)]
pub struct Item {
    /// Gives the order. The parts of one group in several partitions have the same.
    pub place: Place,
    pub content: Content,
}

#[derive(Serialize, Deserialize)]
pub enum Content {
    /// Its JSON less the closing brace, and its id if its document is wanted.
    Row(Bytes, Option<String>),
    Group(Box<PartialGroup>),
}

#[derive(Serialize, Deserialize)]
pub struct PartialGroup {
    /// As its first row spells it.
    pub key: Vec<u8>,
    /// The edge of that row.
    pub first: Vec<u8>,
    /// Whether it is one row of the group that [`Read::split`] names.
    pub is_split: bool,
    pub summary: RowSummary,
    /// The entry key of the lowest row that a built-in reduce refuses, and the reason.
    pub refusal: Option<(Vec<u8>, String)>,
    /// Those of a custom reduce, to be rereduced. A partition gives one.
    pub reductions: Vec<Reduced>,
}

impl Open {
    /// Whether the node that has given these answers must keep its snapshots.
    pub fn may_read_again(&self, opened: &[Opened]) -> bool {
        let may_split = matches!(
            self.selection.shape,
            Shape::Groups(Grouping::ByPrefix { .. })
        );
        let has_more = |it: &Opened| it.page.as_ref().is_none_or(|page| page.next.is_some());
        may_split || opened.iter().any(has_more)
    }
}

/// The snapshots that a query reads on this node. Clones share them.
#[derive(Clone)]
pub struct Partials(Arc<Snapshots>);

struct Snapshots {
    context: Arc<Context>,
    lane: Lane,
    view: Arc<View>,
    selection: Selection,
    chosen: Vec<Chosen>,
}

impl Partials {
    /// Chooses a snapshot of each index. Work that may wait for the disk goes to `lane`.
    pub async fn open(
        context: &Arc<Context>,
        lane: &Lane,
        view: Arc<View>,
        locals: Vec<Arc<LocalIndex>>,
        open: &Open,
    ) -> Result<(Self, Vec<Opened>)> {
        let choose = |local: Arc<LocalIndex>| async move {
            let chosen = Chosen::of(Arc::clone(&local), open.stale, open.timeout).await;
            if local.index.is_retired() {
                return Err(moved());
            }
            chosen
        };
        let chosen = try_join_all(locals.into_iter().map(choose)).await?;
        let describe = |chosen: &Chosen| Opened {
            id: chosen.local.id(),
            marks: chosen.marks(),
            total_rows: chosen.snapshot.as_ref().map_or(0, |it| it.rows.len()),
            waited: chosen.waited,
            is_serving: chosen.local.context.partition.is_serving(),
            page: None,
        };
        let mut opened: Vec<_> = chosen.iter().map(describe).collect();
        let partials = Self(Arc::new(Snapshots {
            context: Arc::clone(context),
            lane: lane.clone(),
            view,
            selection: open.selection.clone(),
            chosen,
        }));
        if let Some((from, size)) = &open.first {
            let read = Read {
                from: opened.iter().map(|it| (it.id, from.clone())).collect(),
                size: *size,
                split: None,
                is_long: false,
            };
            for (opened, page) in opened.iter_mut().zip(partials.read(read).await?) {
                opened.page = Some(page);
            }
        }
        Ok((partials, opened))
    }

    /// The pages, in the order asked for.
    pub async fn read(&self, read: Read) -> Result<Vec<Page>> {
        let (own, snapshots) = (&*self.0, Arc::clone(&self.0));
        let runs_scripts = own.selection.shape.runs_scripts(&own.view.definition);
        let steps = (read.size.items).saturating_add(own.selection.spans.len());
        if (!runs_scripts || read.from.is_empty())
            && steps.saturating_mul(read.from.len()) <= INSTANT_STEPS
            && let Ok(pages) = own.pages(&read, None)
        {
            return Ok(pages);
        }
        let pages = move |cancel: &Cancel| snapshots.pages(&read, Some(cancel));
        if runs_scripts {
            let _permit = own.view.reducing.acquire().await;
            own.context.run_scripts(pages).await?
        } else {
            blocking::run(&own.lane, pages).await?
        }
    }
}

impl Snapshots {
    /// `cancel` is given on a thread that may block.
    fn pages(&self, read: &Read, cancel: Option<&Cancel>) -> Result<Vec<Page>> {
        let access = match cancel {
            None => Access::Instant,
            Some(_) if read.is_long => Access::Sweeping,
            Some(_) => Access::Blocking,
        };
        let page = |(id, from): &(PartitionId, Option<Place>)| {
            let chosen = self.chosen.iter().find(|it| it.local.id() == *id);
            let Chosen {
                local, snapshot, ..
            } = chosen.ok_or_else(moved)?;
            let Some(snapshot) = snapshot else {
                return Ok(Page::default());
            };
            let Selection {
                spans, descending, ..
            } = &self.selection;
            let reader = snapshot.rows.reader(access);
            let pager = Pager {
                snapshots: self,
                local,
                read,
                cancel,
                walk: Walk::new(reader, Arc::clone(spans), *descending, from.clone()),
                items: Vec::new(),
                bytes: 0,
                split_rows: 0,
                unreduced: Vec::new(),
                unreduced_bytes: 0,
            };
            pager.fill().map_err(|error| {
                if !snapshot.rows.file.is_damaged() {
                    return error;
                }
                // This starts its rebuilding, which the next attempt waits for.
                local.index.hurry();
                taproom_store::Error::Unavailable(error.to_string()).into()
            })
        };
        read.from.iter().map(page).collect()
    }
}

impl Page {
    /// Leaves the groups beyond `bytes_max` for the next page. Custom reductions are computed in
    /// batches, so a page can outgrow its size before that is known.
    fn trim(&mut self, bytes_max: usize) {
        let mut bytes = 0;
        let excess = self.items.iter().enumerate().find_map(|(index, item)| {
            let Content::Group(group) = &item.content else {
                return None;
            };
            let was_full = bytes > bytes_max;
            bytes += group
                .reductions
                .iter()
                .map(reduce::size_of_reduced)
                .sum::<usize>();
            was_full.then(|| (index, item.place.span, group.first.clone()))
        });
        if let Some((index, span, edge)) = excess {
            self.items.truncate(index);
            self.next = Some(Place { span, edge });
        }
    }
}

/// Fills one page.
struct Pager<'a> {
    snapshots: &'a Snapshots,
    local: &'a LocalIndex,
    read: &'a Read,
    cancel: Option<&'a Cancel>,
    walk: Walk,
    items: Vec<Item>,
    bytes: usize,
    /// How many more rows are to be given singly.
    split_rows: u64,
    /// The last items, which await a custom reduce.
    unreduced: Vec<Group>,
    unreduced_bytes: u64,
}

impl Pager<'_> {
    fn fill(mut self) -> Result<Page> {
        let size = self.read.size;
        let next = loop {
            if self.cancel.is_some_and(Cancel::is_cancelled) {
                return Err(TreeError::Stopped.into());
            } else if !self.walk.has_rows() {
                if !self.walk.open_span()? {
                    break None;
                }
            } else if self.items.len() >= size.items.max(1) || self.bytes > size.bytes {
                break Some(self.walk.place()?);
            } else if let Shape::Groups(grouping) = self.snapshots.selection.shape {
                self.add_group(grouping)?;
            } else {
                self.add_row()?;
            }
        };
        self.reduce()?;
        let mut page = Page {
            items: self.items,
            next,
        };
        page.trim(size.bytes);
        Ok(page)
    }

    fn add_row(&mut self) -> Result<()> {
        let (place, row) = (self.walk.place()?, self.walk.row()?);
        let mut text = Vec::with_capacity(64 + row.emitted.key.len() + row.emitted.value.len());
        let id = reply::write_row(&row, self.snapshots.selection.include_docs, &mut text);
        self.walk.pass(1);
        self.bytes += ITEM_BYTES + place.edge.len() + text.len();
        let content = Content::Row(text.into(), id);
        self.items.push(Item { place, content });
        Ok(())
    }

    fn next_group(&mut self, grouping: Grouping) -> Result<(Group, bool), TreeError> {
        if self.split_rows == 0 {
            let group = self.walk.whole_group(grouping)?;
            if self.read.split.as_ref() != Some(&group.place.edge) {
                return Ok((group, false));
            }
            self.split_rows = group.summary.rows;
        }
        self.split_rows -= 1;
        Ok((self.walk.one_row(grouping)?, true))
    }

    fn add_group(&mut self, grouping: Grouping) -> Result<()> {
        let first = self.walk.place()?.edge;
        let (mut group, is_split) = self.next_group(grouping)?;
        self.walk.pass(group.summary.rows);
        let mut partial = PartialGroup {
            key: std::mem::take(&mut group.key),
            first,
            is_split,
            summary: group.summary,
            refusal: None,
            reductions: Vec::new(),
        };
        let place = std::mem::take(&mut group.place);
        match self.snapshots.view.definition.reduce {
            Some(Reduce::Builtin(builtin)) if builtin.accepts(&group.summary) => {}
            Some(Reduce::Builtin(builtin)) => {
                let reader = &mut self.walk.reader;
                partial.refusal = Some(builtin.first_refusal(reader, group.ranks.start)?);
            }
            _ => {
                self.unreduced_bytes += group.summary.bytes;
                self.unreduced.push(group);
            }
        }
        self.bytes += ITEM_BYTES + size_of::<PartialGroup>();
        self.bytes += place.edge.len() + partial.key.len() + partial.first.len();
        let content = Content::Group(partial.into());
        self.items.push(Item { place, content });
        if self.unreduced.len() >= reduce::CALL_GROUPS || self.unreduced_bytes >= CALL_BYTES {
            self.reduce()?;
        }
        Ok(())
    }

    fn reduce(&mut self) -> Result<()> {
        if self.unreduced.is_empty() {
            return Ok(());
        }
        let cancel = (self.cancel).ok_or_else(|| Error::from(TreeError::WouldBlock))?;
        let reducer =
            CustomReducer::new(&self.snapshots.view, self.local, &self.walk.reader, cancel)?;
        let values = reducer.reduce(&self.unreduced)?;
        let start = self.items.len() - self.unreduced.len();
        for (item, value) in self.items[start..].iter_mut().zip(values) {
            self.bytes += reduce::size_of_reduced(&value);
            if let Content::Group(group) = &mut item.content {
                group.reductions.push(value);
            }
        }
        self.unreduced.clear();
        self.unreduced_bytes = 0;
        Ok(())
    }
}
