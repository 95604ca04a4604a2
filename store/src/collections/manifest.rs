//! The list of a bucket's scopes and collections. It is part of `settings.json`, a permanent format.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::error::ManifestError;
use super::name::{CollectionName, DEFAULT_NAME, check_new_name};
use crate::key::CollectionId;

/// Each change rewrites the whole list, and clients fetch it whole.
const MAX_SCOPES: usize = 2000;
const MAX_COLLECTIONS: usize = 2000;
/// Couchbase reserves the ids between the default one and this.
const FIRST_ID: u32 = 8;

/// A scope's number within its bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScopeId(pub u32);

/// The longest life of a collection's new documents. As a number, as in Couchbase, it is 0 if
/// inherited, -1 if unlimited, and otherwise the seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "i32", try_from = "i32")]
pub enum MaxTtl {
    /// The bucket's.
    #[default]
    Inherited,
    /// None, whatever the bucket's.
    Unlimited,
    /// This many seconds, whatever the bucket's.
    Seconds(u32),
}

impl From<MaxTtl> for i32 {
    fn from(max_ttl: MaxTtl) -> Self {
        match max_ttl {
            MaxTtl::Inherited => 0,
            MaxTtl::Unlimited => -1,
            MaxTtl::Seconds(seconds) => seconds as i32,
        }
    }
}

impl TryFrom<i32> for MaxTtl {
    type Error = &'static str;

    fn try_from(number: i32) -> Result<Self, Self::Error> {
        match number {
            0 => Ok(Self::Inherited),
            -1 => Ok(Self::Unlimited),
            1.. => Ok(Self::Seconds(number as u32)),
            _ => Err("maxTTL cannot be below -1"),
        }
    }
}

/// One collection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collection {
    /// What its records carry.
    pub id: CollectionId,
    /// Its scope and name.
    pub name: CollectionName,
    /// The longest life of its new documents.
    pub max_ttl: MaxTtl,
}

/// How many collections a bucket has had and lost. Both numbers only rise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Turnover {
    /// No collection has had this id yet.
    pub next_id: u64,
    /// How many lower ids no collection has.
    pub gone: u64,
}

/// A bucket's scopes and collections.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Manifest {
    uid: u64,
    next_scope_id: u32,
    next_collection_id: u32,
    scopes: BTreeMap<String, ScopeId>,
    collections: HashMap<CollectionId, Collection>,
    ids: BTreeMap<CollectionName, CollectionId>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    uid: u64,
    next_scope_id: u32,
    next_collection_id: u32,
    scopes: BTreeMap<String, ScopeId>,
    collections: Vec<Collection>,
}

impl From<Stored> for Manifest {
    fn from(stored: Stored) -> Self {
        let collections = stored.collections.iter();
        Self {
            uid: stored.uid,
            next_scope_id: stored.next_scope_id,
            next_collection_id: stored.next_collection_id,
            scopes: stored.scopes,
            ids: (collections.clone().map(|it| (it.name.clone(), it.id))).collect(),
            collections: collections.map(|it| (it.id, it.clone())).collect(),
        }
    }
}

impl From<Manifest> for Stored {
    fn from(manifest: Manifest) -> Self {
        Self {
            collections: manifest.collections().cloned().collect(),
            uid: manifest.uid,
            next_scope_id: manifest.next_scope_id,
            next_collection_id: manifest.next_collection_id,
            scopes: manifest.scopes,
        }
    }
}

impl Default for Manifest {
    fn default() -> Self {
        Self::from(Stored {
            uid: 0,
            next_scope_id: FIRST_ID,
            next_collection_id: FIRST_ID,
            scopes: [(DEFAULT_NAME.to_owned(), ScopeId(0))].into(),
            collections: vec![Collection {
                id: CollectionId::DEFAULT,
                name: CollectionName::default(),
                max_ttl: MaxTtl::Inherited,
            }],
        })
    }
}

impl Manifest {
    /// Rises with each change.
    pub fn uid(&self) -> u64 {
        self.uid
    }

    /// Each scope, by name.
    pub fn scopes(&self) -> impl Iterator<Item = (&str, ScopeId)> {
        self.scopes.iter().map(|(name, id)| (name.as_str(), *id))
    }

    /// The scope with this name.
    pub fn scope(&self, name: &str) -> Result<ScopeId, ManifestError> {
        (self.scopes.get(name).copied()).ok_or_else(|| ManifestError::NoScope(name.to_owned()))
    }

    /// Each collection, by scope and name.
    pub fn collections(&self) -> impl Iterator<Item = &Collection> {
        self.ids.values().map(|id| &self.collections[id])
    }

    /// The collection with this id, unless it has been dropped or never was.
    #[inline]
    pub fn collection(&self, id: CollectionId) -> Option<&Collection> {
        self.collections.get(&id)
    }

    #[inline]
    pub(crate) fn find(&self, name: &str) -> Option<CollectionId> {
        self.ids.get(name).copied()
    }

    /// The id of the collection that has this name now.
    pub fn id_of(&self, name: &CollectionName) -> Result<CollectionId, ManifestError> {
        if let Some(id) = self.find(name.as_str()) {
            return Ok(id);
        }
        let (scope, name) = name.parts();
        self.scope(scope)?;
        Err(ManifestError::NoCollection {
            scope: scope.to_owned(),
            name: name.to_owned(),
        })
    }

    /// Whether no collection has this id or ever will: it was dropped, or the id is a reserved one.
    pub fn has_dropped(&self, id: CollectionId) -> bool {
        id.0 < self.next_collection_id && self.collection(id).is_none()
    }

    pub(crate) fn turnover(&self) -> Turnover {
        let next_id = self.next_collection_id.into();
        Turnover {
            next_id,
            gone: next_id - self.collections.len() as u64,
        }
    }

    /// Adds an empty scope.
    pub fn create_scope(&mut self, name: &str) -> Result<(), ManifestError> {
        if self.scopes.contains_key(name) {
            return Err(ManifestError::ScopeExists(name.to_owned()));
        }
        check_new_name(name)?;
        let id = take_id(
            &mut self.next_scope_id,
            "scopes",
            self.scopes.len(),
            MAX_SCOPES,
        )?;
        self.scopes.insert(name.to_owned(), ScopeId(id));
        self.uid += 1;
        Ok(())
    }

    /// Drops a scope with its collections.
    pub fn drop_scope(&mut self, name: &str) -> Result<(), ManifestError> {
        if name == DEFAULT_NAME {
            return Err(ManifestError::DefaultScope);
        }
        self.scope(name)?;
        self.scopes.remove(name);
        self.ids.retain(|full, _| full.parts().0 != name);
        self.collections.retain(|_, it| it.name.parts().0 != name);
        self.uid += 1;
        Ok(())
    }

    /// Adds an empty collection to a scope.
    pub fn create_collection(
        &mut self,
        scope: &str,
        name: &str,
        max_ttl: MaxTtl,
    ) -> Result<(), ManifestError> {
        check_new_name(name)?;
        self.scope(scope)?;
        let full = CollectionName::new(scope, name)?;
        if self.ids.contains_key(&full) {
            return Err(ManifestError::CollectionExists {
                scope: scope.to_owned(),
                name: name.to_owned(),
            });
        }
        let (next, count) = (&mut self.next_collection_id, self.ids.len());
        let id = CollectionId(take_id(next, "collections", count, MAX_COLLECTIONS)?);
        self.ids.insert(full.clone(), id);
        let collection = Collection {
            id,
            name: full,
            max_ttl,
        };
        self.collections.insert(id, collection);
        self.uid += 1;
        Ok(())
    }

    /// Changes the longest life of a collection's later writes.
    pub fn set_max_ttl(
        &mut self,
        name: &CollectionName,
        max_ttl: MaxTtl,
    ) -> Result<(), ManifestError> {
        let id = self.id_of(name)?;
        (self.collections.entry(id)).and_modify(|collection| collection.max_ttl = max_ttl);
        self.uid += 1;
        Ok(())
    }

    /// Drops a collection with its documents. The default one cannot be made again.
    pub fn drop_collection(&mut self, name: &CollectionName) -> Result<(), ManifestError> {
        let id = self.id_of(name)?;
        self.ids.remove(name);
        self.collections.remove(&id);
        self.uid += 1;
        Ok(())
    }
}

fn take_id(
    next: &mut u32,
    what: &'static str,
    count: usize,
    limit: usize,
) -> Result<u32, ManifestError> {
    let following = next.checked_add(1).filter(|_| count < limit);
    let following = following.ok_or(ManifestError::TooMany { what, limit })?;
    Ok(std::mem::replace(next, following))
}
