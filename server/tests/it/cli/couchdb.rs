//! CouchDB's documents have one reading, whatever wraps them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::json::BY_ID;
use super::{Outcome, Shell, preview};
use crate::support::Server;

/// What a bucket would hold after the writes that a dry run printed: each key's `n`.
fn stored(outcome: &Outcome) -> Value {
    let mut bucket = BTreeMap::new();
    for row in outcome.rows() {
        let key = row["id"].as_str().unwrap().to_owned();
        match row.get("doc") {
            Some(doc) => bucket.insert(key, doc["n"].clone()),
            None => bucket.remove(&key),
        };
    }
    json!(bucket)
}

fn lines(values: &[Value]) -> String {
    let lines: Vec<_> = values.iter().map(Value::to_string).collect();
    lines.join("\n")
}

fn change(doc: &Value) -> Value {
    json!({"seq": "1-g", "id": doc["_id"], "changes": [{"rev": doc["_rev"]}], "doc": doc})
}

/// The same revisions in each layout that can hold several of one document.
fn wrappings(docs: &[Value]) -> Vec<String> {
    let each = |wrap: fn(&Value) -> Value| docs.iter().map(wrap).collect::<Vec<_>>();
    let rows = each(
        |doc| json!({"id": doc["_id"], "key": doc["_id"], "value": {"rev": doc["_rev"]}, "doc": doc}),
    );
    let batches = lines(&each(|doc| json!([doc])));
    let pages = each(|doc| json!({"docs": [doc]}));
    let pouchdb = json!({"version": "1.2.6", "db_type": "http", "db_info": {"db_name": "d"}});
    let couchbackup = json!({"name": "@cloudant/couchbackup", "version": "2.9.0", "mode": "full"});
    vec![
        lines(docs),
        json!(docs).to_string(),
        format!("{:#}", json!({"new_edits": false, "docs": docs})),
        json!({"docs": docs, "bookmark": "g1"}).to_string(),
        json!({"total_rows": 9, "offset": 0, "rows": rows}).to_string(),
        lines(&rows),
        json!(rows).to_string(),
        json!(pages).to_string(),
        json!(each(|doc| json!({"ok": doc}))).to_string(),
        json!({"results": each(|doc| json!({"id": doc["_id"], "docs": [{"ok": doc}]}))})
            .to_string(),
        format!("{couchbackup}\n{batches}"),
        format!("{pouchdb}\n{}\n{{\"seq\":7}}\n", lines(&pages)),
        batches,
    ]
}

#[test]
fn the_same_revisions_win_in_every_wrapper() {
    let docs = [
        json!({"_id": "highest", "_rev": "10-a", "n": 1}),
        json!({"_id": "highest", "_rev": "9-f", "n": 2}),
        json!({"_id": "tie", "_rev": "2-a", "n": 3}),
        json!({"_id": "tie", "_rev": "2-b", "n": 4}),
        json!({"_id": "live", "_rev": "2-a", "n": 5}),
        json!({"_id": "live", "_rev": "3-b", "_deleted": true}),
        json!({"_id": "gone", "_rev": "1-a", "n": 6}),
        json!({"_id": "gone", "_rev": "2-b", "_deleted": true, "_revisions": {"start": 2, "ids": ["b", "a"]}}),
        json!({"_id": "never", "_rev": "2-b", "_deleted": true}),
    ];
    let expected = json!({"highest": 1, "live": 5, "tie": 4});
    for content in wrappings(&docs) {
        assert_eq!(
            stored(&preview(&content, "").succeeds()),
            expected,
            "{content}"
        );
        let in_folder = Shell::offline()
            .write("dump/a.json", &content)
            .run("load dump --dry-run=99");
        assert_eq!(stored(&in_folder.succeeds()), expected, "{content}");
    }
    let shell = Shell::offline();
    for (number, doc) in docs.iter().enumerate() {
        shell.write(&format!("files/{number}.json"), doc.to_string());
    }
    assert_eq!(
        stored(&shell.run("load files --dry-run=99").succeeds()),
        expected
    );

    // A revision that loses its place takes its key with it.
    let by_n = stored(&preview(lines(&docs), "--key n%n%").succeeds());
    assert_eq!(by_n, json!({"n1": 1, "n4": 4, "n5": 5}));
    let counted = stored(&preview(lines(&docs), "--key #MONO_INCR#").succeeds());
    assert_eq!(counted, json!({"1": 1, "4": 4, "5": 5}));
}

#[test]
fn the_leaves_of_random_revision_trees_give_couchdb_s_winner_in_any_order() {
    let random = &mut fastrand::Rng::with_seed(13);
    let (mut docs, mut expected) = (Vec::new(), BTreeMap::new());
    for id in (0..300).map(|id| format!("d{id}")) {
        let mut live = Vec::new();
        for branch in 0..random.usize(1..5) {
            let (number, is_deleted) = (random.usize(2..13), random.bool());
            let hash = |at: usize| {
                if at == 1 {
                    "root".into()
                } else {
                    format!("{branch}x{at}")
                }
            };
            let history: Vec<String> = (1..=number).rev().map(hash).collect();
            docs.push(json!({
                "_id": id, "_rev": format!("{number}-{}", history[0]), "n": branch,
                "_deleted": is_deleted, "_revisions": {"start": number, "ids": history},
            }));
            live.extend((!is_deleted).then_some((number, branch)));
        }
        // An older dump's copy, which every branch has outgrown.
        docs.push(json!({"_id": id, "_rev": "1-root", "n": "root"}));
        expected.extend(live.into_iter().max().map(|(_, branch)| (id, branch)));
    }
    for _ in 0..3 {
        random.shuffle(&mut docs);
        assert_eq!(
            stored(&preview(lines(&docs), "").succeeds()),
            json!(expected)
        );
    }
}

#[test]
fn a_winner_that_was_passed_over_is_not_lost_in_silence() {
    let docs = [
        json!({"_id": "a", "_rev": "1-b"}),
        json!({"_id": "a", "_rev": "1-a"}),
        json!({"_id": "a", "_rev": "2-c", "_deleted": true, "_revisions": {"ids": ["c", "b"]}}),
    ];
    (preview(lines(&docs), "").fails("1 record was rejected"))
        .says("line 3: it deletes the winning revision");
}

#[test]
fn a_changes_feed_is_replayed_in_order() {
    let design = |rev: &str| {
        let mut design: Value = serde_json::from_str(BY_ID).unwrap();
        (design["_id"], design["_rev"]) = ("_design/app".into(), rev.into());
        design
    };
    let docs = [
        json!({"_id": "kept", "_rev": "1-a", "n": 1}),
        design("1-a"),
        json!({"_id": "gone", "_rev": "1-a", "n": 2}),
        json!({"_id": "kept", "_rev": "2-b", "n": 3}),
        json!({"_id": "gone", "_rev": "2-b", "_deleted": true}),
        design("2-b"),
    ];
    let mut changes: Vec<_> = docs.iter().map(change).collect();
    changes.push(
        json!({"seq": 9, "id": "old", "changes": [{"rev": "2-b"}], "deleted": true, "doc": null}),
    );
    let server = Server::with_bucket("b");
    let shell = Shell::new(&server);
    for feed in [
        json!({"results": changes, "last_seq": "9-g", "pending": 0}).to_string(),
        format!(
            "{}\n\n{{\"last_seq\":\"9-g\",\"pending\":0}}",
            lines(&changes)
        ),
    ] {
        server.load("b", [("old", json!({}))]);
        shell
            .pipe(feed, "load - --bucket b")
            .succeeds()
            .says("2 deleted")
            .says("1 design document");
        assert_eq!(shell.run("query b app/by_id").column("id"), json!(["kept"]));
        assert_eq!(server.get("/b/_stats").json()["items"], 1);
        assert_eq!(server.get("/b/docs/kept").json(), docs[3]);
    }
    let bare = r#"{"results":[{"seq":1,"id":"a","changes":[{"rev":"1-a"}]}],"last_seq":1}"#;
    preview(bare, "--key %id%").fails("include_docs=true");
}

#[test]
fn a_wrapper_larger_than_any_record_is_streamed() {
    let padding = "x".repeat(1 << 20);
    let docs: Vec<_> = (0..34)
        .map(|id| format!(r#"{{"_id":"{id}","x":"{padding}"}}"#))
        .collect();
    let dump = format!(r#"{{"docs":[{}]}}"#, docs.join(","));
    Shell::offline()
        .pipe(dump, "load - --dry-run=0")
        .succeeds()
        .says("34 to write");
}

#[test]
fn the_rows_of_a_couchbase_view_give_their_documents() {
    let rows =
        r#"{"rows":[{"id":"a","key":1,"doc":{"meta":{"id":"a","rev":"1-0"},"json":{"n":1}}}]}"#;
    assert_eq!(
        preview(rows, "").succeeds().rows(),
        [json!({"id": "a", "doc": {"n": 1}})]
    );
}

#[test]
fn a_couchdb_dump_keeps_its_ids_and_its_views_work() {
    let design = BY_ID.replacen('{', r#"{"_id":"_design/app","_rev":"1-x","#, 1);
    let dump = format!(
        r#"{{"total_rows":4,"offset":0,"rows":[
{{"id":"_design/app","key":"_design/app","value":{{"rev":"1-x"}},"doc":{design}}},
{{"id":"a","key":"a","value":{{"rev":"1-y"}},"doc":{{"_id":"a","_rev":"1-y","id":"other"}}}},
{{"id":"b","key":"b","value":{{"rev":"1-y"}},"doc":{{"_id":"b"}}}},
{{"key":"missing","error":"not_found"}},
{{"id":"gone","key":"gone","value":{{"rev":"2-z","deleted":true}},"doc":null}}
]}}"#
    );
    let server = Server::start();
    let shell = Shell::new(&server);
    (shell.pipe(dump, "load - --bucket b").succeeds())
        .says("b: 2 written, 0 overwritten, 1 deleted, 1 skipped, 0 rejected, 1 design document");
    assert_eq!(
        shell.run("query b app/by_id").column("key"),
        json!(["a", "b"])
    );

    let bulk = r#"{"new_edits":false,"docs":[{"_id":"b","_deleted":true},{"name":"no id"}]}"#;
    shell
        .pipe(bulk, "load - --bucket b")
        .succeeds()
        .says("1 written, 0 overwritten, 1 deleted");
    let rows = shell.run("query b app/by_id");
    assert_eq!(rows.column("key"), rows.column("id"));
    assert_eq!(rows.rows().len(), 2);
    server.get("/b/docs/b").expect(404);

    preview(r#"{"rows":[{"id":"a","key":"a","value":{}}]}"#, "").fails("include_docs=true");
}

#[test]
fn a_document_that_merely_has_docs_or_rows_is_not_unwrapped() {
    for line in [
        r#"{"docs":[{"id":"inner"}],"id":"outer"}"#,
        r#"{"id":"outer","rows":[{"key":1}]}"#,
    ] {
        assert_eq!(preview(line, "").succeeds().column("id"), json!(["outer"]));
    }
}

#[test]
fn outside_couchdb_s_formats_a_field_named_deleted_is_only_data() {
    let server = Server::start();
    let line = r#"{"_id":"a","_deleted":true}"#;
    Shell::new(&server)
        .pipe(line, "load - --bucket b")
        .succeeds();
    assert_eq!(server.get("/b/docs/a").text(), line);
}
