//! What Couchbase's own file tests leave out: joins, set operations, collections and the edges.

use serde_json::json;

use super::{answers, fails, results_of, rows, send};
use crate::support::Server;

fn shop() -> Server {
    let server = Server::with_bucket("b");
    for name in ["s.beers", "s.makers"] {
        server.create_collection("b", name);
    }
    rows(
        &server,
        r#"INSERT INTO b.s.beers (KEY, VALUE) VALUES
            ("ipa", {"by": "north", "abv": 6, "tags": ["hoppy", "pale"]}),
            ("mild", {"by": "north", "abv": 3, "tags": []}),
            ("stout", {"by": "south", "abv": 8, "tags": ["dark"]}),
            ("orphan", {"by": "gone", "abv": 5})"#,
    );
    rows(
        &server,
        r#"INSERT INTO b.s.makers VALUES ("north", {"code": "north", "town": "Leeds"}),
            ("south", {"code": "south", "town": "Lewes"}), ("idle", {"code": "idle", "town": "Hull"})"#,
    );
    server
}

#[test]
fn joins_give_the_same_rows_by_key_by_hash_and_by_index() {
    let server = shop();
    let check = || {
        for on in [
            "ON KEYS x.`by`",
            "ON META(m).id = x.`by`",
            "ON m.code = x.`by`",
            "ON m.code >= x.by AND m.code <= x.by",
        ] {
            let query = |join| {
                format!(
                    "SELECT RAW [META(x).id, m.town] FROM b.s.beers x {join} b.s.makers m {on} ORDER BY x.abv"
                )
            };
            answers(
                &server,
                &[
                    (
                        &query("JOIN"),
                        r#"[["mild","Leeds"],["ipa","Leeds"],["stout","Lewes"]]"#,
                    ),
                    (
                        &query("LEFT OUTER JOIN"),
                        r#"[["mild","Leeds"],["orphan",null],["ipa","Leeds"],["stout","Lewes"]]"#,
                    ),
                ],
            );
        }
        answers(
            &server,
            &[
                (
                    "SELECT RAW m.town FROM b.s.makers m LEFT JOIN b.s.beers x ON x.by = m.code AND x.abv > 6 WHERE x IS MISSING ORDER BY m.town",
                    r#"["Hull","Leeds"]"#,
                ),
                (
                    "SELECT RAW [m.town, ARRAY_SORT(xs[*].abv)] FROM b.s.makers m NEST b.s.beers xs ON xs.by = m.code ORDER BY m.town",
                    r#"[["Leeds",[3,6]],["Lewes",[8]]]"#,
                ),
                (
                    "SELECT RAW ARRAY_LENGTH(xs) FROM b.s.makers m LEFT NEST b.s.beers xs ON xs.by = m.code ORDER BY m.town",
                    "[0,2,1]",
                ),
                (
                    "SELECT RAW COUNT(*) FROM b.s.makers m, b.s.beers x WHERE x.by = m.code",
                    "[3]",
                ),
                (
                    "SELECT RAW COUNT(*) FROM b.s.makers m JOIN b.s.beers x ON KEY x.by FOR m",
                    "[3]",
                ),
                (
                    "SELECT RAW (SELECT RAW MAX(x.abv) FROM b.s.beers x WHERE x.by = m.code)[0] FROM b.s.makers m ORDER BY town",
                    "[null,6,8]",
                ),
                (
                    "SELECT RAW town FROM b.s.makers m WHERE NOT EXISTS (SELECT 1 FROM b.s.beers x WHERE x.by = m.code)",
                    r#"["Hull"]"#,
                ),
                (
                    "SELECT RAW m.town FROM (SELECT DISTINCT x.by AS k FROM b.s.beers x) AS q JOIN b.s.makers m ON META(m).id = q.k ORDER BY m.town",
                    r#"["Leeds","Lewes"]"#,
                ),
                (
                    "WITH n AS (SELECT x.by AS k, COUNT(*) AS c FROM b.s.beers x GROUP BY x.by) SELECT RAW n.c FROM b.s.makers m JOIN n ON n.k = m.code ORDER BY m.town",
                    "[2,1]",
                ),
                (
                    "SELECT RAW t FROM b.s.beers x LEFT UNNEST x.tags t JOIN b.s.makers m ON KEYS x.by ORDER BY t",
                    r#"[null,"dark","hoppy","pale"]"#,
                ),
            ],
        );
    };
    check();
    rows(&server, "CREATE INDEX i ON b.s.makers(code)");
    rows(&server, "CREATE INDEX i ON b.s.beers(`by`, abv)");
    check();
}

#[test]
fn set_operations_combine_results() {
    let (left, right) = (
        "SELECT RAW n FROM [1, 1, 1, 2, 3] n",
        "SELECT RAW n FROM [1, 1, 3, 4] n",
    );
    let server = Server::start();
    for (operation, expected) in [
        ("UNION", "[4,3,2,1]"),
        ("UNION ALL", "[4,3,3,2,1,1,1,1,1]"),
        ("INTERSECT", "[3,1]"),
        ("INTERSECT ALL", "[3,1,1]"),
        ("EXCEPT", "[2]"),
        ("EXCEPT ALL", "[2,1]"),
    ] {
        answers(
            &server,
            &[(
                &format!("{left} {operation} {right} ORDER BY n DESC"),
                expected,
            )],
        );
    }
    answers(
        &server,
        &[
            (
                "(SELECT n FROM [3, 1] n ORDER BY n LIMIT 1) UNION (SELECT 2 AS n) ORDER BY n DESC",
                r#"[{"n":2},{"n":1}]"#,
            ),
            (
                "SELECT RAW ((SELECT RAW 1) UNION ALL (SELECT RAW 2) LIMIT 1 OFFSET 1)",
                "[[2]]",
            ),
        ],
    );
}

#[test]
fn groups_totals_and_orders() {
    answers(
        &shop(),
        &[
            (
                "SELECT `by`, total FROM b.s.beers GROUP BY `by` LETTING total = SUM(abv) HAVING total > 5 ORDER BY total",
                r#"[{"by":"south","total":8},{"by":"north","total":9}]"#,
            ),
            (
                "SELECT SUM(abv) AS abv FROM b.s.beers GROUP BY `by` ORDER BY SUM(abv) DESC LIMIT 1",
                r#"[{"abv":9}]"#,
            ),
            (
                "SELECT RAW big FROM b.s.beers LET big = UPPER(`by`) GROUP BY `by` ORDER BY big LIMIT 1",
                r#"["GONE"]"#,
            ),
            (
                "SELECT COUNT(*) FILTER (WHERE abv > 5) AS n, MIN(x) AS least FROM b.s.beers",
                r#"[{"n":2,"least":null}]"#,
            ),
            (
                "SELECT abv, COUNT(*) OVER () AS total FROM b.s.beers WHERE abv > 3 ORDER BY abv LIMIT 1",
                r#"[{"abv":5,"total":3}]"#,
            ),
            (
                "SELECT RAW abv FROM b.s.beers ORDER BY tags[0] NULLS LAST, abv DESC",
                "[8,6,5,3]",
            ),
            (
                r#"SELECT RAW v FROM [{}, [], "a", "Z", 10, 9.5, true, null] v ORDER BY v"#,
                r#"[null,true,9.5,10,"Z","a",[],{}]"#,
            ),
        ],
    );
}

#[test]
fn expressions_follow_couchbases_rules() {
    let server = Server::start();
    for (expression, expected) in [
        (
            r#"[OBJECT_VALUES([{"a": 1}, {}, {"a": 2}][*]), OBJECT_INNER_VALUES([{"a": 1}, {}, {"a": 2}][*])]"#,
            "[[[1,null,2]],[[1,2]]]",
        ),
        (
            r#"PAIRS({"b": {"c": 1}, "a": [2]})"#,
            r#"[["a",[2]],["a",2],["c",1]]"#,
        ),
        (
            "[TYPE(NULL AND MISSING), TYPE(NULL OR MISSING), FALSE AND MISSING]",
            r#"["missing","null",false]"#,
        ),
        (
            "[[1, null] = [1, null], 9 < '1', 2 IN [1, null], 1 NOT IN (2, 3)]",
            "[null,true,null,true]",
        ),
        (
            "[9007199254740993 > 9007199254740992.0, 9223372036854775807 + 1 > 0, 7 / 2]",
            "[true,true,3.5]",
        ),
        (
            r#"["a\nb" LIKE "a_b", "50%" LIKE "50\\%", "500" LIKE "50\\%", "abab" LIKE "%a%b", "a%" LIKE "a!%" ESCAPE "!"]"#,
            "[true,true,false,true,true]",
        ),
        (
            r#"['it''s', "\ud83c\udf7a", LENGTH("é"), UPPER("ßé")]"#,
            r#"["it's","🍺",2,"ßÉ"]"#,
        ),
        (
            r#"[2 WITHIN {"a": [1, {"b": 2}]}, ARRAY v FOR v WITHIN [[1], 2] END]"#,
            "[true,[[1],1,2]]",
        ),
        (
            r#"OBJECT k || "!" : v FOR k:v IN {"a": 1, "b": 2} WHEN v > 1 END"#,
            r#"{"b!":2}"#,
        ),
        (
            r#"[{"Ab": 1}.`aB`i, {"a": 1}.["a"], [1, 2, 3][-2:], TYPE([1][0:2])]"#,
            r#"[1,1,[2,3],"missing"]"#,
        ),
        (
            r#"[REGEXP_LIKE("ab", "a|ab"), REGEXP_REPLACE("a1", "(\\d)", "<$1>"), REGEXP_CONTAINS("é", "\\w")]"#,
            r#"[true,"a<1>",false]"#,
        ),
        (
            r#"[DATE_ADD_STR("2024-01-31", 1, "month"), STR_TO_TZ("2024-01-01T00:00:00Z", "+05:30"), MILLIS_TO_STR(0, "DD/MM/YYYY"), WEEKDAY_STR("2024-02-29")]"#,
            r#"["2024-03-02","2024-01-01T05:30:00+05:30","01/01/1970","Thursday"]"#,
        ),
        (
            "/* a comment */ NOW_MILLIS() = NOW_MILLIS() -- another",
            "true",
        ),
    ] {
        answers(
            &server,
            &[(
                &format!("SELECT RAW {expression}"),
                &format!("[{expected}]"),
            )],
        );
    }
}

#[test]
fn meta_is_refused_of_a_value_that_has_no_metadata() {
    let server = shop();
    let nest = "FROM b.s.makers m NEST b.s.beers xs ON xs.by = m.code";
    for statement in [
        &format!("SELECT ARRAY META(x).id FOR x IN xs END {nest}"),
        &format!("SELECT META(xs).id {nest}"),
        "SELECT META(v).id FROM b.s.beers x LET v = x",
        "SELECT META(t).id FROM b.s.beers x UNNEST x.tags t",
        "SELECT META().id FROM (SELECT RAW x FROM b.s.beers x) q",
    ] {
        fails(&server, statement, 3000, "has no metadata");
    }
    answers(
        &server,
        &[
            (
                &format!("SELECT RAW [META(m).id, xs[*].abv] {nest} AND META(xs).id = 'ipa'"),
                r#"[["north",[6]]]"#,
            ),
            (
                "SELECT RAW ARRAY_AGG(META(x).id) FROM b.s.makers m JOIN b.s.beers x ON x.by = m.code GROUP BY m.town ORDER BY m.town",
                r#"[["ipa","mild"],["stout"]]"#,
            ),
        ],
    );
}

#[test]
fn self_in_backticks_is_a_member() {
    let server = Server::with_bucket("b");
    rows(&server, "INSERT INTO b VALUES ('k', {'self': 1, 'n': 2})");
    answers(
        &server,
        &[
            ("SELECT RAW [`self`, self.n, b.self] FROM b", "[[1,2,1]]"),
            ("SELECT RAW `self` FROM [3] AS `self`", "[3]"),
            (
                "UPDATE b SET `self` = 4 RETURNING RAW self",
                r#"[{"self":4,"n":2}]"#,
            ),
        ],
    );
}

#[test]
fn a_context_makes_one_name_a_collection() {
    let server = shop();
    for (statement, count) in [
        ("SELECT RAW COUNT(*) FROM beers", 4),
        ("SELECT RAW COUNT(*) FROM default:b", 0),
    ] {
        let reply = send(
            &server,
            &json!({"statement": statement, "query_context": "default:`b`.`s`"}),
        );
        assert_eq!(results_of(reply.json(), statement), json!([count]));
    }
    fails(
        &server,
        "SELECT * FROM beers",
        12003,
        "No bucket named beers",
    );
    fails(&server, "SELECT * FROM b.s.wines", 12003, "b.s.wines");
    fails(&server, "SELECT * FROM b.t.beers", 12021, "Scope not found");
    for statement in [
        "CREATE SCOPE b.t",
        "CREATE SCOPE b.t IF NOT EXISTS",
        "CREATE COLLECTION b.t.c",
        "DROP COLLECTION b.s.beers",
        "DROP SCOPE IF EXISTS b.u",
    ] {
        rows(&server, statement);
    }
    fails(&server, "CREATE COLLECTION b.t.c", 12027, "already exists");
    answers(
        &server,
        &[(
            "SELECT RAW name FROM system:keyspaces ORDER BY name",
            r#"["b","c","makers"]"#,
        )],
    );
}

#[test]
fn mistakes_say_where_and_what() {
    let server = shop();
    for (statement, code, words) in [
        (
            "SELECT 1,\n  2 +\n  FROM b",
            3000,
            "line 3, column 3: expected an expression",
        ),
        ("SELECT * FROM beer-sample", 3000, "needs backticks"),
        ("SELECT LOWER(1, 2)", 3000, "takes 1 argument"),
        (
            "SELECT abv FROM b.s.beers x JOIN b.s.makers m ON KEYS x.by",
            3000,
            "Ambiguous reference to abv",
        ),
        ("SELECT x.abv FROM b.s.beers x GROUP BY x.by", 4210, "x.abv"),
        ("SELECT 1 FROM b WHERE COUNT(*) > 1", 3000, "aggregate"),
        ("SELECT 1 LIMIT 'ten'", 5010, "LIMIT"),
        ("SELECT $absent", 5010, "$absent"),
        ("SELECT REGEXP_LIKE('a', '(')", 5010, "regular expression"),
    ] {
        fails(&server, statement, code, words);
    }
    for (statement, name) in [
        ("SELECT RANK() OVER (ORDER BY n) FROM b", "window"),
        ("SELECT SUM(n) OVER () FROM b", "window"),
        ("SELECT 1 FROM b WHERE SEARCH(b, 'x')", "SEARCH"),
        ("SELECT CURL('x')", "CURL"),
        ("SELECT NOW_TZ('Europe/Paris')", "named time zone"),
        ("WITH RECURSIVE x AS (SELECT 1) SELECT 1", "RECURSIVE"),
        ("SELECT 1 FROM b x RIGHT JOIN b y ON 1 = 1", "RIGHT JOIN"),
        ("SELECT NEXT VALUE FOR s", "sequence"),
        ("SELECT * FROM system:nodes", "system:nodes"),
        ("CREATE FUNCTION f() { 1 }", "user-defined"),
        ("BEGIN WORK", "transaction"),
        ("INFER b", "INFER"),
        ("GRANT x TO y", "GRANT"),
    ] {
        fails(&server, statement, 3000, name);
        fails(&server, statement, 3000, "not supported");
    }
}
