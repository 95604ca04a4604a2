//! The SQL++ statements that read a whole collection for a few of its documents.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const MAX_KINDS: usize = 64;
const MAX_ADVICE_BYTES: usize = 2000;
/// A kind of scan that has not been seen for this long is forgotten.
const MEMORY: Duration = Duration::from_hours(1);

/// Counts of scans, keyed by the `CREATE INDEX` that would serve them.
#[derive(Default)]
pub struct FullScans(Mutex<BTreeMap<String, ScanCount>>);

#[derive(Clone, Copy)]
pub struct ScanCount {
    pub scans: u64,
    pub documents: u64,
    latest: Instant,
}

impl FullScans {
    pub fn note(&self, create_index: String, documents: u64) {
        if create_index.len() > MAX_ADVICE_BYTES {
            return;
        }
        let (mut kinds, latest) = (self.0.lock(), Instant::now());
        kinds.retain(|_, count| latest - count.latest < MEMORY);
        if kinds.len() == MAX_KINDS && !kinds.contains_key(&create_index) {
            let rarest = kinds
                .iter()
                .min_by_key(|(_, count)| (count.scans, count.latest));
            let rarest = rarest.map(|(name, _)| name.clone()).unwrap_or_default();
            kinds.remove(&rarest);
        }
        let count = kinds.entry(create_index).or_insert(ScanCount {
            scans: 0,
            documents: 0,
            latest,
        });
        count.scans += 1;
        count.documents += documents;
        count.latest = latest;
    }

    /// Call it once an index has been made, which may serve any of them.
    pub fn clear(&self) {
        self.0.lock().clear();
    }

    /// The costliest first.
    pub(super) fn list(&self) -> Vec<(String, ScanCount)> {
        let mut kinds = Vec::from_iter(self.0.lock().clone());
        kinds.retain(|(_, count)| count.latest.elapsed() < MEMORY);
        kinds.sort_by_key(|(_, count)| std::cmp::Reverse(count.documents));
        kinds
    }
}
