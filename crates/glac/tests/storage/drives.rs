//! Drives on one host.

use glac_testkit::leaks::{Traces, host_path};
use glac_testkit::{Method, SendRequest, assert_has, eventually, json};

use crate::support::*;

#[test]
fn a_drive_is_made_once_listed_and_deleted_and_bad_requests_name_their_field() {
    let (server, name) = (shared(), name());
    let create = || server.request(Method::POST, "/v1/drives").header("Idempotency-Key", &name);
    let [drive, again] =
        [(); 2].map(|()| create().json(&json!({"name": name})).reply().expect(201));
    assert_eq!(drive["id"], again["id"]);
    let defaults = json!({"size_bytes": 10240 * MIB, "durability": "async", "behind_seconds": 0.0});
    assert_has(&drive, defaults);
    assert!(drive["stored_bytes"].as_u64().unwrap() < 16 * MIB, "{drive}");
    assert!(server.get("/v1/drives").expect(200)["drives"].to_string().contains(&name));

    let path = format!("/v1/drives/{name}");
    server.post("/v1/drives", json!({"name": name})).expect_error(409, "name_taken");
    let mount = |name: &str| json!({"name": name, "path": format!("/{name}")});
    for (reply, field) in [
        (server.post("/v1/drives", json!({"size_bytes": 1})), "size_bytes"),
        (server.post("/v1/drives", json!({"durability": "strong"})), "durability"),
        (server.patch(&path, json!({"size_bytes": 1 << 30})), "size_bytes"),
        (server.patch(&path, json!({"durability": "sync"})), "durability"),
        (server.post("/v1/templates", json!({"drives": [mount(&name)]})), "drives"),
        (
            server.post("/v1/sandboxes", of_small(json!({"drives": [mount("absent")]}))),
            "drives[0].name",
        ),
        (
            server.post(
                "/v1/sandboxes",
                of_small(json!({"drives": [mount(&name), mount(&text(&drive["id"]))]})),
            ),
            "drives",
        ),
    ] {
        assert_eq!(reply.expect(reply.status)["error"]["field"], field, "{}", reply.text());
    }
    server.delete(&path).expect(204);
    server.get(&path).expect_error(404, "not_found");
    Traces::named(server, &text(&drive["id"])).assert_go();
}

#[test]
fn a_drive_has_one_writer_and_any_number_of_readers_who_see_it_as_it_was_at_their_boot() {
    let (server, drive) = (shared(), Drive::new(shared(), "async"));
    let writer = drive.mounted();
    writer.sh("echo first >/data/file");
    assert_eq!(drive.get()["sandbox"], writer.id);
    let second = of_small(json!({"drives": [drive.at("/data")]}));
    server.post("/v1/sandboxes", second).expect_error(409, "drive_in_use");

    let mount = json!({"name": drive.id, "path": "/data", "read_only": true});
    let readers = [(); 2].map(|()| small(server, json!({"drives": [mount]})));
    writer.sh("echo second >/data/file");
    for reader in &readers {
        assert_eq!(reader.sh("cat /data/file; touch /data/x 2>&1 | grep -c Read-only"), "first\n1");
    }
    readers[0].write("/data/x", "x").expect_error(403, "permission_denied");
    // Its root can write, but only to a copy.
    readers[0].sh("mount -o remount,rw /data && echo spoiled >/data/file && sync");
    drop(writer);
    server.delete(&drive.path()).expect_error(409, "drive_in_use");
    readers[0].post("/restart", json!({})).expect(200);
    assert_eq!(readers[0].sh("cat /data/file"), "second");
    readers.into_iter().for_each(glac_testkit::leaks::delete_wholly);
    drive.delete();
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_drive_grows_under_a_sandbox_that_runs_or_is_saved_and_with_none() {
    let drive = Drive::new(shared(), "sync");
    let grow = |gib: u64| {
        let grown = shared().patch(&drive.path(), json!({"size_bytes": gib << 30})).expect(200);
        assert_eq!(grown["size_bytes"], gib << 30);
    };
    let gib = "echo $((($(stat -f -c %b /data) + 200000) >> 18))";
    let sandbox = drive.mounted();
    sandbox.sh("echo kept >/data/file; echo awake >/dev/shm/mark");
    grow(1);
    assert_eq!(sandbox.sh(gib), "1");
    sandbox.sleep("saved");
    grow(2);
    assert_eq!(sandbox.sh(&format!("{gib}; cat /dev/shm/mark")), "2\nawake");
    drop(sandbox);
    grow(3);
    assert_eq!(drive.mounted().sh(&format!("{gib}; cat /data/file")), "3\nkept");
    drive.fsck("-fn");
}

#[test]
fn a_fork_of_a_drive_has_all_that_was_written_shares_nothing_later_and_outlives_it() {
    let drive = Drive::new(shared(), "sync");
    let sandbox = drive.mounted();
    let sum = sandbox.sh(&write_noise("/data/file", 3));
    let fork = drive.fork();
    assert_has(
        &fork.get(),
        json!({"forked_from": drive.id, "durability": "sync", "sandbox": null}),
    );
    sandbox.sh("echo later >/data/file; sync");
    drop(sandbox);
    drive.delete();

    let sandbox = fork.mounted();
    assert_eq!(sandbox.sh("md5sum </data/file"), sum);
    let full = fork.get()["stored_bytes"].as_u64().unwrap();
    sandbox.sh("rm /data/file; sync");
    fork.until("its space is given back", |now| {
        now["stored_bytes"].as_u64() < Some(full - 2 * MIB)
    });
}

#[test]
fn what_was_never_synced_is_kept_through_a_restart_and_a_deletion_which_leaves_the_drive_clean() {
    let drive = Drive::new(shared(), "async");
    let sandbox = drive.mounted();
    // Or the guest would write it out by itself.
    let lazily = "sysctl -qw vm.dirty_writeback_centisecs=0";
    sandbox.sh(&format!(
        "{lazily}; cd /data; echo one >a; mv a b; chmod 640 b; touch -d '2001-02-03 00:00:00' b"
    ));
    sandbox.post("/restart", json!({})).expect(200);
    assert_eq!(
        sandbox.sh(&format!("{lazily}; stat -c '%a %Y' /data/b; echo two >>/data/b")),
        "640 981158400"
    );
    drop(sandbox);
    assert!(!drive.fsck("-fn").contains("journal recovery"));
    assert_eq!(drive.mounted().sh("cat /data/b"), "one\ntwo");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn git_works_on_a_drive() {
    let (server, drive) = (shared(), Drive::new(shared(), "async"));
    let run = |line: &str| {
        let fields = json!({"image": "glac/base", "drives": [drive.at("/work")], "cwd": "/work", "command": line});
        let result = server.post("/v1/run", fields).expect(200);
        assert_eq!(result["exit_code"], 0, "{result}");
        text(&result["stdout"])
    };
    run(
        "git init -q && echo a >a && git add a && git -c user.name=t -c user.email=t@t.test commit -qm kept",
    );
    assert_eq!(run("git fsck && git status -s && git log --format=%s"), "kept\n");
    let id = drive.id.clone();
    drive.delete();
    eventually("its layer goes", || !host_path(server, &format!("disks/layers/{id}")).exists());
}
