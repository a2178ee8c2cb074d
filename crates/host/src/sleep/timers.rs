//! Which of a guest's timers are owed.
//!
//! The kernel does not say when a timer was set, so each is judged when it is first seen, and
//! doubt makes it owed: that costs at most one wake, and the other mistake would lose a job.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use glac_protocol::idleness::{MOST_REPORTED, Timer};

/// Just over a minute, which is the longest beat that programs commonly keep for no reason.
const LONGEST_HEARTBEAT: Duration = Duration::from_secs(65);

#[derive(Debug, Default)]
pub struct Timers(HashMap<u64, Known>);

#[derive(Debug, Clone, Copy)]
struct Known {
    due: Instant,
    is_owed: bool,
}

impl Timers {
    /// Takes in those that are pending `now`, of which the new ones were set in the last `gap`.
    /// Says whether an owed one has fired.
    pub fn update(&mut self, now: Instant, gap: Duration, pending: &[Timer]) -> bool {
        let mut before = std::mem::take(&mut self.0);
        for Timer { key, in_micros } in pending.iter().take(MOST_REPORTED) {
            let remaining = Duration::from_micros(*in_micros);
            let known = before.remove(key).or(self.0.get(key).copied());
            let is_owed = known.map_or(remaining + gap > LONGEST_HEARTBEAT, |it| it.is_owed);
            self.0.insert(*key, Known { due: now + remaining, is_owed });
        }
        before.values().any(|gone| gone.is_owed && gone.due <= now)
    }

    /// Makes those owed that are still pending.
    pub fn owe(&mut self, now: Instant) {
        self.0.values_mut().for_each(|timer| timer.is_owed |= timer.due >= now);
    }

    pub fn next_owed(&self) -> Option<Instant> {
        self.0.values().filter(|timer| timer.is_owed).map(|timer| timer.due).min()
    }

    pub fn next(&self) -> Option<Instant> {
        self.0.values().map(|timer| timer.due).min()
    }
}
