//! Both kinds of patch, as edits of the stored text: bytes that they do not touch stay as written.
//!
//! Other writes may have to wait for a patch, so the work that one may do is limited.

mod merge;
mod operations;
mod pointer;

use bytes::Bytes;
use hyper::StatusCode;
use taproom_store::{Action, Document, Error, Expiry, Put, PutMode, json};

use crate::http::ApiError;
use operations::PatchOperation;

/// The most text that one patch may scan and move.
const MAX_WORK_BYTES: usize = 512 << 20;
/// The most members of an object that a patch merges or tests, each of which takes a table entry.
const MAX_MEMBERS: usize = 100_000;

pub(super) enum Patch {
    /// RFC 7396.
    Merge(Bytes),
    /// RFC 6902.
    Operations(Vec<PatchOperation>),
}

impl Patch {
    /// Tells the kind from the request's media type, in lower case.
    pub(super) fn read(media_type: &str, text: &Bytes) -> Result<Self, ApiError> {
        json::validate(text)
            .map_err(|error| ApiError::bad_request(format!("the patch is not JSON: {error}")))?;
        let text = text.slice_ref(text.trim_ascii());
        if media_type == "application/json-patch+json" {
            return Self::operations(&text);
        }
        // As a merge patch, it would replace the whole document.
        if text.starts_with(b"[") && media_type != "application/merge-patch+json" {
            return Err(ApiError::bad_request(
                "an array is a JSON Patch; send it with Content-Type: application/json-patch+json",
            ));
        }
        Ok(Self::Merge(text))
    }

    /// Takes valid JSON.
    pub(super) fn operations(text: &Bytes) -> Result<Self, ApiError> {
        operations::read(text).map(Self::Operations)
    }

    /// Replaces the document by its patched text. It keeps its expiry unless it is given one.
    pub(super) fn action(
        &self,
        document: Option<&Document>,
        expiry: Option<Expiry>,
        keeps_expiry: bool,
        work: &mut Work,
    ) -> Result<Action, ApiError> {
        let Document { meta, body, .. } = document.ok_or(Error::NotFound)?;
        if !meta.is_json {
            return Err(failed(
                "the document is not JSON, so it cannot be patched; PUT a new one",
            ));
        }
        let body = match self {
            Self::Merge(patch) => merge::apply(body, patch, work)?,
            Self::Operations(operations) => operations::apply(body, operations, work)?,
        };
        Ok(Action::Put(Put {
            body: body.into(),
            attributes: None,
            flags: meta.flags,
            expiry: expiry.unwrap_or_default(),
            keep_expiry: keeps_expiry || expiry.is_none(),
            mode: PutMode::Replace,
            require_json: true,
        }))
    }
}

/// A well-formed patch does not fit the document as it is now.
fn failed(reason: impl std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::CONFLICT, "patch_failed", reason)
}

#[derive(Default)]
pub(super) struct Work {
    spent_bytes: usize,
}

impl Work {
    fn spend(&mut self, bytes: usize) -> Result<(), ApiError> {
        self.spent_bytes += bytes;
        if self.spent_bytes > MAX_WORK_BYTES {
            return Err(ApiError::too_large(format!(
                "the patch would scan over {} MiB of this document; send smaller patches, or PUT it",
                MAX_WORK_BYTES >> 20
            )));
        }
        Ok(())
    }
}

fn check_members(object: &[u8]) -> Result<(), ApiError> {
    if json::members(object).nth(MAX_MEMBERS).is_some() {
        let reason = format!("a patch merges or tests objects of at most {MAX_MEMBERS} members");
        return Err(ApiError::too_large(reason));
    }
    Ok(())
}
