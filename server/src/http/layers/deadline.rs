//! Bounds a reply's wait for memory.
//!
//! A large reply waits for its share of the in-flight budget until `--deadline-ms`, and is then a
//! 503, unless it reports a write. No other reply sets a timer. A write's wait for its bucket has
//! the same deadline, which the store keeps, since only it knows whether the write has begun.

use std::sync::Arc;
use std::task::{Context, Poll};

use tower::Service;

use super::inner::{Finish, Inner, Then};
use crate::access::Rights;
use crate::http::route::{Answer, Routed};
use crate::http::{ApiError, Reply, Session};

#[derive(Clone)]
pub struct Deadline<S>(pub S);

impl<S: Inner> Service<Routed> for Deadline<S> {
    type Response = Reply;
    type Error = ApiError;
    type Future = Then<S::Future, LeaseReply>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ApiError>> {
        self.0.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, routed: Routed) -> Self::Future {
        let lease = LeaseReply {
            session: routed.request.session.clone(),
            is_write_route: routed
                .route
                .is_ok_and(|route| route.need.rights().contains(Rights::WRITE)),
        };
        Then::Inner(self.0.call(routed), Some(lease))
    }
}

pub struct LeaseReply {
    session: Arc<Session>,
    is_write_route: bool,
}

impl Finish for LeaseReply {
    #[inline]
    fn applies_to(&self, reply: &Reply) -> bool {
        reply.unleased_bytes().is_some()
    }

    fn finish(self, reply: Reply) -> Answer {
        Box::pin(async move {
            let bytes = reply.unleased_bytes().unwrap_or_default();
            match self.session.reserve(bytes).await {
                Ok(lease) => Ok(reply.with_lease(lease)),
                // 503 would say that the write had not been made.
                Err(_) if self.is_write_route || reply.reports_write() => Ok(reply),
                Err(error) => Err(error),
            }
        })
    }
}
