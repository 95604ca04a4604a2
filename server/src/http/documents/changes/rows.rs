//! The rows of one snapshot of the change feed.

use std::io::Write;
use std::sync::Arc;

use taproom_store::{Bookmark, Change, Error, Kind, Record, Tail, json};

use crate::http::documents::{TURN_RECORDS, row};
use crate::http::output::CHUNK_BYTES;
use crate::http::{ApiError, Query};

/// Which rows a client wants, and what in them.
pub(super) struct Selection {
    prefix: Vec<u8>,
    /// The type field, and the value that it must have.
    kind: Option<(String, String)>,
    includes_docs: bool,
    names_collections: bool,
    is_event_stream: bool,
}

impl Selection {
    pub fn of(query: Query, type_field: &str, is_event_stream: bool) -> Result<Self, ApiError> {
        Ok(Self {
            prefix: query.bytes("prefix").unwrap_or_default(),
            kind: (query.get("type")).map(|kind| (type_field.to_owned(), kind.into_owned())),
            includes_docs: query.flag("include_docs")?,
            names_collections: query.names_every_collection(),
            is_event_stream,
        })
    }

    /// A deletion has no type, so it is always shown. So is a damaged record.
    fn admits(&self, change: &Change, now_s: u32) -> bool {
        let has_type = |Record { meta, body, .. }: &Record| {
            self.kind.as_ref().is_none_or(|(field, kind)| {
                let value = json::member(body, field).filter(|_| meta.is_json);
                value.and_then(json::string).is_some_and(|it| it == *kind)
            })
        };
        change.key().name.starts_with(&self.prefix)
            && match change {
                // An expired document is left out, since the row of its expiry is about to follow.
                Change::Record(record) if !record.meta.is_tombstone() => {
                    !record.meta.has_expired(|| now_s) && has_type(record)
                }
                _ => true,
            }
    }
}

pub(super) struct Rows {
    pub tail: Tail,
    pub selection: Arc<Selection>,
    pub now_s: u32,
    /// How many rows the reply has had.
    pub sent: u64,
    /// How many it may have. An atomic write's rows all go, even beyond that.
    pub limit: u64,
}

impl Rows {
    pub fn is_done(&self) -> bool {
        self.tail.is_finished() || (self.sent >= self.limit && !self.tail.is_within_write())
    }

    /// Appends rows until there is a chunk, or it has had its turn. Blocks.
    pub fn fill(&mut self, out: &mut Vec<u8>) -> Result<(), Error> {
        for _ in 0..TURN_RECORDS {
            if self.is_done() || out.len() >= CHUNK_BYTES {
                break;
            }
            let change = self.tail.next().transpose()?;
            let Some(change) = change.filter(|it| self.selection.admits(it, self.now_s)) else {
                continue;
            };
            if self.selection.is_event_stream {
                write_id(out, self.tail.bookmark());
                out.extend_from_slice(b"data: ");
                self.write(out, &change);
                out.extend_from_slice(b"\n\n");
            } else {
                out.extend((self.sent > 0).then_some(b','));
                self.write(out, &change);
            }
            self.sent += 1;
        }
        Ok(())
    }

    fn write(&self, out: &mut Vec<u8>, change: &Change) {
        let (key, meta) = (change.key(), change.meta());
        row::open(out, &key.name);
        if self.selection.names_collections
            && let Some(collection) = self.tail.manifest().collection(key.collection)
        {
            row::collection(out, &collection.name);
        }
        row::cas(out, meta.cas);
        let body = match (change, meta.kind) {
            (_, Kind::Delete) => return out.extend(br#","deleted":true}"#),
            (_, Kind::Expire) => return out.extend(br#","deleted":true,"expired":true}"#),
            (Change::Damaged(it), _) => return row::close_as_failed(out, &it.error.clone().into()),
            (Change::Record(record), _) => &record.body,
        };
        row::number(out, "expires", meta.expiry);
        if !self.selection.includes_docs {
            out.push(b'}');
        } else if meta.is_json && self.selection.is_event_stream {
            out.extend_from_slice(row::DOC);
            row::on_one_line(out, body);
            out.push(b'}');
        } else {
            row::close_with_body(out, body, meta.is_json);
        }
    }
}

/// The line from which an event stream's client takes its `Last-Event-ID`.
pub(super) fn write_id(out: &mut Vec<u8>, bookmark: &Bookmark) {
    writeln!(out, "id: {bookmark}").expect("a vector takes any bytes");
}
