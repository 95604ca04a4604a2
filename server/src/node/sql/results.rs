//! Giving a run a thread, and taking its results from it a piece at a time.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use taproom_sqlpp::{Budget, Effects, Error, ErrorKind, Memory, Result};
use taproom_store::tasks::{Lane, catch_panic};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use super::session::Waiter;

/// The longest statement that is compiled, or tried, on the caller's thread.
pub(super) const BRIEF_TEXT_BYTES: usize = 2 << 10;
/// How long after its deadline a run has to say what it did, before its caller gives up on it.
const GRACE: Duration = Duration::from_millis(500);

/// Takes each piece but the last.
pub(super) type HandOver<'a> = &'a dyn Fn(Vec<u8>) -> Result<()>;

/// A statement's results as JSON, with commas between, or a share's records. A later piece of
/// results starts with its comma.
#[derive(Default)]
pub struct Piece {
    pub rows: Bytes,
    /// Present in the last.
    pub ending: Option<Ending>,
}

#[derive(Default)]
pub struct Ending {
    pub results: u64,
    pub effects: Effects,
    /// What stopped the statement.
    pub failure: Option<Error>,
}

impl Piece {
    pub(super) fn whole(rows: Bytes, results: u64) -> Self {
        Self {
            rows,
            ending: Some(Ending {
                results,
                ..Ending::default()
            }),
        }
    }

    pub(super) fn failed(error: Error) -> Self {
        Self {
            rows: Bytes::new(),
            ending: Some(Ending {
                failure: Some(error),
                ..Ending::default()
            }),
        }
    }
}

pub(super) fn timed_out() -> Error {
    ErrorKind::Timeout.because("Timeout exceeded while the statement waited for other work")
}

/// Turns a panic into an error.
pub(super) fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(work).unwrap_or_else(|panic| Err(ErrorKind::Internal.because(panic.to_string())))
}

/// The whole outcome, if it can be had on this thread at once. Otherwise nothing was changed.
pub(super) fn run_briefly(run: impl FnOnce(Waiter<'_>, HandOver<'_>) -> Piece) -> Option<Piece> {
    let (budget, runtime) = (&Budget::brief(), &Handle::current());
    let piece = run(Waiter { budget, runtime }, &|_| Err(Error::needs_thread()));
    let failure = piece.ending.as_ref()?.failure.as_ref();
    failure
        .is_none_or(|it| it.kind != ErrorKind::NeedsThread)
        .then_some(piece)
}

/// The results of a run that has a thread. Dropping this stops it.
pub struct Results {
    pieces: mpsc::Receiver<Vec<u8>>,
    last: oneshot::Receiver<Piece>,
    deadline: Instant,
    is_cancelled: Arc<AtomicBool>,
}

impl Results {
    /// `run` gives the last piece, having handed over the others.
    pub(super) fn start(
        lane: &Lane,
        memory: Arc<Memory>,
        deadline: Instant,
        run: impl FnOnce(Waiter<'_>, HandOver<'_>) -> Piece + Send + 'static,
    ) -> Self {
        let ((pieces, receiver), (finish, last)) = (mpsc::channel(1), oneshot::channel());
        let (is_cancelled, runtime) = (Arc::<AtomicBool>::default(), Handle::current());
        let results = Self {
            pieces: receiver,
            last,
            deadline,
            is_cancelled: Arc::clone(&is_cancelled),
        };
        lane.spawn(move || {
            let budget = Budget::new(deadline, memory, is_cancelled);
            let hand_over = |rows: Vec<u8>| {
                // A reader that is slow holds a thread, but not beyond the deadline.
                let send =
                    async { tokio::time::timeout_at(deadline.into(), pieces.send(rows)).await };
                runtime
                    .block_on(send)
                    .ok()
                    .and_then(Result::ok)
                    .ok_or_else(|| {
                        ErrorKind::Timeout
                            .because("Timeout exceeded while the client was reading the results")
                    })
            };
            let waiter = Waiter {
                budget: &budget,
                runtime: &runtime,
            };
            let piece = budget
                .check_time()
                .map_or_else(Piece::failed, |()| run(waiter, &hand_over));
            drop(budget);
            _ = finish.send(piece);
        });
        results
    }

    /// Do not call it after the piece that has the ending.
    pub async fn next(&mut self) -> Piece {
        let next = async {
            // The channel closes when the run has ended, so no piece can be overtaken by the last.
            match self.pieces.recv().await {
                Some(rows) => Some(Piece {
                    rows: rows.into(),
                    ending: None,
                }),
                None => (&mut self.last).await.ok(),
            }
        };
        let next = tokio::time::timeout_at((self.deadline + GRACE).into(), next).await;
        next.ok()
            .flatten()
            .unwrap_or_else(|| Piece::failed(timed_out()))
    }
}

impl Drop for Results {
    fn drop(&mut self) {
        self.is_cancelled.store(true, Relaxed);
    }
}
