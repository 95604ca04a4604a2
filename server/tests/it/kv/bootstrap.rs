//! How the SDKs that CI does not install open a bucket, replayed at the wire.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::wire::*;
use crate::support::{Reply, Server};

/// What libcouchbase 2 asks for: TLS, attributes, JSON, selecting a bucket, extended errors, TCP
/// no-delay, Snappy and tracing.
const LIBCOUCHBASE_2: [u8; 16] = [0, 2, 0, 6, 0, 0x0b, 0, 8, 0, 7, 0, 3, 0, 0x0a, 0, 0x0f];

fn greet(server: &Server) -> Wire {
    let mut wire = Wire::connect(server);
    let hello = request(HELLO, r#"{"a":"libcouchbase/2.10"}"#).value(LIBCOUCHBASE_2);
    assert_eq!(
        wire.expect(OK, &hello).value,
        [0, 6, 0, 0x0b, 0, 8, 0, 7, 0, 3, 0, 0x0a]
    );
    wire
}

fn error_map(wire: &mut Wire, version: u16) -> Value {
    let asked = request(ERROR_MAP, "").value(version.to_be_bytes());
    wire.expect(OK, &asked).json()
}

#[test]
fn libcouchbase_opens_a_bucket_by_its_name_while_there_is_no_password() {
    let server = Server::with_bucket("b");
    server.create_bucket("other");
    let mut wire = greet(&server);
    assert_eq!(error_map(&mut wire, 1)["version"], 1);
    assert!(
        wire.expect(OK, &request(LIST_MECHANISMS, ""))
            .text()
            .contains("PLAIN")
    );
    wire.expect(LOGIN_FAILED, &plain_login("b", "guess"));
    wire.expect(OK, &plain_login("b", ""));
    wire.expect(NO_ACCESS, &request(SELECT_BUCKET, "other"));
    wire.expect(OK, &request(SELECT_BUCKET, "b"));

    let map = wire.expect(OK, &request(CLUSTER_CONFIG, "")).json();
    assert_eq!(
        (&map["name"], &map["nodeLocator"]),
        (&json!("b"), &json!("vbucket"))
    );
    assert_eq!(
        map["nodesExt"][0]["services"]["kv"],
        server.kv_address().port()
    );
    wire.expect(OK, &set("k", "1"));
    assert_eq!(server.get("/b/docs/k").text(), "1");
}

#[test]
fn a_bucket_s_name_is_no_login_where_there_is_a_password() {
    let server = Server::start_with(&["--password", "secret"]);
    server.create_bucket("b");
    greet(&server).expect(LOGIN_FAILED, &plain_login("b", ""));
    server
        .as_user("b", "")
        .get("/pools/default/b/b")
        .expect(401);
}

#[test]
fn a_client_that_cannot_select_a_bucket_gets_the_one_named_like_its_user() {
    let server = Server::start_with(&["--password", "secret"]);
    for (name, buckets) in [("b", json!({"b": "write"})), ("other", json!({}))] {
        server.create_bucket(name);
        let user = json!({"password": "p", "buckets": buckets});
        server.put(&format!("/_users/{name}"), &user).expect(200);
    }
    let mut old = Wire::connect(&server);
    old.expect(OK, &plain_login("b", "p"));
    old.expect(OK, &set("k", "1"));
    old.expect(OK, &plain_login("other", "p"));
    old.expect(NO_BUCKET, &set("k", "1"));

    let mut new = greet(&server);
    new.expect(OK, &plain_login("b", "p"));
    new.expect(NO_BUCKET, &request(GET, "k"));
}

/// .NET warns of each status that is not in the map, and libcouchbase closes the connection.
#[test]
fn the_error_map_is_no_newer_than_asked_and_explains_every_status_sent() {
    let server = Server::with_bucket("b");
    let mut wire = Wire::open(&server, IN_ORDER);
    let versions = [1, 2, 9].map(|asked| error_map(&mut wire, asked)["version"].clone());
    assert_eq!(versions, [1, 2, 2]);
    wire.expect(NOT_FOUND, &request(ERROR_MAP, "").value([0, 0]));

    let errors = &error_map(&mut wire, 2)["errors"];
    assert_eq!(errors["1"]["name"], "KEY_ENOENT");
    for status in [
        OK,
        EXISTS,
        LOCKED,
        NO_ACCESS,
        NOT_SUPPORTED,
        TRY_AGAIN,
        PATH_NOT_FOUND,
        SOME_PATH_FAILED,
    ] {
        let entry = &errors[format!("{status:x}")];
        let is_whole =
            entry["name"].is_string() && entry["desc"].is_string() && entry["attrs"][0].is_string();
        assert!(is_whole, "{status:x} is {entry}");
    }
}

/// Reads a stream of maps as far as the end of the next one.
fn next_map(stream: &mut impl BufRead) -> Option<Value> {
    let mut size = String::new();
    stream.read_line(&mut size).unwrap();
    let mut chunk = vec![0; usize::from_str_radix(size.trim(), 16).unwrap() + 2];
    stream.read_exact(&mut chunk).unwrap();
    (chunk.len() > 2)
        .then(|| serde_json::from_slice(chunk.strip_suffix(b"\n\n\n\n\r\n").unwrap()).unwrap())
}

fn stream_of(server: &Server, path: &str) -> BufReader<TcpStream> {
    let sent = server.send("GET", path, &[("accept-encoding", "gzip")], "");
    let mut stream = BufReader::new(sent.unwrap());
    Reply::read(&mut stream, "HEAD").unwrap().expect(200);
    stream
}

#[test]
fn the_map_is_streamed_over_http_until_its_bucket_is_dropped() {
    let server = Server::with_bucket("b");
    let map = server.get("/pools/default/b/b").expect(200).json();
    let sent = Wire::open(&server, IN_ORDER)
        .expect(OK, &request(CLUSTER_CONFIG, ""))
        .text();
    assert_eq!(map.to_string(), sent.replace("$HOST", "127.0.0.1"));

    let mut streams = ["bs", "bucketsStreaming"].map(|route| {
        server
            .get(&format!("/pools/default/{route}/absent"))
            .expect(404);
        let mut stream = stream_of(&server, &format!("/pools/default/{route}/b"));
        assert_eq!(next_map(&mut stream).as_ref(), Some(&map));
        stream
    });
    server
        .post("/pools/default", &json!({"clusterName": "cellar"}))
        .expect(200);
    for stream in &mut streams {
        assert!(next_map(stream).unwrap()["rev"].as_u64() > map["rev"].as_u64());
    }
    server.delete("/pools/default/buckets/b").expect(200);
    assert_eq!(streams.each_mut().map(next_map), [None, None]);
}

#[test]
fn the_streams_with_no_bucket_end_when_the_server_stops() {
    let server = Server::start();
    let map = server.get("/pools/default/nodeServices").expect(200).json();
    assert_eq!(
        map["nodesExt"][0]["services"]["mgmt"],
        server.http_address().port()
    );
    let mut services = stream_of(&server, "/pools/default/nodeServicesStreaming");
    assert_eq!(next_map(&mut services), Some(map));
    // As libcouchbase 3 spells it.
    let mut pool = stream_of(&server, "/poolsStreaming/default/");
    assert_eq!(
        next_map(&mut pool),
        Some(server.get("/pools/default").json())
    );

    server.stop();
    assert_eq!([&mut services, &mut pool].map(next_map), [None, None]);
}
