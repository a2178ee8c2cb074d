//! A service that keeps data.

use glac_testkit::{Cube, Method, SendRequest, assert_has, json};

use crate::support::*;

#[test]
fn one_instance_at_a_time_has_the_drive_and_no_request_is_lost_as_it_changes_hands() {
    let env = |version: &str| json!({"VERSION": version, "DIARY": "/bin/diary"});
    // A folder of the image's, which the service cannot start without.
    let drive =
        json!({"name": "of-a-cube", "path": "/bin", "size_bytes": 64 << 20, "durability": "sync"});
    let cube = Cube::ready(shared(), json!({"drive": drive, "env": env("1"), "scale": {"max": 5}}));
    let only = || {
        let [only] = &cube.instances()[..] else { panic!("{:?}", cube.instances()) };
        cube.instance(&text(&only["id"]))
    };
    assert_has(&only().get(), json!({"status": "running", "delete_after_idle_ms": null}));

    let answers = Load::on(&cube, 3, |load| {
        load.until("1 sbx-");
        assert_eq!(cube.deploy(json!({"env": env("2")}))["status"], "ready");
        load.until("2 sbx-");
        let failed = cube.deploy(json!({"command": "echo tried >>/bin/diary; exit 1"}));
        assert_eq!(failed["status"], "failed");
        load.until("2 sbx-");
    });
    assert!(answers.iter().all(|answer| answer.greeting().count > 0));
    let instance = only();
    assert_eq!(instance.sh("cat /bin/diary"), "start 1\nstop 1\nstart 2\nstop 2\ntried\nstart 2");

    cube.request(Method::POST, "/exit").reply().expect_error(502, "port_closed");
    assert_eq!(cube.ask("/").greeting().instance, instance.id);

    let rival = Cube::create(shared(), json!({"drive": drive}));
    assert!(text(&rival.get("?wait=true")["failure"]).contains(&instance.id));
    cube.server.delete(&cube.path("")).expect(204);
    let drive = cube.server.get("/v1/drives/of-a-cube").expect(200);
    assert_has(&drive, json!({"sandbox": null, "durability": "sync", "size_bytes": 64 << 20}));
}
