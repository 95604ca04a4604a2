//! `taproom changes`: the change feed as JSON lines.
//!
//! A cursor is given out only after the rows before it, so a script that is cut off may see a row
//! again but never misses one.

use std::fs::File;
use std::io::{self, BufWriter, Read as _, Write as _};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use taproom_client::{ChangePage, ChangeQuery, Client, Error};
use taproom_store::Bookmark;

use super::replace::replace_file;
use super::terminal::{json_line, say};

const PAGE_ROWS: u64 = 1000;
/// Fewer, since a page is held in memory.
const PAGE_ROWS_WITH_DOCS: u64 = 100;
const MAX_CURSOR_FILE_BYTES: u64 = 64 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// The bucket to read
    bucket: String,
    /// Start after this cursor, or at `now` [default: from the beginning, so every document]
    #[arg(long, value_name = "CURSOR")]
    since: Option<String>,
    /// Keep the cursor in this file. If it exists, start there instead of at --since
    #[arg(long, value_name = "FILE")]
    cursor_file: Option<PathBuf>,
    /// Wait for more changes, also while the server restarts
    #[arg(long, short)]
    follow: bool,
    /// Stop after N rows, or a little later so as not to split an atomic write
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Add each row's document
    #[arg(long)]
    include_docs: bool,
    /// Only keys that start with this
    #[arg(long)]
    prefix: Option<String>,
    /// Only documents of this type, and every deletion
    #[arg(long = "type", value_name = "TYPE")]
    document_type: Option<String>,
    /// The collection to read; '*' is all of them
    #[arg(long, value_name = "SCOPE.NAME", default_value = "_default._default")]
    collection: String,
}

impl Args {
    fn query(&self) -> Result<ChangeQuery> {
        let mut query = ChangeQuery::new();
        let stored = self.cursor_file.as_deref().map(read_cursor).transpose()?;
        if let Some(cursor) = stored.flatten().or_else(|| self.since.clone()) {
            query = query.since(cursor);
        }
        if let Some(prefix) = &self.prefix {
            query = query.prefix(prefix);
        }
        if let Some(name) = &self.document_type {
            query = query.document_type(name);
        }
        if self.include_docs {
            query = query.include_docs();
        }
        Ok(query)
    }
}

pub async fn run(args: Args, client: &Client) -> Result<()> {
    let collection = client.bucket(&args.bucket).collection(&args.collection);
    let mut query = args.query()?;
    let mut follower = collection.follow_changes(query.clone());
    let page_rows = if args.include_docs {
        PAGE_ROWS_WITH_DOCS
    } else {
        PAGE_ROWS
    };
    let mut rows_left = args.limit.unwrap_or(u64::MAX);
    loop {
        let limit = rows_left.min(page_rows);
        let page = if args.follow {
            follower.set_limit(limit);
            follower.next().await
        } else {
            collection.changes(&query.clone().limit(limit)).await
        };
        let page = match page {
            Err(Error::Gone(why)) => bail!(
                "the cursor is gone ({why}); start again without --since, and with no cursor file"
            ),
            other => other?,
        };
        print(&page)?;
        if let Some(path) = &args.cursor_file {
            replace_file(path, async |file| Ok(writeln!(file, "{}", page.next)?))
                .await
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        rows_left = rows_left.saturating_sub(page.rows.len() as u64);
        if rows_left == 0 || !(page.more || args.follow) {
            say(format_args!("Resume with --since {}", page.next));
            return Ok(());
        }
        query = query.since(page.next);
    }
}

fn print(page: &ChangePage) -> Result<()> {
    let mut out = BufWriter::new(io::stdout());
    for row in &page.rows {
        writeln!(out, "{}", json_line(&serde_json::to_string(row)?))?;
    }
    Ok(out.flush()?)
}

fn read_cursor(path: &Path) -> Result<Option<String>> {
    let mut text = String::new();
    let read = |file: File| file.take(MAX_CURSOR_FILE_BYTES).read_to_string(&mut text);
    match File::open(path).and_then(read) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let cursor = text.trim_start_matches('\u{feff}').trim();
    ensure!(
        cursor.parse::<Bookmark>().is_ok(),
        "{} does not hold a cursor; name a file that does, or one that does not exist yet",
        path.display()
    );
    Ok(Some(cursor.to_owned()))
}
