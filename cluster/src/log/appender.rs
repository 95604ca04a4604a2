//! An owner's writes: each goes to the shared log, then to the local engine, and only then is
//! acknowledged. Those that have waited for one statement make the next one's group.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use taproom_store::engine::{Commit, Engine, Update};
use taproom_store::sharing::{encode, is_sabotaged};
use taproom_store::tasks::Lane;
use taproom_store::{Error, Result, Seqno};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::shared::{Claim, FULL_BYTES, Group, Marks, SharedLog};

/// How long after the last write standbys are told that they may have it.
const CONFIRM_DELAY: Duration = Duration::from_millis(100);
const RETRY_DELAY: Duration = Duration::from_millis(100);
/// A group that surely has not been stored is refused after this long.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(5);
const FLUSH_PATIENCE: Duration = Duration::from_secs(10);

enum Job {
    Commit(Box<dyn Commit>),
    Flush(Seqno, mpsc::Sender<Result<()>>),
}

/// One epoch's appends.
pub(super) struct Appender {
    pub log: Arc<dyn SharedLog>,
    pub claim: Claim,
    /// `None` once it has ended. It needs no bound, since a partition has few commits under way.
    queue: Mutex<Option<VecDeque<Job>>>,
    arrival: Notify,
    /// As the last acknowledged statement left them.
    marks: Mutex<Marks>,
    is_stalled: AtomicBool,
    /// It stores nothing more. The log may then be ahead of the local engine.
    pub ended: CancellationToken,
}

/// Its callers' side.
impl Appender {
    /// The local engine must stand at the head of these marks.
    pub fn new(log: Arc<dyn SharedLog>, claim: Claim, marks: Marks) -> Self {
        Self {
            log,
            claim,
            queue: Mutex::new(Some(VecDeque::new())),
            arrival: Notify::new(),
            marks: marks.into(),
            is_stalled: false.into(),
            ended: CancellationToken::new(),
        }
    }

    pub fn marks(&self) -> Marks {
        *self.marks.lock()
    }

    /// Takes the size and the purged mark from the answer to a rewrite. Its other marks are left
    /// out, since an append may have overtaken them.
    pub fn note_rewritten(&self, marks: Marks) {
        let mut own = self.marks.lock();
        (own.bytes, own.rows, own.purged) = (marks.bytes, marks.rows, marks.purged);
    }

    /// Whether a statement has failed, and is being repeated.
    pub fn is_stalled(&self) -> bool {
        self.is_stalled.load(SeqCst)
    }

    pub fn commit(&self, commit: Box<dyn Commit>) {
        self.push(Job::Commit(commit));
    }

    /// Records a flush in the shared log. Blocks.
    pub fn flush(&self, seqno: Seqno) -> Result<()> {
        let (reply, outcome) = mpsc::channel();
        self.push(Job::Flush(seqno, reply));
        outcome.recv_timeout(FLUSH_PATIENCE).unwrap_or_else(|_| {
            self.ended.cancel();
            Err(unknown("the database has not answered"))
        })
    }

    fn push(&self, job: Job) {
        let mut queue = self.queue.lock();
        if let Some(queue) = &mut *queue {
            queue.push_back(job);
            self.arrival.notify_one();
        } else {
            drop(queue);
            job.fail(Error::NotOwner);
        }
    }
}

/// Its task.
impl Appender {
    /// Runs until it is fenced, the local engine fails, or `ended` is cancelled. An error is the
    /// local engine's.
    pub async fn run(&self, local: &Arc<dyn Engine>, lane: &Lane) -> Result<()> {
        let _ending = Ending(self);
        while !self.ended.is_cancelled() {
            let jobs = self.take_group();
            match jobs.first() {
                None => self.idle().await,
                Some(Job::Flush(seqno, reply)) => {
                    let group = Group::flush(self.marks().head, *seqno);
                    reply.send(self.store(&group).await).ok();
                }
                Some(Job::Commit(_)) => self.commit_all(jobs, local, lane).await?,
            }
        }
        Ok(())
    }

    /// A flush is never queued together with commits.
    fn take_group(&self) -> Vec<Job> {
        let (mut jobs, mut bytes, mut queue) = (Vec::new(), 0, self.queue.lock());
        while bytes < FULL_BYTES
            && let Some(job) = queue.as_mut().and_then(VecDeque::pop_front)
        {
            if let Job::Commit(commit) = &job {
                let size =
                    |it: &Update| it.record.key.name.len() + it.record.version().value_bytes();
                bytes += commit.updates().iter().map(size).sum::<usize>();
            }
            jobs.push(job);
        }
        jobs
    }

    async fn idle(&self) {
        let Marks {
            head, confirmed, ..
        } = self.marks();
        let arrival = self.ended.run_until_cancelled(self.arrival.notified());
        if confirmed >= head {
            arrival.await;
        } else if timeout(CONFIRM_DELAY, arrival).await.is_err() {
            let group = Group {
                after: head,
                last: head,
                ..Group::default()
            };
            match (self
                .ended
                .run_until_cancelled(self.log.append(&self.claim, &group)))
            .await
            {
                Some(Ok(Some(marks))) => *self.marks.lock() = marks,
                Some(Ok(None)) => self.ended.cancel(),
                Some(Err(_)) | None => {}
            }
        }
    }

    async fn commit_all(&self, jobs: Vec<Job>, local: &Arc<dyn Engine>, lane: &Lane) -> Result<()> {
        let (group, commits, doomed) = group_of(self.marks().head, jobs);
        let stored = if group.last == group.after {
            Ok(())
        } else {
            self.store(&group).await
        };
        let mut outcome = Ok(());
        if let Err(error) = stored {
            for commit in commits {
                commit.finish(Err(error.clone()));
            }
        } else {
            let local = local.clone();
            let committed = lane.run(move || commit_locally(&*local, commits)).await;
            outcome = committed.unwrap_or_else(|panic| Err(panic.into()));
        }
        for job in doomed {
            job.fail(Error::Busy("an earlier write failed"));
        }
        outcome
    }

    /// Repeats the same statement until its outcome is known. The appender ends if it never is.
    async fn store(&self, group: &Group) -> Result<()> {
        let (began, mut may_be_stored) = (Instant::now(), false);
        let outcome = loop {
            let answer = self
                .ended
                .run_until_cancelled(self.log.append(&self.claim, group));
            match answer.await {
                Some(Ok(Some(marks))) => {
                    *self.marks.lock() = marks;
                    break Ok(());
                }
                Some(Ok(None)) if is_sabotaged("fence") => {
                    self.marks.lock().head = group.last;
                    break Ok(());
                }
                Some(Ok(None)) if !may_be_stored => {
                    self.ended.cancel();
                    break Err(Error::NotOwner);
                }
                Some(Ok(None)) | None => {
                    self.ended.cancel();
                    break Err(unknown(
                        "the partition went to another node during the write",
                    ));
                }
                Some(Err(error)) => {
                    may_be_stored |= error.is_unknown();
                    if !may_be_stored && began.elapsed() > REFUSAL_PATIENCE {
                        break Err(error.into());
                    }
                    self.is_stalled.store(true, SeqCst);
                    sleep(RETRY_DELAY).await;
                }
            }
        };
        self.is_stalled.store(false, SeqCst);
        outcome
    }
}

/// Refuses what is left when the task ends, however it does.
struct Ending<'a>(&'a Appender);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.ended.cancel();
        let left = self.0.queue.lock().take();
        (left.into_iter().flatten()).for_each(|job| job.fail(Error::NotOwner));
    }
}

impl Job {
    fn fail(self, error: Error) {
        match self {
            Self::Commit(commit) => commit.finish(Err(error)),
            Self::Flush(_, reply) => drop(reply.send(Err(error))),
        }
    }
}

fn unknown(reason: &str) -> Error {
    Error::OutcomeUnknown(reason.to_owned())
}

/// The group, its commits, and the jobs that were judged on top of one that has failed.
fn group_of(head: Seqno, jobs: Vec<Job>) -> (Group, Vec<Box<dyn Commit>>, Vec<Job>) {
    let (mut commits, mut doomed, mut records) = (Vec::new(), Vec::new(), Vec::new());
    let mut group = Group {
        after: head,
        last: head,
        ..Group::default()
    };
    for job in jobs {
        match job {
            Job::Commit(commit) if doomed.is_empty() && commit.follows() == group.last => {
                for Update { record, .. } in commit.updates() {
                    encode(record, &mut records);
                    (group.last, group.last_cas) = (record.meta.seqno, record.meta.cas);
                }
                commits.push(commit);
            }
            job => doomed.push(job),
        }
    }
    group.records = records.into();
    (group, commits, doomed)
}

/// The local engine finishes each commit before it returns.
fn commit_locally(local: &dyn Engine, commits: Vec<Box<dyn Commit>>) -> Result<()> {
    let (failures, failed) = mpsc::channel();
    for commit in commits {
        let failures = failures.clone();
        local.commit(Box::new(Logged { commit, failures }));
    }
    failed.try_recv().map_or(Ok(()), Err)
}

/// A commit that the shared log has, so that no failure can take it back.
struct Logged {
    commit: Box<dyn Commit>,
    failures: mpsc::Sender<Error>,
}

impl Commit for Logged {
    fn updates(&self) -> &[Update] {
        self.commit.updates()
    }

    fn follows(&self) -> Seqno {
        self.commit.follows()
    }

    fn publish(&self) {
        self.commit.publish();
    }

    fn finish(self: Box<Self>, outcome: Result<()>) {
        self.commit.finish(outcome.map_err(|error| {
            let reason = format!("this node's folder failed during the write: {error}");
            self.failures.send(error).ok();
            Error::OutcomeUnknown(reason)
        }));
    }
}
