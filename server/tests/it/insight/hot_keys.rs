//! Which reads, writes and queries are counted, and how exactly.

use serde_json::json;

use super::*;

#[test]
fn a_key_with_one_percent_of_the_reads_tops_the_list_and_the_rest_raise_no_alarm() {
    let server = server_with(&json!({"hot_key_per_min": 100, "hot_key_window_s": 600}));
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..40 {
        let key = |n| {
            if n % 100 == 0 {
                "hot".into()
            } else {
                format!("k{}", random.u32(..100_000))
            }
        };
        multiget(&server, &(0..5000).map(key).collect::<Vec<String>>());
    }

    let reads = rows(&server, "/b/_hotkeys", "reads");
    assert_eq!(reads[0]["key"], "hot");
    assert!(
        reads[0]["count"].as_u64().unwrap().abs_diff(2000) <= 400,
        "{}",
        reads[0]
    );
    assert_eq!(column(&alarms(&server), "key"), json!(["hot"]));
}

#[test]
fn uniform_traffic_raises_no_alarm_however_much_there_is_in_all() {
    let server = server_with(&json!({"hot_key_per_min": 100}));
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..20 {
        multiget(
            &server,
            &(0..5000).map(|_| random.u32(..10_000)).collect::<Vec<_>>(),
        );
    }
    assert!(!rows(&server, "/b/_hotkeys", "reads").is_empty());
    assert_eq!(alarms(&server), [] as [Value; 0]);
}

#[test]
fn both_protocols_multigets_and_absent_keys_count_exactly_on_a_quiet_server() {
    let server = server_for_kv();
    server.put("/b/docs/ale", &of_size(100)).expect(200);
    server.get("/b/docs/ale").expect(200);
    multiget(&server, &["ale", "ale", "gone"]);
    assert_eq!(over_kv(&server, GET, &["ale", "gone", "ale"]), [0, 1, 0]);
    assert_eq!(over_kv(&server, DELETE, &["ale"]), [0]);

    let hot = server.get("/b/_hotkeys").json();
    assert_eq!(hot["window_s"], 60);
    assert_eq!(
        hot["reads"],
        json!([
            {"key": "ale", "count": 5, "error": 0, "bytes": 500, "misses": 0, "throttled": 0},
            {"key": "gone", "count": 2, "error": 0, "bytes": 0, "misses": 2, "throttled": 0},
        ])
    );
    assert_eq!(
        (&hot["writes"][0]["key"], &hot["writes"][0]["count"]),
        (&json!("ale"), &json!(2))
    );
}

#[test]
fn indexing_export_and_surveys_are_not_counted_as_reads() {
    let server = server_with(&json!({"big_doc_bytes": 10}));
    server.put("/b/docs/ale", &of_size(100)).expect(200);
    put_view(&server, "function (doc, meta) { emit(meta.id, null) }");
    server.get("/b/_design/d/_view/v").expect(200);
    server.get("/b/_export").expect(200);
    big_keys(&server);
    assert_eq!(server.get("/b/_hotkeys").json()["reads"], json!([]));
}

#[test]
fn repeated_view_queries_are_listed_with_their_cache_misses() {
    let server = Server::with_bucket("b");
    put_view(&server, "function (doc, meta) { emit(meta.id, null) }");
    for query in [
        "limit=1",
        "limit=1",
        "cache_ttl=600",
        "cache_ttl=600",
        "cache_ttl=600",
    ] {
        server
            .get(&format!("/b/_design/d/_view/v?{query}"))
            .expect(200);
    }
    let views = rows(&server, "/b/_hotkeys", "views");
    assert_eq!(
        column(&views, "key"),
        json!(["d/v?cache_ttl=600", "d/v?limit=1"])
    );
    assert_eq!(column(&views, "count"), json!([3, 2]));
    assert_eq!(column(&views, "misses"), json!([1, 2]));
}

#[test]
fn a_key_that_is_not_text_is_also_given_exactly() {
    let server = Server::with_bucket("b");
    server.get("/b/docs/%FFa").expect(404);
    let reads = rows(&server, "/b/_hotkeys", "reads");
    assert_eq!(
        (&reads[0]["key"], &reads[0]["key_base64"]),
        (&json!("\u{fffd}a"), &json!("/2E="))
    );
}
