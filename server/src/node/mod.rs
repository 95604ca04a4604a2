//! The state that both protocols share: the store, each bucket's views, the users and the network.
//!
//! Requests find their bucket in a map that is replaced whole, so they take no lock. Creating and
//! dropping buckets take turns, each as one blocking job that finishes even if its caller hangs up.

pub mod memory;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use taproom_store::{Bucket, Error, Settings, Store};
use taproom_views::{ScriptHost, Views};
use tokio_util::sync::CancellationToken;

use crate::access::Access;
use crate::insight::{Insight, Watch};
use crate::net::Net;

/// What `serve` was started with, as far as it matters afterwards.
pub struct Config {
    /// How long a request may wait to start.
    pub deadline: Duration,
    pub advertised: Advertised,
    /// The bucket for binary clients that select none.
    pub memcached_bucket: Option<String>,
}

/// Where clients are told to find the server, which behind port mapping is not where it listens.
pub struct Advertised {
    /// `None` means the address on which the client reached it.
    pub host: Option<String>,
    pub http_port: u16,
    pub kv_port: u16,
}

/// One running server.
pub struct Node {
    pub config: Config,
    pub access: Arc<Access>,
    pub insight: Insight,
    pub net: Arc<Net>,
    /// Cancelled when the server begins to stop.
    pub stopping: CancellationToken,
    store: Store,
    scripts: ScriptHost,
    hosted: ArcSwap<BTreeMap<String, Arc<Hosted>>>,
    /// Held while the set of buckets changes.
    changing: Mutex<()>,
}

/// A bucket, with what the server keeps beside it.
pub struct Hosted {
    pub store: Arc<Bucket>,
    pub views: Views,
    pub watch: Watch,
}

impl Hosted {
    pub fn name(&self) -> &str {
        self.store.name()
    }
}

impl Node {
    /// Opens the views of every bucket in the store. Blocks.
    pub fn open(
        config: Config,
        store: Store,
        access: Arc<Access>,
        net: Arc<Net>,
        scripts: ScriptHost,
    ) -> Result<Arc<Self>, Error> {
        let node = Self {
            access,
            insight: Insight::open(store.folder()),
            config,
            net,
            stopping: CancellationToken::new(),
            store,
            scripts,
            hosted: ArcSwap::default(),
            changing: Mutex::new(()),
        };
        for bucket in node.store.buckets() {
            node.host(bucket)?;
        }
        Ok(Arc::new(node))
    }

    pub fn bucket(&self, name: &str) -> Option<Arc<Hosted>> {
        self.hosted.load().get(name).cloned()
    }

    /// Every bucket, in name order.
    pub fn buckets(&self) -> Vec<Arc<Hosted>> {
        self.hosted.load().values().cloned().collect()
    }

    /// On return the bucket is usable on both protocols, and survives power loss.
    pub async fn create_bucket(self: &Arc<Self>, settings: Settings) -> Result<Arc<Hosted>, Error> {
        self.change(|node| {
            let bucket = node.store.create_bucket(settings)?;
            node.host(bucket.clone()).or_else(|error| {
                node.store.drop_bucket(bucket.name())?;
                Err(error)
            })
        })
        .await
    }

    /// Deletes a bucket with its documents and views.
    pub async fn drop_bucket(self: &Arc<Self>, name: &str) -> Result<(), Error> {
        let name = name.to_owned();
        self.change(move |node| {
            let mut hosted = BTreeMap::clone(&node.hosted.load());
            let bucket = hosted
                .remove(&name)
                .ok_or_else(|| Error::NoBucket(name.clone()))?;
            node.hosted.store(Arc::new(hosted));
            bucket.views.close();
            let dropped = node.store.drop_bucket(&name);
            if dropped.is_err() && !bucket.store.is_closed() {
                node.host(bucket.store.clone())?;
            }
            dropped
        })
        .await
    }

    /// Removes every document and view row, whether or not the settings let clients do so.
    pub async fn flush_bucket(self: &Arc<Self>, bucket: Arc<Hosted>) -> Result<(), Error> {
        self.change(move |_| {
            bucket.store.flush()?;
            bucket.views.flushed();
            Ok(())
        })
        .await
    }

    /// Lets requests under way finish for up to `grace`, then syncs and closes every bucket.
    pub async fn stop(self: &Arc<Self>, grace: Duration) -> Result<(), Error> {
        self.stopping.cancel();
        self.net.drain(grace).await;
        self.change(|node| {
            for bucket in node.buckets() {
                bucket.views.close();
            }
            node.store.close()
        })
        .await
    }

    fn host(&self, store: Arc<Bucket>) -> Result<Arc<Hosted>, Error> {
        let views = Views::open(store.clone(), &self.scripts).map_err(|error| {
            Error::Storage(format!(
                "cannot open the views of {:?}: {error}",
                store.name()
            ))
        })?;
        let bucket = Arc::new(Hosted {
            views,
            watch: Watch::new(&store.settings().guardrails),
            store,
        });
        let mut hosted = BTreeMap::clone(&self.hosted.load());
        hosted.insert(bucket.name().to_owned(), bucket.clone());
        self.hosted.store(Arc::new(hosted));
        Ok(bucket)
    }

    async fn change<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let node = self.clone();
        let job = tokio::task::spawn_blocking(move || {
            let _turn = node.changing.lock();
            change(&node)
        });
        job.await
            .map_err(|error| Error::Storage(error.to_string()))?
    }
}
