//! The three modelling mistakes: make each, see its alarm, take the advice, see it clear.

use serde_json::json;

use super::*;
use crate::support::eventually;

/// The one alarm that there has been.
fn only_alarm(client: &Client) -> Value {
    let [alarm] = alarms(client).try_into().unwrap();
    alarm
}

#[test]
fn a_counter_that_everyone_writes_is_cured_by_salting() {
    // That is 300 writes within the window.
    let server = server_with(&json!({"hot_key_per_min": 9000, "hot_key_window_s": 2}));
    let pour =
        |key: &dyn Fn(usize) -> String| server.load("b", (0..640).map(|n| (key(n), json!(n))));

    eventually("the alarm is raised", || {
        pour(&|_| "pours".into());
        !alarms(&server).is_empty()
    });
    let alarm = only_alarm(&server);
    assert_eq!(
        (&alarm["kind"], &alarm["key"]),
        (&json!("hot_key"), &json!("pours"))
    );
    assert_eq!(alarm["sampler_type"], "WRITES");
    assert!(alarm["count"].as_u64().unwrap() > 300);
    assert!(alarm["advice"].as_str().unwrap().contains("Salt the key"));

    // At most seven rounds fit in the window, so each salted key stays under the threshold.
    eventually("the alarm clears under the same load", || {
        pour(&|n| format!("pours:{}", n % 16));
        std::thread::sleep(std::time::Duration::from_millis(350));
        only_alarm(&server)["active"] == false
    });
}

#[test]
fn a_beer_that_everyone_reads_is_cured_by_caching() {
    let server = server_with(&json!({"hot_key_per_min": 3000, "hot_key_window_s": 2}));
    server
        .put("/b/docs/featured", &json!({"name": "Porter"}))
        .expect(200);

    eventually("the alarm is raised", || {
        multiget(&server, &["featured"; 500]);
        !alarms(&server).is_empty()
    });
    let alarm = only_alarm(&server);
    assert_eq!(alarm["sampler_type"], "READS");
    assert!(alarm["advice"].as_str().unwrap().contains("Cache it"));

    eventually("the alarm clears while a cache refreshes the key", || {
        server.get("/b/docs/featured").expect(200);
        std::thread::sleep(std::time::Duration::from_millis(200));
        only_alarm(&server)["active"] == false
    });
}

#[test]
fn a_view_key_that_gathers_every_row_is_cured_by_bucketing_by_date() {
    let server = server_with(&json!({"big_key_rows": 100}));
    let comment = |n| json!({"beer_id": "porter", "updated": format!("2026-{:02}-01", 1 + n % 12)});
    server.load("b", (0..600).map(|n| (format!("comment:{n}"), comment(n))));
    put_view(&server, "function (doc) { emit(doc.beer_id, null) }");

    let alarm = only_alarm(&server);
    assert_eq!(
        (&alarm["kind"], &alarm["key"]),
        (&json!("big_view_key"), &json!("porter"))
    );
    assert_eq!(
        (&alarm["view"], &alarm["rows"]),
        (&json!("d/v"), &json!(600))
    );
    assert!(
        alarm["advice"]
            .as_str()
            .unwrap()
            .contains("Bucket it by date")
    );

    put_view(
        &server,
        "function (doc) { emit([doc.beer_id, doc.updated.slice(0, 7)], null) }",
    );
    assert_eq!(only_alarm(&server)["active"], false);
    assert_eq!(
        server.get("/b/_design/d/_view/v?limit=0").json()["total_rows"],
        600
    );
}

#[test]
fn a_collection_that_grows_without_end_is_cured_by_documents_of_its_own() {
    let server = server_with(&json!({"big_collection_items": 100}));
    server
        .put(
            "/b/docs/porter",
            &json!({"name": "Porter", "likes": vec![1; 100]}),
        )
        .expect(200);
    assert_eq!(alarms(&server), [] as [Value; 0]);

    let like = json!([{"op": "add", "path": "/likes/-", "value": 2}]).to_string();
    for items in 101..=105 {
        let json_patch = [("content-type", "application/json-patch+json")];
        server
            .request("PATCH", "/b/docs/porter", &json_patch, &like)
            .expect(200);
        assert_eq!(only_alarm(&server)["items"], items);
    }
    let alarm = only_alarm(&server);
    assert_eq!(
        (&alarm["kind"], &alarm["path"]),
        (&json!("big_collection"), &json!("likes"))
    );
    assert!(
        alarm["advice"]
            .as_str()
            .unwrap()
            .contains("documents of its own")
    );

    server.load(
        "b",
        (0..105).map(|n| (format!("like:porter:{n}"), json!({"beer_id": "porter"}))),
    );
    server
        .patch("/b/docs/porter", &json!({"likes": null}))
        .expect(200);
    assert_eq!(only_alarm(&server)["active"], false);
}
