//! Documents that are too big, or hold too long an array or object, found from the change feed.
//!
//! Only bodies large enough to be either are read. The list and its place in the feed are saved
//! now and then, so a restart reads only the end of the log. The file is derived: without it, or
//! after a change of threshold, the whole bucket is read again.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use taproom_store::tasks::Health;
use taproom_store::traffic::Guardrails;
use taproom_store::{Change, CollectionId, Cursor, Follower, Partition, Record, Seqno, Settings};

use super::container::{self, Container};
use super::scan::{ScanContext, Scanner};
use crate::insight::alarms::{Detection, Report, Symptom};
use crate::insight::{Key, saved};
use crate::supervision::Duty;

/// The name carries the version of the format.
const FILE_NAME: &str = "big-documents-1.json";
const SAVE: Duty = Duty {
    name: "saving big documents",
    remedy: "The next start reads more of the log. See to the disk that holds the data folder.",
};
/// The list is saved once this much reading would have to be done again without it.
const UNSAVED_WORK_MAX: Duration = Duration::from_millis(500);

/// On reaching twice this many, the list keeps this many of the biggest. If it then falls to half,
/// the bucket is read again for the others.
const KEPT: usize = 1000;

#[derive(Clone, Serialize, Deserialize)]
pub struct BigDocument {
    #[serde(default)]
    collection_id: CollectionId,
    key: Vec<u8>,
    seqno: Seqno,
    bytes: u64,
    #[serde(rename = "collection")]
    container: Option<Container>,
}

impl BigDocument {
    fn by_key(self) -> ((CollectionId, Vec<u8>), Self) {
        ((self.collection_id, self.key.clone()), self)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Thresholds {
    bytes: u64,
    items: u64,
}

impl Thresholds {
    fn of(guardrails: &Guardrails) -> Self {
        Self {
            bytes: guardrails.big_doc_bytes,
            items: guardrails.big_collection_items,
        }
    }

    /// No body up to this size is big, since an item takes two bytes at least.
    fn small_bytes(self) -> u64 {
        self.bytes.min(self.items.saturating_mul(2))
    }

    fn measure(
        self,
        Record {
            key, meta, body, ..
        }: &Record,
    ) -> Option<BigDocument> {
        let bytes = body.len() as u64;
        // Counting commas is many times quicker than parsing.
        if bytes <= self.bytes && (memchr::memchr_iter(b',', body).count() as u64) < self.items {
            return None;
        }
        let container = meta.is_json.then(|| container::longest(body)).flatten();
        let is_big = bytes > self.bytes || container.as_ref().is_some_and(|c| c.items > self.items);
        is_big.then(|| BigDocument {
            collection_id: key.collection,
            key: key.name.to_vec(),
            seqno: meta.seqno,
            bytes,
            container,
        })
    }
}

/// The big documents as of one place in the feed.
#[derive(Default, Serialize, Deserialize)]
struct List {
    cursor: Option<Cursor>,
    thresholds: Thresholds,
    /// Documents up to this size may have been left out for lack of room.
    left_out_bytes: u64,
    documents: Vec<BigDocument>,
}

impl List {
    fn advanced(
        &self,
        partition: &Partition,
        thresholds: Thresholds,
    ) -> taproom_store::Result<Self> {
        // Checked before the snapshot, which therefore holds whatever replaced them. The other way
        // round, a big document that is rewritten all the time would flicker in and out.
        let current = self
            .documents
            .iter()
            .filter(|big| partition.is_current(big.seqno));
        let mut by_key: HashMap<_, _> = current.cloned().map(BigDocument::by_key).collect();
        let mut left_out_bytes = self.left_out_bytes;
        let can_go_on =
            thresholds == self.thresholds && (left_out_bytes == 0 || by_key.len() >= KEPT / 2);
        let after = self.cursor.as_ref().filter(|_| can_go_on);
        let from_bytes = thresholds.small_bytes().saturating_add(1);
        let changes = partition.large_documents(after, from_bytes as usize);
        if changes.starts_over() {
            by_key.clear();
            left_out_bytes = 0;
        }

        let cursor = Some(changes.cursor().clone());
        for change in changes {
            if let Change::Record(record) = change?
                && record.body.len() as u64 > left_out_bytes
                && let Some(big) = thresholds.measure(&record)
            {
                by_key.extend([big.by_key()]);
            }
            if by_key.len() >= 2 * KEPT {
                let mut documents = biggest_first(by_key);
                left_out_bytes = left_out_bytes.max(documents[KEPT].bytes);
                by_key = documents.drain(..KEPT).map(BigDocument::by_key).collect();
            }
        }
        Ok(Self {
            cursor,
            thresholds,
            left_out_bytes,
            documents: biggest_first(by_key),
        })
    }
}

fn biggest_first(by_key: HashMap<(CollectionId, Vec<u8>), BigDocument>) -> Vec<BigDocument> {
    let mut documents: Vec<_> = by_key.into_values().collect();
    documents.sort_unstable_by(|a, b| (Reverse(a.bytes), &a.key).cmp(&(Reverse(b.bytes), &b.key)));
    documents
}

struct ScanProgress {
    list: List,
    /// Keeps compaction from dropping what the list has yet to see, which would start it over.
    follower: Follower,
    unsaved_work: Duration,
}

impl ScanProgress {
    fn load(partition: &Partition) -> Self {
        let list: List = saved::read(&partition.folder().join(FILE_NAME)).unwrap_or_default();
        Self {
            follower: partition.follow(
                &list.cursor.clone().unwrap_or_else(|| partition.cursor()),
                || (),
            ),
            list,
            // What is read at start-up is saved at once, or every start might read it again.
            unsaved_work: UNSAVED_WORK_MAX,
        }
    }

    fn advanced(
        mut self,
        partition: &Partition,
        health: &Health,
        thresholds: Thresholds,
    ) -> taproom_store::Result<Self> {
        let began = Instant::now();
        let advanced = self.list.advanced(partition, thresholds)?;
        let before = std::mem::replace(&mut self.list, advanced);
        self.unsaved_work += began.elapsed();
        let cursor = self.list.cursor.as_ref().expect("it has read the feed");
        self.follower.advance(cursor);
        let has_moved = partition.seqno() > Seqno::START
            && (before.cursor.as_ref(), before.thresholds) != (Some(cursor), thresholds);
        if has_moved && self.unsaved_work >= UNSAVED_WORK_MAX && partition.sync().is_ok() {
            let written = saved::write(&partition.folder().join(FILE_NAME), &self.list);
            if SAVE.note(health, written).is_some() {
                self.unsaved_work = Duration::ZERO;
            }
        }
        Ok(self)
    }
}

#[derive(Default)]
pub struct DocumentScanner(Vec<(Weak<Partition>, ScanProgress)>);

impl Scanner for DocumentScanner {
    type Found = (Key, BigDocument);
    const DUTY: Duty = Duty {
        name: "big document scan",
        remedy: "It is tried again each minute, and when _bigkeys is read. See to the disk if this lasts.",
    };

    async fn scan(
        &mut self,
        target: &ScanContext,
        settings: &Arc<Settings>,
    ) -> anyhow::Result<Vec<Self::Found>> {
        let (mut earlier, bucket) = (std::mem::take(&mut self.0), target.bucket.clone());
        let thresholds = Thresholds::of(&settings.guardrails);
        let scan = target.scans.run(move || {
            let owned = bucket.copies().into_iter().filter(|copy| copy.is_owner());
            let scanned = owned.filter_map(|copy| {
                let handle = Arc::downgrade(&copy);
                let progress = match earlier.iter().position(|(it, _)| it.ptr_eq(&handle)) {
                    Some(place) => earlier.swap_remove(place).1,
                    None => ScanProgress::load(&copy),
                };
                let advanced = progress.advanced(&copy, bucket.health(), thresholds);
                // One that has moved meanwhile is its new owner's to scan.
                copy.is_owner().then(|| advanced.map(|it| (handle, it)))
            });
            scanned.collect::<taproom_store::Result<_>>()
        });
        self.0 = scan.await??;
        let documents = self
            .0
            .iter()
            .flat_map(|(_, progress)| &progress.list.documents);
        let named = documents.filter_map(|big| {
            let key = big.collection_id.key_ref(&big.key);
            Some((Key::of_document(&settings.manifest, key)?, big.clone()))
        });
        let mut named: Vec<_> = named.collect();
        named.sort_by_key(|(_, big)| Reverse(big.bytes));
        named.truncate(2 * KEPT);
        Ok(named)
    }

    fn report(found: &[Self::Found], settings: &Settings) -> Report {
        let thresholds = Thresholds::of(&settings.guardrails);
        let mut report = Report::covering(|symptom| {
            matches!(
                symptom,
                Symptom::BigDocument { .. } | Symptom::BigContainer { .. }
            )
        });
        for (key, big) in found {
            let bytes = big.bytes;
            let too_big = (bytes > thresholds.bytes).then_some(Symptom::BigDocument { bytes });
            let too_long = (big.container.clone())
                .filter(|container| container.items > thresholds.items)
                .map(|Container { path, items }| Symptom::BigContainer { path, items, bytes });
            let detection = |symptom| Detection {
                symptom,
                key: key.clone(),
            };
            report
                .over
                .extend(too_big.into_iter().chain(too_long).map(detection));
        }
        report
    }

    fn to_json((key, big): &Self::Found) -> Value {
        let mut row = key
            .clone()
            .added_to(json!({"key": null, "bytes": big.bytes}));
        // In this reply, `collection` is the released name for the longest array or object. So the
        // document's collection moves to `in_collection`.
        if let Some(name) = row.get("collection").cloned() {
            row["in_collection"] = name;
        }
        row["collection"] = json!(big.container);
        row
    }
}
