//! Spending caps.

use std::time::Duration;

use glac_testkit::{Method, SendRequest, json};

use crate::support::{
    assert_carried_on, busybox, restart, run_true, server, small, story, until_tier,
};

#[test]
fn at_its_cap_a_project_sleeps_and_stays_so_and_loses_nothing_until_the_cap_is_raised() {
    let server = server(&[]);
    let running = small(&server, json!({"delete_after_idle_ms": 1, "public_ports": [80]}));
    let paused = small(&server, json!({}));
    paused.sleep("paused");
    // A dollar a second, for each of them.
    server.patch("/v1/prices", json!({"memory_gib_hour_usd": 8 * 3600})).expect(200);
    let cap = server.get("/v1/project").expect(200)["spent_usd"].as_f64().unwrap() + 4.0;
    assert_eq!(
        server.patch("/v1/project", json!({"spend_cap_usd": cap})).expect(200)["spend_cap_usd"],
        cap
    );

    until_tier(&running, "saved");
    until_tier(&paused, "saved");
    paused.patch(json!({"delete_after_idle_ms": 1})).expect(200);
    assert_eq!(story(&running)[2..], ["slept paused spend_cap", "saved"]);
    for _ in 0..2 {
        let spent = server.get("/v1/project").expect(200)["spent_usd"].as_f64().unwrap();
        let cost = server.get("/v1/usage").expect(200)["usage"][0]["cost_usd"].as_f64().unwrap();
        assert!(spent >= cap && (spent - cost).abs() < 0.001, "{spent} {cost}");
        let visit = server.anonymous(Method::GET, "/");
        for refused in [
            run_true(&running),
            running.post("/fork", json!({})),
            visit.header("Host", format!("80-{}.localhost", running.id)).reply(),
            server.post("/v1/sandboxes", busybox(json!({}))),
            server.post("/v1/templates", json!({"image": "small"})),
        ] {
            refused.expect_error(403, "spend_cap_reached");
        }
        restart(&server, &[]);
    }

    server.patch("/v1/project", json!({"spend_cap_usd": null})).expect(200);
    // Several times what it would take for them to be deleted.
    std::thread::sleep(Duration::from_secs(3));
    assert_carried_on(&running);
    assert_carried_on(&paused);
}

#[test]
fn a_cap_that_has_been_passed_already_holds_at_once_and_deleting_still_works() {
    let server = server(&[]);
    let sandbox = small(&server, json!({}));
    server.patch("/v1/project", json!({"spend_cap_usd": 0})).expect(200);
    run_true(&sandbox).expect_error(403, "spend_cap_reached");
    until_tier(&sandbox, "saved");
    sandbox.request(Method::DELETE, "").reply().expect(204);
}
