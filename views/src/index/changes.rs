//! Reading the change feed in batches that map functions can take.

use std::ops::Range;

use taproom_store::{Change, Meta};

use crate::Result;
use crate::feed::Feed;
use crate::keys::is_transaction_record;
use crate::pace::Pace;
use crate::script::{Batch, Document};

/// A batch ends at whichever of these it reaches first.
const BATCH_DOCUMENTS: usize = 1024;
const BATCH_BYTES: usize = 1 << 20;

/// One batch of changes, copied so that it pins none of the feed's buffers.
#[derive(Default)]
pub struct ChangeBatch {
    ids: String,
    /// The bodies and the attributes.
    bodies: Vec<u8>,
    documents: Vec<Copied>,
    /// Keys that get no rows, with the reason unless they were deleted.
    pub rowless: Vec<(Vec<u8>, Option<String>)>,
}

/// Where a document's parts are in its batch.
struct Copied {
    id: Range<usize>,
    body: Range<usize>,
    attributes: Range<usize>,
    meta: Meta,
}

impl ChangeBatch {
    /// Reads the next batch, and says whether there may be another.
    pub fn refill(&mut self, feed: &mut Feed, pace: &Pace) -> Result<bool> {
        self.clear();
        for count in 0..BATCH_DOCUMENTS {
            if count % 64 == 0 {
                pace.step()?;
            }
            let Some(change) = feed.next() else {
                return Ok(false);
            };
            self.add(change?);
            if self.body_bytes() >= BATCH_BYTES {
                break;
            }
        }
        Ok(true)
    }

    pub fn add(&mut self, change: Change) {
        match change {
            Change::Record(mut record) => {
                let key = std::mem::take(&mut record.key.name);
                self.add_document(&key, record.into_document());
            }
            Change::Damaged(damaged) => self.add_damaged(&damaged.key.name, &damaged.error),
        }
    }

    /// Adds a key whose document cannot be read.
    pub fn add_damaged(&mut self, key: &[u8], error: &taproom_store::Error) {
        self.rowless.push((key.to_vec(), Some(error.to_string())));
    }

    /// Adds what a key holds.
    pub fn add_document(&mut self, key: &[u8], document: Option<taproom_store::Document>) {
        let document = document.filter(|it| !is_transaction_record(key, &it.meta, &it.attributes));
        let reason = match (document, str::from_utf8(key)) {
            (Some(document), Ok(id)) => {
                let mut copy = |bytes: &[u8]| {
                    self.bodies.extend_from_slice(bytes);
                    self.bodies.len() - bytes.len()..self.bodies.len()
                };
                let copied = Copied {
                    id: self.ids.len()..self.ids.len() + id.len(),
                    body: copy(&document.body),
                    attributes: copy(&document.attributes),
                    meta: document.meta,
                };
                self.ids.push_str(id);
                return self.documents.push(copied);
            }
            (Some(_), Err(_)) => Some("the key is not UTF-8".to_owned()),
            (None, _) => None,
        };
        self.rowless.push((key.to_vec(), reason));
    }

    pub fn clear(&mut self) {
        self.ids.clear();
        self.bodies.clear();
        self.documents.clear();
        self.rowless.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.documents.is_empty() && self.rowless.is_empty()
    }

    /// How many of the changes are documents that a map function can take.
    pub fn documents(&self) -> usize {
        self.documents.len()
    }

    /// The id, metadata and body of one of those.
    pub fn document(&self, place: usize) -> (&str, Meta, &[u8]) {
        let Copied { id, body, meta, .. } = &self.documents[place];
        (&self.ids[id.clone()], *meta, &self.bodies[body.clone()])
    }

    pub fn body_bytes(&self) -> usize {
        self.bodies.len()
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch::new(self.documents.iter().map(|copied| Document {
            id: &self.ids[copied.id.clone()],
            body: &self.bodies[copied.body.clone()],
            attributes: &self.bodies[copied.attributes.clone()],
            is_json: copied.meta.is_json,
            seqno: copied.meta.seqno.0,
            revision: copied.meta.revision,
            cas: copied.meta.cas.0,
            expiry: copied.meta.expiry,
            flags: copied.meta.flags,
        }))
    }
}
