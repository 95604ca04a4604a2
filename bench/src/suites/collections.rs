//! What named collections cost: in each get, and when there are many.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::stage::{Stage, binary};
use super::{BUCKET, Suite};
use crate::data::plain::Plain;
use crate::load::Pool;
use crate::load::binary::{Binary, Operation};
use crate::load::compare::alternate;
use crate::load::rest::Get;
use crate::machine::on_core;
use crate::options::Options;
use crate::report::{Table, megabytes, more_or_less, seconds};
use crate::servers::taproom::{Launch, Taproom};

pub const SUITE: Suite = Suite {
    name: "collections",
    about: "Gets in a named collection, and many empty collections",
    rows: &["named-get", "empty"],
    run,
};

const EMPTY_COLLECTIONS: u32 = 1000;
/// The id that a bucket's first named collection gets.
const FIRST_ID: u8 = 8;
/// Longer than the server keeps an idle thread.
const QUIET: Duration = Duration::from_secs(12);

fn run(options: &Options) -> Result<Table> {
    let mut table = Table::of_measures();
    // These two fall quiet while the gets are timed.
    let idle_servers = options.wants("empty").then(|| {
        let servers = [start(options, EMPTY_COLLECTIONS)?, start(options, 0)?];
        anyhow::Ok((servers, Instant::now()))
    });
    if options.wants("named-get") {
        compare_gets(options, &mut table)?;
    }
    if let Some((servers, started)) = idle_servers.transpose()? {
        sleep(QUIET.saturating_sub(started.elapsed()));
        compare_empty(&servers, &mut table)?;
    }
    Ok(table)
}

fn create_collections(taproom: &Taproom, count: u32) -> Result<()> {
    let path = format!("/pools/default/buckets/{BUCKET}/scopes/_default/collections");
    let mut client = taproom.client()?;
    (0..count).try_for_each(|number| {
        (client.send_json("POST", &path, &json!({"name": format!("c{number}")}))).map(drop)
    })
}

fn compare_gets(options: &Options, table: &mut Table) -> Result<()> {
    let stage = Stage::new(options, &[])?;
    let in_collection = |id, operation, pipeline| Binary {
        collection: Some(id),
        ..binary(operation, pipeline)
    };
    create_collections(&stage.taproom, 1)?;
    // Both are written alike, so that they lie alike in memory.
    for id in [0, FIRST_ID] {
        let sets = in_collection(id, Operation::Set, 100);
        Pool::connect(stage.taproom.kv, 1, sets, 0..stage.documents)?.finish()?;
    }
    stage.taproom.settle()?;

    let binary_gets = |pipeline| {
        [0, FIRST_ID].map(|id| stage.binary_pool(in_collection(id, Operation::Get, pipeline)))
    };
    let rest_gets = || {
        ["", "?collection=_default.c0"].map(|query| {
            let mut get = Get::new(BUCKET, Plain::SMALL);
            get.query = query;
            stage.rest_pool(get)
        })
    };
    let turns = options.in_short_turns();
    for (work, pipeline) in [
        ("Binary get", Some(1)),
        ("Binary get, 100 pipelined", Some(100)),
        ("REST get", None),
    ] {
        // Connected only now, since the server closes a connection that sends no first request.
        let [default, named] = pipeline.map_or_else(rest_gets, binary_gets);
        let server = &stage.taproom.process;
        let contenders = [(server, default?), (server, named?)];
        let costs = on_core(options.client_core, || alternate(&turns, contenders))?;
        let [default, named] = costs.map(|cost| cost.cpu_seconds_each());
        let extra = named / default - 1.0;
        table.note(
            &format!("{work}: CPU in a named collection, and in the default"),
            &format!(
                "{} and {}: {}",
                seconds(named),
                seconds(default),
                more_or_less(extra)
            ),
        );
    }
    Ok(())
}

fn start(options: &Options, collections: u32) -> Result<Taproom> {
    let taproom = Taproom::start(options, Launch::default())?;
    taproom.create_bucket(BUCKET, 64, "")?;
    create_collections(&taproom, collections)?;
    Ok(taproom)
}

fn compare_empty([with, without]: &[Taproom; 2], table: &mut Table) -> Result<()> {
    let (with, without) = (&with.process, &without.process);
    let more_bytes = with.rss_bytes()?.saturating_sub(without.rss_bytes()?);
    table.note("1,000 empty collections: more RSS", &megabytes(more_bytes));
    let threads = format!("{} and {}", with.threads()?, without.threads()?);
    table.note("Threads with them, and without", &threads);
    Ok(())
}
