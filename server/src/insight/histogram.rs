//! A latency histogram that takes no lock, unlike the Prometheus client's own.
//!
//! Bounds double from 1 µs to 17 s, so finding a bin is counting leading zeros.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// The last bin has no upper bound.
const BINS: usize = 26;

#[derive(Default)]
pub struct Histogram {
    bins: [AtomicU64; BINS],
    sum_us: AtomicU64,
}

impl Histogram {
    pub fn observe(&self, latency: Duration, times: u64) {
        let us = (latency.as_nanos() as u64).div_ceil(1000);
        let bin = us.next_power_of_two().ilog2() as usize;
        self.bins[bin.min(BINS - 1)].fetch_add(times, Relaxed);
        self.sum_us.fetch_add(us * times, Relaxed);
    }

    pub fn read(&self) -> Latencies {
        Latencies {
            bins: self.bins.each_ref().map(|bin| bin.load(Relaxed)),
            sum_us: self.sum_us.load(Relaxed),
        }
    }
}

/// A histogram at one moment, or the difference between two.
#[derive(Clone, Copy, Default)]
pub struct Latencies {
    bins: [u64; BINS],
    sum_us: u64,
}

impl Latencies {
    pub fn count(&self) -> u64 {
        self.bins.iter().sum()
    }

    pub fn sum_s(&self) -> f64 {
        self.sum_us as f64 / 1e6
    }

    /// Each bin's upper bound in seconds, and its count.
    pub fn bins(&self) -> [(f64, u64); BINS] {
        std::array::from_fn(|bin| {
            let bound_s = if bin == BINS - 1 {
                f64::INFINITY
            } else {
                bound_us(bin) / 1e6
            };
            (bound_s, self.bins[bin])
        })
    }

    pub fn plus(self, other: Self) -> Self {
        let bins = std::array::from_fn(|bin| self.bins[bin] + other.bins[bin]);
        Self {
            bins,
            sum_us: self.sum_us + other.sum_us,
        }
    }

    pub fn since(self, earlier: Self) -> Self {
        let bins = std::array::from_fn(|bin| self.bins[bin] - earlier.bins[bin]);
        Self {
            bins,
            sum_us: self.sum_us - earlier.sum_us,
        }
    }

    /// The latency that `share` of the requests stayed under, interpolated within its bin.
    pub fn quantile_ms(&self, share: f64) -> Option<f64> {
        let mut rank = share * self.count() as f64;
        for (bin, &count) in self.bins.iter().enumerate() {
            if count > 0 && rank <= count as f64 {
                let us = bound_us(bin) / 2.0 * (1.0 + rank / count as f64);
                return Some(us.round() / 1e3);
            }
            rank -= count as f64;
        }
        None
    }
}

fn bound_us(bin: usize) -> f64 {
    f64::from(1_u32 << bin)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_fall_in_the_bin_of_the_true_value() {
        let histogram = Histogram::default();
        assert!(histogram.read().quantile_ms(0.5).is_none());
        histogram.observe(Duration::from_micros(100), 98);
        histogram.observe(Duration::from_millis(50), 2);

        let latencies = histogram.read();
        assert!((0.064..=0.128).contains(&latencies.quantile_ms(0.5).unwrap()));
        assert!((32.768..=65.536).contains(&latencies.quantile_ms(0.99).unwrap()));
    }
}
