//! Turning changed documents into edits of one index, and applying them.
//!
//! Rows are retracted through the `emitted` tree, whose value for a document lists each distinct
//! key: the sort key's length and its number of rows as little-endian `u32`s, then the sort key.

use std::ops::Range;
use std::sync::atomic::Ordering;

use smallvec::SmallVec;

use super::{Index, Snapshot, Writer};
use crate::context::Context;
use crate::pace::Pace;
use crate::row::{self, Repeat};
use crate::script::{Batch, Row, Rows};
use crate::tree::{Access, Reader, Sorter, TreeError};
use crate::{Result, collation};

/// How much of a failure's reason is kept.
const REASON_BYTES_MAX: usize = 500;

/// How many documents are recorded between steps of the pace.
const PACE_DOCUMENTS: usize = 4;

/// The edits that bring one index to a later position.
pub struct Update<'a> {
    context: &'a Context,
    pace: &'a Pace,
    /// How much the sorters may hold in memory, together.
    budget_bytes: usize,
    old_emitted: Reader,
    old_failures: Reader,
    rows: Sorter,
    emitted: Sorter,
    failures: Sorter,
    scratch: Scratch,
}

/// Buffers that are reused from one document to the next.
#[derive(Default)]
struct Scratch {
    sort_keys: Vec<u8>,
    emitted: Vec<u8>,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl<'a> Update<'a> {
    pub fn new(context: &'a Context, pace: &'a Pace, old: &Snapshot, budget_bytes: usize) -> Self {
        Self {
            context,
            pace,
            budget_bytes,
            old_emitted: old.emitted.reader(Access::Sweeping),
            old_failures: old.failures.reader(Access::Sweeping),
            rows: Sorter::default(),
            emitted: Sorter::default(),
            failures: Sorter::default(),
            scratch: Scratch::default(),
        }
    }

    /// Replaces the rows of each document with those that the index's function now gives.
    pub fn map(&mut self, index: &Index, batch: &Batch<'_>) -> Result<()> {
        let documents = batch.documents();
        if documents.is_empty() {
            return Ok(());
        }
        let pace = self.pace;
        let function = index.function(&self.context.scripts, &pace.cancel)?;
        let mut outcome = Ok(());
        function.map(batch, &pace.cancel, |position, rows| {
            if outcome.is_ok() && position % PACE_DOCUMENTS == 0 {
                outcome = pace.step();
            }
            if outcome.is_ok() {
                let id = documents[position].id.as_bytes();
                outcome = match rows {
                    Ok(rows) => self.replace(id, rows),
                    Err(reason) => self.fail(id, reason),
                };
            }
        })?;
        index
            .mapped
            .fetch_add(documents.len() as u64, Ordering::Relaxed);
        Ok(outcome?)
    }

    /// Removes all that the index holds of a document.
    pub fn retract(&mut self, id: &[u8]) -> Result<(), TreeError> {
        if self.old_failures.get(id)?.is_some() {
            self.failures.push(id, None);
        }
        let Some(emitted) = self.old_emitted.get(id)?.map(<[u8]>::to_vec) else {
            return self.spill_if_full();
        };
        self.emitted.push(id, None);
        let mut unread = &emitted[..];
        while let Some((len, rest)) = unread.split_first_chunk()
            && let Some((count, rest)) = rest.split_first_chunk()
        {
            let (sort_key, rest) = rest.split_at(u32::from_le_bytes(*len) as usize);
            let count = u32::from_le_bytes(*count);
            for place in 0..count {
                row::write_key(&mut self.scratch.key, sort_key, id, Repeat { place, count });
                self.rows.push(&self.scratch.key, None);
                self.spill_if_full()?;
            }
            unread = rest;
        }
        Ok(())
    }

    /// Leaves a document with no rows, and records why.
    pub fn fail(&mut self, id: &[u8], reason: &str) -> Result<(), TreeError> {
        let reason = &reason[..reason.floor_char_boundary(REASON_BYTES_MAX)];
        self.failures.push(id, Some(reason.as_bytes()));
        self.retract(id)
    }

    fn replace(&mut self, id: &[u8], rows: Rows<'_>) -> Result<(), TreeError> {
        self.retract(id)?;
        let mut sort_keys = std::mem::take(&mut self.scratch.sort_keys);
        sort_keys.clear();
        let mut rows: SmallVec<[(Range<usize>, Row<'_>); 4]> = rows
            .map(|row| {
                let start = sort_keys.len();
                collation::encode(row.key, &mut sort_keys);
                (start..sort_keys.len(), row)
            })
            .collect();
        let sort_key = |(span, _): &(Range<usize>, Row<'_>)| &sort_keys[span.clone()];
        rows.sort_by(|a, b| (sort_key(a), a.1.value).cmp(&(sort_key(b), b.1.value)));

        self.scratch.emitted.clear();
        for repeats in rows.chunk_by(|a, b| sort_key(a) == sort_key(b)) {
            let (sort_key, count) = (sort_key(&repeats[0]), repeats.len() as u32);
            let emitted = &mut self.scratch.emitted;
            emitted.extend((sort_key.len() as u32).to_le_bytes());
            emitted.extend(count.to_le_bytes());
            emitted.extend_from_slice(sort_key);
            for (place, (_, row)) in (0..).zip(repeats) {
                let Scratch { key, value, .. } = &mut self.scratch;
                row::write_key(key, sort_key, id, Repeat { place, count });
                row::write_value(value, *row, id, Repeat { place, count });
                self.rows.push(key, Some(value));
                self.spill_if_full()?;
            }
        }
        if !rows.is_empty() {
            self.emitted.push(id, Some(&self.scratch.emitted));
        }
        self.scratch.sort_keys = sort_keys;
        Ok(())
    }

    fn spill_if_full(&mut self) -> Result<(), TreeError> {
        let sorters = [&mut self.rows, &mut self.emitted, &mut self.failures];
        let buffered_bytes: usize = sorters.iter().map(|sorter| sorter.buffered_bytes()).sum();
        if buffered_bytes > self.budget_bytes
            && let Some(fullest) = sorters
                .into_iter()
                .max_by_key(|sorter| sorter.buffered_bytes())
        {
            fullest.spill(&self.context.folder, self.pace)?;
        }
        Ok(())
    }

    /// Applies the edits, which makes `writer`'s snapshot the one at `position`.
    pub fn apply(self, writer: &mut Writer, position: u64) -> Result<(), TreeError> {
        let allowance = &mut writer.allowance_bytes();
        let (old, appender, pace) = (&writer.snapshot, &mut writer.appender, self.pace);
        let is_unchanged = self.rows.is_empty() && old.position > 0;
        let snapshot = Snapshot {
            position,
            rows_changed_at: if is_unchanged {
                old.rows_changed_at
            } else {
                position
            },
            rows: old.rows.apply(self.rows, appender, allowance, pace)?,
            emitted: old.emitted.apply(self.emitted, appender, allowance, pace)?,
            failures: old
                .failures
                .apply(self.failures, appender, allowance, pace)?,
        };
        Ok(writer.advance(snapshot)?)
    }
}
