//! The callers' side of writing: the queue, and the deadline.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::MutexGuard;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use super::job::{Caller, Job, Operation, Results, Withdrawal, interrupted};
use super::sequencer::Sequencer;
use crate::tasks::{Health, Lane, Task};
use crate::{Error, Result, Write, Written};

const MAX_QUEUED_JOBS: usize = 4096;
/// A longer batch is queued in parts, so that other writers get their turn.
const MAX_JOB_WRITES: usize = 1024;

/// How long a caller waits for a write that is with a shared log, which tries for as long as it takes.
const SHARED_LOG_PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Writer {
    sequencer: Arc<Sequencer>,
    task: Task,
    permits: Arc<Semaphore>,
    /// Each caller holds a clone until it has its results.
    callers: Arc<()>,
    /// Whether the last caller found others there.
    was_crowded: AtomicBool,
}

impl Writer {
    pub(super) fn new(sequencer: Sequencer, lane: &Lane, health: &Health) -> Self {
        let sequencer = Arc::new(sequencer);
        let (own, remedy) = (sequencer.clone(), "It has been restarted. Retry the write.");
        let step = move || Ok::<_, Infallible>(own.step());
        let task = lane.task("writing", remedy, health, step);
        sequencer.pipeline.writer.get_or_init(|| task.waker());
        Self {
            sequencer,
            task,
            permits: Semaphore::new(MAX_QUEUED_JOBS).into(),
            callers: Arc::default(),
            was_crowded: false.into(),
        }
    }

    pub(super) fn deadline(&self) -> Duration {
        self.sequencer.deadline
    }

    pub async fn write(&self, write: Write) -> Result<Written> {
        self.submit_one(write.into()).await
    }

    pub async fn write_batch(&self, writes: Vec<Write>) -> Results {
        let (total, mut writes) = (writes.len(), writes.into_iter());
        let mut results = Vec::new();
        while results.len() < total {
            let operations = writes.by_ref().take(MAX_JOB_WRITES).map(Operation::from);
            match self.submit(operations.collect(), false).await {
                Ok(part) if results.is_empty() => results = part,
                Ok(part) => results.extend(part),
                Err(error) => results.resize(total, Err(error)),
            }
        }
        results
    }

    pub(super) async fn submit_one(&self, operation: Operation) -> Result<Written> {
        let mut results = self.submit(vec![operation], false).await?;
        results.pop().expect("each operation has a result")
    }

    /// An error means that none of the operations was started.
    pub(super) async fn submit(
        &self,
        operations: Vec<Operation>,
        is_atomic: bool,
    ) -> Result<Results> {
        let (deadline, count) = (Instant::now() + self.deadline(), operations.len());
        let permit = timeout_at(deadline, self.permits.clone().acquire_owned()).await;
        let permit = permit
            .ok()
            .and_then(Result::ok)
            .ok_or_else(|| self.busy())?;

        let (reply, mut results) = oneshot::channel();
        let mut job = Job::new(operations, Some(Caller::new(permit)), |it| {
            drop(reply.send(it));
        });
        job.is_atomic = is_atomic;
        let (withdrawal, is_first) = self.enqueue(job, VecDeque::push_back)?;
        let is_crowded = Arc::strong_count(&self.callers) > 1;
        let (_caller, was_crowded) = (
            self.callers.clone(),
            self.was_crowded.swap(is_crowded, Relaxed),
        );
        if is_first {
            self.wake_for_caller(is_crowded || was_crowded);
        }
        let results = match timeout_at(deadline, &mut results).await {
            Ok(results) => results,
            Err(_) if withdrawal.0.take() => return Err(self.busy()),
            Err(_) => match timeout(self.patience(), results).await {
                Ok(results) => results,
                Err(_) => return Ok(vec![Err(unanswered()); count]),
            },
        };
        Ok(self.complete(results.unwrap_or_default(), count))
    }

    /// If others are writing, the task is woken once the connections that are ready have had their
    /// turn, so that one batch and one system call serve them all. For a lone caller, that would
    /// only wake more threads.
    fn wake_for_caller(&self, expects_others: bool) {
        if !expects_others {
            return self.task.wake();
        }
        // In a task of its own, since the others rely on it even if this caller leaves.
        let writer = self.task.waker();
        tokio::spawn(async move {
            tokio::task::yield_now().await;
            writer.wake();
        });
    }

    /// Like [`Self::submit`], for background work that has one job at a time. That goes first, so
    /// that it keeps its share of the writes however many clients there are.
    pub(super) fn submit_and_wait(&self, operations: Vec<Operation>) -> Result<Results> {
        let ((reply, results), count) = (mpsc::channel(), operations.len());
        let job = Job::new(operations, None, move |it| drop(reply.send(it)));
        let (withdrawal, _) = self.enqueue(job, VecDeque::push_front)?;
        self.task.wake();
        let results = match results.recv_timeout(self.deadline()) {
            Ok(results) => results,
            Err(_) if withdrawal.0.take() => return Err(self.busy()),
            Err(_) => match results.recv_timeout(self.patience()) {
                Err(mpsc::RecvTimeoutError::Timeout) => return Err(unanswered()),
                results => results.unwrap_or_default(),
            },
        };
        Ok(self.complete(results, count))
    }

    /// Also says whether the queue was empty. If so, the caller must have the task woken.
    fn enqueue(&self, job: Job, push: fn(&mut VecDeque<Job>, Job)) -> Result<(Withdrawal, bool)> {
        let mut queue = self.sequencer.queue.lock();
        // Under the lock, so that no job arrives after a stop has emptied the queue.
        self.sequencer.rules.tiers.check_open()?;
        self.sequencer.rules.tiers.role.check_owner()?;
        let withdrawal = Withdrawal(job.claim.clone());
        push(&mut queue, job);
        Ok((withdrawal, queue.len() == 1))
    }

    /// How much longer than its deadline a job that has started is waited for.
    fn patience(&self) -> Duration {
        if self.sequencer.rules.tiers.role.is_shared() {
            SHARED_LOG_PATIENCE.saturating_sub(self.deadline())
        } else {
            Duration::MAX
        }
    }

    fn busy(&self) -> Error {
        let obstacle = self.sequencer.obstacle.lock().map(|(reason, _)| reason);
        Error::Busy(obstacle.unwrap_or("earlier writes are still waiting for the disk"))
    }

    /// Gives an error to each operation that a stop or a panic left without a result.
    fn complete(&self, mut results: Results, count: usize) -> Results {
        let tiers = &self.sequencer.rules.tiers;
        results.resize_with(count, || tiers.check_open().and(Err(interrupted())));
        results
    }

    /// While this is held, no write is under way. Those that arrive wait, until their deadlines.
    pub fn pause(&self) -> Pause<'_> {
        let started = Some(self.sequencer.started.lock());
        self.sequencer.pipeline.drain();
        let task = &self.task;
        Pause { started, task }
    }

    pub(super) fn wake(&self) {
        self.task.wake();
    }

    /// Has records that went to the engine by another way synced soon.
    pub(super) fn note_committed(&self) {
        self.sequencer.pipeline.syncer.note_committed();
    }

    /// Finishes the writes that are with the engine, and refuses the rest. The tiers must be closed.
    pub(super) fn stop(&self) {
        self.task.stop();
        let mut started = self.sequencer.started.lock();
        self.sequencer.pipeline.drain();
        self.sequencer.pipeline.syncer.stop();
        *started = None;
        self.sequencer.queue.lock().clear();
    }
}

pub(crate) struct Pause<'a> {
    started: Option<MutexGuard<'a, Option<Job>>>,
    task: &'a Task,
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.started = None;
        self.task.wake();
    }
}

fn unanswered() -> Error {
    Error::OutcomeUnknown("the database has not answered; read the document to see".to_owned())
}
