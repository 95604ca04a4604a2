//! Restoring what `taproom export` wrote: a header line, a line for each document in `_bulk`'s
//! form, and a count. A document's bytes and attributes go to the server untouched.

use std::borrow::Cow;

use anyhow::{Context as _, Result, bail, ensure};
use taproom_store::{CollectionName, json};

use super::scanner::{Scanner, check};
use crate::cli::load::header::{Header, Kind, MARKER, NEEDS_CHAIN};
use crate::cli::load::loader::Loader;
use crate::cli::load::members::{collection_of, with_collection, with_member};
use crate::cli::load::report::{Place, quoted};
use crate::cli::terminal::counted;

/// Reads a backup or, if there is no header, bare lines of `_bulk`'s form.
pub fn read(scanner: &mut Scanner, file: &Place, loader: &mut Loader) -> Result<()> {
    loader.ensure_verbatim("a backup")?;
    let mut is_first = true;
    while let Some((line, text)) = scanner.line()? {
        let place = file.at(line);
        if is_first && json::member(text, MARKER).is_some() {
            let source = begin(read_header(text, loader)?, &place, loader)?;
            documents(scanner, file, source.as_ref(), loader)?;
            break;
        } else if count_in(text).is_some() {
            break;
        }
        is_first = false;
        write(&place, text, false, None, loader)?;
    }
    if let Some((line, _)) = scanner.line()? {
        bail!("there is more after the backup's end, at line {line}");
    }
    Ok(())
}

/// Loads the lines after a header. `source` is what [`begin`] gave.
pub fn documents(
    scanner: &mut Scanner,
    file: &Place,
    source: Option<&CollectionName>,
    loader: &mut Loader,
) -> Result<()> {
    each_line(scanner, |line, text| {
        write(&file.at(line), text, true, source, loader)
    })
}

/// Visits the lines between a header and its count, and fails unless that counts them.
pub fn each_line(
    scanner: &mut Scanner,
    mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<()> {
    let mut records = 0_u64;
    while let Some((line, text)) = scanner.line()? {
        if let Some(count) = count_in(text) {
            let count = String::from_utf8_lossy(count);
            ensure!(
                count == records.to_string(),
                "the backup is damaged: its count is {count}, but it holds {}",
                counted(records, "document", "documents")
            );
            return Ok(());
        }
        records += 1;
        visit(line, text)?;
    }
    let read = counted(records, "document", "documents");
    bail!("the backup is truncated: it ends after {read}, without its count")
}

/// The number in a backup's last line, if this is that line.
fn count_in(line: &[u8]) -> Option<&[u8]> {
    let (name, count) = json::members(line).next()?;
    (name == b"count" && json::validate(line).is_ok()).then_some(count)
}

fn read_header(text: &[u8], loader: &Loader) -> Result<Header> {
    const UNUSABLE: &str = "the backup's first line is unusable";
    match Kind::of(text).context(UNUSABLE)? {
        Kind::Full => {}
        // A bucket does not record which backup it was restored from, so this one could not be
        // checked against it.
        Kind::Incremental => bail!(NEEDS_CHAIN),
        Kind::Server => {
            bail!("it is the backup of a server, which must be loaded from a file of its own")
        }
    }
    let is_first = loader.backup.is_none();
    ensure!(is_first, "this is a second backup; load them one at a time");
    Header::parse(text).context(UNUSABLE)
}

/// Prepares for a backup's documents. With `--collection`, returns the collection that they are in
/// within the backup.
pub fn begin(
    mut header: Header,
    place: &Place,
    loader: &mut Loader,
) -> Result<Option<CollectionName>> {
    let mut source = None;
    if loader.args.collection.is_some() {
        let collections = &header.manifest.collections;
        ensure!(
            collections.len() <= 1,
            "the backup has {} collections, whose keys --collection would merge; \
             leave it out, or load what `taproom export --collection` writes",
            collections.len()
        );
        source = collections.keys().next().cloned();
        loader
            .report
            .note("With --collection, only the backup's documents are loaded");
        for name in header.design_docs.keys() {
            let why = format!(
                "design document {} is left out by --collection",
                quoted(name)
            );
            loader.report.skip(place, why);
        }
        loader.target.adopt(&mut header);
    } else {
        loader.target.adopt(&mut header);
        loader.target.require(&header.needs());
        for (name, body) in &header.design_docs {
            loader.named_design(place, name, body.as_bytes())?;
        }
    }
    loader.backup = Some(header);
    Ok(source)
}

/// Hands on a document's line. `source` is the collection whose lines go to `--collection`.
fn write(
    place: &Place,
    line: &[u8],
    is_backup: bool,
    source: Option<&CollectionName>,
    loader: &mut Loader,
) -> Result<()> {
    let report = loader.report;
    // The line adds a level of nesting, which takes a document at the depth limit over it. So a
    // line passes if its document is valid, and the server checks the rest.
    let holds_json = || json::member(line, "doc").is_some_and(|doc| json::validate(doc).is_ok());
    let is_sound = json::validate(line).is_ok() || (line.ends_with(b"}") && holds_json());
    if !is_sound && !check(line, place, report) {
        return Ok(());
    }
    let Ok(named) = collection_of(line).map_err(|why| report.reject(place, why)) else {
        return Ok(());
    };
    let (mut line, usual) = (Cow::Borrowed(line), &loader.target.collection);
    let collection = match named {
        Some(name) if Some(&name) != source => {
            if loader
                .args
                .collection
                .as_ref()
                .is_some_and(|only| name != *only)
            {
                report.reject(
                    place,
                    format!("it is for collection {name}, which --collection does not name"),
                );
                return Ok(());
            }
            name
        }
        None if usual.is_default() => usual.clone(),
        _ => {
            line = with_collection(&line, usual).into();
            usual.clone()
        }
    };
    let [deleted, xattrs] = json::pick(&line, ["deleted", "xattrs"]);
    let is_delete = deleted == Some(b"true");
    // A write that is silent about attributes keeps those of the document that it replaces.
    if is_backup && xattrs.is_none() && loader.args.dry_run.is_none() {
        line = with_member(&line, r#""xattrs":{}"#).into();
    }
    loader
        .target
        .bulk_line(place, &line, &collection, is_delete)
}
