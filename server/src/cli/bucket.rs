//! `taproom bucket`: create, list, edit and drop.

use std::io::{self, Write as _};

use anyhow::Result;
use indicatif::HumanBytes;
use taproom_client::{BucketInfo, BucketSettings, Client};

use super::terminal::{confirm_drop, json_line, printable, say};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create a bucket
    Create {
        /// The new bucket's name
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// List the buckets
    List {
        /// Print each bucket's settings and statistics, one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Change some of a bucket's settings. The change applies at once
    #[command(mut_group("Settings", |group| group.required(true)))]
    Edit {
        /// The bucket to change
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Delete a bucket and everything in it
    Drop {
        /// The bucket to delete
        name: String,
        /// Do not ask for confirmation. It is only asked for at a terminal
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(clap::Args)]
struct Settings {
    /// The most RAM that its documents may take
    #[arg(long, value_name = "MIB")]
    ram_quota: Option<u64>,
    /// The types that leave RAM last, separated by commas; '' for none
    #[arg(long, value_name = "TYPES")]
    hot_types: Option<String>,
    /// The collections that leave RAM last, as scope.name, separated by commas; '' for none
    #[arg(long, value_name = "NAMES")]
    hot_collections: Option<String>,
    /// The JSON member that holds a document's type
    #[arg(long, value_name = "NAME")]
    type_field: Option<String>,
    /// The longest that a document may live; 0 is no limit
    #[arg(long, value_name = "SECONDS")]
    max_ttl: Option<u32>,
    /// How long a deletion stays in the change feed, for followers and incremental backups
    #[arg(long, value_name = "SECONDS")]
    tombstone_retention: Option<u32>,
    /// How many partitions it has in a cluster, 1 to 64; fixed once it is in one [default: 16]
    #[arg(long, value_name = "N")]
    partitions: Option<u8>,
    /// Whether the bucket may be emptied in one call
    #[arg(long, value_name = "BOOL")]
    flush_enabled: Option<bool>,
    /// The durability that every write gets at least
    #[arg(long, value_name = "LEVEL")]
    #[arg(value_parser = ["none", "majority", "majorityAndPersistActive", "persistToMajority"])]
    durability: Option<String>,
}

impl From<Settings> for BucketSettings {
    fn from(flags: Settings) -> Self {
        let mut settings = Self::default();
        settings.ram_quota_mib = flags.ram_quota;
        settings.hot_types = flags.hot_types;
        settings.hot_collections = flags.hot_collections;
        settings.type_field = flags.type_field;
        settings.max_ttl_seconds = flags.max_ttl;
        settings.tombstone_retention_seconds = flags.tombstone_retention;
        settings.partitions = flags.partitions;
        settings.flush_enabled = flags.flush_enabled;
        settings.durability_min_level = flags.durability;
        settings
    }
}

pub async fn run(args: Args, client: &Client) -> Result<()> {
    match args.action {
        Action::Create { name, settings } => {
            client.create_bucket(&name, &settings.into()).await?;
            say(format_args!("Created bucket {name}"));
        }
        Action::Edit { name, settings } => {
            client.edit_bucket(&name, &settings.into()).await?;
            say(format_args!("Changed bucket {name}"));
        }
        Action::Drop { name, yes } => {
            if !yes {
                confirm_drop(&format!("bucket {name}"))?;
            }
            client.drop_bucket(&name).await?;
            say(format_args!("Dropped bucket {name}"));
        }
        Action::List { json: true } => {
            for BucketInfo {
                name, mut details, ..
            } in client.buckets().await?
            {
                details["name"] = name.into();
                writeln!(io::stdout(), "{}", json_line(&details.to_string()))?;
            }
        }
        Action::List { json: false } => print_table(&client.buckets().await?)?,
    }
    Ok(())
}

fn print_table(buckets: &[BucketInfo]) -> Result<()> {
    let width = buckets
        .iter()
        .map(|bucket| bucket.name.len())
        .fold("NAME".len(), usize::max);
    let print_row = |[name, items, ram, quota, disk, hot]: [String; 6]| {
        let row = format!("{name:width$}  {items:>10}  {ram:>11}  {quota:>11}  {disk:>11}  {hot}");
        writeln!(io::stdout(), "{}", printable(row.trim_end()))
    };
    print_row(
        [
            "NAME",
            "DOCUMENTS",
            "RAM",
            "QUOTA",
            "DISK",
            "HOT TYPES AND COLLECTIONS",
        ]
        .map(String::from),
    )?;
    for BucketInfo { name, details, .. } in buckets {
        let size = |value: &serde_json::Value| HumanBytes(value.as_u64().unwrap_or(0)).to_string();
        let stats = &details["basicStats"];
        let hot = ["hotTypes", "hotCollections"].map(|setting| details[setting].as_str());
        let hot: Vec<_> = hot
            .into_iter()
            .flatten()
            .filter(|names| !names.is_empty())
            .collect();
        print_row([
            name.clone(),
            stats["itemCount"].to_string(),
            size(&stats["memUsed"]),
            size(&details["quota"]["rawRAM"]),
            size(&stats["diskUsed"]),
            hot.join(","),
        ])?;
    }
    Ok(())
}
