//! Background work: checkpoints of the key index, compaction, expiry and warm-up.
//!
//! The checkpointer has a thread to itself because writers, the expiry sweep among them, may
//! be waiting for it.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Bucket;
use super::group::Group;
use crate::{Content, Error, Result, pace};

const TICK: Duration = Duration::from_secs(1);
/// The key index catches up once writes have paused for this long, or have waited this long.
const CHECKPOINT_PAUSE: Duration = Duration::from_secs(5);
const CHECKPOINT_MAX_AGE: Duration = Duration::from_mins(1);
/// A bucket that appends less than this in a tick is quiet.
const QUIET_BYTES: usize = 256 << 10;
/// How long a chore that has failed rests, so that it does not flood the log.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(10);

/// A piece of background work, for tests that run it at moments of their own choosing.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub enum Chore {
    Checkpoint,
    /// One step of compaction.
    Compact,
    Expire,
    WarmUp,
    EjectAll,
}

/// Wakes a thread before its next tick.
#[derive(Default)]
struct Bell {
    has_rung: Mutex<bool>,
    ringing: Condvar,
}

impl Bell {
    fn ring(&self) {
        *self.has_rung.lock() = true;
        self.ringing.notify_one();
    }

    fn wait(&self, timeout: Duration) {
        let mut has_rung = self.has_rung.lock();
        if !*has_rung {
            self.ringing.wait_for(&mut has_rung, timeout);
        }
        *has_rung = false;
    }
}

/// What the bucket's threads tell one another.
#[derive(Default)]
pub(super) struct Signals {
    checkpointer: Bell,
    janitor: Bell,
    appended_bytes: AtomicUsize,
    has_asked_for_sync: AtomicBool,
    wants_warm_up: AtomicBool,
    is_warming_up: AtomicBool,
}

impl Signals {
    pub fn new() -> Self {
        Self {
            wants_warm_up: true.into(),
            ..Self::default()
        }
    }

    pub fn wake_all(&self) {
        self.checkpointer.ring();
        self.janitor.ring();
    }

    pub fn note_appended(&self, bytes: usize, wants_checkpoint: bool) {
        self.appended_bytes.fetch_add(bytes, Relaxed);
        if wants_checkpoint {
            self.checkpointer.ring();
        }
    }

    /// Whether the syncer has yet to be told that there is something to sync.
    pub fn note_unsynced(&self) -> bool {
        !self.has_asked_for_sync.swap(true, SeqCst)
    }

    pub fn note_syncing(&self) {
        self.has_asked_for_sync.store(false, SeqCst);
    }

    pub fn request_warm_up(&self) {
        self.wants_warm_up.store(true, SeqCst);
        self.janitor.ring();
    }

    pub fn is_warming_up(&self) -> bool {
        self.wants_warm_up.load(SeqCst) || self.is_warming_up.load(SeqCst)
    }
}

/// Runs a chore, and rests it after a failure.
struct Attempts {
    name: &'static str,
    resting_until: Instant,
}

impl Attempts {
    fn at(name: &'static str) -> Self {
        Self {
            name,
            resting_until: Instant::now(),
        }
    }

    fn run<T: Default>(&mut self, bucket: &Bucket, chore: impl FnOnce() -> Result<T>) -> T {
        if Instant::now() < self.resting_until {
            return T::default();
        }
        chore().unwrap_or_else(|error| {
            if !matches!(error, Error::Busy(_) | Error::NoBucket(_)) {
                log::error!("bucket {}: {} failed: {error}", bucket.name, self.name);
                self.resting_until = Instant::now() + REST_AFTER_FAILURE;
            }
            T::default()
        })
    }
}

pub(super) fn run_checkpointer(bucket: &Bucket) {
    pace::lower_thread_priority();
    let mut attempts = Attempts::at("a checkpoint of the key index");
    let mut seqno = bucket.seqno();
    let (mut written_at, mut checkpointed_at) = (Instant::now(), Instant::now());
    while !bucket.is_closed() {
        if seqno != bucket.seqno() {
            (seqno, written_at) = (bucket.seqno(), Instant::now());
        }
        let is_good_moment = written_at.elapsed() >= CHECKPOINT_PAUSE
            || checkpointed_at.elapsed() >= CHECKPOINT_MAX_AGE;
        if bucket.disk.wants_checkpoint(is_good_moment) {
            attempts.run(bucket, || bucket.run_chore(Chore::Checkpoint));
            checkpointed_at = Instant::now();
        }
        bucket.signals.checkpointer.wait(TICK);
    }
}

pub(super) fn run_janitor(bucket: &Bucket) {
    pace::lower_thread_priority();
    let signals = &bucket.signals;
    let [mut warm_up, mut expiry, mut compaction] =
        ["warm-up", "the expiry sweep", "compaction"].map(Attempts::at);
    let mut tick = Instant::now();
    let mut is_quiet = false;
    while !bucket.is_closed() {
        if tick.elapsed() >= TICK {
            tick = Instant::now();
            is_quiet = signals.appended_bytes.swap(0, Relaxed) < QUIET_BYTES;
            bucket.traffic.tick();
            bucket.ram.remove_lapsed_locks(bucket.options.clock.now());
            expiry.run(bucket, || bucket.run_chore(Chore::Expire));
            // Hot documents that pressure ejected come back once there is room again.
            if is_quiet && bucket.ram.keeper().has_room_for_absent_hot_types() {
                signals.wants_warm_up.store(true, SeqCst);
            }
        }
        if signals.wants_warm_up.load(SeqCst) {
            signals.is_warming_up.store(true, SeqCst);
            signals.wants_warm_up.store(false, SeqCst);
            warm_up.run(bucket, || bucket.run_chore(Chore::WarmUp));
            signals.is_warming_up.store(false, SeqCst);
        }
        if !compaction.run(bucket, || {
            bucket
                .disk
                .compact(bucket.followers.earliest_position(), is_quiet)
        }) {
            signals.janitor.wait(TICK.saturating_sub(tick.elapsed()));
        }
    }
}

impl Bucket {
    #[doc(hidden)]
    pub fn run_chore(&self, chore: Chore) -> Result<()> {
        match chore {
            Chore::Checkpoint => self.disk.checkpoint(&|| self.is_closed()),
            Chore::Compact => self
                .disk
                .compact(self.followers.earliest_position(), true)
                .map(drop),
            Chore::Expire => self.sweep_expired(),
            Chore::WarmUp => self.warm_up(),
            Chore::EjectAll => {
                self.ram.keeper().eject_all();
                Ok(())
            }
        }
    }

    /// Back-pressure: holds a writer while the key index is behind, up to the deadline.
    pub(super) fn wait_for_key_index(&self) -> Result<()> {
        let mut started = None;
        while !self.disk.is_keeping_up() {
            self.check_open()?;
            if started.get_or_insert_with(Instant::now).elapsed() > self.options.deadline {
                return Err(Error::Busy("the key index is behind the writes"));
            }
            if self.options.background {
                self.signals.checkpointer.ring();
                std::thread::sleep(Duration::from_millis(1));
            } else {
                self.run_chore(Chore::Checkpoint)?;
            }
        }
        Ok(())
    }

    /// Asks for no sync: if a tombstone were lost, its document would only expire again.
    fn sweep_expired(&self) -> Result<()> {
        self.disk.expired(self.now_s(), &mut |keys| {
            let mut group = Group::begin(self);
            self.check_open()?;
            for key in keys {
                group.expire(key);
            }
            for result in group.finish() {
                result?;
                self.counters.expirations.fetch_add(1, Relaxed);
            }
            Ok(())
        })
    }

    /// Loads hot types until they are all resident, or fill the quota.
    fn warm_up(&self) -> Result<()> {
        let wanted = self.ram.keeper().absent_hot_types();
        if wanted.is_empty() {
            return Ok(());
        }
        let mut feed = self.disk.changes(0).feed;
        feed.keep_only(&wanted);
        for change in feed {
            let change = change?;
            self.check_open()?;
            if let Content::Document(document) = change.content
                && !self.ram.keeper().fill(
                    &change.key,
                    self.ram.hash(&change.key),
                    &document,
                    false,
                )
            {
                break;
            }
        }
        Ok(())
    }
}
