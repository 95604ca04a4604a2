//! `taproom delete`, `touch` and `counter`: writes to one document that send no body.

use std::io::{self, Write as _};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use taproom_client::{Cas, Client, Collection, Write};
use taproom_store::CollectionName;

use super::terminal::json_line;

#[derive(clap::Args)]
pub struct DocumentArgs {
    /// The bucket that holds the document
    bucket: String,
    /// The document's key
    key: String,
    /// The collection that holds the document
    #[arg(long, value_name = "SCOPE.NAME", default_value_t)]
    collection: CollectionName,
    /// Fail unless the document has this CAS
    #[arg(long)]
    cas: Option<Cas>,
    /// Wait until the write would survive a power loss
    #[arg(long)]
    persist: bool,
}

#[derive(clap::Args)]
pub struct TouchArgs {
    #[command(flatten)]
    document: DocumentArgs,
    /// Expire the document after this long; 0 is never
    #[arg(long, value_name = "SECONDS")]
    ttl: u32,
}

#[derive(clap::Args)]
pub struct CounterArgs {
    #[command(flatten)]
    document: DocumentArgs,
    /// What to add; may be negative. A counter never goes below 0
    #[arg(
        long,
        value_name = "N",
        default_value_t = 1,
        allow_negative_numbers = true
    )]
    delta: i64,
    /// Create the counter with this value if it is absent, instead of failing
    #[arg(long, value_name = "N")]
    initial: Option<u64>,
    /// If the counter is created, expire it after this long
    #[arg(long, value_name = "SECONDS", requires = "initial")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    ttl: Option<u32>,
}

impl DocumentArgs {
    fn collection(&self, client: &Client) -> Collection {
        client
            .bucket(&self.bucket)
            .collection(self.collection.as_str())
    }

    async fn send(&self, mut write: Write) -> Result<()> {
        if let Some(cas) = self.cas {
            write = write.if_cas(cas);
        }
        if self.persist {
            write = write.persist();
        }
        print(&json!({"id": self.key, "cas": write.await?}))
    }
}

pub async fn delete(args: DocumentArgs, client: &Client) -> Result<()> {
    args.send(args.collection(client).delete(&args.key)).await
}

pub async fn touch(TouchArgs { document, ttl }: TouchArgs, client: &Client) -> Result<()> {
    let ttl = (ttl > 0).then(|| Duration::from_secs(ttl.into()));
    let write = document.collection(client).touch(&document.key, ttl);
    document.send(write).await
}

pub async fn counter(args: CounterArgs, client: &Client) -> Result<()> {
    let document = &args.document;
    let mut counter = document
        .collection(client)
        .counter(&document.key, args.delta);
    if let Some(value) = args.initial {
        counter = counter.initial(value);
    }
    if let Some(seconds) = args.ttl {
        counter = counter.ttl(Duration::from_secs(seconds.into()));
    }
    if let Some(cas) = document.cas {
        counter = counter.if_cas(cas);
    }
    if document.persist {
        counter = counter.persist();
    }
    let count = counter.await?;
    print(&json!({"id": document.key, "cas": count.cas, "value": count.value}))
}

fn print(reply: &Value) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", json_line(&reply.to_string()))?)
}
