//! The first line of a backup.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde::Deserialize;
use serde_json::{Map, Value};
use taproom_client::{Client, Error, Method, escape};
use taproom_store::{CollectionName, MaxTtl, json};

use super::indexes::Index;
use super::manifest::Manifest;
use super::members::collection_of;
use super::report::quoted;

/// The member that marks a header, and holds the format's version.
pub const MARKER: &str = "taproom_export";
/// The version of a whole server's backup, which `taproom export --all` puts together. The lower
/// versions are one bucket's, and the server writes those.
pub const SERVER_VERSION: u8 = 4;

pub const NEEDS_CHAIN: &str = "it is an incremental backup; give the full backup first and then \
                               every incremental one, as in `taproom load FULL INC1 INC2`";

/// What a backup holds, by its version.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Full,
    Incremental,
    Server,
}

impl Kind {
    pub fn of(line: &[u8]) -> Result<Self> {
        let version = json::member(line, MARKER).context("`taproom export` did not write it")?;
        let version = String::from_utf8_lossy(version);
        match version.parse() {
            // Version 2 has collections.
            Ok(1 | 2) => Ok(Self::Full),
            Ok(3) => Ok(Self::Incremental),
            Ok(SERVER_VERSION) => Ok(Self::Server),
            _ => bail!(
                "it is of version {}, and so was written by a newer Taproom",
                quoted(&version)
            ),
        }
    }
}

/// Names what a backup is taken from.
pub fn describe_source(bucket: &str, collection: Option<&CollectionName>) -> String {
    match collection {
        Some(name) => format!("collection {name} in {bucket}"),
        None => bucket.to_owned(),
    }
}

/// Everything about a bucket but its documents.
#[derive(Clone, Deserialize)]
pub struct Header {
    pub bucket: String,
    /// Where the backup ends. Old backups do not say.
    pub cursor: Option<String>,
    /// The `cursor` of the backup that this one adds to.
    pub since: Option<String>,
    pub settings: Map<String, Value>,
    /// Set in the backup of a single collection.
    pub collection: Option<CollectionName>,
    #[serde(rename = "scopes", default = "only_the_default")]
    pub manifest: Manifest,
    guardrails: Value,
    blocked: Vec<ListedKey>,
    allowed: Vec<ListedKey>,
    /// The exact text of each.
    pub design_docs: BTreeMap<String, String>,
    /// The paths, within the bucket, of what only earlier backups of a chain have.
    #[serde(skip)]
    removed: BTreeSet<String>,
    #[serde(default)]
    indexes: Vec<Index>,
}

fn only_the_default() -> Manifest {
    Manifest::of(CollectionName::default(), MaxTtl::Inherited)
}

/// An entry of the block list or the allow list.
#[derive(Clone, Deserialize)]
struct ListedKey {
    key: Option<String>,
    key_base64: Option<String>,
    #[serde(default)]
    collection: CollectionName,
    expires: Option<u64>,
}

impl ListedKey {
    /// The end of the path that names it in a list.
    fn path(&self) -> Result<String> {
        let key = match &self.key_base64 {
            Some(key) => BASE64_STANDARD.decode(key)?,
            None => self.key.clone().context("a listed key is missing")?.into(),
        };
        let key = percent_encode(&key, NON_ALPHANUMERIC);
        Ok(format!(
            "{key}?collection={}",
            escape(self.collection.as_str())
        ))
    }
}

impl Header {
    /// Of the backup of a single collection, keeps only what concerns that collection.
    pub fn parse(text: &[u8]) -> Result<Self> {
        let mut header: Self = serde_json::from_slice(text)?;
        if let Some(only) = &header.collection {
            let max_ttl = header.manifest.collections.get(only);
            let max_ttl = max_ttl.with_context(|| format!("it does not list collection {only}"))?;
            header.manifest = Manifest::of(only.clone(), *max_ttl);
            header.blocked.retain(|key| key.collection == *only);
            header.allowed.retain(|key| key.collection == *only);
            header.indexes.retain(|index| index.collection == *only);
            header.design_docs.retain(|_, body| read_by(body) == *only);
        }
        Ok(header)
    }

    pub fn source(&self) -> String {
        describe_source(&self.bucket, self.collection.as_ref())
    }

    /// Notes what was removed after `earlier`, since the bucket may have been restored from that.
    pub fn supersede(&mut self, earlier: &Self) -> Result<()> {
        self.removed.extend(&earlier.paths()? - &self.paths()?);
        Ok(())
    }

    /// The paths of the design documents and listed keys, within the bucket.
    fn paths(&self) -> Result<BTreeSet<String>> {
        let designs = self.design_docs.keys();
        let designs = designs.map(|name| Ok(format!("_design/{}", escape(name))));
        let keys = self
            .listed()
            .map(|(list, key)| Ok(format!("{list}/{}", key.path()?)));
        designs.chain(keys).collect()
    }

    fn listed(&self) -> impl Iterator<Item = (&str, &ListedKey)> {
        let blocked = self.blocked.iter().map(|key| ("_blocked", key));
        blocked.chain(self.allowed.iter().map(|key| ("_allowed", key)))
    }

    /// The collections that must exist while the backup is loaded.
    pub fn needs(&self) -> Manifest {
        let mut needed = self.manifest.clone();
        // Documents older than a limit must keep their own expiry, so it is set after them.
        for max_ttl in needed.collections.values_mut() {
            if matches!(max_ttl, MaxTtl::Seconds(_)) {
                *max_ttl = MaxTtl::Unlimited;
            }
        }
        // Design documents and listed keys outlive a dropped collection, but can only be saved
        // while it exists. `restore` drops it again.
        let listed = self.listed().map(|(_, key)| key.collection.clone());
        for name in listed.chain(self.design_docs.values().map(|body| read_by(body))) {
            needed.add(name, MaxTtl::Inherited);
        }
        needed
    }

    /// Applies all but the design documents. Done after the data, which a block would refuse.
    /// `created` is what the load has added to the bucket.
    pub async fn restore(&self, client: &Client, name: &str, created: &Manifest) -> Result<()> {
        let bucket = escape(name);
        let is_new_bucket = created
            .collections
            .contains_key(CollectionName::default_ref());
        if self.collection.is_none() || is_new_bucket {
            let settings = Value::Object(self.settings.clone());
            let path = format!("/pools/default/buckets/{bucket}");
            client.request(Method::POST, &path, Some(&settings)).await?;
            let (path, guardrails) = (format!("/{bucket}/_guardrails"), &self.guardrails);
            client.request(Method::PUT, &path, Some(guardrails)).await?;
        }
        for path in &self.removed {
            match client
                .request(Method::DELETE, &format!("/{bucket}/{path}"), None)
                .await
            {
                Ok(_) | Err(Error::NotFound(_) | Error::UnknownCollection(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        for (list, key) in self.listed() {
            let expires = key.expires.unwrap_or(0);
            let path = format!("/{bucket}/{list}/{}&expires={expires}", key.path()?);
            client.request(Method::PUT, &path, None).await?;
        }
        for index in &self.indexes {
            index.restore(client, name).await?;
        }
        // The backup of a single collection does not say that others should go.
        let droppable = match self.collection {
            Some(_) => &Manifest::default(),
            None => created,
        };
        self.manifest.restore(&client.bucket(name), droppable).await
    }
}

/// The collection that a design document reads. The server rejects one that misnames it.
fn read_by(design: &str) -> CollectionName {
    collection_of(design.as_bytes())
        .ok()
        .flatten()
        .unwrap_or_default()
}
