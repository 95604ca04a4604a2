//! The latency of resident gets, at a fixed rate, while the server has other work on the same core.
//!
//! Quiet and busy rounds alternate. Each kind of background work has a bucket of its own and runs
//! flat out, and the table says how much of it got done: a good tail is no use if the rest starves.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use anyhow::Result;

use super::Suite;
use super::hot_path::{Stage, binary};
use crate::data::beers::{self, Beers};
use crate::data::plain::Plain;
use crate::load::binary::Operation;
use crate::load::rest::Bulk;
use crate::load::{Pool, Tally, uniform};
use crate::machine::{join, on_core};
use crate::options::Options;
use crate::report::{Table, count, figure, percentiles, verdict};
use crate::servers::taproom::Taproom;

pub const SUITE: Suite = Suite {
    name: "tail",
    about: "Latency of gets under background work",
    rows: &["tail-view", "tail-bulk", "tail-compaction", "tail-all"],
    run,
};

const GETS_PER_SECOND: u32 = 10_000;
const MOST_P99_RATIO: f64 = 3.0;
/// Small segments and few keys, so that compaction runs within every round.
const SEGMENT_BYTES: &str = "1048576";
const OVERWRITTEN_KEYS: u32 = 5_000;

/// What runs behind the gets.
#[derive(Clone, Copy)]
struct Background {
    view: bool,
    bulk: bool,
    compaction: bool,
}

/// The sum of a row's rounds.
struct Outcome {
    quiet: Tally,
    busy: Tally,
    builds: u32,
    written: u64,
    compactions: u64,
}

fn run(options: &Options) -> Result<Table> {
    let stage = Stage::new(options, &["--segment-bytes", SEGMENT_BYTES])?;
    let taproom = &stage.taproom;
    for bucket in ["beers", "loaded", "overwritten"] {
        taproom.create_bucket(bucket, 64, "")?;
    }
    taproom.load(
        "beers",
        Beers {
            count: stage.documents,
        },
        0..stage.documents,
    )?;

    let mut table = Table::new(&[
        "Background",
        "Quiet p50 / p99 / p99.9",
        "Busy p50 / p99 / p99.9",
        "Done meanwhile",
        "Busy p99 / quiet",
        "Target",
        "Verdict",
    ]);
    for (position, &row) in SUITE
        .rows
        .iter()
        .enumerate()
        .filter(|(_, row)| options.wants(row))
    {
        let (name, [view, bulk, compaction]) = match row {
            "tail-view" => ("Building views", [true, false, false]),
            "tail-bulk" => ("Bulk-loading another bucket", [false, true, false]),
            "tail-compaction" => ("Overwriting and compacting", [false, false, true]),
            _ => ("All three", [true; 3]),
        };
        let background = Background {
            view,
            bulk,
            compaction,
        };
        let first_key = position as u32 * 1_000_000_000;
        let rounds = || measure(options, &stage, background, first_key);
        let Outcome {
            quiet,
            busy,
            builds,
            written,
            compactions,
        } = taproom.process.profiled(options, row, rounds)?;
        let amounts = [
            (builds.into(), "view builds"),
            (written, "writes"),
            (compactions, "compactions"),
        ];
        let done: Vec<_> = (amounts.iter().filter(|(amount, _)| *amount > 0))
            .map(|(amount, what)| format!("{} {what}", count(*amount as f64)))
            .collect();
        let ratio = busy.latency(0.99).div_duration_f64(quiet.latency(0.99));
        let verdict = if compaction && compactions == 0 {
            "none: no compaction ran"
        } else {
            verdict(ratio <= MOST_P99_RATIO)
        };
        table.row(&[
            &name,
            &percentiles(&quiet),
            &percentiles(&busy),
            &done.join(", "),
            &figure(ratio),
            &format!("at most {MOST_P99_RATIO}"),
            &verdict,
        ]);
    }
    Ok(table)
}

fn measure(options: &Options, stage: &Stage, work: Background, first_key: u32) -> Result<Outcome> {
    let taproom = &stage.taproom;
    let mut gets = stage.binary_pool(binary(Operation::Get, 1))?;
    let mut writers = Vec::new();
    if work.bulk {
        writers.push(Pool::connect(
            taproom.http,
            1,
            Bulk::new("loaded", Plain::SMALL),
            first_key..,
        )?);
    }
    if work.compaction {
        let overwrites = Bulk::new("overwritten", Plain::SMALL);
        writers.push(Pool::connect(
            taproom.http,
            1,
            overwrites,
            uniform(OVERWRITTEN_KEYS),
        )?);
    }
    let mut timed_round = |writers: &mut [Pool]| {
        on_core(options.client_core, || {
            gets.run_at_rate(GETS_PER_SECOND, options.round, writers)
        })
    };
    let compactions = || taproom.stats("overwritten")?.get("compactions");

    let (quiet, busy) = (Tally::new(), Tally::new());
    let mut outcome = Outcome {
        quiet,
        busy,
        builds: 0,
        written: 0,
        compactions: 0,
    };
    for _ in 0..options.rounds {
        taproom.settle()?;
        outcome.quiet.add(&timed_round(&mut [])?);

        let compactions_before = compactions()?;
        let over = AtomicBool::new(false);
        thread::scope(|scope| {
            let builder = work
                .view
                .then(|| scope.spawn(|| build_views_until(taproom, &over)));
            let busy = timed_round(&mut writers);
            over.store(true, Relaxed);
            outcome.busy.add(&busy?);
            outcome.compactions += compactions()? - compactions_before;
            for writer in &mut writers {
                outcome.written += writer.drain()?.documents;
            }
            outcome.builds += builder.map_or(Ok(0), join)?;
            anyhow::Ok(())
        })?;
    }
    Ok(outcome)
}

/// Builds the views again and again. Gives the number of builds that ended in time.
fn build_views_until(taproom: &Taproom, over: &AtomicBool) -> Result<u32> {
    let design = taproom.design("beers", "beer");
    let mut builds = 0;
    while !over.load(Relaxed) {
        design.build(&beers::design())?;
        builds += u32::from(!over.load(Relaxed));
        design.delete()?;
    }
    Ok(builds)
}
