//! Long index work, which lets requests have its core and can be cancelled.

use taproom_store::pace;

use crate::script::Cancel;
use crate::tree::TreeError;

/// The pace of one piece of work on one thread.
pub struct Pace {
    pub cancel: Cancel,
}

impl Pace {
    pub fn new(cancel: Cancel) -> Self {
        pace::begin();
        Self { cancel }
    }

    /// Call this every few microseconds. It fails once the work has been cancelled.
    pub fn step(&self) -> Result<(), TreeError> {
        pace::step();
        if self.cancel.is_cancelled() {
            return Err(TreeError::Stopped);
        }
        Ok(())
    }
}
