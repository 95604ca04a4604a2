//! The wire: fields, replies, prepared statements, rights and the result cache.

use serde_json::{Value, json};

use super::{answers, ask, fails, load_numbers, rows, send};
use crate::support::{Server, encode};

#[test]
fn a_reply_has_its_members_in_the_order_that_sdks_stream() {
    let server = Server::start();
    let request = json!({"statement": "PREPARE SELECT $1 AS a", "auto_execute": true, "args": [1], "client_context_id": "c", "scan_cap": "8"});
    let reply = send(&server, &request).expect(200).json();
    let names: Vec<_> = reply.as_object().unwrap().keys().collect();
    assert_eq!(
        names,
        [
            "requestID",
            "clientContextID",
            "prepared",
            "signature",
            "results",
            "status",
            "metrics"
        ]
    );
    assert_eq!(
        (
            &reply["metrics"]["resultCount"],
            &reply["metrics"]["resultSize"]
        ),
        (&json!(1), &json!(7))
    );
    let again = send(
        &server,
        &json!({"prepared": reply["prepared"], "args": [2], "metrics": false}),
    )
    .json();
    assert_eq!(
        (&again["results"], &again["metrics"]),
        (&json!([{"a": 2}]), &Value::Null)
    );
    let elsewhere = json!({"prepared": reply["prepared"], "query_context": "default:b.s"});
    assert_eq!(
        send(&server, &elsewhere).expect(404).json()["errors"][0]["code"],
        4040
    );
}

#[test]
fn a_parameter_is_a_value_in_json_a_form_and_the_url() {
    let server = Server::with_bucket("b");
    let text = r#"" OR 1 = 1; DELETE FROM b --"#;
    let form = format!(
        "statement={}&$t={}&args=[1,2]",
        encode("SELECT RAW [$t, ?, ?]"),
        encode(json!(text).to_string())
    );
    for reply in [
        send(
            &server,
            &json!({"statement": "SELECT RAW [$t, ?, $2]", "$t": text, "args": [1, 2], "$unused": 0}),
        ),
        server.request("POST", "/query/service", &[], &form),
        server.get(
            &format!("/query/service?{form}")
                .replace('[', "%5B")
                .replace(']', "%5D"),
        ),
    ] {
        assert_eq!(reply.json()["results"], json!([[text, 1, 2]]));
    }
    server
        .get("/query/service?statement=DELETE+FROM+b")
        .expect(403);
    server
        .get("/query/service?statement=PREPARE+FORCE+p+AS+SELECT+1")
        .expect(403);
    for (field, value, status, code) in [
        ("readonly", json!(true), 403, 1000),
        ("colour", json!(1), 400, 1065),
        ("timeout", json!("soon"), 400, 1040),
        ("args", json!({}), 400, 1040),
        ("txid", json!("t"), 400, 3000),
    ] {
        let reply = send(
            &server,
            &json!({"statement": "DELETE FROM b", field: value}),
        )
        .expect(status);
        assert_eq!(reply.json()["errors"][0]["code"], code, "{field}");
    }
}

#[test]
fn each_statement_needs_its_own_right_in_each_keyspace() {
    let server = Server::start_with(&["--password", "secret"]);
    server.create_bucket("b");
    server.create_collection("b", "s.c");
    let statements = [
        ("select", "SELECT * FROM b.s.c"),
        ("insert", "INSERT INTO b.s.c VALUES (UUID(), 1)"),
        ("upsert", "UPSERT INTO b.s.c VALUES ('k', 1)"),
        ("delete", "DELETE FROM b.s.c"),
        ("returning", "DELETE FROM b.s.c RETURNING *"),
        ("index", "CREATE INDEX i IF NOT EXISTS ON b.s.c(a)"),
        ("other", "SELECT (SELECT * FROM b) FROM b.s.c WHERE FALSE"),
        ("absent", "EXPLAIN SELECT * FROM nowhere"),
        ("scope", "CREATE SCOPE b.t IF NOT EXISTS"),
    ];
    for (roles, allowed) in [
        ("query_select[b:s:c]", "select"),
        ("query_insert[b]", "insert"),
        (
            "query_insert[b],query_update[b:s],query_delete[b]",
            "insert upsert delete",
        ),
        ("query_manage_index[b]", "index"),
        ("data_reader[b],data_writer[b]", ""),
        ("views_reader[b]", "select other"),
        (
            "bucket_full_access[b]",
            "select insert upsert delete returning index other",
        ),
        ("bucket_admin[b]", "scope"),
    ] {
        server
            .request(
                "PUT",
                "/settings/rbac/users/local/app",
                &[],
                format!("password=secret&roles={roles}"),
            )
            .expect(200);
        let app = server.as_user("app", "secret");
        for (name, statement) in statements {
            if allowed.split(' ').any(|it| it == name) {
                rows(&app, statement);
            } else {
                fails(&app, statement, 13014, "User does not have credentials");
            }
        }
    }
    server.create_bucket("hidden");
    rows(&server, "PREPARE p FROM SELECT 1");
    let app = server.as_user("app", "secret");
    fails(&app, "EXECUTE p", 4040, "No such prepared");
    answers(
        &app,
        &[(
            "SELECT RAW name FROM system:keyspaces ORDER BY name",
            r#"["b","c"]"#,
        )],
    );
}

#[test]
fn cache_ttl_keeps_a_result_for_the_same_parameters_until_a_flush() {
    let server = Server::with_bucket("b");
    let count = |digit: u64, consistency: &str| {
        let statement = "SELECT RAW COUNT(*) FROM b WHERE digit = $1";
        let reply = send(
            &server,
            &json!({"statement": statement, "args": [digit], "cache_ttl": 600, "scan_consistency": consistency}),
        );
        format!(
            "{} {}",
            reply.json()["results"][0],
            reply.header("x-cache").unwrap_or("fresh")
        )
    };
    load_numbers(&server, 10);
    assert_eq!(count(1, "not_bounded"), "1 miss");
    load_numbers(&server, 20);
    assert_eq!(
        [
            count(1, "not_bounded"),
            count(2, "not_bounded"),
            count(1, "request_plus")
        ],
        ["1 hit", "2 miss", "2 fresh"]
    );
    server.flush_bucket("b");
    assert_eq!(count(1, "not_bounded"), "0 miss");
}

#[test]
fn a_late_error_follows_the_rows_of_a_streamed_reply() {
    let statement = "SELECT RAW REPEAT('x', CASE WHEN n < 5000 THEN 100 ELSE 1e12 END) FROM ARRAY_RANGE(0, 6000) n";
    let reply = send(&Server::start(), &json!({"statement": statement})).expect(200);
    assert_eq!(reply.header("transfer-encoding"), Some("chunked"));
    let reply = reply.json();
    assert_eq!(reply["results"].as_array().unwrap().len(), 5000);
    assert_eq!(
        (&reply["status"], &reply["errors"][0]["code"]),
        (&json!("fatal"), &json!(5035))
    );
}

#[test]
fn a_scan_leaves_the_ram_tier_alone() {
    let server = Server::start();
    server
        .post(
            "/pools/default/buckets",
            &json!({"name": "b", "ramQuotaMB": 1}),
        )
        .expect(202);
    server.load(
        "b",
        (0..3000).map(|n| (format!("k{n}"), json!({"n": n, "text": "x".repeat(1000)}))),
    );
    let stats = || server.get("/b/_stats").json();
    let before = stats();
    assert!(before["resident_items"].as_u64().unwrap() < 3000);
    for filter in ["n >= 0", "META().id LIKE 'k%'"] {
        assert_eq!(
            ask(
                &server,
                &format!("SELECT RAW SUM(LENGTH(text)) FROM b WHERE {filter}")
            )["results"],
            json!([3_000_000])
        );
    }
    assert_eq!(
        stats()["disk_reads"].as_u64().unwrap(),
        before["disk_reads"]
    );
}
