//! The key index: which keys exist, in order, and what expires when.
//!
//! It hears only of writes that create or delete a key or change its expiry. It is derived
//! from the log, and rebuilt if it is missing, damaged or outdated. Updates wait in memory,
//! and sled is not even created until the first checkpoint.
//!
//! Lock order: `checkpointing`, `tree`, `pending`. The ledger is never called under `pending`.

mod pending;
mod scans;
mod tree;

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use parking_lot::{Mutex, MutexGuard, RwLock};
use pending::{Generation, Pending};
use serde::{Deserialize, Serialize};
use tree::Tree;

use super::{Ledger, Update, Version};
use crate::error::AtPath;
use crate::fs::remove_folder;
use crate::{Error, Result, pace};

/// How many entries are written or read between pauses.
const STEP_KEYS: usize = 1000;

/// All that the index knows of a key.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Presence {
    Absent,
    /// It expires at this Unix time, or never if that is 0.
    Until(u32),
}

impl Presence {
    pub fn of(version: Option<Version>) -> Self {
        version.map_or(Self::Absent, |version| Self::Until(version.meta.expiry))
    }

    fn expiry(self) -> Option<u32> {
        match self {
            Self::Until(expiry @ 1..) => Some(expiry),
            _ => None,
        }
    }
}

/// What a cleanly closed index knew, which spares the next start a replay.
#[derive(Serialize, Deserialize)]
pub(super) struct Summary {
    fingerprint: u32,
    pending: Vec<(Box<[u8]>, Presence)>,
}

enum Backing {
    /// Nothing has been checkpointed.
    Empty,
    Open(Tree),
    /// Closed, or failed and not yet reopened.
    Unavailable,
}

pub(super) struct KeyIndex {
    folder: PathBuf,
    ledger: Arc<dyn Ledger>,
    checkpointing: Mutex<()>,
    tree: RwLock<Backing>,
    pending: Mutex<Pending>,
    checkpoint_seqno: AtomicU64,
    /// No unswept document expires before this.
    earliest_expiry: AtomicU32,
    /// sled has returned an error, so the next start must check it.
    is_suspect: AtomicBool,
}

impl KeyIndex {
    /// An empty index, whatever `folder` holds.
    pub fn new(folder: PathBuf, ledger: Arc<dyn Ledger>) -> Self {
        Self {
            folder,
            ledger,
            checkpointing: Mutex::default(),
            tree: RwLock::new(Backing::Empty),
            pending: Mutex::default(),
            checkpoint_seqno: 0.into(),
            earliest_expiry: 0.into(),
            is_suspect: false.into(),
        }
    }

    /// Takes up what the folder holds, which must follow the log to somewhere in `usable`.
    pub fn load(&self, usable: &RangeInclusive<u64>) -> Result<()> {
        if !self.folder.exists() {
            return Ok(());
        }
        let tree = Tree::open(&self.folder)?;
        let mark = tree.mark()?.filter(|mark| usable.contains(mark));
        let mark = mark.ok_or_else(|| self.failure("is out of step with the log"))?;
        self.checkpoint_seqno.store(mark, SeqCst);
        *self.tree.write() = Backing::Open(tree);
        Ok(())
    }

    /// Resumes from a clean stop, unless the files have changed since.
    pub fn adopt(&self, summary: Summary, usable: &RangeInclusive<u64>) -> Result<()> {
        if tree::fingerprint(&self.folder)? != summary.fingerprint {
            return Err(self.failure("has changed since the last stop"));
        }
        self.load(usable)?;
        for (key, presence) in summary.pending {
            self.replay(&key, *usable.end(), presence);
        }
        Ok(())
    }

    fn failure(&self, what: &str) -> Error {
        Error::Storage(format!("the key index {} {what}", self.folder.display()))
    }

    fn with_tree<T: Default>(&self, read: impl FnOnce(&Tree) -> Result<T>) -> Result<T> {
        match &*self.tree.read() {
            Backing::Empty => Ok(T::default()),
            Backing::Open(tree) => read(tree).inspect_err(|_| self.is_suspect.store(true, Relaxed)),
            Backing::Unavailable => Err(self.failure("is closed")),
        }
    }

    pub fn checkpoint_seqno(&self) -> u64 {
        self.checkpoint_seqno.load(SeqCst)
    }

    pub fn pending_updates(&self) -> u64 {
        self.pending
            .lock()
            .generations()
            .map(|generation| generation.updates.len() as u64)
            .sum()
    }

    pub fn wants_checkpoint(&self, is_good_moment: bool) -> bool {
        let limit_bytes = self.ledger.limit_bytes();
        if self.pending.lock().wants_checkpoint(limit_bytes) {
            return true;
        }
        let has_sled = || !matches!(*self.tree.read(), Backing::Empty);
        is_good_moment && (has_sled() || self.pending.lock().is_worth_opening_sled())
    }

    pub fn has_room(&self) -> bool {
        let limit_bytes = self.ledger.limit_bytes();
        self.pending.lock().has_room(limit_bytes)
    }

    /// Whether a replay has brought back more updates than were ever pending together.
    pub fn is_over_limit(&self) -> bool {
        let limit_bytes = self.ledger.limit_bytes();
        self.pending.lock().active.ram_bytes > limit_bytes + limit_bytes / 4
    }

    pub fn apply(&self, updates: &[Update<'_>]) {
        let mut pending = self.pending.lock();
        let mut added_bytes = 0;
        for update in updates {
            pending.advance(update.meta.seqno);
            let presence = Presence::of(update.version());
            if presence != Presence::of(update.replaces) {
                added_bytes += pending.insert(update.key, presence);
            }
            if let Some(expiry) = presence.expiry() {
                self.earliest_expiry.fetch_min(expiry, SeqCst);
            }
        }
        drop(pending);
        pace::step();
        self.ledger.charge(added_bytes);
    }

    /// Applies a record at start-up, when what sled holds for its key is not known.
    pub fn replay(&self, key: &[u8], seqno: u64, presence: Presence) {
        let mut pending = self.pending.lock();
        pending.advance(seqno);
        let added_bytes = pending.insert(key, presence);
        drop(pending);
        self.ledger.charge(added_bytes);
    }

    /// Ends the replay, at the end of the log.
    pub fn resume(&self, seqno: u64) {
        if seqno > self.checkpoint_seqno() {
            self.pending.lock().advance(seqno);
        }
    }

    /// Writes the pending updates to sled. `sync_log` runs once they are chosen, so that the
    /// index is never ahead of the synced log.
    pub fn checkpoint(
        &self,
        sync_log: impl FnOnce() -> Result<()>,
        stop: &dyn Fn() -> bool,
    ) -> Result<()> {
        let _checkpointing = self.checkpointing.lock();
        let Some(frozen) = self.pending.lock().freeze() else {
            return Ok(());
        };
        sync_log()?;
        self.ensure_open()?;
        let written = self.with_tree(|tree| self.write_out(tree, &frozen, stop));
        if written.is_err() {
            // After a failed write sled fails every read too, until it is opened again.
            self.close_tree(Backing::Unavailable)
                .and_then(|()| self.ensure_open())
                .ok();
        }
        if written? {
            self.checkpoint_seqno.store(frozen.seqno, SeqCst);
            self.pending.lock().frozen = None;
            self.ledger.refund(frozen.ram_bytes);
            // Freeing every key in one go would take milliseconds.
            let keys = Arc::into_inner(frozen)
                .into_iter()
                .flat_map(|it| it.updates);
            keys.for_each(|_| pace::small_step());
        }
        Ok(())
    }

    /// False if it was stopped first.
    fn write_out(&self, tree: &Tree, frozen: &Generation, stop: &dyn Fn() -> bool) -> Result<bool> {
        let mut sorted = Vec::with_capacity(frozen.updates.len());
        sorted.extend(frozen.updates.iter().inspect(|_| pace::small_step()));
        pace::sort_by(&mut sorted, |(one, _), (other, _)| one.cmp(other));
        for step in sorted.chunks(STEP_KEYS) {
            if stop() {
                return Ok(false);
            }
            tree.apply(step.iter().map(|&(key, presence)| (&**key, *presence)))?;
            self.pending.lock().written += step.len();
        }
        // The entries must be durable before the mark that vouches for them.
        tree.sync()?;
        tree.set_mark(frozen.seqno)?;
        tree.sync()?;
        Ok(true)
    }

    fn ensure_open(&self) -> Result<()> {
        let is_new = match *self.tree.read() {
            Backing::Open(_) => return Ok(()),
            Backing::Empty => true,
            Backing::Unavailable => false,
        };
        if is_new {
            remove_folder(&self.folder).at(&self.folder)?;
        }
        let tree = Tree::open(&self.folder)?;
        if is_new {
            tree.set_mark(0)?;
        } else if tree.mark()?.unwrap_or(0) < self.checkpoint_seqno() {
            return Err(self.failure("has lost updates; restart the server to rebuild it"));
        }
        *self.tree.write() = Backing::Open(tree);
        Ok(())
    }

    fn close_tree(&self, next: Backing) -> Result<()> {
        let previous = std::mem::replace(&mut *self.tree.write(), next);
        if let Backing::Open(tree) = previous {
            tree.close()
        } else {
            Ok(())
        }
    }

    /// Holds off checkpoints, for [`Self::clear`].
    pub fn pause(&self) -> MutexGuard<'_, ()> {
        self.checkpointing.lock()
    }

    /// Forgets every key. Files that cannot be removed now are replaced at the next checkpoint.
    pub fn clear(&self, _paused: &MutexGuard<'_, ()>) {
        let mut backing = self.tree.write();
        let tree = std::mem::replace(&mut *backing, Backing::Empty);
        let forgotten = std::mem::take(&mut *self.pending.lock());
        drop(backing);
        self.checkpoint_seqno.store(0, SeqCst);
        self.is_suspect.store(false, Relaxed);
        self.ledger.refund(
            forgotten
                .generations()
                .map(|generation| generation.ram_bytes)
                .sum(),
        );
        if let Backing::Open(tree) = tree {
            tree.close().ok();
        }
        if let Err(error) = remove_folder(&self.folder).at(&self.folder) {
            log::warn!("could not remove {error}");
        }
    }

    /// Fails if the files should not be trusted unchecked at the next start.
    pub fn close(&self) -> Result<Summary> {
        let _checkpointing = self.checkpointing.lock();
        let synced = self.with_tree(Tree::sync);
        self.close_tree(Backing::Unavailable).and(synced)?;
        if self.is_suspect.load(Relaxed) {
            return Err(self.failure("has failed since it was opened"));
        }
        let pending = self
            .pending
            .lock()
            .updates()
            .map(|(key, presence)| (key.into(), presence))
            .collect();
        Ok(Summary {
            fingerprint: tree::fingerprint(&self.folder)?,
            pending,
        })
    }
}
