//! Starts the real binary on free ports with a temporary folder, and talks HTTP to it.

mod http;
mod server;

use std::time::{Duration, Instant};

pub use http::{Client, Reply, encode};
pub use server::{Server, taproom};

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
