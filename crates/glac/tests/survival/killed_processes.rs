//! SIGKILL of a VMM, of the disk server, and of everything at once.

use std::thread;

use glac_testkit::leaks::{Baseline, Traces, delete_wholly, mounts};
use glac_testkit::{Exec, Sandbox, Server, eventually, json};

use crate::support::*;

fn start_sleeper<'a>(sandbox: &'a Sandbox) -> Exec<'a> {
    let sleeper = sandbox.exec(json!({"command": "echo last words; sleep 1000"}));
    eventually("it has spoken", || sleeper.get()["output_bytes"] == 11);
    sleeper
}

#[track_caller]
fn assert_lost(sleeper: &Exec) {
    sleeper.wait().expect_error(409, "command_lost");
    assert_eq!(sleeper.output(), b"last words\n");
}

/// Stops every process before it kills any, so that none can react to another's end.
fn cut_the_power(server: &Server) {
    server.processes().iter().for_each(|process| process.signal(libc::SIGSTOP));
    // Again and again, since the server may have been starting another.
    eventually("all have ended", || {
        let processes = server.processes();
        processes.iter().for_each(|process| process.signal(libc::SIGKILL));
        processes.iter().for_each(|process| process.kill());
        processes.is_empty()
    });
}

#[test]
fn a_killed_vmm_loses_its_commands_and_the_next_call_boots_its_disk() {
    let server = server();
    let (victim, bystander) = (small(&server), small(&server));
    mark(&victim);
    mark(&bystander);
    let (traces, sleeper) = (Traces::of(&victim), start_sleeper(&victim));

    thread::scope(|scope| {
        let waiting = scope.spawn(|| victim.post("/run", json!({"command": ">/on; sleep 1000"})));
        victim.until("test -e /on");
        victim.vmm().kill();
        waiting.join().unwrap().expect_error(409, "command_lost");
    });

    assert_lost(&sleeper);
    assert_only_its_disk_is_left(&victim);
    assert_booted_from_its_disk(&victim);
    assert_carried_on(&bystander);
    traces.delete();
}

#[test]
fn a_vmm_that_dies_while_no_server_runs_is_missed_by_the_next() {
    let server = server();
    let sandbox = small(&server);
    mark(&sandbox);
    let (traces, sleeper) = (Traces::of(&sandbox), start_sleeper(&sandbox));

    crash(&server);
    sandbox.vmm().kill();
    serve(&server);

    assert_only_its_disk_is_left(&sandbox);
    assert_lost(&sleeper);
    assert_booted_from_its_disk(&sandbox);
    traces.delete();
}

#[test]
fn a_killed_disk_worker_costs_no_data_and_from_linux_6_9_no_process() {
    let server = server();
    let sandbox = small(&server);
    mark(&sandbox);
    sandbox.sh(&write_data("/data", 4));
    let checksum = checksum_of_data(&sandbox, 4);
    let copy = "until [ -e /stop ]; do cp /data /copy && sync /copy && echo || exit; done";
    let copier = sandbox.exec(json!({"command": copy}));
    let kill_the_worker_under_load = || {
        let before = copier.get()["output_bytes"].take();
        eventually("it copies", || copier.get()["output_bytes"] != before);
        let [_, worker] = server.disk_server();
        worker.kill();
    };

    if kernel_version() >= vec![6, 9] {
        (0..3).for_each(|_| kill_the_worker_under_load());
        sandbox.sh("touch /stop");
        assert_eq!(copier.wait().expect(200)["exit_code"], 0);
        assert_eq!(checksum_on_disk(&sandbox, "/copy"), checksum);
        assert_carried_on(&sandbox);
    } else {
        kill_the_worker_under_load();
        copier.wait();
        eventually("the guest is stopped", || sandbox.get()["status"] == "sleeping");
        assert_booted_from_its_disk(&sandbox);
    }
    assert_eq!(checksum_on_disk(&sandbox, "/data"), checksum);
    delete_wholly(sandbox);
}

fn kernel_version() -> Vec<u32> {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    release.split(['.', '-']).map_while(|number| number.parse().ok()).collect()
}

#[test]
fn a_killed_disk_supervisor_makes_guests_boot_again_from_all_that_they_flushed() {
    let server = server();
    let sandbox = small(&server);
    let (mut traces, mounted) = (Traces::of(&sandbox), mounts(&server).len());

    for is_watched in [true, false] {
        mark(&sandbox);
        sandbox.sh(&write_data("/data", 4));
        let checksum = checksum_of_data(&sandbox, 4);
        let sleeper = start_sleeper(&sandbox);
        let [supervisor, _] = server.disk_server();
        if is_watched {
            supervisor.kill();
        } else {
            crash(&server);
            supervisor.kill();
            serve(&server);
        }

        assert_lost(&sleeper);
        assert_booted_from_its_disk(&sandbox);
        assert_eq!(checksum_on_disk(&sandbox, "/data"), checksum);
        assert_eq!(mounts(&server).len(), mounted);
        traces.note();
    }
    assert_eq!(small(&server).sh("echo new"), "new");
    traces.delete();
}

#[test]
fn a_power_cut_loses_nothing_that_was_flushed_or_acknowledged() {
    let server = server();
    let baseline = Baseline::of(&server);
    let sandbox = small(&server);
    sandbox.sh(&write_data("/data", 4));
    let checksum = checksum_of_data(&sandbox, 4);
    let churn = "while :; do mkdir /d; cp /bin/busybox /d; sync; rm -r /d; echo; done";
    let churn = sandbox.exec(json!({"command": churn}));
    eventually("the disk is busy", || churn.get()["output_bytes"] != 0);
    mark(&sandbox);
    let newborn = server.sandbox(json!({"image": "small"}));
    let traces = [Traces::of(&sandbox), Traces::of(&newborn)];

    cut_the_power(&server);
    serve(&server);

    assert_only_its_disk_is_left(&sandbox);
    churn.wait().expect_error(409, "command_lost");
    assert_booted_from_its_disk(&sandbox);
    assert_eq!(checksum_on_disk(&sandbox, "/data"), checksum);
    assert_eq!(sandbox.sh("ls -R /d >/dev/null 2>&1; cat /sys/fs/ext4/vda/errors_count"), "0");
    assert_eq!(newborn.sh("hostname"), newborn.id);
    traces.into_iter().for_each(Traces::delete);
    baseline.assert_returns();
}
