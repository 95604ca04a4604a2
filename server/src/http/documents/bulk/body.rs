//! The body of a `_bulk` request, read into writes.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use taproom_store::{
    Action, CollectionId, Document, Durability, EditRequest, Error, MAX_ATOMIC_PARTS, Manifest,
    Part, Write, json, pace,
};

use super::line::{Intent, Line};
use crate::access::{Extent, Rights, User};
use crate::http::documents::patch::Work;
use crate::http::query::collection_named;
use crate::http::{ApiError, Request};

/// Bounds the memory that tracking each line takes, and the length of `errors`.
const MAX_LINES: usize = 100_000;
/// About what a line takes beside its text, as a queued write and as its result.
const BYTES_PER_LINE: usize = 256;

/// What a body takes while it is written, if its lines are short.
pub(super) fn memory(body_bytes: usize) -> usize {
    const SHORT_LINE_BYTES: usize = 32;
    body_bytes + (body_bytes / SHORT_LINE_BYTES).min(MAX_LINES) * BYTES_PER_LINE
}

/// The lines that are not blank, each with its number.
fn lines(body: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', body).chain([body.len()]);
    let lines = ends.map(move |end| body[std::mem::replace(&mut start, end + 1)..end].trim_ascii());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}

/// Where a write came from.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub line: usize,
    /// Whether it would replace a document whole.
    pub is_put: bool,
}

#[derive(Default)]
pub(super) struct Writes {
    pub parts: Vec<Part<ApiError>>,
    /// One for each part.
    pub origins: Vec<Origin>,
    /// The lines that ask for nothing that can be done.
    pub refused: Vec<(usize, ApiError)>,
}

/// What the request says for all its lines.
pub(super) struct Terms {
    caller: Arc<User>,
    bucket: String,
    manifest: Arc<Manifest>,
    /// For a line that names none.
    collection: CollectionId,
    durability: Durability,
    /// The patches of an atomic write are made in one go, so they share one limit.
    shared_work: Option<Arc<Mutex<Work>>>,
}

impl Terms {
    pub fn of(
        request: &Request,
        durability: Durability,
        is_atomic: bool,
    ) -> Result<Self, ApiError> {
        let bucket = request.bucket()?;
        Ok(Self {
            caller: request.caller().clone(),
            bucket: bucket.name().to_owned(),
            manifest: bucket.manifest(),
            collection: request.collection()?,
            durability,
            shared_work: is_atomic.then(Arc::default),
        })
    }

    pub fn read(&self, body: &Bytes) -> Result<Writes, ApiError> {
        let count = lines(body).take(MAX_LINES + 1).count();
        if self.shared_work.is_some() && count > MAX_ATOMIC_PARTS {
            let reason = format!("an atomic write may have at most {MAX_ATOMIC_PARTS} lines");
            return Err(ApiError::too_large(reason));
        }
        if count > MAX_LINES {
            let reason =
                format!("the body has over {MAX_LINES} lines; send it in several requests");
            return Err(ApiError::too_large(reason));
        }
        let (mut writes, mut scratch) = (Writes::default(), Vec::new());
        writes.parts.reserve_exact(count);
        writes.origins.reserve_exact(count);
        for (line, text) in lines(body) {
            pace::small_step();
            let fields = Line::read(text, &mut scratch).map_err(ApiError::bad_request);
            match fields.and_then(|fields| self.part(&fields, body)) {
                Ok(Some(part)) => {
                    let is_put =
                        matches!(&part, Part::Write(it) if matches!(it.action, Action::Put(_)));
                    writes.origins.push(Origin { line, is_put });
                    writes.parts.push(part);
                }
                Ok(None) => {}
                Err(error) => writes.refused.push((line, error)),
            }
        }
        Ok(writes)
    }

    fn part(&self, line: &Line<'_>, body: &Bytes) -> Result<Option<Part<ApiError>>, ApiError> {
        if line.is_export_frame {
            return Ok(None);
        }
        let name = line.name().map_err(ApiError::bad_request)?;
        let (intent, durability) = (line.intent(body)?, self.durability);
        let key = self.collection_for(line, &intent)?.key(name);
        let cas = line.cas().map_err(ApiError::bad_request)?;
        Ok(Some(match intent {
            Intent::Act(action) => Part::Write(Write {
                key,
                action,
                cas,
                durability,
            }),
            Intent::Patch(patch, expiry) => {
                let work = self.shared_work.clone().unwrap_or_default();
                let edit = move |document: Option<&Document>| {
                    patch.action(document, expiry, false, &mut work.lock())
                };
                let request = EditRequest {
                    key,
                    cas,
                    durability,
                    ..EditRequest::default()
                };
                Part::Edit(request, Arc::new(edit))
            }
        }))
    }

    fn collection_for(&self, line: &Line<'_>, intent: &Intent) -> Result<CollectionId, ApiError> {
        let named = line.collection.filter(|text| *text != b"null");
        let name = match (named, intent) {
            (None, Intent::Act(_)) => return Ok(self.collection),
            (None, Intent::Patch(..)) => (self.manifest.collection(self.collection))
                .ok_or_else(|| Error::UnknownCollection {
                    manifest_uid: self.manifest.uid(),
                })?
                .name
                .clone(),
            (Some(text), _) => {
                let not_text = || ApiError::bad_request("collection must be a string");
                collection_named(&json::string(text).ok_or_else(not_text)?)?
            }
        };
        // A patch that fails tells what the document holds.
        let rights = match intent {
            Intent::Act(_) => Rights::WRITE,
            Intent::Patch(..) => Rights::READ_WRITE,
        };
        (self.caller).check(rights, &self.bucket, Extent::Collection(&name))?;
        Ok(self.manifest.id_of(&name)?)
    }
}
