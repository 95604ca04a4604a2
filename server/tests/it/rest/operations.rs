//! What an operator relies on: the log, reloading, the monitor's right, and backups of the users.

use serde_json::json;

use super::{refused, store};
use crate::kv::wire::{LOGIN_FAILED, Wire, plain_login};
use crate::support::{Client, Server};

#[test]
fn each_change_is_logged_with_who_made_it_and_no_secret() {
    let server = Server::with_bucket("b");
    let user = json!({"password": "hunter2", "roles": ["bucket_full_access[b]"]});
    server.put("/_users/app%22", &user).expect(200);
    let app = server.as_user("app\"", "hunter2");
    app.put("/b/_design/d", &json!({"views": {}})).expect(201);
    app.delete("/b/_design/d").expect(200);
    app.delete("/b/_design/absent").expect(404);
    app.flush_bucket("b");
    server.create_collection("b", "s.c");
    server.put("/b/_blocked/token-1234", &json!({})).expect(200);
    (server.post(
        "/pools/default/buckets/b",
        &json!({"maxTTL": 9, "saslPassword": "hunter2"}),
    ))
    .expect(200);
    server.delete("/pools/default/buckets/b").expect(200);

    server.await_output("dropped bucket");
    let output = server.output();
    let changes = output.lines().filter_map(|line| {
        let (user, rest) = line
            .split_once("audit: user ")?
            .1
            .split_once(" at 127.0.0.1:")?;
        Some(format!("{user} {}", rest.split_once(' ')?.1))
    });
    let expected = [
        r#""Administrator" created a bucket, name="b", ramQuotaMB="64", flushEnabled="true""#,
        r#""Administrator" saved user "app\"", roles="bucket_full_access[b]""#,
        r#""app\"" saved design document "d" in bucket "b""#,
        r#""app\"" deleted design document "d" in bucket "b""#,
        r#""app\"" flushed bucket "b""#,
        r#""Administrator" created a scope in bucket "b", name="s""#,
        r#""Administrator" created a collection in scope "s" in bucket "b", name="c""#,
        r#""Administrator" blocked key <hidden> in bucket "b""#,
        r#""Administrator" edited bucket "b", maxTTL="9""#,
        r#""Administrator" dropped bucket "b""#,
    ];
    assert_eq!(changes.collect::<Vec<_>>(), expected);
    assert!(!output.contains("hunter2") && !output.contains("token-1234"));
}

#[test]
fn keys_are_logged_only_on_request() {
    for (flags, is_logged) in [(&[][..], false), (&["--log-keys"], true)] {
        let server = Server::start_with(flags);
        server.create_bucket("b");
        (server.put(
            "/b/_guardrails",
            &json!({"big_doc_bytes": 10, "slow_ms": 0}),
        ))
        .expect(200);
        store(&server, "a%22%5Ctoken-1234", "[1, 2, 3, 4, 5, 6]");
        server.await_output("alarm 1 in bucket b: Document ");
        server.await_output("slow requests in bucket b");
        assert_eq!(server.output().contains("token-1234"), is_logged);
        assert!(server.get("/_alarms").text().contains("token-1234"));
    }
}

#[test]
fn failed_logins_are_all_counted_and_the_first_few_logged() {
    let server = Server::start_with(&["--password", "secret"]);
    Wire::connect(&server).expect(LOGIN_FAILED, &plain_login("sdk\nuser", "guess"));
    Client::new(server.http_address())
        .get("/pools/default")
        .expect(401);
    for _ in 0..12 {
        server
            .as_user("stranger", "guess")
            .get("/pools/default")
            .expect(401);
    }
    server.await_output("only counted");
    let output = server.output();
    assert!(output.contains(r#"failed login as "sdk\nuser" from 127.0.0.1:"#));
    assert_eq!(output.matches(r#"failed login as "stranger""#).count(), 9);
    assert!(!output.contains("guess"));

    let metrics = server.get("/metrics").text();
    for line in [
        "taproom_failed_logins_total 13\n",
        r#"taproom_error_replies_total{protocol="http",status="401"} 13"#,
        r#"taproom_error_replies_total{protocol="kv",status="0x20"} 1"#,
        "\ntaproom_connections ",
        "\ntaproom_process_resident_memory_bytes ",
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
}

#[test]
fn sighup_reloads_the_password_file_unless_that_is_unusable() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "first\n").unwrap();
    let server = Server::start_with(&["--password-file", file.path().to_str().unwrap()]);
    let status = |password| (server.as_user("Administrator", password).get("/_users")).status;
    assert_eq!(status("first"), 200);

    std::fs::write(&file, "second\r\n").unwrap();
    server.hang_up();
    server.await_output("changed the administrator's password");
    assert_eq!([status("first"), status("second")], [401, 200]);

    std::fs::write(&file, "").unwrap();
    server.hang_up();
    server.await_output("is empty. The old one stays in use");
    assert_eq!(status("second"), 200);
}

#[test]
fn a_monitor_sees_figures_and_no_keys() {
    let server = Server::start_with(&["--password", "secret"]);
    server.create_bucket("b");
    let user = json!({"password": "p", "buckets": {"*": "monitor"}});
    let saved = server.put("/_users/m", &user).expect(200).json();
    assert_eq!(saved, json!({"name": "m", "buckets": {"*": "monitor"}}));

    let monitor = server.as_user("m", "p");
    let metrics = monitor.get("/metrics").expect(200).text();
    assert!(
        metrics.contains(r#"taproom_items{bucket="b"}"#) && metrics.contains("taproom_connections")
    );
    monitor.get("/b/_stats").expect(200);
    for route in [
        "docs/k",
        "_all_docs",
        "_changes",
        "_hotkeys",
        "_traces",
        "_export",
    ] {
        monitor.get(&format!("/b/{route}")).expect(403);
    }
}

#[test]
fn users_move_to_another_server_with_their_passwords_and_groups() {
    let (old, new) = (
        Server::with_bucket("b"),
        Server::start_with(&["--password", "secret"]),
    );
    (old.put(
        "/settings/rbac/groups/g",
        &json!({"roles": "data_reader[b]"}),
    ))
    .expect(200);
    (old.put("/_users/u", &json!({"password": "p", "groups": ["g"]}))).expect(200);
    let backup = old.get("/_accounts").expect(200).json();

    let mut damaged = backup.clone();
    damaged["users"]["u"]["password"]["sha1"]["iterations"] = json!(u32::MAX);
    refused(new.put("/_accounts", &damaged), 400, "damaged");
    new.get("/settings/rbac/groups/g").expect(404);

    new.put("/_accounts", &backup).expect(200);
    new.create_bucket("b");
    new.restart()
        .as_user("u", "p")
        .get("/b/_all_docs")
        .expect(200);
}
