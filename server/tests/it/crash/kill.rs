//! Stops the server in the middle of writes, deletes, compaction and indexing.
//!
//! Each writer owns its keys, so it knows what each may hold afterwards: what was last
//! acknowledged, or anything sent since whose reply never came. Most writes go to a few keys, to
//! keep compaction busy. The rest are spread thinly, so that a write or a delete then has to
//! outlast many compactions and restarts.
//!
//! `TAPROOM_KILL_ROUNDS` sets the number of rounds, and `TAPROOM_KILL_SEED` the writes.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Contents, assert_holds, create_bucket, document, read, stat};
use crate::support::{Client, Server, eventually, serve_command};

const SMALL_SEGMENTS: &[&str] = &["--segment-bytes", "65536"];
const WRITERS: u64 = 4;
const BUSY_KEYS: u32 = 20;
const ALL_KEYS: u32 = 1000;
const LEAST_REQUESTS_A_ROUND: u64 = 100;

/// A key's new document, or `None` to delete it.
type Change = (String, Option<Value>);

struct Writer {
    name: u64,
    random: Rng,
    changes: u64,
    possible: BTreeMap<String, Vec<Option<Value>>>,
}

impl Writer {
    fn new(name: u64, seed: u64) -> Self {
        let random = Rng::with_seed(seed * WRITERS + name);
        Self {
            name,
            random,
            changes: 0,
            possible: BTreeMap::new(),
        }
    }

    fn write_until_cut_off(&mut self, server: &Client, acknowledged: &AtomicU64) {
        loop {
            let count = if self.random.u8(..4) == 0 { 20 } else { 1 };
            let changes: Vec<_> = (0..count).map(|_| self.next_change()).collect();
            let outcome = self.send(server, &changes);
            for (key, doc) in changes {
                let possible = self.possible.entry(key).or_insert_with(|| vec![None]);
                if outcome == Some(true) {
                    possible.clear();
                }
                possible.push(doc);
            }
            let Some(done) = outcome else { return };
            acknowledged.fetch_add(done.into(), Relaxed);
        }
    }

    fn next_change(&mut self) -> Change {
        let random = &mut self.random;
        self.changes += 1;
        let keys = if random.u8(..5) == 0 {
            ALL_KEYS
        } else {
            BUSY_KEYS
        };
        let key = format!("{}:{}", self.name, random.u32(..keys));
        let kind = if random.bool() { "beer" } else { "comment" };
        let doc = (random.u8(..4) > 0).then(|| document(kind, self.changes, random.usize(..1500)));
        (key, doc)
    }

    /// Whether the changes were acknowledged, or `None` if the server has gone.
    fn send(&mut self, server: &Client, changes: &[Change]) -> Option<bool> {
        let query = if self.random.u8(..10) == 0 {
            "?durability=persist"
        } else {
            ""
        };
        let (method, path, body) = match changes {
            [(key, Some(doc))] => ("PUT", format!("docs/{key}"), doc.to_string()),
            [(key, None)] => ("DELETE", format!("docs/{key}"), String::new()),
            _ => (
                "POST",
                "_bulk".to_owned(),
                changes.iter().map(bulk_line).collect(),
            ),
        };
        let reply = server
            .try_request(method, &format!("/b/{path}{query}"), &[], body)
            .ok()?;
        Some(match (method, reply.status) {
            ("POST", 200) => reply.json()["errors"] == json!([]),
            (_, 200 | 201) => true,
            // Neither a refusal nor a delete that found nothing excuses a loss.
            (_, 503) | ("DELETE", 404) => false,
            _ => panic!("{method} {path} gave {}: {}", reply.status, reply.text()),
        })
    }

    /// Checks what this writer's keys hold, which from now on is the only possibility.
    fn verify(&mut self, server: &Client, round: u64) -> Contents {
        let found = read(server, self.possible.keys());
        for (key, possible) in &mut self.possible {
            let held = found.get(key).cloned();
            let version = |doc: &Option<Value>| doc.as_ref().map(|doc| doc["n"].to_string());
            assert!(
                possible.contains(&held),
                "in round {round}, {key} holds version {:?}, not one of {:?}",
                version(&held),
                possible.iter().map(version).collect::<Vec<_>>()
            );
            *possible = vec![held];
        }
        found
    }
}

fn bulk_line((key, doc): &Change) -> String {
    match doc {
        Some(doc) => format!("{}\n", json!({"id": key, "doc": doc})),
        None => format!("{}\n", json!({"id": key, "deleted": true})),
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Ends the server with `end` in every round, and checks what the next one finds.
fn survive(rounds: u64, end: impl Fn(Server, &mut Rng) -> TempDir) {
    let seed = setting("TAPROOM_KILL_SEED", 1);
    let mut random = Rng::with_seed(seed);
    let mut writers: Vec<_> = (0..WRITERS).map(|name| Writer::new(name, seed)).collect();
    let mut server = Server::start_with(SMALL_SEGMENTS);
    create_bucket(&server, 1);

    for round in 0..rounds {
        let client = Client::clone(&server);
        let compactions = stat(&client, "compactions");
        let acknowledged = AtomicU64::new(0);
        let folder = thread::scope(|scope| {
            // Owned here, so that a failure kills the server and the writers end.
            let server = server;
            for writer in &mut writers {
                scope.spawn(|| writer.write_until_cut_off(&client, &acknowledged));
            }
            eventually("writes are acknowledged and the log is compacted", || {
                acknowledged.load(Relaxed) >= LEAST_REQUESTS_A_ROUND
                    && stat(&client, "compactions") > compactions
            });
            thread::sleep(Duration::from_micros(random.u64(..300_000)));
            end(server, &mut random)
        });
        server = Server::start_in(folder, SMALL_SEGMENTS);
        let found = writers
            .iter_mut()
            .flat_map(|writer| writer.verify(&server, round));
        assert_holds(&server, &found.collect());
    }
}

#[test]
fn kill_9_loses_no_acknowledged_write_and_brings_back_no_deleted_document() {
    survive(setting("TAPROOM_KILL_ROUNDS", 10), |server, random| {
        let folder = server.kill();
        if random.bool() {
            // Recovery has to survive a kill too.
            let mut command = serve_command(folder.path(), &[]);
            command
                .args(SMALL_SEGMENTS)
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            let mut recovering = command.spawn().unwrap();
            thread::sleep(Duration::from_micros(random.u64(..100_000)));
            recovering.kill().unwrap();
            recovering.wait().unwrap();
        }
        folder
    });
}

#[test]
fn sigterm_under_load_exits_cleanly_and_loses_nothing() {
    survive(2, |server, _| server.stop());
}
