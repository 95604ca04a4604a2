//! This node's part in one partition: a task that carries out the latest order.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::Mutex;
use taproom_store::{Bucket, Error, PartitionId, Result, Seqno};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::appender::Appender;
use super::copy::{Copy, Site, Taken};
use super::order::{CopyEvents, Duty, Order, Progress, ReplicaState};
use super::owner::Owner;
use super::shared::{Claim, PartId};

const DATABASE_RETRY: Duration = Duration::from_millis(if cfg!(test) { 2 } else { 200 });
const FOLDER_RETRY: Duration = Duration::from_secs(2);

/// This node's copy of one partition, as an owner or a standby.
pub struct Replica {
    shared: Arc<Shared>,
    orders: watch::Sender<Order>,
    task: JoinHandle<()>,
}

struct Shared {
    site: Site,
    status: Mutex<Status>,
    keeps_folder: AtomicBool,
}

#[derive(Clone, Default)]
struct Status {
    /// Never `Released`, which [`Replica::state`] works out from `released` and the order.
    progress: Progress,
    /// The last epoch that it has released, and whether that ended in a move.
    released: Option<(u64, bool)>,
    problem: Option<String>,
}

impl Replica {
    /// Call it on the runtime. Never waits.
    pub fn start(
        bucket: Arc<Bucket>,
        id: PartitionId,
        order: Order,
        events: Arc<dyn CopyEvents>,
    ) -> Self {
        let part = PartId {
            bucket: bucket.uuid().to_owned(),
            partition: id,
        };
        let shared = Arc::new(Shared {
            site: Site {
                bucket,
                part,
                events,
            },
            status: Mutex::default(),
            keeps_folder: true.into(),
        });
        let (orders, given) = watch::channel(order);
        let worker = Worker {
            shared: shared.clone(),
            orders: given,
            copy: None,
        };
        let task = tokio::spawn(worker.run());
        Self {
            shared,
            orders,
            task,
        }
    }

    /// Replaces its order. On return it serves no epoch but that which the order says to serve.
    /// It waits only for a promotion that is under way.
    pub fn order(&self, order: Order) {
        self.orders.send_if_modified(|current| {
            let serving = current.duty.epoch();
            if serving.is_some_and(|epoch| !order.duty.serves(epoch))
                && let Some(copy) = self
                    .shared
                    .site
                    .shared()
                    .copy(self.shared.site.part.partition)
            {
                copy.resign();
            }
            let is_new = !current.is_like(&order);
            *current = order;
            is_new
        });
    }

    /// Never waits.
    pub fn state(&self) -> ReplicaState {
        let (site, status) = (&self.shared.site, self.shared.status.lock().clone());
        let ordered = self.orders.borrow().duty.epoch();
        let progress = match status.released {
            Some((epoch, is_moved)) if ordered.is_some_and(|it| it <= epoch) => {
                Progress::Released {
                    epoch,
                    can_resume: status.progress != Progress::Broken,
                    is_moved,
                }
            }
            _ => status.progress,
        };
        let copy = site.shared().copy(site.part.partition);
        ReplicaState {
            progress,
            position: copy.map_or(Seqno::START, |copy| copy.seqno()),
            problem: status.problem,
        }
    }

    /// Stops serving, and closes the copy.
    pub async fn close(self, keep_folder: bool) {
        let order = self.orders.borrow().clone();
        let duty = Duty::Follow;
        self.order(Order { duty, ..order });
        self.shared.keeps_folder.store(keep_folder, SeqCst);
        drop(self.orders);
        self.task.await.ok();
    }
}

impl Shared {
    fn update(&self, change: impl FnOnce(&mut Status)) {
        let mut status = self.status.lock();
        let before = (status.progress, status.released);
        change(&mut status);
        let has_progressed = before != (status.progress, status.released);
        drop(status);
        if has_progressed {
            self.site.events.progressed();
        }
    }

    /// Releases an epoch that it has never served.
    fn give_up(&self, epoch: u64) {
        self.update(|status| status.released = Some((epoch, false)));
    }

    fn note(&self, error: Option<&Error>) {
        self.status.lock().problem = error.map(ToString::to_string);
    }

    /// The epoch that an order names, unless that has been released.
    fn open_epoch(&self, order: &Order) -> Option<u64> {
        let released = self.status.lock().released;
        (order.duty.epoch()).filter(|&epoch| released.is_none_or(|(last, _)| last < epoch))
    }
}

/// Why a turn was cut short.
enum Setback {
    NewOrder,
    Database(Error),
    Folder(Error),
    /// The copy cannot go on from where it is.
    Unfit,
}

struct Worker {
    shared: Arc<Shared>,
    orders: watch::Receiver<Order>,
    copy: Option<Copy>,
}

/// Waits for something that may be given up, unless the order changes first.
async fn unless_ordered<T>(
    orders: &mut watch::Receiver<Order>,
    future: impl Future<Output = T>,
) -> Result<T, Setback> {
    tokio::select! {
        biased;
        _ = orders.changed() => Err(Setback::NewOrder),
        outcome = future => Ok(outcome),
    }
}

impl Worker {
    async fn run(mut self) {
        while self.orders.has_changed().is_ok() {
            let order = self.orders.borrow_and_update().clone();
            let delay = match self.turn(&order).await {
                Ok(()) | Err(Setback::NewOrder) => continue,
                Err(Setback::Database(error)) => {
                    self.shared.note(Some(&error));
                    DATABASE_RETRY
                }
                Err(Setback::Unfit) => {
                    self.shared.update(|it| it.progress = Progress::Copying);
                    self.close(false).await;
                    continue;
                }
                Err(Setback::Folder(error)) => self.break_down(&order, &error).await,
            };
            unless_ordered(&mut self.orders, sleep(delay)).await.ok();
        }
        self.close(self.shared.keeps_folder.load(SeqCst)).await;
    }

    /// Lets another node have the partition. Gives the time until the next try.
    async fn break_down(&mut self, order: &Order, error: &Error) -> Duration {
        self.shared.note(Some(error));
        if error.is_passing() {
            return DATABASE_RETRY;
        }
        let epoch = self.shared.open_epoch(order);
        self.shared.update(|status| {
            status.progress = Progress::Broken;
            status.released = epoch.map(|epoch| (epoch, false)).or(status.released);
        });
        // On a full disk the folder is sound, and a new one would fare no better.
        if !matches!(error, Error::DiskFull) {
            self.close(false).await;
        }
        FOLDER_RETRY
    }

    async fn close(&mut self, keep_folder: bool) {
        let site = &self.shared.site;
        if let Some(copy) = self.copy.take()
            && let Err(error) = copy.close(site, keep_folder).await
        {
            let (id, bucket) = (site.part.partition, site.bucket.name());
            log::warn!("partition {id} of bucket {bucket} did not close cleanly: {error}");
        }
    }

    async fn turn(&mut self, order: &Order) -> Result<(), Setback> {
        match self.shared.open_epoch(order) {
            Some(epoch) if order.duty.serves(epoch) => self.own(order, epoch).await,
            Some(epoch) => {
                self.shared.give_up(epoch);
                Ok(())
            }
            None => {
                let position = self.catch_up(order, Seqno::START).await?;
                let passes = order.log.passes(&self.shared.site.part, position);
                unless_ordered(&mut self.orders, passes).await
            }
        }
    }

    /// Opens the copy if need be, reads all that it may have, and gives its position.
    async fn catch_up(&mut self, order: &Order, known: Seqno) -> Result<Seqno, Setback> {
        let (shared, site) = (&self.shared, &self.shared.site);
        let copy = match &mut self.copy {
            Some(copy) => copy,
            none => none.insert(Copy::open(site).await.map_err(Setback::Folder)?),
        };
        loop {
            let reading = order.log.read(&site.part, copy.position(), known);
            let page = unless_ordered(&mut self.orders, reading).await?;
            let page = page.map_err(|error| Setback::Database(error.into()))?;
            let missing = || Error::Unavailable("the database has no log for it".to_owned());
            let page = page.ok_or_else(|| Setback::Database(missing()))?;
            let taken = copy
                .take(site, page, known)
                .await
                .map_err(Setback::Folder)?;
            if taken == Taken::Unfit {
                return Err(Setback::Unfit);
            }
            shared.update(|status| {
                status.problem = None;
                status.progress = if copy.partition.is_ready() {
                    Progress::CaughtUp
                } else {
                    Progress::Copying
                };
            });
            if taken == Taken::All {
                return Ok(copy.position());
            }
        }
    }

    async fn own(&mut self, order: &Order, epoch: u64) -> Result<(), Setback> {
        let part = self.shared.site.part.clone();
        let claim = Claim { part, epoch };
        let blocker = match order.duty {
            Duty::Serve { blocker, .. } => blocker,
            _ => None,
        };
        let marks = unless_ordered(&mut self.orders, order.log.fence(&claim, blocker)).await?;
        let Some(marks) = marks.map_err(|error| Setback::Database(error.into()))? else {
            self.shared.give_up(epoch);
            let fenced = "a later owner has fenced its log, or the log is gone".to_owned();
            return Err(Setback::Database(Error::Unavailable(fenced)));
        };
        self.catch_up(order, marks.head).await?;
        let shared = &self.shared;
        let copy = (self.copy.as_ref()).filter(|copy| copy.partition.seqno() == marks.head);
        let Some(copy) = copy else {
            // A later owner has moved the log on.
            shared.give_up(epoch);
            return Ok(());
        };
        let owner = Owner {
            site: &shared.site,
            copy,
            appender: Appender::new(order.log.clone(), claim, marks).into(),
            orders: self.orders.clone(),
        };
        let promoted = || shared.update(|it| it.progress = Progress::Serving { epoch });
        let served = owner.serve(promoted, |error| shared.note(error)).await;
        shared.update(|status| {
            status.released = Some((epoch, matches!(served, Ok(true))));
            status.progress = if served.is_ok() {
                Progress::CaughtUp
            } else {
                Progress::Broken
            };
        });
        served.map(drop).map_err(Setback::Folder)
    }
}
