//! A limit on calls a second, which allows a burst after a quiet time.

use std::time::{Duration, Instant};

/// A burst may be this long's worth of calls.
const BURST: Duration = Duration::from_secs(5);

/// The time by which the calls so far would have been made at the steady rate.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pace(Option<Instant>);

impl Pace {
    /// A call that is refused does not count.
    pub fn allows(&mut self, per_second: u32, now: Instant) -> bool {
        let due = self.0.unwrap_or(now).max(now) + Duration::from_secs(1) / per_second;
        let is_allowed = due <= now + BURST;
        if is_allowed {
            self.0 = Some(due);
        }
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_gets_the_burst_and_then_the_rate() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let calls = (0..=10_000).map(|millis| start + Duration::from_millis(millis));
        assert_eq!(calls.filter(|now| pace.allows(20, *now)).count(), (5 + 10) * 20);
    }
}
