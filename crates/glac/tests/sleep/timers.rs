//! Clocks and timers across a sleep.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use glac_testkit::{Sandbox, Stopwatch, World, json, slowness};

use crate::support::*;

/// Seconds that leave a sandbox time to fall asleep first.
fn later() -> u32 {
    8 + slowness()
}

#[test]
fn both_clocks_move_on_by_the_length_of_the_sleep() {
    let sandbox = small(json!({}));
    let clocks = || {
        let before = (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs());
        let said = sandbox.sh("cut -d' ' -f1 /proc/uptime; date +%s");
        let [uptime, wall] = [0, 1].map(|at| said.lines().nth(at).unwrap().parse::<f64>().unwrap());
        let slack = before.0.elapsed().as_secs_f64() + 1.0;
        assert!((wall - before.1 as f64).abs() <= slack, "{wall} at {}", before.1);
        (before.0, uptime, slack)
    };
    for tier in TIERS {
        let (began, first, slack) = clocks();
        sandbox.sleep(tier);
        thread::sleep(Duration::from_secs(4));
        let (ended, second, more_slack) = clocks();
        let error = (second - first) - (ended - began).as_secs_f64();
        assert!(error.abs() < slack.max(more_slack), "{tier}: off by {error} s");
    }
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn it_sleeps_through_each_wait_of_a_job_and_is_soon_asleep_again() {
    let sandbox = small(json!({}));
    let wait = later();
    let job =
        sandbox.exec(json!({"command": format!("sleep {wait}; echo 1; sleep {wait}; echo 2")}));
    leave(&sandbox);
    let first = until_asleep(&sandbox)["sleeping_since"].take();
    // From here on, only the brief quiet after a timer lets it sleep.
    sandbox.patch(json!({"sleep_after_seconds": 3600})).expect(200);
    assert_eq!(said(&job), "");
    until(&sandbox, |now| now["sleeping_since"].is_string() && now["sleeping_since"] != first);
    assert_eq!(said(&job), "1\n");
    sandbox.post("/sleep", json!({"tier": "saved"})).expect(200);
    until_said(&job, "2\n");
    until_asleep(&sandbox);
}

#[test]
fn every_kind_of_timer_wakes_it() {
    let prelude = "import ctypes as c, signal, select, sys, os, _thread, time\n\
                   l, n = c.CDLL(None), int(sys.argv[1])\nspec = (c.c_long * 4)(0, 0, n, 0)\n\
                   signal.pthread_sigmask(0, [14])\nprint('set', flush=True)\n";
    let kinds = [
        "select.epoll().poll(n)",
        "k = _thread.allocate_lock(); k.acquire(); k.acquire(timeout=n)",
        "signal.alarm(n); signal.sigwait([14])",
        "spec[2] += int(time.time()); f = l.timerfd_create(0, 0); \
         l.timerfd_settime(f, 1, spec, None); os.read(f, 8)",
        "t = c.c_void_p(); l.timer_create(1, None, c.byref(t)); \
         l.timer_settime(t, 0, spec, None); signal.sigwait([14])",
    ];
    let sandboxes = kinds.map(|_| full(json!({})));
    let start = |(sandbox, kind): (_, &str)| {
        let program = format!("{prelude}{kind}\nprint('fired')");
        let command = json!(["python3", "-S", "-c", program, later().to_string()]);
        let exec = Sandbox::exec(sandbox, json!({"command": command}));
        until_said(&exec, "set");
        sandbox.post("/sleep", json!({})).expect(200);
        exec
    };
    for exec in Vec::from_iter(sandboxes.iter().zip(kinds).map(start)) {
        until_said(&exec, "fired");
    }
}

#[test]
fn a_call_goes_on_waiting_through_a_sleep_until_its_commands_timer_or_timeout() {
    let sandbox = small(json!({}));
    let stuck = json!({"command": "cat", "open_stdin": true, "timeout_ms": 4000 * slowness()});
    let napping = json!({"command": format!("sleep {}", 4 * slowness())});
    for (request, timed_out) in [(napping, false), (stuck, true)] {
        let exec = sandbox.exec(request);
        thread::scope(|scope| {
            let waiting = scope.spawn(|| exec.wait().expect(200));
            until_awake_because(&sandbox, "is waiting on it");
            sandbox.post("/sleep", json!({"tier": "saved"})).expect(200);
            assert_eq!(waiting.join().unwrap()["timed_out"], timed_out);
        });
    }
}

#[test]
fn with_no_timer_wakes_a_timer_fires_at_the_next_wake() {
    let sandbox = small(json!({"wake_for_timers": "none"}));
    let job = sandbox.exec(json!({"command": format!("sleep {}; echo late", 2 * slowness())}));
    sandbox.sleep("paused");
    assert_sleeps_through(&sandbox, || {
        thread::sleep(Duration::from_secs((2 * slowness() - 2).into()))
    });
    assert_eq!(said(&job), "");
    sandbox.patch(json!({"wake_for_timers": "owed"})).expect(200);
    until_said(&job, "late");
}

/// The benchmark shows how little late it is. A busy machine can only make it later, so here it has
/// a few attempts, and need only not start over.
#[test]
fn a_timer_wakes_it_after_a_save_and_a_restart_of_the_server() {
    let world = World::unstarted();
    world.serve(&[]);
    let sandbox = running(world.server.sandbox(sleepless(json!({}))));
    let (stopwatch, wait) =
        (Stopwatch::start(&sandbox), Duration::from_secs((5 * slowness()).into()));
    let mut errors = Vec::new();
    let carries_on = |_| {
        let late = stopwatch.lateness(wait, || {
            sandbox.post("/sleep", json!({"tier": "saved"})).expect(200);
            world.server.kill_and_restart();
        });
        errors.push(late);
        late < wait / 2
    };
    assert!((0..5).any(carries_on), "it was late by {errors:?}");
}
