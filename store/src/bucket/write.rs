//! The callers' side of writing: guardrails, the queue, and the deadline.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::Bucket;
use super::group::{Intent, Operation};
use super::writer::Job;
use crate::{Action, Document, Durability, Error, Result, Write, Written};

/// A longer batch is queued in parts, so that other writers get their turn.
const MAX_JOB_WRITES: usize = 1024;

const QUEUE_TOO_LONG: Error = Error::Busy("earlier writes are still waiting for the disk");

impl From<Write> for Operation {
    fn from(
        Write {
            key,
            action,
            cas,
            durability,
        }: Write,
    ) -> Self {
        Self {
            key,
            intent: Intent::Act(action),
            cas,
            durability,
        }
    }
}

impl Bucket {
    /// Applies a write. Once this returns it survives `kill -9`, and with
    /// [`Durability::Persist`] power loss too.
    ///
    /// If the future is dropped before the write has started, so is the write.
    pub async fn write(&self, write: Write) -> Result<Written> {
        self.submit_one(write.into()).await
    }

    /// Applies writes in order, sharing log appends and syncs. Each has its own result: the
    /// batch is not atomic.
    pub async fn write_batch(&self, writes: Vec<Write>) -> Vec<Result<Written>> {
        let (total, mut writes) = (writes.len(), writes.into_iter());
        let mut results = Vec::new();
        while results.len() < total {
            match self
                .submit(
                    writes
                        .by_ref()
                        .take(MAX_JOB_WRITES)
                        .map(Operation::from)
                        .collect(),
                )
                .await
            {
                Ok(part) if results.is_empty() => results = part,
                Ok(part) => results.extend(part),
                Err(error) => results.resize(total, Err(error)),
            }
        }
        results
    }

    /// Reads, changes and writes a document atomically.
    ///
    /// Once the CAS and any lock have been checked, `edit` sees the current document, on the
    /// bucket's writer thread. It returns what to do and a value for the caller, or an error,
    /// and then nothing is written.
    pub async fn edit<T, E>(
        &self,
        key: Bytes,
        cas: Option<u64>,
        durability: Durability,
        edit: impl FnOnce(Option<&Document>) -> Result<(Action, T), E> + Send + 'static,
    ) -> Result<(Written, T), E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let outcome = Arc::new(Mutex::new(None));
        let slot = outcome.clone();
        let intent = Intent::Edit(Box::new(move |document| {
            let mut chosen = None;
            *slot.lock() = Some(edit(document).map(|(action, value)| {
                chosen = Some(action);
                value
            }));
            chosen
        }));
        let written = self
            .submit_one(Operation {
                key,
                intent,
                cas,
                durability,
            })
            .await;
        let value = outcome.lock().take().transpose()?;
        Ok((written?, value.expect("a write follows a successful edit")))
    }

    async fn submit_one(&self, operation: Operation) -> Result<Written> {
        self.submit(vec![operation])
            .await?
            .pop()
            .expect("each operation has a result")
    }

    /// An error means that none of the operations was started.
    async fn submit(&self, operations: Vec<Operation>) -> Result<Vec<Result<Written>>> {
        self.check_open()?;
        let deadline = Instant::now() + self.options.deadline;
        let permit = timeout_at(deadline, self.job_permits.clone().acquire_owned()).await;
        let permit = permit.ok().and_then(Result::ok).ok_or(QUEUE_TOO_LONG)?;

        let (reply, mut results) = oneshot::channel();
        let claim = Arc::new(AtomicBool::new(false));
        let job = Job {
            operations,
            claim: claim.clone(),
            reply,
            _permit: permit,
        };
        self.jobs.send(Some(job)).map_err(|_| self.closed_error())?;
        let results = match timeout_at(deadline, &mut results).await {
            Ok(results) => results,
            // Whoever claims the job first decides, so "busy" always means "not written".
            Err(_) if !claim.swap(true, SeqCst) => return Err(QUEUE_TOO_LONG),
            Err(_) => results.await,
        };
        results.map_err(|_| self.closed_error())
    }

    /// Removes every document, durably. Readers of the feed are told to start over.
    pub fn flush(&self) -> Result<()> {
        let _writing = self.writing.lock();
        self.check_open()?;
        self.disk
            .clear(&mut || self.ram.keeper().clear(&self.settings()))?;
        self.followers.wake();
        Ok(())
    }
}
