//! The indexers that run on this node's copy of one partition. The caller makes one change to
//! them at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::context::PartitionContext;
use crate::design::{Design, LocalIndex};
use crate::index::{self, Index, Indexer, Writer};
use crate::key_index::KeyIndexes;
use crate::keys::KeyCompiler;

pub type Designs = BTreeMap<String, Arc<Design>>;

pub struct Attached {
    pub context: Arc<PartitionContext>,
    pub key_indexes: KeyIndexes,
    /// By design document.
    indexers: Mutex<BTreeMap<String, Indexer>>,
}

impl Attached {
    /// Opens the partition's index files, and starts to bring them up to date.
    pub fn open(
        context: PartitionContext,
        designs: &Designs,
        compile: Option<KeyCompiler>,
    ) -> Self {
        let context = Arc::new(context);
        let mut files = Writer::open_all(&context);
        let attached = Self {
            key_indexes: KeyIndexes::open(&context, compile, &mut files),
            context,
            indexers: Mutex::default(),
        };
        for (name, design) in designs {
            attached.start(name, design, &mut files, false);
        }
        files.into_iter().for_each(Writer::remove);
        attached
    }

    /// Starts indexing. Each view takes from `files` the one that it wrote, if that is there.
    /// `is_new` says that the design document has just been saved.
    pub fn start(&self, name: &str, design: &Design, files: &mut Vec<Writer>, is_new: bool) {
        let (bucket, partition) = (&self.context.common.bucket, &self.context.partition);
        let is_late = bucket.shared().is_some() && !(is_new && partition.is_ready());
        let mut slots = Vec::new();
        for view in &design.views {
            let file = files.iter().position(|file| file.identity == view.identity);
            let index = Arc::new(Index::new(view.identity.clone(), view.map.clone()));
            slots.push((index, file.map(|place| files.remove(place))));
        }
        let started: Vec<_> = slots.iter().map(|(index, _)| Arc::clone(index)).collect();
        let indexer = Indexer::start(&self.context, name, slots);
        self.indexers.lock().insert(name.to_owned(), indexer);
        for (view, index) in design.views.iter().zip(started) {
            let local = LocalIndex {
                context: Arc::clone(&self.context),
                index,
                is_late,
            };
            view.set_index(self.context.partition.id(), Some(local));
        }
    }

    /// Stops indexing and hands over the files. Queries still see the last snapshots.
    pub fn stop(&self, name: &str) -> Vec<Writer> {
        let indexer = self.indexers.lock().remove(name);
        indexer.map(|it| it.stop()).unwrap_or_default()
    }

    /// Stops all indexing, and saves the indexes.
    pub fn close(&self) {
        self.key_indexes.close();
        let indexers = std::mem::take(&mut *self.indexers.lock());
        for indexer in indexers.values() {
            index::save(&self.context, indexer.stop());
        }
    }

    /// Whether every index has failed, or has reached the position at which the copy was first seen
    /// to have caught up. It hurries the first that has not.
    pub fn is_built(&self, designs: &Designs) -> bool {
        let partition = &self.context.partition;
        let Some(position) = self.context.caught_up_at() else {
            return false;
        };
        let is_built = |index: &Index| {
            let is_built = index.snapshot_at(Some(position)).is_some() || index.fault().is_some();
            if !is_built {
                index.hurry();
            }
            is_built
        };
        let views = designs.values().flat_map(|design| &design.views);
        let mut locals = views.map(|view| view.index(partition.id()));
        locals.all(|local| local.is_some_and(|it| is_built(&it.index)))
            && self.key_indexes.all(is_built)
    }
}
