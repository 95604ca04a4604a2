//! SQL++ on documents that are kept in memory. The server's tests cover most of the language.

// Helpers here fail the test that calls them, which is what `unwrap` does.
#![allow(clippy::unwrap_used)]

mod cluster;
mod fuzz;
mod generator;
mod grouping;
mod model;
mod own_writes;
