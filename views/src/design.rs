//! A design document at work: its views, each with an index in every partition that is here.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwapOption;
use taproom_store::sharing::pack;
use taproom_store::{Manifest, Partition, PartitionId, StoredDesign};
use tokio::sync::{Notify, Semaphore};

use crate::context::{Context, PartitionContext};
use crate::definition::{Definition, Reduce};
use crate::feed::Position;
use crate::index::{Identity, Index, SharedMap};
use crate::pools::SCRIPT_REQUESTS_MAX;
use crate::script::{Cancel, MapFunction, ReduceFunction, ScriptError, ScriptHost};
use crate::{Error, Result};

/// How many queries of one view run its reduce function at once. It is less than the bucket's
/// limit, so that one function that never returns leaves room for the other views' reductions.
const REDUCING_MAX: usize = SCRIPT_REQUESTS_MAX - 1;

/// A design document as it was saved.
#[derive(Debug, Clone)]
pub struct DesignDocument {
    /// Without `_design/`.
    pub name: String,
    /// Its JSON text.
    pub body: String,
    /// Changes with every save.
    pub revision: String,
}

impl DesignDocument {
    pub(crate) fn new(name: &str, stored: &StoredDesign) -> Self {
        let checksum = crc32fast::hash(stored.body.as_bytes());
        Self {
            name: name.to_owned(),
            body: stored.body.clone(),
            revision: format!("{}-{checksum:08x}", stored.revision),
        }
    }
}

pub struct Design {
    pub views: Vec<Arc<View>>,
}

pub struct View {
    /// Never repeats, so that nothing cached for one definition is served for another.
    pub id: u64,
    pub definition: Definition,
    pub identity: Identity,
    /// Tells nodes whether they have the same definition.
    pub fingerprint: u32,
    pub map: SharedMap,
    /// By partition.
    indexes: Box<[ArcSwapOption<LocalIndex>]>,
    is_retired: AtomicBool,
    retiring: Notify,
    /// Part of each cached result's key, so that a purge voids even one that is being computed.
    pub cache_purges: AtomicU64,
    reduce: Arc<OnceLock<ReduceFunction>>,
    /// A query holds one of these while it waits for the reduce function.
    pub reducing: Arc<Semaphore>,
}

/// A view's index in this node's copy of one partition.
pub struct LocalIndex {
    pub context: Arc<PartitionContext>,
    pub index: Arc<Index>,
    /// Whether the view existed before this copy had caught up. Another node's index may then have
    /// shown rows that this one does not have yet.
    pub is_late: bool,
}

impl LocalIndex {
    pub fn id(&self) -> PartitionId {
        self.context.partition.id()
    }

    /// No older snapshot is shown, however stale an answer the query allows.
    pub fn oldest_shown(&self) -> Option<Position> {
        let flushed_at = self.context.flushed_at.load();
        let caught_up_at = self.is_late.then(|| self.context.caught_up_at()).flatten();
        let both = flushed_at.as_deref().into_iter().chain(caught_up_at);
        both.reduce(|a, b| if a.covers(b) { a } else { b }).cloned()
    }
}

/// A view's functions, where they have been compiled already. Clones share them.
#[derive(Clone, Default)]
pub struct Functions {
    pub map: SharedMap,
    pub reduce: Arc<OnceLock<ReduceFunction>>,
}

impl Functions {
    /// Checks the functions of a view, naming in any error the one at fault.
    pub fn compile(scripts: &ScriptHost, view: &Definition, cancel: &Cancel) -> Result<Self> {
        let blame = |function: &'static str| {
            move |error| match error {
                ScriptError::Invalid(reason) | ScriptError::Halted(reason) => {
                    Error::InvalidDesign(format!("{function}: {reason}"))
                }
                other => other.into(),
            }
        };
        let map = MapFunction::compile(scripts, &view.map, view.force_boa, cancel);
        let map = map.map_err(blame("map"))?.into();
        let reduce = match &view.reduce {
            Some(Reduce::Custom(source)) => {
                Some(ReduceFunction::compile(scripts, source, cancel).map_err(blame("reduce"))?)
            }
            _ => None,
        };
        let reduce = Arc::new(reduce.map(OnceLock::from).unwrap_or_default());
        Ok(Self { map, reduce })
    }
}

impl Design {
    /// Its views have no indexes yet.
    pub fn new(
        context: &Context,
        name: &str,
        views: impl IntoIterator<Item = (Definition, Functions)>,
    ) -> Self {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let (manifest, partitions) = (context.bucket.manifest(), context.bucket.partition_count());
        let view = |(definition, functions): (Definition, Functions)| {
            let identity = Identity::new(name, &definition, &manifest);
            let fingerprint = crc32fast::hash(&pack(&(&identity, &definition.reduce)));
            Arc::new(View {
                id: IDS.fetch_add(1, Ordering::Relaxed),
                identity,
                fingerprint,
                definition,
                map: functions.map,
                indexes: (0..partitions).map(|_| ArcSwapOption::empty()).collect(),
                is_retired: AtomicBool::new(false),
                retiring: Notify::new(),
                cache_purges: AtomicU64::new(0),
                reducing: Arc::new(Semaphore::new(REDUCING_MAX)),
                reduce: functions.reduce,
            })
        };
        let views = views.into_iter().map(view).collect();
        Self { views }
    }

    pub fn view(&self, name: &str) -> Option<&Arc<View>> {
        self.views.iter().find(|view| view.definition.name == name)
    }

    /// Whether starting again with these definitions would change nothing.
    pub fn is_running(&self, definitions: &[Definition]) -> bool {
        let running = self
            .views
            .iter()
            .filter(|view| !view.indexes().any(|it| it.index.is_halted()));
        running.map(|view| &view.definition).eq(definitions)
            && definitions.len() == self.views.len()
    }

    /// Whether its collection has been dropped, or made, since it started.
    pub fn is_outdated_by(&self, manifest: &Manifest) -> bool {
        self.views.first().is_some_and(|view| {
            let identity = &view.identity;
            *identity != Identity::new(&identity.design, &view.definition, manifest)
        })
    }

    /// Sends away the queries that are waiting for these views, and forgets what they cached.
    pub fn retire(&self, context: &Context) {
        for view in &self.views {
            view.is_retired.store(true, Ordering::Release);
            view.retiring.notify_waiters();
            context.results.forget(&[view.id]);
            for local in view.indexes() {
                local.index.retire();
                (local.context.reductions).remove_if(|(id, _)| *id == view.id);
            }
        }
    }
}

impl View {
    /// Its index in a partition, if this node has a copy of that.
    pub fn index(&self, id: PartitionId) -> Option<Arc<LocalIndex>> {
        self.indexes.get(usize::from(id.0))?.load_full()
    }

    /// Its index in this very copy.
    pub fn index_in(&self, copy: &Arc<Partition>) -> Option<Arc<LocalIndex>> {
        (self.index(copy.id())).filter(|local| Arc::ptr_eq(&local.context.partition, copy))
    }

    /// Its indexes on this node, those of standbys included.
    pub fn indexes(&self) -> impl Iterator<Item = Arc<LocalIndex>> {
        self.indexes.iter().filter_map(ArcSwapOption::load_full)
    }

    /// Queries that are waiting for the one that was there are sent away.
    pub fn set_index(&self, id: PartitionId, local: Option<LocalIndex>) {
        if let Some(old) = self.indexes[usize::from(id.0)].swap(local.map(Arc::new)) {
            old.index.retire();
        }
    }

    /// Whether it has been replaced, deleted or closed.
    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Ordering::Acquire)
    }

    /// Waits until it is.
    pub async fn retired(&self) {
        let retiring = self.retiring.notified();
        if !self.is_retired() {
            retiring.await;
        }
    }

    /// The custom reduce function, compiled at its first use.
    pub fn reduce_function(
        &self,
        scripts: &ScriptHost,
        cancel: &Cancel,
    ) -> Result<&ReduceFunction, ScriptError> {
        match (self.reduce.get(), &self.definition.reduce) {
            (Some(function), _) => Ok(function),
            (None, Some(Reduce::Custom(source))) => {
                let function = ReduceFunction::compile(scripts, source, cancel)?;
                Ok(self.reduce.get_or_init(|| function))
            }
            (None, _) => Err(ScriptError::Invalid(
                "the view has no reduce function".into(),
            )),
        }
    }
}
