//! Alarms: one for each episode in which a key is hot or big.
//!
//! Detectors report everything that is wrong now, and the book works out what began and what
//! ended. It is kept in `alarms.json`, so an episode that spans a restart stays one alarm.

mod symptom;
mod webhook;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
pub use symptom::{Sampler, Symptom};
use taproom_store::Bucket;
pub use webhook::{Webhook, parse_webhook};

use super::key::Key;

/// The most alarms of one kind that are active in one bucket. Further keys wait their turn.
const ACTIVE_MAX: usize = 100;
/// The most cleared alarms that are remembered.
const CLEARED_MAX: usize = 1000;

/// A key, and what is wrong with it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sighting {
    #[serde(flatten)]
    pub symptom: Symptom,
    #[serde(flatten)]
    pub key: Key,
}

impl Sighting {
    fn episode(&self) -> (&'static str, &str, &Key) {
        (self.symptom.kind(), self.symptom.variety(), &self.key)
    }
}

/// A detector's complete account of one bucket.
pub struct Report {
    /// Whether the detector would have seen a symptom, were it still there.
    covers: fn(&Symptom) -> bool,
    /// Over their threshold, worst first.
    pub over: Vec<Sighting>,
    /// Not enough to raise an alarm, nor to clear one.
    pub borderline: Vec<Sighting>,
}

impl Report {
    pub fn covering(covers: fn(&Symptom) -> bool) -> Self {
        Self {
            covers,
            over: Vec::new(),
            borderline: Vec::new(),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Alarm {
    id: u64,
    pub bucket: String,
    /// Tells a bucket from an earlier one of the same name.
    bucket_uuid: String,
    /// The worst that the episode has been.
    #[serde(flatten)]
    pub worst: Sighting,
    timestamp: u64,
    pub active: bool,
    pub cleared: Option<u64>,
    pub summary: String,
    pub advice: String,
}

impl Alarm {
    pub fn is_of(&self, bucket: &Bucket) -> bool {
        self.bucket_uuid == bucket.uuid()
    }

    fn describe(&mut self) {
        self.summary = self.worst.symptom.summary(&self.worst.key);
        self.advice = self.worst.symptom.advice().into();
    }

    fn clear(&mut self, now_s: u64) {
        self.active = false;
        self.cleared = Some(now_s);
        log::info!(
            "alarm {} cleared in bucket {}: {}",
            self.id,
            self.bucket,
            self.summary
        );
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Book {
    last_id: u64,
    /// Oldest first.
    alarms: Vec<Alarm>,
    #[serde(skip)]
    unsaved: bool,
}

impl Book {
    fn raise(&mut self, bucket: &Bucket, sighting: &Sighting, now_s: u64) -> Alarm {
        self.last_id += 1;
        let mut alarm = Alarm {
            id: self.last_id,
            bucket: bucket.name().into(),
            bucket_uuid: bucket.uuid().into(),
            worst: sighting.clone(),
            timestamp: now_s,
            active: true,
            cleared: None,
            summary: String::new(),
            advice: String::new(),
        };
        alarm.describe();
        log::warn!(
            "alarm {} in bucket {}: {}. {}",
            alarm.id,
            alarm.bucket,
            alarm.summary,
            alarm.advice
        );
        self.alarms.push(alarm.clone());
        alarm
    }

    fn forget_oldest(&mut self) {
        let cleared = self.alarms.iter().filter(|alarm| !alarm.active).count();
        let excess = cleared.saturating_sub(CLEARED_MAX);
        self.alarms
            .extract_if(.., |alarm| !alarm.active)
            .take(excess)
            .for_each(drop);
    }
}

/// The alarms of all buckets. Lock order: `file`, then `book`.
pub struct Alarms {
    file: Mutex<PathBuf>,
    book: Mutex<Book>,
}

impl Alarms {
    /// Reads the book. A damaged one is not worth refusing to serve for.
    pub fn open(data_dir: &Path) -> Self {
        let file = data_dir.join("alarms.json");
        let book = super::saved::read(&file).unwrap_or_default();
        Self {
            file: Mutex::new(file),
            book: Mutex::new(book),
        }
    }

    /// Brings a bucket's alarms in line with a report, and returns those raised or cleared.
    pub fn reconcile(&self, bucket: &Bucket, report: &Report, now_s: u64) -> Vec<Alarm> {
        let sightings = report.over.iter().chain(&report.borderline);
        let mut unclaimed: HashMap<_, _> = sightings.map(|each| (each.episode(), each)).collect();
        let mut events = Vec::new();
        let mut active_by_kind = HashMap::<_, usize>::new();
        let book = &mut *self.book.lock();
        let is_covered = |alarm: &&mut Alarm| {
            alarm.active && alarm.is_of(bucket) && (report.covers)(&alarm.worst.symptom)
        };
        for alarm in book.alarms.iter_mut().filter(is_covered) {
            let Some(&sighting) = unclaimed.get(&alarm.worst.episode()) else {
                alarm.clear(now_s);
                events.push(alarm.clone());
                continue;
            };
            unclaimed.remove(&sighting.episode());
            *active_by_kind.entry(sighting.symptom.kind()).or_default() += 1;
            if sighting.symptom.size() > alarm.worst.symptom.size() {
                alarm.worst = sighting.clone();
                alarm.describe();
                book.unsaved = true;
            }
        }
        let new = report
            .over
            .iter()
            .filter(|each| unclaimed.remove(&each.episode()).is_some());
        for sighting in new {
            let active = active_by_kind.entry(sighting.symptom.kind()).or_default();
            if *active < ACTIVE_MAX {
                *active += 1;
                events.push(book.raise(bucket, sighting, now_s));
            }
        }
        if !events.is_empty() {
            book.forget_oldest();
            book.unsaved = true;
        }
        events
    }

    /// Forgets the alarms that are not `wanted`.
    pub fn retain(&self, wanted: impl Fn(&Alarm) -> bool) {
        let mut book = self.book.lock();
        let before = book.alarms.len();
        book.alarms.retain(wanted);
        book.unsaved |= book.alarms.len() < before;
    }

    /// The alarms that `wanted` picks, newest first.
    pub fn list(&self, wanted: impl Fn(&Alarm) -> bool) -> Vec<Alarm> {
        self.book
            .lock()
            .alarms
            .iter()
            .rev()
            .filter(|alarm| wanted(alarm))
            .cloned()
            .collect()
    }

    /// Writes the book if it has changed. Blocks.
    pub fn save(&self) {
        let file = self.file.lock();
        let mut book = self.book.lock();
        if std::mem::take(&mut book.unsaved) {
            let copy = Book {
                alarms: book.alarms.clone(),
                ..*book
            };
            drop(book);
            super::saved::write(&file, &copy);
        }
    }
}
