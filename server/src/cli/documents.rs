//! `taproom get` and `taproom put`. Both pass a document's bytes through untouched.

use std::fs::File;
use std::io::{self, IsTerminal as _, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use taproom_client::{Cas, Client, Error};
use taproom_store::{CollectionName, MAX_DOCUMENT_BYTES};

use super::load::TOO_LARGE;
use super::terminal::{json_line, printable, say};

/// Keys asked for at once, which bounds the size of a reply.
const KEYS_PER_MULTIGET: usize = 100;

#[derive(clap::Args)]
pub struct GetArgs {
    /// The bucket to read
    bucket: String,
    /// One key gives the stored bytes exactly; several give each document and a line break
    #[arg(required = true, value_name = "KEY")]
    keys: Vec<String>,
    /// The collection to read
    #[arg(long, value_name = "SCOPE.NAME", default_value_t)]
    collection: CollectionName,
    /// Print each document's extended attributes, as a line of JSON, instead of its body
    #[arg(long)]
    xattrs: bool,
}

#[derive(clap::Args)]
pub struct PutArgs {
    /// The bucket to write to
    bucket: String,
    /// The document's key
    key: String,
    /// The file to store; - is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// The collection to write to
    #[arg(long, value_name = "SCOPE.NAME", default_value_t)]
    collection: CollectionName,
    /// Expire the document after this long
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    ttl: Option<u32>,
    /// Fail unless the document has this CAS
    #[arg(long)]
    cas: Option<Cas>,
    /// Fail if the document exists
    #[arg(long, conflicts_with = "cas")]
    if_absent: bool,
    /// Wait until the write would survive a power loss
    #[arg(long)]
    persist: bool,
}

pub async fn get(args: GetArgs, client: &Client) -> Result<()> {
    let collection = client
        .bucket(&args.bucket)
        .collection(args.collection.as_str());
    let mut failures = Vec::new();
    if args.xattrs {
        for key in &args.keys {
            match collection.xattrs(key).await {
                Ok(xattrs) => {
                    let line = json_line(&String::from_utf8_lossy(&xattrs.body));
                    writeln!(io::stdout(), "{line}")?;
                }
                Err(error @ (Error::NotFound(_) | Error::Throttled(_))) => {
                    failures.push(format!("{key:?}: {error}"));
                }
                Err(error) => return Err(error.into()),
            }
        }
    } else if let [key] = &args.keys[..] {
        print(&collection.get(key).await?.body, "")?;
    } else {
        for keys in args.keys.chunks(KEYS_PER_MULTIGET) {
            for row in collection.multiget(keys, &[]).await?.rows {
                match row.document {
                    Ok(document) => print(&document.body, "\n")?,
                    Err(error) => failures.push(error.to_string()),
                }
            }
        }
    }
    if !failures.is_empty() {
        bail!(failures.join("; "));
    }
    Ok(())
}

fn print(body: &[u8], ending: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    if out.is_terminal() {
        for line in String::from_utf8_lossy(body).lines() {
            let cells: Vec<_> = line.split('\t').map(printable).collect();
            writeln!(out, "{}", cells.join("\t"))?;
        }
    } else {
        out.write_all(body)?;
        out.write_all(ending.as_bytes())?;
    }
    Ok(out.flush()?)
}

pub async fn put(args: PutArgs, client: &Client) -> Result<()> {
    let body = if args.file.as_os_str() == "-" {
        read_document(io::stdin()).context("cannot read standard input")?
    } else {
        File::open(&args.file)
            .map_err(anyhow::Error::from)
            .and_then(read_document)
            .with_context(|| format!("cannot read {}", args.file.display()))?
    };
    let looks_like_json = matches!(
        body.trim_ascii_start(),
        [b'{' | b'[', ..] | [0xef, 0xbb, 0xbf, ..]
    );
    let fault = serde_json::from_slice::<&serde_json::value::RawValue>(&body).err();

    let collection = client
        .bucket(&args.bucket)
        .collection(args.collection.as_str());
    let mut write = collection.put_bytes(&args.key, body);
    if let Some(seconds) = args.ttl {
        write = write.ttl(Duration::from_secs(seconds.into()));
    }
    if let Some(cas) = args.cas {
        write = write.if_cas(cas);
    }
    if args.if_absent {
        write = write.if_absent();
    }
    if args.persist {
        write = write.persist();
    }
    let cas = write.await?;
    if let Some(fault) = fault.filter(|_| looks_like_json) {
        say(format_args!(
            "Stored as plain bytes, since it is not JSON: {fault}"
        ));
    }
    let reply = serde_json::json!({"id": args.key, "cas": cas.to_string()});
    Ok(writeln!(io::stdout(), "{}", json_line(&reply.to_string()))?)
}

/// Reads all of `source`, unless that is more than a document may hold.
fn read_document(source: impl Read) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    source
        .take(MAX_DOCUMENT_BYTES as u64 + 1)
        .read_to_end(&mut body)?;
    ensure!(body.len() <= MAX_DOCUMENT_BYTES, TOO_LARGE);
    Ok(body)
}
