//! Finding out whether a reduce function's answer depends on how its rows are batched.
//!
//! An index reduces each leaf and rereduces the results, so the batches follow the tree's shape.
//! A function that forgets about `rereduce` is right for a few rows and wrong for many.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::context::Context;
use crate::definition::Reduce;
use crate::design::{LocalIndex, View};
use crate::owners::{Question, Topic};
use crate::row::StoredRow;
use crate::script::{Cancel, ReduceFunction, ReduceInput, Row, ScriptError};
use crate::tree::Access;
use crate::{Result, Views};

/// The rows are tried in about three large batches, and in at most this many small ones.
const BATCHES_MAX: usize = 64;
const PARTIALS_PER_CALL: usize = 3;
/// Sums differ by this share or less when only the order of adding differs.
const TOLERANCE: f64 = 1e-9;
const SHOWN_CHARS: usize = 100;

/// How much of a saved view is tried.
const SAMPLED_ROWS: u64 = 200;
const SAMPLED_BYTES: usize = 1 << 20;

/// The JSON text of a reduction, or why it failed.
type Outcome = Result<Vec<u8>, String>;

/// What a function makes of some rows.
pub struct Rereduced {
    /// From batches, as in an index.
    pub outcome: Outcome,
    /// How the answer depends on the batches, if it does.
    pub warning: Option<String>,
}

/// Reduces `rows`, of which there must be some, in one call and in batches of two sizes.
pub fn compare(
    function: &ReduceFunction,
    rows: &[Row<'_>],
    cancel: &Cancel,
) -> Result<Rereduced, ScriptError> {
    let in_batches = |size| in_batches(function, rows, size, cancel);
    let at_once = in_batches(rows.len())?;
    // Batches of unequal size show up an average of averages.
    let coarse = in_batches(rows.len() * 2 / 5 + 1)?;
    let fine = in_batches(rows.len().div_ceil(BATCHES_MAX))?;
    let different = [&coarse, &fine].into_iter().find(|it| !agree(&at_once, it));
    let warning = different.map(|different| {
        format!(
            "the reduce function's answer depends on how rows are batched: for {} rows it {} in \
             one call, but {} when it rereduces its own results",
            rows.len(),
            describe(&at_once),
            describe(different)
        )
    });
    Ok(Rereduced {
        outcome: different.unwrap_or(&coarse).clone(),
        warning,
    })
}

fn in_batches(
    function: &ReduceFunction,
    rows: &[Row<'_>],
    size: usize,
    cancel: &Cancel,
) -> Result<Outcome, ScriptError> {
    let batches = rows.chunks(size).map(|rows| ReduceInput::Rows(rows.into()));
    let mut outcomes = function.reduce(&batches.collect::<Vec<_>>(), cancel)?;
    loop {
        let mut partials = match outcomes.into_iter().collect::<Result<Vec<_>, _>>() {
            Ok(partials) => partials,
            Err(reason) => return Ok(Err(reason)),
        };
        // An index never rereduces one result by itself.
        let odd = (partials.len() % PARTIALS_PER_CALL == 1).then(|| partials.pop());
        let odd = odd.flatten();
        if partials.is_empty() {
            return Ok(Ok(odd.unwrap_or_default()));
        }
        let calls = partials.chunks(PARTIALS_PER_CALL);
        let calls =
            calls.map(|call| ReduceInput::Partials(call.iter().map(Vec::as_slice).collect()));
        outcomes = function.reduce(&calls.collect::<Vec<_>>(), cancel)?;
        outcomes.extend(odd.map(Ok));
    }
}

fn agree(one: &Outcome, other: &Outcome) -> bool {
    let (Ok(one), Ok(other)) = (one, other) else {
        return one.is_err() == other.is_err();
    };
    let parse = |text| serde_json::from_slice::<Value>(text).ok();
    one == other || (parse(one).zip(parse(other))).is_some_and(|(one, other)| is_like(&one, &other))
}

/// Equal, but for rounding and the order of members.
fn is_like(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(a, b)| is_like(a, b))
        }
        (Value::Object(one), Value::Object(other)) => {
            let has_like = |(name, a)| other.get::<String>(name).is_some_and(|b| is_like(a, b));
            one.len() == other.len() && one.iter().all(has_like)
        }
        _ => match one.as_f64().zip(other.as_f64()) {
            // Whole numbers add exactly, until they outgrow a double.
            Some((a, b)) if a.fract() != 0.0 || b.fract() != 0.0 || a.abs() > 1e15 => {
                (a - b).abs() <= TOLERANCE * a.abs().max(1.0)
            }
            _ => one == other,
        },
    }
}

fn describe(outcome: &Outcome) -> String {
    let text = match outcome {
        Ok(json) => format!("gives {}", String::from_utf8_lossy(json)),
        Err(reason) => format!("fails with {reason}"),
    };
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}

impl Views {
    /// Each view of a design document whose reduce function depends on batching, and how. It is
    /// tried on rows from all over the index as it stands.
    pub async fn check_reducers(&self, design: &str) -> Result<Vec<(String, String)>> {
        let design = self.running_design(design)?;
        let mut warnings = Vec::new();
        for view in &design.views {
            if matches!(view.definition.reduce, Some(Reduce::Custom(_))) {
                let sample = self.survey(view, SampleRows).await?.concat();
                let _permit = view.reducing.acquire().await;
                let (context, tried) = (Arc::clone(&self.context), Arc::clone(view));
                let run = move |cancel: &_| check(&context, &tried, &sample, cancel);
                let warning = self.context.run_scripts(run);
                let name = view.definition.name.clone();
                warnings.extend(warning.await??.map(|warning| (name, warning)));
            }
        }
        Ok(warnings)
    }
}

/// A row's key and value.
type SampledRow = (Vec<u8>, Vec<u8>);

/// Asks for a partition's share of the rows to try.
#[derive(Clone, Serialize, Deserialize)]
pub struct SampleRows;

impl Question for SampleRows {
    const TOPIC: Topic = Topic::SampleRows;
    type Answer = Vec<SampledRow>;

    fn answer(&self, _: &View, local: &LocalIndex, _: &Cancel) -> Result<Self::Answer> {
        let Some(snapshot) = local.index.snapshot() else {
            return Ok(Vec::new());
        };
        let partitions = local.context.common.bucket.partition_count();
        let (total, mut reader) = (snapshot.rows.len(), snapshot.rows.reader(Access::Sweeping));
        let wanted = total.min(SAMPLED_ROWS.div_ceil(partitions as u64));
        let (mut sample, mut bytes) = (Vec::new(), 0);
        for step in 0..wanted {
            let row = StoredRow::new(reader.entry(step * total / wanted)?).emitted;
            bytes += row.key.len() + row.value.len();
            sample.push((row.key.to_vec(), row.value.to_vec()));
            if bytes > SAMPLED_BYTES / partitions {
                break;
            }
        }
        Ok(sample)
    }
}

fn check(
    context: &Context,
    view: &View,
    sample: &[SampledRow],
    cancel: &Cancel,
) -> Result<Option<String>> {
    if sample.len() < 2 {
        return Ok(None);
    }
    let rows: Vec<_> = (sample.iter().map(|(key, value)| Row { key, value })).collect();
    let function = view.reduce_function(&context.scripts, cancel)?;
    Ok(compare(function, &rows, cancel)?.warning)
}
