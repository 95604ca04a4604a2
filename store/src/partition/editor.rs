//! Reading, changing and writing a document atomically.
//!
//! A small document is edited by the writer, where nothing can come between. That would make every
//! other write wait for the edit of a large one, so that is done on the pool for scans instead, and
//! is written only if the document is still the same.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::job::{Choose, Intent, Operation};
use super::reader::Tombstones;
use super::tiers::{Tiers, check_key};
use super::writer::Writer;
use crate::tasks::Lane;
use crate::{Action, Cas, Document, Durability, Error, Key, Result, Seqno, Written};

/// The largest document that the writer edits itself.
const MAX_INLINE_BYTES: usize = 64 << 10;
/// After this many conflicts the writer does a large edit too, so that it cannot starve.
const MAX_CONFLICTS: usize = 3;
/// Each edit ahead in the line makes progress, so a large one may wait this many deadlines.
const TURN_DEADLINES: u32 = 10;

/// Which document to edit, and on what terms.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EditRequest {
    /// The document's key.
    pub key: Key,
    /// Go ahead only if the document, or its lock, has this CAS.
    pub cas: Option<Cas>,
    /// Raised to the bucket's minimum.
    pub durability: Durability,
    /// Whether the edit is shown a tombstone.
    pub tombstones: Tombstones,
}

impl EditRequest {
    /// What the writer is given. `choose` makes the edit, on the writer's thread.
    pub(super) fn operation(&self, choose: Choose, is_retry: bool) -> Operation {
        Operation {
            key: self.key.clone(),
            intent: Intent::Edit {
                choose,
                is_retry,
                tombstones: self.tombstones,
            },
            cas: self.cas,
            durability: self.durability,
        }
    }
}

pub(crate) struct Editor {
    tiers: Arc<Tiers>,
    pub(super) writer: Arc<Writer>,
    scans: Lane,
    /// Large edits take turns, which bounds their memory and spares them conflicts with each other.
    turn: Semaphore,
}

/// What the writer is to do with an edit.
enum Attempt<T, E> {
    /// Make it, if the document is no larger than this.
    Inline(usize),
    /// Use this outcome, if the document still has this sequence number.
    Prepared(Option<Seqno>, Result<(Action, T), E>),
}

impl Editor {
    pub(super) fn new(tiers: Arc<Tiers>, writer: Arc<Writer>, scans: Lane) -> Self {
        Self {
            tiers,
            writer,
            scans,
            turn: Semaphore::new(1),
        }
    }

    pub async fn edit<T, E, F>(&self, request: EditRequest, edit: F) -> Result<(Written, T), E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
        F: Fn(Option<&Document>) -> Result<(Action, T), E> + Send + Sync + 'static,
    {
        let edit = Arc::new(edit);
        let first = Attempt::Inline(MAX_INLINE_BYTES);
        if let Some(outcome) = self.attempt(&request, &edit, first).await {
            return outcome;
        }
        let _turn = self.take_turn().await?;
        for _ in 0..MAX_CONFLICTS {
            let (tiers, own_request, own_edit) =
                (self.tiers.clone(), request.clone(), edit.clone());
            let prepare = move || -> Result<_> {
                let document = document(&tiers, &own_request)?;
                let seqno = document.as_ref().map(|document| document.meta.seqno);
                Ok(Attempt::Prepared(seqno, own_edit(document.as_ref())))
            };
            let prepared = self.scans.run(prepare).await.map_err(Error::from)??;
            if let Some(outcome) = self.attempt(&request, &edit, prepared).await {
                return outcome;
            }
        }
        let last = self.attempt(&request, &edit, Attempt::Inline(usize::MAX));
        last.await.expect("no document is too large for this")
    }

    /// What an edit would be shown now.
    pub fn document(&self, request: &EditRequest) -> Result<Option<Document>> {
        document(&self.tiers, request)
    }

    pub(super) async fn take_turn(&self) -> Result<impl Drop + '_> {
        let patience = self.writer.deadline() * TURN_DEADLINES;
        let turn = tokio::time::timeout(patience, self.turn.acquire()).await;
        (turn.ok().and_then(Result::ok))
            .ok_or(Error::Busy("other large documents are being edited"))
    }

    /// `None` if the attempt's condition did not hold.
    async fn attempt<T, E, F>(
        &self,
        request: &EditRequest,
        edit: &Arc<F>,
        attempt: Attempt<T, E>,
    ) -> Option<Result<(Written, T), E>>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
        F: Fn(Option<&Document>) -> Result<(Action, T), E> + Send + Sync + 'static,
    {
        let is_retry = !matches!(attempt, Attempt::Inline(MAX_INLINE_BYTES));
        let verdict = Arc::new(Mutex::new(Verdict::NotReached));
        let (slot, edit) = (verdict.clone(), edit.clone());
        let choose: Choose = Box::new(move |version, read| {
            let outcome = match attempt {
                Attempt::Inline(max_bytes)
                    if version.is_none_or(|it| it.value_bytes() <= max_bytes) =>
                {
                    edit(version.map(|_| read()).transpose()?.as_ref())
                }
                Attempt::Prepared(seqno, outcome) if seqno == version.map(|it| it.meta.seqno) => {
                    outcome
                }
                _ => {
                    *slot.lock() = Verdict::TryAgain;
                    return Ok(None);
                }
            };
            let (verdict, chosen) = match outcome {
                Ok((action, value)) => (Verdict::Made(value), Ok(Some(action))),
                Err(error) => (Verdict::Refused(error), Err(Error::Busy(DECLINED))),
            };
            *slot.lock() = verdict;
            chosen
        });
        let written = (self.writer.submit_one(request.operation(choose, is_retry))).await;
        let verdict = std::mem::replace(&mut *verdict.lock(), Verdict::NotReached);
        match (verdict, written) {
            (Verdict::TryAgain, _) => None,
            // The edit's own refusal counts only if its batch succeeded. Otherwise the version
            // that it saw may never have been stored, and the batch's error is given.
            (Verdict::Refused(error), Err(Error::Busy(DECLINED))) => Some(Err(error)),
            (_, Err(error)) => Some(Err(error.into())),
            (Verdict::Made(value), Ok(written)) => Some(Ok((written, value))),
            (_, Ok(_)) => unreachable!("a write follows a successful edit"),
        }
    }
}

fn document(tiers: &Tiers, request: &EditRequest) -> Result<Option<Document>> {
    let key = request.key.borrowed();
    check_key(key)?;
    let record = tiers.record(key, tiers.ram.table.hash(key))?;
    Ok((record.map(Document::from))
        .filter(|document| request.tombstones.shows(&document.meta))
        .filter(|document| !document.meta.has_expired(|| tiers.clock.now_s())))
}

/// Stands in, on the writer's side, for the caller's own error.
pub(super) const DECLINED: &str = "the edit declined to write";

/// What became of an attempt in the writer.
enum Verdict<T, E> {
    /// The CAS, a lock or a guardrail stopped it first.
    NotReached,
    TryAgain,
    Refused(E),
    Made(T),
}
