//! What an index holds, as CREATE INDEX says it.

use super::query::Expr;

#[derive(Clone, Debug, Default)]
pub struct IndexSyntax {
    /// Empty for a primary index.
    pub keys: Vec<KeySyntax>,
    /// Its WHERE, with the text of that.
    pub condition: Option<(Expr, String)>,
}

#[derive(Clone, Debug)]
pub struct KeySyntax {
    pub expr: Expr,
    /// Whether each element of the value gets an entry.
    pub is_array: bool,
    pub is_descending: bool,
    pub includes_missing: bool,
    /// All of that, as text that parses to it.
    pub text: String,
}
