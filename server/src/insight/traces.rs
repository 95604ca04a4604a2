//! The latest slow and sampled requests of a bucket.
//!
//! The two kinds are kept apart, so that sampling cannot push the slow ones out.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;

use super::recorder::{Operation, Protocol, Subject, Timer};

const TRACES_PER_CAUSE: usize = 256;
const KEY_BYTES_MAX: usize = 512;

/// Why a request was traced.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Slow,
    Sampled,
}

#[derive(Clone)]
pub struct Trace {
    /// When the request ended, since the Unix epoch.
    pub ended: Duration,
    pub cause: Cause,
    pub protocol: Protocol,
    pub operation: Operation,
    /// More than one if commands were pipelined.
    pub requests: u32,
    pub timer: Timer,
    pub subject: Subject,
}

impl Trace {
    pub fn new(
        cause: Cause,
        protocol: Protocol,
        operation: Operation,
        requests: u32,
        timer: Timer,
        mut subject: Subject,
    ) -> Self {
        if let Some(key) = &mut subject.key {
            key.truncate(KEY_BYTES_MAX);
            key.shrink_to_fit();
        }
        Self {
            ended: super::now(),
            cause,
            protocol,
            operation,
            requests,
            timer,
            subject,
        }
    }
}

#[derive(Default)]
pub struct TraceLog {
    by_cause: [Mutex<Ring>; 2],
}

#[derive(Default)]
struct Ring {
    newest_first: VecDeque<Trace>,
    total: u64,
}

impl TraceLog {
    pub fn push(&self, trace: Trace) {
        let mut ring = self.by_cause[trace.cause as usize].lock();
        ring.newest_first.truncate(TRACES_PER_CAUSE - 1);
        ring.newest_first.push_front(trace);
        ring.total += 1;
    }

    /// Every trace that is kept, newest first.
    pub fn all(&self) -> Vec<Trace> {
        let copy = |ring: &Mutex<Ring>| ring.lock().newest_first.clone();
        let mut traces: Vec<Trace> = self.by_cause.iter().flat_map(copy).collect();
        traces.sort_by_key(|trace| std::cmp::Reverse(trace.ended));
        traces
    }

    /// How many slow requests there have been.
    pub fn slow_total(&self) -> u64 {
        self.by_cause[Cause::Slow as usize].lock().total
    }

    pub fn latest_slow(&self) -> Option<Trace> {
        self.by_cause[Cause::Slow as usize]
            .lock()
            .newest_first
            .front()
            .cloned()
    }
}
