//! Extended attributes, macros and tombstones: what the SDKs build transactions from.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::wire::*;
use crate::support::Server;

const ATTRIBUTE_TO_BODY: u8 = 0xd3;
/// Path flags. The first also creates parents.
const ATTRIBUTE: u8 = 0x05;
const MACRO: u8 = 0x15;
const BINARY: u8 = 0x25;
/// Document flags.
const ACCESS_DELETED: u8 = 0x04;
const INSERT_AS_DELETED: u8 = 0x0e;
const REVIVE: u8 = 0x14;

const BAD_ATTRIBUTE: u16 = 0x87;
const ON_TOMBSTONE: u16 = 0xcd;
const BAD_PATH_FLAGS: u16 = 0xce;
const UNKNOWN_MACRO: u16 = 0xd0;
const UNKNOWN_VIRTUAL: u16 = 0xd1;
const VIRTUAL_IS_FIXED: u16 = 0xd2;
const PATH_FAILED_ON_TOMBSTONE: u16 = 0xd3;
const BODY_CAME_FIRST: u16 = 0xd4;
const NOT_DELETED: u16 = 0xd6;
const TOMBSTONE_HAS_NO_BODY: u16 = 0xd7;

fn spec(operation: u8, flags: u8, path: &str, value: &str) -> Vec<u8> {
    let mut spec = mutation_spec(operation, path, value);
    spec[1] = flags;
    spec
}

fn mutate(document_flags: u8, specs: &[Vec<u8>]) -> Request {
    (request(MUTATE, "k").extras([document_flags])).value(specs.concat())
}

/// The attribute at `path`, or null. `status` is that of the reply.
#[track_caller]
fn attribute(wire: &mut Wire, status: u16, path: &str) -> Value {
    let lookup = request(LOOKUP, "k").extras([ACCESS_DELETED]);
    let reply = wire.expect(status, &lookup.value(lookup_spec(GET_PATH, 4, path)));
    serde_json::from_slice(&reply.value[6..]).unwrap_or_default()
}

fn open() -> (Server, Wire) {
    let server = Server::with_bucket("b");
    let wire = Wire::open(&server, IN_ORDER);
    (server, wire)
}

#[test]
fn a_staged_insert_is_hidden_outlasts_a_kill_and_can_be_revived() {
    let (server, mut wire) = open();
    let stage = [spec(SET_MEMBER, ATTRIBUTE, "txn.staged", r#"{"n": 1}"#)];
    let cas = wire
        .expect(ON_TOMBSTONE, &mutate(INSERT_AS_DELETED, &stage))
        .cas;
    wire.expect(EXISTS, &mutate(INSERT_AS_DELETED, &stage));
    wire.expect(
        TOMBSTONE_HAS_NO_BODY,
        &mutate(ACCESS_DELETED, &[spec(SET_MEMBER, 0, "n", "1")]),
    );

    let server = server.kill_and_restart();
    let mut wire = Wire::open(&server, IN_ORDER);
    wire.expect(NOT_FOUND, &request(GET, "k"));
    assert_eq!(server.get("/b/_all_docs").json()["rows"], json!([]));
    assert_eq!(
        attribute(&mut wire, ON_TOMBSTONE, "txn.staged"),
        json!({"n": 1})
    );

    let commit = [
        spec(ATTRIBUTE_TO_BODY, ATTRIBUTE, "txn.staged", ""),
        spec(REMOVE, ATTRIBUTE, "txn", ""),
    ];
    wire.expect(EXISTS, &mutate(REVIVE, &commit).cas(cas + 1));
    wire.expect(OK, &mutate(REVIVE, &commit).cas(cas));
    assert_eq!(wire.get("k").text(), r#"{"n": 1}"#);
    assert_eq!(attribute(&mut wire, OK, "$XTOC"), json!([]));
    wire.expect(NOT_DELETED, &mutate(REVIVE, &stage));
}

#[test]
fn macros_are_filled_in_wherever_later_specs_move_them() {
    let (_server, mut wire) = open();
    // Large enough to be edited outside the writer, before its CAS is known.
    for padding in [0, 100_000] {
        let before = wire.expect(OK, &set("k", "1".repeat(1 + padding))).cas;
        let written = wire.expect(
            OK,
            &mutate(
                0,
                &[
                    spec(SET_MEMBER, ATTRIBUTE, "first", "1"),
                    spec(SET_MEMBER, MACRO, "m.crc", r#""${Mutation.value_crc32c}""#),
                    spec(SET_MEMBER, MACRO, "m.cas", r#""${Mutation.CAS}""#),
                    spec(SET_MEMBER, MACRO, "m.seqno", r#""${Mutation.seqno}""#),
                    spec(SET_MEMBER, MACRO, "m.was", r#""${$document.CAS}""#),
                    spec(REMOVE, ATTRIBUTE, "first", ""),
                    spec(SET, 0, "", "123456789"),
                ],
            ),
        );
        let hex = |number: u64| format!("{number:#018x}");
        let expected = json!({
            "crc": "0xe3069283",
            "cas": hex(written.cas.swap_bytes()),
            "seqno": hex(number(&written.extras[8..])),
            "was": hex(before),
        });
        assert_eq!(attribute(&mut wire, OK, "m"), expected);
    }
}

#[test]
fn a_deletion_in_the_same_command_keeps_only_system_attributes() {
    let (_server, mut wire) = open();
    wire.expect(OK, &set("k", "1"));
    let specs = [
        spec(SET_MEMBER, ATTRIBUTE, "user", "1"),
        spec(SET_MEMBER, MACRO, "_sync", r#""${Mutation.CAS}""#),
        spec(DELETE, 0, "", ""),
    ];
    let cas = wire.expect(OK, &mutate(0, &specs)).cas;
    assert_eq!(
        attribute(&mut wire, ON_TOMBSTONE, "$XTOC"),
        json!(["_sync"])
    );
    let stamp = attribute(&mut wire, ON_TOMBSTONE, "_sync");
    assert_eq!(stamp, format!("{:#018x}", cas.swap_bytes()));
    assert_eq!(
        attribute(&mut wire, PATH_FAILED_ON_TOMBSTONE, "user"),
        Value::Null
    );
}

#[test]
fn binary_attributes_come_back_as_they_were_sent() {
    let (_server, mut wire) = open();
    wire.expect(OK, &set("k", "1"));
    wire.expect(OK, &mutate(0, &[spec(SET_MEMBER, BINARY, "raw", "\0{é")]));
    let lookup = request(LOOKUP, "k").value(lookup_spec(GET_PATH, 0x24, "raw"));
    assert_eq!(&wire.expect(OK, &lookup).value[6..], "\0{é".as_bytes());
    assert_eq!(
        attribute(&mut wire, OK, "raw"),
        "cb-content-base64-encoded:AHvDqQ=="
    );
}

#[test]
fn a_refused_command_has_couchbase_s_status_and_changes_nothing() {
    let (_server, mut wire) = open();
    let cas = wire.expect(OK, &set("k", "{}")).cas;
    let good = spec(SET_MEMBER, ATTRIBUTE, "good", "1");
    let too_large = format!("\"{}\"", "x".repeat(1 << 20));
    for (status, flags, path, value) in [
        (BAD_ATTRIBUTE, ATTRIBUTE, "sixteen_letters_", "1"),
        (BAD_ATTRIBUTE, ATTRIBUTE, "#x", "1"),
        (BAD_ATTRIBUTE, ATTRIBUTE, "", "1"),
        (TOO_LARGE, ATTRIBUTE, "_system", &too_large),
        (BAD_PATH_FLAGS, 0x10, "x", r#""${Mutation.CAS}""#),
        (UNKNOWN_MACRO, MACRO, "x", r#""${Mutation.other}""#),
        (UNKNOWN_VIRTUAL, ATTRIBUTE, "$other", "1"),
        (VIRTUAL_IS_FIXED, ATTRIBUTE, "$document.CAS", "1"),
        (SOME_PATH_FAILED, ATTRIBUTE, "x", "{"),
    ] {
        let specs = [good.clone(), spec(SET_MEMBER, flags, path, value)];
        wire.expect(status, &mutate(0, &specs));
    }
    wire.expect(
        BODY_CAME_FIRST,
        &mutate(0, &[spec(SET_MEMBER, 0, "x", "1"), good]),
    );
    assert_eq!(wire.get("k").cas, cas);
}

/// Stores `attempts` as the SDKs do, and gives the CAS.
fn record_attempts(wire: &mut Wire, key: &str, attempts: &Value) -> u64 {
    let specs = [
        spec(SET_MEMBER, ATTRIBUTE, "before", "1"),
        spec(SET_MEMBER, ATTRIBUTE, "attempts", &attempts.to_string()),
        spec(SET_MEMBER, ATTRIBUTE, "after", "2"),
        spec(SET, 0, "", "\0"),
    ];
    let upsert = request(MUTATE, key).extras([0x01]).value(specs.concat());
    wire.expect(OK, &upsert).cas
}

/// The attribute, and the CAS.
fn look_up(wire: &mut Wire, key: &str, path: &str) -> (Value, u64) {
    let lookup = request(LOOKUP, key).value(lookup_spec(GET_PATH, 4, path));
    let reply = wire.expect(OK, &lookup);
    (
        serde_json::from_slice(&reply.value[6..]).unwrap(),
        reply.cas,
    )
}

fn attempt(state: &str, age: Duration, timeout_ms: u64) -> Value {
    let began = SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap()
        .saturating_sub(age);
    let began = u64::try_from(began.as_nanos()).unwrap().swap_bytes();
    json!({"st": state, "tst": format!("{began:#018x}"), "exp": timeout_ms})
}

#[test]
fn a_look_up_removes_only_the_attempts_that_timed_out_undecided() {
    const RECORD: &str = "_txn:atr-98-#1bc7";
    let (server, mut wire) = open();
    let hour = Duration::from_hours(1);
    let abandoned = attempt("PENDING", hour, 15_000);
    let with = |name: &str, value: Value| {
        let mut changed = abandoned.clone();
        changed[name] = value;
        changed
    };
    let kept = json!({
        "committed": attempt("COMMITTED", hour, 15_000),
        "rolling back": attempt("ABORTED", hour, 15_000),
        "patient": attempt("PENDING", hour, 7_200_000),
        "endless": attempt("PENDING", hour, u64::MAX),
        "of a newer SDK": with("fc", json!({"CL_E": []})),
        "no start": with("tst", json!("soon")),
        "no timeout": with("exp", json!(-1)),
        "no \"object\"": 7,
    });
    let mut all = kept.clone();
    for id in ["a", "m", "z"] {
        all[id] = abandoned.clone();
    }

    let cas = record_attempts(&mut wire, "not a record", &all);
    assert_eq!(
        look_up(&mut wire, "not a record", "attempts"),
        (all.clone(), cas)
    );

    // The second is too large to be answered at once.
    for padding in [0, 30_000] {
        all["a"]["padding"] = "x".repeat(padding).into();
        let cas = record_attempts(&mut wire, RECORD, &all);
        let (attempts, new_cas) = look_up(&mut wire, RECORD, "attempts");
        assert_eq!(attempts, kept);
        assert!(new_cas > cas);
        assert_eq!(look_up(&mut wire, RECORD, "before"), (json!(1), new_cas));
        assert_eq!(look_up(&mut wire, RECORD, "after"), (json!(2), new_cas));
        assert_eq!(wire.get(RECORD).text(), "\0");
    }

    // After a restart, and with nothing to keep. A client that was only slow cannot commit.
    record_attempts(&mut wire, RECORD, &json!({"a": abandoned}));
    let server = server.kill_and_restart();
    let mut wire = Wire::open(&server, IN_ORDER);
    assert_eq!(look_up(&mut wire, RECORD, "attempts").0, json!({}));
    let commit = spec(SET_MEMBER, 0x04, "attempts.a.st", r#""COMMITTED""#);
    wire.expect(SOME_PATH_FAILED, &request(MUTATE, RECORD).value(commit));
}
