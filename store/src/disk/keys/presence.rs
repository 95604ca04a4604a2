//! What the key index stores.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{CollectionId, Key, KeyRef, Version};

const COLLECTION_BYTES: usize = 4;

/// A key as bytes that sort as keys do: its collection, big-endian, and then its name.
///
/// Most are held inline, so that searching a tree of them follows no pointer for each comparison.
pub(super) type SortKey = SmallVec<[u8; 36]>;

pub(super) fn sort_key(key: KeyRef<'_>) -> SortKey {
    let mut bytes = SortKey::with_capacity(COLLECTION_BYTES + key.name.len());
    bytes.extend_from_slice(&key.collection.0.to_be_bytes());
    bytes.extend_from_slice(key.name);
    bytes
}

/// The inverse of [`sort_key`].
pub(super) fn key_of(sort_key: &[u8]) -> Key {
    let (collection, name) = (sort_key.split_first_chunk::<COLLECTION_BYTES>())
        .expect("a sort key starts with a collection");
    Key {
        collection: CollectionId(u32::from_be_bytes(*collection)),
        name: Bytes::copy_from_slice(name),
    }
}

/// All that the index knows of a key.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Presence {
    Absent,
    /// It expires at this Unix time, or never if that is 0.
    Until(u32),
}

impl Presence {
    pub fn of(version: Option<Version>) -> Self {
        let retrievable = version.and_then(Version::if_retrievable);
        retrievable.map_or(Self::Absent, |version| Self::Until(version.meta.expiry))
    }

    pub fn expiry(self) -> Option<u32> {
        match self {
            Self::Until(expiry @ 1..) => Some(expiry),
            _ => None,
        }
    }
}

/// What is to become of a key in sled.
#[derive(Clone, Copy)]
pub(super) struct Transition {
    /// What sled will have for it by then, if that is known.
    pub from: Option<Presence>,
    pub to: Presence,
}

/// An expiry time and a key that has it. These sort earliest first.
pub(super) type Due = (u32, SortKey);
