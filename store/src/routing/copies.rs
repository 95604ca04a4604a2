//! The copies that this node has of a bucket's partitions.

use std::sync::Arc;

use arc_swap::{ArcSwapOption, Guard};
use serde::{Deserialize, Serialize};
use tokio::sync::RwLock;

use crate::partition::{Common, Partition};
use crate::{Error, PartitionId, Result, vbucket_of};

/// Which copy may answer a read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reading {
    /// Only the owner, while its lease holds. It has every acknowledged write.
    Fresh,
    /// Any that has caught up once, with or without a lease.
    Stale,
    /// As `Fresh`, when this node's lease has held since the request arrived.
    Leased,
}

impl Reading {
    #[inline]
    pub(crate) fn admits(self, copy: &Partition) -> bool {
        match self {
            Self::Fresh => copy.is_serving(),
            Self::Stale => copy.is_ready(),
            Self::Leased => copy.is_owner(),
        }
    }

    /// The reading to ask of another node, of whose lease this node's says nothing.
    #[must_use]
    pub fn for_any_node(self) -> Self {
        if self == Self::Leased {
            Self::Fresh
        } else {
            self
        }
    }
}

#[derive(Default)]
struct Slot {
    copy: ArcSwapOption<Partition>,
    /// Writes share it. Another node's edit that has met a conflict takes it alone, briefly.
    turn: Arc<RwLock<()>>,
}

pub(crate) struct Copies {
    pub common: Arc<Common>,
    slots: Box<[Slot]>,
    vbuckets: usize,
}

impl Copies {
    pub fn new(common: Arc<Common>) -> Self {
        let settings = common.settings.load_full();
        let slots = (0..settings.shared_partitions()).map(|_| Slot::default());
        Self {
            slots: slots.collect(),
            vbuckets: settings.vbuckets(),
            common,
        }
    }

    pub fn count(&self) -> usize {
        self.slots.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = PartitionId> + use<> {
        (0..self.count() as u8).map(PartitionId)
    }

    #[inline]
    pub fn id_of(&self, name: &[u8]) -> PartitionId {
        PartitionId((vbucket_of(name, self.vbuckets) % self.count()) as u8)
    }

    fn slot(&self, id: PartitionId) -> Result<&Slot> {
        self.slots.get(usize::from(id.0)).ok_or(Error::NotOwner)
    }

    /// The copy of a name's partition, for a moment. It is cheaper than cloning the `Arc`.
    #[inline]
    pub fn borrow(&self, name: &[u8]) -> Guard<Option<Arc<Partition>>> {
        self.slots[usize::from(self.id_of(name).0)].copy.load()
    }

    pub fn any(&self, id: PartitionId) -> Option<Arc<Partition>> {
        self.slot(id).ok()?.copy.load_full()
    }

    pub fn get(&self, id: PartitionId, reading: Reading) -> Result<Arc<Partition>> {
        (self.any(id).filter(|copy| reading.admits(copy))).ok_or(Error::NotOwner)
    }

    /// The owner of a name's partition, if that is this node.
    pub fn serving(&self, name: &[u8]) -> Result<Arc<Partition>> {
        self.get(self.id_of(name), Reading::Fresh)
    }

    pub fn all(&self) -> Vec<Arc<Partition>> {
        self.ids().filter_map(|id| self.any(id)).collect()
    }

    /// Puts a copy in a partition's slot, or empties that. Gives the copy that was there.
    pub fn replace(&self, id: PartitionId, copy: Option<Arc<Partition>>) -> Option<Arc<Partition>> {
        self.slots[usize::from(id.0)].copy.swap(copy)
    }

    pub fn turn(&self, id: PartitionId) -> Result<&Arc<RwLock<()>>> {
        Ok(&self.slot(id)?.turn)
    }

    /// Does work that may wait for the disk on these partitions, all of which must be served here.
    pub async fn on_each<T: Send + 'static>(
        &self,
        ids: &[PartitionId],
        work: impl Fn(&Partition) -> Result<T> + Send + 'static,
    ) -> Result<Vec<T>> {
        let copies = ids.iter().map(|&id| self.get(id, Reading::Fresh));
        let copies = copies.collect::<Result<Vec<_>>>()?;
        let checked = move |copy: &Arc<Partition>| {
            let outcome = work(copy);
            // A copy that was closed meanwhile looks empty.
            copy.is_ready().then_some(outcome).ok_or(Error::NotOwner)?
        };
        let all = move || copies.iter().map(checked).collect();
        self.common.peer_work.run(all).await?
    }
}
