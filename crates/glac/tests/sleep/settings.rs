//! The fields of sleep, deletion by rule, and the command line for both.

use std::fs;

use glac_testkit::leaks::host_path;
use glac_testkit::user::User;
use glac_testkit::{Method, SendRequest, Value, World, assert_has, eventually, json};

use crate::support::*;

#[test]
fn the_fields_have_defaults_and_bounds_and_go_to_forks() {
    let server = &World::shared().server;
    let sandbox = server.sandbox(json!({}));
    let defaults = json!({
        "sleep_after_seconds": 30, "sleep_notice_ms": null, "sleep_hold_max_ms": 30_000,
        "wake_for_timers": "owed", "awake_ports": [], "connection_idle_seconds": null,
        "delete_after_idle_ms": null, "awake_connections": 0,
    });
    assert_has(&sandbox.get(), defaults.clone());
    for (field, value) in [
        ("sleep_after_seconds", json!(0)),
        ("sleep_after_seconds", json!(1.5)),
        ("sleep_notice_ms", json!(0)),
        ("sleep_notice_ms", json!(60_001)),
        ("sleep_hold_max_ms", json!(900_001)),
        ("wake_for_timers", json!("some")),
        ("awake_ports", json!(Vec::from_iter(1..=17))),
        ("awake_ports", json!([0])),
        ("connection_idle_seconds", json!(86_401)),
        ("delete_after_idle_ms", json!(0)),
        ("delete_after_idle_ms", json!(u64::MAX)),
    ] {
        let body = json!({field: value});
        for reply in [server.post("/v1/sandboxes", body.clone()), sandbox.patch(body)] {
            assert_eq!(reply.expect_error(400, "invalid_field")["field"], field);
        }
    }
    for (field, value) in [("awake_ports", json!([80])), ("connection_idle_seconds", json!(5))] {
        let reply = server.post("/v1/run", json!({"command": "true", field: value}));
        assert_eq!(reply.expect_error(400, "invalid_field")["field"], field);
    }
    let deeper = sandbox.post("/sleep", json!({"tier": "deeper"}));
    assert_eq!(deeper.expect_error(400, "invalid_field")["field"], "tier");
    assert_has(&sandbox.get(), defaults);

    let changed = json!({
        "sleep_after_seconds": null, "sleep_notice_ms": 5, "sleep_hold_max_ms": 0,
        "wake_for_timers": "all", "awake_ports": [80], "connection_idle_seconds": 9,
        "delete_after_idle_ms": 60_000,
    });
    assert_has(&sandbox.patch(changed.clone()).expect(200), changed.clone());
    assert_has(&sandbox.post("/fork", json!({})).expect(201)["sandboxes"][0], changed);
}

#[test]
fn it_is_deleted_once_it_has_slept_too_long_and_a_new_server_counts_on() {
    let world = World::unstarted();
    world.serve(&[]);
    let is_gone =
        |sandbox: &glac_testkit::Sandbox| sandbox.request(Method::GET, "").reply().status == 404;
    let [awake, brief, kept, old, stopped, exempt] =
        [Some(1), Some(1), None, None, None, Some(1 << 30)]
            .map(|ms| running(world.small(sleepless(json!({"delete_after_idle_ms": ms})))));
    leave(&brief);
    eventually("it is deleted", || is_gone(&brief));

    [&kept, &old, &exempt].into_iter().for_each(|sandbox| sandbox.sleep("saved"));
    stopped.sleep("disk");
    let since = stopped.get()["sleeping_since"].take();
    world.server.end_with(libc::SIGKILL);
    for (sandbox, days) in [(&kept, 3), (&old, 5), (&exempt, 5)] {
        let path = host_path(&world.server, &format!("instances/{}/nap.json", sandbox.id));
        let mut nap: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        let seconds = &mut nap["since"]["secs_since_epoch"];
        *seconds = json!(seconds.as_u64().unwrap() - days * 24 * 3600);
        fs::write(path, nap.to_string()).unwrap();
    }
    world.serve(&[]);
    let user = User::of(&world.server);
    user.fails("glac project --delete-after-idle-days 3651", 1, "from 1 to 3650");
    assert!(!is_gone(&old));
    assert_eq!(
        user.json("glac project --delete-after-idle-days 4 --json")["delete_after_idle_days"],
        4
    );
    eventually("it is deleted", || is_gone(&old));
    assert_eq!(stopped.get()["sleeping_since"], since);
    stopped.patch(json!({"delete_after_idle_ms": 1})).expect(200);
    eventually("it is deleted", || is_gone(&stopped));
    assert_eq!([&awake, &kept, &exempt].map(is_gone), [false; 3]);
}

#[test]
fn the_command_line_puts_it_to_sleep_and_shows_that() {
    let user = User::of(&World::shared().server).with(json!({"metadata": {"test": "cli"}}));
    user.ok("glac sandboxes update $box --sleep-after-seconds never --awake-port 80,81");
    assert!(user.ok("glac sandboxes get $box").contains("it is set never to sleep"));
    user.ok("glac sandboxes sleep $box --tier saved");
    assert!(user.ok("glac sandboxes list -l test=cli").contains("sleeping (saved)"));
    assert_eq!(user.ok("glac sandboxes exec $box echo awake"), "awake");
    user.fails("glac sandboxes sleep $box --tier deep", 2, "paused");
    user.fails("glac sandboxes update $box --sleep-after-seconds 5m", 2, "or never");
}
