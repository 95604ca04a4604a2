//! One epoch of ownership, from the promotion of a copy that has all of the log to its demotion.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use taproom_store::{Error, Result};
use tokio::sync::watch;
use tokio::time::timeout;

use super::appender::Appender;
use super::cleaner::Cleaner;
use super::copy::{Copy, Site};
use super::mover::Mover;
use super::order::Order;

/// How long a release waits for the writes under way, and then for the rest of a move.
const RELEASE_PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Owner<'a> {
    pub site: &'a Site,
    pub copy: &'a Copy,
    pub appender: Arc<Appender>,
    pub orders: watch::Receiver<Order>,
}

impl Owner<'_> {
    /// Serves until the order changes, the log is fenced or a move is done. True if the log has
    /// moved. An error is the local engine's. Either way, the copy is a standby again.
    pub async fn serve(
        &self,
        promoted: impl FnOnce(),
        note: impl Fn(Option<&Error>) + Sync,
    ) -> Result<bool> {
        let (appender, controls) = (self.appender.clone(), self.copy.controls.clone());
        controls.appender.store(Some(appender.clone()));
        let (partition, lane) = (
            self.copy.partition.clone(),
            self.site.shared().writing().clone(),
        );
        let appending = tokio::spawn(async move {
            let outcome = appender.run(&controls.local, &lane).await;
            partition.resign();
            outcome
        });
        let mut mover = None;
        if self.promote().await {
            promoted();
            mover = (self
                .appender
                .ended
                .run_until_cancelled(self.keep_up(note))
                .await)
                .flatten();
        }
        let is_drained = self.demote().await;
        self.appender.ended.cancel();
        let outcome = appending.await;
        self.copy.controls.appender.store(None);
        outcome.map_err(|panic| Error::Storage(panic.to_string()))??;
        Ok(match &mut mover {
            Some(mover) if is_drained => {
                matches!(timeout(RELEASE_PATIENCE, mover.finish()).await, Ok(Ok(())))
            }
            _ => false,
        })
    }

    async fn promote(&self) -> bool {
        let (partition, orders) = (self.copy.partition.clone(), self.orders.clone());
        let (epoch, last_cas) = (self.appender.claim.epoch, self.appender.marks().last_cas);
        let promote = move |_: &Site| {
            // No new order can be given while this is held. So an order to stop either comes first
            // and is seen here, or comes after the promotion and undoes it.
            let order = orders.borrow();
            let is_wanted = order.duty.serves(epoch);
            if is_wanted {
                partition.promote(last_cas);
            }
            Ok(is_wanted)
        };
        self.site.run(promote).await.unwrap_or(false)
    }

    /// Cleans or moves the log, until it is time to stop. Gives a mover that has almost all of it.
    async fn keep_up(&self, note: impl Fn(Option<&Error>) + Sync) -> Option<Mover<'_>> {
        let (mut orders, epoch) = (self.orders.clone(), self.appender.claim.epoch);
        loop {
            let duty = orders.borrow_and_update().duty.clone();
            if !duty.serves(epoch) {
                return None;
            }
            let work = async {
                let Some(to) = duty.destination() else {
                    Cleaner::new(self.site, self.copy, &self.appender, &self.orders)
                        .run()
                        .await;
                    return None;
                };
                let mut mover = Mover::new(&self.appender, to.clone());
                mover.approach(&note).await.ok().map(|()| mover)
            };
            tokio::select! {
                mover = work => return mover,
                changed = orders.changed() => changed.ok()?,
            }
        }
    }

    /// Says whether every write that had begun came to a known end.
    async fn demote(&self) -> bool {
        let partition = self.copy.partition.clone();
        partition.resign();
        // It waits for the database, which no thread of the store's pools may do.
        let mut demoting = pin!(tokio::task::spawn_blocking(move || partition.demote()));
        if timeout(RELEASE_PATIENCE, &mut demoting).await.is_err() {
            self.appender.ended.cancel();
            demoting.await.ok();
        }
        !self.appender.ended.is_cancelled()
    }
}
