//! Seeded choices. Only fixed-width integers are drawn, so every platform makes the same ones.

use std::ops::RangeInclusive;

pub(crate) struct Dice(fastrand::Rng);

impl Dice {
    /// Dice whose rolls depend on `name` alone.
    pub(crate) fn named(name: &str) -> Self {
        Self(fastrand::Rng::with_seed(stable_hash(name)))
    }

    pub(crate) fn roll(&mut self, range: RangeInclusive<u32>) -> u32 {
        self.0.u32(range)
    }

    pub(crate) fn percent(&mut self, chance: u32) -> bool {
        self.roll(1..=100) <= chance
    }

    pub(crate) fn id(&mut self) -> u64 {
        self.0.u64(..)
    }

    pub(crate) fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.0.u32(..choices.len() as u32) as usize]
    }

    /// A time in `years`, written as Couchbase's sample writes it.
    pub(crate) fn timestamp(&mut self, years: RangeInclusive<u32>) -> String {
        let [year, month, day, hour, minute, second] =
            [years, 1..=12, 1..=28, 0..=23, 0..=59, 0..=59].map(|range| self.roll(range));
        format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
    }
}

/// FNV-1a. The standard library's hasher may change between Rust releases.
fn stable_hash(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}
