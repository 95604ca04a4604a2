//! Expressions and queries, each of which may hold the other.

use crate::functions::{Arithmetic, Function};
use crate::value::{Text, Value};

/// Where a variable's value is kept during a run. No two variables of a statement share one.
pub type Slot = usize;

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Constant(Value),
    /// The binder replaces it with a variable, or with a member of the document.
    Name {
        name: Text,
        /// In backticks, `self` is a name like any other.
        is_quoted: bool,
    },
    /// The binder replaces it with [`Self::Fixed`]. A positional one has its number as its name.
    Parameter(Text),
    /// The binder moves it to the [`Grouping`], and leaves a variable here.
    Aggregate(Box<Aggregate>),
    /// `COUNT(*) OVER ()`. The binder replaces it with a variable.
    Total,
    Variable(Slot),
    /// A variable that has one value throughout a run, as a parameter has.
    Fixed(Slot),
    Member(Box<Expr>, Text),
    Operation(Operator, Vec<Expr>),
    Call(&'static Function, Vec<Expr>),
    Loop(Box<Loop>),
    Subquery(Box<Subquery>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    And,
    Or,
    Not,
    Compare(Comparison),
    Is(Kind),
    /// `IS NOT DISTINCT FROM`
    Same,
    Between,
    /// A third operand is the escape.
    Like,
    In,
    Within,
    Exists,
    Arithmetic(Arithmetic),
    Concat,
    /// `a[b]`
    Element,
    /// `a.[b]`
    ComputedMember,
    /// ``a.`b`i``
    MemberInAnyCase,
    /// The end may be left out.
    Slice,
    Array,
    /// Names and values in turn.
    Object,
    /// Conditions and results in turn, then the default.
    Case,
    /// A value, then candidates and results in turn, then the default.
    CaseOf,
    /// Its operand is a variable, once it is bound.
    Meta,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// What IS asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    NotNull,
    Missing,
    NotMissing,
    Valued,
    NotValued,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: Text,
    pub slot: Slot,
}

impl Variable {
    pub fn named(name: impl Into<Text>) -> Self {
        Self {
            name: name.into(),
            slot: 0,
        }
    }
}

/// ANY, EVERY, ARRAY, FIRST or OBJECT.
#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    pub kind: LoopKind,
    /// They advance together, as far as the shortest.
    pub ranges: Vec<Range>,
    pub when: Option<Expr>,
    /// The name of OBJECT's member.
    pub name: Option<Expr>,
    pub body: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopKind {
    Any,
    Every,
    AnyAndEvery,
    Array,
    First,
    Object,
}

/// `position : element IN source`
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    pub position: Option<Variable>,
    pub element: Variable,
    /// WITHIN takes every descendant.
    pub is_deep: bool,
    pub source: Expr,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Aggregate {
    pub kind: AggregateKind,
    pub is_distinct: bool,
    /// A constant, for `COUNT(*)`.
    pub argument: Expr,
    pub filter: Option<Expr>,
}

impl Aggregate {
    /// Whether it is `COUNT(*)`, however that was spelled.
    pub fn counts_rows(&self) -> bool {
        matches!(&self.argument, Expr::Constant(value) if value.is_valued())
            && self.kind == AggregateKind::Count
            && !self.is_distinct
            && self.filter.is_none()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AggregateKind {
    Count,
    CountNumbers,
    Sum,
    Average,
    Min,
    Max,
    Array,
    Median,
    Variance(Spread),
    Deviation(Spread),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    Population,
    Sample,
    /// Like a sample's, but zero for one value.
    SampleOrZero,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Subquery {
    pub query: Query,
    /// Where its result is kept, if it uses no variable from outside and so runs only once.
    pub result: Option<Slot>,
}

/// `variable = value`
#[derive(Clone, Debug, PartialEq)]
pub struct Let {
    pub variable: Variable,
    pub value: Expr,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub with: Vec<Let>,
    pub body: Body,
    pub order: Vec<SortTerm>,
    pub limit: Option<Expr>,
    pub offset: Option<Expr>,
}

impl Query {
    /// That of its first SELECT, which names its results.
    pub fn projection(&self) -> &Projection {
        match &self.body {
            Body::Select(select) => &select.projection,
            Body::Set(set) => set.left.projection(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Select(Box<Select>),
    Set(Box<SetOperation>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct SetOperation {
    pub kind: SetKind,
    pub keeps_repeats: bool,
    pub left: Query,
    pub right: Query,
    /// Holds each result for ORDER BY.
    pub row: Slot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetKind {
    Union,
    Intersect,
    Except,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SortTerm {
    pub expr: Expr,
    pub is_descending: bool,
    /// NULLS FIRST or LAST has moved the unknown values to the other end.
    pub moves_unknowns: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Select {
    pub rows: Rows,
    pub grouping: Option<Grouping>,
    /// Holds `COUNT(*) OVER ()`, if that is used.
    pub total: Option<Slot>,
    pub projection: Projection,
    pub is_distinct: bool,
}

/// FROM, LET and WHERE.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rows {
    pub terms: Vec<Term>,
    pub lets: Vec<Let>,
    /// What must all be true. The binder moves each part to the last term that it uses, unless
    /// it uses a LET or a volatile function.
    pub filter: Vec<Expr>,
}

/// One term of FROM, with the way in which it joins those before it.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub source: Source,
    pub variable: Variable,
    pub has_explicit_alias: bool,
    pub join: Join,
    /// Whether a row that has no match is kept.
    pub is_outer: bool,
    /// USE KEYS or ON KEYS.
    pub keys: Option<Expr>,
    /// What must all be true of a match.
    pub on: Vec<Expr>,
    /// Its part of WHERE.
    pub filter: Vec<Expr>,
}

impl Term {
    /// What a document must satisfy to be of any use: `on`, and then `filter` if that can only
    /// drop the document.
    pub fn conditions(&self) -> impl Iterator<Item = &Expr> {
        let is_inner = !self.is_outer && self.join != Join::Nest;
        (self.on.iter()).chain(if is_inner { &self.filter[..] } else { &[] })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Join {
    Pair,
    Nest,
    Unnest,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// The binder replaces it with [`Self::Keyspace`].
    Path(Path),
    /// Its place among the statement's keyspaces.
    Keyspace(usize),
    System(SystemKeyspace),
    Expr(Expr),
}

/// A keyspace or a scope, as it was written.
#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    pub parts: Vec<Text>,
    /// Whether it starts with `default:`.
    pub is_absolute: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemKeyspace {
    Indexes,
    Keyspaces,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grouping {
    /// One without an alias has an empty name.
    pub keys: Vec<Let>,
    pub aggregates: Vec<(Slot, Aggregate)>,
    pub letting: Vec<Let>,
    pub having: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Projection {
    pub items: Vec<Item>,
    pub is_raw: bool,
    /// Whether it has a bare `*`, which the binder turns into an item for each term.
    pub has_star: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub expr: Expr,
    /// `None` for `expr.*`.
    pub name: Option<Text>,
    pub has_explicit_alias: bool,
    /// Holds its value, if ORDER BY uses that.
    pub slot: Option<Slot>,
}

impl Expr {
    pub fn bare_name(name: Text) -> Self {
        Self::Name {
            name,
            is_quoted: false,
        }
    }

    pub fn member(self, name: impl Into<Text>) -> Self {
        Self::Member(Box::new(self), name.into())
    }

    /// The name that a projection or a term gets from it.
    pub fn implied_name(&self) -> Option<&Text> {
        match self {
            Self::Name { name, .. } | Self::Member(_, name) => Some(name),
            Self::Operation(Operator::MemberInAnyCase, operands) => match &operands[1] {
                Self::Constant(Value::Text(name)) => Some(name),
                _ => None,
            },
            _ => None,
        }
    }

    /// Its start, and the names of the members that follow.
    pub fn as_path(&self) -> (&Self, Vec<&Text>) {
        let (mut start, mut names) = (self, Vec::new());
        while let Self::Member(object, name) = start {
            names.push(name);
            start = object;
        }
        names.reverse();
        (start, names)
    }

    /// The parts of it that must all be true.
    pub fn into_conjuncts(self) -> Vec<Self> {
        match self {
            Self::Operation(Operator::And, operands) => operands
                .into_iter()
                .flat_map(Self::into_conjuncts)
                .collect(),
            other => vec![other],
        }
    }
}
