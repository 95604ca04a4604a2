//! The writes that a bucket accepts.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Attributes, Cas, Document, Key, Meta};

/// What a write must survive before it is acknowledged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Durability {
    /// In the log: it survives `kill -9` at once, and power loss within a second.
    #[default]
    Logged,
    /// Synced: it survives power loss.
    Persist,
}

/// When a written document expires. Its collection's or its bucket's longest life caps it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expiry {
    /// Never.
    #[default]
    Never,
    /// This many seconds from now; 0 is never.
    After(u32),
    /// At this Unix time; 0 is never, and a past time expires the document at once.
    At(u32),
}

impl Expiry {
    /// From memcached's one number: up to 30 days counts from now, and more from the Unix epoch.
    pub fn from_seconds(seconds: u32) -> Self {
        const LONGEST_RELATIVE_S: u32 = 30 * 24 * 3600;
        if seconds <= LONGEST_RELATIVE_S {
            Self::After(seconds)
        } else {
            Self::At(seconds)
        }
    }
}

/// Whether a put needs the key to be free or taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PutMode {
    /// Either.
    #[default]
    Upsert,
    /// Free, or else [`crate::Error::Exists`].
    Insert,
    /// Taken, or else [`crate::Error::NotFound`].
    Replace,
}

/// A new version of a document.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Put {
    /// The bytes to store. They are copied, so this may be a slice of a network buffer.
    pub body: Bytes,
    /// Its extended attributes. `None` keeps those of the current document.
    pub attributes: Option<Attributes>,
    /// The client's own 32 bits.
    pub flags: u32,
    /// When it expires.
    pub expiry: Expiry,
    /// If the document exists, keep its expiry instead.
    pub keep_expiry: bool,
    /// Whether the key must be free or taken.
    pub mode: PutMode,
    /// Refuse a body that is not JSON, with [`crate::Error::NotJson`].
    pub require_json: bool,
}

/// What to do to a key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// Store a new version.
    Put(Put),
    /// Remove the document. Its system attributes stay, in its tombstone.
    Delete,
    /// Like [`Self::Delete`], but it is no error if there is no document.
    Discard,
    /// Leave a tombstone with these attributes, whatever the key holds. It can be read even if
    /// there are none. The write's CAS may be that of an earlier such tombstone.
    Tombstone(Attributes),
    /// Set the expiry. If that changes it, the document gets a new CAS.
    Touch(Expiry),
    /// Lock the document for this many seconds; 0 or more than 30 means 15.
    /// The result carries the lock's CAS.
    Lock(u32),
    /// Release the lock whose CAS is the write's.
    Unlock,
}

impl Action {
    /// Gives a document a new body. Its attributes, flags and expiry stay.
    pub fn new_body(old: &Document, body: Vec<u8>) -> Self {
        Self::revision(old, body.into(), None)
    }

    /// Gives a document new attributes. Its body, flags and expiry stay.
    pub fn new_attributes(old: &Document, attributes: Attributes) -> Self {
        Self::revision(old, old.body.clone(), Some(attributes))
    }

    fn revision(old: &Document, body: Bytes, attributes: Option<Attributes>) -> Self {
        Self::Put(Put {
            body,
            attributes,
            flags: old.meta.flags,
            keep_expiry: true,
            ..Put::default()
        })
    }

    /// The size of the attributes and body that it carries.
    pub(crate) fn value_bytes(&self) -> usize {
        match self {
            Self::Put(put) => {
                put.body.len() + put.attributes.as_ref().map_or(0, |it| it.json.len())
            }
            Self::Tombstone(attributes) => attributes.json.len(),
            _ => 0,
        }
    }
}

/// One write to one key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Write {
    /// The key.
    pub key: Key,
    /// What to do to it.
    pub action: Action,
    /// Go ahead only if the document, or its lock, has this CAS.
    pub cas: Option<Cas>,
    /// Raised to the bucket's minimum.
    pub durability: Durability,
}

impl Write {
    /// An unconditional write with default durability.
    pub fn new(key: impl Into<Key>, action: Action) -> Self {
        Self {
            key: key.into(),
            action,
            cas: None,
            durability: Durability::default(),
        }
    }

    /// An unconditional put with no flags and no expiry.
    pub fn put(key: impl Into<Key>, body: impl Into<Bytes>) -> Self {
        Self::new(
            key,
            Action::Put(Put {
                body: body.into(),
                ..Put::default()
            }),
        )
    }
}

/// The result of a write.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Written {
    /// The new version's metadata. A delete gets a fresh CAS and sequence number too.
    pub meta: Meta,
    /// Whether the key held no document before.
    pub created: bool,
    /// The document's body, after a touch or a lock.
    pub body: Option<Bytes>,
}
