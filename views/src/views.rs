//! The design documents of one bucket, at work on this node's copies of its partitions.
//!
//! Queries find a view without taking a lock. Design documents live in the bucket's settings, which
//! any node may change, and indexes start and stop only by following those.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use arc_swap::{ArcSwap, ArcSwapOption};
use parking_lot::Mutex;
use taproom_store::{Bucket, CollectionId, Partition, PartitionId, Settings, StoredDesign};

use crate::attached::{Attached, Designs};
use crate::context::{Context, PartitionContext};
use crate::definition::{self, Definition};
use crate::design::{Design, DesignDocument, Functions, View};
use crate::feed::Position;
use crate::index::Writer;
use crate::key_index::KeyIndex;
use crate::keys::KeyCompiler;
use crate::live::LiveViews;
use crate::pools::Pools;
use crate::{Error, Result, blocking};

/// The views of one bucket. Clones share them.
#[derive(Clone)]
pub struct Views {
    pub(crate) context: Arc<Context>,
    pub(crate) live: Arc<LiveViews>,
    pub(crate) state: Arc<State>,
}

pub struct State {
    running: ArcSwap<Designs>,
    /// By partition.
    attached: Box<[ArcSwapOption<Attached>]>,
    /// Held while `running` or `attached` is being changed.
    changing: Mutex<Changing>,
    key_compiler: Option<KeyCompiler>,
    /// This node's saves and deletions take turns, so that at most one holds a thread.
    pub saving: Arc<tokio::sync::Mutex<()>>,
    /// What the save under way has compiled.
    pub compiled: Mutex<Weak<Compiled>>,
}

/// A design document's name, and its views.
pub type Compiled = (String, Vec<(Definition, Functions)>);

#[derive(Default)]
struct Changing {
    is_closed: bool,
    followed: Option<Arc<Settings>>,
}

/// Opening, following the settings, and closing.
impl Views {
    /// Reads the bucket's design documents, and attaches an embedded bucket's partition. Blocks
    /// briefly.
    pub fn open(bucket: Arc<Bucket>, pools: &Pools) -> Self {
        let partitions = 0..bucket.partition_count();
        let views = Self {
            state: Arc::new(State {
                running: ArcSwap::default(),
                attached: partitions.map(|_| ArcSwapOption::empty()).collect(),
                changing: Mutex::default(),
                key_compiler: pools.key_compiler,
                saving: Arc::default(),
                compiled: Mutex::default(),
            }),
            context: Arc::new(Context::new(bucket, pools)),
            live: Arc::default(),
        };
        views.follow_settings();
        if let Some(partition) = views.context.bucket.sole() {
            views.attach(partition);
        }
        views
    }

    /// Opens the indexes of a copy, owner or standby, and starts bringing them up to date. An index
    /// file that is missing, damaged or outdated is rebuilt in the background. Blocks briefly.
    pub fn attach(&self, partition: &Arc<Partition>) {
        let mut changing = self.state.changing.lock();
        if changing.is_closed {
            return;
        }
        self.remove(partition.id());
        self.follow(&mut changing);
        let context = PartitionContext::new(&self.context, partition);
        let attached = Attached::open(context, &self.running(), self.state.key_compiler);
        self.state.attached[usize::from(partition.id().0)].store(Some(Arc::new(attached)));
    }

    /// Stops indexing a copy and saves its indexes. Call it before closing the copy. Blocks.
    pub fn detach(&self, id: PartitionId) {
        let _changing = self.state.changing.lock();
        self.remove(id);
    }

    fn remove(&self, id: PartitionId) {
        let slot = self.state.attached.get(usize::from(id.0));
        if let Some(attached) = slot.and_then(|slot| slot.swap(None)) {
            let running = self.running();
            for view in running.values().flat_map(|design| &design.views) {
                view.set_index(id, None);
            }
            attached.close();
        }
    }

    /// Stops indexing and saves the indexes. Call it before closing the bucket. Blocks.
    pub fn close(&self) {
        let mut changing = self.state.changing.lock();
        if !std::mem::replace(&mut changing.is_closed, true) {
            self.all_attached().for_each(|attached| attached.close());
            (self.running().values()).for_each(|design| design.retire(&self.context));
        }
    }

    /// Call this on every node after a flush, so that no query shows what was there before.
    pub fn flushed(&self) {
        for attached in self.all_attached() {
            let context = &attached.context;
            let latest = |_: &_| Some(Arc::new(Position::latest(&context.partition)));
            context.flushed_at.rcu(latest);
        }
        self.context.note_flush();
    }

    /// Call this after the bucket's settings have changed. It runs the design documents and SQL++
    /// indexes that they now have. The views of a collection that has been dropped are empty until
    /// another has its name. Blocks.
    pub fn follow_settings(&self) {
        self.follow(&mut self.state.changing.lock());
    }

    fn follow(&self, changing: &mut Changing) {
        let (settings, before) = (self.context.bucket.settings(), &changing.followed);
        if changing.is_closed || before.as_ref().is_some_and(|it| Arc::ptr_eq(it, &settings)) {
            return;
        }
        let running = self.running();
        for name in running.keys() {
            if !settings.design_documents.contains_key(name) {
                self.replace(name, None);
            }
        }
        for (name, stored) in &settings.design_documents {
            let stored_before = (before.as_ref()).and_then(|it| it.design_documents.get(name));
            let old = (running.get(name)).filter(|old| !old.is_outdated_by(&settings.manifest));
            if old.is_some() && stored_before == Some(stored) {
                continue;
            }
            let definitions = parse(name, stored);
            if !old.is_some_and(|old| old.is_running(&definitions)) {
                let views = self.with_functions(name, definitions);
                self.replace(name, Some(Design::new(&self.context, name, views)));
            }
        }
        for attached in self.all_attached() {
            let mut files = Vec::new();
            attached.key_indexes.follow_settings(&mut files);
            files.into_iter().for_each(Writer::remove);
        }
        changing.followed = Some(settings);
    }

    /// A save on this node has compiled the functions already. Others are compiled when needed.
    fn with_functions(&self, name: &str, views: Vec<Definition>) -> Vec<(Definition, Functions)> {
        match self.state.compiled.lock().upgrade().as_deref() {
            Some((saved, compiled))
                if saved == name && compiled.iter().map(|(view, _)| view).eq(&views) =>
            {
                compiled.clone()
            }
            _ => (views.into_iter().map(|view| (view, Functions::default()))).collect(),
        }
    }

    /// Runs `design` under `name`, with those of the old indexes that still suit it.
    fn replace(&self, name: &str, design: Option<Design>) {
        let mut unused = Vec::new();
        for attached in self.all_attached() {
            let mut files = attached.stop(name);
            if let Some(design) = &design {
                attached.start(name, design, &mut files, true);
            }
            unused.append(&mut files);
        }
        let mut running = BTreeMap::clone(&self.running());
        let old = match design {
            Some(design) => running.insert(name.to_owned(), Arc::new(design)),
            None => running.remove(name),
        };
        self.state.running.store(Arc::new(running));
        old.inspect(|old| old.retire(&self.context));
        unused.into_iter().for_each(Writer::remove);
    }

    /// It may wait for a change under way.
    pub(crate) fn check_open(&self) -> Result<()> {
        if self.state.changing.lock().is_closed {
            return Err(Error::Unavailable("the bucket is closing".into()));
        }
        Ok(())
    }
}

/// Finding design documents and indexes. None of these waits, unless it says so.
impl Views {
    /// Whether a copy's indexes are far enough for it to be handed the partition. One that cannot
    /// be built counts as built.
    pub fn is_built(&self, id: PartitionId) -> bool {
        (self.attached(id)).is_some_and(|attached| attached.is_built(&self.running()))
    }

    /// Those indexes of a collection that have trees, built or not, in this node's copy of a
    /// partition.
    pub fn key_indexes(
        &self,
        partition: PartitionId,
        collection: CollectionId,
    ) -> Option<Arc<[KeyIndex]>> {
        let attached = self.state.attached.get(usize::from(partition.0))?.load();
        attached.as_ref()?.key_indexes.of(collection)
    }

    /// A design document as it was saved.
    pub fn design(&self, name: &str) -> Option<DesignDocument> {
        let settings = self.context.bucket.settings();
        Some(DesignDocument::new(
            name,
            settings.design_documents.get(name)?,
        ))
    }

    /// Every design document, in order of name.
    pub fn designs(&self) -> Vec<DesignDocument> {
        let settings = self.context.bucket.settings();
        let stored = settings.design_documents.iter();
        stored
            .map(|(name, stored)| DesignDocument::new(name, stored))
            .collect()
    }

    fn attached(&self, id: PartitionId) -> Option<Arc<Attached>> {
        self.state.attached.get(usize::from(id.0))?.load_full()
    }

    fn all_attached(&self) -> impl Iterator<Item = Arc<Attached>> {
        (self.state.attached.iter()).filter_map(ArcSwapOption::load_full)
    }

    pub(crate) fn running(&self) -> Arc<Designs> {
        self.state.running.load_full()
    }

    /// Waits for a change under way, whose settings others can already see.
    pub(crate) async fn running_after_changes(&self) -> Arc<Designs> {
        let views = self.clone();
        let follow = move |_: &_| views.follow_settings();
        let _ = blocking::run(&self.context.lanes.queries, follow).await;
        self.running()
    }

    pub(crate) fn running_design(&self, name: &str) -> Result<Arc<Design>> {
        (self.state.running.load().get(name).cloned()).ok_or_else(|| no_design(name))
    }

    pub(crate) fn view(&self, design: &str, view: &str) -> Result<Arc<View>> {
        let running = self.state.running.load();
        let found = running.get(design).ok_or_else(|| no_design(design))?;
        found.view(view).cloned().ok_or_else(|| {
            let names: Vec<_> = found
                .views
                .iter()
                .map(|view| &view.definition.name)
                .collect();
            Error::NotFound(format!(
                "design document {design:?} has no view named {view:?}; it has {names:?}"
            ))
        })
    }
}

fn parse(name: &str, stored: &StoredDesign) -> Vec<Definition> {
    definition::parse_design(stored.body.as_bytes()).unwrap_or_else(|error| {
        log::error!("design document {name:?} has no views until it is fixed: {error}");
        Vec::new()
    })
}

pub fn no_design(name: &str) -> Error {
    Error::NotFound(format!("there is no design document named {name:?}"))
}
