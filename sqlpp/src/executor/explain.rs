//! EXPLAIN: the steps that a statement would take now, in sentences.

use foldhash::HashSet;

use super::fragment::{Fragment, Work};
use super::lookups::Row;
use super::select::{count_of, exact_scan, is_streamed, only_counts};
use super::state::{Executor, MORE, OpenKeyspace};
use crate::data::Reads;
use crate::error::Result;
use crate::evaluator::Evaluator;
use crate::planner::{Access, IndexScan, Method, Wants};
use crate::syntax::{
    Action, Body, Change, Expr, Join, Let, Located, Mutation, MutationKind, Query, Select, SetKind,
    Slot, Source, Term, quoted,
};
use crate::value::Value;

/// Sentences, each indented by how deep its query lies.
struct Explainer<'e, 'x, 'v> {
    executor: &'e Executor<'x>,
    evaluator: &'e mut Evaluator<'v>,
    steps: Vec<String>,
    depth: usize,
}

fn index_steps(scan: &IndexScan<'_>, keyspace: &OpenKeyspace<'_>, depends_on_row: bool) -> String {
    let keys: Vec<_> = scan.definition.keys[..scan.keys_used]
        .iter()
        .map(|it| &it.text[..])
        .collect();
    let by = if keys.is_empty() {
        String::new()
    } else {
        format!(" by {}", keys.join(", "))
    };
    let count = if depends_on_row {
        "for each row".to_owned()
    } else {
        format!("{} entries are in range", scan.len())
    };
    let direction = if scan.is_reversed { " backwards" } else { "" };
    let documents = match (&scan.cover, scan.unindexed()) {
        (_, count @ 1..) => {
            format!("Read their documents, and the {count} that the index failed on.")
        }
        (Some(_), _) => "The index covers the query, so no document is read.".to_owned(),
        (None, _) => "Read their documents.".to_owned(),
    };
    format!(
        "Read index {} of {}{direction}{by}: {count}. {documents}",
        quoted(&scan.definition.name),
        keyspace.name
    )
}

fn add_fixed(expr: &Expr, slots: &mut HashSet<Slot>) {
    expr.visit(&mut |it| {
        if let Expr::Fixed(slot) = it {
            slots.insert(*slot);
        }
    });
}

/// The variables of a statement's WITH on which its steps depend, in order. The others may be
/// costly, so EXPLAIN does not work them out.
fn needed_with(query: &Query) -> Vec<&Let> {
    let mut slots = HashSet::default();
    for inner in query.with_subqueries() {
        let searched = inner.terms().filter(|it| !it.is_expression());
        let paged = inner.selects().into_iter().map(|(it, _)| it).chain([inner]);
        let counts = paged.flat_map(|it| it.limit.iter().chain(&it.offset));
        for expr in searched.flat_map(Term::conditions).chain(counts) {
            add_fixed(expr, &mut slots);
        }
    }
    // Each may use those before it.
    for Let { variable, value } in query.with.iter().rev() {
        if slots.contains(&variable.slot) {
            add_fixed(value, &mut slots);
        }
    }
    let is_needed = |it: &&Let| slots.contains(&it.variable.slot);
    query.with.iter().filter(is_needed).collect()
}

impl<'e, 'x, 'v> Explainer<'e, 'x, 'v> {
    fn new(executor: &'e Executor<'x>, evaluator: &'e mut Evaluator<'v>) -> Result<Self> {
        executor.budget.may_block()?;
        Ok(Self {
            executor,
            evaluator,
            steps: Vec::new(),
            depth: 0,
        })
    }

    fn say(&mut self, step: impl AsRef<str>) {
        self.steps.push("  ".repeat(self.depth) + step.as_ref());
    }

    fn inner(&mut self, heading: &str, query: &Query) -> Result<()> {
        self.say(heading);
        self.depth += 1;
        self.query(query)?;
        self.depth -= 1;
        Ok(())
    }

    fn subqueries(&mut self, expr: &Expr) -> Result<()> {
        let Expr::Subquery(subquery) = expr else {
            return expr
                .children()
                .into_iter()
                .try_for_each(|it| self.subqueries(it));
        };
        let heading = if subquery.result.is_some() {
            "A subquery runs once:"
        } else {
            "A subquery runs for each row:"
        };
        self.inner(heading, &subquery.query)?;
        self.depth += 1;
        expr.children()
            .into_iter()
            .try_for_each(|it| self.subqueries(it))?;
        self.depth -= 1;
        Ok(())
    }

    /// Adds what each node says of its share.
    fn shares(&mut self, term: &Term, mut fragment: Fragment) -> Result<()> {
        fragment.is_explained = true;
        for (share, mut steps) in self.executor.scatter(term, &fragment)?.apart() {
            self.say(format!("On {share}:"));
            _ = steps.each(|_, step| {
                self.say(format!("  {}", String::from_utf8_lossy(step)));
                Ok(MORE)
            })?;
        }
        Ok(())
    }

    fn term(&mut self, term: &Term, is_first: bool, chosen: Option<&Access<'_>>) -> Result<()> {
        let (executor, alias) = (self.executor, quoted(&term.variable.name));
        let own = if chosen.is_none() {
            executor.access(self.evaluator, term, Wants::default())?
        } else {
            None
        };
        let (access, plan) = (chosen.or(own.as_ref()), executor.plan.term(term));
        if !is_first {
            let verb = match term.join {
                Join::Pair => "Join",
                Join::Nest => "Nest",
                Join::Unnest => "Unnest",
            };
            self.say(format!(
                "{verb} {alias}{}:",
                if term.is_outer {
                    ", keeping rows that have no match"
                } else {
                    ""
                }
            ));
        }
        let mut step = match (executor.keyspace_of(term), access.map(|it| &it.method)) {
            (None, _) if matches!(term.source, Source::System(_)) => format!("List {alias}."),
            (None, _) => format!("Take the values of the expression {alias}."),
            (Some(keyspace), None) => format!("Read documents of {} by key.", keyspace.name),
            (Some(keyspace), Some(Method::Ids(spans))) if spans.iter().all(|it| it.is_point) => {
                format!("Read documents of {} by key.", keyspace.name)
            }
            (Some(keyspace), Some(Method::Ids(_))) => {
                format!("Read a range of the keys of {}, in order.", keyspace.name)
            }
            (Some(keyspace), Some(Method::Index(scan))) => {
                index_steps(scan, keyspace, access.is_some_and(|it| it.depends_on_row))
            }
            (Some(_), Some(Method::Elsewhere { .. })) => {
                let work = Work::Documents {
                    is_for_all_rows: false,
                };
                let rows = [(0, &Row::new())];
                let fragment = executor.term_fragment(self.evaluator, term, work, &rows)?;
                self.depth += usize::from(!is_first);
                self.shares(term, fragment)?;
                self.depth -= usize::from(!is_first);
                return Ok(());
            }
            (Some(keyspace), Some(Method::Scan(_))) => {
                let keys = match keyspace.reads {
                    Reads::Here(partitions) => plan.advice(&partitions.indexes()),
                    Reads::Elsewhere(_) => None,
                };
                let advice = keys.map(|keys| format!(" An index on ({keys}) could serve instead."));
                format!(
                    "Scan every document of {}.{}",
                    keyspace.name,
                    advice.unwrap_or_default()
                )
            }
        };
        if plan.probe.is_some() && !access.is_some_and(|it| it.depends_on_row) {
            step += if executor.is_share() {
                " The node that was asked keeps them in a hash table for the rows that follow."
            } else {
                " Keep them in a hash table for the rows that follow."
            };
        }
        self.say(if is_first { step } else { format!("  {step}") });
        Ok(())
    }

    /// Like [`Self::select`], if the nodes would make the groups or the results.
    fn select_elsewhere(
        &mut self,
        query: &Query,
        select: &Select,
        end: usize,
    ) -> Result<Option<bool>> {
        let (work, step) = match (&select.grouping, &query.order[..]) {
            (Some(_), _) => (
                Work::Groups,
                "Here, combine the nodes' groups and aggregates.",
            ),
            (None, []) => (
                Work::Results { rows: end },
                "Here, take each node's results in turn.",
            ),
            (None, _) => (
                Work::Results { rows: end },
                "Here, merge the nodes' results in order.",
            ),
        };
        let executor = self.executor;
        let Some(fragment) = executor.select_fragment(self.evaluator, query, select, work)? else {
            return Ok(None);
        };
        self.shares(&select.rows.terms[0], fragment)?;
        self.say(step);
        if select.is_distinct {
            self.say("Drop repeated results.");
        }
        Ok(Some(work != Work::Groups))
    }

    fn sort_and_limit(&mut self, must_sort: bool, end: usize) {
        match (must_sort, end) {
            (true, usize::MAX) => self.say("Sort."),
            (true, _) => self.say(format!("Sort, keeping only the first {end}.")),
            (false, usize::MAX) => {}
            (false, _) => self.say(format!("Stop after result {end}.")),
        }
    }

    /// Adds the steps of one SELECT, and says whether its results come in order.
    fn select(
        &mut self,
        query: &Query,
        select: &Select,
        (skip, end): (usize, usize),
    ) -> Result<bool> {
        if let Some(is_ordered) = self.select_elsewhere(query, select, end)? {
            return Ok(is_ordered);
        }
        let access = self
            .executor
            .only_access(self.evaluator, query, select, end)?;
        for (place, term) in select.rows.terms.iter().enumerate() {
            self.term(term, place == 0, access.as_ref())?;
        }
        let is_exact = exact_scan(select, access.as_ref())?.is_some();
        let has_filter = !select.rows.filter.is_empty()
            || select.rows.terms.iter().any(|it| !it.filter.is_empty());
        let is_ordered = !query.order.is_empty() && access.as_ref().is_some_and(|it| it.is_ordered);
        let steps = [
            (select.rows.terms.is_empty(), "Make one row."),
            (has_filter && !is_exact, "Keep the rows that satisfy WHERE."),
            (
                is_exact && only_counts(select),
                "Take the count from the index's tree, without reading the entries.",
            ),
            (
                select.grouping.is_some() && !(is_exact && only_counts(select)),
                "Group the rows, and work out the aggregates.",
            ),
            (
                select.total.is_some(),
                "Count all the rows first, for OVER ().",
            ),
            (
                select.is_distinct && !(select.grouping.is_some() && self.executor.is_share()),
                "Drop repeated results.",
            ),
            (
                is_ordered,
                "The rows come in the order of ORDER BY, so nothing is sorted.",
            ),
            (
                skip > 0 && is_exact && is_streamed(query, select, access.as_ref()),
                "Skip OFFSET by the counts in the index's tree, without reading those entries.",
            ),
        ];
        steps
            .iter()
            .filter(|(applies, _)| *applies)
            .for_each(|(_, step)| self.say(step));
        Ok(is_ordered)
    }

    fn query(&mut self, query: &Query) -> Result<()> {
        // One that depends on an outer row has no value yet.
        let mut count = |clause, expr| count_of(self.evaluator, clause, expr).ok().flatten();
        let skip = count("OFFSET", query.offset.as_ref()).unwrap_or(0);
        let limit = count("LIMIT", query.limit.as_ref());
        let end = limit.map_or(usize::MAX, |it| it.saturating_add(skip));
        let is_ordered = match &query.body {
            Body::Select(select) => self.select(query, select, (skip, end))?,
            Body::Set(set) => {
                self.inner("Take the results of:", &set.left)?;
                let heading = match set.kind {
                    SetKind::Union => "Add those of:",
                    SetKind::Intersect => "Keep those that are also results of:",
                    SetKind::Except => "Drop those that are also results of:",
                };
                self.inner(heading, &set.right).map(|()| false)?
            }
        };
        self.sort_and_limit(!query.order.is_empty() && !is_ordered, end);
        Ok(())
    }

    /// Like [`Self::query`], for the statement's own.
    fn outermost(&mut self, query: &Query) -> Result<()> {
        for variable in needed_with(query) {
            self.evaluator.assign(std::slice::from_ref(variable))?;
        }
        self.query(query)
    }

    fn mutation(&mut self, mutation: &Mutation) -> Result<()> {
        let (verb, target) = match &mutation.kind {
            MutationKind::Insert(insert) => {
                insert
                    .query
                    .iter()
                    .try_for_each(|(query, _)| self.outermost(query))?;
                (
                    if insert.may_replace {
                        "Upsert"
                    } else {
                        "Insert"
                    },
                    &insert.target,
                )
            }
            MutationKind::Change(rows, change) => {
                self.term(&rows.terms[0], true, None)?;
                (
                    if matches!(change, Change::Delete) {
                        "Delete"
                    } else {
                        "Update"
                    },
                    &rows.terms[0],
                )
            }
            MutationKind::Merge(merge) => {
                self.term(&merge.source, true, None)?;
                self.term(&merge.target, false, None)?;
                ("Merge", &merge.target)
            }
        };
        self.say(format!(
            "{verb} documents of {}, each on its own.",
            self.executor.target(target).name
        ));
        Ok(())
    }
}

impl Executor<'_> {
    /// The steps that this node would take for a fragment.
    pub(super) fn explain_share(
        &self,
        evaluator: &mut Evaluator<'_>,
        (term, within): Located<'_>,
        work: Work,
    ) -> Result<Vec<String>> {
        let mut explainer = Explainer::new(self, evaluator)?;
        match (work, within) {
            (Work::Results { rows }, Some((query, select))) => {
                let is_ordered = explainer.select(query, select, (0, rows))?;
                explainer.sort_and_limit(!query.order.is_empty() && !is_ordered, rows);
            }
            (Work::Groups, Some((query, select))) => {
                explainer.select(query, select, (0, usize::MAX))?;
            }
            _ => {
                explainer.term(term, true, None)?;
                explainer
                    .say("Send those that satisfy their conditions to the node that was asked.");
            }
        }
        Ok(explainer.steps)
    }

    pub fn explain(&self, evaluator: &mut Evaluator<'_>, action: &Action) -> Result<Value> {
        let mut explainer = Explainer::new(self, evaluator)?;
        match action {
            Action::Select(query) => explainer.outermost(query)?,
            Action::Mutate(mutation) => explainer.mutation(mutation)?,
            Action::Indexes(term, _) => {
                explainer.say(format!("Change the indexes of {}.", self.target(term).name));
            }
            Action::Collections(_) => {
                explainer.say("Change the scopes and collections of a bucket.");
            }
        }
        action
            .expressions()
            .into_iter()
            .try_for_each(|it| explainer.subqueries(it))?;
        Ok(Value::object_of([(
            "plan",
            explainer.steps.into_iter().collect(),
        )]))
    }
}
