//! A bucket: a name, its settings and its quota, and the partition that has each key.
//!
//! An embedded server's bucket has one partition, which shares its folder. In a cluster, this node
//! has copies of some of them, and operations on the others go to their owners.
//!
//! Lock order: `configuring`, then a partition's.

mod reconfigure;
mod settings_file;
mod shared;

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
pub(crate) use settings_file::is_dropped;
pub use shared::SharedBucket;
use tokio::sync::watch;

use crate::error::AtPath;
use crate::fs::folder_bytes;
use crate::partition::{Common, EditRequest, NotResident, Partition, atomic};
use crate::peers::Sharing;
use crate::ram::{SHARDS, Table};
use crate::resources::Resources;
use crate::routing::{self, Reading, Retry, Snapshots, Spread};
use crate::tasks::{Health, Lane, Next, Task};
use crate::traffic::Traffic;
use crate::{
    Action, Bookmark, Chore, Clock, CollectionId, Document, DocumentRef, Error, Gone, Key, KeyRef,
    Lookup, Manifest, Meta, Part, PartitionId, Record, Refusal, Reservation, Result, Settings,
    ShardLoad, Stats, Tail, Tombstones, Watcher, Write, Written,
};

const TRAFFIC_TICK: Duration = Duration::from_secs(1);

enum Partitions {
    Sole(Arc<Partition>),
    Shared(SharedBucket),
}

use Partitions::{Shared, Sole};

/// A named set of documents with a RAM quota of its own.
pub struct Bucket {
    name: String,
    uuid: String,
    folder: PathBuf,
    common: Arc<Common>,
    partitions: Partitions,
    counting_traffic: Task,
    configuring: Arc<Mutex<()>>,
    closing: watch::Sender<bool>,
}

/// Its life.
impl Bucket {
    pub(crate) fn create(resources: &Resources, folder: &Path, settings: &Settings) -> Result<()> {
        std::fs::create_dir(folder).at(folder)?;
        resources.engines.create(folder)?;
        settings_file::save(&*resources.options.files, folder, settings)
    }

    pub(crate) fn open(folder: &Path, resources: &Arc<Resources>) -> Result<Arc<Self>> {
        let common = Common::new(resources, settings_file::load(folder)?);
        let partition = Partition::open(folder, &common, None)?;
        Ok(Self::new(
            folder,
            common,
            Sole(partition.into()),
            Arc::default(),
        ))
    }

    pub(crate) fn open_shared(
        folder: &Path,
        resources: &Arc<Resources>,
        settings: Settings,
        sharing: Arc<dyn Sharing>,
    ) -> Result<Arc<Self>> {
        let (common, configuring) = (
            Common::new(resources, settings),
            Arc::<Mutex<()>>::default(),
        );
        let shared = SharedBucket::open(folder, common.clone(), sharing, configuring.clone())?;
        Ok(Self::new(folder, common, Shared(shared), configuring))
    }

    fn new(
        folder: &Path,
        common: Arc<Common>,
        partitions: Partitions,
        configuring: Arc<Mutex<()>>,
    ) -> Arc<Self> {
        let traffic = common.traffic.clone();
        let tick = move || {
            traffic.tick();
            Ok::<_, Infallible>(Next::After(TRAFFIC_TICK))
        };
        let remedy = "It has been restarted. Counts of hot keys may be short.";
        let counting_traffic =
            (common.chores).task("counting traffic", remedy, &common.health, tick);
        if common.resources.options.background {
            counting_traffic.wake_within(TRAFFIC_TICK);
        }
        Arc::new(Self {
            name: common.settings.load().name.clone(),
            uuid: (folder.file_name().unwrap_or_default().to_string_lossy()).into_owned(),
            folder: folder.to_owned(),
            common,
            partitions,
            counting_traffic,
            configuring,
            closing: watch::Sender::new(false),
        })
    }

    pub(crate) fn close(&self) -> Result<()> {
        let _configuring = self.configuring.lock();
        let closed: Vec<_> = self.copies().iter().map(|copy| copy.close()).collect();
        self.announce_closed();
        closed.into_iter().collect()
    }

    /// Makes its folder one that the next start deletes, and closes it. After a failure it is as
    /// it was.
    pub(crate) fn discard(&self) -> Result<()> {
        let _configuring = self.configuring.lock();
        if self.shared().is_none() {
            settings_file::mark_dropped(&*self.common.resources.options.files, &self.folder)?;
        }
        for copy in self.copies() {
            copy.discard();
            copy.release();
        }
        self.announce_closed();
        Ok(())
    }

    fn announce_closed(&self) {
        self.counting_traffic.stop();
        self.shared().inspect(|shared| shared.mark_closed());
        self.closing.send_replace(true);
        self.common.signals.raise();
    }

    /// Whether it has been dropped or closed. Never waits.
    #[inline]
    pub fn is_closed(&self) -> bool {
        match &self.partitions {
            Sole(partition) => partition.is_closed(),
            Shared(shared) => shared.is_closed(),
        }
    }

    fn check_open(&self) -> Result<()> {
        (!self.is_closed())
            .then_some(())
            .ok_or_else(|| Error::NoBucket(self.name.clone()))
    }

    /// Resolves once it is dropped or closed.
    pub async fn closed(&self) {
        let mut closing = self.closing.subscribe();
        closing.wait_for(|&is_closed| is_closed).await.ok();
    }

    #[doc(hidden)]
    pub fn run_chore(&self, chore: Chore) -> Result<()> {
        (self.copies().iter()).try_for_each(|copy| copy.run_chore(chore))
    }
}

/// Its settings.
impl Bucket {
    /// Its current settings. Never waits.
    pub fn settings(&self) -> Arc<Settings> {
        self.common.settings.load_full()
    }

    /// Its scopes and collections. Never waits.
    pub fn manifest(&self) -> Arc<Manifest> {
        self.common.settings.load().manifest.clone()
    }

    /// The collection that is called exactly `scope.name`, if there is one. Never waits.
    #[inline]
    pub fn collection_named(&self, name: &str) -> Option<CollectionId> {
        self.common.settings.load().manifest.find(name)
    }

    /// Changes the settings atomically and durably, and applies them on every node. Returns what
    /// `change` does. That is called again if another node has changed them meanwhile.
    ///
    /// A new type field has every document read again, and writes wait for that. The documents of
    /// a dropped collection are gone on return, and their space is freed in the background.
    ///
    /// In a cluster this waits until every node has adopted the change, this one included. So the
    /// caller must hold no lock that is taken when new settings are adopted.
    pub fn update_settings<T>(&self, mut change: impl FnMut(&mut Settings) -> T) -> Result<T> {
        let _configuring = self.shared().is_none().then(|| self.configuring.lock());
        loop {
            self.check_open()?;
            let old = self.settings();
            let mut new = Settings::clone(&old);
            let outcome = change(&mut new);
            if new.name != old.name {
                return Err(Error::BadSetting {
                    field: "name",
                    reason: "a bucket cannot be renamed".to_owned(),
                });
            }
            new.validate()?;
            match self.shared() {
                None => self.apply_settings(new)?,
                Some(shared) if shared.save_settings(&old, new)? => {}
                Some(_) => continue,
            }
            return Ok(outcome);
        }
    }

    /// Applies the settings that a cluster's catalog has now.
    pub fn adopt_settings(&self, new: Settings) -> Result<()> {
        let _configuring = self.configuring.lock();
        self.check_open()?;
        self.apply_settings(new)
    }

    fn apply_settings(&self, new: Settings) -> Result<()> {
        let save = |settings: &Settings| match self.partitions {
            Sole(_) => {
                let files = &*self.common.resources.options.files;
                settings_file::save(files, &self.folder, settings)
            }
            // The catalog has them.
            Shared(_) => Ok(()),
        };
        reconfigure::apply(&self.common, &self.copies(), new, save)
    }
}

/// Its partitions. None of these waits.
impl Bucket {
    /// Its side in a cluster, if it is in one.
    #[inline]
    pub fn shared(&self) -> Option<&SharedBucket> {
        match &self.partitions {
            Sole(_) => None,
            Shared(shared) => Some(shared),
        }
    }

    /// An embedded bucket's one partition.
    #[inline]
    pub fn sole(&self) -> Option<&Arc<Partition>> {
        match &self.partitions {
            Sole(partition) => Some(partition),
            Shared(_) => None,
        }
    }

    /// How many it has, on all nodes.
    pub fn partition_count(&self) -> usize {
        self.shared().map_or(1, |it| it.router.copies.count())
    }

    /// The one that has a key.
    #[inline]
    pub fn partition_of(&self, name: &[u8]) -> PartitionId {
        (self.shared()).map_or(PartitionId(0), |it| it.router.copies.id_of(name))
    }

    /// The one that has a vBucket.
    pub fn partition_of_vbucket(&self, vbucket: usize) -> PartitionId {
        PartitionId((vbucket % self.partition_count()) as u8)
    }

    /// This node's copies, standbys included.
    pub fn copies(&self) -> Vec<Arc<Partition>> {
        match &self.partitions {
            Sole(partition) => vec![partition.clone()],
            Shared(shared) => shared.router.copies.all(),
        }
    }

    /// This node's copy of one, or [`Error::NotOwner`] unless it has one that may answer.
    pub fn local(&self, id: PartitionId, reading: Reading) -> Result<Arc<Partition>> {
        match &self.partitions {
            Sole(partition) => Ok(partition.clone()),
            Shared(shared) => shared.router.copies.get(id, reading),
        }
    }

    /// Whether this node would answer for a key by itself.
    #[inline]
    pub fn has_here(&self, name: &[u8], reading: Reading) -> bool {
        self.shared().is_none_or(|shared| {
            (shared.router.copies.borrow(name).as_ref()).is_some_and(|copy| reading.admits(copy))
        })
    }

    /// Where to read each of them, or [`Error::NotOwner`] if one is nowhere.
    pub fn spread(&self, reading: Reading) -> Result<Spread> {
        match &self.partitions {
            Sole(_) => Ok(Spread {
                here: self.copies(),
                ..Spread::default()
            }),
            Shared(shared) => shared.router.spread(reading),
        }
    }

    /// Begins an operation that tries again when a partition has moved.
    pub fn retry(&self) -> Retry {
        Retry::new(self.shared().map(|it| it.router.sharing.clone()))
    }
}

/// What it is, and what it lends to the layers above.
impl Bucket {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// 32 hex digits that no other bucket has, not even an earlier one of the same name.
    pub fn uuid(&self) -> &str {
        &self.uuid
    }

    /// Its folder, in which other layers keep derived files. It is deleted with the bucket.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The store's clock.
    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.common.resources.options.clock
    }

    /// What is wrong with its background work.
    pub fn health(&self) -> &Health {
        &self.common.health
    }

    /// Its share of the threads for long scans. Keep each job short, so that others get a turn.
    pub fn scans(&self) -> &Lane {
        &self.common.scans
    }

    /// Its hot keys and guardrails.
    pub fn traffic(&self) -> &Traffic {
        &self.common.traffic
    }

    /// An empty claim on the quota, for what spans partitions. In an embedded bucket it draws on
    /// its partition's share for views. In a cluster, a sixteenth of the quota is set aside.
    pub fn reserve(&self) -> Reservation {
        match &self.partitions {
            Sole(partition) => partition.reserve(),
            Shared(shared) => Reservation::new(shared.aside.clone()),
        }
    }

    /// This node's sizes and counts. Measures its folder, so it may wait for the disk.
    pub fn stats(&self) -> Stats {
        let mut stats = self
            .shared()
            .map(SharedBucket::own_stats)
            .unwrap_or_default();
        for copy in self.copies() {
            let own = copy.stats();
            stats.absorb(if copy.is_owner() {
                own
            } else {
                own.of_standby()
            });
        }
        stats.disk_bytes = folder_bytes(&self.folder);
        stats.ram_quota_bytes = self.common.settings.load().ram_quota_bytes;
        stats
    }

    /// The load on each of the RAM tier's 64 shards, over this node's copies. Never waits.
    pub fn shard_load(&self) -> Vec<ShardLoad> {
        let mut sums = vec![ShardLoad::default(); SHARDS];
        for copy in self.copies() {
            for (sum, load) in sums.iter_mut().zip(copy.shard_load()) {
                sum.reads += load.reads;
                sum.writes += load.writes;
                sum.resident_items += load.resident_items;
            }
        }
        sums
    }

    /// Which shard holds a key until the next restart, if this node has its partition.
    pub fn shard_of<'k>(&self, key: impl Into<KeyRef<'k>>) -> Option<usize> {
        let key = key.into();
        let copy = self
            .local(self.partition_of(key.name), Reading::Stale)
            .ok()?;
        Some(Table::shard_index(copy.ram().table.hash(key)))
    }
}

/// Its documents, on whichever node they are.
impl Bucket {
    /// Starts a client's read, which guardrails may refuse and hot-key detection counts.
    /// Never waits.
    ///
    /// `read` runs under a shard's read lock: copy a small body there, and keep a large one
    /// with [`DocumentRef::to_document`].
    #[inline]
    pub fn lookup<'k, T>(
        &self,
        key: impl Into<KeyRef<'k>>,
        read: impl FnOnce(DocumentRef<'_>) -> T,
    ) -> Result<Lookup<T>> {
        self.lookup_with(key.into(), Tombstones::Hidden, Reading::Fresh, read)
    }

    /// Like [`Self::lookup`], for a reader that may want a tombstone's attributes, or a replica.
    #[inline]
    pub fn lookup_with<T>(
        &self,
        key: KeyRef<'_>,
        tombstones: Tombstones,
        reading: Reading,
        read: impl FnOnce(DocumentRef<'_>) -> T,
    ) -> Result<Lookup<T>> {
        match &self.partitions {
            Sole(partition) => partition.reader.lookup(key, tombstones, read),
            Shared(shared) => shared.lookup(key, tombstones, reading, read),
        }
    }

    /// Starts loading the first 32 of these keys' resident documents into the processor's
    /// cache, ahead of their lookups. Counts nothing, and never waits.
    pub fn prefetch<'k>(&self, keys: impl IntoIterator<Item = impl Into<KeyRef<'k>>>) {
        let keys = keys.into_iter().map(Into::into);
        match &self.partitions {
            Sole(partition) => Table::prefetch(keys.map(|key| (&partition.ram().table, key))),
            Shared(shared) => shared.prefetch(keys),
        }
    }

    /// Stands in for [`Reading::Fresh`] in requests that have all arrived already. It checks the
    /// lease once for all of them, so do not keep it for requests that arrive later.
    #[inline]
    pub fn fresh_reading(&self) -> Reading {
        match self.shared() {
            Some(shared) if shared.lease.holds() => Reading::Leased,
            _ => Reading::Fresh,
        }
    }

    /// A client's whole read: [`Self::lookup`], and then the disk if need be.
    pub async fn get<'k>(&self, key: impl Into<KeyRef<'k>>) -> Result<Option<Document>> {
        match self.lookup(key, |document| document.to_document())? {
            Lookup::Resident(document) => Ok(Some(document)),
            Lookup::Absent => Ok(None),
            Lookup::OnDisk(fetch) => fetch.run().await,
        }
    }

    /// A scan's read: it is not refused or counted, and brings nothing into RAM.
    pub fn peek<'k>(&self, key: impl Into<KeyRef<'k>>) -> Result<Option<Document>> {
        Ok(self.peek_record(key)?.and_then(Record::into_document))
    }

    /// Like [`Self::peek`], but never waits.
    pub fn peek_resident(&self, key: KeyRef<'_>) -> Result<Option<Document>, NotResident> {
        match &self.partitions {
            Sole(partition) => partition.peek_resident(key),
            Shared(shared) => {
                let owner = shared.router.copies.serving(key.name);
                owner.map_err(|_| NotResident)?.peek_resident(key)
            }
        }
    }

    /// Like [`Self::peek`], but also finds a tombstone that has attributes.
    pub fn peek_record<'k>(&self, key: impl Into<KeyRef<'k>>) -> Result<Option<Record>> {
        let key = key.into();
        match self.local(self.partition_of(key.name), Reading::Fresh) {
            Ok(owner) => owner.tiers.peek(key),
            Err(_) => self
                .peek_many(&[key.to_key()], Reading::Fresh)?
                .swap_remove(0),
        }
    }

    /// Like [`Self::peek_record`] for several keys in order, with one request to each node. It stops
    /// early after about 512 KiB a node, but always answers for the first key.
    pub fn peek_many(&self, keys: &[Key], reading: Reading) -> Result<Vec<Result<Option<Record>>>> {
        match &self.partitions {
            Sole(partition) => Ok(routing::peek_each(keys.iter().map(|key| (key, partition)))),
            Shared(SharedBucket { router, .. }) => {
                router.block_on(routing::peek(router, keys, reading))
            }
        }
    }

    /// Repeats a client's read that found `first`, without counting or throttling it twice.
    pub fn read_again<'k>(
        &self,
        key: impl Into<KeyRef<'k>>,
        first: Meta,
    ) -> Result<Option<Document>> {
        let record = self.peek_record(key)?;
        let record = record.filter(|it| !it.meta.is_tombstone() || first.is_tombstone());
        let mut document = record.map(Document::from);
        // Only the first read knows of a lock.
        if let Some(same) = document.as_mut().filter(|it| it.meta.seqno == first.seqno) {
            same.meta = first;
        }
        Ok(document)
    }

    /// Up to `limit` keys, and at most 10,000, that have `prefix` and follow `after`, in byte
    /// order.
    pub fn keys<'k>(
        &self,
        prefix: impl Into<KeyRef<'k>>,
        after: Option<&[u8]>,
        limit: usize,
    ) -> Result<Vec<(Bytes, Meta)>> {
        let (prefix, after) = (prefix.into(), after.unwrap_or_default());
        match &self.partitions {
            Sole(partition) => partition.tiers.keys(prefix, after, limit),
            Shared(SharedBucket { router, .. }) => {
                router.block_on(routing::keys(router, prefix, after, limit))
            }
        }
    }

    /// Like [`Self::keys`], but reads no record, and so may give a few that have no document.
    pub fn names(&self, prefix: KeyRef<'_>, after: &[u8], limit: usize) -> Result<Vec<Key>> {
        match &self.partitions {
            Sole(partition) => partition.names(prefix, after, limit),
            Shared(SharedBucket { router, .. }) => {
                router.block_on(routing::names(router, prefix, after, limit))
            }
        }
    }

    /// Applies a write. Once this returns it survives `kill -9`, and with
    /// [`crate::Durability::Persist`] power loss too.
    ///
    /// If the future is dropped before the write has started, so is the write.
    pub async fn write(&self, write: Write) -> Result<Written> {
        match &self.partitions {
            Sole(partition) => partition.writer.write(write).await,
            Shared(shared) => Box::pin(routing::write(&shared.router, write)).await,
        }
    }

    /// Applies each partition's writes in order, sharing log appends and syncs. Each has its own
    /// result: the batch is not atomic.
    pub async fn write_batch(&self, writes: Vec<Write>) -> Vec<Result<Written>> {
        match &self.partitions {
            Sole(partition) => partition.writer.write_batch(writes).await,
            Shared(shared) => Box::pin(routing::write_batch(&shared.router, writes)).await,
        }
    }

    /// Applies all of these parts in order, or gives the first refusal and applies none. A crash
    /// leaves all or none, too. A reader of several keys may see some before the others.
    ///
    /// The keys must share a partition.
    pub async fn write_atomic<E>(&self, parts: &[Part<E>]) -> Result<Vec<Written>, Refusal<E>>
    where
        E: From<Error> + Send + 'static,
    {
        match &self.partitions {
            Sole(partition) => atomic::write(&partition.editor, parts).await,
            Shared(shared) => Box::pin(routing::write_atomic(&shared.router, parts)).await,
        }
    }

    /// Reads, changes and writes a document atomically.
    ///
    /// `edit` sees the current document. It returns what to do and a value for the caller, or an
    /// error, and then nothing is written. A wrong CAS or a lock comes before that error. It is
    /// called again if a document that is large, or on another node, changes meanwhile.
    pub async fn edit<T, E>(
        &self,
        request: EditRequest,
        edit: impl Fn(Option<&Document>) -> Result<(Action, T), E> + Send + Sync + 'static,
    ) -> Result<(Written, T), E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        match &self.partitions {
            Sole(partition) => partition.editor.edit(request, edit).await,
            Shared(shared) => Box::pin(routing::edit(&shared.router, request, edit)).await,
        }
    }

    /// Removes every document, durably, and keeps the collections. Readers of the feed are told to
    /// start over.
    pub fn flush(&self) -> Result<()> {
        match &self.partitions {
            Sole(partition) => partition.flush(),
            Shared(SharedBucket { router, .. }) => router.block_on(routing::flush(router)),
        }
    }

    /// Makes every write so far survive power loss.
    pub fn sync(&self) -> Result<()> {
        // In a cluster, a write is in the shared log before it is acknowledged.
        self.sole().map_or(Ok(()), |partition| partition.sync())
    }
}

/// Its feed, as clients read it.
impl Bucket {
    /// A client's place after the latest write.
    pub async fn bookmark(&self) -> Result<Bookmark> {
        let tail = self.tail(Some(CollectionId::NONE), None).await?;
        Ok(tail
            .map_err(|gone| Error::Unavailable(gone.to_string()))?
            .end())
    }

    /// What has changed in one collection, or in all, after a client's place or since the start.
    pub async fn tail(
        &self,
        collection: Option<CollectionId>,
        after: Option<&Bookmark>,
    ) -> Result<Result<Tail, Gone>> {
        if after.is_some_and(|after| after.progress.len() != self.partition_count()) {
            return Ok(Err(Gone::UnknownHistory));
        }
        let snapshots = match &self.partitions {
            Sole(partition) => {
                let id = partition.id();
                let tail = partition.tail(collection, after.map(|after| after.place_in(id)));
                tail.map(|tail| Snapshots {
                    here: vec![(id, tail)],
                    there: Vec::new(),
                })
            }
            Shared(shared) => {
                Box::pin(routing::open_tails(&shared.router, collection, after)).await?
            }
        };
        Ok(snapshots.and_then(|it| Tail::new(it, self.manifest(), collection, after)))
    }

    /// Tells an async reader of later writes, on any node. In a burst its turns come up to
    /// `longest_gap` apart.
    pub fn watch(&self, longest_gap: Duration) -> Watcher {
        let relay = self.shared().map(|shared| shared.relay() as _);
        Watcher::new(self.common.signals.clone(), longest_gap, relay)
    }
}
