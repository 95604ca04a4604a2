//! JSON input in all its layouts. A record's text reaches the bucket as it was written.

mod couchdb;
mod scanner;

use std::sync::LazyLock;

use anyhow::{Context as _, Result, bail, ensure};
use memchr::memmem::Finder;
use taproom_store::json;

use super::input::{NOT_UTF_8, Peeked};
use super::report::{Place, Report, quoted};
use super::{Format, Loader, backup};
pub use scanner::Scanner;

/// How many lines may show that a file has one record a line, should the first be broken.
const LINES_SAMPLED: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Backup,
    CouchDb,
    /// One record a line, so that a broken line costs only itself.
    Lines,
    /// Arrays of records, or records one after another over any number of lines.
    Free,
}

impl Layout {
    fn of(head: &[u8]) -> Self {
        let mut lines = head
            .split(|byte| b"\r\n".contains(byte))
            .filter(|line| !line.trim_ascii().is_empty());
        let is_record = |line: &[u8]| line.starts_with(b"{") && json::validate(line).is_ok();
        if json::members(head)
            .next()
            .is_some_and(|(name, _)| name == backup::MARKER.as_bytes())
        {
            Self::Backup
        } else if couchdb::is_wrapper(head) {
            Self::CouchDb
        } else if head.trim_ascii_start().starts_with(b"[") {
            Self::Free
        } else if lines
            .next()
            .is_some_and(|first| is_record(first.trim_ascii()))
            || (json::validate(first_value(head)).is_err()
                && lines.take(LINES_SAMPLED).any(is_record))
        {
            Self::Lines
        } else {
            Self::Free
        }
    }
}

fn first_value(head: &[u8]) -> &[u8] {
    let head = head.trim_ascii_start();
    &head[..json::value_end(head, 0).min(head.len())]
}

/// Whether a file that starts like this is a set of records, rather than one document.
pub fn holds_many(head: &[u8]) -> bool {
    let rest = &head.trim_ascii_start()[first_value(head).len()..];
    rest.trim_ascii_start().starts_with(b"{")
        || json::elements(head)
            .next()
            .is_some_and(|first| first.starts_with(b"{"))
        || couchdb::is_wrapper(head)
}

/// Whether `text` is JSON. If it is not, it is rejected, with the line of the fault.
pub fn check(text: &[u8], place: &Place, report: &mut Report) -> bool {
    if Scanner::is_cut(text) {
        report.reject(place, "it is over the limit of 20 MiB for a document");
    } else if let Err(error) = std::str::from_utf8(text) {
        report.reject(&place.within(text, error.valid_up_to()), NOT_UTF_8);
    } else if let Err(fault) = json::validate(text) {
        let rest = String::from_utf8_lossy(&text[fault.offset.min(text.len())..]);
        let found = rest.lines().next().map_or("the end".to_owned(), quoted);
        let why = format!("it is not JSON: {}, at {found}", fault.reason);
        report.reject(&place.within(text, fault.offset), why);
    } else {
        return true;
    }
    false
}

pub fn read(text: Peeked, format: Option<Format>, file: &Place, loader: &mut Loader) -> Result<()> {
    let layout = match (format, Layout::of(&text.head)) {
        (Some(Format::Lines), _) => Layout::Lines,
        (Some(Format::Bulk), _) => Layout::Backup,
        (Some(Format::Json), Layout::Lines) => Layout::Free,
        (_, layout) => layout,
    };
    let is_bulk_member =
        |(name, _): (&[u8], _)| matches!(name, b"id" | b"doc" | b"flags" | b"expires");
    if layout == Layout::Lines
        && json::member(&text.head, "doc").is_some()
        && json::members(&text.head).all(is_bulk_member)
    {
        loader
            .report
            .note("Each line is stored whole; to store only its \"doc\", pass --format bulk");
    }

    loader.start_file();
    loader.is_couchdb = layout == Layout::CouchDb;
    let mut scanner = Scanner::new(text.into_reader());
    match layout {
        Layout::Backup => return backup::read(scanner, file, loader),
        Layout::CouchDb => {
            while scanner.peek()?.is_some() {
                couchdb::read(&mut scanner, file, loader)?;
            }
        }
        Layout::Lines => {
            while let Some((line, text)) = scanner.line()? {
                take(&file.at(line), text, loader, record)?;
            }
        }
        Layout::Free => read_free(&mut scanner, file, loader)?,
    }
    Ok(())
}

fn read_free(scanner: &mut Scanner, file: &Place, loader: &mut Loader) -> Result<()> {
    let mut arrays = 0;
    while let Some(first) = scanner.peek()? {
        if first == b'[' {
            arrays += 1;
            if arrays == 2 {
                loader
                    .report
                    .note("Each array is read as a list of documents; see --format lines");
            }
            each_element(scanner, file, loader, record)?;
        } else {
            let (line, text) = scanner.value()?;
            // Going on after stray text would take the pieces of a broken record for records.
            ensure!(
                first == b'{' || json::validate(text).is_ok(),
                "line {line} is not JSON: it holds {}",
                quoted(&String::from_utf8_lossy(text))
            );
            take(&file.at(line), text, loader, record)?;
        }
    }
    Ok(())
}

type Handler = fn(&Place, &[u8], &mut Loader) -> Result<()>;

fn take(place: &Place, text: &[u8], loader: &mut Loader, handle: Handler) -> Result<()> {
    if check(text, place, &mut loader.report) {
        handle(place, text, loader)?;
    }
    Ok(())
}

fn each_element(
    scanner: &mut Scanner,
    file: &Place,
    loader: &mut Loader,
    handle: Handler,
) -> Result<()> {
    ensure!(
        scanner.take(b'[')?,
        "line {}: expected an array",
        scanner.line
    );
    while !scanner.take(b']')? {
        let (line, text) = scanner.value()?;
        take(&file.at(line), text, loader, handle)?;
        if !scanner.take(b',')? {
            let next = scanner
                .peek()?
                .context("the file is truncated: its array is never closed")?;
            match next {
                b']' => {}
                b'/' => bail!(
                    "line {}: JSON cannot have comments; remove them",
                    scanner.line
                ),
                _ => bail!(
                    "line {}: expected a comma or the end of the array",
                    scanner.line
                ),
            }
        }
    }
    Ok(())
}

fn record(place: &Place, body: &[u8], loader: &mut Loader) -> Result<()> {
    static MONGO_TYPES: LazyLock<[Finder; 3]> =
        LazyLock::new(|| ["\"$oid\"", "\"$date\"", "\"$number"].map(Finder::new));
    if MONGO_TYPES.iter().any(|name| name.find(body).is_some()) {
        loader
            .report
            .note("MongoDB's wrappers, such as {\"$date\":..}, are kept as they are written");
    }
    loader.record(place, body)
}
