//! A collection's documents: one at a time, in bulk, and as a snapshot.

use std::time::Duration;

use bytes::Bytes;
use hyper::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::client::{Call, JSON, jittered};
use crate::write::ttl_seconds;
use crate::{
    BulkLine, BulkReport, BulkWrite, Cas, ChangeFollower, ChangePage, ChangeQuery, Client, Counter,
    Document, Error, Export, Follow, Keys, Multiget, Result, Write, escape,
};

const MAX_UPDATE_RETRIES: u32 = 64;
const FIRST_UPDATE_PAUSE: Duration = Duration::from_millis(1);
/// Pauses between attempts at an update stop growing at about a quarter of a second.
const MAX_UPDATE_DOUBLINGS: u32 = 8;

/// A handle on one collection. Cheap to clone.
///
/// If the collection does not exist, every call fails with [`Error::UnknownCollection`].
#[derive(Clone, Debug)]
pub struct Collection {
    client: Client,
    /// `/` and the bucket's escaped name.
    bucket_path: String,
    /// `None` leaves it to the server, which takes the default collection.
    name: Option<String>,
}

impl Collection {
    pub(crate) fn new(client: Client, bucket_path: String, name: Option<String>) -> Self {
        Self {
            client,
            bucket_path,
            name,
        }
    }

    /// Reads a document. Fails with [`Error::NotFound`] if there is none.
    pub async fn get(&self, key: &str) -> Result<Document> {
        Ok(self.get_with_flags(key).await?.0)
    }

    async fn get_with_flags(&self, key: &str) -> Result<(Document, u32)> {
        let reply = self.client.send(&self.call(Method::GET, key)).await?;
        let flags = reply.headers().get("x-flags");
        let flags = flags.and_then(|flags| flags.to_str().ok()?.parse().ok());
        Ok((Document::from_reply(reply), flags.unwrap_or(0)))
    }

    /// Stores `value` as JSON.
    pub fn put(&self, key: &str, value: &(impl Serialize + ?Sized)) -> Write {
        self.write_json(self.call(Method::PUT, key), JSON, value)
    }

    /// Stores `body` as it is. It counts as JSON if it parses.
    pub fn put_bytes(&self, key: &str, body: impl Into<Bytes>) -> Write {
        let call = self
            .call(Method::PUT, key)
            .body("application/octet-stream", body);
        Write::new(self.client.clone(), Ok(call))
    }

    /// Applies a JSON merge patch (RFC 7396), atomically.
    pub fn merge(&self, key: &str, patch: &(impl Serialize + ?Sized)) -> Write {
        self.write_json(
            self.call(Method::PATCH, key),
            "application/merge-patch+json",
            patch,
        )
    }

    /// Applies a list of JSON Patch operations (RFC 6902), atomically.
    pub fn patch(&self, key: &str, operations: &(impl Serialize + ?Sized)) -> Write {
        self.write_json(
            self.call(Method::PATCH, key),
            "application/json-patch+json",
            operations,
        )
    }

    /// Deletes a document. Fails with [`Error::NotFound`] if there is none.
    pub fn delete(&self, key: &str) -> Write {
        Write::new(self.client.clone(), Ok(self.call(Method::DELETE, key)))
    }

    /// Reads a document, lets `change` edit it, and writes it back unless someone else wrote it
    /// meanwhile, in which case it starts over, up to 64 times. The expiry and flags are kept.
    pub async fn update<T>(&self, key: &str, mut change: impl FnMut(&mut T)) -> Result<Cas>
    where
        T: Serialize + DeserializeOwned,
    {
        let mut retries = 0;
        loop {
            let (document, flags) = self.get_with_flags(key).await?;
            let outcome = match document.cas {
                Some(cas) => {
                    let mut value = document.json()?;
                    change(&mut value);
                    let write = self.put(key, &value).if_cas(cas);
                    write.keep_ttl().flags(flags).await
                }
                None => Err(Error::Locked(format!("document {key:?} is locked"))),
            };
            let lost_race = matches!(outcome, Err(Error::Conflict(_) | Error::Locked(_)));
            if !lost_race || retries == MAX_UPDATE_RETRIES {
                return outcome;
            }
            let pause = jittered(FIRST_UPDATE_PAUSE, retries.min(MAX_UPDATE_DOUBLINGS));
            tokio::time::sleep(pause).await;
            retries += 1;
        }
    }

    /// Writes many documents, given as JSON lines of `{"id":..,"doc":..}`: at most 64 MiB.
    /// A line that has a `"collection"` goes there instead.
    pub async fn bulk(&self, lines: impl Into<Bytes>) -> Result<BulkReport> {
        self.write_text(lines).await
    }

    /// Sends many writes in one request, in order.
    pub fn write_all(&self, lines: &[BulkLine]) -> BulkWrite {
        self.write_text(lines.iter().map(BulkLine::text).collect::<String>())
    }

    /// As [`Self::write_all`], for lines that are JSON text already.
    pub fn write_text(&self, lines: impl Into<Bytes>) -> BulkWrite {
        let call = self.route(Method::POST, "_bulk");
        let call = call.body("application/x-ndjson", lines);
        BulkWrite(Write::new(self.client.clone(), Ok(call)))
    }

    /// Makes a document expire after `ttl`, or never, and leaves the rest of it.
    pub fn touch(&self, key: &str, ttl: Option<Duration>) -> Write {
        let call = self.route(Method::POST, &format!("_touch/{}", escape(key)));
        let call = call.parameter(&format!("ttl={}", ttl.map_or(0, ttl_seconds)));
        Write::new(self.client.clone(), Ok(call))
    }

    /// Adds `delta` to a counter, which stops at 0. An absent one gives [`Error::NotFound`],
    /// unless there is an [`initial`](Counter::initial) value.
    pub fn counter(&self, key: &str, delta: i64) -> Counter {
        let call = self.route(Method::POST, &format!("_counter/{}", escape(key)));
        let call = call.parameter(&format!("delta={delta}"));
        Counter(Write::new(self.client.clone(), Ok(call)))
    }

    /// Reads one page of the change feed. The collection `*` has the changes of all of them.
    pub async fn changes(&self, query: &ChangeQuery) -> Result<ChangePage> {
        let call = query.call(self.route(Method::GET, "_changes"));
        self.client.json(&call).await
    }

    /// Reads the change feed page after page, and waits for more.
    pub fn follow_changes(&self, query: ChangeQuery) -> ChangeFollower {
        let route = self.route(Method::GET, "_changes");
        ChangeFollower::new(self.client.clone(), route, query)
    }

    /// Reads up to 10,000 documents, counting those that the `follow` steps lead to.
    pub async fn multiget(&self, keys: &[impl AsRef<str>], follow: &[Follow]) -> Result<Multiget> {
        let keys: Vec<&str> = keys.iter().map(AsRef::as_ref).collect();
        let body = json!({"keys": keys, "follow": follow}).to_string();
        let call = self.route(Method::POST, "_multiget");
        self.client.json(&call.body(JSON, body)).await
    }

    /// Lists the keys that start with `prefix`, in byte order.
    pub fn keys(&self, prefix: &str) -> Keys {
        let call = self.route(Method::GET, "_all_docs");
        Keys::new(
            self.client.clone(),
            call.parameter(&format!("prefix={}", escape(prefix))),
        )
    }

    /// Reads a document's extended attributes, as one JSON object, with the document's CAS.
    pub async fn xattrs(&self, key: &str) -> Result<Document> {
        let reply = self
            .client
            .send(&self.xattrs_call(Method::GET, key))
            .await?;
        Ok(Document::from_reply(reply))
    }

    /// Replaces all of a document's extended attributes with the members of an object. The
    /// body, flags and expiry stay.
    pub fn set_xattrs(&self, key: &str, xattrs: &(impl Serialize + ?Sized)) -> Write {
        self.write_json(self.xattrs_call(Method::PUT, key), JSON, xattrs)
    }

    /// Starts to download a consistent snapshot of this collection, which `taproom load` restores.
    pub async fn export(&self) -> Result<Export> {
        Export::start(&self.client, &self.route(Method::GET, "_export")).await
    }

    /// As [`Self::export`], with only what has changed since the `cursor` in the first line of an
    /// earlier export. Fails with [`Error::Gone`] if the server no longer knows those changes.
    pub async fn export_since(&self, cursor: &str) -> Result<Export> {
        let call = self.route(Method::GET, "_export");
        let call = call.parameter(&format!("since={}", escape(cursor)));
        Export::start(&self.client, &call).await
    }

    fn route(&self, method: Method, route: &str) -> Call {
        let call = Call::new(method, format!("{}/{route}", self.bucket_path));
        match &self.name {
            Some(name) => call.parameter(&format!("collection={}", escape(name))),
            None => call,
        }
    }

    fn call(&self, method: Method, key: &str) -> Call {
        self.route(method, &format!("docs/{}", escape(key)))
    }

    fn xattrs_call(&self, method: Method, key: &str) -> Call {
        self.route(method, &format!("_xattrs/{}", escape(key)))
    }

    fn write_json(
        &self,
        call: Call,
        content_type: &str,
        value: &(impl Serialize + ?Sized),
    ) -> Write {
        let call = serde_json::to_vec(value).map(|body| call.body(content_type, body));
        Write::new(self.client.clone(), call.map_err(Error::from))
    }
}
