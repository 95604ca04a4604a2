//! Reading documents and listing keys.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::{Bucket, Fetch};
use crate::disk::Version;
use crate::ram::{Lock, Residence};
use crate::traffic::Access;
use crate::{Document, DocumentRef, Error, LOCKED_CAS, MAX_KEY_BYTES, Meta, Result};

const MAX_LISTED_KEYS: usize = 10_000;
const MAX_PREFETCHED_KEYS: usize = 32;

/// How far a read got without waiting.
pub enum Lookup<T> {
    /// The document is at hand, and this is what the reader made of it.
    Resident(T),
    /// There is no such document.
    Absent,
    /// Only the disk can tell.
    OnDisk(Fetch),
}

pub(super) fn check_key(key: &[u8]) -> Result<()> {
    if (1..=MAX_KEY_BYTES).contains(&key.len()) {
        Ok(())
    } else {
        Err(Error::BadKey {
            size_bytes: key.len(),
        })
    }
}

impl Bucket {
    /// Starts a client's read, which guardrails may refuse and hot-key detection counts.
    /// Never waits.
    ///
    /// `read` runs under a shard's read lock: copy a small body there, and keep a large one
    /// with [`DocumentRef::to_document`].
    #[inline]
    pub fn lookup<T>(
        self: &Arc<Self>,
        key: &[u8],
        read: impl FnOnce(DocumentRef<'_>) -> T,
    ) -> Result<Lookup<T>> {
        check_key(key)?;
        let hash = self.ram.hash(key);
        self.traffic.admit(Access::Read, key, hash)?;
        let mut body_bytes = 0;
        let lookup = self
            .ram
            .look(key, hash, true, |residence, lock| match residence {
                Residence::Resident(mut document) => match self.as_clients_see(document.meta, lock)
                {
                    Some(meta) => {
                        document.meta = meta;
                        body_bytes = document.body.len();
                        Lookup::Resident(read(document))
                    }
                    None => Lookup::Absent,
                },
                Residence::Absent => Lookup::Absent,
                Residence::Unknown => Lookup::OnDisk(Fetch {
                    bucket: self.clone(),
                    key: Bytes::copy_from_slice(key),
                    hash,
                }),
            });
        match lookup {
            Lookup::Resident(_) => {
                self.ram.shard(hash).hits.fetch_add(1, Relaxed);
                self.traffic
                    .record(Access::Read, key, hash, Some(body_bytes));
            }
            Lookup::Absent => self.count_other_read(key, hash, None),
            Lookup::OnDisk(_) => {}
        }
        Ok(lookup)
    }

    /// `None` if the document has expired.
    #[inline]
    fn as_clients_see(&self, mut meta: Meta, lock: Option<&Lock>) -> Option<Meta> {
        if lock.is_some_and(|lock| lock.until > self.options.clock.now()) {
            meta.cas = LOCKED_CAS;
        }
        (!meta.has_expired(|| self.now_s())).then_some(meta)
    }

    pub(super) fn count_other_read(&self, key: &[u8], hash: u64, body_bytes: Option<usize>) {
        self.ram.shard(hash).other_reads.fetch_add(1, Relaxed);
        if body_bytes.is_none() {
            self.counters.misses.fetch_add(1, Relaxed);
        }
        self.traffic.record(Access::Read, key, hash, body_bytes);
    }

    /// Starts loading the first 32 of these keys' resident documents into the processor's
    /// cache, ahead of their lookups. Counts nothing, and never waits.
    pub fn prefetch<'k>(&self, keys: impl IntoIterator<Item = &'k [u8]>) {
        let mut hashes = [0; MAX_PREFETCHED_KEYS];
        let mut count = 0;
        for (hash, key) in hashes.iter_mut().zip(keys) {
            *hash = self.ram.hash(key);
            count += 1;
        }
        self.ram.prefetch(&hashes[..count]);
    }

    /// A client's whole read: [`Self::lookup`], and then the disk if need be.
    pub async fn get(self: &Arc<Self>, key: &[u8]) -> Result<Option<Document>> {
        match self.lookup(key, |document| document.to_document())? {
            Lookup::Resident(document) => Ok(Some(document)),
            Lookup::Absent => Ok(None),
            Lookup::OnDisk(fetch) => fetch.run().await,
        }
    }

    /// A scan's read: it is not refused or counted, and brings nothing into RAM.
    pub fn peek(&self, key: &[u8]) -> Result<Option<Document>> {
        check_key(key)?;
        let hash = self.ram.hash(key);
        Ok(self.finish_read(key, hash, self.read_either_tier(key, hash)?))
    }

    /// Repeats a client's read that found `first`, without counting or throttling it twice.
    pub fn read_again(&self, key: &[u8], first: Meta) -> Result<Option<Document>> {
        let mut document = self.peek(key)?;
        // Only the first read knows of a lock.
        if let Some(same) = document.as_mut().filter(|it| it.meta.seqno == first.seqno) {
            same.meta = first;
        }
        Ok(document)
    }

    /// The key's document, expired or not.
    pub(super) fn read_either_tier(&self, key: &[u8], hash: u64) -> Result<Option<Document>> {
        let known = self
            .ram
            .look(key, hash, false, |residence, _| match residence {
                Residence::Resident(document) => Some(Some(document.to_document())),
                Residence::Absent => Some(None),
                Residence::Unknown => None,
            });
        known.map_or_else(|| self.disk.read(key), Ok)
    }

    pub(super) fn finish_read(
        &self,
        key: &[u8],
        hash: u64,
        stored: Option<Document>,
    ) -> Option<Document> {
        let Document { meta, body } = stored?;
        let meta = self
            .ram
            .look(key, hash, false, |_, lock| self.as_clients_see(meta, lock))?;
        Some(Document { meta, body })
    }

    /// Up to `limit` keys, and at most 10,000, that have `prefix` and follow `after`, in byte
    /// order.
    pub fn keys(
        &self,
        prefix: &[u8],
        after: Option<&[u8]>,
        limit: usize,
    ) -> Result<Vec<(Bytes, Meta)>> {
        self.check_open()?;
        let mut listed = Vec::new();
        let mut after = Bytes::copy_from_slice(after.unwrap_or_default());
        // Goes round again only to replace keys that were deleted meanwhile.
        while let wanted @ 1.. = limit.min(MAX_LISTED_KEYS) - listed.len() {
            let keys = self.disk.keys(prefix, &after, wanted, self.now_s())?;
            for key in &keys {
                let (stored, lock) = self.version_and_lock(key, self.ram.hash(key), false)?;
                let meta =
                    stored.and_then(|stored| self.as_clients_see(stored.meta, lock.as_ref()));
                listed.extend(meta.map(|meta| (key.clone(), meta)));
            }
            let Some(last) = keys.get(wanted - 1) else {
                break;
            };
            after = last.clone();
        }
        Ok(listed)
    }

    /// The key's version, expired or not, and its lock, lapsed or not.
    pub(super) fn version_and_lock(
        &self,
        key: &[u8],
        hash: u64,
        is_use: bool,
    ) -> Result<(Option<Version>, Option<Lock>)> {
        let (known, lock) = self.ram.look(key, hash, is_use, |residence, lock| {
            let known = match residence {
                Residence::Resident(found) => Some(Some(Version {
                    meta: found.meta,
                    body_bytes: found.body.len() as u32,
                })),
                Residence::Absent => Some(None),
                Residence::Unknown => None,
            };
            (known, lock.copied())
        });
        Ok((known.map_or_else(|| self.disk.version(key), Ok)?, lock))
    }
}
