//! Running a statement. Rows are pushed: each stage calls the next with the row in the
//! evaluator's frame, and stops when that wants no more. Only sorts, groups, DISTINCT and hash
//! joins keep rows, and they count them against the run's budget.
//!
//! The stages are `Executor`'s methods, a module for each.
//!
//! In a cluster, `scatter` sends a `fragment` of the statement to the nodes, each runs its `share`
//! with the same stages, and `gather` merges what they give. `ahead` collects the rows of a join,
//! so that one request serves many of them.

mod accumulator;
mod aggregate;
mod ahead;
mod define;
mod edit;
mod entries;
mod explain;
mod fragment;
mod gather;
mod join;
mod lookups;
mod mutate;
mod page;
mod project;
mod read;
mod scatter;
mod select;
mod share;
mod sort;
mod state;
mod system;
mod writer;

pub use fragment::{Fragment, HandOver};
pub use state::{Executor, OpenKeyspace, Output};
pub use writer::Effects;
