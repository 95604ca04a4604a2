//! The binary protocol, as the Couchbase SDKs and plain memcached clients speak it.
//!
//! Each connection is one task. It parses every frame that has arrived and answers them in one
//! write, so a resident read costs one read and one write system call, and allocates nothing.
//!
//! | A command that | is |
//! |---|---|
//! | reads a resident document | answered on the spot ([`read`]) |
//! | sets or deletes | gathered with its neighbours into one log append ([`batch`]) |
//! | counts, appends or changes paths | a closure for the store to run atomically ([`edit`]) |
//! | has to wait | a job, which other commands may overtake if the client allows it ([`jobs`]) |
//!
//! CAS, expiry, locks, durability and guardrails belong to the store. This module only translates,
//! apart from clearing away transactions that their clients have abandoned ([`attempts`]).

mod attempts;
mod batch;
mod collections;
mod command;
mod compression;
mod connection;
mod control;
mod edit;
mod features;
mod frame;
mod input;
mod jobs;
mod key;
mod map;
mod observe;
mod opcode;
mod output;
mod read;
mod sasl;
mod scan;
mod selection;
mod session;
mod stats;
mod status;
mod subdoc;

use std::sync::Arc;

use crate::net;
use crate::node::Node;

/// Serves one client until it leaves, its bucket is dropped or the server stops.
pub async fn serve(node: Arc<Node>, connection: net::Connection) {
    connection::Connection::new(node, connection).run().await;
}
