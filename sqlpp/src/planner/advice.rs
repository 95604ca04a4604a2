//! The index that would spare a term its scan.

use super::analysis::TermPlan;
use crate::index::{IndexDefinition, IndexKey};
use crate::restriction::{Conjunct, DOCUMENT};
use crate::syntax::{Expr, is_self, quoted};

const MAX_KEYS: usize = 4;

/// The text of a normalized path, or of functions of one. A loop's variable is called `v`.
fn text_of(expr: &Expr, is_in_loop: bool) -> Option<String> {
    match expr {
        Expr::Variable(slot) if is_in_loop && *slot != DOCUMENT => Some("v".to_owned()),
        Expr::Member(object, name) if **object == Expr::Variable(DOCUMENT) => {
            // In an index's key, a first name `self` is the document, with or without backticks.
            let start = if is_self(name) { "self." } else { "" };
            Some(format!("{start}{}", quoted(name)))
        }
        Expr::Member(object, name) => {
            Some(format!("{}.{}", text_of(object, is_in_loop)?, quoted(name)))
        }
        Expr::Call(function, arguments) if arguments.len() == 1 => Some(format!(
            "{}({})",
            function.name(),
            text_of(&arguments[0], is_in_loop)?
        )),
        _ => None,
    }
}

/// What it tests, unless an index on that would not narrow the search.
fn key_of(conjunct: &Conjunct) -> Option<String> {
    conjunct.allows_missing()?;
    text_of(&conjunct.subject()?.expr, false)
}

fn array_key(conjunct: &Conjunct) -> Option<String> {
    let Expr::Loop(each) = conjunct.element_subject()? else {
        return None;
    };
    let range = each
        .ranges
        .first()
        .filter(|it| it.position.is_none() && !it.is_deep)?;
    let (body, source) = (text_of(&each.body, true)?, text_of(&range.source, false)?);
    Some(format!("DISTINCT ARRAY {body} FOR v IN {source} END"))
}

/// Whether `index` can serve every search that `wanted` can, whatever their names.
fn stands_in_for(index: &IndexDefinition, wanted: &IndexDefinition) -> bool {
    let Some((leading, further)) = index.keys.split_at_checked(wanted.keys.len()) else {
        return false;
    };
    index.condition.is_empty()
        && (index.includes_missing || !wanted.includes_missing)
        && (leading.iter().zip(&wanted.keys)).all(|(one, other)| one.subject == other.subject)
        && !further.iter().any(IndexKey::is_array)
}

impl TermPlan {
    /// The keys of an index for it, unless one of `existing` has them. In that case the planner
    /// has found that a scan is cheaper after all.
    pub fn advice(&self, existing: &[&IndexDefinition]) -> Option<String> {
        let keys = self.wanted_keys()?;
        let wanted = IndexDefinition::compile("", &keys, None).ok()?;
        let is_new = !existing.iter().any(|index| stands_in_for(index, &wanted));
        is_new.then(|| keys.join(", "))
    }

    /// Those that must equal something, and then one more.
    fn wanted_keys(&self) -> Option<Vec<String>> {
        let (equal, other): (Vec<_>, Vec<_>) =
            self.conjuncts.iter().partition(|it| it.is_equality());
        let last = other
            .iter()
            .find_map(|it| key_of(it).or_else(|| array_key(it)));
        let sorted = || text_of(&self.order.as_ref()?.first()?.0, false);
        let mut keys = Vec::new();
        for key in equal
            .into_iter()
            .filter_map(key_of)
            .take(MAX_KEYS - 1)
            .chain(last.or_else(sorted))
        {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        // An index has no entry where its first key is MISSING, unless it asks for them.
        let first = keys.first_mut()?;
        let rules_out_missing = |it: &Conjunct| {
            let key = key_of(it).filter(|_| it.allows_missing() == Some(false));
            key.or_else(|| array_key(it)).as_ref() == Some(&*first)
        };
        if !self.conjuncts.iter().any(rules_out_missing) {
            first.push_str(" INCLUDE MISSING");
        }
        Some(keys)
    }
}
