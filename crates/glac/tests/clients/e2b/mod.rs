//! E2B's own SDKs, unmodified, and what they cannot ask for.

use std::process::Command;

use glac_testkit::{
    Cluster, Method, Registry, Sandbox, SendRequest, Server, TestImage, Value, eventually, json,
    slowness,
};

use crate::support::{
    client_of, installed, passes, repo, server, server_with_code, started_on, succeeds,
};

/// Runs a line of the shell with the variables of `glac e2b env`, and so with no way to E2B's cloud.
fn with_variables(server: &Server, line: &str, release: &str) -> Command {
    let mut command = client_of(server, "sh");
    command.args(["-ec", &format!("variables=$(glac e2b env); eval \"$variables\"; exec {line}")]);
    command.env("TESTS", repo().join("crates/glac/tests/clients/e2b"));
    command.current_dir(installed(&format!("e2b-{release}")));
    command
}

fn pytest(server: &Server, release: &str, choice: &str) -> Command {
    let line = format!("bin/python -m pytest -q -p no:cacheprovider \"$TESTS\" -m '{choice}'");
    with_variables(server, &line, release)
}

fn python(release: &str, choice: &str) {
    let (server, registry) = (server_with_code(), Registry::start(Some("ann:c0rrect"), ""));
    let image = TestImage::busybox().layer(|root| {
        let lacking = r#"mkdir etc; printf 'root:x:0:0::/:\nuser:x:1000:1000::/:\n' >etc/passwd
            printf '#!/bin/sh\nexec sh "$@"' >bin/bash; chmod +x bin/bash"#;
        succeeds(Command::new("sh").args(["-ec", lacking]).current_dir(root));
    });
    registry.push(&image, "app");
    passes(pytest(server, release, choice).env("PRIVATE_IMAGE", registry.reference("app")));
}

fn javascript(release: &str, builds: bool) {
    let files = if builds { "*.test.js" } else { "sandboxes.test.js" };
    let line = format!("../e2b-node --test --test-concurrency=1 --test-reporter=spec {files}");
    passes(&mut with_variables(server_with_code(), &line, release));
}

#[test]
fn the_newest_python_sdk_works() {
    python("newest", "blocking");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn the_newest_javascript_sdk_works() {
    javascript("newest", false);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn the_newest_sdks_build_templates_and_work_with_asyncio() {
    python("newest", "not blocking");
    javascript("newest", true);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn sdks_older_than_the_second_version_of_its_routes_work() {
    python("older", "not newest");
    javascript("older", true);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn the_newest_python_sdk_works_at_any_host_of_a_cluster() {
    let mut cluster = Cluster::unstarted(30 * slowness());
    cluster.control.set_option("--base-size", "1,512M");
    cluster.control.start();
    cluster.control.until_active();
    let hosts = ["n1", "n2"].map(|name| cluster.host(name, "na"));
    drop(started_on(&cluster.control, json!({"image": "glac/code"})));
    passes(&mut pytest(&hosts[0], "newest", "blocking"));
}

#[test]
fn a_key_or_a_token_opens_only_what_is_its_own() {
    let server = server();
    let create = || server.post("/v2/sandboxes", json!({"templateID": "base"})).expect(201);
    let (ours, other, stranger) = (create(), create(), server.add_project());
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let (id, path) = (text(&ours["sandboxID"]), format!("/sandboxes/{}", text(&ours["sandboxID"])));
    let status = |method, path: &str, header: &str, value: &str| {
        let request = server.anonymous(method, path).header("E2b-Sandbox-Id", &id);
        request.header(header, value).json(&json!({"path": "/", "code": ""})).reply().status
    };

    let (guests, traffic) = (text(&ours["envdAccessToken"]), text(&ours["trafficAccessToken"]));
    for (key, expected) in
        [("e2b_wrong", 401), (&stranger, 404), (&guests, 403), (&server.key(), 200)]
    {
        assert_eq!(status(Method::GET, &path, "X-API-Key", key), expected, "{key}");
    }
    let stat = "/filesystem.Filesystem/Stat";
    for (token, expected) in
        [("", 401), (&text(&other["envdAccessToken"]), 403), (&traffic, 403), (&guests, 200)]
    {
        assert_eq!(status(Method::POST, stat, "X-Access-Token", token), expected, "{token}");
    }
    assert_eq!(status(Method::POST, "/execute", "X-Access-Token", &traffic), 403);
    assert_eq!(status(Method::GET, "/contexts", "X-API-Key", "none"), 401);
    assert_eq!(status(Method::GET, "/files?path=/etc/passwd", "X-API-Key", "none"), 401);
    let visitors =
        server.post(&format!("/v1{path}/tokens"), json!({"scopes": ["ports"]})).expect(201);
    assert_eq!(
        status(Method::GET, "/contexts", "E2B-Traffic-Access-Token", &text(&visitors["token"])),
        403
    );

    // With no `E2B_SANDBOX_URL`, the host's name says which it is.
    let by_name =
        server.anonymous(Method::GET, "/health").header("Host", format!("49983-{id}.localhost"));
    assert_eq!(by_name.header("X-Access-Token", &guests).reply().status, 204);
    for sandbox in [ours, other] {
        server.delete(&format!("/sandboxes/{}", text(&sandbox["sandboxID"]))).expect(204);
    }
}

#[test]
fn deadlines_that_are_set_by_glacs_own_api_hold_and_a_form_with_no_file_is_not_kept() {
    let server = server();
    let made = server.post("/v2/sandboxes", json!({"templateID": "base"})).expect(201);
    let [id, token] = ["sandboxID", "envdAccessToken"].map(|it| made[it].as_str().unwrap());
    let sandbox = Sandbox { server, id: id.into() };
    let connect = || server.post(&format!("/v2/sandboxes/{id}/connect"), json!({}));
    sandbox.patch(json!({"expires_at": null})).expect(200);
    connect().expect(200);
    assert_eq!(sandbox.get()["expires_at"], Value::Null);

    let form = server.anonymous(Method::POST, "/files?path=/a").body(vec![b'x'; 6 << 20]);
    let form = form.header("Content-Type", "multipart/form-data; boundary=absent");
    let refused =
        form.header("E2b-Sandbox-Id", id).header("X-Access-Token", token).reply().expect(400);
    assert!(refused["message"].as_str().unwrap().contains("boundary"), "{refused}");

    sandbox.exec(json!({"command": "while :; do :; done"}));
    sandbox.patch(json!({"suspend_at": "2001-01-01T00:00:00Z"})).expect(200);
    eventually("it is saved though it is busy", || sandbox.get()["sleep_tier"] == "saved");
    sandbox.post("/run", json!({"command": "true"})).expect_error(409, "suspended");
    connect().expect(201);
    assert_eq!(sandbox.sh("echo awake"), "awake");
}
