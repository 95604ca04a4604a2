//! `taproom bulk`: a file of writes, sent as one request so that it can be atomic.

use std::fs::File;
use std::io::{self, Read, Write as _};
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::json;
use taproom_client::{Client, Error};
use taproom_store::CollectionName;

use super::load::Stream;
use super::terminal::{counted, say};

const MAX_REQUEST_MIB: u64 = 64;

#[derive(clap::Args)]
pub struct Args {
    /// The bucket to write to
    bucket: String,
    /// JSON lines such as {"id":..,"doc":..}; - is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Apply every line or none
    #[arg(long)]
    atomic: bool,
    /// The collection for the lines that do not name one
    #[arg(long, value_name = "SCOPE.NAME", default_value_t)]
    collection: CollectionName,
    /// Wait until the writes would survive a power loss
    #[arg(long)]
    persist: bool,
}

pub async fn run(args: Args, client: &Client) -> Result<()> {
    let lines = if args.file.as_os_str() == "-" {
        read_lines(io::stdin()).context("cannot read standard input")?
    } else {
        (File::open(&args.file).map_err(anyhow::Error::from))
            .and_then(read_lines)
            .with_context(|| format!("cannot read {}", args.file.display()))?
    };
    let bucket = client.bucket(&args.bucket);
    let mut write = bucket
        .collection(args.collection.as_str())
        .write_text(lines);
    if args.atomic {
        write = write.atomic();
    }
    if args.persist {
        write = write.persist();
    }
    let report = match write.await {
        Err(error @ Error::LineRefused { .. }) => bail!("nothing was written: {error}"),
        other => other?,
    };
    for error in &report.errors {
        say(format_args!(
            "Rejected line {}: {}",
            error.line, error.reason
        ));
    }
    let rejected = report.errors.len() as u64;
    let summary =
        json!({"written": report.written, "overwritten": report.overwritten, "rejected": rejected});
    let printed = writeln!(io::stdout(), "{summary}");
    // Checked before `printed`, since a closed pipe would count as success.
    ensure!(
        rejected == 0,
        "{} rejected",
        counted(rejected, "line was", "lines were")
    );
    Ok(printed?)
}

fn read_lines(source: impl Read) -> Result<Vec<u8>> {
    let (mut lines, limit_bytes) = (Vec::new(), MAX_REQUEST_MIB << 20);
    let text = Stream::new(source).unpack()?.decode(None);
    ensure!(
        text.take(limit_bytes + 1).read_to_end(&mut lines)? as u64 <= limit_bytes,
        "it is over {MAX_REQUEST_MIB} MiB; use `taproom load --format bulk`"
    );
    ensure!(!lines.trim_ascii().is_empty(), "it is empty");
    Ok(lines)
}
