//! The worker process.

/// Serves the [`ScriptHost`](super::ScriptHost) that started this process, then exits. Call it
/// first thing in `main`, before any runtime or logger starts.
pub fn run_worker() -> ! {
    todo!()
}
