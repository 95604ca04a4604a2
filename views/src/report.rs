//! What views tell an operator about themselves.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize, Serializer};
use taproom_store::CollectionName;

use crate::definition::Reduce;
use crate::design::{Design, LocalIndex, View};
use crate::index::{Fault, Snapshot};
use crate::owners::{Question, Topic};
use crate::script::{Cancel, Engine};
use crate::tree::{Access, TreeError};
use crate::{Result, Views, blocking};

/// How many of a view's failed documents are named.
const FAILURES_LISTED: u64 = 100;

/// The state of a design document's views. It serialises as the body of `_info`.
#[derive(Debug, Clone, Serialize)]
pub struct DesignInfo {
    /// About how many documents have yet to be indexed: zero only if every view is current or has stopped.
    pub pending_docs: u64,
    /// The collection that its views read, if that does not exist. They are empty meanwhile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing_collection: Option<CollectionName>,
    /// By name, in the order defined.
    #[serde(serialize_with = "as_object")]
    pub views: Vec<(String, ViewInfo)>,
}

fn as_object<S: Serializer>(views: &[(String, ViewInfo)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(views.iter().map(|(name, view)| (name, view)))
}

/// The state of one view.
#[derive(Debug, Clone, Default, Serialize)]
pub struct ViewInfo {
    /// How many rows the index holds.
    pub rows: u64,
    /// The size of their ids, keys and values.
    pub bytes: u64,
    /// The size of the index's files.
    pub disk_bytes: u64,
    /// `compiled` or `boa`.
    pub engine: &'static str,
    /// Why it is `boa`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine_reason: Option<String>,
    /// The seconds for which results are cached, unless a query says otherwise.
    pub cache_ttl: f64,
    /// How many documents have no rows because the map function failed on them.
    pub failed_docs: u64,
    /// The first of those, in order of id.
    pub failures: Vec<Failure>,
    /// Why queries of this view fail, if they do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Which part of the view `error` is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_kind: Option<ErrorKind>,
}

/// What is wrong with a view, the worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The map function was given up on, until the design document is saved again.
    Stopped,
    /// The index cannot be read or written. The indexer keeps trying.
    Index,
    /// The built-in reduce refuses a value. Only the queries that reduce it fail.
    Reduce,
}

/// A document that was given no rows.
#[derive(Debug, Clone, Serialize)]
pub struct Failure {
    /// Its key.
    pub id: String,
    /// What went wrong.
    pub reason: String,
}

/// Counts since the bucket was opened.
#[derive(Debug, Clone, Copy)]
pub struct Stats {
    /// Queries that were answered.
    pub queries: u64,
    /// Queries that the result cache answered.
    pub cache_hits: u64,
    /// Queries with a `cache_ttl` that it did not.
    pub cache_misses: u64,
}

impl Views {
    /// The state of a design document's views, as they are: it does not wait for the indexer.
    pub async fn info(&self, design: &str) -> Result<DesignInfo> {
        let design = self.running_design(design)?;
        let read = design.views.first().map(|view| &view.definition.collection);
        let missing = read.filter(|name| self.context.bucket.manifest().id_of(name).is_err());
        let mut info = DesignInfo {
            pending_docs: 0,
            missing_collection: missing.cloned(),
            views: Vec::new(),
        };
        for view in &design.views {
            let engine = self.engine_of(view).await?;
            let parts = self.survey(view, Describe).await?;
            let pending_docs = parts.iter().map(|part| part.pending_docs).sum();
            info.pending_docs = info.pending_docs.max(pending_docs);
            let name = view.definition.name.clone();
            info.views.push((name, ViewInfo::of(view, engine, parts)));
        }
        Ok(info)
    }

    async fn engine_of(&self, view: &Arc<View>) -> Result<(&'static str, Option<String>)> {
        if let Some(function) = view.map.get() {
            return Ok(name_engine(function.engine()));
        }
        let (view, scripts) = (Arc::clone(view), self.context.scripts.clone());
        let compile = move |cancel: &_| match view.map.compile(&view.identity, &scripts, cancel) {
            Ok(function) => name_engine(function.engine()),
            Err(error) => ("boa", Some(error.to_string())),
        };
        blocking::run(&self.context.lanes.scripts, compile).await
    }

    /// For each design document, about how many documents have yet to be indexed in the partitions
    /// that this node owns. Never waits.
    pub fn lag(&self) -> Vec<(String, u64)> {
        let running = self.running();
        let designs = running.iter();
        designs
            .map(|(name, design)| (name.clone(), pending_docs(design)))
            .collect()
    }

    /// The counts of queries, and of the result cache's hits and misses. Never waits.
    pub fn stats(&self) -> Stats {
        let results = &self.context.results;
        Stats {
            queries: self.context.queries.load(Ordering::Relaxed),
            cache_hits: results.hits.load(Ordering::Relaxed),
            cache_misses: results.misses.load(Ordering::Relaxed),
        }
    }
}

fn pending_docs(design: &Design) -> u64 {
    let of_view = |view: &Arc<View>| {
        let owned = view.indexes().filter(|it| it.context.partition.is_owner());
        owned
            .map(|it| it.index.pending_docs(&it.context.partition))
            .sum()
    };
    design.views.iter().map(of_view).max().unwrap_or(0)
}

/// The name of an engine and, for boa, the reason.
pub fn name_engine(engine: &Engine) -> (&'static str, Option<String>) {
    match engine {
        Engine::Compiled => ("compiled", None),
        Engine::Boa { cause } => ("boa", Some(cause.clone())),
    }
}

/// Asks for the state of an index.
#[derive(Clone, Serialize, Deserialize)]
pub struct Describe;

/// The state of a view's index in one partition.
#[derive(Default, Serialize, Deserialize)]
pub struct IndexInfo {
    pending_docs: u64,
    rows: u64,
    bytes: u64,
    disk_bytes: u64,
    failed_docs: u64,
    /// The first ids, and their reasons.
    failures: Vec<(Vec<u8>, String)>,
    /// The kind, the entry key of the row at fault (or none), and the reason. The least of the
    /// partitions' errors is shown: the worst kind, and then the first row.
    error: Option<(ErrorKind, Vec<u8>, String)>,
}

impl Question for Describe {
    const TOPIC: Topic = Topic::Describe;
    type Answer = IndexInfo;

    fn answer(&self, view: &View, local: &LocalIndex, _: &Cancel) -> Result<IndexInfo> {
        let mut info = IndexInfo {
            // First, so that a zero vouches for the other figures.
            pending_docs: local.index.pending_docs(&local.context.partition),
            ..IndexInfo::default()
        };
        if let Some(snapshot) = local.index.snapshot()
            && let Err(error) = info.read(view, &snapshot)
        {
            local.index.hurry();
            info.fail(ErrorKind::Index, error.to_string());
        }
        match local.index.fault() {
            Some(Fault::Halted(reason)) => info.fail(ErrorKind::Stopped, reason),
            Some(Fault::Stalled(reason)) => info.fail(ErrorKind::Index, reason),
            None => {}
        }
        Ok(info)
    }
}

impl IndexInfo {
    fn fail(&mut self, kind: ErrorKind, reason: String) {
        self.error = Some((kind, Vec::new(), reason));
    }

    fn read(&mut self, view: &View, snapshot: &Snapshot) -> Result<(), TreeError> {
        let summary = snapshot.rows.summary();
        (self.rows, self.bytes) = (summary.rows, summary.bytes);
        self.disk_bytes = snapshot.rows.file.file.metadata()?.len();
        self.failed_docs = snapshot.failures.len();
        let mut failures = snapshot.failures.reader(Access::Sweeping);
        for rank in 0..self.failed_docs.min(FAILURES_LISTED) {
            let (id, reason) = failures.entry(rank)?;
            (self.failures).push((id.to_vec(), String::from_utf8_lossy(reason).into_owned()));
        }
        if let Some(Reduce::Builtin(builtin)) = view.definition.reduce
            && !builtin.accepts(summary)
        {
            let mut rows = snapshot.rows.reader(Access::Sweeping);
            let (entry_key, reason) = builtin.first_refusal(&mut rows, 0)?;
            self.error = Some((ErrorKind::Reduce, entry_key, reason));
        }
        Ok(())
    }
}

impl ViewInfo {
    fn of(
        view: &View,
        (engine, engine_reason): (&'static str, Option<String>),
        parts: Vec<IndexInfo>,
    ) -> Self {
        let sum = |figure: fn(&IndexInfo) -> u64| parts.iter().map(figure).sum();
        let error = parts.iter().filter_map(|part| part.error.as_ref()).min();
        let mut info = Self {
            rows: sum(|part| part.rows),
            bytes: sum(|part| part.bytes),
            disk_bytes: sum(|part| part.disk_bytes),
            engine,
            engine_reason,
            cache_ttl: view.definition.cache_ttl.as_secs_f64(),
            failed_docs: sum(|part| part.failed_docs),
            failures: Vec::new(),
            error: error.map(|(_, _, reason)| reason.clone()),
            error_kind: error.map(|(kind, ..)| *kind),
        };
        let mut failures: Vec<_> = parts.into_iter().flat_map(|part| part.failures).collect();
        failures.sort();
        for (id, reason) in failures.into_iter().take(FAILURES_LISTED as usize) {
            let id = String::from_utf8_lossy(&id).into_owned();
            info.failures.push(Failure { id, reason });
        }
        info
    }
}
