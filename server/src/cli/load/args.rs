//! The flags of `taproom load`.

use std::path::PathBuf;

use encoding_rs::Encoding;
use taproom_store::CollectionName;

use super::template::Template;

#[derive(clap::Args)]
pub struct Args {
    /// A file or folder; - is standard input
    pub path: PathBuf,
    /// Incremental backups to restore after the full one at PATH, oldest first
    #[arg(value_name = "INCREMENTAL")]
    pub increments: Vec<PathBuf>,
    /// The bucket, which is created if need be [default: named after the file]
    #[arg(long, env = "TAPROOM_BUCKET")]
    pub bucket: Option<String>,
    /// The collection, which is created if need be [default: the input's own, or the default one]
    #[arg(long, value_name = "SCOPE.NAME", conflicts_with = "with_reviews")]
    pub collection: Option<CollectionName>,
    /// How to make keys, such as `beer::%name%::#MONO_INCR#` [default: each record's _id or id]
    #[arg(long, alias = "generate-key", value_name = "TEMPLATE")]
    pub key: Option<Template>,
    /// Leave these top-level fields out of what is stored
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub ignore_fields: Vec<String>,
    /// Add generated users, ratings and comments to the beers
    #[arg(long)]
    pub with_reviews: bool,
    /// Check all the input and print the first N documents, without a server
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, default_missing_value = "5")]
    pub dry_run: Option<u64>,
    /// The RAM quota of the bucket, if it has to be created
    #[arg(long, value_name = "MIB")]
    pub ram_quota: Option<u64>,
    /// The name for a design document that has no _id [default: named after the file]
    #[arg(long, value_name = "NAME")]
    pub design: Option<String>,
    /// How to read the input [default: detected]
    #[arg(long)]
    pub format: Option<Format>,
    /// The encoding of text with no byte order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,
    #[command(flatten)]
    pub table: TableOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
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

#[derive(clap::Args)]
#[command(next_help_heading = "CSV and TSV")]
pub struct TableOptions {
    /// The character between cells, or `tab` [default: detected]
    #[arg(long, alias = "field-separator", value_name = "CHARACTER", value_parser = separator)]
    pub separator: Option<u8>,
    /// Read quotation marks as ordinary text
    #[arg(long)]
    pub no_quotes: bool,
    /// The line that names the columns [default: the first that has as many cells as the data]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub header_line: Option<u64>,
    /// Names for the columns. The file is taken to have no header, unless --header-line names
    /// the one to replace
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub columns: Vec<String>,
    /// Leave out the rows that start at these lines, such as a row of units
    #[arg(long, value_name = "NUMBERS", value_delimiter = ',')]
    pub skip_lines: Vec<u64>,
    /// Fill short rows with empty cells, instead of rejecting them
    #[arg(long)]
    pub pad_rows: bool,
    /// Keep these columns as text; '*' is all of them
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub text: Vec<String>,
    /// The decimal mark, as in 1.5 or 1,5 [default: detected]
    #[arg(long)]
    pub decimal: Option<Decimal>,
    /// Leave empty cells out, instead of storing "" or null
    #[arg(long)]
    pub omit_empty: bool,
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("expected one ASCII character, or `tab`"),
    }
}

/// A number's decimal mark. The other of the two may group its thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Decimal {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}
