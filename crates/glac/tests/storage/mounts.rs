//! How mounts go with pools, services, sleep, snapshots and forks.

use glac_testkit::leaks::{Traces, delete_wholly, host_path};
use glac_testkit::{Sandbox, Value, assert_has, eventually, json};

use crate::support::*;

const BOOT: &str = "cat /proc/sys/kernel/random/boot_id";

#[test]
fn a_pool_member_takes_eight_mounts_with_no_boot_and_keeps_them_through_sleep() {
    let (server, drive) = (shared(), Drive::new(shared(), "async"));
    drive.mounted().sh("echo there >/data/file");
    // The inner ones come first, and must not be hidden by the outer.
    let volume = |n: u64| json!({"name": name(), "path": format!("/data/{n}"), "size_bytes": (16 + n) * MIB});
    let mut sandbox = None;
    eventually("a sandbox comes from the pool", || {
        drop(sandbox.take());
        let spares = Vec::from_iter(host_path(server, "spares").read_dir().unwrap().flatten());
        let fields =
            json!({"drives": [drive.at("/data")], "volumes": Vec::from_iter((1..8).map(volume))});
        let made = sandbox.insert(small(server, fields));
        spares.iter().any(|spare| spare.file_name() == *made.id)
    });
    let sandbox = sandbox.unwrap();
    sandbox.sh("cd /data; for n in 1 2 3 4 5 6 7; do echo $n >$n/file; done");
    sandbox.sleep("saved");
    let look = "sync; echo 3 >/proc/sys/vm/drop_caches; cd /data; cat file */file; stat -c %d . */file | uniq | wc -l";
    assert_eq!(sandbox.sh(look).replace('\n', " "), "there 1 2 3 4 5 6 7 8");
    sandbox.sh("! dmesg | grep -i 'ext4.*error'");
}

#[test]
fn a_service_finds_its_drive_mounted_also_when_it_is_a_named_templates() {
    let (server, drive, template) = (shared(), Drive::new(shared(), "async"), name());
    let service = json!({"start_command": "mkdir -p /data; echo ran >>/data/log; exec httpd -f", "ready": {"port": 80}});
    let with = |mut fields: Value, more: Value| {
        fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        fields
    };
    let drives = json!({"drives": [drive.at("/data")]});
    assert_eq!(small(server, with(service.clone(), drives.clone())).sh("cat /data/log"), "ran");

    server.post("/v1/templates", of_small(with(service, json!({"name": template})))).expect(201);
    let sandbox = running(server.sandbox(with(drives, json!({"template": template}))));
    assert_eq!(sandbox.sh("cat /data/log"), "ran\nran");
}

#[test]
fn a_mount_that_cannot_be_made_fails_the_start_by_name_and_frees_the_drive() {
    let drive = Drive::new(shared(), "async");
    let sandbox = shared().sandbox(of_small(json!({"drives": [drive.at("/bin/busybox")]})));
    let failed = sandbox.settled();
    assert_eq!(failed["failure_code"], "start_failed");
    assert!(text(&failed["failure"]).contains("cannot mount on \"/bin/busybox\""), "{failed}");
    drop(sandbox);
    drive.delete();
}

#[test]
fn forks_and_snapshots_have_copies_of_drives_and_volumes_that_go_with_them() {
    let (server, drive, other) =
        (shared(), Drive::new(shared(), "sync"), Drive::new(shared(), "async"));
    let volumes = json!([{"name": name(), "path": "/volume", "size_bytes": 16 * MIB}]);
    let source = small(server, json!({"drives": [drive.at("/data")], "volumes": volumes}));
    let write = |sandbox: &Sandbox, word: &str| {
        sandbox.sh(&format!("echo {word} | tee -a /data/f /volume/f"))
    };
    let read = |sandbox: &Sandbox| {
        sandbox
            .sh("sync; echo 3 >/proc/sys/vm/drop_caches; cmp /data/f /volume/f && xargs </data/f")
    };
    write(&source, "both");
    let boot = source.sh(BOOT);
    let id = text(&source.post("/fork", json!({})).expect(201)["sandboxes"][0]["id"]);
    let fork = Sandbox { server, id };
    write(&source, "source");
    write(&fork, "fork");
    assert_eq!([read(&source), read(&fork)], ["both source", "both fork"]);
    assert_eq!(fork.sh(BOOT), boot);
    assert_has(&fork.get()["drives"][0], json!({"id": null, "path": "/data"}));
    assert_eq!(drive.get()["sandbox"], source.id);

    let snapshot = text(&fork.post("/snapshots", json!({})).expect(201)["id"]);
    delete_wholly(fork);
    drop(source);
    drive.delete();
    let at = |path| json!({"snapshot": snapshot, "drives": [other.at(path)]});
    server.post("/v1/sandboxes", at("/data")).expect_error(400, "invalid_field");
    let heir = running(server.sandbox(at("/other")));
    server.delete(&format!("/v1/snapshots/{snapshot}")).expect(204);
    write(&heir, "heir");
    heir.post("/restart", json!({})).expect(200);
    assert_eq!(read(&heir), "both fork heir");
    heir.sh("grep -q ' /other ext4' /proc/mounts");
    delete_wholly(heir);
    Traces::named(server, &snapshot).assert_go();
}
