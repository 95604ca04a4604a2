//! Many documents in one request, and those that they point to.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{json_of_size, refused, store};
use crate::support::{Server, column, encode};

fn multiget(server: &Server, request: &Value) -> Value {
    server.post("/b/_multiget", request).expect(200).json()
}

#[test]
fn there_is_one_row_for_each_key_in_order() {
    let server = Server::with_bucket("b");
    let cas = |key, body| store(&server, key, body).json()["cas"].clone();
    let (a, number) = (cas("a%22", "{\"n\": 1.10}\n"), cas("525", "text"));
    let a = format!("{{\"id\":\"a\\\"\",\"cas\":{a},\"doc\":{{\"n\": 1.10}}\n}}");
    let number = format!(r#"{{"id":"525","cas":{number},"base64":"dGV4dA=="}}"#);
    let expected =
        format!(r#"{{"rows":[{a},{{"id":"gone","error":"not_found"}},{number},{a},{number}]}}"#);

    let keys = r#" ["a\"", "gone",525,"\u0061\"",5.25e2]"#;
    let posted = server.request("POST", "/b/_multiget", &[], format!("{{\"keys\":{keys}}}"));
    assert_eq!(posted.text(), expected);
    assert_eq!(
        server
            .get(&format!("/b/_multiget?keys={}", encode(keys)))
            .text(),
        expected
    );
    assert_eq!(multiget(&server, &json!({"keys": []})), json!({"rows": []}));
    assert_eq!(
        multiget(&server, &json!({"keys": [], "follow": []})),
        json!({"rows": [], "linked": []})
    );
}

#[test]
fn follow_reads_paths_adds_prefixes_drops_repeats_and_crosses_buckets() {
    let server = Server::with_bucket("b");
    server.create_bucket("people");
    server.load("people", [("user:7", json!({"name": "hoppy"}))]);
    server.load(
        "b",
        [
            (
                "ipa",
                json!({"page": {"comments": ["c2", "c1", null, "", "c2", "gone", "text"]}}),
            ),
            (
                "ale",
                json!({"page": [{"comments": "c3"}, {"comments": "c1"}]}),
            ),
            ("c1", json!({"user_id": 7})),
            ("c2", json!({"user_id": 8})),
            ("c3", json!({"user_id": "7"})),
        ],
    );
    store(&server, "text", r#"{"user_id":9"#);

    let steps = json!([
        {"path": "page.comments"},
        {"path": "user_id", "prefix": "user:", "bucket": "people"},
        {"path": "nothing"},
    ]);
    let reply = multiget(
        &server,
        &json!({"keys": ["ipa", "gone", "ale"], "follow": steps}),
    );
    assert_eq!(column(&reply["rows"], "id"), json!(["ipa", "gone", "ale"]));
    assert_eq!(
        column(&reply["linked"][0], "id"),
        json!(["c2", "c1", "gone", "text", "c3"])
    );
    assert_eq!(
        column(&reply["linked"][1], "id"),
        json!(["user:8", "user:7"])
    );
    assert_eq!(
        column(&reply["linked"][1], "doc"),
        json!([null, {"name": "hoppy"}])
    );
    assert_eq!(reply["linked"][2], json!([]));
}

#[test]
fn a_bad_request_names_its_fault() {
    let server = Server::with_bucket("b");
    for (body, status, cause) in [
        ("", 400, "not JSON"),
        (r#"{"keys":["a"]"#, 400, "not JSON"),
        (r#"["a"]"#, 400, "needs keys"),
        (r#"{"keys":"a"}"#, 400, "must be an array"),
        (r#"{"keys":["a",null]}"#, 400, "keys[1]"),
        (r#"{"keys":[""]}"#, 400, "1 to 250"),
        (r#"{"keys":[],"folow":[]}"#, 400, "folow"),
        (r#"{"keys":[],"follow":[{}]}"#, 400, "path"),
        (r#"{"keys":[],"follow":[{"path":"a..b"}]}"#, 400, "path"),
        (
            r#"{"keys":[],"follow":[{"path":"a","bucket":"c"}]}"#,
            404,
            "no bucket",
        ),
    ] {
        refused(
            server.request("POST", "/b/_multiget", &[], body),
            status,
            cause,
        );
    }
    refused(server.get("/b/_multiget"), 400, "needs keys");
    let long_name = json!({"x".repeat(50_000): 1});
    assert!(
        server
            .post("/b/_multiget", &long_name)
            .expect(400)
            .body
            .len()
            < 200
    );
}

#[test]
fn the_key_limit_counts_followed_keys_and_is_reported_however_late_it_is_met() {
    let server = Server::with_bucket("b");
    server.load(
        "b",
        [("a", json!({"next": ["x", "y"], "padding": "p".repeat(200)}))],
    );
    let request = |count: usize| json!({"keys": vec!["a"; count], "follow": [{"path": "next"}]});
    let reply = multiget(&server, &request(9998));
    assert_eq!(reply["rows"].as_array().unwrap().len(), 9998);
    assert_eq!(column(&reply["linked"][0], "id"), json!(["x", "y"]));

    let mut keys = vec!["gone"; 9998];
    keys.push("a");
    let late = json!({"keys": keys, "follow": [{"path": "next"}]});
    refused(server.post("/b/_multiget", &late), 400, "10000");
    refused(
        server.post("/b/_multiget", &json!({"keys": vec!["a"; 10_001]})),
        400,
        "10000",
    );
}

#[test]
fn large_and_ejected_documents_arrive_whole() {
    let server = Server::start_with(&["--max-in-flight-mb", "1"]);
    server
        .post(
            "/pools/default/buckets",
            &json!({"name": "b", "ramQuota": 1}),
        )
        .expect(202);
    let mut rng = fastrand::Rng::with_seed(1);
    let bytes: Vec<u8> = (0..1_500_001).map(|_| rng.u8(..)).collect();
    let large = json!({"next": "bytes", "text": "x".repeat(2 << 20)});
    store(&server, "bytes", &bytes);
    store(&server, "large", large.to_string());
    store(&server, "medium", json_of_size(100_000));

    let keys = json!(["large", "medium", "bytes", "large"]);
    let plain = multiget(&server, &json!({"keys": keys}));
    assert!(plain["rows"][0]["doc"] == large && plain["rows"][3]["doc"] == large);
    assert_eq!(plain["rows"][1]["doc"].to_string().len(), 100_000);
    assert!(plain["rows"][2]["base64"] == BASE64_STANDARD.encode(&bytes));
    let followed = multiget(
        &server,
        &json!({"keys": keys, "follow": [{"path": "next"}]}),
    );
    assert!(followed["rows"] == plain["rows"] && followed["linked"][0][0] == plain["rows"][2]);
}

#[test]
fn rows_from_the_disk_agree_with_a_map_and_each_counts_as_one_read() {
    let server = Server::start();
    let settings = json!({"name": "b", "ramQuota": 1});
    server.post("/pools/default/buckets", &settings).expect(202);
    let mut rng = fastrand::Rng::with_seed(2);
    // The last tenth of the keys has no document.
    let documents: Vec<_> = (0..900)
        .map(|n| {
            let bytes = [[300_000, 70_000, 30_000][n % 3], 100][usize::from(n % 25 != 0)];
            json!({"next": rng.usize(..1000), "text": "x".repeat(bytes)})
        })
        .collect();
    server.load(
        "b",
        (0..).map(|n: u32| n.to_string()).zip(documents.clone()),
    );
    server.request("PUT", "/b/_blocked/7", &[], "").expect(200);
    let server = server.restart();

    let document = |key: usize| documents.get(key).filter(|_| key != 7);
    let mut admitted = 0;
    let mut check = |rows: &Value, keys: &[usize]| {
        assert_eq!(rows.as_array().unwrap().len(), keys.len());
        for (row, &key) in rows.as_array().unwrap().iter().zip(keys) {
            assert_eq!(row["id"], key.to_string());
            assert!(row.get("doc") == document(key), "{key}");
            assert_eq!(row["error"] == "throttled", key == 7);
            admitted += u64::from(key != 7);
        }
    };
    for _ in 0..8 {
        let mut keys: Vec<_> = (0..100).map(|_| rng.usize(..1000)).chain([7]).collect();
        rng.shuffle(&mut keys);
        let reply = multiget(
            &server,
            &json!({"keys": keys, "follow": [{"path": "next"}]}),
        );

        check(&reply["rows"], &keys);
        let mut seen = HashSet::new();
        let next = keys
            .iter()
            .filter_map(|&key| document(key)?["next"].as_u64());
        let next = next.map(|key| key as usize).filter(|key| seen.insert(*key));
        check(&reply["linked"][0], &next.collect::<Vec<_>>());
    }

    let stats = server.get("/b/_stats").json();
    assert_eq!(stats["reads"], admitted);
    assert!(stats["disk_reads"].as_u64() > Some(500));
}

#[test]
fn steps_can_branch_from_any_earlier_rows() {
    let server = Server::with_bucket("b");
    let documents = [
        ("beer", json!({"reviews": ["review"], "brewery": "brewery"})),
        ("review", json!({"by": "author"})),
        ("brewery", json!({"by": "founder"})),
    ];
    server.load("b", documents);
    let follow = |steps| server.post("/b/_multiget", &json!({"keys": ["beer"], "follow": steps}));
    let steps = json!([{"path": "reviews"}, {"path": "brewery", "from": 0}, {"path": "by"}, {"path": "by", "from": 1}]);
    let reply = follow(steps).expect(200).json();
    let found = [0, 1, 2, 3].map(|step| reply["linked"][step][0]["id"].clone());
    assert_eq!(found, ["review", "brewery", "founder", "author"]);
    refused(
        follow(json!([{"path": "by", "from": 1}])),
        400,
        "earlier step",
    );
}

#[test]
fn reads_name_the_parameters_that_they_ignore() {
    let server = Server::with_bucket("b");
    store(&server, "k", "1").expect(200);
    for (method, path, body, taken) in [
        ("GET", "/b/docs/k?", "", "collection"),
        (
            "GET",
            "/b/_multiget?keys=[1]&follow=[]&",
            "",
            "keys, follow, collection",
        ),
        ("POST", "/b/_multiget?", r#"{"keys":[1]}"#, "collection"),
        ("GET", "/b/_export?", "", "collection, since"),
    ] {
        let warning = |query: &str| {
            let reply = server.request(method, &format!("{path}{query}"), &[], body);
            reply.expect(200).header("x-warning").map(str::to_owned)
        };
        assert_eq!(warning(""), None, "{path}");
        assert_eq!(warning("collection=_default._default"), None, "{path}");
        let expected = format!(r"ignored parameters: colection, x\r\ny; this route takes {taken}");
        assert_eq!(warning("colection=a.b&x%0D%0Ay=1"), Some(expected));
    }
    let missing = server.get("/b/docs/gone?colection=a.b");
    refused(missing, 404, "ignored parameters: colection");
}
