//! `_bulk` and `_all_docs`.

use serde_json::{Value, json};

use super::{json_of_size, nested, refused, store};
use crate::support::{Server, column, encode};

fn bulk(server: &Server, lines: &str) -> Value {
    server
        .request("POST", "/b/_bulk?durability=persist", &[], lines)
        .expect(200)
        .json()
}

#[test]
fn lines_are_written_in_order_and_documents_keep_their_text() {
    let server = Server::with_bucket("b");
    let lines = [
        "\u{feff}{\"id\":\"a\",\"doc\":1}",
        r#" {"doc": {"n": 1.10}, "id": "a", "flags": 9, "expires": 4000000000}"#,
        "",
        r#"{"id":525,"base64":"/w==","ttl":100}"#,
        r#"{"id":"null","doc":null}"#,
        r#"{"id":"brief","doc":1}"#,
        r#"{"id":"brief","deleted":true}"#,
        r#"{"id":"never","deleted":true}"#,
        &format!(r#"{{"id":"deep","doc":{}}}"#, nested(128)),
    ];
    assert_eq!(
        bulk(&server, &lines.join("\r\n")),
        json!({"written": 8, "overwritten": 1, "errors": []})
    );
    let a = server.get("/b/docs/a");
    assert_eq!(a.text(), r#"{"n": 1.10}"#);
    assert_eq!(
        (a.header("x-flags"), a.header("x-expires")),
        (Some("9"), Some("4000000000"))
    );
    let number = server.get("/b/docs/525");
    assert!(number.body == [0xff] && number.header("x-expires").is_some());
    assert_eq!(server.get("/b/docs/null").text(), "null");
    server.get("/b/docs/brief").expect(404);
    assert_eq!(bulk(&server, "")["written"], 0);
}

#[test]
fn each_bad_line_is_reported_and_the_rest_are_written() {
    let server = Server::with_bucket("b");
    let faults = [
        (r#"{"id":"x","doc":{"a":}}"#, "JSON"),
        (r#"{"id":"x","doc":{"a":1}"#, "JSON"),
        (r#"{"id":"x","doc":1}{"id":"y","doc":1}"#, "JSON"),
        (r#"{"id":"x","doc":"#, "JSON"),
        ("nonsense", "JSON"),
        (r#"[{"id":"x","doc":1}]"#, "needs one id"),
        (r#"{"id":"","doc":1}"#, "1 to 250"),
        (r#"{"id":null,"doc":1}"#, "id must be"),
        (r#"{"id":"x"}"#, "one of doc"),
        (r#"{"id":"x","doc":1,"doc":2}"#, "repeated"),
        (r#"{"id":"x","doc":1,"tll":5}"#, "tll"),
        (r#"{"id":"x","doc":1,"ttl":-1}"#, "ttl"),
        (r#"{"id":"x","doc":1,"deleted":true}"#, "deleted"),
        (r#"{"id":"x","base64":"!"}"#, "base64"),
    ];
    let lines = faults.map(|(line, _)| line).join("\n");
    let reply = bulk(
        &server,
        &format!("\n{lines}\n{{\"id\":\"good\",\"doc\":1}}"),
    );
    assert_eq!(reply["written"], 1);
    assert_eq!(
        column(&reply["errors"], "line"),
        json!((2..faults.len() + 2).collect::<Vec<_>>())
    );
    for ((line, cause), error) in faults.iter().zip(reply["errors"].as_array().unwrap()) {
        assert!(
            error["reason"].as_str().unwrap().contains(cause),
            "{line}: {error}"
        );
    }
    assert_eq!(
        column(&server.get("/b/_all_docs").json()["rows"], "id"),
        json!(["good"])
    );
    refused(
        server.request("POST", "/b/_bulk", &[], "1\n".repeat(100_001)),
        413,
        "100000 lines",
    );
}

#[test]
fn keys_are_listed_in_byte_order_a_page_at_a_time() {
    let server = Server::with_bucket("b");
    let mut keys: Vec<_> = (0..3000).map(|number| format!("k {number}é")).collect();
    server.load(
        "b",
        keys.iter()
            .chain(&["a".into(), "z".into()])
            .map(|key| (key, json!(key))),
    );
    keys.sort();

    let whole = server
        .get("/b/_all_docs?prefix=k+&include_docs=true")
        .json();
    assert_eq!(column(&whole["rows"], "id"), json!(keys));
    assert_eq!(column(&whole["rows"], "doc"), json!(keys));
    let mut after = String::new();
    for (number, expected) in keys.chunks(1000).enumerate() {
        let page = server
            .get(&format!("/b/_all_docs?prefix=k&limit=1000&after={after}"))
            .json();
        assert_eq!(column(&page["rows"], "id"), json!(expected));
        assert_eq!(page.get("next").is_some(), number < 2);
        after = encode(page["next"].as_str().unwrap_or_default());
    }
    assert_eq!(
        server.get("/b/_all_docs?limit=0").json(),
        json!({"rows": []})
    );
    refused(server.get("/b/_all_docs?startkey=a"), 400, "after");
}

#[test]
fn a_listing_carries_any_key_and_any_document() {
    let server = Server::with_bucket("b");
    store(&server, "a", json_of_size(300_000));
    store(&server, "%FE", "text");
    store(&server, "%FF", "1");
    let page = server.get("/b/_all_docs?include_docs=true&limit=2").json();
    assert_eq!(page["rows"][0]["doc"].to_string().len(), 300_000);
    assert_eq!(page["rows"][1]["base64"], "dGV4dA==");
    assert_eq!(page["next_base64"], "/g==");
    assert_eq!(
        column(
            &server.get("/b/_all_docs?after=%FE").json()["rows"],
            "id_base64"
        ),
        json!(["/w=="])
    );
}
