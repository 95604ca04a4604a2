//! The time of day, behind a trait so that tests can move it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Tells the time for expiry, locks and traffic windows.
pub trait Clock: Send + Sync {
    /// The time since the Unix epoch.
    fn now(&self) -> Duration;
}

pub(crate) struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Duration {
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
    }
}

/// A time in the unit that expiry times are stored in.
pub(crate) fn unix_seconds(time: Duration) -> u32 {
    u32::try_from(time.as_secs()).unwrap_or(u32::MAX)
}
