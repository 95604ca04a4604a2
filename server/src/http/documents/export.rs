//! `/B/_export`: a snapshot of a bucket as JSON lines, from which it can be restored exactly.
//!
//! The first line holds the settings, collections, guardrails, design documents and indexes. Then
//! comes a `_bulk` line for each document, and for each tombstone that has attributes, since a
//! transaction may be staged in one. The last line is their count. An export without a count is
//! incomplete.
//!
//! With `since` it is incremental: it has only what changed after an earlier export, deletions too.

use hyper::header::HeaderValue;
use serde_json::{Map, Value, json};
use taproom_store::{Bookmark, Change, Error, Record, Settings, Tail};

use super::export_slots::Slot;
use super::{TURN_RECORDS, changes, row};
use crate::http::output::CHUNK_BYTES;
use crate::http::{ApiError, Reply, Request, buckets, collections, insight};

const JSON_LINES: HeaderValue = HeaderValue::from_static("application/x-ndjson");
/// The member that marks an export's first line. Its value is the version of the format.
pub(super) const MARKER: &str = "taproom_export";

pub(super) async fn snapshot(request: Request) -> Result<Reply, ApiError> {
    let bucket = request.bucket()?;
    let slot = Slot::take(request.caller().name(), bucket.uuid());
    let slot = tokio::time::timeout(request.session.deadline(), slot).await;
    let slot = slot.map_err(|_| ApiError::unavailable(Slot::limits()))?;
    let named = request.query().collection()?;
    let collection = named.map(|_| request.collection()).transpose()?;
    let since = request.query().get("since");
    let after = since.as_deref().map(changes::bookmark).transpose()?;
    let changes = bucket.tail(collection, after.as_ref()).await??;
    let settings = Settings {
        manifest: changes.manifest().clone(),
        ..Settings::clone(&bucket.settings())
    };
    let header = header(&request, &settings, since.as_deref(), &changes.end());
    let mut export = Export {
        changes,
        is_incremental: since.is_some(),
        now_s: bucket.clock().now_s(),
        count: 0,
        damage: None,
    };
    let scans = bucket.scans().clone();
    let lines = Reply::streamed(request.link().clone(), JSON_LINES, |mut out| async move {
        let _slot = slot;
        write_line(&mut out.buffer, &header);
        loop {
            let has_more;
            (has_more, export, out) = scans
                .run(|| (export.fill(&mut out.buffer), export, out))
                .await?;
            if !has_more? {
                return Ok(out);
            }
            out.flush_if_full().await;
        }
    });
    lines.await
}

fn header(request: &Request, settings: &Settings, since: Option<&str>, end: &Bookmark) -> Value {
    let designs = settings.design_documents.iter();
    let designs: Map<_, _> = designs
        .map(|(name, design)| (name.clone(), json!(design.body)))
        .collect();
    let mut header = Map::new();
    // A reader that knows only version 1 would mix the collections up.
    let has_collections = settings.manifest.uid() > 0;
    let version = match since {
        // One that knows only version 2 would take this for a whole bucket.
        Some(_) => 3,
        None if has_collections => 2,
        None => 1,
    };
    header.insert(MARKER.into(), json!(version));
    header.insert("bucket".into(), json!(settings.name));
    // So that a restore does not take the other collections for empty.
    if let Ok(Some(collection)) = request.query().collection() {
        header.insert("collection".into(), collection.as_str().into());
    }
    header.extend(since.map(|since| ("since".into(), since.into())));
    header.insert("cursor".into(), end.to_string().into());
    header.insert("settings".into(), buckets::as_form(settings).into());
    if has_collections {
        let scopes = collections::described(request, settings)["scopes"].take();
        header.insert("scopes".into(), scopes);
    }
    let mut guardrails = settings.guardrails.clone();
    // The URL is a secret, which `_guardrails` hides from other users too.
    guardrails
        .webhook
        .take_if(|_| !request.caller().is_administrator());
    header.extend(insight::exported(&guardrails));
    header.insert("design_docs".into(), designs.into());
    let indexes = settings.indexes.iter().filter_map(|index| {
        let collection = &settings.manifest.collection(index.collection)?.name;
        Some(json!({
            "collection": collection,
            "name": index.name,
            "keys": index.keys,
            "condition": index.condition,
            "deferred": index.is_deferred,
        }))
    });
    if let indexes @ [_, ..] = &indexes.collect::<Vec<_>>()[..] {
        header.insert("indexes".into(), indexes.into());
    }
    header.into()
}

fn write_line(out: &mut Vec<u8>, line: &Value) {
    out.extend_from_slice(line.to_string().as_bytes());
    out.push(b'\n');
}

struct Export {
    changes: Tail,
    is_incremental: bool,
    now_s: u32,
    count: u64,
    damage: Option<Error>,
}

impl Export {
    /// Appends lines until there is a chunk, and says whether more are to come. Blocks.
    fn fill(&mut self, out: &mut Vec<u8>) -> Result<bool, Error> {
        for _ in 0..TURN_RECORDS {
            if out.len() >= CHUNK_BYTES {
                break;
            }
            let Some(change) = self.changes.next().transpose()? else {
                write_line(out, &self.last_line());
                return Ok(false);
            };
            match change {
                Change::Record(record) => self.write(out, &record),
                // Going on saves every other document of a damaged bucket.
                Change::Damaged(damaged) => self.damage = Some(damaged.error),
            }
        }
        Ok(true)
    }

    fn write(&mut self, out: &mut Vec<u8>, record: &Record) {
        let is_gone = !record.version().is_retrievable() || record.meta.has_expired(|| self.now_s);
        let collection = self.changes.manifest().collection(record.key.collection);
        let Some(collection) = collection.filter(|_| self.is_incremental || !is_gone) else {
            return;
        };
        self.count += 1;
        row::open(out, &record.key.name);
        if !collection.name.is_default() {
            row::collection(out, &collection.name);
        }
        if !is_gone && !record.attributes.is_empty() {
            out.extend_from_slice(br#","xattrs":"#);
            row::on_one_line(out, &record.attributes);
        } else if !is_gone && self.is_incremental {
            // Otherwise the document would keep those that an earlier backup gave it.
            out.extend_from_slice(br#","xattrs":{}"#);
        }
        if is_gone || record.meta.is_tombstone() {
            out.extend_from_slice(br#","deleted":true}"#);
        } else {
            close_document(out, record);
        }
        out.push(b'\n');
    }

    fn last_line(&self) -> Value {
        match &self.damage {
            None => json!({"count": self.count}),
            Some(error) => {
                json!({"error": "damaged", "reason": format!("documents are missing: {error}")})
            }
        }
    }
}

fn close_document(out: &mut Vec<u8>, Record { meta, body, .. }: &Record) {
    out.reserve(body.len().div_ceil(3) * 4);
    let fits_a_line = memchr::memchr2(b'\n', b'\r', body).is_none();
    let is_bare = body.trim_ascii().len() == body.len();
    row::number(out, "flags", meta.flags);
    row::number(out, "expires", meta.expiry);
    row::close_with_body(out, body, meta.is_json && fits_a_line && is_bare);
}
