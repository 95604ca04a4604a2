//! Running a fragment of another node's statement on some of this node's partitions.

use std::cell::RefCell;

use taproom_store::sharing::{pack, unpack};

use super::fragment::{FRAGMENT_VERSION, Fragment, HandOver, Packed, Records, Work};
use super::page::Seen;
use super::project::{assign_aliases, project};
use super::sort::{Sorter, add_to_key, sort_key};
use super::state::{ENOUGH, Executor, MORE};
use crate::error::{Error, ErrorKind, Result};
use crate::evaluator::Evaluator;
use crate::planner::{Method, Wants, whole_scan};
use crate::syntax::{Action, Located, Query, Select, Slot, Source, Term};
use crate::value::key;

fn mismatch() -> Error {
    ErrorKind::Internal
        .because("the nodes run releases that read this statement differently; finish upgrading")
}

fn assign(evaluator: &mut Evaluator<'_>, variables: Vec<(Slot, Packed)>) -> Result<()> {
    for (slot, packed) in variables {
        *evaluator.frame.get_mut(slot).ok_or_else(mismatch)? = packed.into();
    }
    Ok(())
}

impl Fragment {
    /// Gives its term too, and the place of that term's keyspace among the statement's.
    pub fn read<'s>(bytes: &[u8], action: &'s Action) -> Result<(Self, Located<'s>, usize)> {
        if unpack::<u32>(bytes)? != FRAGMENT_VERSION {
            return Err(mismatch());
        }
        let fragment: Self = unpack(bytes)?;
        let located = action.term_of(fragment.slot).ok_or_else(mismatch)?;
        match located.0.source {
            Source::Keyspace(place) => Ok((fragment, located, place)),
            _ => Err(mismatch()),
        }
    }
}

impl Executor<'_> {
    /// Gives the last piece of the records.
    pub fn share(
        &self,
        evaluator: &mut Evaluator<'_>,
        fragment: Fragment,
        located @ (term, within): Located<'_>,
        hand_over: HandOver<'_>,
    ) -> Result<Vec<u8>> {
        let mut records = Records::new(hand_over);
        assign(evaluator, fragment.variables)?;
        evaluator.functions.began_at(fragment.began_ms);
        self.is_inserting.set(fragment.is_inserting);
        match (fragment.work, within) {
            (work, _) if fragment.is_explained => {
                for step in self.explain_share(evaluator, located, work)? {
                    records.push(&[], step.as_bytes())?;
                }
            }
            (Work::Documents { is_for_all_rows }, _) => {
                for (number, variables) in fragment.rows {
                    assign(evaluator, variables)?;
                    let mut send = |record: &[u8]| records.push(&number.to_be_bytes(), record);
                    self.share_documents(evaluator, term, is_for_all_rows, &mut send)?;
                }
            }
            (Work::Results { rows }, Some((query, select))) => {
                self.share_results(evaluator, query, select, rows, &mut records)?;
            }
            (Work::Count | Work::Groups, Some((query, select))) => {
                let access = self.only_access(evaluator, query, select, usize::MAX)?;
                if let Some(grouping) = &select.grouping {
                    let groups = self.groups(evaluator, select, grouping, access.as_ref())?;
                    groups.send(&mut records)?;
                } else {
                    let count = self.count(evaluator, query, select, access.as_ref())?;
                    records.push(&[], &pack(&count))?;
                }
            }
            (_, None) => return Err(mismatch()),
        }
        Ok(records.into_last_piece())
    }

    fn share_documents(
        &self,
        evaluator: &mut Evaluator<'_>,
        term: &Term,
        is_for_all_rows: bool,
        send: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let plan = self.plan.term(term);
        let mut access = (self.access(evaluator, term, Wants::default())?).ok_or_else(mismatch)?;
        match (is_for_all_rows, access.depends_on_row) {
            // An index has been built since the table was decided on.
            (true, true) => access = whole_scan(plan, evaluator)?,
            (true, false) => access.read_for_all_rows(),
            (false, true) => send(&[])?,
            (false, false) => {}
        }
        let conditions = term.conditions().zip(&plan.conjuncts).enumerate();
        let conditions: Vec<_> = conditions
            .filter(|(_, (it, conjunct))| {
                it.is_portable() && (!is_for_all_rows || conjunct.normalized.is_some())
            })
            .map(|(place, (it, _))| (place, it))
            .collect();
        _ = self.candidates(evaluator, term, Some(&access), &mut |evaluator, settled| {
            let open = (conditions.iter()).filter(|(place, _)| settled.get(*place) != Some(&true));
            let is_kept = evaluator.holds(open.map(|(_, it)| *it))?;
            if is_kept {
                send(&pack(&Packed::from(&evaluator.frame[term.variable.slot])))?;
            }
            Ok((is_kept, MORE))
        })?;
        Ok(())
    }

    /// Sends the first `left` results, since any of those may be on the statement's page.
    fn share_results(
        &self,
        evaluator: &mut Evaluator<'_>,
        query: &Query,
        select: &Select,
        mut left: usize,
        records: &mut Records<'_>,
    ) -> Result<()> {
        let (order, projection) = (&query.order[..], &select.projection);
        let mut access = self.only_access(evaluator, query, select, left)?;
        let is_ordered = !order.is_empty() && access.as_ref().is_some_and(|it| it.is_ordered);
        if is_ordered && let Some(Method::Index(scan)) = access.as_mut().map(|it| &mut it.method) {
            scan.merged = Some(RefCell::default());
        }
        // Going by its entry, a document that has just changed cannot hold up those behind it.
        let indexed_values = || match &access.as_ref()?.method {
            Method::Index(scan) => scan.sort_values(self.plan.term(&select.rows.terms[0])),
            _ => None,
        };
        let must_sort = !order.is_empty() && !is_ordered;
        let mut sorter = must_sort.then(|| Sorter::new(order, left, self.budget));
        let mut seen = select.is_distinct.then(|| Seen::new(self.budget));
        let (mut key, mut packed) = (Vec::new(), Vec::new());
        _ = self.rows(evaluator, &select.rows, access.as_ref(), &mut |evaluator| {
            assign_aliases(evaluator, projection)?;
            let mut known = None;
            if let Some(seen) = &mut seen
                && !seen.is_new(known.insert(project(evaluator, projection)?))?
            {
                return Ok(MORE);
            }
            let result = |it: &mut Evaluator<'_>| known.map_or_else(|| project(it, projection), Ok);
            if let Some(sorter) = &mut sorter {
                return sorter.push(evaluator, result).map(|()| MORE);
            }
            key.clear();
            match indexed_values() {
                Some(values) => {
                    (order.iter().zip(&values))
                        .for_each(|(term, it)| add_to_key(term, it, &mut key));
                }
                None => sort_key(order, evaluator, &mut key)?,
            }
            packed.clear();
            key::pack(&result(evaluator)?, &mut packed);
            records.push(&key, &packed)?;
            left -= 1;
            Ok(if left == 0 { ENOUGH } else { MORE })
        })?;
        let mut kept = sorter.iter_mut().flat_map(Sorter::finish);
        kept.try_for_each(|(key, packed)| records.push(key, packed))
    }
}
