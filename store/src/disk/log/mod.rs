//! The log: every record of a partition, in sequence order, in a chain of segments.
//!
//! [`Contents`] is what readers see, and [`Log`] changes it.
//!
//! Lock order: `compacting`, `appending`, `syncing`, then the chain.

mod chain;
mod compaction;
mod contents;
mod descriptors;
mod digest;
mod draft;
mod entry;
mod feed;
mod frozen;
mod header;
mod hints;
mod layout;
mod locator;
mod opening;
mod plan;
mod replay;
mod salvage;
mod segment;
#[cfg(test)]
mod tests;
mod writing;

pub(super) use compaction::compact;
pub(super) use descriptors::Descriptors;
pub use entry::{decode, encode};
pub(super) use feed::snapshot;
pub(super) use frozen::Frozen;
pub(super) use hints::Hints;
pub(super) use opening::{LogSummary, Opening, create};
pub(super) use plan::{Effort, TombstonePolicy};
pub(super) use salvage::salvage;
pub(super) use writing::Log;
