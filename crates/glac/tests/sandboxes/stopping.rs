//! Restarts, crashes and graceful stops.

use std::time::{Duration, Instant};

use glac_testkit::{Exec, Method, SendRequest, eventually, json};

use crate::support::{assert_has, small, small_with};

#[test]
fn a_restart_signals_waits_kills_and_keeps_even_unsynced_writes() {
    let sandbox =
        small_with(json!({"name": "restarted", "stop": {"signal": "HUP", "grace_ms": 3000}}));
    let stubborn = "trap 'echo HUP >/got' HUP; >/set; while :; do sleep 600 & wait; done";
    let stubborn = sandbox.exec(json!({"command": stubborn}));
    sandbox.until("test -e /set");
    let identity = "hostname; cat /etc/machine-id";
    let before = sandbox.sh(identity);
    sandbox.sh("echo kept >/unsynced");

    let asked = Instant::now();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            stubborn.wait().expect_error(409, "command_lost");
            assert!(asked.elapsed() >= Duration::from_secs(3), "it was denied its grace");
        });
        let restarted = sandbox.post("/restart", json!({})).expect(200);
        assert_has(&restarted, json!({"id": sandbox.id, "name": "restarted", "status": "running"}));
    });
    assert_eq!(sandbox.sh("cat /got /unsynced; ! pidof sleep"), "HUP\nkept");
    assert_eq!(sandbox.sh(identity), before);
    assert_eq!(sandbox.run(json!({"command": ["tool"]}))["stdout"], "image image image\n");
}

#[test]
fn deletion_sends_sigterm_waits_only_until_processes_end_and_passes_on_their_last_words() {
    let sandbox = small_with(json!({"stop": {"grace_ms": 600_000}}));
    let command =
        "trap 'dd if=/dev/zero bs=1M count=8 2>&-; echo bye; exit' TERM; /bin/sleep 900 & wait";
    let exec = sandbox.exec(json!({"command": command}));
    sandbox.until("pidof sleep");
    let lines = exec.lines(0, true);
    sandbox.request(Method::DELETE, "").reply().expect(204);
    let last_words: Vec<_> = lines.flat_map(|line| Exec::data(&line)).collect();
    assert!(last_words.ends_with(b"bye\n"), "only {} bytes came", last_words.len());
    sandbox.request(Method::GET, "").reply().expect_error(404, "not_found");
}

/// Each line stops the guest with a command waiting, and the next call boots it from its disk.
fn assert_each_stops_the_guest(lines: &[&str]) {
    let sandbox = small();
    for line in lines {
        sandbox.sh(&format!("echo '{line}' >/last; sync"));
        let waiter = sandbox.exec(json!({"command": "sleep 3600"}));
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| waiter.wait());
            // Its own answer races with the stop.
            sandbox.post("/exec", json!({"command": line}));
            let reply = waiting.join().unwrap();
            assert_eq!(reply.status, 409, "{line}: {}", reply.text());
            reply.expect_error(409, "command_lost");
        });
        eventually("it has stopped", || sandbox.get()["status"] != "running");
        assert_has(&sandbox.get(), json!({"status": "sleeping", "sleep_tier": "disk"}));
        assert_eq!(waiter.get()["status"], "lost");
        assert_eq!(sandbox.sh("cat /last"), *line);
    }
}

#[test]
fn a_guest_that_asks_to_stop_loses_its_commands_and_boots_again() {
    assert_each_stops_the_guest(&["reboot", "poweroff", "halt"]);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_guest_that_stops_by_force_loses_its_commands_and_boots_again() {
    assert_each_stops_the_guest(&["reboot -f", "poweroff -f", "halt -f"]);
}

#[test]
fn a_guest_whose_kernel_panics_loses_its_commands_and_boots_again() {
    assert_each_stops_the_guest(&["echo c >/proc/sysrq-trigger"]);
}
