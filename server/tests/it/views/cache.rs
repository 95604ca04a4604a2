//! The result cache.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{DESIGN, by_n, define, numbered, query, serve};
use crate::support::{Client, eventually};

/// Whether the cache answered, and `total_rows`.
#[track_caller]
fn ask(client: &Client, view: &str) -> (String, u64) {
    let reply = query(client, view).expect(200);
    let status = reply.header("x-cache").unwrap_or("off").to_owned();
    (status, reply.json()["total_rows"].as_u64().unwrap())
}

fn cached_view() -> serde_json::Value {
    json!({"v": {"map": "function (doc) { if ('n' in doc) emit(doc.n); }", "cache_ttl": 3600}})
}

#[test]
fn a_result_is_reused_after_writes_until_its_time_is_up() {
    let server = serve(&by_n(), numbered(2));
    let asked_at = Instant::now();
    assert_eq!(ask(&server, "v?cache_ttl=3600"), ("miss".into(), 2));
    server.put("/b/docs/new", &json!({"n": 9}));

    assert_eq!(ask(&server, "v?cache_ttl=3600"), ("hit".into(), 2));
    assert_eq!(ask(&server, "v?cache_ttl=3600&limit=1"), ("miss".into(), 3));
    assert_eq!(ask(&server, "v"), ("off".into(), 3));
    eventually("the result expires", || {
        ask(&server, "v?cache_ttl=1") == ("miss".into(), 3)
    });
    assert!(asked_at.elapsed() >= Duration::from_secs(1));
}

#[test]
fn stale_false_takes_a_cached_result_only_while_it_is_exact() {
    let server = serve(&cached_view(), numbered(2));
    assert_eq!(ask(&server, "v"), ("miss".into(), 2));
    assert_eq!(ask(&server, "v?include_docs=true"), ("miss".into(), 2));
    server.put("/b/docs/unrelated", &json!({}));
    assert_eq!(ask(&server, "v?stale=false"), ("hit".into(), 2));
    assert_eq!(
        ask(&server, "v?include_docs=true&stale=false"),
        ("miss".into(), 2)
    );

    server.put("/b/docs/new", &json!({"n": 9}));
    assert_eq!(ask(&server, "v?cache_ttl=0"), ("off".into(), 3));
    assert_eq!(ask(&server, "v"), ("hit".into(), 2));
    assert_eq!(ask(&server, "v?stale=false"), ("miss".into(), 3));
    assert_eq!(ask(&server, "v"), ("hit".into(), 3));
}

#[test]
fn changing_the_view_or_flushing_the_bucket_clears_it() {
    let server = serve(&cached_view(), numbered(3));
    assert_eq!(ask(&server, "v"), ("miss".into(), 3));

    define(
        &server,
        &json!({"v": {"map": "function (doc) { if (doc.n) emit(); }", "cache_ttl": 3600}}),
    );
    assert_eq!(ask(&server, "v"), ("miss".into(), 2));

    server
        .request(
            "POST",
            "/pools/default/buckets/b/controller/doFlush",
            &[],
            "",
        )
        .expect(200);
    assert_eq!(ask(&server, "v?stale=ok"), ("miss".into(), 0));
}

#[test]
fn posted_keys_are_part_of_what_is_cached() {
    let server = serve(&cached_view(), numbered(3));
    for (key, status) in [(1, "miss"), (2, "miss"), (1, "hit")] {
        let reply = server.post(&format!("{DESIGN}/_view/v"), &json!({"keys": [key]}));
        assert_eq!(reply.header("x-cache"), Some(status));
        assert_eq!(reply.json()["rows"][0]["key"], key);
    }
}

#[test]
fn a_client_that_has_the_result_gets_304() {
    let server = serve(&cached_view(), numbered(3));
    let first = query(&server, "v");
    assert_eq!(first.header("age"), Some("0"));
    let has_it = [("if-none-match", first.header("etag").unwrap())];
    let again = |params| server.request("GET", &format!("{DESIGN}/_view/v?{params}"), &has_it, "");

    assert!(again("").expect(304).body.is_empty());
    server.delete("/b/docs/doc0001").expect(200);
    assert_ne!(
        again("stale=false").expect(200).header("etag"),
        first.header("etag")
    );
}

#[test]
fn concurrent_misses_are_computed_once() {
    let slow =
        "function (keys, values) { for (var i = 0; i < 200000; i++); return Math.random(); }";
    let server = serve(
        &json!({"v": {"map": by_n()["v"]["map"], "reduce": slow}}),
        numbered(5),
    );
    let client: &Client = &server;

    let replies = std::thread::scope(|scope| {
        let asking = [(); 8].map(|()| scope.spawn(|| query(client, "v?endkey=3&cache_ttl=3600")));
        asking.map(|thread| thread.join().unwrap().expect(200))
    });

    let misses = replies
        .iter()
        .filter(|reply| reply.header("x-cache") == Some("miss"));
    assert_eq!(misses.count(), 1);
    assert!(replies.iter().all(|reply| reply.body == replies[0].body));
}
