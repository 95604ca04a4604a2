//! Seeded random writes and queries, compared with a sorted list and with an index built afresh.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use serde_json::{Value, json};

use super::{column, define, numbered, rows, serve};
use crate::support::{Client, Server, encode, eventually};

const DOCUMENTS: u32 = 1500;

/// In collation order, which is not the order of their bytes. Long, so that the trees are tall.
fn word(rank: usize) -> String {
    let words = [
        "_x",
        "ale",
        "Ale",
        "\u{e1}le",
        "Bock",
        "\u{e9}cru",
        "Stout",
        "zwickel",
    ];
    format!("{} {}", words[rank], "-".repeat(60))
}

/// A word's rank, and a number.
type Key = (usize, u32);
type Documents = BTreeMap<String, Vec<(Key, u32)>>;

fn random_key(random: &mut Rng) -> Key {
    (random.usize(..8), random.u32(..12))
}

fn key_json((rank, number): Key) -> Value {
    json!([word(rank), number])
}

fn views() -> Value {
    let map = "function (doc) { for (var row of doc.rows) emit(row[0], row[1]); }";
    let total = "function (keys, values) { return sum(values); }";
    json!({"stats": {"map": map, "reduce": "_stats"}, "own": {"map": map, "reduce": total}})
}

fn write_randomly(client: &Client, documents: &mut Documents, count: u32, random: &mut Rng) {
    let (mut lines, deletions) = (String::new(), [0.1, 0.1, 0.9][random.usize(..3)]);
    for _ in 0..count {
        let id = format!(
            "{}{}",
            ["a", "B", "\u{e9}"][random.usize(..3)],
            random.u32(..DOCUMENTS / 3)
        );
        let line = if random.f64() < deletions {
            documents.remove(&id);
            json!({"id": id, "deleted": true})
        } else {
            let favourite = random_key(random);
            let mut row = |_| {
                let key = if random.bool() {
                    favourite
                } else {
                    random_key(random)
                };
                (key, random.u32(8..12))
            };
            let rows: Vec<_> = (0..id.len() % 5).map(&mut row).collect();
            let rows = &rows[..random.usize(..=rows.len())];
            documents.insert(id.clone(), rows.to_vec());
            let rows: Vec<_> = rows
                .iter()
                .map(|&(key, value)| json!([key_json(key), value]))
                .collect();
            json!({"id": id, "doc": {"rows": rows}})
        };
        writeln!(lines, "{line}").unwrap();
    }
    let reply = client.request("POST", "/b/_bulk", &[], lines).expect(200);
    assert_eq!(reply.json()["errors"], json!([]));
}

/// A bound: a key, and perhaps a document id.
type Bound = Option<(Key, Option<String>)>;

#[derive(Debug)]
struct Query {
    view: &'static str,
    /// `None` asks for map rows, and 3 for `group=true`.
    level: Option<usize>,
    keys: Option<Vec<Key>>,
    start: Bound,
    end: Bound,
    descending: bool,
    inclusive_end: bool,
    skip: usize,
    limit: usize,
    page_bytes: usize,
}

impl Query {
    fn random(random: &mut Rng) -> Self {
        let level = random.bool().then(|| random.usize(..4));
        let keys = (matches!(level, None | Some(3)) && random.u8(..4) == 0).then(|| {
            (0..random.usize(..5))
                .map(|_| random_key(random))
                .collect::<Vec<_>>()
        });
        let mut ends = [random_key(random), random_key(random)];
        let descending = random.bool();
        ends.sort_by(|a, b| if descending { b.cmp(a) } else { a.cmp(b) });
        let [start, end] = ends.map(|key| {
            let id = random
                .bool()
                .then(|| format!("a{}", random.u32(..DOCUMENTS / 3)));
            (keys.is_none() && random.bool()).then_some((key, id))
        });
        Self {
            view: ["stats", "own"][random.usize(..2)],
            level,
            keys,
            start,
            end,
            descending,
            inclusive_end: random.u8(..4) > 0,
            skip: [0, 0, 3, random.usize(..900)][random.usize(..4)],
            limit: [0, 7, 60, 200][random.usize(..4)],
            page_bytes: [600, 5000, 1 << 20][random.usize(..3)],
        }
    }

    fn path(&self, design: &str) -> String {
        let Self {
            view,
            descending,
            inclusive_end,
            skip,
            limit,
            page_bytes,
            ..
        } = self;
        let mut path = format!(
            "/b/_design/{design}/_view/{view}?descending={descending}\
             &inclusive_end={inclusive_end}&skip={skip}&limit={limit}&page_bytes={page_bytes}"
        );
        let mut add = |name: &str, value: &str| write!(path, "&{name}={}", encode(value)).unwrap();
        match self.level {
            None => add("reduce", "false"),
            Some(3) => add("group", "true"),
            Some(level) => add("group_level", &level.to_string()),
        }
        if let Some(keys) = &self.keys {
            add(
                "keys",
                &keys
                    .iter()
                    .map(|&key| key_json(key))
                    .collect::<Value>()
                    .to_string(),
            );
        }
        for (name, bound) in [("startkey", &self.start), ("endkey", &self.end)] {
            if let Some((key, id)) = bound {
                add(name, &key_json(*key).to_string());
                if let Some(id) = id {
                    add(&format!("{name}_docid"), id);
                }
            }
        }
        path
    }

    /// The rows of all its pages.
    fn ask(&self, client: &Client, design: &str) -> Vec<Value> {
        let (mut rows, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = client
                .get(&(self.path(design) + &cursor))
                .expect(200)
                .json();
            rows.extend_from_slice(page["rows"].as_array().unwrap());
            let Some(next) = page["next"].as_str() else {
                return rows;
            };
            cursor = format!("&cursor={next}");
        }
    }

    fn expected(&self, documents: &Documents) -> Vec<Value> {
        let directed = |order: std::cmp::Ordering| {
            if self.descending {
                order.reverse()
            } else {
                order
            }
        };
        let mut all = Vec::new();
        for (id, rows) in documents {
            all.extend(rows.iter().map(|&(key, value)| (key, id.as_str(), value)));
        }
        all.sort_by(|a, b| {
            let by_value = || a.2.to_string().cmp(&b.2.to_string());
            directed((a.0, a.1).cmp(&(b.0, b.1))).then_with(by_value)
        });
        let spans = match &self.keys {
            Some(keys) => keys
                .iter()
                .map(|&key| (Some((key, None)), Some((key, None))))
                .collect(),
            None => vec![(self.start.clone(), self.end.clone())],
        };
        let mut rows = Vec::new();
        for (start, end) in spans {
            let mut selected = all.clone();
            selected.retain(|&(key, id, _)| {
                let against = |bound: (Key, Option<&str>)| {
                    directed((key, id).cmp(&(bound.0, bound.1.unwrap_or(id))))
                };
                let side =
                    |bound: &Bound| bound.as_ref().map(|it| against((it.0, it.1.as_deref())));
                side(&start).is_none_or(std::cmp::Ordering::is_ge)
                    && side(&end)
                        .is_none_or(|side| side.is_lt() || side.is_eq() && self.inclusive_end)
            });
            rows.extend(self.render(&selected));
        }
        rows.into_iter().skip(self.skip).take(self.limit).collect()
    }

    fn render(&self, rows: &[(Key, &str, u32)]) -> Vec<Value> {
        let Some(level) = self.level else {
            let row = |&(key, id, value)| json!({"id": id, "key": key_json(key), "value": value});
            return rows.iter().map(row).collect();
        };
        let prefix =
            |(rank, number): Key| ((level > 0).then_some(rank), (level > 1).then_some(number));
        let group = |rows: &[(Key, &str, u32)]| {
            let values = || rows.iter().map(|row| row.2);
            let stats = json!({
                "sum": values().sum::<u32>(),
                "count": rows.len(),
                "min": values().min(),
                "max": values().max(),
                "sumsqr": values().map(|value| value * value).sum::<u32>(),
            });
            let key = match prefix(rows[0].0) {
                (None, _) => Value::Null,
                (Some(rank), None) => json!([word(rank)]),
                _ => key_json(rows[0].0),
            };
            json!({"key": key, "value": if self.view == "own" { &stats["sum"] } else { &stats }})
        };
        rows.chunk_by(|a, b| prefix(a.0) == prefix(b.0))
            .map(group)
            .collect()
    }
}

#[test]
fn an_index_updated_at_random_equals_a_model_and_one_built_afresh() {
    let mut random = Rng::with_seed(4);
    let mut server = Server::with_bucket("b");
    let mut documents = Documents::new();
    define(&server, &views());
    for round in 0..12 {
        let count = [1, 5, 80, 2 * DOCUMENTS][round % 4];
        write_randomly(&server, &mut documents, count, &mut random);
        server = match round % 10 {
            5 => server.restart(),
            8 => server.kill_and_restart(),
            _ => server,
        };
        server.delete("/b/_design/afresh");
        server
            .put("/b/_design/afresh", &json!({"views": views()}))
            .expect(201);

        for _ in 0..12 {
            let query = Query::random(&mut random);
            let expected = query.expected(&documents);
            assert_eq!(
                query.ask(&server, "d"),
                expected,
                "round {round}: {query:?}"
            );
            assert_eq!(
                query.ask(&server, "afresh"),
                expected,
                "round {round}: {query:?}"
            );
        }
        let whole = |design| server.get(&format!("/b/_design/{design}/_view/own?reduce=false"));
        let total_rows: usize = documents.values().map(Vec::len).sum();
        assert_eq!(whole("d").json()["total_rows"], total_rows);
        assert!(whole("d").body == whole("afresh").body, "round {round}");
    }
}

#[test]
fn a_query_that_races_with_writes_sees_each_document_exactly_once() {
    let map = "function (doc) { emit(doc.n, doc.text); }";
    let server = serve(
        &json!({"v": {"map": map, "reduce": "_count"}}),
        numbered(DOCUMENTS),
    );
    let ids: Vec<_> = numbered(DOCUMENTS).map(|(id, _)| id).collect();
    assert_eq!(rows(&server, "v").len(), 1);
    let (client, is_over): (&Client, _) = (&server, AtomicBool::new(false));
    let has_written = AtomicBool::new(false);

    let seen = std::thread::scope(|scope| {
        scope.spawn(|| {
            // Long enough values that a reply takes several chunks.
            let (mut random, text) = (Rng::with_seed(5), "x".repeat(400));
            for _ in (0..5000).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                let moved = |_| {
                    (
                        &ids[random.usize(..ids.len())],
                        json!({"n": random.u32(..), "text": text}),
                    )
                };
                client.load("b", (0..200).map(moved));
                has_written.store(true, Ordering::Relaxed);
            }
        });
        let ask = |stale| {
            eventually("rows move", || has_written.swap(false, Ordering::Relaxed));
            let rows = column(client, &format!("v?reduce=false&stale={stale}"), "id");
            (rows, column(client, &format!("v?stale={stale}"), "value"))
        };
        let seen: Vec<_> = ["false", "ok"]
            .into_iter()
            .cycle()
            .take(30)
            .map(ask)
            .collect();
        is_over.store(true, Ordering::Relaxed);
        seen
    });

    assert_ne!(seen[0], seen[29], "the writes moved rows meanwhile");
    for (rows, count) in seen {
        let mut found: Vec<String> = serde_json::from_value(rows).unwrap();
        found.sort();
        assert!(found == ids);
        assert_eq!(count, json!([DOCUMENTS]));
    }
}
