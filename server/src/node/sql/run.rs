//! Running a statement, and writing its results as JSON.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use taproom_sqlpp::{Parameters, Run};
use taproom_store::Durability;

use super::data::NodeData;
use super::prepared::Compiled;
use super::results::{Ending, HandOver, Piece, contained};
use super::session::{Session, Waiter};
use crate::access::User;
use crate::node::Node;

/// The size at which a piece of a long reply is handed over.
pub(super) const PIECE_BYTES: usize = 128 << 10;

/// One statement, with all that it needs to run on any thread.
pub(super) struct Job {
    pub node: Arc<Node>,
    pub user: Arc<User>,
    pub client: SocketAddr,
    pub compiled: Arc<Compiled>,
    pub parameters: Parameters,
    pub preserves_expiry: bool,
    pub durability: Durability,
    pub deadline: Instant,
    /// The size at which the first piece is handed over.
    pub first_bytes: usize,
}

impl Job {
    /// Gives the last piece, having given the others to `hand_over`.
    pub fn run(&self, waiter: Waiter<'_>, hand_over: HandOver<'_>) -> Piece {
        let session = Session {
            user: &self.user,
            client: self.client,
            durability: self.durability,
            waiter,
        };
        let (mut rows, mut ending, mut full_bytes) =
            (Vec::new(), Ending::default(), self.first_bytes);
        let run = Run {
            parameters: &self.parameters,
            preserves_expiry: self.preserves_expiry,
            data: &NodeData {
                node: &self.node,
                session,
                compiled: &self.compiled,
            },
            budget: waiter.budget,
            effects: &mut ending.effects,
            results: &mut |result| {
                if rows.len() >= full_bytes {
                    hand_over(std::mem::take(&mut rows))?;
                    full_bytes = PIECE_BYTES;
                }
                if ending.results > 0 {
                    rows.extend_from_slice(b",\n");
                }
                result.write_json(&mut rows);
                ending.results += 1;
                Ok(())
            },
        };
        ending.failure = contained(|| self.compiled.statement.run(run)).err();
        Piece {
            rows: rows.into(),
            ending: Some(ending),
        }
    }
}
