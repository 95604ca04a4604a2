//! Whole statements.

use std::fmt;

use taproom_store::CollectionName;

use super::index::IndexSyntax;
use super::query::{Expr, Let, Path, Projection, Query, Range, Rows, Select, Slot, Term, Variable};
use crate::value::Text;

/// A collection, in full.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyspaceName {
    /// Its bucket's name.
    pub bucket: Text,
    /// Its scope's name and its own.
    pub collection: CollectionName,
}

impl KeyspaceName {
    /// As in `default:bucket.scope.collection`.
    pub(crate) fn path(&self) -> String {
        if self.collection.is_default() {
            return ["default:", &self.bucket].concat();
        }
        ["default:", &self.bucket, ".", self.collection.as_str()].concat()
    }
}

/// As a statement would name it.
impl fmt::Display for KeyspaceName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", quoted(&self.bucket))?;
        if !self.collection.is_default() {
            let (scope, collection) = self.collection.parts();
            write!(out, ".{}.{}", quoted(scope), quoted(collection))?;
        }
        Ok(())
    }
}

/// A name in backticks.
pub fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('\\', r"\\").replace('`', "``"))
}

/// Whether it is the word for the whole document.
pub fn is_self(name: &str) -> bool {
    name.eq_ignore_ascii_case("self")
}

/// What a statement does to a keyspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Privilege {
    /// Reads its documents.
    Select,
    /// Adds documents.
    Insert,
    /// Changes documents.
    Update,
    /// Removes documents.
    Delete,
    /// Creates, builds or drops its indexes.
    ManageIndexes,
}

/// What a request's text asks for.
pub enum Parsed {
    Statement(Tree),
    Prepare {
        name: Option<Text>,
        is_forced: bool,
        /// Where the statement starts in the text.
        start: usize,
        tree: Tree,
    },
    Execute {
        name: Text,
        using: Option<Expr>,
    },
}

pub struct Tree {
    pub action: Action,
    pub is_explained: bool,
}

pub enum Action {
    Select(Box<Query>),
    Mutate(Box<Mutation>),
    /// Acts on the indexes of the term's keyspace.
    Indexes(Box<Term>, IndexAction),
    Collections(CollectionAction),
}

pub struct Mutation {
    pub kind: MutationKind,
    pub limit: Option<Expr>,
    pub returning: Option<Projection>,
}

pub enum MutationKind {
    Insert(Box<Insert>),
    /// UPDATE or DELETE. The first term of the rows is the target.
    Change(Rows, Change),
    Merge(Box<Merge>),
}

pub struct Insert {
    pub target: Term,
    pub may_replace: bool,
    /// Each of its results is called `variable` while the one document is worked out.
    pub query: Option<(Query, Variable)>,
    pub documents: Vec<NewDocument>,
}

pub struct NewDocument {
    pub key: Expr,
    pub value: Expr,
    pub options: Option<Expr>,
}

pub enum Change {
    Update(Update),
    Delete,
}

#[derive(Default)]
pub struct Update {
    pub assignments: Vec<Assignment>,
    pub expiration: Option<Expr>,
}

/// One item of SET, or of UNSET, whose value is MISSING.
pub struct Assignment {
    pub path: Expr,
    pub value: Expr,
    /// Outermost first.
    pub loops: Vec<Vec<Range>>,
    pub when: Option<Expr>,
}

pub struct Merge {
    pub source: Term,
    /// Joined to the source.
    pub target: Term,
    pub lets: Vec<Let>,
    /// The first whose condition holds is applied.
    pub when_matched: Vec<(Change, Option<Expr>)>,
    pub otherwise: Option<(NewDocument, Option<Expr>)>,
}

pub enum IndexAction {
    Create {
        name: Text,
        syntax: IndexSyntax,
        options: Option<Expr>,
        may_exist: bool,
    },
    Drop {
        name: Text,
        is_primary: bool,
        may_be_absent: bool,
    },
    /// Each gives a name, or an array of them.
    Build(Vec<Expr>),
}

pub struct CollectionAction {
    /// Once it is bound, a bucket and a scope, and then any collection.
    pub path: Path,
    pub is_scope: bool,
    pub is_creation: bool,
    /// IF EXISTS or IF NOT EXISTS.
    pub is_conditional: bool,
    pub options: Option<Expr>,
}

impl NewDocument {
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        [&self.key, &self.value].into_iter().chain(&self.options)
    }
}

impl Change {
    fn expressions<'a>(&'a self, all: &mut Vec<&'a Expr>) {
        let Self::Update(update) = self else { return };
        all.extend(&update.expiration);
        for assignment in &update.assignments {
            all.extend(assignment.loops.iter().flatten().map(|range| &range.source));
            all.extend(
                [&assignment.path, &assignment.value]
                    .into_iter()
                    .chain(&assignment.when),
            );
        }
    }
}

impl Mutation {
    fn expressions<'a>(&'a self, all: &mut Vec<&'a Expr>) {
        all.extend(&self.limit);
        all.extend(
            self.returning
                .iter()
                .flat_map(|it| &it.items)
                .map(|item| &item.expr),
        );
        match &self.kind {
            MutationKind::Insert(insert) => {
                insert
                    .query
                    .iter()
                    .for_each(|(query, _)| query.expressions(all));
                all.extend(insert.documents.iter().flat_map(NewDocument::expressions));
            }
            MutationKind::Change(rows, change) => {
                rows.expressions(all);
                change.expressions(all);
            }
            MutationKind::Merge(merge) => {
                merge.source.expressions(all);
                merge.target.expressions(all);
                all.extend(merge.lets.iter().map(|it| &it.value));
                for (change, condition) in &merge.when_matched {
                    change.expressions(all);
                    all.extend(condition);
                }
                if let Some((document, condition)) = &merge.otherwise {
                    all.extend(document.expressions().chain(condition));
                }
            }
        }
    }
}

/// A term, and the SELECT that it is in, if it is in one.
pub type Located<'a> = (&'a Term, Option<(&'a Query, &'a Select)>);

fn term_of_query(query: &Query, slot: Slot) -> Option<Located<'_>> {
    query.selects().into_iter().find_map(|(query, select)| {
        let term = (select.rows.terms.iter()).find(|it| it.variable.slot == slot)?;
        Some((term, Some((query, select))))
    })
}

fn term_of_expr(expr: &Expr, slot: Slot) -> Option<Located<'_>> {
    let own = match expr {
        Expr::Subquery(subquery) => term_of_query(&subquery.query, slot),
        _ => None,
    };
    own.or_else(|| (expr.children().into_iter()).find_map(|it| term_of_expr(it, slot)))
}

impl Action {
    /// The term that is read into a slot.
    pub fn term_of(&self, slot: Slot) -> Option<Located<'_>> {
        let is_wanted = |term: &&Term| term.variable.slot == slot;
        let own = match self {
            Self::Select(query) => term_of_query(query, slot),
            Self::Mutate(mutation) => match &mutation.kind {
                MutationKind::Insert(insert) => {
                    (insert.query.as_ref()).and_then(|(query, _)| term_of_query(query, slot))
                }
                MutationKind::Change(rows, _) => {
                    rows.terms.iter().find(is_wanted).map(|it| (it, None))
                }
                MutationKind::Merge(merge) => {
                    let mut both = [&merge.source, &merge.target].into_iter();
                    both.find(is_wanted).map(|it| (it, None))
                }
            },
            Self::Indexes(..) | Self::Collections(_) => None,
        };
        own.or_else(|| (self.expressions().into_iter()).find_map(|it| term_of_expr(it, slot)))
    }

    /// Its outermost expressions.
    pub fn expressions(&self) -> Vec<&Expr> {
        let mut all = Vec::new();
        match self {
            Self::Select(query) => query.expressions(&mut all),
            Self::Mutate(mutation) => mutation.expressions(&mut all),
            Self::Indexes(_, IndexAction::Build(names)) => all.extend(names),
            Self::Indexes(_, IndexAction::Create { options, .. })
            | Self::Collections(CollectionAction { options, .. }) => all.extend(options),
            Self::Indexes(_, IndexAction::Drop { .. }) => {}
        }
        all
    }
}
