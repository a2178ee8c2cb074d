//! Sandboxes whose images come from a real registry.

use std::process::Command;
use std::{fs, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use glac_testkit::leaks::{Baseline, Traces, delete_wholly};
use glac_testkit::{Method, Registry, Sandbox, SendRequest, Server, TestImage, eventually, json};

use crate::proxy::{Fault, Proxy};
use crate::support::*;

fn version(text: &str) -> TestImage {
    TestImage::busybox().layer(|root| fs::write(root.join("version"), text).unwrap())
}

#[track_caller]
fn assert_is(sandbox: &Sandbox, version: &str, digest: &str) {
    assert_eq!(sandbox.sh("cat /version"), version);
    assert_eq!(sandbox.get()["image_digest"], digest);
}

/// Copies of one template share its kernel's log, whose times no second boot would repeat.
fn template_of(sandbox: &Sandbox) -> String {
    sandbox.sh("dmesg | grep 'Run /init'")
}

fn put_secret(server: &Server, name: &str, value: &str) {
    let request = server.request(Method::PUT, &format!("/v1/secrets/{name}"));
    request.json(&json!({"value": value})).reply().expect(200);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_moved_tag_gives_a_new_template_and_a_digest_stays_put() {
    let (server, registry) = (empty_server(), Registry::open());
    let by_tag = json!({"image": registry.reference("team/app:1")});
    let old_digest = registry.push(&version("old"), "team/app:1");
    let old = server.sandbox(by_tag.clone());
    assert_is(&old, "old", &old_digest);
    assert_eq!(template_of(&server.sandbox(by_tag.clone())), template_of(&old));

    let new_digest = registry.push(&version("new"), "team/app:1");
    let new = server.sandbox(by_tag);
    assert_is(&new, "new", &new_digest);
    assert_ne!(template_of(&new), template_of(&old));

    let by_digest = json!({"image": registry.reference(&format!("team/app@{old_digest}"))});
    assert_is(&server.sandbox(by_digest), "old", &old_digest);
    old.post("/restart", json!({})).expect(200);
    assert_is(&old, "old", &old_digest);
}

#[test]
fn a_cached_image_starts_with_its_registry_gone_and_any_other_fails() {
    let (server, registry) = (empty_server(), Registry::open());
    let digest = registry.push(&version("1"), "app");
    let [cached, other] = ["app", "other"].map(|name| json!({"image": registry.reference(name)}));
    assert_is(&server.sandbox(cached.clone()), "1", &digest);

    drop(registry);
    crash_and_serve(&server);

    assert_is(&server.sandbox(cached), "1", &digest);
    assert_fails(&server.sandbox(other), "image_pull_failed", "127.");
}

#[test]
fn a_private_image_needs_the_right_secret_which_never_enters_the_guest() {
    const PASSWORD: &str = "c0rrect-h0rse";
    let login = format!("ann:{PASSWORD}");
    let (server, registry) = (empty_server(), Registry::start(Some(&login), ""));
    let digest = registry.push(&version("private"), "app");
    let image = registry.reference("app");

    let anonymous = server.sandbox(json!({"image": image}));
    assert_fails(&anonymous, "image_pull_failed", "image_pull_secret");
    put_secret(&server, "login", "ann:wrong");
    let sandbox = server.sandbox(json!({"image": image, "image_pull_secret": "login"}));
    assert_fails(&sandbox, "image_pull_failed", "password");

    put_secret(&server, "login", &login);
    sandbox.post("/restart", json!({})).expect(200);
    assert_is(&sandbox, "private", &digest);
    assert_fails(
        &server.sandbox(json!({"image": image})),
        "image_pull_failed",
        "image_pull_secret",
    );

    // Once the guest is saved, all of its memory and its disk are files that can be searched.
    sandbox.write("/dev/shm/control", "only-in-memory").expect(200);
    shut_down(&server);
    let is_stored = |text: &str| {
        let found = Command::new("grep").args(["-rqF", text]).arg(&server.root).status().unwrap();
        found.success()
    };
    assert!(is_stored("only-in-memory"));
    assert!(!is_stored(PASSWORD) && !is_stored(&BASE64_STANDARD.encode(&login)));
}

#[test]
fn a_pull_outlasts_a_network_that_drops_connections() {
    let (server, registry) = (empty_server(), Registry::open());
    let digest = registry.push(&version("1"), "app");
    let proxy = Proxy::to(&registry, Fault::Drop);

    assert_is(&server.sandbox(json!({"image": format!("{}/app", proxy.address)})), "1", &digest);
    assert!(proxy.faults() >= 3);
}

#[test]
fn a_delete_ends_a_pull_that_would_never_end_even_across_a_crash() {
    let (server, registry) = (empty_server(), Registry::open());
    let baseline = Baseline::of(&server);
    registry.push(&version("1"), "app");
    let proxy = Proxy::to(&registry, Fault::Trickle);
    let sandbox = server.sandbox(json!({"image": format!("{}/app", proxy.address)}));

    eventually("the pull is stuck", || proxy.faults() == 1);
    crash_and_serve(&server);
    eventually("the next server pulls", || proxy.faults() == 2);
    let now = sandbox.get();
    assert_eq!([&now["status"], &now["progress"]["stage"]], ["starting", "pulling"]);

    thread::scope(|scope| {
        let caller = scope.spawn(|| sandbox.post("/run", json!({"command": "true"})));
        Traces::of(&sandbox).delete();
        caller.join().unwrap().expect_error(404, "not_found");
    });
    eventually("the server hangs up", || !proxy.is_waited_on());
    baseline.assert_returns();
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_failed_start_lasts_until_a_restart_succeeds() {
    let (server, registry) = (empty_server(), Registry::open());
    let sandbox = server.sandbox(json!({"image": registry.reference("app:1")}));
    assert_fails(&sandbox, "image_pull_failed", "app:1");
    sandbox.post("/restart", json!({})).expect_error(409, "sandbox_failed");

    registry.push(&TestImage::empty().config(&["--architecture=s390x"]), "app:1");
    sandbox.post("/restart", json!({})).expect_error(409, "sandbox_failed");
    assert_fails(&sandbox, "invalid_image", "s390x");

    let digest = registry.push(&version("1"), "app:1");
    crash_and_serve(&server);
    assert_fails(&sandbox, "invalid_image", "s390x");

    let restarted = sandbox.post("/restart", json!({})).expect(200);
    assert_eq!(restarted["status"], "running");
    assert!(restarted["failure"].is_null() && restarted["failure_code"].is_null());
    assert_is(&sandbox, "1", &digest);
    delete_wholly(sandbox);
}
