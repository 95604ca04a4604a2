//! Spreads calls of a function over workers, and finds which call is to blame when one dies.
//!
//! One thread drives several workers: it sends each a chunk, then takes their replies in turn.
//! Whatever a worker did not answer goes back on the queue, so every call gets exactly one
//! outcome. A worker that times out names the call. One that crashes cannot, so its calls are
//! made again one by one, and a call is blamed only if it crashes a new worker by itself.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;

use super::host::Lease;
use super::process::WorkerFailure;
use super::protocol::{Checked, Program, Reply, Request, Role};
use super::{Cancel, ScriptError, ScriptHost};

/// The longest source of a function.
const MAX_SOURCE_BYTES: usize = 256 << 10;
/// Fewer calls than this are not worth waking a second worker for.
const MIN_CHUNK_CALLS: usize = 64;
const MAX_CHUNK_CALLS: usize = 512;
/// A chunk ends with the call that takes it past this size.
const CHUNK_BYTES: usize = 512 << 10;
/// How many workers in a row may be lost, with nothing done between, before the caller is told.
const MAX_LOSSES: usize = 10;

/// What became of one call.
pub enum Outcome<'a> {
    /// A map's rows, or a reduction's JSON.
    Returned(&'a [u8]),
    Threw(&'a str),
    /// It ran out of time, memory or stack, and cost a worker.
    Killed(&'a str),
}

/// Has a worker parse, try and plan a function.
pub fn check(
    host: &ScriptHost,
    source: &str,
    role: Role,
    cancel: &Cancel,
) -> Result<Checked, ScriptError> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(ScriptError::Invalid(format!(
            "the source is {} bytes; the limit is {MAX_SOURCE_BYTES}",
            source.len()
        )));
    }
    let mut lease = host.lease(cancel)?;
    let mut buffer = Vec::new();
    let mut losses = Losses::default();
    loop {
        let process = lease.process()?;
        let sent = process.send(&Request::Check { source, role }, cancel);
        match sent.and_then(|()| process.receive(&mut buffer, cancel)) {
            Ok(Reply::Checked(checked)) => return checked.map_err(ScriptError::Invalid),
            Ok(_) => return Err(out_of_turn()),
            Err(WorkerFailure::Cancelled) => return Err(ScriptError::Cancelled),
            Err(WorkerFailure::Lost(reason)) => losses.add(reason)?,
            Err(WorkerFailure::Crashed(_)) if !process.was_unused() => {}
            Err(WorkerFailure::Crashed(reason) | WorkerFailure::TimedOut { reason, .. }) => {
                return Err(ScriptError::Invalid(format!(
                    "the source cannot be loaded: {reason}"
                )));
            }
        }
        lease.renew();
    }
}

/// Makes `count` calls, each with the JSON array that `write_arguments` appends, and gives each
/// one's outcome to `deliver`, in any order. An error from `deliver` stops them all.
///
/// Once some call has had its outcome and `should_pause`, it sends no more. The calls that it has
/// not delivered by the end are the caller's to make again.
pub fn run(
    host: &ScriptHost,
    program: &Program,
    count: usize,
    cancel: &Cancel,
    should_pause: impl Fn() -> bool,
    write_arguments: impl Fn(usize, &mut Vec<u8>),
    mut deliver: impl FnMut(usize, Outcome<'_>) -> Result<(), ScriptError>,
) -> Result<(), ScriptError> {
    let mut queue = Queue::new(count, host.cores());
    let mut in_flight = VecDeque::new();
    let mut buffer = Vec::new();
    let has_delivered = Cell::new(false);
    let mut deliver = |call, outcome: Outcome<'_>| {
        has_delivered.set(true);
        deliver(call, outcome)
    };
    loop {
        while !(queue.chunks.is_empty() || has_delivered.get() && should_pause()) {
            let lease = if in_flight.is_empty() {
                Some(host.lease(cancel)?)
            } else {
                host.lease_spare()
            };
            let Some(mut lease) = lease else { break };
            let Some(chunk) = queue.chunks.pop_front() else {
                break;
            };
            if chunk.needs_new_worker {
                lease.renew();
            }
            let calls = encode(chunk.calls.clone(), &mut buffer, &write_arguments);
            let sending = chunk.calls.start..chunk.calls.start + calls.len();
            queue.retry(sending.end..chunk.calls.end);
            let request = Request::Run {
                program: program.clone(),
                calls,
            };
            match lease.process()?.send(&request, cancel) {
                Ok(()) => in_flight.push_back((lease, sending)),
                Err(failure) => queue.recover(failure, sending, &mut lease, &mut deliver)?,
            }
        }
        let Some((mut lease, calls)) = in_flight.pop_front() else {
            return Ok(());
        };
        match lease.process()?.receive(&mut buffer, cancel) {
            Ok(Reply::Ran { outcomes, log }) => {
                drop(lease);
                queue.losses = Losses::default();
                queue.retry(calls.start + outcomes.len()..calls.end);
                for line in log {
                    log::info!("a view function logged {line:?}");
                }
                for (call, outcome) in calls.zip(outcomes) {
                    deliver(
                        call,
                        outcome
                            .map_or_else(Outcome::Threw, |text| Outcome::Returned(text.as_bytes())),
                    )?;
                }
            }
            Ok(_) => return Err(out_of_turn()),
            Err(failure) => queue.recover(failure, calls, &mut lease, &mut deliver)?,
        }
    }
}

/// The arguments of as many of `calls` as fit in a chunk.
fn encode<'a>(
    calls: Range<usize>,
    buffer: &'a mut Vec<u8>,
    write_arguments: &impl Fn(usize, &mut Vec<u8>),
) -> Vec<&'a str> {
    buffer.clear();
    let mut spans = Vec::with_capacity(calls.len());
    for call in calls {
        let start = buffer.len();
        write_arguments(call, buffer);
        spans.push(start..buffer.len());
        if buffer.len() >= CHUNK_BYTES {
            break;
        }
    }
    // JSON is UTF-8. Were it not, the worker would report the empty text as that call's failure.
    spans
        .into_iter()
        .map(|span| str::from_utf8(&buffer[span]).unwrap_or_default())
        .collect()
}

fn out_of_turn() -> ScriptError {
    ScriptError::Unavailable("a worker answered a request that it was not sent".into())
}

struct Chunk {
    calls: Range<usize>,
    needs_new_worker: bool,
}

/// The calls that are neither answered nor with a worker.
struct Queue {
    chunks: VecDeque<Chunk>,
    losses: Losses,
}

impl Queue {
    fn new(count: usize, cores: usize) -> Self {
        let size = count
            .div_ceil(cores)
            .clamp(MIN_CHUNK_CALLS, MAX_CHUNK_CALLS);
        let chunk = |start| Chunk {
            calls: start..count.min(start + size),
            needs_new_worker: false,
        };
        Self {
            chunks: (0..count).step_by(size).map(chunk).collect(),
            losses: Losses::default(),
        }
    }

    fn retry(&mut self, calls: Range<usize>) {
        if !calls.is_empty() {
            self.chunks.push_front(Chunk {
                calls,
                needs_new_worker: false,
            });
        }
    }

    fn recover(
        &mut self,
        failure: WorkerFailure,
        calls: Range<usize>,
        lease: &mut Lease<'_>,
        deliver: &mut impl FnMut(usize, Outcome<'_>) -> Result<(), ScriptError>,
    ) -> Result<(), ScriptError> {
        match failure {
            WorkerFailure::Cancelled => return Err(ScriptError::Cancelled),
            WorkerFailure::Lost(reason) => {
                self.losses.add(reason)?;
                // Whatever ended this worker may have ended the idle ones too.
                self.chunks.push_front(Chunk {
                    calls,
                    needs_new_worker: true,
                });
            }
            WorkerFailure::TimedOut { call, reason } => {
                let culprit = calls.clone().nth(call).ok_or_else(out_of_turn)?;
                self.retry(culprit + 1..calls.end);
                self.retry(calls.start..culprit);
                deliver(culprit, Outcome::Killed(&reason))?;
            }
            WorkerFailure::Crashed(_) if calls.len() > 1 => {
                calls.rev().for_each(|call| self.retry(call..call + 1));
            }
            WorkerFailure::Crashed(reason) if lease.process()?.was_unused() => {
                deliver(calls.start, Outcome::Killed(&reason))?;
            }
            WorkerFailure::Crashed(_) => self.chunks.push_front(Chunk {
                calls,
                needs_new_worker: true,
            }),
        }
        Ok(())
    }
}

#[derive(Default)]
struct Losses(usize);

impl Losses {
    fn add(&mut self, reason: String) -> Result<(), ScriptError> {
        log::debug!("replacing a script worker: {reason}");
        self.0 += 1;
        if self.0 < MAX_LOSSES {
            Ok(())
        } else {
            Err(ScriptError::Unavailable(reason))
        }
    }
}
