//! Writes, wherever their keys are. One is repeated only if it surely was not made.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures_util::future::join_all;

use super::calls::{Call, Flush, Writes};
use super::copies::Reading;
use super::edits::{ApplyEdit, ApplyParts, ReadForEdit, Rebuff, Seen, SentPart};
use super::router::Router;
use crate::partition::EditRequest;
use crate::partition::atomic::{self, Part, Refusal};
use crate::peers::{Channel, NodeId, Service};
use crate::{Action, Document, Error, Key, Meta, PartitionId, Result, Write, Written, json};

/// A request takes on no further write once it has this much.
const MAX_SENT_BYTES: usize = 16 << 20;
/// Only the first attempt goes without the turn, so more conflicts than this mean overload.
const MAX_CONFLICTS: usize = 8;
/// The edit of a larger document is made off the async runtime.
const MAX_INLINE_BYTES: usize = 16 << 10;

pub(crate) async fn write(router: &Router, write: Write) -> Result<Written> {
    let id = router.copies.id_of(&write.key.name);
    write_to(router, id, &[write]).await.swap_remove(0)
}

pub(crate) async fn write_batch(router: &Router, writes: Vec<Write>) -> Vec<Result<Written>> {
    let mut by_partition = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for (place, write) in writes.into_iter().enumerate() {
        let id = router.copies.id_of(&write.key.name);
        let (places, writes) = by_partition.entry(id).or_default();
        places.push(place);
        writes.push(write);
    }
    let all = (by_partition.iter()).map(|(&id, (_, writes))| write_to(router, id, writes));
    let results = join_all(all).await.into_iter().flatten();
    let places = by_partition.values().flat_map(|(places, _)| places);
    let mut pairs: Vec<_> = places.zip(results).collect();
    pairs.sort_by_key(|&(place, _)| place);
    pairs.into_iter().map(|(_, result)| result).collect()
}

async fn write_to(router: &Router, id: PartitionId, writes: &[Write]) -> Vec<Result<Written>> {
    let (retry, mut results) = (router.retry(), Vec::with_capacity(writes.len()));
    while let rest @ [_, ..] = &writes[results.len()..] {
        let mut bytes = 0;
        let has_room = |write: &&Write| {
            let had_room = bytes < MAX_SENT_BYTES;
            bytes += write.action.value_bytes();
            had_room
        };
        let part: Vec<_> = rest.iter().take_while(has_room).cloned().collect();
        let count = part.len();
        let node = router.node_of(id, Reading::Fresh);
        let error = match async { router.ask(node?, Writes(id, part)).await }.await {
            Ok(mut answered) => {
                // Only refusals at the end are repeated. Repeating an earlier one would put it
                // after a later write that has been made.
                while answered
                    .pop_if(|it| matches!(it, Err(Error::NotOwner)))
                    .is_some()
                {}
                let is_whole = answered.len() == count;
                results.extend(answered);
                if is_whole {
                    continue;
                }
                Error::NotOwner
            }
            Err(error) => error,
        };
        if let Err(error) = retry.after(error).await {
            results.resize(writes.len(), Err(error));
        }
    }
    results
}

pub(crate) async fn flush(router: &Router) -> Result<()> {
    router.ask_all(Flush).await.map(drop)
}

/// An error of the store, which may call for a retry, or the caller's own.
enum Failure<E> {
    Store(Error),
    Own(E),
}

impl<E> From<Error> for Failure<E> {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

impl<E: From<Error>> Failure<E> {
    fn merged(self) -> E {
        match self {
            Self::Store(error) => error.into(),
            Self::Own(error) => error,
        }
    }

    /// `None` means to read the document again. `declined` is the caller's own refusal, if any.
    fn of(rebuff: Rebuff, declined: Option<E>) -> Option<Self> {
        match rebuff {
            Rebuff::Conflict => None,
            Rebuff::Declined => declined.map(Self::Own),
            Rebuff::Store(error) => Some(Self::Store(error)),
        }
    }
}

fn overloaded() -> Error {
    Error::Busy("the document keeps changing")
}

pub(crate) async fn edit<T, E, F>(
    router: &Router,
    request: EditRequest,
    edit: F,
) -> Result<(Written, T), E>
where
    T: Send + 'static,
    E: From<Error> + Send + 'static,
    F: Fn(Option<&Document>) -> Result<(Action, T), E> + Send + Sync + 'static,
{
    let (retry, edit) = (router.retry(), Arc::new(edit));
    let id = router.copies.id_of(&request.key.name);
    loop {
        let attempt = async {
            let node = router.node_of(id, Reading::Fresh)?;
            if !router.is_here(node) {
                return edit_there(router, node, &request, &edit).await;
            }
            let _turn = router.copies.turn(id)?.read().await;
            let (owner, edit) = (router.copies.get(id, Reading::Fresh)?, edit.clone());
            let choose = move |found: Option<&Document>| edit(found).map_err(Failure::Own);
            owner.editor.edit(request.clone(), choose).await
        };
        match attempt.await {
            Err(Failure::Store(error)) => retry.after(error).await?,
            outcome => return outcome.map_err(Failure::merged),
        }
    }
}

async fn read_for_edit(channel: &mut Channel, read: ReadForEdit) -> Result<Vec<Option<Document>>> {
    let answer = channel.call(&Call::ReadForEdit(read)).await;
    answer.map_err(Error::of_read)?
}

async fn edit_there<T, E, F>(
    router: &Router,
    node: NodeId,
    request: &EditRequest,
    edit: &Arc<F>,
) -> Result<(Written, T), Failure<E>>
where
    T: Send + 'static,
    E: From<Error> + Send + 'static,
    F: Fn(Option<&Document>) -> Result<(Action, T), E> + Send + Sync + 'static,
{
    let id = router.copies.id_of(&request.key.name);
    let mut channel = router.connect(node, Service::Documents).await?;
    for conflicts in 0..MAX_CONFLICTS {
        let (requests, takes_turn) = (vec![request.clone()], conflicts > 0);
        let read = read_for_edit(
            &mut channel,
            ReadForEdit {
                id,
                requests,
                takes_turn,
            },
        );
        let document = read.await?.pop().flatten();
        let seen = Seen::version_of(document.as_ref());
        let is_large = (document.as_ref()).is_some_and(|it| it.value_bytes() > MAX_INLINE_BYTES);
        let edit = edit.clone();
        let choose = move || edit(document.as_ref());
        let chosen = if is_large {
            (router.copies.common.scans.run(choose).await).map_err(Error::from)?
        } else {
            choose()
        };
        let (action, outcome) = match chosen {
            Ok((action, value)) => (Some(action), Ok(value)),
            Err(error) => (None, Err(error)),
        };
        let request = request.clone();
        let applied = channel.call(&Call::ApplyEdit(ApplyEdit {
            request,
            seen,
            action,
        }));
        match applied.await? {
            Ok(written) => return Ok((written, outcome.map_err(Failure::Own)?)),
            Err(rebuff) => Failure::of(rebuff, outcome.err()).map_or(Ok(()), Err)?,
        }
    }
    Err(overloaded().into())
}

pub(crate) async fn write_atomic<E>(
    router: &Router,
    parts: &[Part<E>],
) -> Result<Vec<Written>, Refusal<E>>
where
    E: From<Error> + Send + 'static,
{
    atomic::check(parts)?;
    let mut ids = parts
        .iter()
        .map(|part| router.copies.id_of(&part.key().name));
    let Some(id) = ids.next() else {
        return Ok(Vec::new());
    };
    if ids.any(|other| other != id) {
        let reason = "an atomic write must stay within one partition, and these keys are in \
                      several; use a transaction, or a bucket created with partitions=1";
        return Err(Error::BadBatch(reason.to_owned()).into());
    }
    let retry = router.retry();
    let parts: Arc<[_]> = parts
        .iter()
        .map(|part| part.with_error(Failure::Own))
        .collect();
    loop {
        let attempt = async {
            let node = router.node_of(id, Reading::Fresh)?;
            if !router.is_here(node) {
                return write_atomic_there(router, node, id, &parts).await;
            }
            let _turn = router.copies.turn(id)?.read().await;
            atomic::write(&router.copies.get(id, Reading::Fresh)?.editor, &parts).await
        };
        match attempt.await {
            Ok(written) => return Ok(written),
            Err(Refusal {
                part: None,
                error: Failure::Store(error),
            }) => retry.after(error).await?,
            Err(Refusal { part, error }) => {
                return Err(Refusal {
                    part,
                    error: error.merged(),
                });
            }
        }
    }
}

async fn write_atomic_there<E: From<Error> + Send + 'static>(
    router: &Router,
    node: NodeId,
    id: PartitionId,
    parts: &Arc<[Part<Failure<E>>]>,
) -> Result<Vec<Written>, Refusal<Failure<E>>> {
    let mut channel = router.connect(node, Service::Documents).await?;
    let mut edited = HashMap::new();
    for part in parts.iter() {
        if let Part::Edit(request, _) = part {
            edited
                .entry(&request.key)
                .or_insert_with(|| request.clone());
        }
    }
    let requests: Vec<_> = edited.into_values().collect();
    for conflicts in 0..MAX_CONFLICTS {
        let mut documents = Vec::new();
        if !requests.is_empty() {
            let (requests, takes_turn) = (requests.clone(), conflicts > 0);
            documents = read_for_edit(
                &mut channel,
                ReadForEdit {
                    id,
                    requests,
                    takes_turn,
                },
            )
            .await?;
        }
        let keys = requests.iter().map(|request| request.key.clone());
        let states = documents
            .into_iter()
            .map(|it| (Seen::version_of(it.as_ref()), it));
        let (states, parts) = (keys.zip(states).collect(), parts.clone());
        let rehearsal = router
            .copies
            .common
            .scans
            .run(move || rehearse(&parts, states));
        let (sent, declined) = rehearsal.await.map_err(Error::from)?;
        match channel
            .call(&Call::ApplyParts(ApplyParts(id, sent)))
            .await?
        {
            Ok(written) => return Ok(written),
            Err(Refusal { part, error }) => {
                if let Some(error) = Failure::of(error, declined.map(Failure::merged)) {
                    return Err(Refusal { part, error });
                }
            }
        }
    }
    Err(overloaded().into())
}

/// Makes the edits on what the earlier parts would leave, up to the first that declines.
fn rehearse<E>(
    parts: &[Part<E>],
    mut states: HashMap<Key, (Seen, Option<Document>)>,
) -> (Vec<SentPart>, Option<E>) {
    let mut sent = Vec::with_capacity(parts.len());
    for part in parts {
        let action = match part {
            Part::Write(write) => {
                sent.push(SentPart::Write(write.clone()));
                write.action.clone()
            }
            Part::Edit(request, edit) => {
                let (seen, document) = &states[&request.key];
                let chosen = edit(document.as_ref());
                let (request, seen) = (request.clone(), seen.clone());
                let action = chosen.as_ref().ok().cloned();
                sent.push(SentPart::Edit(ApplyEdit {
                    request,
                    seen,
                    action,
                }));
                match chosen {
                    Ok(action) => action,
                    Err(error) => return (sent, Some(error)),
                }
            }
        };
        if let Some(state) = states.get_mut(part.key()) {
            let left = left_by(action, state.1.take());
            let contents = |it: &Document| Seen::Contents(it.meta.flags, it.body.clone());
            *state = (left.as_ref().map_or(Seen::Nothing, contents), left);
        }
    }
    (sent, None)
}

/// The flags and body that an action leaves, if it succeeds.
fn left_by(action: Action, before: Option<Document>) -> Option<Document> {
    match action {
        Action::Put(put) => Some(Document {
            meta: Meta {
                flags: put.flags,
                is_json: json::validate(&put.body).is_ok(),
                ..Meta::default()
            },
            attributes: bytes::Bytes::new(),
            body: put.body,
        }),
        Action::Delete | Action::Discard | Action::Tombstone(_) => None,
        Action::Touch(_) | Action::Lock(_) | Action::Unlock => before,
    }
}
