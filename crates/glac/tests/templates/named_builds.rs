//! Builds of named templates that fail, are cut short, or are done again.

use std::fs;

use glac_testkit::{Registry, Server, Value, eventually, json};

use crate::support::*;

const NO_POOL: &[&str] = &["--pool-size", "0"];

fn until_nothing_is_left(server: &Server) {
    eventually("no template is left", || held(server, "templates").is_empty());
    assert_eq!(server.vmms(), []);
}

#[test]
fn a_failed_template_stays_for_reading_and_gives_no_sandboxes() {
    let server = own_server(&[]);
    let fields = json!({"start_command": "echo no settings >&2; exit 2", "ready": {"port": 80}});
    let template = Template::create(&server, fields);
    let early = server.sandbox(json!({"template": template.id}));
    let registry = Registry::open();
    let unpulled = Template::create(&server, json!({"image": registry.reference("none")}));

    let why = failure(&template.settled(), "start_failed");
    assert!(why.ends_with("\nno settings"), "{why}");
    assert_eq!(failure(&early.settled(), "start_failed"), why);
    failure(&unpulled.settled(), "image_pull_failed");
    until_nothing_is_left(&server);

    let log = template.log();
    assert!(log.contains("\nno settings\n==> Failed: the service exited with 2"), "{log}");
    crash_and_serve(&server, &[]);
    assert_eq!(failure(&template.get(), "start_failed"), why);
    assert_eq!(template.log(), log);
    let refused = server.post("/v1/sandboxes", json!({"template": template.id}));
    assert_eq!(refused.expect_error(400, "invalid_field")["field"], "template");
    template.delete();
}

#[test]
fn a_build_can_be_watched_and_ends_when_nobody_wants_it() {
    let server = own_server(&[]);
    let ready = json!({"port": 80, "timeout_ms": 3_600_000});
    let fields = json!({"start_command": "echo waiting; exec sleep 9999", "ready": ready});
    let template = Template::create(&server, fields.clone());
    eventually("its output shows", || template.log().ends_with("\nwaiting\n"));
    let building = template.get();
    assert_has(&building, json!({"status": "building", "pooled": 0}));
    assert_eq!(building["progress"]["stage"], "starting_service");

    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| server.get(&template.path("?wait=true")));
        template.delete();
        waiter.join().unwrap().expect_error(404, "not_found");
    });
    until_nothing_is_left(&server);

    let sandbox = server.sandbox(small(fields));
    eventually("its template boots", || !server.vmms().is_empty());
    drop(sandbox);
    until_nothing_is_left(&server);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_build_outlasts_its_server_and_sandboxes_outlast_their_template() {
    let server = own_server(&[]);
    let line = format!("echo up; sleep 2; {HTTPD}");
    let template =
        Template::create(&server, json!({"start_command": line, "ready": {"port": 8000}}));
    let early = server.sandbox(json!({"template": template.id, "stop": {"grace_ms": 0}}));
    eventually("it boots", || !server.vmms().is_empty());
    crash_and_serve(&server, &[]);
    assert_has(&template.settled(), json!({"status": "ready"}));
    assert_eq!(output(&service(&early)), "up\n");
    template.until_pooled(2);
    assert_eq!(server.vmms().len(), 3);

    early.sh("echo kept > /tmp/mark");
    template.delete();
    server.delete("/v1/images/small").expect(204);
    eventually("the template and its spares are gone", || {
        held(&server, "templates").is_empty() && server.vmms().len() == 1
    });
    let fetch = "echo 3 > /proc/sys/vm/drop_caches; wget -qO- 127.0.0.1:8000/mark";
    assert_eq!(early.sh(fetch), "kept");
    crash_and_serve(&server, &[]);
    early.post("/restart", json!({})).expect(200);
    assert_eq!(early.sh(fetch), "kept");
    assert_has(&early.get(), json!({"template": template.id}));
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_template_is_built_again_only_when_a_secret_or_the_platform_has_changed() {
    let server = own_server(NO_POOL);
    set_secret(&server, "token", "one");
    let fields = json!({
        "start_command": format!("echo $TOKEN; {HTTPD}"), "ready": {"port": 8000},
        "secret_env": {"TOKEN": "token"},
    });
    let template = Template::built(&server, fields);
    let about = || {
        let id = held(&server, "templates").pop_first().unwrap();
        host_path(&server, &format!("templates/{id}/template.json"))
    };
    let boot = || boot_of(&template.copy(json!({})));
    let (first_boot, log) = (boot(), template.log());

    // Neither age nor a restart counts, and a secret that was missing for a while is no change.
    fs::File::open(about()).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    server.sql("CREATE TABLE kept AS SELECT * FROM secrets");
    server.delete("/v1/secrets/token").expect(204);
    crash_and_serve(&server, NO_POOL);
    assert!(failure(&template.settled(), "start_failed").contains("no secret"));
    set_secret(&server, "token", "one");
    eventually("it is ready again", || template.get()["status"] == "ready");
    assert_eq!((boot(), template.log()), (first_boot.clone(), log));

    // A failure whose cause goes unannounced lasts only until a sandbox tries again.
    server.delete("/v1/secrets/token").expect(204);
    crash_and_serve(&server, NO_POOL);
    failure(&template.settled(), "start_failed");
    server.sql("INSERT INTO secrets SELECT * FROM kept");
    assert_eq!(boot(), first_boot);
    assert_has(&template.settled(), json!({"status": "ready"}));

    set_secret(&server, "token", "two");
    eventually("it is built again", || template.log().ends_with("\ntwo\n==> Ready\n"));
    assert_eq!(output(&service(&template.copy(json!({})))), "two\n");
    eventually("the old one is gone", || held(&server, "templates").len() == 1);
    let second_boot = boot();

    server.end_with(libc::SIGKILL);
    let mut record: Value = serde_json::from_slice(&fs::read(about()).unwrap()).unwrap();
    record["platform"] = json!("an earlier version's");
    fs::write(about(), record.to_string()).unwrap();
    server.start(NO_POOL);
    assert_has(&template.settled(), json!({"status": "ready"}));
    assert_ne!(boot(), second_boot);
}
