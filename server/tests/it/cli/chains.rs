//! Incremental backups, and backups of a whole server.

use std::fs;
use std::os::unix::fs::PermissionsExt as _;

use serde_json::{Value, json};

use super::Shell;
use super::backup::contents;
use crate::support::Server;

/// All that an export says of a bucket, less what differs between equal buckets.
fn state(shell: &Shell, bucket: &str) -> (Value, Vec<String>) {
    let export = shell.run(&format!("export --bucket {bucket}")).succeeds();
    let (header, lines) = contents(export.text());
    (header, lines.into_iter().map(String::from).collect())
}

fn design() -> Value {
    json!({"views": {"v": {"map": "function (doc) { emit(1) }"}}})
}

#[test]
fn a_chain_restores_the_bucket_as_it_was_last() {
    let server = Server::with_bucket("b");
    let shell = Shell::new(&server);
    let first = r#"{"id":"kept","doc":{"n": 1.50}}
        {"id":"deleted","doc":1,"xattrs":{"_sync":1}}
        {"id":"staged","deleted":true,"xattrs":{"txn":1}}
        {"id":"stripped","doc":1,"xattrs":{"by":"ann"}}
        {"id":"back","doc":1}"#;
    shell.pipe(first, "bulk b").succeeds();
    server.put("/b/_design/old", &design()).expect(201);
    server.request("PUT", "/b/_blocked/x", &[], b"").expect(200);
    shell.run("export --bucket b --out full.gz").succeeds();

    let second = r#"{"id":"deleted","deleted":true,"xattrs":{}}
        {"id":"staged","deleted":true,"xattrs":{}}
        {"id":"stripped","doc":1,"xattrs":{}}
        {"id":"back","deleted":true}"#;
    shell.pipe(second, "bulk b").succeeds();
    server.delete("/b/_design/old").expect(200);
    server.delete("/b/_blocked/x").expect(200);
    let export = shell.run("export --bucket b --since full.gz --out one");
    export.succeeds().says("Exported 4 changes from b");

    shell
        .run("collection create b s.c --max-ttl 900")
        .succeeds();
    shell.pipe("2", "put b new --collection s.c").succeeds();
    shell.pipe("2", "put b back").succeeds();
    shell
        .run("bucket edit b --tombstone-retention 777")
        .succeeds();
    server.put("/b/_design/new", &design()).expect(201);
    shell
        .run("export --bucket b --since one --out two")
        .succeeds();

    let expected = state(&shell, "b");
    assert_eq!(expected.0["settings"]["tombstoneRetention"], 777);
    for has_full_already in [false, true] {
        let other = Server::start();
        let restoring = Shell::new(&other);
        for name in ["full.gz", "one", "two"] {
            restoring.write(name, shell.read(name));
        }
        if has_full_already {
            restoring.run("load full.gz").succeeds();
        }
        restoring.run("load full.gz one two").succeeds();
        let mut restored = state(&restoring, "b");
        let mut expected = expected.clone();
        // These hold ids, which a restore does not keep.
        for (header, _) in [&mut restored, &mut expected] {
            let scopes = header["scopes"].take().to_string();
            assert!(scopes.contains(r#""maxTTL":900"#), "{scopes}");
        }
        assert_eq!(restored, expected);
    }
}

#[test]
fn a_broken_chain_is_refused_before_anything_is_written() {
    let server = Server::with_bucket("b");
    server.create_bucket("other");
    let shell = Shell::new(&server);
    for (name, since) in [
        ("full", ""),
        ("one", "--since full"),
        ("two", "--since one"),
    ] {
        shell.pipe("1", &format!("put b {name}")).succeeds();
        shell
            .run(&format!("export --bucket b {since} --out {name}"))
            .succeeds();
    }
    shell.run("export --bucket other --out foreign").succeeds();
    let one = shell.read("one");
    shell.write("cut", &one[..one.len() - 12]);
    shell.write("plain", r#"{"id":"a"}"#);
    for (files, cause) in [
        (
            "full two",
            "two cannot follow full: it was made from another backup",
        ),
        ("full two one", "out of order"),
        ("full one one", "one cannot follow one"),
        ("one full", "give the full backup first"),
        ("one", "give the full backup first"),
        ("one --format bulk", "give the full backup first"),
        ("full full", "can only come first"),
        ("foreign one", "it is of b, not of other"),
        ("full cut", "truncated"),
        ("full plain", "`taproom export` did not write it"),
        ("full -", "must be a file"),
    ] {
        shell
            .run(&format!("load {files} --bucket copy"))
            .fails(cause);
    }
    server.get("/pools/default/buckets/copy").expect(404);

    for (flags, cause) in [
        ("--since foreign", "a backup of other, not of b"),
        ("--since cut", "truncated"),
        ("--since absent", "cannot use absent"),
        ("--since one --out one", "would replace"),
    ] {
        shell
            .run(&format!("export --bucket b {flags}"))
            .fails(cause);
    }
    assert_eq!(shell.read("one"), one);
}

#[test]
fn a_cursor_that_is_gone_asks_for_a_full_backup_and_leaves_no_file() {
    let server = Server::with_bucket("b");
    let shell = Shell::new(&server);
    server.create_collection("b", "s.c");
    let cursor = shell.run("export --bucket b").succeeds().rows()[0]["cursor"].take();
    let export = format!("export --bucket b --since {}", cursor.as_str().unwrap());
    assert_eq!(shell.run(&export).succeeds().rows()[0]["since"], cursor);
    server.drop_collection("b", "s.c");
    shell
        .run(&format!("{export} --out one"))
        .fails("make a full backup");
    assert_eq!(fs::read_dir(&shell.folder).unwrap().count(), 0);
}

#[test]
fn a_server_is_restored_with_its_users_and_its_latest_buckets() {
    let login = ["--password", "secret"];
    let server = Server::start_with(&login);
    let mut shell = Shell::new(&server);
    let run = |shell: &Shell, line: &str| shell.run(&format!("{line} --password secret"));
    for name in ["kept", "dropped"] {
        server.create_bucket(name);
        server.load(name, [("a", json!(1)), ("b", json!(2))]);
    }
    run(&shell, "export --all --out full.gz").succeeds();
    let mode = fs::metadata(shell.folder.path().join("full.gz"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);
    server.delete("/pools/default/buckets/dropped").expect(200);
    server.delete("/kept/docs/a").expect(200);
    server.create_bucket("added");
    server.load("added", [("c", json!(3))]);
    let user = json!({"password": "hunter2", "buckets": {"kept": "read"}});
    server.put("/_users/ann", &user);
    run(&shell, "export --all --since full.gz --out one").succeeds();
    run(&shell, "export --all --since one --out two").succeeds();

    let other = Server::start_with(&login);
    shell.url = other.url();
    let two = String::from_utf8(shell.read("two")).unwrap();
    shell.write("cut", two.lines().take(3).collect::<Vec<_>>().join("\n"));
    run(&shell, "load full.gz two").fails("one is missing");
    run(&shell, "load one").fails("give the full backup first");
    run(&shell, "load full.gz one cut").fails("truncated");
    run(&shell, "load full.gz --bucket x").fails("restored whole");
    run(&shell, "load full.gz one two --dry-run").succeeds();
    assert_eq!(other.get("/pools/default/buckets").json(), json!([]));

    run(&shell, "load full.gz one two").succeeds();
    let buckets = run(&shell, "bucket list --json").column("name");
    assert_eq!(buckets, json!(["added", "kept"]));
    assert_eq!(other.get("/added/docs/c").json(), 3);
    let ann = other.as_user("ann", "hunter2");
    assert_eq!(ann.get("/kept/docs/b").json(), 2);
    ann.get("/kept/docs/a").expect(404);
    run(&shell, "load full.gz").succeeds();
    assert_eq!(other.get("/dropped/docs/a").json(), 1);
}

#[test]
fn the_bucket_variable_gives_way_to_all() {
    let server = Server::with_bucket("b");
    server.create_bucket("other");
    let shell = Shell::new(&server);
    let run = |line: &str| {
        let mut command = shell.command(line);
        let output = command.env("TAPROOM_BUCKET", "b").output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        (output.status.code(), stderr)
    };

    let only_b = "Exported 0 documents from b\n";
    assert_eq!(run("export --out one"), (Some(0), only_b.into()));
    let (code, stderr) = run("export --all --out all");
    assert!(code == Some(0) && stderr.contains("from other"), "{stderr}");
    assert_eq!(run("export --all --bucket b --out both").0, Some(2));
    assert_eq!(shell.run("export --out neither").code, Some(2));
}
