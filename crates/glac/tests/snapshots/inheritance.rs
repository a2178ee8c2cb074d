//! The settings that a copy takes from its source, and those that it does not.

use glac_testkit::{Exec, Method, SendRequest, Value, assert_has, json};

use crate::support::*;

const LATER: &str = "2999-01-01T00:00:00Z";

fn put_secret(name: &str, value: &str) {
    let request = shared().request(Method::PUT, &format!("/v1/secrets/{name}"));
    assert!(request.json(&json!({"value": value})).reply().status < 300);
}

/// A value for each field that can have one. Its secrets are named after `name`.
fn settings(name: &str) -> Value {
    put_secret(name, "hidden");
    json!({
        "name": name,
        "hostname": "original",
        "env": {"A": "source", "B": "source"},
        "secret_env": {"C": name, "D": name},
        "metadata": {"kept": "source", "replaced": "source"},
        "stop": {"signal": "SIGINT", "grace_ms": 5},
        "runtime": {"tmpfs": {"/scratch": "size=4m"}},
        "expires_at": LATER,
    })
}

#[track_caller]
fn assert_same(copy: &Value, source: &Value, fields: &[&str]) {
    for field in fields {
        assert!(!source[field].is_null() && copy[field] == source[field], "{field} in {copy}");
    }
}

const FIXED: [&str; 4] = ["image", "image_digest", "limits", "runtime"];
const INHERITED: [&str; 4] = ["env", "secret_env", "metadata", "stop"];

#[test]
fn a_fork_has_its_sources_settings_and_expiry_but_not_its_names() {
    let source = small_with(settings("forked"));
    source.sh("echo kept > /scratch/f");
    let copy = fork(&source);

    let record = copy.settled();
    assert_same(&record, &source.get(), &[FIXED, INHERITED].concat());
    assert_has(&record, json!({"name": null, "hostname": copy.id, "expires_at": LATER}));
    assert_has(&record, json!({"forked_from": source.id, "snapshot": null, "template": null}));
    assert_eq!(copy.sh("echo $A $C; cat /scratch/f"), "source hidden\nkept");
    assert_eq!(fork(&copy).get()["forked_from"], copy.id);
}

#[test]
fn a_snapshot_hands_on_the_settings_of_its_instant_but_no_names_or_expiry() {
    let source = small_with(settings("saved"));
    let (then, snapshot) = (source.settled(), Snapshot::of(&source));
    source.request(Method::PATCH, "").json(&json!({"env": {"A": "later"}})).reply().expect(200);
    let copy = snapshot.copy();

    let record = copy.settled();
    assert_same(&record, &then, &[FIXED, INHERITED].concat());
    assert_has(&record, json!({"name": null, "hostname": copy.id, "expires_at": null}));
    assert_has(&record, json!({"snapshot": snapshot.id(), "forked_from": null, "template": null}));
    assert_has(&fork(&copy).get(), json!({"snapshot": null, "forked_from": copy.id}));
}

#[test]
fn a_requests_keys_go_on_top_and_reach_new_commands_only() {
    let source = small_with(settings("overlaid"));
    let old = source.exec(json!({"command": "read _; echo $A $B $C $D", "open_stdin": true}));
    let copy = Snapshot::of(&source).copy_with(json!({
        "name": "on-top",
        "hostname": "renamed",
        "env": {"C": "plain", "E": "new"},
        "secret_env": {"B": "overlaid"},
        "metadata": {"replaced": "copy"},
        "stop": {"grace_ms": 7},
        "expires_at": "2998-01-01T00:00:00Z",
    }));

    let expected = json!({
        "name": "on-top",
        "env": {"A": "source", "C": "plain", "E": "new"},
        "secret_env": {"B": "overlaid", "D": "overlaid"},
        "metadata": {"kept": "source", "replaced": "copy", "product": "sandbox"},
        "stop": {"signal": "SIGINT", "grace_ms": 7},
        "expires_at": "2998-01-01T00:00:00Z",
    });
    assert_has(&copy.get(), expected);
    assert_eq!(
        copy.sh("echo $A $B $C $D $E $(hostname)"),
        "source hidden plain hidden new renamed"
    );
    let old = Exec { sandbox: &copy, id: old.id };
    old.feed("\n", true).expect(200);
    assert_eq!(old.output(), b"source source hidden hidden\n");
}

#[test]
fn what_a_snapshot_fixes_may_be_repeated_but_not_changed() {
    let snapshot = Snapshot::of(&small());
    for (code, field, mut fields) in [
        ("invalid_field", "limits.vcpus", json!({"limits": {"vcpus": 2}})),
        ("invalid_field", "limits.memory_bytes", json!({"limits": {"memory_bytes": 256 * MIB}})),
        ("invalid_field", "runtime", json!({"runtime": {"shm_size_bytes": MIB}})),
        ("invalid_start", "image", json!({"image": "small"})),
        ("invalid_start", "template", json!({"template": "other"})),
        ("invalid_start", "start_command", json!({"start_command": "sleep 9"})),
        ("invalid_start", "start", json!({"start": true})),
        ("invalid_start", "ready", json!({"ready": {"port": 80}})),
    ] {
        fields["snapshot"] = json!(snapshot.id());
        assert_eq!(shared().post("/v1/sandboxes", fields).expect_error(400, code)["field"], field);
    }
    let copy = snapshot.copy_with(json!({"limits": snapshot.record["limits"]}));
    assert_eq!(copy.sh("nproc"), "1");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_service_carries_on_in_a_copy_and_gets_new_variables_at_its_next_boot() {
    let source = small_with(json!({
        "start_command": "echo $WHO | tee -a /starts /dev/shm/up; exec sleep 9999",
        "ready": {"command": "test -s /dev/shm/up"},
        "env": {"WHO": "source"},
    }));
    let copy = Snapshot::of(&source).copy_with(json!({"env": {"WHO": "copy"}}));
    assert_same(&copy.get(), &source.get(), &["start_command", "ready"]);
    let service = Exec { sandbox: &copy, id: "service".into() };
    assert_has(&service.get(), json!({"status": "running", "service": true}));
    assert_eq!(Exec::data(&service.lines(0, true).next().unwrap()), b"source\n");
    assert_eq!(copy.sh("cat /starts"), "source");

    copy.post("/restart", json!({})).expect(200);
    assert_eq!(copy.sh("cat /starts"), "source\ncopy");
}
