//! Which of a guest's timers are owed.
//!
//! The kernel does not say when a timer was set, so each is judged when it is first seen, and
//! doubt makes it owed: that costs at most one wake, and the other mistake would lose a job.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use glac_protocol::idleness::{MOST_REPORTED, Timer};

/// Just over a minute, which is the longest beat that programs commonly keep for no reason.
const LONGEST_HEARTBEAT: Duration = Duration::from_secs(65);

/// A wait that is interrupted is set again for about the same moment. This is less than the time
/// between looks, so that a timeout which keeps being pushed back is not taken for the same one.
const SAME_MOMENT: Duration = Duration::from_millis(200);

#[derive(Debug, Default)]
pub struct Timers {
    pending: HashMap<u64, Known>,
    /// When those owed timers were due that have gone without firing.
    interrupted: BTreeSet<Instant>,
}

#[derive(Debug, Clone, Copy)]
struct Known {
    due: Instant,
    is_owed: bool,
}

impl Timers {
    /// Takes in those that are pending `now`, of which the new ones were set in the last `gap`.
    /// Says whether an owed one has fired.
    pub fn update(&mut self, now: Instant, gap: Duration, pending: &[Timer]) -> bool {
        let pending = &pending[..pending.len().min(MOST_REPORTED)];
        let keys: HashSet<_> = pending.iter().map(|timer| timer.key).collect();
        let gone = self.pending.extract_if(|key, _| !keys.contains(key));
        let (fired, interrupted): (Vec<_>, Vec<_>) =
            gone.filter(|(_, it)| it.is_owed).map(|(_, it)| it.due).partition(|due| *due <= now);
        let ahead = self.interrupted.split_off(&now).into_iter().take(MOST_REPORTED);
        self.interrupted = ahead.chain(interrupted).collect();

        for Timer { key, in_micros } in pending {
            let remaining = Duration::from_micros(*in_micros);
            let due = now + remaining;
            let is_resumed = self.interrupted.range(due - SAME_MOMENT..=due + SAME_MOMENT).next();
            let is_owed = is_resumed.is_some() || remaining + gap > LONGEST_HEARTBEAT;
            self.pending.entry(*key).or_insert(Known { due, is_owed }).due = due;
        }
        !fired.is_empty()
    }

    /// Makes those owed that are still pending.
    pub fn owe(&mut self, now: Instant) {
        self.pending.values_mut().for_each(|timer| timer.is_owed |= timer.due >= now);
    }

    pub fn next_owed(&self) -> Option<Instant> {
        self.pending.values().filter(|timer| timer.is_owed).map(|timer| timer.due).min()
    }

    pub fn next(&self) -> Option<Instant> {
        self.pending.values().map(|timer| timer.due).min()
    }
}
