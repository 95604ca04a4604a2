//! Writers that race for the same documents.

use std::thread;

use serde_json::json;

use super::{create_bucket, document, fill, stat};
use crate::support::{Client, Server};

const CLIENTS: u64 = 8;
const INCREMENTS: u64 = 40;

fn increment(server: &Client, path: &str) {
    loop {
        let read = server.get(path).expect(200);
        let next = document("counter", read.json()["n"].as_u64().unwrap() + 1, 1000);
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
    let server = Server::start_with(&["--segment-bytes", "65536", "--deadline-ms", "60000"]);
    create_bucket(&server, 1);
    // The hot type fills the quota, so the counter is ejected and read from the disk as they race.
    fill(&server, "beer", 1500, 1000);
    fill(&server, "counter", 1, 1000);
    let client: &Client = &server;

    thread::scope(|scope| {
        for _ in 0..CLIENTS {
            scope.spawn(|| (0..INCREMENTS).for_each(|_| increment(client, "/b/docs/counter:0")));
        }
    });

    assert!(stat(&server, "disk_reads") > 0);
    let server = server.kill_and_restart();
    assert_eq!(
        server.get("/b/docs/counter:0").json()["n"],
        CLIENTS * INCREMENTS
    );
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
