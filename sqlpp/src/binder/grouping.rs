//! Rewriting what follows GROUP BY in terms of the groups' keys, so that a group keeps no row.

use std::mem::discriminant;

use crate::error::{Error, ErrorKind, Result};
use crate::syntax::{Expr, Let, Operator, Select, Slot, SortTerm, Variable};

struct Groups {
    /// Each key's normalized expression, and the slot that holds its value.
    keys: Vec<(Expr, Slot)>,
    /// The variables that only rows have.
    of_rows: Vec<Variable>,
}

fn not_grouped(expr: &str) -> Error {
    ErrorKind::NotGrouped.because(format!(
        "Expression {expr:.200} must depend only on group keys or aggregates"
    ))
}

impl Groups {
    fn row_variable(&self, expr: &Expr) -> Option<&Variable> {
        (self.of_rows.iter()).find(|it| *expr == Expr::Variable(it.slot))
    }

    fn rewrite(&self, expr: &mut Expr) -> Result<()> {
        if self
            .keys
            .iter()
            .any(|(key, _)| discriminant(key) == discriminant(expr))
        {
            let normalized = expr.normalized(&[]);
            if let Some((_, slot)) = self.keys.iter().find(|(key, _)| *key == normalized) {
                *expr = Expr::Variable(*slot);
                return Ok(());
            }
        }
        // Even if the whole document is a key, its group keeps only the value, and no metadata.
        if let Expr::Operation(Operator::Meta, operands) = expr
            && let Some(document) = self.row_variable(&operands[0])
        {
            return Err(not_grouped(&format!("META({})", document.name)));
        }
        let (start, names) = expr.as_path();
        let path = self.row_variable(start).map(|it| {
            names
                .iter()
                .fold(it.name.to_string(), |path, name| path + "." + name)
        });
        let rewritten = expr
            .children_mut()
            .into_iter()
            .try_for_each(|it| self.rewrite(it));
        match path {
            Some(path) if rewritten.is_err() || matches!(expr, Expr::Variable(_)) => {
                Err(not_grouped(&path))
            }
            _ => rewritten,
        }
    }
}

pub fn regroup(select: &mut Select, order: &mut Vec<SortTerm>) -> Result<()> {
    let Some(grouping) = &mut select.grouping else {
        return Ok(());
    };
    let (terms, lets) = (&select.rows.terms, &select.rows.lets);
    let of_rows = (terms.iter().map(|it| &it.variable)).chain(lets.iter().map(|it| &it.variable));
    let mut groups = Groups {
        keys: (grouping
            .keys
            .iter()
            .map(|it| (it.value.normalized(&[]), it.variable.slot)))
        .collect(),
        of_rows: of_rows.cloned().collect(),
    };
    // A LET that depends only on the keys can be worked out again for each group.
    let mut again = Vec::new();
    for Let { variable, value } in lets {
        let mut value = value.clone();
        let is_plain = !value.is_volatile() && !value.any(&|it| matches!(it, Expr::Subquery(_)));
        if is_plain && groups.rewrite(&mut value).is_ok() {
            groups.of_rows.retain(|it| it != variable);
            again.push(Let {
                variable: variable.clone(),
                value,
            });
        }
    }
    if grouping.keys.is_empty() {
        // There is one row. Frameworks count with the ORDER BY of the query that they page.
        order.clear();
    }
    let letting = grouping.letting.iter_mut().map(|it| &mut it.value);
    let items = select.projection.items.iter_mut().map(|it| &mut it.expr);
    let sorted = order.iter_mut().map(|it| &mut it.expr);
    for expr in letting
        .chain(&mut grouping.having)
        .chain(items)
        .chain(sorted)
    {
        groups.rewrite(expr)?;
    }
    grouping.letting.splice(..0, again);
    Ok(())
}
