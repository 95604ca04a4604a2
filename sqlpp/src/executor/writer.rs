//! Turning rows into writes, and applying them in batches.

use bytes::Bytes;
use taproom_store::{Error as StoreError, json};

use super::edit::edited;
use super::project::project;
use super::state::{ENOUGH, MORE, OpenKeyspace, Output};
use crate::budget::Held;
use crate::data::{DocumentWrite, Expects, Flow};
use crate::error::{Error, ErrorKind, Result};
use crate::evaluator::{Binding, Evaluator};
use crate::syntax::{Change, Expr, NewDocument, Projection, Rows, Slot};
use crate::value::Value;

const BATCH_WRITES: usize = 128;
const BATCH_BYTES: usize = 1 << 20;
/// A statement stops once this many of its writes have failed.
const MAX_ERRORS: usize = 16;
/// How often an UPDATE or a DELETE reads a document again that others keep changing.
const MAX_ATTEMPTS: usize = 64;

/// What a statement has done, even if it then failed.
#[derive(Default)]
pub struct Effects {
    /// How many documents it wrote or deleted.
    pub mutations: u64,
    /// Why some of its writes failed.
    pub errors: Vec<Error>,
}

struct Pending {
    write: DocumentWrite,
    /// What a delete removes, if RETURNING will want it.
    old: Option<Binding>,
    attempts: usize,
}

pub struct Writer<'w> {
    pub keyspace: &'w OpenKeyspace<'w>,
    /// The slot of the target's variable.
    pub slot: Slot,
    pub returning: Option<&'w Projection>,
    /// Present if a document that has changed may be tested and changed again.
    pub retry: Option<(&'w Rows, &'w Change)>,
    pub preserves_expiry: bool,
    pub effects: &'w mut Effects,
    pub output: Output<'w>,
}

/// Writes that have been worked out.
pub struct Batch<'a> {
    pending: Vec<Pending>,
    bytes: usize,
    held: Held<'a>,
}

impl<'a> Batch<'a> {
    pub fn new(held: Held<'a>) -> Self {
        Self {
            pending: Vec::new(),
            bytes: 0,
            held,
        }
    }

    fn push(&mut self, pending: Pending) -> Result<()> {
        let body_bytes = pending.write.body.as_ref().map_or(0, Bytes::len);
        let old_bytes = pending.old.as_ref().map_or(0, |it| it.value.size());
        let bytes = size_of::<Pending>() + pending.write.id.len() + body_bytes + old_bytes;
        self.held.grow(bytes)?;
        self.bytes += bytes;
        self.pending.push(pending);
        Ok(())
    }
}

fn dml_error(kind: ErrorKind, id: &str, reason: impl std::fmt::Display) -> Error {
    kind.because(format!("DML Error: {reason}: {id:.300}"))
}

fn failed(id: &str, error: &StoreError) -> Error {
    let (kind, reason) = match error {
        StoreError::Exists => (ErrorKind::KeyExists, "Duplicate Key".to_owned()),
        StoreError::NotFound => (ErrorKind::KeyAbsent, "Key not found".to_owned()),
        StoreError::CasMismatch => (ErrorKind::CasMismatch, "CAS mismatch".to_owned()),
        other => (ErrorKind::Write, other.to_string()),
    };
    dml_error(kind, id, reason)
}

/// `None` for MISSING and NULL, which give no expiry.
fn expiry_of(value: &Value) -> Result<Option<u32>, String> {
    match value {
        Value::Missing | Value::Null => Ok(None),
        _ => (value
            .as_number()
            .filter(|it| (0.0..=f64::from(u32::MAX)).contains(it)))
        .map(|seconds| Some(seconds.ceil() as u32))
        .ok_or_else(|| format!("an expiration must be 0 to {} seconds", u32::MAX)),
    }
}

impl Writer<'_> {
    fn refuse(&mut self, id: &str, reason: impl std::fmt::Display) {
        self.effects
            .errors
            .push(dml_error(ErrorKind::Write, id, reason));
    }

    fn default_expiry(&self) -> Option<u32> {
        (!self.preserves_expiry).then_some(0)
    }

    /// Adds a new document, made from the row in the frame.
    pub fn insert(
        &mut self,
        evaluator: &mut Evaluator<'_>,
        document: &NewDocument,
        expects: Expects,
        batch: &mut Batch<'_>,
    ) -> Result<()> {
        let (key, value) = (
            evaluator.value(&document.key)?,
            evaluator.value(&document.value)?,
        );
        let options = document
            .options
            .as_ref()
            .map(|it| evaluator.value(it))
            .transpose()?
            .unwrap_or_default();
        let Some(id) = key.as_text() else {
            self.refuse(
                &key.to_canonical_json(),
                format!("a key must be a string, but this is {}", key.type_name()),
            );
            return Ok(());
        };
        let is_known = |(name, _): &crate::value::Member| &**name == "expiration";
        let body = match &value {
            _ if options.is_valued()
                && !options
                    .as_object()
                    .is_some_and(|it| it.members().iter().all(is_known)) =>
            {
                Err("OPTIONS must be an object, and only its expiration is supported".to_owned())
            }
            Value::Missing => Err("the value is MISSING".to_owned()),
            Value::Binary(bytes) => Ok(bytes.to_vec()),
            _ => checked(value.to_json()),
        };
        match body.and_then(|body| Ok((body, expiry_of(&options.member("expiration"))?))) {
            Ok((body, expiry)) => {
                let expiry = expiry.or(self.default_expiry());
                let write = DocumentWrite {
                    id: id.to_owned(),
                    body: Some(body.into()),
                    expects,
                    flags: 0,
                    expiry,
                };
                batch.push(Pending {
                    write,
                    old: None,
                    attempts: 1,
                })?;
            }
            Err(reason) => self.refuse(id, reason),
        }
        Ok(())
    }

    /// Adds a change to the document in the frame.
    pub fn change(
        &mut self,
        evaluator: &mut Evaluator<'_>,
        change: &Change,
        batch: &mut Batch<'_>,
    ) -> Result<()> {
        let old = evaluator.frame[self.slot].clone();
        let origin = old.origin.as_ref().expect("a target's rows are documents");
        let (id, meta) = (origin.id.to_string(), origin.meta);
        let mut write = DocumentWrite {
            id,
            body: None,
            expects: Expects::Version(meta.cas),
            flags: meta.flags,
            expiry: None,
        };
        let Change::Update(update) = change else {
            return batch.push(Pending {
                write,
                old: self.returning.map(|_| old.detached().0),
                attempts: 1,
            });
        };
        let body = match &old.value {
            Value::Binary(bytes) if update.assignments.is_empty() => Ok(bytes.to_vec()),
            Value::Binary(_) => Err("the document is not JSON".to_owned()),
            _ => (edited(evaluator, self.slot, &update.assignments)?)
                .ok_or("the new value is MISSING".to_owned())
                .and_then(checked),
        };
        let given = |expr: &Expr| {
            evaluator
                .value(expr)
                .map(|it| expiry_of(&it).map(|it| it.or(Some(0))))
        };
        let expiry = update
            .expiration
            .as_ref()
            .map(given)
            .transpose()?
            .unwrap_or(Ok(self.default_expiry()));
        match body.and_then(|body| Ok((body, expiry?))) {
            Ok((body, expiry)) => {
                (write.body, write.expiry) = (Some(body.into()), expiry);
                batch.push(Pending {
                    write,
                    old: None,
                    attempts: 1,
                })?;
            }
            Err(reason) => self.refuse(&write.id, reason),
        }
        Ok(())
    }

    pub fn flush_if_full(
        &mut self,
        evaluator: &mut Evaluator<'_>,
        batch: &mut Batch<'_>,
    ) -> Result<Flow> {
        if batch.pending.len() >= BATCH_WRITES || batch.bytes >= BATCH_BYTES {
            self.flush(evaluator, batch)?;
        }
        Ok(self.flow())
    }

    /// Whether to go on, which it does until too many writes have failed.
    pub fn flow(&self) -> Flow {
        if self.effects.errors.len() >= MAX_ERRORS {
            ENOUGH
        } else {
            MORE
        }
    }

    /// Applies the batch's writes. RETURNING and retries overwrite the target's slot in the frame.
    pub fn flush(&mut self, evaluator: &mut Evaluator<'_>, batch: &mut Batch<'_>) -> Result<()> {
        while !batch.pending.is_empty() {
            let mut all = std::mem::take(&mut batch.pending).into_iter();
            batch.held.shrink(std::mem::take(&mut batch.bytes));
            while let some @ [_, ..] = &all.by_ref().take(BATCH_WRITES).collect::<Vec<_>>()[..] {
                evaluator.budget.check_time()?;
                let outcomes = self
                    .keyspace
                    .whole()
                    .write(some.iter().map(|it| it.write.clone()).collect())?;
                self.effects.mutations += outcomes.iter().flatten().count() as u64;
                for (pending, outcome) in some.iter().zip(outcomes) {
                    self.settle(evaluator, pending, outcome, batch)?;
                }
                if self.effects.errors.len() >= MAX_ERRORS {
                    self.effects.errors.truncate(MAX_ERRORS);
                    batch.pending.clear();
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn settle(
        &mut self,
        evaluator: &mut Evaluator<'_>,
        Pending {
            write,
            old,
            attempts,
        }: &Pending,
        outcome: taproom_store::Result<taproom_store::Meta>,
        batch: &mut Batch<'_>,
    ) -> Result<()> {
        match (outcome, self.retry, self.returning) {
            (Ok(meta), _, Some(returning)) => {
                let new = write
                    .body
                    .as_ref()
                    .map(|body| self.keyspace.binding(write.id[..].into(), meta, body));
                evaluator.frame[self.slot] = new.or_else(|| old.clone()).unwrap_or_default();
                let result = project(evaluator, returning)?;
                _ = (self.output)(evaluator, result)?;
            }
            (Ok(_), ..) => {}
            (Err(StoreError::CasMismatch | StoreError::NotFound), Some((rows, change)), _)
                if *attempts < MAX_ATTEMPTS =>
            {
                let Some(current) = self.keyspace.fetch(write.id[..].into(), evaluator)? else {
                    return Ok(());
                };
                evaluator.frame[self.slot] = current;
                evaluator.assign(&rows.lets)?;
                if evaluator.holds(rows.terms[0].filter.iter().chain(&rows.filter))? {
                    let earlier = batch.pending.len();
                    self.change(evaluator, change, batch)?;
                    batch.pending[earlier..]
                        .iter_mut()
                        .for_each(|again| again.attempts += attempts);
                }
            }
            (Err(error), ..) => self.effects.errors.push(failed(&write.id, &error)),
        }
        Ok(())
    }
}

/// A body that is too deep would be stored as binary, and so be lost to queries.
fn checked(body: Vec<u8>) -> Result<Vec<u8>, String> {
    json::validate(&body)
        .map_err(|error| format!("the value cannot be stored as JSON: {error}"))?;
    Ok(body)
}
