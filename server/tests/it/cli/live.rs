//! `changes`, live and ranked queries, and the small writes.

use std::io::{BufRead as _, BufReader};
use std::process::Child;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};

use super::Shell;
use crate::support::{PATIENCE, Server};

/// A command that does not end by itself.
struct Following {
    child: Child,
    lines: Receiver<String>,
}

impl Following {
    fn start(shell: &Shell, line: &str) -> Self {
        let mut child = shell.command(line).spawn().unwrap();
        let (output, (sender, lines)) = (child.stdout.take().unwrap(), mpsc::channel());
        thread::spawn(move || {
            (BufReader::new(output).lines()).try_for_each(|line| sender.send(line.unwrap()))
        });
        Self { child, lines }
    }

    fn next(&self) -> Value {
        serde_json::from_str(&self.lines.recv_timeout(PATIENCE).unwrap()).unwrap()
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

fn votes() -> (Server, Shell) {
    let server = Server::with_bucket("b");
    let view = json!({"map": "function (doc) { emit(doc.by, doc.n) }", "reduce": "_sum"});
    server
        .put("/b/_design/d", &json!({"views": {"v": view}}))
        .expect(201);
    server.load(
        "b",
        [
            ("1", json!({"by": "ann", "n": 5})),
            ("2", json!({"by": "bob", "n": 2})),
        ],
    );
    let shell = Shell::new(&server);
    (server, shell)
}

#[test]
fn changes_pages_filters_and_resumes() {
    let server = Server::with_bucket("b");
    let shell = Shell::new(&server);
    server.load("b", (0..1500).map(|n| (format!("k{n}"), json!({"n": n}))));
    let resume = "changes b --cursor-file cursor";
    assert_eq!(
        shell
            .run(&format!("{resume} --limit 1200"))
            .succeeds()
            .rows()
            .len(),
        1200
    );
    let rest = shell.run(resume).succeeds();
    assert_eq!(rest.rows().len(), 300);
    let cursor = String::from_utf8(shell.read("cursor")).unwrap();
    rest.says(&format!("Resume with --since {cursor}"));

    shell.pipe("{\n\"type\": \"beer\"}", "put b a&b").succeeds();
    shell.pipe("text", "put b plain").succeeds();
    shell.run("delete b k1").succeeds();
    let since = |flags: &str| {
        shell
            .run(&format!("changes b --since {cursor} {flags}"))
            .succeeds()
    };
    let rows = since("--include-docs").rows();
    assert_eq!(rows[0]["doc"], json!({"type": "beer"}));
    assert_eq!(rows[1]["base64"], "dGV4dA==");
    assert_eq!(rows[2]["deleted"], true);
    assert_eq!(since("--prefix a&").column("id"), json!(["a&b"]));
    assert_eq!(since("--type beer").column("id"), json!(["a&b", "k1"]));
    assert_eq!(
        since("--collection * --limit 1").column("collection"),
        json!(["_default._default"])
    );
    assert_eq!(since("--follow --limit 2").rows().len(), 2);
    assert_eq!(shell.run("changes b --since now").succeeds().text(), "");

    shell
        .write("notes", "mine")
        .run("changes b --cursor-file notes")
        .fails("does not hold a cursor");
    assert_eq!(shell.read("notes"), b"mine");
    server.create_bucket("other");
    shell
        .run("changes other --follow --cursor-file cursor")
        .fails("the cursor is gone");
}

#[test]
fn followers_ride_out_a_restart() {
    let (server, shell) = votes();
    let changes = Following::start(&shell, "changes b --follow");
    let sum = Following::start(&shell, "query b d/v --follow");
    assert_eq!(
        [changes.next()["id"].take(), changes.next()["id"].take()],
        ["1", "2"]
    );
    assert_eq!(sum.next(), json!({"rows": [{"key": null, "value": 7}]}));

    let address = server.http_address().to_string();
    let server = Server::start_in(server.kill(), &["--http", &address]);
    server.load("b", [("3", json!({"by": "bob", "n": 10}))]);
    assert_eq!(changes.next()["id"], "3");
    assert_eq!(sum.next()["rows"][0]["value"], 17);
}

#[test]
fn query_ranks_and_gets_past_the_cache() {
    let (server, shell) = votes();
    let ranking = shell.run("query b d/v --group --order-by value").succeeds();
    assert_eq!(ranking.column("key"), json!(["bob", "ann"]));

    let sum = |flags: &str| {
        let outcome = shell.run(&format!("query b d/v --cache-ttl 600 {flags}"));
        outcome.succeeds().rows()[0]["value"].as_u64().unwrap()
    };
    for refresh in ["", "purge-cache b", "purge-cache b d", "purge-cache b d/v"] {
        let before = sum("");
        server.load("b", [(format!("k{before}"), json!({"n": 1}))]);
        assert_eq!(sum(""), before);
        if refresh.is_empty() {
            assert_eq!(sum("--no-cache"), before + 1);
        } else {
            shell.run(refresh).succeeds();
        }
        assert_eq!(sum(""), before + 1);
    }
}

#[test]
fn counter_touch_and_delete() {
    let server = Server::with_bucket("b");
    let shell = Shell::new(&server);
    assert_eq!(shell.run("counter b n").code, Some(1));
    let value =
        |flags| shell.run(&format!("counter b n {flags}")).succeeds().rows()[0]["value"].take();
    assert_eq!(
        [value("--initial 5"), value(""), value("--delta -4")],
        [5, 6, 2]
    );
    shell.run("touch b n --ttl 600").succeeds();
    assert!(server.get("/b/docs/n").header("x-expires").is_some());
    let cas = shell.run("touch b n --ttl 0").succeeds().rows()[0]["cas"].take();
    assert!(server.get("/b/docs/n").header("x-expires").is_none());
    assert_eq!(shell.run("delete b n --cas 1").code, Some(1));
    shell
        .run(&format!("delete b n --cas {}", cas.as_str().unwrap()))
        .succeeds();
    server.get("/b/docs/n").expect(404);
}

#[test]
fn bulk_names_the_line_at_fault() {
    let (server, shell) = votes();
    let lines =
        "\u{feff}{\"id\":\"new\",\"doc\":1}\r\n\r\n{\"id\":\"1\",\"doc\":1,\"if_absent\":true}\r\n";
    shell
        .pipe(lines, "bulk b --atomic")
        .fails("nothing was written: line 3");
    server.get("/b/docs/new").expect(404);
    let outcome = shell.pipe(lines, "bulk b").fails("1 line was rejected");
    assert_eq!(
        outcome.says("Rejected line 3").column("written"),
        json!([1])
    );
    server.get("/b/docs/new").expect(200);
    shell.run("bulk b").fails("empty");
}
