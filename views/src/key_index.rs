//! SQL++'s indexes: views whose map is a [`KeyFunction`].
//!
//! Those of one collection share an indexer, as the views of a design document do. An entry's
//! value is its document's expiry, if it has one, so the tree's summaries tell whether a range
//! holds anything that has expired but has not been deleted yet.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use taproom_store::{CollectionId, StoredIndex};

use crate::context::PartitionContext;
use crate::feed::Position;
use crate::index::{self, Identity, Index, Indexer, Snapshot, Writer};
use crate::keys::{KeyCompiler, KeyFunction};
use crate::row::StoredRow;
use crate::tree::{Access, Reader, TreeError};
use crate::{Error, Result, collation};

/// A reader stops caching leaves after this many entries, so that a long scan evicts nothing.
const CACHED_ENTRIES: u64 = 4096;

/// The indexes of one partition. The caller makes one change to them at a time.
pub struct KeyIndexes {
    context: Arc<PartitionContext>,
    compile: Option<KeyCompiler>,
    running: ArcSwap<BTreeMap<CollectionId, Arc<Group>>>,
}

/// The indexes of one collection.
struct Group {
    stored: Vec<StoredIndex>,
    indexes: Arc<[KeyIndex]>,
    indexer: Indexer,
}

impl Group {
    fn stop(&self) -> Vec<Writer> {
        let files = self.indexer.stop();
        self.indexes.iter().for_each(|it| it.index.retire());
        files
    }
}

impl KeyIndexes {
    /// Each index takes from `files` the one that it wrote, if that is there.
    pub fn open(
        context: &Arc<PartitionContext>,
        compile: Option<KeyCompiler>,
        files: &mut Vec<Writer>,
    ) -> Self {
        let indexes = Self {
            context: Arc::clone(context),
            compile,
            running: ArcSwap::default(),
        };
        indexes.follow_settings(files);
        indexes
    }

    /// Runs the indexes that the settings now have. Leaves in `files` those that none needs.
    pub fn follow_settings(&self, files: &mut Vec<Writer>) {
        let settings = self.context.common.bucket.settings();
        let mut wanted = BTreeMap::<_, Vec<_>>::new();
        for stored in settings
            .live_indexes()
            .filter(|it| !it.is_deferred && !it.keys.is_empty())
        {
            wanted
                .entry(stored.collection)
                .or_default()
                .push(stored.clone());
        }
        let mut running = BTreeMap::clone(&self.running.load());
        running.retain(|collection, group| {
            let is_current = wanted.get(collection) == Some(&group.stored);
            if !is_current {
                files.extend(group.stop());
            }
            is_current
        });
        for (collection, stored) in wanted {
            running
                .entry(collection)
                .or_insert_with(|| Arc::new(self.start(collection, stored, files)));
        }
        self.running.store(Arc::new(running));
    }

    fn start(
        &self,
        collection: CollectionId,
        stored: Vec<StoredIndex>,
        files: &mut Vec<Writer>,
    ) -> Group {
        let (mut indexes, mut slots) = (Vec::new(), Vec::new());
        for (definition, compile) in stored.iter().filter_map(|it| Some(it).zip(self.compile)) {
            let function = match compile(definition) {
                Ok(function) => function,
                Err(error) => {
                    log::error!(
                        "index {:?} is not used until it is made again: {error}",
                        definition.name
                    );
                    continue;
                }
            };
            let identity = Identity::of_keys(&definition.name, function.identity(), collection);
            let file = files.iter().position(|file| file.identity == identity);
            let index = Arc::new(Index::with_keys(identity, Arc::clone(&function)));
            slots.push((Arc::clone(&index), file.map(|place| files.remove(place))));
            indexes.push(KeyIndex {
                context: Arc::clone(&self.context),
                index,
                function,
            });
        }
        let name = format!("the SQL++ indexes of collection {:x}", collection.0);
        Group {
            stored,
            indexes: indexes.into(),
            indexer: Indexer::start(&self.context, &name, slots),
        }
    }

    pub fn of(&self, collection: CollectionId) -> Option<Arc<[KeyIndex]>> {
        (self.running.load().get(&collection)).map(|group| Arc::clone(&group.indexes))
    }

    pub fn all(&self, test: impl Fn(&Index) -> bool) -> bool {
        let running = self.running.load();
        (running.values()).all(|group| group.indexes.iter().all(|it| test(&it.index)))
    }

    pub fn close(&self) {
        for group in self.running.load_full().values() {
            index::save(&self.context, group.stop());
        }
    }
}

/// One index, in one partition. Nothing here waits, unless it says so.
pub struct KeyIndex {
    context: Arc<PartitionContext>,
    index: Arc<Index>,
    function: Arc<dyn KeyFunction>,
}

/// How much a built index holds.
#[derive(Clone, Copy, Default)]
pub struct KeyCounts {
    /// How many entries it has.
    pub entries: u64,
    /// How many documents have none because its function failed on them.
    pub failed_docs: u64,
}

impl KeyIndex {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.index.identity.view
    }

    /// What the compiler made of its definition.
    pub fn function(&self) -> &dyn KeyFunction {
        &*self.function
    }

    /// `None` until it has been built.
    pub fn counts(&self) -> Option<KeyCounts> {
        let snapshot = self.index.snapshot()?;
        Some(KeyCounts {
            entries: snapshot.rows.len(),
            failed_docs: snapshot.failures.len(),
        })
    }

    /// Whether a change to its collection's indexes has put another in its place.
    pub fn is_replaced(&self) -> bool {
        self.index.is_retired()
    }

    /// A reader that sees every acknowledged write and never waits for the disk, if the index is
    /// that far.
    pub fn read_now(&self) -> Option<KeyReader> {
        let snapshot = self
            .index
            .snapshot_at(Some(&Position::latest(&self.context.partition)))?;
        Some(self.reader(&snapshot, Access::Instant))
    }

    /// Waits for a reader that sees every acknowledged write. Gives `None` once `keep_waiting`,
    /// which is asked ten times a second, says no.
    pub async fn read(&self, keep_waiting: impl Fn() -> bool) -> Result<Option<KeyReader>> {
        let position = Position::latest(&self.context.partition);
        while keep_waiting() {
            let wait = self
                .index
                .wait_for_snapshot(Some(&position), Duration::from_millis(100));
            if let Some(snapshot) = wait.await? {
                return Ok(Some(self.reader(&snapshot, Access::Blocking)));
            }
        }
        Ok(None)
    }

    fn reader(&self, snapshot: &Snapshot, access: Access) -> KeyReader {
        KeyReader {
            index: Arc::clone(&self.index),
            rows: snapshot.rows.reader(access),
            failures: snapshot.failures.reader(access),
            now_s: self.context.common.bucket.clock().now_s().into(),
            entries_read: 0,
        }
    }
}

/// Reads one snapshot of a [`KeyIndex`] by rank, which is an entry's place in order.
///
/// A method gives `None` if it would have to wait for the disk, and the reader may not.
pub struct KeyReader {
    index: Arc<Index>,
    rows: Reader,
    failures: Reader,
    now_s: f64,
    entries_read: u64,
}

/// Turns a read that would have had to wait for the disk into `None`.
fn settle<T>(index: &Index, read: Result<T, TreeError>) -> Result<Option<T>> {
    match read {
        Ok(found) => Ok(Some(found)),
        Err(TreeError::WouldBlock) => Ok(None),
        Err(error) => {
            // If the file is damaged, this starts its rebuilding.
            index.hurry();
            Err(Error::from(error))
        }
    }
}

impl KeyReader {
    /// How many entries are less than `key`.
    pub fn rank(&mut self, key: &[u8]) -> Result<Option<u64>> {
        settle(&self.index, self.rows.rank(key))
    }

    /// Whether the document of any of these entries has expired.
    pub fn has_expired(&self, ranks: Range<u64>) -> Result<Option<bool>> {
        if self.rows.tree.summary().min > self.now_s {
            return Ok(Some(false));
        }
        settle(
            &self.index,
            self.rows.summarise(ranks).map(|it| it.min <= self.now_s),
        )
    }

    /// Sets `key` and `id` to those of an entry, and says whether its document has yet to expire.
    pub fn entry(&mut self, rank: u64, key: &mut Vec<u8>, id: &mut String) -> Result<Option<bool>> {
        self.entries_read += 1;
        if self.entries_read == CACHED_ENTRIES && self.rows.access == Access::Blocking {
            self.rows.access = Access::Sweeping;
        }
        let read = self.rows.entry(rank).map(StoredRow::new).map(|row| {
            row.sort_key().clone_into(key);
            row.with_id(|own| own.clone_into(id));
            collation::parse_number(row.emitted.value).is_none_or(|expiry| expiry > self.now_s)
        });
        settle(&self.index, read)
    }

    /// How many documents the function failed on.
    pub fn failed_docs(&self) -> u64 {
        self.failures.tree.len()
    }

    /// The key of one of those.
    pub fn failed_key(&mut self, rank: u64) -> Result<Option<Vec<u8>>> {
        settle(
            &self.index,
            self.failures.entry(rank).map(|(key, _)| key.to_vec()),
        )
    }
}
