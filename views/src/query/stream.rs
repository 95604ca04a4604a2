//! Driving a [`Renderer`] from async code.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use taproom_store::{Document, Lookup, Reading, Record, Tombstones};

use super::render::{Pause, Renderer, Rows};
use crate::{Result, blocking};

/// About how much of a long reply is in memory at once. A failure within the first such piece
/// still gets a status.
pub(super) const PIECE_BYTES: usize = 128 << 10;

/// How much work a reply may do on the caller's thread before it moves: a few hundred
/// microseconds' worth.
const INSTANT_STEPS: usize = 400;
const INSTANT_BYTES: usize = 64 << 10;

/// How much work is done on another thread before checking that the client is still there.
const BLOCKING_STEPS: usize = 100_000;

/// How many documents of later rows are asked of other nodes along with one that is needed.
const DOCUMENTS_AHEAD: u64 = 127;

/// The rest of a reply that is too long to be held whole. It reads the snapshots that its start did.
pub struct Stream {
    /// Absent while a piece is being rendered, and once the reply has ended or failed.
    renderer: Option<Box<Renderer>>,
    /// The id and size of a document that the last row is waiting for. It is too large to be held
    /// until the caller is ready to send it.
    large: Option<(String, usize)>,
    /// The documents of the next rows.
    ahead: VecDeque<taproom_store::Result<Lookup<Document>>>,
}

impl Stream {
    /// Renders up to about `first_bytes` of a reply, and gives a stream if there is more.
    pub(super) async fn start(
        renderer: Renderer,
        first_bytes: usize,
    ) -> Result<(Vec<u8>, Option<Self>)> {
        let mut stream = Self {
            renderer: None,
            large: None,
            ahead: VecDeque::new(),
        };
        let first = stream.fill(Box::new(renderer), first_bytes).await?;
        Ok((first, stream.renderer.is_some().then_some(stream)))
    }

    /// The size of the next piece, if it is one large document. Make room before asking for it.
    pub fn large_piece_bytes(&self) -> Option<usize> {
        self.large.as_ref().map(|(_, bytes)| *bytes)
    }

    /// The next piece of JSON, or `None` after the last.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let Some(mut renderer) = self.renderer.take() else {
            return Ok(None);
        };
        let Some((id, room_bytes)) = self.large.take() else {
            tokio::task::yield_now().await;
            return Ok(Some(self.fill(renderer, PIECE_BYTES).await?.into()));
        };
        let lane = renderer.context.lanes.queries.clone();
        let attach = move |_: &_| -> Result<_> {
            // Not `get`: this read has been admitted and counted already.
            let keys = [key_of(&renderer, &id).to_key()];
            let mut read = (renderer.context.bucket).peek_many(&keys, reading_of(&renderer))?;
            let record = read.pop().transpose().map(Option::flatten);
            let document = for_row(record.map(|it| it.and_then(Record::into_document)))?;
            let bytes = document.iter().flatten().map(written_bytes).sum();
            if bytes > room_bytes {
                return Ok((renderer, Some((id, bytes))));
            }
            renderer.reply.out.reserve_exact(bytes);
            renderer.reply.attach(document);
            Ok((renderer, None))
        };
        (renderer, self.large) = blocking::run(&lane, attach).await??;
        Ok(Some(self.renderer.insert(renderer).reply.take().into()))
    }

    /// Renders the next piece, and keeps the renderer unless that was the last.
    async fn fill(&mut self, mut renderer: Box<Renderer>, full_bytes: usize) -> Result<Vec<u8>> {
        let mut steps = INSTANT_STEPS;
        while self.large.is_none() {
            let instant_bytes = full_bytes.min(renderer.reply.out.len() + INSTANT_BYTES);
            let mut outcome = renderer.fill(instant_bytes, &mut steps, None);
            if matches!(outcome, Err(Pause::NeedsThread | Pause::Full))
                && renderer.reply.out.len() < full_bytes
            {
                (renderer, outcome) = fill_in_pool(renderer, full_bytes).await?;
                steps = INSTANT_STEPS;
            }
            match outcome {
                Ok(()) => return Ok(renderer.reply.take()),
                Err(Pause::Full) => break,
                Err(Pause::NeedsThread) => {}
                Err(Pause::NeedsPages) => {
                    if let Rows::Merged(spread) = &mut renderer.rows {
                        Box::pin(spread.refill()).await?;
                    }
                }
                Err(Pause::NeedsDocument(id)) => {
                    self.large = Box::pin(self.attach_if_small(&mut renderer, id)).await?;
                }
                Err(Pause::Failed(error)) => {
                    // If the file is damaged, this starts its rebuilding.
                    if let Rows::Walked(_, local) = &renderer.rows {
                        local.index.hurry();
                    }
                    return Err(error);
                }
            }
        }
        Ok(self.renderer.insert(renderer).reply.take())
    }

    /// Gives the id and size of the document if it is not small.
    async fn attach_if_small(
        &mut self,
        renderer: &mut Renderer,
        id: String,
    ) -> Result<Option<(String, usize)>> {
        let read = match self.look_up(renderer, &id).await {
            Ok(Lookup::Resident(document)) => Ok(Some(document)),
            Ok(Lookup::Absent) => Ok(None),
            Ok(Lookup::OnDisk(fetch)) => fetch.run().await,
            Err(error) => Err(error),
        };
        match for_row(read)? {
            Ok(Some(document)) if written_bytes(&document) > PIECE_BYTES => {
                return Ok(Some((id, written_bytes(&document))));
            }
            document => renderer.reply.attach(document),
        }
        Ok(None)
    }

    async fn look_up(
        &mut self,
        renderer: &mut Renderer,
        id: &str,
    ) -> taproom_store::Result<Lookup<Document>> {
        if let Some(lookup) = self.ahead.pop_front() {
            return lookup;
        }
        let (key, reading) = (key_of(renderer, id), reading_of(renderer));
        let bucket = &renderer.context.bucket;
        let lookup = bucket.lookup_with(key, Tombstones::Hidden, reading, |it| it.to_document())?;
        match (lookup, &mut renderer.rows) {
            (Lookup::OnDisk(fetch), Rows::Merged(spread)) if reading == Reading::Fresh => {
                let count = renderer.reply.room().min(DOCUMENTS_AHEAD) as usize;
                let ids = spread.merge.ids_ahead(count);
                let names: Vec<_> = ids.iter().map(String::as_bytes).collect();
                self.ahead = fetch.run_with(names).await.into();
                self.ahead.pop_front().expect("the first read is given")
            }
            (lookup, _) => Ok(lookup),
        }
    }
}

/// Goes on rendering on a thread that may wait for the disk or, if the view needs it, a script.
async fn fill_in_pool(
    mut renderer: Box<Renderer>,
    full_bytes: usize,
) -> Result<(Box<Renderer>, Result<(), Pause>)> {
    let context = Arc::clone(&renderer.context);
    let reducing = (renderer.runs_scripts()).then(|| Arc::clone(&renderer.view.reducing));
    let fill = move |cancel: &_| {
        let outcome = renderer.fill(full_bytes, &mut { BLOCKING_STEPS }, Some(cancel));
        (renderer, outcome)
    };
    match reducing {
        Some(permits) => {
            let _permit = permits.acquire().await;
            context.run_scripts(fill).await
        }
        None => blocking::run(&context.lanes.queries, fill).await,
    }
}

/// Separates what fails only the document's own row, named as that row's `error`, from what fails
/// the query.
fn for_row(
    read: taproom_store::Result<Option<Document>>,
) -> Result<Result<Option<Document>, &'static str>> {
    match read {
        Err(taproom_store::Error::Throttled(_)) => Ok(Err("throttled")),
        Err(taproom_store::Error::Damaged { .. }) => Ok(Err("damaged")),
        read => Ok(Ok(read?)),
    }
}

fn key_of<'a>(renderer: &Renderer, id: &'a str) -> taproom_store::KeyRef<'a> {
    (renderer.view.identity.collection).key_ref(id.as_bytes())
}

fn reading_of(renderer: &Renderer) -> Reading {
    match &renderer.rows {
        Rows::Walked(..) => Reading::Fresh,
        Rows::Merged(spread) => spread.reading,
    }
}

/// At most how much a document adds to its row.
fn written_bytes(document: &Document) -> usize {
    const NAMES_BYTES: usize = 64;
    let bytes = document.body.len();
    NAMES_BYTES
        + if document.meta.is_json {
            bytes
        } else {
            bytes.div_ceil(3) * 4
        }
}
