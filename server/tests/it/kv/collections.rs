//! Keys that carry a collection's id, and the commands that tell the ids.

use serde_json::json;

use super::wire::*;
use crate::support::Server;

const GET_WITH_KEY: u8 = 0x0c;
const MANIFEST: u8 = 0xba;
const COLLECTION_ID: u8 = 0xbb;
const SCOPE_ID: u8 = 0xbc;
const UNKNOWN_SCOPE: u16 = 0x8c;
/// Extended errors, JSON and collections.
const COLLECTIONS: &[u8] = &[0, 0x07, 0, 0x0b, 0, 0x12];

fn key(id: u32, name: &str) -> Vec<u8> {
    let mut buffer = unsigned_varint::encode::u32_buffer();
    [
        unsigned_varint::encode::u32(id, &mut buffer),
        name.as_bytes(),
    ]
    .concat()
}

#[test]
fn equal_keys_share_no_document_lock_or_block() {
    let server = Server::with_bucket("b");
    let [first, second] = ["s.first", "s.second"].map(|name| server.create_collection("b", name));
    let mut wire = Wire::open(&server, COLLECTIONS);
    for id in [0, first, second] {
        wire.expect(OK, &set(key(id, "k"), id.to_string()));
    }
    wire.expect(OK, &request(GET_AND_LOCK, key(first, "k")).extras([0; 4]));
    wire.expect(LOCKED, &set(key(first, "k"), "1"));
    wire.expect(OK, &set(key(second, "k"), "2"));
    (server.put("/b/_blocked/k?collection=s.second", &json!({}))).expect(200);
    wire.expect(TRY_AGAIN, &request(GET, key(second, "k")));

    let found = wire.expect(OK, &request(GET_WITH_KEY, key(first, "k")));
    assert_eq!(
        (found.text(), found.key),
        (first.to_string(), key(first, "k"))
    );
    assert_eq!(Wire::open(&server, IN_ORDER).get("k").text(), "0");
}

#[test]
fn a_key_needs_a_well_formed_id_and_a_name_that_fits() {
    let server = Server::with_bucket("b");
    let id = server.create_collection("b", "s.c");
    let mut wire = Wire::open(&server, COLLECTIONS);
    let wraps_to_8 = [0x88, 0x80, 0x80, 0x80, 0x10, b'k'];
    for bad in [
        &b""[..],
        b"\x88",
        b"\x88\x00k",
        b"\x07k",
        b"\x08",
        &wraps_to_8,
    ] {
        wire.expect(INVALID, &set(bad, "1"));
    }
    wire.expect(OK, &set(key(id, &"k".repeat(246)), "1"));
    wire.expect(INVALID, &set(key(id, &"k".repeat(247)), "1"));
    wire.expect(OK, &set(key(0, &"k".repeat(250)), "1"));
    for command in [set(key(555, "k"), "1"), request(GET, key(555, "k"))] {
        let refusal = wire.expect(UNKNOWN_COLLECTION, &command);
        assert_eq!(refusal.json(), json!({"manifest_uid": "2"}));
    }
    assert_eq!(server.get("/b/_stats").json()["items"], 2);
}

#[test]
fn ids_are_found_by_name_and_never_used_again() {
    let server = Server::with_bucket("b");
    let old = server.create_collection("b", "s.c");
    server.drop_collection("b", "s.c");
    let server = server.kill_and_restart();
    let new = server.create_collection("b", "s.c");
    let mut wire = Wire::open(&server, COLLECTIONS);
    let mut find =
        |status, opcode, path: &str| wire.expect(status, &request(opcode, "").value(path));

    let extras = find(OK, COLLECTION_ID, "s.c").extras;
    assert_eq!(
        (number(&extras[..8]), number(&extras[8..])),
        (4, new.into())
    );
    assert_eq!((old, new), (8, 9));
    assert_eq!(number(&find(OK, COLLECTION_ID, ".").extras[8..]), 0);
    assert_eq!(number(&find(OK, SCOPE_ID, "s").extras[8..]), 8);
    find(UNKNOWN_COLLECTION, COLLECTION_ID, "s.other");
    find(UNKNOWN_SCOPE, COLLECTION_ID, "other.c");
    find(INVALID, COLLECTION_ID, "s.c.d");

    let lifted = json!({"maxTTL": -1});
    (server.patch("/pools/default/buckets/b/scopes/s/collections/c", &lifted)).expect(200);
    let scopes = find(OK, MANIFEST, "").json()["scopes"].take();
    assert_eq!(
        scopes[0]["collections"],
        json!([{"name": "_default", "uid": "0"}])
    );
    assert_eq!(
        scopes[1]["collections"],
        json!([{"name": "c", "uid": "9", "maxTTL": 0}])
    );
}

#[test]
fn a_user_learns_nothing_of_a_collection_without_a_right_in_it() {
    let server = Server::with_bucket("b");
    let [read, written, hidden] =
        ["s.read", "s.written", "s.hidden"].map(|name| server.create_collection("b", name));
    let roles = ["data_reader[b:s:read]", "data_writer[b:s:written]"];
    (server.put("/_users/app", &json!({"password": "p", "roles": roles}))).expect(200);
    let mut wire = Wire::open_as(&server, COLLECTIONS, "app", "p");

    wire.expect(NOT_FOUND, &request(GET, key(read, "k")));
    wire.expect(NO_ACCESS, &set(key(read, "k"), "1"));
    wire.expect(OK, &set(key(written, "k"), "1".repeat(100_000)));
    wire.expect(NO_ACCESS, &request(GET, key(written, "k")));
    wire.expect(
        NO_ACCESS,
        &request(GET_AND_LOCK, key(written, "k")).extras([0; 4]),
    );
    for id in [0, hidden] {
        wire.expect(UNKNOWN_COLLECTION, &request(GET, key(id, "k")));
        wire.expect(UNKNOWN_COLLECTION, &set(key(id, "k"), "1".repeat(100_000)));
    }
    wire.expect(
        UNKNOWN_COLLECTION,
        &request(COLLECTION_ID, "").value("s.hidden"),
    );
    assert!(
        !wire
            .expect(OK, &request(MANIFEST, ""))
            .text()
            .contains("hidden")
    );
}
