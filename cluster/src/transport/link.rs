//! The calling end of a connection, and its conversations.
//!
//! A link takes requests while it is still connecting. When it fails, it knows which of them it
//! never sent. It pings the far node, and so can tell a long call from a frozen node.
//!
//! Lock order: `calls`, then the outbox's.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use taproom_store::sharing::{MAX_MESSAGE_BYTES, NodeId, Reply, Transport};
use taproom_store::{Error, Result};
use tokio::io::AsyncRead;
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::outbox::Outbox;
use super::tls::Keys;
use super::wire::{Kind, Message, Reader, Target};

const CONNECT_PATIENCE: Duration = Duration::from_secs(3);
/// Silence is counted in pings, so that a pause of this node is not blamed on the other.
const PING_PERIOD: Duration = Duration::from_millis(500);
/// After this many, requests are not sent, so that they can be retried on another node.
const SUSPECT_PINGS: u32 = 3;
const MAX_SILENT_PINGS: u32 = 12;
const MAX_WAITING_BYTES: usize = 2 * MAX_MESSAGE_BYTES;
/// How long a failed link refuses calls at once, before a new connection is tried.
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);

pub struct Link {
    node: NodeId,
    outbox: Outbox,
    calls: Mutex<Calls>,
    conversations: AtomicU64,
    silent_pings: AtomicU32,
    closing: CancellationToken,
}

enum Calls {
    Waiting(HashMap<u64, oneshot::Sender<Result<Message>>>),
    Failed(String, Instant),
}

impl Link {
    pub fn new(node: NodeId) -> Arc<Self> {
        Arc::new(Self {
            node,
            outbox: Outbox::default(),
            calls: Calls::Waiting(HashMap::new()).into(),
            conversations: 1.into(),
            silent_pings: 0.into(),
            closing: CancellationToken::new(),
        })
    }

    /// Fails its calls, because its node has gone.
    pub fn close(&self) {
        self.closing.cancel();
    }

    pub fn is_due_to_be_replaced(&self) -> bool {
        matches!(*self.calls.lock(), Calls::Failed(_, at) if at.elapsed() >= RECONNECT_PAUSE)
    }

    /// Connects, and carries messages until that fails.
    pub async fn run(self: Arc<Self>, keys: Keys, host: String, port: u16) {
        let carried = (self.closing).run_until_cancelled(self.carry(&keys, &host, port));
        let (cause, has_said_goodbye) = match carried.await {
            None => ("it has left the cluster".to_owned(), false),
            Some(Ok(())) => ("it has stopped".to_owned(), true),
            Some(Err(error)) => (error.to_string(), false),
        };
        let reason = format!(
            "node {} at {host}:{port} does not answer: {cause}",
            self.node
        );
        log::debug!("{reason}");
        let failed = Calls::Failed(reason.clone(), Instant::now());
        let calls = std::mem::replace(&mut *self.calls.lock(), failed);
        let (Calls::Waiting(waiting), unsent) = (calls, self.outbox.take_unsent()) else {
            return;
        };
        for (conversation, caller) in waiting {
            let error = if has_said_goodbye || unsent.contains(&conversation) {
                Error::Unavailable(reason.clone())
            } else {
                Error::OutcomeUnknown(reason.clone())
            };
            caller.send(Err(error)).ok();
        }
    }

    /// Succeeds if the far node says goodbye.
    async fn carry(&self, keys: &Keys, host: &str, port: u16) -> io::Result<()> {
        let connect = async {
            let stream = TcpStream::connect((host, port)).await?;
            stream.set_nodelay(true)?;
            let name = ServerName::from(stream.peer_addr()?.ip());
            keys.connector.connect(name, stream).await
        };
        let (input, output) = tokio::io::split(timeout(CONNECT_PATIENCE, connect).await??);
        // Reading comes first, so that nothing is written to a connection that has closed.
        tokio::select! {
            biased;
            read = self.read_replies(Reader::new(input)) => read,
            Err(error) = self.outbox.write_to(output) => Err(error),
            error = self.ping() => Err(error),
        }
    }

    async fn read_replies(&self, mut reader: Reader<impl AsyncRead + Unpin>) -> io::Result<()> {
        loop {
            let message = reader.next().await?;
            self.silent_pings.store(0, Relaxed);
            match message.kind {
                Kind::Goodbye => return Ok(()),
                Kind::Part | Kind::Ping => {}
                _ => {
                    if let Some(caller) = self.forget(message.conversation) {
                        caller.send(Ok(message)).ok();
                    }
                }
            }
        }
    }

    async fn ping(&self) -> io::Error {
        loop {
            sleep(PING_PERIOD).await;
            if self.silent_pings.fetch_add(1, Relaxed) >= MAX_SILENT_PINGS {
                let silence = PING_PERIOD * MAX_SILENT_PINGS;
                return io::Error::other(format!("it has been silent for {silence:?}"));
            }
            self.outbox.push(Message::empty(0, Kind::Ping));
        }
    }

    fn forget(&self, conversation: u64) -> Option<oneshot::Sender<Result<Message>>> {
        match &mut *self.calls.lock() {
            Calls::Waiting(waiting) => waiting.remove(&conversation),
            Calls::Failed(..) => None,
        }
    }

    fn send(&self, request: Message) -> Result<oneshot::Receiver<Result<Message>>> {
        let refuse = |why| Err(Error::Unavailable(format!("node {} {why}", self.node)));
        match &mut *self.calls.lock() {
            Calls::Failed(reason, _) => Err(Error::Unavailable(reason.clone())),
            _ if self.silent_pings.load(Relaxed) >= SUSPECT_PINGS => refuse("does not answer"),
            _ if self.outbox.waiting_bytes() > MAX_WAITING_BYTES => refuse("is too slow to read"),
            Calls::Waiting(waiting) => {
                let (caller, reply) = oneshot::channel();
                waiting.insert(request.conversation, caller);
                self.outbox.push(request);
                Ok(reply)
            }
        }
    }

    /// Sends an empty request to a responder that keeps no state, and ignores the reply.
    pub fn tell(&self, target: Target) {
        let conversation = self.conversations.fetch_add(1, Relaxed);
        (self.send(Message::empty(conversation, Kind::Begin(target)))).ok();
    }

    pub fn converse(self: Arc<Self>, target: Target) -> Box<dyn Transport> {
        Box::new(Conversation {
            link: self,
            target,
            number: 0,
            is_kept: false,
            is_calling: false,
        })
    }
}

struct Conversation {
    link: Arc<Link>,
    target: Target,
    number: u64,
    /// Whether the far node has kept a responder under `number`.
    is_kept: bool,
    /// Whether a call's future is waiting, or was dropped.
    is_calling: bool,
}

impl Conversation {
    fn end(&mut self) {
        self.is_calling = false;
        if let Calls::Waiting(waiting) = &mut *self.link.calls.lock() {
            waiting.remove(&self.number);
            self.link.outbox.push_end(self.number);
        }
    }

    async fn exchange(&mut self, request: Bytes) -> Result<Bytes> {
        if request.len() > MAX_MESSAGE_BYTES {
            let reason = format!("a request to another node is over {MAX_MESSAGE_BYTES} bytes");
            return Err(Error::Unavailable(reason));
        }
        // The last call was given up, and its reply must not be taken for this one's. If the
        // responder had state, the far node then refuses to continue.
        if self.is_calling {
            self.end();
            self.number = self.link.conversations.fetch_add(1, Relaxed);
        }
        let kind = if self.is_kept {
            Kind::Continue
        } else {
            self.number = self.link.conversations.fetch_add(1, Relaxed);
            Kind::Begin(self.target)
        };
        let reply = self.link.send(Message::new(self.number, kind, request))?;
        self.is_calling = true;
        let stopping = || Error::OutcomeUnknown("this node is stopping".to_owned());
        let Message { kind, body, .. } = reply.await.map_err(|_| stopping())??;
        self.is_calling = false;
        let reason = || {
            format!(
                "node {} {}",
                self.target.node,
                String::from_utf8_lossy(&body)
            )
        };
        match kind {
            Kind::Reply { is_kept } => {
                self.is_kept = is_kept;
                Ok(body)
            }
            Kind::Refused => Err(Error::Unavailable(reason())),
            _ => Err(Error::OutcomeUnknown(reason())),
        }
    }
}

impl Transport for Conversation {
    fn call(&mut self, request: Bytes) -> Reply<'_, Result<Bytes>> {
        Box::pin(self.exchange(request))
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        if self.is_calling || self.is_kept {
            self.end();
        }
    }
}
