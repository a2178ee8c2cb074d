//! Requests that name a service or a template.

use glac_types::*;
use serde_json::{Value, json};

fn parse<T: Request>(body: &Value) -> Result<T, Error> {
    parse_request(body.to_string().as_bytes())
}

fn refusal<T: Request>(body: &Value) -> Option<(ErrorCode, String)> {
    parse::<T>(body).err().map(|error| (error.code, error.field.unwrap_or_default()))
}

#[test]
fn ready_is_a_port_a_port_and_path_or_a_command_with_two_minutes_by_default() {
    for (ready, seconds) in [
        (json!({"port": 65535}), 120),
        (json!({"port": 1, "path": "/a?b=%20"}), 120),
        (json!({"command": ["a"], "timeout_ms": 3_600_000}), 3600),
    ] {
        let request: CreateSandbox = parse(&json!({"start": true, "ready": ready})).unwrap();
        assert_eq!(request.ready.unwrap().timeout().as_secs(), seconds);
    }
}

#[test]
fn a_bad_ready_is_refused_by_its_path() {
    for (ready, field) in [
        (json!({}), "ready"),
        (json!([80]), "ready"),
        (json!({"port": 80, "command": "a"}), "ready"),
        (json!({"prot": 80}), "ready.prot"),
        (json!({"port": 0}), "ready.port"),
        (json!({"port": 65536}), "ready.port"),
        (json!({"path": "/"}), "ready.path"),
        (json!({"port": 80, "path": "health"}), "ready.path"),
        (json!({"port": 80, "path": "/a\r\nB: c"}), "ready.path"),
        (json!({"port": 80, "path": "/".repeat(2049)}), "ready.path"),
        (json!({"command": []}), "ready.command"),
        (json!({"port": 80, "timeout_ms": 0}), "ready.timeout_ms"),
        (json!({"port": 80, "timeout_ms": 3_600_001}), "ready.timeout_ms"),
    ] {
        let (body, expected) =
            (json!({"start": true, "ready": ready}), Some((ErrorCode::InvalidField, field.into())));
        assert_eq!(refusal::<CreateSandbox>(&body), expected, "{body}");
        assert_eq!(refusal::<CreateTemplate>(&body), expected, "{body}");
    }
}

#[test]
fn a_sandbox_starts_in_one_way_only() {
    for (body, field) in [
        (json!({"start": true, "start_command": "a"}), "start"),
        (json!({"start": false, "ready": {"port": 80}}), "ready"),
        (json!({"snapshot": "a", "template": "a"}), "template"),
        (json!({"snapshot": "a", "start": true}), "start"),
        (json!({"template": "a", "image": "a"}), "image"),
        (json!({"template": "a", "image_pull_secret": "a"}), "image_pull_secret"),
        (json!({"template": "a", "start_command": "a"}), "start_command"),
        (json!({"template": "a", "ready": {"port": 80}}), "ready"),
        (json!({"template": "a", "init": "systemd"}), "init"),
        (json!({"snapshot": "a", "init": "systemd"}), "init"),
        (json!({"start": true, "init": "systemd"}), "init"),
        (json!({"start_command": "a", "init": "systemd"}), "init"),
        (json!({"ready": {"port": 80}, "init": "systemd"}), "init"),
    ] {
        assert_eq!(refusal::<CreateSandbox>(&body), Some((ErrorCode::InvalidStart, field.into())));
    }
    assert_eq!(refusal::<CreateSandbox>(&json!({"template": "a", "start": false})), None);
}

#[test]
fn a_template_refuses_the_fields_that_it_has_no_use_for() {
    for field in ["snapshot", "template", "expires_at"] {
        let body = json!({field: "2200-01-01T00:00:00Z"});
        assert_eq!(refusal::<CreateTemplate>(&body), Some((ErrorCode::InvalidField, field.into())));
    }
    assert_eq!(refusal::<CreateTemplate>(&json!({"snapshot": null})), None);
}

#[test]
fn the_limits_on_variables_and_labels_hold_for_a_request_and_its_template_together() {
    let with = |field: &str, prefix: &str, value: &str| {
        let keys = (0..40).map(|n| (format!("{prefix}{n}"), json!(value)));
        parse::<CreateSandbox>(&json!({field: Value::Object(keys.collect())})).unwrap()
    };
    for (field, value) in [("metadata", ""), ("env", &*"x".repeat(4096))] {
        let base = with(field, "a", value);
        assert_eq!(base.clone().based_on(&base), Ok(base.clone()));
        let error = with(field, "b", value).based_on(&base).unwrap_err();
        assert_eq!(error.field.as_deref(), Some(field));
    }
}

#[test]
fn a_step_that_cannot_be_carried_out_is_refused_by_its_place() {
    for step in [
        json!({}),
        json!({"run": "a", "user": "b"}),
        json!({"user": "a", "args": {"A": "b"}}),
        json!({"env": {"A=": ""}}),
        json!({"copy": {"to": "/a"}}),
        json!({"copy": {"to": "/a/", "content": ""}}),
        json!({"copy": {"to": "/a", "upload": "sha256:../b"}}),
        json!({"copy": {"to": "/a", "from": "later", "paths": ["b"]}}),
    ] {
        let stages =
            json!([{"name": "a", "image": "i", "steps": [step]}, {"name": "later", "image": "i"}]);
        let refused = refusal::<CreateTemplate>(&json!({"steps": [], "stages": stages}));
        assert_eq!(refused, Some((ErrorCode::InvalidField, "stages[0].steps[0]".into())), "{step}");
    }
    let many = json!({"steps": vec![json!({"run": "a"}); 1001]});
    assert_eq!(refusal::<CreateTemplate>(&many), Some((ErrorCode::InvalidField, "steps".into())));
}
