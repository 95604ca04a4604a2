//! The pool of worker processes.
//!
//! A worker is lent for one request at a time, and a request lasts at most one slow document, so
//! callers take turns. A caller's first worker comes from a first-come queue; it gets more only
//! while cores are free. The pool is larger than the number of cores, which leaves room for
//! everybody else beside a few runaway functions.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::process::{CANCEL_CHECK_INTERVAL, Process};
use super::{Cancel, ScriptError};

/// How many workers there may be beyond one for each core.
const EXTRA_WORKERS: usize = 6;
/// A worker that has had nothing to do for this long is stopped.
const IDLE_LIFETIME: Duration = Duration::from_secs(5);

/// How to start workers, and what each may use.
#[derive(Debug, Clone)]
pub struct ScriptConfig {
    /// A program that calls [`run_worker`](super::run_worker) when given `args`.
    pub program: PathBuf,
    /// Its arguments.
    pub args: Vec<OsString>,
    /// The processor time that one function may spend on one document or reduction.
    pub timeout: Duration,
    /// The memory that one worker may use.
    pub memory_bytes: u64,
}

impl ScriptConfig {
    /// The default limits, with workers started as `program args..`.
    pub fn new(program: impl Into<PathBuf>, args: &[&str]) -> Self {
        Self {
            program: program.into(),
            args: args.iter().map(OsString::from).collect(),
            timeout: Duration::from_secs(10),
            memory_bytes: 512 << 20,
        }
    }

    /// The default limits, with workers started as `script-worker` of the running program.
    pub fn for_this_program() -> std::io::Result<Self> {
        // On Linux this is the running binary even after an upgrade has replaced its file.
        let running = PathBuf::from("/proc/self/exe");
        let program = if running.exists() {
            running
        } else {
            std::env::current_exe()?
        };
        Ok(Self::new(program, &["script-worker"]))
    }
}

/// The server's one pool of script workers. Clones share it.
#[derive(Debug, Clone)]
pub struct ScriptHost(Arc<Pool>);

#[derive(Debug)]
struct Pool {
    config: ScriptConfig,
    cores: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    /// Each with the time it was returned, oldest first.
    idle: Vec<(Process, Instant)>,
    lent: usize,
    waiting: VecDeque<u64>,
    next_ticket: u64,
    is_reaping: bool,
}

impl ScriptHost {
    /// Starts nothing: workers come when needed and go when idle.
    pub fn new(config: ScriptConfig) -> Self {
        Self(Arc::new(Pool {
            config,
            cores: std::thread::available_parallelism().map_or(1, NonZero::get),
            state: Mutex::default(),
            changed: Condvar::new(),
        }))
    }

    pub(super) fn cores(&self) -> usize {
        self.0.cores
    }

    /// Waits its turn for a worker. The caller must hold no other.
    pub(super) fn lease(&self, cancel: &Cancel) -> Result<Lease<'_>, ScriptError> {
        let mut state = self.0.state.lock();
        let ticket = state.next_ticket;
        state.next_ticket += 1;
        state.waiting.push_back(ticket);
        let outcome = loop {
            if cancel.is_cancelled() {
                break Err(ScriptError::Cancelled);
            }
            if state.waiting.front() == Some(&ticket) && state.lent < self.0.cores + EXTRA_WORKERS {
                break Ok(self.lend(&mut state));
            }
            self.0.changed.wait_for(&mut state, CANCEL_CHECK_INTERVAL);
        };
        state.waiting.retain(|&other| other != ticket);
        self.0.changed.notify_all();
        outcome
    }

    /// A further worker, if there is a core for it and nobody is waiting.
    pub(super) fn lease_spare(&self) -> Option<Lease<'_>> {
        let mut state = self.0.state.lock();
        (state.waiting.is_empty() && state.lent < self.0.cores).then(|| self.lend(&mut state))
    }

    fn lend(&self, state: &mut State) -> Lease<'_> {
        state.lent += 1;
        Lease {
            pool: &self.0,
            process: state.idle.pop().map(|(process, _)| process),
        }
    }
}

/// The right to use one worker, which is started when first needed.
pub(super) struct Lease<'a> {
    pool: &'a Arc<Pool>,
    process: Option<Process>,
}

impl Lease<'_> {
    pub fn process(&mut self) -> Result<&mut Process, ScriptError> {
        let process = match self.process.take() {
            Some(process) => process,
            None => Process::start(&self.pool.config).map_err(|error| {
                ScriptError::Unavailable(format!(
                    "cannot start {}: {error}",
                    self.pool.config.program.display()
                ))
            })?,
        };
        Ok(self.process.insert(process))
    }

    /// Stops the worker, so that the next request goes to one with a clean heap.
    pub fn renew(&mut self) {
        self.process = None;
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let reusable = self.process.take().filter(Process::is_ready);
        let mut state = self.pool.state.lock();
        state.lent -= 1;
        state
            .idle
            .extend(reusable.map(|process| (process, Instant::now())));
        if !state.is_reaping && !state.idle.is_empty() {
            let pool = Arc::downgrade(self.pool);
            let reaper = std::thread::Builder::new().name("script-reaper".into());
            state.is_reaping = reaper.spawn(move || stop_idle_workers(&pool)).is_ok();
        }
        self.pool.changed.notify_all();
    }
}

/// Runs only while there are idle workers, so that an idle server has no thread waking up.
fn stop_idle_workers(pool: &Weak<Pool>) {
    loop {
        std::thread::sleep(IDLE_LIFETIME / 5);
        let Some(pool) = pool.upgrade() else { return };
        let mut state = pool.state.lock();
        let expired = state
            .idle
            .partition_point(|(_, since)| since.elapsed() >= IDLE_LIFETIME);
        let stopping: Vec<_> = state.idle.drain(..expired).collect();
        let is_done = state.idle.is_empty();
        state.is_reaping = !is_done;
        drop(state);
        drop(stopping);
        if is_done {
            return;
        }
    }
}
