//! What is left of a sandbox in each tier, and how it goes from one to the next.

use std::thread;
use std::time::Duration;

use glac_testkit::leaks::{Traces, host_path};
use glac_testkit::user::User;
use glac_testkit::{Method, Namespace, Sandbox, SendRequest, World, assert_has, eventually, json};

use crate::support::*;

fn until_tier(sandbox: &Sandbox, tier: &str) {
    until(sandbox, |now| now["sleep_tier"] == tier);
}

#[test]
fn paused_it_uses_no_cpu_and_saved_it_has_no_process_or_device() {
    let world = World::unstarted();
    world.serve(&[]);
    let sandbox = running(world.small(sleepless(json!({}))));
    mark(&sandbox);
    sandbox.exec(json!({"command": "while :; do :; done"}));
    let vmm = sandbox.vmm();
    assert_has(&sandbox.post("/sleep", json!({})).expect(200), json!({"sleep_tier": "paused"}));
    let ticks = || Vec::from_iter(vmm.read("stat").split(' ').skip(13).take(2).map(String::from));
    thread::sleep(Duration::from_millis(200));
    let before = ticks();
    assert_sleeps_through(&sandbox, || ());
    assert_eq!(ticks(), before);

    let since = sandbox.get()["sleeping_since"].take();
    world.server.end_with(libc::SIGKILL);
    world.serve(&["--save-after-seconds", "1"]);
    until_tier(&sandbox, "saved");
    assert_eq!(world.server.vmms(), []);
    let fabric = Namespace::at(&host_path(&world.server, "network/namespace"));
    assert!(!fabric.sh("ip link").contains("tap"));
    assert_has(&sandbox.post("/sleep", json!({})).expect(200), json!({"sleep_tier": "saved"}));
    assert_eq!(sandbox.get()["sleeping_since"], since);
    assert_carried_on(&sandbox);
}

#[test]
fn a_host_that_is_short_of_memory_saves_at_once_and_refuses_to_wake() {
    let world = World::unstarted();
    world.serve(&[]);
    let sandbox = running(world.small(sleepless(json!({}))));
    mark(&sandbox);
    sandbox.sleep("paused");
    world.server.end_with(libc::SIGKILL);
    world.serve(&["--save-after-seconds", "9999", "--memory-reserve", "100T"]);
    until_tier(&sandbox, "saved");
    let refusal = sandbox.post("/run", json!({"command": "true"})).expect_error(503, "no_capacity");
    assert_eq!(
        (&refusal["retryable"], &sandbox.get()["sleep_tier"]),
        (&json!(true), &json!("saved"))
    );
    world.server.end_with(libc::SIGKILL);
    world.serve(&[]);
    assert_carried_on(&sandbox);
}

#[test]
fn shutting_the_host_down_leaves_sleepers_asleep_and_the_rest_to_carry_on() {
    let world = World::unstarted();
    world.serve(&[]);
    let sandboxes = [(); 3].map(|()| running(world.small(sleepless(json!({})))));
    sandboxes.iter().for_each(mark);
    sandboxes.iter().zip(TIERS).for_each(|(sandbox, tier)| sandbox.sleep(tier));
    User::of(&world.server).ok("glac host shutdown");
    world.serve(&[]);
    let tiers = sandboxes.each_ref().map(|sandbox| sandbox.get()["sleep_tier"].take());
    assert_eq!(tiers, [json!("saved"), json!("saved"), json!(null)]);
    sandboxes.iter().for_each(assert_carried_on);
}

#[test]
fn on_its_disk_it_has_lost_its_commands_and_kept_its_files_and_a_connection_boots_it() {
    let service = json!({"start_command": "exec nc -ll -p 7 -e cat", "public_ports": [7]});
    let sandbox = small(service);
    sandbox.sh("echo unflushed >/kept");
    let cat = sandbox.exec(json!({"command": ["cat"], "open_stdin": true}));
    thread::scope(|scope| {
        let waiting = scope.spawn(|| cat.wait());
        until_awake_because(&sandbox, "is waiting on it");
        sandbox.sleep("saved");
        sandbox.sleep("disk");
        waiting.join().unwrap().expect_error(409, "command_lost");
    });
    assert_answers(&connect(&sandbox, 7), b"booted", b"booted");
    assert_eq!(sandbox.sh("cat /kept"), "unflushed");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn memory_that_has_changed_much_comes_back_whole_and_can_be_forked() {
    let sandbox = small(json!({"runtime": {"shm_size_bytes": 256 << 20}}));
    let sum = "cd /dev/shm; cat a b | md5sum";
    sandbox.sh("cd /dev/shm; head -c 99991 /dev/urandom >b; cat $(yes b | head -n 800) >a");
    for _ in 0..2 {
        let before = sandbox.sh(&format!("echo more >>/dev/shm/b; {sum}"));
        sandbox.sleep("saved");
        let saved = host_path(sandbox.server, &format!("instances/{}/saved/changes", sandbox.id));
        assert!(saved.metadata().map_or(0, |changes| changes.len()) < 64 << 20);
        assert_eq!(sandbox.sh(sum), before);
    }
    let forks = sandbox.post("/fork", json!({})).expect(201);
    let fork = Sandbox { id: forks["sandboxes"][0]["id"].as_str().unwrap().into(), ..sandbox };
    assert_eq!(fork.sh(sum), sandbox.sh(sum));
}

#[test]
fn a_service_is_told_of_its_deletion_in_any_tier_and_nothing_is_left() {
    for tier in TIERS {
        let service =
            "trap 'echo bye | nc 203.0.113.1 9009; exit' TERM; while :; do sleep 999 & wait; done";
        let sandbox = small(json!({"start_command": service}));
        let outside = &World::shared().outside.namespace;
        let listener = outside.run(|| std::net::TcpListener::bind(":::9009").unwrap());
        listener.set_nonblocking(true).unwrap();
        let traces = Traces::of(&sandbox);
        sandbox.sleep(tier);
        thread::scope(|scope| {
            scope.spawn(|| eventually("the service says goodbye", || listener.accept().is_ok()));
            sandbox.request(Method::DELETE, "").reply().expect(204);
        });
        traces.assert_go();
    }
}
