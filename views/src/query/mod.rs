//! Answering a query.
//!
//! ```text
//! text -> result cache? -> parameters -> snapshots (waiting for the indexers) -> rows as JSON
//! ```
//!
//! A short query on a current index of an embedded bucket passes through all of that without leaving
//! its thread. In a cluster, a `spread` has each node give `partial` results, and those are merged.

mod choice;
mod live;
mod merge;
mod page;
mod params;
mod partial;
mod ranking;
mod reduce;
mod render;
mod reply;
mod spread;
mod stream;
mod walk;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use bytes::Bytes;
use smallvec::SmallVec;
use taproom_store::PartitionId;

pub use partial::Partials;
pub use stream::Stream;

use self::choice::{Chosen, Marks};
use self::params::{Freshness, Query, Stale};
use self::render::{Renderer, Rows};
use self::spread::Spread;
use crate::design::View;
use crate::feed::Position;
use crate::index::Snapshot;
use crate::owners::{Retries, moved};
use crate::results::{Cached, KEY_BYTES_MAX, RESULT_BYTES_MAX};
use crate::{Result, Views, blocking};

/// The largest body of a query.
pub const MAX_QUERY_BYTES: usize = 8 << 20;

/// The longest query that is parsed on the caller's thread.
const INSTANT_PARSE_BYTES: usize = 2 << 10;

/// How often a query starts again because its view was replaced or its index was damaged.
const RETRIES_MAX: usize = 8;

/// A query, as it arrived.
#[derive(Debug, Clone, Copy)]
pub struct QueryRequest<'a> {
    /// The design document's name, without `_design/`.
    pub design: &'a str,
    /// The view's name.
    pub view: &'a str,
    /// The query string, still URL-encoded.
    pub params: &'a str,
    /// The body of a POST.
    pub body: Option<&'a Bytes>,
    /// Whether to compute the result even if one is cached, and cache that instead.
    pub refreshes_cache: bool,
}

/// The reply to a query.
pub struct Answer {
    /// The JSON, or the start of it.
    pub body: Bytes,
    /// The rest, if it is long.
    pub rest: Option<Stream>,
    /// Names any parameters that were ignored, in printable ASCII.
    pub warning: Option<String>,
    /// Present if a `cache_ttl` applied.
    pub cache: Option<CacheStatus>,
    /// Whether the index was behind when the query arrived, and it waited.
    pub waited: bool,
}

/// What the result cache had to do with an [`Answer`].
#[derive(Debug, Clone, Default)]
pub struct CacheStatus {
    /// Whether the result came from the cache.
    pub is_hit: bool,
    /// How long ago it was computed.
    pub age_s: u64,
    /// A quoted hash of the body, unless it was too large to cache.
    pub etag: Option<Bytes>,
}

impl Answer {
    fn from_cache(cached: &Cached, is_hit: bool, age: Duration) -> Self {
        Self {
            body: cached.body.clone(),
            rest: None,
            waited: false,
            warning: cached.warning.clone(),
            cache: Some(CacheStatus {
                is_hit,
                age_s: age.as_secs(),
                etag: Some(cached.etag.clone()),
            }),
        }
    }
}

impl Views {
    /// Answers a query from one snapshot of each partition, and counts it towards the hot queries.
    pub async fn query(&self, request: QueryRequest<'_>) -> Result<Answer> {
        let (mut repeats, mut retries) = (0, Retries::default());
        let answer = loop {
            let view = self.view(request.design, request.view)?;
            let mut key = SmallVec::<[u8; 128]>::from_slice(&view.id.to_le_bytes());
            // A purge or a flush changes the key, so that no earlier result is found. Both counts
            // only rise, so their sum changes whenever either does.
            let generation = view.cache_purges.load(Ordering::Acquire)
                + self.context.flushes.load(Ordering::Acquire);
            key.extend_from_slice(&generation.to_le_bytes());
            let freshness = Freshness::parse(request.params, view.definition.cache_ttl, |pair| {
                key.extend_from_slice(pair.as_bytes());
                key.push(b'&');
            })?;
            let mut attempt = Attempt::new(self, &view, request, freshness);
            let outcome = if freshness.cache_ttl.is_zero() {
                // Boxed so that a hit does not pay for moving this state.
                Box::pin(attempt.uncached()).await
            } else {
                attempt.cached(key).await
            };
            match outcome {
                Ok(answer) => {
                    let waited = attempt.waited;
                    break Answer { waited, ..answer };
                }
                Err(_) if attempt.is_worth_repeating() && repeats < RETRIES_MAX => repeats += 1,
                Err(error) => Box::pin(retries.after(&self.context.bucket, error)).await?,
            }
        };
        let is_hit = answer.cache.as_ref().is_some_and(|cache| cache.is_hit);
        self.context.queries.fetch_add(1, Ordering::Relaxed);
        let traffic = self.context.bucket.traffic();
        traffic.record_query(|| request.name(), answer.body.len(), is_hit);
        Ok(answer)
    }
}

impl QueryRequest<'_> {
    /// How the query is listed among the hot ones.
    fn name(&self) -> Vec<u8> {
        let mut name = [self.design, "/", self.view, "?", self.params]
            .concat()
            .into_bytes();
        if let Some(body) = self.body.filter(|body| body.len() > b"{}".len()) {
            name.push(b' ');
            name.extend(body.iter().take(INSTANT_PARSE_BYTES));
        }
        name
    }
}

struct Attempt<'a> {
    views: &'a Views,
    view: &'a Arc<View>,
    request: QueryRequest<'a>,
    freshness: Freshness,
    /// An embedded bucket's, once it has been chosen.
    snapshot: Option<Arc<Snapshot>>,
    waited: bool,
}

/// The snapshots that a query has chosen.
enum Source {
    Sole(Chosen),
    Spread(Box<Spread>),
}

impl Source {
    /// By partition. `None` if the view has not been built yet.
    fn marks(&self) -> Option<Vec<Marks>> {
        match self {
            Self::Sole(chosen) => chosen.marks().map(|marks| vec![marks]),
            Self::Spread(spread) => spread.marks.clone(),
        }
    }
}

/// The positions from which a result of `query` is as good as one read at `marks`.
fn exact_from(marks: &[Marks], query: &Query) -> Vec<Position> {
    let of_each = marks.iter().map(|it| it.exact_from(query.include_docs));
    of_each.collect()
}

fn positions(marks: Vec<Marks>) -> Vec<Position> {
    marks.into_iter().map(|it| it.position).collect()
}

impl<'a> Attempt<'a> {
    fn new(
        views: &'a Views,
        view: &'a Arc<View>,
        request: QueryRequest<'a>,
        freshness: Freshness,
    ) -> Self {
        Self {
            views,
            view,
            request,
            freshness,
            snapshot: None,
            waited: false,
        }
    }

    async fn uncached(&mut self) -> Result<Answer> {
        let (query, source) = self.prepare(true).await?;
        self.render(query, source, stream::PIECE_BYTES).await
    }

    async fn cached(&mut self, mut key: SmallVec<[u8; 128]>) -> Result<Answer> {
        let body = self.request.body;
        let is_short = key.len() + body.map_or(0, Bytes::len) <= KEY_BYTES_MAX;
        if let Some(body) = body.filter(|_| is_short) {
            // No query string holds a `#`.
            key.push(b'#');
            key.extend_from_slice(body);
        }
        let asked_at = Instant::now();
        let is_latest = |cached: &[Position]| self.is_latest(cached);
        if is_short && let Some(answer) = self.hit(&key, asked_at, is_latest) {
            return Ok(answer);
        }
        Box::pin(self.miss(Some(&key[..]).filter(|_| is_short), asked_at)).await
    }

    /// Whether nothing has been written since. In a cluster, only the owners can tell.
    fn is_latest(&self, positions: &[Position]) -> bool {
        let sole = self.views.context.bucket.sole().zip(positions.first());
        sole.is_some_and(|(partition, position)| position.is_latest(partition))
    }

    async fn miss(&mut self, key: Option<&[u8]>, asked_at: Instant) -> Result<Answer> {
        let context = &self.views.context;
        let (query, source) = self.prepare(key.is_none()).await?;
        let (Some(key), Some(marks)) = (key, source.marks()) else {
            return self.render_miss(query, source).await;
        };
        let _computing = context.results.lock_key(key).await;
        let exact_from = exact_from(&marks, &query);
        let is_exact = |cached: &[Position]| Position::all_cover(cached, &exact_from);
        if let Some(answer) = self.hit(key, asked_at, is_exact) {
            return Ok(answer);
        }
        let answer = self.render_miss(query, source).await?;
        let was_fresh = marks.iter().all(Marks::is_fresh);
        if answer.rest.is_some() || self.view.is_retired() || !was_fresh && context.is_flushing() {
            return Ok(answer);
        }
        // Time spent waiting for the index counts towards the age only if writes came meanwhile.
        let (now, positions) = (Instant::now(), positions(marks));
        let as_of = if self.is_latest(&positions) {
            now
        } else {
            asked_at
        };
        let cached = Cached::new(&answer.body, answer.warning, as_of, was_fresh, positions);
        let answer = Answer::from_cache(&cached, false, Duration::ZERO);
        context.results.put(key, cached);
        Ok(answer)
    }

    /// The cached result, if it will do.
    fn hit(
        &self,
        key: &[u8],
        now: Instant,
        is_exact: impl FnOnce(&[Position]) -> bool,
    ) -> Option<Answer> {
        let age = |cached: &Cached| now.duration_since(cached.as_of);
        let cached = self.views.context.results.get(key, |cached| {
            age(cached) < self.freshness.cache_ttl
                && !self.request.refreshes_cache
                && match self.freshness.stale {
                    Stale::False => is_exact(&cached.positions),
                    Stale::Unsaid => cached.was_fresh,
                    Stale::Ok | Stale::UpdateAfter => true,
                }
        })?;
        Some(Answer::from_cache(&cached, true, age(&cached)))
    }

    /// Parses the query and chooses its snapshots. If it `will_read` them for sure, other nodes
    /// send their first rows at once.
    async fn prepare(&mut self, will_read: bool) -> Result<(Query, Source)> {
        let (QueryRequest { params, body, .. }, context) = (self.request, &self.views.context);
        let query = if params.len() + body.map_or(0, Bytes::len) <= INSTANT_PARSE_BYTES {
            let reduce = self.view.definition.reduce.as_ref();
            Query::parse(params, body.map(|body| &body[..]), reduce)?
        } else {
            let (params, body, view) = (params.to_owned(), body.cloned(), Arc::clone(self.view));
            let parse = move |_: &_| {
                Query::parse(&params, body.as_deref(), view.definition.reduce.as_ref())
            };
            blocking::run(&context.lanes.queries, parse).await??
        };
        let stale = self.freshness.stale;
        let source = if context.bucket.sole().is_some() {
            let local = self.view.index(PartitionId(0)).ok_or_else(moved)?;
            let chosen = Chosen::of(local, stale, query.timeout).await?;
            self.waited = chosen.waited;
            self.snapshot.clone_from(&chosen.snapshot);
            Source::Sole(chosen)
        } else {
            let open = Box::pin(Spread::open(
                self.views, self.view, &query, stale, will_read,
            ));
            let spread = Box::new(open.await?);
            self.waited = spread.waited;
            Source::Spread(spread)
        };
        Ok((query, source))
    }

    async fn render_miss(&self, query: Query, source: Source) -> Result<Answer> {
        let results = &self.views.context.results;
        results.misses.fetch_add(1, Ordering::Relaxed);
        Ok(Answer {
            cache: Some(CacheStatus::default()),
            ..self.render(query, source, RESULT_BYTES_MAX).await?
        })
    }

    async fn render(&self, query: Query, source: Source, first_bytes: usize) -> Result<Answer> {
        let rows = match source {
            Source::Sole(Chosen {
                local, snapshot, ..
            }) => snapshot.map(|it| Rows::of_index(local, &it, &query)),
            Source::Spread(spread) => spread.marks.is_some().then(|| Rows::Merged(spread)),
        };
        let (body, rest) = match rows {
            Some(rows) => {
                let (context, view) = (Arc::clone(&self.views.context), Arc::clone(self.view));
                Stream::start(Renderer::new(context, view, rows, &query), first_bytes).await?
            }
            None => ([&reply::head(query.shape, 0)[..], b"]}\n"].concat(), None),
        };
        Ok(Answer {
            body: body.into(),
            rest,
            warning: query.warning,
            cache: None,
            waited: false,
        })
    }

    fn is_worth_repeating(&self) -> bool {
        let snapshot = self.snapshot.as_ref();
        self.view.is_retired() || snapshot.is_some_and(|it| it.rows.file.is_damaged())
    }
}
