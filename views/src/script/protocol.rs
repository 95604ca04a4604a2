//! What the server and a worker say to each other.
//!
//! Each message is a little-endian `u32` length and that many bytes of postcard. The server opens
//! with [`Limits`]; after that each [`Request`] gets one [`Reply`]. A request carries its whole
//! program, so any worker can serve it. Both ends are the same binary, so nothing is versioned.

use std::io::{self, Read, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::plan::Plan;
use super::reads::Reads;

/// Above any honest message. A 20 MiB document is the largest part of one.
const MAX_MESSAGE_BYTES: usize = 256 << 20;
const LENGTH_BYTES: usize = size_of::<u32>();

/// A call that is starved of processor time is stopped anyway this long after its timeout.
pub const WALL_CLOCK_GRACE: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub timeout: Duration,
    pub memory_bytes: u64,
    pub server_pid: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    Map,
    Reduce,
}

/// A user's source in the one form that workers run.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Program {
    pub role: Role,
    /// A function expression that runs whatever surrounds the user's function, and returns it.
    pub factory: String,
    /// Every name that is assigned to, and so might become a global.
    pub assigned_names: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request<'a> {
    Check {
        source: &'a str,
        role: Role,
    },
    /// `calls` holds a JSON array of arguments for each call.
    Run {
        program: Program,
        calls: Vec<&'a str>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply<'a> {
    Checked(Result<Checked, String>),
    /// What the first calls, at least one, gave or threw. The rest were not made.
    Ran {
        #[serde(borrow)]
        outcomes: Vec<Result<&'a str, &'a str>>,
        log: Vec<String>,
    },
    /// That call ran out of time. The worker has exited.
    TimedOut {
        call: usize,
    },
}

/// All that a worker learns from a valid source.
#[derive(Debug, Serialize, Deserialize)]
pub struct Checked {
    pub program: Program,
    pub reads: Reads,
    /// The plan, or the construct that prevents one.
    pub plan: Result<Plan, String>,
}

pub fn write_message(mut output: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame =
        postcard::to_extend(message, vec![0; LENGTH_BYTES]).map_err(io::Error::other)?;
    let length = checked_length(frame.len() - LENGTH_BYTES)?;
    frame[..LENGTH_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
    output.write_all(&frame)
}

pub fn read_message<'a, T: Deserialize<'a>>(
    mut input: impl Read,
    buffer: &'a mut Vec<u8>,
) -> io::Result<T> {
    let mut length = [0; LENGTH_BYTES];
    input.read_exact(&mut length)?;
    buffer.resize(checked_length(u32::from_le_bytes(length) as usize)?, 0);
    input.read_exact(buffer)?;
    postcard::from_bytes(buffer).map_err(io::Error::other)
}

fn checked_length(length: usize) -> io::Result<usize> {
    if length > MAX_MESSAGE_BYTES {
        return Err(io::Error::other(format!(
            "a message of {length} bytes is over the limit of {MAX_MESSAGE_BYTES}"
        )));
    }
    Ok(length)
}
