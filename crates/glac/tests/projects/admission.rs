//! A host that has no room.

use std::time::Duration;

use glac_testkit::{json, output_of};

use crate::support::{
    assert_carried_on, busybox, restart, run_true, serve, server, small, story, until_tier,
};

#[test]
fn no_more_memory_is_promised_than_the_capacity_and_sleepers_need_none_of_it() {
    let server = server(&["--memory-capacity", "256M"]);
    let [first, second] = [(); 2].map(|()| small(&server, json!({})));
    let host = server.get("/v1/hosts").expect(200)["hosts"][0].take();
    assert_eq!([&host["running_instances"], &host["memory_reserved_bytes"]], [2, 256 << 20]);
    for refused in
        [server.post("/v1/sandboxes", busybox(json!({}))), first.post("/fork", json!({}))]
    {
        assert_eq!(refused.expect_error(503, "no_capacity")["retryable"], true);
        assert!(refused.headers.contains_key("retry-after"));
    }

    second.sleep("paused");
    let third = small(&server, json!({}));
    run_true(&second).expect_error(503, "no_capacity");
    assert_eq!(second.get()["sleep_tier"], "paused");
    assert_eq!(server.get("/v1/accounts/default").expect(200)["running_instances"], 2);
    drop(third);
    assert_carried_on(&second);
}

#[test]
fn a_host_that_is_running_out_of_memory_saves_what_runs_and_loses_nothing() {
    let server = server(&[]);
    let sandbox = small(&server, json!({"delete_after_idle_ms": 1}));
    restart(&server, &["--memory-reserve", "100T"]);
    server.post("/v1/sandboxes", busybox(json!({}))).expect_error(503, "no_capacity");
    until_tier(&sandbox, "saved");
    assert_eq!(story(&sandbox)[2..], ["slept paused no_capacity", "saved"]);
    restart(&server, &[]);
    assert_carried_on(&sandbox);
}

#[test]
fn one_that_finds_no_room_after_a_shutdown_is_not_deleted_for_sleeping() {
    let server = server(&[]);
    let sandbox = small(&server, json!({"delete_after_idle_ms": 1}));
    output_of(&mut server.glac(&["host", "shutdown"]));
    serve(&server, &["--memory-reserve", "100T"]);
    // Several times what it would take to be deleted.
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(sandbox.get()["sleep_tier"], "saved");
}

#[test]
fn the_disks_reserve_is_kept_for_the_sandboxes_that_there_are() {
    let server = server(&[]);
    let sandbox = small(&server, json!({}));
    restart(&server, &["--disk-reserve", "1000T"]);
    for path in ["/v1/sandboxes", "/v1/templates"] {
        let refusal = server.post(path, json!({"image": "small"})).expect_error(503, "no_capacity");
        assert!(refusal["message"].as_str().unwrap().contains("disk"), "{refusal}");
    }
    sandbox.sleep("saved");
    assert_carried_on(&sandbox);
}
