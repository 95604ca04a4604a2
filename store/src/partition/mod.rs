//! A partition: one order of writes, with its history, its RAM tier and its engine.
//!
//! Reads of resident documents run on the caller's thread. All else is a job or a task on the
//! server's shared pools, so that no async task waits for a disk and no partition owns a thread.
//!
//! A write goes from the `writer`'s queue to the `sequencer`, which has the `judge` turn it into a
//! record in a `batch`. The `pipeline` takes that through the engine and to the `syncer`.
//!
//! Lock order: the sequencer's `started`, the engine's own, then the RAM tier's.

pub(crate) mod atomic;
mod batch;
mod chores;
mod common;
mod damage;
mod editor;
mod expiry;
mod feed;
mod followers;
mod history;
mod job;
mod judge;
mod pipeline;
mod purge;
mod reader;
mod role;
mod sequencer;
mod standby;
mod syncer;
mod tail;
mod tiers;
mod warm_up;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use chores::Chores;
pub(crate) use common::Common;
use damage::DamageList;
pub use editor::EditRequest;
use editor::Editor;
pub use feed::Changes;
pub use followers::Follower;
use followers::Followers;
use history::{History, Start};
use judge::Rules;
use parking_lot::Mutex;
use pipeline::Pipeline;
pub(crate) use reader::DiskRead;
use reader::Reader;
pub use reader::{Lookup, Tombstones};
use role::Role;
use sequencer::Sequencer;
use syncer::Syncer;
pub(crate) use tail::{PartitionTail, TailStart, TailStep};
pub(crate) use tiers::MAX_LISTED_KEYS;
pub use tiers::NotResident;
use tiers::Tiers;
use writer::Writer;

use crate::bookmark::Progress;
use crate::engine::{Context, Engine, Filter, Opened, Records, Retention};
use crate::lease::Lease;
use crate::ram::{self, Accounts, Census, Quota, Ram};
use crate::tasks::Health;
use crate::{
    Cas, Change, Chore, CollectionId, Cursor, Document, Gone, HistoryId, Key, KeyRef, PartitionId,
    Record, Reservation, Result, Seqno, Settings, ShardLoad, Stats,
};

/// What a copy in a cluster has beyond an embedded partition.
pub(crate) struct SharedCopy<'a> {
    pub id: PartitionId,
    pub history: HistoryId,
    pub lease: Arc<Lease>,
    /// Puts the shared log in front of the local engine.
    pub wrap: &'a dyn Fn(Box<dyn Engine>) -> Box<dyn Engine>,
}

/// This node's copy of one partition: its owner's, or a standby.
pub struct Partition {
    id: PartitionId,
    folder: PathBuf,
    pub(crate) tiers: Arc<Tiers>,
    pub(crate) reader: Arc<Reader>,
    pub(crate) writer: Arc<Writer>,
    pub(crate) editor: Editor,
    history: Arc<History>,
    followers: Arc<Followers>,
    quota: Arc<Quota>,
    health: Health,
    chores: Chores,
}

fn retention(followers: &Followers, settings: &ArcSwap<Settings>) -> Retention {
    Retention {
        needed_after: followers.earliest_position(),
        lifetime: Duration::from_secs(settings.load().tombstone_retention_s.into()),
    }
}

/// Its life.
impl Partition {
    pub(crate) fn open(folder: &Path, common: &Common, copy: Option<SharedCopy>) -> Result<Self> {
        let (options, settings) = (&common.resources.options, common.settings.load_full());
        let ram = Arc::new(Ram::new(&settings, copy.is_none()));
        let id = copy.as_ref().map(|copy| copy.id);
        let of_copy = |id| common.health.of_part(&format!("partition {id}"));
        let health = id.map_or_else(|| common.health.clone(), of_copy);
        let followers = Arc::new(Followers::new(common.signals.clone()));
        let (readers, current) = (followers.clone(), common.settings.clone());
        let (files, own_folder) = (options.files.clone(), folder.to_owned());
        let (latest, mut recount) = (common.settings.clone(), Census::new(&settings));
        let Opened {
            engine,
            memo,
            has_recounted,
            last_cas,
        } = common.resources.engines.open(Context {
            folder: folder.to_owned(),
            memory: ram.clone(),
            health: health.clone(),
            retention: Box::new(move || retention(&readers, &current)),
            break_history: Box::new(move || history::forget(&*files, &own_folder)),
            type_field: Box::new(move || latest.load().type_field.clone()),
            recount: &mut recount,
        })?;
        let remembered = memo.and_then(|memo| postcard::from_bytes::<Census>(&memo).ok());
        let start = Start {
            seqno: engine.marks().committed,
            cas: last_cas.max(Cas(options.clock.now().as_nanos() as u64)),
            follows_clean_stop: remembered.is_some(),
        };
        let (history, engine, lease) = match copy {
            Some(copy) => {
                let history = History::shared(copy.history, start.cas);
                (history, (copy.wrap)(engine), Some(copy.lease))
            }
            None => (
                History::open(options.files.clone(), folder, &start),
                engine,
                None,
            ),
        };
        let tiers = Arc::new(Tiers {
            settings: common.settings.clone(),
            ram,
            engine,
            clock: options.clock.clone(),
            damage: DamageList::new(health.clone()).into(),
            role: Role::new(lease),
            is_closed: false.into(),
            has_remains: false.into(),
        });

        let partition = Self {
            id: id.unwrap_or_default(),
            folder: folder.to_owned(),
            ..Self::assemble(tiers, history.into(), followers, health, common)
        };
        let remembered = remembered.filter(|census| census.suits(&settings));
        // The types of dead records may be what made it overflow.
        let recount = Some(recount).filter(|it| has_recounted && !it.has_overflowed);
        let known = remembered.or(recount);
        let census = known.map_or_else(|| partition.take_census(&settings), Ok);
        let census = census.inspect_err(|_| partition.discard())?;
        partition.ram().set_types(Some(census), &settings);
        common.quota.join(partition.ram());
        partition.wake_chores();
        Ok(partition)
    }

    fn assemble(
        tiers: Arc<Tiers>,
        history: Arc<History>,
        followers: Arc<Followers>,
        own_health: Health,
        common: &Common,
    ) -> Self {
        let (options, health) = (&common.resources.options, &own_health);
        let syncer = Syncer::new(tiers.clone(), &common.syncs, health, options.background);
        let sequencer = Sequencer {
            rules: Rules {
                tiers: tiers.clone(),
                history: history.clone(),
                traffic: common.traffic.clone(),
                attribute_lifetime: options.attribute_lifetime,
            },
            pipeline: Pipeline::new(tiers.clone(), followers.clone(), syncer, health.clone())
                .into(),
            deadline: options.deadline,
            queue: Mutex::default(),
            started: Mutex::default(),
            obstacle: Mutex::default(),
        };
        let writer = Arc::new(Writer::new(sequencer, &common.writes, health));
        let (traffic, reads) = (common.traffic.clone(), common.reads.clone());
        Self {
            reader: Reader::new(tiers.clone(), traffic, reads, options.deadline).into(),
            editor: Editor::new(tiers.clone(), writer.clone(), common.scans.clone()),
            chores: Chores::new(
                tiers.clone(),
                writer.clone(),
                history.clone(),
                health,
                common,
            ),
            id: PartitionId::default(),
            folder: PathBuf::new(),
            quota: common.quota.clone(),
            health: own_health,
            tiers,
            writer,
            history,
            followers,
        }
    }

    fn wake_chores(&self) {
        self.follow_drops();
        if self.is_owner() {
            self.chores.wake_expiry();
            self.chores.wake_warm_up();
        }
    }

    fn stop(&self) {
        if self.tiers.role.is_shared() {
            self.tiers.role.set_ready(false);
            self.resign();
        }
        self.tiers.is_closed.store(true, SeqCst);
        self.writer.stop();
        self.chores.stop();
        self.followers.wake();
    }

    /// Syncs, and leaves what makes the next start quick.
    pub(crate) fn close(&self) -> Result<()> {
        self.stop();
        let census = |accounts: &Accounts| postcard::to_stdvec(&accounts.census).ok();
        // Without a census, the next start takes the stop for unclean, and begins a new history.
        let memo = (self.history.save().ok()).and_then(|()| self.tiers.ram.accounts(census));
        self.tiers.engine.close(Some(memo.unwrap_or_default()))
    }

    /// Closes a partition whose folder is about to be deleted.
    pub(crate) fn discard(&self) {
        self.stop();
        self.tiers.engine.close(None).ok();
    }

    /// Gives up what a closed partition holds of its bucket's, since handles may outlive it.
    pub(crate) fn release(&self) {
        self.ram().clear(&self.tiers.settings.load());
        self.quota.leave(self.ram());
        self.health.resolve_all();
    }

    /// Its number.
    pub fn id(&self) -> PartitionId {
        self.id
    }

    /// Its folder, in which other layers keep derived files. It is deleted with the copy.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether it has been dropped or closed.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.tiers.is_closed()
    }

    #[inline]
    pub(crate) fn ram(&self) -> &Arc<Ram> {
        &self.tiers.ram
    }

    /// An empty claim on the quarter of its share of the quota that views may use.
    pub fn reserve(&self) -> Reservation {
        Reservation::new(self.ram().clone())
    }
}

/// Its role in a cluster.
impl Partition {
    /// Whether it takes writes.
    #[inline]
    pub fn is_owner(&self) -> bool {
        self.tiers.role.is_owner()
    }

    /// Whether it is the owner, and the node's lease holds.
    #[inline]
    pub fn is_serving(&self) -> bool {
        self.tiers.role.is_serving()
    }

    /// Whether it has caught up once, and so may answer readers that allow for lag.
    pub fn is_ready(&self) -> bool {
        self.tiers.role.is_ready()
    }

    /// Says that it has caught up.
    pub fn mark_ready(&self) {
        self.tiers.role.set_ready(true);
    }

    /// Has a standby store whole writes from the shared log. It skips those that it has.
    pub fn apply(&self, records: Vec<Record>) -> Result<()> {
        let pause = self.writer.pause();
        standby::apply(&self.tiers, records)?;
        drop(pause);
        self.writer.note_committed();
        self.followers.wake_quietly();
        Ok(())
    }

    /// Empties a standby, and puts it at `seqno`.
    pub fn clear(&self, seqno: Seqno) -> Result<()> {
        self.clear_at(|| Ok(seqno))
    }

    /// Makes a standby the owner. It must have all of the shared log, whose highest CAS this is.
    pub fn promote(&self, last_cas: Cas) {
        self.history.take_over(self.seqno(), last_cas);
        self.ram().set_serving(true);
        self.quota.divide_again();
        self.chores.warm_up.request();
        self.mark_ready();
        self.tiers.role.set_owner(true);
        self.wake_chores();
        // The last owner may have died before it told of its last writes.
        self.followers.wake();
    }

    /// Refuses reads, and writes that have not been judged, from now on. Never waits.
    pub fn resign(&self) {
        self.tiers.role.set_owner(false);
        self.writer.wake();
    }

    /// Resigns, waits for the writes that are with the engine, and becomes a standby.
    pub fn demote(&self) {
        self.resign();
        drop(self.writer.pause());
        self.ram().set_serving(false);
        self.ram().table.remove_lapsed_locks(Duration::MAX);
        self.ram().eject_all();
        self.quota.divide_again();
    }

    /// Which tombstones its readers want.
    pub fn retention(&self) -> Retention {
        retention(&self.followers, &self.tiers.settings)
    }
}

/// Its documents, as scans read them, and its feed.
impl Partition {
    /// A document. The read is not refused or counted, and brings nothing into RAM.
    pub fn peek<'k>(&self, key: impl Into<KeyRef<'k>>) -> Result<Option<Document>> {
        Ok(self.tiers.peek(key.into())?.and_then(Record::into_document))
    }

    /// Like [`Self::peek`], but never waits.
    pub fn peek_resident(&self, key: KeyRef<'_>) -> Result<Option<Document>, NotResident> {
        Ok(self
            .tiers
            .peek_resident(key)?
            .and_then(Record::into_document))
    }

    /// Up to `limit` keys, and at most 10,000, that have `prefix` and follow `after`, in byte order.
    /// A few may have no document.
    pub fn names(&self, prefix: KeyRef<'_>, after: &[u8], limit: usize) -> Result<Vec<Key>> {
        self.tiers.names(prefix, after, limit)
    }

    /// The documents that these keys have now, in the same order. Later writes do not show in them.
    /// Unless `with_values`, attributes and bodies may be left out. They are read as they are taken.
    pub fn freeze(&self, keys: Vec<Key>, with_values: bool) -> Records {
        self.tiers.freeze(keys, with_values)
    }

    /// The place after the latest write, which covers every acknowledged one. Never waits.
    pub fn cursor(&self) -> Cursor {
        self.history.cursor_at(self.seqno())
    }

    /// The sequence number of the latest write. Never waits.
    pub fn seqno(&self) -> Seqno {
        self.tiers.engine.marks().committed
    }

    /// The sequence number up to which writes would survive power loss. Never waits.
    pub fn synced_seqno(&self) -> Seqno {
        self.tiers.engine.marks().durable
    }

    /// Makes every write so far survive power loss in this folder. Call it before checkpointing
    /// anything derived from the feed.
    pub fn sync(&self) -> Result<()> {
        self.tiers.engine.sync()
    }

    /// What has changed in a collection after a cursor, or with none, its every document.
    /// Never waits, though reading the result does.
    pub fn changes(&self, collection: CollectionId, after: Option<&Cursor>) -> Changes {
        self.filtered(after, self.tiers.filter(collection, after.is_none()))
    }

    /// Like [`Self::changes`], for every collection. That includes what is left of dropped ones.
    pub fn all_changes(&self, after: Option<&Cursor>) -> Changes {
        self.filtered(after, Filter::Everything)
    }

    /// Like [`Self::all_changes`], but skips deletions, and documents with smaller bodies, cheaply.
    pub fn large_documents(&self, after: Option<&Cursor>, min_body_bytes: usize) -> Changes {
        self.filtered(after, Filter::BodiesFrom(min_body_bytes))
    }

    fn filtered(&self, after: Option<&Cursor>, filter: Filter) -> Changes {
        Changes::new(&self.tiers, &self.history, after, filter)
    }

    pub(crate) fn tail(
        &self,
        collection: Option<CollectionId>,
        after: Option<(HistoryId, Progress)>,
    ) -> Result<PartitionTail, Gone> {
        PartitionTail::new(&self.tiers, &self.history, collection, after)
    }

    /// Registers a reader of the feed at `cursor`.
    ///
    /// `wake` must be quick. It is called after each batch of writes, after a flush, and when
    /// the views' share of the quota may have fallen.
    pub fn follow(&self, cursor: &Cursor, wake: impl Fn() + Send + Sync + 'static) -> Follower {
        self.followers.add(cursor, wake)
    }

    /// How many documents [`Self::changes`] would give.
    pub fn documents_after(&self, collection: CollectionId, cursor: Option<&Cursor>) -> u64 {
        let end = self.seqno();
        let position = cursor.and_then(|cursor| self.history.position_of(cursor, end).ok());
        let position = position.unwrap_or(Seqno::START);
        (self.tiers.ram).accounts(|it| it.census.documents_after(collection, position))
    }

    /// Whether this sequence number is still that of a document.
    pub fn is_current(&self, seqno: Seqno) -> bool {
        self.tiers.is_current(seqno)
    }
}

/// Its upkeep.
impl Partition {
    /// Reads every document to find its type. Nothing may be written meanwhile.
    pub(crate) fn take_census(&self, settings: &Settings) -> Result<Census> {
        let mut census = Census::new(settings);
        for change in self.all_changes(None) {
            match change? {
                Change::Record(record) => {
                    let type_value = record.meta.type_value(&record.body, &settings.type_field);
                    census.add(record.key.borrowed(), &record.version(), type_value)
                }
                Change::Damaged(it) => census.add(it.key.borrowed(), &it.version, None),
            };
        }
        Ok(census)
    }

    /// Hides the records of dropped collections, and starts to delete them.
    pub(crate) fn follow_drops(&self) {
        self.tiers.find_remains();
        self.chores.wake_purge();
        self.followers.wake();
    }

    /// Removes every record, durably.
    pub(crate) fn flush(&self) -> Result<()> {
        self.clear_at(|| {
            self.tiers.role.check_owner()?;
            Ok(self.history.next_numbers(self.tiers.clock.now())?.0)
        })
    }

    fn clear_at(&self, seqno: impl FnOnce() -> Result<Seqno>) -> Result<()> {
        let (tiers, pause) = (&self.tiers, self.writer.pause());
        tiers.check_open()?;
        tiers.engine.clear(seqno()?, &|| {
            tiers.ram.clear(&tiers.settings.load());
            self.history.start_afresh();
        })?;
        drop(pause);
        // The flush stands without it, and the next write tries again.
        self.history.save().ok();
        self.followers.wake();
        Ok(())
    }

    /// Follows a change of the quota or of the hot types. Waits until `deadline` for the engine and
    /// the views to come within the quota, since only documents leave at once.
    pub(crate) fn adjust_to_ram(&self, deadline: Instant) {
        let is_over_quota = || self.tiers.ram.accounts(Accounts::is_over_quota);
        self.followers.wake();
        if is_over_quota() {
            self.tiers.engine.run_chore(Chore::Checkpoint).ok();
        }
        while is_over_quota() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        self.chores.warm_up.request();
        self.chores.wake_warm_up();
    }

    #[doc(hidden)]
    pub fn run_chore(&self, chore: Chore) -> Result<()> {
        self.chores.run(chore)
    }

    pub(crate) fn stats(&self) -> Stats {
        let (ram, engine) = (&self.tiers.ram, self.tiers.engine.stats());
        let (loads, shards) = (self.shard_load(), ram.table.shards());
        Stats {
            ram_hits: shards.map(|(shard, _)| shard.hits.load(Relaxed)).sum(),
            disk_reads: self.reader.disk_reads.load(Relaxed),
            index_ram_bytes: engine.index_ram_bytes,
            reads: loads.iter().map(|shard| shard.reads).sum(),
            writes: loads.iter().map(|shard| shard.writes).sum(),
            misses: self.reader.misses.load(Relaxed),
            data_bytes: engine.data_bytes,
            pending_index_updates: engine.pending_updates,
            compactions: engine.compactions,
            expirations: self.chores.expirations(),
            warming_up: self.chores.warm_up.is_under_way(),
            write_error: engine.write_error.map(|error| error.to_string()),
            ..ram.accounts(|it| ram::stats(it, &self.tiers.settings.load().manifest))
        }
    }

    pub(crate) fn shard_load(&self) -> Vec<ShardLoad> {
        let shards = self.tiers.ram.table.shards();
        let loads = shards.map(|(shard, resident_items)| ShardLoad {
            reads: shard.hits.load(Relaxed) + shard.other_reads.load(Relaxed),
            writes: shard.writes.load(Relaxed),
            resident_items: resident_items as u64,
        });
        loads.collect()
    }
}
