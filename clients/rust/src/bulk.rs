//! Many writes in one request, and the answer.

use std::pin::Pin;

use serde::Deserialize;

use crate::{Result, Write};

/// Many writes, which are sent when they are awaited. Unless they are [atomic](Self::atomic), each
/// succeeds or fails by itself, so check [`BulkReport::errors`].
#[derive(Debug)]
#[must_use = "a write does nothing until it is awaited"]
pub struct BulkWrite(pub(crate) Write);

impl BulkWrite {
    /// Applies every line or none. There may be up to 1,024. A line that is at fault gives
    /// [`LineRefused`](crate::Error::LineRefused).
    pub fn atomic(self) -> Self {
        Self(self.0.atomic())
    }

    /// See [`Write::persist`].
    pub fn persist(self) -> Self {
        Self(self.0.persist())
    }
}

impl IntoFuture for BulkWrite {
    type Output = Result<BulkReport>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.0.send())
    }
}

/// What became of the lines of a [`bulk`](crate::Collection::bulk).
#[derive(Debug, Deserialize)]
#[non_exhaustive]
pub struct BulkReport {
    /// Lines that took effect.
    pub written: u64,
    /// Those of them that replaced a document.
    #[serde(default)]
    pub overwritten: u64,
    /// Lines that did not.
    pub errors: Vec<BulkError>,
}

/// A line that a [`bulk`](crate::Collection::bulk) refused.
#[derive(Debug, Deserialize)]
#[non_exhaustive]
pub struct BulkError {
    /// Its number, from 1.
    pub line: usize,
    /// The cause.
    pub reason: String,
}
