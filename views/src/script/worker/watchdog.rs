//! Ends the worker when a call takes too long or the server has gone.
//!
//! boa cannot be interrupted inside a regular expression or a built-in, so the only deadline that
//! always works is exiting. Calls are charged processor time, not wall time: a busy machine must
//! not cost a document its rows.

use std::io;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};

use crate::script::protocol::{self, Limits, Reply, WALL_CLOCK_GRACE};

const TICK: Duration = Duration::from_millis(25);

/// It owns the writing half of the socket, so that a request gets one reply and not two.
pub struct Watchdog(Mutex<State>);

struct State {
    socket: UnixStream,
    /// The position in its request of the call being made.
    running: Option<usize>,
    /// The wall and processor clocks when the watchdog first saw that call.
    first_seen: Option<(Instant, Duration)>,
}

impl Watchdog {
    pub fn new(socket: UnixStream) -> Self {
        Self(Mutex::new(State {
            socket,
            running: None,
            first_seen: None,
        }))
    }

    pub fn begin_call(&self, call: usize) {
        let mut state = self.0.lock();
        state.running = Some(call);
        state.first_seen = None;
    }

    pub fn reply(&self, reply: &Reply<'_>) -> io::Result<()> {
        let mut state = self.0.lock();
        state.running = None;
        protocol::write_message(&state.socket, reply)
    }

    pub fn watch(&self, limits: Limits) -> ! {
        while std::os::unix::process::parent_id() == limits.server_pid {
            std::thread::sleep(TICK);
            let mut state = self.0.lock();
            let Some(call) = state.running else { continue };
            let used =
                Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
            let (started, used_before) = *state.first_seen.get_or_insert((Instant::now(), used));
            if used.saturating_sub(used_before) > limits.timeout
                || started.elapsed() > limits.timeout.saturating_add(WALL_CLOCK_GRACE)
            {
                _ = protocol::write_message(&state.socket, &Reply::TimedOut { call });
                std::process::exit(0);
            }
        }
        std::process::exit(0);
    }
}
