//! Plain memcached clients, which send no HELLO and select no bucket.

use super::wire::*;
use crate::support::Server;

const QUIET_GET_WITH_KEY: u8 = 0x0d;
const STATS: u8 = 0x10;
const QUIET_SET: u8 = 0x11;
const QUIET_ADD: u8 = 0x12;

#[test]
fn quiet_commands_answer_only_hits_and_failures() {
    let server = Server::start_with(&["--memcached-bucket", "b"]);
    let mut wire = Wire::connect(&server);
    assert!(
        wire.expect(NO_BUCKET, &request(GET, "k"))
            .text()
            .contains("\"b\"")
    );
    server.create_bucket("b");

    wire.send_all([
        set("k", "{}").opcode(QUIET_SET),
        set("k", "2").opcode(QUIET_ADD),
        request(QUIET_GET_WITH_KEY, "absent"),
        request(QUIET_GET_WITH_KEY, "k"),
        request(NOOP, ""),
    ]);
    let replies = [(); 3].map(|()| wire.receive().unwrap());
    assert_eq!(
        replies.each_ref().map(|reply| (reply.opaque, reply.status)),
        [(1, EXISTS), (3, OK), (4, OK)]
    );
    assert_eq!(
        (&*replies[1].key, &*replies[1].value, replies[1].is_json),
        (&b"k"[..], &b"{}"[..], false)
    );
    assert_eq!(server.get("/b/docs/k").text(), "{}");

    wire.expect(OK, &request(FLUSH, ""));
    server.get("/b/docs/k").expect(404);
}

#[test]
fn they_log_in_when_a_password_is_set() {
    let server = Server::start_with(&["--memcached-bucket", "b", "--password", "secret"]);
    server.create_bucket("b");
    let mut wire = Wire::connect(&server);
    wire.expect(NO_ACCESS, &set("k", "1"));
    wire.expect(LOGIN_FAILED, &plain_login("Administrator", "password"));
    wire.expect(OK, &plain_login("Administrator", "secret"));
    assert_eq!(
        wire.expect(OK, &set("k", vec![0; 1 << 20]).opcode(ADD))
            .extras,
        b""
    );
}

#[test]
fn without_a_bucket_for_them_the_refusal_names_the_flag() {
    let server = Server::with_bucket("b");
    let refusal = Wire::connect(&server).expect(NO_ACCESS, &request(GET, "k"));
    assert!(refusal.text().contains("--memcached-bucket"));
}

#[test]
fn no_other_bucket_is_open_without_a_login() {
    let server = Server::start_with(&["--memcached-bucket", "b"]);
    server.create_bucket("b");
    server.create_bucket("other");
    Wire::connect(&server).expect(NO_ACCESS, &request(SELECT_BUCKET, "other"));

    let mut wire = Wire::connect(&server);
    wire.expect(OK, &request(HELLO, "sdk"));
    wire.expect(NO_ACCESS, &request(GET, "k"));
}

/// Dalli ignores an error here, and goes on waiting for the end of the list.
#[test]
fn each_of_memcached_s_groups_of_statistics_has_an_end() {
    let server = Server::start_with(&["--memcached-bucket", "b"]);
    server.create_bucket("b");
    let mut wire = Wire::connect(&server);
    let mut figures = |group: &str| {
        wire.send(&request(STATS, group).encode());
        let replies = std::iter::repeat_with(|| wire.receive().unwrap());
        let replies = replies.inspect(|reply| assert_eq!(reply.status, OK));
        let named = replies.take_while(|reply| !reply.key.is_empty());
        named
            .map(|reply| (reply.key.clone(), reply.text()))
            .collect::<Vec<_>>()
    };
    assert!(figures("").contains(&(b"curr_items".into(), "0".into())));
    assert!(figures("settings").contains(&(b"maxbytes".into(), (64 << 20).to_string())));
    assert_eq!((figures("items"), figures("slabs")), (vec![], vec![]));
    wire.expect(NOT_FOUND, &request(STATS, "hops"));
}

#[test]
fn every_command_that_is_not_quiet_gets_a_reply() {
    let server = Server::start_with(&["--memcached-bucket", "b"]);
    server.create_bucket("b");
    let is_quiet = |opcode: &u8| matches!(opcode, 0x09 | 0x0d | 0x11..=0x1a | 0x1e | 0x24);
    for opcode in (0..=u8::MAX).filter(|opcode| !is_quiet(opcode)) {
        for key in ["", "k"] {
            let mut wire = Wire::connect(&server);
            wire.send(&request(opcode, key).encode());
            assert_eq!(wire.receive().map(|reply| reply.opcode), Some(opcode));
        }
    }
}

#[test]
fn adding_to_an_absent_document_stores_nothing_even_with_a_cas() {
    const NOT_STORED: u16 = 0x05;
    let server = Server::with_bucket("b");
    let mut wire = Wire::open(&server, IN_ORDER);
    for (opcode, cas) in [(APPEND, 0), (APPEND, 7), (PREPEND, 7)] {
        wire.expect(NOT_STORED, &request(opcode, "k").value("x").cas(cas));
    }
    wire.expect(NOT_FOUND, &set("k", "x").cas(7));
}
