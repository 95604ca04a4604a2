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
use taproom_store::{Action, Bucket, Document, KeyRef, Write, json};
use taproom_views::is_transaction_record;

use crate::insight::now;

/// How long after an attempt's timeout the SDKs' cleaners still leave it alone.
const MARGIN: Duration = Duration::from_millis(1500);
/// A larger record is left to the cleaners, since it would be read on the async runtime.
const MAX_RECORD_BYTES: usize = 64 << 10;

/// Whether `document` is a transaction's record that has an abandoned attempt.
pub fn has_abandoned(key: KeyRef<'_>, document: &Document) -> bool {
    pruned_attributes(key, document).is_some()
}

/// The document as it is once its abandoned attempts are removed. If it cannot be written, or has
/// changed meanwhile, it is given as it was, and the next look-up tries again.
pub async fn remove_abandoned(bucket: &Bucket, key: KeyRef<'_>, document: Document) -> Document {
    let Some(attributes) = pruned_attributes(key, &document) else {
        return document;
    };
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

/// `None` if there is nothing to remove.
fn pruned_attributes(key: KeyRef<'_>, document: &Document) -> Option<Bytes> {
    let attributes = &document.attributes;
    if !is_transaction_record(key.name, &document.meta, attributes)
        || document.meta.is_tombstone()
        || document.value_bytes() > MAX_RECORD_BYTES
    {
        return None;
    }
    let (attempts, now) = (json::member(attributes, "attempts")?, now());
    let is_abandoned = |attempt| abandoned_after(attempt).is_some_and(|time| time < now);
    json::members(attempts).find(|(_, attempt)| is_abandoned(attempt))?;
    let kept: Vec<_> = json::members(attempts)
        .filter(|(_, attempt)| !is_abandoned(attempt))
        .map(|(id, attempt)| [b"\"", id, b"\":", attempt].concat())
        .collect();
    let span = json::span(attributes, attempts);
    let (before, after) = (&attributes[..=span.start], &attributes[span.end - 1..]);
    Some([before, &kept.join(&b','), after].concat().into())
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
