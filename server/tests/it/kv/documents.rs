//! Document commands, and their agreement with REST.

use std::time::SystemTime;

use serde_json::json;

use super::wire::*;
use crate::support::Server;

fn open() -> (Server, Wire) {
    let server = Server::with_bucket("b");
    let wire = Wire::open(&server, OUT_OF_ORDER);
    (server, wire)
}

#[test]
fn what_one_protocol_writes_the_other_reads() {
    let (server, mut wire) = open();
    let cas = wire.expect(OK, &set("k", "{ \"n\": 1.50 }")).cas;
    let read = server.get("/b/docs/k").expect(200);
    assert_eq!(read.text(), "{ \"n\": 1.50 }");
    assert_eq!(read.header("etag").unwrap(), format!("\"{cas}\""));

    let written = server.put("/b/docs/k", &json!([1])).json();
    let read = wire.get("k");
    assert_eq!((read.text().as_str(), read.is_json), ("[1]", true));
    assert_eq!(written["cas"], read.cas.to_string());
    wire.expect(EXISTS, &set("k", "2").cas(cas));
    wire.expect(OK, &request(DELETE, "k").cas(read.cas));
    server.get("/b/docs/k").expect(404);
}

#[test]
fn a_lock_holds_against_both_protocols() {
    let (server, mut wire) = open();
    wire.expect(OK, &set("k", "1"));
    let lock = wire.expect(OK, &request(GET_AND_LOCK, "k").extras(30_u32.to_be_bytes()));

    server.put("/b/docs/k", &json!(2)).expect(423);
    assert_eq!(server.get("/b/docs/k").header("etag"), None);
    assert_eq!(wire.get("k").cas, u64::MAX);
    wire.expect(LOCKED, &count(INCREMENT, "k", 1));
    wire.expect(LOCKED, &request(UNLOCK, "k").cas(lock.cas ^ 1));
    // Without extended errors a client knows no status for locks.
    Wire::open(&server, &[]).expect(EXISTS, &set("k", "2"));

    wire.expect(OK, &request(UNLOCK, "k").cas(lock.cas));
    server.put("/b/docs/k", &json!(2)).expect(200);
}

#[test]
fn edits_keep_flags_and_expiry_and_survive_a_kill() {
    let (server, mut wire) = open();
    let expiry = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as u32 + 9000;
    let extras = [7_u32.to_be_bytes(), expiry.to_be_bytes()].concat();
    wire.expect(OK, &set("k", "4").extras(extras.clone()));
    wire.expect(OK, &request(APPEND, "k").value("1"));
    assert_eq!(
        number(&wire.expect(OK, &count(INCREMENT, "k", 1)).value),
        42
    );

    let server = server.kill_and_restart();
    let mut wire = Wire::open(&server, IN_ORDER);
    let meta = wire.expect(OK, &request(GET_META, "k").extras([2])).extras;
    assert_eq!(
        meta,
        [&[0; 4][..], &extras, &3_u64.to_be_bytes(), &[1]].concat()
    );
    assert_eq!(wire.get("k").text(), "42");

    // An expiry of more than 30 days is a Unix time, and 30 days and a second is long past.
    wire.expect(OK, &set("k", "1").extras([0, 0, 0, 0, 0, 0x27, 0x8d, 0x01]));
    wire.expect(NOT_FOUND, &request(GET, "k"));
}

#[test]
fn counters_wrap_upwards_and_stop_at_zero() {
    let (_server, mut wire) = open();
    wire.expect(OK, &set("n", u64::MAX.to_string()));
    assert_eq!(number(&wire.expect(OK, &count(INCREMENT, "n", 3)).value), 2);
    assert_eq!(number(&wire.expect(OK, &count(DECREMENT, "n", 9)).value), 0);
    for text in ["", "-1", "1.0", "18446744073709551616"] {
        wire.expect(OK, &set("n", text));
        wire.expect(NOT_A_COUNTER, &count(INCREMENT, "n", 1));
    }
}

#[test]
fn the_largest_document_fits_and_a_larger_one_keeps_the_connection() {
    let (_server, mut wire) = open();
    let largest = vec![b'x'; 20 << 20];
    wire.expect(OK, &set("k", &largest));
    wire.expect(TOO_LARGE, &request(APPEND, "k").value("x"));
    wire.expect(TOO_LARGE, &set("k", vec![0; (20 << 20) + 1]));
    wire.expect(TOO_LARGE, &set("k", vec![0; 21 << 20]));
    wire.expect(INVALID, &set([b'k'; 251], "1"));
    wire.expect(INVALID, &request(GET, ""));
    assert!(wire.get("k").value == largest);
}

#[test]
fn paths_are_answered_one_by_one_and_changed_all_or_none() {
    let (_server, mut wire) = open();
    // The second is too large to be skimmed on the spot.
    for padding in [0, 100_000] {
        let text = format!(r#"{{"n": 1, "pad":"{}"}}"#, "x".repeat(padding));
        wire.expect(OK, &set("k", &text));
        let specs = [
            lookup_spec(GET_PATH, 4, "$document.flags"),
            lookup_spec(GET_PATH, 0, "no"),
            lookup_spec(0, 0, ""),
        ];
        let found = wire.expect(
            SOME_PATH_FAILED,
            &request(LOOKUP, "k").value(specs.concat()),
        );
        let length = (text.len() as u32).to_be_bytes();
        assert_eq!(
            found.value,
            [
                b"\0\0\0\0\0\x010\0\xc0\0\0\0\0\0\0",
                &length[..],
                text.as_bytes()
            ]
            .concat()
        );

        let specs = [
            mutation_spec(COUNTER, "n", "41"),
            mutation_spec(REMOVE, "no", ""),
        ];
        assert_eq!(
            wire.expect(
                SOME_PATH_FAILED,
                &request(MUTATE, "k").value(specs.concat())
            )
            .value,
            [1, 0, 0xc0]
        );
        assert_eq!(
            wire.expect(OK, &request(MUTATE, "k").value(&specs[0]))
                .value,
            b"\0\0\0\0\0\0\x0242"
        );
        assert_eq!(wire.get("k").text(), text.replace('1', "42"));
    }
    wire.expect(
        BAD_COMBINATION,
        &request(LOOKUP, "k").value(lookup_spec(GET_PATH, 0, "n").repeat(17)),
    );
}

#[test]
fn what_is_absent_fails_at_once_with_a_reason() {
    let (_server, mut wire) = open();
    let refusal = wire.expect(NOT_SUPPORTED, &set("k", "1").framing(*b"\x43app"));
    assert!(refusal.is_json && refusal.text().contains("framing extra 4"));
    wire.expect(BAD_DURABILITY_LEVEL, &set("k", "1").framing([0x11, 4]));
    let open_change_stream = 0x50;
    wire.expect(UNKNOWN_COMMAND, &request(open_change_stream, "name"));
    let server_push = [0, 0x0c];
    let granted = wire.expect(OK, &request(HELLO, "").value(server_push));
    assert_eq!(granted.value, b"");
    wire.expect(NOT_FOUND, &request(GET, "k"));
}

#[test]
fn a_durable_write_is_synced_before_it_is_acknowledged() {
    let (_server, mut wire) = open();
    for level in [2, 3] {
        let token = wire
            .expect(OK, &set("k", "1").framing([0x13, level, 0x23, 0x28]))
            .extras;
        let observed = wire
            .expect(OK, &request(OBSERVE_SEQNO, "").value(&token[..8]))
            .value;
        assert_eq!(observed[3..11], token[..8]);
        assert!(number(&observed[11..19]) >= number(&token[8..]));
    }
}

#[test]
fn a_blocked_key_is_refused_while_its_neighbours_are_served() {
    let (server, mut wire) = open();
    wire.expect(OK, &set("calm", "1"));
    server
        .request("PUT", "/b/_blocked/hot", &[], "")
        .expect(200);
    for refused in [
        request(GET, "hot"),
        set("hot", "1"),
        count(INCREMENT, "hot", 1),
    ] {
        assert!(wire.expect(TRY_AGAIN, &refused).text().contains("blocked"));
        wire.get("calm");
    }
}

#[test]
fn the_cluster_map_gives_the_advertised_address() {
    let flags = [
        "--advertise-host",
        "db.example",
        "--advertise-kv-port",
        "1",
        "--advertise-http-port",
        "2",
    ];
    let server = Server::start_with(&flags);
    server.create_bucket("b");
    let config = Wire::open(&server, IN_ORDER).expect(OK, &request(CLUSTER_CONFIG, ""));
    let config: serde_json::Value = serde_json::from_slice(&config.value).unwrap();
    let services = json!({"kv": 1, "mgmt": 2, "capi": 2, "n1ql": 2});
    assert_eq!(
        config["nodesExt"],
        json!([{"thisNode": true, "hostname": "db.example", "services": services}])
    );
    assert_eq!(
        config["vBucketServerMap"]["serverList"],
        json!(["db.example:1"])
    );
    assert_eq!(config["name"], "b");
}

#[test]
fn dropping_a_bucket_closes_its_idle_connections() {
    let (server, mut wire) = open();
    server.delete("/pools/default/buckets/b").expect(200);
    assert!(wire.receive().is_none());
}
