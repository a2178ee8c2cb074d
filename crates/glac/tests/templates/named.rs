//! The calls about named templates, and what their sandboxes inherit.

use std::sync::OnceLock;

use glac_testkit::{Method, Reply, SendRequest, Value, json};

use crate::support::*;

fn site_fields() -> Value {
    json!({
        "name": "site", "hostname": "site.test", "metadata": {"team": "a", "tier": "b"},
        "env": {"A": "base", "B": "base"}, "secret_env": {"S": "site", "T": "site"},
        "stop": {"signal": "SIGKILL", "grace_ms": 5}, "runtime": {"shm_size_bytes": 8 * MIB},
        "start_command": format!("echo $A $S; {HTTPD}"), "ready": {"port": 8000},
    })
}

fn site() -> &'static Template<'static> {
    static SITE: OnceLock<Template> = OnceLock::new();
    SITE.get_or_init(|| {
        set_secret(shared(), "site", "hidden");
        Template::built(shared(), with(site_fields(), json!({"delete_after_idle_ms": 3_600_000})))
    })
}

/// The fields of a template that fails without costing a boot.
fn hopeless(name: &str) -> Value {
    small(json!({"name": name, "start": true}))
}

fn create(fields: Value) -> Reply {
    shared().post("/v1/templates", fields)
}

#[test]
fn a_built_template_shows_its_fields_its_steps_and_its_services_output() {
    let template = site().get();
    let mut expected = site_fields();
    expected.as_object_mut().unwrap().remove("runtime");
    assert_has(&template, expected);
    let digest = shared().get("/v1/images/small").expect(200)["digest"].take();
    assert_has(&template, json!({"image_digest": digest, "progress": null, "failure": null}));
    assert_eq!(template["limits"]["memory_bytes"], 128 * MIB);
    assert_eq!(shared().get("/v1/templates/site").expect(200)["id"], site().id);
    assert_eq!(site().log(), "==> Booting\n==> Starting the service\nbase hidden\n==> Ready\n");
}

#[test]
fn a_sandbox_inherits_its_templates_settings_but_not_its_name() {
    let template = site().get();
    let sandbox = shared().sandbox(json!({"template": "site"}));
    let shown = sandbox.settled();
    assert_has(&shown, json!({"template": site().id, "name": null, "expires_at": null}));
    assert_eq!(shown["delete_after_idle_ms"], 3_600_000);
    let inherited = "image image_digest start_command ready limits runtime env secret_env \
                     stop hostname";
    assert_eq!(
        shown["metadata"],
        with(template["metadata"].clone(), json!({"product": "sandbox"}))
    );
    inherited.split(' ').for_each(|field| assert_eq!(shown[field], template[field], "{field}"));
    let line = "echo $A $B $S $(hostname) $(cat /etc/hostname); grep -c size=8192k /proc/mounts";
    assert_eq!(sandbox.sh(line), "base base hidden site.test site.test\n1");

    let once = shared().post("/v1/run", json!({"template": "site", "command": "echo $A $S"}));
    assert_eq!(once.expect(200)["stdout"], "base hidden\n");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_requests_keys_go_on_top_and_reach_the_service_at_its_next_boot() {
    let sandbox = site().copy(json!({
        "env": {"A": "own", "S": "plain"}, "secret_env": {"B": "site"}, "metadata": {"tier": "c"},
        "stop": {"grace_ms": 0}, "hostname": "own", "expires_at": "2200-01-01T00:00:00Z",
    }));
    let expected = json!({
        "env": {"A": "own", "S": "plain"}, "secret_env": {"B": "site", "T": "site"},
        "metadata": {"team": "a", "tier": "c", "product": "sandbox"}, "stop": {"signal": "SIGKILL", "grace_ms": 0},
        "hostname": "own", "expires_at": "2200-01-01T00:00:00Z",
    });
    assert_has(&sandbox.get(), expected);
    assert_eq!(sandbox.sh("echo $A $B $S $T $(hostname)"), "own hidden plain hidden own");
    assert_eq!(output(&service(&sandbox)), "base hidden\n");
    sandbox.post("/restart", json!({})).expect(200);
    assert_eq!(output(&service(&sandbox)), "own plain\n");
}

#[test]
fn what_a_template_fixes_can_be_repeated_but_not_changed() {
    site()
        .copy(json!({"limits": {"memory_bytes": 128 * MIB}, "runtime": site_fields()["runtime"]}));
    for (fields, code, field) in [
        (json!({"limits": {"memory_bytes": 256 * MIB}}), "invalid_field", "limits.memory_bytes"),
        (json!({"limits": {"vcpus": 3}}), "invalid_field", "limits.vcpus"),
        (json!({"runtime": {"tmpfs": ["/x"]}}), "invalid_field", "runtime"),
        (json!({"image": "small"}), "invalid_start", "image"),
        (json!({"snapshot": "any"}), "invalid_start", "template"),
        (json!({"start_command": "x"}), "invalid_start", "start_command"),
        (json!({"start": true}), "invalid_start", "start"),
    ] {
        let reply = shared().post("/v1/sandboxes", with(fields, json!({"template": "site"})));
        assert_eq!(reply.expect_error(400, code)["field"], field);
    }
}

#[test]
fn a_name_is_taken_until_its_template_is_deleted() {
    let first = Template::create(shared(), hopeless("taken"));
    assert_eq!(create(hopeless("taken")).expect_error(409, "name_taken")["field"], "name");
    shared().delete("/v1/templates/taken").expect(204);
    for (method, rest) in [(Method::GET, ""), (Method::GET, "/logs"), (Method::DELETE, "")] {
        shared().request(method, &first.path(rest)).reply().expect_error(404, "not_found");
    }
    let missing = shared().post("/v1/sandboxes", json!({"template": "taken"}));
    assert_eq!(missing.expect_error(404, "not_found")["field"], "template");
    assert_ne!(Template::create(shared(), hopeless("taken")).id, first.id);
}

#[test]
fn templates_are_listed_oldest_first_a_page_at_a_time() {
    let made = ["list-c", "list-a", "list-b"].map(|it| Template::create(shared(), hopeless(it)).id);
    let (mut ids, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(after) = cursor {
        let page = shared().get(&format!("/v1/templates?limit=2{after}")).expect(200);
        let listed = page["templates"].as_array().unwrap();
        assert!(listed.len() <= 2);
        ids.extend(listed.iter().map(|it| it["id"].as_str().unwrap().to_owned()));
        cursor = page["next_cursor"].as_str().map(|next| format!("&cursor={next}"));
    }
    ids.retain(|id| made.contains(id));
    assert_eq!(ids, made);
}

#[test]
fn a_retried_create_makes_no_second_template() {
    let send = |path: &str, fields: Value| {
        let request = shared().request(Method::POST, path).header("Idempotency-Key", "template");
        request.json(&fields).reply()
    };
    let create = || send("/v1/templates", hopeless("retried"));
    let ids = std::thread::scope(|scope| {
        let sent = [(); 6].map(|()| scope.spawn(|| create().expect(201)["id"].take()));
        sent.map(|thread| thread.join().unwrap())
    });
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    send("/v1/templates", hopeless("another")).expect_error(400, "invalid_field");
    send("/v1/sandboxes", hopeless("retried")).expect_error(400, "invalid_field");
    shared().delete("/v1/templates/retried").expect(204);
    create().expect_error(404, "not_found");
}

#[test]
fn a_bad_request_is_refused_by_its_field_and_makes_no_template() {
    for (fields, status, code, field) in [
        (json!({"steps": [{}]}), 400, "invalid_field", "steps[0]"),
        (json!({"template": "site"}), 400, "invalid_field", "template"),
        (json!({"ready": {"port": 1}}), 400, "invalid_start", "ready"),
        (json!({"secret_env": {"A": "unset"}}), 400, "invalid_field", "secret_env.A"),
        (json!({"image": "glac/none"}), 400, "invalid_image", "image"),
        (json!({"limits": {"vcpus": 100_000}}), 403, "plan_size_exceeded", "limits.vcpus"),
    ] {
        let refused = create(with(small(fields), json!({"name": "refused"})));
        assert_eq!(refused.expect_error(status, code)["field"], field);
    }
    shared().get("/v1/templates/refused").expect_error(404, "not_found");
    shared().anonymous(Method::GET, "/v1/templates").reply().expect_error(401, "unauthorized");
}
