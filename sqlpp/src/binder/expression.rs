//! Binding expressions.

use super::scope::{Binder, Role, invalid};
use crate::error::{Error, Result};
use crate::syntax::{Aggregate, Expr, Let, Operator, Range, Slot, Subquery};

impl Binder<'_> {
    pub fn expr(&mut self, expr: &mut Expr) -> Result<()> {
        match expr {
            Expr::Name { name, is_quoted } => *expr = self.resolve(name, *is_quoted)?,
            Expr::Parameter(name) => {
                let slot = (self.bindings.parameters.get(name).copied())
                    .unwrap_or_else(|| self.new_slot());
                self.bindings.parameters.insert(name.clone(), slot);
                *expr = Expr::Fixed(slot);
            }
            Expr::Aggregate(aggregate) => *expr = Expr::Variable(self.aggregate(aggregate)?),
            Expr::Total => *expr = Expr::Variable(self.total()?),
            Expr::Member(object, name) => {
                if &**name == "xattrs" && matches!(**object, Expr::Operation(Operator::Meta, _)) {
                    return Err(Error::unsupported("META().xattrs"));
                }
                self.expr(object)?;
            }
            Expr::Operation(Operator::Meta, operands) => self.meta(operands)?,
            Expr::Operation(_, operands) | Expr::Call(_, operands) => self.all(operands)?,
            Expr::Loop(each) => self.scoped(|this| {
                this.ranges(&mut each.ranges)?;
                this.all(
                    each.when
                        .iter_mut()
                        .chain(&mut each.name)
                        .chain([&mut each.body]),
                )
            })?,
            Expr::Subquery(subquery) => self.subquery(subquery)?,
            Expr::Constant(_) | Expr::Variable(_) | Expr::Fixed(_) => {}
        }
        Ok(())
    }

    pub(super) fn all<'e>(&mut self, all: impl IntoIterator<Item = &'e mut Expr>) -> Result<()> {
        all.into_iter().try_for_each(|expr| self.expr(expr))
    }

    fn meta(&mut self, operands: &mut Vec<Expr>) -> Result<()> {
        self.all(&mut *operands)?;
        if operands.is_empty() {
            operands.push(self.only_document("META()")?);
        }
        match &operands[0] {
            Expr::Variable(slot) if self.with_metadata.contains(slot) => Ok(()),
            _ => Err(invalid(
                "the argument of META must be the alias of a bucket or a collection; what comes \
                 from NEST, UNNEST, LET, a loop or a subquery has no metadata",
            )),
        }
    }

    /// Declares the variables of one FOR.
    pub(super) fn ranges(&mut self, ranges: &mut [Range]) -> Result<()> {
        self.all(ranges.iter_mut().map(|range| &mut range.source))?;
        let first = self.scope.len();
        let variables =
            (ranges.iter_mut()).flat_map(|it| it.position.iter_mut().chain([&mut it.element]));
        variables
            .into_iter()
            .try_for_each(|variable| self.declare(variable, Role::Plain, first))
    }

    /// Each may use those before it.
    pub(super) fn lets(
        &mut self,
        lets: &mut [Let],
        role: Role,
        siblings_from: usize,
    ) -> Result<()> {
        for Let { variable, value } in lets {
            self.expr(value)?;
            self.declare(variable, role, siblings_from)?;
        }
        Ok(())
    }

    fn subquery(&mut self, subquery: &mut Subquery) -> Result<()> {
        let outer = std::mem::replace(&mut self.outermost_used, usize::MAX);
        self.query(&mut subquery.query, Role::Plain)?;
        let is_independent = self.outermost_used >= self.scope.len();
        subquery.result = is_independent.then(|| self.new_slot());
        self.outermost_used = self.outermost_used.min(outer);
        Ok(())
    }

    fn aggregate(&mut self, written: &Aggregate) -> Result<Slot> {
        let mut gathered = self.gathered.take().ok_or_else(|| {
            invalid("an aggregate may be only in a projection, LETTING, HAVING or ORDER BY, and not in another")
        })?;
        let mut aggregate = written.clone();
        self.hidden.push(gathered.visible..self.scope.len());
        self.all(aggregate.filter.iter_mut().chain([&mut aggregate.argument]))?;
        self.hidden.pop();
        let slot = self.new_slot();
        gathered.aggregates.push((slot, aggregate));
        self.gathered = Some(gathered);
        Ok(slot)
    }

    fn total(&mut self) -> Result<Slot> {
        let unused = self.new_slot();
        let gathered = self.gathered.as_mut().filter(|it| it.allows_total);
        let gathered =
            gathered.ok_or_else(|| invalid("OVER may be only in a projection or ORDER BY"))?;
        Ok(*gathered.total.get_or_insert(unused))
    }
}
