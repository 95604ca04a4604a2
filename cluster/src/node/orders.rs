//! What one copy should do, given the map and what it was told before.

use taproom_store::sharing::NodeId;
use taproom_store::{PartitionId, Seqno};

use crate::catalog::Snapshot;
use crate::databases::Databases;
use crate::log::{Duty, Order, Progress};
use crate::map::{self, Slot, Stage};

/// An [`Order`] as plain data, with databases by number. The next one is worked out from it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Instruction {
    database: usize,
    followers_at: Option<Seqno>,
    ownership: Option<Ownership>,
}

/// Nothing here is taken back within an epoch.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Ownership {
    epoch: u64,
    blocker: Option<NodeId>,
    moving_to: Option<usize>,
    is_releasing: bool,
}

/// One partition in a snapshot.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub snapshot: &'a Snapshot,
    pub bucket: &'a str,
    pub id: PartitionId,
    pub slot: &'a Slot,
}

impl Instruction {
    pub fn first(situation: Situation<'_>) -> Self {
        let Situation {
            snapshot,
            bucket,
            id,
            slot,
        } = situation;
        let position = |node| snapshot.nodes.copy(node, bucket, id).map(|it| it.position);
        let ownership = (slot.owner == Some(snapshot.this_node)).then_some(Ownership {
            epoch: slot.epoch,
            blocker: slot.blocker,
            moving_to: None,
            is_releasing: false,
        });
        let positions = slot.followers().map(|it| position(it).unwrap_or_default());
        Self {
            database: slot.database,
            followers_at: ownership.and_then(|_| positions.min()),
            ownership,
        }
    }

    pub fn next(self, situation: Situation<'_>, progress: &Progress, may_move: bool) -> Self {
        let (mut next, Situation { snapshot, slot, .. }) = (Self::first(situation), situation);
        let Some(ownership) = &mut next.ownership else {
            return next;
        };
        *ownership = (self.ownership.filter(|it| it.epoch == slot.epoch)).unwrap_or(*ownership);
        if matches!(*progress, Progress::Serving { epoch } if epoch == slot.epoch) {
            let (map, nodes) = (&snapshot.map, &snapshot.nodes);
            if map::successor(map, nodes, situation.bucket, situation.id).is_some() {
                ownership.is_releasing = true;
            } else if may_move && !ownership.is_releasing && slot.goal.database != slot.database {
                ownership.moving_to.get_or_insert(slot.goal.database);
            }
        }
        next
    }

    pub fn is_moving(self) -> bool {
        self.ownership.is_some_and(|it| it.moving_to.is_some())
    }

    /// A member has been given every database that the map has.
    pub fn order(self, databases: &Databases) -> Order {
        let log = |number: usize| databases.all()[number].log.clone();
        let duty = self.ownership.map_or(Duty::Follow, |ownership| {
            let Ownership { epoch, blocker, .. } = ownership;
            match ownership.moving_to {
                _ if ownership.is_releasing => Duty::Release { epoch },
                Some(to) => Duty::Move { epoch, to: log(to) },
                None => Duty::Serve { epoch, blocker },
            }
        });
        Order {
            log: log(self.database),
            duty,
            followers_at: self.followers_at,
        }
    }

    /// What to tell the other nodes.
    pub fn stage(self, progress: &Progress, is_built: impl FnOnce() -> bool) -> Stage {
        match *progress {
            Progress::CaughtUp if is_built() => Stage::Ready,
            Progress::CaughtUp | Progress::Copying => Stage::Copying,
            Progress::Broken => Stage::Broken,
            Progress::Serving { epoch } => Stage::Serving { epoch },
            Progress::Released {
                epoch,
                can_resume,
                is_moved,
            } => Stage::Released {
                epoch,
                can_resume,
                moved_to: (self.ownership.filter(|it| is_moved && it.epoch == epoch))
                    .and_then(|it| it.moving_to),
            },
        }
    }
}
