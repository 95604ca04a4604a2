//! The scopes and collections that an input needs, and making them in a bucket.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result};
use serde::Deserialize;
use taproom_client::Bucket;
use taproom_store::{CollectionName, MaxTtl};

/// Read from the `scopes` of a backup or of a Couchbase sample. Their uids mean nothing elsewhere.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Vec<ListedScope>")]
pub struct Manifest {
    pub scopes: BTreeSet<String>,
    pub collections: BTreeMap<CollectionName, MaxTtl>,
}

#[derive(Deserialize)]
struct ListedScope {
    name: String,
    #[serde(default)]
    collections: Vec<ListedCollection>,
}

#[derive(Deserialize)]
struct ListedCollection {
    name: String,
    #[serde(default, rename = "maxTTL", alias = "max_ttl")]
    max_ttl: MaxTtl,
}

impl TryFrom<Vec<ListedScope>> for Manifest {
    type Error = String;

    fn try_from(scopes: Vec<ListedScope>) -> Result<Self, String> {
        let mut manifest = Self::default();
        for ListedScope {
            name: scope,
            collections,
        } in scopes
        {
            CollectionName::new(&scope, "_default")
                .map_err(|error| format!("scope {scope:?}: {error}"))?;
            for ListedCollection { name, max_ttl } in collections {
                let full = CollectionName::new(&scope, &name)
                    .map_err(|error| format!("collection {name:?}: {error}"))?;
                if manifest.collections.insert(full, max_ttl).is_some() {
                    return Err(format!("collection {scope}.{name} is listed twice"));
                }
            }
            manifest.scopes.insert(scope);
        }
        Ok(manifest)
    }
}

impl Manifest {
    /// Just this collection.
    pub fn of(name: CollectionName, max_ttl: MaxTtl) -> Self {
        let mut manifest = Self::default();
        manifest.add(name, max_ttl);
        manifest
    }

    /// Adds a collection and its scope, unless it is there.
    pub fn add(&mut self, name: CollectionName, max_ttl: MaxTtl) {
        self.scopes.insert(name.parts().0.to_owned());
        self.collections.entry(name).or_insert(max_ttl);
    }

    pub fn extend(&mut self, other: Self) {
        self.scopes.extend(other.scopes);
        self.collections.extend(other.collections);
    }

    /// What `bucket` has.
    pub async fn fetch(bucket: &Bucket) -> Result<Self> {
        let mut manifest = Self::default();
        for scope in bucket.scopes().await? {
            for collection in scope.collections {
                let max_ttl = collection
                    .max_ttl_seconds
                    .try_into()
                    .map_err(anyhow::Error::msg)?;
                manifest.add(collection.name.parse()?, max_ttl);
            }
            manifest.scopes.insert(scope.name);
        }
        Ok(manifest)
    }

    /// Creates what `bucket` lacks, and gives that. The default collection cannot be created.
    pub async fn create_missing(&self, bucket: &Bucket) -> Result<Self> {
        let (present, mut created) = (Self::fetch(bucket).await?, Self::default());
        // A failure is checked against the bucket, since another load may have got there first.
        for scope in self.scopes.difference(&present.scopes) {
            match bucket.create_scope(scope).await {
                Ok(()) => drop(created.scopes.insert(scope.clone())),
                Err(_) if Self::fetch(bucket).await?.scopes.contains(scope) => {}
                Err(error) => return Err(error).context(format!("cannot create scope {scope}")),
            }
        }
        for (name, &max_ttl) in &self.collections {
            if name.is_default() || present.collections.contains_key(name) {
                continue;
            }
            match bucket
                .create_collection(name.as_str(), max_ttl.into())
                .await
            {
                Ok(()) => drop(created.collections.insert(name.clone(), max_ttl)),
                Err(_) if Self::fetch(bucket).await?.collections.contains_key(name) => {}
                Err(error) => {
                    return Err(error).context(format!("cannot create collection {name}"));
                }
            }
        }
        Ok(created)
    }

    /// Sets each listed collection's `maxTTL`, and drops what was `created` but is not listed.
    pub async fn restore(&self, bucket: &Bucket, created: &Self) -> Result<()> {
        for (name, present) in Self::fetch(bucket).await?.collections {
            match self.collections.get(&name) {
                Some(&max_ttl) if max_ttl != present => {
                    bucket
                        .edit_collection(name.as_str(), max_ttl.into())
                        .await?;
                }
                None if created.collections.contains_key(&name) => {
                    bucket.drop_collection(name.as_str()).await?;
                }
                _ => {}
            }
        }
        for scope in created.scopes.difference(&self.scopes) {
            bucket.drop_scope(scope).await?;
        }
        Ok(())
    }
}
