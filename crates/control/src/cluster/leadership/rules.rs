//! When a control plane may take the lead, and for how long it has it. There is no I/O here.
//!
//! A leader counts from before it sent a beat, and a candidate from after it saw that beat. So the
//! leader's count starts first, and the margins keep it the shorter on clocks of different rates.
//! No two machines' clocks are ever compared.

use std::time::Duration;

use crate::store::SeatRow;

/// A reading of one machine's clock.
pub type Uptime = Duration;

/// Each side allows a twentieth of the lease, which covers clocks that are each 4% off.
fn margin(lease: Duration) -> Duration {
    lease / 20
}

#[derive(Debug)]
pub struct Candidate {
    holder: String,
    lease: Duration,
    /// The row as it stands, and when the first answer that showed it so arrived.
    watched: Option<(SeatRow, Uptime)>,
}

impl Candidate {
    pub fn new(holder: &str, lease: Duration) -> Self {
        Self { holder: holder.into(), lease, watched: None }
    }

    /// Whether to try to replace `row`, which has been read by `now`.
    pub fn may_take(&mut self, row: Option<&SeatRow>, now: Uptime) -> bool {
        let Some(row) = row.filter(|row| row.holder != self.holder) else { return true };
        self.watched.take_if(|(watched, _)| watched != row);
        let (_, since) = self.watched.get_or_insert_with(|| (row.clone(), now));
        now >= *since + self.lease + margin(self.lease)
    }

    /// After an outage, in which the leader could not have beaten either.
    pub fn start_over(&mut self) {
        self.watched = None;
    }
}

#[derive(Debug)]
pub struct Hold {
    lease: Duration,
    until: Uptime,
}

impl Hold {
    /// Taking the row counts as the first beat.
    pub fn new(lease: Duration, sent: Uptime) -> Self {
        Self { lease, until: sent + lease - margin(lease) }
    }

    /// A beat has succeeded. Once the hold has run out, none brings it back.
    pub fn renew(&mut self, sent: Uptime, now: Uptime) {
        if self.left(now).is_some() {
            *self = Self::new(self.lease, sent);
        }
    }

    pub fn left(&self, now: Uptime) -> Option<Duration> {
        self.until.checked_sub(now).filter(|left| !left.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const LEASE: Duration = Duration::from_secs(1);

    /// A control plane, whose one request goes out, takes effect and is answered at three moments.
    struct Machine {
        rate: f64,
        candidate: Candidate,
        lead: Option<(i64, Hold)>,
        flight: Flight,
    }

    enum Flight {
        None,
        Reading,
        Read(Option<SeatRow>),
        Taking(Option<SeatRow>, Uptime),
        Beating(i64, Uptime),
        /// With the term, if the row was changed.
        Written(Option<i64>, Uptime),
    }

    impl Machine {
        fn clock(&self, time: Duration) -> Uptime {
            time.mul_f64(self.rate) + Duration::from_secs_f64(self.rate * 1e4)
        }

        fn holds(&self, time: Duration) -> bool {
            self.lead.as_ref().is_some_and(|(_, hold)| hold.left(self.clock(time)).is_some())
        }

        fn step(&mut self, row: &mut Option<SeatRow>, time: Duration, is_answer_lost: bool) {
            let now = self.clock(time);
            self.flight = match std::mem::replace(&mut self.flight, Flight::None) {
                Flight::Read(_) | Flight::Written(..) if is_answer_lost => Flight::None,
                Flight::None => match &self.lead {
                    Some((term, _)) if self.holds(time) => Flight::Beating(*term, now),
                    _ => {
                        self.lead = None;
                        Flight::Reading
                    }
                },
                Flight::Reading => Flight::Read(row.clone()),
                Flight::Read(seen) if self.candidate.may_take(seen.as_ref(), now) => {
                    Flight::Taking(seen, now)
                }
                Flight::Taking(seen, sent) if seen == *row => {
                    let term = seen.map_or(1, |seen| seen.term + 1);
                    *row = Some(SeatRow { term, holder: self.candidate.holder.clone(), beat: 0 });
                    Flight::Written(Some(term), sent)
                }
                Flight::Beating(term, sent) => {
                    let ours = row.as_mut().filter(|row| row.term == term);
                    Flight::Written(ours.map(|row| row.beat += 1).and(Some(term)), sent)
                }
                Flight::Written(Some(term), sent) => {
                    match &mut self.lead {
                        Some((_, hold)) => hold.renew(sent, now),
                        None => self.lead = Some((term, Hold::new(LEASE, sent))),
                    }
                    Flight::None
                }
                // A refused beat is ignored, so that the clocks alone have to keep the promise.
                Flight::Read(_) | Flight::Taking(..) | Flight::Written(None, _) => Flight::None,
            };
        }
    }

    /// Mostly none, which is the worst case, and now and then one of about a lease.
    fn delay_ms() -> impl Strategy<Value = u64> {
        prop_oneof![30 => 0..3u64, 3 => 0..300u64, 1 => 900..1300u64]
    }

    /// Runs until some machine's delays are used up, and counts the changes of leader.
    fn simulate(plans: &[(f64, Vec<(u64, bool)>)]) -> Result<u32, TestCaseError> {
        let machine = |(name, (rate, _)): (usize, &(f64, _))| {
            let candidate = Candidate::new(&name.to_string(), LEASE);
            Machine { rate: *rate, candidate, lead: None, flight: Flight::None }
        };
        let mut machines = Vec::from_iter(plans.iter().enumerate().map(machine));
        let mut due = vec![(Duration::ZERO, 0); machines.len()];
        let (mut row, mut leader, mut changes) = (None, None, 0);
        loop {
            let next = (0..due.len()).min_by_key(|&it| due[it]).unwrap();
            let (time, step) = due[next];
            let Some(&(delay, is_lost)) = plans[next].1.get(step) else { return Ok(changes) };
            machines[next].step(&mut row, time, is_lost);
            due[next] = (time + Duration::from_millis(delay), step + 1);
            // A hold begins only at a step, so an overlap would show at one.
            prop_assert!(machines.iter().filter(|it| it.holds(time)).count() <= 1, "at {time:?}");
            if machines[next].holds(time) && leader.replace(next).is_some_and(|it| it != next) {
                changes += 1;
            }
        }
    }

    #[test]
    fn no_two_hold_the_lead_at_once_whatever_the_delays_on_clocks_that_are_2_percent_off() {
        let steps = vec((delay_ms(), prop::bool::weighted(0.03)), 200);
        let plans = vec((prop::sample::select(&[0.98, 1.0, 1.02]), steps), 3);
        let changes = std::cell::Cell::new(0);
        let mut runner = proptest::test_runner::TestRunner::new(crate::seeded());
        runner
            .run(&plans, |plans| simulate(&plans).map(|n| changes.set(changes.get() + n)))
            .unwrap();
        assert!(changes.get() > 100, "the lead changed hands only {} times", changes.get());
    }

    #[test]
    fn the_slowest_leader_lets_go_before_the_fastest_candidate_takes_over() {
        let row = SeatRow { term: 1, holder: "a".into(), beat: 7 };
        let (hold, mut candidate) = (Hold::new(LEASE, Uptime::ZERO), Candidate::new("b", LEASE));
        let mut times = (0..2000).map(Duration::from_millis);
        let taken = times.find(|time| candidate.may_take(Some(&row), time.mul_f64(1.04))).unwrap();
        assert_eq!(hold.left(taken.mul_f64(0.96)), None);

        candidate.start_over();
        assert!(!candidate.may_take(Some(&row), LEASE * 9));
    }

    #[test]
    fn a_late_answer_does_not_bring_back_a_hold_that_has_run_out() {
        let mut hold = Hold::new(LEASE, Uptime::ZERO);
        hold.renew(LEASE / 2, LEASE);
        assert_eq!(hold.left(LEASE), None);
    }
}
