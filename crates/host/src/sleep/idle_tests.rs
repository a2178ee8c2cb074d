use glac_protocol::idleness::Timer;
use glac_types::CreateSandbox;
use proptest::prelude::*;

use super::*;

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A guest and its owner. Times are milliseconds from the start.
#[derive(Debug)]
struct World {
    rules: SleepRules,
    idle: Idle,
    start: Instant,
    now: u64,
    /// Each of these is a start and an end.
    calls: Vec<(u64, u64)>,
    computing: Vec<(u64, u64)>,
    outside: Vec<(u64, u64)>,
    holds: Vec<(u64, u64)>,
    timers: Vec<(u64, u64)>,
    packets: Vec<u64>,
    starts: Vec<u64>,
    /// The period of a timer that is set again whenever it fires.
    beat: Option<u64>,
    beat_due: u64,
    listeners: u32,
    notices: Vec<(u64, bool)>,
}

impl World {
    fn sleeping_after(after: u64) -> Self {
        let start = Instant::now();
        Self {
            rules: SleepRules { after: Some(ms(after)), ..CreateSandbox::default().sleep_rules() },
            idle: Idle::new(start),
            start,
            now: 0,
            calls: vec![],
            computing: vec![],
            outside: vec![],
            holds: vec![],
            timers: vec![],
            packets: vec![],
            starts: vec![],
            beat: None,
            beat_due: 0,
            listeners: 0,
            notices: vec![],
        }
    }

    fn time(&self, at: Instant) -> u64 {
        (at - self.start).as_millis() as u64
    }

    fn open(&self, spans: &[(u64, u64)]) -> usize {
        spans.iter().filter(|(from, to)| (*from..*to).contains(&self.now)).count()
    }

    fn last_end(&self, spans: &[(u64, u64)]) -> Option<u64> {
        spans.iter().map(|(_, to)| *to).filter(|to| *to <= self.now).max()
    }

    fn cpu_until(&self, at: u64) -> u64 {
        self.computing.iter().map(|(from, to)| at.clamp(*from, *to) - from).sum()
    }

    fn usage(&self) -> Usage {
        let last_ended = self.last_end(&self.calls).map(|at| self.start + ms(at));
        Usage { calls: self.open(&self.calls), connections: 0, last_ended }
    }

    fn report(&mut self) -> Report {
        let now = self.now;
        while let Some(period) = self.beat.filter(|_| self.beat_due <= now) {
            self.beat_due += period;
        }
        let pending = self.timers.iter().filter(|(set, due)| (*set..*due).contains(&now));
        let dues = pending.map(|(_, due)| *due).chain(self.beat.map(|_| self.beat_due));
        let passed = |times: &[u64]| times.iter().filter(|at| **at <= now).count() as u64;
        let edges = Vec::from_iter(self.outside.iter().flat_map(|(from, to)| [*from, *to]));
        let (local, peer) = ("10.184.0.2:1".parse().unwrap(), "192.0.2.1:2".parse().unwrap());
        let made = Connection { local, peer, is_open: true, is_accepted: false, has_unsent: false };
        let is_asked = self.idle.needs_connections(&self.rules);
        Report {
            cpu_micros: self.cpu_until(now) * 1000,
            packets: passed(&self.packets) + passed(&edges),
            starts: passed(&self.starts),
            is_busy: self.open(&self.computing) > 0,
            timers: dues.map(|due| Timer { key: due, in_micros: (due - now) * 1000 }).collect(),
            holds: Holds {
                count: self.open(&self.holds) as u64,
                released_ms_ago: self.last_end(&self.holds).map(|at| now - at),
                listeners: self.listeners,
            },
            connections: is_asked.then(|| vec![made; self.open(&self.outside)]),
        }
    }

    /// When it falls asleep, if that is within an hour.
    fn run(&mut self) -> Option<u64> {
        let end = self.now + 3_600_000;
        while self.now < end {
            let next = self.idle.next_look(&self.rules, self.usage())?;
            let next = (next - self.start).as_micros().div_ceil(1000) as u64;
            assert!(next > self.now, "it looks again at once");
            self.now = next;
            let (now, usage) = (self.start + ms(next), self.usage());
            if self.idle.note(&self.rules, now, usage).is_none() {
                let report = self.report();
                match self.idle.judge(&self.rules, now, usage, &report) {
                    Verdict::Sleep => return Some(next),
                    Verdict::Announce(notice) => self.notices.push((next, notice.is_final)),
                    Verdict::Stay(_) => {}
                }
            }
        }
        None
    }

    fn alarm(&self) -> Option<u64> {
        self.idle.alarm(&self.rules).map(|at| self.time(at))
    }

    /// Wakes it for its alarm, and says how long after that it is asleep again.
    fn sleep_until_alarm(&mut self) -> u64 {
        let due = self.alarm().unwrap();
        self.now = due - 400;
        self.idle.woke(self.start + ms(self.now), true);
        self.run().unwrap() - due
    }
}

#[test]
fn it_sleeps_when_the_time_has_passed_since_its_last_call() {
    let mut world = World { calls: vec![(0, 50_000)], ..World::sleeping_after(30_000) };
    assert!((80_000..=84_000).contains(&world.run().unwrap()));
    let mut world = World::sleeping_after(30_000);
    world.rules.after = None;
    assert_eq!(world.run(), None);
}

#[test]
fn a_job_is_woken_for_each_of_its_waits() {
    let timers = vec![(0, 10_000), (10_010, 55_000)];
    let mut world = World { timers, starts: vec![10_005], ..World::sleeping_after(1000) };
    assert!(world.run() < Some(5000));
    assert_eq!(world.alarm(), Some(10_000));
    assert!(world.sleep_until_alarm() < 5000);
    assert_eq!(world.alarm(), Some(55_000));
}

#[test]
fn a_wait_that_is_interrupted_and_set_again_is_still_owed() {
    let mut world = World::sleeping_after(30_000);
    world.timers = vec![(0, 80_000)];
    world.run();
    let looked_at = world.start + ms(world.now);
    let set_again = [Timer { key: 1, in_micros: (80_003 - world.now) * 1000 }];
    for pending in [&[][..], &set_again] {
        world.idle.timers.update(looked_at, ms(1), pending);
    }
    assert_eq!(world.alarm(), Some(80_003));
}

#[test]
fn a_program_that_is_slow_to_start_is_still_owed_its_first_timer() {
    let mut world = World::sleeping_after(30_000);
    world.timers = vec![(0, 100_000), (100_600, 120_000)];
    (world.starts, world.computing) = (vec![100_000], vec![(100_000, 100_600)]);
    world.run();
    world.sleep_until_alarm();
    assert_eq!(world.alarm(), Some(120_000));
}

#[test]
fn an_hourly_check_is_woken_every_hour_and_a_beat_of_a_minute_only_once() {
    for (beat, wakes) in [(3_600_000, 5), (66_000, 5), (60_000, 1), (1000, 0), (100, 0)] {
        let mut world = World { beat: Some(beat), ..World::sleeping_after(30_000) };
        assert!(world.run() < Some(35_000));
        let woken =
            (0..5).take_while(|_| world.alarm().is_some() && world.sleep_until_alarm() < 5000);
        assert_eq!(woken.count(), wakes, "{beat}");
    }
}

#[test]
fn a_timer_that_begins_real_work_or_traffic_earns_a_whole_quiet() {
    for (computing, packets) in [(vec![(100_000, 103_000)], vec![]), (vec![], vec![100_500])] {
        let timers = vec![(0, 100_000)];
        let mut world = World { timers, computing, packets, ..World::sleeping_after(30_000) };
        world.run();
        assert!((30_000..40_000).contains(&world.sleep_until_alarm()));
    }
}

#[test]
fn holds_delay_a_sleep_by_their_allowance_at_most_and_then_the_notice_is_final() {
    let held = |holds| {
        let mut world = World { holds, listeners: 1, ..World::sleeping_after(1000) };
        (world.rules.hold_max, world.rules.notice) = (ms(10_000), Some(ms(500)));
        (world.run().unwrap(), world.notices)
    };
    assert_eq!(held(vec![]), (1750, vec![(1250, false)]));
    assert_eq!(held(vec![(1300, 3000)]), (4500, vec![(1250, false), (4000, false)]));
    assert_eq!(held(vec![(0, 99_000)]), (11_750, vec![(11_250, true)]));
}

#[test]
fn with_awake_ports_the_guests_own_activity_counts_for_nothing() {
    let mut world = World { beat: Some(100), ..World::sleeping_after(2000) };
    (world.computing, world.outside) = (vec![(0, 99_000)], vec![(0, 99_000)]);
    (world.packets, world.starts) = ((0..999).map(|at| at * 100).collect(), vec![1900]);
    world.rules.awake_ports = vec![9222];
    assert_eq!((world.run(), world.alarm()), (Some(2000), None));
}

#[test]
fn a_cubes_instance_stays_up_for_calls_and_holds_and_for_nothing_of_its_own() {
    let sleeps_at = |calls, holds| {
        let mut world = World { beat: Some(100), calls, holds, ..World::sleeping_after(2000) };
        (world.computing, world.outside) = (vec![(0, 99_000)], vec![(0, 99_000)]);
        (world.timers, world.rules.is_served) = (vec![(0, 90_000)], true);
        (world.run(), world.alarm())
    };
    assert_eq!(sleeps_at(vec![], vec![]), (Some(2000), None));
    assert_eq!(sleeps_at(vec![(0, 5000)], vec![]), (Some(7000), None));
    assert_eq!(sleeps_at(vec![], vec![(0, 5000)]), (Some(7000), None));
    assert_eq!(sleeps_at(vec![], vec![(0, 99_000)]), (Some(32_000), None));
}

fn spans(longest: u64) -> impl Strategy<Value = Vec<(u64, u64)>> {
    let span = (0..60_000u64, 1..longest).prop_map(|(from, len)| (from, from + len));
    prop::collection::vec(span, 0..4)
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn it_sleeps_only_when_all_six_conditions_have_held_and_then_soon(
        after in 1000..40_000u64,
        (calls, computing, outside) in (spans(20_000), spans(3000), spans(20_000)),
        (holds, timers) in (spans(20_000), spans(200_000)),
        (packets, starts) in [(); 2].map(|()| prop::collection::vec(0..60_000u64, 0..4)).prop_map(<(_, _)>::from),
        beat in prop::option::of(50..70_000u64),
    ) {
        let mut world = World {
            calls, computing, outside, holds, timers, packets, starts, beat,
            ..World::sleeping_after(after)
        };
        world.rules.hold_max = ms(900_000);
        let now = world.run().unwrap();
        let began = now.checked_sub(after).unwrap();
        let past = |spans: &[(u64, u64)]| Vec::from_iter(spans.iter().copied().filter(|it| it.0 <= now));

        let uses = [past(&world.calls), past(&world.outside), past(&world.holds)].concat();
        prop_assert!(uses.iter().all(|(_, to)| *to <= began), "{uses:?} at {now}");
        prop_assert!(world.packets.iter().all(|at| !(began + 1..=now).contains(at)));
        // The average is taken from a look, which may be an eighth of the time off its start.
        let from = began + (after / 8).max(250);
        prop_assert!((world.cpu_until(now) - world.cpu_until(from)) * 40 < after);

        let ends = uses.iter().map(|it| it.1).chain(world.packets.clone()).chain(world.starts.clone());
        let last_use = ends.filter(|at| *at <= now).max().unwrap_or(0);
        for (set, due) in past(&world.timers).into_iter().filter(|(_, due)| *due > now) {
            if set <= last_use || due - set > 65_000 {
                prop_assert!(world.alarm().is_some_and(|alarm| (now + 5000..=due).contains(&alarm)));
            }
        }

        let last_work = past(&world.computing).iter().map(|it| it.1).max().unwrap_or(0);
        // Each timer that is near holds it up for its wait and for the look after it.
        let slack = 8000 + 13_000 * (past(&world.timers).len() as u64 + u64::from(beat.is_some()));
        prop_assert!(now <= last_use.max(last_work) + after + slack, "{now}");
    }
}
