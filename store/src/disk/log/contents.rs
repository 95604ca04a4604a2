//! The log as its readers see it.
//!
//! The locator says which record is each key's, and the chain which records are live, so that
//! reads, writes, compaction and the feed never ask the key index. No I/O is done under a lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::chain::Chain;
use super::entry::Entry;
use super::locator::Locator;
use super::segment::{Reach, Segment};
use crate::{Cas, Error, Key, KeyRef, Record, Result, Seqno, Version};

/// A page ends once this much has been read for it.
const MAX_PAGE_BYTES: usize = 4 << 20;

pub(in crate::disk) struct Contents {
    pub(super) chain: Mutex<Chain>,
    pub(super) locator: Locator,
    /// Changed only under `chain`.
    seqno: AtomicU64,
}

/// The live records in a stretch of the log.
pub(in crate::disk) struct Page {
    pub records: Vec<(Key, Version)>,
    /// Where the stretch ends.
    pub position: Seqno,
}

impl Contents {
    /// The chain's layouts must be known.
    pub(super) fn new(chain: Chain, locator: Locator) -> Self {
        let open = chain.open_segment();
        let last_seqno = open.layout.read().last_seqno;
        Self {
            seqno: last_seqno.max(open.name.first_seqno.previous()).0.into(),
            chain: chain.into(),
            locator,
        }
    }

    pub fn seqno(&self) -> Seqno {
        Seqno(self.seqno.load(Ordering::Acquire))
    }

    /// Changes the chain and moves its end, in one step for readers.
    pub(super) fn advance<T>(&self, seqno: Seqno, change: impl FnOnce(&mut Chain) -> T) -> T {
        let mut chain = self.chain.lock();
        let outcome = change(&mut chain);
        self.seqno.store(seqno.0, Ordering::Release);
        outcome
    }

    pub fn purge_seqno(&self) -> Seqno {
        self.chain.lock().purge_seqno
    }

    pub fn last_cas(&self) -> Cas {
        let chain = self.chain.lock();
        let each = (chain.links.iter()).map(|link| link.segment.layout.read().last_cas);
        each.max().unwrap_or_default()
    }

    pub fn live_records(&self) -> u64 {
        self.chain.lock().live.len()
    }

    pub fn live_bytes(&self) -> u64 {
        let chain = self.chain.lock();
        chain.links.iter().map(|link| link.live_bytes).sum()
    }

    /// The RAM spent on finding records.
    pub fn ram_bytes(&self) -> u64 {
        let chain = self.chain.lock();
        let layouts = (chain.links.iter()).map(|link| link.segment.layout.read().ram_bytes());
        layouts.sum::<u64>() + chain.live.serialized_size() as u64 + self.locator.ram_bytes()
    }

    /// A key's live version. Its value is not read, so it may be damaged.
    pub fn version(&self, key: KeyRef<'_>) -> Result<Option<Version>> {
        let found = self.find(key, Reach::Head)?;
        Ok(found.map(|(_, entry)| entry.head.version))
    }

    pub fn get(&self, key: KeyRef<'_>) -> Result<Option<Record>> {
        let found = self.find(key, Reach::Value)?;
        (found.map(|(segment, entry)| segment.record(&entry))).transpose()
    }

    pub fn read_ahead(&self, key: KeyRef<'_>) {
        for seqno in self.locator.candidates(key) {
            let segment = self.chain.lock().segment_of(seqno);
            segment.read_ahead(seqno);
        }
    }

    pub fn prefetch(&self, keys: &[KeyRef<'_>]) {
        self.locator.prefetch(keys.iter().copied());
    }

    fn find(&self, key: KeyRef<'_>, reach: Reach) -> Result<Option<(Arc<Segment>, Entry)>> {
        let mut missed = None;
        'lookup: loop {
            for seqno in self.locator.candidates(key) {
                let segment = self.chain.lock().segment_of(seqno);
                match segment.find(seqno, reach)? {
                    Some(entry) if entry.key() == key => return Ok(Some((segment, entry))),
                    Some(_) => {}
                    None if missed == Some(seqno) => {
                        let reason = format!("record {seqno} is missing");
                        return Err(Error::damaged(segment.path(), 0, reason));
                    }
                    // Overwritten and compacted away since the lookup.
                    None => {
                        missed = Some(seqno);
                        continue 'lookup;
                    }
                }
            }
            return Ok(None);
        }
    }

    /// Reads up to `limit` records that follow `position`, as far as `end`. Unlike a snapshot, a
    /// reader that goes by pages keeps no replaced file on the disk.
    pub fn page(&self, position: Seqno, end: Seqno, limit: usize) -> Result<Page> {
        let segment = self.chain.lock().segment_of(position.next());
        let mut page = Page {
            records: Vec::new(),
            position: end.min(segment.header().last_seqno.unwrap_or(end)),
        };
        let mut bytes = 0;
        for entry in segment.scan_from(position.next()) {
            let entry = entry?;
            if entry.seqno() > end {
                break;
            }
            if entry.seqno() > position {
                bytes += entry.bytes.len();
                (page.records).push((entry.key().to_key(), entry.head.version));
                if page.records.len() >= limit || bytes >= MAX_PAGE_BYTES {
                    page.position = entry.seqno();
                    break;
                }
            }
        }
        self.retain_live(&mut page);
        Ok(page)
    }

    pub fn retain_live(&self, page: &mut Page) {
        let chain = self.chain.lock();
        (page.records).retain(|(_, version)| chain.live.contains(version.meta.seqno.0));
    }

    /// Passes on each record after `position`, dead or alive.
    pub fn replay(
        &self,
        position: Seqno,
        mut apply: impl FnMut(KeyRef<'_>, Version) -> Result<()>,
    ) -> Result<()> {
        let segments = self.chain.lock().segments_from(position.next());
        for entry in (segments.iter()).flat_map(|segment| segment.scan_from(position.next())) {
            let entry = entry?;
            if entry.seqno() > position {
                apply(entry.key(), entry.head.version)?;
            }
        }
        Ok(())
    }
}
