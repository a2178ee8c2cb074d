//! What is made on one host, as it is used on another.

use glac_testkit::{Cube, assert_has, json};

use crate::shared::shared;
use crate::support::*;

/// When its kernel booted. A copy of a template has the template's time, but a boot id of its own.
const BOOT: &str = "stat -c %z /dev/zero";

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_template_is_fetched_and_not_built_again() {
    let shared = shared();
    let boots = shared.na.each_ref().map(|host| {
        let sandbox = shared.only_on(host, || small(shared.control(), json!({})));
        assert_eq!(sandbox.get()["host"], host.name);
        sandbox.sh(BOOT)
    });
    assert_eq!(boots[0], boots[1]);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_snapshot_has_its_processes_on_any_host_of_any_region() {
    let shared = shared();
    let (control, [first, second]) = (shared.control(), &shared.na);
    let source = shared.only_on(first, || serving(control, json!({})));
    source.sh(MARK);
    let (service, snapshot) = (drawn(control, &source), source.post("/snapshots", json!({})));
    let snapshot = snapshot.expect(201)["id"].take();
    drop(source);

    let copy = |region: &str| {
        running(
            control.sandbox(json!({"snapshot": snapshot, "region": region, "public_ports": [80]})),
        )
    };
    let copies = [(shared.only_on(second, || copy("na")), "n2", "na"), (copy("eu"), "e1", "eu")];
    for (copy, host, region) in &copies {
        assert_has(&copy.get(), json!({"host": host, "region": region}));
        assert_eq!((copy.sh(MARKS), drawn(control, copy)), ("memory disk".into(), service));
    }
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_named_template_has_its_service_running_in_every_region() {
    let shared = shared();
    let control = shared.control();
    let fields = json!({"name": "site", "image": "service", "start": true, "ready": {"port": 80}});
    control.post("/v1/templates", fields).expect(201);
    assert_eq!(control.get("/v1/templates/site?wait=true").expect(200)["status"], "ready");
    // Each region boots it once for itself.
    for region in ["na", "eu"] {
        let fields = json!({"template": "site", "region": region, "public_ports": [80]});
        let [first, second] =
            [(); 2].map(|()| drawn(control, &running(control.sandbox(fields.clone()))));
        assert_eq!(first, second);
    }
}

#[test]
fn a_drive_has_one_writer_in_the_whole_cluster_and_follows_it_to_another_host() {
    let shared = shared();
    let (control, [first, second]) = (shared.control(), &shared.na);
    let with_it = json!({"drives": drive(control, "travelling", "async")});
    assert_eq!(control.get("/v1/drives/travelling").expect(200)["region"], "na");
    for (host, words) in [(first, "n1"), (second, "n1 n2"), (first, "n1 n2 n1")] {
        let writer = shared.only_on(host, || small(control, with_it.clone()));
        assert_eq!(writer.sh(&format!("echo {} >>/data/log; xargs </data/log", host.name)), words);
        assert_eq!(writer.get()["host"], host.name);
        control.post("/v1/sandboxes", of_small(with_it.clone())).expect_error(409, "drive_in_use");
    }
}

#[test]
fn a_drive_is_copied_to_its_own_regions_store() {
    let shared = shared();
    let fields =
        json!({"name": "far", "size_bytes": 32 << 20, "durability": "sync", "region": "eu"});
    let made = shared.control().post("/v1/drives", fields).expect(201);
    assert_eq!(made["region"], "eu");
    let fields = json!({"region": "eu", "drives": [{"name": "far", "path": "/data"}]});
    small(shared.control(), fields).sh("echo kept >/data/file; sync");
    let has_it = |region| {
        shared.cluster.bucket(region).list().keys().any(|name| name.contains(&text(&made["id"])))
    };
    assert_eq!(["na", "eu"].map(has_it), [false, true]);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_cube_answers_in_the_region_where_a_request_arrives() {
    let shared = shared();
    let cube = Cube::ready(shared.control(), json!({"regions": ["na", "eu"]}));
    for (entry, region) in shared.entries().into_iter().zip(["na", "na", "na", "eu"]) {
        let instance = cube.instance(&cube.through(entry).ask("/").greeting().instance);
        assert_eq!(instance.get()["region"], region, "at {}", entry.name);
    }
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_key_has_one_instance_in_all_regions_and_a_cube_is_reached_from_where_it_does_not_run() {
    let shared = shared();
    let fields = json!({"regions": ["na", "eu"], "keys": {"path_segment": 1}});
    let keyed = Cube::ready(shared.control(), fields);
    let mut greetings = std::thread::scope(|scope| {
        let ask = |entry| keyed.through(entry).ask("/room").greeting();
        let asking = shared.entries().map(|entry| scope.spawn(move || ask(entry)));
        asking.map(|it| it.join().unwrap())
    });
    greetings.sort_by_key(|greeting| greeting.count);
    assert_eq!(greetings.map(|greeting| greeting.count), [1, 2, 3, 4]);
    assert_eq!(keyed.instances().len(), 1);

    let far = Cube::ready(shared.control(), json!({"regions": ["eu"]}));
    let greeting = far.through(&shared.na[0]).ask("/").greeting();
    assert_eq!(far.instance(&greeting.instance).get()["host"], "e1");
}
