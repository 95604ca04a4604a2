//! Working out which records are live, from the digest of each segment in turn.

use std::sync::Arc;

use super::chain::Chain;
use super::contents::Contents;
use super::digest::{Digest, Outline};
use super::hints::LiveSet;
use super::locator::Locator;
use super::segment::Segment;
use crate::engine::{PREFETCHED_KEYS, Recount};
use crate::{Result, Version};

pub(super) struct Replay<'a> {
    contents: Contents,
    /// Only a record after these costs a read of the one that it replaces.
    known: LiveSet,
    recount: &'a mut dyn Recount,
}

impl<'a> Replay<'a> {
    pub fn new(segments: Vec<Arc<Segment>>, known: LiveSet, recount: &'a mut dyn Recount) -> Self {
        let locator = Locator::new(known.seqnos.len() as usize);
        Self {
            contents: Contents::new(Chain::new(segments), locator),
            known,
            recount,
        }
    }

    /// Makes each record of the next segment the current one of its key in turn.
    pub fn add(&mut self, segment: &Segment, digest: &Digest) -> Result<()> {
        segment.layout.write().clone_from(&digest.layout);
        let mut records: Vec<_> = digest.records().collect();
        let seqno = |record: &Outline<'_>| record.version.meta.seqno;
        let later = records.partition_point(|record| seqno(record) <= self.known.position);
        let later = records.split_off(later);

        records.retain(|record| self.known.seqnos.contains(seqno(record).0));
        (self.contents.locator).add_new(records.iter().map(|record| (record.key, seqno(record))));
        for record in &records {
            self.count(record, None);
        }
        for chunk in later.chunks(PREFETCHED_KEYS) {
            (self.contents.locator).prefetch(chunk.iter().map(|record| record.key));
            for record in chunk {
                let replaced = self.contents.version(record.key)?;
                let left = record.version.if_retrievable();
                (self.contents.locator).update(record.key, replaced, left);
                self.count(record, replaced);
            }
        }
        Ok(())
    }

    fn count(&mut self, record: &Outline<'_>, replaced: Option<Version>) {
        let (key, left) = (record.key, record.version.if_retrievable());
        self.contents.chain.get_mut().replace(key, replaced, left);
        if let Some(left) = &left {
            self.recount.add(key, left, record.type_value);
        }
        if let Some(replaced) = &replaced {
            self.recount.remove(key, replaced);
        }
    }

    pub fn finish(self) -> Contents {
        Contents::new(self.contents.chain.into_inner(), self.contents.locator)
    }
}
