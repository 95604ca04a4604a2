//! A connection's bytes, as hyper reads and writes them.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::StatusCode;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use super::Session;
use super::request_line::RequestLine;
use crate::net::{Phase, Stream};

/// How much is read of the request that ends an idle spell.
const FIRST_READ_BYTES: usize = 512;

pub(super) struct Transport {
    stream: Stream,
    session: Arc<Session>,
    /// Bytes that have been received, and that the next reads give.
    unread: Bytes,
    has_received: bool,
    request_line: RequestLine,
    /// The status with which hyper has refused a request that it could not parse. Its reply has no
    /// body, so it is held back for a better one.
    pub(super) refusal: Option<StatusCode>,
}

impl Transport {
    pub(super) fn new(stream: Stream, session: Arc<Session>) -> Self {
        Self {
            stream,
            session,
            unread: Bytes::new(),
            has_received: false,
            request_line: RequestLine::default(),
            refusal: None,
        }
    }

    pub(super) fn into_stream(self) -> Stream {
        self.stream
    }

    /// Has the next reads give a copy of `bytes` first.
    pub(super) fn put_back(&mut self, bytes: &[u8]) {
        self.unread = [bytes, &self.unread].concat().into();
    }

    /// Waits, with no buffer to speak of, until the client sends more or closes.
    pub(super) async fn wait_for_more(&mut self) -> io::Result<()> {
        let earlier = std::mem::take(&mut self.unread);
        let mut more = [0; FIRST_READ_BYTES];
        let count = self.read(&mut more).await?;
        self.put_back(&more[..count]);
        self.put_back(&earlier);
        Ok(())
    }
}

impl AsyncRead for Transport {
    #[inline]
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            let begins_request = !self.has_received || self.session.link.phase() == Phase::Idle;
            let start = buffer.filled().len();
            ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
            self.has_received = true;
            let read = &buffer.filled()[start..];
            let Some(escaped) = self.request_line.escape(read, begins_request) else {
                return Poll::Ready(Ok(()));
            };
            buffer.set_filled(start);
            self.unread = escaped.into();
        }
        let count = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(count));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Transport {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    #[inline]
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // What hyper writes while no reply is owed is its own refusal of a request.
        if let ([head], false) = (slices, self.session.owes_reply.load(Relaxed)) {
            let status = head.get("HTTP/1.1 ".len()..).and_then(|rest| rest.get(..3));
            self.refusal = status.and_then(|status| StatusCode::from_bytes(status).ok());
            return Poll::Ready(Ok(head.len()));
        }
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // hyper flushes once it has written all that it holds, and by now that was the whole reply.
        if matches!(self.session.link.phase(), Phase::Idle | Phase::Head) {
            self.session.owes_reply.store(false, Relaxed);
        }
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
