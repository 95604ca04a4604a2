//! Restoring what `taproom export` wrote: a header line, a line for each document in `_bulk`'s
//! form, and a count. Document lines go to the server untouched.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde::Deserialize;
use serde_json::{Map, Value};
use taproom_client::{Client, Method, escape};
use taproom_store::json;

use super::Loader;
use super::json::{Scanner, check};
use super::report::Place;
use crate::cli::terminal::counted;

/// The member that marks a header, and holds the format's version.
pub const MARKER: &str = "taproom_export";
const VERSION: &[u8] = b"1";

/// Everything about a bucket but its documents.
#[derive(Deserialize)]
pub struct Header {
    pub bucket: String,
    pub settings: Map<String, Value>,
    guardrails: Value,
    blocked: Vec<ListedKey>,
    allowed: Vec<ListedKey>,
    /// The exact text of each.
    design_docs: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum ListedKey {
    Text(String),
    Entry {
        key: Option<String>,
        key_base64: Option<String>,
        expires: Option<u64>,
    },
}

impl ListedKey {
    /// The end of the path that puts it on a list.
    fn path(&self) -> Result<String> {
        let (key, expires) = match self {
            Self::Text(key) => (key.clone().into_bytes(), &None),
            Self::Entry {
                key_base64: Some(key),
                expires,
                ..
            } => (BASE64_STANDARD.decode(key)?, expires),
            Self::Entry { key, expires, .. } => (
                key.clone().context("a listed key is missing")?.into_bytes(),
                expires,
            ),
        };
        let query = expires
            .map(|time| format!("?expires={time}"))
            .unwrap_or_default();
        Ok(format!("{}{query}", percent_encode(&key, NON_ALPHANUMERIC)))
    }
}

impl Header {
    /// Applies all but the design documents. Done after the data, which a block would refuse.
    pub async fn restore(&self, client: &Client, bucket: &str) -> Result<()> {
        let bucket = escape(bucket);
        let settings = Value::Object(self.settings.clone());
        client
            .request(
                Method::POST,
                &format!("/pools/default/buckets/{bucket}"),
                Some(&settings),
            )
            .await?;
        client
            .request(
                Method::PUT,
                &format!("/{bucket}/_guardrails"),
                Some(&self.guardrails),
            )
            .await?;
        for (list, keys) in [("_blocked", &self.blocked), ("_allowed", &self.allowed)] {
            for key in keys {
                client
                    .request(
                        Method::PUT,
                        &format!("/{bucket}/{list}/{}", key.path()?),
                        None,
                    )
                    .await?;
            }
        }
        Ok(())
    }
}

/// Reads a backup or, if there is no header, bare lines of `_bulk`'s form.
pub fn read(mut scanner: Scanner, file: &Place, loader: &mut Loader) -> Result<()> {
    let args = loader.args;
    ensure!(
        args.key.is_none() && args.ignore_fields.is_empty() && !args.with_reviews,
        "a backup is restored as it is: leave out --key, --ignore-fields and --with-reviews"
    );
    let (mut records, mut awaits_count) = (0_u64, false);
    while let Some((line, text)) = scanner.line()? {
        let place = file.at(line);
        if records == 0 && !awaits_count && json::member(text, MARKER).is_some() {
            read_header(text, &place, loader).context("the backup's first line is unusable")?;
            awaits_count = true;
        } else if let Some(count) = count_in(text) {
            let count = String::from_utf8_lossy(count);
            ensure!(
                !awaits_count || count == records.to_string(),
                "the backup is damaged: its count is {count}, but it holds {}",
                counted(records, "document", "documents")
            );
            ensure!(
                scanner.peek()?.is_none(),
                "there is more after the backup's end at line {line}"
            );
            return Ok(());
        } else {
            records += 1;
            // A document at the depth limit is past it inside a line, so that fault is left to
            // the server, which judges the document apart.
            let holds_json =
                || json::member(text, "doc").is_some_and(|doc| json::validate(doc).is_ok());
            let is_sound = json::validate(text).is_ok() || (text.ends_with(b"}") && holds_json());
            if is_sound || check(text, &place, &mut loader.report) {
                loader.target.bulk_line(&place, text, &mut loader.report)?;
            }
        }
    }
    if awaits_count {
        bail!(
            "the backup is truncated: it ends after {}, without its count",
            counted(records, "document", "documents")
        );
    }
    Ok(())
}

/// The number in a backup's last line, if this is that line.
fn count_in(line: &[u8]) -> Option<&[u8]> {
    let (name, count) = json::members(line).next()?;
    (name == b"count" && json::validate(line).is_ok()).then_some(count)
}

fn read_header(text: &[u8], place: &Place, loader: &mut Loader) -> Result<()> {
    ensure!(
        json::member(text, MARKER) == Some(VERSION),
        "it was written by a newer Taproom"
    );
    ensure!(
        loader.backup.is_none(),
        "this is a second backup; load them one at a time"
    );
    let mut header: Header = serde_json::from_slice(text)?;
    loader.target.adopt(&mut header);
    for (name, body) in &header.design_docs {
        loader.named_design(place, name, body.as_bytes())?;
    }
    loader.backup = Some(header);
    Ok(())
}
