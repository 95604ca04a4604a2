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

    /// Adds one round, and the background work after it if there is a window to `settle` in.
    pub fn add_round(
        &mut self,
        server: &Process,
        pool: &mut Pool,
        round: Duration,
        settle: Option<Duration>,
    ) -> Result<()> {
        let before = server.cpu()?;
        self.tally.add(&pool.run_for(round)?);
        settle.map_or(Ok(()), |window| server.settle(window))?;
        self.cpu += server.cpu()?.saturating_sub(before);
        Ok(())
    }

    pub fn cpu_seconds_each(&self) -> f64 {
        self.cpu.as_secs_f64() / self.tally.documents as f64
    }
}

/// Warms each server up, then gives each its rounds in turn.
///
/// For writes, `settle` makes each round pay for the work that it leaves behind, and keeps that
/// work out of the next server's round.
pub fn alternate<const N: usize>(
    options: &Options,
    mut contenders: [(&Process, Pool); N],
    settle: Option<Duration>,
) -> Result<[Cost; N]> {
    for (server, pool) in &mut contenders {
        Cost::zero().add_round(server, pool, options.round / 5, settle)?;
    }
    let mut costs = std::array::from_fn(|_| Cost::zero());
    for _ in 0..options.rounds {
        for ((server, pool), cost) in contenders.iter_mut().zip(&mut costs) {
            cost.add_round(server, pool, options.round, settle)?;
        }
    }
    Ok(costs)
}
