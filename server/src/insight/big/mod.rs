//! Big keys: documents, collections and view keys that are over their thresholds.
//!
//! They are found by surveys, which read the log and the indexes rather than watch writes, so the
//! write path pays nothing and the lists do not depend on what this process happened to see. A
//! survey runs only if the bucket has changed since the last one, and one at a time.

mod collection;
mod documents;
mod view_keys;

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use serde_json::{Value, json};
use taproom_store::Settings;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::JoinHandle;

use super::alarms::Report;
use crate::node::{Hosted, Node};
use documents::DocumentSurveyor;
use view_keys::ViewKeySurveyor;

/// How long a report waits for a survey before it makes do with the last one.
const WAIT_MAX: Duration = Duration::from_secs(3);
/// After a survey, the next unasked one waits this many times as long as it took.
const REST_FACTOR: u32 = 20;
const REST_MAX: Duration = Duration::from_mins(1);

/// One bucket's big keys.
#[derive(Default)]
pub struct BigKeys {
    documents: Arc<Survey<DocumentSurveyor>>,
    view_keys: Arc<Survey<ViewKeySurveyor>>,
}

impl BigKeys {
    /// Takes in every acknowledged write, and returns true, unless that takes too long.
    pub async fn refresh(node: &Arc<Node>, hosted: &Arc<Hosted>) -> bool {
        let Self {
            documents,
            view_keys,
        } = &hosted.watch.big;
        let both = async {
            tokio::join!(
                documents.refresh(node, hosted),
                view_keys.refresh(node, hosted)
            )
        };
        tokio::time::timeout(WAIT_MAX, both).await == Ok((true, true))
    }

    pub(super) fn refresh_in_background(node: &Arc<Node>, hosted: &Arc<Hosted>) {
        hosted
            .watch
            .big
            .documents
            .refresh_in_background(node, hosted);
        hosted
            .watch
            .big
            .view_keys
            .refresh_in_background(node, hosted);
    }

    /// What the last surveys found, biggest first.
    pub fn to_json(&self, limit: usize) -> Value {
        json!({
            "documents": self.documents.to_json(limit),
            "view_keys": self.view_keys.to_json(limit),
        })
    }
}

/// Finds one kind of big key.
trait Surveyor: Default + Send + 'static {
    type Found: Send + Sync;

    /// Everything that is over a threshold, biggest first.
    fn survey(
        &mut self,
        hosted: &Arc<Hosted>,
        settings: &Arc<Settings>,
    ) -> impl Future<Output = anyhow::Result<Vec<Self::Found>>> + Send;

    fn report(found: &[Self::Found], settings: &Settings) -> Report;

    fn to_json(found: &Self::Found) -> Value;
}

struct Survey<S: Surveyor> {
    turn: Arc<Mutex<Turn<S>>>,
    /// When the latest survey began.
    began: parking_lot::Mutex<Instant>,
    found: ArcSwap<Vec<S::Found>>,
}

impl<S: Surveyor> Default for Survey<S> {
    fn default() -> Self {
        Self {
            turn: Arc::default(),
            began: Instant::now().into(),
            found: ArcSwap::default(),
        }
    }
}

#[derive(Default)]
struct Turn<S> {
    surveyor: S,
    /// The bucket's sequence number and settings when the last good survey began.
    surveyed: Option<(u64, Arc<Settings>)>,
    rests_until: Option<Instant>,
}

impl<S> Turn<S> {
    fn is_current(&self, hosted: &Hosted) -> bool {
        self.surveyed.as_ref().is_some_and(|(seqno, settings)| {
            *seqno == hosted.store.seqno() && Arc::ptr_eq(settings, &hosted.store.settings())
        })
    }
}

impl<S: Surveyor> Survey<S> {
    /// A survey that has begun runs to its end even if this future is dropped.
    async fn refresh(self: &Arc<Self>, node: &Arc<Node>, hosted: &Arc<Hosted>) -> bool {
        let turn = match self.turn.clone().try_lock_owned() {
            Ok(turn) => turn,
            // Otherwise every report would be slow for as long as a large index builds.
            Err(_) if self.began.lock().elapsed() > WAIT_MAX => return false,
            Err(_) => self.turn.clone().lock_owned().await,
        };
        if turn.is_current(hosted) {
            return true;
        }
        self.spawn(turn, node, hosted).await.unwrap_or(false)
    }

    fn refresh_in_background(self: &Arc<Self>, node: &Arc<Node>, hosted: &Arc<Hosted>) {
        if let Ok(turn) = self.turn.clone().try_lock_owned()
            && !turn.is_current(hosted)
            && turn.rests_until.is_none_or(|until| until <= Instant::now())
        {
            self.spawn(turn, node, hosted);
        }
    }

    fn spawn(
        self: &Arc<Self>,
        turn: OwnedMutexGuard<Turn<S>>,
        node: &Arc<Node>,
        hosted: &Arc<Hosted>,
    ) -> JoinHandle<bool> {
        *self.began.lock() = Instant::now();
        tokio::spawn(self.clone().run(turn, node.clone(), hosted.clone()))
    }

    async fn run(
        self: Arc<Self>,
        mut turn: OwnedMutexGuard<Turn<S>>,
        node: Arc<Node>,
        hosted: Arc<Hosted>,
    ) -> bool {
        let (seqno, settings) = (hosted.store.seqno(), hosted.store.settings());
        let found = match turn.surveyor.survey(&hosted, &settings).await {
            // A bucket that is closing shows nothing, which must not clear its alarms.
            _ if hosted.store.is_closed() || node.stopping.is_cancelled() => return false,
            Ok(found) => Arc::new(found),
            Err(error) => {
                log::warn!(
                    "cannot look for big keys in bucket {}: {error:#}",
                    hosted.name()
                );
                turn.rests_until = Some(Instant::now() + REST_MAX);
                return false;
            }
        };
        self.found.store(found.clone());
        let took = self.began.lock().elapsed();
        turn.rests_until = Some(Instant::now() + (took * REST_FACTOR).min(REST_MAX));
        turn.surveyed = Some((seqno, settings.clone()));
        let report = move || node.insight.report(&hosted, &S::report(&found, &settings));
        tokio::task::spawn_blocking(report).await.is_ok()
    }

    fn to_json(&self, limit: usize) -> Value {
        self.found
            .load()
            .iter()
            .take(limit)
            .map(S::to_json)
            .collect()
    }
}
