//! Wakes this node's watchers when another node has a write. It runs while there are watchers.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::calls::Call;
use super::router::Router;
use crate::Result;
use crate::peers::{NodeId, Service};

/// Bounds how often a busy node is asked.
const GAP: Duration = Duration::from_millis(4);
/// How soon a change of nodes is noticed, and a broken conversation begun again.
const POLL: Duration = Duration::from_millis(200);

/// Runs until it is dropped.
pub(crate) struct Relay(JoinHandle<Infallible>);

impl Relay {
    pub fn start(router: &Arc<Router>) -> Self {
        Self(router.sharing.runtime().spawn(follow_all(router.clone())))
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn follow_all(router: Arc<Router>) -> Infallible {
    loop {
        let nodes = router.sharing.other_nodes();
        let following = join_all(nodes.iter().map(|&node| follow(&router, node)));
        let changed = async {
            while router.sharing.other_nodes() == nodes {
                sleep(POLL).await;
            }
        };
        tokio::select! {
            _ = following, if !nodes.is_empty() => {}
            () = changed => router.copies.common.signals.anywhere.raise(),
        }
    }
}

async fn follow(router: &Router, node: NodeId) -> Infallible {
    // The first answer always wakes them, since the node may have had a write before it was asked.
    let mut seen = None;
    loop {
        let Err(_): Result<Infallible> = async {
            let mut channel = router.connect(node, Service::Documents).await?;
            loop {
                let count = Some(channel.call(&Call::Watch(seen)).await?);
                if std::mem::replace(&mut seen, count) != count {
                    router.copies.common.signals.anywhere.raise();
                }
                sleep(GAP).await;
            }
        }
        .await;
        sleep(POLL).await;
    }
}
