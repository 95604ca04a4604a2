//! Frees the documents of a transaction whose client died before it decided to commit.
//!
//! A transaction's record lists its attempts. While one is `PENDING`, the SDKs that are built on
//! the C++ client keep off its documents, however old it is, until some client's cleaner removes
//! it. But a transaction that waits for that holds up its own client's cleaner, and so expires.
//!
//! So a look-up of a record first removes such attempts, by the cleaners' own rule. That is all
//! that a cleaner would do, since no staged change counts unless its attempt is `COMMITTED`. A
//! client that was only slow can no longer commit.

use std::time::Duration;

use bytes::Bytes;
use taproom_store::json::edit::{Edit, Walk};
use taproom_store::{Action, Bucket, Document, KeyRef, Write, json};
use taproom_views::is_transaction_record;

use crate::insight::now;

/// How long after an attempt's timeout the SDKs' cleaners still leave it alone.
const MARGIN: Duration = Duration::from_millis(1500);
/// A larger record is left to the cleaners, since it would be read on the async runtime.
const MAX_RECORD_BYTES: usize = 64 << 10;

/// Whether `document` is a transaction's record that has an abandoned attempt.
pub fn has_abandoned(key: KeyRef<'_>, document: &Document) -> bool {
    removals(key, document).is_some()
}

/// The document as it is once its abandoned attempts are removed. If it cannot be written, or has
/// changed meanwhile, it is given as it was, and the next look-up tries again.
pub async fn remove_abandoned(bucket: &Bucket, key: KeyRef<'_>, document: Document) -> Document {
    let Some(removals) = removals(key, &document) else {
        return document;
    };
    let attributes = Bytes::from(removals.apply(&document.attributes));
    let action = Action::new_attributes(&document, attributes.clone().into());
    let write = Write {
        cas: Some(document.meta.cas),
        ..Write::new(key.to_key(), action)
    };
    match bucket.write(write).await {
        Ok(written) => Document {
            meta: written.meta,
            attributes,
            ..document
        },
        Err(_) => document,
    }
}

/// An edit of the attributes. `None` if there is nothing to remove.
fn removals(key: KeyRef<'_>, document: &Document) -> Option<Edit> {
    let attributes = &document.attributes;
    if !is_transaction_record(key.name, &document.meta, attributes)
        || document.meta.is_tombstone()
        || document.value_bytes() > MAX_RECORD_BYTES
    {
        return None;
    }
    let listed = json::member(attributes, "attempts").filter(|it| it.starts_with(b"{"))?;
    let mut attempts = Walk::new(attributes, json::span(attributes, listed).start);
    let (mut removals, now) = (None::<Edit>, now());
    while let Some(attempt) = attempts.next() {
        let start = attempt.value_start;
        let text = &attributes[start..json::value_end(attributes, start)];
        if abandoned_after(text).is_some_and(|time| time < now) {
            removals.get_or_insert_default().join(attempts.remove());
        }
    }
    removals
}

/// The time since the Unix epoch after which an attempt may be removed. `None` if it has been
/// decided, or if its `fc` says that only a newer SDK may clean it up.
fn abandoned_after(attempt: &[u8]) -> Option<Duration> {
    let [state, began, timeout_ms, requirements] = json::pick(attempt, ["st", "tst", "exp", "fc"]);
    if json::string(state?)? != "PENDING" || requirements.is_some() {
        return None;
    }
    // It is a CAS with its bytes reversed, and a CAS is the clock's nanoseconds.
    let began = u64::from_str_radix(json::string(began?)?.strip_prefix("0x")?, 16).ok()?;
    let timeout_ms = serde_json::from_slice(timeout_ms?).ok()?;
    Some(Duration::from_nanos(began.swap_bytes()) + Duration::from_millis(timeout_ms) + MARGIN)
}
