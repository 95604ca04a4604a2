//! CouchDB's two wrappers: the `rows` of `_all_docs`, and the `docs` of `_bulk_docs` or `_find`.
//! Documents keep `_id` and `_rev`, because their views read them.

use anyhow::{Result, bail, ensure};
use taproom_store::json::{self, member};

use super::{Scanner, each_element, record};
use crate::cli::load::Loader;
use crate::cli::load::report::{Place, quoted};

/// What may stand beside the list. An object with anything else is a document, not a wrapper.
const BOOKKEEPING: [&[u8]; 7] = [
    b"total_rows",
    b"offset",
    b"update_seq",
    b"new_edits",
    b"bookmark",
    b"warning",
    b"execution_stats",
];

/// Whether `head` starts with a wrapper, as far as it shows.
pub fn is_wrapper(head: &[u8]) -> bool {
    let mut lists = json::members(head).filter(|(name, _)| !BOOKKEEPING.contains(name));
    let (Some((name, list @ [b'[', ..])), None) = (lists.next(), lists.next()) else {
        return false;
    };
    match (name, json::elements(list).next()) {
        (b"docs" | b"rows", None) => true,
        (b"docs", Some(first)) => first.starts_with(b"{"),
        (b"rows", Some(first)) => member(first, "key").or(member(first, "doc")).is_some(),
        _ => false,
    }
}

/// Reads one wrapper. There may be several, if the dump was fetched in pages.
pub fn read(scanner: &mut Scanner, file: &Place, loader: &mut Loader) -> Result<()> {
    let broken = |scanner: &Scanner| {
        format!(
            "line {}: the CouchDB dump is truncated or malformed",
            scanner.line
        )
    };
    ensure!(scanner.take(b'{')?, broken(scanner));
    loop {
        let (line, name) = scanner.value()?;
        let name = json::string(name).unwrap_or_default().into_owned();
        ensure!(scanner.take(b':')?, broken(scanner));
        match name.as_str() {
            "rows" => each_element(scanner, file, loader, row)?,
            "docs" => each_element(scanner, file, loader, document)?,
            _ if BOOKKEEPING.contains(&name.as_bytes()) => drop(scanner.value()?),
            _ => bail!(
                "line {line}: this began like a CouchDB dump, but has a member {}; \
                 if it is a document, pass --format lines",
                quoted(&name)
            ),
        }
        if scanner.take(b'}')? {
            return Ok(());
        }
        ensure!(scanner.take(b',')?, broken(scanner));
    }
}

fn row(place: &Place, row: &[u8], loader: &mut Loader) -> Result<()> {
    match (member(row, "error"), member(row, "doc")) {
        (Some(b"\"not_found\""), _) => loader.report.skip(place, "the dump says not_found"),
        (Some(error), _) => {
            let error = String::from_utf8_lossy(error);
            loader
                .report
                .reject(place, format_args!("the dump holds the error {error}"));
        }
        (_, Some(b"null")) => loader.report.skip(place, "the document was deleted"),
        (_, None) => bail!("the dump has keys but no documents; fetch it with include_docs=true"),
        (_, Some(body)) => {
            // Couchbase lists its design documents as `{"doc":{"meta":{"id":..},"json":..}}`.
            let id = member(body, "meta").and_then(|meta| json::string(member(meta, "id")?));
            return match (
                id,
                member(body, "json"),
                member(row, "id").and_then(json::string),
            ) {
                (Some(id), Some(design), None) => loader.named_design(place, &id, design),
                (_, _, Some(key)) if member(body, "_id").is_none() && loader.args.key.is_none() => {
                    loader.document(place, &key, body)
                }
                _ => document(place, body, loader),
            };
        }
    }
    Ok(())
}

fn document(place: &Place, body: &[u8], loader: &mut Loader) -> Result<()> {
    if member(body, "_attachments").is_some() {
        loader
            .report
            .note("Attachments are not fetched; _attachments is kept as it is in the dump");
    }
    let lacks_id = member(body, "_id").is_none() && loader.args.key.is_none();
    let Some(rest) = body.strip_prefix(b"{").filter(|_| lacks_id) else {
        return record(place, body, loader);
    };
    loader
        .report
        .note("Documents with no _id get a random one, as in CouchDB; see --key");
    let comma = if json::members(body).next().is_some() {
        ","
    } else {
        ""
    };
    let start = format!("{{\"_id\":\"{}\"{comma}", uuid::Uuid::new_v4().simple());
    record(place, &[start.as_bytes(), rest].concat(), loader)
}
