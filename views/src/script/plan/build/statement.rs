//! Plans statements.

use boa_engine::ast::declaration::{LexicalDeclaration, VariableList};
use boa_engine::ast::statement::iteration::{ForLoopInitializer, IterableLoopInitializer};
use boa_engine::ast::statement::{ForLoop, Switch};
use boa_engine::ast::{self, Declaration, StatementListItem};

use super::{Builder, Name, Planned, bound_name, declared_names, lexical_names};
use crate::script::plan::{Case, Each, Expression, Loop, Statement, Target};

const NOTHING: Statement = Statement::Block {
    slots: 0,
    body: Vec::new(),
};

impl Builder<'_> {
    pub(super) fn item(&mut self, item: &StatementListItem) -> Planned<Statement> {
        match item {
            StatementListItem::Statement(statement) => self.statement(statement),
            StatementListItem::Declaration(declaration) => match &**declaration {
                Declaration::Lexical(declaration) => self.lexical(declaration),
                Declaration::FunctionDeclaration(_) => {
                    Err("a function declared inside a block".into())
                }
                Declaration::ClassDeclaration(_) => Err("a class".into()),
                _ => Err("an async or generator function".into()),
            },
        }
    }

    fn items(&mut self, items: &[StatementListItem]) -> Planned<Vec<Statement>> {
        items.iter().map(|item| self.item(item)).collect()
    }

    fn statement(&mut self, statement: &ast::Statement) -> Planned<Statement> {
        use ast::Statement as Js;
        self.nested(|builder| match statement {
            Js::Empty | Js::Debugger => Ok(NOTHING),
            Js::Expression(expression) => Ok(Statement::Evaluate(builder.expression(expression)?)),
            Js::Var(declaration) => builder.declarations(&declaration.0, false),
            Js::Block(block) => {
                let items = block.statement_list().statements();
                builder.scoped(lexical_names(items)?, |builder, slots| {
                    Ok(Statement::Block {
                        slots,
                        body: builder.items(items)?,
                    })
                })
            }
            Js::If(branch) => Ok(Statement::If {
                test: builder.expression(branch.cond())?,
                then: Box::new(builder.statement(branch.body())?),
                otherwise: Box::new(
                    branch
                        .else_node()
                        .map_or(Ok(NOTHING), |other| builder.statement(other))?,
                ),
            }),
            Js::WhileLoop(repeat) => Ok(Statement::Loop(Box::new(Loop {
                slots: 0,
                start: NOTHING,
                test: builder.expression(repeat.condition())?,
                update: Expression::Undefined,
                body: builder.statement(repeat.body())?,
            }))),
            Js::ForLoop(repeat) => builder.for_loop(repeat),
            Js::ForInLoop(each) => {
                builder.each(true, each.initializer(), each.target(), each.body())
            }
            Js::ForOfLoop(each) => {
                builder.each(false, each.initializer(), each.iterable(), each.body())
            }
            Js::Switch(switch) => builder.switch(switch),
            // These cannot name a label, because a labelled statement is refused.
            Js::Break(_) => Ok(Statement::Break),
            Js::Continue(_) => Ok(Statement::Continue),
            Js::Return(exit) => Ok(Statement::Return(
                builder.optional(exit.target(), Expression::Undefined)?,
            )),
            Js::DoWhileLoop(_) => Err("`do…while`".into()),
            Js::Labelled(_) => Err("a label".into()),
            Js::Throw(_) => Err("`throw`".into()),
            Js::Try(_) => Err("`try`".into()),
            Js::With(_) => Err("`with`".into()),
        })
    }

    fn optional(
        &mut self,
        expression: Option<&ast::Expression>,
        absent: Expression,
    ) -> Planned<Expression> {
        expression.map_or(Ok(absent), |expression| self.expression(expression))
    }

    fn lexical(&mut self, declaration: &LexicalDeclaration) -> Planned<Statement> {
        match declaration {
            LexicalDeclaration::Let(variables) | LexicalDeclaration::Const(variables) => {
                self.declarations(variables, true)
            }
            _ => Err("`using`".into()),
        }
    }

    fn declarations(&mut self, variables: &VariableList, is_lexical: bool) -> Planned<Statement> {
        let mut body = Vec::new();
        for variable in variables.as_ref() {
            let target = Target::New(self.variable(bound_name(variable.binding())?)?);
            // `var x;` leaves `x` as it is.
            if is_lexical || variable.init().is_some() {
                let value = self.optional(variable.init(), Expression::Undefined)?;
                body.push(Statement::Evaluate(Expression::Assign(
                    target,
                    None,
                    Box::new(value),
                )));
            }
        }
        Ok(Statement::Block { slots: 0, body })
    }

    fn for_loop(&mut self, repeat: &ForLoop) -> Planned<Statement> {
        let names = match repeat.init() {
            Some(ForLoopInitializer::Lexical(start)) => declared_names(start.declaration())?,
            _ => Vec::new(),
        };
        self.scoped(names, |builder, slots| {
            let start = match repeat.init() {
                None => NOTHING,
                Some(ForLoopInitializer::Expression(start)) => {
                    Statement::Evaluate(builder.expression(start)?)
                }
                Some(ForLoopInitializer::Var(start)) => builder.declarations(&start.0, false)?,
                Some(ForLoopInitializer::Lexical(start)) => builder.lexical(start.declaration())?,
            };
            Ok(Statement::Loop(Box::new(Loop {
                slots,
                start,
                test: builder.optional(repeat.condition(), Expression::Bool(true))?,
                update: builder.optional(repeat.final_expr(), Expression::Undefined)?,
                body: builder.statement(repeat.body())?,
            })))
        })
    }

    fn each(
        &mut self,
        takes_names: bool,
        head: &IterableLoopInitializer,
        collection: &ast::Expression,
        body: &ast::Statement,
    ) -> Planned<Statement> {
        use IterableLoopInitializer as Head;
        let (symbol, is_lexical) = match head {
            Head::Identifier(name) => (name.sym(), false),
            Head::Var(variable) if variable.init().is_none() => {
                (bound_name(variable.binding())?, false)
            }
            Head::Let(binding) | Head::Const(binding) => (bound_name(binding)?, true),
            _ => return Err("a loop variable that is not a plain name".into()),
        };
        let own = is_lexical.then_some(Name {
            symbol,
            is_constant: matches!(head, Head::Const(_)),
        });
        self.scoped(own.into_iter().collect(), |builder, slots| {
            Ok(Statement::Each(Box::new(Each {
                takes_names,
                slots,
                target: if is_lexical {
                    Target::New(builder.variable(symbol)?)
                } else {
                    builder.assigned(symbol)?
                },
                collection: builder.expression(collection)?,
                body: builder.statement(body)?,
            })))
        })
    }

    fn switch(&mut self, switch: &Switch) -> Planned<Statement> {
        let value = self.expression(switch.val())?;
        let names = lexical_names(
            switch
                .cases()
                .iter()
                .flat_map(|case| case.body().statements()),
        )?;
        self.scoped(names, |builder, slots| {
            let cases = switch.cases().iter().map(|case| {
                let test = case
                    .condition()
                    .map(|test| builder.expression(test))
                    .transpose()?;
                Ok(Case {
                    test,
                    body: builder.items(case.body().statements())?,
                })
            });
            Ok(Statement::Switch {
                value,
                slots,
                cases: cases.collect::<Planned<_>>()?,
            })
        })
    }
}
