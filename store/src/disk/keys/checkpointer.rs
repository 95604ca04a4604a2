//! Writes pending updates to sled, and rebuilds an index that was discarded, in short steps.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::index::{Coverage, Epoch, KeyIndex, NAME};
use super::pending::Generation;
use super::presence::{Presence, SortKey};
use crate::disk::log::Log;
use crate::space::{Space, SpaceMeter};
use crate::tasks::Next;
use crate::{Error, Result, Seqno};

const TICK: Duration = Duration::from_secs(1);
/// The index catches up once writes have paused for this long, or have waited this long.
const IDLE_AFTER: Duration = Duration::from_secs(5);
const MAX_CHECKPOINT_AGE: Duration = Duration::from_mins(1);
/// How many keys are written between reports of progress to the writers.
const CHUNK_KEYS: usize = 1000;
/// Long enough to repay opening a sled that was closed to make room for another.
const STEP_TIME: Duration = Duration::from_millis(200);
/// A rebuild reads one record for each this much of the pending updates' limit at a time.
const LIMIT_BYTES_PER_REBUILT_KEY: usize = 2048;
/// The pause before a rebuild doubles, up to this, while the rebuilds keep failing.
const MAX_REBUILD_PAUSE: Duration = Duration::from_secs(30);
/// sled's files have swollen if they exceed twice what the keys need by as much as a rebuild has to
/// read, within these bounds.
const MIN_SLACK_BYTES: u64 = 4 << 20;
const MAX_SLACK_BYTES: u64 = 64 << 20;
const USUAL_FILE_BYTES_PER_KEY: u64 = 200;

pub(in crate::disk) struct Checkpointer {
    index: Arc<KeyIndex>,
    log: Arc<Log>,
    space: Arc<SpaceMeter>,
    progress: Mutex<Progress>,
}

struct Progress {
    /// The last of the frozen updates that is in sled.
    written: Option<(Epoch, SortKey)>,
    last_write: (Seqno, Instant),
    checkpointed_at: Instant,
    /// When the last rebuild began, and how long after that another may.
    last_rebuild: Option<(Instant, Duration)>,
    /// What a key takes in sled's files, as the latest rebuild showed.
    file_bytes_per_key: u64,
    /// How many keys there were when a rebuild began whose result has yet to be measured.
    rebuilt_keys: Option<u64>,
}

impl Checkpointer {
    pub fn new(index: Arc<KeyIndex>, log: Arc<Log>, space: Arc<SpaceMeter>) -> Self {
        let now = Instant::now();
        Self {
            index,
            log,
            space,
            progress: Mutex::new(Progress {
                written: None,
                last_write: (Seqno::START, now),
                checkpointed_at: now,
                last_rebuild: None,
                file_bytes_per_key: USUAL_FILE_BYTES_PER_KEY,
                rebuilt_keys: None,
            }),
        }
    }

    /// A step of the background task. It fails only if the log does.
    pub fn step(&self) -> Result<Next> {
        let progress = &mut *self.progress.lock();
        let (coverage, space) = (self.index.state().coverage, self.space.level());
        if coverage == Coverage::Discarded {
            self.index.tree.remove();
            return Ok(self.consider_rebuilding(progress));
        }
        // On a nearly full disk, tombstones must not be left waiting for a checkpoint.
        let is_idle = space > Space::Ample || self.is_idle(progress);
        let wants_checkpoint = self.index.needs_checkpoint()
            || (is_idle && self.index.state().pending.merits_checkpoint());
        if space == Space::Critical && (wants_checkpoint || self.index.has_tree()) {
            self.index.discard(&Error::DiskFull);
            return Ok(Next::Again);
        }
        let is_rebuilding = self.rebuild_some();
        if wants_checkpoint {
            self.write_some(progress)?;
        }
        Ok(if is_rebuilding || wants_checkpoint {
            Next::Again
        } else {
            Next::After(TICK)
        })
    }

    /// Brings sled up to date now, rebuilding the index if it was discarded.
    pub fn finish(&self) -> Result<()> {
        let progress = &mut *self.progress.lock();
        if self.index.state().coverage == Coverage::Discarded {
            self.index.tree.remove();
            self.begin_rebuild(progress);
        }
        // Later writes are not waited for, or a busy bucket would never let this end.
        let target = Some(self.index.state().seqno);
        while (self.rebuild_some() | self.write_some(progress)?)
            && self.index.state().checkpoint_seqno < target
        {}
        Ok(())
    }

    /// Rebuilds as much of the index as fits in memory, which for a small bucket is all of it.
    pub(super) fn rebuild_from_start(&self) {
        let progress = &mut *self.progress.lock();
        self.index.tree.remove();
        self.begin_rebuild(progress);
        while !self.index.needs_checkpoint() && self.rebuild_some() {}
    }

    /// Runs `clear_log`, and empties the index when that calls back.
    pub fn clear(
        &self,
        seqno: Seqno,
        clear_log: impl FnOnce(&dyn Fn()) -> Result<()>,
    ) -> Result<()> {
        let _paused = self.progress.lock();
        clear_log(&|| {
            // Readers must not take the old tree for that of the empty index.
            self.index.reset(Coverage::Discarded);
            self.index.tree.remove();
            self.index.reset(Coverage::Complete);
            self.index.state().seqno = seqno;
            self.index.health.resolve(NAME);
        })
    }

    fn is_idle(&self, progress: &mut Progress) -> bool {
        let seqno = self.log.contents.seqno();
        if seqno != progress.last_write.0 {
            progress.last_write = (seqno, Instant::now());
        }
        progress.last_write.1.elapsed() >= IDLE_AFTER
            || progress.checkpointed_at.elapsed() >= MAX_CHECKPOINT_AGE
    }

    fn consider_rebuilding(&self, progress: &mut Progress) -> Next {
        let needed_bytes = self.log.contents.live_records() * USUAL_FILE_BYTES_PER_KEY / 2;
        let since = (progress.last_rebuild).map(|(began, pause)| (began.elapsed(), pause));
        if self.space.spare_bytes() <= needed_bytes || since.is_some_and(|(ago, pause)| ago < pause)
        {
            return Next::After(TICK);
        }
        let pause = match since {
            Some((ago, pause)) if ago < 2 * MAX_REBUILD_PAUSE => MAX_REBUILD_PAUSE.min(2 * pause),
            _ => TICK,
        };
        progress.last_rebuild = Some((Instant::now(), pause));
        self.begin_rebuild(progress);
        Next::Again
    }

    fn begin_rebuild(&self, progress: &mut Progress) {
        progress.rebuilt_keys = Some(self.log.contents.live_records());
        let _appends = self.log.hold_appends();
        let (position, end) = (Seqno::START, self.log.contents.seqno());
        self.index.reset(Coverage::Rebuilding { position, end });
        self.index.state().seqno = end;
    }

    /// Adds some of the log's live records to the pending updates. False if no rebuild is under way.
    fn rebuild_some(&self) -> bool {
        let began = Instant::now();
        let limit = CHUNK_KEYS.min(self.index.limit_bytes() / LIMIT_BYTES_PER_REBUILT_KEY + 1);
        loop {
            let coverage = self.index.state().coverage;
            let Coverage::Rebuilding { position, end } = coverage else {
                return false;
            };
            if !self.index.has_room() || began.elapsed() >= STEP_TIME {
                return true;
            }
            // Writers wait for an index that is being rebuilt, but not for one that is discarded.
            let page = self.log.contents.page(position, end, limit);
            let Ok(mut page) = page.inspect_err(|error| self.index.discard(error)) else {
                return false;
            };
            // A write between the check and the update would be overwritten with what it replaced.
            let _appends = self.log.hold_appends();
            self.log.contents.retain_live(&mut page);
            self.index.change(|state| {
                if state.coverage != coverage {
                    return;
                }
                // None of these has been written since the index was emptied.
                for (key, version) in &page.records {
                    state.note(
                        key.borrowed(),
                        Some(Presence::Absent),
                        Presence::of(Some(*version)),
                    );
                }
                state.pending.count_records(page.records.len() + 1);
                let position = page.position;
                state.coverage = if position < end {
                    Coverage::Rebuilding { position, end }
                } else {
                    self.index.health.resolve(NAME);
                    Coverage::Complete
                };
            });
            if self.index.needs_checkpoint() {
                return true;
            }
        }
    }

    /// Writes some of the pending updates to sled. False if there were none.
    fn write_some(&self, progress: &mut Progress) -> Result<bool> {
        let mut state = self.index.state();
        let completes = (state.coverage == Coverage::Complete).then_some(state.seqno);
        let (epoch, Some(frozen)) = (state.epoch, state.pending.freeze(completes)) else {
            return Ok(false);
        };
        drop(state);
        let written = progress.written.take().filter(|(of, _)| *of == epoch);
        if written.is_none() {
            // The index is never ahead of the synced log.
            self.log.sync()?;
        }
        let after = written.map(|(_, key)| key).unwrap_or_default();
        match (self.index).vouch_for(epoch, self.write_after(&frozen, after)) {
            None => {}
            Some(Some(last)) => progress.written = Some((epoch, last)),
            Some(None) => {
                self.index.change(|state| {
                    if state.epoch == epoch {
                        state.checkpoint_seqno = frozen.completes;
                        state.pending.frozen = None;
                    }
                });
                progress.checkpointed_at = Instant::now();
                if frozen.completes.is_some() {
                    self.discard_if_swollen(progress);
                }
            }
        }
        Ok(true)
    }

    /// Gives the last key written if time ran out before the end.
    fn write_after(&self, frozen: &Generation, mut after: SortKey) -> Result<Option<SortKey>> {
        let slot = &self.index.tree;
        slot.set_key_count(self.log.contents.live_records());
        slot.create()?;
        slot.with(|tree| {
            let began = Instant::now();
            loop {
                let chunk: Vec<_> = frozen.updates_after(&after).take(CHUNK_KEYS).collect();
                let Some(&(last, _)) = chunk.last() else {
                    break;
                };
                tree.apply(&chunk)?;
                self.index.state().pending.written += chunk.len();
                after.clone_from(last);
                if began.elapsed() >= STEP_TIME {
                    return Ok(Some(after));
                }
            }
            if let Some(seqno) = frozen.completes {
                // The entries must be durable before the mark that vouches for them.
                tree.sync()?;
                tree.set_mark(seqno)?;
                tree.sync()?;
            }
            Ok(None)
        })
    }

    /// sled never gives space back, so a tree that has shrunk is replaced.
    fn discard_if_swollen(&self, progress: &mut Progress) {
        let (bytes, keys) = (
            self.index.tree.file_bytes(),
            self.log.contents.live_records(),
        );
        let slack_bytes = (self.log.contents.live_bytes()).clamp(MIN_SLACK_BYTES, MAX_SLACK_BYTES);
        if let Some(rebuilt_keys) = progress.rebuilt_keys.take() {
            // Keys that were deleted during the rebuild have left their share of the files.
            let measured = bytes.saturating_sub(MIN_SLACK_BYTES) / keys.max(rebuilt_keys).max(1);
            progress.file_bytes_per_key = measured.max(USUAL_FILE_BYTES_PER_KEY);
        }
        if bytes > slack_bytes + 2 * progress.file_bytes_per_key * keys {
            log::info!("rebuilding a key index that has swollen to {bytes} bytes for {keys} keys");
            self.index.reset(Coverage::Discarded);
        }
    }
}
