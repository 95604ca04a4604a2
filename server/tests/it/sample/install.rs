//! Installing the sample harms nothing that a user has done, and survives a crash.

use std::process::Stdio;

use serde_json::{Value, json};
use taproom_sample_data::{FEATURED_BEER, documents};

use super::{route, rows, server_with_sample};
use crate::support::{Client, Reply, Server, eventually, serve_command};

fn install(client: &Client, names: &Value) -> Reply {
    client.post("/sampleBuckets/install", names)
}

fn items(client: &Client) -> usize {
    let stats = client.get("/beer-sample/_stats").expect(200).json();
    stats["items"].as_u64().unwrap() as usize
}

#[test]
fn starting_again_keeps_edits_and_deletions() {
    let server = server_with_sample();
    server
        .put(&route(FEATURED_BEER), &json!({"name": "Mine"}))
        .expect(200);
    server.delete(&route("user:525")).expect(200);
    server.delete("/beer-sample/_design/beer").expect(200);

    let server = server.kill_and_restart();

    assert_eq!(
        server.get(&route(FEATURED_BEER)).json(),
        json!({"name": "Mine"})
    );
    server.get(&route("user:525")).expect(404);
    server.get("/beer-sample/_design/beer").expect(404);
    assert_eq!(items(&server), documents().count() - 1);
}

#[test]
fn a_users_own_bucket_of_that_name_is_left_alone() {
    let folder = Server::with_bucket("beer-sample").stop();
    let server = Server::start_in(folder, &["--sample", "beer"]);
    let refusal = install(&server, &json!(["beer-sample"])).expect(400);
    assert!(refusal.reason().contains("already loaded"));
    assert_eq!(items(&server), 0);
}

#[test]
fn of_two_requests_at_once_one_installs_and_both_wait_for_it() {
    let server = Server::start();
    let client: &Client = &server;
    let attempt = || {
        (
            install(client, &json!(["beer-sample"])).status,
            items(client),
        )
    };
    let mut outcomes = std::thread::scope(|scope| {
        [scope.spawn(attempt), scope.spawn(attempt)].map(|thread| thread.join().unwrap())
    });
    outcomes.sort_unstable();

    let whole = documents().count();
    assert_eq!(outcomes, [(202, whole), (400, whole)]);
    let bucket = server.get("/pools/default/buckets/beer-sample").json();
    assert_eq!(bucket["hotTypes"], "beer,comment,user");
    assert_eq!(rows(&server, "by_location")[0]["value"], 1_400);
}

#[test]
fn an_unknown_sample_is_refused_and_nothing_is_installed() {
    let server = Server::start();
    for names in [
        json!([]),
        json!(["travel-sample"]),
        json!(["beer-sample", "other"]),
    ] {
        assert!(
            install(&server, &names)
                .expect(400)
                .reason()
                .contains("beer-sample")
        );
    }
    install(&server, &json!("beer-sample")).expect(400);
    server.get("/beer-sample/_stats").expect(404);
}

#[test]
fn an_install_cut_short_by_a_crash_is_finished_at_the_next_start() {
    // On a busy machine the install may end before the kill, which would prove nothing.
    let mut interrupted = None;
    eventually("an install is interrupted", || {
        interrupted = crash_while_installing();
        interrupted.is_some()
    });

    let server = Server::start_in(interrupted.unwrap(), &[]);

    assert_eq!(items(&server), documents().count());
    assert_eq!(rows(&server, "by_location")[0]["value"], 1_400);
    server.delete(&route("user:1")).expect(200);
    server.restart().get(&route("user:1")).expect(404);
}

/// The data folder of a server that was killed with part of the sample written.
fn crash_while_installing() -> Option<tempfile::TempDir> {
    let folder = tempfile::tempdir().unwrap();
    let mut process = serve_command(folder.path(), &["--sample", "beer"])
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let holds = |text: &str| {
        let files = walkdir::WalkDir::new(folder.path()).into_iter().flatten();
        files
            .filter_map(|file| std::fs::read(file.path()).ok())
            .any(|content| memchr::memmem::find(&content, text.as_bytes()).is_some())
    };
    eventually("a first document is written", || {
        holds("user:525") || process.try_wait().unwrap().is_some()
    });
    process.kill().unwrap();
    process.wait().unwrap();
    (holds("user:525") && !holds(&documents().last().unwrap().body)).then_some(folder)
}
