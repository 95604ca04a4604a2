//! Truncated, oversized and random input, from a fixed seed.

use std::io::Write;
use std::net::Shutdown;

use fastrand::Rng;
use serde_json::json;

use super::wire::*;
use crate::support::Server;

const SECRET: &str = "only-for-members";

/// One of each kind of frame, well formed but for the password.
fn specimens() -> Vec<Request> {
    vec![
        request(HELLO, "client").value(OUT_OF_ORDER),
        plain_login("Administrator", "guess"),
        request(SASL_AUTH, "SCRAM-SHA512").value("n,,n=Administrator,r=a b"),
        request(SASL_AUTH, "SCRAM-SHA1").value("y,a=nobody,n=nobody,r=a,x=y"),
        request(SASL_STEP, "SCRAM-SHA512").value("c=biws,r=a b,p=AAAA"),
        request(SELECT_BUCKET, "b"),
        request(CLUSTER_CONFIG, ""),
        request(GET, "k"),
        request(GET_META, "k").extras([2]),
        set("k", r#"{"a":[1,{"b":2}]}"#).framing([0x11, 1, 0x50]),
        count(INCREMENT, "n", 1),
        request(APPEND, "n").value("1"),
        request(0x1d, "k").extras([0; 4]),
        request(LOOKUP, "k").value(
            [
                lookup_spec(GET_PATH, 0, "a[-1].`b`"),
                lookup_spec(COUNT, 4, "$document"),
            ]
            .concat(),
        ),
        request(MUTATE, "k").extras([1]).value(
            [
                mutation_spec(COUNTER, "a[1].b", "2"),
                mutation_spec(PUSH, "a", "3,4"),
            ]
            .concat(),
        ),
    ]
}

fn mangle(random: &mut Rng, bytes: &mut Vec<u8>) {
    let place = random.usize(..=bytes.len());
    match random.u8(..20) {
        0..4 => bytes.truncate(place),
        4..8 => bytes.insert(place, random.choice(*b"\0,=.[]`\"\xff").unwrap()),
        8..12 => bytes
            .iter_mut()
            .skip(place)
            .take(2)
            .for_each(|byte| *byte = random.u8(..)),
        12 => bytes.resize(random.usize(..100_000), random.u8(..)),
        _ => {}
    }
}

/// Mostly frames whose lengths are true, so that the parsers behind the header are reached.
fn hostile_frame(random: &mut Rng, specimens: &[Request]) -> Vec<u8> {
    let mut request = random.choice(specimens).unwrap().clone();
    match random.u8(..10) {
        0 => request.opcode = random.u8(..),
        1 => mangle(random, &mut request.extras),
        2 => mangle(random, &mut request.framing),
        3 => mangle(random, &mut request.key),
        _ => mangle(random, &mut request.value),
    }
    let mut frame = request.encode();
    match random.u8(..40) {
        0 => frame[8..12].copy_from_slice(
            &random
                .choice([u32::MAX, 1 << 31, 20 << 20])
                .unwrap()
                .to_be_bytes(),
        ),
        1 => mangle(random, &mut frame),
        2 => random.fill(&mut frame[1..]),
        _ => {}
    }
    frame
}

/// Sends some frames and hangs up, and returns whatever came back.
fn barrage(mut wire: Wire, random: &mut Rng, specimens: &[Request]) -> Vec<Reply> {
    let bytes: Vec<_> = (0..20)
        .flat_map(|_| hostile_frame(random, specimens))
        .collect();
    // The server may have closed the connection already.
    let _ = wire.0.get_mut().write_all(&bytes);
    let _ = wire.0.get_mut().shutdown(Shutdown::Write);
    std::iter::from_fn(|| wire.receive()).collect()
}

fn assert_unharmed(server: &Server) {
    assert!(!server.output().contains("panicked"), "{}", server.output());
    server.get("/_health").expect(200);
    if cfg!(target_os = "linux") {
        assert!(server.memory_bytes("VmHWM") < 150 << 20);
    }
}

#[test]
fn nothing_sent_before_login_reads_or_changes_data() {
    const QUIT: u8 = 0x07;
    const VERSION: u8 = 0x0b;
    const QUIET_QUIT: u8 = 0x17;
    const PUBLIC: [u8; 7] = [
        HELLO,
        NOOP,
        QUIT,
        QUIET_QUIT,
        VERSION,
        LIST_MECHANISMS,
        ERROR_MAP,
    ];
    let server = Server::start_with(&["--password", "secret", "--memcached-bucket", "b"]);
    server.create_bucket("b");
    let cas = server.put("/b/docs/k", &json!(SECRET)).json()["cas"].clone();
    let (mut random, specimens) = (Rng::with_seed(1), specimens());

    let mut replies = Vec::new();
    for opcode in 0..=u8::MAX {
        let mut wire = Wire::connect(&server);
        wire.send(&request(opcode, "k").encode());
        replies.extend(wire.receive());
    }
    for _ in 0..150 {
        replies.extend(barrage(Wire::connect(&server), &mut random, &specimens));
    }

    assert!(replies.len() > 1000);
    for reply in replies {
        assert!(
            reply.status != OK || PUBLIC.contains(&reply.opcode),
            "opcode {:#x}",
            reply.opcode
        );
        assert!(reply.cas == 0 && !reply.text().contains(SECRET));
    }
    let rows = server.post("/b/_multiget", &json!({"keys": ["k"]})).json();
    assert_eq!(rows["rows"][0]["cas"], cas);
    assert_eq!(server.get("/b/_stats").json()["items"], 1);
    assert_unharmed(&server);
}

#[test]
fn nothing_sent_after_login_harms_the_server() {
    let server = Server::with_bucket("b");
    let mut random = Rng::with_seed(2);
    let mut specimens = specimens();
    specimens.retain(|request| request.opcode != SASL_AUTH);

    let mut statuses = std::collections::BTreeSet::new();
    for round in 0..400 {
        let wire = Wire::open(
            &server,
            if round % 4 == 0 {
                OUT_OF_ORDER
            } else {
                IN_ORDER
            },
        );
        statuses.extend(
            barrage(wire, &mut random, &specimens)
                .iter()
                .map(|reply| reply.status),
        );
    }

    assert!(
        [OK, INVALID, TOO_LARGE, NOT_SUPPORTED, SOME_PATH_FAILED]
            .iter()
            .all(|status| statuses.contains(status)),
        "{statuses:x?}"
    );
    assert!(!statuses.contains(&INTERNAL));
    assert_unharmed(&server);
}

#[test]
#[cfg(target_os = "linux")]
fn a_header_that_promises_gigabytes_is_refused_without_reserving_them() {
    let server = Server::with_bucket("b");
    let mut header = set("k", "").encode();
    header[8..12].copy_from_slice(&u32::MAX.to_be_bytes());
    let mut wires = [
        (NO_ACCESS, Wire::connect(&server)),
        (TOO_LARGE, Wire::open(&server, IN_ORDER)),
    ];
    let before = server.memory_bytes("VmPeak");
    for (status, wire) in &mut wires {
        wire.send(&header);
        assert_eq!(wire.receive().unwrap().status, *status);
    }
    assert!(server.memory_bytes("VmPeak") - before < 2 << 30);
}

#[test]
fn another_protocol_is_hung_up_on_at_once() {
    let server = Server::start_with(&["--header-timeout-s", "600"]);
    let mut wire = Wire::connect(&server);
    wire.send(b"get k\r\n");
    assert!(wire.receive().is_none());
}
