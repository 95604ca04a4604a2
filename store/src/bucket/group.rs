//! What writes mean: CAS, expiry, locks and limits.
//!
//! Operations are judged in order, each seeing those before it, and staged. A commit appends
//! what is staged with one write and only then shows it to readers. If the append fails, so
//! does every operation judged since the last commit, as its result may rest on a staged one.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use hashbrown::HashTable;
use parking_lot::MutexGuard;

use super::Bucket;
use super::read::check_key;
use crate::clock::unix_seconds;
use crate::disk::{Ledger, Update, Version};
use crate::ram::{Lock, Stored};
use crate::traffic::Access;
use crate::{
    Action, Document, Durability, Error, Expiry, MAX_DOCUMENT_BYTES, Meta, Put, PutMode, Result,
    Settings, Written, json, pace,
};

/// Enough to make a system call cheap, and little enough that a commit holds its core briefly.
const MAX_STAGED_BYTES: usize = 64 << 10;
/// One staged write for each this much of the pending updates' limit, so that a commit cannot
/// carry them far past it.
const LIMIT_BYTES_PER_STAGED_WRITE: usize = 4096;
const DEFAULT_LOCK_S: u32 = 15;
const MAX_LOCK_S: u32 = 30;
const MAX_LOCKS: usize = 1 << 16;

/// Returns `None` if it declines to write.
type Edit = Box<dyn FnOnce(Option<&Document>) -> Option<Action> + Send>;

pub(super) enum Intent {
    Act(Action),
    Edit(Edit),
}

pub(super) struct Operation {
    pub key: Bytes,
    pub intent: Intent,
    pub cas: Option<u64>,
    pub durability: Durability,
}

/// A key, and its state after the operations so far.
struct Target {
    key: Bytes,
    hash: u64,
    /// Expired or not.
    stored: Option<Version>,
    /// Unless it has expired.
    current: Option<Meta>,
    lock: Option<Lock>,
}

struct Staged {
    key: Bytes,
    hash: u64,
    meta: Meta,
    body: Option<Bytes>,
    type_value: Option<Range<usize>>,
    replaces: Option<Version>,
}

impl Staged {
    fn version(&self) -> Option<Version> {
        Some(Version {
            meta: self.meta,
            body_bytes: self.body.as_ref()?.len() as u32,
        })
    }
}

/// The sole right to change a bucket's documents, and the changes made under it.
pub(super) struct Group<'a> {
    bucket: &'a Bucket,
    _writing: MutexGuard<'a, ()>,
    settings: Arc<Settings>,
    now: Duration,
    staged: Vec<Staged>,
    staged_bytes: usize,
    /// The place in `staged` of each key's latest write.
    latest: HashTable<usize>,
    results: Vec<Result<Written>>,
    committed_results: usize,
    /// Why nothing more can be written in this group.
    refusal: Option<Error>,
}

impl<'a> Group<'a> {
    pub fn begin(bucket: &'a Bucket) -> Self {
        pace::begin();
        Self {
            bucket,
            _writing: bucket.writing.lock(),
            settings: bucket.settings(),
            now: bucket.options.clock.now(),
            staged: Vec::new(),
            staged_bytes: 0,
            latest: HashTable::new(),
            results: Vec::new(),
            committed_results: 0,
            refusal: None,
        }
    }

    pub fn min_durability(&self) -> Durability {
        self.settings.min_durability
    }

    pub fn operations(&self) -> usize {
        self.results.len()
    }

    /// Commits, and returns a result for each operation.
    pub fn finish(mut self) -> Vec<Result<Written>> {
        self.commit();
        self.results
    }

    /// Applies a client's operation.
    pub fn apply(&mut self, operation: Operation) {
        // A lock takes effect at once, so it must not share the fate of anything staged.
        let is_lock = matches!(
            operation.intent,
            Intent::Act(Action::Lock(_) | Action::Unlock)
        );
        if is_lock {
            self.commit();
        }
        let result = self.admit_and_judge(operation);
        self.conclude(result);
        if is_lock {
            self.commit();
        }
    }

    /// Deletes the key's document if it has expired, and otherwise has no result.
    pub fn expire(&mut self, key: &Bytes) {
        match self.target(key.clone(), self.bucket.ram.hash(key)) {
            Ok(target) if target.stored.is_none() || target.current.is_some() => {}
            target => {
                let result =
                    target.and_then(|target| self.stage(target, Meta::default(), None, None));
                self.conclude(result);
            }
        }
    }

    fn conclude(&mut self, result: Result<Written>) {
        self.results.push(result);
        if self.results.len().is_multiple_of(4) {
            pace::step();
        }
        let max_staged = self.bucket.ram.limit_bytes() / LIMIT_BYTES_PER_STAGED_WRITE;
        if self.staged_bytes >= MAX_STAGED_BYTES || self.staged.len() >= max_staged {
            self.commit();
        }
    }

    fn admit_and_judge(
        &mut self,
        Operation {
            key, intent, cas, ..
        }: Operation,
    ) -> Result<Written> {
        check_key(&key)?;
        let Bucket { ram, traffic, .. } = self.bucket;
        let hash = ram.hash(&key);
        traffic.admit(Access::Write, &key, hash)?;
        let staged_before = self.staged_bytes;
        let result = self
            .target(key.clone(), hash)
            .and_then(|target| self.judge(target, intent, cas));
        let body_bytes = self.staged_bytes - staged_before;
        ram.shard(hash).writes.fetch_add(1, Relaxed);
        traffic.record(
            Access::Write,
            &key,
            hash,
            (!matches!(result, Err(Error::NotFound))).then_some(body_bytes),
        );
        result
    }

    fn now_s(&self) -> u32 {
        unix_seconds(self.now)
    }

    fn latest_staged(&self, key: &[u8], hash: u64) -> Option<&Staged> {
        self.latest
            .find(hash, |&place| self.staged[place].key == key)
            .map(|&place| &self.staged[place])
    }

    fn target(&self, key: Bytes, hash: u64) -> Result<Target> {
        let (stored, lock) = match self.latest_staged(&key, hash) {
            Some(staged) => (staged.version(), None),
            None => self.bucket.version_and_lock(&key, hash, true)?,
        };
        let current = stored
            .map(|stored| stored.meta)
            .filter(|meta| !meta.has_expired(|| self.now_s()));
        let lock = lock.filter(|lock| current.is_some() && lock.until > self.now);
        Ok(Target {
            key,
            hash,
            stored,
            current,
            lock,
        })
    }

    fn document(&self, target: &Target) -> Result<Document> {
        let meta = target.current.ok_or(Error::NotFound)?;
        let body = match self.latest_staged(&target.key, target.hash) {
            Some(staged) => staged.body.clone(),
            None => self
                .bucket
                .read_either_tier(&target.key, target.hash)?
                .map(|document| document.body),
        };
        Ok(Document {
            meta,
            body: body.ok_or(Error::NotFound)?,
        })
    }

    fn judge(&mut self, target: Target, intent: Intent, cas: Option<u64>) -> Result<Written> {
        let is_insert =
            matches!(&intent, Intent::Act(Action::Put(put)) if put.mode == PutMode::Insert);
        let is_unlock = matches!(intent, Intent::Act(Action::Unlock));
        match (target.current, target.lock, cas) {
            (None, _, Some(_)) => return Err(Error::NotFound),
            (Some(_), ..) if is_insert => return Err(Error::Exists),
            (_, Some(lock), _) if cas != Some(lock.cas) => return Err(Error::Locked),
            (Some(_), None, _) if is_unlock => return Err(Error::NotLocked),
            (Some(meta), None, Some(cas)) if cas != meta.cas => return Err(Error::CasMismatch),
            _ => {}
        }
        let action = match intent {
            Intent::Act(action) => action,
            Intent::Edit(edit) => {
                let document = target.current.map(|_| self.document(&target)).transpose()?;
                // A fault in one caller's edit must not stop the bucket's only writer.
                let chosen =
                    catch_unwind(AssertUnwindSafe(|| edit(document.as_ref()))).unwrap_or(None);
                chosen.ok_or_else(|| Error::Storage("the edit was abandoned".to_owned()))?
            }
        };
        match action {
            Action::Put(put) => self.put(target, put),
            Action::Delete if target.current.is_none() => Err(Error::NotFound),
            Action::Delete => self.stage(target, Meta::default(), None, None),
            Action::Touch(expiry) => self.touch(target, expiry),
            Action::Lock(seconds) => self.lock(&target, seconds),
            Action::Unlock => {
                let meta = target.current.ok_or(Error::NotFound)?;
                self.bucket.ram.remove_lock(&target.key, target.hash);
                Ok(Written {
                    meta,
                    created: false,
                    body: None,
                })
            }
        }
    }

    fn put(&mut self, target: Target, put: Put) -> Result<Written> {
        match (put.mode, target.current) {
            (PutMode::Insert, Some(_)) => return Err(Error::Exists),
            (PutMode::Replace, None) => return Err(Error::NotFound),
            _ if put.body.len() > MAX_DOCUMENT_BYTES => {
                return Err(Error::TooLarge {
                    size_bytes: put.body.len(),
                });
            }
            _ => {}
        }
        let parsed = json::validate_and_find(&put.body, Some(&self.settings.type_field));
        if put.require_json {
            parsed.map_err(Error::NotJson)?;
        }
        let kept_expiry = target
            .current
            .filter(|_| put.keep_expiry)
            .map(|meta| meta.expiry);
        let expiry = kept_expiry.unwrap_or_else(|| self.expiry_time(put.expiry));
        let meta = Meta {
            flags: put.flags,
            expiry,
            is_json: parsed.is_ok(),
            ..Meta::default()
        };
        let type_value = parsed
            .ok()
            .flatten()
            .map(|value| json::span(&put.body, value));
        self.stage(target, meta, Some(put.body), type_value)
    }

    fn touch(&mut self, target: Target, expiry: Expiry) -> Result<Written> {
        let Document { meta, body } = self.document(&target)?;
        let written = if self.expiry_time(expiry) == meta.expiry {
            Written {
                meta,
                created: false,
                body: None,
            }
        } else {
            self.put(
                target,
                Put {
                    body: body.clone(),
                    flags: meta.flags,
                    expiry,
                    ..Put::default()
                },
            )?
        };
        Ok(Written {
            body: Some(body),
            ..written
        })
    }

    fn lock(&self, target: &Target, seconds: u32) -> Result<Written> {
        let Document { meta, body } = self.document(target)?;
        let seconds = if (1..=MAX_LOCK_S).contains(&seconds) {
            seconds
        } else {
            DEFAULT_LOCK_S
        };
        let lock = Lock {
            cas: self.bucket.disk.next_numbers()?.1,
            until: self.now + Duration::from_secs(seconds.into()),
        };
        if !self
            .bucket
            .ram
            .set_lock(&target.key, target.hash, lock, MAX_LOCKS)
        {
            return Err(Error::Busy("too many documents are locked"));
        }
        Ok(Written {
            meta: Meta {
                cas: lock.cas,
                ..meta
            },
            created: false,
            body: Some(body),
        })
    }

    /// As a Unix time, within the bucket's longest life.
    fn expiry_time(&self, expiry: Expiry) -> u32 {
        let after = |seconds| self.now_s().saturating_add(seconds);
        let asked = match expiry {
            Expiry::Never | Expiry::After(0) => 0,
            Expiry::After(seconds) => after(seconds),
            Expiry::At(time) => time,
        };
        match (self.settings.max_ttl_s, asked) {
            (0, _) => asked,
            (max_ttl_s, 0) => after(max_ttl_s),
            (max_ttl_s, _) => asked.min(after(max_ttl_s)),
        }
    }

    /// Numbers a new version, or a deletion if there is no body, and stages it.
    fn stage(
        &mut self,
        target: Target,
        meta: Meta,
        body: Option<Bytes>,
        type_value: Option<Range<usize>>,
    ) -> Result<Written> {
        if self.staged.is_empty() && self.refusal.is_none() {
            self.refusal = self.bucket.wait_for_key_index().err();
        }
        self.refusal.clone().map_or(Ok(()), Err)?;
        let Target {
            key,
            hash,
            stored,
            current,
            ..
        } = target;
        if body.is_some() {
            self.bucket.disk.check_space()?;
        }
        let (seqno, cas) = self.bucket.disk.next_numbers()?;
        let meta = Meta {
            seqno,
            cas,
            revision: current.map_or(1, |current| current.revision + 1),
            ..meta
        };

        self.staged_bytes += body.as_ref().map_or(0, Bytes::len);
        let staged = &mut self.staged;
        let entry = self.latest.entry(
            hash,
            |&place| staged[place].key == key,
            |&place| staged[place].hash,
        );
        entry.insert(staged.len());
        staged.push(Staged {
            key,
            hash,
            meta,
            body,
            type_value,
            replaces: stored,
        });
        Ok(Written {
            meta,
            created: current.is_none(),
            body: None,
        })
    }

    fn commit(&mut self) {
        if !self.staged.is_empty() {
            if let Err(error) = self.append() {
                self.results[self.committed_results..].fill(Err(error));
            }
            self.staged.clear();
            self.latest.clear();
            self.staged_bytes = 0;
        }
        self.committed_results = self.results.len();
    }

    fn append(&self) -> Result<()> {
        let Bucket {
            ram,
            disk,
            followers,
            signals,
            ..
        } = self.bucket;
        let updates: Vec<_> = (self.staged.iter())
            .map(|staged| Update {
                key: &staged.key,
                meta: staged.meta,
                body: staged.body.as_deref(),
                replaces: staged.replaces,
            })
            .collect();
        disk.append(&updates, &mut || {
            let mut keeper = ram.keeper();
            for (update, staged) in updates.iter().zip(&self.staged) {
                let type_value = update
                    .body
                    .zip(staged.type_value.clone())
                    .map(|(body, span)| &body[span]);
                keeper.publish(&Stored {
                    update,
                    hash: staged.hash,
                    type_value,
                });
                pace::small_step();
            }
        })?;
        followers.wake();
        signals.note_appended(self.staged_bytes, disk.wants_checkpoint(false));
        Ok(())
    }
}
