//! Live views, and purging the cache.

use serde_json::{Value, json};

use super::{DESIGN, by_n, define, numbered, query, serve};
use crate::support::{Client, Events, column, eventually};

fn follow(client: &Client, view: &str) -> Events {
    Events::open(
        client,
        &format!("{DESIGN}/_view/{view}&feed=eventsource"),
        &[],
    )
}

fn keys(events: &mut Events) -> Value {
    column(&events.data()["rows"], "key")
}

#[test]
fn a_reply_comes_at_once_and_again_only_when_it_differs() {
    let server = serve(&by_n(), numbered(3));
    let mut first = follow(&server, "v?descending=true&limit=2&heartbeat=100");
    assert_eq!(
        first.data(),
        query(&server, "v?descending=true&limit=2").json()
    );

    server.put("/b/docs/doc0000", &json!({"n": -1})).expect(200);
    assert_eq!(first.block().unwrap(), ": heartbeat\n\n");
    server.put("/b/docs/new", &json!({"n": 9})).expect(200);
    let mut second = follow(&server, "v?descending=true&limit=2");
    assert_eq!(
        [keys(&mut first), keys(&mut second)],
        [json!([9, 2]), json!([9, 2])]
    );

    drop(first);
    server.flush_bucket("b");
    assert_eq!(keys(&mut second), json!([]));
}

#[test]
fn documents_in_a_reply_are_followed_too_and_stay_on_one_line() {
    let server = serve(&by_n(), numbered(1));
    let mut events = follow(&server, "v?include_docs=true&limt=1");
    assert!(events.head.header("x-warning").unwrap().contains("limit"));
    events.data();
    (server.request("PUT", "/b/docs/doc0000", &[], "{\"n\": 0,\r\n\"more\": 1}")).expect(200);
    assert_eq!(events.data()["rows"][0]["doc"]["more"], 1);
}

#[test]
fn a_subscriber_follows_a_new_definition_and_is_told_when_the_view_goes() {
    let server = serve(&by_n(), numbered(2));
    let mut events = follow(&server, "v?");
    assert_eq!(keys(&mut events), json!([0, 1]));
    define(
        &server,
        &json!({"v": {"map": "function (doc) { emit(doc.n + 10, null); }"}}),
    );
    assert_eq!(keys(&mut events), json!([10, 11]));

    server.delete(DESIGN).expect(200);
    assert!(
        events
            .block()
            .unwrap()
            .starts_with("event: error\ndata: {\"error\":\"not_found\"")
    );
    assert_eq!(events.block(), None);

    define(&server, &by_n());
    let mut events = follow(&server, "v?");
    events.data();
    server.delete("/pools/default/buckets/b").expect(200);
    assert_eq!(events.data()["error"], "not_found");
}

#[test]
fn a_query_that_cannot_be_followed_gets_its_status() {
    let long = json!({"v": {"map": "function (doc) { emit(doc.n, doc.text); }"}});
    let text = "x".repeat(10_000);
    let server = serve(
        &long,
        (0..500).map(|n| (n.to_string(), json!({"n": n, "text": text}))),
    );
    for (view, status, cause) in [
        ("v?feed=eventsource", 400, "4 MiB"),
        ("v?feed=eventsource&limit=x", 400, "limit"),
        ("v?feed=longpoll", 400, "eventsource"),
        ("absent?feed=eventsource", 404, "absent"),
    ] {
        assert!(query(&server, view).expect(status).reason().contains(cause));
    }
    assert_eq!(
        keys(&mut follow(&server, "v?limit=300"))
            .as_array()
            .unwrap()
            .len(),
        300
    );
}

#[test]
fn a_slow_subscriber_ends_with_the_latest_reply() {
    let count = json!({"v": {"map": "function (doc) { emit(null); }", "reduce": "_count"}});
    let server = serve(&count, numbered(1));
    let mut events = follow(&server, "v?");
    for n in 0..100 {
        server.put(&format!("/b/docs/{n}"), &json!({})).expect(200);
    }
    let mut last = 0;
    while last < 101 {
        let count = events.data()["rows"][0]["value"].as_u64().unwrap();
        assert!(count > std::mem::replace(&mut last, count));
    }
}

#[test]
fn a_cache_is_purged_by_a_route_or_a_header() {
    let mut views = by_n();
    views["other"] = views["v"].clone();
    let server = serve(&views, numbered(1));
    let is_hit =
        |view| query(&server, &format!("{view}?cache_ttl=999")).header("x-cache") == Some("hit");
    for (path, purges_other) in [
        ("/b", true),
        (DESIGN, true),
        ("/b/_design/d/_view/v", false),
    ] {
        eventually("both are cached", || is_hit("v") && is_hit("other"));
        server.delete(&format!("{path}/_cache")).expect(200);
        assert_eq!([is_hit("v"), is_hit("other")], [false, !purges_other]);
    }
    server.delete("/b/_design/absent/_cache").expect(404);

    server.put("/b/docs/new", &json!({"n": 1})).expect(200);
    let path = format!("{DESIGN}/_view/v?cache_ttl=999");
    assert_eq!(server.get(&path).json()["total_rows"], 1);
    let fresh = server.request(
        "GET",
        &path,
        &[("cache-control", "max-age=0, No-Cache")],
        "",
    );
    assert_eq!(fresh.json()["total_rows"], 2);
    assert!(is_hit("v") && server.get(&path).json()["total_rows"] == 2);
}
