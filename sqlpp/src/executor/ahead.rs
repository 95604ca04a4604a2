//! Reading a term of a cluster's keyspace. A join collects rows first, so that one request to each
//! node serves many of them.

use std::rc::Rc;

use taproom_store::sharing::unpack;

use super::fragment::{Packed, Work};
use super::gather::Gather;
use super::lookups::{Lookups, Row};
use super::read::Found;
use super::state::{ENOUGH, Executor, MORE, Next, each};
use crate::data::Flow;
use crate::error::Result;
use crate::evaluator::Evaluator;
use crate::planner::{Method, Wants};
use crate::restriction::Spans;
use crate::syntax::{Expr, Term};
use crate::value::{Text, Value, key};

/// How many rows are collected at first, and at most. A LIMIT may want only a few.
const FIRST_ROWS: usize = 16;
const MAX_ROWS: usize = 256;
const MAX_ROWS_BYTES: usize = 256 << 10;

fn ids_among(values: &[Value]) -> Vec<Text> {
    let id = |value: &Value| match value {
        Value::Text(id) => Some(id.clone()),
        _ => None,
    };
    values.iter().filter_map(id).collect()
}

fn ids_in(points: &Spans) -> Vec<Text> {
    let ids = points.iter().map(|point| key::text_bytes(&point.low));
    ids.filter_map(|id| str::from_utf8(&id).ok().map(Text::from))
        .collect()
}

fn restore(evaluator: &mut Evaluator<'_>, row: &Row) {
    for (slot, binding) in row {
        evaluator.frame[*slot] = binding.clone();
    }
}

impl<'a> Executor<'a> {
    /// Calls `next`, which reads `term`, for each row of the terms `before` that `produce` gives.
    pub(super) fn looking_ahead(
        &self,
        evaluator: &mut Evaluator<'_>,
        (before, term): (&[Term], &Term),
        produce: impl FnOnce(&mut Evaluator<'_>, Next<'_>) -> Result<Flow>,
        next: Next<'_>,
    ) -> Result<Flow> {
        if self.nodes_of(term).is_none() {
            return produce(evaluator, next);
        }
        let (mut rows, mut full_rows, mut bytes) = (Vec::new(), FIRST_ROWS, 0);
        let mut held = self.budget.claim("a join");
        let flow = produce(evaluator, &mut |evaluator| {
            if matches!(self.tables.borrow().get(&term.variable.slot), Some(Some(_))) {
                return next(evaluator);
            }
            let mut row = Row::new();
            for slot in before.iter().map(|it| it.variable.slot) {
                let (binding, own_bytes) = evaluator.frame[slot].detached();
                held.grow(own_bytes)?;
                bytes += own_bytes;
                row.push((slot, binding));
            }
            rows.push(row);
            if rows.len() < full_rows && bytes < MAX_ROWS_BYTES {
                return Ok(MORE);
            }
            full_rows = MAX_ROWS.min(full_rows * 4);
            // It ends with the last row in the frame, where the earlier terms left it.
            let flow = self.replay(evaluator, term, std::mem::take(&mut rows).into(), next);
            held.shrink(std::mem::take(&mut bytes));
            flow
        })?;
        if flow.is_break() {
            return Ok(ENOUGH);
        }
        self.replay(evaluator, term, rows.into(), next)
    }

    /// Calls `next` for each collected row, having noted what `term` will ask the nodes for.
    fn replay(
        &self,
        evaluator: &mut Evaluator<'_>,
        term: &Term,
        rows: Rc<[Row]>,
        next: Next<'_>,
    ) -> Result<Flow> {
        let (slot, mut lookups) = (term.variable.slot, Lookups::default());
        for (place, row) in rows.iter().enumerate() {
            restore(evaluator, row);
            match self.ids_of(evaluator, term)? {
                Some(ids) => lookups.ids.expect(&ids),
                None => lookups.searched.push(place),
            }
        }
        lookups.rows = rows;
        let rows = Rc::clone(&lookups.rows);
        self.lookups.borrow_mut().insert(slot, lookups);
        let flow = each(rows.iter().enumerate(), |(place, row)| {
            restore(evaluator, row);
            (self.lookups.borrow_mut().entry(slot)).and_modify(|it| it.current = place);
            next(evaluator)
        });
        self.lookups.borrow_mut().remove(&slot);
        flow
    }

    /// The ids that the term has for the row in the frame, unless it must be searched.
    fn ids_of(&self, evaluator: &mut Evaluator<'_>, term: &Term) -> Result<Option<Vec<Text>>> {
        if let Some(keys) = &term.keys {
            return Ok(Some(ids_among(evaluator.value(keys)?.as_list())));
        }
        let access = self.access(evaluator, term, Wants::default())?;
        Ok(match access.map(|it| it.method) {
            Some(Method::Ids(points)) => Some(ids_in(&points)),
            _ => None,
        })
    }

    /// Gives `found` the term's documents. Without a method, they are those that `keys` name.
    pub(super) fn candidates_elsewhere(
        &self,
        evaluator: &mut Evaluator<'_>,
        term: &Term,
        method: Option<&Method<'_>>,
        keys: &[Value],
        found: Found<'_>,
    ) -> Result<Flow> {
        let slot = term.variable.slot;
        let mut ahead = self.lookups.borrow_mut().remove(&slot);
        let mut alone = Lookups::default();
        let lookups = ahead.as_mut().unwrap_or(&mut alone);
        let flow = match method {
            Some(&Method::Elsewhere { is_for_all_rows }) => {
                self.search(evaluator, term, is_for_all_rows, lookups, found)
            }
            Some(Method::Ids(points)) => {
                self.fetch(evaluator, term, &ids_in(points), lookups, found)
            }
            _ => self.fetch(evaluator, term, &ids_among(keys), lookups, found),
        };
        self.lookups.borrow_mut().extend(ahead.map(|it| (slot, it)));
        flow
    }

    fn fetch(
        &self,
        evaluator: &mut Evaluator<'_>,
        term: &Term,
        ids: &[Text],
        lookups: &mut Lookups<'a>,
        found: Found<'_>,
    ) -> Result<Flow> {
        let (keyspace, nodes) = (self.target(term), self.nodes(term));
        each(0..ids.len(), |place| {
            let document = lookups.ids.take(&ids[place..], nodes)?;
            let Some(binding) = keyspace.admit(ids[place].clone(), document, evaluator)? else {
                return Ok(MORE);
            };
            evaluator.frame[term.variable.slot] = binding;
            Ok(found(evaluator, &[])?.1)
        })
    }

    fn search(
        &self,
        evaluator: &mut Evaluator<'_>,
        term: &Term,
        is_for_all_rows: bool,
        lookups: &mut Lookups<'a>,
        found: Found<'_>,
    ) -> Result<Flow> {
        let work = Work::Documents { is_for_all_rows };
        // Until the nodes have said otherwise, a hash table may serve the rows that follow.
        let is_by_row = self.plan.term(term).probe.is_none()
            || self.read_by_row.borrow().contains(&term.variable.slot);
        let to_come = (lookups.searched.binary_search(&lookups.current).ok())
            .filter(|_| is_by_row && !is_for_all_rows);
        let Some(to_come) = to_come.map(|first| &lookups.searched[first..]) else {
            let gather = &mut self.scatter_term(evaluator, term, work, &[(0, &Row::new())])?;
            return self.give_matches(evaluator, term, (gather, 0), found);
        };
        let gather = if let Some(gather) = &mut lookups.matches {
            gather
        } else {
            let rows: Vec<_> = to_come.iter().map(|&it| (it, &lookups.rows[it])).collect();
            (lookups.matches).insert(self.scatter_term(evaluator, term, work, &rows)?)
        };
        self.give_matches(evaluator, term, (gather, lookups.current), found)
    }

    fn give_matches(
        &self,
        evaluator: &mut Evaluator<'_>,
        term: &Term,
        (gather, row): (&mut Gather<'_>, usize),
        found: Found<'_>,
    ) -> Result<Flow> {
        let (slot, row) = (term.variable.slot, (row as u32).to_be_bytes());
        let settled: Vec<_> = term.conditions().map(Expr::is_portable).collect();
        while let Some((own_row, record)) = gather.next_if(|own_row| *own_row <= row[..])? {
            if record.is_empty() {
                self.read_by_row.borrow_mut().insert(slot);
            } else if own_row == row[..] {
                evaluator.frame[slot] = unpack::<Packed>(&record)?.into();
                if found(evaluator, &settled)?.1.is_break() {
                    return Ok(ENOUGH);
                }
            }
        }
        Ok(MORE)
    }
}
