//! Commands that make a document's new version from its old one. The store runs them atomically,
//! after its own checks of CAS and locks.

use std::sync::Arc;

use bytes::Bytes;
use taproom_store::{Action, Document, EditRequest, Tombstones};

use super::jobs::Job;
use super::output::{Head, Output, ReplyTo};
use super::selection::Selection;
use super::status::{Edited, Refusal, Status};
use super::subdoc::Mutations;
use crate::insight::Operation;
use crate::node::{Counter, CounterError};

pub struct Edit {
    pub request: EditRequest,
    pub change: Change,
}

pub enum Change {
    Count(Counter),
    Append(Bytes),
    Prepend(Bytes),
    Paths(Mutations),
}

impl Edit {
    pub fn into_job(self, selection: Arc<Selection>, to: ReplyTo) -> Job {
        let (Self { request, change }, uuid) = (self, selection.vbucket_uuid);
        Job::single(
            Arc::clone(&selection),
            Operation::Patch,
            request.key.clone(),
            async move {
                let adds_bytes = matches!(change, Change::Append(_) | Change::Prepend(_));
                let result = selection
                    .bucket()
                    .edit(request, move |old| change.apply(old, uuid))
                    .await;
                let mut output = Output::default();
                match result {
                    Ok((written, (status, value))) => {
                        output.mutated(to, uuid, &written.meta, (status, &value));
                    }
                    // The store's check of a CAS has come before the change's own.
                    Err(Refusal::Document(failure))
                        if adds_bytes && failure.status == Status::NotFound =>
                    {
                        output.fail(to, &Status::NotStored.into());
                    }
                    Err(Refusal::Document(failure)) => output.fail(to, &failure),
                    Err(Refusal::Path(index, status)) => {
                        let [high, low] = status.to_bytes();
                        output.reply(
                            to,
                            Head {
                                status: Status::SomePathFailed,
                                ..Head::default()
                            },
                            &[index, high, low],
                        );
                    }
                }
                output
            },
        )
    }
}

impl Change {
    pub fn tombstones(&self) -> Tombstones {
        match self {
            Self::Paths(mutations) => mutations.tombstones(),
            _ => Tombstones::Hidden,
        }
    }

    fn apply(&self, old: Option<&Document>, vbucket_uuid: u64) -> Result<Edited, Refusal> {
        let joined = |old, front: &[u8], back: &[u8]| {
            let action = Action::new_body(old, [front, back].concat());
            (action, (Status::Success, Vec::new()))
        };
        match (self, old) {
            (Self::Count(counter), _) => match counter.apply(old) {
                Ok((action, count)) => Ok((action, (Status::Success, count.to_be_bytes().into()))),
                Err(CounterError::Absent) => Err(Status::NotFound.into()),
                Err(CounterError::NotACounter) => Err(Status::NotACounter.into()),
            },
            (Self::Paths(mutations), _) => mutations.apply(old, vbucket_uuid),
            (Self::Append(tail), Some(old)) => Ok(joined(old, &old.body, tail)),
            (Self::Prepend(head), Some(old)) => Ok(joined(old, head, &old.body)),
            (Self::Append(_) | Self::Prepend(_), None) => Err(Status::NotStored.into()),
        }
    }
}
