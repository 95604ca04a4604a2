//! The definitions of a bucket's indexes, which are part of its settings.

use std::any::Any;
use std::iter::once;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use taproom_sqlpp::{
    ErrorKind, INDEX_VERSION, IndexChange, IndexDefinition, IndexSpec, IndexStatus, KeyspaceName,
    Result, quoted,
};
use taproom_store::{CollectionId, Meta, Settings, StoredIndex};
use taproom_views::{KeyFunction, KeyIndex};

/// Each write to a collection is put to each of its indexes, and each index has a file open.
const MAX_IN_COLLECTION: usize = 128;
const MAX_IN_BUCKET: usize = 1024;

struct Compiled {
    definition: IndexDefinition,
    identity: String,
}

impl KeyFunction for Compiled {
    fn identity(&self) -> String {
        self.identity.clone()
    }

    fn keys(&self, id: &str, meta: Meta, body: &[u8]) -> Result<Vec<Vec<u8>>, String> {
        self.definition
            .entries(id, meta, body)
            .map_err(|error| error.to_string())
    }
}

/// What the views need in order to keep an index.
pub fn compile_index(stored: &StoredIndex) -> Result<Arc<dyn KeyFunction>, String> {
    let definition =
        IndexDefinition::compile(&stored.name, &stored.keys, stored.condition.as_deref());
    Ok(Arc::new(Compiled {
        definition: definition.map_err(|error| error.to_string())?,
        identity: serde_json::json!([INDEX_VERSION, stored.keys, stored.condition]).to_string(),
    }))
}

fn compiled(index: &KeyIndex) -> &Compiled {
    let compiled = (index.function() as &dyn Any).downcast_ref();
    compiled.expect("every index comes from compile_index")
}

pub(super) fn definition_of(index: &KeyIndex) -> &IndexDefinition {
    &compiled(index).definition
}

/// Whether two partitions' indexes have one name and one definition.
pub(super) fn is_same(one: &KeyIndex, other: &KeyIndex) -> bool {
    std::ptr::eq(one, other)
        || one.name() == other.name() && compiled(one).identity == compiled(other).identity
}

/// An index that each of some partitions has built, and what they hold together.
#[derive(Serialize, Deserialize)]
pub(super) struct Built {
    name: String,
    entries: u64,
    unindexed: u64,
}

impl Built {
    /// From the same index in one partition or more.
    pub fn of(copies: &[&KeyIndex]) -> Self {
        let counts = copies.iter().filter_map(|it| it.counts());
        Self {
            name: copies[0].name().to_owned(),
            entries: counts.clone().map(|it| it.entries).sum(),
            unindexed: counts.map(|it| it.failed_docs).sum(),
        }
    }

    /// Those that two sets of partitions have both built.
    pub fn in_both(some: &[Self], others: Vec<Self>) -> Vec<Self> {
        let add = |other: Self| {
            let one = some.iter().find(|it| it.name == other.name)?;
            Some(Self {
                entries: one.entries + other.entries,
                unindexed: one.unindexed + other.unindexed,
                ..other
            })
        };
        others.into_iter().filter_map(add).collect()
    }
}

/// `built` is of the index's collection.
pub(super) fn status_of(stored: &StoredIndex, built: &[Built]) -> IndexStatus {
    let built = built.iter().find(|it| it.name == stored.name);
    IndexStatus {
        is_online: built.is_some() || stored.keys.is_empty(),
        entries: built.map_or(0, |it| it.entries),
        unindexed: built.map_or(0, |it| it.unindexed),
        spec: IndexSpec {
            name: stored.name.clone(),
            keys: stored.keys.clone(),
            condition: stored.condition.clone(),
            is_deferred: stored.is_deferred,
        },
    }
}

/// A `CREATE INDEX` on `keys`, under a name that is free. `None` if the collection is gone.
pub(super) fn suggestion(
    settings: &Settings,
    collection: CollectionId,
    keys: &str,
) -> Option<String> {
    let keyspace = KeyspaceName {
        bucket: settings.name.as_str().into(),
        collection: settings.manifest.collection(collection)?.name.clone(),
    };
    let is_free = |name: &String| {
        !(settings.indexes.iter()).any(|it| it.collection == collection && it.name == *name)
    };
    let plain = name_after(keys);
    let numbered = (2..=MAX_IN_COLLECTION).map(|number| format!("{plain}_{number}"));
    let name = once(plain.clone()).chain(numbered).find(is_free)?;
    let name = quoted(&name);
    Some(format!("CREATE INDEX {name} ON {keyspace}({keys})"))
}

fn name_after(keys: &str) -> String {
    const SYNTAX: [&str; 7] = ["DISTINCT", "ARRAY", "v", "FOR", "IN", "END", "INCLUDE"];
    let words = (keys.split(|c: char| !c.is_alphanumeric()))
        .filter(|word| !word.is_empty() && !SYNTAX.contains(word));
    let name = words.fold("by".to_owned(), |name, word| name + "_" + word);
    format!("{:.60}", name.to_lowercase())
}

/// After an error the settings are as they were.
pub(super) fn apply(
    settings: &mut Settings,
    collection: CollectionId,
    change: IndexChange,
) -> Result<()> {
    settings.check_collection(collection)?;
    let mut indexes: Vec<_> = settings.live_indexes().cloned().collect();
    let find = |indexes: &[StoredIndex], name: &str| {
        let place = indexes
            .iter()
            .position(|it| it.collection == collection && it.name == name);
        place.ok_or_else(|| {
            ErrorKind::NoIndex.because(format!("Index Not Found - index {name:.300} not found."))
        })
    };
    match change {
        IndexChange::Create(IndexSpec {
            name,
            keys,
            condition,
            is_deferred,
        }) => {
            if find(&indexes, &name).is_ok() {
                return Err(
                    ErrorKind::IndexExists.because(format!("The index {name} already exists."))
                );
            }
            let siblings = indexes
                .iter()
                .filter(|it| it.collection == collection)
                .count();
            if siblings >= MAX_IN_COLLECTION || indexes.len() >= MAX_IN_BUCKET {
                return Err(ErrorKind::Plan.because(format!(
                    "a collection may have {MAX_IN_COLLECTION} indexes, and a bucket {MAX_IN_BUCKET}; drop one first"
                )));
            }
            indexes.push(StoredIndex {
                collection,
                name,
                keys,
                condition,
                is_deferred,
            });
        }
        IndexChange::Build(names) => {
            for name in names {
                let place = find(&indexes, &name)?;
                indexes[place].is_deferred = false;
            }
        }
        IndexChange::Drop(name) => drop(indexes.remove(find(&indexes, &name)?)),
    }
    settings.indexes = indexes;
    Ok(())
}
