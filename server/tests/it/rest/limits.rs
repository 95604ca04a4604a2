//! Clients that are too many, too slow or too greedy.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::json;

use super::{json_of_size, refused, store};
use crate::support::{Reply, Server, eventually};

fn start(args: &[&str]) -> Server {
    let server = Server::start_with(args);
    server.create_bucket("b");
    server
}

/// Waits until the server closes the connection, and returns what it sent before that.
fn until_closed(mut stream: impl Read) -> Vec<u8> {
    let mut sent = Vec::new();
    if let Err(error) = stream.read_to_end(&mut sent) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    sent
}

/// Starts a PUT, and returns once the server has made room for its body.
pub(super) fn begin_upload(server: &Server, bytes: usize) -> BufReader<TcpStream> {
    let headers = [
        ("content-length", &*bytes.to_string()),
        ("expect", "100-continue"),
    ];
    let mut stream = BufReader::new(server.send("PUT", "/b/docs/upload", &headers, "").unwrap());
    Reply::read(&mut stream, "PUT").unwrap().expect(100);
    stream
}

#[test]
fn an_oversized_request_is_refused_before_it_is_read() {
    let server = start(&[]);
    for (path, limit) in [("/b/_bulk", "67108864"), ("/b/_multiget", "16777216")] {
        let reply = server.request("POST", path, &[("content-length", "99999999999")], "");
        refused(reply, 413, limit);
    }
    server
        .request("GET", "/_health", &[("x-long", &"x".repeat(200_000))], "")
        .expect(431);

    let mut stream = server.connect().unwrap();
    let chunk = format!("8000\r\n{}\r\n", "x".repeat(0x8000));
    let head = "POST /pools/default/buckets HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n";
    write!(stream, "{head}{}", chunk.repeat(3)).unwrap();
    refused(
        Reply::read(&mut BufReader::new(stream), "POST").unwrap(),
        413,
        "65536",
    );
}

#[test]
fn headers_must_arrive_in_time_however_they_trickle() {
    let server = Server::start_with(&["--header-timeout-s", "1"]);
    let silent = server.connect().unwrap();
    let mut trickle = server.connect().unwrap();
    write!(trickle, "GET /_health HTTP/1.1\r\n\r\nGET /").unwrap();
    eventually("the trickle is cut off", || {
        trickle.write_all(b"a").is_err()
    });
    assert!(until_closed(silent).is_empty());
}

#[test]
fn idle_and_stalled_connections_are_closed() {
    let server = start(&["--idle-timeout-s", "1", "--stall-timeout-s", "2"]);
    store(&server, "k", json_of_size(1 << 20));
    let idle = server.send("GET", "/_health", &[], "").unwrap();
    let upload = begin_upload(&server, 10);
    let keys = json!({"keys": vec!["k"; 1000]}).to_string();
    let mut deaf = server.send("POST", "/b/_multiget", &[], keys).unwrap();

    assert!(until_closed(idle).starts_with(b"HTTP/1.1 200"));
    assert!(until_closed(upload).is_empty());
    eventually("the unread reply is cut off", || {
        deaf.write_all(b"\r\n").is_err()
    });
    server.get("/b/docs/upload").expect(404);
}

#[test]
fn a_slow_but_steady_client_is_served() {
    let server = start(&["--header-timeout-s", "2", "--idle-timeout-s", "2"]);
    let mut upload = begin_upload(&server, 7);
    for _ in 0..7 {
        std::thread::sleep(Duration::from_millis(500));
        upload.get_mut().write_all(b"1").unwrap();
    }
    Reply::read(&mut upload, "PUT").unwrap().expect(200);
}

#[test]
fn a_client_beyond_the_connection_limit_is_told_to_retry() {
    let server = Server::start_with(&["--max-connections", "2"]);
    let held = [(); 2].map(|()| {
        let mut stream = BufReader::new(server.send("GET", "/_health", &[], "").unwrap());
        Reply::read(&mut stream, "GET").unwrap().expect(200);
        stream
    });
    let reply = Reply::read(&mut BufReader::new(server.connect().unwrap()), "GET").unwrap();
    assert_eq!(reply.header("retry-after"), Some("1"));
    refused(reply, 503, "--max-connections");
    drop(held);
    let is_served = || {
        server
            .try_request("GET", "/_health", &[], "")
            .is_ok_and(|reply| reply.status == 200)
    };
    eventually("there is room again", is_served);
}

#[test]
fn a_full_budget_delays_only_large_requests_and_only_until_the_deadline() {
    let server = start(&["--max-in-flight-mb", "8", "--deadline-ms", "200"]);
    let put =
        |key: &str, bytes| server.request("PUT", &format!("/b/docs/{key}"), &[], vec![b'x'; bytes]);
    eventually("the document is stored", || {
        put("large", 2 << 20).status == 200
    });

    let mut holder = None;
    // A holder that sends nothing is closed after a second, so each try has a new one.
    eventually(
        "a medium document is stored while a large one is refused",
        || {
            holder = None;
            holder = Some(begin_upload(&server, 6 << 20));
            // On a busy machine it may miss the deadline, but never for want of budget.
            let medium = put("medium", 100_000);
            assert!(!medium.text().contains("--max-in-flight-mb"));
            if medium.status != 200 {
                return false;
            }
            server.get("/b/docs/medium").expect(200);
            let large = server.get("/b/docs/large");
            if large.status == 200 {
                return false;
            }
            assert_eq!(large.header("retry-after"), Some("1"));
            refused(large, 503, "--max-in-flight-mb");
            true
        },
    );
    eventually("the idle holder has had to give way", || {
        server.get("/b/docs/large").status == 200
    });
}

#[cfg(target_os = "linux")]
#[test]
fn unread_multigets_of_the_largest_documents_neither_exhaust_memory_nor_starve_others() {
    const CLIENTS: usize = 24;
    let server = Server::start_with(&["--max-in-flight-mb", "64", "--deadline-ms", "2000"]);
    server
        .post(
            "/pools/default/buckets",
            &json!({"name": "b", "ramQuota": 1}),
        )
        .expect(202);
    store(&server, "small", "1");
    store(&server, "text", "x".repeat(20 << 20));
    store(&server, "json", json_of_size(20 << 20));

    let mut unread = Vec::new();
    for key in ["text", "json"].into_iter().cycle().take(CLIENTS) {
        let keys = json!({"keys": vec![key; 10_000]}).to_string();
        unread.push(BufReader::new(
            server.send("POST", "/b/_multiget", &[], keys).unwrap(),
        ));
    }
    for stream in &mut unread {
        // Each has begun its reply, or has been told to retry.
        let mut start = [0; 12];
        stream.read_exact(&mut start).unwrap();
        assert!(matches!(&start, b"HTTP/1.1 200" | b"HTTP/1.1 503"));
    }
    server.get("/b/docs/small").expect(200);
    eventually("a large read gets its turn", || {
        server.get("/b/docs/json").status == 200
    });

    let peak_mib = server.memory_bytes("VmHWM") as usize >> 20;
    assert!(
        peak_mib < CLIENTS * 20,
        "{peak_mib} MiB is a document for each client"
    );
}

#[test]
fn a_bulk_that_has_written_says_so_even_when_the_budget_has_no_room_for_its_reply() {
    let server = start(&["--max-in-flight-mb", "4", "--deadline-ms", "500"]);
    let lines = format!("{}{}", "x\n".repeat(2000), r#"{"id":"k","doc":1}"#);
    let _holder = begin_upload(&server, 1 << 20);

    let reply = server.request("POST", "/b/_bulk", &[], lines).expect(200);

    assert!(
        reply.text().len() > 100_000,
        "a reply this short would not have needed the budget"
    );
    assert_eq!(reply.json()["written"], 1);
    assert_eq!(server.get("/b/docs/k").text(), "1");
}

#[test]
fn slow_exports_hold_up_only_the_same_user_in_the_same_bucket() {
    let server = start(&["--password", "secret", "--deadline-ms", "1000"]);
    server.create_bucket("other");
    for key in 0..40 {
        eventually("the document is stored", || {
            let path = format!("/b/docs/{key}");
            server
                .request("PUT", &path, &[], json_of_size(1 << 19))
                .status
                == 200
        });
    }
    let rights = json!({"password": "p", "buckets": {"*": "read"}});
    server.put("/_users/reader", &rights).expect(200);
    let reader = server.as_user("reader", "p");
    let unread = [(); 4].map(|()| {
        let mut stream = reader.send("GET", "/b/_export", &[], "").unwrap();
        let mut start = [0; 12];
        stream.read_exact(&mut start).unwrap();
        assert_eq!(&start, b"HTTP/1.1 200");
        stream
    });

    refused(reader.get("/b/_export"), 503, "your exports");
    reader.get("/other/_export").expect(200);
    server.get("/other/_export").expect(200);
    server.get("/b/_export").expect(200);
    drop(unread);
    eventually("the slots are free", || {
        reader.get("/b/_export").status == 200
    });
}

#[test]
fn a_statement_that_has_written_says_so_even_when_the_budget_has_no_room_for_its_reply() {
    let server = start(&["--max-in-flight-mb", "4", "--deadline-ms", "500"]);
    let document = json!({"n": 0, "text": "x".repeat(100_000)});
    eventually("the document is stored", || {
        server.put("/b/docs/k", &document).status == 200
    });
    let _holder = begin_upload(&server, 1 << 20);

    let update = json!({"statement": "UPDATE b USE KEYS 'k' SET n = n + 1 RETURNING b.*"});
    let reply = server.post("/query/service", &update).expect(200);

    assert!(reply.text().len() > 100_000, "the reply needs no budget");
    assert_eq!(reply.json()["results"][0]["n"], 1);
}
