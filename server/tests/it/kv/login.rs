//! Logging in, and what each user may then do.

use std::num::NonZeroU32;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::{digest, hmac, pbkdf2};
use serde_json::{Value, json};

use super::wire::*;
use crate::support::Server;

fn server_with_user(name: &str, buckets: &Value) -> Server {
    let server = Server::start_with(&["--password", "secret"]);
    server.create_bucket("b");
    put_user(&server, name, &json!({"password": "p", "buckets": buckets}));
    server
}

fn put_user(server: &Server, name: &str, edit: &Value) {
    let reply = server.put(&format!("/_users/{name}"), edit);
    assert!(reply.status < 300, "{}", reply.text());
}

/// Starts SCRAM-SHA512, and returns the client's last message and the reply that it should get.
fn scram(wire: &mut Wire, name: &str, password: &str) -> (Request, String) {
    let first = format!("n={name},r=0x2c 0x51");
    let challenge = wire
        .expect(
            LOGIN_CONTINUES,
            &request(SASL_AUTH, "SCRAM-SHA512").value(format!("n,,{first}")),
        )
        .text();
    let fields: Vec<_> = challenge.split(',').map(|field| &field[2..]).collect();
    let (salt, rounds): (_, NonZeroU32) = (
        BASE64_STANDARD.decode(fields[1]).unwrap(),
        fields[2].parse().unwrap(),
    );
    let mut salted = [0; 64];
    pbkdf2::derive(
        pbkdf2::PBKDF2_HMAC_SHA512,
        rounds,
        &salt,
        password.as_bytes(),
        &mut salted,
    );

    let sign = |key: &[u8], text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA512, key), text.as_bytes())
            .as_ref()
            .to_vec()
    };
    let last = format!("c=biws,r={}", fields[0]);
    let transcript = format!("{first},{challenge},{last}");
    let client_key = sign(&salted, "Client Key");
    let signature = sign(
        digest::digest(&digest::SHA512, &client_key).as_ref(),
        &transcript,
    );
    let proof: Vec<_> = client_key
        .iter()
        .zip(signature)
        .map(|(a, b)| a ^ b)
        .collect();
    let step = request(SASL_STEP, "SCRAM-SHA512")
        .value(format!("{last},p={}", BASE64_STANDARD.encode(proof)));
    (
        step,
        format!(
            "v={}",
            BASE64_STANDARD.encode(sign(&sign(&salted, "Server Key"), &transcript))
        ),
    )
}

#[test]
fn scram_admits_the_right_password_once() {
    let server = server_with_user("a,b=c", &json!({"b": "read"}));
    let mut wire = Wire::connect(&server);
    for (name, password) in [
        ("a=2Cb=3Dc", "wrong"),
        ("nobody", "p"),
        ("Administrator", "password"),
    ] {
        let (step, _) = scram(&mut wire, name, password);
        wire.expect(NO_ACCESS, &request(SELECT_BUCKET, "b"));
        wire.expect(LOGIN_FAILED, &step);
    }

    let (step, signature) = scram(&mut wire, "a=2Cb=3Dc", "p");
    assert_eq!(wire.expect(OK, &step).text(), signature);
    wire.expect(NO_BUCKET, &request(GET, "k"));
    wire.expect(OK, &request(SELECT_BUCKET, "b"));

    scram(&mut wire, "a=2Cb=3Dc", "p");
    wire.expect(LOGIN_FAILED, &step);
    wire.expect(NO_ACCESS, &request(GET, "k"));
}

#[test]
fn a_new_password_voids_an_exchange_under_way() {
    let server = server_with_user("app", &json!({}));
    let mut wire = Wire::connect(&server);
    let (step, _) = scram(&mut wire, "app", "p");
    put_user(&server, "app", &json!({"password": "q"}));
    wire.expect(LOGIN_FAILED, &step);
}

#[test]
fn a_reader_can_change_nothing_and_sees_no_other_bucket() {
    let server = server_with_user("app", &json!({"b": "read"}));
    server.create_bucket("other");
    server.put("/b/docs/k", &json!(1));
    let mut wire = Wire::open_as(&server, IN_ORDER, "app", "p");
    let cas = wire.get("k").cas;

    // Every opcode that changes or locks a document, the quiet forms included.
    let writes = [
        0x01..=0x06,
        0x08..=0x08,
        0x0e..=0x0f,
        0x11..=0x16,
        0x18..=0x1a,
        0x1c..=0x1e,
        0x23..=0x24,
        0x94..=0x95,
        0xc7..=0xcf,
        0xd1..=0xd1,
    ];
    for opcode in writes.into_iter().flatten() {
        wire.expect(NO_ACCESS, &set("k", "2").opcode(opcode));
    }
    wire.expect(NO_ACCESS, &set("k", vec![0; 1 << 20]));
    wire.expect(NO_ACCESS, &request(SELECT_BUCKET, "other"));
    wire.expect(NO_ACCESS, &request(SELECT_BUCKET, "absent"));
    assert_eq!(wire.get("k").cas, cas);
}

#[test]
fn changes_to_a_user_reach_open_connections() {
    let server = server_with_user("app", &json!({"b": "write"}));
    let mut wire = Wire::open_as(&server, IN_ORDER, "app", "p");
    wire.expect(OK, &set("k", "1"));
    wire.expect(NO_ACCESS, &request(FLUSH, ""));

    put_user(&server, "app", &json!({"buckets": {"b": "read"}}));
    wire.expect(NO_ACCESS, &set("k", "2"));
    wire.get("k");
    put_user(&server, "app", &json!({"buckets": {}}));
    wire.expect(NO_ACCESS, &request(GET, "k"));

    put_user(
        &server,
        "app",
        &json!({"password": "q", "buckets": {"b": "read"}}),
    );
    wire.send(&request(GET, "k").encode());
    assert!(wire.receive().is_none());

    let mut wire = Wire::open_as(&server, IN_ORDER, "app", "q");
    server.delete("/_users/app").expect(200);
    wire.send(&request(GET, "k").encode());
    assert!(wire.receive().is_none());
}

#[test]
fn only_a_logged_in_connection_may_stay_idle() {
    let server = Server::start_with(&["--header-timeout-s", "3", "--idle-timeout-s", "1"]);
    server.create_bucket("b");
    let mut member = Wire::open(&server, IN_ORDER);
    let mut stranger = Wire::connect(&server);
    stranger.expect(OK, &request(NOOP, ""));

    assert!(stranger.receive().is_none());
    member.expect(OK, &request(NOOP, ""));
    server.stop();
}
