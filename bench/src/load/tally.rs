//! What a load got done, and how long its requests took.

use std::time::Duration;

use hdrhistogram::Histogram;

pub struct Tally {
    pub documents: u64,
    pub elapsed: Duration,
    /// The part of `elapsed` for which a fixed-rate generator was itself held up.
    pub generator_stalled: Duration,
    latencies_ns: Histogram<u64>,
}

impl Tally {
    pub fn new() -> Self {
        let hour_ns = Duration::from_hours(1).as_nanos() as u64;
        let latencies_ns = Histogram::new_with_max(hour_ns, 3).expect("the bounds are valid");
        Self {
            documents: 0,
            elapsed: Duration::ZERO,
            generator_stalled: Duration::ZERO,
            latencies_ns,
        }
    }

    pub fn record(&mut self, documents: usize, latency: Duration) {
        self.documents += documents as u64;
        self.latencies_ns
            .saturating_record(latency.as_nanos() as u64);
    }

    pub fn add(&mut self, other: &Self) {
        self.documents += other.documents;
        self.elapsed += other.elapsed;
        self.generator_stalled += other.generator_stalled;
        self.latencies_ns += &other.latencies_ns;
    }

    pub fn per_second(&self) -> f64 {
        self.documents as f64 / self.elapsed.as_secs_f64()
    }

    pub fn latency(&self, quantile: f64) -> Duration {
        Duration::from_nanos(self.latencies_ns.value_at_quantile(quantile))
    }
}
