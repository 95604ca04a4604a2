//! Merges the nodes' reports into one. They are JSON, so members that a newer node adds do no harm.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use taproom_store::Stats;
use taproom_store::sharing::NodeId;

/// Each node's report.
pub type Answers = Vec<(NodeId, Value)>;

/// The members of a hot key's row that add up. The others say which key it is.
const HOT_KEY_FIGURES: [&str; 5] = ["count", "error", "bytes", "misses", "throttled"];

/// Takes every node's rows out of one member.
fn rows(answers: &mut Answers, member: &str) -> Vec<(NodeId, Value)> {
    let mut rows = Vec::new();
    for (node, report) in answers {
        if let Value::Array(own) = report[member].take() {
            rows.extend(own.into_iter().map(|row| (*node, row)));
        }
    }
    rows
}

/// The same, each with a member that names its node.
fn rows_by_node(answers: &mut Answers, member: &str) -> Vec<Value> {
    let named = |(node, mut row): (NodeId, Value)| {
        row["node"] = node.0.into();
        row
    };
    rows(answers, member).into_iter().map(named).collect()
}

fn highest_first(mut rows: Vec<Value>, member: &str, limit: usize) -> Value {
    let figure = |row: &Value| row[member].as_f64().unwrap_or_default();
    rows.sort_by(|a, b| figure(b).total_cmp(&figure(a)));
    rows.into_iter().take(limit).collect()
}

fn add(sum: &mut Value, more: &Value) {
    *sum = (sum.as_u64().unwrap_or_default() + more.as_u64().unwrap_or_default()).into();
}

pub(super) fn stats(mut answers: Answers) -> Value {
    let (problems, mut sum) = (rows_by_node(&mut answers, "problems"), Stats::default());
    for (_, report) in answers {
        sum.absorb(serde_json::from_value(report).unwrap_or_default());
    }
    let mut report = json!(sum);
    report["problems"] = problems.into();
    report
}

pub(super) fn hot_keys(mut answers: Answers, limit: usize) -> Value {
    let mut report = json!({"window_s": answers[0].1["window_s"]});
    for list in ["reads", "writes", "views"] {
        let mut by_key = BTreeMap::<_, Value>::new();
        for (_, row) in rows(&mut answers, list) {
            let mut key = row.clone();
            for figure in HOT_KEY_FIGURES {
                key[figure].take();
            }
            let sum = by_key.entry(key.to_string()).or_insert(key);
            for figure in HOT_KEY_FIGURES {
                add(&mut sum[figure], &row[figure]);
            }
        }
        report[list] = highest_first(by_key.into_values().collect(), "count", limit);
    }
    report
}

pub(super) fn big_keys(mut answers: Answers, limit: usize) -> Value {
    let mut list = |member| rows(&mut answers, member).into_iter().map(|(_, row)| row);
    json!({
        "documents": highest_first(list("documents").collect(), "bytes", limit),
        "view_keys": list("view_keys").take(limit).collect::<Value>(),
        "scanning": answers.iter().any(|(_, report)| report["scanning"] == true),
    })
}

pub(super) fn newest_first(mut answers: Answers, member: &str, limit: usize) -> Value {
    json!({member: highest_first(rows_by_node(&mut answers, member), "timestamp", limit)})
}

/// Rates add up. A latency is that of the slowest node.
pub(super) fn activity(mut answers: Answers) -> Value {
    let (_, mut sum) = answers.remove(0);
    for (_, report) in answers {
        // From the end, since the nodes' clocks and their ages differ.
        for (point, other) in from_the_end(&mut sum["series"], &report["series"]) {
            for rate in ["reads", "writes", "queries", "throttled"] {
                add(&mut point[rate], &other[rate]);
            }
            for latency in ["p50_ms", "p99_ms"] {
                if other[latency].as_f64() > point[latency].as_f64() {
                    point[latency] = other[latency].clone();
                }
            }
        }
        for (shard, other) in from_the_end(&mut sum["shards"], &report["shards"]) {
            add(shard, other);
        }
    }
    sum
}

fn from_the_end<'a>(
    one: &'a mut Value,
    other: &'a Value,
) -> impl Iterator<Item = (&'a mut Value, &'a Value)> {
    let others = other.as_array().into_iter().flatten().rev();
    one.as_array_mut().into_iter().flatten().rev().zip(others)
}

/// What several nodes have found is said once. Any other finding names its node.
pub(super) fn findings(mut answers: Answers, is_partial: bool) -> Value {
    let mut found: Vec<(Option<NodeId>, Value)> = Vec::new();
    for (node, finding) in rows(&mut answers, "findings") {
        match found.iter_mut().find(|(_, known)| *known == finding) {
            Some((finder, _)) => *finder = None,
            None => found.push((Some(node), finding)),
        }
    }
    let named = found.into_iter().map(|(node, mut finding)| {
        if let (Some(node), Value::String(summary)) = (node, &mut finding["summary"]) {
            *summary = format!("{summary} (on node {node})");
        }
        finding
    });
    let unseen = is_partial.then(|| {
        json!({
            "severity": "problem",
            "kind": "partial_report",
            "summary": "Some partitions have no owner, or their node has not answered",
            "advice": "A takeover ends by itself. If this lasts, see taproom cluster status.",
        })
    });
    json!({"findings": unseen.into_iter().chain(named).collect::<Value>()})
}
