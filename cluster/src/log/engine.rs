//! The engine of a copy: the local one, with the shared log in front of it while it is the owner.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use arc_swap::ArcSwapOption;
use taproom_store::engine::{
    Commit, Deletions, Engine, EngineStats, Filter, KeyRange, Marks, Pages, Room, Snapshot,
};
use taproom_store::{Chore, Key, KeyRef, Record, Records, Result, Seqno, Version};

use super::appender::Appender;

/// What a replica sets in its copy's engine.
pub(super) struct Controls {
    pub local: Arc<dyn Engine>,
    /// Set before the copy is promoted, and taken out only after it has been demoted.
    pub appender: ArcSwapOption<Appender>,
    /// The tombstones up to here may have left the shared log before this copy read it.
    pub purged: AtomicU64,
}

pub(super) struct CopyEngine(pub Arc<Controls>);

impl Engine for CopyEngine {
    fn get(&self, key: KeyRef<'_>) -> Result<Option<Record>> {
        self.0.local.get(key)
    }

    fn version(&self, key: KeyRef<'_>) -> Result<Option<Version>> {
        self.0.local.version(key)
    }

    fn read_ahead(&self, key: KeyRef<'_>) {
        self.0.local.read_ahead(key);
    }

    fn prefetch(&self, keys: &[KeyRef<'_>]) {
        self.0.local.prefetch(keys);
    }

    fn scan(&self, range: &KeyRange<'_>) -> Result<Vec<Key>> {
        self.0.local.scan(range)
    }

    fn freeze(&self, keys: Vec<Key>, with_values: bool) -> Records {
        self.0.local.freeze(keys, with_values)
    }

    fn expired(&self, now_s: u32) -> Pages {
        self.0.local.expired(now_s)
    }

    fn changes(&self, position: Seqno, filter: Filter, deletions: Deletions) -> Snapshot {
        let mut snapshot = self.0.local.changes(position, filter, deletions);
        snapshot.purged_through = (snapshot.purged_through).max(Seqno(self.0.purged.load(SeqCst)));
        snapshot
    }

    fn room(&self) -> Room {
        match &*self.0.appender.load() {
            Some(appender) if appender.is_stalled() => {
                Room::NotYet("the database is not answering")
            }
            _ => self.0.local.room(),
        }
    }

    fn commit(&self, commit: Box<dyn Commit>) {
        match &*self.0.appender.load() {
            Some(appender) => appender.commit(commit),
            None => self.0.local.commit(commit),
        }
    }

    fn clear(&self, seqno: Seqno, publish: &dyn Fn()) -> Result<()> {
        let Some(appender) = self.0.appender.load_full() else {
            return self.0.local.clear(seqno, publish);
        };
        appender.flush(seqno)?;
        (self.0.local.clear(seqno, publish)).inspect_err(|_| appender.ended.cancel())
    }

    fn sync(&self) -> Result<()> {
        self.0.local.sync()
    }

    /// Whatever the local engine has is in the shared log.
    fn marks(&self) -> Marks {
        let marks = self.0.local.marks();
        Marks {
            durable: marks.committed,
            ..marks
        }
    }

    fn stats(&self) -> EngineStats {
        self.0.local.stats()
    }

    fn run_chore(&self, chore: Chore) -> Result<()> {
        self.0.local.run_chore(chore)
    }

    fn close(&self, memo: Option<Vec<u8>>) -> Result<()> {
        self.0.local.close(memo)
    }
}
