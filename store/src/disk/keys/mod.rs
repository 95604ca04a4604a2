//! The key index: which version of each key is current, and what expires when.
//!
//! It is derived from the log, and rebuilt if it is missing, damaged or outdated. Updates wait
//! in memory, and every lookup consults them, deletions included, before sled. sled is not
//! even created until the first checkpoint.
//!
//! Lock order: `checkpointing`, `tree`, `pending`. The ledger is never called under `pending`.

mod pending;
mod tree;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard, RwLock};
use pending::{Generation, Pending, Verdict};
use tree::{Mark, Tree};

use super::{Ledger, Update, Version};
use crate::error::AtPath;
use crate::fs::remove_folder;
use crate::{Error, Meta, Result};

/// sled's garbage is drained after this many entries have been written, read or scanned.
const STEP_KEYS: usize = 1000;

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
    sled_reads: AtomicU64,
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
            sled_reads: 0.into(),
            is_suspect: false.into(),
        }
    }

    /// Takes up what the folder holds, which must follow the log to somewhere in `usable`.
    pub fn load(&self, usable: &std::ops::RangeInclusive<u64>) -> Result<()> {
        if !self.folder.exists() {
            return Ok(());
        }
        let tree = Tree::open(&self.folder)?;
        let mark = tree.mark()?.filter(|mark| usable.contains(&mark.seqno));
        let mark = mark.ok_or_else(|| self.failure("is out of step with the log"))?;
        self.checkpoint_seqno.store(mark.seqno, SeqCst);
        *self.tree.write() = Backing::Open(tree);
        Ok(())
    }

    pub fn fingerprint(&self) -> Result<u32> {
        tree::fingerprint(&self.folder)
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

    fn count_sled_read(&self) {
        if self
            .sled_reads
            .fetch_add(1, Relaxed)
            .is_multiple_of(STEP_KEYS as u64)
        {
            tree::drain_garbage();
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

    pub fn wants_checkpoint(&self) -> bool {
        let limit_bytes = self.ledger.limit_bytes();
        self.pending.lock().wants_checkpoint(limit_bytes)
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

    pub fn get(&self, key: &[u8]) -> Result<Option<Version>> {
        if let Verdict::Known(version) = self.pending.lock().get(key) {
            return Ok(version);
        }
        self.with_tree(|tree| {
            self.count_sled_read();
            tree.get(key)
        })
    }

    pub fn apply(&self, updates: &[Update<'_>]) {
        let mut pending = self.pending.lock();
        let mut added_bytes = 0;
        for update in updates {
            let version = update.body.map(|_| update.version());
            added_bytes += pending.insert(update.key, update.meta.seqno, version);
            if let Some(keys) = &mut pending.active.keys {
                *keys = *keys + u64::from(version.is_some()) - u64::from(update.replaces.is_some());
            }
            if version.is_some() && update.meta.expiry != 0 {
                self.earliest_expiry.fetch_min(update.meta.expiry, SeqCst);
            }
        }
        drop(pending);
        self.ledger.charge(added_bytes);
    }

    /// Applies a record at start-up, when what it replaces is not known.
    pub fn replay(&self, key: &[u8], seqno: u64, version: Option<Version>) {
        let added_bytes = self.pending.lock().insert(key, seqno, version);
        self.ledger.charge(added_bytes);
    }

    /// Ends the replay, with where the log ends and how many keys exist there.
    pub fn resume(&self, seqno: u64, keys: u64) {
        let active = &mut self.pending.lock().active;
        (active.seqno, active.keys) = (seqno, Some(keys));
    }

    /// Visits every current version, and fails if sled has lost any. For start-up only.
    pub fn visit_all(&self, mut visit: impl FnMut(&[u8], &Version)) -> Result<()> {
        self.with_tree(|tree| {
            let mut keys = 0;
            for entry in tree.range(Bound::Unbounded) {
                let (key, version) = entry?;
                self.count_sled_read();
                keys += 1;
                if matches!(self.pending.lock().get(&key), Verdict::AskSled) {
                    visit(&key, &version);
                }
            }
            match tree.mark()?.and_then(|mark| mark.keys) {
                Some(expected) if expected != keys => Err(self.failure("has lost keys")),
                _ => Ok(()),
            }
        })?;
        self.pending
            .lock()
            .documents()
            .for_each(|(key, version)| visit(key, &version));
        Ok(())
    }

    pub fn keys(
        &self,
        prefix: &[u8],
        after: &[u8],
        limit: usize,
        now: u32,
    ) -> Result<Vec<(Bytes, Meta)>> {
        let mut found = BTreeMap::<Bytes, Meta>::new();
        let mut offer = |key: &[u8], meta: Meta| {
            let is_too_late = found.len() >= limit
                && found
                    .last_key_value()
                    .is_none_or(|(last, _)| key > &last[..]);
            if !is_too_late && !meta.has_expired(|| now) {
                found.insert(Bytes::copy_from_slice(key), meta);
                if found.len() > limit {
                    found.pop_last();
                }
            }
            !is_too_late
        };
        // Pending updates first: they only ever move into sled, so none is missed.
        for (key, version) in self.pending.lock().documents() {
            if key > after && key.starts_with(prefix) {
                offer(key, version.meta);
            }
        }
        self.with_tree(|tree| {
            let start = if after < prefix {
                Bound::Included(prefix)
            } else {
                Bound::Excluded(after)
            };
            for entry in tree.range(start) {
                let (key, _) = entry?;
                self.count_sled_read();
                if !key.starts_with(prefix) {
                    break;
                }
                // Asked again, as a checkpoint may have overtaken the iterator's page.
                let verdict = self.pending.lock().get(&key);
                let current = match verdict {
                    Verdict::Known(version) => version,
                    Verdict::AskSled => tree.get(&key)?,
                };
                if current.is_some_and(|version| !offer(&key, version.meta)) {
                    break;
                }
            }
            Ok(())
        })?;
        Ok(found.into_iter().collect())
    }

    pub fn expired(&self, now: u32, sweep: &mut dyn FnMut(&[Bytes]) -> Result<()>) -> Result<()> {
        if now < self.earliest_expiry.load(SeqCst) {
            return Ok(());
        }
        // Writes during the sweep lower it again.
        let earliest = self.earliest_expiry.swap(u32::MAX, SeqCst);
        let next = self.sweep_between(earliest, now, sweep);
        self.earliest_expiry
            .fetch_min(*next.as_ref().unwrap_or(&earliest), SeqCst);
        next.map(drop)
    }

    /// Returns the first expiry time after `now`.
    fn sweep_between(
        &self,
        earliest: u32,
        now: u32,
        sweep: &mut dyn FnMut(&[Bytes]) -> Result<()>,
    ) -> Result<u32> {
        let mut next = u32::MAX;
        let mut due = Vec::new();
        for (key, version) in self.pending.lock().documents() {
            match version.meta.expiry {
                0 => {}
                expiry if expiry <= now => due.push(Bytes::copy_from_slice(key)),
                expiry => next = next.min(expiry),
            }
        }
        due.chunks(STEP_KEYS).try_for_each(&mut *sweep)?;

        let mut cursor = (earliest, Bytes::new());
        loop {
            let mut page = self.with_tree(|tree| tree.expiries_after(&cursor, STEP_KEYS))?;
            let later = page.split_off(page.partition_point(|(expiry, _)| *expiry <= now));
            let Some(last) = page.last() else {
                return Ok(later.first().map_or(next, |(expiry, _)| next.min(*expiry)));
            };
            cursor = last.clone();
            sweep(&page.into_iter().map(|(_, key)| key).collect::<Vec<_>>())?;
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
        }
        Ok(())
    }

    /// False if it was stopped first.
    fn write_out(&self, tree: &Tree, frozen: &Generation, stop: &dyn Fn() -> bool) -> Result<bool> {
        let mut sorted: Vec<_> = frozen.updates.iter().collect();
        sorted.sort_unstable_by_key(|&(key, _)| key);
        tree.set_mark(Mark {
            seqno: self.checkpoint_seqno(),
            keys: None,
        })?;
        for step in sorted.chunks(STEP_KEYS) {
            if stop() {
                return Ok(false);
            }
            tree.apply(step.iter().map(|&(key, version)| (&**key, *version)))?;
            self.pending.lock().written += step.len();
        }
        // The entries must be durable before the mark that vouches for them.
        tree.sync()?;
        tree.set_mark(Mark {
            seqno: frozen.seqno,
            keys: frozen.keys,
        })?;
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
        if !is_new && tree.mark()?.map_or(0, |mark| mark.seqno) < self.checkpoint_seqno() {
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

    /// Returns the files' fingerprint, or an error if they should not be trusted unchecked.
    pub fn close(&self) -> Result<u32> {
        let _checkpointing = self.checkpointing.lock();
        let synced = self.with_tree(Tree::sync);
        self.close_tree(Backing::Unavailable).and(synced)?;
        if self.is_suspect.load(Relaxed) {
            return Err(self.failure("has failed since it was opened"));
        }
        self.fingerprint()
    }
}
