//! Where records go: to the server in batches or, in a dry run, to standard output.
//!
//! One batch is in flight while the next is filled. Never two, because a later record must
//! overwrite an earlier one. The bucket and its collections are created only when there is
//! something to put in them.

use std::io::{self, Write as _};
use std::mem;

use anyhow::{Context as _, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use indicatif::HumanCount;
use serde_json::{Map, Value};
use taproom_client::{Bucket, BulkReport, Client, Error, Method, escape};
use taproom_store::{
    CollectionName, MAX_DOCUMENT_BYTES, MAX_KEY_BYTES, MAX_NAMED_KEY_BYTES, MaxTtl, json,
};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::args::Args;
use super::header::Header;
use super::manifest::Manifest;
use super::report::{Place, Report, TOO_LARGE, quoted};
use super::stream::stem;
use crate::cli::terminal::json_line;

const BATCH_BYTES: usize = 1 << 20;
const BATCH_LINES: usize = 5000;
const MAX_BUCKET_NAME_CHARS: usize = 100;

/// What a dump may say of a document beside its key and bytes.
#[derive(Clone, Copy, Default)]
pub struct Metadata {
    pub is_binary: bool,
    pub flags: u32,
    pub expires: u32,
}

pub struct Target<'a> {
    /// Where records go that do not name a collection of their own.
    pub collection: CollectionName,
    report: &'a Report,
    client: Client,
    runtime: Handle,
    /// In a dry run, how many more documents to print.
    to_print: Option<u64>,
    name: Option<String>,
    is_named_by_user: bool,
    /// What to create the bucket with, in the REST interface's terms.
    settings: Map<String, Value>,
    bucket: Option<Bucket>,
    /// The collections that have yet to be checked for, and those that this load has created.
    required: Manifest,
    created: Manifest,
    /// The collection to address the batch to. It is one that the batch writes to, since the
    /// default one may have been dropped.
    batch_collection: Option<CollectionName>,
    lines: Vec<u8>,
    origins: Vec<Origin>,
    in_flight: Option<(JoinHandle<taproom_client::Result<BulkReport>>, Vec<Origin>)>,
}

/// What a line of a batch stands for.
struct Origin {
    place: Place,
    is_delete: bool,
}

impl<'a> Target<'a> {
    pub fn new(args: &Args, client: Client, report: &'a Report) -> Self {
        let mut settings = Map::new();
        if let Some(quota) = args.ram_quota {
            settings.insert("ramQuotaMB".into(), quota.into());
        }
        if args.with_reviews {
            let types = taproom_sample_data::HOT_TYPES.join(",");
            settings.insert("hotTypes".into(), types.into());
        }
        let required = (args.collection.clone()).map(|name| Manifest::of(name, MaxTtl::Inherited));
        Self {
            collection: args.collection.clone().unwrap_or_default(),
            report,
            client,
            runtime: Handle::current(),
            to_print: args.dry_run,
            name: args.bucket.clone().or_else(|| name_after_path(args)),
            is_named_by_user: args.bucket.is_some(),
            settings,
            bucket: None,
            required: required.unwrap_or_default(),
            created: Manifest::default(),
            batch_collection: None,
            lines: Vec::new(),
            origins: Vec::new(),
            in_flight: None,
        }
    }

    /// Takes a backup's bucket name and settings, where the command line gave none.
    pub fn adopt(&mut self, header: &mut Header) {
        if !self.is_named_by_user && self.bucket.is_none() {
            self.name = Some(header.bucket.clone());
        }
        header.settings.append(&mut self.settings);
        self.settings.clone_from(&header.settings);
        // Documents older than the limit must keep their own expiry, so it is set after them.
        self.settings.remove("maxTTL");
    }

    /// Notes scopes and collections to create, if need be, before anything more is written.
    pub fn require(&mut self, manifest: &Manifest) {
        self.required.extend(manifest.clone());
    }

    /// The bucket's name, unless this is a dry run.
    pub fn bucket_written(&self) -> Option<&str> {
        self.to_print
            .is_none()
            .then(|| self.name.as_deref().unwrap_or("Nothing loaded"))
    }

    /// Stores `body` byte for byte.
    pub fn put(&mut self, place: &Place, key: &str, body: &[u8], metadata: Metadata) -> Result<()> {
        if body.len() > MAX_DOCUMENT_BYTES {
            self.report.reject(place, TOO_LARGE);
            return Ok(());
        }
        let fits_a_line =
            body.trim_ascii() == body && memchr::memchr2(b'\r', b'\n', body).is_none();
        let mut members = if !metadata.is_binary && (fits_a_line || self.to_print.is_some()) {
            [b"\"doc\":", body].concat()
        } else {
            format!("\"base64\":\"{}\"", BASE64_STANDARD.encode(body)).into()
        };
        for (name, number) in [("flags", metadata.flags), ("expires", metadata.expires)] {
            if number > 0 {
                write!(members, ",\"{name}\":{number}")?;
            }
        }
        self.keyed(place, key, &members, false)
    }

    pub fn delete(&mut self, place: &Place, key: &str) -> Result<()> {
        self.keyed(place, key, b"\"deleted\":true", true)
    }

    fn keyed(&mut self, place: &Place, key: &str, members: &[u8], is_delete: bool) -> Result<()> {
        let is_default = self.collection.is_default();
        let limit_bytes = if is_default {
            MAX_KEY_BYTES
        } else {
            MAX_NAMED_KEY_BYTES
        };
        // Checked here too, so that a dry run finds what a load would.
        if !(1..=limit_bytes).contains(&key.len()) {
            let why = format!("key {} is not 1 to {limit_bytes} bytes long", quoted(key));
            self.report.reject(place, why);
            return Ok(());
        }
        let mut id = Vec::new();
        json::write_string(&mut id, key);
        if !is_default {
            write!(id, ",\"collection\":\"{}\"", self.collection)?;
        }
        let line = [b"{\"id\":", &*id, b",", members, b"}"].concat();
        self.bulk_line(place, &line, &self.collection.clone(), is_delete)
    }

    /// Takes a line in the form that `_bulk` does. It names `collection`, unless that is the default.
    pub fn bulk_line(
        &mut self,
        place: &Place,
        line: &[u8],
        collection: &CollectionName,
        is_delete: bool,
    ) -> Result<()> {
        if let Some(to_print) = &mut self.to_print {
            self.report.count(|counts| {
                counts.deleted += u64::from(is_delete);
                counts.written += u64::from(!is_delete);
            });
            if *to_print > 0 {
                *to_print -= 1;
                let line = json_line(&String::from_utf8_lossy(line));
                // The rest is still checked when nobody reads this: the exit status is the verdict.
                let print = || writeln!(io::stdout(), "{line}").ok();
                self.report.progress.suspend(print);
            }
            return Ok(());
        }
        // A line that names no collection goes where its batch is sent.
        if self.batch_collection.is_none() || collection.is_default() {
            self.batch_collection = Some(collection.clone());
        }
        self.lines.extend_from_slice(line);
        self.lines.push(b'\n');
        let place = place.clone();
        self.origins.push(Origin { place, is_delete });
        if self.lines.len() >= BATCH_BYTES || self.origins.len() >= BATCH_LINES {
            self.send()?;
        }
        Ok(())
    }

    /// Waits until every record so far is written or rejected.
    pub fn flush(&mut self) -> Result<()> {
        if !self.origins.is_empty() {
            self.send()?;
        }
        self.settle()
    }

    fn send(&mut self) -> Result<()> {
        // Taken first: after a failure this batch must not be sent in place of an earlier one.
        let (lines, origins) = (mem::take(&mut self.lines), mem::take(&mut self.origins));
        let name = self.batch_collection.take().unwrap_or_default();
        self.settle()?;
        let collection = self.open()?.collection(name.as_str());
        let request = self
            .runtime
            .spawn(async move { collection.bulk(lines).await });
        self.in_flight = Some((request, origins));
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        let Some((request, origins)) = self.in_flight.take() else {
            return Ok(());
        };
        let reply = (self.runtime.block_on(request)?)
            .with_context(|| format!("writing failed at {} or later", origins[0].place))?;
        let mut deleted = origins.iter().filter(|origin| origin.is_delete).count() as u64;
        for error in &reply.errors {
            let origin = (origins.get(error.line.wrapping_sub(1)))
                .with_context(|| format!("the server refused a line: {}", error.reason))?;
            deleted -= u64::from(origin.is_delete);
            self.report.reject(&origin.place, &error.reason);
        }
        let (accounted, sent) = (reply.written + reply.errors.len() as u64, origins.len());
        let first = &origins[0].place;
        ensure!(
            accounted == sent as u64,
            "the server accounted for {accounted} of {sent} records from {first}"
        );
        let counts = self.report.count(|counts| {
            counts.written += reply.written - deleted;
            counts.overwritten += reply.overwritten;
            counts.deleted += deleted;
        });
        let message = format!("{} written", HumanCount(counts.written));
        self.report.progress.set_message(message);
        Ok(())
    }

    pub fn put_design(&mut self, place: &Place, name: &str, body: Vec<u8>) -> Result<()> {
        if self.to_print.is_none() {
            let bucket = self.open()?;
            match self.runtime.block_on(bucket.save_design(name, body)) {
                Err(Error::Invalid(why) | Error::Denied(why)) => {
                    let why = format!("design document {}: {why}", quoted(name));
                    self.report.reject(place, why);
                    return Ok(());
                }
                other => {
                    for member in other? {
                        let (name, member) = (quoted(name), quoted(&member));
                        self.report
                            .note(format!("Design document {name}: {member} has no effect"));
                    }
                }
            }
        }
        self.report.count(|counts| counts.designs += 1);
        self.report
            .note(format!("Design document {}", quoted(name)));
        Ok(())
    }

    /// Creates the bucket and its collections, even if nothing was written.
    pub fn create(&mut self) -> Result<()> {
        if self.to_print.is_none() {
            self.open()?;
        }
        Ok(())
    }

    /// Applies what a backup holds besides documents and design documents.
    pub fn restore(&mut self, header: &Header) -> Result<()> {
        if self.to_print.is_some() {
            return Ok(());
        }
        self.open()?;
        let name = self.name.as_deref().expect("an open bucket has a name");
        (self
            .runtime
            .block_on(header.restore(&self.client, name, &self.created)))
        .context("the documents are loaded, but not the backup's settings")?;
        if let Some(collection) = &header.collection {
            self.report
                .note(format!("Restored the settings of collection {collection}"));
            return Ok(());
        }
        self.report
            .note("Restored the backup's settings and guardrails");
        for name in self.created.collections.keys() {
            if !header.manifest.collections.contains_key(name) {
                self.report.note(format!(
                    "Dropped collection {name}, as it had been before the backup"
                ));
            }
        }
        Ok(())
    }

    /// The bucket, once it has the collections that are required.
    fn open(&mut self) -> Result<Bucket> {
        let bucket = self.open_bucket()?;
        if !self.required.scopes.is_empty() {
            let created = self
                .runtime
                .block_on(self.required.create_missing(&bucket))?;
            for name in created.collections.keys() {
                self.report.note(format!("Created collection {name}"));
            }
            self.created.extend(created);
            // The default collection came with the bucket, and so without its limit.
            let default = CollectionName::default_ref();
            if self.created.collections.contains_key(default)
                && let Some(&max_ttl) = self.required.collections.get(default)
                && max_ttl != MaxTtl::Inherited
            {
                self.runtime
                    .block_on(bucket.edit_collection(default.as_str(), max_ttl.into()))?;
            }
            self.required = Manifest::default();
        }
        Ok(bucket)
    }

    fn open_bucket(&mut self) -> Result<Bucket> {
        if let Some(bucket) = &self.bucket {
            return Ok(bucket.clone());
        }
        let name = (self.name.as_deref()).context("name the bucket with --bucket")?;
        let request = |method, path: &str, body| {
            let request = self.client.request(method, path, body);
            self.runtime.block_on(request)
        };
        let path = format!("/pools/default/buckets/{}", escape(name));
        let exists = || match request(Method::GET, &path, None) {
            Err(Error::NotFound(_)) => Ok(false),
            other => other.map(|_| true),
        };
        let mut settings = Value::Object(self.settings.clone());
        settings["name"] = name.into();
        if !exists()? {
            match request(Method::POST, "/pools/default/buckets", Some(&settings)) {
                Ok(_) => {
                    self.report.note(format!("Created bucket {name}"));
                    (self.created.collections).insert(CollectionName::default(), MaxTtl::Inherited);
                }
                // Another load got there first.
                Err(_) if exists()? => {}
                Err(error) => return Err(error).context(format!("cannot create bucket {name}")),
            }
        }
        Ok(self.bucket.insert(self.client.bucket(name)).clone())
    }
}

/// A valid bucket name that resembles the name of the file or folder.
fn name_after_path(args: &Args) -> Option<String> {
    let name = if args.path.is_dir() {
        let folder = args.path.canonicalize().ok()?;
        folder.file_name()?.to_string_lossy().into_owned()
    } else {
        stem(&args.path.to_string_lossy()).to_owned()
    };
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let mut name = words
        .join("-")
        .trim_start_matches(['.', '_', '-'])
        .to_owned();
    name.truncate(MAX_BUCKET_NAME_CHARS);
    (!name.is_empty()).then_some(name)
}
