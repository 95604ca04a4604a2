//! Range scans, one vBucket at a time.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use taproom_store::vbucket_of;

use super::wire::*;
use crate::support::Server;

const CREATE: u8 = 0xda;
const CONTINUE: u8 = 0xdb;
const CANCEL: u8 = 0xdc;
const MORE: u16 = 0xa6;
const DONE: u16 = 0xa7;
const OTHER_VBUCKET_UUID: u16 = 0xa8;
const VBUCKETS: u16 = 64;

fn create(vbucket: u16, scan: &Value) -> Request {
    Request {
        vbucket,
        ..request(CREATE, "").value(scan.to_string())
    }
}

fn keys_between(start: &str, end: &str) -> Value {
    let [start, end] = [start, end].map(|key| BASE64_STANDARD.encode(key));
    json!({"key_only": true, "range": {"start": start, "excl_end": end}})
}

fn proceed(id: &[u8], items: u32) -> Request {
    request(CONTINUE, "").extras([id, &items.to_be_bytes(), &[0; 8]].concat())
}

/// The keys of one vBucket, in the order given.
fn scan(wire: &mut Wire, vbucket: u16, terms: &Value) -> Vec<String> {
    let (created, mut keys) = (wire.ask(&create(vbucket, terms)), Vec::new());
    let mut status = if created.status == NOT_FOUND {
        DONE
    } else {
        MORE
    };
    while status == MORE {
        let batch = wire.ask(&proceed(&created.value, 3));
        let mut rest = &batch.value[..];
        while let Some((&length, after)) = rest.split_first() {
            keys.push(String::from_utf8(after[..length.into()].into()).unwrap());
            rest = &after[length.into()..];
        }
        status = batch.status;
    }
    assert_eq!(status, DONE);
    keys
}

/// Names that all fall in vBucket 0.
fn names_of_first_vbucket() -> impl Iterator<Item = String> {
    let names = (1000..).map(|n| format!("k{n}"));
    names.filter(|name| vbucket_of(name.as_bytes(), VBUCKETS.into()) == 0)
}

#[test]
fn each_vbucket_gives_its_own_keys_in_order_whatever_is_written_between_them() {
    let server = Server::with_bucket("b");
    let (mut wire, mut random) = (Wire::open(&server, IN_ORDER), fastrand::Rng::with_seed(1));
    let mut model: BTreeSet<_> = (100..900).step_by(2).map(|n| format!("k{n}")).collect();
    server.load("b", model.iter().map(|key| (key, json!(1))));
    for vbucket in 0..VBUCKETS {
        for key in (0..10).map(|_| format!("k{}", random.u32(100..900))) {
            if model.remove(&key) {
                wire.expect(OK, &request(DELETE, &key));
            } else {
                wire.expect(OK, &set(&key, "1"));
                model.insert(key);
            }
        }
        let in_range = model.range("k200".to_owned().."k800".to_owned());
        let own = in_range.filter(|key| vbucket_of(key.as_bytes(), 64) == usize::from(vbucket));
        let found = scan(&mut wire, vbucket, &keys_between("k200", "k800"));
        assert!(found.iter().eq(own), "vBucket {vbucket}");
    }
}

#[test]
fn a_scan_shows_its_documents_as_they_were_when_it_was_created() {
    let server = Server::with_bucket("b");
    let mut wire = Wire::open(&server, OUT_OF_ORDER);
    let names: Vec<_> = names_of_first_vbucket().take(3).collect();
    let large = "1".repeat(300_000);
    wire.expect(OK, &set(&names[0], &large));
    wire.expect(OK, &set(&names[1], "22"));
    let mut terms = keys_between("", "z");
    terms["key_only"] = false.into();
    let id = wire.expect(OK, &create(0, &terms)).value;

    wire.expect(OK, &set(&names[0], "0"));
    wire.expect(OK, &request(DELETE, &names[1]));
    wire.expect(OK, &set(&names[2], "0"));

    assert!(wire.expect(MORE, &proceed(&id, 0)).text().ends_with(&large));
    let last = wire.expect(DONE, &proceed(&id, 0));
    assert_eq!(
        last.value[25..],
        *format!("\x05{}\x0222", names[1]).as_bytes()
    );
    wire.expect(NOT_FOUND, &proceed(&id, 0));
}

#[test]
fn scans_are_few_and_end_with_a_cancel_or_their_collection() {
    let server = Server::with_bucket("b");
    let id = server.create_collection("b", "s.c");
    let path = format!(
        "/b/docs/{}?collection=s.c",
        names_of_first_vbucket().next().unwrap()
    );
    server.put(&path, &json!(1)).expect(200);
    let mut wire = Wire::open(&server, IN_ORDER);
    let terms = json!({"collection": format!("{id:x}"), "sampling": {"samples": 5}});
    let open = |_| wire.expect(OK, &create(0, &terms)).value;
    let ids: Vec<_> = (0..256).map(open).collect();
    wire.expect(TOO_BUSY, &create(0, &terms));
    wire.expect(OK, &request(CANCEL, "").extras(&ids[0][..]));
    wire.expect(NOT_FOUND, &request(CANCEL, "").extras(&ids[0][..]));
    wire.expect(NOT_FOUND, &create(1, &terms));

    server.drop_collection("b", "s.c");
    wire.expect(UNKNOWN_COLLECTION, &proceed(&ids[1], 0));
    wire.expect(UNKNOWN_COLLECTION, &create(0, &terms));
}

#[test]
fn a_malformed_scan_is_refused() {
    let server = Server::with_bucket("b");
    let mut wire = Wire::open(&server, IN_ORDER);
    for bad in [
        json!({}),
        json!({"range": {"start": "YQ=="}}),
        json!({"range": {"start": "!", "end": "YQ=="}}),
        json!({"sampling": {"samples": 0}}),
        json!({"collection": "z", "sampling": {"samples": 1}}),
    ] {
        wire.expect(INVALID, &create(0, &bad));
    }
    let mut terms = keys_between("z", "a");
    wire.expect(NOT_FOUND, &create(0, &terms));
    wire.expect(NOT_MY_VBUCKET, &create(VBUCKETS, &terms));
    terms["snapshot_requirements"] = json!({"vb_uuid": "2", "seqno": 1});
    wire.expect(OTHER_VBUCKET_UUID, &create(0, &terms));
    wire.expect(INVALID, &request(CONTINUE, "").extras([0; 4]));
}
