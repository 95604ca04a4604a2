//! Driving a [`Renderer`] from async code.

use bytes::Bytes;

use super::render::{Pause, Renderer};
use crate::{Error, Result, blocking};

/// How much of a reply is rendered before any is sent, so that a failure within it gets a status.
pub(super) const FIRST_BYTES: usize = 256 << 10;

/// About how much of a long reply is in memory at once.
const CHUNK_BYTES: usize = 64 << 10;

/// How much work a reply may do on the caller's thread before it moves: a few hundred
/// microseconds' worth.
const INSTANT_STEPS: usize = 400;
const INSTANT_BYTES: usize = 64 << 10;

/// How much work is done on another thread before checking that the client is still there.
const BLOCKING_STEPS: usize = 100_000;

/// The rest of a reply that is too long to be held whole. It reads the snapshot that its start did.
pub struct Stream {
    /// Absent only while it is on another thread, or once it has failed.
    renderer: Option<Box<Renderer>>,
}

impl Stream {
    /// Renders up to about `first_bytes` of a reply, and gives a stream if there is more.
    pub(super) async fn start(
        renderer: Renderer,
        first_bytes: usize,
    ) -> Result<(Vec<u8>, Option<Self>)> {
        let mut renderer = fill(Box::new(renderer), first_bytes).await?;
        let first = renderer.take();
        let renderer = Some(renderer).filter(|renderer| !renderer.is_done);
        Ok((first, renderer.is_some().then_some(Self { renderer })))
    }

    /// The next piece of JSON, or `None` after the last.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let Some(renderer) = self.renderer.take().filter(|renderer| !renderer.is_done) else {
            return Ok(None);
        };
        tokio::task::yield_now().await;
        let renderer = self.renderer.insert(fill(renderer, CHUNK_BYTES).await?);
        Ok(Some(renderer.take().into()))
    }
}

async fn fill(mut renderer: Box<Renderer>, full_bytes: usize) -> Result<Box<Renderer>> {
    let mut steps = INSTANT_STEPS;
    loop {
        let instant_bytes = full_bytes.min(renderer.out.len() + INSTANT_BYTES);
        let mut outcome = renderer.fill(instant_bytes, &mut steps, None);
        if matches!(outcome, Err(Pause::NeedsThread | Pause::Full))
            && renderer.out.len() < full_bytes
        {
            (renderer, outcome) = blocking::run(move |cancel| {
                let outcome = renderer.fill(full_bytes, &mut { BLOCKING_STEPS }, Some(cancel));
                (renderer, outcome)
            })
            .await?;
            steps = INSTANT_STEPS;
        }
        match outcome {
            Ok(()) | Err(Pause::Full) => return Ok(renderer),
            Err(Pause::NeedsThread) => {}
            Err(Pause::NeedsDocument(id)) => match renderer.context.bucket.get(id.as_bytes()).await
            {
                Ok(document) => renderer.attach(Ok(document)),
                Err(taproom_store::Error::Throttled(_)) => renderer.attach(Err("throttled")),
                Err(error) => return Err(Error::Store(error)),
            },
            Err(Pause::Failed(error)) => {
                // If the file is damaged, this starts its rebuilding.
                renderer.view.index.hurry();
                return Err(error);
            }
        }
    }
}
