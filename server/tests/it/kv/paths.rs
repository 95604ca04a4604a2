//! The forms of the sub-document commands that only some SDKs send.

use std::time::SystemTime;

use super::wire::*;
use crate::support::{Server, eventually};

const CANNOT_INSERT: u16 = 0xc5;

/// `more` is the path flags, and any extras after them.
fn single(opcode: u8, path: &str, value: &str, more: &[u8]) -> Request {
    let extras = [&[0, path.len() as u8], more].concat();
    request(opcode, "k")
        .extras(extras)
        .value(format!("{path}{value}"))
}

fn attribute(wire: &mut Wire, name: &str) -> String {
    let lookup = single(GET_PATH, &format!("$document.{name}"), "", &[4]);
    wire.expect(OK, &lookup).text()
}

#[test]
fn a_command_with_one_path_answers_with_its_bare_status_and_value() {
    let server = Server::with_bucket("b");
    let mut wire = Wire::open(&server, IN_ORDER);
    wire.expect(NOT_FOUND, &single(GET_PATH, "n", "", &[0]));
    wire.expect(NOT_FOUND, &single(PUSH, "tags", "1", &[1]));
    let expiry = u32::MAX.to_be_bytes();
    let create = single(PUSH, "tags", "1,2", &[&[1], &expiry[..], &[1]].concat());
    let stale = wire.expect(OK, &create).cas;
    assert_eq!(attribute(&mut wire, "exptime"), u32::MAX.to_string());

    assert_eq!(
        wire.expect(OK, &single(COUNTER, "n", "5", &[0])).text(),
        "5"
    );
    wire.expect(EXISTS, &single(SET_MEMBER, "n", "0", &[0]).cas(stale));
    wire.expect(PATH_NOT_FOUND, &single(REMOVE, "absent", "", &[0]));
    wire.expect(CANNOT_INSERT, &single(REPLACE, "", "1", &[0]));
    wire.expect(CANNOT_INSERT, &single(REMOVE, "", "", &[0]));
    let whole = wire.get("k");
    assert_eq!(whole.text(), r#"{"tags":[1,2],"n":5}"#);

    for (opcode, path, status, value) in [
        (GET_PATH, "tags.[1]", OK, "2"),
        (COUNT, "tags", OK, "2"),
        (PATH_EXISTS, "n", OK, ""),
        (PATH_EXISTS, "absent", PATH_NOT_FOUND, ""),
    ] {
        let reply = wire.expect(status, &single(opcode, path, "", &[0]));
        assert_eq!((&*reply.text(), reply.cas), (value, whole.cas));
    }
    for opcode in [GET_PATH, REMOVE] {
        wire.expect(INVALID, &single(opcode, "n", "", &[]));
        wire.expect(INVALID, &single(opcode, "tags", "", &[0]).value("ta"));
    }
    wire.expect(INVALID, &single(GET_PATH, "n", "1", &[0]));
}

#[test]
fn a_mutation_may_set_the_document_s_flags() {
    let server = Server::with_bucket("b");
    let mut wire = Wire::open(&server, IN_ORDER);
    let mutation = request(MUTATE, "k").value(mutation_spec(SET_MEMBER, "n", "1"));
    for (extras, flags) in [
        (&[0, 0, 0, 0, 2, 0, 0, 0, 1][..], [2, 0, 0, 0]),
        (&[0, 0, 0, 0, 0, 0, 0, 7], [0, 0, 0, 7]),
        (&[0, 0, 0, 0, 1], [0, 0, 0, 7]),
    ] {
        wire.expect(OK, &mutation.clone().extras(extras));
        assert_eq!(wire.get("k").extras, flags);
    }
    wire.expect(NOT_SUPPORTED, &mutation.extras([0; 7]));
}

#[test]
fn a_look_up_may_name_a_replica_and_ask_when_the_document_was_written() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let server = Server::with_bucket("b");
    let mut wire = Wire::open(&server, IN_ORDER);
    wire.expect(OK, &set("k", "1"));
    let first = now();
    eventually("a second has passed", || now() > first);
    let before = now();
    wire.expect(OK, &set("k", r#"{"n":1}"#));
    let modified = attribute(&mut wire, "last_modified");
    let modified: String = serde_json::from_str(&modified).unwrap();
    assert!((before..=now()).contains(&modified.parse().unwrap()));

    let of_replica = request(LOOKUP, "k")
        .extras([0x20])
        .value(lookup_spec(GET_PATH, 0, "n"));
    assert_eq!(wire.expect(OK, &of_replica).value, b"\0\0\0\0\0\x011");
}
