//! Three nodes on one replicated PostgreSQL.
//!
//! They share this machine's cores, so its rates say little about real hosts. What an operation
//! costs in CPU carries over, and capacity is projected from that.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::stage::binary;
use super::{BUCKET, Suite};
use crate::data::plain::Plain;
use crate::load::binary::{Binary, Operation};
use crate::load::compare::alternate;
use crate::load::rest::{Get, Multiget};
use crate::load::{CONNECTIONS, Pool, Tally, uniform};
use crate::machine::on_core;
use crate::options::Options;
use crate::process::settle_all;
use crate::report::{Table, count, megabytes, more_or_less, percent, seconds, time};
use crate::servers::cluster::{Cluster, owned_by};
use crate::servers::taproom::{Launch, Taproom};

pub const SUITE: Suite = Suite {
    name: "cluster",
    about: "Three nodes on PostgreSQL: takeover, reads beside an embedded server, and writes",
    rows: &[
        "reads",
        "bulk",
        "share",
        "writes",
        "forwarded",
        "idle",
        "takeover",
    ],
    run,
};

const NODES: usize = 3;
const QUOTA_MIB: u64 = 512;
const DISK_BYTES: u64 = 4 << 30;
const READ_DOCUMENTS: u32 = 100_000;
const BULK_DOCUMENTS: u32 = 300_000;
const PIPELINE: usize = 100;
const IDLE: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(10);
const TAKEOVER_LIMIT: Duration = Duration::from_mins(1);

fn run(options: &Options) -> Result<Table> {
    let mut table = Table::of_measures();
    if options.wants("reads") {
        compare_reads(options, &mut table)?;
    }
    if options.rows == ["reads"] {
        return Ok(table);
    }
    let (mut cluster, documents) = (start(options, None)?, options.scaled(BULK_DOCUMENTS));
    let (tally, cost) = costing(&cluster, || {
        cluster.nodes[0].load(BUCKET, Plain::SMALL, 0..documents)
    })?;
    if options.wants("bulk") {
        table.note(
            &format!(
                "Bulk loading {} documents through one node",
                count(documents)
            ),
            &format!("{} a second", count(tally.per_second())),
        );
        table.note("CPU for each of them", &cost);
    }
    if options.wants("share") {
        measure_shares(&cluster, documents, &mut table)?;
    }
    if options.wants("writes") {
        measure_writes(options, &cluster, documents, &mut table)?;
    }
    if options.wants("forwarded") {
        let gets = Get::new(BUCKET, Plain::SMALL);
        let mut pool = Pool::connect(cluster.nodes[0].http, CONNECTIONS, gets, uniform(documents))?;
        let (_, cost) = costing(&cluster, || pool.run_for(options.round * options.rounds))?;
        table.note("CPU for a REST get of any key through one node", &cost);
    }
    if options.wants("idle") {
        measure_idling(&cluster, &mut table)?;
    }
    if options.wants("takeover") {
        measure_takeover(&mut cluster, documents, &mut table)?;
    }
    Ok(table)
}

fn start(options: &Options, core: Option<usize>) -> Result<Cluster> {
    let cluster = Cluster::start(options, NODES, core, DISK_BYTES)?;
    cluster.nodes[0].create_bucket(BUCKET, QUOTA_MIB, "")?;
    cluster.balance()?;
    Ok(cluster)
}

/// Waits until the standbys have caught up, and the nodes have finished their background work.
fn settle(cluster: &Cluster) -> Result<()> {
    cluster.balance()?;
    settle_all(cluster.nodes.iter().map(|node| &node.process))
}

/// Runs a load, and describes the CPU that each document cost, with the work that it left behind.
fn costing(cluster: &Cluster, load: impl FnOnce() -> Result<Tally>) -> Result<(Tally, String)> {
    let before = cluster.cpu()?;
    let tally = load()?;
    settle(cluster)?;
    let after = cluster.cpu()?;
    let [nodes, primary, replica] = std::array::from_fn(|part| {
        seconds(after[part].saturating_sub(before[part]).as_secs_f64() / tally.documents as f64)
    });
    let cost = format!("{nodes} in the nodes, {primary} in the primary, {replica} in the replica");
    Ok((tally, cost))
}

/// Requests as an SDK sends them: after a HELLO, and only for these documents, which the node owns.
fn sdk_pool(
    server: &Taproom,
    owned: &[(usize, u32)],
    connections: usize,
    workload: Binary,
) -> Result<Pool> {
    let workload = Binary {
        collection: Some(0),
        ..workload
    };
    let owned = owned.to_vec();
    let numbers = uniform(owned.len() as u32).map(move |place| owned[place as usize].1);
    Pool::connect(server.kv, connections, workload, numbers)
}

fn compare_reads(options: &Options, table: &mut Table) -> Result<()> {
    let (core, documents) = (Some(options.server_core), options.scaled(READ_DOCUMENTS));
    let launch = Launch {
        core,
        ..Launch::default()
    };
    let (cluster, embedded) = (start(options, core)?, Taproom::start(options, launch)?);
    let node = &cluster.nodes[0];
    embedded.create_bucket(BUCKET, QUOTA_MIB, "")?;
    for server in [node, &embedded] {
        server.load(BUCKET, Plain::SMALL, 0..documents)?;
    }
    embedded.settle()?;
    settle(&cluster)?;

    let owned = owned_by(node, Plain::SMALL, documents)?;
    let turns = options.in_short_turns();
    for (what, pipeline) in [("get", 1), ("pipelined get", PIPELINE)] {
        let pool = |server| {
            sdk_pool(
                server,
                &owned,
                CONNECTIONS,
                binary(Operation::Get, pipeline),
            )
        };
        let contenders = [
            (&node.process, pool(node)?),
            (&embedded.process, pool(&embedded)?),
        ];
        let costs = on_core(options.client_core, || alternate(&turns, contenders))?;
        let [shared, alone] = costs.map(|cost| cost.cpu_seconds_each());
        let extra = shared / alone - 1.0;
        table.note(
            &format!("CPU for an SDK's resident {what} on a node, and embedded"),
            &format!(
                "{} and {}: {}",
                seconds(shared),
                seconds(alone),
                more_or_less(extra)
            ),
        );
    }
    Ok(())
}

/// Every document is read through every node first, so that a node that kept copies would show.
fn measure_shares(cluster: &Cluster, documents: u32, table: &mut Table) -> Result<()> {
    for node in &cluster.nodes {
        let multigets = Multiget::new(BUCKET, Plain::SMALL);
        Pool::connect(node.http, 2, multigets, 0..documents)?.finish()?;
    }
    let series = format!("taproom_resident_items{{bucket=\"{BUCKET}\"}} ");
    let (mut shares, mut memory) = (Vec::new(), Vec::new());
    for node in &cluster.nodes {
        let metrics = String::from_utf8(node.client()?.get("/metrics")?)?;
        let resident = metrics.lines().find_map(|line| line.strip_prefix(&series));
        shares.push(resident.context("no such metric")?.parse::<f64>()? / f64::from(documents));
        memory.push(megabytes(node.process.rss_bytes()?));
    }
    table.note(
        "The share of the documents that each node has in RAM",
        &(shares.iter().map(|&share| percent(share)))
            .collect::<Vec<_>>()
            .join(", "),
    );
    table.note("Each node's RSS then", &memory.join(", "));
    Ok(())
}

fn measure_writes(
    options: &Options,
    cluster: &Cluster,
    documents: u32,
    table: &mut Table,
) -> Result<()> {
    let node = &cluster.nodes[0];
    let owned = owned_by(node, Plain::SMALL, documents)?;
    let write = |connections| {
        let mut pool = sdk_pool(node, &owned, connections, binary(Operation::Set, 1))?;
        costing(cluster, || pool.run_for(options.round * options.rounds))
    };
    let (lone, cost) = write(1)?;
    table.note(
        "A lone SDK write, at the median and the 99th percentile",
        &format!(
            "{} and {}",
            time(lone.latency(0.5)),
            time(lone.latency(0.99))
        ),
    );
    table.note("CPU for each of them", &cost);
    let (crowd, cost) = write(CONNECTIONS)?;
    table.note(
        &format!("SDK writes to one node, {CONNECTIONS} at a time"),
        &format!("{} a second", count(crowd.per_second())),
    );
    table.note("CPU for each of them", &cost);
    Ok(())
}

fn measure_idling(cluster: &Cluster, table: &mut Table) -> Result<()> {
    let before = cluster.cpu()?;
    sleep(IDLE);
    let after = cluster.cpu()?;
    let [node, primary, _] = std::array::from_fn(|part| {
        percent((after[part].saturating_sub(before[part]) / NODES as u32).div_duration_f64(IDLE))
    });
    table.note(
        "The share of a core that an idle node takes",
        &format!("{node} in the node, {primary} in the primary"),
    );
    Ok(())
}

fn measure_takeover(cluster: &mut Cluster, documents: u32, table: &mut Table) -> Result<()> {
    let victim = cluster.nodes.remove(0);
    let one_each = BTreeMap::from_iter(owned_by(&victim, Plain::SMALL, documents)?);
    let killed = Instant::now();
    drop(victim);
    for &number in one_each.values() {
        let path = format!("/{BUCKET}/docs/{}", Plain::SMALL.key(number));
        let mut client = cluster.nodes[0].client()?;
        let mut rewrite = || {
            let body = client.get(&path)?;
            client.send("PUT", &path, &body).map(|_| body)
        };
        let body = loop {
            match rewrite() {
                Ok(body) => break body,
                Err(error) => ensure!(killed.elapsed() < TAKEOVER_LIMIT, "no takeover: {error:#}"),
            }
            sleep(RETRY_PAUSE);
        };
        ensure!(Plain::SMALL.matches(number, &body), "{path} has changed");
    }
    table.note(
        "From `kill -9` of a node until each of its partitions is read and written",
        &time(killed.elapsed()),
    );
    Ok(())
}
