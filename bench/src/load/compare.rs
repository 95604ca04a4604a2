//! Servers taking turns at the same work, so that a drifting machine treats them alike.

use std::time::Duration;

use anyhow::Result;

use super::{Pool, Tally};
use crate::options::Options;
use crate::process::Process;

/// What a server spent on a load.
pub struct Cost {
    pub cpu: Duration,
    pub tally: Tally,
}

impl Cost {
    pub fn zero() -> Self {
        Self {
            cpu: Duration::ZERO,
            tally: Tally::new(),
        }
    }

    /// Adds a round, with all the CPU that the server spends until it returns.
    pub fn add_round(
        &mut self,
        server: &Process,
        round: impl FnOnce() -> Result<Tally>,
    ) -> Result<()> {
        let before = server.cpu()?;
        self.tally.add(&round()?);
        self.cpu += server.cpu()?.saturating_sub(before);
        Ok(())
    }

    pub fn cpu_seconds_each(&self) -> f64 {
        self.cpu.as_secs_f64() / self.tally.documents as f64
    }
}

/// Warms each server up, then gives each its rounds in turn.
pub fn alternate<const N: usize>(
    options: &Options,
    contenders: [(&Process, Pool); N],
) -> Result<[Cost; N]> {
    alternate_with(options, contenders, |_, pool, length| pool.run_for(length))
}

/// The same, where `round` runs a round, given the contender's position, its pool and the length.
pub fn alternate_with<const N: usize>(
    options: &Options,
    mut contenders: [(&Process, Pool); N],
    round: impl Fn(usize, &mut Pool, Duration) -> Result<Tally>,
) -> Result<[Cost; N]> {
    for (position, (_, pool)) in contenders.iter_mut().enumerate() {
        round(position, pool, options.round / 5)?;
    }
    let mut costs = std::array::from_fn(|_| Cost::zero());
    for _ in 0..options.rounds {
        for (position, (server, pool)) in contenders.iter_mut().enumerate() {
            costs[position].add_round(server, || round(position, pool, options.round))?;
        }
    }
    Ok(costs)
}
