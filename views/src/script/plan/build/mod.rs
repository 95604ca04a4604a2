//! Turns boa's syntax tree into a plan, in the worker. This file resolves names and functions.
//!
//! Every error names the construct that stopped it, and is shown as the view's `engine_reason`.

mod expression;
mod regexp;
mod statement;

use boa_engine::ast::declaration::{Binding, LexicalDeclaration};
use boa_engine::ast::function::{
    FormalParameterList, FunctionBody, FunctionDeclaration, FunctionExpression,
};
use boa_engine::ast::operations::var_declared_names;
use boa_engine::ast::{Declaration, StatementListItem};
use boa_engine::interner::{Interner, Sym};

use super::{Environment, Expression, Function, Plan, Statement, Target, Variable};

/// The server decodes and drops a plan recursively, so its depth is bounded here.
const MAX_NESTING: usize = 100;

type Planned<T> = Result<T, String>;

/// Plans the map function that `factory` returns.
pub fn build(
    factory: &FunctionExpression,
    interner: &Interner,
    environment: Environment,
) -> Planned<Plan> {
    let mut builder = Builder {
        interner,
        environment: &environment,
        scopes: vec![Vec::new()],
        nesting: 0,
        is_strict: false,
    };
    let factory = builder.function(None, factory.parameters(), factory.body())?;
    let global_slots = builder.scopes[0].len();
    Ok(Plan {
        factory,
        global_slots,
        environment,
    })
}

#[derive(Clone, Copy)]
struct Name {
    symbol: Sym,
    is_constant: bool,
}

impl Name {
    fn variable(symbol: Sym) -> Self {
        Self {
            symbol,
            is_constant: false,
        }
    }
}

struct Builder<'a> {
    interner: &'a Interner,
    environment: &'a Environment,
    /// Outermost first. The first holds undeclared names, and grows as they are met.
    scopes: Vec<Vec<Name>>,
    nesting: usize,
    is_strict: bool,
}

impl<'a> Builder<'a> {
    fn text(&self, symbol: Sym) -> Planned<&'a str> {
        self.interner
            .resolve_expect(symbol)
            .utf8()
            .ok_or_else(|| "a lone surrogate in a string".into())
    }

    fn nested<T>(&mut self, plan: impl FnOnce(&mut Self) -> Planned<T>) -> Planned<T> {
        if self.nesting == MAX_NESTING {
            return Err(format!("nesting more than {MAX_NESTING} deep"));
        }
        self.nesting += 1;
        let planned = plan(self);
        self.nesting -= 1;
        planned
    }

    /// Plans something inside a scope of `names`, and tells it how many slots that has.
    fn scoped<T>(
        &mut self,
        names: Vec<Name>,
        plan: impl FnOnce(&mut Self, usize) -> Planned<T>,
    ) -> Planned<T> {
        let (outer, slots) = (self.scopes.len(), names.len());
        if slots > 0 {
            self.scopes.push(names);
        }
        let planned = plan(self, slots);
        self.scopes.truncate(outer);
        planned
    }

    fn find(&self, symbol: Sym) -> Option<(Variable, Name)> {
        self.scopes
            .iter()
            .rev()
            .enumerate()
            .find_map(|(hops, names)| {
                let slot = names.iter().position(|name| name.symbol == symbol)?;
                Some((Variable { hops, slot }, names[slot]))
            })
    }

    /// The name's text, if it refers to one of boa's globals.
    fn global(&self, symbol: Sym) -> Option<&'a str> {
        self.text(symbol)
            .ok()
            .filter(|name| self.find(symbol).is_none() && self.environment.globals.contains(*name))
    }

    fn variable(&mut self, symbol: Sym) -> Planned<Variable> {
        if symbol == Sym::ARGUMENTS || self.global(symbol).is_some() {
            return Err(format!("`{}`", self.text(symbol)?));
        }
        if let Some((variable, _)) = self.find(symbol) {
            return Ok(variable);
        }
        self.scopes[0].push(Name::variable(symbol));
        Ok(Variable {
            hops: self.scopes.len() - 1,
            slot: self.scopes[0].len() - 1,
        })
    }

    fn assigned(&mut self, symbol: Sym) -> Planned<Target> {
        let variable = self.variable(symbol)?;
        if self.find(symbol).is_some_and(|(_, name)| name.is_constant) {
            return Err("assignment to a constant".into());
        }
        match (variable.hops == self.scopes.len() - 1, self.is_strict) {
            (true, true) => Err("assignment to an undeclared name in strict mode".into()),
            (true, false) => Ok(Target::New(variable)),
            (false, _) => Ok(Target::Existing(variable)),
        }
    }

    fn function(
        &mut self,
        own_name: Option<Sym>,
        parameters: &FormalParameterList,
        body: &FunctionBody,
    ) -> Planned<Function> {
        if !parameters.is_simple() || parameters.has_duplicates() {
            return Err("default, rest, repeated or destructured parameters".into());
        }
        let parameters = parameters
            .as_ref()
            .iter()
            .map(|parameter| bound_name(parameter.variable().binding()));
        let mut symbols = parameters.collect::<Planned<Vec<_>>>()?;
        let parameters = symbols.len();
        for symbol in var_declared_names(body)
            .into_iter()
            .chain(declared_functions(body).map(|function| function.name().sym()))
        {
            if !symbols.contains(&symbol) {
                symbols.push(symbol);
            }
        }
        let hoisted_slots = symbols.len();
        let mut names: Vec<_> = symbols.into_iter().map(Name::variable).collect();
        names.extend(lexical_names(body.statements())?);
        let own_name = own_name.filter(|own| names.iter().all(|name| name.symbol != *own));
        let own_slot = own_name.map(|_| names.len());
        names.extend(own_name.map(|symbol| Name {
            symbol,
            is_constant: true,
        }));

        let was_strict = self.is_strict;
        self.is_strict |= body.strict();
        let planned = self.nested(|builder| {
            builder.scoped(names, |builder, slots| {
                Ok(Function {
                    parameters,
                    hoisted_slots,
                    slots,
                    own_slot,
                    body: builder.function_body(body)?,
                })
            })
        });
        self.is_strict = was_strict;
        planned
    }

    /// Function declarations take effect first, wherever they stand.
    fn function_body(&mut self, body: &FunctionBody) -> Planned<Vec<Statement>> {
        let mut statements = Vec::new();
        for function in declared_functions(body) {
            let target = Target::New(self.variable(function.name().sym())?);
            let function = Expression::Function(Box::new(self.function(
                None,
                function.parameters(),
                function.body(),
            )?));
            statements.push(Statement::Evaluate(Expression::Assign(
                target,
                None,
                Box::new(function),
            )));
        }
        for item in body
            .statements()
            .iter()
            .filter(|item| as_function(item).is_none())
        {
            statements.push(self.item(item)?);
        }
        Ok(statements)
    }
}

fn as_function(item: &StatementListItem) -> Option<&FunctionDeclaration> {
    match item {
        StatementListItem::Declaration(declaration) => match &**declaration {
            Declaration::FunctionDeclaration(function) => Some(function),
            _ => None,
        },
        StatementListItem::Statement(_) => None,
    }
}

fn declared_functions(body: &FunctionBody) -> impl Iterator<Item = &FunctionDeclaration> {
    body.statements().iter().filter_map(as_function)
}

fn bound_name(binding: &Binding) -> Planned<Sym> {
    match binding {
        Binding::Identifier(name) => Ok(name.sym()),
        Binding::Pattern(_) => Err("destructuring".into()),
    }
}

/// The `let` and `const` names that a list of statements declares.
fn lexical_names<'a>(items: impl IntoIterator<Item = &'a StatementListItem>) -> Planned<Vec<Name>> {
    let mut names = Vec::new();
    for item in items {
        if let StatementListItem::Declaration(declaration) = item
            && let Declaration::Lexical(declaration) = &**declaration
        {
            names.extend(declared_names(declaration)?);
        }
    }
    Ok(names)
}

fn declared_names(declaration: &LexicalDeclaration) -> Planned<Vec<Name>> {
    let is_constant = declaration.is_const();
    let variables = declaration.variable_list().as_ref().iter();
    variables
        .map(|variable| {
            Ok(Name {
                symbol: bound_name(variable.binding())?,
                is_constant,
            })
        })
        .collect()
}
