//! An edit as it crosses between nodes.
//!
//! Its function cannot travel. So the caller reads the document, works out what to do, and has the
//! owner do that if the document is still the same. After a conflict it reads with the partition's
//! turn, which keeps other writes out until its answer has come.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::copies::{Copies, Reading};
use crate::partition::atomic::{self, Part, Refusal};
use crate::partition::{EditRequest, Partition};
use crate::{Action, Document, Error, PartitionId, Result, Seqno, Write, Written};

/// A caller that takes longer loses the turn, and so may meet another conflict.
const LONGEST_TURN: Duration = Duration::from_millis(250);
/// An answer to [`ReadForEdit`] is refused beyond this.
const MAX_READ_BYTES: usize = 32 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct ReadForEdit {
    pub id: PartitionId,
    pub requests: Vec<EditRequest>,
    pub takes_turn: bool,
}

/// A partition's turn, which ends when this is dropped.
pub(super) struct Turn {
    _end: oneshot::Sender<()>,
}

impl ReadForEdit {
    pub async fn serve(
        self,
        copies: &Copies,
        turn: &mut Option<Turn>,
    ) -> Result<Vec<Option<Document>>> {
        *turn = None;
        if self.takes_turn {
            let held = copies.turn(self.id)?.clone().write_owned().await;
            let (end, ended) = oneshot::channel();
            tokio::spawn(async move {
                tokio::time::timeout(LONGEST_TURN, ended).await.ok();
                drop(held);
            });
            *turn = Some(Turn { _end: end });
        }
        let read_all = move |owner: &Partition| {
            let mut bytes = 0;
            let read = |request| {
                let document = owner.editor.document(request)?;
                bytes += document.as_ref().map_or(0, Document::value_bytes);
                (bytes <= MAX_READ_BYTES)
                    .then_some(document)
                    .ok_or_else(atomic::too_much_edited)
            };
            self.requests.iter().map(read).collect::<Result<Vec<_>>>()
        };
        Ok(copies.on_each(&[self.id], read_all).await?.swap_remove(0))
    }
}

/// What the caller saw of a document.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Seen {
    Nothing,
    Version(Seqno),
    /// The flags and body that an earlier part of the same atomic write is to leave.
    Contents(u32, Bytes),
}

impl Seen {
    pub fn version_of(document: Option<&Document>) -> Self {
        document.map_or(Self::Nothing, |it| Self::Version(it.meta.seqno))
    }

    fn matches(&self, document: Option<&Document>) -> bool {
        match (self, document) {
            (Self::Contents(flags, body), Some(it)) => (*flags, body) == (it.meta.flags, &it.body),
            _ => *self == Self::version_of(document),
        }
    }
}

/// Why the owner did not make an edit.
#[derive(Serialize, Deserialize)]
pub(super) enum Rebuff {
    /// The document is not as it was seen.
    Conflict,
    /// It is, and the caller's own refusal stands.
    Declined,
    Store(Error),
}

impl From<Error> for Rebuff {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct ApplyEdit {
    pub request: EditRequest,
    pub seen: Seen,
    /// `None` if the caller refuses. It is sent all the same, since a wrong CAS or a lock comes first.
    pub action: Option<Action>,
}

fn choice(
    seen: &Seen,
    action: Option<&Action>,
    document: Option<&Document>,
) -> Result<Action, Rebuff> {
    if seen.matches(document) {
        action.cloned().ok_or(Rebuff::Declined)
    } else {
        Err(Rebuff::Conflict)
    }
}

impl ApplyEdit {
    pub async fn serve(self, copies: &Copies, turn: Option<Turn>) -> Result<Written, Rebuff> {
        let Self {
            request,
            seen,
            action,
        } = self;
        let id = copies.id_of(&request.key.name);
        let _shared = share_turn(copies, id, turn.as_ref()).await?;
        let choose =
            move |found: Option<&Document>| Ok((choice(&seen, action.as_ref(), found)?, ()));
        let owner = copies.get(id, Reading::Fresh)?;
        owner
            .editor
            .edit(request, choose)
            .await
            .map(|(written, ())| written)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum SentPart {
    Write(Write),
    Edit(ApplyEdit),
}

#[derive(Serialize, Deserialize)]
pub(super) struct ApplyParts(pub PartitionId, pub Vec<SentPart>);

impl ApplyParts {
    pub async fn serve(
        self,
        copies: &Copies,
        turn: Option<Turn>,
    ) -> Result<Vec<Written>, Refusal<Rebuff>> {
        let parts = self.1.into_iter().map(|part| match part {
            SentPart::Write(write) => Part::Write(write),
            SentPart::Edit(ApplyEdit {
                request,
                seen,
                action,
            }) => Part::Edit(
                request,
                Arc::new(move |found| choice(&seen, action.as_ref(), found)),
            ),
        });
        let parts: Vec<_> = parts.collect();
        let _shared = share_turn(copies, self.0, turn.as_ref()).await?;
        let owner = copies.get(self.0, Reading::Fresh)?;
        atomic::write(&owner.editor, &parts).await
    }
}

/// Waits until no other conversation has the turn. One that has it itself must not wait for it.
async fn share_turn<'a>(
    copies: &'a Copies,
    id: PartitionId,
    own: Option<&Turn>,
) -> Result<Option<tokio::sync::RwLockReadGuard<'a, ()>>> {
    Ok(match own {
        Some(_) => None,
        None => Some(copies.turn(id)?.read().await),
    })
}
