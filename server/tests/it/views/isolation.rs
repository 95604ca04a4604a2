//! Trouble in one view, document or bucket stays there.
//!
//! The functions that loop are given longer than a test waits, so a request that had to wait for
//! one would fail the test however fast the machine is.

use std::fs;

use serde_json::{Value, json};

use super::{DESIGN, by_n, column, define, info, numbered, query, rows, serve};
use crate::support::{Client, Server, bucket_path, eventually, find_in_log, rewrite};

const ENDLESS_SCRIPTS: [&str; 2] = ["--script-timeout-ms", "600000"];
const LOOPING_MAP: &str = "function (doc) { while (/x/) {} }";

fn in_boa() -> Value {
    let reduce = "function (keys, values) { return sum(values) }";
    json!({"map": "doc => emit(doc.n, 1)", "engine": "boa", "reduce": reduce})
}

#[track_caller]
fn define_in(client: &Client, path: &str, views: &Value) {
    client.put(path, &json!({"views": views})).expect(201);
}

#[track_caller]
fn first_value(client: &Client, path: &str) -> Value {
    client.get(path).expect(200).json()["rows"][0]["value"].take()
}

/// The names of the server's threads.
#[cfg(target_os = "linux")]
fn threads(server: &Server) -> Vec<String> {
    let tasks = fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap();
    let name = |task: fs::DirEntry| fs::read_to_string(task.path().join("comm")).ok();
    tasks.flatten().filter_map(name).collect()
}

#[test]
fn reductions_that_loop_hold_up_no_other_bucket_and_no_indexer() {
    let server = Server::start_with(&ENDLESS_SCRIPTS);
    for bucket in ["b", "other"] {
        server.create_bucket(bucket);
        server.load(bucket, numbered(10));
    }
    let looping = json!({"map": "doc => emit(doc.n, 1)", "reduce": "function () { for (;;); }"});
    define(
        &server,
        &(0..12)
            .map(|n| (format!("v{n}"), looping.clone()))
            .collect(),
    );
    // After a restart no document is resident.
    let server = server.restart();
    assert_eq!(rows(&server, "v0?reduce=false").len(), 10);
    let ask = |n| server.send("GET", &format!("{DESIGN}/_view/v{}", n % 12), &[], "");
    let _waiting: Vec<_> = (0..48).map(|n| ask(n).unwrap()).collect();

    for bucket in ["b", "other"] {
        let design = format!("/{bucket}/_design/sound");
        define_in(&server, &design, &json!({"v": in_boa()}));
        server.put(&format!("/{bucket}/docs/new"), &json!({"n": -1}));
        let reply = server.get(&format!("{design}/_view/v?reduce=false"));
        assert_eq!(reply.expect(200).json()["total_rows"], 11);
    }
    assert_eq!(first_value(&server, "/other/_design/sound/_view/v"), 11);
    assert_eq!(server.get("/other/docs/doc0003").expect(200).json()["n"], 3);
    assert_eq!(server.get("/other/_stats").json()["disk_reads"], 1);
}

#[test]
fn maps_that_loop_hold_up_no_other_bucket_and_no_compiled_view() {
    let server = Server::start_with(&ENDLESS_SCRIPTS);
    for bucket in ["b", "other"] {
        server.create_bucket(bucket);
        server.load(bucket, numbered(1));
    }
    define(&server, &by_n());
    assert_eq!(rows(&server, "v").len(), 1);
    for n in 0..8 {
        let views = json!({"v": {"map": LOOPING_MAP}});
        define_in(&server, &format!("/b/_design/looping{n}"), &views);
    }

    server.put("/b/docs/new", &json!({"n": -1}));
    assert_eq!(column(&server, "v", "key"), json!([-1, 0]));
    define_in(&server, "/other/_design/d", &json!({"v": in_boa()}));
    assert_eq!(first_value(&server, "/other/_design/d/_view/v"), 1);
}

#[test]
fn the_build_of_a_new_view_does_not_delay_its_siblings() {
    let server = Server::start_with(&ENDLESS_SCRIPTS);
    server.create_bucket("b");
    server.load("b", numbered(3));
    let mut views = json!({"compiled": by_n()["v"], "boa": in_boa()});
    define(&server, &views);
    assert_eq!(column(&server, "boa", "value"), json!([3]));
    assert_eq!(rows(&server, "compiled").len(), 3);

    views["new"] = json!({"map": LOOPING_MAP});
    define(&server, &views);

    for count in 4..8 {
        server.put(&format!("/b/docs/new{count}"), &json!({"n": count}));
        assert_eq!(rows(&server, "compiled").len(), count);
        assert_eq!(column(&server, "boa", "value"), json!([count]));
    }
    query(&server, "new?connection_timeout=1").expect(503);
    assert_ne!(info(&server)["pending_docs"], 0);
}

#[cfg(target_os = "linux")]
#[test]
fn views_share_a_fixed_number_of_threads() {
    let server = Server::start();
    let buckets = ["a", "b", "c", "d"];
    let designs = || (0..100).map(|n| format!("/{}/_design/d{n}", buckets[n % 4]));
    for bucket in buckets {
        server.create_bucket(bucket);
    }
    let others = |names: &[String]| names.iter().filter(|it| !it.starts_with("view-")).count();
    let others_before = others(&threads(&server));
    for design in designs() {
        define_in(&server, &design, &by_n());
    }
    for bucket in buckets {
        server.load(bucket, numbered(200));
    }
    for design in designs() {
        let reply = server.get(&format!("{design}/_view/v?limit=0"));
        assert_eq!(reply.expect(200).json()["total_rows"], 200);
    }

    let names = threads(&server);
    assert!(
        (1..=24).contains(&(names.len() - others(&names))),
        "{names:?}"
    );
    // The store's own pools grow a little with the writes.
    assert!(others(&names) < others_before + 25, "{names:?}");
}

#[test]
fn a_damaged_document_fails_only_its_own_row() {
    let text = |n| format!("the text of {n}");
    let documents = (0..3).map(|n| (format!("doc{n}"), json!({"n": n, "text": text(n)})));
    let server = serve(&by_n(), documents);
    assert_eq!(rows(&server, "v").len(), 3);
    let folder = server.stop();
    let (segment, offset) = find_in_log(folder.path(), &text(1));
    rewrite(&segment, |log| log[offset] ^= 1);
    let server = Server::start_in(folder, &[]);

    let rows = rows(&server, "v?include_docs=true");

    assert_eq!(
        rows[1],
        json!({"id": "doc1", "key": 1, "value": null, "doc": null, "error": "damaged"})
    );
    for n in [0, 2] {
        assert_eq!(rows[n]["doc"]["text"], text(n));
    }
    let request = json!({"map": "doc => emit(doc.n)", "keys": ["doc0", "doc1"]});
    let trial = server.post("/b/_try_view", &request).expect(200).json();
    assert_eq!(
        (&trial["total_rows"], &trial["errors"][0]["id"]),
        (&json!(1), &json!("doc1"))
    );
}

#[test]
fn an_index_that_cannot_be_built_is_reported_until_it_can() {
    let server = Server::with_bucket("b");
    server.load("b", numbered(3));
    // A file in the folder's place makes writing there fail, even for root.
    let folder = bucket_path(server.data_dir(), "views");
    fs::write(&folder, "").unwrap();
    define(&server, &by_n());

    query(&server, "v").expect(503);
    eventually("it is reported", || {
        server.failing_tasks("b") == json!([r#"building the views of "d""#])
    });

    fs::remove_file(&folder).unwrap();
    eventually("it heals unasked", || {
        server.failing_tasks("b") == json!([])
    });
    assert_eq!(rows(&server, "v").len(), 3);
}
