//! `taproom sql`: runs one SQL++ statement, and prints its results as JSON lines.

use std::io::{self, BufWriter, Write as _};

use anyhow::{Context as _, Result, bail};
use serde_json::Value;
use serde_json::value::RawValue;
use taproom_client::{Client, Error, Statement};
use taproom_sqlpp::quoted;

use super::query::json_value;
use super::terminal::{counted, json_line, printable, say};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// The statement, or - to read it from standard input
    statement: String,
    /// The value of $1, such as 525 or '"Porter"'. Repeat it for $2, $3 and so on
    #[arg(long = "arg", value_name = "JSON", value_parser = json_value)]
    positional: Vec<Value>,
    /// The value of $NAME; may be repeated
    #[arg(long = "param", value_name = "NAME=JSON", value_parser = named_value)]
    named: Vec<(String, Value)>,
    /// The scope in which to look up a collection that the statement gives by its name alone
    #[arg(long, value_name = "BUCKET.SCOPE", value_parser = query_context)]
    scope: Option<String>,
    /// Print the steps that it would take, and run nothing
    #[arg(long)]
    explain: bool,
    /// Refuse a statement that would change anything
    #[arg(long)]
    read_only: bool,
    /// Have UPDATE and UPSERT leave each document's expiry as it is
    #[arg(long)]
    preserve_expiry: bool,
    /// Accept a cached result up to this old
    #[arg(long, value_name = "SECONDS")]
    cache_ttl: Option<u64>,
}

fn named_value(text: &str) -> Result<(String, Value), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=JSON")?;
    Ok((name.trim_start_matches('$').to_owned(), json_value(value)?))
}

fn query_context(text: &str) -> Result<String, &'static str> {
    let (bucket, scope) = text
        .rsplit_once('.')
        .ok_or("name the bucket too, as in shop.inventory")?;
    Ok(format!("default:{}.{}", quoted(bucket), quoted(scope)))
}

impl Args {
    fn into_statement(self) -> Result<Statement> {
        let text = match &*self.statement {
            "-" => io::read_to_string(io::stdin()).context("cannot read standard input")?,
            _ => self.statement,
        };
        let prefix = if self.explain { "EXPLAIN " } else { "" };
        let statement = Statement::new(&format!("{prefix}{}", text.trim_start_matches('\u{feff}')))
            .option("query_context", self.scope)
            .option("readonly", self.read_only)
            .option("preserve_expiry", self.preserve_expiry)
            .option("cache_ttl", self.cache_ttl)
            // No limit on the server: --timeout ends the wait, and a statement ends when its
            // client leaves.
            .option("timeout", "0");
        let statement = self.positional.into_iter().fold(statement, Statement::arg);
        Ok(self
            .named
            .into_iter()
            .fold(statement, |it, (name, value)| it.param(&name, value)))
    }
}

pub async fn run(args: Args, client: &Client) -> Result<()> {
    let is_explained = args.explain;
    let result = match client.sql::<Box<RawValue>>(args.into_statement()?).await {
        Err(Error::Sql {
            message,
            mutations: mutations @ 1..,
            ..
        }) => {
            bail!(
                "{message}; it did change {}",
                counted(mutations, "document", "documents")
            )
        }
        result => result?,
    };
    let mut out = BufWriter::new(io::stdout());
    for row in &result.rows {
        if is_explained {
            let row: Value = serde_json::from_str(row.get())?;
            for step in row["plan"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
            {
                writeln!(out, "{}", printable(step))?;
            }
        } else {
            writeln!(out, "{}", json_line(row.get()))?;
        }
    }
    out.flush()?;
    if result.mutations > 0 {
        say(format_args!(
            "Changed {}",
            counted(result.mutations, "document", "documents")
        ));
    }
    Ok(())
}
