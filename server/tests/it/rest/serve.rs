//! Starting and stopping.

use std::io::{BufReader, Read, Write};
use std::process::{Command, Stdio};

use serde_json::Value;

use super::limits::begin_upload;
use super::store;
use crate::support::{Client, Reply, Server, eventually, taproom};

/// The one line with which `serve` refuses to start.
pub(super) fn failure(args: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut command = taproom();
    command
        .arg("serve")
        .args(args)
        .env("TAPROOM_DATA", folder.path());
    command
        .env("TAPROOM_HTTP", "127.0.0.1:0")
        .env("TAPROOM_KV", "127.0.0.1:0");
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // Only a server that has started prints to standard output.
    let has_started = child.stdout.take().unwrap().read(&mut [0]).unwrap() > 0;
    if has_started {
        child.kill().unwrap();
    }
    let output = child.wait_with_output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        !has_started && !output.status.success(),
        "{args:?} was accepted"
    );
    assert_eq!(message.lines().count(), 1, "{message}");
    message
}

/// Pastes the banner's `count` commands into a shell, and returns what they print.
fn paste(server: &Server, count: usize) -> Vec<String> {
    eventually("the banner is whole", || {
        server.output().matches("  curl ").count() == count
    });
    let run = |line: &str| {
        let mut shell = Command::new("sh");
        shell
            .arg("-c")
            .arg(format!("{line} --fail"))
            .env("no_proxy", "*");
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    server
        .output()
        .lines()
        .filter(|line| line.starts_with("  curl "))
        .map(run)
        .collect()
}

#[test]
fn the_banners_commands_work_as_pasted_on_the_sample() {
    let server = Server::start_with(&["--sample", "beer"]);
    let replies = paste(&server, 4);
    let replies: Vec<Value> = replies
        .iter()
        .map(|text| serde_json::from_str(text).unwrap())
        .collect();
    assert_eq!(replies[0]["type"], "beer");
    assert_eq!(replies[1]["linked"][1][0]["doc"]["type"], "user");
    assert_eq!(replies[2]["rows"].as_array().unwrap().len(), 10);
    assert_eq!(replies[3]["rows"][0]["key"], 525);
}

#[test]
fn the_banners_commands_work_as_pasted_without_the_sample() {
    let server = Server::start();
    assert_eq!(paste(&server, 3)[2], r#"{"type":"beer","abv":6.5}"#);
    assert!(paste(&server.restart(), 3)[1].contains("ipa"));
}

#[test]
fn every_http_address_serves_the_same_routes() {
    let server = Server::start_with(&["--http", "localhost:0", "--http", "0"]);
    server.create_bucket("b");
    let output = server.output();
    let second = output
        .lines()
        .filter_map(|line| line.strip_prefix("HTTP on http://"))
        .nth(1);
    Client::new(second.unwrap().parse().unwrap())
        .get("/b/_stats")
        .expect(200);
}

#[test]
fn every_flag_has_an_environment_twin_and_is_in_the_manual() {
    let manual = include_str!("../../../../docs/server.md");
    let help = taproom().args(["serve", "--help"]).output().unwrap().stdout;
    let help = String::from_utf8(help).unwrap();
    let flags = help
        .lines()
        .filter_map(|line| line.strip_prefix("      --")?.split(' ').next());
    let flags: Vec<_> = flags.collect();
    assert!(flags.contains(&"memcached-bucket"), "{help}");
    for flag in flags {
        let twin = format!("TAPROOM_{}", flag.to_uppercase().replace('-', "_"));
        assert!(help.contains(&twin), "--{flag} lacks {twin}");
        assert!(
            manual.contains(&format!("`--{flag}")),
            "--{flag} is not in the manual"
        );
    }
}

#[test]
fn a_taken_port_is_named() {
    let server = Server::start();
    let taken = server.http_address().to_string();
    assert!(failure(&["--kv", &taken]).contains(&format!("--kv: cannot listen on {taken}")));
    server.get("/_health").expect(200);
}

#[test]
fn sigterm_finishes_requests_under_way_and_takes_no_more() {
    let mut server = Server::start_with(&["--drain-timeout-s", "600", "--header-timeout-s", "600"]);
    server.create_bucket("b");
    let large = "x".repeat(16 << 20);
    store(&server, "large", &large);
    let begin = |path| {
        let stream = server.send("GET", path, &[], "").unwrap();
        stream.peek(&mut [0]).unwrap();
        BufReader::new(stream)
    };
    let _silent = server.connect().unwrap();
    let (mut idle, mut download) = (begin("/_health"), begin("/b/docs/large"));
    let mut upload = begin_upload(&server, 2);

    server.terminate();
    idle.read_to_end(&mut Vec::new()).unwrap();
    eventually("new connections are refused", || server.connect().is_err());
    upload.get_mut().write_all(b"42").unwrap();
    Reply::read(&mut upload, "PUT").unwrap().expect(200);
    assert!(Reply::read(&mut download, "GET").unwrap().text() == large);
    assert!(server.wait().success());
    assert_eq!(server.kill_and_restart().get("/b/docs/upload").text(), "42");
}

#[test]
fn a_stalled_client_cannot_keep_the_server_from_stopping() {
    let server = Server::start_with(&["--drain-timeout-s", "1", "--stall-timeout-s", "600"]);
    server.create_bucket("b");
    let _stalled = begin_upload(&server, 2);
    server.restart().get("/b/docs/upload").expect(404);
}
