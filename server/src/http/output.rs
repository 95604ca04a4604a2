//! Streamed replies, written as plain sequential code.
//!
//! The producer is a future that the connection itself polls when it wants another chunk. So there
//! is no task and no queue, nothing is produced for a client that is not reading, and the work is
//! dropped with the connection. Each chunk holds its share of the in-flight budget until it is sent.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use parking_lot::Mutex;

use super::ApiError;
use crate::net::Link;

/// The size at which a chunk is worth sending.
pub const CHUNK_BYTES: usize = 128 << 10;

type Handover = Arc<Mutex<Option<Bytes>>>;

/// The body of a streamed reply. Append to `buffer`, and flush between rows.
pub struct Output {
    pub buffer: Vec<u8>,
    link: Link,
    handover: Handover,
}

impl Output {
    pub fn is_full(&self) -> bool {
        self.buffer.len() >= CHUNK_BYTES
    }

    /// Sends the buffer if it is full, and waits until the client is ready for more.
    pub async fn flush_if_full(&mut self) {
        if self.is_full() {
            self.flush().await;
        }
    }

    pub(super) fn link(&self) -> &Link {
        &self.link
    }

    /// Sends the buffer and then `bytes`, which hold their own lease, without copying them.
    pub(super) async fn send_leased(&mut self, bytes: Bytes) {
        self.flush().await;
        self.hand_over(bytes).await;
    }

    async fn flush(&mut self) {
        let chunk = self.take_chunk().await;
        self.hand_over(chunk).await;
    }

    async fn take_chunk(&mut self) -> Bytes {
        let lease = self.link.reserve(self.buffer.len()).await;
        lease.attach(std::mem::take(&mut self.buffer).into())
    }

    /// Needs no waker: the producer finds the chunk as soon as this is pending.
    async fn hand_over(&mut self, chunk: Bytes) {
        *self.handover.lock() = Some(chunk);
        std::future::poll_fn(|_| match *self.handover.lock() {
            Some(_) => Poll::Pending,
            None => Poll::Ready(()),
        })
        .await;
    }
}

pub(super) struct Producer {
    work: Pin<Box<dyn Future<Output = Result<Bytes, ApiError>> + Send>>,
    handover: Handover,
}

impl Producer {
    pub(super) fn new<F>(link: Link, produce: impl FnOnce(Output) -> F) -> Self
    where
        F: Future<Output = Result<Output, ApiError>> + Send + 'static,
    {
        let handover = Handover::default();
        let work = produce(Output {
            buffer: Vec::new(),
            link,
            handover: handover.clone(),
        });
        Self {
            work: Box::pin(async { Ok(work.await?.take_chunk().await) }),
            handover,
        }
    }

    /// The next chunk, and whether it is the last.
    pub(super) fn poll_chunk(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(Bytes, bool), ApiError>> {
        if let Poll::Ready(last) = self.work.as_mut().poll(cx) {
            return Poll::Ready(last.map(|chunk| (chunk, true)));
        }
        let chunk = self.handover.lock().take();
        chunk.map_or(Poll::Pending, |chunk| Poll::Ready(Ok((chunk, false))))
    }
}
