//! The server described as a Couchbase cluster, for both protocols.
//!
//! An SDK aborts its whole process on a description that lacks a member it expects. So members are
//! only ever added here, and tests pin them.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};
use taproom_cluster::Layout;
use taproom_store::Bucket;
use taproom_store::sharing::NodeId;

use super::setup::Setup;
use crate::insight::now;

/// The SDKs parse this shape, and choose features by it.
pub const COUCHBASE_VERSION: &str = "7.6.0-0000-community";
/// The version's first two numbers, as Couchbase packs them.
const CLUSTER_COMPATIBILITY: u32 = (7 << 16) | 6;
/// The bucket setting that, above 0, has the map show each standby as a replica.
pub const REPLICAS_NOTE: &str = "replicaNumber";
const BUCKET_CAPABILITIES: [&str; 16] = [
    "couchapi",
    "durableWrite",
    "xattr",
    "cccp",
    "touch",
    "cbhello",
    "nodesExt",
    "collections",
    "rangeScan",
    "preserveExpiry",
    "tombstonedUserXAttrs",
    "subdoc.AccessDeleted",
    "subdoc.DocumentMacroSupport",
    "subdoc.ReplaceBodyWithXattr",
    "subdoc.ReplicaRead",
    "subdoc.ReviveDocument",
];

/// SDKs adopt a map only if this has risen, and ports can change with a restart.
static EPOCH: LazyLock<u64> = LazyLock::new(|| now().as_secs());

/// Where clients are told to find the server, which behind port mapping is not where it listens.
pub struct Advertised {
    /// `None` means the address on which the client reached it.
    pub host: Option<String>,
    pub http_port: u16,
    pub kv_port: u16,
}

/// Where one client finds a node's services.
struct Member {
    /// Without the brackets of an IPv6 address.
    host: String,
    http_port: u16,
    kv_port: u16,
    has_tls: bool,
}

/// Where one client finds the nodes.
pub struct Topology {
    members: Vec<Member>,
    /// This node's place among them. One that has left its cluster has none.
    own: Option<usize>,
    setup: Arc<Setup>,
    /// `None` in an embedded server.
    layout: Option<Arc<Layout>>,
}

impl Topology {
    /// The host that SDKs replace with the one that they connected to.
    pub const CALLED_HOST: &str = "$HOST";

    pub(super) fn new(
        advertised: &Advertised,
        setup: Arc<Setup>,
        has_tls: bool,
        called_host: &str,
        local: IpAddr,
    ) -> Self {
        // The host that the client called is the one that it can surely reach. But SDKs choose an
        // external address only if that host is not the node's own.
        let own = setup
            .external
            .as_ref()
            .map(|_| (setup.hostname.clone()).unwrap_or_else(|| local.to_canonical().to_string()));
        let host = advertised
            .host
            .as_deref()
            .or(own.as_deref())
            .unwrap_or(called_host);
        let member = Member {
            host: host.trim_matches(['[', ']']).to_owned(),
            http_port: advertised.http_port,
            kv_port: advertised.kv_port,
            has_tls,
        };
        Self {
            members: vec![member],
            own: Some(0),
            setup,
            layout: None,
        }
    }

    pub(super) fn of_cluster(layout: Arc<Layout>, this_node: NodeId, setup: Arc<Setup>) -> Self {
        let members = layout.nodes.iter().map(|(_, address)| Member {
            host: address.host.clone(),
            http_port: address.http_port,
            kv_port: address.kv_port,
            has_tls: address.has_tls,
        });
        Self {
            members: members.collect(),
            own: layout.nodes.iter().position(|(id, _)| *id == this_node),
            setup,
            layout: Some(layout),
        }
    }

    /// The entries of every `nodes` list.
    pub fn nodes(&self) -> Vec<Value> {
        let renamed = self
            .setup
            .hostname
            .as_ref()
            .filter(|_| self.layout.is_none());
        let describe = |(place, member): (usize, &Member)| {
            let (host, port) = (bracketed(&member.host), member.http_port);
            let name = if self.layout.is_some() {
                format!("taproom_{port}")
            } else {
                "taproom".to_owned()
            };
            let node = json!({
                "hostname": member.address(port),
                "configuredHostname": format!("{}:{port}", bracketed(renamed.unwrap_or(&member.host))),
                "otpNode": format!("{name}@{host}"),
                "thisNode": Some(place) == self.own,
                "os": std::env::consts::OS,
                "status": "healthy",
                "clusterMembership": "active",
                "version": COUCHBASE_VERSION,
                "clusterCompatibility": CLUSTER_COMPATIBILITY,
                "services": ["index", "kv", "n1ql"],
                "ports": {"direct": member.kv_port},
            });
            self.with_external_address(member, node)
        };
        self.members.iter().enumerate().map(describe).collect()
    }

    /// The epoch and the revision of the map. SDKs adopt only a higher one.
    pub fn version(&self, bucket: Option<&Bucket>) -> (u64, u64) {
        match &self.layout {
            Some(layout) => (layout.epoch, layout.revision),
            None => (
                *EPOCH,
                1 + self.setup.changes + bucket.map_or(0, |it| it.manifest().uid()),
            ),
        }
    }

    /// The map from which SDKs learn where each service listens. It lists only services that
    /// answer, so that a call to any other fails at once.
    pub fn cluster_map(&self, bucket: Option<&Bucket>) -> Value {
        let nodes = self.members.iter().enumerate().map(|(place, member)| {
            let services = Value::from_iter(member.services());
            let mut node = json!({"thisNode": true, "hostname": member.host, "services": services});
            // Some SDKs look only at whether it is there.
            if let Some(members) = node.as_object_mut().filter(|_| Some(place) != self.own) {
                members.shift_remove("thisNode");
            }
            self.with_external_address(member, node)
        });
        let (epoch, revision) = self.version(bucket);
        let mut map = json!({
            "rev": revision,
            "revEpoch": epoch,
            "clusterCapabilitiesVer": [1, 0],
            "clusterCapabilities": {"n1ql": ["enhancedPreparedStatements"]},
            "nodesExt": nodes.collect::<Value>(),
        });
        for (name, value) in bucket.into_iter().flat_map(|bucket| self.layout(bucket)) {
            map[name] = value;
        }
        map
    }

    /// The members that say where a bucket's documents are.
    pub fn layout(&self, bucket: &Bucket) -> [(&'static str, Value); 7] {
        let path = bucket.name().replace('%', "%25");
        let mut nodes = self.nodes();
        for (node, member) in nodes.iter_mut().zip(&self.members) {
            node["couchApiBase"] = format!("{}/{path}", member.base_url()).into();
        }
        [
            ("name", bucket.name().into()),
            ("uuid", bucket.uuid().into()),
            ("nodeLocator", "vbucket".into()),
            ("nodes", nodes.into()),
            ("bucketCapabilities", json!(BUCKET_CAPABILITIES)),
            (
                "collectionsManifestUid",
                format!("{:x}", bucket.manifest().uid()).into(),
            ),
            ("vBucketServerMap", self.vbucket_map(bucket)),
        ]
    }

    /// Each vBucket's owner, and its standby if the bucket asks for a replica. -1 is no node.
    fn vbucket_map(&self, bucket: &Bucket) -> Value {
        let settings = bucket.settings();
        let asks_for_replica =
            (settings.notes.get(REPLICAS_NOTE)).is_some_and(|it| it.parse() != Ok(0));
        let replicas = usize::from(asks_for_replica && self.layout.is_some());
        let holders = |vbucket| {
            let Some(layout) = &self.layout else {
                return json!([0]);
            };
            let id = usize::from(bucket.partition_of_vbucket(vbucket).0);
            let place = (layout.buckets.get(bucket.name())).and_then(|places| places.get(id));
            let place = place.copied().unwrap_or_default();
            let number = |node| layout.nodes.iter().position(|(id, _)| Some(*id) == node);
            let numbers =
                [place.owner, place.standby].map(|it| number(it).map_or(-1, |it| it as i64));
            numbers[..=replicas].into()
        };
        let servers = self
            .members
            .iter()
            .map(|member| member.address(member.kv_port));
        json!({
            "hashAlgorithm": "CRC",
            "numReplicas": replicas,
            "serverList": servers.collect::<Value>(),
            "vBucketMap": (0..settings.vbuckets()).map(holders).collect::<Value>(),
        })
    }

    fn own_member(&self) -> Option<&Member> {
        self.members.get(self.own.unwrap_or_default())
    }

    /// This node's, without a slash at its end.
    pub fn base_url(&self) -> String {
        self.own_member().map(Member::base_url).unwrap_or_default()
    }

    /// This node's binary, management, view and query ports, under Couchbase's names.
    pub fn services(&self) -> impl Iterator<Item = (&'static str, u16)> + use<> {
        self.own_member()
            .map(Member::services)
            .into_iter()
            .flatten()
    }

    fn with_external_address(&self, member: &Member, mut node: Value) -> Value {
        if let Some(external) = &self.setup.external {
            let ports = member.services().map(|(service, inside)| {
                (
                    service,
                    external.ports.get(service).copied().unwrap_or(inside),
                )
            });
            let address = json!({"hostname": external.hostname, "ports": Value::from_iter(ports)});
            node["alternateAddresses"] = json!({"external": address});
        }
        node
    }
}

impl Member {
    fn base_url(&self) -> String {
        let scheme = if self.has_tls { "https" } else { "http" };
        format!("{scheme}://{}", self.address(self.http_port))
    }

    fn services(&self) -> [(&'static str, u16); 4] {
        let (kv, http) = (self.kv_port, self.http_port);
        if self.has_tls {
            [
                ("kvSSL", kv),
                ("mgmtSSL", http),
                ("capiSSL", http),
                ("n1qlSSL", http),
            ]
        } else {
            [("kv", kv), ("mgmt", http), ("capi", http), ("n1ql", http)]
        }
    }

    fn address(&self, port: u16) -> String {
        format!("{}:{port}", bracketed(&self.host))
    }
}

fn bracketed(host: &str) -> String {
    if host.contains(':') {
        format!("[{host}]")
    } else {
        host.to_owned()
    }
}
