//! What the cluster needs of the server that runs it.

use std::sync::Arc;

use taproom_store::sharing::{Responder, Service};
use taproom_store::{Bucket, Partition, PartitionId, Settings};

use crate::catalog::Entry;

/// The server. `is_built` and `responder` are called on the runtime, and must not wait. The other
/// methods may block. Those about buckets, settings and entries are called one at a time, and must
/// not wait for an edit of the catalog.
pub trait Host: Send + Sync {
    /// The store has opened a bucket, which has no copies yet.
    fn bucket_opened(&self, bucket: &Arc<Bucket>);

    /// A bucket has been dropped, and its copies closed.
    fn bucket_closing(&self, bucket: &Bucket);

    /// A bucket has adopted new settings.
    fn settings_changed(&self, bucket: &Arc<Bucket>, before: &Settings);

    /// An entry is new, or has changed.
    fn entry_changed(&self, name: &str, entry: &Entry);

    /// This node has opened a copy of a partition.
    fn copy_opened(&self, bucket: &Bucket, copy: &Arc<Partition>);

    /// It is about to close one.
    fn copy_closing(&self, bucket: &Bucket, id: PartitionId);

    /// Whether a copy's views are ready for it to be handed the partition.
    fn is_built(&self, bucket: &Bucket, id: PartitionId) -> bool;

    /// What answers a new conversation. Never asked for `Documents` or `Cluster`.
    fn responder(
        &self,
        bucket: Option<&Arc<Bucket>>,
        service: Service,
    ) -> Option<Box<dyn Responder>>;
}
