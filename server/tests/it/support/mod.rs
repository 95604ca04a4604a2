//! Starts the real binary on free ports with a temporary folder, and talks HTTP to it.

mod events;
mod files;
mod http;
mod server;

use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value, json};

pub use events::Events;
pub use files::{bucket_path, copy_of_fixture, files, find_in_log, rewrite, utf_16};
pub use http::{Client, JSON, Reply, encode};
pub use server::{Server, serve_command, taproom};

/// How long a test waits for anything. Long, since the machine may be busy.
pub const PATIENCE: Duration = Duration::from_mins(1);

/// Polls until `check` holds, and fails the test if that takes longer than [`PATIENCE`].
#[track_caller]
pub fn eventually(what: &str, mut check: impl FnMut() -> bool) {
    let start = Instant::now();
    while !check() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// One member of each row, from a JSON array or a list of values.
#[track_caller]
pub fn column(rows: &impl Serialize, name: &str) -> Value {
    let rows = json!(rows);
    let rows = rows.as_array().unwrap().iter();
    rows.map(|row| row[name].clone()).collect()
}
