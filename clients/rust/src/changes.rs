//! The change feed, a page at a time.
//!
//! A follower uses long polls and not the event stream: a page never ends within an atomic write,
//! so a broken connection neither splits one nor repeats a row.

use std::ops::Not;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::client::Call;
use crate::multiget::even_if_null;
use crate::reconnect::Reconnect;
use crate::{Cas, Client, Document, Error, Result, escape};

const DEFAULT_PAGE_ROWS: u64 = 1000;

/// Which changes to read. With no options: every document, from the start, without its body.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ChangeQuery {
    since: Option<String>,
    limit: Option<u64>,
    prefix: Option<String>,
    document_type: Option<String>,
    includes_docs: bool,
}

impl ChangeQuery {
    /// A query with no options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts after an earlier page's [`next`](ChangePage::next), or at `now`.
    pub fn since(mut self, cursor: impl Into<String>) -> Self {
        self.since = Some(cursor.into());
        self
    }

    /// The most rows in a page; 1,000 by default. An atomic write's rows stay together even so.
    pub fn limit(mut self, rows: u64) -> Self {
        self.limit = Some(rows);
        self
    }

    /// Only keys that start with this.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = Some(prefix.into());
        self
    }

    /// Only documents of this type, and every deletion.
    pub fn document_type(mut self, name: impl Into<String>) -> Self {
        self.document_type = Some(name.into());
        self
    }

    /// Adds each row's document.
    pub fn include_docs(mut self) -> Self {
        self.includes_docs = true;
        self
    }

    pub(crate) fn call(&self, route: Call) -> Call {
        let limit = self.limit.unwrap_or(DEFAULT_PAGE_ROWS);
        let mut call = route
            .parameter(&format!("limit={limit}"))
            .parameter(&format!("include_docs={}", self.includes_docs));
        for (name, value) in [
            ("since", &self.since),
            ("prefix", &self.prefix),
            ("type", &self.document_type),
        ] {
            if let Some(value) = value {
                call = call.parameter(&format!("{name}={}", escape(value)));
            }
        }
        call
    }
}

/// Changes in the order of their writes.
#[derive(Debug, Deserialize)]
#[non_exhaustive]
pub struct ChangePage {
    /// One for each document that was written, as it is now.
    pub rows: Vec<Change>,
    /// The cursor after these rows. Store it once they are applied.
    pub next: String,
    /// Whether the limit cut the rows short.
    #[serde(default)]
    pub more: bool,
}

/// A document that was written or deleted. It serialises as the server's row.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The key, unless it is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The key in base64, if it is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id_base64: Option<String>,
    /// `scope.name`, in the feed of every collection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collection: Option<String>,
    /// The version that the write made.
    pub cas: Cas,
    /// Whether the document is gone.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub deleted: bool,
    /// Whether it went by expiring.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub expired: bool,
    /// The Unix time at which it will expire.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<u64>,
    #[serde(
        default,
        deserialize_with = "even_if_null",
        skip_serializing_if = "Option::is_none"
    )]
    doc: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl Change {
    /// The document, if the query asked for it and it is not deleted. Fails if it is damaged.
    pub fn document(&self) -> Result<Option<Document>> {
        if let Some(error) = &self.error {
            return Err(Error::Server(self.reason.as_ref().unwrap_or(error).clone()));
        }
        let body = match (&self.doc, &self.base64) {
            (Some(json), _) => json.get().as_bytes().to_vec(),
            (_, Some(text)) => (BASE64_STANDARD.decode(text))
                .map_err(|error| Error::Server(format!("bad base64 in a change: {error}")))?,
            (None, None) => return Ok(None),
        };
        Ok(Some(Document {
            body: body.into(),
            cas: Some(self.cas),
        }))
    }
}

/// The change feed, without end.
#[derive(Debug)]
#[must_use = "a follower does nothing until its pages are read"]
pub struct ChangeFollower {
    client: Client,
    route: Call,
    query: ChangeQuery,
    reconnect: Reconnect,
}

impl ChangeFollower {
    pub(crate) fn new(client: Client, route: Call, query: ChangeQuery) -> Self {
        Self {
            client,
            route,
            query,
            reconnect: Reconnect::default(),
        }
    }

    /// Changes the [most rows](ChangeQuery::limit) in the pages to come.
    pub fn set_limit(&mut self, rows: u64) {
        self.query.limit = Some(rows);
    }

    /// The next page. The first comes at once, and later ones when there are rows or the cursor
    /// has moved, so a page may be empty.
    ///
    /// After the first page it outlasts any loss of the connection, and goes on from its last
    /// cursor. It fails with [`Error::Gone`] if the server cannot honour that. Dropping the
    /// future loses nothing.
    pub async fn next(&mut self) -> Result<ChangePage> {
        loop {
            let mut call = self.query.call(self.route.clone());
            // The first request does not wait, so that `now` is a cursor before anything can break.
            let is_waiting = self.reconnect.has_had_answer();
            if is_waiting {
                call.is_following = true;
                let timeout_ms = self.client.longest_silence().as_millis();
                call = call.parameter(&format!("feed=longpoll&timeout={timeout_ms}"));
            }
            match self.client.json::<ChangePage>(&call).await {
                Ok(page) => {
                    self.reconnect.note_answer();
                    let before = self.query.since.replace(page.next.clone());
                    if !is_waiting || !page.rows.is_empty() || before != self.query.since {
                        return Ok(page);
                    }
                }
                Err(error) => self.reconnect.pause_after(error).await?,
            }
        }
    }
}
