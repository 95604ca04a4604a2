//! Requests on their way in.
//!
//! The buffer starts small and grows to [`FREE_BYTES`] for a client that keeps filling it. A header
//! alone never makes it grow: a larger frame is the connection's to admit or to skip. An idle
//! connection has no buffer.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::frame::{Frames, Header, is_request_magic};
use crate::net::FREE_BYTES;

const FIRST_READ_BYTES: usize = 4 << 10;

/// What lies at the front of the buffer.
pub enum Received {
    /// One or more whole frames.
    Frames(Bytes),
    /// The start of a frame that is too large for the buffer.
    Large(Header),
    /// Less than a frame.
    Incomplete,
    /// Another protocol. Nothing shows where the next frame would start.
    Garbage,
}

pub struct Input {
    buffer: BytesMut,
    read_bytes: usize,
}

impl Input {
    pub fn new() -> Self {
        Self {
            buffer: BytesMut::new(),
            read_bytes: FIRST_READ_BYTES,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    pub fn take(&mut self) -> Received {
        let whole_bytes = Frames(&self.buffer)
            .map(|(header, _)| header.frame_bytes())
            .sum();
        if whole_bytes > 0 {
            return Received::Frames(self.buffer.split_to(whole_bytes).freeze());
        }
        match Header::parse(&self.buffer) {
            Some(header) if header.frame_bytes() > FREE_BYTES => Received::Large(header),
            _ if self
                .buffer
                .first()
                .is_some_and(|magic| !is_request_magic(*magic)) =>
            {
                Received::Garbage
            }
            _ => Received::Incomplete,
        }
    }

    /// Reads once, and returns how many bytes came; 0 is the end of the stream.
    pub fn poll_fill(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        // Once the frames taken before have been dropped, this reuses their memory.
        self.buffer.reserve(self.read_bytes);
        let mut room = (&mut self.buffer).limit(self.read_bytes);
        let count = ready!(tokio_util::io::poll_read_buf(
            Pin::new(stream),
            cx,
            &mut room
        ))?;
        if count == self.read_bytes {
            self.read_bytes = (count * 4).min(FREE_BYTES);
        }
        Poll::Ready(Ok(count))
    }

    /// As [`Self::poll_fill`] on an empty buffer, but holds no memory while it waits.
    pub fn poll_fill_unbuffered(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        debug_assert!(self.is_empty());
        *self = Self::new();
        let read = self.poll_fill(stream, cx);
        if read.is_pending() {
            *self = Self::new();
        }
        read
    }

    /// Reads the rest of a [`Received::Large`] frame into memory of its own.
    pub async fn read_large(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        header: &Header,
    ) -> io::Result<Bytes> {
        let mut frame = Vec::with_capacity(header.frame_bytes());
        frame.extend_from_slice(&self.buffer);
        self.buffer.clear();
        let mut rest = stream.take((header.frame_bytes() - frame.len()) as u64);
        while rest.limit() > 0 {
            if rest.read_buf(&mut frame).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(frame.into())
    }

    /// Discards a [`Received::Large`] frame as it comes.
    pub async fn skip(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        header: &Header,
    ) -> io::Result<()> {
        let mut left = header.frame_bytes();
        while left > self.buffer.len() {
            left -= self.buffer.len();
            self.buffer.clear();
            if std::future::poll_fn(|cx| self.poll_fill(stream, cx)).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        self.buffer.advance(left);
        Ok(())
    }
}
