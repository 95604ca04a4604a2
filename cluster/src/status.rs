//! What operators are told. `GET /_cluster` has these names.

use serde::Serialize;
use taproom_store::PartitionId;
use taproom_store::sharing::NodeId;
use taproom_store::tasks::Problem;

use crate::catalog::Snapshot;
use crate::map::Slot;
use crate::node::session::Session;

/// The cluster, as this node last read it.
#[derive(Debug, Serialize)]
pub struct Status {
    /// It changes if the node is evicted.
    pub this_node: NodeId,
    /// Without a lease, the other fields may be out of date.
    pub has_lease: bool,
    /// The catalog's revision.
    pub revision: u64,
    /// Those that this node was given.
    pub databases: Vec<DatabaseStatus>,
    /// Those that have not been evicted.
    pub nodes: Vec<NodeStatus>,
    /// In name order.
    pub buckets: Vec<BucketStatus>,
    /// How far the partitions are from where they should be.
    pub rebalance: Rebalance,
    /// This node's problems with the cluster.
    pub problems: Vec<Problem>,
}

/// One database.
#[derive(Debug, Serialize)]
pub struct DatabaseStatus {
    /// 0 has the catalog.
    pub number: usize,
    /// Its hosts and name, without credentials.
    pub address: String,
    /// Whether it answered this node's last check.
    pub is_reachable: bool,
}

/// One run of a node.
#[derive(Debug, Serialize)]
pub struct NodeStatus {
    /// No other run has had it.
    pub id: NodeId,
    /// Its name or IP address.
    pub host: String,
    /// The port of its REST API.
    pub http_port: u16,
    /// The port of its memcached protocol.
    pub kv_port: u16,
    /// The port for other nodes.
    pub peer_port: u16,
    /// Its release.
    pub version: String,
    /// Whether it is handing its partitions over.
    pub is_leaving: bool,
    /// How many partitions it owns.
    pub owned: usize,
    /// How many it is the standby of.
    pub standing_by: usize,
}

/// One bucket.
#[derive(Debug, Serialize)]
pub struct BucketStatus {
    /// Its name.
    pub name: String,
    /// In order.
    pub partitions: Vec<PartitionStatus>,
}

/// One partition.
#[derive(Debug, Serialize)]
pub struct PartitionStatus {
    /// Its number in the bucket.
    pub id: PartitionId,
    /// The node that is to serve it.
    pub owner: Option<NodeId>,
    /// The node that would take it over.
    pub standby: Option<NodeId>,
    /// A node that is copying it, to become one of the two.
    pub joining: Option<NodeId>,
    /// It rises with each handover, takeover or move.
    pub epoch: u64,
    /// The number of the database that has its log.
    pub database: usize,
    /// Whether its owner has lately said that it serves.
    pub is_served: bool,
    /// The sequence number that its owner last reported.
    pub position: u64,
    /// How many sequence numbers its standby was behind that.
    pub lag: u64,
}

/// How far the partitions are from where they should be.
#[derive(Debug, Serialize)]
pub struct Rebalance {
    /// No moves are left.
    pub is_balanced: bool,
    /// How many partitions are not yet served where they should be, with the standby that they
    /// should have.
    pub moves_left: usize,
}

impl Status {
    pub(crate) fn new(session: &Session) -> Self {
        let snapshot = &*session.snapshot();
        let databases = session.databases.all().iter().enumerate();
        let databases = databases.map(|(number, listed)| DatabaseStatus {
            number,
            address: listed.database.label(),
            is_reachable: listed.is_reachable(),
        });
        let mut buckets = Vec::new();
        for (uuid, saved) in snapshot.buckets() {
            let partitions = slots(snapshot, uuid)
                .map(|(id, slot)| partition(snapshot, uuid, id, slot))
                .collect();
            let name = saved.settings.name.clone();
            buckets.push(BucketStatus { name, partitions });
        }
        buckets.sort_by(|one, other| one.name.cmp(&other.name));
        Self {
            this_node: snapshot.this_node,
            has_lease: session.lease.holds(),
            revision: snapshot.revision,
            databases: databases.collect(),
            nodes: nodes(snapshot),
            buckets,
            rebalance: Rebalance::new(snapshot),
            problems: session.health.problems(),
        }
    }
}

impl Rebalance {
    pub(crate) fn new(snapshot: &Snapshot) -> Self {
        let moves_left = snapshot.buckets().map(|(uuid, _)| {
            slots(snapshot, uuid)
                .filter(|(id, slot)| !(snapshot.is_served(uuid, *id) && slot.is_at_goal()))
                .count()
        });
        let moves_left: usize = moves_left.sum();
        Self {
            is_balanced: moves_left == 0,
            moves_left,
        }
    }
}

fn slots<'a>(
    snapshot: &'a Snapshot,
    bucket: &str,
) -> impl Iterator<Item = (PartitionId, &'a Slot)> {
    (0..).map(PartitionId).zip(&snapshot.map.buckets[bucket])
}

fn nodes(snapshot: &Snapshot) -> Vec<NodeStatus> {
    let slots = || snapshot.map.slots();
    let nodes = snapshot.members().map(|(id, member)| NodeStatus {
        id,
        host: member.address.host.clone(),
        http_port: member.address.http_port,
        kv_port: member.address.kv_port,
        peer_port: member.address.peer_port,
        version: member.address.version.clone(),
        is_leaving: member.is_leaving,
        owned: slots().filter(|it| it.owner == Some(id)).count(),
        standing_by: slots().filter(|it| it.standby == Some(id)).count(),
    });
    nodes.collect()
}

fn partition(snapshot: &Snapshot, bucket: &str, id: PartitionId, slot: &Slot) -> PartitionStatus {
    let position_of = |node| (snapshot.nodes.copy(node, bucket, id)).map_or(0, |it| it.position.0);
    let (place, position) = (
        snapshot.place(bucket, id),
        slot.owner.map_or(0, position_of),
    );
    PartitionStatus {
        id,
        owner: place.owner,
        standby: place.standby,
        joining: slot.joining,
        epoch: slot.epoch,
        database: slot.database,
        is_served: snapshot.is_served(bucket, id),
        position,
        lag: (place.standby).map_or(0, |it| position.saturating_sub(position_of(it))),
    }
}
