//! An index's definition, and the entries that it gives a document.
//!
//! An entry is the [keys](crate::value::key) of the index's expressions in turn, each inverted if
//! it is DESC. Whoever stores entries puts the document's id after them.

use bytes::Bytes;
use taproom_store::Meta;

use crate::binder::Binder;
use crate::budget::Budget;
use crate::error::{Error, ErrorKind, Result};
use crate::evaluator::{Binding, Evaluator, Origin};
use crate::functions::Purity;
use crate::parser;
use crate::restriction::{Conjunct, DOCUMENT, Spans, Subject, each_element};
use crate::syntax::{Expr, IndexSyntax, Operator, Slot};
use crate::value::{Text, Value, key};

/// Raise this whenever the same definition and document could give other entries, as when a
/// function's result changes. Indexes are then built again.
pub const INDEX_VERSION: u32 = 1;

const MAX_KEYS: usize = 32;
const MAX_DEFINITION_BYTES: usize = 16 << 10;
/// A document gets no entries if one of them, or all of them together, would be longer than these.
const MAX_ENTRY_BYTES: usize = 8 << 10;
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

/// What an index holds.
#[derive(Debug)]
pub struct IndexDefinition {
    pub(crate) name: Text,
    pub(crate) keys: Vec<IndexKey>,
    pub(crate) condition: Vec<Requirement>,
    /// Whether a document gets entries even if its first key is MISSING.
    pub(crate) includes_missing: bool,
    document: Slot,
    slots: usize,
}

#[derive(Debug)]
pub(crate) struct IndexKey {
    expr: Expr,
    pub subject: Subject,
    pub is_descending: bool,
    pub text: String,
}

/// One part of a partial index's condition.
#[derive(Debug)]
pub(crate) struct Requirement {
    expr: Expr,
    pub conjunct: Conjunct,
    /// The values of its subject for which it is true, if that is all there is to it.
    pub spans: Option<Spans>,
}

impl IndexKey {
    pub fn is_array(&self) -> bool {
        self.subject.element_filter.is_some()
    }
}

fn refuse(reason: &str) -> Error {
    ErrorKind::Syntax.because(format!("the index cannot be made: {reason}"))
}

/// An entry must depend on its document alone.
fn check(expr: &mut Expr) -> Result<()> {
    const INDEXED_META: [&str; 5] = ["id", "cas", "expiration", "flags", "type"];
    match expr {
        // A stored key has backticks around every name of a path, even `self` for the document.
        Expr::Name { is_quoted, .. } => *is_quoted = false,
        Expr::Parameter(_) | Expr::Subquery(_) => {
            return Err(refuse("it has a parameter or a subquery"));
        }
        Expr::Call(function, _) if function.purity != Purity::Pure => {
            return Err(refuse(&format!(
                "the result of {} changes",
                function.name()
            )));
        }
        Expr::Member(object, name) if INDEXED_META.contains(&&**name) => {
            // The keyspace's name may be the argument.
            if let Expr::Operation(Operator::Meta, operands) = &mut **object {
                operands.clear();
                return Ok(());
            }
        }
        Expr::Operation(Operator::Meta, _) => {
            return Err(refuse("of META(), name a member such as id"));
        }
        _ => {}
    }
    expr.children_mut().into_iter().try_for_each(check)
}

impl IndexDefinition {
    /// Compiles the texts that CREATE INDEX gave to be stored.
    pub fn compile(name: &str, keys: &[String], condition: Option<&str>) -> Result<Self> {
        let bytes = keys.iter().map(String::len).sum::<usize>() + condition.map_or(0, str::len);
        if keys.len() > MAX_KEYS || bytes > MAX_DEFINITION_BYTES {
            return Err(refuse(&format!(
                "it may have {MAX_KEYS} keys and {MAX_DEFINITION_BYTES} bytes of text"
            )));
        }
        let IndexSyntax {
            mut keys,
            condition,
        } = parser::parse_index(keys, condition)?;
        if keys.iter().filter(|key| key.is_array).count() > 1 {
            return Err(refuse("only one of its keys may be an array"));
        }
        let mut condition = condition
            .map(|(expr, _)| expr.into_conjuncts())
            .unwrap_or_default();
        let mut binder = Binder::new(&[]);
        let document = binder.declare_document()?;
        for expr in keys
            .iter_mut()
            .map(|key| &mut key.expr)
            .chain(&mut condition)
        {
            check(expr)?;
            binder.expr(expr)?;
        }
        let (slots, budget) = (binder.finish().slots, Budget::for_indexing());
        let mut evaluator = Evaluator::new(slots, &budget, None);
        let condition = condition.into_iter().map(|expr| {
            let conjunct = Conjunct::new(&expr, document);
            let allowed = conjunct
                .subject()
                .map(|it| conjunct.allowed(it, &mut evaluator));
            let spans = allowed
                .transpose()?
                .flatten()
                .filter(|it| it.is_exact)
                .map(|it| it.spans);
            Ok(Requirement {
                expr,
                conjunct,
                spans,
            })
        });
        Ok(Self {
            name: name.into(),
            includes_missing: keys.first().is_some_and(|key| key.includes_missing),
            condition: condition.collect::<Result<_>>()?,
            keys: (keys.into_iter())
                .map(|key| IndexKey {
                    subject: if key.is_array {
                        each_element(&key.expr, document)
                    } else {
                        Subject::whole(key.expr.normalized(&[(document, DOCUMENT)]))
                    },
                    expr: key.expr,
                    is_descending: key.is_descending,
                    text: key.text,
                })
                .collect(),
            document,
            slots,
        })
    }

    /// The entries of one document, each once, or the reason why it can have none. A query that
    /// uses the index must read every such document.
    pub fn entries(&self, id: &str, meta: Meta, body: &[u8]) -> Result<Vec<Vec<u8>>> {
        let budget = Budget::for_indexing();
        let mut evaluator = Evaluator::new(self.slots, &budget, None);
        let origin = Origin {
            id: id.into(),
            keyspace: Text::default(),
            meta,
        };
        evaluator.frame[self.document] = Binding::document(origin, &Bytes::copy_from_slice(body));
        if !evaluator.holds(self.condition.iter().map(|it| &it.expr))? {
            return Ok(Vec::new());
        }
        let mut entries = vec![Vec::new()];
        for (place, index_key) in self.keys.iter().enumerate() {
            let value = evaluator.value(&index_key.expr)?;
            let values = if index_key.is_array() {
                value.as_array().unwrap_or_default()
            } else {
                std::slice::from_ref(&value)
            };
            let mut keys: Vec<_> = values
                .iter()
                .filter(|it| !it.is_missing())
                .map(key::of)
                .collect();
            keys.sort_unstable();
            keys.dedup();
            if keys.is_empty() && (place > 0 || self.includes_missing) {
                keys.push(key::of(&Value::Missing));
            }
            if index_key.is_descending {
                for key in &mut keys {
                    key::invert(key);
                }
            }
            entries = extended(&entries, &keys)?;
        }
        Ok(entries)
    }

    /// The values of an entry's keys.
    pub(crate) fn decode(&self, mut entry: &[u8], values: &mut Vec<Value>) {
        values.clear();
        for index_key in &self.keys {
            if index_key.is_descending {
                let mut upright = entry.to_vec();
                key::invert(&mut upright);
                let mut rest = &upright[..];
                values.push(key::decode(&mut rest));
                entry = &entry[entry.len() - rest.len()..];
            } else {
                values.push(key::decode(&mut entry));
            }
        }
    }
}

/// Each of `starts` followed by each of `keys`.
fn extended(starts: &[Vec<u8>], keys: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
    let (mut entries, mut bytes) = (Vec::new(), 0);
    for (start, key) in starts
        .iter()
        .flat_map(|start| keys.iter().map(move |key| (start, key)))
    {
        bytes += start.len() + key.len();
        if start.len() + key.len() > MAX_ENTRY_BYTES || bytes > MAX_DOCUMENT_BYTES {
            return Err(ErrorKind::TooLarge.because(format!(
                "an entry may have {MAX_ENTRY_BYTES} bytes, and those of a document {MAX_DOCUMENT_BYTES}"
            )));
        }
        entries.push([&start[..], key].concat());
    }
    Ok(entries)
}
