//! The rules of a host's lease, with no I/O and no clock.
//!
//! The host counts from before it asked, and the control plane from after it was asked, each on its
//! own monotonic clock. The host also stops short. So however long a message takes, the host has
//! fenced itself before the control plane declares it lost.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// One clock may run faster than another by one part in this many.
const DRIFT: u32 = 20;

/// How long after its deadline a host may take to fence itself.
const REACTION: Duration = glac_host::warden::LOOK_EVERY.saturating_mul(4);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lease(Duration);

/// What the control plane knows of one host's lease.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Promise {
    until: Duration,
    is_revoked: bool,
}

impl Lease {
    pub const SHORTEST: Duration = Duration::from_secs(2);

    pub fn new(length: Duration) -> Self {
        Self(length)
    }

    pub fn length(self) -> Duration {
        self.0
    }

    pub fn renew_every(self) -> Duration {
        self.0 / 5
    }

    /// A link that takes longer than this to renew it is given up for another.
    pub fn patience(self) -> Duration {
        self.0 / 2
    }

    /// That of a control plane. A standby takes over, and hosts find it, before theirs run out.
    pub fn of_a_leader(self) -> Duration {
        self.0 / 3
    }

    /// Until when a host has it, if it asked for it at `asked_at`.
    pub fn held_until(self, asked_at: Duration) -> Duration {
        asked_at + (self.0 - self.0 / DRIFT).saturating_sub(REACTION)
    }
}

impl Promise {
    /// For a control plane that has just become active, and cannot know what the last one granted.
    pub fn inherited(now: Duration, lease: Lease, is_revoked: bool) -> Self {
        Self { until: if is_revoked { now } else { now + lease.0 }, is_revoked }
    }

    /// Says whether the host may be told that it has the lease.
    pub fn renew(&mut self, now: Duration, lease: Lease) -> bool {
        if !self.is_revoked {
            self.until = self.until.max(now + lease.0);
        }
        !self.is_revoked
    }

    /// Says yes once, when it has run out. From then on the host's instances may go to others.
    pub fn revoke_if_due(&mut self, now: Duration) -> bool {
        now >= self.until && !std::mem::replace(&mut self.is_revoked, true)
    }

    /// The host has fenced itself, and says so.
    pub fn release(&mut self, now: Duration) {
        self.until = now;
    }

    pub fn is_revoked(self) -> bool {
        self.is_revoked
    }

    /// The host has a whole lease's time to report in.
    pub fn readmit(&mut self, now: Duration, lease: Lease) {
        self.is_revoked = false;
        self.renew(now, lease);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LEASE: Lease = Lease(Duration::from_secs(4));

    /// One sandbox, the host that it began on, and a control plane. Times are real ones.
    struct World {
        now: Duration,
        rates: [f64; 2],
        promise: Promise,
        /// Whether the sandbox has gone to another host.
        has_moved: bool,
        /// Whether the first host still has it, and until when by its own clock it may answer.
        is_kept: bool,
        deadline: Duration,
        /// When each was asked for, by the host's clock.
        requests: Vec<Duration>,
        /// With whether the sandbox was still the host's.
        grants: Vec<(Duration, bool)>,
    }

    impl World {
        fn new(rates: [f64; 2]) -> Self {
            let (now, requests, grants) = Default::default();
            let promise = Promise::inherited(now, LEASE, false);
            Self {
                now,
                rates,
                promise,
                has_moved: false,
                is_kept: true,
                deadline: now,
                requests,
                grants,
            }
        }

        fn happen(&mut self, event: u8, which: usize) {
            let [host, control] = self.rates.map(|rate| self.now.mul_f64(rate));
            match event {
                0 => self.requests.push(host),
                1 if !self.requests.is_empty() => {
                    let asked_at = self.requests.remove(which % self.requests.len());
                    if self.promise.renew(control, LEASE) {
                        self.grants.push((asked_at, !self.has_moved));
                    }
                }
                2 if !self.grants.is_empty() => {
                    let (asked_at, is_its) = self.grants.remove(which % self.grants.len());
                    self.is_kept &= is_its;
                    self.deadline = LEASE.held_until(asked_at);
                }
                3 => self.promise = Promise::inherited(control, LEASE, self.promise.is_revoked()),
                4 => self.promise.readmit(control, LEASE),
                _ => {}
            }
        }

        fn pass(&mut self, time: Duration) {
            self.now += time;
            self.has_moved |= self.promise.revoke_if_due(self.now.mul_f64(self.rates[1]));
        }

        /// It notices the end of its lease as late as it may.
        fn first_host_answers(&self) -> bool {
            let noticed = self.now.saturating_sub(REACTION.mul_f64(0.9));
            self.is_kept && noticed.mul_f64(self.rates[0]) < self.deadline
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, ..crate::seeded() })]

        #[test]
        fn whatever_is_delayed_lost_or_restarted_two_hosts_never_answer_at_once(
            rates in [0.976..1.024, 0.976..1.024],
            steps in prop::collection::vec((0..6u8, 0..9usize, prop_oneof![Just(0u64), 0..300u64, 3500..4200u64]), 0..80),
        ) {
            let mut world = World::new(rates);
            for (event, which, millis) in steps {
                world.happen(event, which);
                world.pass(Duration::from_millis(millis));
                prop_assert!(!(world.has_moved && world.first_host_answers()));
            }
        }

        #[test]
        fn a_host_whose_renewals_arrive_in_time_is_neither_lost_nor_fenced_even_by_a_restart(
            rates in [0.976..1.024, 0.976..1.024],
            rounds in prop::collection::vec((0..400u64, 0..400u64, any::<bool>()), 1..40),
        ) {
            let mut world = World::new(rates);
            (0..3).for_each(|event| world.happen(event, 0));
            for (there, back, restarts) in rounds {
                world.pass(LEASE.renew_every());
                if restarts {
                    world.pass(LEASE.of_a_leader());
                    world.happen(3, 0);
                }
                for (event, millis) in [(0, there), (1, back)] {
                    world.happen(event, 0);
                    world.pass(Duration::from_millis(millis));
                }
                prop_assert!(!world.has_moved && world.first_host_answers());
                world.happen(2, 0);
            }
        }
    }
}
