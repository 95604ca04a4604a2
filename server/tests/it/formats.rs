//! Data folders written by each released format open whole.
//!
//! A fixture is never edited or made again. A new format adds a folder and a test.

use std::path::Path;

use serde_json::json;

use crate::support::Server;

fn serve_copy_of(fixture: &str) -> Server {
    let source = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(fixture);
    let folder = tempfile::tempdir().unwrap();
    for entry in walkdir::WalkDir::new(&source).min_depth(1) {
        let entry = entry.unwrap();
        let copy = folder
            .path()
            .join(entry.path().strip_prefix(&source).unwrap());
        if entry.file_type().is_dir() {
            std::fs::create_dir(copy).unwrap();
        } else {
            std::fs::copy(entry.path(), copy).unwrap();
        }
    }
    Server::start_in(folder, &["--password", "secret"])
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
