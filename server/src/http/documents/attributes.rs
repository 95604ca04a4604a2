//! `/B/_xattrs/KEY`: a document's extended attributes, as one JSON object.

use hyper::header::ETAG;
use taproom_store::{Action, Cas, Document, Error, MAX_DOCUMENT_BYTES};

use super::condition::{Condition, etag};
use super::single::{acknowledge, edit_request, key};
use super::{durability, large};
use crate::http::{ApiError, JSON, Reply, Request};

pub(super) async fn get(request: Request) -> Result<Reply, ApiError> {
    request.query().allow_only(&["collection"])?;
    let (session, bucket, key) = (&request.session, request.bucket()?, key(&request)?);
    let document = bucket.get(key.borrowed()).await?;
    let leased = large::lease(
        session,
        bucket,
        key.borrowed(),
        document,
        session.deadline(),
    )
    .await?;
    let (document, lease) = leased.ok_or(Error::NotFound)?;
    let attributes = Some(document.attributes).filter(|attributes| !attributes.is_empty());
    let reply = Reply::bytes(JSON, attributes.unwrap_or("{}".into())).with_lease(lease);
    Ok(match document.meta.cas {
        Cas::LOCKED => reply,
        cas => reply.with_header(ETAG, etag(cas)),
    })
}

/// Replaces them all. The body, the flags and the expiry stay.
pub(super) async fn put(mut request: Request) -> Result<Reply, ApiError> {
    request.collection()?;
    let durability = durability(request.query().allow_only(&["durability", "collection"])?)?;
    let condition = Condition::on_existing(&request)?;
    let attributes = request.text_up_to(MAX_DOCUMENT_BYTES).await?;
    if attributes.is_empty() {
        return Err(ApiError::bad_request(
            "send the attributes as a JSON object; {} removes them",
        ));
    }
    let edit = move |document: Option<&Document>| {
        let document = document.ok_or(Error::NotFound)?;
        let action = Action::new_attributes(document, attributes.clone().into());
        Ok::<_, Error>((action, ()))
    };
    let terms = edit_request(&request, &condition, durability).await?;
    let (written, ()) = request.bucket()?.edit(terms, edit).await?;
    Ok(acknowledge(&request, &written))
}
