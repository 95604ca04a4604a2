//! Turns the flags into a connection to a cluster.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use taproom_cluster::{Address, Cluster, Config};
use taproom_store::Store;

use super::Args;
use crate::net;
use crate::node::Advertised;

/// Checks the flags and opens the peers' port. `None` is an embedded server.
pub fn config(args: &Args, advertised: &Advertised) -> Result<Option<Config>> {
    let flags = &args.cluster;
    let urls = flags.urls.iter().flat_map(|urls| split_urls(urls));
    let urls: Vec<_> = urls.map(str::to_owned).collect();
    if urls.is_empty() {
        ensure!(
            flags.peer.is_none() && !flags.cluster_unreplicated,
            "--peer and --cluster-unreplicated need --cluster"
        );
        return Ok(None);
    }
    let host = match &advertised.host {
        Some(host) => host.trim_matches(['[', ']']).to_owned(),
        None => own_host(args.kv)?,
    };
    let peer = flags.peer.unwrap_or(SocketAddr::new(args.kv.ip(), 0));
    let listener = net::bind(peer).context("--peer")?.into_std()?;
    Ok(Some(Config {
        urls,
        allows_unreplicated: flags.cluster_unreplicated,
        lease: Duration::from_secs(flags.cluster_lease_s),
        address: Address {
            host,
            http_port: advertised.http_port,
            kv_port: advertised.kv_port,
            peer_port: listener.local_addr()?.port(),
            has_tls: args.tls_cert.is_some(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            collation: taproom_views::collation_version(),
        },
        listener,
    }))
}

/// `TAPROOM_CLUSTER` can hold several URLs. Spaces separate them, since a URL may have commas.
/// A space within one URL, as in a password, does not split it.
fn split_urls(text: &str) -> Vec<&str> {
    if text.split_whitespace().all(|word| word.contains("://")) {
        text.split_whitespace().collect()
    } else {
        vec![text]
    }
}

fn own_host(kv: SocketAddr) -> Result<String> {
    ensure!(
        !kv.ip().is_unspecified(),
        "--kv {kv} is no address that other nodes and SDKs can call; give --advertise-host"
    );
    Ok(kv.ip().to_string())
}

/// Reads the catalog, without joining yet.
pub async fn connect(config: Config, store: &Arc<Store>) -> Result<Arc<Cluster>> {
    Cluster::connect(config, store.clone())
        .await
        .context("--cluster")
}
