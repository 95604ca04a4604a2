//! A data folder: its format version, its lock, and its buckets.
//!
//! A bucket's folder is built under a `.new` name, and is marked as dropped before any of it is
//! deleted, so a crash leaves it whole or not at all.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use crate::bucket::is_dropped;
use crate::error::AtPath;
use crate::fs::{FileSystem, remove_folder, replace_file};
use crate::peers::Sharing;
use crate::resources::Resources;
use crate::{Bucket, Error, Options, Result, Settings};

const FORMAT: u32 = 2;
const STOPPING: &str = "the server is stopping";
/// Each has its own RAM tier, traffic counts and background tasks.
const MAX_BUCKETS: usize = 128;
/// A killed server keeps the folder's lock until its memory is freed. A script worker that it was
/// starting shares the lock until the worker's program has loaded. So a start tries for a second.
const LOCK_TRIES: u32 = 100;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// The buckets in one data folder, which no other process may use meanwhile.
pub struct Store {
    folder: PathBuf,
    resources: Arc<Resources>,
    buckets: ArcSwap<BTreeMap<String, Arc<Bucket>>>,
    /// Held to create, drop or close buckets. Holds the folder's lock until the store closes.
    lock_file: Mutex<Option<File>>,
}

impl Store {
    /// Creates or opens the folder, and recovers every bucket in it.
    pub fn open(folder: &Path, options: Options) -> Result<Self> {
        let store = Self::lock(folder, options)?;
        if store.cache_folder().exists() {
            return Err(Error::Storage(format!(
                "{} is the cache of a cluster's node; give --cluster, or another data folder",
                folder.display()
            )));
        }
        store.open_buckets()?;
        Ok(store)
    }

    /// Creates or opens the folder of a cluster's node. The catalog says which buckets there are.
    pub fn open_as_cache(folder: &Path, options: Options) -> Result<Self> {
        // A damaged copy is made anew instead.
        let options = Options {
            skip_damaged: false,
            ..options
        };
        let store = Self::lock(folder, options)?;
        if std::fs::read_dir(store.buckets_folder()).is_ok_and(|mut all| all.next().is_some()) {
            return Err(Error::Storage(format!(
                "{} holds an embedded server's buckets; give the node another data folder, and \
                 move them with `taproom export --all` and `taproom load`",
                folder.display()
            )));
        }
        let cache = store.cache_folder();
        std::fs::create_dir_all(&cache).at(&cache)?;
        Ok(store)
    }

    fn lock(folder: &Path, options: Options) -> Result<Self> {
        std::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)
            .at(folder)?;
        let lock_file = Some(lock(folder)?).into();
        let store = Self {
            folder: folder.to_owned(),
            resources: Resources::new(folder, options).into(),
            buckets: ArcSwap::default(),
            lock_file,
        };
        store.check_format()?;
        Ok(store)
    }

    fn open_buckets(&self) -> Result<()> {
        let parent = self.buckets_folder();
        std::fs::create_dir_all(&parent).at(&parent)?;
        self.files().sync_folder(&self.folder).at(&self.folder)?;
        for entry in std::fs::read_dir(&parent).at(&parent)? {
            let path = entry.at(&parent)?.path();
            match path.extension().and_then(|extension| extension.to_str()) {
                Some("new" | "dropped") => remove_folder(&path).at(&path)?,
                None if is_dropped(&path) => self.delete_folder(&path),
                None if path.is_dir() => {
                    let bucket = Bucket::open(&path, &self.resources);
                    self.add(&bucket.map_err(with_remedy)?)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn files(&self) -> &dyn FileSystem {
        &*self.resources.options.files
    }

    /// Format 2 reads format 1 as it is. So upgrading only marks the folder, before anything is
    /// written that an older release could not read.
    fn check_format(&self) -> Result<()> {
        let path = self.folder.join("FORMAT");
        let mark = || replace_file(self.files(), &path, format!("{FORMAT}\n").as_bytes()).at(&path);
        let text = match std::fs::read_to_string(&path) {
            Err(error)
                if error.kind() == std::io::ErrorKind::NotFound
                    && !self.buckets_folder().exists() =>
            {
                return mark();
            }
            other => other.at(&path)?,
        };
        let problem = match text.trim().parse::<u32>() {
            Ok(FORMAT) => return Ok(()),
            Ok(1) => return mark(),
            Ok(newer) if newer > FORMAT => {
                format!(
                    "says format {newer}, which is newer than this Taproom's format {FORMAT}; upgrade Taproom"
                )
            }
            _ => "does not hold a format version".to_owned(),
        };
        Err(Error::Storage(format!("{} {problem}", path.display())))
    }

    fn buckets_folder(&self) -> PathBuf {
        self.folder.join("buckets")
    }

    fn cache_folder(&self) -> PathBuf {
        self.folder.join("cache")
    }

    fn add(&self, bucket: &Arc<Bucket>) -> Result<()> {
        let mut buckets = BTreeMap::clone(&self.buckets.load());
        if let Some(twin) = buckets.insert(bucket.name().to_owned(), bucket.clone()) {
            bucket.close()?;
            let (one, other, name) = (
                twin.folder().display(),
                bucket.folder().display(),
                bucket.name(),
            );
            return Err(Error::Storage(format!(
                "{one} and {other} both hold a bucket named {name}; remove one"
            )));
        }
        self.buckets.store(buckets.into());
        Ok(())
    }

    /// The data folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The bucket with this name. Never waits.
    pub fn bucket(&self, name: &str) -> Option<Arc<Bucket>> {
        self.buckets.load().get(name).cloned()
    }

    /// Every bucket, in name order. Never waits.
    pub fn buckets(&self) -> Vec<Arc<Bucket>> {
        self.buckets.load().values().cloned().collect()
    }

    /// Refuses a new bucket whose name is taken, or that would be one too many.
    pub fn check_room_for(&self, name: &str) -> Result<()> {
        if self.bucket(name).is_some() {
            return Err(Error::BucketExists(name.to_owned()));
        }
        Self::check_room_beside(self.buckets.load().len())
    }

    /// Refuses a new bucket if there are this many, and that is the limit.
    pub fn check_room_beside(buckets: usize) -> Result<()> {
        if buckets >= MAX_BUCKETS {
            let reason = format!("a server holds at most {MAX_BUCKETS} buckets; drop one first");
            return Err(Error::BadSetting {
                field: "name",
                reason,
            });
        }
        Ok(())
    }

    /// Opens one of a cluster's buckets, with no copies yet. `uuid` is 32 hex digits.
    pub fn open_shared(
        &self,
        uuid: &str,
        settings: Settings,
        sharing: Arc<dyn Sharing>,
    ) -> Result<Arc<Bucket>> {
        let id = uuid::Uuid::try_parse(uuid);
        let id =
            id.map_err(|error| Error::Storage(format!("a bucket's UUID is wrong: {error}")))?;
        let lock_file = self.lock_file.lock();
        lock_file.as_ref().ok_or(Error::Busy(STOPPING))?;
        let folder = self.cache_folder().join(id.simple().to_string());
        let bucket = Bucket::open_shared(&folder, &self.resources, settings, sharing)?;
        self.add(&bucket)?;
        Ok(bucket)
    }

    /// Deletes what a node's folder has of buckets that are not open, having been dropped meanwhile.
    pub fn keep_only_open_buckets(&self) -> Result<()> {
        let (_changing, cache) = (self.lock_file.lock(), self.cache_folder());
        for entry in std::fs::read_dir(&cache).at(&cache)? {
            let path = entry.at(&cache)?.path();
            if self.buckets().iter().all(|bucket| bucket.folder() != path) {
                remove_folder(&path).at(&path)?;
            }
        }
        Ok(())
    }

    /// Creates a bucket, which survives power loss once this returns.
    #[expect(clippy::needless_pass_by_value, reason = "as open_shared takes them")]
    pub fn create_bucket(&self, settings: Settings) -> Result<Arc<Bucket>> {
        settings.validate()?;
        let lock_file = self.lock_file.lock();
        lock_file.as_ref().ok_or(Error::Busy(STOPPING))?;
        self.check_room_for(&settings.name)?;

        let (files, parent) = (self.files(), self.buckets_folder());
        let folder = parent.join(uuid::Uuid::new_v4().simple().to_string());
        let draft = folder.with_extension("new");
        let created = Bucket::create(&self.resources, &draft, &settings)
            .and_then(|()| {
                files
                    .rename(&draft, &folder)
                    .and_then(|()| files.sync_folder(&parent))
                    .at(&folder)
            })
            .and_then(|()| Bucket::open(&folder, &self.resources));
        let bucket = created.inspect_err(|_| {
            files.rename(&folder, &draft).ok();
            remove_folder(&draft).ok();
        })?;
        self.add(&bucket)?;
        Ok(bucket)
    }

    /// Closes a bucket and deletes its folder. Close its views first.
    pub fn drop_bucket(&self, name: &str) -> Result<()> {
        let _changing = self.lock_file.lock();
        let mut buckets = BTreeMap::clone(&self.buckets.load());
        let bucket = buckets
            .remove(name)
            .ok_or_else(|| Error::NoBucket(name.to_owned()))?;
        bucket.discard()?;
        self.buckets.store(buckets.into());
        let folder = bucket.folder();
        self.files().sync_folder(folder).at(folder)?;
        self.delete_folder(folder);
        Ok(())
    }

    /// Renames it first. Otherwise a crash could leave the folder without the file that marks it as
    /// dropped, and the next start would try to open it.
    fn delete_folder(&self, folder: &Path) {
        let (files, doomed) = (self.files(), folder.with_extension("dropped"));
        let deleted = (files.rename(folder, &doomed))
            .and_then(|()| files.sync_folder(folder.parent().unwrap_or(folder)))
            .and_then(|()| remove_folder(&doomed));
        if let Err(error) = deleted.at(folder) {
            log::warn!("the next start will try again to delete a dropped bucket: {error}");
        }
    }

    /// Finishes the writes under way and syncs, so that the next start is quick. Close views first.
    pub fn close(&self) -> Result<()> {
        let mut lock_file = self.lock_file.lock();
        let results: Vec<_> = self
            .buckets
            .swap(Arc::default())
            .values()
            .map(|bucket| bucket.close())
            .collect();
        if let Some(file) = lock_file.take() {
            // Closing is not enough while a child process that is starting has a copy.
            file.unlock().at(&self.folder)?;
        }
        results.into_iter().collect()
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            log::error!("{error}");
        }
    }
}

fn lock(folder: &Path) -> Result<File> {
    let path = folder.join("LOCK");
    let file = File::create(&path).at(&path)?;
    for _ in 0..LOCK_TRIES {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
            Err(TryLockError::Error(error)) => return Err(error).at(&path),
        }
    }
    Err(Error::Storage(format!(
        "the data folder {} is locked: it is in use by another server",
        folder.display()
    )))
}

fn with_remedy(mut error: Error) -> Error {
    if let Error::Damaged { reason, .. } = &mut error {
        reason.push_str(
            "; restore a backup, or start with --skip-damaged to give up what cannot be read",
        );
    }
    error
}
