//! The task that runs rounds for the views that belong to it.
//!
//! The more changes a round has, the less each costs, so after a round the task rests and lets
//! changes gather, unless a query is waiting. With nothing to do it sleeps without a timer.
//!
//! A step that would wait for a script worker is taken in the script pool instead. So a function
//! that never returns holds none of the threads that compiled views need.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{self, Poll, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use taproom_store::tasks::{Next, catch_panic};
use tokio::sync::{AcquireError, OwnedSemaphorePermit};

use super::index_set::{IndexSet, REMEDY};
use super::published::Fault;
use super::round::{Progress, Round};
use super::saver::SAVE_DELAY;
use super::signal::Signal;
use super::slot::Slot;
use crate::Error;
use crate::feed::{self, Feed, Position};
use crate::pace::Pace;

/// A rest is this many times as long as the round before it, within these bounds.
const REST_FACTOR: u32 = 4;
const REST_MIN: Duration = Duration::from_millis(50);
const REST_MAX: Duration = Duration::from_secs(5);

/// Views that nobody reads rest this much for each of the bucket's indexers, up to that much. So
/// all of them together take about ten rounds a second, however many they are.
const UNREAD_REST_EACH: Duration = Duration::from_millis(100);
const UNREAD_REST_MAX: Duration = Duration::from_secs(10);

/// How soon the saver attends to an index that cannot wait for its next pass.
const PRESSING_DELAY: Duration = Duration::from_millis(20);

/// A worker answers about every 50 ms, and pausing leaves the others idle until the last has.
const SCRIPT_TIME_SLICE: Duration = Duration::from_millis(200);

/// A new view joins its siblings once it is at most this many documents behind, since they will
/// read those again with it.
const JOIN_DOCUMENTS: u64 = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RunnerKind {
    Builder,
    Updater,
}

pub struct Runner {
    indexes: Arc<IndexSet>,
    kind: RunnerKind,
    /// As the bucket's health lists it.
    name: String,
    /// Held throughout a step, in either pool.
    state: Mutex<State>,
}

type Acquire = Pin<Box<dyn Future<Output = Result<OwnedSemaphorePermit, AcquireError>> + Send>>;

enum State {
    Resting {
        until: Instant,
    },
    /// The bucket has as many rounds in progress as it may.
    Queued(Acquire),
    Running(Box<Running>),
    Stopped,
}

struct Running {
    round: Round,
    /// The views that began the round.
    slots: Vec<Arc<Slot>>,
    progress: Progress,
    started: Instant,
    _permit: OwnedSemaphorePermit,
}

impl Runner {
    pub fn new(indexes: &Arc<IndexSet>, design: &str, kind: RunnerKind) -> Arc<Self> {
        let context = &indexes.context;
        let (work, lane) = match kind {
            RunnerKind::Builder => ("building", &context.common.lanes.builds),
            RunnerKind::Updater => ("updating", &context.common.lanes.updates),
        };
        let runner = Arc::new(Self {
            indexes: Arc::clone(indexes),
            kind,
            name: format!("{work} the views of {design:?}"),
            state: Mutex::new(State::Resting {
                until: Instant::now(),
            }),
        });
        let shared = Arc::clone(&runner);
        let step = move || Ok::<_, Infallible>(shared.step());
        let task = lane.task(&runner.name, REMEDY, &context.health, step);
        runner.signal().attach(task);
        runner
    }

    /// Waits for a step that is under way. The work must have been cancelled.
    pub fn stop(&self) {
        if let Some(task) = self.signal().detach() {
            task.stop();
        }
        *self.state.lock() = State::Stopped;
        self.indexes.context.health.resolve(&self.name);
    }

    fn signal(&self) -> &Arc<Signal> {
        match self.kind {
            RunnerKind::Builder => &self.indexes.builder,
            RunnerKind::Updater => &self.indexes.updater,
        }
    }

    fn slots(&self) -> impl Iterator<Item = &Arc<Slot>> {
        let slots = self.indexes.slots.iter();
        slots.filter(|slot| slot.index.belongs_to(self.signal()) && !slot.index.is_halted())
    }

    fn is_behind(&self) -> bool {
        let latest = Position::latest(&self.indexes.context.partition);
        self.slots().any(|slot| slot.needs_round(&latest))
    }

    fn step(self: &Arc<Self>) -> Next {
        // If a script step has the lock, it wakes this task when it ends.
        let Some(mut state) = self.state.try_lock() else {
            return Next::Idle;
        };
        let pace = Pace::new(self.indexes.cancel.clone());
        while !self.indexes.is_stopping() {
            match &mut *state {
                State::Resting { until } => {
                    if let Some(next) = self.rest(*until) {
                        return next;
                    }
                    let context = &self.indexes.context;
                    let permits = Arc::clone(match self.kind {
                        RunnerKind::Builder => &context.common.build_permits,
                        RunnerKind::Updater => &context.common.update_permits,
                    });
                    *state = State::Queued(Box::pin(permits.acquire_owned()));
                }
                State::Queued(acquire) => {
                    let waker = Waker::from(Arc::clone(self.signal()));
                    let polled = acquire
                        .as_mut()
                        .poll(&mut task::Context::from_waker(&waker));
                    let Poll::Ready(permit) = polled else {
                        return Next::Idle;
                    };
                    // A finished future must not be polled again, even after a panic below.
                    *state = State::Resting {
                        until: Instant::now(),
                    };
                    *state = self.begin(permit.expect("the semaphore is never closed"));
                }
                State::Running(running) if running.progress == Progress::NeedsScripts => break,
                State::Running(running) => {
                    if running.progress == Progress::Paused {
                        self.work(running, |round| round.step(&pace));
                    }
                    match running.progress {
                        Progress::Paused => return Next::Again,
                        Progress::NeedsScripts => {
                            drop(state);
                            let runner = Arc::clone(self);
                            (self.indexes.context.common.lanes.scripts)
                                .spawn(move || runner.script_step());
                            break;
                        }
                        Progress::Done => *state = self.finish(running),
                    }
                    if pace.should_pause() {
                        return Next::Again;
                    }
                }
                State::Stopped => break,
            }
        }
        Next::Idle
    }

    fn script_step(&self) {
        if let State::Running(running) = &mut *self.state.lock() {
            let pace = Pace::with_time_slice(self.indexes.cancel.clone(), SCRIPT_TIME_SLICE);
            self.work(running, |round| round.run_scripts(&pace));
        }
        self.signal().wake_now();
    }

    /// A panic ends the round. Its views are rebuilt, in case their files were the cause.
    fn work(&self, running: &mut Running, step: impl FnOnce(&mut Round) -> Progress) {
        let outcome = catch_panic(|| {
            #[cfg(test)]
            self.indexes.context.common.failpoints.pass(&self.name);
            step(&mut running.round)
        });
        running.progress = outcome.unwrap_or_else(|panic| {
            for slot in &running.slots {
                slot.discard();
                let error = Error::Unavailable(panic.to_string());
                slot.settle(&self.indexes.context, Err(error));
            }
            Progress::Done
        });
    }

    /// When to look again, unless a round is due.
    fn rest(&self, mut until: Instant) -> Option<Next> {
        let signal = self.signal();
        let is_hurried = signal.take_hurry();
        // Before looking at the partition, so that no write falls between the two.
        signal.want_writes(true);
        let indexers = self.indexes.context.common.indexers.load(Relaxed) as u32;
        if self.kind == RunnerKind::Updater && !signal.is_read() {
            until += (UNREAD_REST_EACH * indexers)
                .min(UNREAD_REST_MAX)
                .saturating_sub(REST_MIN);
        }
        let next = match until.checked_duration_since(Instant::now()) {
            _ if !self.is_behind() => Some(Next::Idle),
            Some(left) if !is_hurried => Some(Next::After(left)),
            _ => None,
        };
        if next != Some(Next::Idle) {
            signal.want_writes(false);
        }
        if next.is_some() {
            self.indexes.context.trim();
        }
        next
    }

    fn begin(&self, permit: OwnedSemaphorePermit) -> State {
        let (indexes, context) = (&self.indexes, &self.indexes.context);
        // This round answers every query that has asked so far.
        self.signal().take_hurry();
        self.signal().forget_reads();
        self.slots().for_each(|slot| slot.move_to_compacted());
        let (mut built, mut unbuilt): (Vec<_>, Vec<_>) =
            (self.slots().cloned()).partition(|slot| slot.position().is_some());
        // Views that are ahead of the others see some changes again, which does no harm.
        let positions = built.iter().filter_map(|slot| slot.position());
        let oldest = positions.reduce(Position::earliest);
        let collection = indexes.collection();
        let feed =
            oldest.and_then(|position| Feed::after(&context.partition, collection, &position));
        if feed.is_none() {
            for slot in &built {
                slot.discard();
            }
            unbuilt.append(&mut built);
        }
        let (slots, feed) = if self.kind == RunnerKind::Builder && !unbuilt.is_empty() {
            hand_over(&built, &indexes.updater);
            (unbuilt, None)
        } else {
            hand_over(&unbuilt, &indexes.builder);
            (built, feed)
        };
        let started = Instant::now();
        if slots.is_empty() {
            self.report_health();
            return State::Resting { until: started };
        }
        State::Running(Box::new(Running {
            round: match feed {
                Some(feed) => Round::update(context, &slots, feed),
                None => Round::build(context, &slots, collection),
            },
            slots,
            progress: Progress::Paused,
            started,
            _permit: permit,
        }))
    }

    fn finish(&self, running: &Running) -> State {
        let indexes = &self.indexes;
        let is_pressing = running.slots.iter().any(|slot| slot.is_pressing());
        indexes.saver.wake_within(if is_pressing {
            PRESSING_DELAY
        } else {
            SAVE_DELAY
        });
        if self.kind == RunnerKind::Builder {
            self.hand_over_caught_up();
        }
        let shortest = if self.report_health() {
            REST_MIN
        } else {
            REST_MAX
        };
        let rest = (running.started.elapsed() * REST_FACTOR).clamp(shortest, REST_MAX);
        State::Resting {
            until: Instant::now() + rest,
        }
    }

    fn hand_over_caught_up(&self) {
        let indexes = &self.indexes;
        let has_siblings =
            (indexes.slots.iter()).any(|slot| slot.index.belongs_to(&indexes.updater));
        let is_ready = |slot: &&Arc<Slot>| {
            slot.position().is_some_and(|position| {
                let (partition, collection) = (&indexes.context.partition, indexes.collection());
                !has_siblings
                    || feed::documents_after(partition, collection, Some(&position))
                        <= JOIN_DOCUMENTS
            })
        };
        let ready: Vec<_> = self.slots().filter(is_ready).cloned().collect();
        hand_over(&ready, &indexes.updater);
    }

    /// A round takes many steps, of which only the last knows whether it worked. So its outcome is
    /// reported here, and not as a step's. Gives whether all is well.
    fn report_health(&self) -> bool {
        let health = &self.indexes.context.health;
        let stalled = self.slots().find_map(|slot| match slot.index.fault() {
            Some(Fault::Stalled(reason)) => Some(reason),
            _ => None,
        });
        match &stalled {
            Some(reason) => health.report(&self.name, reason, REMEDY),
            None => health.resolve(&self.name),
        }
        stalled.is_none()
    }
}

fn hand_over(slots: &[Arc<Slot>], runner: &Arc<Signal>) {
    for slot in slots {
        slot.index.hand_to(runner);
    }
    // A query may have asked the old runner, and be waiting.
    if !slots.is_empty() {
        runner.hurry();
    }
}
