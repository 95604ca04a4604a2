//! A bucket's side in a cluster: this node's copies of its partitions, and the way to the others.
//!
//! Each copy is a cache of the shared log, in a folder named by its number.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::engine::Engine;
use crate::error::AtPath;
use crate::fetch::RoutedRead;
use crate::fs::remove_folder;
use crate::lease::Lease;
use crate::partition::{self, Common, Partition, SharedCopy, Tombstones};
use crate::peers::{Channel, NodeId, Place, Responder, Service, Sharing};
use crate::ram::{self, Ram, Table};
use crate::routing::{Copies, Documents, Reading, Relay, Router};
use crate::settings::MAX_PARTITIONS;
use crate::tasks::Lane;
use crate::{DocumentRef, Error, HistoryId, KeyRef, Lookup, PartitionId, Result, Settings, Stats};

/// What a bucket in a cluster has beyond an embedded one.
pub struct SharedBucket {
    pub(super) router: Arc<Router>,
    /// Holds no documents: it accounts for what views cache across partitions.
    pub(super) aside: Arc<Ram>,
    pub(super) lease: Arc<Lease>,
    folder: PathBuf,
    relay: Mutex<Weak<Relay>>,
    /// The bucket's lock of the same name. No copy opens or closes while its settings change.
    configuring: Arc<Mutex<()>>,
    is_closed: AtomicBool,
}

/// Its copies. Only one caller at a time may open, close or discard a given partition's copy.
impl SharedBucket {
    pub(super) fn open(
        folder: &Path,
        common: Arc<Common>,
        sharing: Arc<dyn Sharing>,
        configuring: Arc<Mutex<()>>,
    ) -> Result<Self> {
        std::fs::create_dir_all(folder).at(folder)?;
        let aside = Arc::new(Ram::new(&common.settings.load(), false));
        common.quota.set_aside(aside.clone());
        let copies = Copies::new(common).into();
        Ok(Self {
            lease: sharing.lease(),
            router: Router { sharing, copies }.into(),
            aside,
            folder: folder.to_owned(),
            relay: Mutex::default(),
            configuring,
            is_closed: false.into(),
        })
    }

    fn common(&self) -> &Common {
        &self.router.copies.common
    }

    fn folder_of(&self, id: PartitionId) -> PathBuf {
        self.folder.join(format!("{:02}", id.0))
    }

    /// Opens a copy as a standby that has yet to catch up. It has what its folder has kept, or
    /// nothing if that cannot be read. `wrap` puts the shared log in front of the local engine.
    pub fn open_copy(
        &self,
        id: PartitionId,
        wrap: &dyn Fn(Box<dyn Engine>) -> Box<dyn Engine>,
    ) -> Result<Arc<Partition>> {
        let _configuring = self.configuring.lock();
        if self.is_closed() {
            return Err(Error::NoBucket(self.common().settings.load().name.clone()));
        }
        let (common, folder) = (self.common(), self.folder_of(id));
        let open = || {
            let (history, lease) = (self.history(), self.lease.clone());
            Partition::open(
                &folder,
                common,
                Some(SharedCopy {
                    id,
                    history,
                    lease,
                    wrap,
                }),
            )
        };
        let kept = folder
            .exists()
            .then(open)
            .transpose()
            .unwrap_or_else(|error| {
                log::warn!(
                    "partition {id} is copied anew, since its folder cannot be read: {error}"
                );
                None
            });
        let create = || {
            let draft = folder.with_extension("new");
            self.delete_folder(id)?;
            remove_folder(&draft).at(&draft)?;
            std::fs::create_dir(&draft).at(&draft)?;
            common.resources.engines.create(&draft)?;
            std::fs::rename(&draft, &folder).at(&folder)?;
            open()
        };
        let copy = Arc::new(kept.map_or_else(create, Ok)?);
        self.router.copies.replace(id, Some(copy.clone()));
        Ok(copy)
    }

    /// A cluster's bucket has one history for life, so its id is made from the bucket's UUID.
    fn history(&self) -> HistoryId {
        let uuid = self
            .folder
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let (high, low) = uuid::Uuid::try_parse(&uuid)
            .unwrap_or_default()
            .as_u64_pair();
        HistoryId(high ^ low)
    }

    /// Closes a copy and keeps its folder. Close its views first.
    pub fn close_copy(&self, id: PartitionId) -> Result<()> {
        let _configuring = self.configuring.lock();
        let copy = self.router.copies.replace(id, None);
        copy.filter(|copy| !copy.is_closed())
            .map_or(Ok(()), |copy| {
                let closed = copy.close();
                copy.release();
                closed
            })
    }

    /// Closes a copy if it is open, and deletes its folder. Close its views first.
    pub fn discard_copy(&self, id: PartitionId) -> Result<()> {
        let _configuring = self.configuring.lock();
        if let Some(copy) = self.router.copies.replace(id, None) {
            copy.discard();
            copy.release();
        }
        self.delete_folder(id)
    }

    /// Renames it first, so that a crash cannot leave half a log.
    fn delete_folder(&self, id: PartitionId) -> Result<()> {
        let folder = self.folder_of(id);
        let doomed = folder.with_extension("dropped");
        remove_folder(&doomed).at(&doomed)?;
        if folder.exists() {
            let files = &self.common().resources.options.files;
            let renamed = files
                .rename(&folder, &doomed)
                .and_then(|()| files.sync_folder(&self.folder));
            renamed.and_then(|()| remove_folder(&doomed)).at(&folder)?;
        }
        Ok(())
    }

    /// Whether a folder of this partition is left from earlier, open or not.
    pub fn has_folder(&self, id: PartitionId) -> bool {
        self.folder_of(id).exists()
    }

    /// This node's copy, whatever its state. Never waits.
    pub fn copy(&self, id: PartitionId) -> Option<Arc<Partition>> {
        self.router.copies.any(id)
    }

    /// Its share of the threads that open, fill and close copies.
    pub fn copying(&self) -> &Lane {
        &self.common().copying
    }

    /// Its share of the threads that append to local logs. A job must wait for nothing but the disk.
    pub fn writing(&self) -> &Lane {
        &self.common().writes
    }

    pub(super) fn mark_closed(&self) {
        self.is_closed.store(true, SeqCst);
    }

    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }

    pub(super) fn own_stats(&self) -> Stats {
        let manifest = &self.common().settings.load().manifest;
        self.aside
            .accounts(|accounts| ram::stats(accounts, manifest))
    }
}

/// The other nodes.
impl SharedBucket {
    /// Where the latest map has a partition. Never waits.
    pub fn place(&self, id: PartitionId) -> Place {
        self.router.sharing.place(id)
    }

    /// This node's id. Never waits.
    pub fn this_node(&self) -> NodeId {
        self.router.sharing.this_node()
    }

    /// The other nodes that are alive. Never waits.
    pub fn other_nodes(&self) -> Vec<NodeId> {
        self.router.sharing.other_nodes()
    }

    /// Begins a conversation with one of this bucket's services on another node.
    pub async fn connect(&self, node: NodeId, service: Service) -> Result<Channel> {
        self.router.connect(node, service).await
    }

    /// Runs a future from a thread that may wait, and never from the async runtime.
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.router.block_on(future)
    }

    /// Its share of the threads for other nodes' requests. A job must never wait for another node.
    pub fn peer_work(&self) -> &Lane {
        &self.common().peer_work
    }

    /// Answers a conversation with [`Service::Documents`].
    pub fn responder(&self) -> Box<dyn Responder> {
        Box::new(Documents::new(self.router.copies.clone()))
    }

    pub(super) fn relay(&self) -> Arc<Relay> {
        let mut running = self.relay.lock();
        let relay = (running.upgrade()).unwrap_or_else(|| Relay::start(&self.router).into());
        *running = Arc::downgrade(&relay);
        relay
    }

    /// False if the catalog no longer has `old`.
    pub(super) fn save_settings(&self, old: &Settings, new: Settings) -> Result<bool> {
        let layout = |it: &Settings| (it.shared_partitions(), it.vbuckets());
        if layout(&new) != layout(old) {
            let reason = "in a cluster, a bucket keeps the partitions and vBuckets that it was \
                          created with; export it, and load it into a new one";
            let (field, reason) = ("partitions", reason.to_owned());
            return Err(Error::BadSetting { field, reason });
        }
        // Without a lease, `old` may be behind the catalog.
        if new == *old && self.lease.holds() {
            return Ok(true);
        }
        self.block_on(self.router.sharing.save_settings(old, new))
    }

    pub(super) fn prefetch<'k>(&self, keys: impl Iterator<Item = KeyRef<'k>>) {
        let (copies, held) = (
            &self.router.copies,
            [const { OnceCell::new() }; MAX_PARTITIONS],
        );
        Table::prefetch(keys.filter_map(|key| {
            let id = copies.id_of(key.name);
            let copy = held[usize::from(id.0)].get_or_init(|| copies.any(id));
            Some((&copy.as_ref()?.ram().table, key))
        }));
    }

    #[inline]
    pub(super) fn lookup<T>(
        &self,
        key: KeyRef<'_>,
        tombstones: Tombstones,
        reading: Reading,
        read: impl FnOnce(DocumentRef<'_>) -> T,
    ) -> Result<Lookup<T>> {
        let copy = self.router.copies.borrow(key.name);
        let copy = copy.as_ref().filter(|copy| reading.admits(copy));
        let begun = match copy.map(|copy| copy.reader.lookup(key, tombstones, read)) {
            Some(Ok(partition::Lookup::Resident(read))) => return Ok(Lookup::Resident(read)),
            Some(Ok(partition::Lookup::Absent)) => return Ok(Lookup::Absent),
            Some(Ok(partition::Lookup::OnDisk(begun))) => Some(begun),
            None | Some(Err(Error::NotOwner)) => None,
            Some(Err(error)) => return Err(error),
        };
        let (router, key) = (self.router.clone(), key.to_key());
        Ok(Lookup::OnDisk(
            RoutedRead {
                router,
                key,
                tombstones,
                reading: reading.for_any_node(),
                begun,
            }
            .into(),
        ))
    }
}
