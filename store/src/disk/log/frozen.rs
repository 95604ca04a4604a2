//! Reading the records that some keys had at one moment, however long that takes.
//!
//! The locator gives their sequence numbers without a read, and a handle on each segment keeps its
//! file through compaction.

use std::sync::Arc;

use bytes::Bytes;

use super::segment::{Reach, Segment};
use super::writing::Log;
use crate::{Key, Record, Result, Seqno};

pub(in crate::disk) struct Frozen {
    log: Arc<Log>,
    segments: Vec<Arc<Segment>>,
    /// A key appears more than once if its hash is not enough to tell its record.
    candidates: std::vec::IntoIter<(Key, Seqno)>,
    with_values: bool,
    /// The key of the last record given.
    last: Option<Key>,
}

impl Frozen {
    pub fn new(log: Arc<Log>, keys: Vec<Key>, with_values: bool) -> Self {
        let mut candidates = Vec::with_capacity(keys.len());
        for key in keys {
            let seqnos = log.contents.locator.candidates(key.borrowed());
            candidates.extend(seqnos.into_iter().map(|seqno| (key.clone(), seqno)));
        }
        let segments = log.contents.chain.lock().segments_from(Seqno::START);
        Self {
            log,
            segments,
            candidates: candidates.into_iter(),
            with_values,
            last: None,
        }
    }

    fn read(&self, key: &Key, seqno: Seqno) -> Result<Option<Record>> {
        let place = (self.segments).partition_point(|it| it.name.first_seqno <= seqno);
        let segment = &self.segments[place.saturating_sub(1)];
        let reach = if self.with_values {
            Reach::Value
        } else {
            Reach::Head
        };
        match segment.find(seqno, reach)? {
            Some(entry) if entry.key() != key.borrowed() => Ok(None),
            Some(entry) if self.with_values => segment.record(&entry).map(Some),
            Some(entry) => Ok(Some(Record {
                key: key.clone(),
                meta: entry.head.version.meta,
                attributes: Bytes::new(),
                body: Bytes::new(),
            })),
            // It was replaced and compacted away before the handles were taken.
            None => self.log.contents.get(key.borrowed()),
        }
    }
}

impl Iterator for Frozen {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (key, seqno) = self.candidates.next()?;
            if self.last.as_ref() != Some(&key)
                && let Some(read) = self.read(&key, seqno).transpose()
            {
                self.last = Some(key);
                return Some(read);
            }
        }
    }
}
