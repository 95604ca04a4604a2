//! What the stages of one run share.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::lookups::Lookups;
use crate::budget::{Budget, Held};
use crate::data::{Data, Flow, Keyspace, Nodes, Reads};
use crate::error::Result;
use crate::evaluator::{Binding, Evaluator};
use crate::planner::Plan;
use crate::syntax::{KeyspaceName, Slot, Source, Term};
use crate::value::{Text, Value};

/// The next stage, which finds its row in the frame.
pub type Next<'a> = &'a mut dyn FnMut(&mut Evaluator<'_>) -> Result<Flow>;
/// Takes a query's results.
pub type Output<'a> = &'a mut dyn FnMut(&mut Evaluator<'_>, Value) -> Result<Flow>;

pub const MORE: Flow = Flow::Continue(());
pub const ENOUGH: Flow = Flow::Break(());

/// Calls `visit` for each item, until it has had enough.
pub fn each<T>(
    items: impl IntoIterator<Item = T>,
    mut visit: impl FnMut(T) -> Result<Flow>,
) -> Result<Flow> {
    for item in items {
        if visit(item)?.is_break() {
            return Ok(ENOUGH);
        }
    }
    Ok(MORE)
}

pub struct OpenKeyspace<'a> {
    pub name: &'a KeyspaceName,
    /// As META gives it.
    pub path: Text,
    pub reads: Reads<'a>,
    /// Absent in a share, which only reads.
    pub whole: Option<&'a dyn Keyspace>,
}

impl<'a> OpenKeyspace<'a> {
    pub fn new(name: &'a KeyspaceName, reads: Reads<'a>, whole: Option<&'a dyn Keyspace>) -> Self {
        Self {
            name,
            path: name.path().into(),
            reads,
            whole,
        }
    }

    pub fn whole(&self) -> &'a dyn Keyspace {
        self.whole.expect("no fragment writes")
    }
}

/// A term's rows, by the key of its probe.
pub struct Table<'a> {
    pub rows: HashMap<Vec<u8>, Vec<Binding>>,
    pub held: Held<'a>,
}

pub struct Executor<'a> {
    pub(super) plan: &'a Plan,
    /// Absent in a share.
    data: Option<&'a dyn Data>,
    pub(super) budget: &'a Budget,
    /// A share has only the one that its fragment reads.
    keyspaces: Vec<Option<OpenKeyspace<'a>>>,
    /// The hash tables of joins, by the term's slot. `None` marks a term that has been read
    /// without one, and may get one the next time.
    pub(super) tables: RefCell<HashMap<Slot, Option<Rc<Table<'a>>>>>,
    /// The terms that the nodes have been seen to look up for each row.
    pub(super) read_by_row: RefCell<HashSet<Slot>>,
    /// For each term of a join whose rows are being gone through.
    pub(super) lookups: RefCell<HashMap<Slot, Lookups<'a>>>,
    /// Whether the query being run is inside an expression.
    pub(super) is_nested: Cell<bool>,
    /// Whether documents are being added while others are read.
    pub(super) is_inserting: Cell<bool>,
}

impl<'a> Executor<'a> {
    pub fn new(
        plan: &'a Plan,
        keyspaces: Vec<Option<OpenKeyspace<'a>>>,
        data: Option<&'a dyn Data>,
        budget: &'a Budget,
    ) -> Self {
        Self {
            plan,
            data,
            budget,
            keyspaces,
            tables: RefCell::default(),
            read_by_row: RefCell::default(),
            lookups: RefCell::default(),
            is_nested: Cell::new(false),
            is_inserting: Cell::new(false),
        }
    }

    pub(super) fn is_share(&self) -> bool {
        self.data.is_none()
    }

    pub(super) fn data(&self) -> &'a dyn Data {
        self.data.expect("no fragment reads or changes the catalog")
    }

    pub(super) fn keyspace_of(&self, term: &Term) -> Option<&OpenKeyspace<'a>> {
        let Source::Keyspace(place) = term.source else {
            return None;
        };
        let keyspace = self.keyspaces[place].as_ref();
        Some(keyspace.expect("a fragment reads only one keyspace"))
    }

    /// Present if the term is a keyspace of a cluster.
    pub(super) fn nodes_of(&self, term: &Term) -> Option<&'a dyn Nodes> {
        match self.keyspace_of(term)?.reads {
            Reads::Elsewhere(nodes) => Some(nodes),
            Reads::Here(_) => None,
        }
    }

    pub(super) fn nodes(&self, term: &Term) -> &'a dyn Nodes {
        self.nodes_of(term).expect("the term is in a cluster")
    }

    /// The keyspace of a term that is written to, or is otherwise known to be one.
    pub(super) fn target(&self, term: &Term) -> &OpenKeyspace<'a> {
        self.keyspace_of(term)
            .expect("the binder allows only keyspaces as targets")
    }
}
