//! The cluster map, from which the SDKs learn where each service listens.

use std::sync::LazyLock;
use std::time::SystemTime;

use serde_json::{Value, json};
use taproom_store::Bucket;

use crate::node::Node;

/// One node holds them all, so the number matters only to SDKs that expect a power of two.
const VBUCKETS: usize = 64;
/// Stands for the address on which the client reached the server.
const SAME_HOST: &str = "$HOST";

/// SDKs adopt a map only if this has risen, and ports can change with a restart.
static EPOCH: LazyLock<u64> = LazyLock::new(|| {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
});

/// It lists only services that answer, so that a call to any other fails at once.
pub fn config(node: &Node, bucket: Option<&Bucket>) -> Value {
    let advertised = &node.config.advertised;
    let (kv, http) = (advertised.kv_port, advertised.http_port);
    let host = advertised
        .host
        .as_deref()
        .unwrap_or(SAME_HOST)
        .trim_matches(['[', ']']);
    let address = |port: u16| {
        if host.contains(':') {
            format!("[{host}]:{port}")
        } else {
            format!("{host}:{port}")
        }
    };
    let services = if node.net.has_tls() {
        json!({"kvSSL": kv, "mgmtSSL": http, "capiSSL": http})
    } else {
        json!({"kv": kv, "mgmt": http, "capi": http})
    };
    let mut config = json!({
        "rev": 1,
        "revEpoch": *EPOCH,
        "nodesExt": [{"thisNode": true, "hostname": host, "services": services}],
    });
    if let Some(bucket) = bucket {
        config["name"] = bucket.name().into();
        config["uuid"] = bucket.uuid().into();
        config["nodeLocator"] = "vbucket".into();
        config["nodes"] = json!([{"hostname": address(http), "ports": {"direct": kv}}]);
        config["bucketCapabilities"] = json!([
            "couchapi",
            "durableWrite",
            "xattr",
            "cccp",
            "touch",
            "cbhello",
            "nodesExt"
        ]);
        config["vBucketServerMap"] = json!({
            "hashAlgorithm": "CRC",
            "numReplicas": 0,
            "serverList": [address(kv)],
            "vBucketMap": vec![[0]; VBUCKETS],
        });
    }
    config
}
