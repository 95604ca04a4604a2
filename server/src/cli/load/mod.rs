//! `taproom load`: from whatever file a user has to documents in a bucket.
//!
//! ```text
//! archive ─> file ─┬─ json ──┬─> Loader ─> Target: batches to `_bulk`, or a dry run
//!                  └─ table ─┘     '─────> Keys, Revisions, Report
//! ```
//!
//! The readers are plain blocking code that hands one record at a time to the [`Loader`], so no
//! document is held for long. A fault in one record rejects that record and the load goes on; a
//! fault that leaves the rest in doubt is an error and stops it. Either way the summary accounts
//! for every record read. A chain of backups, or the backup of a server, goes by way of `restore`.

mod archive;
mod args;
mod chain;
mod file;
mod foreign;
mod header;
mod indexes;
mod json;
mod keys;
mod loader;
mod manifest;
mod members;
mod outline;
mod report;
mod restore;
mod revisions;
mod sample;
mod stream;
mod table;
mod target;
mod template;

use std::fs::File;
use std::io::{self, Read};

use anyhow::{Context as _, Result};
use taproom_client::Client;

pub use args::Args;
pub use header::{SERVER_VERSION, describe_source};
use loader::Loader;
pub use outline::{Outline, ServerHeader};
pub use report::TOO_LARGE;
use report::{Place, Report};
pub use stream::Stream;

pub async fn run(args: Args, client: &Client) -> Result<()> {
    let client = client.clone();
    let load = move || {
        if !args.increments.is_empty() || Outline::is_of_server(&args.path) {
            return restore::run(&args, &client);
        }
        let report = Report::new();
        let mut loader = Loader::new(&args, client, &report);
        let outcome = read(&mut loader);
        loader.finish(outcome)
    };
    tokio::task::spawn_blocking(load).await?
}

fn read(loader: &mut Loader) -> Result<()> {
    let path = &loader.args.path;
    let mut place = Place::file(&path.to_string_lossy());
    let outcome = if path.as_os_str() == "-" {
        place = Place::file("standard input");
        read_file(io::stdin().lock(), None, &place, loader)
    } else if path.is_dir() {
        archive::read_folder(path, loader)
    } else {
        let file = File::open(path).with_context(|| format!("cannot open {place}"))?;
        let metadata = file.metadata()?;
        let seekable = metadata.is_file().then_some(&file);
        seekable.inspect(|_| loader.report.expect_bytes(metadata.len()));
        read_file(&file, seekable, &place, loader)
    };
    outcome.with_context(|| format!("cannot load {place}"))
}

/// `seekable` is the file behind `source`, if it can be read again.
fn read_file(
    source: impl Read,
    seekable: Option<&File>,
    place: &Place,
    loader: &mut Loader,
) -> Result<()> {
    let mut source = Stream::new(loader.report.progress.wrap_read(source));
    if let Some(file) = seekable
        && source.is_zip()?
    {
        return archive::read_zip(file, loader);
    }
    let mut bytes = source.unpack()?;
    if bytes.is_zip()? {
        return archive::read_zip(&bytes.spool()?, loader);
    }
    file::read(bytes.decode(loader.args.encoding), seekable, place, loader)
}
