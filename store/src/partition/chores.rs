//! A partition's background work: expiry, deleting dropped collections, and warm-up.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::common::Common;
use super::expiry::Sweeper;
use super::history::History;
use super::purge::Purge;
use super::tiers::Tiers;
use super::warm_up::WarmUp;
use super::writer::Writer;
use crate::tasks::{Health, Next, Task};
use crate::{Chore, Result};

pub(super) struct Chores {
    tiers: Arc<Tiers>,
    writer: Arc<Writer>,
    sweeper: Arc<Sweeper>,
    pub warm_up: Arc<WarmUp>,
    sweeping: Task,
    purging: Task,
    warming_up: Task,
    /// Without it, a chore runs only when [`Self::run`] is called.
    has_background: bool,
}

impl Chores {
    pub fn new(
        tiers: Arc<Tiers>,
        writer: Arc<Writer>,
        history: Arc<History>,
        health: &Health,
        common: &Common,
    ) -> Self {
        let sweeper = Arc::new(Sweeper {
            tiers: tiers.clone(),
            writer: writer.clone(),
            expirations: 0.into(),
        });
        let warm_up = Arc::new(WarmUp::new(tiers.clone(), history));
        let mut purge = Purge::new(tiers.clone(), writer.clone());
        let purge = move || purge.step();
        let (lane, remedy) = (
            &common.chores,
            "It is tried again. If this goes on, check the disk.",
        );
        Self {
            sweeping: lane.task("expiry", remedy, health, sweeper.clone().steps()),
            purging: lane.task("deleting dropped collections", remedy, health, purge),
            warming_up: lane.task("warm-up", remedy, health, warm_up.clone().steps()),
            has_background: common.resources.options.background,
            tiers,
            writer,
            sweeper,
            warm_up,
        }
    }

    fn wake(&self, task: &Task) {
        if self.has_background {
            task.wake();
        }
    }

    pub fn wake_expiry(&self) {
        self.wake(&self.sweeping);
    }

    pub fn wake_purge(&self) {
        self.wake(&self.purging);
    }

    pub fn wake_warm_up(&self) {
        self.wake(&self.warming_up);
    }

    pub fn stop(&self) {
        self.sweeping.stop();
        self.purging.stop();
        self.warming_up.stop();
    }

    /// How many documents have expired.
    pub fn expirations(&self) -> u64 {
        self.sweeper.expirations.load(Relaxed)
    }

    /// Does one to its end, on this thread.
    pub fn run(&self, chore: Chore) -> Result<()> {
        match chore {
            Chore::Expire => self.sweeper.run(),
            Chore::Purge => {
                let mut purge = Purge::new(self.tiers.clone(), self.writer.clone());
                while matches!(purge.step()?, Next::Again) {}
                Ok(())
            }
            Chore::WarmUp => self.warm_up.run(),
            Chore::EjectAll => {
                self.tiers.ram.eject_all();
                Ok(())
            }
            _ => self.tiers.engine.run_chore(chore),
        }
    }
}
