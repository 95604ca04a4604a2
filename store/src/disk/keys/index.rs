//! The key index's state, which writers, readers and the checkpointer share.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::{Mutex, MutexGuard};

use super::pending::Pending;
use super::presence::{Presence, Transition, sort_key};
use super::slot::{OpenTrees, TreeSlot};
use crate::engine::{MemoryBudget, Update};
use crate::tasks::Health;
use crate::{Error, KeyRef, Result, Seqno};

/// What the index is listed as in the bucket's health.
pub(super) const NAME: &str = "the key index";

/// Which keys the pending updates and sled have between them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Coverage {
    Complete,
    /// Those of the records up to `position`, and of those after `end`.
    Rebuilding {
        position: Seqno,
        end: Seqno,
    },
    /// None, and updates are ignored.
    Discarded,
}

/// Counts the times that the index was emptied. Work that spans one of them is void.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Epoch(u64);

pub(super) struct State {
    pub coverage: Coverage,
    pub epoch: Epoch,
    pub pending: Pending,
    /// The last record that it has been shown.
    pub seqno: Seqno,
    /// After a crash, sled would be brought up to date from here.
    pub checkpoint_seqno: Option<Seqno>,
}

impl State {
    pub fn note(&mut self, key: KeyRef<'_>, from: Option<Presence>, to: Presence) {
        if self.coverage != Coverage::Discarded {
            self.pending.insert(sort_key(key), Transition { from, to });
        }
    }
}

pub(in crate::disk) struct KeyIndex {
    state: Mutex<State>,
    pub(super) tree: Arc<TreeSlot>,
    /// No unswept record expires before this.
    pub(super) earliest_expiry: AtomicU32,
    memory: Arc<dyn MemoryBudget>,
    checkpoint_keys: usize,
    pub(super) health: Health,
}

impl KeyIndex {
    /// An empty index, whatever `folder` holds.
    pub fn new(
        folder: PathBuf,
        open_trees: &Arc<OpenTrees>,
        memory: Arc<dyn MemoryBudget>,
        checkpoint_keys: usize,
        health: Health,
    ) -> Self {
        Self {
            state: Mutex::new(State {
                coverage: Coverage::Complete,
                epoch: Epoch(0),
                pending: Pending::default(),
                seqno: Seqno::START,
                checkpoint_seqno: None,
            }),
            tree: TreeSlot::new(folder, open_trees),
            earliest_expiry: 0.into(),
            memory,
            checkpoint_keys,
            health,
        }
    }

    /// For looking. Change the pending updates through [`Self::change`].
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Changes the state, and charges the quota for the pending updates that this leaves.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let bytes_before = state.pending.ram_bytes();
        let outcome = change(&mut state);
        if state.pending.ram_bytes() != bytes_before {
            self.memory.set_used_bytes(state.pending.ram_bytes());
        }
        outcome
    }

    pub(super) fn limit_bytes(&self) -> usize {
        self.memory.limit_bytes()
    }

    /// Compaction must keep the tombstones after this, which recovery would replay.
    pub fn needs_tombstones_after(&self) -> Seqno {
        self.state().checkpoint_seqno.unwrap_or(Seqno::END)
    }

    pub fn pending_updates(&self) -> u64 {
        self.state().pending.len() as u64
    }

    pub fn has_tree(&self) -> bool {
        self.state().pending.has_tree
    }

    /// Whether so much is pending that a checkpoint should not wait for a quiet moment.
    pub fn needs_checkpoint(&self) -> bool {
        let pending = &self.state().pending;
        pending.needs_checkpoint(self.limit_bytes()) || pending.len() >= self.checkpoint_keys
    }

    /// While it has none, writers wait.
    pub fn has_room(&self) -> bool {
        self.state().pending.has_room(self.limit_bytes())
    }

    /// Takes in records that have just been appended.
    pub fn apply(&self, updates: &[Update]) {
        self.change(|state| {
            for update in updates {
                let presence = Presence::of(update.leaves());
                // During a rebuild, the index may not have what this replaces.
                let from =
                    (state.coverage == Coverage::Complete).then(|| Presence::of(update.replaces));
                if from != Some(presence) {
                    state.note(update.record.key.borrowed(), from, presence);
                }
                if let Some(expiry) = presence.expiry() {
                    self.earliest_expiry.fetch_min(expiry, SeqCst);
                }
                state.seqno = update.record.meta.seqno;
            }
            if state.coverage != Coverage::Discarded {
                state.pending.count_records(updates.len());
            }
        });
    }

    /// Forgets every key. The caller sees to sled's files.
    pub(super) fn reset(&self, coverage: Coverage) {
        // Freed after the lock is released.
        let _forgotten = self.change(|state| {
            state.epoch.0 += 1;
            (state.coverage, state.checkpoint_seqno) = (coverage, None);
            std::mem::take(&mut state.pending)
        });
    }

    /// Gives the index up, for the checkpointer to rebuild.
    pub fn discard(&self, error: &Error) {
        let remedy = "It is rebuilt from the log once the disk has room. Listing keys is slow \
                      until then. If this goes on, check the disk.";
        self.health.report(NAME, error, remedy);
        self.reset(Coverage::Discarded);
    }

    /// `None` unless it has every key.
    pub(super) fn complete_epoch(&self) -> Option<Epoch> {
        let state = self.state();
        (state.coverage == Coverage::Complete).then_some(state.epoch)
    }

    /// What was read since `epoch` began, if that can be believed. A failure discards the index.
    pub(super) fn vouch_for<T>(&self, epoch: Epoch, read: Result<T>) -> Option<T> {
        if self.state().epoch != epoch {
            return None;
        }
        read.inspect_err(|error| self.discard(error)).ok()
    }
}
