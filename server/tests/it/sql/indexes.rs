//! Making indexes, and what the planner does with them.

use serde_json::json;

use super::{answers, fails, load_numbers, plan, rows};
use crate::support::{Server, column, eventually};

#[test]
fn explain_says_what_each_index_does() {
    let server = Server::with_bucket("b");
    load_numbers(&server, 100);
    assert!(
        plan(&server, "SELECT * FROM b WHERE digit = 1 AND n > 5")
            .contains("An index on (`digit`, `n`) could serve")
    );
    for index in [
        "i ON b(digit, n DESC)",
        "lower ON b(LOWER(name))",
        "tags ON b(DISTINCT ARRAY t.x FOR t IN tags END)",
        "part ON b(n) WHERE kind = 'beer' AND n > 5",
    ] {
        rows(&server, &format!("CREATE INDEX {index}"));
    }
    for (statement, words) in [
        (
            "SELECT * FROM b WHERE digit = 1 AND n > 50",
            "index `i` of `b` by `digit`, `n` DESC: 5 entries are in range. Read their documents",
        ),
        (
            "SELECT n, META().id FROM b WHERE digit IN [1, 2]",
            "covers the query",
        ),
        (
            "SELECT * FROM b WHERE digit = 1 ORDER BY n LIMIT 3",
            "backwards",
        ),
        (
            "SELECT * FROM b WHERE digit > 1 ORDER BY digit, n DESC LIMIT 3",
            "nothing is sorted",
        ),
        (
            "SELECT * FROM b WHERE digit > 1 ORDER BY digit, n LIMIT 3",
            "Sort, keeping only the first 3",
        ),
        (
            "SELECT COUNT(*) FROM b WHERE digit BETWEEN 2 AND 4",
            "Take the count from the index's tree",
        ),
        (
            "SELECT * FROM b WHERE digit = 1 LIMIT 1 OFFSET 5",
            "Skip OFFSET by the counts",
        ),
        (
            "SELECT * FROM b WHERE lower(name) LIKE 'a%'",
            "index `lower`",
        ),
        (
            "SELECT * FROM b d WHERE ANY v IN d.tags SATISFIES v.x = 1 END",
            "index `tags`",
        ),
        (
            "SELECT * FROM b WHERE EVERY v IN tags SATISFIES v.x = 1 END",
            "Scan every",
        ),
        (
            "SELECT * FROM b WHERE kind = 'beer' AND n = 7",
            "index `part`",
        ),
        (
            "SELECT * FROM b WHERE kind = 'beer' AND n >= 5",
            "Scan every",
        ),
        ("SELECT * FROM b WHERE digit IS MISSING", "Scan every"),
        ("SELECT * FROM b WHERE META().id IN ['a', 'b']", "by key"),
        (
            "SELECT * FROM b WHERE META().id LIKE 'k00%'",
            "range of the keys",
        ),
        (
            "SELECT 1 FROM b x JOIN b y ON y.digit = x.n",
            "index `i` of `b` by `digit`: for each row",
        ),
        ("SELECT 1 FROM b x JOIN b y ON y.other = x.n", "hash table"),
        ("DELETE FROM b WHERE digit = 1", "index `i`"),
    ] {
        let plan = plan(&server, statement);
        assert!(plan.contains(words), "{statement}: {plan}");
    }
    answers(&server, &[("SELECT RAW COUNT(*) FROM b", "[100]")]);
}

#[test]
fn explain_works_out_the_variables_of_with_that_its_steps_depend_on() {
    let server = Server::with_bucket("b");
    load_numbers(&server, 100);
    rows(&server, "CREATE INDEX i ON b(n)");
    for (statement, words) in [
        (
            "WITH v AS (3), w AS (v + 4) SELECT * FROM b WHERE n < w",
            ": 7 entries",
        ),
        (
            "WITH w AS (SELECT RAW n FROM b WHERE digit = 1) SELECT (SELECT * FROM b WHERE n IN w)",
            ": 10 entries",
        ),
        (
            "INSERT INTO b (KEY UUID()) WITH w AS (7) SELECT * FROM b WHERE n < w",
            ": 7 entries",
        ),
        ("WITH w AS (7) SELECT * FROM b LIMIT w", "after result 7"),
        // Working this one out would fail.
        (
            "WITH w AS (SELECT * FROM b WHERE REGEXP_LIKE('a', '(')) SELECT * FROM w",
            "Take the values",
        ),
    ] {
        let plan = plan(&server, statement);
        assert!(plan.contains(words), "{statement}: {plan}");
    }
}

#[test]
fn the_advised_index_serves_its_query() {
    let server = Server::with_bucket("b");
    load_numbers(&server, 10);
    for (condition, keys) in [
        ("a IS MISSING", "`a` INCLUDE MISSING"),
        ("a IS NOT VALUED", "`a` INCLUDE MISSING"),
        (
            "(a = 1 OR a IS MISSING) AND n > 5",
            "`a` INCLUDE MISSING, `n`",
        ),
        ("a IS MISSING AND n = 5", "`n`, `a`"),
        ("(a = 1 OR c = 2) AND n > 5", "`n`"),
        ("ANY v IN l SATISFIES v.x IS MISSING END AND n > 5", "`n`"),
        ("`self`.x = 1", "self.`self`.`x`"),
    ] {
        let query = format!("SELECT * FROM b WHERE {condition}");
        let before = plan(&server, &query);
        assert!(before.contains(&format!("on ({keys}) could")), "{before}");
        rows(&server, &format!("CREATE INDEX i ON b({keys})"));
        assert!(plan(&server, &query).contains("index `i`"), "{condition}");
        rows(&server, "DROP INDEX i ON b");
    }
}

#[test]
fn self_in_an_index_is_the_document_however_it_is_spelled() {
    let server = Server::with_bucket("b");
    load_numbers(&server, 10);
    for key in ["self.n", "`self`.`n`"] {
        rows(&server, &format!("CREATE INDEX i ON b({key})"));
        let listed = "SELECT RAW index_key FROM system:indexes";
        answers(&server, &[(listed, r#"[["`self`.`n`"]]"#)]);
        assert!(plan(&server, "SELECT * FROM b WHERE n < 3").contains(": 3 entries"));
        rows(&server, "DROP INDEX i ON b");
    }
}

#[test]
fn indexes_are_listed_built_and_dropped_as_the_sdks_expect() {
    let server = Server::with_bucket("b");
    server.create_collection("b", "s.c");
    rows(&server, "CREATE PRIMARY INDEX ON default:`b` USING GSI");
    rows(
        &server,
        r#"CREATE INDEX `i` ON `b`.`s`.`c`(a.b, LOWER(c)) WHERE t="x" USING GSI WITH {"defer_build":true,"num_replica":0}"#,
    );
    let list = "SELECT bucket_id, scope_id, keyspace_id, name, state, index_key, is_primary, `condition` FROM system:indexes ORDER BY name";
    assert_eq!(
        rows(&server, list),
        json!([
            {"keyspace_id": "b", "name": "#primary", "state": "online", "index_key": [], "is_primary": true},
            {"bucket_id": "b", "scope_id": "s", "keyspace_id": "c", "name": "i", "state": "deferred", "index_key": ["`a`.`b`", "LOWER(c)"], "condition": "t=\"x\""},
        ])
    );
    let query = "SELECT * FROM b.s.c WHERE a.b = 1 AND t = 'x'";
    assert!(plan(&server, query).contains("Scan every"));
    rows(
        &server,
        "BUILD INDEX ON b.s.c((SELECT RAW name FROM system:indexes WHERE state = 'deferred'))",
    );
    eventually("it is used", || plan(&server, query).contains("index `i`"));
    for statement in [
        "BUILD INDEX ON b.s.c(i) USING GSI",
        "CREATE INDEX IF NOT EXISTS i ON b.s.c(z)",
        "CREATE INDEX i IF NOT EXISTS ON b.s.c(z)",
        "DROP INDEX j IF EXISTS ON b",
        "DROP INDEX b.`#primary`",
    ] {
        rows(&server, statement);
    }
    fails(
        &server,
        "CREATE INDEX i ON b.s.c(z)",
        4300,
        "The index i already exists.",
    );
    fails(&server, "DROP INDEX i ON b", 12016, "not found");
    fails(&server, "DROP PRIMARY INDEX ON b", 12004, "not found");
    fails(
        &server,
        "CREATE INDEX r ON b(NOW_MILLIS())",
        3000,
        "changes",
    );
    server.drop_collection("b", "s.c");
    server.create_collection("b", "s.c");
    assert_eq!(rows(&server, list), json!([]));
}

#[test]
fn an_index_outlives_a_crash_and_follows_a_flush() {
    let server = Server::with_bucket("b");
    load_numbers(&server, 100);
    rows(&server, "CREATE INDEX i ON b(digit)");
    let count = "SELECT RAW COUNT(*) FROM b WHERE digit = 3";
    let server = server.restart();
    assert!(plan(&server, count).contains("10 entries"));
    load_numbers(&server, 200);
    let server = server.kill_and_restart();
    assert!(plan(&server, count).contains("20 entries"));
    server.flush_bucket("b");
    answers(&server, &[(count, "[0]")]);
}

#[test]
fn documents_that_have_expired_or_have_no_entry_change_no_answer() {
    let server = Server::with_bucket("b");
    rows(&server, "CREATE INDEX i ON b(s)");
    rows(
        &server,
        "INSERT INTO b VALUES ('a', {'s': 'a'}), ('c', {'s': 'c'}), ('gone', {'s': 'd'}, {'expiration': 1000000000})",
    );
    let (count, sorted) = (
        "SELECT RAW COUNT(*) FROM b WHERE s > ''",
        "SELECT RAW SUBSTR(s, 0, 1) FROM b WHERE s > '' ORDER BY s",
    );
    answers(&server, &[(count, "[2]"), (sorted, r#"["a","c"]"#)]);
    rows(
        &server,
        "INSERT INTO b VALUES ('long', {'s': REPEAT('b', 10000)})",
    );
    answers(&server, &[(count, "[3]"), (sorted, r#"["a","b","c"]"#)]);
    let findings = server.get("/b/_doctor").json()["findings"].take();
    assert!(
        column(&findings, "kind")
            .as_array()
            .unwrap()
            .contains(&json!("unindexed_documents"))
    );
}

/// The doctor's advice after five scans with this condition. `#` is a value that varies, since
/// statements that differ only in a value count as one kind of scan.
fn advice_after_scans(server: &Server, condition: &str) -> Option<String> {
    for value in 0..5 {
        let condition = condition.replace('#', &value.to_string());
        rows(server, &format!("SELECT * FROM b WHERE {condition}"));
    }
    let findings = server.get("/b/_doctor").json()["findings"].take();
    let found = (findings.as_array().unwrap().iter()).find(|it| it["kind"] == "full_scan");
    found.map(|it| it["advice"].as_str().unwrap().to_owned())
}

#[test]
fn the_doctor_gives_the_index_that_ends_frequent_scans() {
    let server = Server::with_bucket("b");
    load_numbers(&server, 2000);
    assert_eq!(advice_after_scans(&server, "n >= #"), None);
    rows(&server, "CREATE INDEX by_size ON b(weight)");
    rows(
        &server,
        "CREATE INDEX by_size_2 ON b(height) WITH {'defer_build': true}",
    );
    // No two indexes may be given the same name. The third is of no use, since no document has
    // an ID, but it must not be suggested again once it exists.
    for (condition, name, keys) in [
        ("n > 1900 AND digit = #", "by_digit_n", "`digit`, `n`"),
        ("ID = #", "by_id", "`ID`"),
        (
            "ID IS MISSING AND n + 1 = #",
            "by_id_missing",
            "`ID` INCLUDE MISSING",
        ),
        ("ABS(ID) = #", "by_abs_id", "ABS(`ID`)"),
        ("a.c = #", "by_a_c", "`a`.`c`"),
        ("a_c = #", "by_a_c_2", "`a_c`"),
        ("size = #", "by_size_3", "`size`"),
        (
            "ANY t IN tags SATISFIES t.x = # END",
            "by_x_tags",
            "DISTINCT ARRAY v.`x` FOR v IN `tags` END",
        ),
    ] {
        let advice = advice_after_scans(&server, condition).expect(condition);
        let create = format!("CREATE INDEX `{name}` ON `b`({keys})");
        assert!(advice.ends_with(&create), "{advice}");
        rows(&server, &create);
        assert_eq!(advice_after_scans(&server, condition), None, "{condition}");
    }
}

#[test]
fn no_index_is_suggested_that_exists_under_another_name() {
    let server = Server::with_bucket("b");
    load_numbers(&server, 2000);
    // Every document lacks `x`, so a scan is cheaper than any index on it.
    let condition = "x IS MISSING AND n + 1 = #";
    let explained = "SELECT * FROM b WHERE x IS MISSING AND n + 1 = 1";
    for (definition, stands_in) in [
        ("(x INCLUDE MISSING)", true),
        ("(x INCLUDE MISSING DESC, digit)", true),
        ("(x)", false),
        ("(digit, x)", false),
        ("(x INCLUDE MISSING) WHERE digit = 1", false),
    ] {
        rows(&server, &format!("CREATE INDEX mine ON b{definition}"));
        let steps = plan(&server, explained);
        assert!(
            steps.contains("Scan every document"),
            "{definition}: {steps}"
        );
        assert_eq!(steps.contains("could serve"), !stands_in, "{definition}");
        let advice = advice_after_scans(&server, condition);
        assert_eq!(advice.is_none(), stands_in, "{definition}");
        rows(&server, "DROP INDEX mine ON b");
    }
}
