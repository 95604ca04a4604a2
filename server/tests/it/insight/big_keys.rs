//! The list of big documents and big view keys.

use std::collections::BTreeMap;

use serde_json::json;

use super::*;

fn big_documents(client: &Client) -> Value {
    column(&big_keys(client)["documents"], "key")
}

#[test]
fn big_documents_are_listed_resident_or_not_with_their_longest_collection() {
    let server = Server::start();
    server
        .post(
            "/pools/default/buckets",
            &json!({"name": "b", "ramQuotaMB": 1}),
        )
        .expect(202);
    server
        .request("PUT", "/b/docs/binary", &[], vec![0xFF; 2 << 20])
        .expect(200);
    server
        .put("/b/docs/at-the-limit", &of_size(1 << 20))
        .expect(200);
    server
        .put("/b/docs/full", &json!(vec![0; 10_000]))
        .expect(200);
    let long = json!({"name": "ale", "reviews": [{"likes": vec![0; 10_001]}]});
    server.put("/b/docs/long", &long).expect(200);

    let collection = json!({"path": "reviews[0].likes", "items": 10_001});
    let expected = json!([
        {"key": "binary", "bytes": 2 << 20, "collection": null},
        {"key": "long", "bytes": long.to_string().len(), "collection": collection},
    ]);
    assert_eq!(big_keys(&server)["documents"], expected);
    assert_eq!(big_keys(&server.restart())["documents"], expected);
}

#[test]
fn the_list_agrees_with_a_model_through_writes_deletes_flushes_thresholds_and_crashes() {
    let mut server = server_with(&json!({"big_doc_bytes": 500}));
    let (mut threshold, mut sizes) = (500, BTreeMap::new());
    let mut random = fastrand::Rng::with_seed(3);
    for step in 1..=120 {
        let key = format!("k{}", random.u8(..8));
        if step % 40 == 0 {
            server = server.kill_and_restart();
        } else if step == 70 {
            server.flush_bucket("b");
            sizes.clear();
        } else if step % 9 == 0 {
            threshold = random.usize(200..800);
            set_guardrails(&server, &json!({"big_doc_bytes": threshold}));
        } else if random.u8(..4) == 0 {
            server.delete(&format!("/b/docs/{key}"));
            sizes.remove(&key);
        } else {
            let bytes = random.usize(10..1000);
            server
                .put(&format!("/b/docs/{key}"), &of_size(bytes))
                .expect(200);
            sizes.insert(key, bytes);
        }
        let mut expected: Vec<_> = sizes
            .iter()
            .filter(|(_, bytes)| **bytes > threshold)
            .collect();
        expected.sort_by_key(|(_, bytes)| std::cmp::Reverse(**bytes));
        let expected: Value = expected.iter().map(|(key, _)| key.as_str()).collect();
        assert_eq!(big_documents(&server), expected, "at step {step}");
    }
}

#[test]
fn an_expired_document_leaves_the_list() {
    let server = server_with(&json!({"big_doc_bytes": 10}));
    server.put("/b/docs/lasting", &of_size(100)).expect(200);
    server.put("/b/docs/brief?ttl=1", &of_size(100)).expect(200);
    crate::support::eventually("it expires", || {
        big_documents(&server) == json!(["lasting"])
    });
}

#[test]
fn documents_that_found_no_room_are_listed_once_the_bigger_ones_are_gone() {
    let server = server_with(&json!({"big_doc_bytes": 10}));
    server.put("/b/docs/least", &of_size(20)).expect(200);
    let alarmed = || {
        let active = alarms(&server)
            .into_iter()
            .filter(|alarm| alarm["active"] == true);
        active.map(|alarm| alarm["key"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(alarmed(), ["least"]);

    server.load("b", (0..2500).map(|n| (n.to_string(), of_size(100 + n))));
    assert_eq!(big_documents(&server)[0], "2499");
    assert_eq!(alarmed().len(), 100);

    server.load("b", (0..2500).map(|n| (n.to_string(), json!(0))));
    assert_eq!(big_documents(&server), json!(["least"]));
    assert_eq!(alarmed(), ["least"]);
}

#[test]
fn a_survey_during_a_change_of_design_document_is_not_taken_for_the_last_word() {
    let server = server_with(&json!({"big_key_rows": 5}));
    server.load("b", (0..10).map(|n| (n.to_string(), json!({}))));
    let client: &Client = &server;

    std::thread::scope(|scope| {
        let changes = scope.spawn(|| {
            for n in 0..30 {
                put_view(client, &format!("function (doc) {{ emit({n}) }}"));
                assert_eq!(column(&big_keys(client)["view_keys"], "key"), json!([n]));
            }
        });
        while !changes.is_finished() {
            client.get("/b/_bigkeys").expect(200);
        }
    });
}

#[test]
fn view_keys_are_big_by_rows_or_by_bytes_also_after_a_restart() {
    let server = server_with(&json!({"big_key_rows": 50, "big_key_bytes": 20_000}));
    put_view(&server, "function (doc) { emit(doc.key, doc.value) }");
    server.load(
        "b",
        (0..51).map(|n| (format!("many{n}"), json!({"key": ["a", 1]}))),
    );
    server.load(
        "b",
        (0..50).map(|n| (format!("enough{n}"), json!({"key": "b"}))),
    );
    server.load(
        "b",
        (0..3).map(|n| {
            (
                format!("wide{n}"),
                json!({"key": 7, "value": of_size(9000)}),
            )
        }),
    );

    let listed = |client: &Client| {
        let keys = big_keys(client)["view_keys"].as_array().unwrap().clone();
        let rows = |key: &Value| (key["key"].to_string(), json!([key["view"], key["rows"]]));
        keys.iter().map(rows).collect::<Value>()
    };
    let expected = json!({r#"["a",1]"#: ["d/v", 51], "7": ["d/v", 3]});
    assert_eq!(listed(&server), expected);
    let server = server.kill_and_restart();
    assert_eq!(listed(&server), expected);
    assert_eq!(column(&alarms(&server), "active"), json!([true, true]));

    server.delete("/b/docs/many0").expect(200);
    set_guardrails(&server, &json!({"big_key_bytes": null}));
    assert_eq!(listed(&server), json!({}));
}

#[test]
fn big_view_keys_are_right_after_a_restart_a_delete_and_a_new_threshold() {
    let server = Server::with_bucket("b");
    server.load("b", (0..3000).map(|n| (format!("doc{n}"), json!({"n": n}))));
    put_view(
        &server,
        "function (doc) { emit(doc.n < 700 ? 'most' : doc.n < 711 ? 'some' : doc.n); }",
    );
    let server = server.restart();
    let big_over = |rows: u32| {
        set_guardrails(&server, &json!({"big_key_rows": rows}));
        let listed = big_keys(&server);
        let keys = listed["view_keys"].as_array().unwrap().iter();
        keys.map(|key| json!([key["view"], key["key"], key["rows"]]))
            .collect::<Value>()
    };
    assert_eq!(big_over(700), json!([]));
    assert_eq!(big_over(699), json!([["d/v", "most", 700]]));
    assert_eq!(
        big_over(10),
        json!([["d/v", "most", 700], ["d/v", "some", 11]])
    );
    server.delete("/b/docs/doc705").expect(200);
    assert_eq!(big_over(10), json!([["d/v", "most", 700]]));
}
