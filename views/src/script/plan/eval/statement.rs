//! Runs statements.

use std::ops::ControlFlow;

use super::value::Value;
use super::{Run, Scope};
use crate::script::plan::{Case, Each, Loop, Statement};

/// How a statement ended.
#[derive(Clone, Copy)]
pub enum Flow<'a> {
    Next,
    Break,
    Continue,
    Return(Value<'a>),
}

impl<'a> Flow<'a> {
    /// Whether a loop whose body ended this way goes round again, and if not, how it ends.
    fn after_turn(self) -> ControlFlow<Flow<'a>> {
        match self {
            Self::Next | Self::Continue => ControlFlow::Continue(()),
            Self::Break => ControlFlow::Break(Self::Next),
            Self::Return(_) => ControlFlow::Break(self),
        }
    }
}

impl<'a> Run<'a, '_> {
    pub fn statements(
        &mut self,
        statements: impl IntoIterator<Item = &'a Statement>,
        scope: &'a Scope<'a>,
    ) -> Option<Flow<'a>> {
        for statement in statements {
            match self.statement(statement, scope)? {
                Flow::Next => {}
                other => return Some(other),
            }
        }
        Some(Flow::Next)
    }

    fn statement(&mut self, statement: &'a Statement, scope: &'a Scope<'a>) -> Option<Flow<'a>> {
        self.nested(|run| match statement {
            Statement::Evaluate(expression) => run.evaluate(expression, scope).map(|_| Flow::Next),
            Statement::Block { slots, body } => {
                let scope = run.enter(*slots, scope)?;
                run.statements(body, scope)
            }
            Statement::If {
                test,
                then,
                otherwise,
            } => {
                let branch = if run.evaluate(test, scope)?.is_truthy() {
                    then
                } else {
                    otherwise
                };
                run.statement(branch, scope)
            }
            Statement::Loop(repeat) => run.repeat(repeat, scope),
            Statement::Each(each) => run.each(each, scope),
            Statement::Switch {
                value,
                slots,
                cases,
            } => {
                let value = run.evaluate(value, scope)?;
                let scope = run.enter(*slots, scope)?;
                run.switch(value, cases, scope)
            }
            Statement::Break => Some(Flow::Break),
            Statement::Continue => Some(Flow::Continue),
            Statement::Return(value) => run.evaluate(value, scope).map(Flow::Return),
        })
    }

    fn repeat(&mut self, repeat: &'a Loop, outer: &'a Scope<'a>) -> Option<Flow<'a>> {
        // Each turn has its own copy of the `let` variables, which a closure may keep.
        let next_turn = |run: &mut Self, last: &Scope<'a>| {
            let scope = run.enter(repeat.slots, outer)?;
            for (new, old) in scope.slots.iter().zip(&last.slots[..repeat.slots]) {
                new.set(old.get());
            }
            Some(scope)
        };
        let mut scope = self.enter(repeat.slots, outer)?;
        self.statement(&repeat.start, scope)?;
        scope = next_turn(self, scope)?;
        while self.evaluate(&repeat.test, scope)?.is_truthy() {
            if let ControlFlow::Break(flow) = self.statement(&repeat.body, scope)?.after_turn() {
                return Some(flow);
            }
            scope = next_turn(self, scope)?;
            self.evaluate(&repeat.update, scope)?;
        }
        Some(Flow::Next)
    }

    fn each(&mut self, each: &'a Each, outer: &'a Scope<'a>) -> Option<Flow<'a>> {
        // While the collection is evaluated, the loop's variables exist but may not be read.
        let unset = self.enter(each.slots, outer)?;
        let collection = self.evaluate(&each.collection, unset)?;
        let names = if each.takes_names {
            self.names(collection)?
        } else {
            &[]
        };
        for turn in 0.. {
            let value = match collection {
                _ if each.takes_names => {
                    let Some(&(name, position)) = names.get(turn) else {
                        break;
                    };
                    if let Value::Object(object) = collection {
                        object.cursor.set(Some(position));
                    }
                    Value::Text(name)
                }
                Value::Array(array) if turn == array.borrow().len() => break,
                Value::Array(array) => self.element(array, turn)?,
                _ => return None,
            };
            let scope = self.enter(each.slots, outer)?;
            let place = self.place(&each.target, scope)?;
            self.write(place, value)?;
            if let ControlFlow::Break(flow) = self.statement(&each.body, scope)?.after_turn() {
                return Some(flow);
            }
        }
        Some(Flow::Next)
    }

    fn switch(
        &mut self,
        value: Value<'a>,
        cases: &'a [Case],
        scope: &'a Scope<'a>,
    ) -> Option<Flow<'a>> {
        let mut start = cases.len();
        for (index, case) in cases.iter().enumerate() {
            let Some(test) = &case.test else {
                start = index;
                continue;
            };
            let candidate = self.evaluate(test, scope)?;
            if self.strictly_equal(value, candidate)? {
                start = index;
                break;
            }
        }
        self.spend(cases.len() - start)?;
        match self.statements(cases[start..].iter().flat_map(|case| &case.body), scope)? {
            Flow::Break => Some(Flow::Next),
            other => Some(other),
        }
    }
}
