//! Background work that fails is reported, tried again, and taken off the list once it succeeds.

use std::fs;
use std::net::TcpListener;
use std::path::Path;

use serde_json::json;

use super::{big_keys, of_size, rows, server_with, set_guardrails};
use crate::support::{Server, bucket_path, eventually};

/// Waits until every report shows this task, and no other, as failing.
fn expect_reported(server: &Server, task: &str) {
    eventually("the failure is listed", || {
        server.failing_tasks("b") == json!([task])
    });
    let problem = &rows(server, "/b/_stats", "problems")[0];
    let findings = rows(server, "/b/_doctor", "findings");
    let finding = findings
        .iter()
        .find(|found| found["kind"] == "task_failing")
        .unwrap();
    assert!(finding["summary"].as_str().unwrap().contains(task));
    assert_eq!(finding["severity"], "problem");
    assert_eq!(finding["advice"], problem["remedy"]);
    let metrics = server.get("/metrics").text();
    assert!(metrics.contains("taproom_tasks_failing{bucket=\"b\"} 1\n"));
    assert!(!metrics.contains("taproom_task_failures_total{bucket=\"b\"} 0\n"));
    assert!(metrics.contains("taproom_task_failures_total{bucket=\"b\"} "));
    assert!(server.output().contains(&format!("{task} failed")));
}

/// A folder in a file's place makes saving it fail, even for root.
fn check_heals(server: &Server, file: &Path, task: &str) {
    fs::create_dir(file).unwrap();
    server.put("/b/docs/big", &of_size(200)).expect(200);
    expect_reported(server, task);

    fs::remove_dir(file).unwrap();
    server.put("/b/docs/small", &json!(1)).expect(200);
    big_keys(server);
    eventually("it has healed", || server.failing_tasks("b") == json!([]));
    assert!(file.is_file());
}

#[test]
fn alarms_that_cannot_be_saved_are_saved_once_they_can() {
    let server = server_with(&json!({"big_doc_bytes": 100}));
    check_heals(
        &server,
        &server.data_dir().join("alarms.json"),
        "saving alarms",
    );
}

#[test]
fn scan_results_that_cannot_be_saved_are_saved_once_they_can() {
    let server = server_with(&json!({"big_doc_bytes": 100}));
    let file = bucket_path(server.data_dir(), "big-documents-1.json");
    check_heals(&server, &file, "saving big documents");
}

#[test]
fn a_dead_webhook_is_reported_until_it_is_replaced() {
    // It takes each connection and closes it unanswered.
    let receiver = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/secret", receiver.local_addr().unwrap());
    std::thread::spawn(move || receiver.incoming().take(5).for_each(drop));
    let server = server_with(&json!({"big_doc_bytes": 100, "webhook": url}));
    server.put("/b/docs/big", &of_size(200)).expect(200);

    expect_reported(&server, "webhook");
    assert!(!server.get("/b/_stats").text().contains("secret"));
    set_guardrails(&server, &json!({"webhook": null}));
    assert_eq!(server.failing_tasks("b"), json!([]));
}
