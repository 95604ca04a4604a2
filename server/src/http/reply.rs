//! What a handler answers: a status, headers, and a body that is whole or streamed.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use hyper::header::{CONTENT_TYPE, HeaderValue, IntoHeaderName};
use hyper::http::Extensions;
use hyper::{HeaderMap, Response, StatusCode};
use serde::Serialize;
use taproom_store::privacy::for_log;

use super::output::{Output, Producer};
use super::{ApiError, Session, reuse};
use crate::net::{FREE_BYTES, Lease, Link, Phase};

/// The media type of nearly every reply.
pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// An answer to a request. Its status is 200 unless [`Reply::with_status`] says otherwise.
#[must_use]
pub struct Reply {
    status: StatusCode,
    headers: HeaderMap,
    extensions: Extensions,
    /// The whole body, or the first part of a streamed one.
    bytes: Bytes,
    rest: Option<Producer>,
    /// Whether `bytes` already count against the in-flight budget.
    is_leased: bool,
    reports_write: bool,
}

impl Reply {
    pub fn empty(status: StatusCode) -> Self {
        Self {
            status,
            headers: reuse::headers(),
            extensions: Extensions::new(),
            bytes: Bytes::new(),
            rest: None,
            is_leased: false,
            reports_write: false,
        }
    }

    /// A whole body, such as JSON that is already text.
    pub fn bytes(content_type: HeaderValue, body: impl Into<Bytes>) -> Self {
        let mut reply = Self::empty(StatusCode::OK);
        reply.headers.insert(CONTENT_TYPE, content_type);
        reply.bytes = body.into();
        reply
    }

    pub fn json(value: &impl Serialize) -> Self {
        match serde_json::to_vec(value) {
            Ok(text) => Self::bytes(JSON, text),
            Err(error) => ApiError::internal(error).into(),
        }
    }

    /// A body of any size in bounded memory: `produce` appends to the [`Output`] and returns it.
    ///
    /// This returns at its first flush, and the rest is produced as the client reads. A body that
    /// never fills a chunk goes out whole, in one write. An error before the first flush is
    /// returned; a later one cuts the connection, so that the client sees an incomplete reply.
    pub async fn streamed<F>(
        link: Link,
        content_type: HeaderValue,
        produce: impl FnOnce(Output) -> F,
    ) -> Result<Self, ApiError>
    where
        F: Future<Output = Result<Output, ApiError>> + Send + 'static,
    {
        let mut producer = Producer::new(link, produce);
        let (first, is_last) = std::future::poll_fn(|cx| producer.poll_chunk(cx)).await?;
        let mut reply = Self::bytes(content_type, first);
        reply.rest = (!is_last).then_some(producer);
        reply.is_leased = true;
        Ok(reply)
    }

    pub fn with_status(mut self, status: StatusCode) -> Self {
        self.status = status;
        self
    }

    /// Sets a header. A value that is not fit for a header, having a line break say, is left out.
    pub fn with_header(
        mut self,
        name: impl IntoHeaderName,
        value: impl TryInto<HeaderValue>,
    ) -> Self {
        if let Ok(value) = value.try_into() {
            self.headers.insert(name, value);
        }
        self
    }

    /// Sets what hyper is told of the reply besides its headers.
    pub(super) fn with_extensions(mut self, extensions: Extensions) -> Self {
        self.extensions = extensions;
        self
    }

    /// Marks the reply to a request that has written, on a route that may also only read.
    pub(super) fn after_write(mut self) -> Self {
        self.reports_write = true;
        self
    }

    pub(super) fn reports_write(&self) -> bool {
        self.reports_write
    }

    pub(super) fn status(&self) -> StatusCode {
        self.status
    }

    pub(super) fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The size of a body that is not streamed.
    pub(super) fn whole_bytes(&self) -> Option<usize> {
        self.rest.is_none().then_some(self.bytes.len())
    }

    /// Streams a new body in place of this one. `produce` is given the old body's first part, and
    /// the producer of its rest.
    pub(super) async fn transformed<F>(
        self,
        link: Link,
        produce: impl FnOnce(Output, Bytes, Option<Producer>) -> F,
    ) -> Result<Self, ApiError>
    where
        F: Future<Output = Result<Output, ApiError>> + Send + 'static,
    {
        let body = Self::streamed(link, JSON, |out| produce(out, self.bytes, self.rest)).await?;
        Ok(Self {
            status: self.status,
            headers: self.headers,
            extensions: self.extensions,
            ..body
        })
    }

    pub(super) fn with_lease(mut self, lease: Lease) -> Self {
        self.bytes = lease.attach(self.bytes);
        self.is_leased = true;
        self
    }

    /// The size of a body that must be given a lease before it is sent.
    pub(super) fn unleased_bytes(&self) -> Option<usize> {
        Some(self.bytes.len()).filter(|&bytes| bytes > FREE_BYTES && !self.is_leased)
    }

    pub(super) fn into_response(self, session: Arc<Session>) -> Response<Outgoing> {
        let mut response = Response::new(Outgoing {
            next: self.bytes,
            rest: self.rest,
            session,
        });
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers;
        *response.extensions_mut() = self.extensions;
        response
    }
}

impl From<ApiError> for Reply {
    fn from(error: ApiError) -> Self {
        let reply = Self::bytes(JSON, error.body().to_string()).with_status(error.status);
        match error.header() {
            Some((name, value)) => reply.with_header(name, value),
            None => reply,
        }
    }
}

/// A reply's body on its way out. hyper drops it once it has taken the last byte.
pub(super) struct Outgoing {
    next: Bytes,
    rest: Option<Producer>,
    session: Arc<Session>,
}

impl hyper::body::Body for Outgoing {
    type Data = Bytes;
    type Error = String;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, String>>> {
        while self.next.is_empty() {
            let Some(producer) = &mut self.rest else {
                return Poll::Ready(None);
            };
            let (chunk, is_last) = ready!(producer.poll_chunk(cx)).map_err(|error| {
                log::warn!("a reply was cut short: {}", for_log(&error.reason));
                error.reason
            })?;
            self.next = chunk;
            if is_last {
                self.rest = None;
            }
        }
        Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.next)))))
    }

    fn is_end_stream(&self) -> bool {
        self.next.is_empty() && self.rest.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.rest {
            Some(_) => SizeHint::new(),
            None => SizeHint::with_exact(self.next.len() as u64),
        }
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        self.session.link.enter(Phase::Idle);
    }
}
