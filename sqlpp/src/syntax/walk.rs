//! Visiting the expressions of a tree.

use super::query::{Body, Expr, Query, Rows, Select, Slot, Source, Term};
use crate::functions::Purity;

/// Defines the same walk for shared and for exclusive references.
macro_rules! walks {
    ($children:ident, $expressions:ident $(, $mutable:tt)?) => {
        impl Expr {
            /// The expressions directly inside it, including those of a subquery.
            pub fn $children(&$($mutable)? self) -> Vec<&$($mutable)? Self> {
                let mut all = Vec::new();
                match self {
                    Self::Member(object, _) => all.push(&$($mutable)? **object),
                    Self::Operation(_, operands) | Self::Call(_, operands) => all.extend(operands),
                    Self::Aggregate(aggregate) => {
                        all.push(&$($mutable)? aggregate.argument);
                        all.extend(&$($mutable)? aggregate.filter);
                    }
                    Self::Loop(each) => {
                        for range in &$($mutable)? each.ranges {
                            all.push(&$($mutable)? range.source);
                        }
                        all.extend(&$($mutable)? each.when);
                        all.extend(&$($mutable)? each.name);
                        all.push(&$($mutable)? each.body);
                    }
                    Self::Subquery(subquery) => subquery.query.$expressions(&mut all),
                    _ => {}
                }
                all
            }
        }

        impl Term {
            pub fn $expressions<'a>(&'a $($mutable)? self, all: &mut Vec<&'a $($mutable)? Expr>) {
                if let Source::Expr(source) = &$($mutable)? self.source {
                    all.push(source);
                }
                all.extend(&$($mutable)? self.keys);
                all.extend(&$($mutable)? self.on);
                all.extend(&$($mutable)? self.filter);
            }
        }

        impl Rows {
            pub fn $expressions<'a>(&'a $($mutable)? self, all: &mut Vec<&'a $($mutable)? Expr>) {
                for term in &$($mutable)? self.terms {
                    term.$expressions(all);
                }
                for binding in &$($mutable)? self.lets {
                    all.push(&$($mutable)? binding.value);
                }
                all.extend(&$($mutable)? self.filter);
            }
        }

        impl Query {
            /// Adds its outermost expressions to `all`.
            pub fn $expressions<'a>(&'a $($mutable)? self, all: &mut Vec<&'a $($mutable)? Expr>) {
                for binding in &$($mutable)? self.with {
                    all.push(&$($mutable)? binding.value);
                }
                match &$($mutable)? self.body {
                    Body::Set(set) => {
                        set.left.$expressions(all);
                        set.right.$expressions(all);
                    }
                    Body::Select(select) => {
                        select.rows.$expressions(all);
                        if let Some(grouping) = &$($mutable)? select.grouping {
                            for bindings in [&$($mutable)? grouping.keys, &$($mutable)? grouping.letting] {
                                for binding in bindings {
                                    all.push(&$($mutable)? binding.value);
                                }
                            }
                            for (_, aggregate) in &$($mutable)? grouping.aggregates {
                                all.push(&$($mutable)? aggregate.argument);
                                all.extend(&$($mutable)? aggregate.filter);
                            }
                            all.extend(&$($mutable)? grouping.having);
                        }
                        for item in &$($mutable)? select.projection.items {
                            all.push(&$($mutable)? item.expr);
                        }
                    }
                }
                for term in &$($mutable)? self.order {
                    all.push(&$($mutable)? term.expr);
                }
                all.extend(&$($mutable)? self.limit);
                all.extend(&$($mutable)? self.offset);
            }
        }
    };
}

walks!(children, expressions);
walks!(children_mut, expressions_mut, mut);

impl Term {
    pub fn is_expression(&self) -> bool {
        matches!(self.source, Source::Expr(_))
    }
}

impl Query {
    /// Its SELECTs, each with the query whose body it is. Not those of its subqueries.
    pub fn selects(&self) -> Vec<(&Self, &Select)> {
        match &self.body {
            Body::Select(select) => vec![(self, select)],
            Body::Set(set) => [set.left.selects(), set.right.selects()].concat(),
        }
    }

    /// It and its subqueries, however deep they lie.
    pub fn with_subqueries(&self) -> Vec<&Self> {
        let mut expressions = Vec::new();
        self.expressions(&mut expressions);
        let mut all = vec![self];
        all.extend(expressions.into_iter().flat_map(Expr::subqueries));
        all
    }

    /// The terms of its SELECTs. Not those of its subqueries.
    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        (self.selects().into_iter()).flat_map(|(_, select)| &select.rows.terms)
    }

    fn reads_keyspace(&self) -> bool {
        !self.terms().all(Term::is_expression)
    }
}

impl Expr {
    /// Whether `test` holds for it or for anything inside it.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Member(object, _) => object.any(test),
                Self::Operation(_, all) | Self::Call(_, all) => all.iter().any(|it| it.any(test)),
                _ => self.children().into_iter().any(|it| it.any(test)),
            }
    }

    /// Calls `visit` for it and for everything inside it.
    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        for child in self.children() {
            child.visit(visit);
        }
    }

    /// The queries inside it, however deep they lie.
    pub fn subqueries(&self) -> Vec<&Query> {
        let mut all = Vec::new();
        self.visit(&mut |it| {
            if let Self::Subquery(subquery) = it {
                all.push(&subquery.query);
            }
        });
        all
    }

    pub fn mentions(&self, slot: Slot) -> bool {
        self.any(&|it| matches!(it, Self::Variable(own) if *own == slot))
    }

    pub fn is_volatile(&self) -> bool {
        self.any(&|it| matches!(it, Self::Call(function, _) if function.purity == Purity::Volatile))
    }

    /// Whether a node can evaluate it without reading a keyspace, once it has been given the
    /// variables and the results of the subqueries that run only once.
    pub fn is_portable(&self) -> bool {
        match self {
            Self::Subquery(subquery) if subquery.result.is_some() => true,
            Self::Subquery(subquery) if subquery.query.reads_keyspace() => false,
            _ => self.children().into_iter().all(Self::is_portable),
        }
    }

    /// The variables that a loop declares.
    fn declared(&self) -> impl Iterator<Item = Slot> {
        let ranges = match self {
            Self::Loop(each) => &each.ranges[..],
            _ => &[],
        };
        let variables = ranges
            .iter()
            .flat_map(|it| it.position.iter().chain([&it.element]));
        variables.map(|variable| variable.slot)
    }

    /// Whether its value depends on no variable but its own and these, and on no chance.
    pub fn depends_only_on(&self, slots: &[Slot]) -> bool {
        match self {
            Self::Variable(slot) => slots.contains(slot),
            Self::Subquery(subquery) => subquery.result.is_some(),
            Self::Call(function, _) if function.purity == Purity::Volatile => false,
            Self::Loop(_) => {
                let slots: Vec<_> = slots.iter().copied().chain(self.declared()).collect();
                self.children().iter().all(|it| it.depends_only_on(&slots))
            }
            _ => self.children().iter().all(|it| it.depends_only_on(slots)),
        }
    }

    /// A copy that equals any other expression which differs only in its loops' variables.
    /// `renamed` has pairs of a slot and the one that replaces it.
    pub fn normalized(&self, renamed: &[(Slot, Slot)]) -> Self {
        let mut copy = self.clone();
        copy.rename(&mut renamed.to_vec());
        copy
    }

    fn rename(&mut self, renamed: &mut Vec<(Slot, Slot)>) {
        let outer = renamed.len();
        match self {
            Self::Variable(slot) => {
                let found = renamed.iter().find(|(old, _)| old == slot);
                *slot = found.map_or(*slot, |(_, new)| *new);
            }
            Self::Loop(each) => {
                for range in &mut each.ranges {
                    for variable in range.position.iter_mut().chain([&mut range.element]) {
                        let new = Slot::MAX - renamed.len();
                        renamed.push((variable.slot, new));
                        (variable.slot, variable.name) = (new, "".into());
                    }
                }
            }
            _ => {}
        }
        for child in self.children_mut() {
            child.rename(renamed);
        }
        renamed.truncate(outer);
    }
}
