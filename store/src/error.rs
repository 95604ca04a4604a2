//! What can go wrong, grouped by what the caller should do next.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::traffic::Throttled;
use crate::{BadKey, MAX_DOCUMENT_BYTES, MAX_SYSTEM_ATTRIBUTE_BYTES, ManifestError};

/// The result of a store operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An alias, because serde's derive would try to borrow a field that is written as `&str` from
/// the message being read.
type Words = &'static str;

/// Why a store operation failed. Unless a variant says otherwise, nothing was changed.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub enum Error {
    /// The operation needs a document that is absent.
    #[error("no document has this key")]
    NotFound,
    /// An insert found the key taken.
    #[error("a document with this key already exists")]
    Exists,
    /// The document has changed since the given CAS was read.
    #[error("the document has changed since its CAS was read; read it again")]
    CasMismatch,
    /// The document is locked, and the lock's CAS was not given.
    #[error("the document is locked; retry when the lock is released or times out")]
    Locked,
    /// An unlock found no lock.
    #[error("the document is not locked")]
    NotLocked,

    /// Fix the request: the key is empty or too long.
    #[error(transparent)]
    BadKey(#[from] BadKey),
    /// Fix the request: the body is too large.
    #[error("the document is {size_bytes} bytes; the limit is {MAX_DOCUMENT_BYTES}")]
    TooLarge {
        /// The body's length.
        size_bytes: usize,
    },
    /// Fix the request: the body had to be JSON.
    #[error("the document is not valid JSON: {0}")]
    NotJson(String),
    /// Fix the request: the system attributes are too large.
    #[error(
        "the system attributes are {size_bytes} bytes; the limit is {MAX_SYSTEM_ATTRIBUTE_BYTES}"
    )]
    AttributesTooLarge {
        /// Their length.
        size_bytes: usize,
    },
    /// Fix the request: the extended attributes are malformed.
    #[error("the attributes cannot be stored: {0}")]
    BadAttributes(String),
    /// Fix the request: an atomic batch is too large, or holds a lock.
    #[error("{0}")]
    BadBatch(String),
    /// Fix the request: the bucket's name is taken.
    #[error("a bucket named {0:?} already exists")]
    BucketExists(String),
    /// The key's collection has been dropped, or never existed.
    #[error("the collection does not exist, or has been dropped")]
    UnknownCollection {
        /// Which version of the manifest lacks it.
        manifest_uid: u64,
    },
    /// The bucket does not exist, or has been dropped or closed.
    #[error("there is no bucket named {0:?}")]
    NoBucket(String),

    /// Retry later: a guardrail refused this key.
    #[error(transparent)]
    Throttled(#[from] Throttled),
    /// Retry later: no node can serve this now.
    #[error("{0}")]
    Unavailable(String),
    /// Retry on a newer map: this node does not serve the partition.
    #[error("the partition is moving to another node; retry shortly")]
    NotOwner,
    /// Read the document to see: the write may have been made, or may yet be.
    #[error("the outcome is unknown: {0}")]
    OutcomeUnknown(String),

    /// Free some space. Reads and deletes still work.
    #[error("the disk is nearly full; free some space or delete documents")]
    DiskFull,
    /// A sync failed, so the outcome of a write that waited for it is unknown. The bucket
    /// refuses writes until the server is restarted.
    #[error("the log could not be synced ({0}); writes are refused until the server restarts")]
    SyncFailed(String),
    /// Stored bytes fail their checksum, or are missing.
    #[error("{} is damaged at offset {offset}: {reason}", file.display())]
    Damaged {
        /// The damaged file.
        file: PathBuf,
        /// Where in it.
        offset: u64,
        /// What was found.
        reason: String,
    },
    /// Any other failure of the disk or the data folder.
    #[error("{0}")]
    Storage(String),

    // A message between nodes names a variant by its position. Those that it cannot hold come
    // last, so that skipping them changes no other's number.
    /// Retry later: the operation could not start in time.
    #[error("the bucket is busy: {0}; retry shortly")]
    #[serde(skip)]
    Busy(Words),
    /// Fix the request: a bucket setting is out of range.
    #[error("{reason}")]
    #[serde(skip)]
    BadSetting {
        /// The setting's name, as the bucket routes spell it.
        field: Words,
        /// What is wrong with it.
        reason: String,
    },
    /// Fix the request: a scope or a collection was named wrongly.
    #[error(transparent)]
    #[serde(skip)]
    Manifest(#[from] ManifestError),
}

/// An error as nodes send it to each other.
impl Serialize for Error {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        Self::serialize(&self.clone().portable(), out)
    }
}

impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::deserialize(input)
    }
}

impl Error {
    /// The nearest error that a message between nodes can hold.
    fn portable(self) -> Self {
        match self {
            Self::Busy(_) => Self::Unavailable(self.to_string()),
            Self::BadSetting { .. } | Self::Manifest(_) => Self::Storage(self.to_string()),
            other => other,
        }
    }

    /// The same error for a read. That changes nothing, so an unknown outcome only means "retry".
    #[must_use]
    pub fn of_read(self) -> Self {
        match self {
            Self::OutcomeUnknown(reason) => Self::Unavailable(reason),
            other => other,
        }
    }

    /// Whether it is nobody's fault, and passes by itself.
    pub fn is_passing(&self) -> bool {
        matches!(
            self,
            Self::Busy(_) | Self::Unavailable(_) | Self::NotOwner | Self::OutcomeUnknown(_)
        )
    }

    /// Whether the trouble is the bucket's, so that any other write might have met it too.
    pub fn is_of_bucket(&self) -> bool {
        self.is_passing()
            || matches!(
                self,
                Self::DiskFull | Self::NoBucket(_) | Self::SyncFailed(_) | Self::Storage(_)
            )
    }

    pub(crate) fn damaged(file: &Path, offset: u64, reason: impl Into<String>) -> Self {
        Self::Damaged {
            file: file.to_owned(),
            offset,
            reason: reason.into(),
        }
    }
}

/// Names the file in an I/O error, which the standard library leaves out.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Error::DiskFull,
            _ => Error::Storage(format!("{}: {error}", path.display())),
        })
    }
}

impl From<crate::tasks::Panicked> for Error {
    fn from(panic: crate::tasks::Panicked) -> Self {
        Self::Storage(panic.to_string())
    }
}
