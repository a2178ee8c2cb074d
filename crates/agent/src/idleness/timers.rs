//! Programs' timers, from `/proc/timer_list`. For each CPU and clock, it has two lines a timer:
//!
//! ```text
//!  #0: <00000000cf2a1b3e>, hrtimer_wakeup, S:01
//!  # expires at 7104000000-7104050000 nsecs [in 4990000000 to 4990050000 nsecs]
//! ```
//!
//! The address says nothing: a thread's every sleep has the same. The agent's own timer is never
//! listed, since it exists only while the agent is waiting.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use glac_protocol::idleness::Timer;

/// What the kernel calls when a sleep or a timeout, a timerfd, an alarm or a POSIX timer is due.
const OF_PROGRAMS: [&str; 5] =
    ["hrtimer_wakeup", "timerfd_tmrproc", "it_real_fn", "posix_timer_fn", "alarmtimer_fired"];

/// Beyond this a timer stands for "never", as in `sleep infinity`.
const FURTHEST: Duration = Duration::from_secs(20 * 365 * 24 * 3600);

/// `deadlines` are those that the agent keeps for programs.
pub fn pending(deadlines: Vec<Instant>) -> Vec<Timer> {
    let list = std::fs::read_to_string("/proc/timer_list").unwrap_or_default();
    let now = Instant::now();
    let kept = deadlines.into_iter().filter_map(|at| timer(at, at.checked_duration_since(now)?));
    parse(&list).chain(kept).collect()
}

fn parse(list: &str) -> impl Iterator<Item = Timer> {
    list.lines().zip(list.lines().skip(1)).filter_map(|(head, times)| {
        let (expiry, rest) = times.strip_prefix(" # expires at ")?.split_once(" nsecs [in ")?;
        let function = head.split(", ").nth(1).filter(|name| OF_PROGRAMS.contains(name))?;
        let nanos: i64 = rest.split(' ').next()?.parse().ok()?;
        timer((function, expiry), Duration::from_nanos(nanos.try_into().unwrap_or(0)))
    })
}

fn timer(identity: impl Hash, remaining: Duration) -> Option<Timer> {
    let mut hasher = DefaultHasher::new();
    identity.hash(&mut hasher);
    let in_micros = remaining.as_micros() as u64;
    (remaining < FURTHEST).then(|| Timer { key: hasher.finish(), in_micros })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn entry(address: u8, function: &str, expiry: u64, remaining: i64) -> String {
        format!(
            " #0: <{address:016x}>, {function}, S:01\n # expires at {expiry}-{expiry} nsecs \
             [in {remaining} to {remaining} nsecs]\n"
        )
    }

    #[test]
    fn only_the_timers_of_programs_that_will_ever_fire_are_listed() {
        let list = [
            entry(1, "tick_nohz_handler", 10, 1000),
            entry(2, "hrtimer_wakeup", 20, 5_000_000),
            " clock 1:\n  .index:      1\nactive timers:\n".into(),
            entry(3, "timerfd_tmrproc", 30, -7),
            entry(4, "hrtimer_wakeup", 40, i64::MAX),
        ];
        assert_eq!(Vec::from_iter(parse(&list.concat()).map(|it| it.in_micros)), [5000, 0]);
    }

    #[test]
    fn a_timer_is_known_by_its_expiry_and_not_by_its_address() {
        let key = |address, expiry, remaining| {
            parse(&entry(address, "it_real_fn", expiry, remaining)).next().unwrap().key
        };
        assert_eq!(key(1, 50, 9000), key(2, 50, 3000));
        assert_ne!(key(1, 50, 9000), key(1, 60, 9000));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_whole_entry_is_found_among_other_lines(
            entries in prop::collection::vec((0..1u64 << 50, "[ -~]{0,40}"), 0..20),
        ) {
            let line = |(nanos, noise): &(u64, String)| {
                format!("{noise}\n{}", entry(0, "posix_timer_fn", *nanos, *nanos as i64))
            };
            let list = String::from_iter(entries.iter().map(line));
            prop_assert!(parse(&list).map(|it| it.in_micros).eq(entries.iter().map(|it| it.0 / 1000)));
        }
    }
}
