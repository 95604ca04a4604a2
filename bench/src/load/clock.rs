//! The clock that latencies are measured by.
//!
//! A generator that spins reads its clock every few microseconds. A longer gap means that it was
//! making a large request, or that the system had its core, and neither is the server's doing.

use std::time::{Duration, Instant};

/// The longest gap between readings that counts in full.
const LONGEST_GAP: Duration = Duration::from_micros(100);

/// By default, plain time.
#[derive(Default)]
pub struct Clock {
    last_reading: Option<Instant>,
    stalled: Duration,
}

impl Clock {
    /// A clock that stops once it has gone unread for [`LONGEST_GAP`].
    pub fn watchful() -> Self {
        Self {
            last_reading: Some(Instant::now()),
            stalled: Duration::ZERO,
        }
    }

    pub fn now(&mut self) -> Instant {
        let now = Instant::now();
        if let Some(last) = &mut self.last_reading {
            self.stalled += (now - *last).saturating_sub(LONGEST_GAP);
            *last = now;
        }
        now.checked_sub(self.stalled).unwrap_or(now)
    }

    /// How long it has been stopped in all.
    pub fn stalled(&self) -> Duration {
        self.stalled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_watchful_clock_stops_while_it_goes_unread() {
        let pause = Duration::from_millis(20);
        let [plain, watchful] = [Clock::default(), Clock::watchful()].map(|mut clock| {
            let before = clock.now();
            std::thread::sleep(pause);
            clock.now() - before
        });

        assert!(plain >= pause);
        assert_eq!(watchful, LONGEST_GAP);
    }
}
