//! The change feed.

use std::io::BufReader;

use serde_json::{Value, json};

use super::{json_of_size, refused, store};
use crate::support::{Client, Events, Reply, Server, column, eventually};

#[track_caller]
fn page(client: &Client, query: &str) -> Value {
    (client.get(&format!("/b/_changes?{query}")).expect(200)).json()
}

fn since(page: &Value) -> String {
    format!("since={}", page["next"].as_str().unwrap())
}

#[track_caller]
fn ids(client: &Client, query: &str) -> Value {
    column(&page(client, query)["rows"], "id")
}

#[test]
fn rows_show_each_documents_latest_version_and_why_others_went() {
    let server = Server::with_bucket("b");
    store(&server, "old", "0");
    let start = since(&page(&server, "since=now"));
    store(&server, "a", "1");
    let a = store(&server, "a", r#"{"n": 2}"#).json();
    let bytes = store(&server, "%FF", [0xff]).json();
    let deleted = server.delete("/b/docs/old").json();
    store(&server, "brief?expires=1", "1");
    let query = format!("{start}&include_docs=true");
    eventually("the expiry shows", || ids(&server, &query)[3] == "brief");

    let all = page(&server, &query);
    let expected = json!([
        {"id": "a", "cas": a["cas"], "doc": {"n": 2}},
        {"id_base64": "/w==", "cas": bytes["cas"], "base64": "/w=="},
        {"id": "old", "cas": deleted["cas"], "deleted": true},
        {"id": "brief", "cas": all["rows"][3]["cas"], "deleted": true, "expired": true},
    ]);
    assert_eq!(all["rows"], expected);
    assert_eq!(
        page(&server, "")["rows"][0],
        json!({"id": "a", "cas": a["cas"]})
    );
    assert_eq!(
        page(&server, &since(&all)),
        json!({"rows": [], "next": all["next"]})
    );
}

#[test]
fn filters_choose_by_prefix_type_and_collection() {
    let server = Server::with_bucket("b");
    server.create_collection("b", "s.c");
    let typed = |key, kind| (key, json!({"type": kind}));
    server.load(
        "b",
        [
            typed("x:1", "beer"),
            typed("x:2", "user"),
            typed("y:1", "beer"),
            typed("z", "user"),
        ],
    );
    store(&server, "x:1?collection=s.c", "{}");
    server.delete("/b/docs/z").expect(200);

    assert_eq!(ids(&server, "prefix=x:"), json!(["x:1", "x:2"]));
    assert_eq!(ids(&server, "type=beer"), json!(["x:1", "y:1", "z"]));
    assert_eq!(ids(&server, "collection=s.c"), json!(["x:1"]));
    let everywhere = page(&server, "collection=*&prefix=x:1");
    assert_eq!(
        column(&everywhere["rows"], "collection"),
        json!(["_default._default", "s.c"])
    );
}

#[test]
fn pages_go_on_across_restarts_and_never_split_an_atomic_write() {
    let mut server = Server::with_bucket("b");
    server.load("b", ["a", "b", "c"].map(|key| (key, json!(1))));
    let lines = ["d", "e", "f", "g"].map(|id| json!({"id": id, "doc": 1}).to_string());
    (server.request("POST", "/b/_bulk?atomic=true", &[], lines.join("\n"))).expect(200);
    server.load("b", ["e", "h"].map(|key| (key, json!(2))));

    let mut place = String::new();
    for (expected, more) in [("ab", true), ("cdfg", true), ("eh", false)] {
        let found = page(&server, &format!("{place}&limit=2"));
        assert_eq!(
            column(&found["rows"], "id"),
            json!(expected.chars().collect::<Vec<_>>())
        );
        assert_eq!(found["more"] == true, more);
        place = since(&found);
        server = if more {
            server.kill_and_restart()
        } else {
            server.restart()
        };
    }
    assert_eq!(ids(&server, &place), json!([]));
}

#[test]
fn a_cursor_that_cannot_be_honoured_is_gone() {
    let server = Server::with_bucket("b");
    server.create_bucket("other");
    server.create_collection("b", "s.c");
    let place = since(&page(&server, ""));
    refused(
        server.get(&format!("/other/_changes?{place}")),
        410,
        "another bucket",
    );

    server.drop_collection("b", "s.c");
    server.create_collection("b", "s.c");
    for collection in ["s.c", "*"] {
        refused(
            server.get(&format!("/b/_changes?{place}&collection={collection}")),
            410,
            "dropped",
        );
    }
    assert_eq!(ids(&server, &place), json!([]));

    server.flush_bucket("b");
    for route in ["_changes?", "_changes?feed=eventsource&", "_export?"] {
        refused(server.get(&format!("/b/{route}{place}")), 410, "flush");
    }
}

#[test]
fn a_cursor_behind_forgotten_deletions_is_gone_but_a_new_reader_can_page() {
    let server = Server::start_with(&["--segment-bytes", "4096"]);
    let settings = json!({"name": "b", "tombstoneRetention": 0});
    server.post("/pools/default/buckets", &settings).expect(202);
    server.load("b", ["first", "second"].map(|key| (key, json!(1))));
    let place = since(&page(&server, ""));
    server.load("b", (0..2000).map(|n| (format!("k{n}"), json!(n))));
    let lines: Vec<_> = (0..2000)
        .map(|n| format!(r#"{{"id":"k{n}","deleted":true}}"#))
        .collect();
    (server.request("POST", "/b/_bulk", &[], lines.join("\n"))).expect(200);

    let resume = || server.get(&format!("/b/_changes?{place}"));
    eventually("the deletions are forgotten", || resume().status != 200);
    refused(resume(), 410, "no longer recorded");
    let first = page(&server, "limit=1");
    assert_eq!(
        ids(&server, &format!("{}&limit=1", since(&first))),
        json!(["second"])
    );
}

#[test]
fn bad_parameters_are_named() {
    let server = Server::with_bucket("b");
    for (query, cause) in [
        ("since=12", "not a cursor"),
        ("since=1-1.8.7.5.0", "not a cursor"),
        ("feed=continuous", "longpoll or eventsource"),
        ("limit=-1", "limit"),
        ("include_doc=true", "include_docs"),
        ("feed=longpoll&timeout=soon", "timeout"),
    ] {
        refused(server.get(&format!("/b/_changes?{query}")), 400, cause);
    }
    refused(
        server.get("/b/_changes?collection=s.c"),
        404,
        r#"Scope with name "s" is not found"#,
    );
}

#[test]
fn a_long_poll_waits_for_a_row_that_it_wants() {
    let server = Server::with_bucket("b");
    let empty = page(&server, "feed=longpoll&timeout=20");
    assert_eq!(empty["rows"], json!([]));

    let path = format!("/b/_changes?feed=longpoll&prefix=w&{}", since(&empty));
    let waiting = server.send("GET", &path, &[], "").unwrap();
    store(&server, "other", "1");
    store(&server, "wanted", "1");
    let reply = Reply::read(&mut BufReader::new(waiting), "GET").unwrap();
    assert_eq!(column(&reply.json()["rows"], "id"), json!(["wanted"]));
}

#[test]
fn an_event_stream_beats_resumes_and_says_why_it_ends() {
    const PATH: &str = "/b/_changes?feed=eventsource&since=now&include_docs=true&heartbeat=100";
    let server = Server::with_bucket("b");
    let mut events = Events::open(&server, PATH, &[("accept-encoding", "gzip")]);
    for _ in 0..2 {
        assert!(events.block().unwrap().ends_with(": heartbeat\n\n"));
    }
    store(&server, "a%0Adata:%20b", "{\r\n  \"n\": 1\n}\n");
    let row = events.data();
    assert_eq!(
        (&row["id"], &row["doc"]),
        (&json!("a\ndata: b"), &json!({"n": 1}))
    );

    store(&server, "large", json_of_size(2 << 20));
    let mut events = Events::open(&server, PATH, &[("last-event-id", &events.last_id)]);
    assert_eq!(events.data()["doc"].as_str().unwrap().len(), (2 << 20) - 2);
    server.flush_bucket("b");
    assert_eq!(events.data()["error"], "gone");
    assert_eq!(events.block(), None);

    let mut events = Events::open(&server, PATH, &[]);
    server.delete("/pools/default/buckets/b").expect(200);
    assert_eq!(events.data()["error"], "not_found");
}

#[test]
fn a_reader_that_takes_nothing_stops_no_write_and_misses_none() {
    let server = Server::with_bucket("b");
    let mut events = Events::open(
        &server,
        "/b/_changes?feed=eventsource&include_docs=true",
        &[],
    );
    let body = json!("x".repeat(10_000));
    for batch in 0..20 {
        server.load(
            "b",
            (0..100).map(|n| ((100 * batch + n).to_string(), body.clone())),
        );
    }
    for n in 0..2000 {
        assert_eq!(events.data()["id"], n.to_string());
    }
    server.stop();
    while events.block().is_some() {}
}

#[test]
fn a_reader_needs_its_right_for_as_long_as_it_listens() {
    let server = Server::with_bucket("b");
    server.create_collection("b", "s.c");
    let user = json!({"password": "p", "roles": ["data_reader[b:s:c]"]});
    server.put("/_users/u", &user).expect(200);
    let reader = server.as_user("u", "p");
    for query in ["", "collection=*"] {
        reader.get(&format!("/b/_changes?{query}")).expect(403);
    }
    let mut events = Events::open(&reader, "/b/_changes?feed=eventsource&collection=s.c", &[]);
    server.delete("/_users/u").expect(200);
    store(&server, "secret?collection=s.c", "1");
    while let Some(block) = events.block() {
        assert!(!block.contains("secret"));
    }
}

#[test]
fn an_incremental_export_has_the_changes_and_deletions_after_the_last() {
    let lines = |reply: Reply| -> Vec<Value> {
        (reply
            .expect(200)
            .text()
            .lines()
            .map(|it| serde_json::from_str(it).unwrap()))
        .collect()
    };
    let server = Server::with_bucket("b");
    server.load(
        "b",
        ["kept", "changed", "deleted"].map(|key| (key, json!(1))),
    );
    let full = lines(server.get("/b/_export"));
    store(&server, "changed", "2");
    server.delete("/b/docs/deleted").expect(200);

    let cursor = full[0]["cursor"].as_str().unwrap();
    let later = lines(server.get(&format!("/b/_export?since={cursor}")));
    assert_eq!(
        (&later[0]["taproom_export"], &later[0]["since"]),
        (&json!(3), &json!(cursor))
    );
    let expected = [
        json!({"id": "changed", "xattrs": {}, "doc": 2}),
        json!({"id": "deleted", "deleted": true}),
        json!({"count": 2}),
    ];
    assert_eq!(later[1..], expected);
    assert_eq!(
        lines(server.get("/b/_export")).last(),
        Some(&json!({"count": 2}))
    );
    refused(
        server.get("/b/_export?since=yesterday"),
        400,
        "not a cursor",
    );
}
