//! Map functions.

use super::{Batch, Cancel, Rows, ScriptError, ScriptHost};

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
    engine: Engine,
}

impl MapFunction {
    /// Checks `source` in a worker and, unless `force_boa`, plans it.
    pub fn compile(
        _host: &ScriptHost,
        _source: &str,
        _force_boa: bool,
        _cancel: &Cancel,
    ) -> Result<Self, ScriptError> {
        todo!()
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
        _batch: &Batch<'_>,
        _cancel: &Cancel,
        _deliver: impl FnMut(usize, Result<Rows<'_>, &str>),
    ) -> Result<(), ScriptError> {
        todo!()
    }
}
