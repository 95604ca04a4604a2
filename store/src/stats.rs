//! What a bucket reports about itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::CollectionName;

/// A bucket's sizes, and its counts since it was opened.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stats {
    /// Documents, expired ones included until they are swept.
    pub items: u64,
    /// Documents in RAM.
    pub resident_items: u64,
    /// The quota.
    pub ram_quota_bytes: u64,
    /// Resident documents, pending index updates, index nodes and cached results.
    pub ram_used_bytes: u64,
    /// Reads answered with a document from RAM.
    pub ram_hits: u64,
    /// Documents read from the disk for clients.
    pub disk_reads: u64,
    /// Documents that have left RAM to make room.
    pub ejections: u64,
    /// The size of the bucket's folder.
    pub disk_bytes: u64,
    /// An estimate of the RAM spent on finding each key's record, which is outside the quota.
    pub index_ram_bytes: u64,
    /// Clients' reads.
    pub reads: u64,
    /// Clients' writes.
    pub writes: u64,
    /// Reads that found no document.
    pub misses: u64,
    /// The size of the live records in the log.
    pub data_bytes: u64,
    /// The part of `ram_used_bytes` that views hold.
    pub view_ram_bytes: u64,
    /// Updates that the key index has yet to take from the log.
    pub pending_index_updates: u64,
    /// Steps of log compaction.
    pub compactions: u64,
    /// Documents removed by the expiry sweep.
    pub expirations: u64,
    /// Whether the hot types and collections alone need more than the quota, which wins.
    pub hot_types_exceed_quota: bool,
    /// Whether hot types and collections are being loaded into RAM.
    pub warming_up: bool,
    /// Why documents are being refused, if they are.
    pub write_error: Option<String>,
    /// The commonest types, and all hot ones.
    pub types: BTreeMap<String, GroupStats>,
    /// Every collection.
    pub collections: BTreeMap<CollectionName, GroupStats>,
    /// Records of dropped collections that have yet to be deleted. They are not among the `items`.
    pub dropped_items: u64,
}

impl Stats {
    /// Adds those of another partition, or of another node.
    pub fn absorb(&mut self, other: Self) {
        self.items += other.items;
        self.resident_items += other.resident_items;
        self.ram_quota_bytes += other.ram_quota_bytes;
        self.ram_used_bytes += other.ram_used_bytes;
        self.ram_hits += other.ram_hits;
        self.disk_reads += other.disk_reads;
        self.ejections += other.ejections;
        self.disk_bytes += other.disk_bytes;
        self.index_ram_bytes += other.index_ram_bytes;
        self.reads += other.reads;
        self.writes += other.writes;
        self.misses += other.misses;
        self.data_bytes += other.data_bytes;
        self.view_ram_bytes += other.view_ram_bytes;
        self.pending_index_updates += other.pending_index_updates;
        self.compactions += other.compactions;
        self.expirations += other.expirations;
        self.hot_types_exceed_quota |= other.hot_types_exceed_quota;
        self.warming_up |= other.warming_up;
        self.write_error = self.write_error.take().or(other.write_error);
        self.dropped_items += other.dropped_items;
        for (name, group) in other.types {
            self.types.entry(name).or_default().absorb(group);
        }
        for (name, group) in other.collections {
            self.collections.entry(name).or_default().absorb(group);
        }
    }

    /// Leaves out the documents, which a standby's owner counts.
    pub(crate) fn of_standby(self) -> Self {
        Self {
            items: 0,
            data_bytes: 0,
            dropped_items: 0,
            hot_types_exceed_quota: false,
            warming_up: false,
            types: BTreeMap::new(),
            collections: BTreeMap::new(),
            ..self
        }
    }
}

impl GroupStats {
    fn absorb(&mut self, other: Self) {
        self.items += other.items;
        self.resident_items += other.resident_items;
        self.hot |= other.hot;
    }
}

/// The documents of one type, or of one collection.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct GroupStats {
    /// How many there are.
    pub items: u64,
    /// How many are in RAM.
    pub resident_items: u64,
    /// Whether the type or the collection is hot.
    pub hot: bool,
}

/// One shard's part of the load.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ShardLoad {
    /// Clients' reads since the bucket was opened.
    pub reads: u64,
    /// Clients' writes since the bucket was opened.
    pub writes: u64,
    /// Its documents in RAM.
    pub resident_items: u64,
}
