//! `taproom cluster status`: the nodes, the partitions, and how far a rebalance has got.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use serde::Deserialize;
use taproom_client::Client;
use taproom_store::tasks::Problem;

use super::terminal::{counted, json_line, printable};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the cluster as the server sees it
    Status {
        /// Print the server's whole report, as one JSON object
        #[arg(long)]
        json: bool,
        /// Fail unless every partition is served and the cluster is balanced
        #[arg(long)]
        check: bool,
    },
}

#[derive(Deserialize)]
struct Status {
    this_node: u64,
    has_lease: bool,
    databases: Vec<Database>,
    nodes: Vec<Node>,
    buckets: Vec<Bucket>,
    rebalance: Rebalance,
    problems: Vec<Problem>,
}

#[derive(Deserialize)]
struct Database {
    address: String,
    is_reachable: bool,
}

#[derive(Deserialize)]
struct Node {
    id: u64,
    host: String,
    http_port: u16,
    version: String,
    is_leaving: bool,
    owned: u64,
    standing_by: u64,
}

#[derive(Deserialize)]
struct Bucket {
    name: String,
    partitions: Vec<Partition>,
}

#[derive(Deserialize)]
struct Partition {
    standby: Option<u64>,
    is_served: bool,
    lag: Option<u64>,
}

#[derive(Deserialize)]
struct Rebalance {
    is_balanced: bool,
    moves_left: u64,
}

pub async fn run(args: Args, client: &Client) -> Result<()> {
    let Action::Status { json, check } = args.action;
    let reply = client.cluster_status().await?;
    let status = (reply["mode"] == "cluster").then(|| Status::deserialize(&reply));
    let (status, out) = (status.transpose()?, &mut io::stdout().lock());
    let printed = match &status {
        _ if json => writeln!(out, "{}", json_line(&reply.to_string())),
        Some(status) => status.write(out),
        None => writeln!(out, "This server is embedded: it is in no cluster."),
    };
    // Checked before `printed`, since a closed pipe would count as success.
    ensure!(
        !check || status.is_none_or(|it| it.is_settled()),
        "the cluster has not settled"
    );
    Ok(printed?)
}

impl Status {
    fn is_settled(&self) -> bool {
        let mut partitions = self.buckets.iter().flat_map(|bucket| &bucket.partitions);
        self.has_lease && self.rebalance.is_balanced && partitions.all(|it| it.is_served)
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let nodes = counted(self.nodes.len() as u64, "node", "nodes");
        if !self.has_lease {
            writeln!(
                out,
                "This node has no lease, so what follows may be out of date."
            )?;
        } else if self.rebalance.is_balanced {
            writeln!(out, "{nodes}, balanced.")?;
        } else {
            let moves = counted(self.rebalance.moves_left, "move", "moves");
            writeln!(out, "{nodes}, rebalancing: {moves} left.")?;
        }
        let nodes = self.nodes.iter().map(|node| {
            let remarks = [
                (node.id == self.this_node, "this node"),
                (node.is_leaving, "leaving"),
            ];
            let remarks: Vec<_> = remarks.iter().filter(|it| it.0).map(|it| it.1).collect();
            [
                node.id.to_string(),
                format!("{}:{}", node.host, node.http_port),
                node.version.clone(),
                node.owned.to_string(),
                node.standing_by.to_string(),
                remarks.join(", "),
            ]
        });
        write_table(
            out,
            ["NODE", "ADDRESS", "VERSION", "OWNS", "STANDS BY FOR", ""],
            nodes,
        )?;
        let buckets = self.buckets.iter().map(|Bucket { name, partitions }| {
            let count =
                |is: fn(&&Partition) -> bool| partitions.iter().filter(is).count().to_string();
            [
                name.clone(),
                partitions.len().to_string(),
                count(|it| it.is_served),
                count(|it| it.standby.is_some()),
                partitions
                    .iter()
                    .filter_map(|it| it.lag)
                    .max()
                    .unwrap_or(0)
                    .to_string(),
            ]
        });
        write_table(
            out,
            [
                "BUCKET",
                "PARTITIONS",
                "SERVED",
                "WITH A STANDBY",
                "LARGEST LAG",
            ],
            buckets,
        )?;
        let databases = self.databases.iter().map(|it| {
            [
                it.address.clone(),
                if it.is_reachable { "yes" } else { "no" }.to_owned(),
            ]
        });
        write_table(out, ["DATABASE", "REACHABLE"], databases)?;
        for Problem {
            task,
            error,
            remedy,
        } in &self.problems
        {
            writeln!(
                out,
                "\n{}",
                printable(&format!("Problem with {task}: {error}. {remedy}"))
            )?;
        }
        Ok(())
    }
}

/// Writes nothing if there are no rows.
fn write_table<const N: usize>(
    out: &mut impl Write,
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows: Vec<_> = [headings.map(String::from)]
        .into_iter()
        .chain(rows)
        .collect();
    if rows.len() == 1 {
        return Ok(());
    }
    writeln!(out)?;
    let widths: [_; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max());
    for row in &rows {
        let cells = row.iter().zip(widths.iter().flatten());
        let cells: Vec<_> = cells
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect();
        writeln!(out, "{}", printable(cells.join("  ").trim_end()))?;
    }
    Ok(())
}
