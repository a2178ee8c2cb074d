//! systemd's timers, cron and watchdogs, across sleeps.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crc::{CRC_64_REDIS, Crc};
use glac_testkit::leaks::host_path;
use glac_testkit::{Sandbox, Value, eventually, json, patience, slowness};

use crate::support::{assert_healthy, machine};

fn record(machine: &Sandbox, name: &str) -> PathBuf {
    host_path(machine.server, &format!("instances/{}/{name}", machine.id))
}

fn read(path: &PathBuf) -> Option<Value> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Adds a timer, with a service that logs its name.
fn add_timer(machine: &Sandbox, name: &str, settings: &str) {
    let timer =
        format!("[Timer]\nAccuracySec=1ms\n{settings}\n[Install]\nWantedBy=timers.target\n");
    let service = format!("[Service]\nType=oneshot\nExecStart=sh -c 'echo {name} >>/log'\n");
    for (kind, content) in [("timer", timer), ("service", service)] {
        machine.write(&format!("/etc/systemd/system/{name}.{kind}"), content).expect(200);
    }
    machine.sh(&format!("systemctl enable --now {name}.timer"));
}

/// When a sleeper is to be woken, if it is asleep.
fn alarm(machine: &Sandbox) -> Option<Value> {
    Some(read(&record(machine, "nap.json"))?["next_owed_timer"]["secs_since_epoch"].clone())
}

/// Has it saved that much earlier. Only its monotonic clock will believe this, which is the one that
/// watchdogs go by.
fn backdate(machine: &Sandbox, seconds: u64) {
    let path = record(machine, "saved/capture.json");
    let mut capture = read(&path).unwrap();
    let taken_at = capture["taken_at"]["secs_since_epoch"].as_u64().unwrap();
    capture["taken_at"]["secs_since_epoch"] = json!(taken_at - seconds);
    fs::write(path, capture.to_string()).unwrap();
    if !capture["maker"]["fingerprint"].as_str().unwrap().starts_with("Firecracker") {
        return;
    }

    // There KVM counts from its own note of the time, in nanoseconds, and a checksum ends the state.
    const SECOND: u64 = 1_000_000_000;
    let path = record(machine, "saved/devices");
    let mut state = fs::read(&path).unwrap();
    state.truncate(state.len() - 8);
    let words = state.array_windows().map(|bytes| u64::from_le_bytes(*bytes)).enumerate();
    let notes = Vec::from_iter(words.filter(|(_, word)| (word / SECOND).abs_diff(taken_at) < 60));
    let [(at, nanos)] = notes[..] else { panic!("the state's times are {notes:?}") };
    state[at..at + 8].copy_from_slice(&(nanos - seconds * SECOND).to_le_bytes());
    state.extend(Crc::<u64>::new(&CRC_64_REDIS).checksum(&state).to_le_bytes());
    fs::write(path, state).unwrap();
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn an_idle_machine_with_cron_sleeps_for_good_and_a_timer_unit_wakes_a_saved_one() {
    let machine = machine();
    assert_eq!(machine.sh("systemctl is-active cron"), "active");
    machine.patch(json!({"sleep_after_seconds": 2})).expect(200);
    // cron's first wait is owed, and so is one that it begins while anything else is going on.
    let deadline = Instant::now() + 2 * patience();
    while alarm(&machine) != Some(Value::Null) {
        assert!(Instant::now() < deadline, "it is still {}", machine.get());
        std::thread::sleep(Duration::from_millis(100));
    }

    machine.patch(json!({"sleep_after_seconds": null})).expect(200);
    let log = machine.exec(json!({"command": ": >>/log; exec tail -f /log"}));
    let wait = 20 + 5 * u64::from(slowness());
    let now = || machine.sh("date +%s").parse::<u64>().unwrap();
    machine.sh("systemctl stop cron");
    let mut earliest = now() + wait;
    add_timer(&machine, "soon", &format!("OnActiveSec={wait}"));
    // The journal, for one, has a timer for 5 seconds after its last entry. Those must not be what
    // wakes it.
    eventually("it is asleep until the unit's time", || {
        if now() + wait / 2 > earliest {
            earliest = now() + wait;
            machine.sh("systemctl restart soon.timer");
        }
        machine.sh("journalctl --sync");
        machine.sleep("saved");
        alarm(&machine).and_then(|at| at.as_u64()).is_some_and(|at| at >= earliest - 1)
    });
    let before = log.get()["output_bytes"].clone();
    eventually("the unit runs", || log.get()["output_bytes"] != before);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn after_a_month_asleep_no_unit_has_failed_or_restarted_and_a_persistent_timer_catches_up() {
    let machine = machine();
    machine.patch(json!({"wake_for_timers": "none"})).expect(200);
    machine.sh("systemd-run -u watched -p WatchdogSec=600 -p Restart=always sleep inf");
    let runs = "systemctl show -P InvocationID cron dbus systemd-journald systemd-logind watched";
    let before = machine.sh(runs);
    machine.sleep("saved");
    backdate(&machine, 30 * 86_400);

    assert!(machine.sh("cut -d. -f1 /proc/uptime").parse::<u64>().unwrap() > 30 * 86_400);
    assert_healthy(&machine);
    assert_eq!(machine.sh(runs), before);

    // As if it had last run the day before yesterday, and the machine been off since.
    add_timer(&machine, "daily", "OnCalendar=daily\nPersistent=true");
    machine.sh("touch -d '2 days ago' /var/lib/systemd/timers/stamp-daily.timer; ! test -e /log");
    machine.sleep("disk");
    machine.until("grep daily /log");
}
