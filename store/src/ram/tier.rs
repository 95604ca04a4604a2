//! The table and its accounts, behind one lock for changes.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use parking_lot::Mutex;

use super::accounts::Accounts;
use super::census::Census;
use super::evictor::{Evictor, SLICE_ENTRIES};
use super::table::Table;
use crate::Settings;
use crate::engine::MemoryBudget;

/// Views ask from the async runtime, and can do without, so they wait no longer than this.
const MAX_VIEW_WAIT: Duration = Duration::from_millis(1);

pub(crate) struct Ram {
    pub table: Table,
    accounts: Mutex<Accounts>,
    view_bytes: Arc<AtomicUsize>,
    /// Copies of what the accounts say, for callers that must not wait for them.
    pending_limit_bytes: AtomicUsize,
    view_share_bytes: AtomicUsize,
    /// A standby keeps no documents.
    is_serving: AtomicBool,
}

impl Ram {
    /// The caller must give it a census before any key is looked up.
    pub fn new(settings: &Settings, is_serving: bool) -> Self {
        let view_bytes = Arc::<AtomicUsize>::default();
        let ram = Self {
            table: Table::new(),
            accounts: Accounts::new(settings, view_bytes.clone()).into(),
            view_bytes,
            pending_limit_bytes: 0.into(),
            view_share_bytes: 0.into(),
            is_serving: is_serving.into(),
        };
        ram.change(|_| {});
        ram
    }

    /// Looks at the accounts. `read` must be brief.
    pub fn accounts<T>(&self, read: impl FnOnce(&Accounts) -> T) -> T {
        read(&self.accounts.lock())
    }

    /// Changes what is resident. `change` must be brief.
    pub fn change<T>(&self, change: impl FnOnce(&mut Evictor<'_>) -> T) -> T {
        self.change_locked(&mut self.accounts.lock(), change)
    }

    fn change_locked<T>(
        &self,
        accounts: &mut Accounts,
        change: impl FnOnce(&mut Evictor<'_>) -> T,
    ) -> T {
        let table = &self.table;
        let mut evictor = Evictor { table, accounts };
        let outcome = change(&mut evictor);
        evictor.finish();
        (self.pending_limit_bytes).store(accounts.pending_limit_bytes(), Relaxed);
        (self.view_share_bytes).store(accounts.view_share_bytes(), Relaxed);
        outcome
    }

    pub fn is_serving(&self) -> bool {
        self.is_serving.load(Relaxed)
    }

    pub fn set_serving(&self, is_serving: bool) {
        self.is_serving.store(is_serving, Relaxed);
    }

    pub(super) fn set_quota(&self, quota_bytes: usize) {
        while !self.change(|evictor| evictor.approach_quota(quota_bytes)) {}
    }

    pub fn eject_all(&self) {
        while !self.change(|evictor| evictor.eject_down_to(0, SLICE_ENTRIES)) {}
    }

    /// Applies new hot types and collections, and a new census if one had to be taken.
    /// [`Self::reclassify`] must follow, unless nothing is resident.
    pub fn set_types(&self, census: Option<Census>, settings: &Settings) {
        let _replaced = self.change(|Evictor { table, accounts }| {
            table.holds_everything.store(false, SeqCst);
            let replaced = census.map(|census| accounts.replace_census(census));
            accounts.census.choose_hot(settings);
            replaced
        });
    }

    /// Gives each resident record the type and class that it now has.
    pub fn reclassify(&self) {
        loop {
            for shard in self.table.shards.iter() {
                let mut next = Some(0);
                while let Some(slot) = next {
                    next = self.change(|evictor| evictor.reclassify(shard, slot));
                }
            }
            // A table that grew meanwhile may have moved an entry behind the walk.
            if self.accounts(Accounts::is_classified) {
                return;
            }
        }
    }

    /// Forgets every record and lock.
    pub fn clear(&self, settings: &Settings) {
        // Freed after the locks are released.
        let _forgotten: Vec<_> = self.change(|Evictor { table, accounts }| {
            accounts.census = Census::new(settings);
            (accounts.classes, accounts.untyped_entries) = Default::default();
            let shards = table.shards.iter();
            (shards.map(|shard| std::mem::take(&mut *shard.contents.write()))).collect()
        });
    }

    pub(super) fn view_share_bytes(&self) -> usize {
        self.view_share_bytes.load(Relaxed)
    }

    pub(super) fn grant_to_views(&self, bytes: usize) -> bool {
        (self.accounts.try_lock_for(MAX_VIEW_WAIT)).is_some_and(|mut accounts| {
            self.change_locked(&mut accounts, |evictor| evictor.grant_to_views(bytes))
        })
    }

    pub(super) fn take_back_from_views(&self, bytes: usize) {
        self.view_bytes.fetch_sub(bytes, Relaxed);
    }
}

impl MemoryBudget for Ram {
    fn set_used_bytes(&self, bytes: usize) {
        self.change(|evictor| evictor.set_pending_bytes(bytes));
    }

    fn limit_bytes(&self) -> usize {
        self.pending_limit_bytes.load(Relaxed)
    }
}
