//! What a replica is told to do, and what it says of itself.

use std::sync::Arc;

use taproom_store::sharing::NodeId;
use taproom_store::{Bucket, Partition, PartitionId, Seqno};

use super::shared::SharedLog;

/// Whoever keeps something derived from a copy, or reports on it.
pub trait CopyEvents: Send + Sync {
    /// A copy is open, and has caught up for the first time. Called off the runtime.
    fn opened(&self, bucket: &Bucket, copy: &Arc<Partition>);

    /// Such a copy is about to close. Called off the runtime.
    fn closing(&self, bucket: &Bucket, id: PartitionId);

    /// A replica's progress has changed. It must not wait.
    fn progressed(&self);
}

/// What the map wants of a replica.
#[derive(Clone)]
pub struct Order {
    /// The database that has the partition.
    pub log: Arc<dyn SharedLog>,
    /// What the replica is to do with that log.
    pub duty: Duty,
    /// How far the slowest of the partition's standbys has read, if it has any.
    pub followers_at: Option<Seqno>,
}

/// A replica's role. One that has released an epoch is a standby until it is given a later one.
///
/// Each `epoch` is the one that the map has for the partition.
#[derive(Clone)]
pub enum Duty {
    /// Be a standby.
    Follow,
    /// Fence the log, read all of it, and be the owner.
    Serve {
        epoch: u64,
        /// The last owner, if it was evicted.
        blocker: Option<NodeId>,
    },
    /// Finish the writes under way, and be a standby.
    Release { epoch: u64 },
    /// Serve while copying the log to another database, and release once that has all of it.
    Move {
        epoch: u64,
        /// The other database.
        to: Arc<dyn SharedLog>,
    },
}

impl Duty {
    pub(super) fn epoch(&self) -> Option<u64> {
        match *self {
            Self::Follow => None,
            Self::Serve { epoch, .. } | Self::Release { epoch } | Self::Move { epoch, .. } => {
                Some(epoch)
            }
        }
    }

    pub(super) fn serves(&self, epoch: u64) -> bool {
        self.epoch() == Some(epoch) && !matches!(self, Self::Release { .. })
    }

    pub(super) fn destination(&self) -> Option<&Arc<dyn SharedLog>> {
        match self {
            Self::Move { to, .. } => Some(to),
            _ => None,
        }
    }
}

impl Order {
    /// Whether the two ask for the same work, so that the replica's task need not be interrupted.
    /// `followers_at` does not count: it changes all the time, and the cleaner reads the latest.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let work = |it: &Self| {
            let address = |log: &Arc<dyn SharedLog>| Arc::as_ptr(log).addr();
            let kind = std::mem::discriminant(&it.duty);
            (
                address(&it.log),
                kind,
                it.duty.epoch(),
                it.duty.destination().map(address),
            )
        };
        work(self) == work(other)
    }
}

/// How far a replica has got with its order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    /// It has yet to catch up.
    #[default]
    Copying,
    /// It has caught up, and follows the log.
    CaughtUp,
    /// Its folder cannot be opened or written.
    Broken,
    /// It is the owner.
    Serving {
        /// In this epoch.
        epoch: u64,
    },
    /// It will never serve this epoch again.
    Released {
        /// That epoch.
        epoch: u64,
        /// Whether it could serve the next.
        can_resume: bool,
        /// Whether the other database has all of the log.
        is_moved: bool,
    },
}

/// What a replica says of itself.
#[derive(Clone, Debug)]
pub struct ReplicaState {
    /// How far it has got with its order.
    pub progress: Progress,
    /// Its latest record.
    pub position: Seqno,
    /// What is holding it up.
    pub problem: Option<String>,
}
