//! What it costs to keep views current: in bytes for a large one, and in CPU for many.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{BUCKET, Suite};
use crate::data::Documents;
use crate::data::scores::Scores;
use crate::load::rest::write_bulk_line;
use crate::options::Options;
use crate::report::{Table, count, figure, time};
use crate::servers::taproom::{Launch, Taproom};

pub const SUITE: Suite = Suite {
    name: "view-updates",
    about: "Random updates of a large view, and writes under 100 design documents",
    rows: &["random", "designs"],
    run,
};

/// A new bucket's.
const QUOTA_MIB: u64 = 256;
const ROWS: u32 = 1_000_000;
/// As many updates as a fifth of the rows, with a fresh query after each batch.
const UPDATED_SHARE: u32 = 5;
const BATCH: u32 = 20;

const DESIGNS: u32 = 100;
const DESIGNS_ROWS: u32 = 1000;
const WRITES: u32 = 2000;
const WRITE_GAP: Duration = Duration::from_millis(5);

fn run(options: &Options) -> Result<Table> {
    let mut table = Table::of_measures();
    if options.wants("random") {
        update_at_random(&mut table, options)?;
    }
    if options.wants("designs") {
        let [without, with] = [0, DESIGNS].map(|designs| write_under(designs, options));
        table.note(
            "CPU for a lone write, with no design document",
            &time(without?),
        );
        table.note(
            &format!("The same, with {DESIGNS} design documents"),
            &time(with?),
        );
    }
    Ok(table)
}

/// A server whose design documents `0`, `1` and so on each have a built view `v` of all its documents.
fn start(options: &Options, rows: u32, designs: u32) -> Result<Taproom> {
    let launch = Launch {
        disk_bytes: u64::from(rows * designs) * 1000,
        ..Launch::default()
    };
    let taproom = Taproom::start(options, launch)?;
    taproom.create_bucket(BUCKET, QUOTA_MIB, "")?;
    taproom.load(BUCKET, Scores { season: 0 }, 0..rows)?;
    let mut client = taproom.client()?;
    for design in 0..designs {
        let map = format!("function (doc) {{ emit(doc.score + {design}, doc.team); }}");
        let path = format!("/{BUCKET}/_design/{design}");
        client.send_json("PUT", &path, &json!({"views": {"v": {"map": map}}}))?;
        client.get(&format!("{path}/_view/v?limit=0&connection_timeout=600000"))?;
    }
    Ok(taproom)
}

/// Index files are only appended to, so their last sizes add up to what has been written to them.
struct IndexFiles {
    folder: PathBuf,
    sizes: HashMap<PathBuf, u64>,
    peak_bytes: u64,
}

impl IndexFiles {
    fn watch(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            sizes: HashMap::new(),
            peak_bytes: 0,
        }
    }

    /// Gives how much has been written so far.
    fn look(&mut self) -> Result<u64> {
        let mut bytes = 0;
        for entry in fs::read_dir(&self.folder)? {
            // It may have been deleted since it was listed.
            let path = entry?.path();
            if let Ok(metadata) = path.metadata() {
                bytes += metadata.len();
                self.sizes.insert(path, metadata.len());
            }
        }
        self.peak_bytes = self.peak_bytes.max(bytes);
        Ok(self.sizes.values().sum())
    }
}

fn update_at_random(table: &mut Table, options: &Options) -> Result<()> {
    let rows = options.scaled(ROWS);
    let mut taproom = start(options, rows, 1)?;
    // A stop saves the view.
    taproom.restart()?;
    let mut files = IndexFiles::watch(&taproom.views_folder()?);
    let view_bytes = files.look()?;

    let (mut client, mut random) = (taproom.client()?, Rng::with_seed(1));
    let batches = rows.div_ceil(UPDATED_SHARE * BATCH);
    let update = || {
        for season in 1..=batches {
            let (scores, mut lines, mut last) = (Scores { season }, Vec::new(), 0);
            for _ in 0..BATCH {
                last = random.u32(..rows);
                write_bulk_line(&scores, last, &mut lines);
            }
            client.send("POST", &format!("/{BUCKET}/_bulk"), &lines)?;
            let key = scores.score(last);
            let reply = client.get_json(&format!("/{BUCKET}/_design/0/_view/v?key={key}"))?;
            check(&reply, rows, scores, last)?;
            files.look()?;
        }
        Ok(())
    };
    taproom.process.profiled(options, "random", update)?;
    // What is still in memory has to be written too.
    taproom.restart()?;
    let written_bytes = files.look()? - view_bytes;

    table.note(
        &format!(
            "Bytes written to a view of {} rows, for a random update",
            count(rows)
        ),
        &count((written_bytes / u64::from(batches * BATCH)) as f64),
    );
    let ratio = files.peak_bytes as f64 / view_bytes as f64;
    table.note(
        "Peak size of its files, over its size when built",
        &format!("{} times", figure(ratio)),
    );
    Ok(())
}

fn id_of(number: u32) -> Result<String> {
    let mut key = Vec::new();
    Scores { season: 0 }.write_key(number, &mut key);
    Ok(String::from_utf8(key)?)
}

/// The reply must count all the rows, and have that of this document.
fn check(reply: &Value, rows: u32, scores: Scores, number: u32) -> Result<()> {
    let (id, found) = (id_of(number)?, reply["rows"].as_array().context("no rows")?);
    ensure!(
        reply["total_rows"] == rows && found.iter().any(|row| row["id"] == id),
        "{id} has the score {}, but its query gave {reply}",
        scores.score(number)
    );
    Ok(())
}

/// Gives the CPU for each write.
fn write_under(designs: u32, options: &Options) -> Result<Duration> {
    let taproom = start(options, DESIGNS_ROWS, designs)?;
    taproom.settle()?;
    let (mut client, mut random) = (taproom.client()?, Rng::with_seed(1));
    let (writes, mut last) = (options.scaled(WRITES), 0);
    let (before, started) = (taproom.process.cpu()?, Instant::now());
    let write = || {
        for season in 1..=writes {
            sleep((started + WRITE_GAP * season).saturating_duration_since(Instant::now()));
            let mut body = Vec::new();
            last = random.u32(..DESIGNS_ROWS);
            Scores { season }.write_body(last, &mut body);
            client.send("PUT", &format!("/{BUCKET}/docs/{}", id_of(last)?), &body)?;
        }
        // Work that has been put off counts too.
        let scores = Scores { season: writes };
        for design in 0..designs {
            let key = scores.score(last) + design;
            let reply =
                client.get_json(&format!("/{BUCKET}/_design/{design}/_view/v?key={key}"))?;
            check(&reply, DESIGNS_ROWS, scores, last)?;
        }
        Ok(())
    };
    taproom.process.profiled(options, "designs", write)?;
    Ok(taproom.process.cpu()?.saturating_sub(before) / writes)
}
