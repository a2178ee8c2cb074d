//! The host's disk: when it fills, and what is given back to it.

use std::{fs, thread};

use glac_testkit::cramped::{self, fill, free, free_bytes, make_room};
use glac_testkit::leaks::{Baseline, bytes_used, delete_wholly};
use glac_testkit::{Method, SendRequest, Server, TestImage, eventually, json};

use crate::support::*;

fn cramped_server() -> Server {
    let server = cramped::unstarted();
    serve(&server);
    server
}

#[test]
fn a_guest_that_fills_the_host_waits_for_room_and_loses_nothing() {
    let server = cramped_server();
    let sandbox = small(&server);
    mark(&sandbox);
    fill(&server);
    free(&server, 40 * MIB);

    let writer = sandbox.exec(json!({"command": write_data("/data", 48)}));
    let error = writer.wait().expect_error(507, "disk_full");
    assert!(error["message"].as_str().unwrap().contains("host's disk"), "{error}");
    sandbox.post("/run", json!({"command": "true"})).expect_error(507, "disk_full");
    sandbox.write("/mark", "refused").expect_error(507, "disk_full");
    sandbox.post("/restart", json!({})).expect_error(507, "disk_full");

    fill(&server);
    crash_and_serve(&server);
    writer.wait().expect_error(507, "disk_full");

    make_room(&server);
    eventually("the writer ends", || writer.get()["status"] != "running");
    assert_eq!(writer.get()["exit_code"], 0);
    assert_eq!(checksum_on_disk(&sandbox, "/data"), checksum_of_data(&sandbox, 48));
    assert_carried_on(&sandbox);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_restart_that_meets_a_full_host_waits_for_room_and_loses_nothing() {
    let server = cramped_server();
    let sandbox = small(&server);
    let last_words = format!("{}; exit", write_data("/data", 48).replace("/dev/seed", "/seed"));
    let line = format!("trap '{last_words}' TERM; touch /dev/armed; while :; do sleep 1; done");
    sandbox.exec(json!({"command": line}));
    let patient = json!({"stop": {"grace_ms": 600_000}});
    sandbox.request(Method::PATCH, "").json(&patient).reply().expect(200);
    sandbox.until("test -e /dev/armed");
    fill(&server);
    free(&server, 40 * MIB);

    thread::scope(|scope| {
        let restart = scope.spawn(|| sandbox.post("/restart", json!({})));
        eventually("the guest has taken the room", || free_bytes(&server) < 34 * MIB);
        make_room(&server);
        restart.join().unwrap().expect(200);
    });
    let expected = sandbox.sh("cat $(yes /seed | head -n 48) | md5sum");
    assert_eq!(checksum_on_disk(&sandbox, "/data"), expected);
    assert_eq!(sandbox.sh("stat -c %s /data"), (48 * MIB).to_string());
}

#[test]
fn output_that_the_host_has_no_room_for_is_reported_and_arrives_later() {
    let server = cramped_server();
    let sandbox = small(&server);
    let talker = sandbox.exec(json!({"command": "cat >/dev/null; echo late", "open_stdin": true}));
    fill(&server);
    talker.feed("", true).expect(200);
    let error = talker.wait().expect_error(507, "disk_full");
    assert!(error["message"].as_str().unwrap().contains(&talker.id), "{error}");

    make_room(&server);
    assert_eq!(talker.output(), b"late\n");
}

#[test]
fn a_full_host_refuses_new_things_and_deleting_makes_room() {
    let server = cramped_server();
    let (hoarder, bystander) = (small(&server), small(&server));
    mark(&bystander);
    hoarder.sh(&write_data("/hoard", 80));
    let archive = fs::read(TestImage::empty().archive("oci-archive")).unwrap();
    fill(&server);

    server.post("/v1/sandboxes", json!({"image": "small"})).expect_error(503, "no_capacity");
    import(&server, "other", archive.clone()).expect_error(507, "disk_full");
    assert_eq!(list(&server, "sandboxes").len(), 2);

    delete_wholly(hoarder);
    assert_eq!(small(&server).sh("echo ok"), "ok");
    import(&server, "other", archive).expect(201);
    eventually("it has room", || bystander.post("/run", json!({"command": "sync"})).status == 200);
    assert_carried_on(&bystander);
}

#[test]
fn a_shutdown_with_no_room_to_save_leaves_guests_running_and_can_be_repeated() {
    let server = cramped_server();
    let sandbox = small(&server);
    mark(&sandbox);
    let vmm = sandbox.vmm();
    fill(&server);

    let refused = server.glac(&["host", "shutdown"]).output().unwrap();
    let said = String::from_utf8_lossy(&refused.stderr);
    assert!(!refused.status.success() && said.contains(&sandbox.id), "{said}");
    assert_eq!(sandbox.vmm(), vmm);

    make_room(&server);
    assert!(shut_down(&server).contains("1 saved sandbox"));
    serve(&server);
    assert_carried_on(&sandbox);
}

#[test]
fn what_a_guest_deletes_is_given_back_to_the_host() {
    let server = server();
    let sandbox = small(&server);
    let before = bytes_used(&server);

    sandbox.sh(&write_data("/big", 256));
    assert!(bytes_used(&server) >= before + 256 * MIB);

    sandbox.sh("rm /big; sync");
    eventually("the space is free", || bytes_used(&server) < before + 16 * MIB);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn deleting_an_image_spares_its_sandboxes_and_the_last_of_them_takes_its_data_along() {
    let server = empty_server();
    let baseline = Baseline::of(&server);
    import_small(&server);
    let sandbox = small(&server);
    mark(&sandbox);
    let checksum = checksum_on_disk(&sandbox, "/bin/busybox");

    server.delete("/v1/images/small").expect(204);
    shut_down(&server);
    serve(&server);
    assert_carried_on(&sandbox);
    assert_eq!(checksum_on_disk(&sandbox, "/bin/busybox"), checksum);

    delete_wholly(sandbox);
    baseline.assert_returns();
}
