//! Rate limits, blocked and allowed keys, and the settings behind them.

use serde_json::json;

use super::*;
use crate::kv::wire::TRY_AGAIN;
use crate::support::eventually;

#[test]
fn a_throttled_key_gets_429_while_its_neighbours_are_served() {
    let server = server_with(&json!({"max_reads_per_key_per_s": 2}));
    server.load("b", ["hot", "left", "right"].map(|key| (key, json!({}))));

    let keys = [&["left"][..], &["hot"; 200], &["right"]].concat();
    let found = multiget(&server, &keys);
    assert_eq!(
        (&found[0]["doc"], &found[201]["doc"]),
        (&json!({}), &json!({}))
    );
    assert_eq!(
        (&found[1]["doc"], &found[2]["doc"]),
        (&json!({}), &json!({}))
    );
    assert!(
        found
            .iter()
            .filter(|row| row["error"] == "throttled")
            .count()
            >= 150
    );

    eventually("a get is refused", || {
        let reply = server.get("/b/docs/hot");
        reply.status == 429
            && reply.header("retry-after") == Some("1")
            && reply.reason().contains("max_reads_per_key_per_s")
    });
    server.get("/b/docs/left").expect(200);
    server
        .put(
            "/b/docs/hot",
            &json!({"writes": "have a limit of their own"}),
        )
        .expect(200);
    eventually("the key is served again", || {
        server.get("/b/docs/hot").status == 200
    });
}

#[test]
fn writes_are_limited_unless_the_key_is_allowed() {
    let server = server_with(&json!({"max_writes_per_key_per_s": 1}));
    server.put("/b/_allowed/vip", &json!({})).expect(200);
    assert_eq!(
        rows(&server, "/b/_allowed", "allowed"),
        [json!({"key": "vip"})]
    );

    for n in 0..20 {
        server.put("/b/docs/vip", &json!(n)).expect(200);
    }
    eventually("another key is refused", || {
        server.put("/b/docs/other", &json!(1)).status == 429
    });
    server.delete("/b/_allowed/vip").expect(200);
    eventually("the exemption ends", || {
        server.put("/b/docs/vip", &json!(1)).status == 429
    });
}

#[test]
fn a_blocked_key_is_refused_on_both_protocols_until_it_is_unblocked() {
    let server = server_for_kv();
    server.load("b", ["a/bad key", "good"].map(|key| (key, json!(1))));
    server
        .put("/b/_blocked/a/bad%20key", &json!({}))
        .expect(200);
    let server = server.kill_and_restart();

    assert_eq!(
        rows(&server, "/b/_blocked", "blocked"),
        [json!({"key": "a/bad key"})]
    );
    assert!(
        server
            .get("/b/docs/a%2Fbad%20key")
            .expect(429)
            .reason()
            .contains("blocked")
    );
    server.put("/b/docs/a/bad%20key", &json!(2)).expect(429);
    server.delete("/b/docs/a/bad%20key").expect(429);
    assert_eq!(
        over_kv(&server, GET, &["a/bad key", "good"]),
        [TRY_AGAIN, 0]
    );
    assert_eq!(over_kv(&server, DELETE, &["a/bad key"]), [TRY_AGAIN]);
    assert_eq!(rows(&server, "/b/_hotkeys", "reads")[0]["throttled"], 2);

    server.delete("/b/_blocked/a%2Fbad%20key").expect(200);
    server.delete("/b/_blocked/a%2Fbad%20key").expect(404);
    assert_eq!(server.get("/b/docs/a/bad%20key").expect(200).json(), 1);
}

#[test]
fn a_blocked_key_gets_429_from_every_method_and_fails_only_its_own_row() {
    let server = Server::with_bucket("b");
    server.load("b", [("hot", json!(1)), ("calm", json!(2))]);
    server.put("/b/_blocked/hot", &json!({})).expect(200);
    for method in ["GET", "PUT", "PATCH", "DELETE"] {
        let reply = server.request(method, "/b/docs/hot", &[], "1").expect(429);
        assert_eq!(reply.json()["error"], "throttled");
        assert!(reply.header("retry-after").unwrap().parse::<u32>().unwrap() >= 1);
    }
    let rows = multiget(&server, &["hot", "calm"]);
    assert_eq!(
        (&rows[0]["error"], &rows[1]["doc"]),
        (&json!("throttled"), &json!(2))
    );
    let lines = "{\"id\":\"hot\",\"doc\":3}\n{\"id\":\"calm\",\"doc\":3}";
    let summary = server.request("POST", "/b/_bulk", &[], lines).json();
    assert_eq!(
        (&summary["written"], &summary["errors"][0]["error"]),
        (&json!(1), &json!("throttled"))
    );
}

#[test]
fn a_block_with_a_ttl_lapses() {
    let server = Server::with_bucket("b");
    server
        .put("/b/_blocked/long?ttl=3600", &json!({}))
        .expect(200);
    server
        .put("/b/_blocked/short?ttl=1", &json!({}))
        .expect(200);
    server.put("/b/_blocked/typo?tll=1", &json!({})).expect(400);

    eventually("the short block lapses", || {
        server.get("/b/docs/short").status == 404
    });
    server.get("/b/docs/long").expect(429);
    assert_eq!(
        column(&rows(&server, "/b/_blocked", "blocked"), "key"),
        json!(["long"])
    );
}

#[test]
fn a_change_keeps_other_fields_survives_a_crash_and_is_undone_by_null() {
    let server = Server::with_bucket("b");
    let defaults = json!({
        "detect_hot_keys": true, "hot_key_per_min": 100_000, "hot_key_window_s": 60,
        "big_doc_bytes": 1_048_576, "big_collection_items": 10_000, "big_key_rows": 100_000,
        "big_key_bytes": 100_000_000, "slow_ms": 100, "trace_probability": 0.0,
        "max_reads_per_key_per_s": null, "max_writes_per_key_per_s": null, "webhook": null,
    });
    assert_eq!(server.get("/b/_guardrails").json(), defaults);
    set_guardrails(&server, &defaults);
    set_guardrails(&server, &json!({"slow_ms": 5}));
    set_guardrails(&server, &json!({"max_reads_per_key_per_s": 1e3}));

    let server = server.kill_and_restart();
    let kept = server.get("/b/_guardrails").json();
    assert_eq!(
        (&kept["slow_ms"], &kept["max_reads_per_key_per_s"]),
        (&json!(5), &json!(1000))
    );
    let undo = json!({"slow_ms": null, "max_reads_per_key_per_s": null});
    assert_eq!(server.put("/b/_guardrails", &undo).json(), defaults);
}

#[test]
fn a_bad_field_is_named_and_nothing_changes() {
    let server = Server::with_bucket("b");
    let before = server.get("/b/_guardrails").json();
    for (field, value) in [
        ("hot_keys_per_min", json!(5)),
        ("blocked", json!([])),
        ("hot_key_per_min", json!(-1)),
        ("big_doc_bytes", json!("1 MiB")),
        ("big_key_rows", json!(1.5)),
        ("big_key_bytes", json!(1e300)),
        ("max_reads_per_key_per_s", json!(0)),
        ("trace_probability", json!(2)),
        ("webhook", json!("not a URL")),
        ("webhook", json!("ftp://127.0.0.1/")),
        ("webhook", json!("http://127.0.0.1:99999/")),
    ] {
        let reply = server
            .put("/b/_guardrails", &json!({"slow_ms": 1, field: value}))
            .expect(400);
        assert!(reply.reason().contains(field), "{}", reply.reason());
    }
    server.put("/b/_guardrails", &json!([])).expect(400);
    server
        .put(&format!("/b/_blocked/{}", "k".repeat(251)), &json!({}))
        .expect(400);
    assert_eq!(server.get("/b/_guardrails").json(), before);
}

#[test]
fn users_see_only_their_buckets_and_change_no_guardrail() {
    let server = Server::start_with(&["--password", "sesame-open"]);
    for bucket in ["b", "private"] {
        server.create_bucket(bucket);
        server
            .put(
                &format!("/{bucket}/_guardrails"),
                &json!({"big_doc_bytes": 10}),
            )
            .expect(200);
        server
            .put(&format!("/{bucket}/docs/big"), &of_size(100))
            .expect(200);
    }
    eventually("both alarms are raised", || alarms(&server).len() == 2);
    // No further alarm is raised, so nothing is ever sent there.
    set_guardrails(
        &server,
        &json!({"webhook": format!("{}/secret", server.url())}),
    );
    server.put(
        "/_users/app",
        &json!({"password": "app-password", "buckets": {"b": "write"}}),
    );
    let user = server.as_user("app", "app-password");

    assert_eq!(column(&alarms(&user), "bucket"), json!(["b"]));
    assert!(!user.get("/metrics").expect(200).text().contains("private"));
    assert!(
        !user
            .get("/b/_guardrails")
            .expect(200)
            .text()
            .contains("secret")
    );
    user.get("/_alarms?bucket=private").expect(404);
    user.get("/private/_hotkeys").expect(403);
    user.put("/b/_guardrails", &json!({})).expect(403);
    user.put("/b/_blocked/big", &json!({})).expect(403);
}
