//! Templates that are built by steps, through the API.

use glac_testkit::leaks::host_path;
use glac_testkit::{Method, SendRequest, Value, assert_has, eventually, json};

use crate::support::{log_of, own, running, shared, text};

#[test]
fn a_sandbox_waits_for_the_steps_of_its_template_and_gets_what_they_made() {
    let server = shared();
    let steps = json!([
        {"copy": {"content": "app:x:7:8::/:/bin/sh\n", "to": "/etc/passwd"}},
        {"env": {"A": "$literal"}},
        {"workdir": "/closed"},
        {"run": "chmod 700 ."},
        {"user": "app"},
        {"run": "[ $PWD = /closed ]"},
        {"workdir": "/srv/app"},
        {"run": "echo $A $B $(id -u) >made; sleep 999 & nc 203.0.113.1 80; ! nc 203.0.113.2 80", "args": {"B": "b"}},
        {"run": ["sh", "-c", "! pidof sleep"]},
    ]);
    let egress = json!({"deny": ["203.0.113.2"]});
    let fields = json!({"name": "stepped", "image": "small", "steps": steps, "egress": egress});
    let template = server.post("/v1/templates", fields).expect(201);
    let sandbox = running(server, json!({"template": "stepped"}));
    assert_eq!(
        sandbox.sh("cat made; echo $A$B $PWD; stat -c %u:%g ."),
        "$literal b 7\n$literal /srv/app\n7:8"
    );

    let template =
        server.get(&format!("/v1/templates/{}?wait=true", text(&template["id"]))).expect(200);
    let log = log_of(server, &template);
    assert!(
        log.starts_with("==> copy to /etc/passwd\n==> workdir /closed\n==> run chmod"),
        "{log}"
    );
    assert!(log.contains("\n198.51.100.1\n") && log.ends_with("==> Booting\n==> Ready\n"), "{log}");
    let image = server.get("/v1/images/stepped").expect(200);
    assert_has(&image, json!({"source": "built", "digest": template["image_digest"]}));
}

#[test]
fn what_is_wrong_with_a_step_is_named_and_an_imported_image_is_never_replaced() {
    let server = shared();
    let garbage = server.request(Method::POST, "/v1/uploads").body("x".repeat(2000)).reply();
    let garbage = text(&garbage.expect(201)["digest"]);
    assert_eq!(server.get(&format!("/v1/uploads/{garbage}")).expect(200)["size_bytes"], 2000);
    let steps = json!([{"copy": {"upload": garbage, "to": "/a"}}]);
    let template =
        server.post("/v1/templates", json!({"image": "small", "steps": steps})).expect(201);
    let waiting = server.sandbox(json!({"template": template["id"]})).settled();
    assert!(text(&waiting["failure"]).contains("template could not be built"), "{waiting}");
    let failed =
        server.get(&format!("/v1/templates/{}?wait=true", text(&template["id"]))).expect(200);
    assert_has(&failed, json!({"status": "failed", "failure_code": "step_failed"}));
    assert!(text(&failed["failure"]).contains("tar archive"), "{failed}");

    let fields = json!({"name": "small", "image": "scratch", "steps": []});
    server.post("/v1/templates", fields).expect_error(409, "name_taken");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_build_carries_on_after_a_crash_from_its_last_step_and_leaves_nothing_when_deleted() {
    let world = own();
    let server = &world.server;
    let fields =
        |last: Value| json!({"image": "small", "steps": [{"run": "echo first"}, {"run": last}]});
    let template =
        server.post("/v1/templates", fields(json!("echo waiting; sleep 999"))).expect(201);
    let until_waiting =
        || eventually("it waits", || log_of(server, &template).ends_with("\nwaiting\n"));
    until_waiting();
    server.end_with(libc::SIGKILL);
    world.serve(&[]);
    until_waiting();
    assert!(log_of(server, &template).starts_with("==> run echo first (cached)\n"));
    assert_eq!(server.vmms().len(), 1);

    server.delete(&format!("/v1/templates/{}", text(&template["id"]))).expect(204);
    let count = |folder| host_path(server, folder).read_dir().unwrap().count();
    eventually("its guest has gone", || (count("templates"), count("disks/layers")) == (1, 0));
    assert_eq!(server.vmms().len(), 0);

    let note = host_path(server, "steps").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::File::open(note).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    drop(running(server, json!({"image": "small"})));
    eventually("a step that is long unused is forgotten", || count("steps") == 0);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_project_runs_eight_builds_at_once_and_a_later_replacement_ends_an_earlier_one() {
    let world = own();
    let create = |name: &str| {
        let fields = json!({"name": name, "image": "small", "steps": [{"run": "sleep 999"}], "replace": true});
        world.server.post("/v1/templates", fields)
    };
    let ids =
        ["a", "b", "c", "d", "e", "f", "g", "h"].map(|name| text(&create(name).expect(201)["id"]));
    create("i").expect_error(429, "rate_limited");
    create("a").expect(201);
    world.server.get(&format!("/v1/templates/{}", ids[0])).expect_error(404, "not_found");
}
