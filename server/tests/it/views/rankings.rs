//! `order_by`, and paging by rows.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{by_n, column, numbered, query, rows, serve};
use crate::support::Client;

const MAP: &str = "function (doc) { emit([doc.group], doc.n); }";
const TOTAL: &str = "function (keys, values, again) {
    return {total: sum(again ? values.map(function (v) { return v.total; }) : values)}; }";

type Score = fn(&[i64]) -> i64;

/// Follows `next` to the end, and gives the pages.
fn pages(client: &Client, view: &str) -> Vec<Vec<Value>> {
    let (mut pages, mut cursor) = (Vec::new(), String::new());
    loop {
        let reply = query(client, &format!("{view}{cursor}")).expect(200).json();
        pages.push(reply["rows"].as_array().unwrap().clone());
        let Some(next) = reply["next"].as_str() else {
            return pages;
        };
        cursor = format!("&cursor={next}");
    }
}

#[test]
fn rankings_agree_with_sorting_every_group() {
    let mut random = fastrand::Rng::with_seed(7);
    let pairs: Vec<_> = (0..1500)
        .map(|_| (random.u32(..400), random.i64(-9..9)))
        .collect();
    let views = json!({
        "count": {"map": MAP, "reduce": "_count"},
        "sum": {"map": MAP, "reduce": "_sum"},
        "stats": {"map": MAP, "reduce": "_stats"},
        "custom": {"map": MAP, "reduce": TOTAL},
    });
    let document =
        |(id, (group, n)): (usize, &_)| (id.to_string(), json!({"group": group, "n": n}));
    let server = serve(&views, pairs.iter().enumerate().map(document));
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (group, n) in pairs {
        groups.entry(group).or_default().push(n);
    }

    let orders: [(&str, Score); 4] = [
        ("count?order_by=value", |it| it.len() as i64),
        ("sum?order_by=value", |it| it.iter().sum()),
        ("stats?order_by=value.max", |it| *it.iter().max().unwrap()),
        ("custom?order_by=value.total", |it| it.iter().sum()),
    ];
    for round in 0..40 {
        let (view, score) = orders[round % 4];
        let (descending, low) = (random.bool(), random.u32(..200));
        let (skip, limit) = (random.usize(..5), [0, 1, 10, 500][random.usize(..4)]);
        let grouping = ["group=true", "group_level=1"][random.usize(..2)];
        let paging = ["", "page_rows=70", "page_bytes=2000"][random.usize(..3)];
        let mut expected: Vec<_> = groups.range(low..).collect();
        expected.sort_by_key(|(_, values)| score(values) * if descending { -1 } else { 1 });
        let expected = expected
            .iter()
            .skip(skip)
            .take(limit)
            .map(|(key, _)| json!([key]));

        let asked = format!(
            "{view}&{grouping}&descending={descending}&startkey=[{low}]&skip={skip}&limit={limit}&{paging}"
        );
        let found = pages(&server, &asked).concat();
        assert!(
            found.iter().map(|row| row["key"].clone()).eq(expected),
            "{asked}"
        );
    }
    let best = |range| {
        rows(
            &server,
            &format!("sum?group=true&order_by=value&descending=true&{range}"),
        )
    };
    for range in ["startkey=[9]&endkey=[3]", "startkey=[3]&endkey=[9]"] {
        assert_eq!(best(range).len(), groups.range(3..=9).count(), "{range}");
    }
    assert_eq!(
        best("limit=1")[0]["value"],
        groups
            .values()
            .map(|it| it.iter().sum::<i64>())
            .max()
            .unwrap()
    );

    for (view, cause) in [
        ("sum?order_by=value", "group=true"),
        ("sum?order_by=value&reduce=false", "group=true"),
        ("sum?order_by=value.sum&group=true", "must be value,"),
        ("stats?order_by=value&group=true", "value.sum"),
        ("custom?order_by=key&group=true", "a member of it"),
    ] {
        let reason = query(&server, view).expect(400).reason();
        assert!(reason.contains(cause), "{reason}");
    }
}

#[test]
fn pages_of_rows_add_up_to_the_whole() {
    let server = serve(&by_n(), numbered(25));
    let found = pages(&server, "v?page_rows=10&skip=1&limit=23&descending=true");
    assert_eq!(found.iter().map(Vec::len).collect::<Vec<_>>(), [10, 10, 3]);
    assert_eq!(
        found.concat(),
        rows(&server, "v?skip=1&limit=23&descending=true")
    );
    assert_eq!(pages(&server, "v?page_rows=25").len(), 1);
    assert_eq!(column(&server, "v?page_rows=0", "key"), json!([0]));
}
