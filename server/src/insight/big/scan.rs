//! Runs one kind of scan: only if the bucket has changed since the last, and one at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use serde_json::Value;
use taproom_store::tasks::Lane;
use taproom_store::{Bucket, PartitionId, Seqno, Settings};
use taproom_views::Views;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::insight::alarms::{BucketAlarms, Report};
use crate::supervision::{Duty, unwinding};

/// How long a report waits for a scan before it makes do with the last one.
pub const WAIT_MAX: Duration = Duration::from_secs(3);
/// After a scan, the next background scan waits this many times as long as it took.
const PAUSE_FACTOR: u32 = 20;
const PAUSE_MAX: Duration = Duration::from_mins(1);

/// What is scanned, and where the results go.
pub struct ScanContext {
    pub bucket: Arc<Bucket>,
    pub views: Views,
    pub alarms: Arc<BucketAlarms>,
    /// For reading the log, which can take minutes.
    pub scans: Lane,
    /// For brief work.
    pub reports: Lane,
    pub runtime: Handle,
    /// Cancelled when the server begins to stop.
    pub stopping: CancellationToken,
}

/// Finds one kind of big key.
pub trait Scanner: Default + Send + 'static {
    type Found: Send + Sync;
    const DUTY: Duty;
    /// Whether one scan covers a whole cluster. Then only the owner of partition 0 makes it.
    const SPANS_NODES: bool = false;

    /// Everything that is over a threshold, biggest first.
    fn scan(
        &mut self,
        target: &ScanContext,
        settings: &Arc<Settings>,
    ) -> impl Future<Output = anyhow::Result<Vec<Self::Found>>> + Send;

    fn report(found: &[Self::Found], settings: &Settings) -> Report;

    fn to_json(found: &Self::Found) -> Value;
}

pub struct Scan<S: Scanner> {
    target: Arc<ScanContext>,
    state: Arc<Mutex<ScanState<S>>>,
    /// When the latest scan began.
    began: parking_lot::Mutex<Instant>,
    found: ArcSwap<Vec<S::Found>>,
}

#[derive(Default)]
struct ScanState<S> {
    scanner: S,
    /// The bucket's positions and settings when the last good scan began.
    scanned: Option<(Positions, Arc<Settings>)>,
    paused_until: Option<Instant>,
}

type Positions = Vec<(PartitionId, Seqno)>;

/// Those of the partitions that this node owns.
fn positions(bucket: &Bucket) -> Positions {
    let owned = bucket.copies().into_iter().filter(|copy| copy.is_owner());
    owned.map(|copy| (copy.id(), copy.seqno())).collect()
}

impl<S> ScanState<S> {
    fn is_current(&self, bucket: &Bucket) -> bool {
        self.scanned.as_ref().is_some_and(|(scanned, settings)| {
            *scanned == positions(bucket) && Arc::ptr_eq(settings, &bucket.settings())
        })
    }
}

impl<S: Scanner> Scan<S> {
    pub fn new(target: Arc<ScanContext>) -> Self {
        Self {
            target,
            state: Arc::default(),
            began: Instant::now().into(),
            found: ArcSwap::default(),
        }
    }

    /// A scan that has begun runs to its end even if this future is dropped.
    pub async fn refresh(self: &Arc<Self>) -> bool {
        let state = match self.state.clone().try_lock_owned() {
            Ok(state) => state,
            // Otherwise every report would be slow for as long as a large index builds.
            Err(_) if self.began.lock().elapsed() > WAIT_MAX => return false,
            Err(_) => self.state.clone().lock_owned().await,
        };
        let sees_all_writes = !S::SPANS_NODES || self.target.bucket.shared().is_none();
        if sees_all_writes && state.is_current(&self.target.bucket) {
            return true;
        }
        self.spawn(state).await.unwrap_or(false)
    }

    pub fn refresh_in_background(self: &Arc<Self>) {
        if let Ok(state) = self.state.clone().try_lock_owned()
            && !state.is_current(&self.target.bucket)
            && state
                .paused_until
                .is_none_or(|until| until <= Instant::now())
        {
            self.spawn(state);
        }
    }

    fn spawn(self: &Arc<Self>, state: OwnedMutexGuard<ScanState<S>>) -> JoinHandle<bool> {
        *self.began.lock() = Instant::now();
        self.target.runtime.spawn(self.clone().run(state))
    }

    async fn run(self: Arc<Self>, mut state: OwnedMutexGuard<ScanState<S>>) -> bool {
        let target = self.target.clone();
        let (positions, settings) = (positions(&target.bucket), target.bucket.settings());
        let outcome = if S::SPANS_NODES && positions.first().is_none_or(|(id, _)| id.0 > 0) {
            Ok(Vec::new())
        } else {
            unwinding(state.scanner.scan(&target, &settings)).await
        };
        // A bucket that is closing shows nothing, which must not clear its alarms.
        if target.bucket.is_closed() || target.stopping.is_cancelled() {
            return false;
        }
        let Some(found) = S::DUTY.note(target.bucket.health(), outcome).map(Arc::new) else {
            state.scanned = None;
            state.paused_until = Some(Instant::now() + PAUSE_MAX);
            return false;
        };
        self.found.store(found.clone());
        let took = self.began.lock().elapsed();
        state.paused_until = Some(Instant::now() + (took * PAUSE_FACTOR).min(PAUSE_MAX));
        state.scanned = Some((positions, settings.clone()));
        let report = move || target.alarms.report(&S::report(&found, &settings));
        self.target.reports.run(report).await.is_ok()
    }

    pub fn to_json(&self, limit: usize) -> Value {
        self.found
            .load()
            .iter()
            .take(limit)
            .map(S::to_json)
            .collect()
    }
}
