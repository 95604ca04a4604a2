//! The state that both protocols share: the store, each bucket's views, the users and the network.
//!
//! Requests find their bucket in a map that is replaced whole, so they take no lock. Creating and
//! dropping buckets take turns, each as one job that, once begun, finishes even if its caller
//! hangs up.

mod collections;
mod counter;
mod host;
mod hosted;
mod large;
pub mod memory;
mod peers;
pub mod scans;
mod setup;
pub mod sql;
mod topology;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use taproom_cluster::Cluster;
use taproom_store::tasks::{Lane, Pool};
use taproom_store::{Bucket, Error, Settings, Store};
use taproom_views::{Pools, Views};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::access::{Accounts, Extent, Forbidden, Rights, User, log_change};
use crate::catalog::{self, CatalogEntry};
use crate::insight::{Monitor, Monitoring};
use crate::net::Net;
pub use collections::{describe_manifest, sees_collection};
pub use counter::{Counter, CounterError};
pub use hosted::HostedBucket;
pub use large::{LeaseError, lease_document};
use setup::SetupFile;
pub use setup::{ExternalAddress, Setup};
pub use topology::{Advertised, COUCHBASE_VERSION, REPLICAS_NOTE, Topology};

/// Under the 30 s that orchestrators commonly allow before they kill.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(20);

/// What `serve` was started with, as far as it matters afterwards.
pub struct Config {
    /// How long a request may wait to start.
    pub deadline: Duration,
    pub advertised: Advertised,
    /// The bucket for binary clients that select none.
    pub memcached_bucket: Option<String>,
    /// What all SQL++ statements together may hold.
    pub query_memory_bytes: usize,
}

/// Why a bucket was not flushed.
#[derive(Debug, thiserror::Error)]
pub enum FlushError {
    #[error(transparent)]
    Forbidden(#[from] Forbidden),
    /// The SDKs look for the words before the semicolon.
    #[error("Flush is disabled for the bucket; set flushEnabled=1 on it first")]
    Disabled,
    #[error(transparent)]
    Store(#[from] Error),
}

/// One running server.
pub struct Node {
    pub config: Config,
    pub access: Arc<Accounts>,
    pub monitoring: Monitoring,
    pub net: Arc<Net>,
    pub sql: sql::Service,
    /// Cancelled when the server begins to stop.
    pub stopping: CancellationToken,
    /// `None` in an embedded server.
    pub cluster: Option<Arc<Cluster>>,
    store: Arc<Store>,
    setup: SetupFile,
    view_pools: Pools,
    hosted: ArcSwap<BTreeMap<String, Arc<HostedBucket>>>,
    /// Changes the set of buckets and the set-up, one job at a time.
    changes: Lane,
}

impl Node {
    /// Opens the views of every bucket in the store. Blocks.
    pub fn open(
        config: Config,
        store: Arc<Store>,
        cluster: Option<Arc<Cluster>>,
        access: Arc<Accounts>,
        net: Arc<Net>,
        view_pools: Pools,
    ) -> Arc<Self> {
        let stopping = CancellationToken::new();
        let of_cluster = cluster.as_ref().map(|cluster| cluster.health().clone());
        let healths = [net.health().clone()]
            .into_iter()
            .chain(of_cluster)
            .collect();
        let node = Self {
            access,
            monitoring: Monitoring::open(store.folder(), healths, stopping.clone()),
            sql: sql::Service::new(config.query_memory_bytes),
            config,
            net,
            stopping,
            setup: SetupFile::open(
                store.folder(),
                cluster
                    .as_ref()
                    .map(|it| CatalogEntry::new(it, catalog::SETUP)),
            ),
            cluster,
            store,
            view_pools: view_pools.with_key_indexes(sql::compile_index),
            hosted: ArcSwap::default(),
            changes: Pool::new("buckets", 1).lane(),
        };
        for bucket in node.store.buckets() {
            node.host(bucket);
        }
        Arc::new(node)
    }

    /// Joins its cluster, if it has one. On return it has every bucket.
    pub async fn start(self: &Arc<Self>) -> Result<(), Error> {
        if let Some(cluster) = &self.cluster {
            cluster
                .start(Arc::new(host::NodeHost(Arc::downgrade(self))))
                .await?;
        }
        self.forget_alarms_of_dropped_buckets();
        Ok(())
    }

    pub fn bucket(&self, name: &str) -> Option<Arc<HostedBucket>> {
        self.hosted.load().get(name).cloned()
    }

    /// Every bucket, in name order.
    pub fn buckets(&self) -> Vec<Arc<HostedBucket>> {
        self.hosted.load().values().cloned().collect()
    }

    /// On return the bucket is usable on both protocols, and survives power loss.
    pub async fn create_bucket(
        self: &Arc<Self>,
        settings: Settings,
    ) -> Result<Arc<HostedBucket>, Error> {
        if let Some(cluster) = self.cluster.clone() {
            let name = settings.name.clone();
            to_the_end(async move { cluster.create_bucket(settings).await }).await?;
            return self.bucket(&name).ok_or(Error::NoBucket(name));
        }
        self.change(|node| Ok(node.host(node.store.create_bucket(settings)?)))
            .await
    }

    /// Deletes a bucket with its documents and views.
    pub async fn drop_bucket(self: &Arc<Self>, name: &str) -> Result<(), Error> {
        let name = name.to_owned();
        if let Some(cluster) = self.cluster.clone() {
            return to_the_end(async move { cluster.drop_bucket(&name).await }).await;
        }
        self.change(move |node| {
            let hosted = node
                .stop_hosting(&name)
                .ok_or_else(|| Error::NoBucket(name.clone()))?;
            let dropped = node.store.drop_bucket(&name);
            if dropped.is_err() && !hosted.bucket.is_closed() {
                node.host(hosted.bucket.clone());
            }
            node.forget_alarms_of_dropped_buckets();
            dropped
        })
        .await
    }

    /// Removes every document and view row, if this user and the bucket's settings allow it.
    pub async fn flush_bucket(
        self: &Arc<Self>,
        user: &Arc<User>,
        client: SocketAddr,
        hosted: Arc<HostedBucket>,
    ) -> Result<(), FlushError> {
        user.check(Rights::FLUSH, hosted.name(), Extent::Bucket)?;
        if !hosted.bucket.settings().flush_enabled {
            return Err(FlushError::Disabled);
        }
        let (user, runtime) = (user.clone(), Handle::current());
        let flushed = self.change(move |_| {
            hosted.bucket.flush()?;
            hosted.views.flushed();
            log_change(
                &user,
                client,
                format_args!("flushed bucket {:?}", hosted.name()),
            );
            // A task of its own, so that a silent node holds up no other bucket's change.
            Ok(runtime.spawn(async move { peers::announce_flush(&hosted.bucket).await }))
        });
        let announcing = flushed.await?;
        announcing.await.ok();
        Ok(())
    }

    /// This node, for a client that called it `called_host` and reached it at `local`.
    pub fn topology(&self, called_host: &str, local: IpAddr) -> Topology {
        if let Some(cluster) = &self.cluster {
            return Topology::of_cluster(cluster.layout(), cluster.this_node(), self.setup());
        }
        let (advertised, has_tls) = (&self.config.advertised, self.net.has_tls());
        Topology::new(advertised, self.setup(), has_tls, called_host, local)
    }

    pub fn setup(&self) -> Arc<Setup> {
        self.setup.current()
    }

    pub fn watch_setup(&self) -> watch::Receiver<Arc<Setup>> {
        self.setup.watch()
    }

    /// On return the change survives power loss.
    pub async fn update_setup(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Setup) + Clone + Send + 'static,
    ) -> Result<(), Error> {
        self.change(move |node| node.setup.update(&change)).await
    }

    /// Hands its partitions over, lets requests under way finish for up to `grace`, then syncs and
    /// closes every bucket.
    pub async fn stop(self: &Arc<Self>, grace: Duration) -> Result<(), Error> {
        if let Some(cluster) = &self.cluster {
            cluster.leave(HANDOVER_PATIENCE).await;
        }
        self.stopping.cancel();
        self.net.drain(grace).await;
        if let Some(cluster) = &self.cluster {
            cluster.close().await;
        }
        self.change(|node| {
            for bucket in node.buckets() {
                bucket.views.close();
            }
            node.store.close()
        })
        .await
    }

    fn forget_alarms_of_dropped_buckets(&self) {
        self.monitoring.alarms.retain(|alarm| {
            self.bucket(&alarm.bucket)
                .is_some_and(|hosted| alarm.is_of(&hosted.bucket))
        });
    }

    fn host(&self, bucket: Arc<Bucket>) -> Arc<HostedBucket> {
        let name = bucket.name().to_owned();
        let views = Views::open(bucket.clone(), &self.view_pools);
        let hosted = Arc::new(HostedBucket {
            monitor: Monitor::start(&self.monitoring, bucket.clone(), views.clone()),
            scans: scans::Scans::new(bucket.clone()),
            statements: self.sql.new_lane(),
            bucket,
            views,
        });
        let mut all = BTreeMap::clone(&self.hosted.load());
        all.insert(name, hosted.clone());
        self.hosted.store(Arc::new(all));
        hosted
    }

    /// Hides a bucket from new requests, and closes its views.
    fn stop_hosting(&self, name: &str) -> Option<Arc<HostedBucket>> {
        let mut all = BTreeMap::clone(&self.hosted.load());
        let hosted = all.remove(name)?;
        self.hosted.store(Arc::new(all));
        hosted.views.close();
        Some(hosted)
    }

    async fn change<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let node = self.clone();
        self.changes.run(move || change(&node)).await?
    }
}

/// Finishes a change even if its caller hangs up.
async fn to_the_end(
    change: impl Future<Output = Result<(), Error>> + Send + 'static,
) -> Result<(), Error> {
    let ended = tokio::spawn(change).await;
    ended.map_err(|error| Error::Storage(error.to_string()))?
}
