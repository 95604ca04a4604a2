//! Finds what answers another node.

use std::sync::Arc;

use bytes::Bytes;
use taproom_store::sharing::{Reply, Responder, Service};

use super::buckets::OpenBuckets;
use super::session::Session;
use crate::host::Host;
use crate::transport::{Directory, Target};

pub struct Services {
    pub session: Arc<Session>,
    pub buckets: Arc<OpenBuckets>,
    pub host: Arc<dyn Host>,
}

impl Directory for Services {
    fn responder(&self, target: &Target) -> Result<Box<dyn Responder>, &'static str> {
        let snapshot = self.session.snapshot();
        if target.node != snapshot.this_node {
            return Err("has been replaced by another at its address");
        }
        // Changes no longer wait for it, so it may admit users that have since been removed.
        if snapshot.has_lost(target.caller) && target.service != Service::Cluster {
            return Err("takes no requests from this node, which has been evicted");
        }
        let buckets = self.buckets.load();
        let bucket = (target.bucket).map(|uuid| buckets.get(&uuid).ok_or("has no such bucket"));
        let bucket = bucket.transpose()?;
        let responder = match target.service {
            Service::Cluster => {
                self.session.renew_now.notify_one();
                Some(Box::new(Woken) as _)
            }
            Service::Documents => bucket.and_then(|it| Some(it.shared()?.responder())),
            service => self.host.responder(bucket, service),
        };
        responder.ok_or("has no such service")
    }
}

/// Answers a request to renew now. That has no body, and was carried out when it arrived.
struct Woken;

impl Responder for Woken {
    fn answer(&mut self, _: Bytes) -> Reply<'_, Bytes> {
        Box::pin(async { Bytes::new() })
    }

    fn holds_state(&self) -> bool {
        false
    }
}
