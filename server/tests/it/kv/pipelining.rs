//! Many requests at once, on one connection or several.

use std::collections::BTreeMap;
use std::thread;

use serde_json::json;

use super::wire::*;
use crate::support::{Server, eventually};

/// Random commands on a few counters, each with the status and value that a map predicts.
fn random_commands(seed: u64) -> (Vec<Request>, Vec<(u16, Vec<u8>)>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut model = BTreeMap::new();
    let command = |n: u64| {
        let key = format!("{seed}:{}", random.u8(..8));
        match (random.u8(..6), model.get(&key).copied()) {
            (0, _) => {
                model.insert(key.clone(), n);
                (set(key, n.to_string()), (OK, vec![]))
            }
            (1, Some(_)) => (set(key, "0").opcode(ADD), (EXISTS, vec![])),
            (2, _) => (
                request(DELETE, &key),
                (model.remove(&key).map_or(NOT_FOUND, |_| OK), vec![]),
            ),
            (3, old) => {
                let new = old.map_or(0, |old| old + 1);
                model.insert(key.clone(), new);
                (count(INCREMENT, &key, 1), (OK, new.to_be_bytes().into()))
            }
            (_, Some(value)) => (request(GET, key), (OK, value.to_string().into())),
            (_, None) => (request(GET, key), (NOT_FOUND, vec![])),
        }
    };
    (0..1000).map(command).unzip()
}

#[test]
fn a_pipeline_acts_as_if_each_command_had_waited_for_the_last() {
    let server = Server::with_bucket("b");
    for (seed, features) in [(1, IN_ORDER), (2, OUT_OF_ORDER)] {
        let (requests, expected) = random_commands(seed);
        let mut wire = Wire::open(&server, features);
        wire.send_all(requests);
        let mut replies: Vec<_> = expected.iter().map(|_| wire.receive().unwrap()).collect();
        if features == OUT_OF_ORDER {
            replies.sort_by_key(|reply| reply.opaque);
        }
        for ((place, reply), expected) in (0..).zip(replies).zip(expected) {
            assert_eq!(
                (reply.opaque, (reply.status, reply.value)),
                (place, expected)
            );
        }
    }
}

#[test]
fn a_resident_read_overtakes_a_durable_write_and_noop_overtakes_nothing() {
    let server = Server::with_bucket("b");
    let mut wire = Wire::open(&server, OUT_OF_ORDER);
    wire.expect(OK, &set("resident", "1"));
    wire.send_all([
        set("k", "1").framing([0x11, 2]),
        request(GET, "resident"),
        request(NOOP, ""),
    ]);
    assert_eq!(
        [(); 3].map(|()| wire.receive().unwrap().opcode),
        [GET, SET, NOOP]
    );
}

#[test]
fn a_frame_may_arrive_a_byte_at_a_time() {
    let server = Server::with_bucket("b");
    let mut wire = Wire::open(&server, IN_ORDER);
    for byte in [set("k", "slow").encode(), request(GET, "k").encode()].concat() {
        wire.send(&[byte]);
        thread::sleep(std::time::Duration::from_millis(1));
    }
    assert_eq!(
        [(); 2].map(|()| wire.receive().unwrap().text()),
        ["", "slow"]
    );
}

#[test]
fn concurrent_increments_lose_nothing() {
    let server = Server::with_bucket("b");
    server.put("/b/docs/n", &json!(0));
    thread::scope(|threads| {
        for features in [IN_ORDER, OUT_OF_ORDER, IN_ORDER, OUT_OF_ORDER] {
            let mut wire = Wire::open(&server, features);
            threads.spawn(move || {
                wire.send_all(vec![count(INCREMENT, "n", 1); 200]);
                assert!((0..200).all(|_| wire.receive().unwrap().status == OK));
            });
        }
    });
    assert_eq!(server.get("/b/docs/n").text(), "800");
}

#[test]
fn documents_larger_than_the_quota_and_the_budget_are_all_served() {
    let server = Server::start_with(&["--max-in-flight-mb", "4"]);
    server
        .post(
            "/pools/default/buckets",
            &json!({"name": "b", "ramQuotaMB": 1}),
        )
        .expect(202);
    let body = |n: u32| vec![n as u8; if n.is_multiple_of(4) { 2 << 20 } else { 40_000 }];
    let mut writer = Wire::open(&server, OUT_OF_ORDER);
    writer.send_all((0..40).map(|n| set(n.to_string(), body(n))));
    assert!((0..40).all(|_| writer.receive().unwrap().status == OK));

    thread::scope(|threads| {
        for features in [IN_ORDER, OUT_OF_ORDER, OUT_OF_ORDER] {
            let mut wire = Wire::open(&server, features);
            threads.spawn(move || {
                wire.send_all((0..40).map(|n| request(GET, n.to_string())));
                for _ in 0..40 {
                    let reply = wire.receive().unwrap();
                    assert!(reply.value == body(reply.opaque), "status {}", reply.status);
                }
            });
        }
    });
    assert!(server.get("/b/_stats").json()["disk_reads"].as_u64() > Some(0));
}

#[test]
fn a_large_command_waits_for_a_full_budget_only_until_the_deadline() {
    let server = Server::start_with(&["--max-in-flight-mb", "4", "--deadline-ms", "200"]);
    server.create_bucket("b");
    let write = set("large", vec![b'x'; 2 << 20]);
    let mut wire = Wire::open(&server, OUT_OF_ORDER);
    eventually("the document is stored", || wire.ask(&write).status == OK);

    for command in [request(GET, "large"), write.clone()] {
        // A holder that sends nothing is closed after a second, so each try has a new one.
        eventually("the command is told to retry", || {
            let mut holder = Wire::open(&server, IN_ORDER);
            holder.send(&write.encode()[..100]);
            let reply = wire.ask(&command);
            reply.status == TRY_AGAIN && reply.text().contains("--max-in-flight-mb")
        });
        eventually("the retry succeeds", || wire.ask(&command).status == OK);
    }
}
