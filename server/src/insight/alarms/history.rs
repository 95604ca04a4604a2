//! Every bucket's alarms, active and cleared, as kept in `alarms.json`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use taproom_store::Bucket;
use taproom_store::privacy::for_log;

use super::symptom::Symptom;
use crate::insight::key::Key;
use crate::insight::saved;

/// The most alarms of one kind that are active in one bucket. Further keys wait their turn.
const ACTIVE_MAX: usize = 100;
/// The most cleared alarms that are remembered.
const CLEARED_MAX: usize = 1000;

/// A key, and what is wrong with it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Detection {
    #[serde(flatten)]
    pub symptom: Symptom,
    #[serde(flatten)]
    pub key: Key,
}

impl Detection {
    fn episode(&self) -> (&'static str, &str, &Key) {
        (self.symptom.kind(), self.symptom.variety(), &self.key)
    }
}

/// A detector's complete account of one bucket.
pub struct Report {
    /// Whether the detector would have seen a symptom, were it still there.
    covers: fn(&Symptom) -> bool,
    /// Over their threshold, worst first.
    pub over: Vec<Detection>,
    /// Not enough to raise an alarm, nor to clear one.
    pub borderline: Vec<Detection>,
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
    pub(super) id: u64,
    pub bucket: String,
    /// Tells a bucket from an earlier one of the same name.
    bucket_uuid: String,
    /// The worst that the episode has been.
    #[serde(flatten)]
    pub worst: Detection,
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

    /// Takes in the episode's latest detection, and says whether the history needs saving.
    fn follow(&mut self, latest: &Detection) -> bool {
        let is_worst = latest.symptom.supersedes(&self.worst.symptom);
        if is_worst {
            self.worst = latest.clone();
            self.describe();
        }
        // A hot key's summary keeps its worst figure ("was read"). A size is said in the present
        // tense ("is"), so it must be the latest.
        if !matches!(latest.symptom, Symptom::HotKey { .. }) {
            self.summary = latest.symptom.summary(&latest.key);
        }
        is_worst
    }

    fn clear(&mut self, now_s: u64) {
        self.describe();
        self.active = false;
        self.cleared = Some(now_s);
        log::info!(
            "alarm {} cleared in bucket {}: {}",
            self.id,
            self.bucket,
            for_log(&self.summary)
        );
    }
}

#[derive(Default, Serialize, Deserialize)]
struct History {
    last_id: u64,
    /// Oldest first.
    alarms: Vec<Alarm>,
    #[serde(skip)]
    unsaved: bool,
}

impl History {
    fn raise(&mut self, bucket: &Bucket, detection: &Detection, now_s: u64) -> Alarm {
        self.last_id += 1;
        let mut alarm = Alarm {
            id: self.last_id,
            bucket: bucket.name().into(),
            bucket_uuid: bucket.uuid().into(),
            worst: detection.clone(),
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
            for_log(&alarm.summary),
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

/// The alarms of all buckets. Lock order: `file`, then `history`.
pub struct Alarms {
    file: Mutex<PathBuf>,
    history: Mutex<History>,
}

impl Alarms {
    /// Reads the alarm log. A damaged one is not worth refusing to serve for.
    pub fn open(data_dir: &Path) -> Self {
        let file = data_dir.join("alarms.json");
        let history = saved::read(&file).unwrap_or_default();
        Self {
            file: Mutex::new(file),
            history: Mutex::new(history),
        }
    }

    /// Brings a bucket's alarms in line with a report, and returns those raised or cleared.
    pub fn reconcile(&self, bucket: &Bucket, report: &Report, now_s: u64) -> Vec<Alarm> {
        let detections = report.over.iter().chain(&report.borderline);
        let mut unclaimed: HashMap<_, _> = detections.map(|each| (each.episode(), each)).collect();
        let mut events = Vec::new();
        let mut active_by_kind = HashMap::<_, usize>::new();
        let history = &mut *self.history.lock();
        let is_covered = |alarm: &&mut Alarm| {
            alarm.active && alarm.is_of(bucket) && (report.covers)(&alarm.worst.symptom)
        };
        for alarm in history.alarms.iter_mut().filter(is_covered) {
            let Some(&detection) = unclaimed.get(&alarm.worst.episode()) else {
                alarm.clear(now_s);
                events.push(alarm.clone());
                continue;
            };
            unclaimed.remove(&detection.episode());
            *active_by_kind.entry(detection.symptom.kind()).or_default() += 1;
            history.unsaved |= alarm.follow(detection);
        }
        let new = report
            .over
            .iter()
            .filter(|each| unclaimed.remove(&each.episode()).is_some());
        for detection in new {
            let active = active_by_kind.entry(detection.symptom.kind()).or_default();
            if *active < ACTIVE_MAX {
                *active += 1;
                events.push(history.raise(bucket, detection, now_s));
            }
        }
        if !events.is_empty() {
            history.forget_oldest();
            history.unsaved = true;
        }
        events
    }

    /// Forgets the alarms that are not `wanted`.
    pub fn retain(&self, wanted: impl Fn(&Alarm) -> bool) {
        let mut history = self.history.lock();
        let before = history.alarms.len();
        history.alarms.retain(wanted);
        history.unsaved |= history.alarms.len() < before;
    }

    /// The alarms that `wanted` picks, newest first.
    pub fn list(&self, wanted: impl Fn(&Alarm) -> bool) -> Vec<Alarm> {
        self.history
            .lock()
            .alarms
            .iter()
            .rev()
            .filter(|alarm| wanted(alarm))
            .cloned()
            .collect()
    }

    /// Writes the alarm log if it has changed. Blocks.
    pub fn save(&self) -> anyhow::Result<()> {
        let file = self.file.lock();
        let mut history = self.history.lock();
        if std::mem::take(&mut history.unsaved) {
            let copy = History {
                alarms: history.alarms.clone(),
                ..*history
            };
            drop(history);
            saved::write(&file, &copy).inspect_err(|_| self.history.lock().unsaved = true)?;
        }
        Ok(())
    }
}
