//! systemd's timers, cron and watchdogs, across sleeps.

use std::fs;
use std::path::PathBuf;

use glac_testkit::leaks::host_path;
use glac_testkit::{Sandbox, Value, eventually, json, slowness};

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

#[test]
fn a_timer_unit_wakes_a_saved_machine_and_then_an_idle_one_with_cron_sleeps_for_good() {
    let machine = machine();
    assert_eq!(machine.sh("systemctl is-active cron; systemctl stop cron"), "active");
    add_timer(&machine, "soon", &format!("OnActiveSec={}", 20 * slowness()));
    let log = machine.exec(json!({"command": ": >>/log; exec tail -f /log"}));
    // An earlier timer may wake it first, and each wake is followed by another save.
    eventually("the unit runs", || {
        machine.post("/sleep", json!({"tier": "saved"})).expect(200);
        eventually("a timer wakes it", || machine.get()["status"] == "running");
        std::thread::sleep(std::time::Duration::from_secs(2));
        log.lines(0, false).next().is_some()
    });

    log.request(glac_testkit::Method::POST, "/kill").send().unwrap();
    machine.sh("systemctl start cron");
    machine.patch(json!({"sleep_after_seconds": 2})).expect(200);
    eventually("it sleeps with nothing to wake for", || {
        read(&record(&machine, "nap.json")).is_some_and(|nap| nap["next_owed_timer"].is_null())
    });
    assert_eq!(machine.get()["status"], "sleeping");
}

#[test]
fn after_a_month_asleep_no_unit_has_failed_or_restarted_and_a_persistent_timer_catches_up() {
    let machine = machine();
    machine.patch(json!({"wake_for_timers": "none"})).expect(200);
    machine.sh("systemd-run -u watched -p WatchdogSec=600 -p Restart=always sleep inf");
    let runs = "systemctl show -P InvocationID cron dbus systemd-journald systemd-logind watched";
    let before = machine.sh(runs);
    machine.sleep("saved");
    // Only its monotonic clock will believe this, which is the one that watchdogs go by.
    let path = record(&machine, "saved/capture.json");
    let mut capture = read(&path).unwrap();
    let taken_at = &mut capture["taken_at"]["secs_since_epoch"];
    *taken_at = json!(taken_at.as_u64().unwrap() - 30 * 86_400);
    fs::write(path, capture.to_string()).unwrap();

    assert!(machine.sh("cut -d. -f1 /proc/uptime").parse::<u64>().unwrap() > 30 * 86_400);
    assert_healthy(&machine);
    assert_eq!(machine.sh(runs), before);

    // As if it had last run the day before yesterday, and the machine been off since.
    add_timer(&machine, "daily", "OnCalendar=daily\nPersistent=true");
    machine.sh("touch -d '2 days ago' /var/lib/systemd/timers/stamp-daily.timer; ! test -e /log");
    machine.sleep("disk");
    machine.until("grep daily /log");
}
