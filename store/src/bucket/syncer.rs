//! The syncer thread. It syncs the log at once for writes that wait for that, all sharing one
//! fsync, and soon for the rest. It stops when the writer does.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::Bucket;
use super::writer::Reply;
use crate::{Result, Written};

/// Leaves the sync itself half of the second that power loss may cost.
const SYNC_DELAY: Duration = Duration::from_millis(500);

pub(super) enum Request {
    /// The log has unsynced records.
    Soon,
    /// Sync, and then send these results.
    Now(Reply, Vec<Result<Written>>),
}

pub(super) fn run(bucket: &Bucket, inbox: &Receiver<Request>) {
    let mut due: Option<Instant> = None;
    loop {
        let received = match due {
            Some(due) => inbox.recv_timeout(due.saturating_duration_since(Instant::now())),
            None => inbox.recv().map_err(RecvTimeoutError::from),
        };
        let first = match received {
            Ok(Request::Soon) => {
                due = due.or(bucket
                    .options
                    .background
                    .then(|| Instant::now() + SYNC_DELAY));
                continue;
            }
            Ok(request) => Some(request),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        let requests: Vec<_> = first.into_iter().chain(inbox.try_iter()).collect();
        // Only now, so that a write which this sync misses asks for another.
        bucket.signals.note_syncing();
        due = None;
        let synced = bucket.disk.sync();
        for request in requests {
            if let Request::Now(reply, results) = request {
                let confirm = |result: Result<Written>| {
                    result.and_then(|written| synced.clone().map(|()| written))
                };
                reply.send(results.into_iter().map(confirm).collect()).ok();
            }
        }
    }
}
