//! Sorting any number of edits in bounded memory.
//!
//! Edits gather in one buffer. The owner spills it, as a sorted run, to a file that has no name
//! and so needs no cleaning up; the runs are merged at the end. In buffer and file alike, a record
//! is the key's length and the value's as little-endian `u32`s, then the key and the value.

use std::cmp::Ordering;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use taproom_store::{WriteBuffer, pace};

use super::TreeError;
use super::file::write_if_room;
use crate::pace::Pace;

const HEAD_BYTES: usize = 8;

/// Stands for the value's length in a record that removes its key.
const REMOVE: u32 = u32::MAX;

/// The most runs that are merged at once, and the buffer that each is given.
const RUNS_MAX: usize = 64;
const RUN_BUFFER_BYTES: usize = 32 << 10;

/// Keys are sorted on this many bytes at a time, until they tie for this long or only a few tie.
const PART_BYTES: usize = 16;
const MAX_TIED_BYTES: usize = 256;
const FEW_TIED: usize = 4;

/// How many sorted records are brought into the processor's cache together.
const PREFETCHED_RECORDS: usize = 16;

/// A change to one key.
pub struct Edit<'a> {
    pub key: &'a [u8],
    /// `None` removes the key.
    pub value: Option<&'a [u8]>,
}

/// Edits in any order. A key may be set once and removed any number of times; setting wins.
#[derive(Default)]
pub struct Sorter {
    records: Vec<u8>,
    refs: Vec<RecordRef>,
    spill: Option<Spill>,
}

#[derive(Clone, Copy)]
struct RecordRef {
    /// The part of the key that is being sorted on, so that a comparison costs no cache miss.
    part: [u64; 2],
    offset: usize,
}

struct Spill {
    file: Arc<File>,
    /// In the order of the file. The last is never merged away while more may be written.
    runs: Vec<Range<u64>>,
}

#[inline]
fn lengths(record: &[u8]) -> (usize, Option<usize>) {
    let head = u64::from_le_bytes(*record.first_chunk().expect("a record has a head"));
    let (key_len, value_len) = (head as u32, (head >> 32) as u32);
    (
        key_len as usize,
        (value_len != REMOVE).then_some(value_len as usize),
    )
}

fn record_len(record: &[u8]) -> usize {
    let (key_len, value_len) = lengths(record);
    HEAD_BYTES + key_len + value_len.unwrap_or(0)
}

#[inline]
fn decode(record: &[u8]) -> Edit<'_> {
    let (key_len, value_len) = lengths(record);
    let (key, rest) = record[HEAD_BYTES..].split_at(key_len);
    Edit {
        key,
        value: value_len.map(|len| &rest[..len]),
    }
}

#[inline]
fn order(record: &[u8], other: &[u8]) -> Ordering {
    let (edit, other) = (decode(record), decode(other));
    (edit.key, edit.value.is_none()).cmp(&(other.key, other.value.is_none()))
}

/// The bytes of `key` from `start`, padded with zeros, as numbers that compare as they do.
#[inline]
fn part_of(key: &[u8], start: usize) -> [u64; 2] {
    let rest = key.get(start..).unwrap_or_default();
    let bytes = rest.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; PART_BYTES];
        padded[..rest.len()].copy_from_slice(rest);
        padded
    });
    let part = u128::from_be_bytes(bytes);
    [(part >> 64) as u64, part as u64]
}

impl Sorter {
    /// Sets `key` to `value`, or with `None` removes it.
    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.refs.push(RecordRef {
            part: part_of(key, 0),
            offset: self.records.len(),
        });
        let value_len = value.map_or(REMOVE, |value| value.len() as u32);
        self.records.extend((key.len() as u32).to_le_bytes());
        self.records.extend(value_len.to_le_bytes());
        self.records.extend_from_slice(key);
        self.records.extend_from_slice(value.unwrap_or_default());
    }

    pub fn is_empty(&self) -> bool {
        self.refs.is_empty() && self.spill.is_none()
    }

    /// The memory that [`Sorter::spill`] would free.
    pub fn buffered_bytes(&self) -> usize {
        self.records.len() + self.refs.len() * size_of::<RecordRef>()
    }

    /// Moves the buffered edits to a temporary file in `folder`.
    pub fn spill(&mut self, folder: &Path, pace: &Pace) -> Result<(), TreeError> {
        if self.refs.is_empty() {
            return Ok(());
        }
        let mut spill = match self.spill.take() {
            Some(spill) => spill,
            None => Spill {
                file: Arc::new(tempfile::tempfile_in(folder)?),
                runs: Vec::new(),
            },
        };
        let (bytes, count) = (self.records.len(), self.refs.len());
        spill.write_run(self.sort_buffer(pace)?, pace)?;
        // The next run is likely to be as long, and growing would copy it several times.
        self.records.reserve(bytes + bytes / 8);
        self.refs.reserve(count + count / 8);
        self.spill = Some(spill);
        Ok(())
    }

    /// Takes all the edits, in order. If there are too many runs to merge at once, it merges some
    /// and gives `None`: call it again.
    pub fn sort(&mut self, pace: &Pace) -> Result<Option<Edits>, TreeError> {
        let Some(mut spill) = self.spill.take() else {
            return self.sort_buffer(pace).map(Some);
        };
        if !self.refs.is_empty() {
            spill.write_run(self.sort_buffer(pace)?, pace)?;
        }
        if spill.runs.len() <= RUNS_MAX {
            return Ok(Some(spill.merge(spill.runs.len())?));
        }
        let merged = spill.merge(RUNS_MAX)?;
        spill.write_run(merged, pace)?;
        self.spill = Some(spill);
        Ok(None)
    }

    fn sort_buffer(&mut self, pace: &Pace) -> Result<Edits, TreeError> {
        sort(&mut self.refs, &self.records, 0);
        pace.step()?;
        Ok(Edits::new(Source::Buffered {
            records: std::mem::take(&mut self.records),
            refs: std::mem::take(&mut self.refs).into_iter(),
        }))
    }
}

/// Sorts records whose keys tie before `start`, and whose parts are those from there.
fn sort(refs: &mut [RecordRef], records: &[u8], start: usize) {
    let number = |it: &RecordRef| u128::from(it.part[0]) << 64 | u128::from(it.part[1]);
    pace::sort_by(refs, |a, b| number(a).cmp(&number(b)));
    let next = start + PART_BYTES;
    for tied in refs.chunk_by_mut(|a, b| a.part == b.part) {
        if tied.len() <= FEW_TIED || next >= MAX_TIED_BYTES {
            pace::sort_by(tied, |a, b| {
                order(&records[a.offset..], &records[b.offset..])
            });
            continue;
        }
        for record in &mut *tied {
            record.part = part_of(decode(&records[record.offset..]).key, next);
        }
        pace::small_step();
        sort(tied, records, next);
    }
}

impl Spill {
    fn write_run(&mut self, mut edits: Edits, pace: &Pace) -> Result<(), TreeError> {
        let start = self.runs.last().map_or(0, |run| run.end);
        let mut out = WriteBuffer::at(start);
        let write = |bytes: &[u8], offset| {
            pace.step()?;
            write_if_room(&self.file, bytes, offset)?;
            Ok::<_, TreeError>(())
        };
        while let Some(record) = edits.source.record() {
            out.unwritten().extend_from_slice(record);
            out.write_blocks(write)?;
            edits.advance()?;
        }
        out.flush(write)?;
        self.runs.push(start..out.end());
        Ok(())
    }

    /// Takes the oldest `count` runs.
    fn merge(&mut self, count: usize) -> io::Result<Edits> {
        let mut heap = BinaryHeap::new();
        for unread in self.runs.drain(..count) {
            let mut run = Box::new(Run {
                file: Arc::clone(&self.file),
                unread,
                buffer: Vec::new(),
                record: 0..0,
            });
            if run.advance()? {
                heap.push(run);
            }
        }
        Ok(Edits::new(Source::Merged(heap)))
    }
}

/// Edits in key order, one for each key.
pub struct Edits {
    source: Source,
    last_key: Vec<u8>,
}

enum Source {
    Buffered {
        records: Vec<u8>,
        refs: std::vec::IntoIter<RecordRef>,
    },
    Merged(BinaryHeap<Box<Run>>),
}

impl Edits {
    fn new(source: Source) -> Self {
        Self {
            source,
            last_key: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.source.record().is_none()
    }

    /// The next edit, if its key is less than `bound`.
    pub(super) fn peek_below(&self, bound: Option<&[u8]>) -> Option<Edit<'_>> {
        let edit = decode(self.source.record()?);
        bound.is_none_or(|bound| edit.key < bound).then_some(edit)
    }

    /// Moves on to the next key.
    pub(super) fn advance(&mut self) -> io::Result<()> {
        self.last_key.clear();
        self.last_key
            .extend_from_slice(self.source.key().unwrap_or_default());
        loop {
            self.source.advance()?;
            if self.source.key() != Some(&self.last_key) {
                return Ok(());
            }
        }
    }
}

impl Source {
    #[inline]
    fn key(&self) -> Option<&[u8]> {
        Some(decode(self.record()?).key)
    }

    #[inline]
    fn record(&self) -> Option<&[u8]> {
        match self {
            Self::Buffered { records, refs } => {
                let rest = &records[refs.as_slice().first()?.offset..];
                Some(&rest[..record_len(rest)])
            }
            Self::Merged(heap) => Some(heap.peek()?.record()),
        }
    }

    fn advance(&mut self) -> io::Result<()> {
        match self {
            Self::Buffered { records, refs } => {
                refs.next();
                if refs.len().is_multiple_of(PREFETCHED_RECORDS) {
                    prefetch(records, refs.as_slice());
                }
            }
            Self::Merged(heap) => {
                if let Some(mut run) = heap.peek_mut()
                    && !run.advance()?
                {
                    PeekMut::pop(run);
                }
            }
        }
        Ok(())
    }
}

/// Touches the first records of `refs`, so that their cache misses overlap.
fn prefetch(records: &[u8], refs: &[RecordRef]) {
    let next = refs.iter().take(PREFETCHED_RECORDS);
    let lines = next.flat_map(|it| [it.offset, it.offset + 64]);
    let bytes = lines.filter_map(|offset| records.get(offset));
    std::hint::black_box(bytes.fold(0, |sum, byte| sum ^ byte));
}

/// A run being merged. The one with the least key is the greatest, so that it tops the heap.
struct Run {
    file: Arc<File>,
    unread: Range<u64>,
    buffer: Vec<u8>,
    /// Where the current record is in the buffer.
    record: Range<usize>,
}

impl Run {
    #[inline]
    fn record(&self) -> &[u8] {
        &self.buffer[self.record.clone()]
    }

    /// Moves to the next record, if there is one.
    fn advance(&mut self) -> io::Result<bool> {
        self.record.start = self.record.end;
        if self.record.start == self.buffer.len() && self.unread.is_empty() {
            return Ok(false);
        }
        self.extend_record(HEAD_BYTES)?;
        self.extend_record(record_len(self.record()))?;
        Ok(true)
    }

    /// Makes the record this long, reading more of the run if the buffer ends too soon.
    #[inline]
    fn extend_record(&mut self, len: usize) -> io::Result<()> {
        if self.record.start + len > self.buffer.len() {
            self.buffer.drain(..std::mem::take(&mut self.record.start));
            let (kept, left) = (self.buffer.len(), self.unread.end - self.unread.start);
            let fresh = left.min((len.max(RUN_BUFFER_BYTES) - kept) as u64);
            self.buffer.resize(kept + fresh as usize, 0);
            (self.file).read_exact_at(&mut self.buffer[kept..], self.unread.start)?;
            self.unread.start += fresh;
        }
        self.record.end = self.record.start + len;
        Ok(())
    }
}

impl Ord for Run {
    fn cmp(&self, other: &Self) -> Ordering {
        order(other.record(), self.record())
    }
}

impl PartialOrd for Run {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Run {}
