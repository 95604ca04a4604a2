//! What is wrong with a bucket, or could be better, and what to do about it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;
use taproom_store::Stats;
use taproom_store::tasks::{Panicked, Problem};
use taproom_store::traffic::Access;
use taproom_views::{DesignInfo, Error, ErrorKind, Views};

use super::Key;
use super::key::quoted;
use super::monitor::Monitor;

/// The most findings about keys or queries that one check makes.
const EXAMPLES_MAX: usize = 5;
/// How long a spike or a slow request is worth mentioning.
const RECENT: Duration = Duration::from_hours(1);
/// A query is worth caching once it has been computed this often within the window.
const REPEATS_WORTH_CACHING: u64 = 60;
/// A kind of full scan is worth an index once it has been made this often.
const SCANS_WORTH_AN_INDEX: u64 = 5;
/// A larger quota is suggested once this many reads, and this share of all, have gone to the disk.
const DISK_READS_MIN: u64 = 1000;
const DISK_READ_SHARE_MAX: f64 = 0.2;
const PENDING_DOCS_MAX: u64 = 10_000;
/// The time allowed for checking that one design document's reduce functions handle rereduce.
const REDUCERS_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Severity {
    /// It does harm now.
    Problem,
    Hint,
}

#[derive(Serialize)]
pub struct Finding {
    severity: Severity,
    kind: &'static str,
    summary: String,
    advice: String,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

/// What is wrong with the design documents, which any one node can tell.
pub async fn examine_designs(monitor: &Monitor) -> Vec<Finding> {
    let mut findings = Findings::default();
    for design in monitor.views.designs() {
        // It may have been deleted meanwhile.
        if let Ok(info) = monitor.views.info(&design.name).await {
            findings.check_design(&design.name, &info);
            findings.check_reducers(&monitor.views, &design.name).await;
        }
    }
    findings.0
}

/// Every other finding, as far as this node's partitions and traffic show it.
pub(super) async fn examine_node(monitor: &Arc<Monitor>) -> Result<Vec<Finding>, Panicked> {
    monitor.check_now().await?;
    let mut findings = Findings::default();
    monitor
        .run(move |monitor| {
            findings.check_background_work(monitor.problems());
            findings.check_storage(&monitor.bucket.stats());
            findings.check_alarms(monitor);
            findings.check_queries(monitor);
            findings.check_statements(monitor);
            findings.check_guardrails(monitor);
            findings.0
        })
        .await
}

impl Findings {
    fn add(&mut self, severity: Severity, kind: &'static str, summary: String, advice: &str) {
        self.0.push(Finding {
            severity,
            kind,
            summary,
            advice: advice.into(),
        });
    }

    fn check_design(&mut self, design: &str, info: &DesignInfo) {
        for (name, view) in &info.views {
            let name = quoted(&format!("{design}/{name}"));
            if let Some((kind, error)) = view.error_kind.zip(view.error.as_ref()) {
                let (state, advice) = match kind {
                    ErrorKind::Stopped => (
                        "has stopped",
                        "Fix its function and save the design document again. _try_view runs a \
                         function without saving it.",
                    ),
                    ErrorKind::Index => (
                        "cannot update its index",
                        "It keeps trying. See to the disk that holds the data folder.",
                    ),
                    ErrorKind::Reduce => (
                        "has a value that it cannot reduce",
                        "Only the queries that reduce this row fail. Correct the document, or \
                         have the map function emit only numbers.",
                    ),
                };
                let summary = format!("View {name} {state}: {}", quoted(error));
                self.add(Severity::Problem, "view_error", summary, advice);
            } else if let Some(failure) = view.failures.first() {
                self.add(
                    Severity::Problem,
                    "failing_map",
                    format!(
                        "The map function of view {name} fails on {} of the documents, such as {}: {}",
                        HumanCount(view.failed_docs),
                        quoted(&failure.id),
                        quoted(&failure.reason)
                    ),
                    "Those documents have no rows. Check a document's type and fields before \
                     using them; the design document's _info lists more failures.",
                );
            }
        }
        if let Some(collection) = &info.missing_collection {
            self.add(
                Severity::Problem,
                "missing_collection",
                format!(
                    "Design document {} reads collection {collection}, which does not exist",
                    quoted(design)
                ),
                "Its views are empty. Create the collection, or delete the design document.",
            );
        }
        if info.pending_docs > PENDING_DOCS_MAX {
            self.add(
                Severity::Hint,
                "index_lag",
                format!(
                    "Design document {} is {} documents behind",
                    quoted(design),
                    HumanCount(info.pending_docs)
                ),
                "Fresh queries wait for it; stale=ok answers at once. If it lasts beyond a first \
                 build, see in its _info whether a view needs boa, and why.",
            );
        }
    }

    async fn check_reducers(&mut self, views: &Views, design: &str) {
        let checked = tokio::time::timeout(REDUCERS_PATIENCE, views.check_reducers(design)).await;
        let why_not = match checked {
            Ok(Ok(warnings)) => {
                for (view, warning) in warnings {
                    let name = quoted(&format!("{design}/{view}"));
                    self.add(
                        Severity::Problem,
                        "unsafe_reduce",
                        format!("In view {name}, {warning}"),
                        "Its queries give wrong answers once they span many rows. When rereduce \
                         is true, values holds the function's own results: combine those, or use \
                         _count, _sum or _stats.",
                    );
                }
                return;
            }
            Ok(Err(Error::NotFound(_))) => return,
            Ok(Err(error)) => quoted(&error.to_string()),
            Err(_) => format!("they took over {} s", REDUCERS_PATIENCE.as_secs()),
        };
        let design = quoted(design);
        self.add(
            Severity::Hint,
            "unchecked_reduce",
            format!(
                "The reduce functions of design document {design} could not be tried: {why_not}"
            ),
            "_try_view runs one on a sample, and warns if batching changes its answer.",
        );
    }

    fn check_background_work(&mut self, problems: Vec<Problem>) {
        for problem in problems {
            let (task, error) = (quoted(&problem.task), problem.error.escape_debug());
            let summary = format!("Background task {task} is failing: {error}");
            self.add(Severity::Problem, "task_failing", summary, &problem.remedy);
        }
    }

    fn check_storage(&mut self, stats: &Stats) {
        if let Some(error) = &stats.write_error {
            let advice = "Reads still work. See to the disk that holds the data folder.";
            self.add(
                Severity::Problem,
                "writes_refused",
                format!("Writes are refused: {error}"),
                advice,
            );
        }
        let quota = HumanBytes(stats.ram_quota_bytes);
        let disk_share =
            stats.disk_reads as f64 / (stats.disk_reads + stats.ram_hits).max(1) as f64;
        if stats.hot_types_exceed_quota {
            let groups = [
                ("types", stats.types.values().collect::<Vec<_>>()),
                ("collections", stats.collections.values().collect()),
            ];
            for (noun, mut hot) in groups {
                hot.retain(|group| group.hot);
                if hot.is_empty() {
                    continue;
                }
                let items = HumanCount(hot.iter().map(|group| group.items).sum());
                let resident = HumanCount(hot.iter().map(|group| group.resident_items).sum());
                self.add(
                    Severity::Problem,
                    "quota_too_small",
                    format!("The RAM quota of {quota} is too small for the hot {noun}: it holds {resident} of their {items} documents"),
                    &format!("Raise the quota, or name fewer hot {noun}, with taproom bucket edit. Either applies at once."),
                );
            }
        } else if stats.ejections > 0
            && stats.disk_reads >= DISK_READS_MIN
            && disk_share > DISK_READ_SHARE_MAX
        {
            self.add(
                Severity::Hint,
                "disk_reads",
                format!(
                    "{:.0}% of reads have gone to the disk, with a RAM quota of {quota} for {} of data",
                    disk_share * 100.0,
                    HumanBytes(stats.data_bytes)
                ),
                "Raise the quota, or name the types that are read most as hot types.",
            );
        }
    }

    fn check_alarms(&mut self, monitor: &Monitor) {
        let alarms = monitor.alarms.list();
        for kind in super::alarms::Symptom::KINDS {
            let active = || {
                alarms
                    .iter()
                    .rev()
                    .filter(|a| a.active && a.worst.symptom.kind() == kind)
            };
            for alarm in active().take(EXAMPLES_MAX) {
                self.add(
                    Severity::Problem,
                    kind,
                    alarm.summary.clone(),
                    &alarm.advice,
                );
            }
            if let more @ 1.. = active().count().saturating_sub(EXAMPLES_MAX) {
                let summary = format!("Further {kind} alarms are active: {more}");
                self.add(
                    Severity::Problem,
                    kind,
                    summary,
                    "GET /_alarms lists them all.",
                );
            }
        }
        // A big key that has gone was mended, but a spike that has passed may well return.
        let now_s = super::now().as_secs();
        let spikes = alarms.iter().filter_map(|alarm| {
            let ago_s = now_s.saturating_sub(alarm.cleared?);
            (alarm.worst.symptom.kind() == "hot_key" && ago_s < RECENT.as_secs())
                .then_some((alarm, ago_s))
        });
        for (alarm, ago_s) in spikes.take(EXAMPLES_MAX) {
            let summary = format!(
                "{}, in a spike that ended {} min ago",
                alarm.summary,
                ago_s / 60
            );
            self.add(Severity::Hint, "past_hot_key", summary, &alarm.advice);
        }
    }

    fn check_queries(&mut self, monitor: &Monitor) {
        let window_s = monitor.bucket.settings().guardrails.hot_key_window_s;
        let mut queries = monitor.bucket.traffic().hot_queries(usize::MAX);
        queries.retain(|query| {
            query.misses >= REPEATS_WORTH_CACHING && query.misses > query.count / 2
        });
        // A query that was sampled by luck has a high count, but may have been made only once.
        queries.retain(|query| query.at_least > 0);
        for query in queries.iter().take(EXAMPLES_MAX) {
            let (name, times) = (
                Key::from_bytes(&query.key.name).quoted(),
                HumanCount(query.misses),
            );
            self.add(
                Severity::Hint,
                "uncached_query",
                format!("Query {name} was computed {times} times in {window_s} s"),
                "If its result may be a few seconds old, add cache_ttl=5 to the query, or \
                 \"cache_ttl\":5 to the view's definition.",
            );
        }
    }

    fn check_statements(&mut self, monitor: &Monitor) {
        let scans = monitor.full_scans.list().into_iter();
        let frequent = scans.filter(|(_, count)| count.scans >= SCANS_WORTH_AN_INDEX);
        for (create_index, count) in frequent.take(EXAMPLES_MAX) {
            let summary = format!(
                "SQL++ scanned a whole collection {} times for a few of its documents, reading {} in all",
                HumanCount(count.scans),
                HumanCount(count.documents)
            );
            let advice = format!(
                "This would serve those statements: {}",
                create_index.replace(char::is_control, " ")
            );
            self.add(Severity::Hint, "full_scan", summary, &advice);
        }
        for collection in monitor.bucket.manifest().collections() {
            let mut failed_docs = BTreeMap::<_, u64>::new();
            for copy in monitor.bucket.copies().iter().filter(|it| it.is_owner()) {
                let indexes = monitor.views.key_indexes(copy.id(), collection.id);
                for index in &*indexes.unwrap_or_default() {
                    *failed_docs.entry(index.name().to_owned()).or_default() +=
                        index.counts().unwrap_or_default().failed_docs;
                }
            }
            for (name, failed) in failed_docs {
                if failed > 0 {
                    let (name, failed) = (quoted(&name), HumanCount(failed));
                    self.add(
                        Severity::Hint,
                        "unindexed_documents",
                        format!(
                            "Index {name} of {} has no entries for {failed} of the documents",
                            collection.name
                        ),
                        "Their entries would be over 8 KiB, or cannot be worked out. Answers are \
                         right, but each query reads those documents, and sorts and counts without \
                         the index. Index a shorter value, or leave them out with a WHERE.",
                    );
                }
            }
        }
    }

    fn check_guardrails(&mut self, monitor: &Monitor) {
        let settings = monitor.bucket.settings();
        let guardrails = &settings.guardrails;
        for (access, noun) in [(Access::Read, "reads of"), (Access::Write, "writes to")] {
            let keys = monitor.bucket.traffic().hot_keys(access, usize::MAX);
            for hot in keys
                .iter()
                .filter(|hot| hot.throttled > 0)
                .take(EXAMPLES_MAX)
            {
                let Some(key) = Key::of_document(&settings.manifest, hot.key.borrowed()) else {
                    continue;
                };
                let (key, times) = (key.quoted(), HumanCount(hot.throttled));
                self.add(
                    Severity::Hint,
                    "throttled_key",
                    format!(
                        "Guardrails refused {times} of the {noun} key {key} in {} s",
                        guardrails.hot_key_window_s
                    ),
                    "If that is not intended, take the key off _blocked, put it on _allowed, or \
                     raise the limit in _guardrails.",
                );
            }
        }
        if let Some(slowest) = monitor.recorder.traces.slow_within(RECENT).first() {
            let summary = format!(
                "The slowest request of the last hour: {}",
                slowest.summary()
            );
            self.add(
                Severity::Hint,
                "slow_requests",
                summary,
                "The bucket's _traces has each stage's time.",
            );
        }
        if !guardrails.detect_hot_keys {
            let advice = "Set detect_hot_keys to true in the bucket's _guardrails.";
            self.add(
                Severity::Hint,
                "detection_off",
                "Hot keys are not being counted".into(),
                advice,
            );
        }
    }
}
