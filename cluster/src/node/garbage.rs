//! Deletes the rows of dropped buckets, and those that a move has left in an earlier database.
//!
//! Rows are listed before the map is read. A bucket is in the map before it has rows, so one that
//! the map lacks then has gone for good.

use std::time::Duration;

use taproom_store::Result;
use tokio::time::sleep;

use super::session::Session;
use crate::catalog::{Snapshot, rows};
use crate::map::Map;

/// The longest time between collections. One also finds the rows of a creation that failed.
const PERIOD: Duration = Duration::from_mins(5);
/// Lets the other nodes close their copies first.
const DELAY: Duration = Duration::from_secs(3);

/// Never returns.
pub async fn keep_collecting(session: &Session) {
    let is_collector = |it: &Snapshot| it.map.staying().next() == Some(it.this_node);
    loop {
        session.wait_for(Duration::MAX, is_collector).await;
        let before = session.snapshot().map.clone();
        sleep(DELAY).await;
        let (task, remedy) = ("deleting dropped rows", "It is tried again.");
        if session.note(task, remedy, &collect(session).await) {
            let is_due = |it: &Snapshot| has_left_rows(&before, &it.map);
            session.wait_for(PERIOD, is_due).await;
        }
    }
}

fn has_left_rows(before: &Map, now: &Map) -> bool {
    if std::ptr::eq(before, now) {
        return false;
    }
    // A new bucket counts too, so that its drop is noticed in turn.
    !before.buckets.keys().eq(now.buckets.keys())
        || (before.slots().zip(now.slots())).any(|(old, new)| old.database != new.database)
}

/// One database's failure does not keep the others from being cleaned.
async fn collect(session: &Session) -> Result<()> {
    let mut outcome = collect_settings(session).await;
    for number in 0..session.databases.all().len() {
        outcome = outcome.and(collect_parts(session, number).await);
    }
    outcome
}

async fn collect_settings(session: &Session) -> Result<()> {
    let uuids = rows::buckets(session.home()).await?;
    let map = &session.refresh().await?.map;
    for uuid in uuids.iter().filter(|uuid| !map.knows(uuid)) {
        rows::delete_bucket(session.home(), uuid).await?;
    }
    Ok(())
}

async fn collect_parts(session: &Session, number: usize) -> Result<()> {
    let listed = &session.databases.all()[number];
    let parts = listed.log.parts().await?;
    let map = &session.refresh().await?.map;
    if map.databases.get(number) != Some(&listed.identity.id) {
        return Ok(());
    }
    for part in parts {
        let slot = map.slot(&part.bucket, part.partition);
        if !map.knows(&part.bucket) || slot.is_some_and(|slot| slot.database > number) {
            listed.log.delete_part(&part).await?;
        }
    }
    Ok(())
}
