//! Compiling a request's text, and running it.

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::binder::{Binder, Bindings};
use crate::budget::Budget;
use crate::data::{Data, Flow, Partitions, Reads};
use crate::error::{ErrorKind, Result};
use crate::evaluator::Evaluator;
use crate::executor::{Effects, Executor, Fragment, HandOver, OpenKeyspace, Output};
use crate::parser;
use crate::planner::Plan;
use crate::syntax::{Action, Expr, KeyspaceName, Parsed, Privilege, Tree};
use crate::value::{Member, Text, Value, key};

/// The values of a request's parameters. They are never parsed as SQL++.
#[derive(Clone, Default)]
pub struct Parameters {
    /// For `$1` and `?`.
    pub positional: Vec<Value>,
    /// For `$name`, without the `$`.
    pub named: HashMap<String, Value>,
}

impl Parameters {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.positional.is_empty() && self.named.is_empty()
    }

    /// Bytes that only the same parameters give, unless they are too large to be worth caching.
    pub fn fingerprint(&self) -> Option<Vec<u8>> {
        const MAX_BYTES: usize = 64 << 10;
        let named = self
            .named
            .iter()
            .map(|(name, value)| name.len() + value.size());
        if named
            .chain(self.positional.iter().map(Value::size))
            .sum::<usize>()
            > MAX_BYTES
        {
            return None;
        }
        let mut named: Vec<Member> = (self.named.iter())
            .map(|(name, value)| (name[..].into(), value.clone()))
            .collect();
        named.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        let mut bytes = Vec::new();
        key::pack(&Value::array(self.positional.clone()), &mut bytes);
        key::pack(&Value::object(named), &mut bytes);
        Some(bytes)
    }

    fn get(&self, name: &str) -> Option<&Value> {
        let by_position = || {
            self.positional
                .get(name.parse::<usize>().ok()?.checked_sub(1)?)
        };
        self.named.get(name).or_else(by_position)
    }

    /// The value of EXECUTE's USING.
    fn of(mut using: Expr, budget: &Budget) -> Result<Self> {
        let mut binder = Binder::new(&[]);
        binder.expr(&mut using)?;
        let bindings = binder.finish();
        let value = Evaluator::new(bindings.slots, budget, None).value(&using)?;
        let mut parameters = Self::default();
        match (value.as_array(), value.as_object()) {
            (Some(elements), _) if bindings.parameters.is_empty() => {
                parameters.positional = elements.to_vec();
            }
            (_, Some(object)) if bindings.parameters.is_empty() => {
                let named = |(name, value): &(Text, Value)| {
                    (name.trim_start_matches('$').to_owned(), value.clone())
                };
                parameters.named = object.members().iter().map(named).collect();
            }
            _ => {
                return Err(ErrorKind::Syntax
                    .because("USING needs an array or an object, without parameters"));
            }
        }
        Ok(parameters)
    }
}

/// What a request's text asks for.
pub enum Command {
    /// To run a statement.
    Run(Statement),
    /// To keep one under a name.
    Prepare {
        /// Absent if the server is to choose.
        name: Option<String>,
        /// Whether it may replace another of that name.
        is_forced: bool,
        /// The text without PREPARE.
        text: String,
        /// What that compiles to.
        statement: Statement,
    },
    /// To run one that was kept.
    Execute {
        /// Its name.
        name: String,
        /// What USING gave.
        parameters: Option<Parameters>,
    },
}

fn parse_context(context: &str) -> Result<Vec<Text>> {
    parser::parse_context(context).ok_or_else(|| {
        ErrorKind::BadRequest.because("query_context must be like default:`bucket`.`scope`")
    })
}

impl Command {
    /// `context` is the request's `query_context`, or empty. It does not look at the server, so the
    /// result suits any user at any time.
    pub fn compile(text: &str, context: &str, budget: &Budget) -> Result<Self> {
        let context = parse_context(context)?;
        Ok(match parser::parse(text)? {
            Parsed::Statement(tree) => Self::Run(Statement::new(tree, &context, false)?),
            Parsed::Prepare {
                name,
                is_forced,
                start,
                tree,
            } => Self::Prepare {
                name: name.map(|it| it.to_string()),
                is_forced,
                text: text[start..].to_owned(),
                statement: Statement::new(tree, &context, false)?,
            },
            Parsed::Execute { name, using } => Self::Execute {
                name: name.to_string(),
                parameters: using.map(|it| Parameters::of(it, budget)).transpose()?,
            },
        })
    }
}

/// A statement that is ready to run. Threads may share it.
pub struct Statement {
    tree: Tree,
    bindings: Bindings,
    plan: Plan,
}

/// All that one run of a statement is given.
pub struct Run<'a> {
    /// Those that the statement does not use are ignored.
    pub parameters: &'a Parameters,
    /// Whether UPDATE and UPSERT leave a document's expiry as it is.
    pub preserves_expiry: bool,
    /// Where the documents are.
    pub data: &'a dyn Data,
    /// What it may spend.
    pub budget: &'a Budget,
    /// Takes each result.
    pub results: &'a mut dyn FnMut(&Value) -> Result<()>,
    /// Gets the count of the writes, and the errors of those that failed.
    pub effects: &'a mut Effects,
}

impl Statement {
    fn new(mut tree: Tree, context: &[Text], is_for_shares: bool) -> Result<Self> {
        let mut binder = Binder::new(context);
        binder.action(&mut tree.action)?;
        Ok(Self {
            plan: Plan::new(&tree.action, is_for_shares),
            bindings: binder.finish(),
            tree,
        })
    }

    /// Whether it changes nothing.
    pub fn is_read_only(&self) -> bool {
        self.tree.is_explained || matches!(self.tree.action, Action::Select(_))
    }

    /// Whether its results depend only on its parameters, the documents of its keyspaces, and time
    /// and chance.
    pub fn only_reads_documents(&self) -> bool {
        self.is_read_only() && !self.tree.is_explained && !self.bindings.reads_system
    }

    /// The keyspaces that it names, with what it does to each.
    pub fn keyspaces(&self) -> &[(KeyspaceName, Vec<Privilege>)] {
        &self.bindings.keyspaces
    }

    /// The shape of its results, as Couchbase describes it.
    pub fn signature(&self) -> Value {
        let projection = match &self.tree.action {
            _ if self.tree.is_explained => return "json".into(),
            Action::Select(query) => Some(query.projection()),
            Action::Mutate(mutation) => mutation.returning.as_ref(),
            Action::Indexes(..) | Action::Collections(_) => None,
        };
        let describe = |item: &crate::syntax::Item| match &item.name {
            Some(name) => (name.clone(), "json".into()),
            None => ("*".into(), "*".into()),
        };
        match projection {
            None => Value::Null,
            Some(projection) if projection.is_raw => "json".into(),
            Some(projection) => Value::object(projection.items.iter().map(describe).collect()),
        }
    }

    /// Runs it on this thread.
    pub fn run(&self, run: Run<'_>) -> Result<()> {
        let Run {
            parameters,
            preserves_expiry,
            data,
            budget,
            results,
            effects,
        } = run;
        // All are opened first, so that nothing is done by a statement that will be refused.
        let wholes =
            (self.keyspaces().iter()).map(|(name, privileges)| data.open(name, privileges));
        let wholes = wholes.collect::<Result<SmallVec<[_; 2]>>>()?;
        let keyspaces = (self.keyspaces().iter().zip(&wholes))
            .map(|((name, _), whole)| Some(OpenKeyspace::new(name, whole.reads(), Some(&**whole))));
        let executor = Executor::new(&self.plan, keyspaces.collect(), Some(data), budget);
        let evaluator = &mut Evaluator::new(self.bindings.slots, budget, Some(&executor));
        for (name, slot) in &self.bindings.parameters {
            let absent = || {
                ErrorKind::Evaluation.because(format!("No value for the parameter ${name:.100}"))
            };
            evaluator.set(
                *slot,
                budget.admit(parameters.get(name).ok_or_else(absent)?.clone())?,
            );
        }
        let output: Output<'_> = &mut |_, result| results(&result).map(Flow::Continue);
        match &self.tree.action {
            action if self.tree.is_explained => {
                let plan = executor.explain(evaluator, action)?;
                output(evaluator, plan).map(drop)
            }
            Action::Select(query) => executor
                .query(evaluator, query, usize::MAX, output)
                .map(drop),
            Action::Mutate(mutation) => {
                executor.mutate(evaluator, mutation, preserves_expiry, effects, output)
            }
            Action::Indexes(term, action) => executor.change_indexes(evaluator, term, action),
            Action::Collections(action) => executor.change_collections(evaluator, action),
        }
    }
}

/// A statement that another node of a cluster is running.
impl Statement {
    /// Compiles it for [`Self::run_share`]. The text is without PREPARE.
    pub fn for_shares(text: &str, context: &str) -> Result<Self> {
        match parser::parse(text)? {
            Parsed::Statement(tree) => Self::new(tree, &parse_context(context)?, true),
            _ => Err(ErrorKind::Internal.because("PREPARE and EXECUTE have no fragments")),
        }
    }

    /// Runs a fragment that [`crate::Nodes::scatter`] was given. Returns the last piece of its
    /// records, having handed over the others.
    pub fn run_share(
        &self,
        fragment: &[u8],
        partitions: &dyn Partitions,
        budget: &Budget,
        hand_over: HandOver<'_>,
    ) -> Result<Vec<u8>> {
        let (fragment, located, read) = Fragment::read(fragment, &self.tree.action)?;
        let keyspaces = (self.keyspaces().iter().enumerate()).map(|(place, (name, _))| {
            (place == read).then(|| OpenKeyspace::new(name, Reads::Here(partitions), None))
        });
        let executor = Executor::new(&self.plan, keyspaces.collect(), None, budget);
        let evaluator = &mut Evaluator::new(self.bindings.slots, budget, Some(&executor));
        executor.share(evaluator, fragment, located, hand_over)
    }
}
