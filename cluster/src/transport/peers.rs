//! This node's link to each of the others.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use taproom_store::sharing::{NodeId, Transport};
use tokio::runtime::Handle;

use super::link::Link;
use super::tls::Keys;
use super::wire::Target;
use crate::config::Address;

/// None of its methods waits.
pub struct Peers {
    keys: Keys,
    runtime: Handle,
    links: RwLock<HashMap<NodeId, Arc<Link>>>,
}

impl Peers {
    pub fn new(keys: Keys, runtime: Handle) -> Self {
        let links = RwLock::default();
        Self {
            keys,
            runtime,
            links,
        }
    }

    fn link(&self, node: NodeId, address: &Address) -> Arc<Link> {
        let is_usable = |link: &&Arc<Link>| !link.is_due_to_be_replaced();
        if let Some(link) = self.links.read().get(&node).filter(is_usable) {
            return link.clone();
        }
        let mut links = self.links.write();
        if let Some(link) = links.get(&node).filter(is_usable) {
            return link.clone();
        }
        let (link, host) = (Link::new(node), address.host.clone());
        (self.runtime).spawn(link.clone().run(self.keys.clone(), host, address.peer_port));
        links.insert(node, link.clone());
        link
    }

    pub fn converse(&self, target: Target, address: &Address) -> Box<dyn Transport> {
        self.link(target.node, address).converse(target)
    }

    /// Sends an empty request, which may be lost.
    pub fn tell(&self, target: Target, address: &Address) {
        self.link(target.node, address).tell(target);
    }

    /// Closes the links to the nodes that are not live, which fails the calls to them.
    pub fn keep_only(&self, is_live: impl Fn(NodeId) -> bool) {
        for (_, link) in self.links.write().extract_if(|&node, _| !is_live(node)) {
            link.close();
        }
    }
}
