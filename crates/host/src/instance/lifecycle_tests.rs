use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;

/// An owner whose jobs end however the test says.
struct World {
    lifecycle: Lifecycle<usize>,
    job: Option<Job>,
    /// The phase that the last job ended in, until the next one takes what that left.
    rested: Option<Phase>,
    /// The phase that it was in, and goes back to.
    capturing: Option<Phase>,
    jobs: Vec<Job>,
    asked: Vec<Request>,
    answers: BTreeMap<usize, Result<(), Refusal>>,
}

impl World {
    fn new() -> Self {
        let (lifecycle, effects) = Lifecycle::new();
        let (jobs, asked, answers) = Default::default();
        let mut world =
            Self { lifecycle, job: None, rested: None, capturing: None, jobs, asked, answers };
        world.apply(effects);
        world
    }

    fn in_phase(phase: Phase) -> Self {
        let mut world = Self::new();
        world.end_job(Event::Finished(phase));
        world.jobs.clear();
        world
    }

    fn ask(&mut self, request: Request) {
        self.asked.push(request);
        let effects = self.lifecycle.request(request, self.asked.len() - 1);
        self.apply(effects);
    }

    fn end_job(&mut self, event: Event) {
        (self.job, self.capturing) = (None, None);
        if let Event::Finished(phase) | Event::Postponed(phase) = event {
            self.rested = Some(phase);
        }
        let effects = self.lifecycle.event(event);
        self.apply(effects);
    }

    fn drain(&mut self) {
        while let Some(outcomes) = self.outcomes() {
            assert!(self.jobs.len() < 500, "it never comes to rest");
            self.end_job(outcomes[0]);
        }
    }

    /// The ways that what is under way can end.
    fn outcomes(&self) -> Option<&'static [Event]> {
        let captured = |phase| match phase {
            Phase::Paused => &[Event::Finished(Phase::Paused)][..],
            _ => &[Event::Finished(Phase::Running)],
        };
        self.job.map(outcomes).or(self.capturing.map(captured))
    }

    fn apply(&mut self, effects: Vec<Effect<usize>>) {
        let doomed = self.asked.contains(&Request::Remove);
        for effect in effects {
            let (waiter, answer) = match effect {
                Effect::Begin(job) => {
                    assert_eq!(self.job.replace(job), None, "two jobs at once");
                    assert_eq!(self.capturing, None);
                    let rested = self.rested.take();
                    assert!(
                        rested.is_none_or(|it| beginnings(job).contains(&it)),
                        "{job:?} in {rested:?}"
                    );
                    assert!(!doomed || matches!(job, Job::Stop(_) | Job::Remove), "came back");
                    assert!(doomed || job != Job::Remove, "removed unasked");
                    self.jobs.push(job);
                    continue;
                }
                Effect::Interrupt => {
                    let is_sleep = matches!(self.job.unwrap(), Job::Pause { .. } | Job::Save);
                    assert!(doomed || is_sleep);
                    continue;
                }
                Effect::Grant(waiter) if self.asked[waiter] == Request::Remove => {
                    assert_eq!(self.lifecycle.phase(), Phase::Gone);
                    (waiter, Ok(()))
                }
                Effect::Grant(waiter) => {
                    let fitting: &[_] = match self.asked[waiter] {
                        Request::Sleep(SleepTier::Paused) => {
                            &[Phase::Paused, Phase::Saved, Phase::OnDisk]
                        }
                        // It is running if a caller has cut the save short.
                        Request::Sleep(SleepTier::Saved) => {
                            &[Phase::Saved, Phase::OnDisk, Phase::Running]
                        }
                        Request::Sleep(SleepTier::Disk) => &[Phase::OnDisk],
                        _ => &[Phase::Running],
                    };
                    assert!(fitting.contains(&self.rested.unwrap()) && !doomed);
                    (waiter, Ok(()))
                }
                Effect::Capture(waiter) => {
                    self.capturing = self.rested.take().filter(|_| !doomed);
                    assert!(matches!(
                        (self.asked[waiter], self.capturing.unwrap()),
                        (Request::Capture, Phase::Running)
                            | (Request::Checkpoint, Phase::Running | Phase::Paused)
                    ));
                    (waiter, Ok(()))
                }
                Effect::Refuse(waiter, refusal) => (waiter, Err(refusal)),
            };
            assert_eq!(self.answers.insert(waiter, answer), None, "answered twice");
        }
    }
}

/// The phases that leave what a job needs.
fn beginnings(job: Job) -> &'static [Phase] {
    use Phase::*;
    match job {
        Job::Recover => &[],
        Job::Start | Job::Remove => &[OnDisk, Failed],
        Job::Pause { .. } | Job::Stop(Why::Restart | Why::Sleep) => &[Running],
        Job::Save => &[Paused],
        Job::Wake { .. } => &[Paused, Saved],
        Job::Stop(Why::Died) => &[Running, Paused],
        Job::Stop(Why::Remove) => &[Running, Paused, Saved],
    }
}

/// The ways that a job can end, success first.
fn outcomes(job: Job) -> &'static [Event] {
    use {Event::*, Phase::*};
    match job {
        Job::Recover => &[
            Finished(Running),
            Finished(OnDisk),
            Finished(Failed),
            Finished(Paused),
            Finished(Saved),
            Postponed(Saved),
        ],
        Job::Pause { asked: true } => &[Finished(Paused), Postponed(Running)],
        Job::Pause { .. } => &[Finished(Paused), Finished(Running), Postponed(Running)],
        Job::Save => &[Finished(Saved), Finished(Running), Postponed(Running)],
        Job::Start => &[Finished(Running), Finished(Failed), Postponed(OnDisk)],
        Job::Wake { .. } => {
            &[Finished(Running), Finished(OnDisk), Postponed(Saved), Postponed(Paused)]
        }
        Job::Stop(_) => &[Finished(OnDisk)],
        Job::Remove => &[Finished(Gone), Postponed(OnDisk)],
    }
}

#[test]
fn a_restart_of_a_saved_instance_wakes_it_to_stop_it_in_good_order() {
    let mut world = World::in_phase(Phase::Saved);
    world.ask(Request::Restart);
    world.drain();
    assert_eq!(world.jobs, [Job::Wake { or_boot: true }, Job::Stop(Why::Restart), Job::Start]);
    assert_eq!(world.answers[&0], Ok(()));
}

#[test]
fn a_checkpoint_wakes_nothing_and_needs_no_leave_to_run() {
    for phase in [Phase::Running, Phase::Paused, Phase::Saved, Phase::OnDisk] {
        let mut world = World::in_phase(phase);
        assert!(!world.lifecycle.needs_leave(Request::Checkpoint));
        world.ask(Request::Checkpoint);
        world.drain();
        assert_eq!((world.lifecycle.phase(), &world.jobs[..]), (phase, &[][..]));
        assert_eq!(world.answers[&0].is_ok(), matches!(phase, Phase::Running | Phase::Paused));
    }
}

#[test]
fn a_failed_instance_refuses_calls_until_a_restart_succeeds() {
    let mut world = World::in_phase(Phase::Failed);
    for request in [Request::Use, Request::Restart, Request::Use] {
        world.ask(request);
    }
    world.drain();
    assert_eq!(
        world.answers.into_values().collect::<Vec<_>>(),
        [Err(Refusal::Failed), Ok(()), Ok(())]
    );
}

#[test]
fn a_failed_wake_refuses_its_callers_and_can_be_tried_again() {
    let mut world = World::in_phase(Phase::Saved);
    world.ask(Request::Use);
    world.end_job(Event::Postponed(Phase::Saved));
    assert_eq!((world.job, world.answers[&0]), (None, Err(Refusal::Postponed)));
    world.ask(Request::Use);
    world.drain();
    assert_eq!(world.answers[&1], Ok(()));
}

#[test]
fn removal_interrupts_a_start_and_turns_its_callers_away_at_once() {
    let (mut lifecycle, _) = Lifecycle::new();
    assert_eq!(lifecycle.request(Request::Use, 0), []);
    let effects = lifecycle.request(Request::Remove, 1);
    assert_eq!(effects, [Effect::Refuse(0, Refusal::Deleted), Effect::Interrupt]);
}

#[test]
fn a_call_cuts_a_save_short_and_the_sleep_that_asked_for_it_is_not_begun_again() {
    let (mut lifecycle, _) = Lifecycle::new();
    lifecycle.event(Event::Finished(Phase::Paused));
    assert_eq!(lifecycle.request(Request::Sleep(SleepTier::Saved), 0), [Effect::Begin(Job::Save)]);
    assert_eq!(lifecycle.request(Request::Use, 1), [Effect::Interrupt]);
    assert_eq!(lifecycle.event(Event::Finished(Phase::Running)), [0, 1].map(Effect::Grant));
}

#[test]
fn a_call_that_waits_for_a_save_keeps_its_leave_to_run() {
    let mut world = World::in_phase(Phase::Paused);
    world.ask(Request::Sleep(SleepTier::Saved));
    assert!(world.lifecycle.is_at_rest());
    world.ask(Request::Use);
    assert!(!world.lifecycle.is_at_rest());
}

#[test]
fn a_failed_save_is_reported_to_whoever_asked_and_to_no_caller() {
    let mut world = World::in_phase(Phase::Paused);
    world.ask(Request::Sleep(SleepTier::Saved));
    world.ask(Request::Use);
    world.end_job(Event::Postponed(Phase::Running));
    assert_eq!(Vec::from_iter(world.answers.into_values()), [Err(Refusal::Postponed), Ok(())]);
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn every_request_is_answered_once_whatever_happens(
        steps in proptest::collection::vec((0..26u8, any::<usize>()), 0..40),
    ) {
        let mut world = World::new();
        for (step, choice) in steps {
            match (step, world.outcomes()) {
                (0, _) => world.ask(Request::Remove),
                (1..=3, _) => world.ask(Request::Restart),
                (4..=7, _) => world.ask(Request::Use),
                (8..=9, _) => world.ask([Request::Capture, Request::Checkpoint][choice % 2]),
                (10..=13, _) => {
                    let tiers = [SleepTier::Paused, SleepTier::Saved, SleepTier::Disk];
                    world.ask(Request::Sleep(tiers[choice % 3]));
                }
                (_, Some(outcomes)) => world.end_job(outcomes[choice % outcomes.len()]),
                (_, None) => {
                    let events = [Event::GuestDied, Event::Idle, Event::Ripe, Event::Wanted];
                    let effects = world.lifecycle.event(events[choice % 4]);
                    world.apply(effects);
                }
            }
        }
        world.drain();
        prop_assert_eq!(world.answers.len(), world.asked.len());
        prop_assert_eq!(world.lifecycle.is_at_rest(), world.lifecycle.phase() != Phase::Running);
    }
}
