//! One test for each rule that stops a document being lost or coming back.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;
use taproom_store::{Action, Change, Chore, Error, Expiry, Put, PutMode, Settings, Write};

use super::disk::Fault;
use super::rig::{Rig, Stop};
use crate::support::{eventually, rewrite};

/// Leaves several sealed segments that hold nothing live.
pub fn churn(rig: &Rig) {
    for _ in 0..12 {
        rig.put("churn", &"x".repeat(1500));
    }
}

pub fn log_mentions(rig: &Rig, text: &str) -> bool {
    let holds =
        |path| memchr::memmem::find(&std::fs::read(path).unwrap(), text.as_bytes()).is_some();
    rig.segments().into_iter().any(holds)
}

/// Flips a bit of the first byte of `text` in the first segment, and returns where its record starts.
pub fn damage(rig: &Rig, key: &str, text: &str) -> u64 {
    const FIXED_RECORD_BYTES: usize = 50;
    let mut record = 0;
    rewrite(&rig.segments()[0], |bytes| {
        record = memchr::memmem::find(bytes, key.as_bytes()).unwrap() - FIXED_RECORD_BYTES;
        let place = memchr::memmem::find(bytes, text.as_bytes()).unwrap();
        bytes[place] ^= 1;
    });
    record as u64
}

pub fn put_expiring(rig: &Rig, key: &'static str, seconds: u32) {
    let put = Put {
        body: r#"{"type":"t","n":1}"#.into(),
        expiry: Expiry::After(seconds),
        ..Put::default()
    };
    rig.write(Write::new(key, Action::Put(put))).unwrap();
}

#[test]
fn a_deletion_since_the_last_checkpoint_holds_for_reads_listings_and_inserts() {
    let rig = Rig::new();
    rig.put("gone", "old");
    rig.put("other", "1");
    rig.chore(Chore::Checkpoint);
    rig.delete("gone");
    rig.chore(Chore::EjectAll);

    assert_eq!(rig.text("gone"), None);
    assert_eq!(rig.bucket().keys(b"gone", None, 1).unwrap(), []);
    let insert = Put {
        body: "new".into(),
        mode: PutMode::Insert,
        ..Put::default()
    };
    assert!(
        rig.write(Write::new("gone", Action::Put(insert)))
            .unwrap()
            .created
    );
}

#[test]
fn a_slow_disk_read_does_not_put_back_what_a_write_replaced() {
    let rig = Rig::new();
    rig.put("k", "old");
    rig.chore(Chore::EjectAll);
    let (bucket, controls) = (rig.bucket(), &rig.disk.controls);

    let stall = controls.stall_next_read();
    let slow = rig.runtime.spawn(async move { bucket.get(b"k").await });
    eventually("the read has begun", || {
        !controls.is_awaiting_read.load(SeqCst)
    });
    rig.put("k", "new");
    rig.chore(Chore::EjectAll);
    drop(stall);
    rig.runtime.block_on(slow).unwrap().unwrap();

    assert_eq!(rig.text("k").as_deref(), Some("new"));
}

#[test]
fn a_read_racing_with_compaction_always_finds_its_document() {
    let rig = Rig::with(|options, _| options.segment_bytes = 256);
    rig.put("k", "0");
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for version in 1..400 {
                rig.put("k", &version.to_string());
                rig.chore(Chore::EjectAll);
                rig.chore(Chore::Compact);
            }
        });
        while !writer.is_finished() {
            assert!(rig.bucket().peek(b"k").unwrap().is_some());
        }
    });
    assert!(rig.bucket().stats().compactions > 10);
}

#[test]
fn neither_the_key_index_nor_a_view_is_checkpointed_ahead_of_the_log() {
    let mut rig = Rig::new();
    rig.put("indexed", "1");
    rig.chore(Chore::Checkpoint);
    rig.restart(Stop::PowerLoss);
    assert_eq!(rig.text("indexed").as_deref(), Some("1"));

    rig.put("mapped", r#"{"type":"t","n":1}"#);
    rig.rows("");
    rig.close_views();
    rig.restart(Stop::PowerLoss);
    assert!(rig.text("mapped").is_some());
}

#[test]
fn counts_are_redone_after_a_crash_and_types_after_a_new_type_field() {
    let mut rig = Rig::new();
    rig.put("a", r#"{"type":"ale","kind":"x"}"#);
    rig.put("b", r#"{"type":"ale","kind":"x"}"#);
    rig.restart(Stop::Clean);
    rig.delete("a");
    rig.put("c", r#"{"type":"bock","kind":"x"}"#);
    rig.restart(Stop::Kill);

    let stats = rig.bucket().stats();
    assert_eq!(
        (
            stats.items,
            stats.types["ale"].items,
            stats.types["bock"].items
        ),
        (2, 1, 1)
    );
    rig.bucket()
        .update_settings(|settings| settings.type_field = "kind".into())
        .unwrap();
    let types = rig.bucket().stats().types;
    assert_eq!((types["x"].items, types.contains_key("ale")), (2, false));
}

#[test]
fn compaction_drops_a_record_only_once_its_replacement_is_synced() {
    let mut rig = Rig::new();
    rig.persist("k", "first").unwrap();
    churn(&rig);
    rig.put("keeps the open segment open", &"x".repeat(5000));
    rig.put("and this one", &"x".repeat(2000));
    rig.put("k", "second");
    rig.compact();
    assert!(!log_mentions(&rig, "first"));

    rig.restart(Stop::PowerLoss);
    assert_eq!(rig.text("k").as_deref(), Some("second"));
}

#[test]
fn a_snapshot_outlives_the_compaction_of_its_records() {
    let rig = Rig::new();
    rig.put("k", "pinned");
    let snapshot = rig.bucket().sole().unwrap().all_changes(None);
    rig.put("k", "later");
    churn(&rig);
    rig.compact();
    assert!(rig.bucket().stats().compactions > 0);

    let changes: Vec<_> = snapshot.map(Result::unwrap).collect();
    assert!(matches!(&changes[..], [Change::Record(record)] if record.body == "pinned"));
    assert!(!log_mentions(&rig, "pinned"), "the old file is still there");
}

#[test]
fn start_up_removes_segments_that_a_compacted_one_covers() {
    let mut rig = Rig::new();
    rig.put("k", "kept");
    churn(&rig);
    rig.compact();
    let compacted = rig.segments();

    // The removals were never synced, so the old files are back.
    rig.stop(Stop::PowerLoss);
    assert!(rig.segments().len() > compacted.len());
    rig.start().unwrap();
    assert_eq!(rig.segments(), compacted);
    assert_eq!(rig.text("k").as_deref(), Some("kept"));
}

pub fn write_and_delete_many(rig: &Rig) {
    for number in 0..100 {
        rig.put(&format!("passing {number}"), "");
        rig.delete(&format!("passing {number}"));
    }
}

#[test]
fn a_tombstone_outlives_the_older_records_of_its_key() {
    let mut rig = Rig::new();
    // Nearly all of the first segment stays live, so it is not worth compacting for itself.
    rig.put("victim", "must stay deleted");
    rig.put("ballast", &"x".repeat(5000));
    rig.delete("victim");
    write_and_delete_many(&rig);
    for _ in 0..12 {
        rig.chore(Chore::Checkpoint);
        rig.chore(Chore::Compact);
        rig.stop(Stop::Kill);
        std::fs::remove_dir_all(rig.path("keys")).unwrap();
        rig.start().unwrap();
        assert_eq!(rig.text("victim"), None);
    }
    assert!(!log_mentions(&rig, "victim"));
}

#[test]
fn a_tombstone_is_kept_until_the_key_index_checkpoint() {
    let rig = Rig::new();
    rig.put("victim", "1");
    rig.chore(Chore::Checkpoint);
    rig.delete("victim");
    write_and_delete_many(&rig);
    rig.compact();
    assert!(log_mentions(&rig, "victim"));

    rig.chore(Chore::Checkpoint);
    rig.compact();
    assert!(!log_mentions(&rig, "victim"));
}

#[test]
fn a_view_left_behind_a_dropped_tombstone_is_rebuilt() {
    let mut rig = Rig::new();
    rig.put("victim", r#"{"type":"t","n":1}"#);
    assert_eq!(rig.rows(""), json!([{"key": null, "value": 1}]));
    rig.restart(Stop::Clean);
    rig.delete("victim");
    write_and_delete_many(&rig);
    rig.chore(Chore::Checkpoint);
    rig.compact();
    assert!(!log_mentions(&rig, "victim"));

    assert_eq!(rig.rows(""), json!([]));
}

#[test]
fn expiry_deletes_only_documents_that_are_unchanged() {
    let mut rig = Rig::new();
    put_expiring(&rig, "lapses", 10);
    put_expiring(&rig, "renewed", 10);
    rig.chore(Chore::Checkpoint);
    put_expiring(&rig, "renewed", 100);
    rig.wait(10);

    churn(&rig);
    rig.compact();
    assert_eq!(
        (rig.text("lapses"), rig.bucket().stats().items),
        (None, 3),
        "compaction is not expiry"
    );
    rig.chore(Chore::Expire);
    assert_eq!(
        (rig.bucket().stats().items, rig.bucket().stats().expirations),
        (2, 1)
    );
    assert_eq!(
        rig.rows("reduce=false"),
        json!([{"id": "renewed", "key": 1, "value": "t"}])
    );
}

#[test]
fn a_flush_cut_short_anywhere_leaves_everything_or_nothing() {
    for changes in 0..10 {
        let mut rig = Rig::new();
        rig.put("early", "1");
        churn(&rig);
        rig.chore(Chore::Checkpoint);
        rig.disk.controls.fail_after(changes, Fault::Death);
        let is_acknowledged = rig.bucket().flush().is_ok();
        rig.stop(Stop::Kill);
        let mut random = fastrand::Rng::with_seed(changes as u64);
        rig.disk.lose_power(|| random.bool());
        rig.start().unwrap();

        let items = rig.bucket().stats().items;
        assert!(
            items == 0 || (items == 2 && !is_acknowledged),
            "{items} items after {changes} changes"
        );
        assert_eq!(rig.text("early").is_some(), items == 2);
    }
}

#[test]
fn a_drop_cut_short_after_its_rename_is_finished_at_the_next_start() {
    let mut rig = Rig::new();
    rig.persist("k", "1").unwrap();
    rig.disk.controls.fail_after(1, Fault::Death);
    rig.store().drop_bucket("b").unwrap_err();
    rig.restart(Stop::Kill);

    assert_eq!(
        std::fs::read_dir(rig.store().folder().join("buckets"))
            .unwrap()
            .count(),
        0
    );
    rig.store().create_bucket(Settings::named("b")).unwrap();
    assert_eq!(rig.text("k"), None);
}

#[test]
fn a_drop_that_fails_at_any_step_leaves_the_bucket_working_or_gone() {
    for changes in 0..4 {
        let mut rig = Rig::new();
        rig.put("k", "1");
        rig.disk.controls.fail_after(changes, Fault::Error);
        let dropped = rig.store().drop_bucket("b");
        if rig.store().bucket("b").is_some() {
            assert!(dropped.is_err());
            rig.put("still works", "1");
            assert_eq!(rig.listed(), ["k", "still works"]);
            rig.store().drop_bucket("b").unwrap();
        }
        rig.disk.controls.heal();

        rig.store().create_bucket(Settings::named("b")).unwrap();
        rig.restart(Stop::Kill);
        assert_eq!(rig.text("k"), None);
        let folders = std::fs::read_dir(rig.store().folder().join("buckets"));
        assert_eq!(folders.unwrap().count(), 1);
    }
}

#[test]
fn running_out_of_descriptors_fails_only_the_writes_made_meanwhile() {
    let rig = Rig::new();
    rig.put("fills the segment", &"x".repeat(5000));
    let is_out = &rig.disk.controls.is_out_of_descriptors;
    is_out.store(true, SeqCst);
    let refusal = rig.persist("refused", "1").unwrap_err();
    assert!(refusal.to_string().contains("open files"), "{refusal}");
    assert_eq!(rig.failing_tasks(), ["appending to the log"]);

    is_out.store(false, SeqCst);
    rig.persist("accepted", "1").unwrap();
    assert_eq!(rig.listed(), ["accepted", "fills the segment"]);
    assert!(rig.failing_tasks().is_empty());
}

#[test]
fn a_lock_lapses_on_time_although_the_clock_is_set_back() {
    let rig = Rig::new();
    rig.put("k", "1");
    rig.write(Write::new("k", Action::Lock(5))).unwrap();
    rig.set_clock_back(3600);
    rig.wait(4);
    assert!(matches!(
        rig.write(Write::put("k", "2")),
        Err(Error::Locked)
    ));
    rig.wait(1);
    rig.put("k", "2");
}

#[test]
fn numbers_lost_with_the_power_are_not_used_again_even_if_the_clock_stands_still() {
    let mut rig = Rig::new();
    let lost = rig.put("k", "1").meta;
    rig.restart(Stop::PowerLoss);
    assert_eq!(rig.text("k"), None);

    let next = rig.put("k", "2").meta;
    assert!(next.seqno > lost.seqno && next.cas > lost.cas);
}

#[test]
fn a_hole_among_unsynced_pages_ends_the_log() {
    let mut rig = Rig::with(|options, _| options.segment_bytes = 1 << 20);
    rig.persist("synced", "1").unwrap();
    rig.put("torn", &"x".repeat(3000));
    rig.put("after the hole", "1");
    rig.stop(Stop::Kill);
    rewrite(&rig.segments()[0], |bytes| bytes[1024..1536].fill(0));
    rig.disk.lose_power(|| true);
    rig.start().unwrap();

    assert_eq!(
        ["synced", "torn", "after the hole"].map(|key| rig.text(key).is_some()),
        [true, false, false]
    );
}

#[test]
fn a_damaged_body_is_reported_never_served_and_can_be_overwritten() {
    let mut rig = Rig::new();
    rig.put("victim", "precious");
    rig.persist("neighbour", "1").unwrap();
    rig.stop(Stop::Kill);
    let record = damage(&rig, "victim", "precious");
    rig.start().unwrap();

    let error = rig.get("victim").unwrap_err();
    assert!(
        matches!(&error, Error::Damaged { file, offset, .. } if *file == rig.segments()[0] && *offset == record)
    );
    assert_eq!(rig.text("neighbour").as_deref(), Some("1"));
    rig.put("victim", "healed");
    assert_eq!(
        (rig.text("victim").as_deref(), rig.bucket().stats().items),
        (Some("healed"), 2)
    );
}

#[test]
fn a_damaged_key_stops_the_start_until_the_operator_gives_it_up() {
    let mut rig = Rig::new();
    rig.put("victim", "1");
    rig.put("neighbour", "1");
    churn(&rig);
    rig.stop(Stop::PowerLoss);
    let record = damage(&rig, "victim", "victim");

    let error = rig.start().unwrap_err();
    assert!(matches!(error, Error::Damaged { offset, .. } if offset == record));
    assert!(error.to_string().contains("--skip-damaged"));
    rig.options.skip_damaged = true;
    rig.start().unwrap();
    assert_eq!(
        (rig.text("victim"), rig.text("neighbour").as_deref()),
        (None, Some("1"))
    );
    let original = rig.segments()[0].with_added_extension("damaged");
    let permissions = std::fs::metadata(original).unwrap().permissions();
    let mode = std::os::unix::fs::PermissionsExt::mode(&permissions);
    assert_eq!(mode & 0o777, 0o600, "it is as private as the log");
}

#[test]
fn a_missing_segment_is_noticed_wherever_it_was() {
    for place in [0, 1, usize::MAX] {
        let mut rig = Rig::new();
        churn(&rig);
        rig.stop(Stop::Clean);
        rig.disk.lose_power(|| true);
        let segments = rig.segments();
        std::fs::remove_file(&segments[place.min(segments.len() - 1)]).unwrap();

        assert!(rig.start().unwrap_err().to_string().contains("missing"));
        rig.options.skip_damaged = true;
        rig.start().unwrap();
        assert!(rig.text("churn").is_some());
    }
}

#[test]
fn a_failed_append_leaves_no_trace() {
    let mut rig = Rig::new();
    rig.put("before", "1");
    rig.disk.controls.fail_after(0, Fault::Error);
    let batch = vec![
        Write::put("refused", "1"),
        Write::put("large", "x".repeat(3000)),
    ];
    assert!(
        rig.runtime
            .block_on(rig.bucket().write_batch(batch))
            .iter()
            .all(Result::is_err)
    );
    assert!(!log_mentions(&rig, "refused"));

    rig.put("after", "1");
    rig.restart(Stop::Kill);
    assert_eq!(
        ["before", "refused", "after"].map(|key| rig.text(key).is_some()),
        [true, false, true]
    );
}

#[test]
fn a_lock_is_not_reported_as_failed_with_the_write_after_it() {
    let rig = Rig::new();
    rig.put("k", "1");
    rig.disk.controls.fail_after(0, Fault::Error);
    let batch = vec![Write::new("k", Action::Lock(10)), Write::put("other", "1")];
    let results = rig.runtime.block_on(rig.bucket().write_batch(batch));
    assert!(matches!(results[..], [Ok(_), Err(_)]));
}

#[test]
fn rotation_syncs_the_sealed_segment_and_the_name_of_the_next() {
    let mut rig = Rig::new();
    rig.put("sealed", &"x".repeat(5000));
    rig.persist("in the next", "1").unwrap();
    rig.restart(Stop::PowerLoss);
    assert_eq!((rig.segments().len(), rig.bucket().stats().items), (2, 2));
}

#[test]
fn after_a_failed_sync_writes_are_refused_until_a_restart_rewrites_the_tail() {
    let mut rig = Rig::new();
    rig.put("acknowledged", &"x".repeat(2000));
    rig.disk.controls.fail_after(1, Fault::Error);
    assert!(matches!(
        rig.persist("unknown", "1"),
        Err(Error::SyncFailed(_))
    ));
    assert!(matches!(
        rig.write(Write::put("refused", "1")),
        Err(Error::SyncFailed(_))
    ));
    assert!(rig.text("acknowledged").is_some() && rig.bucket().stats().write_error.is_some());

    rig.restart(Stop::Clean);
    rig.persist("resumed", "1").unwrap();
    rig.restart(Stop::PowerLoss);
    assert_eq!(
        ["acknowledged", "refused", "resumed"].map(|key| rig.text(key).is_some()),
        [true, false, true]
    );
}

#[test]
fn a_nearly_full_disk_refuses_documents_but_not_deletes_or_reads() {
    let rig = Rig::new();
    rig.put("a", "1");
    rig.put("b", "1");
    rig.disk.controls.free_bytes.store(1 << 20, SeqCst);
    rig.wait(1);

    assert!(matches!(
        rig.write(Write::put("c", "1")),
        Err(Error::DiskFull)
    ));
    rig.delete("a");
    assert!(rig.text("b").is_some());
    rig.disk.controls.free_bytes.store(1 << 30, SeqCst);
    rig.put("c", "1");
}
