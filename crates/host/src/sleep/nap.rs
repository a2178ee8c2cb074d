//! The record of one sleep, from which a later server wakes the instance as this one would have.

use std::time::{Duration, Instant, SystemTime};

use glac_net::Flow;
use glac_types::SleepRules;
use serde::{Deserialize, Serialize};

use super::idle::alarm;
use super::timers::Timers;

/// How long before a timer its guest is woken.
const LEAD: Duration = Duration::from_millis(400);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Nap {
    pub since: SystemTime,
    next_owed_timer: Option<SystemTime>,
    next_timer: Option<SystemTime>,
    pub flows: Vec<Flow>,
    /// What the guest has been asked to do since this instant, it may have been frozen in the
    /// middle of.
    #[serde(skip)]
    pub seen_at: Option<Instant>,
    /// It was running when the host was shut down, and is to be woken as soon as it can be.
    #[serde(skip)]
    pub is_over: bool,
}

impl Nap {
    pub fn new(timers: &Timers, flows: Vec<Flow>, seen_at: Instant) -> Self {
        let (now, since) = (Instant::now(), SystemTime::now());
        let [next_owed_timer, next_timer] = [timers.next_owed(), timers.next()]
            .map(|due| due.map(|due| since + due.saturating_duration_since(now)));
        Self { since, next_owed_timer, next_timer, flows, seen_at: Some(seen_at), is_over: false }
    }

    /// One that no timer ends.
    pub fn dreamless(since: SystemTime) -> Self {
        Self {
            since,
            next_owed_timer: None,
            next_timer: None,
            flows: Vec::new(),
            seen_at: None,
            is_over: false,
        }
    }

    pub fn over() -> Self {
        Self { is_over: true, ..Self::dreamless(SystemTime::now()) }
    }

    /// When to wake it for a timer.
    pub fn alarm(&self, rules: &SleepRules) -> Option<Instant> {
        let due = alarm(rules, self.next_owed_timer, self.next_timer)?;
        Some(instant_of(due - LEAD))
    }
}

/// A time that has passed is now.
pub fn instant_of(time: SystemTime) -> Instant {
    Instant::now() + time.duration_since(SystemTime::now()).unwrap_or_default()
}
