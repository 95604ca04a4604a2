//! The time and memory that one run of a statement may use.

use std::cell::Cell;
use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use taproom_store::{json, pace};

use crate::error::{Error, ErrorKind, Result};
use crate::value::Value;

/// The largest value that an expression may make.
const MAX_VALUE_BYTES: usize = 64 << 20;

/// What a brief run may do, on a thread that serves other requests.
const BRIEF_TIME: Duration = Duration::from_micros(200);
const BRIEF_VALUE_BYTES: usize = 32 << 10;
const BRIEF_HELD_BYTES: usize = 256 << 10;

/// What it may cost to work out the entries of one document in one index.
const INDEXING_STEPS: u64 = 1 << 20;
const INDEXING_TIME: Duration = Duration::from_secs(10);

/// How many steps go by between readings of the clock.
const CLOCK_STEPS: u64 = 16;
/// Shared memory is taken in pieces of this size, and the first is free.
const PIECE_BYTES: usize = 256 << 10;

/// The memory that all statements share. One may have half of it.
pub struct Memory {
    limit_bytes: usize,
    used_bytes: AtomicUsize,
}

impl Memory {
    /// None of it is in use yet.
    pub fn new(limit_bytes: usize) -> Self {
        Self {
            limit_bytes,
            used_bytes: AtomicUsize::new(0),
        }
    }
}

enum Mode {
    Brief,
    Indexing,
    Full {
        memory: Arc<Memory>,
        is_cancelled: Arc<AtomicBool>,
    },
}

/// Every loop of a run takes a step from this, and whatever keeps rows holds bytes from it.
pub struct Budget {
    mode: Mode,
    deadline: Instant,
    steps: Cell<u64>,
    held_bytes: Cell<usize>,
    /// How much it has taken from the shared memory.
    taken_bytes: Cell<usize>,
    /// The size and purpose of the largest claim. An error names that one, since the claim that
    /// happens to pass the limit may be small.
    largest: Cell<(usize, &'static str)>,
}

impl Budget {
    /// For a run that must not block. It ends with [`ErrorKind::NeedsThread`] unless it is short.
    pub fn brief() -> Self {
        Self::with(Mode::Brief, Instant::now() + BRIEF_TIME)
    }

    /// For a run on a thread of its own, which stops at the deadline or when the flag is raised.
    pub fn new(deadline: Instant, memory: Arc<Memory>, is_cancelled: Arc<AtomicBool>) -> Self {
        let mode = Mode::Full {
            memory,
            is_cancelled,
        };
        Self::with(mode, deadline)
    }

    pub(crate) fn for_indexing() -> Self {
        Self::with(Mode::Indexing, Instant::now() + INDEXING_TIME)
    }

    fn with(mode: Mode, deadline: Instant) -> Self {
        Self {
            mode,
            deadline,
            steps: Cell::new(0),
            held_bytes: Cell::new(0),
            taken_bytes: Cell::new(0),
            largest: Cell::default(),
        }
    }

    /// Whether the run must not block.
    pub fn is_brief(&self) -> bool {
        matches!(self.mode, Mode::Brief)
    }

    /// How long it has until its deadline.
    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// Call it before anything that may wait or take long.
    pub fn may_block(&self) -> Result<()> {
        if self.is_brief() {
            return Err(Error::needs_thread());
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn step(&self) -> Result<()> {
        self.steps.set(self.steps.get() + 1);
        if self.steps.get().is_multiple_of(CLOCK_STEPS) {
            return self.check_time();
        }
        Ok(())
    }

    /// Fails if the run must stop.
    pub fn check_time(&self) -> Result<()> {
        let must_stop = match &self.mode {
            Mode::Brief => false,
            Mode::Indexing => self.steps.get() > INDEXING_STEPS,
            Mode::Full { is_cancelled, .. } => {
                pace::small_step();
                is_cancelled.load(Relaxed)
            }
        };
        if must_stop || Instant::now() >= self.deadline {
            self.may_block()?;
            return Err(ErrorKind::Timeout.because("Timeout exceeded; the statement was stopped"));
        }
        Ok(())
    }

    /// Refuses a value of this size before it is made.
    #[inline]
    pub(crate) fn check_size(&self, bytes: usize) -> Result<()> {
        if bytes > BRIEF_VALUE_BYTES {
            self.may_block()?;
            pace::step();
            if bytes > MAX_VALUE_BYTES {
                let limit_mib = MAX_VALUE_BYTES >> 20;
                let message = format!("a value would be larger than the limit of {limit_mib} MiB");
                return Err(ErrorKind::TooLarge.because(message));
            }
        }
        Ok(())
    }

    /// Passes on a value that has just been made, unless it is too large or too deep.
    #[inline]
    pub(crate) fn admit(&self, value: Value) -> Result<Value> {
        self.check_size(value.size())?;
        if value.built_depth() > json::MAX_DEPTH {
            let message = format!("a value would be nested more than {} deep", json::MAX_DEPTH);
            return Err(ErrorKind::TooLarge.because(message));
        }
        Ok(value)
    }

    /// An unstable sort that offers its core to others, unless it is on a thread that serves them.
    pub(crate) fn sort_by<T>(&self, items: &mut [T], order: impl FnMut(&T, &T) -> Ordering) {
        if self.is_brief() {
            items.sort_unstable_by(order);
        } else {
            pace::sort_by(items, order);
        }
    }

    /// An empty claim on memory, for the work that `purpose` names.
    pub(crate) fn claim(&self, purpose: &'static str) -> Held<'_> {
        Held {
            budget: self,
            purpose,
            bytes: 0,
        }
    }

    /// Counts so many more bytes as held, unless that would pass a limit.
    fn take(&self, bytes: usize) -> Result<()> {
        let (_, purpose) = self.largest.get();
        let (held, taken) = (self.held_bytes.get() + bytes, self.taken_bytes.get());
        let refuse = |message: String| Err(ErrorKind::Memory.because(message));
        match &self.mode {
            Mode::Brief if held > BRIEF_HELD_BYTES => return Err(Error::needs_thread()),
            Mode::Indexing if held > MAX_VALUE_BYTES => {
                return refuse(format!("{purpose} needs too much memory"));
            }
            Mode::Full { memory, .. } if held > taken + PIECE_BYTES => {
                let (more, limit) = (
                    (held - taken).next_multiple_of(PIECE_BYTES),
                    memory.limit_bytes,
                );
                if held > limit / 2 {
                    return refuse(format!(
                        "{purpose} needs more than the {} KiB that a statement may hold; add a \
                         filter, a LIMIT or an index, or raise --query-memory-mb",
                        limit >> 11
                    ));
                }
                let add = |used: usize| Some(used + more).filter(|&used| used <= limit);
                if (memory.used_bytes.fetch_update(Relaxed, Relaxed, add)).is_err() {
                    return refuse(format!(
                        "{purpose} needs memory that other statements are using; retry, or raise \
                         --query-memory-mb"
                    ));
                }
                self.taken_bytes.set(taken + more);
            }
            _ => {}
        }
        self.held_bytes.set(held);
        Ok(())
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        if let Mode::Full { memory, .. } = &self.mode {
            memory.used_bytes.fetch_sub(self.taken_bytes.get(), Relaxed);
        }
    }
}

/// Memory that counts against a [`Budget`] until this is dropped.
pub(crate) struct Held<'a> {
    budget: &'a Budget,
    purpose: &'static str,
    bytes: usize,
}

impl Held<'_> {
    #[inline]
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        let largest = &self.budget.largest;
        if self.bytes + bytes > largest.get().0 {
            largest.set((self.bytes + bytes, self.purpose));
        }
        self.budget.take(bytes)?;
        self.bytes += bytes;
        Ok(())
    }

    pub fn shrink(&mut self, bytes: usize) {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        let held = &self.budget.held_bytes;
        held.set(held.get() - bytes);
    }

    /// Like [`Self::grow`], for the parts of one value.
    #[inline]
    pub fn add_part(&mut self, part: &Value) -> Result<()> {
        self.budget.check_size(self.bytes + part.size())?;
        self.grow(part.size())
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.shrink(self.bytes);
    }
}
