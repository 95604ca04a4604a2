//! The writer thread. It takes every job that has queued up, and applies them as one group.
//!
//! One thread, rather than a lock for each key, because every write ends at the one log
//! anyway: it serialises conditional writes for free, and keeps `write(2)` off the runtime.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};

use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::group::{Group, Operation};
use super::{Bucket, syncer};
use crate::{Durability, Result, Written};

pub(super) const MAX_QUEUED_JOBS: usize = 4096;
/// No more jobs join a group that has this many operations.
const MAX_GROUP_OPERATIONS: usize = 512;

pub(super) type Reply = oneshot::Sender<Vec<Result<Written>>>;

pub(super) struct Job {
    pub operations: Vec<Operation>,
    /// Set by the writer as it starts the job, or by the caller as it gives up.
    pub claim: Arc<AtomicBool>,
    pub reply: Reply,
    pub _permit: OwnedSemaphorePermit,
}

pub(super) fn run(
    bucket: &Bucket,
    queue: &mpsc::Receiver<Option<Job>>,
    syncer: &mpsc::Sender<syncer::Request>,
) {
    let mut is_stopping = false;
    while !is_stopping && let Ok(Some(first)) = queue.recv() {
        let mut group = Group::begin(bucket);
        let mut started = Vec::new();
        let mut next = Some(first);
        while let Some(job) = next.take() {
            if !job.reply.is_closed() && !job.claim.swap(true, SeqCst) {
                let asked = job.operations.iter().map(|operation| operation.durability);
                let durability = asked.fold(group.min_durability(), Durability::max);
                started.push((job.reply, job.operations.len(), durability));
                job.operations
                    .into_iter()
                    .for_each(|operation| group.apply(operation));
            }
            if group.operations() < MAX_GROUP_OPERATIONS
                && let Ok(message) = queue.try_recv()
            {
                is_stopping = message.is_none();
                next = message;
            }
        }

        let mut all_results = group.finish().into_iter();
        for (reply, count, durability) in started {
            let results = all_results.by_ref().take(count).collect();
            if durability == Durability::Persist {
                syncer.send(syncer::Request::Now(reply, results)).ok();
            } else {
                reply.send(results).ok();
            }
        }
        if bucket.signals.note_unsynced() {
            syncer.send(syncer::Request::Soon).ok();
        }
    }
}
