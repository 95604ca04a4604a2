//! What survives: kills, damaged files, and more data than memory.

mod concurrency;
mod expiry;
mod kill;
mod memory;
mod recovery;
mod shortages;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::Client;

/// What bucket `b` should hold.
type Contents = BTreeMap<String, Value>;

const VIEW: &str = "/b/_design/d/_view/v";

/// Creates bucket `b`, with hot type `beer` and a view of every document's `n`.
fn create_bucket(server: &Client, quota_mib: u64) {
    let settings = json!({"name": "b", "ramQuotaMB": quota_mib, "hotTypes": "beer"});
    server.post("/pools/default/buckets", &settings).expect(202);
    let view = json!({"map": "function (doc, meta) { emit(meta.id, doc.n); }", "reduce": "_sum"});
    server
        .put("/b/_design/d", &json!({"views": {"v": view}}))
        .expect(201);
}

fn document(kind: &str, n: u64, bytes: usize) -> Value {
    json!({"type": kind, "n": n, "text": format!("<{kind} {n}>{}", ".".repeat(bytes))})
}

/// Writes `count` documents with keys such as `beer:7`.
fn fill(server: &Client, kind: &str, count: u64, bytes: usize) -> Contents {
    let documents: Vec<_> = (0..count)
        .map(|n| (format!("{kind}:{n}"), document(kind, n, bytes)))
        .collect();
    for batch in documents.chunks(500) {
        server.load("b", batch.to_vec());
    }
    documents.into_iter().collect()
}

/// The number at a path such as `items` or `types/beer/items` in `_stats`.
#[track_caller]
fn stat(server: &Client, path: &str) -> u64 {
    let stats = server.get("/b/_stats").expect(200).json();
    let number = stats.pointer(&format!("/{path}")).and_then(Value::as_u64);
    number.unwrap_or_else(|| panic!("no {path} in {stats}"))
}

fn rows(server: &Client, path: &str) -> Vec<Value> {
    serde_json::from_value(server.get(path).expect(200).json()["rows"].take()).unwrap()
}

fn id(row: &Value) -> String {
    row["id"].as_str().unwrap().to_owned()
}

/// The documents that these keys have.
fn read<'a>(server: &Client, keys: impl IntoIterator<Item = &'a String>) -> Contents {
    let mut found = Contents::new();
    for keys in keys.into_iter().collect::<Vec<_>>().chunks(500) {
        let reply = server
            .post("/b/_multiget", &json!({"keys": keys}))
            .expect(200)
            .json();
        for row in reply["rows"].as_array().unwrap() {
            match row.get("doc") {
                Some(doc) => drop(found.insert(id(row), doc.clone())),
                None => assert_eq!(row["error"], "not_found", "{row}"),
            }
        }
    }
    found
}

/// Reports only the first difference, since there may be thousands of entries.
#[track_caller]
fn assert_same(what: &str, found: &Contents, expected: &Contents) {
    for key in expected.keys().chain(found.keys()) {
        assert_eq!(found.get(key), expected.get(key), "{what}: {key}");
    }
}

/// Checks that documents, keys, counts, view rows and the reduction all tell the same story.
#[track_caller]
fn assert_holds(server: &Client, expected: &Contents) {
    assert_same("documents", &read(server, expected.keys()), expected);

    let mut listed = Vec::new();
    let mut page = rows(server, "/b/_all_docs?limit=1000");
    while let Some(last) = page.last().map(id) {
        listed.extend(page.iter().map(id));
        page = rows(server, &format!("/b/_all_docs?limit=1000&after={last}"));
    }
    assert!(
        listed.iter().eq(expected.keys()),
        "_all_docs lists {listed:?}"
    );

    assert_eq!(stat(server, "items"), expected.len() as u64, "items");
    let beers = expected
        .values()
        .filter(|doc| doc["type"] == "beer")
        .count();
    assert_eq!(
        stat(server, "types/beer/items"),
        beers as u64,
        "items of one type"
    );

    let view = rows(server, &format!("{VIEW}?reduce=false"));
    let emitted = view
        .iter()
        .map(|row| (id(row), row["value"].clone()))
        .collect();
    let numbers = expected
        .iter()
        .map(|(key, doc)| (key.clone(), doc["n"].clone()))
        .collect();
    assert_same("view", &emitted, &numbers);
    assert_eq!(view.len(), expected.len(), "view rows");
    let sum = numbers
        .values()
        .map(|n| n.as_u64().unwrap())
        .reduce(|sum, n| sum + n);
    let reduced = rows(server, VIEW)
        .first()
        .map(|row| row["value"].as_u64().unwrap());
    assert_eq!(reduced, sum, "reduction");
}
