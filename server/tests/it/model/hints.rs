//! The files that shorten a start after a crash, which must never change what it finds.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use taproom_store::Chore;
use taproom_store::fs::FileSystem;

use super::rig::{Rig, Stop};
use crate::support::rewrite;

const KEYS: usize = 600;

fn body(kind: &str, number: usize) -> String {
    let padding = "x".repeat(100 + number % 50);
    format!(
        r#"{{"type":"{kind}","kind":"k{}","padding":"{padding}"}}"#,
        number % 2
    )
}

/// Overwrites a third of the keys from `first` on, and deletes a tenth.
fn change_some(rig: &Rig, first: usize, kind: &str) {
    for number in (first..KEYS).step_by(3) {
        rig.put(&format!("key{number}"), &body(kind, number + first));
    }
    for number in (first..KEYS).step_by(30) {
        rig.delete(&format!("key{number}"));
    }
}

/// A log of many segments, with dead records and tombstones in those that have a digest.
fn hinted_rig() -> Rig {
    let rig = Rig::new();
    for number in 0..KEYS {
        rig.put(&format!("key{number}"), &body("first", number));
    }
    change_some(&rig, 0, "second");
    rig.chore(Chore::WriteHints);
    assert!(hints(&rig).len() > 20);
    rig
}

fn hints(rig: &Rig) -> Vec<PathBuf> {
    let entries = fs::read_dir(rig.path("keys/hints")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// The count of each type, and the size of the live records.
fn counts(rig: &Rig) -> (BTreeMap<String, u64>, u64) {
    let stats = rig.bucket().stats();
    let types = stats.types.into_iter().map(|(name, it)| (name, it.items));
    (types.collect(), stats.data_bytes)
}

/// All that a start has to find again.
fn findings(rig: &Rig) -> impl PartialEq + std::fmt::Debug + use<> {
    let texts: Vec<_> = (0..KEYS).map(|n| rig.text(&format!("key{n}"))).collect();
    (counts(rig), rig.listed(), texts)
}

#[test]
fn a_start_after_a_crash_does_not_read_a_segment_that_has_a_digest() {
    let mut rig = hinted_rig();
    rig.chore(Chore::Checkpoint);
    let before = counts(&rig);
    rig.stop(Stop::Kill);
    let has_digest = |segment: &PathBuf| {
        (hints(&rig).iter()).any(|hint| hint.file_stem() == segment.file_stem())
    };
    let segment = rig.segments().into_iter().find(has_digest).unwrap();
    rewrite(&segment, |bytes| bytes[200..1000].fill(0));

    rig.start().unwrap();
    assert_eq!(counts(&rig), before);

    rig.stop(Stop::Kill);
    fs::remove_dir_all(rig.path("keys/hints")).unwrap();
    assert!(rig.start().is_err());
}

#[test]
fn writes_and_compactions_since_the_hints_are_found() {
    let mut rig = hinted_rig();
    change_some(&rig, 1, "third");
    rig.chore(Chore::Checkpoint);
    rig.compact();
    change_some(&rig, 0, "fourth");
    let before = findings(&rig);

    rig.restart(Stop::Kill);
    assert_eq!(findings(&rig), before);

    rig.chore(Chore::WriteHints);
    assert!(hints(&rig).len() <= rig.segments().len());
    rig.restart(Stop::Kill);
    assert_eq!(findings(&rig), before);
}

#[test]
fn damaged_hints_are_passed_over() {
    let mut rig = hinted_rig();
    let before = findings(&rig);
    rig.stop(Stop::Kill);
    for hint in hints(&rig) {
        rewrite(&hint, |bytes| bytes[30] ^= 1);
    }

    rig.start().unwrap();

    assert_eq!(findings(&rig), before);
}

#[test]
fn digests_for_another_type_field_are_not_believed() {
    let mut rig = hinted_rig();
    let change = |it: &mut taproom_store::Settings| it.type_field = "kind".into();
    rig.bucket().update_settings(change).unwrap();
    let before = findings(&rig);

    rig.restart(Stop::Kill);

    assert_eq!(findings(&rig), before);
    assert!(counts(&rig).0.contains_key("k1"));
}

#[test]
fn an_older_log_beside_newer_hints_is_served_as_it_was() {
    let mut rig = hinted_rig();
    let before = findings(&rig);
    let read = |path| (fs::read(&path).unwrap(), path);
    let older: Vec<_> = rig.segments().into_iter().map(read).collect();
    change_some(&rig, 1, "third");
    rig.chore(Chore::WriteHints);
    rig.stop(Stop::Kill);
    for segment in rig.segments() {
        rig.disk.remove(&segment).unwrap();
    }
    for (bytes, path) in older {
        rig.disk.create(&path).unwrap().write_at(&bytes, 0).unwrap();
    }

    rig.start().unwrap();
    assert_eq!(findings(&rig), before);

    // The next write takes the log beyond the position of those hints.
    rig.put("later", "1");
    let before = findings(&rig);
    rig.restart(Stop::Kill);
    assert_eq!(findings(&rig), before);
}

#[test]
fn another_bucket_s_hints_are_not_believed() {
    let (other, mut rig) = (hinted_rig(), Rig::new());
    rig.wait(1);
    for number in 0..2 * KEYS {
        rig.put(&format!("key{number}"), &body("other", number));
    }
    let before = findings(&rig);
    rig.stop(Stop::Kill);
    fs::rename(other.path("keys/hints"), rig.path("keys/hints")).unwrap();

    rig.start().unwrap();

    assert_eq!(findings(&rig), before);
}

#[test]
fn the_digests_go_after_a_flush() {
    let mut rig = hinted_rig();

    rig.bucket().flush().unwrap();
    rig.chore(Chore::WriteHints);

    assert_eq!(hints(&rig), [rig.path("keys/hints/live")]);
    rig.restart(Stop::Kill);
    assert_eq!(rig.bucket().stats().items, 0);
}
