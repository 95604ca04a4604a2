//! `taproom query`: a view's rows as JSON lines, fetched a page at a time or followed live.
//! `taproom purge-cache` forgets cached results.

use std::io::{self, BufWriter, Write as _};

use anyhow::Result;
use serde_json::Value;
use taproom_client::{Client, Query};

use super::terminal::{json_line, say};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// The bucket that holds the view
    bucket: String,
    /// The design document and the view, such as `beer/by_location`
    #[arg(value_name = "DESIGN/VIEW", value_parser = view_name)]
    view: (String, String),
    #[command(flatten)]
    selection: RowFilter,
    #[command(flatten)]
    reduction: Reduction,
    /// Add each row's document
    #[arg(long)]
    include_docs: bool,
    /// Whether to accept an index that lacks the latest writes [default: false]
    #[arg(long, value_parser = ["false", "ok", "update_after"])]
    stale: Option<String>,
    /// Accept a cached result up to this old
    #[arg(long, value_name = "SECONDS")]
    cache_ttl: Option<u64>,
    /// Compute the result afresh, in place of any that is cached
    #[arg(long)]
    no_cache: bool,
    /// Sort groups by `value`, or by a member of it such as value.sum
    #[arg(long, value_name = "VALUE")]
    order_by: Option<String>,
    /// Print all the rows as one line, and again whenever they change
    #[arg(long, short, conflicts_with_all = ["stale", "cache_ttl", "no_cache"])]
    follow: bool,
}

#[derive(clap::Args)]
pub struct PurgeArgs {
    /// The bucket that holds the views
    bucket: String,
    /// Only this design document, or this view of it [default: every view]
    #[arg(value_name = "DESIGN[/VIEW]")]
    views: Option<String>,
}

#[derive(clap::Args)]
struct RowFilter {
    /// Only rows with this key, such as 525 or '"Porter"'
    #[arg(long, value_name = "JSON", value_parser = json_value, conflicts_with_all = ["start_key", "end_key"])]
    key: Option<Value>,
    /// Only rows with one of the keys in this array
    #[arg(long, value_name = "JSON", value_parser = json_keys)]
    keys: Option<Box<[Value]>>,
    /// Start at this key, which is the high end with --descending
    #[arg(long, alias = "startkey", value_name = "JSON", value_parser = json_value)]
    start_key: Option<Value>,
    /// End at this key
    #[arg(long, alias = "endkey", value_name = "JSON", value_parser = json_value)]
    end_key: Option<Value>,
    /// Among rows with the start key, start at this document
    #[arg(long, value_name = "KEY")]
    start_id: Option<String>,
    /// Among rows with the end key, end at this document
    #[arg(long, value_name = "KEY")]
    end_id: Option<String>,
    /// Leave out rows with the end key
    #[arg(long)]
    exclusive_end: bool,
    /// Go from high keys to low
    #[arg(long)]
    descending: bool,
    /// Leave out the first N rows
    #[arg(long, value_name = "N")]
    skip: Option<u64>,
    /// Print at most N rows
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
}

#[derive(clap::Args)]
#[group(multiple = false)]
struct Reduction {
    /// Print the map rows of a view that has a reduce function
    #[arg(long)]
    no_reduce: bool,
    /// Reduce the rows of each distinct key separately
    #[arg(long)]
    group: bool,
    /// Group array keys by their first N elements, and reduce each group
    #[arg(long, value_name = "N")]
    group_level: Option<u64>,
}

fn view_name(text: &str) -> Result<(String, String), &'static str> {
    let (design, view) = (text.strip_prefix("_design/").unwrap_or(text))
        .split_once('/')
        .ok_or("name the design document too, as in beer/top_rated")?;
    Ok((
        design.to_owned(),
        view.strip_prefix("_view/").unwrap_or(view).to_owned(),
    ))
}

// Unquoted text is never taken for a string, since `525` and `true` would have to be exceptions.
pub fn json_value(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| {
        format!("it is not JSON ({error}); a string needs its quotes, as in '\"Porter\"'")
    })
}

fn json_keys(text: &str) -> Result<Box<[Value]>, String> {
    serde_json::from_str(text).map_err(|error| format!("it is not a JSON array ({error})"))
}

impl Args {
    fn query(&self) -> Query {
        fn text(value: Option<&impl ToString>) -> Option<String> {
            value.map(ToString::to_string)
        }
        let flag = |is_set: bool, value: bool| is_set.then(|| value.to_string());
        let Self {
            selection,
            reduction,
            ..
        } = self;
        let parameters = [
            ("key", text(selection.key.as_ref())),
            ("startkey", text(selection.start_key.as_ref())),
            ("endkey", text(selection.end_key.as_ref())),
            ("startkey_docid", selection.start_id.clone()),
            ("endkey_docid", selection.end_id.clone()),
            ("inclusive_end", flag(selection.exclusive_end, false)),
            ("descending", flag(selection.descending, true)),
            ("skip", text(selection.skip.as_ref())),
            ("limit", text(selection.limit.as_ref())),
            ("reduce", flag(reduction.no_reduce, false)),
            ("group", flag(reduction.group, true)),
            ("group_level", text(reduction.group_level.as_ref())),
            ("include_docs", flag(self.include_docs, true)),
            ("order_by", self.order_by.clone()),
            ("stale", self.stale.clone()),
            ("cache_ttl", text(self.cache_ttl.as_ref())),
        ];
        let mut query = Query::new();
        for (name, value) in parameters {
            if let Some(value) = value {
                query = query.parameter(name, value);
            }
        }
        if self.no_cache {
            query = query.no_cache();
        }
        match &selection.keys {
            Some(keys) => query.keys(keys.iter().cloned()),
            None => query,
        }
    }
}

pub async fn run(args: Args, client: &Client) -> Result<()> {
    let (design, view) = &args.view;
    let bucket = client.bucket(&args.bucket);
    if args.follow {
        let mut live = bucket.follow_query(design, view, &args.query());
        loop {
            let rows = serde_json::to_string(&live.next().await?)?;
            writeln!(io::stdout(), r#"{{"rows":{}}}"#, json_line(&rows))?;
        }
    }
    let mut rows = bucket.query(design, view, args.query());
    let mut out = BufWriter::new(io::stdout());
    while let Some(row) = rows.next().await? {
        writeln!(out, "{}", json_line(&serde_json::to_string(&row)?))?;
    }
    Ok(out.flush()?)
}

pub async fn purge_cache(args: PurgeArgs, client: &Client) -> Result<()> {
    let bucket = client.bucket(&args.bucket);
    match args.views.as_deref().map(|text| (text, view_name(text))) {
        None => bucket.purge_cache().await?,
        Some((_, Ok((design, view)))) => bucket.purge_view_cache(&design, &view).await?,
        Some((text, Err(_))) => {
            let design = text.strip_prefix("_design/").unwrap_or(text);
            bucket.purge_design_cache(design).await?;
        }
    }
    let purged = args.views.unwrap_or(args.bucket);
    say(format_args!("Purged the cached results of {purged}"));
    Ok(())
}
