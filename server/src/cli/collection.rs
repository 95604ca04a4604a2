//! `taproom collection`: create, list, edit and drop, and drop a scope.

use std::io::{self, Write as _};

use anyhow::Result;
use serde_json::{Value, json};
use taproom_client::{Client, Error};
use taproom_store::CollectionName;

use super::reports::fetch;
use super::terminal::{confirm_drop, json_line, printable, say};

const MAX_TTL_HELP: &str =
    "The longest that a document may live; 0 is the bucket's limit, and -1 is no limit";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create a collection, and its scope if need be
    Create {
        #[command(flatten)]
        named: Named,
        #[arg(long, value_name = "SECONDS", help = MAX_TTL_HELP, default_value_t = 0)]
        #[arg(allow_negative_numbers = true)]
        max_ttl: i32,
    },
    /// List a bucket's collections
    List {
        /// The bucket to look in
        bucket: String,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Change how long a collection's documents may live. It applies to later writes
    Edit {
        #[command(flatten)]
        named: Named,
        #[arg(long, value_name = "SECONDS", help = MAX_TTL_HELP, allow_negative_numbers = true)]
        max_ttl: i32,
    },
    /// Delete a collection and its documents
    Drop {
        #[command(flatten)]
        named: Named,
        /// Do not ask for confirmation. It is only asked for at a terminal
        #[arg(long, short)]
        yes: bool,
    },
    /// Delete a scope, its collections and their documents
    DropScope {
        /// The scope's bucket
        bucket: String,
        /// The scope to delete
        scope: String,
        /// Do not ask for confirmation. It is only asked for at a terminal
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(clap::Args)]
struct Named {
    /// The collection's bucket
    bucket: String,
    /// The collection
    #[arg(value_name = "SCOPE.NAME")]
    name: CollectionName,
}

pub async fn run(args: Args, client: &Client) -> Result<()> {
    match args.action {
        Action::Create {
            named: Named { bucket, name },
            max_ttl,
        } => {
            client
                .bucket(&bucket)
                .create_collection(name.as_str(), max_ttl)
                .await?;
            say(format_args!("Created collection {name} in {bucket}"));
        }
        Action::Edit {
            named: Named { bucket, name },
            max_ttl,
        } => {
            client
                .bucket(&bucket)
                .edit_collection(name.as_str(), max_ttl)
                .await?;
            say(format_args!("Changed collection {name} in {bucket}"));
        }
        Action::Drop {
            named: Named { bucket, name },
            yes,
        } => {
            let what = format!("collection {name} in {bucket}");
            if !yes {
                confirm_drop(&what)?;
            }
            client
                .bucket(&bucket)
                .drop_collection(name.as_str())
                .await?;
            say(format_args!("Dropped {what}"));
        }
        Action::DropScope { bucket, scope, yes } => {
            let what = format!("scope {scope} in {bucket}");
            if !yes {
                confirm_drop(&what)?;
            }
            client.bucket(&bucket).drop_scope(&scope).await?;
            say(format_args!("Dropped {what}"));
        }
        Action::List { bucket, json } => {
            let rows = rows(client, &bucket).await?;
            if json {
                for row in rows {
                    writeln!(io::stdout(), "{}", json_line(&row.to_string()))?;
                }
            } else {
                print_table(&rows)?;
            }
        }
    }
    Ok(())
}

/// Each collection, with its figures if the user may see them.
async fn rows(client: &Client, bucket: &str) -> Result<Vec<Value>> {
    let scopes = client.bucket(bucket).scopes().await?;
    let stats = match fetch(client, bucket, "_stats").await {
        Err(error) if matches!(error.downcast_ref(), Some(Error::Denied(_))) => Value::Null,
        stats => stats?,
    };
    let mut rows = Vec::new();
    for scope in scopes {
        if scope.collections.is_empty() {
            say(format_args!("Scope {} has no collections", scope.name));
        }
        rows.extend(scope.collections.into_iter().map(|collection| {
            let figures = &stats["collections"][&collection.name];
            json!({
                "name": collection.name,
                "maxTTL": collection.max_ttl_seconds,
                "items": figures["items"],
                "resident_items": figures["resident_items"],
                "hot": figures["hot"],
            })
        }));
    }
    Ok(rows)
}

fn print_table(rows: &[Value]) -> io::Result<()> {
    let name = |row: &Value| row["name"].as_str().unwrap_or_default().to_owned();
    let width = (rows.iter().map(|row| name(row).len())).fold("NAME".len(), usize::max);
    let print_row = |[name, items, resident, max_ttl, hot]: [String; 5]| {
        let row = format!("{name:width$}  {items:>10}  {resident:>10}  {max_ttl:>10}  {hot}");
        writeln!(io::stdout(), "{}", printable(&row))
    };
    let cell = |value: &Value| match value {
        Value::Null => "-".into(),
        Value::Bool(true) => "yes".into(),
        Value::Bool(false) => "no".into(),
        number => number.to_string(),
    };
    print_row(["NAME", "DOCUMENTS", "IN RAM", "MAX TTL", "HOT"].map(String::from))?;
    for row in rows {
        let max_ttl = match row["maxTTL"].as_i64() {
            Some(0) => "bucket's".into(),
            Some(-1) => "none".into(),
            _ => cell(&row["maxTTL"]),
        };
        print_row([
            name(row),
            cell(&row["items"]),
            cell(&row["resident_items"]),
            max_ttl,
            cell(&row["hot"]),
        ])?;
    }
    Ok(())
}
