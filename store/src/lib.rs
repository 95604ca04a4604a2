//! Taproom's buckets: a RAM tier with a quota, over a checksummed log and a key index.
//!
//! CAS, expiry, locks, limits and traffic counting live here, once, for every protocol.
//! Methods that are not `async` may wait for the disk unless they say otherwise; call them
//! off the async runtime.
//!
//! A `store` holds each `bucket`, which routes a key to its `partition`. That keeps the `ram`
//! tier in step with an [`engine`], of which `disk` is the local one. In a cluster, `routing`
//! takes an operation to the node that owns its partition.
//!
//! This crate is internal to the Taproom server, and not an interface for other programs.

mod attributes;
mod bookmark;
mod bucket;
mod clock;
mod collections;
mod cursor;
mod disk;
mod encoding;
pub mod engine;
mod error;
mod fetch;
pub mod fs;
pub mod json;
mod key;
mod lease;
mod mutation;
mod options;
pub mod pace;
mod partition;
mod peers;
pub mod privacy;
mod ram;
mod record;
mod resources;
mod routing;
mod settings;
mod space;
mod stats;
mod store;
mod tail;
pub mod tasks;
pub mod traffic;
mod watch;
mod write_buffer;

/// What joins a store to a cluster.
pub mod sharing {
    pub use crate::bucket::SharedBucket;
    pub use crate::disk::{decode, encode};
    pub use crate::lease::{Lease, is_sabotaged};
    pub use crate::peers::{
        Channel, MAX_MESSAGE_BYTES, NodeId, Place, Reply, Responder, Service, Sharing, Transport,
        pack, unpack,
    };
    pub use crate::routing::{Retry, Spread, merge_pages};
}

pub use attributes::{Attributes, Macro};
pub use bookmark::Bookmark;
pub use bucket::Bucket;
pub use clock::Clock;
pub use collections::{
    Collection, CollectionName, DEFAULT_NAME, Manifest, ManifestError, MaxTtl, ScopeId,
};
pub use cursor::{BadCursor, Cursor, Gone, HistoryId};
pub use engine::{Change, Chore, Records};
pub use error::{Error, Result};
pub use fetch::{Fetch, Lookup};
pub use key::{
    BadKey, CollectionId, Key, KeyRef, MAX_KEY_BYTES, MAX_NAMED_KEY_BYTES, PartitionId, vbucket_of,
};
pub use mutation::{Action, Durability, Expiry, Put, PutMode, Write, Written};
pub use options::Options;
pub use partition::atomic::{EditFn, MAX_ATOMIC_PARTS, Part, Refusal};
pub use partition::{Changes, EditRequest, Follower, NotResident, Partition, Tombstones};
pub use ram::Reservation;
pub use record::{
    Cas, Document, DocumentRef, Kind, MAX_DOCUMENT_BYTES, MAX_SYSTEM_ATTRIBUTE_BYTES, Meta, Record,
    Seqno, Version,
};
pub use routing::Reading;
pub use settings::{Settings, StoredDesign, StoredIndex, VBUCKETS_NOTE};
pub use space::spare_disk_bytes;
pub use stats::{GroupStats, ShardLoad, Stats};
pub use store::Store;
pub use tail::Tail;
pub use watch::Watcher;
pub use write_buffer::WriteBuffer;
