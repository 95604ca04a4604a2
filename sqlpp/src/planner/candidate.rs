//! What one index can do for one term.

use super::access::{Access, IndexScan, Method, Stretch};
use super::analysis::TermPlan;
use crate::data::Partitions;
use crate::error::Result;
use crate::evaluator::Evaluator;
use crate::index::IndexDefinition;
use crate::restriction::{Conjunct, Span, Spans, Subject, document_id};
use crate::syntax::Expr;
use crate::value::key;

/// Lists of values for several keys multiply. Beyond this many, the later keys are only tested.
const MAX_RANGES: usize = 4096;

/// What the conjuncts together allow of one subject.
pub struct Restricted {
    pub spans: Spans,
    /// The places of the conjuncts that are true of every value in the spans.
    pub settled: Vec<usize>,
    pub depends_on_row: bool,
}

pub fn restrict<'c>(
    conjuncts: impl IntoIterator<Item = (usize, &'c Conjunct)>,
    subject: &Subject,
    evaluator: &mut Evaluator<'_>,
) -> Result<Option<Restricted>> {
    let mut restricted: Option<Restricted> = None;
    for (place, conjunct) in conjuncts {
        let Some(allowed) = conjunct.allowed(subject, evaluator)? else {
            continue;
        };
        let so_far = match &mut restricted {
            // Different elements may satisfy different conjuncts.
            Some(_) if subject.element_filter.is_some() => break,
            Some(so_far) => {
                so_far.spans = so_far.spans.intersection(&allowed.spans);
                so_far
            }
            None => restricted.insert(Restricted {
                spans: allowed.spans,
                settled: Vec::new(),
                depends_on_row: false,
            }),
        };
        so_far.settled.extend(allowed.is_exact.then_some(place));
        so_far.depends_on_row |= conjunct.normalized.is_none();
    }
    Ok(restricted)
}

/// The conjuncts that are the same for every row.
pub fn constant_conjuncts(plan: &TermPlan) -> impl Iterator<Item = (usize, &Conjunct)> {
    plan.conjuncts
        .iter()
        .enumerate()
        .filter(|(_, it)| it.normalized.is_some())
}

/// Whether every document that the term wants satisfies the index's condition. Marks the
/// conjuncts that the condition makes true in turn.
fn implies_condition(
    plan: &TermPlan,
    index: &IndexDefinition,
    settled: &mut [bool],
    evaluator: &mut Evaluator<'_>,
) -> Result<bool> {
    for requirement in &index.condition {
        evaluator.budget.step()?;
        let mut is_implied = false;
        for (place, conjunct) in constant_conjuncts(plan) {
            if conjunct.normalized == requirement.conjunct.normalized {
                (is_implied, settled[place]) = (true, true);
            }
        }
        if let Some((subject, spans)) = requirement
            .conjunct
            .subject()
            .zip(requirement.spans.as_ref())
            && let Some(wanted) = restrict(constant_conjuncts(plan), subject, evaluator)?
        {
            is_implied |= wanted.spans.is_within(spans);
            if spans.is_within(&wanted.spans) {
                wanted
                    .settled
                    .iter()
                    .for_each(|&place| settled[place] = true);
            }
        }
        if !is_implied {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Ranges of an index's entries.
struct Ranges {
    spans: Vec<Span>,
    /// For each key that they restrict, whether it has one value throughout.
    is_fixed: Vec<bool>,
    depends_on_row: bool,
}

/// `None` if the index lacks entries for some documents that the term wants.
fn ranges(
    plan: &TermPlan,
    index: &IndexDefinition,
    settled: &mut [bool],
    evaluator: &mut Evaluator<'_>,
) -> Result<Option<Ranges>> {
    let has_all = index.includes_missing || index.keys[0].subject.expr == document_id().expr;
    let everything = Span {
        low: Vec::new(),
        high: vec![u8::MAX],
        is_point: true,
    };
    let mut ranges = Ranges {
        spans: vec![everything],
        is_fixed: Vec::new(),
        depends_on_row: false,
    };
    for (place, index_key) in index.keys.iter().enumerate() {
        let restricted = restrict(
            plan.conjuncts.iter().enumerate(),
            &index_key.subject,
            evaluator,
        )?;
        if place == 0 && !has_all && restricted.as_ref().is_none_or(|it| it.spans.has_missing()) {
            return Ok(None);
        }
        let fits =
            |it: &Restricted| place == 0 || it.spans.len() * ranges.spans.len() <= MAX_RANGES;
        let Some(restricted) = restricted.filter(fits) else {
            break;
        };
        restricted
            .settled
            .iter()
            .for_each(|&place| settled[place] = true);
        ranges.depends_on_row |= restricted.depends_on_row;
        ranges
            .is_fixed
            .push(matches!(&restricted.spans[..], [only] if only.is_point));
        let mut own = restricted.spans.into_vec();
        if index_key.is_descending {
            own = own.into_iter().rev().map(Span::inverted).collect();
        }
        let mut held = evaluator.budget.claim("planning");
        let mut longer = Vec::with_capacity(own.len());
        for (start, span) in ranges
            .spans
            .iter()
            .flat_map(|start| own.iter().map(move |it| (&start.low[..], it)))
        {
            held.grow(2 * start.len() + span.low.len() + span.high.len())?;
            let [low, high] = [&span.low, &span.high].map(|end| [start, end].concat());
            longer.push(Span {
                low,
                high,
                is_point: span.is_point,
            });
        }
        ranges.spans = longer;
        if !own.iter().all(|span| span.is_point) {
            break;
        }
    }
    Ok(Some(ranges))
}

/// Whether to read backwards, if the entries are in the order wanted one way or the other.
fn direction(order: &[(Expr, bool)], index: &IndexDefinition, is_fixed: &[bool]) -> Option<bool> {
    let is_fixed = |place: usize| is_fixed.get(place) == Some(&true);
    let keys = index.keys.iter().enumerate();
    let is_constant = |expr: &Expr| {
        (keys.clone())
            .any(|(place, key)| is_fixed(place) && !key.is_array() && key.subject.expr == *expr)
    };
    let varying = keys.clone().filter(|(place, _)| !is_fixed(*place));
    let varying = varying.map(|(_, key)| (&key.subject, key.is_descending));
    let mut given = varying.chain([(document_id(), false)]);
    let mut is_reversed = None;
    for (expr, is_descending) in order.iter().filter(|(expr, _)| !is_constant(expr)) {
        let (subject, is_stored_descending) = given.next()?;
        let differs = *is_descending != is_stored_descending;
        if subject.element_filter.is_some()
            || subject.expr != *expr
            || *is_reversed.get_or_insert(differs) != differs
        {
            return None;
        }
    }
    Some(is_reversed.unwrap_or(false))
}

/// The keys that hold all that is used of a document, if there are such.
fn cover(plan: &TermPlan, index: &IndexDefinition, settled: &[bool]) -> Option<Vec<usize>> {
    plan.other_uses.as_ref()?;
    let unsettled = plan
        .conjunct_uses
        .iter()
        .zip(settled)
        .filter(|(_, is_settled)| !**is_settled);
    let paths: Vec<_> = index.keys.iter().map(|key| key.subject.path()).collect();
    let mut needed = Vec::new();
    for uses in unsettled.map(|(uses, _)| uses).chain([&plan.other_uses]) {
        for used in uses.as_ref()? {
            // The shortest, so that no chosen key lies inside another.
            let holders = paths.iter().enumerate().filter_map(|(place, path)| {
                let path = path.as_ref().filter(|path| path.len() <= used.len())?;
                path.iter()
                    .copied()
                    .eq(&used[..path.len()])
                    .then_some((path.len(), place))
            });
            needed.push(holders.min()?.1);
        }
    }
    needed.sort_unstable();
    needed.dedup();
    Some(needed)
}

/// `None` if the index at `place` cannot serve the term.
pub fn candidate<'k>(
    plan: &TermPlan,
    partitions: &'k dyn Partitions,
    (place, definition): (usize, &'k IndexDefinition),
    evaluator: &mut Evaluator<'_>,
) -> Result<Option<Access<'k>>> {
    let mut settled = vec![false; plan.conjuncts.len()];
    if !implies_condition(plan, definition, &mut settled, evaluator)? {
        return Ok(None);
    }
    let Some(ranges) = ranges(plan, definition, &mut settled, evaluator)? else {
        return Ok(None);
    };
    let Some(all_entries) = partitions.entries(place)? else {
        return Ok(None);
    };
    let mut stretches = Vec::with_capacity(all_entries.len());
    for entries in all_entries {
        let mut ranks = Vec::with_capacity(ranges.spans.len());
        for span in &ranges.spans {
            evaluator.budget.step()?;
            ranks.push(entries.rank(&span.low)?..entries.rank(&span.high)?);
        }
        ranks.retain(|ranks| !ranks.is_empty());
        stretches.push(Stretch { entries, ranks });
    }
    let is_complete = stretches.iter().all(|it| it.entries.unindexed() == 0);
    let order = plan.order.as_ref().filter(|_| is_complete);
    let is_reversed = order.and_then(|order| direction(order, definition, &ranges.is_fixed));
    let array = definition
        .keys
        .iter()
        .position(crate::index::IndexKey::is_array);
    let scan = IndexScan {
        definition,
        stretches,
        merged: None,
        rows_wanted: usize::MAX,
        is_reversed: is_reversed == Some(true),
        keys_used: ranges.is_fixed.len(),
        may_repeat: array.is_some_and(|place| ranges.is_fixed.get(place) != Some(&true)),
        cover: cover(plan, definition, &settled),
        settled,
    };
    Ok(Some(Access {
        method: Method::Index(scan),
        depends_on_row: ranges.depends_on_row,
        is_ordered: is_reversed.is_some(),
    }))
}

/// Every id.
pub fn all_ids() -> Spans {
    [Span::types(key::TEXT, key::ARRAY)].into_iter().collect()
}
