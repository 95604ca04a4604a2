//! JSON input in all its layouts. A record's text reaches the bucket as it was written.
//!
//! A file has no layout of its own: each value in it is judged by itself, so files can be joined,
//! and a header or an odd first record changes nothing about the rest.

pub mod backup;
mod couchdb;
mod scanner;

use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use memchr::memmem::Finder;
use taproom_store::json;

use super::args::Format;
use super::foreign;
use super::header::MARKER;
use super::keys::is_list_of_objects;
use super::loader::{Loader, Source};
use super::report::{Place, quoted};
use super::stream::Stream;
pub use scanner::Scanner;
pub use scanner::check;

/// Whether a file is a set of records, or what is left of one, rather than one document.
pub fn holds_many(text: &[u8]) -> bool {
    let text = text.trim_ascii_start();
    let (first, rest) = text.split_at(json::value_end(text, 0));
    rest.trim_ascii_start().starts_with(b"{")
        || is_list_of_objects(rest)
        || is_list_of_objects(first)
        || couchdb::is_wrapper(first)
        || couchdb::is_row(first)
        || foreign::record(first).is_some()
}

pub fn read(text: Stream, file: &Place, loader: &mut Loader) -> Result<()> {
    let (scanner, report) = (&mut Scanner::new(text, 1), loader.report);
    match loader.args.format {
        Some(Format::Bulk) => backup::read(scanner, file, loader),
        Some(Format::Lines) => {
            while let Some((line, text)) = scanner.line()? {
                if check(text, &file.at(line), report) {
                    loader.record(&file.at(line), text, Source::Json)?;
                }
            }
            Ok(())
        }
        _ => read_values(scanner, file, loader),
    }
}

fn read_values(scanner: &mut Scanner, file: &Place, loader: &mut Loader) -> Result<()> {
    let (report, in_dump, mut arrays) = (loader.report, &mut false, 0);
    while let Some(first) = scanner.peek()? {
        if first == b'[' {
            arrays += 1;
            if arrays == 2 {
                report.note("Each array is read as a list of documents; see --format lines");
            }
            scanner.each_element(file, report, |place, text| {
                record(place, text, in_dump, loader)
            })?;
            continue;
        }
        let place = file.at(scanner.line);
        let (head, end) = scanner.look()?;
        let (Ok(reached) | Err(reached)) = end;
        let (value, rest) = head.split_at(reached);
        let next = rest.iter().find(|byte| !b" \t".contains(byte));
        if json::members(value)
            .next()
            .is_some_and(|(name, _)| name == MARKER.as_bytes())
        {
            return backup::read(scanner, file, loader);
        } else if couchdb::is_wrapper(value) {
            couchdb::read_wrapper(scanner, file, loader)?;
        } else if end.is_ok() && next.is_none_or(|next| b"\r\n{[\xef".contains(next)) {
            record(&place, scanner.bytes(reached)?, in_dump, loader)?;
        } else if loader.args.format.is_none() && is_one_line(head) {
            check(scanner.line()?.unwrap_or_default().1, &place, report);
        } else {
            let (line, text) = scanner.value()?;
            // Going on after stray text would take the pieces of a broken record for records.
            ensure!(
                first == b'{' || json::validate(text).is_ok(),
                "line {line} is not JSON: it holds {}",
                quoted(&String::from_utf8_lossy(text))
            );
            if check(text, &place, report) {
                record(&place, text, in_dump, loader)?;
            }
        }
    }
    Ok(())
}

/// Whether the broken record at the start of `text` ends with its line. If so, only that line is
/// rejected, and the load goes on.
fn is_one_line(text: &[u8]) -> bool {
    let lines = text.split(|byte| b"\r\n".contains(byte));
    let mut lines = lines.filter(|line| !line.trim_ascii().is_empty());
    let (first, next) = (lines.next().unwrap_or_default(), lines.next());
    let is_record = |line: &[u8]| line.starts_with(b"{") && json::validate(line).is_ok();
    !first.trim_ascii().ends_with(b"[")
        && next.is_none_or(|next| !b" \t\"}]".contains(&next[0]) || is_record(next.trim_ascii()))
}

/// `in_dump` is whether the file has shown itself to be a dump of CouchDB.
fn record(place: &Place, body: &[u8], in_dump: &mut bool, loader: &mut Loader) -> Result<()> {
    static MONGO_TYPES: LazyLock<[Finder; 4]> =
        LazyLock::new(|| ["\"$oid\"", "\"$date\"", "\"$binary\"", "\"$number"].map(Finder::new));
    if couchdb::unwrap(place, body, in_dump, loader)? {
        return Ok(());
    }
    if let Some(what) = foreign::record(body).filter(|_| loader.args.format.is_none()) {
        bail!("{place} is {what}, or pass --format json to store it as it is");
    }
    let report = loader.report;
    if couchdb::has_only(
        body,
        &["id", "doc", "flags", "expires", "collection", "xattrs"],
    ) && json::member(body, "doc").is_some()
    {
        report.note("Each line is stored whole; to store only its \"doc\", pass --format bulk");
    }
    if MONGO_TYPES.iter().any(|name| name.find(body).is_some()) {
        report.note("MongoDB's wrappers, such as {\"$date\":..}, are kept as they are written");
    }
    loader.record(place, body, Source::Json)
}
