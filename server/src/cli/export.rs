//! `taproom export`: saves the server's snapshot of a bucket, or of each in turn, and checks that
//! all of it came.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context as _, Result, bail, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;
use taproom_client::{Client, Error, Export, Method};
use taproom_store::{Bookmark, CollectionName};

use super::load::{Outline, SERVER_VERSION, ServerHeader, describe_source};
use super::replace::replace_file;
use super::terminal::{counted, progress_bar, say};

/// Room for the last line, which is the count or else the server's error.
const TAIL_BYTES: usize = 4096;
/// Read here and not by clap, which would refuse `--all` whenever the variable is set.
const BUCKET_VARIABLE: &str = "TAPROOM_BUCKET";

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, help = format!("The bucket to export [env: {BUCKET_VARIABLE}]"))]
    #[arg(required = env::var_os(BUCKET_VARIABLE).is_none())]
    bucket: Option<String>,
    /// Export only this collection [default: all]
    #[arg(long, value_name = "SCOPE.NAME")]
    collection: Option<CollectionName>,
    /// Export every bucket, and the users with the keys derived from their passwords
    // It needs --out, since a file that the shell makes is usually readable by everyone.
    #[arg(long, conflicts_with_all = ["bucket", "collection"], requires = "out")]
    all: bool,
    /// Export only what has changed since this backup, or since the cursor in its first line
    #[arg(long, value_name = "FILE|CURSOR")]
    since: Option<PathBuf>,
    /// The file to write, gzipped if its name ends in .gz [default: -, standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

/// What to ask the server for.
struct Plan {
    server: Option<ServerHeader>,
    parts: Vec<Part>,
}

struct Part {
    bucket: String,
    collection: Option<CollectionName>,
    since: Option<String>,
}

pub async fn run(args: Args, client: &Client) -> Result<()> {
    let out = args.out.filter(|path| path.as_os_str() != "-");
    if let (Some(since), Some(out)) = (&args.since, &out)
        && let (Ok(since), Ok(out)) = (fs::canonicalize(since), fs::canonicalize(out))
    {
        ensure!(
            since != out,
            "--out would replace the backup that this one adds to"
        );
    }
    let since = args.since.as_deref();
    let plan = if args.all {
        Plan::of_server(client, since).await?
    } else {
        let bucket = args.bucket.map_or_else(|| env::var(BUCKET_VARIABLE), Ok);
        Plan::of_bucket(bucket.context(BUCKET_VARIABLE)?, args.collection, since)?
    };
    let summaries = match &out {
        None => plan.write(client, &mut io::stdout()).await?,
        Some(path) => (plan.save(client, path).await)
            .with_context(|| format!("cannot export to {}", path.display()))?,
    };
    for summary in summaries {
        say(format_args!("Exported {summary}"));
    }
    Ok(())
}

impl Plan {
    fn of_bucket(
        bucket: String,
        collection: Option<CollectionName>,
        since: Option<&Path>,
    ) -> Result<Self> {
        let source = describe_source(&bucket, collection.as_ref());
        let since = since.map(|since| cursor_of(since, &source)).transpose()?;
        Ok(Self {
            server: None,
            parts: vec![Part {
                bucket,
                collection,
                since,
            }],
        })
    }

    async fn of_server(client: &Client, since: Option<&Path>) -> Result<Self> {
        let earlier = since.map(Outline::read).transpose()?;
        let earlier_id = earlier.as_ref().map(|earlier| {
            let id = earlier.server.as_ref().map(|server| server.id.clone());
            id.with_context(|| format!("{} was not made with --all", earlier.place))
        });
        let since = earlier_id.transpose()?;
        // Only an administrator may read these. So if this succeeds, no bucket is hidden below.
        let accounts = client.request(Method::GET, "/_accounts", None).await?;
        let mut buckets: Vec<_> = client
            .buckets()
            .await?
            .into_iter()
            .map(|it| it.name)
            .collect();
        buckets.sort();
        let cursor = |bucket| earlier.as_ref()?.section(bucket)?.header.cursor.clone();
        let parts = buckets.iter().map(|bucket| Part {
            bucket: bucket.clone(),
            collection: None,
            since: cursor(bucket),
        });
        Ok(Self {
            parts: parts.collect(),
            server: Some(ServerHeader {
                version: SERVER_VERSION,
                id: uuid::Uuid::new_v4().to_string(),
                since,
                buckets,
                accounts,
            }),
        })
    }

    async fn save(&self, client: &Client, path: &Path) -> Result<Vec<String>> {
        let is_gzip = path.extension().is_some_and(|extension| extension == "gz");
        replace_file(path, async |file| {
            if !is_gzip {
                return self.write(client, file).await;
            }
            let mut gzip = GzEncoder::new(file, Compression::fast());
            let summaries = self.write(client, &mut gzip).await?;
            gzip.finish()?;
            Ok(summaries)
        })
        .await
    }

    /// Returns a phrase for each thing that it wrote, such as "5 documents from beers".
    async fn write(&self, client: &Client, out: &mut impl Write) -> Result<Vec<String>> {
        let mut summaries = Vec::new();
        if let Some(server) = &self.server {
            writeln!(out, "{}", serde_json::to_string(server)?)?;
            summaries.push("the users and groups".into());
        }
        for part in &self.parts {
            let count = copy(part.start(client).await?, out).await?;
            let count = match part.since {
                Some(_) => counted(count, "change", "changes"),
                None => counted(count, "document", "documents"),
            };
            summaries.push(format!("{count} from {}", part.source()));
        }
        Ok(summaries)
    }
}

impl Part {
    fn source(&self) -> String {
        describe_source(&self.bucket, self.collection.as_ref())
    }

    async fn start(&self, client: &Client) -> Result<Export> {
        let bucket = client.bucket(&self.bucket);
        let collection = self
            .collection
            .as_ref()
            .map(|name| bucket.collection(name.as_str()));
        let export = match (collection, &self.since) {
            (None, None) => bucket.export().await,
            (None, Some(cursor)) => bucket.export_since(cursor).await,
            (Some(collection), None) => collection.export().await,
            (Some(collection), Some(cursor)) => collection.export_since(cursor).await,
        };
        match export {
            Err(Error::Gone(why)) => bail!(
                "the changes to {} are no longer known ({why}); make a full backup, without --since",
                self.source()
            ),
            other => Ok(other?),
        }
    }
}

/// The cursor that `--since` gives for a backup of `source`.
fn cursor_of(since: &Path, source: &str) -> Result<String> {
    if let Some(cursor) = since
        .to_str()
        .filter(|text| text.parse::<Bookmark>().is_ok())
    {
        return Ok(cursor.to_owned());
    }
    // All of it is read: a backup that added to a truncated one could never be restored.
    let earlier = Outline::read(since)?;
    let place = &earlier.place;
    ensure!(
        earlier.server.is_none(),
        "{place} was made with --all, so add to it with --all"
    );
    let header = &earlier.sections[0].header;
    let held = header.source();
    ensure!(
        held == source,
        "{place} is a backup of {held}, not of {source}"
    );
    (header.cursor.clone())
        .with_context(|| format!("{place} is too old to have a cursor; make a full backup"))
}

/// Copies the snapshot, and returns the number of documents in it.
async fn copy(mut export: Export, out: &mut impl Write) -> Result<u64> {
    let progress = progress_bar(None);
    let (mut lines, mut tail) = (0, Vec::new());
    while let Some(chunk) = export.chunk().await.context("the export is incomplete")? {
        out.write_all(&chunk)?;
        progress.inc(chunk.len() as u64);
        lines += memchr::memchr_iter(b'\n', &chunk).count() as u64;
        tail.extend_from_slice(&chunk[chunk.len().saturating_sub(TAIL_BYTES)..]);
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
    }
    out.flush()?;
    // The first line holds the settings, and the last the count.
    let count = lines.saturating_sub(2);
    let last_line = tail
        .trim_ascii_end()
        .rsplit(|&byte| byte == b'\n')
        .next()
        .unwrap_or_default();
    let end: Value = serde_json::from_slice(last_line).unwrap_or_default();
    let reason = end["reason"]
        .as_str()
        .unwrap_or("the server stopped before the end");
    ensure!(end["count"] == count, "the export is incomplete: {reason}");
    Ok(count)
}
