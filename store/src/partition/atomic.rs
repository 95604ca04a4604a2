//! Several writes that apply together or not at all.
//!
//! The writer makes their edits itself, since each may depend on the one before. So that it is not
//! held for long, a write that edits much takes its turn among the edits of large documents.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::editor::{DECLINED, EditRequest, Editor};
use super::job::{Choose, Operation};
use crate::{Action, Document, Error, Key, MAX_DOCUMENT_BYTES, Write, Written};

/// The most parts of one atomic write.
pub const MAX_ATOMIC_PARTS: usize = 1024;
const MAX_WRITTEN_BYTES: usize = 64 << 20;
/// How much the edits may read without waiting for a turn.
const PROMPTLY_EDITED_BYTES: usize = 256 << 10;
/// How much they may read once they have it.
const MAX_EDITED_BYTES: usize = MAX_DOCUMENT_BYTES + (4 << 20);

/// Sees a document, and says what to do to it. It may be called again.
pub type EditFn<E> = Arc<dyn Fn(Option<&Document>) -> Result<Action, E> + Send + Sync>;

/// One part of an atomic write.
pub enum Part<E> {
    /// One that does not depend on the document. It cannot be a lock or an unlock.
    Write(Write),
    /// One that does, and sees the flags and body that the earlier parts have left.
    Edit(EditRequest, EditFn<E>),
}

/// Why an atomic write was not made.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refusal<E> {
    /// The place of the part that was refused, unless the fault is no part's.
    pub part: Option<usize>,
    /// The cause.
    pub error: E,
}

impl<E: From<Error>> From<Error> for Refusal<E> {
    fn from(error: Error) -> Self {
        Self {
            part: None,
            error: error.into(),
        }
    }
}

/// What the edits of one attempt share with its caller.
struct Attempt<E> {
    allowed_bytes: usize,
    read_bytes: AtomicUsize,
    declined: Mutex<Option<E>>,
}

pub(crate) async fn write<E>(editor: &Editor, parts: &[Part<E>]) -> Result<Vec<Written>, Refusal<E>>
where
    E: From<Error> + Send + 'static,
{
    check(parts)?;
    let mut _turn = None;
    for allowed_bytes in [PROMPTLY_EDITED_BYTES, MAX_EDITED_BYTES] {
        if allowed_bytes > PROMPTLY_EDITED_BYTES {
            _turn = Some(editor.take_turn().await?);
        }
        let attempt = Arc::new(Attempt {
            allowed_bytes,
            read_bytes: 0.into(),
            declined: Mutex::new(None),
        });
        let operations = parts.iter().map(|part| part.operation(&attempt));
        let results = editor.writer.submit(operations.collect(), true).await?;
        if attempt.read_bytes.load(Relaxed) > allowed_bytes {
            continue;
        }
        let refuse = |place, error: Error| {
            let is_declined = matches!(error, Error::Busy(DECLINED));
            match attempt.declined.lock().take().filter(|_| is_declined) {
                None if error.is_of_bucket() => error.into(),
                declined => Refusal {
                    part: Some(place),
                    error: declined.unwrap_or_else(|| error.into()),
                },
            }
        };
        let results = results.into_iter().enumerate();
        return (results.map(|(place, it)| it.map_err(|error| refuse(place, error)))).collect();
    }
    Err(too_much_edited().into())
}

pub(crate) fn too_much_edited() -> Error {
    let reason =
        format!("an atomic write patches documents of at most {MAX_EDITED_BYTES} bytes in all");
    Error::BadBatch(reason)
}

pub(crate) fn check<E>(parts: &[Part<E>]) -> Result<(), Error> {
    let actions = parts.iter().filter_map(|part| match part {
        Part::Write(write) => Some(&write.action),
        Part::Edit(..) => None,
    });
    if parts.len() > MAX_ATOMIC_PARTS
        || actions.clone().map(Action::value_bytes).sum::<usize>() > MAX_WRITTEN_BYTES
        || (actions.into_iter()).any(|it| matches!(it, Action::Lock(_) | Action::Unlock))
    {
        return Err(Error::BadBatch(format!(
            "an atomic write has at most {MAX_ATOMIC_PARTS} parts and {MAX_WRITTEN_BYTES} bytes, \
             and no lock or unlock"
        )));
    }
    Ok(())
}

impl<E> Part<E> {
    pub(crate) fn key(&self) -> &Key {
        match self {
            Self::Write(write) => &write.key,
            Self::Edit(request, _) => &request.key,
        }
    }
}

impl<E: Send + 'static> Part<E> {
    pub(crate) fn with_error<F: 'static>(&self, wrap: fn(E) -> F) -> Part<F> {
        match self {
            Self::Write(write) => Part::Write(write.clone()),
            Self::Edit(request, edit) => {
                let edit = edit.clone();
                Part::Edit(
                    request.clone(),
                    Arc::new(move |found| edit(found).map_err(wrap)),
                )
            }
        }
    }

    fn operation(&self, attempt: &Arc<Attempt<E>>) -> Operation {
        let (request, edit, attempt) = match self {
            Self::Write(write) => return write.clone().into(),
            Self::Edit(request, edit) => (request, edit.clone(), attempt.clone()),
        };
        let choose: Choose = Box::new(move |version, read| {
            let bytes = version.map_or(0, |version| version.value_bytes());
            if attempt.read_bytes.fetch_add(bytes, Relaxed) + bytes > attempt.allowed_bytes {
                return Ok(None);
            }
            let action = edit(version.map(|_| read()).transpose()?.as_ref());
            action.map(Some).map_err(|error| {
                *attempt.declined.lock() = Some(error);
                Error::Busy(DECLINED)
            })
        });
        request.operation(choose, false)
    }
}
