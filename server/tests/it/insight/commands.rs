//! `taproom top` and `taproom doctor`.

use std::process::Output;

use serde_json::json;

use super::*;
use crate::support::{eventually, taproom};

fn run(server: &Server, args: &[&str]) -> Output {
    taproom()
        .args(args)
        .args(["--url", &server.url()])
        .output()
        .unwrap()
}

fn printed(server: &Server, args: &[&str]) -> String {
    let output = run(server, args);
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn top_shows_hot_keys_and_alarms_as_plain_text() {
    let server = server_with(&json!({"hot_key_per_min": 1000}));
    multiget(&server, &vec!["evil\u{1b}[2J"; 1234]);

    let screen = printed(&server, &["top"]);
    let row = screen
        .lines()
        .find(|line| line.ends_with(r"evil\u{1b}[2J"))
        .unwrap();
    assert!(row.trim_start().starts_with("1,234"), "{screen}");
    assert!(screen.contains("ACTIVE ALARMS: 1"), "{screen}");
    assert!(!screen.contains('\u{1b}'));
}

#[test]
fn an_unknown_bucket_is_named() {
    let server = Server::start();
    for command in ["top", "doctor"] {
        let output = run(&server, &[command, "nowhere"]);
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains("nowhere"));
    }
}

#[test]
fn a_switch_is_set_by_a_variable_of_1() {
    let server = server_with(&json!({"slow_ms": 600_000}));
    let printed_with = |command, variable, value| {
        let output = taproom()
            .args([command, "--url", &server.url()])
            .env(variable, value)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    assert_ne!(printed_with("top", "TAPROOM_ONCE", "1"), "");
    assert_ne!(printed_with("doctor", "TAPROOM_CHECK", "1"), "");
    assert_eq!(printed_with("doctor", "TAPROOM_JSON", "1"), "");
    assert_ne!(printed_with("doctor", "TAPROOM_JSON", "0"), "");
}

#[test]
fn doctor_has_nothing_to_say_of_a_healthy_bucket() {
    let server = server_with(&json!({"slow_ms": 600_000}));
    server
        .put("/b/docs/ale", &json!({"name": "Ale"}))
        .expect(200);
    put_view(&server, "function (doc) { emit(doc.name, null) }");
    for _ in 0..100 {
        server.get("/b/_design/d/_view/v?cache_ttl=600").expect(200);
    }
    assert_eq!(
        printed(&server, &["doctor", "--check"]),
        "b: nothing to report\n"
    );
}

#[test]
fn doctor_finds_a_small_quota_a_failing_map_and_a_query_worth_caching() {
    let server = Server::start();
    let bucket = json!({"name": "b", "ramQuotaMB": 1, "hotTypes": "beer"});
    server.post("/pools/default/buckets", &bucket).expect(202);
    set_guardrails(&server, &json!({"slow_ms": 600_000}));
    server.load(
        "b",
        (0..200).map(|n| {
            (
                n.to_string(),
                json!({"type": "beer", "text": of_size(10_000)}),
            )
        }),
    );
    put_view(&server, "function (doc) { emit(doc.brewery.name, null) }");
    for _ in 0..60 {
        server.get("/b/_design/d/_view/v?limit=10").expect(200);
    }

    let kinds = json!(["failing_map", "quota_too_small", "uncached_query"]);
    eventually("all three are found", || {
        column(&rows(&server, "/b/_doctor", "findings"), "kind") == kinds
    });
    let report = printed(&server, &["doctor", "b"]);
    for expected in [
        "too small for the hot types",
        "fails on 200 of",
        "d/v?limit=10",
        "cache_ttl=5",
    ] {
        assert!(report.contains(expected), "{report}");
    }
    let lines = printed(&server, &["doctor", "--json"]);
    let findings: Vec<Value> = lines.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(column(&findings, "kind"), kinds);
    assert_eq!(findings[0]["bucket"], "b");
    assert!(!run(&server, &["doctor", "--check"]).status.success());
}
