//! The store and its views, in this process, on a disk that can fail and lose power.
//! The real binary cannot be given such a disk; `crash` tests what it can be given.

mod background;
mod derived;
mod disk;
mod hints;
mod history;
mod memory;
mod mirror;
mod oracle;
mod random_runs;
mod random_writes;
mod records;
mod rig;
mod rules;
mod slow_engine;
mod upgrade;
