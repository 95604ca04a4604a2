//! A connection's view of the bucket it has selected.

use std::sync::Arc;
use std::time::Duration;

use taproom_store::Bucket;

use super::status::Status;
use crate::insight::{Run, Subject, Timer};
use crate::net::Link;
use crate::node::Hosted;

pub struct Scope {
    pub hosted: Arc<Hosted>,
    pub link: Link,
    /// How long a request may wait to start.
    pub deadline: Duration,
    /// Names the bucket's history in mutation tokens. All vBuckets share it, and one sequence.
    pub vbucket_uuid: u64,
}

impl Scope {
    pub fn new(hosted: Arc<Hosted>, link: Link, deadline: Duration) -> Self {
        let digits = hosted.store.uuid().get(..16).unwrap_or_default();
        let vbucket_uuid = u64::from_str_radix(digits, 16).unwrap_or_default() | 1;
        Self {
            hosted,
            link,
            deadline,
            vbucket_uuid,
        }
    }

    pub fn bucket(&self) -> &Arc<Bucket> {
        &self.hosted.store
    }

    /// Reports commands that were answered together to the metrics and traces, and empties `run`.
    pub fn record(&self, timer: Timer, run: &mut Run, first_key: &[u8], status: Status) {
        self.hosted.watch.recorder.run(timer, run, || Subject {
            key: Some(first_key.to_vec()),
            client: self.link.peer(),
            status: status as u16,
        });
    }
}
