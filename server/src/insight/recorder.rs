//! What the protocols report about each request to a bucket.
//!
//! A request costs two clock reads, two atomic additions and two comparisons. Its description is
//! built only if it turns out slow or is sampled.

use std::net::SocketAddr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use taproom_store::Bucket;
use taproom_store::traffic::Guardrails;

use super::histogram::Histogram;
use super::traces::{Cause, Trace, TraceLog};

/// How a request arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Http,
    Kv,
}

impl Protocol {
    pub(super) const ALL: [Self; 2] = [Self::Http, Self::Kv];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Kv => "kv",
        }
    }
}

/// What a request does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Reads one document, or part of one.
    Get,
    Multiget,
    /// Stores a whole document.
    Put,
    /// Changes a document in place: a patch, an append, a counter, a touch or a lock.
    Patch,
    Delete,
    Bulk,
    Query,
    /// Lists keys.
    Scan,
}

impl Operation {
    pub(super) const ALL: [Self; 8] = [
        Self::Get,
        Self::Multiget,
        Self::Put,
        Self::Patch,
        Self::Delete,
        Self::Bulk,
        Self::Query,
        Self::Scan,
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::Multiget => "multiget",
            Self::Put => "put",
            Self::Patch => "patch",
            Self::Delete => "delete",
            Self::Bulk => "bulk",
            Self::Query => "query",
            Self::Scan => "scan",
        }
    }
}

/// Where a request spends its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Reading the request from the client.
    Receive,
    /// Waiting for the log, or for documents that are not resident.
    Disk,
    /// Waiting for a view to catch up.
    Index,
    /// Whatever is not marked as something else.
    Execute,
}

impl Stage {
    pub(super) const ALL: [Self; 4] = [Self::Receive, Self::Disk, Self::Index, Self::Execute];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Receive => "receive",
            Self::Disk => "disk",
            Self::Index => "index",
            Self::Execute => "execute",
        }
    }
}

/// Times a request, stage by stage.
#[derive(Clone, Copy)]
pub struct Timer {
    marked: Instant,
    stage_ns: [u64; Stage::ALL.len()],
}

impl Timer {
    pub fn start() -> Self {
        Self {
            marked: Instant::now(),
            stage_ns: Default::default(),
        }
    }

    /// Puts the time since the last mark down to `stage`. This reads the clock, so call it only
    /// after something that can wait.
    pub fn mark(&mut self, stage: Stage) {
        let now = Instant::now();
        self.stage_ns[stage as usize] += (now - self.marked).as_nanos() as u64;
        self.marked = now;
    }

    pub(super) fn spent(&self, stage: Stage) -> Duration {
        Duration::from_nanos(self.stage_ns[stage as usize])
    }

    pub(super) fn total(&self) -> Duration {
        Duration::from_nanos(self.stage_ns.iter().sum())
    }
}

/// What a trace says about a request, besides its times.
#[derive(Clone)]
pub struct Subject {
    /// The document's key, the first of several, or the view that was queried.
    pub key: Option<Vec<u8>>,
    pub client: SocketAddr,
    /// The status that the protocol answered with.
    pub status: u16,
}

/// Counts the commands that the binary protocol answers together.
#[derive(Default)]
pub struct Run {
    counts: [u32; Operation::ALL.len()],
    first: Option<Operation>,
}

impl Run {
    pub fn add(&mut self, operation: Operation) {
        self.counts[operation as usize] += 1;
        self.first.get_or_insert(operation);
    }
}

/// One bucket's latency histograms and traces.
#[derive(Default)]
pub struct Recorder {
    latencies: [[Histogram; Operation::ALL.len()]; Protocol::ALL.len()],
    slow_ms: AtomicU64,
    /// A request is traced if a random `u32` is below this.
    trace_below: AtomicU64,
    following: Mutex<()>,
    pub traces: TraceLog,
}

impl Recorder {
    /// Takes up the bucket's latest guardrails, even if another change races with this call.
    pub fn follow(&self, bucket: &Bucket) {
        let _turn = self.following.lock();
        self.configure(&bucket.settings().guardrails);
    }

    pub(super) fn configure(&self, guardrails: &Guardrails) {
        self.slow_ms.store(guardrails.slow_ms, Relaxed);
        let trace_below = guardrails.trace_probability * (f64::from(u32::MAX) + 1.0);
        self.trace_below.store(trace_below as u64, Relaxed);
    }

    /// Records an HTTP request, whether or not it succeeded.
    pub fn request(
        &self,
        mut timer: Timer,
        operation: Operation,
        subject: impl FnOnce() -> Subject,
    ) {
        timer.mark(Stage::Execute);
        self.latency(Protocol::Http, operation)
            .observe(timer.total(), 1);
        if let Some(cause) = self.cause_to_trace(&timer) {
            self.traces.push(Trace::new(
                cause,
                Protocol::Http,
                operation,
                1,
                timer,
                subject(),
            ));
        }
    }

    /// Records a run of binary commands, and empties `run`. Each took as long as the whole run, as
    /// its client saw it. A trace shows the first.
    pub fn run(&self, mut timer: Timer, run: &mut Run, subject: impl FnOnce() -> Subject) {
        let Run {
            counts,
            first: Some(first),
        } = std::mem::take(run)
        else {
            return;
        };
        timer.mark(Stage::Execute);
        for (operation, count) in Operation::ALL.into_iter().zip(counts) {
            if count > 0 {
                self.latency(Protocol::Kv, operation)
                    .observe(timer.total(), count.into());
            }
        }
        if let Some(cause) = self.cause_to_trace(&timer) {
            let requests = counts.iter().sum();
            self.traces.push(Trace::new(
                cause,
                Protocol::Kv,
                first,
                requests,
                timer,
                subject(),
            ));
        }
    }

    pub(super) fn latency(&self, protocol: Protocol, operation: Operation) -> &Histogram {
        &self.latencies[protocol as usize][operation as usize]
    }

    fn cause_to_trace(&self, timer: &Timer) -> Option<Cause> {
        if timer.total() >= Duration::from_millis(self.slow_ms.load(Relaxed)) {
            return Some(Cause::Slow);
        }
        let below = self.trace_below.load(Relaxed);
        (below > 0 && u64::from(fastrand::u32(..)) < below).then_some(Cause::Sampled)
    }
}
