//! What names a document within a bucket: a collection, and bytes that the client chose.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// The longest key.
pub const MAX_KEY_BYTES: usize = 250;
/// The longest key in a named collection, as in Couchbase, which keeps room for the id.
pub const MAX_NAMED_KEY_BYTES: usize = 246;

/// A key that is empty, or too long for its collection.
#[derive(Clone, Copy, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("the key is {size_bytes} bytes; it must be 1 to {limit_bytes}")]
pub struct BadKey {
    size_bytes: usize,
    limit_bytes: usize,
}

/// Which of `count` vBuckets Couchbase's clients hash a key's name into.
#[inline]
pub fn vbucket_of(name: &[u8], count: usize) -> usize {
    ((crc32fast::hash(name) >> 16) & 0x7fff) as usize % count
}

/// A partition's number within its bucket.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct PartitionId(pub u8);

impl std::fmt::Display for PartitionId {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(out)
    }
}

/// A collection's number within its bucket.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct CollectionId(pub u32);

impl CollectionId {
    /// The collection that every bucket has. Plain bytes name a key in it.
    pub const DEFAULT: Self = Self(0);

    /// No collection ever has this id.
    pub const NONE: Self = Self(u32::MAX);

    /// Refuses a name of this length for a key in the collection.
    #[inline]
    pub fn check_name_length(self, size_bytes: usize) -> Result<(), BadKey> {
        let limit_bytes = if self == Self::DEFAULT {
            MAX_KEY_BYTES
        } else {
            MAX_NAMED_KEY_BYTES
        };
        if (1..=limit_bytes).contains(&size_bytes) {
            return Ok(());
        }
        Err(BadKey {
            size_bytes,
            limit_bytes,
        })
    }

    /// The key that has this name in the collection.
    pub fn key(self, name: impl Into<Bytes>) -> Key {
        Key {
            collection: self,
            name: name.into(),
        }
    }

    /// Like [`Self::key`], borrowed.
    #[inline]
    pub fn key_ref(self, name: &[u8]) -> KeyRef<'_> {
        KeyRef {
            collection: self,
            name,
        }
    }
}

/// A document's key. Keys sort by collection, and then by their bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    /// The collection that holds the document.
    pub collection: CollectionId,
    /// Any 1 to 250 bytes.
    pub name: Bytes,
}

/// A borrowed [`Key`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyRef<'a> {
    /// The collection that holds the document.
    pub collection: CollectionId,
    /// Any 1 to 250 bytes.
    pub name: &'a [u8],
}

impl Key {
    /// Borrows it.
    #[inline]
    pub fn borrowed(&self) -> KeyRef<'_> {
        KeyRef {
            collection: self.collection,
            name: &self.name,
        }
    }
}

impl KeyRef<'_> {
    /// Copies it.
    pub fn to_key(self) -> Key {
        Key {
            collection: self.collection,
            name: Bytes::copy_from_slice(self.name),
        }
    }

    /// Hashes the name and mixes in the collection, so that equal names in two collections differ.
    #[inline]
    pub(crate) fn hash_with(self, hasher: &impl std::hash::BuildHasher) -> u64 {
        const ODD_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
        hasher.hash_one(self.name) ^ u64::from(self.collection.0).wrapping_mul(ODD_MULTIPLIER)
    }
}

/// Lets a map with owned keys be asked with a borrowed one.
impl hashbrown::Equivalent<Key> for KeyRef<'_> {
    fn equivalent(&self, key: &Key) -> bool {
        *self == key.borrowed()
    }
}

impl<T: Into<Bytes>> From<T> for Key {
    fn from(name: T) -> Self {
        Self {
            collection: CollectionId::DEFAULT,
            name: name.into(),
        }
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for KeyRef<'a> {
    #[inline]
    fn from(name: &'a T) -> Self {
        Self {
            collection: CollectionId::DEFAULT,
            name: name.as_ref(),
        }
    }
}
