//! Writers that race for the same documents.

use std::thread;

use serde_json::json;

use super::{assert_holds, create_bucket, document, fill, stat};
use crate::support::{Client, Server};

const CLIENTS: u64 = 8;
const COUNTERS: u64 = 64;
/// Half of the counters fill the quota.
const COUNTER_BYTES: usize = 32 << 10;

fn increment(server: &Client, path: &str) {
    loop {
        let read = server.get(path).expect(200);
        let n = read.json()["n"].as_u64().unwrap();
        let next = document("counter", n + 1, COUNTER_BYTES);
        let condition = [("if-match", read.header("etag").unwrap())];
        match server
            .request("PUT", path, &condition, next.to_string())
            .status
        {
            200 => return,
            status => assert_eq!(status, 412),
        }
    }
}

#[test]
fn concurrent_cas_increments_lose_no_update() {
    let server = Server::start_with(&["--segment-bytes", "65536"]);
    create_bucket(&server, 1);
    let mut counters = fill(&server, "counter", COUNTERS, COUNTER_BYTES);
    let client: &Client = &server;

    for (key, counter) in &mut counters {
        let path = format!("/b/docs/{key}");
        thread::scope(|scope| {
            for _ in 0..CLIENTS {
                scope.spawn(|| increment(client, &path));
            }
        });
        let n = counter["n"].as_u64().unwrap();
        *counter = document("counter", n + CLIENTS, COUNTER_BYTES);
    }

    // So at least half of the races began with a read from the disk.
    assert!(stat(&server, "disk_reads") >= COUNTERS / 2);
    assert_holds(&server.kill_and_restart(), &counters);
}

#[test]
fn a_cas_from_before_a_kill_is_never_given_out_again() {
    let mut server = Server::with_bucket("b");
    let mut seen = Vec::new();
    for _ in 0..3 {
        let cas = server.put("/b/docs/k", &json!({})).json()["cas"].take();
        assert!(
            cas.is_string() && !seen.contains(&cas),
            "{cas} after {seen:?}"
        );
        seen.push(cas);
        server.delete("/b/docs/k").expect(200);
        server = server.kill_and_restart();
    }
}
