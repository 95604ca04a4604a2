//! Long index work, which lets requests have its core and can be cancelled.

use taproom_store::Pacer;

use crate::script::Cancel;
use crate::tree::TreeError;

/// The pace of one piece of work on one thread.
pub struct Pace {
    pub cancel: Cancel,
    pacer: Pacer,
}

impl Pace {
    pub fn new(cancel: Cancel) -> Self {
        Self {
            cancel,
            pacer: Pacer::start(),
        }
    }

    /// Call this every few microseconds. It fails once the work has been cancelled.
    pub fn step(&self) -> Result<(), TreeError> {
        self.pacer.step();
        if self.cancel.is_cancelled() {
            return Err(TreeError::Stopped);
        }
        Ok(())
    }
}
