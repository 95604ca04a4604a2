//! The log read as a change feed.
//!
//! A snapshot is a copy of the live set and a handle on each segment. It holds no lock, and
//! compaction need not know of it: a file that has been replaced stays until it is let go.

use std::ops::RangeInclusive;
use std::sync::Arc;

use roaring::RoaringTreemap;

use super::contents::Contents;
use super::entry::Head;
use super::segment::{Scan, Segment};
use crate::engine::{Damaged, Deletions, FeedReader, Filter, Sift, Snapshot};
use crate::{Change, Result, Seqno};

/// Up to this many documents, picking them out is cheaper than copying the live set.
const PICKED_DOCUMENTS: u64 = 4096;

pub(in crate::disk) fn snapshot(
    log: &Contents,
    after: Seqno,
    mut filter: Filter,
    deletions: Deletions,
) -> Snapshot {
    let chain = log.chain.lock();
    let position = log.seqno();
    let purged_through = chain.purge_seqno;
    let documents = chain.live.range_cardinality(after.next().0..);
    let mut live = if documents > PICKED_DOCUMENTS {
        chain.live.clone()
    } else {
        chain.live.iter().rev().take(documents as usize).collect()
    };
    let mut segments = if after < position {
        chain.segments_from(after.next())
    } else {
        Vec::new()
    };
    drop(chain);
    segments.reverse();
    let largest = (segments.iter()).map(|it| it.layout.read().largest_body_after(after));
    let largest_body_bytes = largest.max().unwrap_or_default();
    match &mut filter {
        Filter::Seqnos(wanted) => live &= &*wanted,
        Filter::Collection { elsewhere, .. } => live -= std::mem::take(elsewhere),
        Filter::Everything | Filter::BodiesFrom(_) => {}
    }
    let documents = live.range_cardinality(after.next().0..);
    let feed = Feed {
        segments,
        scan: None,
        seqnos: after.next()..=position,
        live,
        with_deletions: deletions == Deletions::Included,
        filter,
    };
    Snapshot {
        position,
        purged_through,
        largest_body_bytes,
        documents,
        records: Box::new(feed),
    }
}

struct Feed {
    /// Those not yet begun, last first.
    segments: Vec<Arc<Segment>>,
    scan: Option<Scan>,
    seqnos: RangeInclusive<Seqno>,
    live: RoaringTreemap,
    with_deletions: bool,
    filter: Filter,
}

impl Feed {
    fn read(&mut self, mut sift: impl FnMut(&[u8]) -> bool) -> Option<Result<Change>> {
        loop {
            let is_wanted = |head: &Head, entry: &[u8]| {
                let (version, seqno) = (&head.version, head.version.meta.seqno);
                self.seqnos.contains(&seqno)
                    && self.filter.admits(head.key(entry), version)
                    && if version.is_retrievable() {
                        self.live.contains(seqno.0)
                    } else {
                        self.with_deletions
                    }
                    // Damage may be why a body is not wanted, and must be reported.
                    && (sift(&entry[head.body_start()..]) || !head.is_sound(entry))
            };
            match self
                .scan
                .as_mut()
                .and_then(|scan| scan.next_where(is_wanted))
            {
                None => {
                    self.scan = self.next_scan();
                    self.scan.as_ref()?;
                }
                Some(Ok(entry)) => {
                    return Some(Ok(match self.scan.as_ref()?.segment.record(&entry) {
                        Ok(record) => Change::Record(record),
                        Err(error) => Change::Damaged(Box::new(Damaged {
                            key: entry.key().to_key(),
                            version: entry.head.version,
                            error,
                        })),
                    }));
                }
                Some(Err(error)) => {
                    self.segments.clear();
                    return Some(Err(error));
                }
            }
        }
    }

    fn next_scan(&mut self) -> Option<Scan> {
        loop {
            let segment = self.segments.pop()?;
            let end = (self.segments.last()).map_or(Seqno::END, |next| next.name.first_seqno);
            let largest = segment.layout.read().largest_body_bytes as usize;
            let may_hold_any = self
                .live
                .range_cardinality(segment.name.first_seqno.0..end.0)
                > 0
                && !matches!(self.filter, Filter::BodiesFrom(least) if largest < least);
            if self.with_deletions || may_hold_any {
                return Some(segment.scan_from(*self.seqnos.start()));
            }
        }
    }
}

impl Iterator for Feed {
    type Item = Result<Change>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read(|_| true)
    }
}

impl FeedReader for Feed {
    fn next_sifted(&mut self, sift: Sift<'_>) -> Option<Result<Change>> {
        self.read(sift)
    }
}
