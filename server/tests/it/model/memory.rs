//! The RAM tier's promises, under conditions that only a simulated disk can hold still.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use taproom_store::{Chore, Error, Fetch, Lookup, Write};

use super::rig::{Rig, Stop};
use crate::support::eventually;

fn load(rig: &Rig, kind: &str, count: usize) {
    let body = format!(r#"{{"type":"{kind}","padding":"{}"}}"#, "x".repeat(1000));
    let writes = (0..count)
        .map(|number| Write::put(format!("{kind}{number}"), body.clone()))
        .collect();
    assert!(
        rig.runtime
            .block_on(rig.bucket().write_batch(writes))
            .iter()
            .all(Result::is_ok)
    );
}

fn roomy_rig() -> Rig {
    Rig::with(|options, _| options.segment_bytes = 1 << 20)
}

#[test]
fn concurrent_misses_on_one_key_share_one_disk_read() {
    let rig = roomy_rig();
    // Too large to become resident, so only sharing can spare a reader the disk.
    rig.put("k", &"x".repeat(2 << 20));
    let stall = rig.disk.controls.stall_next_read();
    let bucket = rig.bucket();
    let mut reads = Box::pin(futures_util::future::join_all(
        (0..20).map(|_| bucket.get(b"k")),
    ));
    assert!(
        rig.runtime
            .block_on(async { futures_util::FutureExt::now_or_never(&mut reads) })
            .is_none()
    );
    drop(stall);

    assert!(
        rig.runtime
            .block_on(reads)
            .iter()
            .all(|read| matches!(read, Ok(Some(_))))
    );
    assert_eq!(bucket.stats().disk_reads, 1);
}

fn fetch(rig: &Rig, key: &str) -> Fetch {
    match rig.bucket().lookup(key.as_bytes(), |_| ()) {
        Ok(Lookup::OnDisk(fetch)) => fetch,
        _ => panic!("{key} is not on the disk"),
    }
}

#[test]
fn a_batch_of_reads_ends_at_a_read_that_is_under_way() {
    let rig = roomy_rig();
    load(&rig, "cold", 2);
    rig.chore(Chore::EjectAll);
    let stall = rig.disk.controls.stall_next_read();
    let stuck = rig.runtime.spawn(fetch(&rig, "cold0").run());
    eventually("the read is stuck", || {
        !rig.disk.controls.is_awaiting_read.load(SeqCst)
    });

    let lookups = rig
        .runtime
        .block_on(fetch(&rig, "cold0").run_with([&b"cold1"[..]]));

    assert!(matches!(lookups[..], [Ok(Lookup::OnDisk(_))]));
    drop(stall);
    assert!(matches!(rig.runtime.block_on(stuck), Ok(Ok(Some(_)))));
    assert_eq!(rig.bucket().stats().disk_reads, 1);
}

#[test]
fn a_batch_of_reads_ends_at_a_large_document() {
    let rig = roomy_rig();
    rig.put("large", &"x".repeat(64 << 10));
    rig.put("small", "x");
    rig.chore(Chore::EjectAll);

    // A batch gives one look-up for each key that it reached, so both of these stop short.
    let lookups = rig
        .runtime
        .block_on(fetch(&rig, "large").run_with([&b"large"[..]]));

    assert!(matches!(lookups[..], [Ok(Lookup::Resident(_))]));

    let batch = fetch(&rig, "small").run_with([&b"large"[..], b"small"]);
    assert!(matches!(
        rig.runtime.block_on(batch)[..],
        [Ok(Lookup::Resident(_)), Ok(Lookup::Resident(_))]
    ));
}

#[test]
fn while_the_disk_is_stuck_resident_reads_go_on_and_queued_writes_give_up() {
    let rig = Rig::with(|options, _| options.deadline = Duration::from_millis(500));
    eventually("a write starts in time", || {
        rig.write(Write::put("k", "old")).is_ok()
    });
    let (bucket, controls) = (rig.bucket(), &rig.disk.controls);

    let (stall, writes) = (controls.writes.write(), controls.writes_begun.load(SeqCst));
    let stuck = rig
        .runtime
        .spawn(async move { while bucket.write(Write::put("k", "new")).await.is_err() {} });
    eventually("the write is stuck", || {
        controls.writes_begun.load(SeqCst) > writes
    });
    assert!(matches!(
        rig.bucket()
            .lookup(b"k", |document| document.body == b"old"),
        Ok(Lookup::Resident(true))
    ));
    assert!(matches!(
        rig.write(Write::put("late", "1")),
        Err(Error::Busy(_))
    ));
    drop(stall);
    rig.runtime.block_on(stuck).unwrap();

    eventually("the queue has drained", || {
        rig.write(Write::put("last", "1")).is_ok()
    });
    assert_eq!(
        (rig.text("k").as_deref(), rig.text("late")),
        (Some("new"), None)
    );
}

#[test]
fn views_take_room_from_cold_documents_but_never_from_hot_ones() {
    let rig = roomy_rig();
    load(&rig, "cold", 1000);
    let mut claim = rig.bucket().reserve();
    assert!(claim.resize(200 << 10) && !claim.resize(300 << 10));
    assert!(claim.resize(0));

    load(&rig, "hot", 700);
    assert!(!claim.resize(200 << 10));
    let stats = rig.bucket().stats();
    assert_eq!(stats.types["hot"].resident_items, 700);
    assert!(stats.ram_used_bytes <= stats.ram_quota_bytes);
}

#[test]
fn a_type_beyond_the_counted_ones_can_still_be_made_hot() {
    let mut rig = roomy_rig();
    for number in 0..1100 {
        rig.put(&format!("k{number}"), &format!(r#"{{"type":"t{number}"}}"#));
    }
    rig.bucket()
        .update_settings(|settings| settings.hot_types = vec!["t1099".into()])
        .unwrap();
    rig.restart(Stop::Clean);
    rig.chore(Chore::WarmUp);

    let stats = rig.bucket().stats();
    assert_eq!(
        (
            stats.items,
            stats.resident_items,
            stats.types["t1099"].resident_items
        ),
        (1100, 1, 1)
    );
}

#[test]
fn an_overwrite_of_any_size_is_read_back_and_leaves_an_earlier_read_as_it_was() {
    let rig = roomy_rig();
    let mut earlier = None;
    for size in (0..700).chain((0..700).rev()) {
        let text = (size % 10).to_string().repeat(size);
        rig.put("k", &text);

        if let Some((held, expected)) = earlier.take() {
            assert_eq!(held, expected);
        }
        let body = rig.get("k").unwrap().unwrap().body;
        assert_eq!(body, text);
        earlier = (size % 3 == 0).then_some((body, text));
    }
    assert_eq!(rig.bucket().stats().disk_reads, 0);
}
