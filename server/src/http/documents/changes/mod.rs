//! `/B/_changes`: what was written after a cursor, at once or as it happens.
//!
//! Each reader reads the log by itself, as fast as its client takes the rows. Nothing is queued for
//! it, so no writer can come to wait for it.

mod rows;

use std::sync::Arc;
use std::time::Duration;

use hyper::header::CACHE_CONTROL;
use taproom_store::{Bookmark, Bucket, CollectionId, Error, Watcher};
use tokio::time::Instant;

use crate::http::events::{self, FeedKind, Listener, Wait};
use crate::http::{ApiError, JSON, Output, Reply, Request};
use crate::net::FREE_BYTES;
use rows::{Rows, Selection, write_id};

const PARAMETERS: [&str; 9] = [
    "since",
    "limit",
    "include_docs",
    "prefix",
    "type",
    "collection",
    "feed",
    "timeout",
    "heartbeat",
];
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// How far apart a waiting reader's turns come while writes do not pause.
const LONGEST_GAP: Duration = Duration::from_millis(4);

pub(super) async fn read(request: Request) -> Result<Reply, ApiError> {
    let (bucket, query) = (request.bucket()?.clone(), request.query());
    let kind = FeedKind::of(query.allow_only(&PARAMETERS)?)?;
    let is_event_stream = kind == FeedKind::EventSource;
    let patience = match kind {
        FeedKind::LongPoll => events::duration(query, "timeout")?.unwrap_or(DEFAULT_TIMEOUT),
        _ => Duration::ZERO,
    };
    let resumed = (request.header("last-event-id")).filter(|id| is_event_stream && !id.is_empty());
    let reader = Reader {
        watcher: bucket.watch(LONGEST_GAP),
        place: match resumed.or(query.get("since").as_deref()) {
            None | Some("0") => None,
            Some("now") => Some(bucket.bookmark().await?),
            Some(text) => Some(bookmark(text)?),
        },
        collection: ((!query.names_every_collection()).then(|| request.collection()))
            .transpose()?,
        selection: Selection::of(query, &bucket.settings().type_field, is_event_stream)?.into(),
        sent: 0,
        limit: query.number("limit")?.unwrap_or(u64::MAX),
        bucket,
    };
    let listener = Listener::new(request)?;
    if is_event_stream {
        let produce = |listener, mut out| async move {
            let outcome = reader.send_events(&listener, &mut out).await;
            events::finish(out, outcome)
        };
        return listener.stream(produce).await;
    }
    let link = listener.session.link.clone();
    let reply = Reply::streamed(link, JSON, |out| reader.send_page(listener, out, patience));
    Ok(reply.await?.with_header(CACHE_CONTROL, "no-store"))
}

/// Reads a cursor that a client has sent back.
pub(super) fn bookmark(text: &str) -> Result<Bookmark, ApiError> {
    (text.parse()).map_err(|error| ApiError::bad_request(format!("since: {error}")))
}

struct Reader {
    bucket: Arc<Bucket>,
    watcher: Watcher,
    /// `None` is all of them.
    collection: Option<CollectionId>,
    selection: Arc<Selection>,
    /// `None` is the start.
    place: Option<Bookmark>,
    sent: u64,
    limit: u64,
}

impl Reader {
    /// Waits up to `patience` for a first row.
    async fn send_page(
        mut self,
        listener: Listener,
        mut out: Output,
        patience: Duration,
    ) -> Result<Output, ApiError> {
        let deadline = Instant::now() + patience;
        out.buffer.extend_from_slice(br#"{"rows":["#);
        loop {
            let (next, has_more) = self.catch_up(&listener, &mut out).await?;
            let left = deadline.saturating_duration_since(Instant::now());
            let is_waiting = self.sent == 0 && !has_more && !left.is_zero();
            if is_waiting
                && let Wait::Done(()) = listener.wait(left, self.watcher.next_turn()).await
            {
                continue;
            }
            let more = if has_more { r#","more":true"# } else { "" };
            (out.buffer).extend(format!(r#"],"next":"{next}"{more}}}"#).bytes());
            return Ok(out);
        }
    }

    async fn send_events(mut self, listener: &Listener, out: &mut Output) -> Result<(), ApiError> {
        let mut heartbeat_at = Instant::now();
        loop {
            let sent_before = self.sent;
            let (next, _) = self.catch_up(listener, out).await?;
            let is_quiet = self.sent == sent_before;
            if !is_quiet || Instant::now() >= heartbeat_at {
                if is_quiet {
                    // A client whose filter has let nothing through must move on too.
                    write_id(&mut out.buffer, &next);
                    events::write_heartbeat(out);
                }
                out.flush().await;
                heartbeat_at = Instant::now() + listener.heartbeat;
            }
            let left = heartbeat_at.saturating_duration_since(Instant::now());
            if self.sent >= self.limit
                || matches!(
                    listener.wait(left, self.watcher.next_turn()).await,
                    Wait::Dismissed
                )
            {
                return Ok(());
            }
        }
    }

    /// Appends the rows of one snapshot. Gives the place after them, and whether the limit has cut
    /// them short.
    async fn catch_up(
        &mut self,
        listener: &Listener,
        out: &mut Output,
    ) -> Result<(Bookmark, bool), ApiError> {
        if self.bucket.is_closed() {
            return Err(Error::NoBucket(self.bucket.name().to_owned()).into());
        }
        let mut rows = Box::new(Rows {
            tail: self
                .bucket
                .tail(self.collection, self.place.as_ref())
                .await??,
            selection: self.selection.clone(),
            now_s: self.bucket.clock().now_s(),
            sent: self.sent,
            limit: self.limit,
        });
        if let Some(collection) = self.collection {
            self.bucket.settings().check_collection(collection)?;
        }
        // Three bodies are held at once: a record, the next one read ahead, and the row.
        let large_bytes = Some(rows.tail.largest_body_bytes()).filter(|it| *it > FREE_BYTES);
        let (session, bytes) = (&listener.session, 3 * large_bytes.unwrap_or(0));
        let _lease = session.reserve_within(bytes, out.patience(session)).await?;
        while !rows.is_done() {
            let mut buffer = std::mem::take(&mut out.buffer);
            let filled;
            let fill = move || (rows.fill(&mut buffer), rows, buffer);
            (filled, rows, out.buffer) = self.bucket.scans().run(fill).await?;
            filled?;
            match large_bytes {
                Some(_) if out.is_full() => out.flush_under_lease().await,
                _ => out.flush_if_full().await,
            }
        }
        self.sent = rows.sent;
        let next = self.place.insert(rows.tail.bookmark().clone());
        Ok((next.clone(), !rows.tail.is_finished()))
    }
}
