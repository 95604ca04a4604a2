//! Custom reduce functions.

use super::{Cancel, Row, ScriptError, ScriptHost};

/// The input of one call of a reduce function.
#[derive(Debug, Clone)]
pub enum ReduceInput<'a> {
    /// Map rows.
    Rows(Vec<Row<'a>>),
    /// The JSON text of earlier results, to be rereduced.
    Partials(Vec<&'a [u8]>),
}

/// A checked reduce function. Threads may share it.
#[derive(Debug)]
pub struct ReduceFunction {}

impl ReduceFunction {
    /// Checks `source` in a worker.
    pub fn compile(
        _host: &ScriptHost,
        _source: &str,
        _cancel: &Cancel,
    ) -> Result<Self, ScriptError> {
        todo!()
    }

    /// Calls the function once for each input, and gives each result's JSON text or the reason it
    /// failed. A call that runs out of time or memory ends them all with
    /// [`ScriptError::Halted`], but the function may be used again.
    pub fn reduce(
        &self,
        _inputs: &[ReduceInput<'_>],
        _cancel: &Cancel,
    ) -> Result<Vec<Result<Vec<u8>, String>>, ScriptError> {
        todo!()
    }
}

/// The name, such as `_count`, if `source` is one word that starts with `_`, give or take white
/// space, comments and a semicolon.
pub fn builtin_reduce_name(source: &str) -> Option<&str> {
    let text = skip_comments(source);
    let end = text
        .find(|c: char| !c.is_alphanumeric() && c != '_')
        .unwrap_or(text.len());
    let (name, rest) = text.split_at(end);
    let rest = skip_comments(rest);
    let rest = skip_comments(rest.strip_prefix(';').unwrap_or(rest));
    (name.starts_with('_') && rest.is_empty()).then_some(name)
}

fn skip_comments(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if let Some(comment) = text.strip_prefix("//") {
            text = comment
                .split_once(['\n', '\r'])
                .map_or("", |(_, rest)| rest);
        } else if let Some((_, rest)) = text.strip_prefix("/*").and_then(|c| c.split_once("*/")) {
            text = rest;
        } else {
            return text;
        }
    }
}
