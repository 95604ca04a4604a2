//! Clients' reads, which guardrails may refuse and hot-key detection counts.
//!
//! A resident document is read on the caller's thread. Any other read is a job on the pool for
//! disk reads, and readers of one key share it. Handing a job to the pool costs several times more
//! than reading a cached page, so a reader of many keys does a batch of them in each job.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::tiers::{Tiers, check_key};
use crate::ram::{Entry, Residence, SharedRead};
use crate::tasks::Lane;
use crate::traffic::{Access, Traffic};
use crate::{Document, DocumentRef, Error, Key, KeyRef, Meta, Result};

/// How many jobs one partition has in the pool at once. It also bounds the RAM that they take.
const MAX_DISK_READS: usize = 8;
/// A batch takes on no further key once it has this many, or this much, or has taken this long.
const MAX_BATCH_KEYS: usize = 32;
const MAX_BATCH_BYTES: usize = 64 << 10;
const MAX_BATCH_TIME: Duration = Duration::from_millis(2);

/// Whether a read or an edit sees a tombstone that has attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tombstones {
    /// It counts as no document.
    #[default]
    Hidden,
    /// It counts as a document without a body.
    Visible,
}

impl Tombstones {
    #[inline]
    pub(crate) fn shows(self, meta: &Meta) -> bool {
        !meta.is_tombstone() || self == Self::Visible
    }
}

/// How far a read got without waiting.
pub enum Lookup<T, F> {
    /// The document is at hand, and this is what the reader made of it.
    Resident(T),
    /// There is no such document.
    Absent,
    /// Only the disk, or another node, can tell.
    OnDisk(F),
}

impl<T, F> Lookup<T, F> {
    pub(crate) fn widen<G: From<F>>(self) -> Lookup<T, G> {
        match self {
            Self::Resident(read) => Lookup::Resident(read),
            Self::Absent => Lookup::Absent,
            Self::OnDisk(rest) => Lookup::OnDisk(rest.into()),
        }
    }
}

pub(crate) struct Reader {
    tiers: Arc<Tiers>,
    traffic: Arc<Traffic>,
    lane: Lane,
    permits: Arc<Semaphore>,
    deadline: Duration,
    pub(super) disk_reads: AtomicU64,
    pub(super) misses: AtomicU64,
}

impl Reader {
    pub(super) fn new(
        tiers: Arc<Tiers>,
        traffic: Arc<Traffic>,
        lane: Lane,
        deadline: Duration,
    ) -> Self {
        Self {
            tiers,
            traffic,
            lane,
            permits: Semaphore::new(MAX_DISK_READS).into(),
            deadline,
            disk_reads: 0.into(),
            misses: 0.into(),
        }
    }

    #[inline]
    pub fn lookup<T, F: From<DiskRead>>(
        self: &Arc<Self>,
        key: KeyRef<'_>,
        tombstones: Tombstones,
        read: impl FnOnce(DocumentRef<'_>) -> T,
    ) -> Result<Lookup<T, F>> {
        check_key(key)?;
        self.tiers.check_not_dropped(key.collection)?;
        let table = &self.tiers.ram.table;
        let hash = table.hash(key);
        self.traffic.admit(Access::Read, key, hash)?;
        let mut body_bytes = 0;
        let lookup = table.look(key, hash, true, |residence, lock| match residence {
            Residence::Resident(entry) => {
                let document = entry.document();
                match self.tiers.as_clients_see(document.meta, lock) {
                    Some(meta) if tombstones.shows(&meta) => {
                        body_bytes = document.body.len();
                        Lookup::Resident(read(DocumentRef { meta, ..document }))
                    }
                    _ => Lookup::Absent,
                }
            }
            Residence::Absent => Lookup::Absent,
            Residence::Unknown => Lookup::OnDisk(F::from(DiskRead {
                reader: self.clone(),
                key: key.to_key(),
                hash,
                tombstones,
            })),
        });
        match lookup {
            Lookup::Resident(_) => {
                table.shard(hash).hits.fetch_add(1, Relaxed);
                (self.traffic).record(Access::Read, key, hash, Some(body_bytes));
            }
            Lookup::Absent => {
                self.tiers.check_whole()?;
                self.tiers.check_collection(key.collection)?;
                self.count_other_read(key, hash, None);
            }
            Lookup::OnDisk(_) => self.tiers.check_collection(key.collection)?,
        }
        Ok(lookup)
    }

    /// A client's whole read.
    pub async fn get(
        self: &Arc<Self>,
        key: KeyRef<'_>,
        tombstones: Tombstones,
    ) -> Result<Option<Document>> {
        match self.lookup(key, tombstones, |document| document.to_document())? {
            Lookup::Resident(document) => Ok(Some(document)),
            Lookup::Absent => Ok(None),
            Lookup::OnDisk(read) => DiskRead::run(read).await,
        }
    }

    fn count_other_read(&self, key: KeyRef<'_>, hash: u64, body_bytes: Option<usize>) {
        (self.tiers.ram.table.shard(hash).other_reads).fetch_add(1, Relaxed);
        if body_bytes.is_none() {
            self.misses.fetch_add(1, Relaxed);
        }
        (self.traffic).record(Access::Read, key, hash, body_bytes);
    }

    /// Runs `read` on the pool, once it is its turn.
    async fn on_pool<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = self.permits.clone().acquire_owned();
        let permit = tokio::time::timeout(self.deadline, permit).await;
        let permit = permit.map_err(|_| Error::Busy("too many reads are waiting for the disk"))?;
        let reader = self.clone();
        let job = move || {
            let _permit = permit;
            reader.tiers.check_open()?;
            read(&reader)
        };
        self.lane.run(job).await?
    }

    fn read_ahead(&self, key: KeyRef<'_>) {
        let table = &self.tiers.ram.table;
        let is_on_disk =
            |residence: Residence<'_>, _: Option<&_>| matches!(residence, Residence::Unknown);
        if table.look(key, table.hash(key), false, is_on_disk) {
            self.tiers.engine.read_ahead(key);
        }
    }

    fn read_and_fill(&self, key: KeyRef<'_>, hash: u64) -> Result<Option<Document>> {
        let ram = &self.tiers.ram;
        // An earlier read may have ended since this reader looked.
        let filled = ram
            .table
            .look(key, hash, true, |residence, _| match residence {
                Residence::Resident(entry) => Some(entry.record()),
                _ => None,
            });
        if let Some(record) = filled {
            return Ok(Some(record.into()));
        }
        let Some(record) = self.tiers.stored_record(key)? else {
            return Ok(None);
        };
        self.disk_reads.fetch_add(1, Relaxed);
        if ram.is_serving() {
            let entry = Entry::new(&record);
            ram.change(|evictor| evictor.fill(key, entry, true));
        }
        Ok(Some(record.into()))
    }
}

/// The rest of a read whose document is not in RAM.
pub(crate) struct DiskRead {
    reader: Arc<Reader>,
    key: Key,
    hash: u64,
    tombstones: Tombstones,
}

/// Leaves a shared read when its reader finishes or is dropped.
struct Waiter<'a> {
    fetch: &'a DiskRead,
    read: Arc<SharedRead>,
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let DiskRead {
            reader, key, hash, ..
        } = self.fetch;
        (reader.tiers.ram.table).leave_read(key.borrowed(), *hash, &self.read);
    }
}

impl DiskRead {
    /// Reads the document, sharing one disk read with others that want it, and makes it resident.
    pub async fn run(self) -> Result<Option<Document>> {
        let (key, hash) = (self.key.clone(), self.hash);
        let read = move |reader: &Reader| reader.read_and_fill(key.borrowed(), hash);
        self.share(self.reader.on_pool(read)).await
    }

    /// Runs this read, and then a client's reads of as many `following` keys of its collection as
    /// fit in one batch.
    ///
    /// Gives their look-ups in order, from this one on. All but the last are finished, and hold
    /// under 64 KiB together.
    pub async fn run_with<'k>(
        self,
        following: impl IntoIterator<Item = &'k [u8]>,
    ) -> Vec<Result<Lookup<Document, Self>>> {
        let collection = self.key.collection;
        let following = following.into_iter().take(MAX_BATCH_KEYS - 1);
        let following: Vec<_> =
            (following.map(|name| KeyRef { collection, name }.to_key())).collect();
        let reader = self.reader.clone();
        let batch = reader.on_pool(move |_| Ok(self.run_here_with(&following)));
        batch.await.unwrap_or_else(|error| vec![Err(error)])
    }

    fn run_here_with(self, following: &[Key]) -> Vec<Result<Lookup<Document, Self>>> {
        let (reader, first) = (self.reader.clone(), self.run_here());
        let mut bytes = room_taken(&first);
        // The others are likely to be of its size, and a hint for one that will not fit is wasted.
        let following = following.iter().take(MAX_BATCH_BYTES / (bytes + 1));
        for key in following.clone() {
            reader.read_ahead(key.borrowed());
        }
        let (mut lookups, began) = (vec![first], Instant::now());
        for key in following {
            let keep = |found: DocumentRef<'_>| found.to_document();
            let lookup = match reader.lookup(key.borrowed(), Tombstones::Hidden, keep) {
                Ok(Lookup::OnDisk(fetch)) => Self::run_here(fetch),
                finished => finished,
            };
            bytes += room_taken(&lookup);
            lookups.push(lookup);
            if bytes >= MAX_BATCH_BYTES || began.elapsed() >= MAX_BATCH_TIME {
                break;
            }
        }
        lookups
    }

    /// Gives itself back if another reader has begun the shared read, since that one may be
    /// waiting for the permit that this thread holds.
    fn run_here(self) -> Result<Lookup<Document, Self>> {
        let read = async { self.reader.read_and_fill(self.key.borrowed(), self.hash) };
        Ok(match self.share(read).now_or_never() {
            Some(read) => read?.map_or(Lookup::Absent, Lookup::Resident),
            None => Lookup::OnDisk(self),
        })
    }

    /// Joins the key's shared read, which runs `read` unless another reader has brought one.
    async fn share(
        &self,
        read: impl Future<Output = Result<Option<Document>>>,
    ) -> Result<Option<Document>> {
        let (reader, key, hash) = (&self.reader, self.key.borrowed(), self.hash);
        let waiter = Waiter {
            fetch: self,
            read: reader.tiers.ram.table.join_read(&self.key, hash),
        };
        let stored = waiter.read.get_or_init(|| read).await.clone();
        reader.tiers.check_whole()?;
        let stored = stored?;
        let shown = stored.filter(|stored| self.tombstones.shows(&stored.meta));
        let document = shown.and_then(|document| {
            let meta = reader.tiers.with_its_lock(key, hash, document.meta)?;
            Some(Document { meta, ..document })
        });
        reader.count_other_read(key, hash, document.as_ref().map(|it| it.body.len()));
        Ok(document)
    }
}

/// An unfinished look-up takes all of a batch's room, so that it is the last.
fn room_taken(lookup: &Result<Lookup<Document, DiskRead>>) -> usize {
    match lookup {
        Ok(Lookup::Resident(document)) => document.value_bytes(),
        Ok(Lookup::OnDisk(_)) => MAX_BATCH_BYTES,
        Ok(Lookup::Absent) | Err(_) => 0,
    }
}
