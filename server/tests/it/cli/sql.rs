//! `taproom sql`, the Rust client beneath it, and indexes in backups.

use serde_json::json;

use super::Shell;
use crate::support::{Server, eventually};

/// What it printed, or else its error.
fn sql(shell: &Shell, statement: &str, flags: &str) -> Result<String, String> {
    let output = shell
        .command(format!("sql {flags}").trim())
        .arg(statement)
        .output()
        .unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    if output.status.success() {
        Ok(out)
    } else {
        Err(error)
    }
}

#[test]
fn it_prints_a_line_for_each_result_and_fails_with_the_statement() {
    let server = Server::with_bucket("b");
    server
        .request("PUT", "/b/docs/k", &[], "{\n\"n\": 1.50\n}")
        .expect(200);
    let shell = Shell::new(&server);
    let printed = sql(
        &shell,
        "SELECT RAW [$1, $x, d] FROM _default d",
        r#"--arg -1 --param x="y" --scope b._default"#,
    )
    .unwrap();
    assert!(
        printed.starts_with(r#"[-1,"y",{"#)
            && printed.contains("1.50")
            && printed.lines().count() == 1
    );
    assert!(
        sql(&shell, "DELETE FROM b", "--explain")
            .unwrap()
            .starts_with("Scan every document of `b`.\n")
    );
    for (statement, flags, words) in [
        ("SELECT FROM", "", "line 1, column 8"),
        ("DELETE FROM b", "--read-only", "read-only"),
        (
            "INSERT INTO b VALUES ('new', 1), ('k', 2)",
            "",
            "Duplicate Key: k; it did change 1 document",
        ),
    ] {
        let error = sql(&shell, statement, flags).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_backup_restores_indexes() {
    let server = Server::with_bucket("b");
    server.create_collection("b", "s.c");
    server.load("b", [("k", json!({"n": 1}))]);
    let shell = Shell::new(&server);
    for statement in [
        "CREATE PRIMARY INDEX ON b",
        "CREATE INDEX `odd``name` ON b(n DESC, DISTINCT tags) WHERE n > 0 -- a comment",
        "CREATE INDEX later ON b.s.c(LOWER(name)) WITH {'defer_build': true}",
    ] {
        sql(&shell, statement, "").unwrap();
    }
    let list = || {
        sql(
            &shell,
            "SELECT RAW i FROM system:indexes i ORDER BY name",
            "",
        )
        .unwrap()
    };
    let before = list();
    assert_eq!(before.lines().count(), 3);
    shell.run("export --bucket b --out backup.jsonl").succeeds();
    server.delete("/pools/default/buckets/b").expect(200);
    shell.run("load backup.jsonl").succeeds();
    eventually("the indexes are as they were", || list() == before);
}
