//! The writer's task: it takes the jobs that have queued up, and judges them into batches.
//!
//! One task, rather than a lock for each key, because every write ends at the one log anyway: it
//! serialises conditional writes for free, and keeps `write(2)` off the runtime. Each step makes
//! one batch and never waits for another task, so a few threads can serve every partition.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::batch::Batch;
use super::job::{Job, Operation, Results};
use super::judge::{Judge, Rules};
use super::pipeline::Pipeline;
use crate::engine::{MemoryBudget, PREFETCHED_KEYS, Room};
use crate::ram::Table;
use crate::tasks::{Next, catch_panic};
use crate::{Error, Result, Written, pace};

/// Enough to make a system call cheap, and little enough that a batch holds its core briefly.
const MAX_BATCH_BYTES: usize = 64 << 10;
const MAX_BATCH_OPERATIONS: usize = 512;
/// For batches whose keys have to be looked up on a slow disk.
const MAX_BATCH_TIME: Duration = Duration::from_millis(5);
/// A batch has one record for each this much of the engine's memory budget, so that a commit cannot
/// carry the engine far past that.
const BUDGET_BYTES_PER_RECORD: usize = 4096;
const ROOM_POLL: Duration = Duration::from_millis(1);

pub(super) struct Sequencer {
    pub rules: Rules,
    pub pipeline: Arc<Pipeline>,
    pub deadline: Duration,
    pub queue: Mutex<VecDeque<Job>>,
    /// Held during a step, and to keep writes out. Holds a job that is partly judged.
    pub started: Mutex<Option<Job>>,
    /// Why the engine has had no room, and since when.
    pub obstacle: Mutex<Option<(&'static str, Instant)>>,
}

impl Sequencer {
    pub fn step(&self) -> Next {
        // Whoever is keeping writes out wakes the task afterwards.
        let Some(mut started) = self.started.try_lock() else {
            return Next::Idle;
        };
        if started.is_none() && self.queue.lock().is_empty() {
            return Next::Idle;
        }
        if let Err(error) = self.rules.tiers.role.check_owner() {
            while let Some(job) = started.take().or_else(|| self.claim_next()) {
                job.refuse(&error);
            }
            return Next::Idle;
        }
        let must_be_alone = started.as_ref().is_some_and(Job::next_is_lock);
        let Some((earlier, batch)) = self.pipeline.begin(must_be_alone) else {
            return Next::Idle;
        };
        let tiers = &self.rules.tiers;
        let refusal = match tiers.engine.room() {
            Room::Any => None,
            Room::OnlyDeletes(error) => Some(error),
            Room::NotYet(reason) => return self.wait_for_room(&mut started, reason),
        };
        *self.obstacle.lock() = None;

        let mut filling = Filling {
            judge: Judge {
                rules: &self.rules,
                settings: tiers.settings.load_full(),
                now: tiers.clock.now(),
                refusal,
                earlier,
                batch,
            },
            queue: &self.queue,
            prefetched: 0,
            max_records: tiers.ram.limit_bytes() / BUDGET_BYTES_PER_RECORD,
            operations: 0,
            began: Instant::now(),
            is_full: false,
        };
        let mut parts = Vec::new();
        while !filling.is_full
            && let Some(mut job) = started.take().or_else(|| self.claim_next())
        {
            let results = filling.take_from(&mut job);
            if !results.is_empty() {
                parts.push(job.part(results, filling.judge.settings.min_durability));
            }
            *started = Some(job).filter(|job| job.operations.len() > 0);
        }
        if !parts.is_empty() {
            self.pipeline.commit(filling.judge.batch, parts);
        }
        if filling.is_full {
            pace::step();
            Next::Again
        } else {
            Next::Idle
        }
    }

    fn claim_next(&self) -> Option<Job> {
        std::iter::from_fn(|| self.queue.lock().pop_front()).find(|job| job.claim.take())
    }

    /// Back-pressure. Jobs that have not started give up by themselves, at their deadlines.
    fn wait_for_room(&self, started: &mut Option<Job>, reason: &'static str) -> Next {
        let mut obstacle = self.obstacle.lock();
        let since = obstacle.map_or_else(Instant::now, |(_, since)| since);
        *obstacle = Some((reason, since));
        drop(obstacle);
        if let Some(job) = started.take_if(|_| since.elapsed() > self.deadline) {
            job.refuse(&Error::Busy(reason));
        }
        let mut queue = self.queue.lock();
        while queue.pop_front_if(|job| job.claim.is_taken()).is_some() {}
        Next::After(ROOM_POLL)
    }
}

/// A batch that is being filled.
struct Filling<'a> {
    judge: Judge<'a>,
    queue: &'a Mutex<VecDeque<Job>>,
    /// How many of the next operations have been prefetched.
    prefetched: usize,
    max_records: usize,
    operations: usize,
    began: Instant,
    is_full: bool,
}

impl Filling<'_> {
    /// Judges as many of a job's operations as belong in this batch.
    fn take_from(&mut self, job: &mut Job) -> Results {
        if job.is_atomic {
            self.is_full = true;
            return if self.operations == 0 {
                self.take_all_or_none(job)
            } else {
                Vec::new()
            };
        }
        let most = (job.operations.len()).min(MAX_BATCH_OPERATIONS - self.operations);
        let mut results = Vec::with_capacity(most);
        self.judge.batch.reserve(most);
        while !self.is_full {
            // A lock takes effect at once, so it must not share the fate of any other write.
            self.is_full = job.next_is_lock();
            if self.is_full && (self.operations > 0 || !self.judge.earlier.is_empty()) {
                break;
            }
            if self.prefetched == 0 && job.operations.len() > 0 {
                self.prefetch(job);
            }
            let Some(operation) = job.operations.next() else {
                break;
            };
            self.prefetched -= 1;
            results.push(self.apply(operation));
        }
        results
    }

    /// Overlaps the cache misses of the next operations, whether this job's or those of later ones.
    fn prefetch(&mut self, job: &Job) {
        let queue = (job.operations.len() < PREFETCHED_KEYS).then(|| self.queue.lock());
        let jobs = std::iter::once(job).chain(queue.iter().flat_map(|queue| queue.iter()));
        let ahead = jobs.flat_map(|job| job.operations.as_slice());
        let keys = ahead.take(PREFETCHED_KEYS).map(|it| it.key.borrowed());
        let keys: SmallVec<[_; PREFETCHED_KEYS]> = keys.collect();
        self.prefetched = keys.len();
        if keys.len() > 1 {
            let tiers = &self.judge.rules.tiers;
            Table::prefetch(keys.iter().map(|&key| (&tiers.ram.table, key)));
            tiers.engine.prefetch(&keys);
        }
    }

    /// The results end with the first refusal, which voids those before it.
    fn take_all_or_none(&mut self, job: &mut Job) -> Results {
        let mut results = Vec::with_capacity(job.operations.len());
        for operation in std::mem::take(&mut job.operations) {
            results.push(self.apply(operation));
            if matches!(results.last(), Some(Err(_))) {
                self.judge.batch = Batch::following(self.judge.batch.follows);
                break;
            }
        }
        self.judge.batch.join();
        results
    }

    fn apply(&mut self, operation: Operation) -> Result<Written> {
        // A fault in one caller's edit must cost no other caller anything.
        let result = catch_panic(|| self.judge.apply(operation));
        self.operations += 1;
        let batch = &self.judge.batch;
        self.is_full |= batch.value_bytes >= MAX_BATCH_BYTES
            || batch.updates.len() >= self.max_records
            || self.operations >= MAX_BATCH_OPERATIONS
            || (self.operations.is_multiple_of(16) && self.began.elapsed() >= MAX_BATCH_TIME);
        result?
    }
}
