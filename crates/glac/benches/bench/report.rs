//! Timing, and printing the results.

use std::time::{Duration, Instant};

pub struct Samples {
    name: String,
    /// In order.
    times: Vec<Duration>,
}

impl Samples {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), times: Vec::new() }
    }

    pub fn add_if(&mut self, counts: bool, time: Duration) {
        if counts {
            self.times.insert(self.times.partition_point(|other| *other < time), time);
        }
    }

    /// What `work` gives is dropped after the timing.
    pub fn time_if<T>(&mut self, counts: bool, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let made = work();
        self.add_if(counts, started.elapsed());
        made
    }

    pub fn ratio_to(&self, baseline: &Self, percentile: usize) -> f64 {
        self.millis(percentile) / baseline.millis(percentile)
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    pub fn mean(&self) -> Duration {
        self.times.iter().sum::<Duration>() / self.times.len() as u32
    }

    /// By the nearest rank.
    pub fn millis(&self, percentile: usize) -> f64 {
        self.times[(self.times.len() * percentile).div_ceil(100) - 1].as_secs_f64() * 1000.0
    }
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

/// Each baseline's line ends with Glac's time as a multiple of it, at p50 and at p95.
pub fn table(title: &str, glac: &Samples, baselines: &[Samples]) {
    let line = |it: &Samples| {
        let (name, count, p50, p95) = (&it.name, it.times.len(), it.millis(50), it.millis(95));
        format!("  {name:<36}p50 {p50:>7.2} ms   p95 {p95:>7.2} ms   n={count:<4}")
    };
    println!("\n{title}\n{}", line(glac));
    for baseline in baselines {
        let (p50, p95) = (glac.ratio_to(baseline, 50), glac.ratio_to(baseline, 95));
        println!("{}{p50:>5.2} × {p95:>5.2} ×", line(baseline));
    }
}

pub fn target(what: &str, value: f64, most: f64, unit: &str) {
    verdict(what, value, most, unit, value <= most);
}

pub fn target_at_least(what: &str, value: f64, least: f64, unit: &str) {
    verdict(what, value, least, unit, value >= least);
}

fn verdict(what: &str, value: f64, bound: f64, unit: &str, is_met: bool) {
    let verdict = if is_met { "met" } else { "MISSED" };
    println!("  => {what}: {value:.2} {unit}, target {bound} {unit}: {verdict}");
}
