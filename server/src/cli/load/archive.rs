//! Folders and zip archives, in the layout of Couchbase's samples or in none.
//!
//! Under `docs/` each JSON file is one document, keyed by its name, and under `design_docs/`
//! one design document. Elsewhere a JSON file is one document too, unless it plainly holds many.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use taproom_store::MAX_DOCUMENT_BYTES;
use walkdir::WalkDir;
use zip::ZipArchive;

use super::input::{self, extension, stem};
use super::report::Place;
use super::{Loader, json};

const NOT_DATA: &str = "it is hidden, or was left by an archiver";

pub fn read_folder(root: &Path, loader: &mut Loader) -> Result<()> {
    loader.report.start_progress(None);
    // So that loading `beer-sample/design_docs` means what it does inside `beer-sample`.
    let root_name = root.file_name().unwrap_or_default().to_string_lossy();
    let mut entries = WalkDir::new(root)
        .follow_links(true)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter();
    while let Some(entry) = entries.next() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                loader
                    .report
                    .reject(&Place::file(&root.to_string_lossy()), error);
                continue;
            }
        };
        let name = entry.relative_path().to_string_lossy();
        let (place, role) = (Place::file(&name), Role::of(&format!("{root_name}/{name}")));
        if is_clutter(&entry.file_name().to_string_lossy(), role) {
            loader.report.skip(&place, NOT_DATA);
            if entry.file_type().is_dir() {
                entries.skip_current_dir();
            }
        } else if entry.file_type().is_dir() {
            // Its files follow.
        } else if !entry.file_type().is_file() {
            loader.report.skip(&place, "it is not a regular file");
        } else if entry.file_name().to_str().is_none() {
            loader.report.reject(&place, "its name is not UTF-8");
        } else {
            match File::open(entry.path()) {
                Ok(file) => {
                    let file = loader.report.progress.wrap_read(file);
                    read_entry(file, role, &place, loader)?;
                }
                Err(error) => loader.report.reject(&place, error),
            }
        }
    }
    Ok(())
}

pub fn read_zip(file: &File, loader: &mut Loader) -> Result<()> {
    const DAMAGED: &str = "the zip archive is truncated or damaged";
    let mut zip = ZipArchive::new(BufReader::new(file)).context(DAMAGED)?;
    ensure!(
        zip.index_for_name("[Content_Types].xml").is_none(),
        "it is a spreadsheet or other office file; save it as CSV"
    );
    loader.report.start_progress(Some(file.metadata()?.len()));
    if zip.has_duplicate_names() {
        let place = Place::file("older copies");
        loader.report.skip(
            &place,
            "where the archive repeats a file's name, only the last is read",
        );
    }
    for index in 0..zip.len() {
        let entry = zip
            .by_index(index)
            .context("cannot unpack a file in the zip archive")?;
        loader.report.progress.set_position(entry.header_start());
        // Many archivers write UTF-8 names without setting the flag that says so.
        let name = match std::str::from_utf8(entry.name_raw()) {
            Ok(name) => name.replace('\\', "/"),
            Err(_) => entry.name().context(DAMAGED)?.replace('\\', "/"),
        };
        let (place, role) = (Place::file(&name), Role::of(&name));
        if entry.is_dir() {
            // Its files are entries of their own.
        } else if name.split('/').any(|part| is_clutter(part, role)) {
            loader.report.skip(&place, NOT_DATA);
        } else if entry.is_symlink() {
            loader.report.skip(&place, "it is a link");
        } else {
            read_entry(entry, role, &place, loader)?;
        }
    }
    Ok(())
}

/// Under `docs/`, a name such as `.38-special.json` is a key like any other.
fn is_clutter(name: &str, role: Role) -> bool {
    let is_key = role == Role::Document && extension(name) == "json" && !name.starts_with("._");
    name == "__MACOSX" || (name.starts_with('.') && name != "." && !is_key)
}

/// What the folders above a JSON file say it is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Document,
    Design,
    Unknown,
}

impl Role {
    fn of(path: &str) -> Self {
        let role = path.rsplit('/').skip(1).find_map(|folder| match folder {
            "docs" => Some(Self::Document),
            "design_docs" => Some(Self::Design),
            _ => None,
        });
        role.unwrap_or(Self::Unknown)
    }
}

fn read_entry(source: impl Read, role: Role, place: &Place, loader: &mut Loader) -> Result<()> {
    let extension = extension(&place.file);
    if !["json", "jsonl", "ndjson", "csv", "tsv"].contains(&extension.as_str()) {
        loader.report.skip(
            place,
            "its name does not end in .json, .jsonl, .ndjson, .csv or .tsv",
        );
        return Ok(());
    }
    let read = || {
        let mut text = input::unpack(source)?.decode(loader.args.encoding)?;
        let holds_many = match role {
            _ if extension != "json" => true,
            Role::Design => false,
            _ if loader.args.format.is_some() => true,
            Role::Unknown => json::holds_many(&text.head),
            Role::Document => {
                if json::holds_many(&text.head) {
                    loader
                        .report
                        .note("A file under docs/ is one document, even a list; see --format");
                }
                false
            }
        };
        if holds_many {
            return input::read_text(text, None, place, loader);
        }
        text.extend_head(MAX_DOCUMENT_BYTES + 1)?;
        if text.head.len() > MAX_DOCUMENT_BYTES {
            loader
                .report
                .reject(place, "it is over the limit of 20 MiB for a document");
        } else if !json::check(&text.head, place, &mut loader.report) {
            // Rejected.
        } else if role != Role::Design {
            loader.file(place, stem(&place.file), &text.head)?;
        } else if taproom_store::json::member(&text.head, "statements").is_some() {
            loader.report.skip(
                place,
                "it defines SQL++ indexes, which Taproom does not have",
            );
        } else {
            loader.design(place, &text.head)?;
        }
        Ok(())
    };
    read().with_context(|| place.to_string())
}
