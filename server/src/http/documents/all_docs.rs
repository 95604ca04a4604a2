//! `/B/_all_docs`: keys in byte order, streamed a page at a time.
//!
//! Documents are read with `peek`, so a listing neither ejects others nor counts as traffic.

use std::sync::Arc;

use bytes::Bytes;
use taproom_store::{Document, Error, Meta, Reading, Record, json};

use super::keyspace::Keyspace;
use super::{large, row};
use crate::http::output::CHUNK_BYTES;
use crate::http::{ApiError, JSON, Output, Reply, Request, Session};
use crate::net::FREE_BYTES;

/// How many documents are read at once in a cluster.
const READ_AHEAD_KEYS: usize = 64;
/// How many keys are asked of the store at once.
const PAGE_KEYS: usize = 256;

pub(super) async fn list(request: Request) -> Result<Reply, ApiError> {
    let query = request.query();
    let listing = Listing {
        keyspace: Keyspace::of(&request)?,
        prefix: query.bytes("prefix").unwrap_or_default(),
        after: query.bytes("after").map(Bytes::from),
        rows_left: query.number("limit")?.unwrap_or(usize::MAX),
        includes_docs: query.flag("include_docs")?,
        page: Vec::new().into_iter(),
        has_rows: false,
    };
    query.allow_only(&["prefix", "after", "limit", "include_docs", "collection"])?;
    let session = request.into_session();
    Reply::streamed(session.link.clone(), JSON, |out| {
        listing.write(session, out)
    })
    .await
}

struct Listing {
    keyspace: Keyspace,
    prefix: Vec<u8>,
    /// The last key that has been taken.
    after: Option<Bytes>,
    rows_left: usize,
    includes_docs: bool,
    page: std::vec::IntoIter<(Bytes, Meta)>,
    has_rows: bool,
}

/// Why [`Listing::fill`] came back.
enum Pause {
    Full,
    /// The open row's document must be sent under a lease.
    Large(Bytes, Document),
    /// The limit is reached, and there are more keys.
    Limit,
    End,
}

impl Listing {
    async fn write(mut self, session: Arc<Session>, mut out: Output) -> Result<Output, ApiError> {
        out.buffer.extend_from_slice(br#"{"rows":["#);
        let scans = self.keyspace.bucket.scans().clone();
        let has_more = loop {
            let pause;
            (pause, self, out) = scans
                .run(|| (self.fill(&mut out.buffer), self, out))
                .await?;
            match pause? {
                Pause::Full => out.flush_if_full().await,
                Pause::Large(key, document) => {
                    let patience = out.patience(&session);
                    let (bucket, key) = (&self.keyspace.bucket, self.keyspace.key(&key));
                    match large::lease(&session, bucket, key, Some(document), patience).await? {
                        Some((document, lease)) => {
                            large::close_row(&mut out, document, lease).await;
                        }
                        None => row::close_as_missing(&mut out.buffer),
                    }
                }
                Pause::Limit => break true,
                Pause::End => break false,
            }
        };
        out.buffer.push(b']');
        if let Some(last) = self.after.filter(|_| has_more) {
            if let Ok(last) = str::from_utf8(&last) {
                out.buffer.extend_from_slice(br#","next":"#);
                json::write_string(&mut out.buffer, last);
            } else {
                out.buffer.extend_from_slice(br#","next_base64":"#);
                row::base64_string(&mut out.buffer, &last);
            }
        }
        out.buffer.push(b'}');
        Ok(out)
    }

    /// Appends rows for as long as it can. Blocks.
    fn fill(&mut self, out: &mut Vec<u8>) -> Result<Pause, Error> {
        let mut read_ahead = Vec::new().into_iter();
        while out.len() < CHUNK_BYTES {
            if self.page.len() == 0 {
                let keys = PAGE_KEYS.min(self.rows_left.saturating_add(1));
                self.page = (self.keyspace.bucket)
                    .keys(self.keyspace.key(&self.prefix), self.after.as_deref(), keys)?
                    .into_iter();
            }
            let Some((key, meta)) = self.page.next() else {
                return Ok(Pause::End);
            };
            if self.rows_left == 0 {
                return Ok(Pause::Limit);
            }
            self.after = Some(key.clone());
            if !self.includes_docs {
                self.open_row(out, &key);
                row::version(out, &meta);
                out.push(b'}');
                continue;
            }
            let bucket = &self.keyspace.bucket;
            let read = if bucket.shared().is_none() {
                bucket.peek_record(self.keyspace.key(&key))
            } else {
                if read_ahead.len() == 0 {
                    read_ahead = self.read_from(&key)?.into_iter();
                }
                read_ahead.next().expect("the first key is always read")
            };
            if let Some(read) = read
                .map(|it| it.and_then(Record::into_document))
                .transpose()
            {
                self.open_row(out, &key);
                match read {
                    Ok(document) if document.body.len() > FREE_BYTES => {
                        return Ok(Pause::Large(key, document));
                    }
                    Ok(document) => row::close(out, &document.meta, &document.body),
                    Err(error @ Error::Damaged { .. }) => row::close_as_failed(out, &error.into()),
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(Pause::Full)
    }

    /// Reads this key and some that follow it, which saves round trips in a cluster.
    fn read_from(&self, first: &Bytes) -> Result<Vec<Result<Option<Record>, Error>>, Error> {
        let names = [first]
            .into_iter()
            .chain(self.page.as_slice().iter().map(|(name, _)| name));
        let keys: Vec<_> = names
            .take(READ_AHEAD_KEYS)
            .map(|name| self.keyspace.collection.key(name.clone()))
            .collect();
        self.keyspace.bucket.peek_many(&keys, Reading::Fresh)
    }

    fn open_row(&mut self, out: &mut Vec<u8>, key: &[u8]) {
        if std::mem::replace(&mut self.has_rows, true) {
            out.push(b',');
        }
        self.rows_left -= 1;
        row::open(out, key);
    }
}
