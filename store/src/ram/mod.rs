//! The RAM tier: resident records, and the quota that bounds them.
//!
//! A read takes one shard's read lock and nothing else. Everything that changes what is resident
//! holds the one lock on the accounts, so the quota is exact for the whole bucket rather than for
//! each shard. Lock order: the accounts, then a shard. Neither is held for long, or during I/O.

mod accounts;
mod arrival;
mod census;
mod entry;
mod evictor;
mod queues;
mod quota;
mod report;
mod reservation;
mod shard;
mod table;
mod tier;

pub(crate) use accounts::Accounts;
pub(crate) use arrival::Arrival;
pub(crate) use census::Census;
pub(crate) use entry::Entry;
pub(crate) use quota::Quota;
pub(crate) use report::stats;
pub use reservation::Reservation;
pub(crate) use shard::{Lock, SharedRead};
pub(crate) use table::{Residence, SHARDS, Table};
pub(crate) use tier::Ram;
