//! Time in a copy, and in its source.

use std::time::{Duration, Instant, SystemTime};

use glac_testkit::{Sandbox, eventually, json};

use crate::support::*;

/// Far more than a clock is ever off by, so that one that was left behind shows.
const SHELF_TIME: Duration = Duration::from_secs(8);

fn host_seconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// The wall clock may lag by as long as the guest took to hear the time, which is since `began`.
#[track_caller]
fn assert_has_the_time(sandbox: &Sandbox, began: u64) {
    let seconds: u64 = sandbox.sh("date +%s").parse().unwrap();
    assert!((began - 1..=host_seconds() + 1).contains(&seconds), "{seconds}, from {began}");
}

fn uptime(sandbox: &Sandbox) -> Duration {
    Duration::from_secs_f64(sandbox.sh("cut -d' ' -f1 /proc/uptime").parse().unwrap())
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_copy_of_an_old_snapshot_has_the_right_time_and_its_monotonic_clock_skips_the_wait() {
    let shelve = |source: Sandbox<'static>| {
        source.settled();
        let began = (Instant::now(), host_seconds());
        let before = uptime(&source);
        let snapshot = Snapshot::of(&source);
        let latest = before + began.0.elapsed();
        assert_has_the_time(&source, began.1);
        (snapshot, before, latest)
    };
    let shelved: Vec<_> = of_each_size().map(shelve).collect();
    let since = Instant::now();
    eventually("the snapshots are old", || since.elapsed() > SHELF_TIME);

    for (snapshot, earliest, latest) in shelved {
        let began = (Instant::now(), host_seconds());
        let copy = snapshot.copy();
        assert_has_the_time(&copy, began.1);
        let now = uptime(&copy);
        let latest = latest + began.0.elapsed() + Duration::from_secs(1);
        assert!(
            (earliest..latest).contains(&now),
            "{now:?} is not from {earliest:?} to {latest:?}"
        );
    }
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn in_copies_of_a_busy_guest_every_cpu_keeps_time_and_the_kernel_has_no_complaint() {
    let hop = "for round in 1 2 3; do for cpu in $(seq 0 $(($(nproc) - 1))); do
            taskset -c $cpu sh -c 'sleep 0.01; grep -m1 ^now /proc/timer_list' || exit
        done; done";
    let readings = |sandbox: &Sandbox| -> Vec<u64> {
        sandbox.sh(hop).split_whitespace().filter_map(|word| word.parse().ok()).collect()
    };
    for (source, vcpus) in of_each_size().zip(VCPUS) {
        source.sh("dmesg -c >/dev/null");
        source.exec(json!({"command": "while :; do usleep 20000; done"}));
        let before = readings(&source);
        assert_eq!(before.len(), 3 * vcpus as usize);
        let snapshot = Snapshot::of(&source);

        for sandbox in (0..5).map(|_| snapshot.copy()).chain([source]) {
            let all = [before.clone(), readings(&sandbox)].concat();
            assert!(all.len() == 2 * before.len() && all.is_sorted(), "{all:?}");
            let log = sandbox.sh("dmesg").to_lowercase();
            let complaints = ["stall", "lockup", "unstable", "blocked for", "call trace", "error"];
            assert!(!complaints.iter().any(|word| log.contains(word)), "{log}");
        }
    }
}
