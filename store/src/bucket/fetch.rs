//! The rest of a read whose document is not in RAM.
//!
//! It is a trip to the blocking pool. Readers of one key share a flight, which makes one disk read.
//! The trip costs several times more than a read of a cached page, so a reader of many keys does as
//! many as it can in each.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::FutureExt;

use super::{Bucket, Lookup};
use crate::ram::{Flight, Residence};
use crate::{Document, Error, Result, pace};

/// How many trips one bucket makes at once. It also bounds the RAM that they take.
pub(super) const MAX_DISK_READS: usize = 8;
/// A trip takes on no further key once it has this many, or this much, or has been out this long.
const MAX_TRIP_KEYS: usize = 32;
const MAX_TRIP_BYTES: usize = 64 << 10;
const MAX_TRIP_TIME: Duration = Duration::from_millis(2);

/// The rest of a read whose document is not in RAM.
pub struct Fetch {
    pub(super) bucket: Arc<Bucket>,
    pub(super) key: Bytes,
    pub(super) hash: u64,
}

/// Leaves a shared read when its reader finishes or is dropped.
struct Passenger<'a> {
    fetch: &'a Fetch,
    flight: Arc<Flight>,
}

impl Drop for Passenger<'_> {
    fn drop(&mut self) {
        let Fetch { bucket, key, hash } = self.fetch;
        bucket.ram.leave_flight(key, *hash, &self.flight);
    }
}

impl Fetch {
    /// Reads the document, sharing one disk read with others that want it, and makes it resident.
    pub async fn run(self) -> Result<Option<Document>> {
        let (key, hash) = (self.key.clone(), self.hash);
        self.share(
            self.bucket
                .trip(move |bucket| bucket.read_and_fill(&key, hash)),
        )
        .await
    }

    /// Runs this read, and then a client's reads of as many `following` keys as fit in the trip.
    ///
    /// Gives their look-ups in order, from this one on. All but the last are finished, and hold
    /// under 64 KiB together.
    pub async fn run_with<'k>(
        self,
        following: impl IntoIterator<Item = &'k [u8]>,
    ) -> Vec<Result<Lookup<Document>>> {
        let following = following.into_iter().take(MAX_TRIP_KEYS - 1);
        let following: Vec<_> = following.map(<[u8]>::to_vec).collect();
        let bucket = self.bucket.clone();
        let trip = bucket.trip(move |_| Ok(self.run_here_with(&following)));
        trip.await.unwrap_or_else(|error| vec![Err(error)])
    }

    fn run_here_with(self, following: &[Vec<u8>]) -> Vec<Result<Lookup<Document>>> {
        pace::begin();
        let (bucket, first) = (self.bucket.clone(), self.run_here());
        let mut bytes = room_taken(&first);
        // The others are likely to be of its size, and a hint for one that will not fit is wasted.
        let following = following.iter().take(MAX_TRIP_BYTES / (bytes + 1));
        for key in following.clone() {
            bucket.read_ahead(key);
            pace::step();
        }
        let (mut lookups, began) = (vec![first], Instant::now());
        for key in following {
            let lookup = match bucket.lookup(key, |found| found.to_document()) {
                Ok(Lookup::OnDisk(fetch)) => fetch.run_here(),
                finished => finished,
            };
            bytes += room_taken(&lookup);
            lookups.push(lookup);
            if bytes >= MAX_TRIP_BYTES || began.elapsed() >= MAX_TRIP_TIME {
                break;
            }
            pace::step();
        }
        lookups
    }

    /// Gives itself back if another reader has the flight, since that one may be waiting for the
    /// permit that this thread holds.
    fn run_here(self) -> Result<Lookup<Document>> {
        let read = async { self.bucket.read_and_fill(&self.key, self.hash) };
        Ok(match self.share(read).now_or_never() {
            Some(read) => read?.map_or(Lookup::Absent, Lookup::Resident),
            None => Lookup::OnDisk(self),
        })
    }

    /// Joins the key's flight, which runs `read` unless another passenger has brought one.
    async fn share(
        &self,
        read: impl Future<Output = Result<Option<Document>>>,
    ) -> Result<Option<Document>> {
        let Self { bucket, key, hash } = self;
        let passenger = Passenger {
            fetch: self,
            flight: bucket.ram.join_flight(key, *hash),
        };
        let stored = passenger.flight.get_or_init(|| read).await.clone()?;
        let document = bucket.finish_read(key, *hash, stored);
        let body_bytes = document.as_ref().map(|document| document.body.len());
        bucket.count_other_read(key, *hash, body_bytes);
        Ok(document)
    }
}

/// An unfinished look-up takes all of a trip's room, so that it is the last.
fn room_taken(lookup: &Result<Lookup<Document>>) -> usize {
    match lookup {
        Ok(Lookup::Resident(document)) => document.body.len(),
        Ok(Lookup::OnDisk(_)) => MAX_TRIP_BYTES,
        Ok(Lookup::Absent) | Err(_) => 0,
    }
}

impl Bucket {
    /// Runs `read` on the blocking pool, once it is its turn.
    async fn trip<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = self.read_permits.clone().acquire_owned();
        let permit = tokio::time::timeout(self.options.deadline, permit).await;
        let permit = permit.map_err(|_| Error::Busy("too many reads are waiting for the disk"))?;
        let bucket = self.clone();
        let read = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            bucket.check_open()?;
            read(&bucket)
        });
        read.await
            .map_err(|error| Error::Storage(format!("a disk read failed: {error}")))?
    }

    fn read_ahead(&self, key: &[u8]) {
        let is_on_disk =
            |residence: Residence<'_>, _: Option<&_>| matches!(residence, Residence::Unknown);
        if self.ram.look(key, self.ram.hash(key), false, is_on_disk) {
            self.disk.read_ahead(key);
        }
    }

    fn read_and_fill(&self, key: &[u8], hash: u64) -> Result<Option<Document>> {
        // An earlier flight may have landed since this reader looked.
        let filled = self
            .ram
            .look(key, hash, true, |residence, _| match residence {
                Residence::Resident(document) => Some(document.to_document()),
                _ => None,
            });
        if filled.is_some() {
            return Ok(filled);
        }
        let stored = self.disk.read(key)?;
        if let Some(document) = &stored {
            self.counters.disk_reads.fetch_add(1, Relaxed);
            self.ram.keeper().fill(key, hash, document, true);
        }
        Ok(stored)
    }
}
