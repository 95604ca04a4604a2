//! The catalog and the leases, as one renewal found them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use taproom_store::sharing::{NodeId, Place, unpack};
use taproom_store::{Error, PartitionId, Result, Settings};
use tokio_postgres::Row;

use super::rows::Name;
use super::schema::{check_format, unreadable};
use crate::map::{Map, Member, NodeState, Nodes};

/// A node that has not renewed for this long is handed nothing.
const LATE_MS: i64 = 2000;

/// Something that the server keeps in the catalog, such as its users.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The catalog's revision when it was saved.
    pub revision: u64,
    /// What was saved.
    pub body: Bytes,
}

#[derive(Clone)]
pub struct SavedSettings {
    pub revision: u64,
    pub settings: Arc<Settings>,
}

/// The lease of a node that is late.
#[derive(Clone, Copy)]
pub struct LateLease {
    pub node: NodeId,
    pub length: Duration,
    /// `None` once it has run out.
    pub left: Option<Duration>,
}

#[derive(Clone)]
pub struct Snapshot {
    pub this_node: NodeId,
    /// The id of the database that it was read from.
    home: Arc<str>,
    pub revision: u64,
    pub map: Arc<Map>,
    pub map_revision: u64,
    /// By UUID. It has every bucket of the map, and perhaps its drafts.
    pub settings: Arc<BTreeMap<String, SavedSettings>>,
    pub entries: Arc<BTreeMap<String, Entry>>,
    pub nodes: Nodes,
    pub late: Vec<LateLease>,
    /// The highest id that this or an earlier snapshot had.
    newest_node: NodeId,
}

/// One row of a renewal's reply.
struct Line<'a> {
    kind: &'a str,
    /// For the database, its id.
    name: Option<&'a str>,
    /// For a node, its report's number.
    revision: u64,
    body: Option<&'a [u8]>,
    /// For the database, its format.
    id: i64,
    seen: u64,
    lease_ms: i64,
    left_ms: i64,
}

impl<'a> Line<'a> {
    fn read(row: &'a Row) -> Result<Self, tokio_postgres::Error> {
        Ok(Self {
            kind: row.try_get(0)?,
            name: row.try_get(1)?,
            revision: row.try_get::<_, i64>(2)? as u64,
            body: row.try_get(3)?,
            id: row.try_get(4)?,
            seen: row.try_get::<_, i64>(5)? as u64,
            lease_ms: row.try_get(6)?,
            left_ms: row.try_get(7)?,
        })
    }
}

/// Reading it.
impl Snapshot {
    /// What a node knows before its first renewal.
    pub fn empty(home: &str) -> Self {
        Self {
            this_node: NodeId(0),
            home: home.into(),
            newest_node: NodeId(0),
            revision: 0,
            map: Arc::default(),
            map_revision: 0,
            settings: Arc::default(),
            entries: Arc::default(),
            nodes: Nodes::default(),
            late: Vec::new(),
        }
    }

    /// The next snapshot, from a renewal's reply. No retry mends an error.
    pub fn after(&self, this_node: NodeId, reply: &[Row]) -> Result<Self> {
        let lines = reply.iter().map(Line::read).collect::<Result<Vec<_>, _>>();
        let lines = lines.map_err(unreadable)?;
        let of_kind = |kind| lines.iter().filter(move |line| line.kind == kind);
        let database =
            (of_kind("database").next()).ok_or_else(|| unreadable("a row is missing"))?;
        check_format(database.id as i32)?;
        if database.name != Some(&self.home) {
            let reason = "the database now holds another cluster";
            return Err(Error::Storage(reason.to_owned()));
        }
        if database.revision < self.revision {
            return Err(Error::Storage(format!(
                "the catalog has gone back from revision {} to {}, so the database has lost writes",
                self.revision, database.revision
            )));
        }
        let mut next = Self {
            this_node,
            revision: database.revision,
            nodes: Nodes::default(),
            late: Vec::new(),
            ..self.clone()
        };
        for line in of_kind("catalog") {
            next.take_row(line).map_err(unreadable)?;
        }
        for line in of_kind("node") {
            next.take_node(line, &self.nodes)?;
        }
        if next.revision != self.revision {
            Arc::make_mut(&mut next.settings).retain(|uuid, _| next.map.knows(uuid));
            if !(next.map.buckets.keys()).all(|uuid| next.settings.contains_key(uuid)) {
                return Err(unreadable("a bucket's settings are missing"));
            }
        }
        Ok(next)
    }

    fn take_row(&mut self, line: &Line<'_>) -> serde_json::Result<()> {
        let (revision, body) = (line.revision, line.body.unwrap_or_default());
        match line.name.and_then(Name::parse) {
            Some(Name::Map) => {
                (self.map, self.map_revision) = (serde_json::from_slice(body)?, revision);
            }
            Some(Name::Bucket(uuid)) => {
                let settings = serde_json::from_slice(body)?;
                let saved = SavedSettings { revision, settings };
                Arc::make_mut(&mut self.settings).insert(uuid.to_owned(), saved);
            }
            Some(Name::Entry(name)) => {
                let body = Bytes::copy_from_slice(body);
                Arc::make_mut(&mut self.entries).insert(name.to_owned(), Entry { revision, body });
            }
            None => {}
        }
        Ok(())
    }

    fn take_node(&mut self, line: &Line<'_>, known: &Nodes) -> Result<()> {
        let node = NodeId(line.id as u64);
        let report = match line.body {
            Some(body) => unpack(body)?,
            None => (known.0.get(&node).map(|it| it.report.clone())).unwrap_or_default(),
        };
        let is_late = line.lease_ms.saturating_sub(line.left_ms) > LATE_MS;
        if is_late {
            self.late.push(LateLease {
                node,
                length: Duration::from_millis(line.lease_ms as u64),
                left: line.left_ms.try_into().ok().map(Duration::from_millis),
            });
        }
        let state = NodeState {
            seen: line.seen,
            is_late,
            report_number: line.revision,
            report,
        };
        self.nodes.0.insert(node, state);
        self.newest_node = self.newest_node.max(node);
        Ok(())
    }
}

/// What it says.
impl Snapshot {
    /// Each bucket's UUID and settings.
    pub fn buckets(&self) -> impl Iterator<Item = (&str, &SavedSettings)> {
        (self.settings.iter())
            .filter(|(uuid, _)| self.map.buckets.contains_key(*uuid))
            .map(|(uuid, saved)| (uuid.as_str(), saved))
    }

    pub fn uuid_of(&self, name: &str) -> Option<&str> {
        let found = self.buckets().find(|(_, it)| it.settings.name == name);
        found.map(|(uuid, _)| uuid)
    }

    /// The members that have not been evicted.
    pub fn members(&self) -> impl Iterator<Item = (NodeId, &Member)> {
        let all = self.map.members.iter().map(|(&id, member)| (id, member));
        all.filter(|&(id, _)| self.nodes.is_live(id))
    }

    /// The same, without earlier runs of a node that has started again.
    pub fn current_members(&self) -> impl Iterator<Item = (NodeId, &Member)> {
        (self.map.current()).filter(|&(id, _)| self.nodes.is_live(id))
    }

    /// False for a node that has only just registered, and is not known yet.
    pub fn has_lost(&self, node: NodeId) -> bool {
        node <= self.newest_node && !self.nodes.is_live(node)
    }

    pub fn place(&self, bucket: &str, id: PartitionId) -> Place {
        let is_live = |node: &NodeId| self.nodes.is_live(*node);
        (self.map.slot(bucket, id)).map_or_else(Place::default, |slot| Place {
            owner: slot.owner.filter(is_live),
            standby: slot.standby.filter(is_live),
        })
    }

    pub fn is_served(&self, bucket: &str, id: PartitionId) -> bool {
        (self.map.slot(bucket, id)).is_some_and(|slot| self.nodes.serves(slot, bucket, id))
    }
}
