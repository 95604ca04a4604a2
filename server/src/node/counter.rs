//! Counters: documents that hold an unsigned 64-bit number in decimal.

use taproom_store::{Action, Document, Expiry, Put};

/// A change to a counter. It wraps round at the top, and stops at 0.
pub struct Counter {
    pub delta: u64,
    pub counts_up: bool,
    /// The first value and the expiry, if the counter may be created.
    pub if_absent: Option<(u64, Expiry)>,
}

pub enum CounterError {
    Absent,
    NotACounter,
}

impl Counter {
    /// What to write, and the new count.
    pub fn apply(&self, old: Option<&Document>) -> Result<(Action, u64), CounterError> {
        let Some(old) = old else {
            let (initial, expiry) = self.if_absent.ok_or(CounterError::Absent)?;
            let put = Put {
                body: initial.to_string().into(),
                expiry,
                ..Put::default()
            };
            return Ok((Action::Put(put), initial));
        };
        // `echo 5 | taproom put` leaves a line break, and is JSON's 5 all the same.
        let text = str::from_utf8(old.body.trim_ascii()).ok();
        let count: u64 = (text.and_then(|it| it.parse().ok())).ok_or(CounterError::NotACounter)?;
        let count = if self.counts_up {
            count.wrapping_add(self.delta)
        } else {
            count.saturating_sub(self.delta)
        };
        Ok((Action::new_body(old, count.to_string().into()), count))
    }
}
