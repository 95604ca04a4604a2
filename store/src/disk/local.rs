//! The engine on a local folder: the log, with the key index behind it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::compactor::Compactor;
use super::keys::{Checkpointer, IndexSummary, KeyIndex, Sweep, list};
use super::log::{Effort, Frozen, Log, snapshot};
use super::recovery::{Paths, save_summary};
use crate::engine::{
    Chore, Commit, Deletions, Engine, EngineStats, Filter, KeyRange, Marks, Pages, Records, Room,
    Snapshot,
};
use crate::fs::FileSystem;
use crate::space::{Space, SpaceMeter};
use crate::tasks::Task;
use crate::{Error, Key, KeyRef, Record, Result, Seqno, Version};

pub(super) struct LocalEngine {
    pub paths: Paths,
    pub files: Arc<dyn FileSystem>,
    pub has_background: bool,
    pub space: Arc<SpaceMeter>,
    pub log: Arc<Log>,
    pub index: Arc<KeyIndex>,
    pub checkpointer: Arc<Checkpointer>,
    pub compactor: Arc<Compactor>,
    pub checkpoints: Task,
    pub compactions: Task,
}

impl LocalEngine {
    pub fn wake_tasks(&self) {
        if self.has_background {
            self.checkpoints.wake();
            self.compactions.wake();
        }
    }

    fn append(&self, commit: &dyn Commit) -> Result<()> {
        if commit.follows() != self.log.contents.seqno() {
            return Err(Error::Busy("an earlier write failed"));
        }
        let bytes = self.log.append(commit.updates(), || {
            self.index.apply(commit.updates());
            commit.publish();
        })?;
        self.space.note_appended(bytes);
        (self.compactor.counts.appended_bytes).fetch_add(bytes, Relaxed);
        if self.has_background && self.index.needs_checkpoint() {
            self.checkpoints.wake();
        }
        Ok(())
    }
}

impl Engine for LocalEngine {
    fn get(&self, key: KeyRef<'_>) -> Result<Option<Record>> {
        self.log.contents.get(key)
    }

    fn version(&self, key: KeyRef<'_>) -> Result<Option<Version>> {
        self.log.contents.version(key)
    }

    fn read_ahead(&self, key: KeyRef<'_>) {
        self.log.contents.read_ahead(key);
    }

    fn prefetch(&self, keys: &[KeyRef<'_>]) {
        self.log.contents.prefetch(keys);
    }

    fn scan(&self, range: &KeyRange<'_>) -> Result<Vec<Key>> {
        list(&self.index, &self.log, range)
    }

    fn freeze(&self, keys: Vec<Key>, with_values: bool) -> Records {
        Box::new(Frozen::new(self.log.clone(), keys, with_values))
    }

    fn expired(&self, now_s: u32) -> Pages {
        Box::new(Sweep::new(self.index.clone(), self.log.clone(), now_s))
    }

    fn changes(&self, position: Seqno, filter: Filter, deletions: Deletions) -> Snapshot {
        snapshot(&self.log.contents, position, filter, deletions)
    }

    fn room(&self) -> Room {
        if let Err(error) = self.log.check_writable() {
            return Room::OnlyDeletes(error);
        }
        if !self.index.has_room() {
            if self.has_background {
                self.checkpoints.wake();
                return Room::NotYet("the key index is behind the writes");
            }
            self.checkpointer.finish().ok();
        }
        match self.space.level() {
            Space::Ample => Room::Any,
            // Tombstones must not take the room that compaction needs to free more.
            Space::Critical if self.has_background && self.compactor.may_free_space() => {
                self.wake_tasks();
                Room::NotYet("the disk is full, and compaction is making room")
            }
            Space::Low | Space::Critical => Room::OnlyDeletes(Error::DiskFull),
        }
    }

    fn commit(&self, commit: Box<dyn Commit>) {
        let outcome = self.append(&*commit);
        commit.finish(outcome);
    }

    fn clear(&self, seqno: Seqno, publish: &dyn Fn()) -> Result<()> {
        self.checkpointer.clear(seqno, |clear_index| {
            self.log.clear(seqno, || {
                clear_index();
                publish();
            })
        })
    }

    fn sync(&self) -> Result<()> {
        self.log.sync()
    }

    fn marks(&self) -> Marks {
        let durable = self.log.synced_seqno();
        let committed = self.log.contents.seqno();
        Marks {
            committed,
            durable: durable.min(committed),
        }
    }

    fn stats(&self) -> EngineStats {
        let contents = &self.log.contents;
        let has_space = || match self.space.level() {
            Space::Ample => Ok(()),
            Space::Low | Space::Critical => Err(Error::DiskFull),
        };
        EngineStats {
            data_bytes: contents.live_bytes(),
            index_ram_bytes: contents.ram_bytes(),
            pending_updates: self.index.pending_updates(),
            compactions: self.compactor.counts.steps.load(Relaxed),
            write_error: self.log.check_writable().and_then(|()| has_space()).err(),
        }
    }

    fn run_chore(&self, chore: Chore) -> Result<()> {
        match chore {
            Chore::Checkpoint => self.checkpointer.finish(),
            Chore::DiscardKeyIndex => {
                (self.index).discard(&Error::Storage("it was discarded".to_owned()));
                Ok(())
            }
            Chore::Compact => self.compactor.step(Effort::Thorough).map(drop),
            Chore::WriteHints => {
                while self.compactor.update_hints() {}
                Ok(())
            }
            Chore::Expire | Chore::Purge | Chore::WarmUp | Chore::EjectAll => Ok(()),
        }
    }

    fn close(&self, memo: Option<Vec<u8>>) -> Result<()> {
        self.checkpoints.stop();
        self.compactions.stop();
        let keys = IndexSummary::close(&self.index);
        let Some(memo) = memo else { return Ok(()) };
        self.log.sync()?;
        let summarised = (self.log.check_writable())
            .and_then(|()| save_summary(&*self.files, &self.paths, &self.log, keys, memo));
        if let Err(error) = summarised {
            log::warn!("the next start will take longer: {error}");
        }
        Ok(())
    }
}
