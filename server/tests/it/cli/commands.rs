//! `get`, `put`, `query`, `bucket`, and what all commands have in common.

use serde_json::json;

use super::Shell;
use crate::support::Server;

#[test]
fn put_and_get_pass_bytes_through() {
    let server = Server::with_bucket("b");
    let shell = Shell::new(&server);
    let cas = shell.pipe(b"\0\xff\n", "put b a/%?#é").succeeds().rows()[0]["cas"].clone();
    shell
        .write("beer.json", "{\"abv\": 5.0}")
        .run("put b beer beer.json --ttl 600 --persist")
        .succeeds();

    assert_eq!(shell.run("get b a/%?#é").succeeds().stdout, b"\0\xff\n");
    assert!(server.get("/b/docs/beer").header("X-Expires").is_some());
    let several = shell
        .run("get b beer gone beer")
        .fails("no document \"gone\"");
    assert_eq!(several.text(), "{\"abv\": 5.0}\n{\"abv\": 5.0}\n");

    let swap = format!("put b a/%?#é --cas {}", cas.as_str().unwrap());
    shell
        .pipe("{oops", &swap)
        .succeeds()
        .says("Stored as plain bytes");
    shell.pipe("2", &swap).fails("has changed");
    shell.pipe("2", "put b beer --if-absent").fails("exists");
}

#[test]
fn query_prints_a_row_a_line() {
    let server = Server::with_bucket("b");
    server.load("b", (-2..3).map(|n| (format!("k{n}"), json!({"n": n}))));
    server
        .request("PUT", "/b/docs/k2", &[], "{\n\"n\": 2\n}")
        .expect(200);
    let view = json!({"map": "function (doc) { emit(doc.n, 10); }", "reduce": "_sum"});
    server
        .put("/b/_design/d", &json!({"views": {"v": view}}))
        .expect(201);
    let shell = Shell::new(&server);
    let query = |flags: &str| shell.run(&format!("query b d/v {flags}")).succeeds();

    assert_eq!(query("").text(), "{\"key\":null,\"value\":50}\n");
    assert_eq!(
        query("--no-reduce --descending --skip 1 --limit 2").column("key"),
        json!([1, 0])
    );
    assert_eq!(
        query("--group --start-key -1 --end-key 1 --exclusive-end").column("key"),
        json!([-1, 0])
    );
    assert_eq!(
        query("--no-reduce --keys [2,-2]").column("id"),
        json!(["k2", "k-2"])
    );
    assert_eq!(
        query("--no-reduce --key 2 --include-docs").column("doc"),
        json!([{"n": 2}])
    );
    shell
        .run("query b d/v --key Porter")
        .says("a string needs its quotes");
    shell.run("query b d/missing").fails("missing");
}

#[test]
fn query_says_when_an_included_document_is_encoded_or_withheld() {
    let server = Server::with_bucket("b");
    server
        .request("PUT", "/b/docs/binary", &[], b"\xff\0")
        .expect(200);
    server.load("b", [("hot", json!(1)), ("plain", json!(2))]);
    server.put("/b/_blocked/hot", &json!({})).expect(200);
    let view = json!({"map": "function (doc, meta) { emit(0, 0); }"});
    server
        .put("/b/_design/d", &json!({"views": {"v": view}}))
        .expect(201);

    let printed = Shell::new(&server)
        .run("query b d/v --include-docs")
        .succeeds();

    assert_eq!(
        printed.rows(),
        [
            json!({"id": "binary", "key": 0, "value": 0, "doc": "/wA=", "doc_encoding": "base64"}),
            json!({"id": "hot", "key": 0, "value": 0, "doc": null, "error": "throttled"}),
            json!({"id": "plain", "key": 0, "value": 0, "doc": 2}),
        ]
    );
}

#[test]
fn buckets_are_created_listed_edited_and_dropped() {
    let server = Server::start();
    let shell = Shell::new(&server);
    shell
        .run("bucket create beers --ram-quota 32 --hot-types beer,user")
        .succeeds();
    shell.run("bucket create beers").fails("already exists");
    shell.run("bucket edit beers --ram-quota 48").succeeds();
    server.load("beers", [("a", json!({}))]);

    let table = shell.run("bucket list").succeeds();
    let cells: Vec<_> = table
        .text()
        .lines()
        .nth(1)
        .unwrap()
        .split("  ")
        .map(str::trim)
        .filter(|cell| !cell.is_empty())
        .collect();
    assert_eq!(
        [cells[0], cells[1], cells[3], cells[5]],
        ["beers", "1", "48.00 MiB", "beer,user"]
    );
    assert_eq!(
        shell.run("bucket list --json").column("name"),
        json!(["beers"])
    );
    assert_eq!(shell.run("bucket edit beers").code, Some(2));

    shell.run("bucket drop beers").succeeds();
    shell.run("get beers a").fails("beers");
}

#[test]
fn credentials_come_from_flags_or_the_environment() {
    let server = Server::start_with(&["--password", "sesame-open"]);
    let shell = Shell::new(&server);
    let refused = shell.run("bucket list").fails("see --user and --password");
    assert_eq!(refused.stderr.lines().count(), 1);
    shell.run("bucket list --password sesame-open").succeeds();
    shell
        .write("secret", "\u{feff}sesame-open\r\n")
        .run("bucket list --password-file secret")
        .succeeds();
    let with_variable = |line| {
        shell
            .command(line)
            .env("TAPROOM_PASSWORD", "sesame-open")
            .output()
            .unwrap()
    };
    assert!(with_variable("bucket list").status.success());
    assert!(!String::from_utf8_lossy(&with_variable("get --help").stdout).contains("sesame"));
}

#[test]
fn a_password_flag_wins_over_the_other_variable_but_two_of_a_kind_are_refused() {
    let server = Server::start_with(&["--password", "sesame-open"]);
    let shell = Shell::new(&server);
    shell.write("right", "sesame-open").write("empty", "");
    let run = |line, variables: &[(&str, &str)]| {
        let mut command = shell.command(line);
        let output = command.envs(variables.iter().copied()).output().unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        )
    };
    let (text, file) = (
        ("TAPROOM_PASSWORD", "wrong"),
        ("TAPROOM_PASSWORD_FILE", "empty"),
    );

    for line in [
        "bucket list --password-file right",
        "bucket --password-file right list",
        "bucket list --password sesame-open",
    ] {
        for variables in [&[text][..], &[file], &[text, file]] {
            assert_eq!(run(line, variables), (0, String::new()), "{line}");
        }
    }
    let (code, message) = run("serve --http 0 --kv 0 --password-file empty", &[text]);
    assert!(code == 1 && message.contains("is empty"), "{message}");

    for (code, message) in [
        run("bucket list --password a --password-file right", &[]),
        run("bucket list", &[text, file]),
        run("serve --http 0 --kv 0", &[text, file]),
    ] {
        assert!(code == 2 && message.contains("only one of"), "{message}");
    }
}

#[test]
fn a_server_that_does_not_answer_is_a_one_line_error() {
    let shell = Shell::offline();
    shell
        .run("get b k --timeout 1")
        .fails("did not answer within 1s");
    shell
        .run("get b k --url couchbase://localhost")
        .fails("is not an HTTP address");
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    let server = Server::with_bucket("b");
    server.load("b", [("big", json!("x".repeat(1 << 20)))]);
    let shell = Shell::new(&server);
    for line in ["get b big", "export --bucket b", "completions zsh"] {
        let mut child = shell.command(line).spawn().unwrap();
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), &output.stderr[..]),
            (Some(0), &b""[..]),
            "{line}"
        );
    }
}

#[test]
fn text_from_a_file_cannot_drive_the_terminal() {
    let outcome = Shell::offline()
        .pipe("id,\u{1b}[2J\n1,2\n", "load - --dry-run")
        .succeeds();
    outcome.says("\\u{1b}[2J (number)");
    assert!(!outcome.stderr.contains('\u{1b}') && !outcome.text().contains('\u{1b}'));
}

#[cfg(target_os = "linux")]
#[test]
fn json_output_cannot_drive_the_terminal() {
    const REVERSE: char = '\u{202e}';
    let server = Server::start();
    let settings = json!({"name": "b", "hotTypes": format!("a{REVERSE}z")});
    server.post("/pools/default/buckets", &settings).expect(202);
    server.load("b", [("k", json!({}))]);
    let view = json!({"map": "function (doc) { throw 'a\\u202ez'; }"});
    server
        .put("/b/_design/d", &json!({"views": {"v": view}}))
        .expect(201);
    server.get("/b/_design/d/_view/v").expect(200);
    let shell = Shell::new(&server);

    for line in ["bucket list --json", "doctor --json"] {
        assert!(shell.run(line).text().contains(REVERSE), "{line}");
        let shown = shell.on_terminal(line);
        assert!(
            shown.contains(r"a\u{202e}z") && !shown.contains(REVERSE),
            "{shown}"
        );
    }
}

#[test]
fn completions_cover_the_commands_and_their_flags() {
    for name in ["bash", "zsh", "fish"] {
        let script = Shell::offline()
            .run(&format!("completions {name}"))
            .succeeds();
        assert!(script.text().contains("with-reviews") && script.text().contains("export"));
    }
}

#[test]
fn a_closed_pipe_does_not_hide_a_failed_check() {
    let server = Server::with_bucket("b");
    server.load("b", [("k", json!({}))]);
    let view = json!({"map": "function (doc) { throw 'broken'; }"});
    server
        .put("/b/_design/d", &json!({"views": {"v": view}}))
        .expect(201);
    server.get("/b/_design/d/_view/v").expect(200);
    let shell = Shell::new(&server);

    for (line, code) in [("doctor", 0), ("doctor --check", 1)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = shell.command(line).stdout(writer).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}");
    }
}
