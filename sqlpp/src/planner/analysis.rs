//! What a statement alone says about each of its terms.

use foldhash::HashMap;

use crate::restriction::{Conjunct, DOCUMENT, document_id};
use crate::syntax::{
    Action, Body, Comparison, Expr, Insert, Join, MutationKind, NewDocument, Operator, Query,
    Select, Slot, Source, Term,
};
use crate::value::Text;

/// The paths of a document that are used. `None` if all of it is, or any metadata but its id.
pub type Uses = Option<Vec<Vec<Text>>>;

pub struct TermPlan {
    /// One for each of [`Term::conditions`].
    pub conjuncts: Vec<Conjunct>,
    /// What each of those conditions uses of the document.
    pub(super) conjunct_uses: Vec<Uses>,
    /// What the rest of the query uses of it.
    pub(super) other_uses: Uses,
    /// ORDER BY, normalized and with whether each term is DESC, if an index could give that order.
    pub(super) order: Option<Vec<(Expr, bool)>>,
    /// An expression of its document, and one of the rest of the row that must equal it. Present
    /// only if its documents are the same for every row, so that they can be hashed.
    pub probe: Option<(Expr, Expr)>,
}

pub struct Plan {
    /// By the slot of each term's variable.
    terms: HashMap<Slot, TermPlan>,
    /// A share can make no use of a condition that reads a keyspace.
    is_for_shares: bool,
    /// Whether it is an INSERT or UPSERT that could read its own writes if it made them as it went.
    pub must_read_first: bool,
}

fn add_uses(expr: &Expr, slot: Slot, paths: &mut Vec<Vec<Text>>) -> Option<()> {
    match expr.as_path() {
        (Expr::Variable(own), names) if *own == slot => {
            (!names.is_empty()).then(|| paths.push(names.into_iter().cloned().collect()))
        }
        (Expr::Operation(Operator::Meta, _), names) if matches!(names[..], [name] if &**name == "id") => {
            Some(())
        }
        (start, _) => start
            .children()
            .into_iter()
            .try_for_each(|it| add_uses(it, slot, paths)),
    }
}

fn uses<'e>(all: impl IntoIterator<Item = &'e Expr>, slot: Slot) -> Uses {
    let mut paths = Vec::new();
    all.into_iter()
        .try_for_each(|expr| add_uses(expr, slot, &mut paths))?;
    Some(paths)
}

fn probe(term: &Term) -> Option<(Expr, Expr)> {
    let slot = term.variable.slot;
    if term.keys.is_some() || matches!(&term.source, Source::Expr(it) if !it.depends_only_on(&[])) {
        return None;
    }
    term.conditions().find_map(|condition| {
        let Expr::Operation(Operator::Compare(Comparison::Equal), sides) = condition else {
            return None;
        };
        let suits = |(own, other): &(&Expr, &Expr)| {
            own.mentions(slot)
                && own.depends_only_on(&[slot])
                && !(other.mentions(slot) || other.depends_only_on(&[]) || other.is_volatile())
        };
        let (own, other) = [(&sides[0], &sides[1]), (&sides[1], &sides[0])]
            .into_iter()
            .find(suits)?;
        Some((own.clone(), other.clone()))
    })
}

fn order(query: &Query, select: &Select, slot: Slot) -> Option<Vec<(Expr, bool)>> {
    let terms = query.order.iter().map(|term| {
        let mut items = select.projection.items.iter();
        let aliased = items.find(|item| item.slot.map(Expr::Variable).as_ref() == Some(&term.expr));
        let expr = aliased.map_or(&term.expr, |item| &item.expr);
        let suits = !term.moves_unknowns && expr.depends_only_on(&[slot]);
        suits.then(|| (expr.normalized(&[(slot, DOCUMENT)]), term.is_descending))
    });
    terms
        .collect::<Option<_>>()
        .filter(|_| select.grouping.is_none())
}

/// The term that a query reads just once, starting before it gives any result.
fn leading_term(query: &Query) -> Option<&Term> {
    let Body::Select(select) = &query.body else {
        return None;
    };
    let term = select.rows.terms.first()?;
    match &term.source {
        Source::Expr(Expr::Subquery(subquery)) => leading_term(&subquery.query),
        _ => Some(term),
    }
}

impl Plan {
    pub fn new(action: &Action, is_for_shares: bool) -> Self {
        let mut plan = Self {
            terms: HashMap::default(),
            is_for_shares,
            must_read_first: false,
        };
        match action {
            Action::Select(query) => plan.add_query(query),
            Action::Mutate(mutation) => match &mutation.kind {
                MutationKind::Insert(insert) => {
                    insert.query.iter().for_each(|it| plan.add_query(&it.0));
                }
                MutationKind::Change(rows, _) => plan.add_term(&rows.terms[0], None, None),
                MutationKind::Merge(merge) => {
                    plan.add_term(&merge.source, None, None);
                    plan.add_term(&merge.target, None, None);
                }
            },
            Action::Indexes(..) | Action::Collections(_) => {}
        }
        for expr in action.expressions() {
            plan.add_subqueries(expr);
        }
        if let Action::Mutate(mutation) = action
            && let MutationKind::Insert(insert) = &mutation.kind
        {
            plan.must_read_first = plan.may_meet_own_writes(insert);
        }
        plan
    }

    /// Whether it reads its target other than by one search, which has a snapshot from before the
    /// first write.
    fn may_meet_own_writes(&self, insert: &Insert) -> bool {
        let query = insert.query.as_ref().map(|(query, _)| query);
        let leading = query.and_then(leading_term).map(|it| it.variable.slot);
        let lists_ids = |it: &Conjunct| {
            it.is_equality() && it.subject().is_some_and(|it| it.expr == document_id().expr)
        };
        let has_snapshot = |term: &Term| {
            Some(term.variable.slot) == leading
                && term.keys.is_none()
                && !self.term(term).conjuncts.iter().any(lists_ids)
        };
        let in_documents = insert.documents.iter().flat_map(NewDocument::expressions);
        (query.into_iter().flat_map(Query::with_subqueries))
            .chain(in_documents.flat_map(Expr::subqueries))
            .flat_map(Query::terms)
            .any(|term| term.source == insert.target.source && !has_snapshot(term))
    }

    pub fn term(&self, term: &Term) -> &TermPlan {
        &self.terms[&term.variable.slot]
    }

    fn add_subqueries(&mut self, expr: &Expr) {
        if let Expr::Subquery(subquery) = expr {
            self.add_query(&subquery.query);
        }
        for child in expr.children() {
            self.add_subqueries(child);
        }
    }

    /// Adds the terms of its FROM clauses, but not those of the subqueries in its expressions.
    fn add_query(&mut self, query: &Query) {
        let select = match &query.body {
            Body::Select(select) => select,
            Body::Set(set) => {
                return [&set.left, &set.right]
                    .into_iter()
                    .for_each(|it| self.add_query(it));
            }
        };
        let mut all = Vec::new();
        query.expressions(&mut all);
        for term in &select.rows.terms {
            let own: foldhash::HashSet<_> = term.conditions().map(std::ptr::from_ref).collect();
            let others = all
                .iter()
                .copied()
                .filter(|it| !own.contains(&std::ptr::from_ref(*it)));
            let other_uses = uses(others, term.variable.slot).filter(|_| term.join != Join::Nest);
            self.add_term(term, other_uses, order(query, select, term.variable.slot));
        }
    }

    fn add_term(&mut self, term: &Term, other_uses: Uses, order: Option<Vec<(Expr, bool)>>) {
        let slot = term.variable.slot;
        let conjunct = |condition: &Expr| {
            if self.is_for_shares && !condition.is_portable() {
                Conjunct::opaque()
            } else {
                Conjunct::new(condition, slot)
            }
        };
        let plan = TermPlan {
            conjuncts: term.conditions().map(conjunct).collect(),
            conjunct_uses: term.conditions().map(|it| uses([it], slot)).collect(),
            other_uses,
            order,
            probe: probe(term),
        };
        self.terms.insert(slot, plan);
    }
}
