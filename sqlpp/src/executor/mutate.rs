//! INSERT, UPSERT, UPDATE, DELETE and MERGE. Each document is written atomically, by its CAS.

use foldhash::HashSet;

use super::select::count_of;
use super::state::{ENOUGH, Executor, MORE, Output, each};
use super::writer::{Batch, Effects, Writer};
use crate::data::Expects;
use crate::error::{ErrorKind, Result};
use crate::evaluator::Evaluator;
use crate::syntax::{Change, Insert, Merge, Mutation, MutationKind, Rows, Slot};
use crate::value::{Text, Value};

fn id_in(evaluator: &Evaluator<'_>, slot: Slot) -> Text {
    evaluator.frame[slot]
        .origin
        .as_ref()
        .map(|it| it.id.clone())
        .unwrap_or_default()
}

impl Executor<'_> {
    pub fn mutate(
        &self,
        evaluator: &mut Evaluator<'_>,
        mutation: &Mutation,
        preserves_expiry: bool,
        effects: &mut Effects,
        output: Output<'_>,
    ) -> Result<()> {
        self.budget.may_block()?;
        let (target, retry) = match &mutation.kind {
            MutationKind::Insert(insert) => (&insert.target, None),
            MutationKind::Change(rows, change) => (&rows.terms[0], Some((rows, change))),
            MutationKind::Merge(merge) => (&merge.target, None),
        };
        let writer = &mut Writer {
            keyspace: self.target(target),
            slot: target.variable.slot,
            returning: mutation.returning.as_ref(),
            retry,
            preserves_expiry,
            effects,
            output,
        };
        let batch = &mut Batch::new(self.budget.claim("a statement's writes"));
        match (
            &mutation.kind,
            count_of(evaluator, "LIMIT", mutation.limit.as_ref())?.unwrap_or(usize::MAX),
        ) {
            (_, 0) => {}
            (MutationKind::Insert(insert), _) => self.insert(evaluator, insert, writer, batch)?,
            (MutationKind::Change(rows, change), limit) => {
                self.change(evaluator, (rows, change), limit, writer, batch)?;
            }
            (MutationKind::Merge(merge), limit) => {
                self.merge(evaluator, merge, limit, writer, batch)?;
            }
        }
        writer.flush(evaluator, batch)
    }

    fn insert(
        &self,
        evaluator: &mut Evaluator<'_>,
        insert: &Insert,
        writer: &mut Writer<'_>,
        batch: &mut Batch<'_>,
    ) -> Result<()> {
        let expects = if insert.may_replace {
            Expects::Anything
        } else {
            Expects::Absent
        };
        let mut add = |evaluator: &mut Evaluator<'_>| {
            each(&insert.documents, |document| {
                writer.insert(evaluator, document, expects, batch)?;
                if self.plan.must_read_first {
                    Ok(writer.flow())
                } else {
                    writer.flush_if_full(evaluator, batch)
                }
            })
        };
        self.is_inserting.set(true);
        _ = match &insert.query {
            None => add(evaluator)?,
            Some((query, row)) => {
                self.query(evaluator, query, usize::MAX, &mut |evaluator, result| {
                    evaluator.set(row.slot, result);
                    add(evaluator)
                })?
            }
        };
        Ok(())
    }

    fn change(
        &self,
        evaluator: &mut Evaluator<'_>,
        (rows, change): (&Rows, &Change),
        mut left: usize,
        writer: &mut Writer<'_>,
        batch: &mut Batch<'_>,
    ) -> Result<()> {
        // Only USE KEYS can name a document twice.
        let mut seen = rows.terms[0].keys.as_ref().map(|_| HashSet::default());
        _ = self.rows(evaluator, rows, None, &mut |evaluator| {
            if seen
                .as_mut()
                .is_some_and(|seen| !seen.insert(id_in(evaluator, writer.slot)))
            {
                return Ok(MORE);
            }
            writer.change(evaluator, change, batch)?;
            left -= 1;
            if left == 0 {
                Ok(ENOUGH)
            } else {
                writer.flush_if_full(evaluator, batch)
            }
        })?;
        Ok(())
    }

    /// Writes nothing until every row has been matched, so that no row meets another's write.
    fn merge(
        &self,
        evaluator: &mut Evaluator<'_>,
        merge: &Merge,
        mut left: usize,
        writer: &mut Writer<'_>,
        batch: &mut Batch<'_>,
    ) -> Result<()> {
        let (slot, mut changed) = (writer.slot, HashSet::default());
        let mut act = |evaluator: &mut Evaluator<'_>, is_matched: bool| {
            evaluator.assign(&merge.lets)?;
            for (change, condition) in merge.when_matched.iter().filter(|_| is_matched) {
                if evaluator.holds(condition)? {
                    let id = id_in(evaluator, slot);
                    if !changed.insert(id.clone()) {
                        return Err(ErrorKind::Write.because(format!(
                            "Multiple UPDATE/DELETE of the same document in a MERGE: {id}"
                        )));
                    }
                    writer.change(evaluator, change, batch)?;
                    left -= 1;
                    break;
                }
            }
            if let Some((document, condition)) = merge.otherwise.as_ref().filter(|_| !is_matched)
                && evaluator.holds(condition)?
            {
                writer.insert(evaluator, document, Expects::Absent, batch)?;
                left -= 1;
            }
            Ok(if left == 0 || !writer.effects.errors.is_empty() {
                ENOUGH
            } else {
                MORE
            })
        };
        let mut merge_row = |evaluator: &mut Evaluator<'_>| {
            let mut is_matched = false;
            let flow = self.matches(evaluator, &merge.target, &mut |evaluator| {
                is_matched = true;
                act(evaluator, true)
            })?;
            if is_matched {
                return Ok(flow);
            }
            evaluator.set(slot, Value::Missing);
            act(evaluator, false)
        };
        _ = self.looking_ahead(
            evaluator,
            (std::slice::from_ref(&merge.source), &merge.target),
            |evaluator, next| self.matches(evaluator, &merge.source, next),
            &mut merge_row,
        )?;
        Ok(())
    }
}
