//! One HTTP connection, and the steps that every request on it takes.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::header::CONNECTION;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;

use tokio::io::AsyncWriteExt;

use super::reply::Outgoing;
use super::request::decode;
use super::route::Router;
use super::spare::RequestHeaders;
use super::{ApiError, Need, Reply, Request, guard};
use crate::insight::{Stage, Subject, Timer};
use crate::net::{BUDGET_IS_FULL, Connection, Lease, Link, Phase, Stream};
use crate::node::Node;

/// The most bytes in a request line and its headers, and in one connection's read buffer.
const MAX_HEAD_BYTES: usize = 64 << 10;
/// How long a closing connection goes on discarding what its client sends.
const LINGER: Duration = Duration::from_secs(2);

static ROUTER: LazyLock<Router> = LazyLock::new(|| Router::new(super::routes()));

/// What the requests of one connection share.
///
/// They count references to this rather than to the node, so that cores do not contend for one count.
pub(super) struct Session {
    pub(super) node: Arc<Node>,
    pub(super) link: Link,
    /// Times the request under way. HTTP/1.1 has one at a time.
    timer: Mutex<Timer>,
    /// Whether the request under way has a body that has not been read to its end.
    has_unread_body: AtomicBool,
}

/// Speaks HTTP/1.1 on a connection until either side closes it.
pub async fn serve(node: Arc<Node>, connection: Connection) {
    let Connection { mut stream, link } = connection;
    let session = Arc::new(Session {
        node,
        link,
        timer: Mutex::new(Timer::start()),
        has_unread_body: AtomicBool::new(false),
    });
    let service = tower::service_fn(move |request| session.clone().answer(request));
    let served = http1::Builder::new()
        .max_buf_size(MAX_HEAD_BYTES)
        // Bodies are then sent from where they lie, and keep their lease until they have gone.
        .writev(true)
        .serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(service))
        .await;
    if let Err(error) = served {
        log::debug!("an HTTP connection ended: {error}");
    }
    linger(stream).await;
}

/// What a client beyond the connection limit is told.
pub fn refusal() -> Vec<u8> {
    let body = r#"{"error":"unavailable","reason":"the server is at its --max-connections"}"#;
    format!(
        "HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\n\
         retry-after: 1\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
    .into_bytes()
}

/// Closing with a refused body unread would reset the connection, and the client would see a
/// broken pipe in place of the error.
async fn linger(mut stream: Stream) {
    let discard = async {
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = tokio::time::timeout(LINGER, discard).await;
}

impl Session {
    pub(super) fn mark(&self, stage: Stage) {
        self.timer.lock().mark(stage);
    }

    pub(super) fn note_body_read(&self) {
        self.has_unread_body.store(false, Relaxed);
        self.mark(Stage::Receive);
    }

    /// How long a request may wait to start.
    pub(super) fn deadline(&self) -> Duration {
        self.node.config.deadline
    }

    /// Reserves in-flight budget, or gives 503 at the deadline.
    pub(super) async fn reserve(&self, bytes: usize) -> Result<Lease, ApiError> {
        self.reserve_within(bytes, self.deadline()).await
    }

    pub(super) async fn reserve_within(
        &self,
        bytes: usize,
        patience: Duration,
    ) -> Result<Lease, ApiError> {
        self.link
            .reserve_within(bytes, patience)
            .await
            .ok_or_else(|| ApiError::unavailable(BUDGET_IS_FULL))
    }

    async fn answer(
        self: Arc<Self>,
        request: hyper::Request<Incoming>,
    ) -> Result<hyper::Response<Outgoing>, Infallible> {
        self.link.enter(Phase::Working);
        self.has_unread_body
            .store(!request.body().is_end_stream(), Relaxed);
        let is_management = request.uri().path().starts_with("/pools/");
        let mut reply = match self.dispatch(request).await {
            Ok(reply) => reply,
            Err(error) => {
                if error.code == "internal" {
                    log::error!("a request failed: {}", error.reason);
                }
                if is_management {
                    error.blaming("_")
                } else {
                    error
                }
                .into_reply()
            }
        };
        // hyper may close on an unread body anyway, and the client must know not to send more.
        if self.has_unread_body.load(Relaxed) || self.link.is_draining() {
            reply = reply.with_header(CONNECTION, "close");
        }
        Ok(reply.into_response(self))
    }

    async fn dispatch(
        self: &Arc<Self>,
        request: hyper::Request<Incoming>,
    ) -> Result<Reply, ApiError> {
        let (head, incoming) = request.into_parts();
        guard::check_source(&self.node, &head.headers)?;
        let path = head.uri.path();
        let found = ROUTER.find(&head.method, path);
        let caller = match found {
            Ok((route, _)) if route.need == Need::Nothing => None,
            _ => Some(guard::log_in(&self.node, &head.headers).await?),
        };
        let (route, params) = match found {
            Ok(found) => found,
            Err(unrouted) => return Err(unrouted.into_error(&head.method, path)),
        };
        let name = params.get(path, "bucket").unwrap_or_default();
        let name = decode(name);
        if let Some(caller) = &caller {
            guard::check_right(caller, route.need, &name)?;
        }
        let bucket = self.node.bucket(&name);
        let recording = route.operation.and_then(|operation| {
            *self.timer.lock() = Timer::start();
            Some((operation, bucket.clone()?, head.uri.clone(), params.clone()))
        });
        let session = self.clone();
        let answer = route
            .handler
            .call(Request {
                session,
                method: head.method,
                uri: head.uri,
                headers: RequestHeaders(head.headers),
                incoming,
                params,
                caller,
                bucket,
            })
            .await;
        if let Some((operation, bucket, uri, params)) = recording {
            let timer = *self.timer.lock();
            bucket.watch.recorder.request(timer, operation, || Subject {
                key: params.subject(uri.path()),
                client: self.link.peer(),
                status: answer
                    .as_ref()
                    .map_or_else(|error| error.status, Reply::status)
                    .as_u16(),
            });
        }
        let reply = answer?;
        Ok(match reply.unleased_bytes() {
            // The write has been made, and 503 would say that it had not.
            Some(bytes) if route.need == Need::Write => {
                reply.with_lease(self.reserve(bytes).await.unwrap_or_default())
            }
            Some(bytes) => reply.with_lease(self.reserve(bytes).await?),
            None => reply,
        })
    }
}
