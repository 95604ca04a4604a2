//! What the readers hand records to: it gives them keys, sets design documents aside until the
//! data is in, and ends the load.

use std::borrow::Cow;

use anyhow::{Result, anyhow, bail, ensure};
use taproom_client::Client;
use taproom_sample_data as sample;
use taproom_store::json;

use super::Args;
use super::backup::Header;
use super::input::stem;
use super::key::Template;
use super::report::{Place, Report, quoted};
use super::target::Target;
use crate::cli::terminal::counted;

const DESIGN_PREFIX: &str = "_design/";
/// Design documents wait in memory, so that each view is built once, in bulk.
const MAX_WAITING_DESIGN_BYTES: usize = 32 << 20;

pub struct Loader<'a> {
    pub args: &'a Args,
    pub report: Report,
    pub target: Target,
    /// The settings of a backup, which are restored last.
    pub backup: Option<Header>,
    /// Whether the current file is in one of CouchDB's formats, where `_deleted` is no mere field.
    pub is_couchdb: bool,
    /// `--key`, or else what the current file's first record suggested.
    template: Option<Template>,
    designs: Vec<(Place, String, Vec<u8>)>,
    design_bytes: usize,
    reviewed_beers: u64,
    comments: u64,
}

impl<'a> Loader<'a> {
    pub fn new(args: &'a Args, client: Client) -> Self {
        let mut report = Report::new();
        if args.key.as_ref().is_some_and(Template::is_constant) {
            report.note("The key template has no %field% or #generator#, so every key is the same");
        }
        Self {
            args,
            report,
            target: Target::new(args, client),
            backup: None,
            is_couchdb: false,
            template: args.key.clone(),
            designs: Vec::new(),
            design_bytes: 0,
            reviewed_beers: 0,
            comments: 0,
        }
    }

    /// Starts a file of many records, which may name its keys differently from the last.
    pub fn start_file(&mut self) {
        self.is_couchdb = false;
        if self.args.key.is_none() {
            self.template = None;
        }
    }

    /// Takes valid JSON that is one of many in its file.
    pub fn record(&mut self, place: &Place, body: &[u8]) -> Result<()> {
        let id = json::member(body, "_id");
        if is_design_id(id) || (self.template.is_none() && id.is_none() && has_only_views(body)) {
            return self.design(place, body);
        }
        let template = if let Some(template) = &mut self.template {
            template
        } else {
            let (template, field) = Template::for_id_of(body).map_err(|why| anyhow!(why))?;
            self.report.note(format!(
                "Keys come from the field {}; see --key",
                quoted(&field)
            ));
            self.template.insert(template)
        };
        match template.key(body) {
            Ok(key)
                if self.is_couchdb
                    && id.is_some()
                    && json::member(body, "_deleted") == Some(b"true") =>
            {
                self.target.delete(place, &key, &mut self.report)
            }
            Ok(key) => self.document(place, &key, body),
            Err(why) => {
                self.report.reject(place, why);
                Ok(())
            }
        }
    }

    /// Takes valid JSON that is a whole file, whose name is its key.
    pub fn file(&mut self, place: &Place, name: &str, body: &[u8]) -> Result<()> {
        if self.args.key.is_some() || is_design_id(json::member(body, "_id")) {
            self.is_couchdb = false;
            return self.record(place, body);
        }
        self.report.note("Keys come from file names; see --key");
        self.document(place, name, body)
    }

    /// Takes valid JSON whose key is known.
    pub fn document(&mut self, place: &Place, key: &str, body: &[u8]) -> Result<()> {
        let body = without_fields(body, &self.args.ignore_fields);
        let reviews = self
            .args
            .with_reviews
            .then(|| sample::add_reviews(key, &body))
            .flatten();
        let Some(documents) = reviews else {
            return self.target.put(place, key, &body, &mut self.report);
        };
        self.reviewed_beers += 1;
        self.comments += documents.len() as u64 - 1;
        self.generated(place, documents)
    }

    fn generated(
        &mut self,
        place: &Place,
        documents: impl IntoIterator<Item = sample::Document>,
    ) -> Result<()> {
        documents.into_iter().try_for_each(|document| {
            self.target.put(
                place,
                &document.key,
                document.body.as_bytes(),
                &mut self.report,
            )
        })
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
            self.report.skip(
                place,
                "it defines Mango indexes, which Taproom does not have",
            );
        } else if json::member(body, "_deleted") == Some(b"true") {
            self.report.skip(place, "it is a deleted design document");
        } else if self.designs.iter().any(|(_, known, _)| known == name) {
            let why = format!("an earlier design document is also named {}", quoted(name));
            self.report.reject(place, why);
        } else {
            self.designs
                .push((place.clone(), name.to_owned(), body.to_vec()));
            self.design_bytes += body.len();
            if self.design_bytes > MAX_WAITING_DESIGN_BYTES {
                self.install_designs()?;
            }
        }
        Ok(())
    }

    fn install_designs(&mut self) -> Result<()> {
        self.target.flush(&mut self.report)?;
        self.design_bytes = 0;
        for (place, name, body) in self.designs.drain(..) {
            self.target
                .put_design(&place, &name, body, &mut self.report)?;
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
        self.generated(&place, sample::users())?;
        self.report.note(format!(
            "Added generated ratings to {}, with {}",
            counted(self.reviewed_beers, "beer", "beers"),
            counted(
                self.comments,
                "generated comment and its user",
                "generated comments and their users"
            ),
        ));
        self.named_design(
            &place,
            "reviews",
            sample::reviews_design_document().as_bytes(),
        )
    }

    fn complete(&mut self) -> Result<()> {
        if self.args.with_reviews {
            self.add_review_layer()?;
        }
        self.install_designs()?;
        if let Some(header) = self.backup.take() {
            return self.target.restore(&header, &mut self.report);
        }
        let Report {
            written,
            deleted,
            designs,
            rejected,
            ..
        } = self.report;
        let path = self.args.path.display();
        ensure!(
            written + deleted + designs + rejected > 0,
            "there are no documents in {path}"
        );
        Ok(())
    }

    /// Ends the load, given how reading went. Records before a fault are written all the same,
    /// so that what is stored does not depend on where a batch happened to end.
    pub fn finish(mut self, reading: Result<()>) -> Result<()> {
        let outcome = match reading {
            Ok(()) => self.complete(),
            Err(error) => {
                // If this fails too, the first fault is still the one to report.
                self.target.flush(&mut self.report).ok();
                for (place, ..) in &self.designs {
                    self.report.skip(
                        place,
                        "the load stopped before this design document was saved",
                    );
                }
                Err(error)
            }
        };
        if outcome.is_ok() || self.report.written + self.report.rejected > 0 {
            self.report.summarise(self.target.bucket_written());
        }
        self.report.progress.finish_and_clear();
        outcome?;
        match self.report.rejected {
            0 => Ok(()),
            count => bail!("{} rejected", counted(count, "record was", "records were")),
        }
    }
}

fn is_design_id(id: Option<&[u8]>) -> bool {
    id.and_then(json::string)
        .is_some_and(|id| id.starts_with(DESIGN_PREFIX))
}

/// Whether this is a design document as the REST interface gives it, without a name.
fn has_only_views(body: &[u8]) -> bool {
    let views = json::member(body, "views").unwrap_or_default();
    json::member(body, "id").is_none()
        && json::members(views).any(|(_, view)| json::member(view, "map").is_some())
}

/// `body` without the named members. The others keep their text.
fn without_fields<'b>(body: &'b [u8], names: &[String]) -> Cow<'b, [u8]> {
    let is_ignored = |name: &[u8]| names.iter().any(|ignored| *ignored == json::unescape(name));
    if names.is_empty() || !json::members(body).any(|(name, _)| is_ignored(name)) {
        return Cow::Borrowed(body);
    }
    let kept: Vec<_> = json::members(body)
        .filter(|(name, _)| !is_ignored(name))
        .map(|(name, value)| [b"\"", name, b"\":", value].concat())
        .collect();
    Cow::Owned([b"{", &kept.join(&b',')[..], b"}"].concat())
}
