//! Background work that panics or meets damage is reported, and heals when it can.

use std::sync::atomic::Ordering::SeqCst;

use taproom_store::{Chore, Error, Write};

use super::rig::{Rig, Stop};
use super::rules::{churn, damage, put_expiring};
use crate::support::eventually;

fn running_rig() -> Rig {
    Rig::with(|options, _| (options.background, options.checkpoint_keys) = (true, 1))
}

/// Has one pool's threads panic, from `provoke` until these tasks are reported.
fn panic_in(rig: &Rig, pool: &'static str, tasks: &[&str], provoke: impl FnOnce()) {
    *rig.disk.controls.doomed_threads.lock() = Some(pool);
    provoke();
    eventually("it is reported", || rig.failing_tasks() == tasks);
    *rig.disk.controls.doomed_threads.lock() = None;
}

fn wait_until_healed(rig: &Rig) {
    eventually("it has healed", || rig.failing_tasks().is_empty());
}

#[test]
fn the_writer_is_restarted_and_takes_up_its_queue() {
    let (rig, mut waiting) = (running_rig(), None);
    panic_in(&rig, "write", &["writing"], || {
        let bucket = rig.bucket();
        let write = async move { bucket.write(Write::put("k", "1")).await };
        waiting = Some(rig.runtime.spawn(write));
    });
    rig.runtime.block_on(waiting.unwrap()).unwrap().unwrap();
    wait_until_healed(&rig);
}

#[test]
fn a_sync_that_panics_stops_writes_and_says_so() {
    let mut rig = Rig::new();
    panic_in(&rig, "sync", &["the log"], || {
        assert!(matches!(rig.persist("k", "1"), Err(Error::SyncFailed(_))));
    });
    assert!(rig.bucket().stats().write_error.is_some());
    rig.restart(Stop::Clean);
    rig.persist("k", "2").unwrap();
}

#[test]
fn the_checkpointer_is_restarted() {
    let rig = running_rig();
    panic_in(&rig, "checkpoint", &["checkpointing"], || {
        rig.put("k", "1");
    });
    wait_until_healed(&rig);
    eventually("nothing is pending", || {
        rig.bucket().stats().pending_index_updates == 0
    });
}

#[test]
fn the_compactor_is_restarted() {
    let rig = running_rig();
    panic_in(&rig, "compact", &["compaction"], || churn(&rig));
    wait_until_healed(&rig);
    eventually("it compacts", || rig.bucket().stats().compactions > 0);
}

#[test]
fn expiry_warm_up_and_traffic_counting_are_restarted() {
    let rig = running_rig();
    rig.put("wanted", r#"{"type":"hot"}"#);
    put_expiring(&rig, "lapses", 5);
    let tasks = ["counting traffic", "expiry", "warm-up"];
    panic_in(&rig, "chore", &tasks, || rig.chore(Chore::EjectAll));
    rig.wait(5);
    wait_until_healed(&rig);
    eventually("they have done their work", || {
        let stats = rig.bucket().stats();
        (stats.expirations, stats.types["hot"].resident_items) == (1, 1)
    });
}

#[test]
fn a_disk_read_that_panics_fails_only_itself() {
    let rig = Rig::new();
    rig.put("k", "1");
    rig.chore(Chore::EjectAll);
    panic_in(&rig, "read", &[], || assert!(rig.get("k").is_err()));
    assert_eq!(rig.text("k").as_deref(), Some("1"));
}

#[test]
fn without_its_key_index_a_bucket_still_lists_expires_and_takes_writes() {
    let rig = Rig::new();
    rig.put("a", "1");
    put_expiring(&rig, "lapses", 5);
    rig.chore(Chore::Checkpoint);
    rig.chore(Chore::DiscardKeyIndex);
    assert_eq!(rig.failing_tasks(), ["the key index"]);

    rig.put("b", "1");
    assert_eq!(rig.listed(), ["a", "b", "lapses"]);
    rig.wait(5);
    rig.chore(Chore::Expire);
    assert_eq!(rig.bucket().stats().items, 2);

    rig.chore(Chore::Checkpoint);
    assert!(rig.failing_tasks().is_empty());
    assert_eq!(rig.listed(), ["a", "b"]);
}

#[test]
fn a_damaged_hot_document_is_read_once_and_reported_until_it_is_replaced() {
    let mut rig = Rig::new();
    rig.put("victim", r#"{"type":"hot","text":"precious"}"#);
    rig.put("neighbour", r#"{"type":"hot"}"#);
    rig.stop(Stop::Clean);
    damage(&rig, "victim", "precious");
    rig.start().unwrap();

    rig.chore(Chore::WarmUp);
    assert_eq!(rig.bucket().stats().resident_items, 1);
    let problems = rig.bucket().health().problems();
    assert!(problems[0].error.contains("victim"), "{problems:?}");
    let reads = rig.disk.controls.reads_begun.load(SeqCst);
    rig.chore(Chore::WarmUp);
    assert_eq!(rig.disk.controls.reads_begun.load(SeqCst), reads);

    rig.delete("victim");
    rig.chore(Chore::Expire);
    assert!(rig.failing_tasks().is_empty());
}

#[test]
fn a_key_index_that_cannot_be_rebuilt_holds_up_no_write() {
    let rig = Rig::new();
    rig.put("victim", "1");
    damage(&rig, "victim", "victim");
    rig.chore(Chore::DiscardKeyIndex);
    rig.chore(Chore::Checkpoint);

    assert_eq!(rig.failing_tasks(), ["the key index"]);
    let writes = (0..10_000).map(|n| Write::put(n.to_string(), "1"));
    let bucket = rig.bucket();
    let results = rig.runtime.block_on(bucket.write_batch(writes.collect()));
    assert!(results.iter().all(Result::is_ok));
    let listed = bucket.keys(b"", None, 1);
    assert!(matches!(listed, Err(Error::Damaged { .. })));
}
