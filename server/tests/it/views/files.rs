//! Index files are derived data: whatever happens to them, the answers stay right.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{DESIGN, by_n, column, define, info, numbered, query, rows, serve};
use crate::support::{Server, bucket_path, eventually, rewrite};

fn index_files(data: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(bucket_path(data, "views")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn disk_bytes(server: &Server) -> u64 {
    info(server)["views"]["v"]["disk_bytes"].as_u64().unwrap()
}

fn alter(data: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let [file] = &index_files(data)[..] else {
        panic!("one view has one file");
    };
    rewrite(file, change);
}

#[test]
fn a_missing_or_damaged_index_is_rebuilt() {
    type Harm = fn(&Path);
    let harms: [(&str, Harm); 7] = [
        ("folder removed", |data| {
            fs::remove_dir_all(bucket_path(data, "views")).unwrap();
        }),
        ("emptied", |data| alter(data, Vec::clear)),
        ("cut short", |data| {
            alter(data, |bytes| bytes.truncate(bytes.len() - 1));
        }),
        ("headers overwritten", |data| {
            alter(data, |bytes| bytes[..8192].fill(0xa5));
        }),
        ("a row changed", |data| {
            alter(data, |bytes| bytes[12_000] ^= 1);
        }),
        ("the back index changed", |data| {
            alter(data, |bytes| *bytes.last_mut().unwrap() ^= 1);
        }),
        ("nodes zeroed", |data| {
            alter(data, |bytes| bytes[9000..].fill(0));
        }),
    ];
    let mut server = serve(&by_n(), numbered(2000));
    let expected = rows(&server, "v");
    for (name, harm) in harms {
        let folder = server.stop();
        harm(folder.path());
        server = Server::start_in(folder, &[]);

        assert!(rows(&server, "v") == expected, "{name}");
        server.put("/b/docs/doc1999", &json!({"n": 1999}));
        assert!(rows(&server, "v") == expected, "{name}, then a write");
        assert_eq!(index_files(server.data_dir()).len(), 1, "{name}");
    }
}

#[test]
fn an_index_from_when_scripts_ran_differently_is_rebuilt() {
    let views = json!({"v": {"map": "function (doc) { emit(doc.n, Math.random()); }"}});
    let server = serve(&views, numbered(1));
    let before = column(&server, "v", "value");
    let folder = server.stop();
    alter(folder.path(), |bytes| {
        for header in bytes[..8192].chunks_mut(4096) {
            header[..8].copy_from_slice(b"tapview1");
        }
    });

    let server = Server::start_in(folder, &[]);

    assert_eq!(column(&server, "v", "key"), json!([0]));
    assert_ne!(column(&server, "v", "value"), before);
}

#[test]
fn an_index_catches_up_from_its_checkpoint_after_a_crash() {
    // A rebuild would give these rows other values.
    let views = json!({"v": {"map": "function (doc) { emit(doc.n, Math.random()); }"}});
    let server = serve(&views, numbered(3));
    let before = rows(&server, "v");
    let server = server.restart();
    server.delete("/b/docs/doc0000").expect(200);
    server.put("/b/docs/doc0001", &json!({"n": 7}));
    assert_eq!(column(&server, "v", "key"), json!([2, 7]));

    let server = server.kill_and_restart();

    assert_eq!(column(&server, "v", "key"), json!([2, 7]));
    assert_eq!(rows(&server, "v")[0], before[2]);
}

#[test]
fn an_index_from_another_history_is_rebuilt_although_its_position_exists() {
    let stopped_with = |n: u32| {
        let server = serve(&by_n(), [("doc".to_owned(), json!({"n": n}))]);
        assert_eq!(column(&server, "v", "key"), json!([n]));
        server.stop()
    };
    let (own, other) = (stopped_with(1), stopped_with(2));
    let foreign = fs::read(&index_files(other.path())[0]).unwrap();
    alter(own.path(), |bytes| *bytes = foreign);

    let server = Server::start_in(own, &[]);

    assert_eq!(column(&server, "v", "key"), json!([1]));
}

#[test]
fn an_index_file_is_compacted_and_is_deleted_with_its_view() {
    let views = json!({"v": {"map": "function (doc) { emit(doc.n, doc.text); }"}});
    let text = "x".repeat(10_000);
    let documents = (0..400).map(|n| (format!("doc{n}"), json!({"n": n, "text": text})));
    let server = serve(&views, documents);
    assert_eq!(query(&server, "v?limit=0").json()["total_rows"], 400);
    assert!(disk_bytes(&server) > 4_000_000);

    server.load("b", (0..400).map(|n| (format!("doc{n}"), json!({"n": n}))));
    // Writes go on meanwhile, so some land after the copy has begun.
    let mut count = 400;
    eventually("the file shrinks", || {
        server.put(&format!("/b/docs/doc{count}"), &json!({"n": count}));
        count += 1;
        assert_eq!(query(&server, "v?limit=0").json()["total_rows"], count);
        assert_eq!(
            query(&server, "v?limit=0&stale=ok").json()["total_rows"],
            count
        );
        disk_bytes(&server) < 2_000_000
    });

    assert_eq!(index_files(server.data_dir()).len(), 1);
    let server = server.kill_and_restart();
    assert_eq!(column(&server, "v", "key"), (0..count).collect::<Value>());
    server.delete(DESIGN).expect(200);
    assert_eq!(index_files(server.data_dir()), [] as [PathBuf; 0]);
}

#[test]
fn a_large_index_gathers_random_changes_before_it_writes_them() {
    const DOCUMENTS: usize = 2500;
    const ROWS_EACH: usize = 20;
    let map = "function (doc) { for (var i = 0; i < 20; i++) \
               emit([i, i == 0 ? doc.n : doc.home], doc.text); }";
    let text = "x".repeat(400);
    let document = |home: usize, n: usize| {
        (
            format!("doc{home}"),
            json!({"home": home, "n": n, "text": text}),
        )
    };
    let views = json!({"v": {"map": map, "reduce": "_count"}});
    let documents = (0..DOCUMENTS).map(|home| document(home, home));
    let server = serve(&views, documents);
    assert_eq!(
        column(&server, "v", "value"),
        json!([DOCUMENTS * ROWS_EACH])
    );
    let mut server = server.restart();
    let built_bytes = disk_bytes(&server);
    assert!(built_bytes > 20_000_000);

    let mut random = fastrand::Rng::with_seed(1);
    let mut numbers: Vec<_> = (0..DOCUMENTS).collect();
    let mut change = |server: &Server, numbers: &mut [usize]| {
        for _ in 0..100 {
            let changed = [(); 5].map(|()| {
                let home = random.usize(..DOCUMENTS);
                numbers[home] = random.usize(..DOCUMENTS);
                document(home, numbers[home])
            });
            server.load("b", changed);
            assert_eq!(column(server, "v", "value"), json!([DOCUMENTS * ROWS_EACH]));
        }
    };
    let check = |server: &Server, numbers: &[usize]| {
        let mut sorted = numbers.to_vec();
        sorted.sort_unstable();
        let expected: Value = sorted.iter().map(|n| json!([0, n])).collect();
        assert!(column(server, "v?reduce=false&endkey=[1]", "key") == expected);
    };
    change(&server, &mut numbers);
    // Every change passes through 20 leaves, which would come to 40 MB.
    assert!(disk_bytes(&server) - built_bytes < 10_000_000);
    check(&server, &numbers);
    server = server.kill_and_restart();
    check(&server, &numbers);

    // These touch too many leaves for one checkpoint to store, but under half of them.
    let grown = |home: usize| {
        let (id, mut body) = document(home, numbers[home]);
        body["text"] = json!("y".repeat(400));
        (id, body)
    };
    let before = disk_bytes(&server);
    server.load("b", (0..DOCUMENTS).step_by(30).map(grown));
    check(&server, &numbers);
    eventually("a quiet index is written", || {
        disk_bytes(&server) > before + 6_000_000
    });
    server = server.restart();
    check(&server, &numbers);
    let changed = rows(&server, "v?reduce=false&key=[7,30]");
    assert_eq!(changed[0]["value"], "y".repeat(400));
}

#[test]
fn the_index_file_of_an_emptied_bucket_shrinks_unasked() {
    let views = json!({"v": {"map": "function (doc) { emit(doc.n, doc.text); }"}});
    let document = |n| {
        (
            format!("doc{n}"),
            json!({"n": n, "text": "x".repeat(10_000)}),
        )
    };
    let server = serve(&views, (0..200).map(document));
    assert_eq!(query(&server, "v?limit=0").json()["total_rows"], 200);
    assert!(disk_bytes(&server) > 2_000_000);

    for n in 0..200 {
        server.delete(&format!("/b/docs/doc{n}")).expect(200);
    }

    eventually("the file shrinks", || disk_bytes(&server) < 300_000);
    assert_eq!(rows(&server.kill_and_restart(), "v"), [] as [Value; 0]);
}

#[test]
fn views_stay_within_the_quota_and_give_way_to_hot_documents() {
    let server = Server::start();
    let settings = json!({"name": "b", "ramQuotaMB": 2, "hotTypes": "hot"});
    server.post("/pools/default/buckets", &settings).expect(202);
    let text = "x".repeat(1000);
    let documents = |kind: &str, numbers: std::ops::Range<u32>| {
        let document = |n| {
            (
                format!("doc{n}"),
                json!({"type": kind, "n": n, "text": text}),
            )
        };
        numbers.map(document).collect::<Vec<_>>()
    };
    let stat = |name: &str| server.get("/b/_stats").json()[name].as_u64().unwrap();
    server.load("b", documents("cold", 0..2000));
    define(
        &server,
        &json!({"v": {"map": "function (doc) { emit(doc.n, doc.text); }"}}),
    );
    let read_all_over = |count: u32| {
        for n in (0..count).step_by(20) {
            assert_eq!(
                column(&server, &format!("v?key={n}&cache_ttl=60"), "key"),
                json!([n])
            );
        }
        assert!(stat("ram_used_bytes") <= stat("ram_quota_bytes"));
    };

    read_all_over(2000);
    assert!((100_000..=stat("ram_quota_bytes") / 4).contains(&stat("view_ram_bytes")));

    server.load("b", documents("hot", 2000..5000));
    read_all_over(5000);
    eventually("views give their memory back", || {
        stat("view_ram_bytes") < 50_000
    });
    server.put("/b/docs/doc0", &json!({"n": -1}));
    assert_eq!(column(&server, "v?limit=2", "key"), json!([-1, 1]));
}
