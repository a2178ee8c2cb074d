//! Versions, under load.

use std::thread;

use glac_testkit::leaks::Traces;
use glac_testkit::{Cube, Method, SendRequest, assert_has, eventually, json};

use crate::support::*;

#[test]
fn a_deploy_a_failed_deploy_and_a_rollback_lose_no_request() {
    let cube = Cube::ready(shared(), json!({}));
    let rollback = |body| cube.server.post(&cube.path("/rollback"), body);
    rollback(json!({})).expect_error(400, "invalid_field");
    let first = cube.ask("/").greeting();

    let answers = Load::on(&cube, 4, |load| {
        thread::scope(|scope| {
            let in_flight = scope.spawn(|| cube.ask("/wait").greeting());
            cube.until_logged("waiting", 1);
            let second = cube.deploy(json!({"env": {"VERSION": "2"}}));
            assert_has(
                &second,
                json!({"number": 2, "status": "ready", "serving": true, "port": 80}),
            );
            assert_eq!(cube.ask("/").greeting().version, "2");
            cube.instance(&first.instance).sh("touch /go");
            assert_eq!(in_flight.join().unwrap().version, "1");
        });
        cube.until_instances(1, 0);

        let failed = cube.deploy(json!({"command": "echo no such table >&2; exit 1"}));
        assert_has(
            &failed,
            json!({"status": "failed", "serving": false, "failure_code": "start_failed"}),
        );
        assert!(text(&failed["failure"]).contains("no such table"), "{failed}");
        assert_has(
            &cube.get(""),
            json!({"status": "ready", "version": 2, "latest": 3, "command": null}),
        );
        load.until("2 sbx-");

        rollback(json!({"version": 3})).expect_error(400, "invalid_field");
        rollback(json!({"version": 9})).expect_error(404, "not_found");
        assert_has(
            &rollback(json!({})).expect(200),
            json!({"version": 1, "env": {"VERSION": "1"}}),
        );
        assert_eq!(cube.ask("/").greeting().version, "1");
        load.until("1 sbx-");
    });
    assert!(answers.iter().all(|answer| answer.greeting().count > 0));
    cube.until_instances(1, 0);

    let versions = cube.get("/versions")["versions"].take();
    let serving = versions.as_array().unwrap().iter().map(|version| version["serving"] == true);
    assert_eq!(Vec::from_iter(serving), [true, false, false]);
    assert!(text(&versions[0]["image_digest"]).starts_with("sha256:"));

    let last = cube.instance(&cube.ask("/").greeting().instance);
    let template = format!("/v1/templates/{}", text(&last.get()["template"]));
    cube.server.delete(&template).expect_error(409, "in_use");
    assert!(!cube.server.get("/v1/templates").text().contains(&template[14..]));
    let traces = Traces::of(&last);
    cube.server.delete(&cube.path("")).expect(204);
    traces.assert_go();
    cube.server.get(&template).expect_error(404, "not_found");
    cube.ask("/").expect_error(404, "not_found");
}

#[test]
fn an_instance_that_is_killed_or_crashes_loses_only_the_requests_that_it_had() {
    let scale = json!({"min": 2, "max": 2, "concurrency": 2});
    let command = "service; status=$?; test -e /linger && sleep 999; exit $status";
    let cube = Cube::ready(shared(), json!({"scale": scale, "command": command}));
    cube.until_instances(2, 0);
    let ids = || Vec::from_iter(cube.instances().iter().map(|it| text(&it["id"])));
    let until_replaced = |load: &Load, before: &[String]| {
        let mut new = None;
        eventually("it is replaced", || {
            new = ids().into_iter().find(|id| !before.contains(id));
            new.is_some()
        });
        load.until(&new.unwrap());
    };

    let answers = Load::on(&cube, 6, |load| {
        let before = ids();
        before.iter().for_each(|id| load.until(id));
        cube.instance(&before[0]).vmm().kill();
        until_replaced(load, &before);
    });
    let lost = answers.iter().filter(|answer| answer.status != 200);
    assert!(Vec::from_iter(lost.map(|answer| answer.expect_error(502, "port_closed"))).len() <= 2);

    cube.until_instances(2, 0);
    let answers = Load::on(&cube, 6, |load| {
        let before = ids();
        cube.request(Method::POST, "/exit").reply().expect_error(502, "port_closed");
        until_replaced(load, &before);
    });
    assert!(answers.iter().filter(|answer| answer.status != 200).count() <= 1);
    cube.until_logged("its service exited with 3", 1);
    cube.until_instances(2, 0);

    let deaf = cube.instance(&cube.ask("/").greeting().instance);
    deaf.sh("touch /linger; killall service; while pidof service; do :; done");
    assert_ne!(cube.request(Method::POST, "/").reply().greeting().instance, deaf.id);
}

#[test]
fn a_service_that_never_listens_fails_its_deploy_and_those_who_wait_are_told_so() {
    let fields = json!({"command": "echo a secret; sleep 999", "ready": {"timeout_ms": 1000}});
    let cube = Cube::create(shared(), fields);
    for _ in ["while it is deployed", "afterwards"] {
        let message = text(&cube.ask("/").expect_error(502, "port_closed")["message"]);
        assert!(
            message.contains("may not be listening") && !message.contains("secret"),
            "{message}"
        );
    }
    let app = cube.get("?wait=true");
    assert_has(&app, json!({"status": "failed", "version": null, "failure_code": "ready_timeout"}));
    assert!(text(&app["failure"]).contains("a secret"), "{app}");
    cube.until_logged("a secret", 1);
}

#[test]
fn what_cannot_be_deployed_is_refused_at_once_and_a_retry_makes_nothing_more() {
    let (server, cube) = (shared(), Cube::unmade(shared()));
    for (fields, status, code) in [
        (json!({"image": "glac/absent"}), 400, "invalid_image"),
        (json!({"secret_env": {"A": "absent"}}), 400, "invalid_field"),
        (json!({"limits": {"vcpus": 99}}), 403, "plan_size_exceeded"),
    ] {
        server.post("/v1/apps", cube.settings(fields)).expect_error(status, code);
    }
    let unreachable = json!({"image": "127.0.0.1:1/absent", "limits": null});
    let twice = |path: &str, body: glac_testkit::Value| {
        let send = || {
            server.request(Method::POST, path).header("Idempotency-Key", path).json(&body).reply()
        };
        [send().expect(201), send().expect(201)]
    };
    let [app, again] = twice("/v1/apps", cube.settings(unreachable.clone()));
    assert_eq!(app["id"], again["id"]);
    assert_has(&app["limits"], json!({"vcpus": 1, "memory_bytes": 256 << 20}));
    assert!(text(&app["url"]).starts_with(&format!("http://{}:", cube.host())), "{app}");
    server.post("/v1/apps", cube.settings(unreachable)).expect_error(409, "name_taken");

    let versions = twice(&cube.path("/versions"), json!({"public": false}));
    assert_eq!(versions.map(|it| it["number"].clone()), [2, 2]);
    server
        .post(&cube.path("/versions"), json!({"scale": {"min": 11, "max": 1}}))
        .expect_error(400, "invalid_field");
    assert_has(&cube.get("?wait=true"), json!({"url": null, "failure_code": "image_pull_failed"}));
    cube.ask("/").expect_error(404, "not_found");
}
