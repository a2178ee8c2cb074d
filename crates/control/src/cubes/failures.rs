//! Resting for longer and longer while an instance, or a version's instances, keep failing.

use std::time::{Duration, Instant};

/// An instance that has lasted this long is no part of a run of failures.
const STEADY_AFTER: Duration = Duration::from_secs(30);

/// Counts failures in a row.
#[derive(Debug, Clone, Copy, Default)]
pub struct Failures {
    count: u32,
    last_at: Option<Instant>,
}

impl Failures {
    /// Notes one, and says how long to rest before trying again.
    pub fn add(&mut self, now: Instant) -> Duration {
        let is_in_a_row = self.last_at.is_some_and(|at| now < at + self.rest() + STEADY_AFTER);
        *self = Self { count: if is_in_a_row { self.count + 1 } else { 0 }, last_at: Some(now) };
        self.rest()
    }

    /// The same for one that `began` then, as the end of the rest. Those that are lost together
    /// count as one.
    pub fn add_among_others(&mut self, began: Instant, now: Instant) -> Instant {
        match self.last_at {
            Some(at) if began < at => at + self.rest(),
            _ => now + self.add(now),
        }
    }

    fn rest(&self) -> Duration {
        Duration::from_millis(250) * ((1 << self.count.min(7)) - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_of_failures_is_given_longer_and_longer_rests_until_it_is_broken() {
        let (mut failures, mut now) = (Failures::default(), Instant::now());
        let mut fail_after = |seconds| {
            now += Duration::from_secs(seconds);
            failures.add(now).as_millis()
        };
        let rests = [1, 1, 1, 1, 2, 4, 8, 16, 33, 33, 100].map(&mut fail_after);
        assert_eq!(rests, [0, 250, 750, 1750, 3750, 7750, 15_750, 31_750, 31_750, 31_750, 0]);
    }
}
