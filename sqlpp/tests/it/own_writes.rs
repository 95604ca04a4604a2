//! INSERT and UPSERT that read the keyspace which they write.

use crate::model::Model;

/// Embedded and on three nodes, each with more documents than one batch of writes.
fn numbers() -> [Model; 2] {
    [0, 3].map(|nodes| {
        let model = Model::new(nodes);
        for n in 0..200 {
            model.put(&format!("k{n}"), Some(format!(r#"{{"n":{n}}}"#).into()));
        }
        model
    })
}

#[test]
fn an_insert_reads_none_of_the_documents_that_it_adds() {
    for (query, count) in [
        ("SELECT y.n FROM [1, 2, 3] x JOIN b y ON y.n + x > 0", 600),
        ("SELECT y.n FROM [0, 0] x JOIN b y ON y.n * 0 = x", 400),
        ("SELECT n FROM b UNION ALL SELECT n FROM b", 400),
        (
            "SELECT x.n FROM b x WHERE (SELECT RAW COUNT(*) FROM b y WHERE y.n + x.n >= 0)[0] = 200",
            200,
        ),
    ] {
        let statement = format!("INSERT INTO b (KEY UUID(), VALUE {{n}}) {query}");
        for model in numbers() {
            let results = model.run(&statement).unwrap();
            assert_eq!(results, [format!("{count} changed")], "{query}");
        }
    }
}

#[test]
fn an_upsert_reads_by_key_what_was_there_before_it() {
    let keys = "ARRAY 'k' || TOSTRING(i) FOR i IN ARRAY_RANGE(0, 200) END";
    for from in [
        format!("b USE KEYS {keys}"),
        format!("b WHERE META().id IN {keys}"),
    ] {
        // Each is written over the document at the other end.
        let statement = format!(
            "UPSERT INTO b (KEY 'k' || TOSTRING(199 - n), VALUE {{n}}) SELECT n FROM {from}"
        );
        for model in numbers() {
            model.run(&statement).unwrap();
            let moved = "SELECT RAW COUNT(*) FROM b WHERE META().id = 'k' || TOSTRING(199 - n)";
            assert_eq!(model.run(moved).unwrap(), ["200"], "{from}");
        }
    }
}
