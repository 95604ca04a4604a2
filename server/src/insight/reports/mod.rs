//! The reports on a bucket, as one node makes them. In a cluster, `merge` combines every node's.

mod merge;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use taproom_store::Bucket;
use taproom_store::tasks::Panicked;
use taproom_store::traffic::{Access, HotKey};

use super::doctor;
use super::key::Key;
use super::monitor::Monitor;
use super::traces::Cause;
pub use merge::Answers;

/// Nodes send these to each other, so add variants at the end.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Question {
    Stats,
    HotKeys {
        limit: usize,
    },
    BigKeys {
        limit: usize,
    },
    Traces {
        limit: usize,
        cause: Option<Cause>,
    },
    Activity,
    Alarms,
    /// All but the findings about design documents.
    Doctor,
}

impl Question {
    /// This node's report.
    pub async fn answer(self, monitor: &Arc<Monitor>) -> Result<Value, Panicked> {
        match self {
            Self::Stats => monitor.run(stats).await,
            Self::HotKeys { limit } => monitor.run(move |it| hot_keys(&it.bucket, limit)).await,
            Self::BigKeys { limit } => {
                let is_current = monitor.big_keys.refresh().await;
                let mut report = monitor.run(move |it| it.big_keys.to_json(limit)).await?;
                report["scanning"] = (!is_current).into();
                Ok(report)
            }
            Self::Traces { limit, cause } => monitor.run(move |it| traces(it, limit, cause)).await,
            Self::Activity => monitor.run(|it| it.activity.to_json(&it.bucket)).await,
            Self::Alarms => {
                monitor.check_now().await?;
                monitor.run(|it| json!({"alarms": it.alarms.list()})).await
            }
            Self::Doctor => Ok(json!({"findings": doctor::examine_node(monitor).await?})),
        }
    }

    /// Merges the nodes' reports into one of the same shape. `answers` must not be empty.
    pub fn merge(self, answers: Answers, is_partial: bool) -> Value {
        let mut report = match self {
            Self::Stats => merge::stats(answers),
            Self::HotKeys { limit } => merge::hot_keys(answers, limit),
            Self::BigKeys { limit } => merge::big_keys(answers, limit),
            Self::Traces { limit, .. } => merge::newest_first(answers, "traces", limit),
            Self::Activity => merge::activity(answers),
            Self::Alarms => merge::newest_first(answers, "alarms", usize::MAX),
            Self::Doctor => merge::findings(answers, is_partial),
        };
        if is_partial {
            report["partial"] = true.into();
        }
        report
    }
}

fn stats(monitor: &Monitor) -> Value {
    let mut stats = json!(monitor.bucket.stats());
    stats["problems"] = json!(monitor.problems());
    stats
}

fn hot_keys(bucket: &Bucket, limit: usize) -> Value {
    let manifest = bucket.manifest();
    let document_row = |hot: &HotKey| {
        Key::of_document(&manifest, hot.key.borrowed()).map(|key| hot_key_row(key, hot))
    };
    let rows = |keys: Vec<HotKey>| keys.iter().filter_map(document_row).collect::<Value>();
    let queries = bucket.traffic().hot_queries(limit);
    let queries = (queries.iter()).map(|hot| hot_key_row(Key::from_bytes(&hot.key.name), hot));
    json!({
        "window_s": bucket.settings().guardrails.hot_key_window_s,
        "reads": rows(bucket.traffic().hot_keys(Access::Read, limit)),
        "writes": rows(bucket.traffic().hot_keys(Access::Write, limit)),
        "views": queries.collect::<Value>(),
    })
}

fn hot_key_row(key: Key, hot: &HotKey) -> Value {
    key.added_to(json!({
        "key": null,
        "count": hot.count,
        "error": hot.error,
        "bytes": hot.bytes,
        "misses": hot.misses,
        "throttled": hot.throttled,
    }))
}

fn traces(monitor: &Monitor, limit: usize, cause: Option<Cause>) -> Value {
    let traces = monitor.recorder.traces.all();
    let rows = traces
        .iter()
        .filter(|trace| cause.is_none_or(|cause| trace.cause == cause))
        .take(limit)
        .map(|trace| trace.to_json(&monitor.bucket));
    json!({"traces": rows.collect::<Value>()})
}
