//! `taproom load`: from whatever file a user has to documents in a bucket.
//!
//! ```text
//! input ─┬─ archive ─┐
//!        ├─ json ────┼─> Loader ──> Target: batches to `_bulk`, or a dry run
//!        └─ table ───┘     '──────> Report: every record's fate
//! ```
//!
//! The readers are plain blocking code that hands one record at a time to the [`Loader`], so
//! memory does not grow with the input. A fault in one record rejects that record and the load
//! goes on; a fault that leaves the rest in doubt is an error and stops it. Either way the
//! summary accounts for every record read.

mod archive;
mod backup;
mod input;
mod json;
mod key;
mod loader;
mod report;
mod table;
mod target;

use std::path::PathBuf;

use anyhow::Result;
use encoding_rs::Encoding;
use taproom_client::Client;

use key::Template;
use loader::Loader;

#[derive(clap::Args)]
pub struct Args {
    /// A file or folder; - is standard input
    path: PathBuf,
    /// The bucket, which is created if need be [default: named after the file]
    #[arg(long, env = "TAPROOM_BUCKET")]
    bucket: Option<String>,
    /// How to make keys, such as `beer::%name%::#MONO_INCR#` [default: the field _id or id]
    #[arg(long, alias = "generate-key", value_name = "TEMPLATE")]
    key: Option<Template>,
    /// Leave these top-level fields out of what is stored
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    ignore_fields: Vec<String>,
    /// Add generated users, ratings and comments to the beers
    #[arg(long)]
    with_reviews: bool,
    /// Check all the input and print the first N documents, without a server
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, default_missing_value = "5")]
    dry_run: Option<u64>,
    /// The RAM quota of the bucket, if it has to be created
    #[arg(long, value_name = "MIB")]
    ram_quota: Option<u64>,
    /// The name for a design document that has no _id [default: named after the file]
    #[arg(long, value_name = "NAME")]
    design: Option<String>,
    /// How to read the input [default: told from its content]
    #[arg(long)]
    format: Option<Format>,
    /// The encoding of text with no byte order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    #[command(flatten)]
    table: table::Options,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// One JSON document a line, whatever its shape
    Lines,
    /// JSON in any layout: an array, a CouchDB dump, or one value after another
    #[value(alias = "list")]
    Json,
    /// A table with any separator
    #[value(alias = "tsv")]
    Csv,
    /// Lines of {"id":..,"doc":..}, as in a backup
    Bulk,
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("expected a name such as windows-1252, utf-16le or shift_jis")
}

pub async fn run(args: Args, client: &Client) -> Result<()> {
    let client = client.clone();
    let load = move || {
        let mut loader = Loader::new(&args, client);
        let outcome = input::read(&mut loader);
        loader.finish(outcome)
    };
    tokio::task::spawn_blocking(load).await?
}
