//! Data folders written by each released format open whole.
//!
//! A fixture is never edited or made again. A new format adds a folder and a test.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use taproom_store::{Clock, CollectionId, KeyRef, MaxTtl, Options, Settings, Store};

use crate::support::{Server, column, copy_of_fixture};

fn serve_copy_of(fixture: &str) -> Server {
    Server::start_in(copy_of_fixture(fixture), &["--password", "secret"])
}

/// The bucket was flushed once, and has a compacted segment and an open one with dead records.
#[test]
fn a_format_1_folder_opens_whole() {
    let server = serve_copy_of("format-1");
    let (reader, administrator) = (
        server.as_user("reader", "hops"),
        server.as_user("Administrator", "secret"),
    );

    let listed = json!({"rows": [
        {"id": "ipa", "cas": "1798208703985128059"},
        {"id": "kölsch", "cas": "1798208703985128153"},
        {"id_base64": "/2xhYmVs", "cas": "1798208703985128151", "expires": 4_000_000_000_u32},
    ]});
    assert_eq!(reader.get("/cellar/_all_docs").json(), listed);
    assert_eq!(
        reader.get("/cellar/docs/ipa").text(),
        r#"{"kind":"beer", "abv":6.50}"#
    );
    let label = reader.get("/cellar/docs/%FFlabel");
    assert_eq!(
        (&label.body[..], label.header("x-flags")),
        (&b"\x00\xff\x10"[..], Some("50331650"))
    );
    for gone in ["flushed", "purged", "deleted"] {
        reader.get(&format!("/cellar/docs/{gone}")).expect(404);
    }
    let rows = json!([{"id": "kölsch", "key": 4.8, "value": null}, {"id": "ipa", "key": 6.5, "value": null}]);
    assert_eq!(
        reader.get("/cellar/_design/d/_view/abv").json()["rows"],
        rows
    );

    let stats = reader.get("/cellar/_stats").json();
    assert_eq!(stats["ram_quota_bytes"], 16 << 20);
    assert_eq!(
        (
            &stats["types"]["beer"]["items"],
            &stats["types"]["beer"]["hot"]
        ),
        (&json!(2), &json!(true))
    );
    assert_eq!(reader.get("/cellar/_guardrails").json()["slow_ms"], 250);
    reader.get("/cellar/docs/noisy").expect(429);

    reader.put("/cellar/docs/new", &json!(1)).expect(403);
    let written = administrator
        .put("/cellar/docs/new", &json!(1))
        .expect(200)
        .json();
    assert!(written["cas"].as_str().unwrap().parse::<u64>().unwrap() > 1_798_208_703_985_128_155);
}

/// The bucket was flushed and killed once. It has a compacted segment, an expiry, and an atomic
/// group that wrote attributes and a second collection.
#[test]
fn a_format_2_folder_opens_whole() {
    let server = serve_copy_of("format-2");

    let listed = json!({"rows": [
        {"id": "ipa", "cas": "1798563814136623705"},
        {"id": "stout", "cas": "1798563819214326739"},
    ]});
    assert_eq!(server.get("/cellar/_all_docs").json(), listed);
    let stout = server.get("/cellar/docs/stout").text();
    assert_eq!(stout, r#"{"type":"beer","abv":9}"#);
    for gone in ["flushed", "lapsed", "churn", "buried"] {
        server.get(&format!("/cellar/docs/{gone}")).expect(404);
    }
    let rows = server.get("/cellar/_design/d/_view/abv").json()["rows"].take();
    assert_eq!(column(&rows, "key"), json!([6.5, 9]));
    let written = server.put("/cellar/docs/new", &json!(1)).expect(200).json();
    assert!(written["cas"].as_str().unwrap().parse::<u64>().unwrap() > 1_798_563_819_214_664_050);
}

struct WhenWritten;

impl Clock for WhenWritten {
    fn now(&self) -> Duration {
        Duration::from_secs(1_798_563_820)
    }

    fn elapsed(&self) -> Duration {
        Duration::ZERO
    }
}

#[test]
fn the_parts_of_format_2_that_no_route_shows_are_read_too() {
    let folder = copy_of_fixture("format-2");
    let options = Options {
        clock: Arc::new(WhenWritten),
        ..Options::default()
    };
    let store = Store::open(folder.path(), options).unwrap();
    let bucket = store.bucket("cellar").unwrap();
    let record = |collection, name: &str| {
        let (collection, name) = (CollectionId(collection), name.as_bytes());
        let found = bucket.peek_record(KeyRef { collection, name });
        found.unwrap().unwrap()
    };

    // The fixture has a record of the first named collection, but no name for that.
    let name = |it: &mut Settings| {
        it.manifest_mut()
            .create_collection("_default", "c", MaxTtl::Inherited)
    };
    bucket.update_settings(name).unwrap().unwrap();
    assert_eq!(record(8, "ipa").body, r#"{"stock":3}"#);
    assert_eq!(record(0, "stout").attributes, r#"{"taster":"panel"}"#);
    assert_eq!(record(0, "buried").attributes, r#"{"_sync":2}"#);
    let cursor = "e415f0941a610251-c".parse().unwrap();
    assert!(
        !bucket
            .sole()
            .unwrap()
            .all_changes(Some(&cursor))
            .starts_over()
    );
}
