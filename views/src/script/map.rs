//! Map functions: the plan first, boa for the rest, and giving up on a function that keeps
//! killing workers.

use parking_lot::Mutex;

use super::calls::{self, Outcome};
use super::plan::{Evaluator, Plan};
use super::protocol::{Program, Role};
use super::reads::Reads;
use super::{Batch, Cancel, Rows, ScriptError, ScriptHost};

/// A function is halted once it has killed this many workers that it has not been forgiven.
const MAX_KILLS: u64 = 5;
/// One kill is forgiven for this many documents that cause none.
const DOCUMENTS_PER_PARDON: u64 = 10_000;

/// What runs a map function.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Engine {
    /// A native plan, with boa for the documents that it is unsure of.
    Compiled,
    /// boa alone.
    Boa {
        /// The construct that a plan cannot express, such as `a regular expression`.
        cause: String,
    },
}

/// A checked map function. Threads may share it.
#[derive(Debug)]
pub struct MapFunction {
    host: ScriptHost,
    program: Program,
    reads: Reads,
    plan: Option<Plan>,
    engine: Engine,
    record: Mutex<Record>,
}

impl MapFunction {
    /// Checks `source` in a worker and, unless `force_boa`, plans it.
    pub fn compile(
        host: &ScriptHost,
        source: &str,
        force_boa: bool,
        cancel: &Cancel,
    ) -> Result<Self, ScriptError> {
        let checked = calls::check(host, source, Role::Map, cancel)?;
        let (plan, engine) = match checked.plan {
            _ if force_boa => (
                None,
                Engine::Boa {
                    cause: r#"the view sets "engine":"boa""#.into(),
                },
            ),
            Ok(plan) => (Some(plan), Engine::Compiled),
            Err(cause) => (None, Engine::Boa { cause }),
        };
        Ok(Self {
            host: host.clone(),
            program: checked.program,
            reads: checked.reads,
            plan,
            engine,
            record: Mutex::default(),
        })
    }

    /// What runs this function.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Maps a batch. `deliver` is called on this thread, once for each document but **in any
    /// order**, with its position in the batch and its rows or the reason it has none.
    ///
    /// After an error only some documents have been delivered. [`ScriptError::Halted`] is final:
    /// every later call gives it too.
    pub fn map(
        &self,
        batch: &Batch<'_>,
        cancel: &Cancel,
        mut deliver: impl FnMut(usize, Result<Rows<'_>, &str>),
    ) -> Result<(), ScriptError> {
        self.record.lock().verdict()?;
        let documents = batch.documents();
        let mut left = Vec::new();
        if let Some(plan) = &self.plan {
            let mut evaluator = Evaluator::new(plan, &self.reads);
            for position in 0..documents.len() {
                if cancel.is_cancelled() {
                    return Err(ScriptError::Cancelled);
                }
                match evaluator.map(batch, position) {
                    Some(rows) => deliver(position, Ok(Rows::new(rows))),
                    None => left.push(position),
                }
            }
            self.record.lock().pardon(documents.len() - left.len());
        } else {
            left.extend(0..documents.len());
        }

        let write_arguments =
            |call: usize, out: &mut Vec<u8>| self.reads.write_arguments(batch, left[call], out);
        calls::run(
            &self.host,
            &self.program,
            left.len(),
            cancel,
            write_arguments,
            |call, outcome| {
                let position = left[call];
                match outcome {
                    Outcome::Returned(rows) => deliver(position, Ok(Rows::new(rows))),
                    Outcome::Threw(reason) => deliver(position, Err(reason)),
                    Outcome::Killed(reason) => {
                        deliver(position, Err(reason));
                        return self.record.lock().add_kill(documents[position].id, reason);
                    }
                }
                self.record.lock().pardon(1);
                Ok(())
            },
        )
    }
}

/// How often a function has killed workers of late: a leaky bucket, counted in documents.
#[derive(Debug, Default)]
struct Record {
    debt: u64,
    halted: Option<String>,
}

impl Record {
    fn pardon(&mut self, documents: usize) {
        self.debt = self.debt.saturating_sub(documents as u64);
    }

    fn add_kill(&mut self, id: &str, reason: &str) -> Result<(), ScriptError> {
        self.debt += DOCUMENTS_PER_PARDON;
        if self.debt.div_ceil(DOCUMENTS_PER_PARDON) >= MAX_KILLS {
            self.halted = Some(format!(
                "the map function had to be stopped on {MAX_KILLS} documents in a short run, so it is no longer called. \
                 The last was {id:?}: {reason}. Fix the function and save the design document again"
            ));
        }
        self.verdict()
    }

    fn verdict(&self) -> Result<(), ScriptError> {
        self.halted
            .clone()
            .map_or(Ok(()), |reason| Err(ScriptError::Halted(reason)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kills_until_halted(documents_between: usize) -> Option<usize> {
        let mut record = Record::default();
        (1..=1000).find(|_| {
            record.pardon(documents_between);
            record.add_kill("key", "too slow").is_err()
        })
    }

    #[test]
    fn frequent_kills_halt_a_function_and_rare_ones_never_do() {
        assert_eq!(kills_until_halted(0), Some(5));
        assert_eq!(kills_until_halted(1000), Some(5));
        assert_eq!(kills_until_halted(10_000), None);
    }
}
