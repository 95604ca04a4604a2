//! The latency of resident gets, at a fixed rate, while the server has other work on the same core.
//!
//! Taproom and Valkey are sent the same writes at the same rate. The table says how much of the
//! other work got done: a good tail is no use if the rest starves.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::stage::{BEERS, QUOTA_MIB, Stage, binary};
use super::{BUCKET, Suite};
use crate::data::beers;
use crate::data::plain::Plain;
use crate::http::excerpt;
use crate::load::binary::Operation;
use crate::load::rest::Bulk;
use crate::load::{Background, Pool, Tally, Workload, uniform, valkey};
use crate::machine::{join, on_core};
use crate::options::Options;
use crate::report::{Table, counted, figure, percent, percentiles};
use crate::servers::valkey::{Log, Valkey};

pub const SUITE: Suite = Suite {
    name: "tail",
    about: "Latency of gets under background work, beside Valkey",
    rows: &["tail-quiet", "tail-view", "tail-sql", "tail-writes"],
    run,
};

const GETS_PER_SECOND: u32 = 10_000;
/// Of new documents, and again of overwrites.
const WRITES_PER_SECOND: u32 = 25_000;
/// Small segments and few keys, so that Taproom compacts about as often as Valkey rewrites its log.
const SEGMENT_BYTES: &str = "4194304";
const OVERWRITTEN_KEYS: u32 = 20_000;
/// Writes go on for longer, so that each server does that several times.
const WRITE_TIME_FACTOR: u32 = 3;

/// In Taproom, each of these has a bucket named after its type.
const LOADED: Plain = Plain {
    kind: "loaded",
    ..Plain::SMALL
};
const OVERWRITTEN: Plain = Plain {
    kind: "overwritten",
    ..Plain::SMALL
};

/// One server's gets, and what else it got done.
struct Outcome {
    gets: Tally,
    done: String,
}

struct Contest<'a> {
    options: &'a Options,
    stage: Stage,
    valkey: Valkey,
}

fn run(options: &Options) -> Result<Table> {
    let stage = Stage::new(options, &["--segment-bytes", SEGMENT_BYTES])?;
    stage.load_beers()?;
    let valkey = Valkey::start(options, Log::Written, stage.documents)?;
    stage.taproom.settle()?;
    valkey.peer.process.settle()?;
    let contest = Contest {
        options,
        stage,
        valkey,
    };
    let mut table = Table::new(&[
        "Background",
        "Server",
        "Get p50 / p99 / p99.9",
        "Generator stalled",
        "Background work done",
        "Peer's p99 / Taproom's",
    ]);
    let server = &contest.stage.taproom.process;
    for &row in SUITE.rows.iter().filter(|row| options.wants(row)) {
        // Valkey goes first, so that nothing has to wait for the work that Taproom leaves behind.
        let (work, theirs, ours): (_, _, fn(&_) -> _) = match row {
            "tail-quiet" => ("None", Some(contest.valkey_quiet()?), Contest::quiet),
            "tail-view" => ("Building views", None, Contest::building),
            "tail-sql" => ("Scanning and sorting in SQL++", None, Contest::scanning),
            _ => (
                "A bulk load, overwrites and compaction",
                Some(contest.valkey_writing()?),
                Contest::writing,
            ),
        };
        let ours = server.profiled(options, row, || ours(&contest))?;
        let p99 = |outcome: &Outcome| outcome.gets.latency(0.99).as_secs_f64();
        let ratio = (theirs.as_ref()).map_or(String::new(), |it| figure(p99(it) / p99(&ours)));
        add_row(&mut table, [work, "Taproom"], &ours, &ratio);
        if let Some(theirs) = theirs {
            add_row(&mut table, ["", &contest.valkey.peer.name], &theirs, "");
        }
    }
    Ok(table)
}

fn add_row(table: &mut Table, [work, server]: [&str; 2], outcome: &Outcome, ratio: &str) {
    let Outcome { gets, done } = outcome;
    let stalled = percent(gets.generator_stalled.div_duration_f64(gets.elapsed));
    table.row(&[&work, &server, &percentiles(gets), &stalled, done, &ratio]);
}

impl Contest<'_> {
    fn quiet(&self) -> Result<Outcome> {
        self.time(self.taproom_gets()?, &mut [])
    }

    fn valkey_quiet(&self) -> Result<Outcome> {
        self.time(self.valkey_gets()?, &mut [])
    }

    fn building(&self) -> Result<Outcome> {
        let design = self.stage.taproom.design(BEERS, "beer");
        self.while_repeating("build", || {
            design.build(&beers::design())?;
            design.delete()
        })
    }

    fn scanning(&self) -> Result<Outcome> {
        let mut client = self.stage.taproom.client()?;
        let last = self.stage.documents - 1;
        let statement = format!("SELECT RAW serial FROM {BUCKET} ORDER BY serial OFFSET {last}");
        let request = json!({"statement": statement});
        self.while_repeating("statement", || {
            let reply = client.send_json("POST", "/query/service", &request)?;
            let results = serde_json::from_slice::<Value>(&reply)?["results"].take();
            let has_one = results.as_array().is_some_and(|it| it.len() == 1);
            ensure!(has_one, "{statement} gave {}", excerpt(&reply));
            Ok(())
        })
    }

    /// Does `work` again and again meanwhile, and counts the times that it ended in time.
    fn while_repeating(
        &self,
        noun: &str,
        mut work: impl FnMut() -> Result<()> + Send,
    ) -> Result<Outcome> {
        let over = AtomicBool::new(false);
        let repeat = || -> Result<u64> {
            let mut times = 0_u64;
            while !over.load(Relaxed) {
                work()?;
                times += u64::from(!over.load(Relaxed));
            }
            Ok(times)
        };
        let (outcome, times) = thread::scope(|scope| {
            let worker = scope.spawn(repeat);
            let outcome = self.quiet();
            over.store(true, Relaxed);
            (outcome, join(worker))
        });
        self.stage.taproom.settle()?;
        Ok(Outcome {
            done: counted(times?, noun),
            ..outcome?
        })
    }

    fn writing(&self) -> Result<Outcome> {
        let taproom = &self.stage.taproom;
        for documents in [LOADED, OVERWRITTEN] {
            taproom.create_bucket(documents.kind, QUOTA_MIB, "")?;
        }
        let mut writers = writers(taproom.http, bulk)?;
        let mut outcome = self.time(self.taproom_gets()?, &mut writers)?;
        let compactions = taproom.stats(OVERWRITTEN.kind)?.get("compactions")?;
        outcome.done = [outcome.done, counted(compactions, "compaction")].join(", ");
        Ok(outcome)
    }

    fn valkey_writing(&self) -> Result<Outcome> {
        let sets = |documents| valkey::Set {
            documents,
            pipeline: bulk(documents).batch(),
        };
        let mut writers = writers(self.valkey.peer.address, sets)?;
        let rewrites_before = self.valkey.log_rewrites()?;
        let mut outcome = self.time(self.valkey_gets()?, &mut writers)?;
        let rewrites = self.valkey.log_rewrites()? - rewrites_before;
        outcome.done = [outcome.done, counted(rewrites, "log rewrite")].join(", ");
        self.valkey.peer.process.settle()?;
        Ok(outcome)
    }

    fn taproom_gets(&self) -> Result<Pool> {
        self.stage.binary_pool(binary(Operation::Get, 1))
    }

    fn valkey_gets(&self) -> Result<Pool> {
        let gets = valkey::Get {
            documents: Plain::SMALL,
            pipeline: 1,
        };
        self.stage.pool(self.valkey.peer.address, gets)
    }

    fn time(&self, mut gets: Pool, writers: &mut [Background]) -> Result<Outcome> {
        const WARM_UP: Duration = Duration::from_millis(100);
        let is_writing = !writers.is_empty();
        let factor = if is_writing { WRITE_TIME_FACTOR } else { 1 };
        let length = self.options.round * self.options.rounds * factor;
        let gets = on_core(self.options.client_core, || {
            gets.run_for(WARM_UP)?;
            gets.run_at_rate(GETS_PER_SECOND, length, writers)
        })?;
        let mut written = 0;
        for writer in writers {
            written += writer.pool.drain()?.documents;
        }
        let done = is_writing.then(|| counted(written, "write"));
        Ok(Outcome {
            gets,
            done: done.unwrap_or_default(),
        })
    }
}

fn bulk(documents: Plain) -> Bulk<Plain> {
    Bulk::new(documents.kind, documents)
}

/// One connection that loads new documents, and one that overwrites a few.
fn writers<W: Workload + 'static>(
    address: SocketAddr,
    workload: impl Fn(Plain) -> W,
) -> Result<[Background; 2]> {
    let pools = [
        Pool::connect(address, 1, workload(LOADED), 0..)?,
        Pool::connect(address, 1, workload(OVERWRITTEN), uniform(OVERWRITTEN_KEYS))?,
    ];
    Ok(pools.map(|pool| Background {
        pool,
        documents_per_second: WRITES_PER_SECOND,
    }))
}
