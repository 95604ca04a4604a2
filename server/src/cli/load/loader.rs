//! What the readers hand records to. It sorts them into documents, deletions and design
//! documents, saves the design documents once the data is in, and ends the load.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use taproom_client::Client;
use taproom_sample_data as sample;
use taproom_store::{CollectionName, json};

use super::args::Args;
use super::header::Header;
use super::keys::{Keys, is_list_of_objects, only_member};
use super::members::{collection_of, with_collection, without_fields};
use super::report::{Place, Report, quoted};
use super::revisions::{Outcome, Revision, Revisions};
use super::sample::Sample;
use super::stream::stem;
use super::target::{Metadata, Target};
use crate::cli::terminal::counted;

const DESIGN_PREFIX: &str = "_design/";
/// Design documents wait in memory, so that each view is built once, in bulk.
const MAX_WAITING_DESIGN_BYTES: usize = 32 << 20;
const REVIVES: &str = "it deletes the winning revision, in favour of one that was passed over; \
                       load _all_docs?include_docs=true instead";
const ATTACHMENTS: &str = "Attachments are not fetched; _attachments is kept as it is in the dump";

/// What a record was found in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Json,
    Table,
    /// A file of its own, whose name is its key unless it is CouchDB's or a design document.
    File,
    /// A file of its own under `docs/`, whose name is its key.
    SampleFile,
    /// One of CouchDB's wrappers, where even a document with no `_rev` is CouchDB's.
    CouchDb,
    /// A row that gives a document's latest state, as those of `_changes` do.
    Change,
}

pub struct Loader<'a> {
    pub args: &'a Args,
    pub report: &'a Report,
    pub target: Target<'a>,
    /// The first line of a backup, whose settings are restored last.
    pub backup: Option<Header>,
    keys: Keys<'a>,
    revisions: BTreeMap<CollectionName, Revisions>,
    /// The input, if it is a sample with collections.
    sample: Option<Sample>,
    /// The key that the name of such a sample's file gives.
    sample_key: Option<String>,
    designs: Vec<(Place, String, Vec<u8>)>,
    design_bytes: usize,
    reviewed_beers: u64,
    comments: u64,
}

impl<'a> Loader<'a> {
    pub fn new(args: &'a Args, client: Client, report: &'a Report) -> Self {
        Self {
            args,
            report,
            target: Target::new(args, client, report),
            backup: None,
            keys: Keys::new(args.key.clone(), report),
            revisions: BTreeMap::new(),
            sample: None,
            sample_key: None,
            designs: Vec::new(),
            design_bytes: 0,
            reviewed_beers: 0,
            comments: 0,
        }
    }

    pub fn begin_sample(&mut self, sample: Sample) {
        self.target.require(&sample.manifest);
        self.sample = Some(sample);
    }

    /// Turns to the collection that a file of an archive is for. False if the file is rejected.
    pub fn begin_file(&mut self, place: &Place, is_under_docs: bool) -> bool {
        let Some(sample) = &self.sample else {
            return true;
        };
        (self.target.collection, self.sample_key) =
            match is_under_docs.then(|| sample.locate(&place.file)) {
                None => (CollectionName::default(), None),
                Some(Ok((collection, key))) => (collection, Some(key.to_owned())),
                Some(Err(why)) => {
                    self.report.reject(place, why);
                    return false;
                }
            };
        true
    }

    /// The key that a file's name gives.
    fn file_key(&self, place: &Place) -> String {
        (self.sample_key.clone()).unwrap_or_else(|| stem(&place.file).to_owned())
    }

    pub fn end_file(&mut self) -> Result<()> {
        // The template may be there to keep apart several databases that have the same ids.
        if self.args.key.is_some() {
            self.revisions.clear();
        }
        self.keys.end_file()
    }

    /// Refuses the flags that change documents, for input that has its own keys and bytes.
    pub fn ensure_verbatim(&self, what: &str) -> Result<()> {
        ensure!(
            self.args.key.is_none()
                && self.args.ignore_fields.is_empty()
                && !self.args.with_reviews,
            "{what} is restored as it is: leave out --key, --ignore-fields and --with-reviews"
        );
        Ok(())
    }

    /// Takes valid JSON, and decides whether it is a document, a design document or one of
    /// CouchDB's revisions. Earlier records play no part in that.
    pub fn record(&mut self, place: &Place, body: &[u8], source: Source) -> Result<()> {
        let [id, revision, views, spatial] = json::pick(body, ["_id", "_rev", "views", "spatial"]);
        let (text_id, revision) = (
            id.and_then(json::string),
            revision.and_then(Revision::parse),
        );
        let is_couchdb = revision.is_some() || matches!(source, Source::CouchDb | Source::Change);
        if let Some(id) = text_id.as_ref().filter(|_| is_couchdb) {
            return self.couchdb_record(place, id, revision, body, source);
        }
        let has_key = self.args.key.is_some() || source == Source::SampleFile;
        let has_functions = [views, spatial].into_iter().flatten().any(holds_function);
        let is_design = if text_id.is_some_and(|id| id.starts_with(DESIGN_PREFIX)) {
            has_functions || !(has_key || source == Source::Table)
        } else {
            has_functions && !has_key && id.or_else(|| json::member(body, "id")).is_none()
        };
        if is_design {
            return self.design(place, body);
        }
        let name =
            matches!(source, Source::File | Source::SampleFile).then(|| self.file_key(place));
        let name = name.as_deref().map(|name| (&self.target.collection, name));
        let Some(key) = self.keys.of(place, body, name, source == Source::Table)? else {
            return Ok(());
        };
        if only_member(body).is_some_and(|(_, value)| is_list_of_objects(value)) {
            self.report
                .note("An object that holds only a list is one document; jq can split it");
        }
        self.document(place, &key, body)
    }

    fn couchdb_record(
        &mut self,
        place: &Place,
        id: &str,
        revision: Option<Revision>,
        body: &[u8],
        source: Source,
    ) -> Result<()> {
        let [deleted, attachments] = json::pick(body, ["_deleted", "_attachments"]);
        let (is_deleted, design) = (deleted == Some(b"true"), id.strip_prefix(DESIGN_PREFIX));
        let name = (source == Source::SampleFile && design.is_none()).then(|| self.file_key(place));
        let (name, collection) = (name.as_deref(), &self.target.collection);
        let is_latest = source == Source::Change || revision.is_none();
        let (id, revision) = (name.unwrap_or(id), revision.unwrap_or_default());
        let key = match design {
            Some(_) => Some(id.to_owned()),
            None if is_deleted => self.keys.of_deleted(body, id),
            None => self
                .keys
                .of(place, body, name.map(|name| (collection, name)), false)?,
        };
        let revisions = self.revisions.entry(collection.clone()).or_default();
        let outcome = match &key {
            _ if is_deleted => revisions.delete(id, &revision, is_latest, body),
            Some(key) => revisions.add(id, revision, is_latest, key),
            None => return Ok(()),
        };
        let report = self.report;
        match (outcome, design, key) {
            (Outcome::Loses, ..) => {
                report.skip(place, format!("another revision of {} wins", quoted(id)));
            }
            (Outcome::Revives, ..) => report.reject(place, REVIVES),
            (Outcome::Wins(old_key), Some(name), _) => {
                self.designs
                    .retain(|(_, known, _)| old_key.is_none() || known != name);
                self.named_design(place, name, body)?;
            }
            (Outcome::Wins(old_key), None, Some(key)) if !is_deleted => {
                if let Some(old_key) = old_key.filter(|old_key| *old_key != key) {
                    self.target.delete(place, &old_key)?;
                }
                attachments.inspect(|_| report.note(ATTACHMENTS));
                self.document(place, &key, body)?;
            }
            (Outcome::Wins(old_key), None, key) => match old_key.or(key) {
                Some(key) => self.target.delete(place, &key)?,
                None => report.skip(place, "it is a deletion, from which --key makes no key"),
            },
        }
        Ok(())
    }

    /// Takes valid JSON whose key is known.
    pub fn document(&mut self, place: &Place, key: &str, body: &[u8]) -> Result<()> {
        let body = without_fields(body, &self.args.ignore_fields);
        let add_reviews = || sample::add_reviews(key, &body);
        let Some(documents) = self.args.with_reviews.then(add_reviews).flatten() else {
            return self.target.put(place, key, &body, Metadata::default());
        };
        self.reviewed_beers += 1;
        self.comments += documents.len() as u64 - 1;
        self.generated(place, documents)
    }

    fn generated(&mut self, place: &Place, documents: Vec<sample::Document>) -> Result<()> {
        for sample::Document { key, body } in documents {
            self.target
                .put(place, &key, body.as_bytes(), Metadata::default())?;
        }
        Ok(())
    }

    /// Takes a design document that is named by its `_id`, by `--design`, or by its file.
    pub fn design(&mut self, place: &Place, body: &[u8]) -> Result<()> {
        let id = json::member(body, "_id").and_then(json::string);
        let name = match (&id, &self.args.design) {
            (Some(id), _) => id,
            (None, Some(name)) => name.as_str(),
            (None, None) if self.args.path.as_os_str() == "-" => {
                bail!("this design document has no _id; name it with --design")
            }
            (None, None) => stem(&place.file),
        };
        self.named_design(place, name, body)
    }

    pub fn named_design(&mut self, place: &Place, name: &str, body: &[u8]) -> Result<()> {
        let name = name.strip_prefix(DESIGN_PREFIX).unwrap_or(name);
        if json::member(body, "language") == Some(b"\"query\"") {
            let why = "it defines Mango indexes, which Taproom does not have";
            self.report.skip(place, why);
        } else if json::member(body, "_deleted") == Some(b"true") {
            self.report.skip(place, "it is a deleted design document");
        } else if self.designs.iter().any(|(_, known, _)| known == name) {
            let why = format!("an earlier design document is also named {}", quoted(name));
            self.report.reject(place, why);
        } else {
            // Left as it is, it would index the default collection and miss these documents.
            let body = match &self.args.collection {
                Some(collection) if !collection.is_default() && collection_of(body) == Ok(None) => {
                    self.report.note(format!(
                        "Design documents that name no collection are set to {collection}"
                    ));
                    with_collection(body, collection)
                }
                _ => body.to_vec(),
            };
            self.design_bytes += body.len();
            self.designs.push((place.clone(), name.to_owned(), body));
            if self.design_bytes > MAX_WAITING_DESIGN_BYTES {
                self.install_designs()?;
            }
        }
        Ok(())
    }

    fn install_designs(&mut self) -> Result<()> {
        self.target.flush()?;
        self.design_bytes = 0;
        for (place, name, body) in self.designs.drain(..) {
            self.target.put_design(&place, &name, body)?;
        }
        Ok(())
    }

    fn add_review_layer(&mut self) -> Result<()> {
        if self.reviewed_beers == 0 {
            self.report
                .note("--with-reviews added nothing: no beer was without reviews");
            return Ok(());
        }
        let place = Place::file("the generated reviews");
        self.generated(&place, sample::users().collect())?;
        let beers = counted(self.reviewed_beers, "beer", "beers");
        let comments = counted(self.comments, "generated comment", "generated comments");
        let note = format!("Added generated ratings to {beers}, with {comments} and users");
        self.report.note(note);
        let design = sample::reviews_design_document();
        self.named_design(&place, "reviews", design.as_bytes())
    }

    fn complete(&mut self) -> Result<()> {
        if self.args.with_reviews {
            self.add_review_layer()?;
        }
        self.install_designs()?;
        if let Some(header) = self.backup.take() {
            return match self.args.collection {
                Some(_) => self.target.create(),
                None => self.target.restore(&header),
            };
        }
        let (counts, path) = (self.report.counts(), self.args.path.display());
        let records = counts.written + counts.deleted + counts.designs + counts.rejected;
        ensure!(records > 0, "there are no documents in {path}");
        Ok(())
    }

    /// Ends the load, given how reading went. Records before a fault are written all the same,
    /// so that what is stored does not depend on where a batch happened to end.
    pub fn finish(mut self, reading: Result<()>) -> Result<()> {
        let outcome = match reading {
            Ok(()) => self.complete(),
            Err(error) => {
                // If this fails too, the first fault is still the one to report.
                self.target.flush().ok();
                for (place, ..) in &self.designs {
                    let why = "the load stopped before this design document was saved";
                    self.report.skip(place, why);
                }
                Err(error)
            }
        };
        self.report.progress.finish_and_clear();
        let counts = self.report.counts();
        if outcome.is_ok() || counts.written + counts.deleted + counts.rejected > 0 {
            self.report.summarise(self.target.bucket_written());
        }
        outcome?;
        match counts.rejected {
            0 => Ok(()),
            count => bail!("{} rejected", counted(count, "record was", "records were")),
        }
    }
}

/// Whether this is the `views` or `spatial` of a design document.
fn holds_function(views: &[u8]) -> bool {
    let sources = json::members(views).map(|(_, view)| json::member(view, "map").unwrap_or(view));
    let is_code = |text: Cow<str>| ["function", "=>"].iter().any(|word| text.contains(word));
    sources.filter_map(json::string).any(is_code)
}
