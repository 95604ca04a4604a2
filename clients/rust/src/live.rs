//! A view query whose reply comes again whenever it changes.

use std::num::NonZeroUsize;

use bytes::Bytes;
use hyper::body::Incoming;
use serde::Deserialize;
use sse_core::{SseDecoder, SseEvent};

use crate::client::Call;
use crate::reconnect::Reconnect;
use crate::{Bucket, Client, Error, Query, Result, Row};

/// Well over the server's limit for one live reply.
const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(64 << 20).unwrap();

/// The replies of a live view.
#[derive(Debug)]
#[must_use = "a live view does nothing until its replies are read"]
pub struct LiveView {
    client: Client,
    call: Call,
    events: Option<Events>,
    reconnect: Reconnect,
    /// A new connection starts with the whole reply, which may be this again.
    last_reply: String,
}

impl Bucket {
    /// Follows a query's whole reply, which is not paged and may have at most 4 MiB.
    pub fn follow_query(&self, design: &str, view: &str, query: &Query) -> LiveView {
        // A paged reply would end with its first page, and look whole.
        let call = query.clone().unpaged().call(&self.view_path(design, view));
        LiveView::new(self.client.clone(), call)
    }
}

impl LiveView {
    fn new(client: Client, call: Call) -> Self {
        let heartbeat_ms = client.longest_silence().as_millis();
        Self {
            client,
            call: call.parameter(&format!("feed=eventsource&heartbeat={heartbeat_ms}")),
            events: None,
            reconnect: Reconnect::default(),
            last_reply: String::new(),
        }
    }

    /// All the query's rows: at once the first time, and then when the reply has changed. After
    /// the first reply it outlasts any loss of the connection. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Vec<Row>> {
        #[derive(Deserialize)]
        struct Reply {
            rows: Vec<Row>,
        }
        loop {
            match self.next_reply().await {
                Ok(reply) => {
                    self.reconnect.note_answer();
                    self.call.is_following = true;
                    if reply != self.last_reply {
                        self.last_reply = reply;
                        return Ok(serde_json::from_str::<Reply>(&self.last_reply)?.rows);
                    }
                }
                Err(error) => {
                    self.events = None;
                    self.reconnect.pause_after(error).await?;
                }
            }
        }
    }

    async fn next_reply(&mut self) -> Result<String> {
        let events = match &mut self.events {
            Some(events) => events,
            closed => closed.insert(Events {
                body: self.client.open(&self.call).await?.into_body(),
                decoder: SseDecoder::with_limit(MAX_EVENT_BYTES),
                unread: Bytes::new(),
            }),
        };
        events.next(&self.client).await
    }
}

/// One connection's server-sent events.
#[derive(Debug)]
struct Events {
    body: Incoming,
    decoder: SseDecoder,
    unread: Bytes,
}

impl Events {
    async fn next(&mut self, client: &Client) -> Result<String> {
        loop {
            match self.decoder.next(&mut self.unread) {
                Some(Ok(SseEvent::Message(message))) if message.event == "error" => {
                    return Err(Error::from_event(&message.data));
                }
                Some(Ok(SseEvent::Message(message))) => return Ok(message.data),
                Some(Ok(SseEvent::Retry(_))) => {}
                Some(Err(error)) => return Err(Error::Server(error.to_string())),
                None => {
                    let ended = || Error::Unavailable("the server ended the stream".into());
                    self.unread = client.chunk(&mut self.body).await?.ok_or_else(ended)?;
                }
            }
        }
    }
}
