//! Working out the values of bound expressions. It knows nothing of keyspaces: whoever runs a
//! statement fills the frame with documents, and runs the subqueries.

mod frame;
mod loops;
mod membership;
mod operators;

use smallvec::SmallVec;

pub use frame::{Binding, Origin};
pub use loops::{Step, rounds_of};

use crate::budget::{Budget, Held};
use crate::error::{ErrorKind, Result};
use crate::functions::Context;
use crate::syntax::{Expr, Let, Operator, Query, Slot, Subquery};
use crate::value::Value;

/// Runs queries that are inside expressions.
pub trait Subqueries {
    /// At most `limit` of its results.
    fn results(&self, evaluator: &mut Evaluator<'_>, query: &Query, limit: usize) -> Result<Value>;
}

pub struct Evaluator<'a> {
    pub frame: Vec<Binding>,
    pub budget: &'a Budget,
    subqueries: Option<&'a dyn Subqueries>,
    pub functions: Context<'a>,
    sets: membership::Sets<'a>,
    /// For the values of LET and WITH, and the results of subqueries.
    variables: Held<'a>,
}

impl<'a> Evaluator<'a> {
    pub fn new(slots: usize, budget: &'a Budget, subqueries: Option<&'a dyn Subqueries>) -> Self {
        Self {
            frame: vec![Binding::default(); slots],
            budget,
            subqueries,
            functions: Context::new(budget),
            sets: membership::Sets::new(budget),
            variables: budget.claim("the variables"),
        }
    }

    /// Gives a variable a value that is not a document.
    #[inline]
    pub fn set(&mut self, slot: Slot, value: Value) {
        self.frame[slot] = value.into();
    }

    /// Like [`Self::set`], for a value that nothing else accounts for.
    pub fn keep(&mut self, slot: Slot, value: Value) -> Result<()> {
        self.variables.shrink(self.frame[slot].value.size());
        self.variables.grow(value.size())?;
        self.set(slot, value);
        Ok(())
    }

    pub fn assign(&mut self, lets: &[Let]) -> Result<()> {
        for Let { variable, value } in lets {
            let value = self.value(value)?;
            self.keep(variable.slot, value)?;
        }
        Ok(())
    }

    /// Whether all of these are true.
    #[inline]
    pub fn holds<'e>(&mut self, conditions: impl IntoIterator<Item = &'e Expr>) -> Result<bool> {
        for condition in conditions {
            if !self.value(condition)?.is_true() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn value(&mut self, expr: &Expr) -> Result<Value> {
        match expr {
            Expr::Constant(value) => Ok(value.clone()),
            Expr::Variable(slot) | Expr::Fixed(slot) => Ok(self.frame[*slot].value.clone()),
            Expr::Member(object, name) => self.member(object, name),
            Expr::Operation(operator, operands) => self.operation(*operator, operands),
            Expr::Call(function, arguments) => {
                let (arguments, _held) = self.values(arguments)?;
                function.call(&arguments, &self.functions)
            }
            Expr::Loop(each) => self.run_loop(each),
            Expr::Subquery(subquery) => self.subquery(subquery, usize::MAX),
            Expr::Name { .. } | Expr::Parameter(_) | Expr::Aggregate(_) | Expr::Total => {
                Err(ErrorKind::Internal.because("an expression was not bound"))
            }
        }
    }

    /// The values of several expressions, and a claim on their memory. Keep it while they are used.
    fn values(&mut self, all: &[Expr]) -> Result<(SmallVec<[Value; 3]>, Held<'a>)> {
        let (mut values, mut held) = (SmallVec::new(), self.budget.claim("an expression"));
        self.budget.step()?;
        for expr in all {
            let value = self.value(expr)?;
            held.add_part(&value)?;
            values.push(value);
        }
        Ok((values, held))
    }

    fn member(&mut self, object: &Expr, name: &str) -> Result<Value> {
        self.budget.step()?;
        Ok(match object {
            Expr::Variable(slot) => self.frame[*slot].value.member(name),
            Expr::Operation(Operator::Meta, operands) => self
                .origin(&operands[0])
                .map(|it| it.member(name))
                .unwrap_or_default(),
            _ => self.value(object)?.member(name),
        })
    }

    fn origin(&self, variable: &Expr) -> Option<&Origin> {
        match variable {
            Expr::Variable(slot) => self.frame[*slot].origin.as_ref(),
            _ => None,
        }
    }

    fn subquery(&mut self, subquery: &Subquery, limit: usize) -> Result<Value> {
        if let Some(kept) = subquery
            .result
            .map(|slot| &self.frame[slot].value)
            .filter(|it| !it.is_missing())
        {
            return Ok(kept.clone());
        }
        let runner = (self.subqueries)
            .ok_or_else(|| ErrorKind::Syntax.because("a subquery cannot be used here"))?;
        let results = self
            .budget
            .admit(runner.results(self, &subquery.query, limit)?)?;
        if let Some(slot) = subquery.result {
            self.keep(slot, results.clone())?;
        }
        Ok(results)
    }
}
