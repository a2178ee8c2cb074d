//! Several cubes, all or none.

use glac_testkit::{Cube, Value, assert_has, json};

use crate::support::*;

#[track_caller]
fn deploy(apps: Value) -> Value {
    let made = shared().post("/v1/deployments", json!({"name": "shop", "apps": apps})).expect(201);
    shared().get(&format!("/v1/deployments/{}?wait=true", text(&made["id"]))).expect(200)
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn cubes_start_in_order_against_each_others_new_versions_and_one_failure_undoes_all() {
    let [web, api, extra] = [(); 3].map(|()| Cube::unmade(shared()));
    let of_api = |version: &str| api.settings(json!({"env": {"VERSION": version}}));
    let of_web =
        web.settings(json!({"env": {"VERSION": "1", "PEER": api.name}, "depends_on": [api.name]}));

    assert_has(&deploy(json!([of_web, of_api("1")])), json!({"status": "ready", "failure": null}));
    assert_has(&web.get(""), json!({"deployment": "shop", "version": 1}));
    // It has a connection open, so it is no copy of its template's process.
    let first = web.ask("/").greeting();
    web.until_logged("its peer is 1", 1);
    web.server.delete(&format!("/v1/sandboxes/{}", first.instance)).expect(204);
    assert_ne!(web.ask("/").greeting().drawn, first.drawn);

    let again = deploy(json!([of_web, of_api("1")]));
    assert!(again["apps"].as_array().unwrap().iter().all(|it| it["changed"] == false), "{again}");

    let drive = json!({"name": "on-trial", "path": "/data", "size_bytes": 16 << 20});
    let command = format!("wget -qO- {}; exit 1", api.name);
    let of_extra =
        extra.settings(json!({"command": command, "drive": drive, "depends_on": [api.name]}));
    let mut failed = Value::Null;
    let answers = Load::on(&api, 1, |_| failed = deploy(json!([of_web, of_api("2"), of_extra])));
    assert!(answers.iter().all(|answer| answer.greeting().version == "1"));
    assert_has(&failed, json!({"status": "failed", "failure_code": "start_failed"}));
    let failure = text(&failed["failure"]);
    assert!(failure.contains(&extra.name) && failure.contains("2 sbx-"), "{failure}");
    assert_has(&api.get(""), json!({"status": "ready", "version": 1, "latest": 2}));
    extra.server.get(&extra.path("")).expect(404);
    extra.server.get("/v1/drives/on-trial").expect(404);

    let other = json!({"name": "other", "apps": [of_api("3")]});
    assert_eq!(
        shared().post("/v1/deployments", other).expect_error(409, "name_taken")["field"],
        "apps[0].name"
    );
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_keyed_cube_can_be_called_by_those_that_are_deployed_with_it() {
    let [rooms, lobby] = [(); 2].map(|()| Cube::unmade(shared()));
    let command = format!("wget -qO- {}/first && exec service", rooms.name);
    let drive = json!({"name": "of-the-lobby", "path": "/data", "size_bytes": 16 << 20});
    let apps = json!([
        rooms.settings(json!({"keys": {"path_segment": 1}, "public": false})),
        lobby.settings(json!({"command": command, "drive": drive, "depends_on": [rooms.name]})),
    ]);
    assert_has(&deploy(apps), json!({"status": "ready", "failure": null}));
    assert_eq!(rooms.instances()[0]["metadata"]["app_key"], "first");
}
