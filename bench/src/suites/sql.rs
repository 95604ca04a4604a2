//! SQL++ beside PostgreSQL's `jsonb`, with matching expression indexes.
//!
//! Each server has one core and one connection, and runs prepared statements. Their answers are
//! compared before anything is timed.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{BUCKET, Suite};
use crate::data::Documents;
use crate::data::reviews::Reviews;
use crate::http::Client;
use crate::machine::on_core;
use crate::options::Options;
use crate::process::Process;
use crate::report::{Table, figure, seconds};
use crate::servers::postgres::Postgres;
use crate::servers::taproom::{Launch, Taproom};

pub const SUITE: Suite = Suite {
    name: "sql",
    about: "SQL++ beside PostgreSQL's jsonb, on 1 million documents",
    rows: &["equality", "top-10", "filter", "count"],
    run,
};

const DOCUMENTS: u32 = 1_000_000;
const QUOTA_MIB: u64 = 1024;
const DISK_BYTES_EACH: u64 = 1500;

struct Case {
    row: &'static str,
    work: &'static str,
    sqlpp: &'static str,
    /// `:n` is the parameter.
    sql: &'static str,
    /// The parameter is below this.
    bound: fn(Reviews) -> u32,
}

const CASES: [Case; 4] = [
    Case {
        row: "equality",
        work: "Indexed equality, about 10 documents",
        sqlpp: "SELECT RAW r FROM bench r WHERE user = $1",
        sql: "SELECT doc FROM bench WHERE (doc->'user')::int = :n",
        bound: Reviews::users,
    },
    Case {
        row: "top-10",
        work: "Top 10 documents in index order",
        sqlpp: "SELECT RAW r FROM bench r WHERE score <= $1 ORDER BY score DESC LIMIT 10",
        sql: "SELECT doc FROM bench WHERE (doc->'score')::int <= :n ORDER BY (doc->'score')::int DESC LIMIT 10",
        bound: |reviews| reviews.count,
    },
    Case {
        row: "filter",
        work: "Unindexed filter, about 10 documents",
        sqlpp: "SELECT RAW r FROM bench r WHERE beer = 'beer:' || TO_STRING($1)",
        sql: "SELECT doc FROM bench WHERE doc->>'beer' = (SELECT 'beer:' || :n)",
        bound: Reviews::users,
    },
    Case {
        row: "count",
        work: "COUNT(*) of an indexed range, up to a tenth of all",
        sqlpp: "SELECT RAW COUNT(*) FROM bench WHERE score < $1",
        sql: "SELECT count(*) FROM bench WHERE (doc->'score')::int < :n",
        bound: |reviews| reviews.count / 10,
    },
];

fn ask(client: &mut Client, request: &Value) -> Result<Vec<u8>> {
    let reply = client.send_json("POST", "/query/service", request)?;
    let has_succeeded = memchr::memmem::rfind(&reply, br#""status":"success""#).is_some();
    ensure!(
        has_succeeded,
        "{request} gave {}",
        crate::http::excerpt(&reply)
    );
    Ok(reply)
}

fn start_taproom(options: &Options, reviews: Reviews) -> Result<Taproom> {
    let disk_bytes = u64::from(reviews.count) * DISK_BYTES_EACH;
    let taproom = Taproom::start(
        options,
        Launch {
            core: Some(options.server_core),
            disk_bytes,
            ..Launch::default()
        },
    )?;
    taproom.create_bucket(BUCKET, QUOTA_MIB, "")?;
    taproom.load(BUCKET, reviews, 0..reviews.count)?;
    for member in ["user", "score"] {
        let statement = format!("CREATE INDEX by_{member} ON bench({member})");
        ask(&mut taproom.client()?, &json!({"statement": statement}))?;
    }
    Ok(taproom)
}

fn start_postgres(options: &Options, reviews: Reviews) -> Result<Postgres> {
    let postgres = Postgres::start(options, u64::from(reviews.count) * DISK_BYTES_EACH)?;
    postgres.run("CREATE TABLE bench (id text PRIMARY KEY, doc jsonb NOT NULL)")?;
    let line = |number| {
        let mut line = Vec::new();
        reviews.write_line(number, &mut line);
        line
    };
    postgres.copy("COPY bench FROM STDIN", (0..reviews.count).map(line))?;
    for member in ["user", "score"] {
        postgres.run(&format!("CREATE INDEX ON bench (((doc->'{member}')::int))"))?;
    }
    postgres.run("VACUUM (FREEZE, ANALYZE) bench")?;
    // A sequential scan would not bring so large a table into its buffers.
    postgres.run("CREATE EXTENSION pg_prewarm; SELECT pg_prewarm('bench'); CHECKPOINT")?;
    Ok(postgres)
}

/// The server's CPU for each of the statements that `work` says it ran.
fn cpu_each(server: &Process, work: impl FnOnce() -> Result<u64>) -> Result<Duration> {
    let before = server.cpu()?;
    let count = work()?;
    // Lets a process that served the connection end, so that its time is counted.
    std::thread::sleep(Duration::from_millis(50));
    Ok(server
        .cpu()?
        .saturating_sub(before)
        .div_f64(count.max(1) as f64))
}

fn compare_answers(case: &Case, client: &mut Client, postgres: &Postgres, n: u32) -> Result<()> {
    let reply: Value =
        serde_json::from_slice(&ask(client, &json!({"prepared": case.row, "args": [n]}))?)?;
    let theirs = postgres.run(&case.sql.replace(":n", &n.to_string()))?;
    let theirs = theirs
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<Vec<Value>, _>>()?;
    let ours = reply["results"].as_array().cloned().unwrap_or_default();
    let agree = !ours.is_empty()
        && ours.len() == theirs.len()
        && ours.iter().all(|row| theirs.contains(row));
    ensure!(agree, "the servers disagree on {}", case.row);
    Ok(())
}

fn run(options: &Options) -> Result<Table> {
    let reviews = Reviews {
        count: options.scaled(DOCUMENTS),
    };
    let (taproom, postgres) = (
        start_taproom(options, reviews)?,
        start_postgres(options, reviews)?,
    );
    taproom.settle()?;
    let mut table = Table::new(&["Work", "Taproom's CPU", "PostgreSQL's CPU", "Times cheaper"]);
    let mut client = taproom.client()?;
    for case in CASES.iter().filter(|case| options.wants(case.row)) {
        let bound = (case.bound)(reviews);
        ask(
            &mut client,
            &json!({"statement": format!("PREPARE `{}` FROM {}", case.row, case.sqlpp)}),
        )?;
        compare_answers(case, &mut client, &postgres, bound / 2)?;
        let script = format!("\\set n random(0, {})\n{};\n", bound - 1, case.sql);
        let mut repeat = || {
            let (started, mut count) = (Instant::now(), 0);
            while started.elapsed() < options.round {
                ask(
                    &mut client,
                    &json!({"prepared": case.row, "args": [fastrand::u32(..bound)]}),
                )?;
                count += 1;
            }
            Ok(count)
        };
        let mut costs = [Vec::new(), Vec::new()];
        for _ in 0..2 * options.rounds {
            costs[0].push(cpu_each(&taproom.process, || {
                on_core(options.client_core, &mut repeat)
            })?);
            costs[1].push(cpu_each(&postgres.process, || {
                postgres.repeat(&script, options.round)
            })?);
        }
        let [ours, theirs] = costs.map(|mut all| {
            // The first half is a warm-up, which brings the indexes into each server's cache.
            let mut rounds = all.split_off(all.len() / 2);
            rounds.sort_unstable();
            rounds[rounds.len() / 2].as_secs_f64()
        });
        let times = theirs / ours;
        table.row(&[&case.work, &seconds(ours), &seconds(theirs), &figure(times)]);
    }
    Ok(table)
}
