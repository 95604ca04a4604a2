//! Which documents, resident or not, have which type and which collection.
//!
//! Each type and each collection keeps the sequence numbers of its documents, at two bytes or less
//! apiece. So the key index need not know types, a change of type field does not rewrite it, and
//! warm-up knows which records to load.

use foldhash::{HashMap, HashSet};
use roaring::{MultiOps, RoaringTreemap};
use serde::{Deserialize, Serialize};

use super::entry::ram_cost;
use crate::encoding::seqno_set;
use crate::engine::Recount;
use crate::settings::MAX_TYPE_BYTES;
use crate::{CollectionId, KeyRef, Seqno, Settings, Version, json};

/// Beyond this many types, the documents of new ones count as untyped unless they are hot.
const MAX_TYPES: usize = 1024;

pub(super) type TypeId = u16;
pub(super) const UNTYPED: TypeId = 0;
/// Those that have attributes, and so can be read.
pub(super) const TOMBSTONES: TypeId = 1;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Type {
    pub name: String,
    pub is_hot: bool,
    #[serde(with = "seqno_set")]
    seqnos: RoaringTreemap,
}

/// The records of one type in one collection.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub items: u64,
    /// What they would cost if all were resident.
    cost_bytes: usize,
    #[serde(skip)]
    pub resident_items: u64,
}

/// The records of a collection that has any.
#[derive(Default, Serialize, Deserialize)]
struct Members {
    #[serde(with = "seqno_set")]
    seqnos: RoaringTreemap,
    by_type: HashMap<TypeId, Tally>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Census {
    type_field: String,
    pub(super) types: Vec<Type>,
    ids: HashMap<String, TypeId>,
    unused_ids: Vec<TypeId>,
    /// Some type has been counted as untyped for lack of room.
    pub has_overflowed: bool,
    collections: HashMap<CollectionId, Members>,
    pub(super) hot_collections: HashSet<CollectionId>,
    pub(super) records: u64,
    pub(super) hot_cost_bytes: usize,
}

impl Census {
    pub fn new(settings: &Settings) -> Self {
        let mut census = Self {
            type_field: settings.type_field.clone(),
            types: vec![Type::default(), Type::default()],
            ids: HashMap::default(),
            unused_ids: Vec::new(),
            has_overflowed: false,
            collections: HashMap::default(),
            hot_collections: HashSet::default(),
            records: 0,
            hot_cost_bytes: 0,
        };
        census.choose_hot(settings);
        census
    }

    /// Whether these settings can be applied without reading every document again.
    pub fn suits(&self, settings: &Settings) -> bool {
        self.type_field == settings.type_field
            && (!self.has_overflowed
                || settings
                    .hot_types
                    .iter()
                    .all(|name| self.ids.contains_key(name)))
    }

    /// Takes the hot types and collections from these settings.
    pub(super) fn choose_hot(&mut self, settings: &Settings) {
        self.types.iter_mut().for_each(|kind| kind.is_hot = false);
        for name in &settings.hot_types {
            let id = self
                .ids
                .get(name)
                .copied()
                .unwrap_or_else(|| self.register(name));
            self.types[usize::from(id)].is_hot = true;
        }
        self.hot_collections = settings.hot_collection_ids().collect();
        self.hot_cost_bytes = self.hot_tallies().map(|(.., it)| it.cost_bytes).sum();
        let ids: Vec<_> = self.ids.values().copied().collect();
        for id in ids {
            self.retire_if_unused(id);
        }
    }

    pub(super) fn is_hot(&self, collection: CollectionId, id: TypeId) -> bool {
        self.types[usize::from(id)].is_hot
            || (id != TOMBSTONES && self.hot_collections.contains(&collection))
    }

    pub(super) fn tallies(&self) -> impl Iterator<Item = (CollectionId, TypeId, Tally)> {
        self.collections.iter().flat_map(|(collection, members)| {
            (members.by_type.iter()).map(|(id, tally)| (*collection, *id, *tally))
        })
    }

    pub(super) fn hot_tallies(&self) -> impl Iterator<Item = (CollectionId, TypeId, Tally)> {
        (self.tallies()).filter(|(collection, id, _)| self.is_hot(*collection, *id))
    }

    pub(super) fn tally_mut(&mut self, collection: CollectionId, id: TypeId) -> &mut Tally {
        let members = self.collections.entry(collection).or_default();
        members.by_type.entry(id).or_default()
    }

    /// The collections that have records.
    pub fn collections(&self) -> impl Iterator<Item = CollectionId> {
        self.collections.keys().copied()
    }

    /// The records of every other collection.
    pub fn outside(&self, collection: CollectionId) -> RoaringTreemap {
        let others = (self.collections.iter()).filter(|(id, _)| **id != collection);
        others.map(|(_, members)| &members.seqnos).union()
    }

    /// How many of a collection's documents were written after `position`.
    pub fn documents_after(&self, collection: CollectionId, position: Seqno) -> u64 {
        self.collections.get(&collection).map_or(0, |members| {
            let after = position.next().0..;
            let tombstones = &members.seqnos & &self.types[usize::from(TOMBSTONES)].seqnos;
            members.seqnos.range_cardinality(after.clone()) - tombstones.range_cardinality(after)
        })
    }

    /// The hot documents of each type and collection that has more to load than those that are
    /// `unreadable`.
    pub fn hot_and_absent(&self, unreadable: &RoaringTreemap) -> RoaringTreemap {
        let partly_absent = (self.hot_tallies()).filter(|(.., it)| it.resident_items < it.items);
        let wanted = partly_absent.filter_map(|(collection, id, tally)| {
            let of_type = &self.types[usize::from(id)].seqnos;
            let seqnos = &self.collections[&collection].seqnos & of_type;
            let lost = seqnos.intersection_len(unreadable);
            (tally.resident_items + lost < tally.items).then_some(seqnos)
        });
        wanted.union()
    }

    fn register(&mut self, name: &str) -> TypeId {
        let id = self.unused_ids.pop().unwrap_or_else(|| {
            self.types.push(Type::default());
            (self.types.len() - 1) as TypeId
        });
        name.clone_into(&mut self.types[usize::from(id)].name);
        self.ids.insert(name.to_owned(), id);
        id
    }

    fn retire_if_unused(&mut self, id: TypeId) {
        let kind = &mut self.types[usize::from(id)];
        if id > TOMBSTONES && !kind.is_hot && kind.seqnos.is_empty() {
            self.ids.remove(&std::mem::take(&mut kind.name));
            self.unused_ids.push(id);
        }
    }

    fn id_for(&mut self, type_value: Option<&[u8]>) -> TypeId {
        let name = type_value.and_then(json::string);
        let Some(name) = name.filter(|name| (1..=MAX_TYPE_BYTES).contains(&name.len())) else {
            return UNTYPED;
        };
        if let Some(&id) = self.ids.get(&*name) {
            return id;
        }
        // A type admitted after an overflow might already have documents among the untyped.
        self.has_overflowed |= self.ids.len() >= MAX_TYPES;
        if self.has_overflowed {
            UNTYPED
        } else {
            self.register(&name)
        }
    }

    /// Counts a record, given the JSON value of its type field.
    pub(crate) fn add(
        &mut self,
        key: KeyRef<'_>,
        version: &Version,
        type_value: Option<&[u8]>,
    ) -> TypeId {
        let id = if version.meta.is_tombstone() {
            TOMBSTONES
        } else {
            self.id_for(type_value)
        };
        let (seqno, cost) = (version.meta.seqno.0, ram_cost(key, version));
        self.types[usize::from(id)].seqnos.insert(seqno);
        let members = self.collections.entry(key.collection).or_default();
        members.seqnos.insert(seqno);
        let tally = members.by_type.entry(id).or_default();
        tally.items += 1;
        tally.cost_bytes += cost;
        if self.is_hot(key.collection, id) {
            self.hot_cost_bytes += cost;
        }
        self.records += 1;
        id
    }

    pub(super) fn remove(&mut self, key: KeyRef<'_>, version: &Version, known_id: Option<TypeId>) {
        let seqno = version.meta.seqno;
        let Some(id) = known_id.or_else(|| self.type_of(seqno)) else {
            return;
        };
        let cost = ram_cost(key, version);
        self.types[usize::from(id)].seqnos.remove(seqno.0);
        let members = self.collections.entry(key.collection).or_default();
        members.seqnos.remove(seqno.0);
        let tally = members.by_type.entry(id).or_default();
        tally.items -= 1;
        tally.cost_bytes -= cost;
        if tally.items == 0 {
            members.by_type.remove(&id);
        }
        if members.by_type.is_empty() {
            self.collections.remove(&key.collection);
        }
        if self.is_hot(key.collection, id) {
            self.hot_cost_bytes -= cost;
        }
        self.records -= 1;
        self.retire_if_unused(id);
    }

    /// `None` if this is not a key's current record.
    pub fn type_of(&self, seqno: Seqno) -> Option<TypeId> {
        self.types
            .iter()
            .position(|kind| kind.seqnos.contains(seqno.0))
            .map(|id| id as TypeId)
    }
}

impl Recount for Census {
    fn type_field(&self) -> &str {
        &self.type_field
    }

    fn add(&mut self, key: KeyRef<'_>, version: &Version, type_value: Option<&[u8]>) {
        Self::add(self, key, version, type_value);
    }

    fn remove(&mut self, key: KeyRef<'_>, version: &Version) {
        Self::remove(self, key, version, None);
    }
}
