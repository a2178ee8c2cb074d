//! What comes back when a host is lost.

use std::thread;

use glac_testkit::{
    Bucket, Cluster, Cube, Exec, Method, Node, Sandbox, SendRequest, assert_has, eventually, json,
};
use jiff::Timestamp;

use crate::shared::turn;
use crate::support::*;

const TIERS: [&str; 3] = ["paused", "saved", "disk"];

#[test]
fn each_sandbox_of_a_lost_host_comes_back_as_far_as_it_was_copied() {
    let _turn = turn();
    let cluster = Cluster::started(short_lease());
    let (control, bucket) = (&cluster.control, cluster.bucket("na"));
    let (lost, heir) = (&cluster.host("h1", "na"), &cluster.unstarted_host("h2", "na"));
    import_image(control);

    let cube = Cube::ready(control, json!({"scale": {"sleep_after_seconds": 3600}}));
    let instance = cube.ask("/").greeting().instance;
    let sleepers = TIERS.map(|_| small(control, json!({})));
    let runner = small(control, json!({"drives": drive(control, "kept", "sync")}));
    let checkpointed = serving(control, json!({"checkpoint": often()}));
    let rooted = small(control, json!({"volumes": volume("rooted")}));
    let service = drawn(control, &checkpointed);
    let [doomed, waiter] = [&runner, &checkpointed]
        .map(|it| it.exec(json!({"command": "echo before; cat", "open_stdin": true})));
    rooted.sh("echo local >/data/file; sync");
    let promised = copy_all(bucket, lost, &sleepers, &runner, &checkpointed);
    cluster.join(heir);

    runner.sh("echo acknowledged >/data/file; sync /data/file");
    lost.kill();
    control.until_host(lost, "lost");

    let hosts = [lost, heir];
    a_running_one_boots_unasked_and_says_what_it_lost(&runner, &doomed, hosts);
    a_checkpointed_one_has_its_processes(&waiter, service, promised, hosts);
    sleepers_come_back_as_they_slept(&sleepers, hosts);
    an_instance_without_a_key_is_replaced(&cube, &instance, heir);
    one_with_a_volume_waits_until_its_host_is_readmitted(&rooted, lost);
    for sandbox in sleepers.iter().chain([&runner, &checkpointed]) {
        assert_eq!(sandbox.through(lost).get()["host"], heir.name);
        assert_eq!(lost.vmm_of(&sandbox.id), None);
    }
}

/// Marks them, puts the sleepers to sleep, and gives the instant of the newest checkpoint.
fn copy_all(
    bucket: &Bucket,
    host: &Node,
    sleepers: &[Sandbox; 3],
    runner: &Sandbox,
    checkpointed: &Sandbox,
) -> Timestamp {
    sleepers.iter().chain([runner, checkpointed]).for_each(|sandbox| drop(sandbox.sh(MARK)));
    thread::scope(|scope| {
        for (sleeper, tier) in sleepers.iter().zip(TIERS) {
            scope.spawn(move || sleep_in_store(bucket, host, sleeper, tier));
        }
        until_copied(bucket, host, runner);
        until_checkpointed(checkpointed)
    })
}

fn a_running_one_boots_unasked_and_says_what_it_lost(
    sandbox: &Sandbox,
    command: &Exec,
    hosts: [&Node; 2],
) {
    until_moved(sandbox, hosts, json!({"reason": "host_lost", "with_processes": false}));
    eventually("it runs with no call", || look_at(sandbox)["status"] == "running");
    assert_eq!([sandbox.sh(MARKS), sandbox.sh("cat /data/file")], ["disk", "acknowledged"]);
    command.wait().expect_error(409, "command_lost");
}

fn a_checkpointed_one_has_its_processes(
    command: &Exec,
    service: u32,
    promised: Timestamp,
    hosts: [&Node; 2],
) {
    let sandbox = command.sandbox;
    let moved = until_moved(sandbox, hosts, json!({"reason": "host_lost", "with_processes": true}));
    assert!(time(&moved["state_at"]) >= promised, "{moved} is from before {promised}");
    eventually("it runs with no call", || look_at(sandbox)["status"] == "running");
    assert_eq!((sandbox.sh(MARKS), drawn(hosts[1], sandbox)), ("memory disk".into(), service));
    command.feed("after\n", true).expect(200);
    assert_eq!(command.output(), b"before\nafter\n");
}

fn sleepers_come_back_as_they_slept(sleepers: &[Sandbox; 3], hosts: [&Node; 2]) {
    for (sleeper, tier) in sleepers.iter().zip(["saved", "saved", "disk"]) {
        let has_memory = tier != "disk";
        until_moved(sleeper, hosts, json!({"reason": "host_lost", "with_processes": has_memory}));
        assert_has(&sleeper.settled(), json!({"status": "sleeping", "sleep_tier": tier}));
        if has_memory {
            assert_eq!(sleeper.sh(MARKS), "memory disk");
        }
    }
}

fn an_instance_without_a_key_is_replaced(cube: &Cube, old: &str, heir: &Node) {
    let new = once_available(|| cube.request(Method::GET, "/")).greeting();
    assert!(new.instance != old && new.count == 1, "{new:?}");
    assert_eq!(cube.instance(&new.instance).get()["host"], heir.name);
    assert_never_moved(&cube.instance(old));
    eventually("the old one has gone", || cube.instances().iter().all(|it| it["id"] != old));
}

fn one_with_a_volume_waits_until_its_host_is_readmitted(sandbox: &Sandbox, host: &Node) {
    let control = sandbox.server;
    host.start();
    thread::scope(|scope| {
        scope.spawn(|| assert_unavailable(&host.get("/v1/hosts"), "fenced"));
        scope
            .spawn(|| assert_unavailable(&link(control, sandbox, "/").reply(), "node_unavailable"));
        assert_unavailable(&sandbox.post("/run", json!({"command": "true"})), "node_unavailable");
    });
    assert_has(&control.host(host), json!({"status": "lost", "sandboxes": 1}));
    assert_eq!(host.vmms(), []);
    control.delete(&format!("/v1/hosts/{}", host.name)).expect_error(409, "in_use");

    control.readmit(host);
    assert_eq!(sandbox.sh("cat /data/file"), "local");
    assert_never_moved(sandbox);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_host_in_the_same_region_takes_over_and_failing_that_one_in_the_next() {
    let _turn = turn();
    let cluster = Cluster::started(short_lease());
    let (control, first, abroad) =
        (&cluster.control, cluster.host("h1", "na"), cluster.host("e1", "eu"));
    let second = cluster.unstarted_host("h2", "na");
    import_image(control);
    let sandbox = serving(control, json!({"checkpoint": often()}));
    let service = drawn(control, &sandbox);
    cluster.join(&second);

    for (from, to) in [(&first, &second), (&second, &abroad)] {
        until_checkpointed(&sandbox);
        from.kill();
        until_moved(&sandbox, [from, to], json!({"reason": "host_lost", "with_processes": true}));
        assert_eq!(drawn(control, &sandbox), service);
        control.delete(&format!("/v1/hosts/{}", from.name)).expect(204);
    }
    until_checkpointed(&sandbox);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_host_that_copies_nothing_has_no_checkpoints_and_keeps_its_sandboxes_until_it_returns() {
    let _turn = turn();
    let cluster = Cluster::started(short_lease());
    let (control, mut bare) = (&cluster.control, cluster.machine("bare"));
    cluster.enrol(&mut bare, "na");
    cluster.join(&bare);
    let other = cluster.unstarted_host("h2", "na");
    import_image(control);
    let checkpointed = || control.post("/v1/sandboxes", of_small(json!({"checkpoint": {}})));
    checkpointed().expect_error(409, "checkpoints_unavailable");
    let sandbox = small(control, json!({}));
    sandbox.sh(MARK);
    sandbox.sleep("saved");
    cluster.join(&other);
    let turned_on = sandbox.request(Method::PATCH, "").json(&json!({"checkpoint": {}}));
    turned_on.reply().expect_error(409, "checkpoints_unavailable");

    bare.kill();
    control.until_host(&bare, "lost");
    assert_unavailable(&sandbox.request(Method::GET, "").reply(), "node_unavailable");
    bare.start();
    control.readmit(&bare);
    assert_eq!(sandbox.sh(MARKS), "memory disk");
    assert_never_moved(&sandbox);

    other.kill();
    control.until_host(&other, "lost");
    assert_unavailable(&checkpointed(), "no_capacity");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn memory_goes_to_a_host_that_can_load_it_and_failing_that_gives_way_to_a_boot() {
    let _turn = turn();
    let cluster = Cluster::started(short_lease());
    let (control, first) = (&cluster.control, cluster.host("h1", "na"));
    let [unlike, alike] = ["h2", "h3"].map(|name| cluster.unstarted_host(name, "na"));
    unlike.sh("sed 's/^model name.*/model name : Another CPU/' /proc/cpuinfo >/run/glac/cpuinfo
        mount --bind /run/glac/cpuinfo /proc/cpuinfo");
    import_image(control);
    let sandbox = small(control, json!({}));
    sandbox.sh(MARK);
    cluster.join(&unlike);
    cluster.join(&alike);

    for (from, to, marks) in [(&first, &alike, "memory disk"), (&alike, &unlike, "disk")] {
        sleep_in_store(cluster.bucket("na"), from, &sandbox, "saved");
        from.kill();
        until_moved(&sandbox, [from, to], json!({"with_processes": marks != "disk"}));
        assert_eq!(sandbox.sh(MARKS), marks);
    }
    assert!(text(&sandbox.get()["memory_lost"]).contains("Another CPU"), "{}", sandbox.get());
}
