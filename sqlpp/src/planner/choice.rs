//! Choosing among the ways of finding a term's documents.

use super::access::{Access, Method};
use super::analysis::TermPlan;
use super::candidate::{all_ids, candidate, constant_conjuncts, restrict};
use super::sieve::Sieve;
use crate::data::Reads;
use crate::error::Result;
use crate::evaluator::Evaluator;
use crate::restriction::document_id;

/// Reading a document by its id costs about as much as scanning this many, or as many entries.
const FETCH_COST: u64 = 4;
/// An index that costs less than this is used without a look at the size of the keyspace.
const SMALL_COST: u64 = 4096;
/// Each further sieve costs a pass over the documents that the earlier ones let through.
const MAX_SIEVES: usize = 3;

/// What the reader of a term would like.
#[derive(Clone, Copy, Default)]
pub struct Wants {
    /// The order of ORDER BY.
    pub order: bool,
    /// It stops after so many rows, unless it must sort them first.
    pub rows: Option<u64>,
    /// It writes new documents as it goes, and must not meet them.
    pub snapshot: bool,
}

fn entries_of(access: &Access<'_>) -> u64 {
    match &access.method {
        Method::Index(scan) => scan.len() + scan.unindexed(),
        _ => u64::MAX,
    }
}

/// `matches` is at most how many documents satisfy the conditions.
fn cost(access: &Access<'_>, wants: Wants, matches: u64) -> u64 {
    let (entries, must_sort) = (entries_of(access), wants.order && !access.is_ordered);
    let read = match wants.rows {
        Some(rows) if !must_sort => entries.min(rows.saturating_mul(entries) / matches.max(1)),
        _ => entries,
    };
    let is_covered = matches!(&access.method, Method::Index(scan) if scan.cover.is_some());
    read * (if is_covered { 1 } else { FETCH_COST }) + u64::from(must_sort)
}

pub fn choose<'k>(
    plan: &TermPlan,
    reads: Reads<'k>,
    wants: Wants,
    evaluator: &mut Evaluator<'_>,
) -> Result<Access<'k>> {
    let is_by_id =
        matches!(plan.order.as_deref(), Some([(first, false), ..]) if *first == document_id().expr);
    let by_ids = |spans: &crate::restriction::Spans, depends_on_row| Access {
        method: Method::Ids(spans.intersection(&all_ids())),
        depends_on_row,
        is_ordered: is_by_id,
    };
    let ids = restrict(plan.conjuncts.iter().enumerate(), document_id(), evaluator)?;
    if let Some(ids) = ids
        .as_ref()
        .filter(|it| it.spans.iter().all(|span| span.is_point))
    {
        return Ok(by_ids(&ids.spans, ids.depends_on_row));
    }
    let Reads::Here(partitions) = reads else {
        return Ok(Access {
            method: Method::Elsewhere {
                is_for_all_rows: false,
            },
            depends_on_row: false,
            is_ordered: false,
        });
    };
    let mut candidates = Vec::new();
    for index in partitions.indexes().into_iter().enumerate() {
        candidates.extend(candidate(plan, partitions, index, evaluator)?);
    }
    let matches = candidates.iter().map(entries_of).min().unwrap_or(0);
    let weighed = candidates
        .into_iter()
        .map(|it| (cost(&it, wants, matches), it));
    // For each row of a join, any index that uses the row is better than a table of everything.
    if let Some((cost, mut best)) = weighed.min_by_key(|(cost, it)| (!it.depends_on_row, *cost))
        && (best.depends_on_row || best.is_ordered && wants.order || cost < SMALL_COST || {
            matches!(&best.method, Method::Index(scan) if scan.cover.is_some())
                || cost <= partitions.documents()?
        })
    {
        let rows = wants.rows.filter(|_| best.is_ordered || !wants.order);
        if let (Method::Index(scan), Some(rows)) = (&mut best.method, rows) {
            scan.rows_wanted = rows as usize;
        }
        return Ok(best);
    }
    match ids {
        _ if wants.snapshot => {}
        Some(ids) => return Ok(by_ids(&ids.spans, ids.depends_on_row)),
        None if is_by_id && wants.order && wants.rows.is_some() => {
            return Ok(by_ids(&all_ids(), false));
        }
        None => {}
    }
    whole_scan(plan, evaluator)
}

/// A scan of every document. It does not depend on the other terms of the row.
pub fn whole_scan<'k>(plan: &TermPlan, evaluator: &mut Evaluator<'_>) -> Result<Access<'k>> {
    Ok(Access {
        method: Method::Scan(sieves(plan, evaluator)?),
        depends_on_row: false,
        is_ordered: false,
    })
}

fn sieves(plan: &TermPlan, evaluator: &mut Evaluator<'_>) -> Result<Vec<Sieve>> {
    let (mut sieves, mut paths) = (Vec::new(), Vec::new());
    for subject in constant_conjuncts(plan).filter_map(|(_, it)| it.subject()) {
        if paths.len() < MAX_SIEVES
            && let Some(path) = subject.path().filter(|path| !paths.contains(path))
        {
            let restricted = restrict(constant_conjuncts(plan), subject, evaluator)?;
            sieves.extend(
                restricted
                    .zip(path.last())
                    .and_then(|(it, name)| Sieve::new(name, it.spans)),
            );
            paths.push(path);
        }
    }
    Ok(sieves)
}
