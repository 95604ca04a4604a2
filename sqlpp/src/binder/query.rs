//! Binding queries.

use foldhash::HashSet;

use super::grouping::regroup;
use super::scope::{Binder, Document, Entry, Gathered, Role, invalid};
use crate::error::Result;
use crate::syntax::{
    Body, Expr, Item, Join, Path, Privilege, Projection, Query, Rows, Select, SortTerm, Source,
    Term, Variable,
};

/// Gives each part of WHERE to the last term that it uses, so that rows are dropped early.
fn place_filters(rows: &mut Rows) {
    for condition in std::mem::take(&mut rows.filter) {
        let uses_let = condition.any(&|it| {
            matches!(it, Expr::Variable(slot) if rows.lets.iter().any(|it| it.variable.slot == *slot))
        });
        let last_used =
            (rows.terms.iter()).rposition(|term| condition.mentions(term.variable.slot));
        match rows.terms.get_mut(last_used.unwrap_or(0)) {
            Some(term) if !uses_let && !condition.is_volatile() => term.filter.push(condition),
            _ => rows.filter.push(condition),
        }
    }
}

impl Binder<'_> {
    /// `role` is that of the variables of its WITH.
    pub(super) fn query(&mut self, query: &mut Query, role: Role) -> Result<()> {
        let outer = (
            self.gathered.take(),
            std::mem::take(&mut self.implied_aliases),
        );
        self.scoped(|this| {
            this.lets(&mut query.with, role, this.scope.len())?;
            this.all(query.limit.iter_mut().chain(&mut query.offset))?;
            let set = match &mut query.body {
                Body::Select(select) => return this.select(select, &mut query.order),
                Body::Set(set) => set,
            };
            this.query(&mut set.left, Role::Plain)?;
            this.query(&mut set.right, Role::Plain)?;
            let mut row = Variable::named("");
            this.declare_result(&set.left, &mut row)?;
            set.row = row.slot;
            this.all(query.order.iter_mut().map(|term| &mut term.expr))
        })?;
        (self.gathered, self.implied_aliases) = outer;
        Ok(())
    }

    /// Makes one result of `query` the document. A RAW one also has its alias.
    pub(super) fn declare_result(&mut self, query: &Query, row: &mut Variable) -> Result<()> {
        self.document = Document::At(self.scope.len());
        self.declare(row, Role::Plain, self.scope.len())?;
        let projection = query.projection();
        if let Some(name) = projection
            .items
            .first()
            .and_then(|it| it.name.clone())
            .filter(|_| projection.is_raw)
        {
            self.scope.push(Entry {
                name,
                slot: row.slot,
                role: Role::Plain,
            });
        }
        Ok(())
    }

    fn select(&mut self, select: &mut Select, order: &mut Vec<SortTerm>) -> Result<()> {
        let first = self.scope.len();
        self.rows(&mut select.rows, &[Privilege::Select])?;
        let visible = self.scope.len();
        if let Some(grouping) = &mut select.grouping {
            self.all(grouping.keys.iter_mut().map(|key| &mut key.value))?;
            for key in &mut grouping.keys {
                self.declare(&mut key.variable, Role::Plain, visible)?;
            }
        }
        self.gathered = Some(Gathered {
            visible,
            aggregates: Vec::new(),
            allows_total: false,
            total: None,
        });
        if let Some(grouping) = &mut select.grouping {
            self.lets(&mut grouping.letting, Role::Plain, first)?;
            self.all(&mut grouping.having)?;
        }
        if let Some(gathered) = &mut self.gathered {
            gathered.allows_total = true;
        }
        self.projection(&mut select.projection, &select.rows.terms)?;
        self.order(order, &mut select.projection.items)?;
        let gathered = self.gathered.take().expect("subqueries put it back");
        select.total = gathered.total;
        if !gathered.aggregates.is_empty() {
            select.grouping.get_or_insert_default().aggregates = gathered.aggregates;
        }
        regroup(select, order)
    }

    fn order(&mut self, order: &mut [SortTerm], items: &mut [Item]) -> Result<()> {
        if order.is_empty() {
            return Ok(());
        }
        for item in &mut *items {
            let Some(name) = item.name.clone() else {
                continue;
            };
            let mut variable = Variable::named(name);
            self.declare(&mut variable, Role::Output, self.scope.len())?;
            item.slot = Some(variable.slot);
            if !item.has_explicit_alias {
                self.implied_aliases.extend(self.scope.pop());
            }
        }
        self.all(order.iter_mut().map(|term| &mut term.expr))?;
        for item in items {
            item.slot
                .take_if(|slot| !order.iter().any(|term| term.expr.mentions(*slot)));
        }
        Ok(())
    }

    pub(super) fn projection(&mut self, projection: &mut Projection, terms: &[Term]) -> Result<()> {
        let mut names = HashSet::default();
        for item in &mut projection.items {
            self.expr(&mut item.expr)?;
            if let Some(name) = item.name.clone().and_then(|name| names.replace(name)) {
                return Err(invalid(format!(
                    "Duplicate result alias {name:.100}; give one another with AS"
                )));
            }
        }
        if projection.has_star {
            let items = terms.iter().map(|term| Item {
                expr: Expr::Variable(term.variable.slot),
                name: Some(term.variable.name.clone()),
                has_explicit_alias: false,
                slot: None,
            });
            projection.items.splice(..0, items);
        }
        Ok(())
    }

    /// `privileges` are those that its keyspaces need.
    pub(super) fn rows(&mut self, rows: &mut Rows, privileges: &[Privilege]) -> Result<()> {
        let first = self.scope.len();
        for term in &mut rows.terms {
            self.term(term, first, privileges)?;
        }
        self.lets(&mut rows.lets, Role::Plain, first)?;
        self.all(&mut rows.filter)?;
        place_filters(rows);
        Ok(())
    }

    /// `first` is where the terms of its FROM begin in the scope.
    pub(super) fn term(
        &mut self,
        term: &mut Term,
        first: usize,
        privileges: &[Privilege],
    ) -> Result<()> {
        if let Source::Expr(source) = &term.source
            && let Some(path) = self
                .as_keyspace(source)
                .filter(|_| term.join != Join::Unnest)
        {
            term.source = Source::Path(path);
        }
        match &mut term.source {
            Source::Path(path) => term.source = Source::Keyspace(self.keyspace(path, privileges)?),
            Source::Expr(source) => self.expr(source)?,
            Source::System(_) if privileges != [Privilege::Select] => {
                return Err(invalid("a system keyspace can only be read"));
            }
            Source::System(_) => self.bindings.reads_system = true,
            Source::Keyspace(_) => {}
        }
        let is_keyspace = matches!(term.source, Source::Keyspace(_));
        if term.keys.is_some() && !is_keyspace {
            return Err(invalid(
                "USE KEYS and ON KEYS need a bucket or a collection",
            ));
        }
        self.all(&mut term.keys)?;
        let role = if is_keyspace && !term.has_explicit_alias {
            Role::KeyspaceName
        } else {
            Role::Plain
        };
        self.document = if self.scope.len() == first {
            Document::At(first)
        } else {
            Document::Ambiguous
        };
        self.declare(&mut term.variable, role, first)?;
        if is_keyspace {
            self.with_metadata.insert(term.variable.slot);
        }
        self.all(&mut term.on)?;
        // The alias of a NEST is one document in its ON, and an array of values after that.
        if term.join == Join::Nest {
            self.with_metadata.remove(&term.variable.slot);
        }
        Ok(())
    }

    /// In FROM, a path is a keyspace unless it starts at a variable.
    fn as_keyspace(&self, source: &Expr) -> Option<Path> {
        let (Expr::Name { name: start, .. }, rest) = source.as_path() else {
            return None;
        };
        let is_variable = self.find(start).is_some_and(|place| {
            self.scope[place].role != Role::KeyspaceName || !matches!(rest.len(), 0 | 2)
        });
        let parts = [start].into_iter().chain(rest).cloned().collect();
        (!is_variable).then_some(Path {
            parts,
            is_absolute: false,
        })
    }
}
