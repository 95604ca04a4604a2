//! Statements about indexes, scopes and collections.

use super::state::Executor;
use crate::data::{CollectionChange, IndexChange, IndexSpec};
use crate::error::{Error, ErrorKind, Result};
use crate::evaluator::Evaluator;
use crate::index::IndexDefinition;
use crate::syntax::{CollectionAction, Expr, IndexAction, Term};
use crate::value::Value;

const MAX_NAME_BYTES: usize = 250;

/// The object after WITH. SDKs send members that only tune Couchbase's engine, so none is refused.
fn options_of(evaluator: &mut Evaluator<'_>, options: Option<&Expr>) -> Result<Value> {
    match options.map(|it| evaluator.value(it)).transpose()? {
        Some(options) if options.as_object().is_none() => Err(invalid("WITH needs an object")),
        options => Ok(options.unwrap_or_default()),
    }
}

fn invalid(reason: &str) -> Error {
    ErrorKind::Syntax.because(reason)
}

/// Forgives an error of one of these kinds, if IF EXISTS or IF NOT EXISTS was said.
fn unless(is_conditional: bool, kinds: &[ErrorKind], outcome: Result<()>) -> Result<()> {
    outcome.or_else(|error| {
        if is_conditional && kinds.contains(&error.kind) {
            Ok(())
        } else {
            Err(error)
        }
    })
}

impl Executor<'_> {
    pub fn change_indexes(
        &self,
        evaluator: &mut Evaluator<'_>,
        term: &Term,
        action: &IndexAction,
    ) -> Result<()> {
        self.budget.may_block()?;
        let keyspace = self.target(term).whole();
        match action {
            IndexAction::Create {
                name,
                syntax,
                options,
                may_exist,
            } => {
                if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
                    return Err(invalid(&format!(
                        "the name of an index must be 1 to {MAX_NAME_BYTES} bytes"
                    )));
                }
                let spec = IndexSpec {
                    name: name.to_string(),
                    keys: syntax.keys.iter().map(|key| key.text.clone()).collect(),
                    condition: syntax.condition.as_ref().map(|(_, text)| text.clone()),
                    is_deferred: match options_of(evaluator, options.as_ref())?
                        .member("defer_build")
                    {
                        Value::Bool(is_deferred) => is_deferred,
                        Value::Missing => false,
                        _ => return Err(invalid("defer_build must be true or false")),
                    },
                };
                IndexDefinition::compile(name, &spec.keys, spec.condition.as_deref())?;
                unless(
                    *may_exist,
                    &[ErrorKind::IndexExists],
                    keyspace.change_indexes(IndexChange::Create(spec)),
                )
            }
            IndexAction::Drop {
                name,
                is_primary,
                may_be_absent,
            } => {
                let dropped = keyspace.change_indexes(IndexChange::Drop(name.to_string()));
                unless(*may_be_absent, &[ErrorKind::NoIndex], dropped).map_err(|error| match error
                    .kind
                {
                    ErrorKind::NoIndex if *is_primary => Error {
                        kind: ErrorKind::NoPrimaryIndex,
                        ..error
                    },
                    _ => error,
                })
            }
            IndexAction::Build(given) => {
                let mut names = Vec::new();
                for expr in given {
                    let value = evaluator.value(expr)?;
                    for name in value.as_list() {
                        names.push(
                            name.as_text()
                                .ok_or_else(|| invalid("BUILD INDEX needs names"))?
                                .to_owned(),
                        );
                    }
                }
                keyspace.change_indexes(IndexChange::Build(names))
            }
        }
    }

    pub fn change_collections(
        &self,
        evaluator: &mut Evaluator<'_>,
        action: &CollectionAction,
    ) -> Result<()> {
        self.budget.may_block()?;
        let max_ttl = match options_of(evaluator, action.options.as_ref())?.member("maxTTL") {
            Value::Missing => Some(0),
            given => given
                .as_int()
                .and_then(|it| it.try_into().ok())
                .filter(|&it| it >= -1),
        };
        let parts = &action.path.parts;
        let changed = self.data().change_collections(CollectionChange {
            bucket: parts[0].to_string(),
            scope: parts[1].to_string(),
            collection: parts.get(2).map(ToString::to_string),
            is_creation: action.is_creation,
            max_ttl: max_ttl.ok_or_else(|| {
                invalid("maxTTL must be seconds, 0 for the bucket's, or -1 for no limit")
            })?,
        });
        let forgiven: &[_] = if action.is_creation {
            &[ErrorKind::KeyspaceExists]
        } else {
            &[ErrorKind::NoScope, ErrorKind::NoKeyspace]
        };
        unless(action.is_conditional, forgiven, changed)
    }
}
