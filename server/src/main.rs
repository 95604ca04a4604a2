//! The `taproom` binary.

mod access;
mod cli;
mod console;
mod http;
mod insight;
mod kv;
mod net;
mod node;
mod sample;

fn main() {}
