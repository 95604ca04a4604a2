//! The live queries of a bucket, and their subscribers.
//!
//! One task computes each distinct query, however many subscribe to it. A subscriber gets only the
//! latest reply, so a slow one holds nobody up.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use crate::{Error, Result};

/// The most distinct queries that a bucket follows, and the size of their replies together.
const MAX_QUERIES: usize = 1024;
const MAX_BUCKET_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct LiveViews {
    queries: Mutex<HashMap<LiveQuery, Weak<Computation>>>,
    reply_bytes: AtomicUsize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct LiveQuery {
    pub design: String,
    pub view: String,
    pub params: String,
    pub body: Option<Bytes>,
}

/// Ends with its last subscriber.
struct Computation {
    live: Arc<LiveViews>,
    query: LiveQuery,
    task: AbortHandle,
    /// Ends with the first failure that would not pass by itself.
    replies: watch::Receiver<Option<Result<Reply>>>,
    /// How many subscribers have joined. Each needs an attempt that began after it came.
    joined: watch::Sender<u64>,
    /// How many had joined when the last attempt began, and its error if it gave no reply.
    attempts: watch::Receiver<(u64, Option<Error>)>,
}

#[derive(Clone)]
struct Reply {
    text: Bytes,
    warning: Option<String>,
}

/// One client's share of a live query.
pub struct Subscription {
    replies: watch::Receiver<Option<Result<Reply>>>,
    last: Bytes,
    _computation: Arc<Computation>,
}

/// The task's side of a [`Computation`].
pub struct Publisher {
    live: Arc<LiveViews>,
    replies: watch::Sender<Option<Result<Reply>>>,
    joined: watch::Receiver<u64>,
    attempts: watch::Sender<(u64, Option<Error>)>,
    /// Its part of [`LiveViews::reply_bytes`].
    reply_bytes: usize,
}

impl LiveViews {
    /// Returns once the query has a reply that covers every earlier write. `start` is called if
    /// nobody is computing it yet.
    pub async fn subscribe(
        self: &Arc<Self>,
        query: LiveQuery,
        start: impl FnOnce(LiveQuery, Publisher) -> AbortHandle,
    ) -> Result<Subscription> {
        let (computation, number) = self.join(query, start)?;
        let mut attempts = computation.attempts.clone();
        let is_current = |attempt: &(u64, _)| attempt.0 >= number;
        if let Ok((_, Some(error))) = attempts.wait_for(is_current).await.as_deref() {
            return Err(error.clone());
        }
        let mut replies = computation.replies.clone();
        replies.borrow().clone().transpose()?;
        replies.mark_changed();
        Ok(Subscription {
            replies,
            last: Bytes::new(),
            _computation: computation,
        })
    }

    /// Also gives the subscriber's number.
    fn join(
        self: &Arc<Self>,
        query: LiveQuery,
        start: impl FnOnce(LiveQuery, Publisher) -> AbortHandle,
    ) -> Result<(Arc<Computation>, u64)> {
        // Declared first so that it is dropped after the guard: dropping the last reference to a
        // computation takes the same lock.
        let known;
        let mut queries = self.queries.lock();
        known = queries.get(&query).and_then(Weak::upgrade);
        match &known {
            Some(running) if running.replies.has_changed().is_ok() => {
                running.joined.send_modify(|count| *count += 1);
                return Ok((running.clone(), *running.joined.borrow()));
            }
            None if queries.len() >= MAX_QUERIES => {
                return Err(Error::Unavailable(format!(
                    "the bucket has {MAX_QUERIES} distinct live queries, which is the limit"
                )));
            }
            _ => {}
        }
        let joined = watch::Sender::new(1);
        let publisher = Publisher {
            live: Arc::clone(self),
            replies: watch::Sender::new(None),
            joined: joined.subscribe(),
            attempts: watch::Sender::new((0, None)),
            reply_bytes: 0,
        };
        let started = Arc::new(Computation {
            live: Arc::clone(self),
            replies: publisher.replies.subscribe(),
            joined,
            attempts: publisher.attempts.subscribe(),
            task: start(query.clone(), publisher),
            query: query.clone(),
        });
        queries.insert(query, Arc::downgrade(&started));
        Ok((started, 1))
    }
}

impl Drop for Computation {
    fn drop(&mut self) {
        self.task.abort();
        let mut queries = self.live.queries.lock();
        if (queries.get(&self.query)).is_some_and(|known| known.strong_count() == 0) {
            queries.remove(&self.query);
        }
    }
}

impl Subscription {
    /// Names any parameters that were ignored, in printable ASCII.
    pub fn warning(&self) -> Option<String> {
        self.replies.borrow().clone()?.ok()?.warning
    }

    /// The latest reply, on one line, once it differs from the last that this gave.
    pub async fn next(&mut self) -> Result<Bytes> {
        loop {
            let ended = |_| Error::Unavailable("the live query has ended".into());
            self.replies.changed().await.map_err(ended)?;
            let reply = self.replies.borrow_and_update().clone().transpose()?;
            if let Some(Reply { text, .. }) = reply.filter(|reply| reply.text != self.last) {
                self.last = text.clone();
                return Ok(text);
            }
        }
    }
}

impl Publisher {
    /// Call this before an attempt, and give [`Self::attempted`] what it returns.
    pub fn begin_attempt(&mut self) -> u64 {
        *self.joined.borrow_and_update()
    }

    /// Says that the last reply is right, or why that cannot be known just now.
    pub fn attempted(&self, joined: u64, failure: Option<Error>) {
        self.attempts.send_replace((joined, failure));
    }

    /// Waits until a subscriber has joined since the last attempt began.
    pub async fn joined(&mut self) {
        if self.joined.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    pub fn fail(self, error: Error) {
        self.replies.send_replace(Some(Err(error)));
    }

    pub fn publish(&mut self, text: Vec<u8>, warning: Option<String>) -> Result<()> {
        let (own, new) = (self.reply_bytes, text.len());
        let resize = |all: usize| Some(all - own + new).filter(|all| *all <= MAX_BUCKET_BYTES);
        if (self.live.reply_bytes.try_update(Relaxed, Relaxed, resize)).is_err() {
            return Err(Error::Failed(format!(
                "the bucket's live replies are over {} MiB together",
                MAX_BUCKET_BYTES >> 20
            )));
        }
        self.reply_bytes = new;
        self.replies.send_if_modified(|last| {
            let differs = !matches!(last, Some(Ok(last)) if last.text == text);
            if differs {
                let text = text.into_boxed_slice().into();
                *last = Some(Ok(Reply { text, warning }));
            }
            differs
        });
        Ok(())
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        (self.live.reply_bytes).fetch_sub(self.reply_bytes, Relaxed);
    }
}
