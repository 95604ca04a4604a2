//! Deletes the records of dropped collections.
//!
//! They go as any others do, each with a tombstone, so recovery, compaction and the key index need
//! no rule of their own. The census says what is left, so the work goes on after a restart.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::job::{Intent, Operation};
use super::tiers::Tiers;
use super::writer::Writer;
use crate::engine::KeyRange;
use crate::tasks::Next;
use crate::{Error, Key, Result};

const LISTED_KEYS: usize = 8192;
/// Clients' writes wait for one job of this many.
const JOB_KEYS: usize = 256;
const RETRY: Duration = Duration::from_secs(1);

pub(super) struct Purge {
    tiers: Arc<Tiers>,
    writer: Arc<Writer>,
    listed: VecDeque<Key>,
    /// The last key listed, so that the next listing need not pass the deleted ones again.
    last: Option<Key>,
}

impl Purge {
    pub fn new(tiers: Arc<Tiers>, writer: Arc<Writer>) -> Self {
        Self {
            tiers,
            writer,
            listed: VecDeque::new(),
            last: None,
        }
    }

    pub fn step(&mut self) -> Result<Next> {
        if !self.tiers.role.is_owner() {
            return Ok(Next::Idle);
        }
        if self.listed.is_empty() {
            return self.list_more();
        }
        let keys = self.listed.drain(..JOB_KEYS.min(self.listed.len()));
        let operations = keys.map(|key| Operation::background(key, Intent::Purge));
        let results = self.writer.submit_and_wait(operations.collect());
        let failure = results.map_or_else(Some, |results| {
            let mut errors = results.into_iter().filter_map(Result::err);
            errors.find(|error| !matches!(error, Error::NotFound))
        });
        // The keys that failed are met again in the next pass.
        match failure {
            None => Ok(Next::Again),
            Some(Error::NoBucket(_)) => Ok(Next::After(RETRY)),
            Some(error) if error.is_passing() => Ok(Next::After(RETRY)),
            Some(error) => Err(error),
        }
    }

    fn list_more(&mut self) -> Result<Next> {
        let first = || Some(self.tiers.find_remains()?.key(""));
        let Some(after) = self.last.clone().or_else(first) else {
            self.listed = VecDeque::new();
            // In a cluster, a drop does not wait for writes that are on their way, so keep looking.
            let keeps_looking = self.tiers.role.is_shared();
            return Ok(if keeps_looking {
                Next::After(RETRY)
            } else {
                Next::Idle
            });
        };
        let listed = self.tiers.engine.scan(&KeyRange {
            prefix: after.collection.key_ref(b""),
            after: &after.name,
            // Expired ones too.
            now_s: 0,
            limit: LISTED_KEYS,
        })?;
        self.last = listed.last().cloned();
        self.listed = listed.into();
        Ok(if self.listed.is_empty() && after.name.is_empty() {
            Next::After(RETRY)
        } else {
            Next::Again
        })
    }
}
