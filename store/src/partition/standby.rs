//! Applies records that another node has judged and numbered.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::batch::Batch;
use super::job::interrupted;
use super::tiers::Tiers;
use crate::engine::{Commit, Room, Update};
use crate::ram::Ram;
use crate::{Error, Record, Result, json};

const ROOM_POLL: Duration = Duration::from_millis(1);
const ROOM_PATIENCE: Duration = Duration::from_secs(2);

/// Stores the records that are beyond the copy's position. No other write may be under way.
pub(super) fn apply(tiers: &Tiers, records: Vec<Record>) -> Result<()> {
    tiers.check_open()?;
    wait_for_room(tiers)?;
    let settings = tiers.settings.load_full();
    let mut batch = Batch::following(tiers.engine.marks().committed);
    for record in records {
        if record.meta.seqno <= batch.end() {
            continue;
        }
        let key = record.key.borrowed();
        let hash = tiers.ram.table.hash(key);
        let replaces = match batch.latest(key, hash) {
            Some(earlier) => earlier.leaves(),
            None => tiers.version_and_lock(key, hash, false)?.0,
        };
        let type_value = record.meta.type_value(&record.body, &settings.type_field);
        let type_value = type_value.map(|value| json::span(&record.body, value));
        batch.push(Update { record, replaces }, hash, type_value);
    }
    let (done, outcome) = mpsc::channel();
    let ram = tiers.ram.clone();
    tiers.engine.commit(Box::new(Applied { batch, ram, done }));
    outcome.recv().unwrap_or_else(|_| Err(interrupted()))
}

fn wait_for_room(tiers: &Tiers) -> Result<()> {
    let began = Instant::now();
    loop {
        match tiers.engine.room() {
            Room::Any => return Ok(()),
            Room::OnlyDeletes(error) => return Err(error),
            Room::NotYet(why) if began.elapsed() > ROOM_PATIENCE => return Err(Error::Busy(why)),
            Room::NotYet(_) => std::thread::sleep(ROOM_POLL),
        }
    }
}

struct Applied {
    batch: Batch,
    ram: Arc<Ram>,
    done: mpsc::Sender<Result<()>>,
}

impl Commit for Applied {
    fn updates(&self) -> &[Update] {
        &self.batch.updates
    }

    fn follows(&self) -> crate::Seqno {
        self.batch.follows
    }

    fn publish(&self) {
        self.batch.publish(&self.ram);
    }

    fn finish(self: Box<Self>, outcome: Result<()>) {
        self.done.send(outcome).ok();
    }
}
