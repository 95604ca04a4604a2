//! Watching the buckets: latencies, traces, big keys, alarms and advice.
//!
//! Requests only touch a [`Recorder`]. Everything else is worked out off their path: once a second
//! by [`start`]'s task, and again when a report is asked for, so that it includes the last write.
//! Hot keys are counted by the store, and turned into alarms here.

mod activity;
mod alarms;
mod big;
pub mod doctor;
mod histogram;
mod hot;
mod key;
pub mod metrics;
mod recorder;
mod saved;
mod traces;

use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use parking_lot::Mutex;
use taproom_store::traffic::Guardrails;
use tokio::task::spawn_blocking;
use tokio::time::MissedTickBehavior;

use crate::node::{Hosted, Node};
pub use activity::Activity;
pub use alarms::parse_webhook;
use alarms::{Alarms, Report, Webhook};
pub use big::BigKeys;
pub use key::Key;
pub use recorder::{Operation, Recorder, Run, Stage, Subject, Timer};

const TICK: Duration = Duration::from_secs(1);

/// What is watched across all buckets.
pub struct Insight {
    pub alarms: Alarms,
}

impl Insight {
    /// Reads the alarms kept in the data folder. Blocks.
    pub fn open(data_dir: &Path) -> Self {
        Self {
            alarms: Alarms::open(data_dir),
        }
    }

    /// Raises and clears a bucket's alarms by a detector's report. Blocks.
    fn report(&self, hosted: &Hosted, report: &Report) {
        let events = self
            .alarms
            .reconcile(&hosted.store, report, now().as_secs());
        if events.is_empty() {
            return;
        }
        self.alarms.save();
        let raised = events.iter().filter(|alarm| alarm.active).count();
        hosted.watch.alarms_raised.fetch_add(raised as u64, Relaxed);
        if let Some(url) = &hosted.store.settings().guardrails.webhook {
            let webhook = hosted.watch.webhook.get_or_init(Webhook::start);
            for alarm in &events {
                webhook.post(url, alarm);
            }
        }
    }
}

/// What is watched in one bucket.
#[derive(Default)]
pub struct Watch {
    pub recorder: Recorder,
    pub activity: Activity,
    pub big: BigKeys,
    /// Held while hot keys are judged, so that an older verdict cannot overtake a newer one.
    judging_heat: Mutex<()>,
    alarms_raised: AtomicU64,
    webhook: OnceLock<Webhook>,
}

impl Watch {
    pub fn new(guardrails: &Guardrails) -> Self {
        let watch = Self::default();
        watch.recorder.configure(guardrails);
        watch
    }
}

/// Starts the background work, which ends when the node shuts down.
pub fn start(node: &Arc<Node>) {
    let node = node.clone();
    tokio::spawn(async move {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while node
            .stopping
            .run_until_cancelled(ticks.tick())
            .await
            .is_some()
        {
            let node = node.clone();
            if let Err(error) = spawn_blocking(move || tick(&node)).await {
                log::error!("cannot check the buckets for alarms: {error}");
            }
        }
    });
}

fn tick(node: &Arc<Node>) {
    for hosted in node.buckets() {
        hosted.watch.activity.sample(&hosted);
        hot::judge(&node.insight, &hosted);
        BigKeys::refresh_in_background(node, &hosted);
    }
    node.insight.alarms.retain(|alarm| {
        node.bucket(&alarm.bucket)
            .is_some_and(|hosted| alarm.is_of(&hosted.store))
    });
    node.insight.alarms.save();
}

/// Brings these buckets' alarms up to date, without waiting for a long scan to end.
pub async fn check_now(node: &Arc<Node>, buckets: Vec<Arc<Hosted>>) {
    join_all(buckets.iter().map(|hosted| BigKeys::refresh(node, hosted))).await;
    let node = node.clone();
    let judge = move || {
        for hosted in &buckets {
            hot::judge(&node.insight, hosted);
        }
    };
    if let Err(error) = spawn_blocking(judge).await {
        log::error!("cannot check for hot keys: {error}");
    }
}

/// The time since the Unix epoch.
pub fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
