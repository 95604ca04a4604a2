//! `taproom top`: load, hot keys and alarms, redrawn in place.
//!
//! It leaves the terminal's modes alone, so there is nothing to restore when it is interrupted.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write as _};
use std::time::Duration;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use console::{Term, style, truncate_str};
use indicatif::{HumanBytes, HumanCount};
use serde::Deserialize;
use taproom_client::{Client, Method};
use taproom_store::CollectionName;

use super::reports::{bucket_names, fetch};
use super::terminal::printable;

const CURSOR_HOME: &str = "\x1b[H";
const ERASE_REST_OF_LINE: &str = "\x1b[K";
const ERASE_REST_OF_SCREEN: &str = "\x1b[J";

const ALARMS_SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// The bucket to show [default: all]
    bucket: Option<String>,
    /// Seconds between updates
    #[arg(long, env = "TAPROOM_INTERVAL", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=3600))]
    interval: u64,
    /// How many keys or collections to list under each heading
    #[arg(long, env = "TAPROOM_ROWS", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..=500))]
    rows: u16,
    /// Print once and exit. It does so anyway if the output is not a terminal
    #[arg(long, env = "TAPROOM_ONCE", value_parser = BoolishValueParser::new())]
    once: bool,
}

#[derive(Deserialize)]
struct Stats {
    items: u64,
    resident_items: u64,
    ram_used_bytes: u64,
    ram_quota_bytes: u64,
    #[serde(default)]
    collections: BTreeMap<CollectionName, CollectionStats>,
}

#[derive(Deserialize)]
struct CollectionStats {
    items: u64,
    resident_items: u64,
}

#[derive(Deserialize)]
struct Activity {
    series: Vec<Point>,
}

#[derive(Default, Deserialize)]
struct Point {
    reads: u64,
    writes: u64,
    queries: u64,
    p99_ms: Option<f64>,
}

#[derive(Deserialize)]
struct HotKeys {
    window_s: u64,
    reads: Vec<HotKey>,
    writes: Vec<HotKey>,
    views: Vec<HotKey>,
}

#[derive(Deserialize)]
struct HotKey {
    key: String,
    collection: Option<String>,
    count: u64,
    error: u64,
    bytes: u64,
    misses: u64,
    throttled: u64,
}

#[derive(Deserialize)]
struct Alarms {
    alarms: Vec<Alarm>,
}

#[derive(Deserialize)]
struct Alarm {
    bucket: String,
    summary: String,
}

pub async fn run(args: Args, client: &Client) -> Result<()> {
    let terminal = Term::stdout();
    let mut lines = frame(&args, client).await?;
    if args.once || !terminal.is_term() {
        return Ok(writeln!(io::stdout(), "{}", lines.join("\n"))?);
    }
    loop {
        draw(&lines, terminal.size())?;
        tokio::time::sleep(Duration::from_secs(args.interval)).await;
        // The server may be restarting, which is just when someone is watching.
        lines = frame(&args, client).await.unwrap_or_else(|error| {
            vec![
                printable(&format!("{error:#}")),
                "Trying again; Ctrl-C stops.".into(),
            ]
        });
    }
}

async fn frame(args: &Args, client: &Client) -> Result<Vec<String>> {
    let buckets = bucket_names(client, args.bucket.as_deref()).await?;
    if buckets.is_empty() {
        return Ok(vec!["There are no buckets yet.".into()]);
    }
    let width = buckets
        .iter()
        .map(String::len)
        .fold("BUCKET".len(), usize::max);
    let titles = [
        "ITEMS",
        "IN RAM",
        "QUOTA USED",
        "READS/S",
        "WRITES/S",
        "QUERIES/S",
        "P99 MS",
    ];
    let mut lines = vec![heading(format!("{:width$}{}", "BUCKET", cells(&titles)))];
    let (mut collections, mut hot_lines) = (Vec::new(), Vec::new());
    for bucket in &buckets {
        let hot_keys = format!("_hotkeys?limit={}", args.rows);
        let (stats, mut activity, hot): (_, Activity, _) = tokio::try_join!(
            fetch(client, bucket, "_stats"),
            fetch(client, bucket, "_activity"),
            fetch(client, bucket, &hot_keys),
        )?;
        let latest = activity.series.pop().unwrap_or_default();
        lines.push(format!(
            "{:width$}{}",
            printable(bucket),
            load_cells(&stats, &latest)
        ));
        collections.extend(collection_lines(bucket, &stats, args.rows.into()));
        hot_lines.extend(hot_key_lines(bucket, &hot));
    }
    let alarms = client
        .request(Method::GET, "/_alarms?active=true", None)
        .await?;
    let Alarms { mut alarms } = serde_json::from_value(alarms)?;
    alarms.retain(|alarm| buckets.contains(&alarm.bucket));
    lines.extend(alarm_lines(&alarms));
    if hot_lines.is_empty() {
        lines.extend([String::new(), "No key has been used lately.".into()]);
    }
    lines.extend(hot_lines);
    lines.extend(collections);
    Ok(lines)
}

fn percent(part: u64, whole: u64) -> String {
    match whole {
        0 => "-".into(),
        _ => format!("{:.0}%", 100.0 * part as f64 / whole as f64),
    }
}

/// The largest collections, unless the default one is all there is.
fn collection_lines(bucket: &str, stats: &Stats, rows: usize) -> Vec<String> {
    if stats.collections.keys().all(CollectionName::is_default) {
        return Vec::new();
    }
    let mut largest: Vec<_> = stats.collections.iter().collect();
    largest.sort_by_key(|(_, collection)| Reverse(collection.items));
    largest.truncate(rows);
    let title = format!(
        "{}  {} collections, {} of {}",
        cells(&["ITEMS", "IN RAM"]),
        printable(bucket),
        largest.len(),
        stats.collections.len()
    );
    let lines = largest.into_iter().map(|(name, it)| {
        let figures = [number(it.items), percent(it.resident_items, it.items)];
        format!("{}  {name}", cells(&figures))
    });
    [String::new(), heading(title)]
        .into_iter()
        .chain(lines)
        .collect()
}

fn load_cells(stats: &Stats, latest: &Point) -> String {
    cells(&[
        number(stats.items),
        percent(stats.resident_items, stats.items),
        percent(stats.ram_used_bytes, stats.ram_quota_bytes),
        number(latest.reads),
        number(latest.writes),
        number(latest.queries),
        latest.p99_ms.map_or("-".into(), |ms| format!("{ms:.2}")),
    ])
}

fn hot_key_lines(bucket: &str, hot: &HotKeys) -> Vec<String> {
    let mut lines = Vec::new();
    for (what, keys) in [
        ("reads", &hot.reads),
        ("writes", &hot.writes),
        ("queries", &hot.views),
    ] {
        if keys.is_empty() {
            continue;
        }
        let titles = cells(&["COUNT", "ERROR", "BYTES", "MISSES", "THROTTLED"]);
        let title = format!("{titles}  {} {what}, {} s", printable(bucket), hot.window_s);
        lines.extend([String::new(), heading(title)]);
        lines.extend(keys.iter().map(|key| {
            let bytes = HumanBytes(key.bytes).to_string();
            let figures = [
                number(key.count),
                number(key.error),
                bytes,
                number(key.misses),
                number(key.throttled),
            ];
            let name = match &key.collection {
                Some(collection) => format!("[{collection}] {}", key.key),
                None => key.key.clone(),
            };
            format!("{}  {}", cells(&figures), printable(&name))
        }));
    }
    lines
}

fn alarm_lines(alarms: &[Alarm]) -> Vec<String> {
    if alarms.is_empty() {
        return Vec::new();
    }
    let title = format!(
        "ACTIVE ALARMS: {} (taproom doctor has advice)",
        alarms.len()
    );
    let line = |alarm: &Alarm| {
        style(printable(&format!("{}: {}", alarm.bucket, alarm.summary)))
            .red()
            .to_string()
    };
    [String::new(), heading(title)]
        .into_iter()
        .chain(alarms.iter().take(ALARMS_SHOWN).map(line))
        .collect()
}

fn cells(texts: &[impl AsRef<str>]) -> String {
    texts
        .iter()
        .map(|text| format!(" {:>10}", text.as_ref()))
        .collect::<Vec<_>>()
        .concat()
}

fn number(count: u64) -> String {
    HumanCount(count).to_string()
}

fn heading(text: String) -> String {
    style(text).bold().to_string()
}

/// Overwrites the last frame in one write, which does not flicker as clearing first would.
fn draw(lines: &[String], (rows, columns): (u16, u16)) -> io::Result<()> {
    let mut screen = String::from(CURSOR_HOME);
    for line in lines.iter().take(usize::from(rows).saturating_sub(1)) {
        screen.extend([
            ERASE_REST_OF_LINE,
            &truncate_str(line, columns.into(), "…"),
            "\n",
        ]);
    }
    screen.push_str(ERASE_REST_OF_SCREEN);
    let mut out = io::stdout().lock();
    out.write_all(screen.as_bytes())?;
    out.flush()
}
