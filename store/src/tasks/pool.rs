//! A bounded set of threads, shared fairly among lanes.
//!
//! A lane may take a thread only if more are free than it already holds. So one lane gets at
//! most half of them, a second half of the rest, and there is usually one left for a newcomer.
//! A free thread goes to the waiting lane that holds the fewest.
//!
//! Threads start when there is work and end when there has been none for a while.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::ThreadId;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::pace;

const IDLE_LIFETIME: Duration = Duration::from_secs(10);

type Job = Box<dyn FnOnce() + Send>;
type LaneId = u64;

/// Work ended in a panic, with this message.
#[derive(Clone, Debug, thiserror::Error)]
#[error("internal error: {0}")]
pub struct Panicked(pub String);

/// Runs `work`, and turns a panic into an error.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, Panicked> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let message = (payload.downcast_ref::<&str>().copied())
            .or_else(|| payload.downcast_ref::<String>().map(String::as_str));
        Panicked(message.unwrap_or("a panic").to_owned())
    })
}

/// Threads for one kind of work. Clones share them.
#[derive(Clone)]
pub struct Pool(Arc<Shared>);

/// One bucket's way into a [`Pool`]. Clones share its part of the threads.
///
/// Its queue has no limit of its own: callers bound what they have waiting.
#[derive(Clone)]
pub struct Lane {
    pool: Arc<Shared>,
    id: LaneId,
}

struct Shared {
    name: String,
    lanes_made: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    running: usize,
}

struct State {
    free_threads: usize,
    /// The lanes that have a job waiting or running.
    queues: HashMap<LaneId, Queue>,
    /// The lanes that have a job waiting, the longest unserved first.
    turns: VecDeque<LaneId>,
    /// The most recently busy last, as its memory is still in the processor's cache.
    idle: Vec<(ThreadId, mpsc::Sender<(LaneId, Job)>)>,
}

impl State {
    fn push(&mut self, lane: LaneId, job: Job) {
        let queue = self.queues.entry(lane).or_default();
        if queue.jobs.is_empty() {
            self.turns.push_back(lane);
        }
        queue.jobs.push_back(job);
    }

    fn start_next(&mut self) -> Option<(LaneId, Job)> {
        let held = self.turns.iter().map(|lane| self.queues[lane].running);
        let (turn, _) = (held.enumerate())
            .min_by_key(|&(_, running)| running)
            .filter(|&(_, running)| running < self.free_threads)?;
        let lane = self.turns.remove(turn)?;
        let queue = self.queues.get_mut(&lane)?;
        let job = queue.jobs.pop_front()?;
        queue.running += 1;
        self.free_threads -= 1;
        if !queue.jobs.is_empty() {
            self.turns.push_back(lane);
        }
        Some((lane, job))
    }

    fn finish(&mut self, lane: LaneId) {
        self.free_threads += 1;
        let queue = self.queues.get_mut(&lane).expect("it had a job running");
        queue.running -= 1;
        if queue.running == 0 && queue.jobs.is_empty() {
            self.queues.remove(&lane);
        }
    }
}

impl Shared {
    /// Gives a thread to each job that may start.
    fn dispatch(self: &Arc<Self>) {
        loop {
            let mut state = self.state.lock();
            let Some(started) = state.start_next() else {
                return;
            };
            let (idle, is_last) = (state.idle.pop(), state.turns.is_empty());
            drop(state);
            match idle.map_or_else(|| self.start_thread(), |(_, inbox)| Ok(inbox)) {
                Ok(inbox) => inbox.send(started).expect("a listed thread is listening"),
                Err(error) => {
                    log::error!("could not start a {} thread: {error}", self.name);
                    let (mut state, (lane, job)) = (self.state.lock(), started);
                    state.finish(lane);
                    return state.push(lane, job);
                }
            }
            if is_last {
                return;
            }
        }
    }

    fn start_thread(self: &Arc<Self>) -> std::io::Result<mpsc::Sender<(LaneId, Job)>> {
        let (inbox, jobs) = mpsc::channel();
        let (pool, own_inbox) = (self.clone(), inbox.clone());
        std::thread::Builder::new()
            .name(self.name.clone())
            .spawn(move || pool.work(&own_inbox, &jobs))?;
        Ok(inbox)
    }

    fn work(
        self: &Arc<Self>,
        inbox: &mpsc::Sender<(LaneId, Job)>,
        jobs: &mpsc::Receiver<(LaneId, Job)>,
    ) {
        let me = std::thread::current().id();
        let mut next = None;
        while let Some((lane, job)) = next.take().or_else(|| self.wait_for_job(me, jobs)) {
            // The panic hook has logged it.
            catch_panic(job).ok();
            let mut state = self.state.lock();
            state.finish(lane);
            next = state.start_next();
            if next.is_none() {
                state.idle.push((me, inbox.clone()));
            } else if !state.turns.is_empty() {
                drop(state);
                self.dispatch();
            }
        }
    }

    fn wait_for_job(
        &self,
        me: ThreadId,
        jobs: &mpsc::Receiver<(LaneId, Job)>,
    ) -> Option<(LaneId, Job)> {
        loop {
            if let Ok(started) = jobs.recv_timeout(IDLE_LIFETIME) {
                pace::begin();
                return Some(started);
            }
            // A thread that is no longer listed has a job on its way.
            let idle = &mut self.state.lock().idle;
            if let Some(place) = idle.iter().position(|(thread, _)| *thread == me) {
                idle.remove(place);
                return None;
            }
        }
    }
}

impl Pool {
    /// A pool of at most `max_threads` threads with this name, of which one lane gets half.
    pub fn new(name: &str, max_threads: usize) -> Self {
        assert!(max_threads > 0);
        Self(Arc::new(Shared {
            name: name.to_owned(),
            lanes_made: 0.into(),
            state: Mutex::new(State {
                free_threads: max_threads,
                queues: HashMap::default(),
                turns: VecDeque::new(),
                idle: Vec::new(),
            }),
        }))
    }

    /// A new lane, with the same claim on the threads as every other.
    pub fn lane(&self) -> Lane {
        Lane {
            pool: self.0.clone(),
            id: self.0.lanes_made.fetch_add(1, Relaxed),
        }
    }
}

impl Lane {
    /// Queues `job` behind this lane's earlier ones. Never waits.
    pub fn spawn(&self, job: impl FnOnce() + Send + 'static) {
        self.pool.state.lock().push(self.id, Box::new(job));
        self.pool.dispatch();
    }

    /// Like [`Self::spawn`], for the last act of a job in this pool. Its own thread is about to
    /// be free, so waking another would be wasted.
    pub(super) fn spawn_next(&self, job: impl FnOnce() + Send + 'static) {
        self.pool.state.lock().push(self.id, Box::new(job));
    }

    /// Runs `job` on the pool. If the future is dropped before the job has started, it never does.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Panicked> {
        let (reply, result) = oneshot::channel();
        self.spawn(move || {
            if !reply.is_closed() {
                reply.send(catch_panic(job)).ok();
            }
        });
        result.await.expect("every job is run")
    }
}
