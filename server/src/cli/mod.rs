//! The command line.
//!
//! `serve` is the server; every other command talks to a running one through the Rust client.
//! Data goes to standard output and messages to standard error. A command reports failure by
//! returning an error, which [`main`] prints as one line.

mod bucket;
mod bulk;
mod changes;
mod cluster;
mod collection;
mod connection;
mod doctor;
mod documents;
mod edit;
mod export;
mod load;
mod password;
mod query;
mod replace;
mod reports;
mod serve;
mod sql;
mod terminal;
mod top;

use std::io::{self, Write as _};
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::{CommandFactory as _, Parser, Subcommand};
use taproom_client::Client;

use connection::Connection;

/// A document store with JavaScript views, which Couchbase's SDKs connect to.
#[derive(Parser)]
#[command(
    name = "taproom",
    version,
    after_help = "Start with: taproom serve --sample beer"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(Box<serve::Args>),
    /// Load JSON, CSV, a folder, an archive, a dump of another database, or a backup
    Load(Box<Remote<load::Args>>),
    /// Write a backup of a bucket, a collection or the server, which `load` restores
    Export(Remote<export::Args>),
    /// Print documents
    Get(Remote<documents::GetArgs>),
    /// Store a document from a file or standard input
    Put(Remote<documents::PutArgs>),
    /// Delete a document
    Delete(Remote<edit::DocumentArgs>),
    /// Set when a document expires
    Touch(Remote<edit::TouchArgs>),
    /// Add to a counter
    Counter(Remote<edit::CounterArgs>),
    /// Apply JSON lines that store, patch or delete documents, atomically if asked
    Bulk(Remote<bulk::Args>),
    /// Print which documents were written, one JSON object a line
    Changes(Remote<changes::Args>),
    /// Print the rows of a view, one JSON object a line
    Query(Box<Remote<query::Args>>),
    /// Forget the cached results of views
    PurgeCache(Remote<query::PurgeArgs>),
    /// Run a SQL++ statement, and print its results, one JSON value a line
    Sql(Remote<sql::Args>),
    /// Create, list, edit or drop buckets
    Bucket(Remote<bucket::Args>),
    /// Create, list, edit or drop collections, or drop a scope
    Collection(Remote<collection::Args>),
    /// Show the nodes and partitions of a cluster
    Cluster(Remote<cluster::Args>),
    /// Show load, hot keys and alarms, live
    Top(Remote<top::Args>),
    /// Report what is wrong, with advice
    Doctor(Remote<doctor::Args>),
    /// Print a completion script for a shell
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
    /// Run map and reduce functions for the server that started this process
    #[command(hide = true)]
    ScriptWorker,
}

// The arguments of a command that talks to a server. Not a doc comment: clap would show it.
#[derive(clap::Args)]
#[group(skip)]
struct Remote<A: clap::Args> {
    #[command(flatten)]
    args: A,
    #[command(flatten)]
    connection: Connection,
}

impl<A: clap::Args> Remote<A> {
    fn run(self, command: impl AsyncFnOnce(A, &Client) -> Result<()>) -> Result<()> {
        let client = self.connection.client()?;
        // The command itself runs on this thread, so it may block on files and the terminal
        // while the worker keeps its connections moving.
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .context("cannot start the runtime")?;
        let outcome = runtime.block_on(command(self.args, &client));
        runtime.shutdown_background();
        outcome.map_err(connection::add_remedy)
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let filter = env_logger::Env::new().filter_or("TAPROOM_LOG", "warn,taproom=info");
    env_logger::Builder::from_env(filter)
        .format_target(false)
        .init();

    let outcome = match command {
        Command::Serve(args) => serve::run(&args),
        Command::Load(remote) => remote.run(load::run),
        Command::Export(remote) => remote.run(export::run),
        Command::Get(remote) => remote.run(documents::get),
        Command::Put(remote) => remote.run(documents::put),
        Command::Delete(remote) => remote.run(edit::delete),
        Command::Touch(remote) => remote.run(edit::touch),
        Command::Counter(remote) => remote.run(edit::counter),
        Command::Bulk(remote) => remote.run(bulk::run),
        Command::Changes(remote) => remote.run(changes::run),
        Command::PurgeCache(remote) => remote.run(query::purge_cache),
        Command::Query(remote) => remote.run(query::run),
        Command::Sql(remote) => remote.run(sql::run),
        Command::Bucket(remote) => remote.run(bucket::run),
        Command::Collection(remote) => remote.run(collection::run),
        Command::Cluster(remote) => remote.run(cluster::run),
        Command::Top(remote) => remote.run(top::run),
        Command::Doctor(remote) => remote.run(doctor::run),
        Command::Completions { shell } => completions(shell),
        Command::ScriptWorker => taproom_views::run_worker(),
    };
    match outcome {
        Err(error) if !is_closed_pipe(&error) => {
            terminal::say(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    // Into a buffer, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "taproom", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// Whether the reader of standard output, such as `head`, has closed it, which is no failure. The
/// client never reports a broken connection as an [`io::Error`], so that is not mistaken for this.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
