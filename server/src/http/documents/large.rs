//! Sending documents that may be large, in bounded memory.
//!
//! A request holds a large document only while it holds a lease of that size. If it must wait for
//! the lease, it lets go of the document and reads it again afterwards, so a queue costs nothing.

use std::sync::Arc;
use std::time::Duration;

use taproom_store::{Bucket, Document, Error, Lookup};

use super::row;
use crate::http::output::CHUNK_BYTES;
use crate::http::{ApiError, Output, Session};
use crate::insight::Stage;
use crate::net::{FREE_BYTES, Lease};

/// Finishes a look-up, from the disk if need be.
pub(super) async fn finish(
    session: &Session,
    lookup: Lookup<Document>,
) -> Result<Option<Document>, Error> {
    match lookup {
        Lookup::Resident(document) => Ok(Some(document)),
        Lookup::Absent => Ok(None),
        Lookup::OnDisk(fetch) => {
            let fetched = fetch.run().await;
            session.mark(Stage::Disk);
            fetched
        }
    }
}

/// Pairs a document that has just been read, or a later version of it, with a lease of its size.
pub(super) async fn lease(
    session: &Session,
    bucket: &Arc<Bucket>,
    key: &[u8],
    document: Option<Document>,
    patience: Duration,
) -> Result<Option<(Document, Lease)>, ApiError> {
    let Some(document) = document else {
        return Ok(None);
    };
    let mut leased_bytes = document.body.len();
    if let Some(lease) = session.link.try_reserve(leased_bytes) {
        return Ok(Some((document, lease)));
    }
    let first = document.meta;
    drop(document);
    loop {
        let lease = session.reserve_within(leased_bytes, patience).await?;
        let (bucket, key) = (bucket.clone(), key.to_vec());
        match tokio::task::spawn_blocking(move || bucket.read_again(&key, first)).await?? {
            Some(grown) if grown.body.len() > leased_bytes => leased_bytes = grown.body.len(),
            document => return Ok(document.map(|document| (document, lease))),
        }
    }
}

/// Closes a row with a document of any size, which is sent from where it lies.
pub(super) async fn close_row(out: &mut Output, Document { meta, body }: Document, lease: Lease) {
    if body.len() <= FREE_BYTES {
        return row::close(&mut out.buffer, &meta, &body);
    }
    row::version(&mut out.buffer, &meta);
    if meta.is_json {
        out.buffer.extend_from_slice(row::DOC);
        out.send_leased(lease.attach(body)).await;
    } else {
        out.buffer.extend_from_slice(row::BASE64);
        out.buffer.push(b'"');
        for part in body.chunks(CHUNK_BYTES / 4 * 3) {
            row::base64(&mut out.buffer, part);
            out.flush_under_lease().await;
        }
        out.buffer.push(b'"');
    }
    out.buffer.push(b'}');
}
