//! Querying a view.

use std::sync::Arc;

use bytes::Bytes;
use hyper::header::{AGE, CACHE_CONTROL, ETAG, HeaderName, HeaderValue, IF_NONE_MATCH};
use hyper::{Method, StatusCode};
use taproom_views::{CacheStatus, MAX_QUERY_BYTES, QueryRequest, Stream};

use super::live;
use crate::http::events::FeedKind;
use crate::http::ignored::X_WARNING;
use crate::http::{ApiError, JSON, Output, Reply, Request, Session};
use crate::insight::Stage;

const X_CACHE: HeaderName = HeaderName::from_static("x-cache");

pub async fn answer(mut request: Request) -> Result<Reply, ApiError> {
    let mut body = None;
    if request.method() == Method::POST {
        body = Some(Box::pin(read_body(&mut request)).await?);
    }
    let (design, view) = (request.param("design"), request.param("view"));
    let query = QueryRequest {
        design: &design,
        view: &view,
        params: request.query().raw(),
        body: body.as_ref(),
        refreshes_cache: request.header(CACHE_CONTROL).is_some_and(says_no_cache),
    };
    // The first test spares other queries the decoding of their parameters.
    if query.params.contains("feed=") && is_live(&request)? {
        let replies = Box::pin(request.hosted()?.views.subscribe(query)).await?;
        let warning = replies.warning();
        let reply = Box::pin(live::stream(request, replies)).await?;
        return Ok(warning
            .into_iter()
            .fold(reply, |reply, it| reply.with_header(X_WARNING, it)));
    }
    let answer = request.hosted()?.views.query(query).await?;
    if answer.waited {
        request.mark(Stage::Index);
    }

    let etag = answer.cache.as_ref().and_then(|cache| cache.etag.as_ref());
    let mut reply = match answer.rest {
        Some(rest) => {
            let produce = |out| stream(Arc::clone(&request.session), out, answer.body, rest);
            Box::pin(Reply::streamed(request.link().clone(), JSON, produce)).await?
        }
        None if etag.is_some_and(|etag| client_has(&request, etag)) => {
            Reply::empty(StatusCode::NOT_MODIFIED)
        }
        None => Reply::bytes(JSON, answer.body),
    };
    if let Some(warning) = answer.warning {
        reply = reply.with_header(X_WARNING, warning);
    }
    Ok(answer.cache.into_iter().fold(reply, with_cache_headers))
}

pub async fn purge_cache(request: Request) -> Result<Reply, ApiError> {
    let [design, view] = ["design", "view"].map(|name| request.param(name));
    let [design, view] = [&*design, &*view].map(|name| Some(name).filter(|it| !it.is_empty()));
    request.hosted()?.views.purge_cache(design, view).await?;
    Ok(Reply::json(&serde_json::json!({"ok": true})))
}

fn is_live(request: &Request) -> Result<bool, ApiError> {
    match FeedKind::of(request.query()) {
        Ok(FeedKind::Normal) => Ok(false),
        Ok(FeedKind::EventSource) => Ok(true),
        _ => Err(ApiError::bad_request("a view takes only feed=eventsource")),
    }
}

fn says_no_cache(directives: &str) -> bool {
    (directives.split(',')).any(|directive| directive.trim().eq_ignore_ascii_case("no-cache"))
}

async fn read_body(request: &mut Request) -> Result<Bytes, ApiError> {
    request.hosted()?;
    if !request.is_sent_as("application/json") {
        return Err(ApiError::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "bad_content_type",
            "send a query's body with Content-Type: application/json",
        ));
    }
    request.text_up_to(MAX_QUERY_BYTES).await
}

async fn stream(
    session: Arc<Session>,
    mut out: Output,
    first: Bytes,
    mut rest: Stream,
) -> Result<Output, ApiError> {
    out.buffer = first.into();
    loop {
        out.flush_if_full().await;
        let lease = match rest.large_piece_bytes() {
            Some(bytes) => Some(
                session
                    .reserve_within(bytes, out.patience(&session))
                    .await?,
            ),
            None => None,
        };
        match (rest.next().await?, lease) {
            (Some(piece), Some(lease)) => out.send_leased(lease.attach(piece)).await,
            (Some(piece), None) => out.buffer.extend_from_slice(&piece),
            (None, _) => return Ok(out),
        }
    }
}

fn client_has(request: &Request, etag: &[u8]) -> bool {
    let is_ours = |tag: &str| tag.trim().trim_start_matches("W/").as_bytes() == etag;
    request.method() != Method::POST
        && (request.header(IF_NONE_MATCH)).is_some_and(|tags| tags.split(',').any(is_ours))
}

fn with_cache_headers(reply: Reply, cache: CacheStatus) -> Reply {
    let status = HeaderValue::from_static(if cache.is_hit { "hit" } else { "miss" });
    let reply = reply
        .with_header(X_CACHE, status)
        .with_header(AGE, cache.age_s);
    match cache.etag.map(HeaderValue::from_maybe_shared) {
        Some(Ok(etag)) => reply.with_header(ETAG, etag),
        _ => reply,
    }
}
