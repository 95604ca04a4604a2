//! Documents that expire while nobody reads them.

use std::fmt::Write;
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::{VIEW, assert_holds, create_bucket, document, fill, rows, stat};
use crate::support::{Client, Server, eventually};

const SHORT_LIVED: u64 = 1500;

/// More than the quota holds, so that some expire on the disk.
fn write_short_lived(server: &Client, ttl_s: u64) {
    let mut lines = String::new();
    for n in 0..SHORT_LIVED {
        let doc = document("beer", n, 1000);
        writeln!(
            lines,
            "{}",
            json!({"id": format!("brief:{n}"), "doc": doc, "ttl": ttl_s})
        )
        .unwrap();
    }
    let reply = server.request("POST", "/b/_bulk", &[], lines).expect(200);
    assert_eq!(reply.json()["written"], SHORT_LIVED);
}

fn wait_for_the_sweep(server: &Client, survivors: usize) {
    eventually("counts and views drop the expired", || {
        stat(server, "items") == survivors as u64
            && rows(server, &format!("{VIEW}?reduce=false")).len() == survivors
    });
    assert_eq!(stat(server, "reads"), 0);
}

#[test]
fn expired_documents_leave_counts_and_views_without_being_read() {
    let server = Server::start();
    create_bucket(&server, 1);
    let mut lasting = fill(&server, "beer", 10, 10);
    write_short_lived(&server, 2);
    let renewed = document("comment", 1, 10);
    server.load("b", [("brief:1", renewed.clone())]);
    lasting.insert("brief:1".to_owned(), renewed);

    wait_for_the_sweep(&server, lasting.len());

    assert_holds(&server, &lasting);
    assert_holds(&server.kill_and_restart(), &lasting);
}

#[test]
fn documents_that_expire_while_the_server_is_down_are_swept_when_it_returns() {
    for end in [Server::stop, Server::kill] {
        let server = Server::start();
        create_bucket(&server, 1);
        let lasting = fill(&server, "beer", 10, 10);
        write_short_lived(&server, 2);
        let folder = end(server);
        thread::sleep(Duration::from_secs(2));

        let server = Server::start_in(folder, &[]);

        wait_for_the_sweep(&server, lasting.len());
        assert_holds(&server, &lasting);
    }
}
