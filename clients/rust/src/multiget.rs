//! Many documents, and the documents they point to, in one round trip.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::{Cas, Document, Error, Result};

/// One step from the documents just found to those whose keys they hold.
#[derive(Clone, Debug, Serialize)]
#[must_use]
pub struct Follow {
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    prefix: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bucket: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    collection: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<usize>,
}

impl Follow {
    /// Follows the key, or array of keys, at this dotted path.
    pub fn path(path: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            prefix: None,
            bucket: None,
            collection: None,
            from: None,
        }
    }

    /// Takes the keys from the documents of another step than the one before. Steps count from 1,
    /// and 0 is the requested documents.
    pub fn from_step(self, step: usize) -> Self {
        Self {
            from: Some(step),
            ..self
        }
    }

    /// Puts this text before each key.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self {
            prefix: Some(prefix.into()),
            ..self
        }
    }

    /// Looks in the collection `scope.name`, instead of the one that the multiget began in.
    pub fn collection(self, collection: impl Into<String>) -> Self {
        Self {
            collection: Some(collection.into()),
            ..self
        }
    }

    /// Looks in another bucket: in its default collection, unless [`Self::collection`] names one.
    pub fn bucket(self, bucket: impl Into<String>) -> Self {
        Self {
            bucket: Some(bucket.into()),
            ..self
        }
    }
}

/// The answer to a [`multiget`](crate::Collection::multiget).
#[derive(Debug, Deserialize)]
#[non_exhaustive]
pub struct Multiget {
    /// One for each key asked for, in order.
    pub rows: Vec<Lookup>,
    /// What each [`Follow`] step found, without repeats.
    #[serde(default)]
    pub linked: Vec<Vec<Lookup>>,
}

/// What a multiget found under one key.
#[derive(Debug, Deserialize)]
#[serde(from = "WireRow")]
#[non_exhaustive]
pub struct Lookup {
    /// The key.
    pub key: String,
    /// The document, or why there is none: usually [`Error::NotFound`] or [`Error::Throttled`].
    pub document: Result<Document>,
}

#[derive(Deserialize)]
struct WireRow {
    id: String,
    cas: Option<Cas>,
    #[serde(default, deserialize_with = "even_if_null")]
    doc: Option<Box<RawValue>>,
    base64: Option<String>,
    error: Option<String>,
    reason: Option<String>,
}

/// Tells a member that is `null`, which is a valid document, from one that is absent.
pub(crate) fn even_if_null<'de, D: Deserializer<'de>>(
    source: D,
) -> std::result::Result<Option<Box<RawValue>>, D::Error> {
    Box::deserialize(source).map(Some)
}

impl From<WireRow> for Lookup {
    fn from(row: WireRow) -> Self {
        let key = row.id;
        let body = match (row.doc, row.base64, row.error.as_deref()) {
            (Some(json), _, _) => Ok(Bytes::from(String::from(Box::<str>::from(json)))),
            (_, Some(text), _) => BASE64_STANDARD
                .decode(text)
                .map(Bytes::from)
                .map_err(|error| Error::Server(format!("bad base64 for {key:?}: {error}"))),
            (_, _, Some("not_found")) => Err(Error::NotFound(format!("no document {key:?}"))),
            (_, _, Some("throttled")) => Err(Error::Throttled(format!("key {key:?} is throttled"))),
            (_, _, error) => {
                let reason = row.reason.as_deref().or(error).unwrap_or("no reason given");
                Err(Error::Server(format!("cannot read {key:?}: {reason}")))
            }
        };
        Self {
            key,
            document: body.map(|body| Document { body, cas: row.cas }),
        }
    }
}
