//! Background work that holds a thread only while it has something to do.

use std::fmt::Display;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::health::Health;
use super::pool::{Lane, catch_panic};
use super::timer;

/// The pause after a failure doubles from the first of these to the second.
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(5);

/// When a task's next step should run, unless it is woken sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// As soon as other lanes have had their turn.
    Again,
    /// After this long.
    After(Duration),
    /// Only when it is woken.
    Idle,
}

type Step = Box<dyn FnMut() -> Result<Next, String> + Send>;

/// A step function that runs in a lane, never two steps at once. Dropping it ends the task,
/// without waiting for a step that is under way.
pub struct Task(Arc<Shared>);

struct Shared {
    name: String,
    remedy: String,
    health: Health,
    lane: Lane,
    /// Held while a step runs. `None` once the task is stopped.
    step: Mutex<Option<Step>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// A step is queued or running.
    is_scheduled: bool,
    is_stopped: bool,
    /// When the next step should start. A step clears it as it begins.
    due: Option<Instant>,
    /// When the timer will next look at `due`.
    alarm: Option<Instant>,
    /// After a failed step: the time before which no other starts, and the length of that pause.
    retry: Option<(Instant, Duration)>,
}

impl Shared {
    fn request(self: &Arc<Self>, time: Instant, now: Instant) {
        let mut state = self.state.lock();
        state.due = Some(state.due.map_or(time, |due| due.min(time)));
        self.schedule(state, now);
    }

    /// Queues a step if one is due, or has the timer come back when it is.
    fn schedule(self: &Arc<Self>, mut state: parking_lot::MutexGuard<'_, State>, now: Instant) {
        let Some(due) = state
            .due
            .filter(|_| !state.is_scheduled && !state.is_stopped)
        else {
            return;
        };
        let due = state.retry.map_or(due, |(time, _)| due.max(time));
        if due <= now {
            state.is_scheduled = true;
            drop(state);
            let task = self.clone();
            self.lane.spawn(move || task.run_step());
        } else if state.alarm.is_none_or(|alarm| due < alarm) {
            state.alarm = Some(due);
            let task = Arc::downgrade(self);
            timer::call_at(due, move || {
                if let Some(task) = task.upgrade() {
                    let mut state = task.state.lock();
                    state.alarm.take_if(|alarm| *alarm == due);
                    task.schedule(state, Instant::now());
                }
            });
        }
    }

    fn run_step(self: &Arc<Self>) {
        let mut slot = self.step.lock();
        let mut state = self.state.lock();
        let Some(step) = slot.as_mut().filter(|_| !state.is_stopped) else {
            return;
        };
        state.due = None;
        drop(state);
        let outcome = catch_panic(step).unwrap_or_else(|panic| Err(panic.to_string()));
        drop(slot);

        let (mut state, now) = (self.state.lock(), Instant::now());
        let last_retry = state.retry.take();
        let next = match outcome {
            _ if state.is_stopped => return,
            Ok(next) => {
                if last_retry.is_some() {
                    self.health.resolve(&self.name);
                }
                next
            }
            Err(error) => {
                self.health.report(&self.name, error, &self.remedy);
                let pause = last_retry.map_or(FIRST_RETRY, |(_, last)| LAST_RETRY.min(last * 2));
                state.retry = Some((now + pause, pause));
                Next::Again
            }
        };
        let wanted = match next {
            Next::Again => Some(now),
            Next::After(delay) => Some(now + delay),
            Next::Idle => None,
        };
        state.due = state.due.into_iter().chain(wanted).min();
        if state.retry.is_none() && state.due.is_some_and(|due| due <= now) {
            let task = self.clone();
            return self.lane.spawn_next(move || task.run_step());
        }
        state.is_scheduled = false;
        self.schedule(state, now);
    }
}

impl Lane {
    /// A task that runs `step` in this lane, first when it is woken.
    ///
    /// After an error or a panic, the task is listed in `health` under `name`, with `remedy`.
    /// It is tried again at lengthening intervals, and leaves the list when a step succeeds.
    pub fn task<E: Display>(
        &self,
        name: impl Into<String>,
        remedy: &str,
        health: &Health,
        mut step: impl FnMut() -> Result<Next, E> + Send + 'static,
    ) -> Task {
        let step: Step = Box::new(move || step().map_err(|error| error.to_string()));
        Task(Arc::new(Shared {
            name: name.into(),
            remedy: remedy.to_owned(),
            health: health.clone(),
            lane: self.clone(),
            step: Mutex::new(Some(step)),
            state: Mutex::default(),
        }))
    }
}

impl Task {
    /// Has a step begin after this call, as soon as may be. Never waits.
    pub fn wake(&self) {
        let now = Instant::now();
        self.0.request(now, now);
    }

    /// Has a step begin after this call, within `delay`. Never waits.
    pub fn wake_within(&self, delay: Duration) {
        let now = Instant::now();
        self.0.request(now + delay, now);
    }

    /// A way to wake the task that does not keep it alive.
    pub fn waker(&self) -> Waker {
        Waker(Arc::downgrade(&self.0))
    }

    /// Ends the task, and waits for a step that is under way. A step must not call this.
    pub fn stop(&self) {
        self.cancel();
        let _step = self.0.step.lock().take();
    }

    fn cancel(&self) {
        let mut state = self.0.state.lock();
        state.is_stopped = true;
        if state.retry.take().is_some() {
            self.0.health.resolve(&self.0.name);
        }
    }
}

/// Wakes a [`Task`], if that still exists.
#[derive(Clone)]
pub struct Waker(Weak<Shared>);

impl Waker {
    /// See [`Task::wake`].
    pub fn wake(&self) {
        if let Some(task) = self.0.upgrade() {
            let now = Instant::now();
            task.request(now, now);
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.cancel();
    }
}
