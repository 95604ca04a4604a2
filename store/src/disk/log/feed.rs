//! The log read as a change feed.
//!
//! A snapshot is a copy of the live set and a handle on each segment. It holds no lock, and
//! compaction need not know of it: a file that has been replaced stays readable.

use std::sync::Arc;

use roaring::RoaringTreemap;

use super::Log;
use super::record::Record;
use super::segment::{Scan, Segment};
use crate::disk::{Feed, Snapshot};
use crate::{Change, Content, Result, pace};

/// Up to this many documents, picking them out is cheaper than copying the live set.
const PICKED_DOCUMENTS: u64 = 4096;

impl Log {
    pub fn changes(&self, after: u64) -> Snapshot {
        let state = self.state.lock();
        let position = self.seqno();
        let starts_over = after == 0 || after < state.purge_seqno || after > position;
        let first_seqno = if starts_over { 1 } else { after + 1 };
        let documents = state.live.range_cardinality(first_seqno..);
        let live = if documents > PICKED_DOCUMENTS {
            state.live.clone()
        } else {
            state.live.iter().rev().take(documents as usize).collect()
        };
        let slots = if first_seqno > position {
            &[]
        } else {
            &state.slots[state.slot_of(first_seqno)..]
        };
        let feed = LogFeed {
            segments: slots
                .iter()
                .rev()
                .map(|slot| slot.segment.clone())
                .collect(),
            scan: None,
            seqnos: first_seqno..=position,
            live,
            with_deletions: !starts_over,
            min_body_bytes: 0,
        };
        Snapshot {
            position,
            starts_over,
            documents,
            feed: Box::new(feed),
        }
    }
}

struct LogFeed {
    /// Those not yet begun, last first.
    segments: Vec<Arc<Segment>>,
    scan: Option<Scan>,
    seqnos: std::ops::RangeInclusive<u64>,
    live: RoaringTreemap,
    with_deletions: bool,
    min_body_bytes: usize,
}

impl LogFeed {
    fn wants(&self, record: &Record) -> bool {
        if !self.seqnos.contains(&record.seqno()) {
            false
        } else if record.head.is_tombstone {
            self.with_deletions
        } else {
            record.head.version.body_bytes as usize >= self.min_body_bytes
                && self.live.contains(record.seqno())
        }
    }

    fn next_scan(&mut self) -> Option<Scan> {
        loop {
            let segment = self.segments.pop()?;
            let end = self
                .segments
                .last()
                .map_or(u64::MAX, |next| next.first_seqno);
            let may_hold_documents = self.live.range_cardinality(segment.first_seqno..end) > 0
                && segment.layout.read().largest_record_bytes > self.min_body_bytes as u64;
            if self.with_deletions || may_hold_documents {
                return Some(segment.scan_from(*self.seqnos.start()));
            }
        }
    }
}

impl Iterator for LogFeed {
    type Item = Result<Change>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            pace::small_step();
            match self.scan.as_mut().and_then(Scan::next) {
                None => self.scan = Some(self.next_scan()?),
                Some(Ok(record)) if self.wants(&record) => {
                    let content = if record.head.is_tombstone {
                        Content::Deleted
                    } else {
                        let document = self.scan.as_ref()?.segment.document(&record);
                        document
                            .map_or_else(|error| Content::Damaged(error.into()), Content::Document)
                    };
                    return Some(Ok(Change {
                        key: record.bytes.slice_ref(record.key()),
                        content,
                    }));
                }
                Some(Ok(_)) => {}
                Some(Err(error)) => {
                    self.segments.clear();
                    return Some(Err(error));
                }
            }
        }
    }
}

impl Feed for LogFeed {
    fn skip_bodies_under(&mut self, body_bytes: usize) {
        self.with_deletions = false;
        self.min_body_bytes = body_bytes;
    }

    fn keep_only(&mut self, seqnos: &RoaringTreemap) {
        self.with_deletions = false;
        self.live &= seqnos;
    }
}
