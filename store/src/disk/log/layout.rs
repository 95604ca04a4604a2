//! Where a segment's records are. Derived, by scanning or by appending.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::entry::encoded_bytes;
use super::header::HEADER_BYTES;
use crate::{Cas, KeyRef, Seqno, Version};

/// A point read fetches about this much to find its record.
pub(super) const BLOCK_BYTES: u64 = 8 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::disk) struct Layout {
    pub size: u64,
    /// What its records' keys, metadata and values take: all but the header and extensions.
    pub record_bytes: u64,
    /// The part of that which is tombstones that no key leads to.
    pub tombstone_bytes: u64,
    pub last_seqno: Seqno,
    pub last_cas: Cas,
    pub largest_body_bytes: u32,
    /// The sequence number and offset of the record that starts each block.
    blocks: Vec<(Seqno, u64)>,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            size: HEADER_BYTES,
            record_bytes: 0,
            tombstone_bytes: 0,
            last_seqno: Seqno::START,
            last_cas: Cas::default(),
            largest_body_bytes: 0,
            blocks: Vec::new(),
        }
    }
}

impl Layout {
    /// Adds a record, which takes `entry_bytes` of the file.
    pub(super) fn push(&mut self, key: KeyRef<'_>, version: &Version, entry_bytes: u64) {
        let end = self.size + entry_bytes;
        if (self.blocks.last()).is_none_or(|&(_, start)| end - start > BLOCK_BYTES) {
            self.blocks.push((version.meta.seqno, self.size));
        }
        self.size = end;
        (self.last_seqno, self.last_cas) = (version.meta.seqno, version.meta.cas);
        self.largest_body_bytes = self.largest_body_bytes.max(version.body_bytes);
        let record_bytes = encoded_bytes(key, version);
        self.record_bytes += record_bytes;
        if !version.is_retrievable() {
            self.tombstone_bytes += record_bytes;
        }
    }

    /// The block in which `seqno` would be.
    pub(super) fn block_of(&self, seqno: Seqno) -> Range<u64> {
        let next = self.blocks.partition_point(|&(first, _)| first <= seqno);
        let start = next.checked_sub(1).map(|block| self.blocks[block].1);
        let end = self.blocks.get(next).map(|&(_, offset)| offset);
        start.unwrap_or(HEADER_BYTES)..end.unwrap_or(self.size)
    }

    /// The stretches of the file that are made of blocks whose sequence numbers are wanted.
    pub(super) fn stretches(&self, is_wanted: impl Fn(Range<u64>) -> bool) -> Vec<Range<u64>> {
        let end = [(self.last_seqno.next(), self.size)];
        let pairs = (self.blocks.iter()).zip(self.blocks.iter().chain(&end).skip(1));
        let mut stretches: Vec<Range<u64>> = Vec::new();
        for (&(_, start), &(_, end)) in pairs.filter(|(block, next)| is_wanted(block.0.0..next.0.0))
        {
            match stretches.last_mut().filter(|last| last.end == start) {
                Some(last) => last.end = end,
                None => stretches.push(start..end),
            }
        }
        stretches
    }

    /// No record after `seqno` has a larger body.
    pub(super) fn largest_body_after(&self, seqno: Seqno) -> usize {
        let rest_bytes = self.size - self.block_of(seqno.next()).start;
        rest_bytes.min(self.largest_body_bytes.into()) as usize
    }

    pub(super) fn ram_bytes(&self) -> u64 {
        (self.blocks.capacity() * size_of::<(Seqno, u64)>()) as u64
    }
}
