//! What callers may send, and what they are told when they send something else.

use std::fmt::Debug;

use glac_types::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

fn parse<T: Request>(body: &Value) -> Result<T, Error> {
    parse_request(body.to_string().as_bytes())
}

#[track_caller]
fn refused<T: Request + Debug>(body: Value, field: &str, words: &str) {
    let error = parse::<T>(&body).expect_err("the request is refused");
    assert_eq!((error.code, error.field.as_deref()), (ErrorCode::InvalidField, Some(field)));
    assert!(error.message.contains(words), "{}", error.message);
    assert!(error.message.len() < 1000, "the message repeats a long input");
}

#[test]
fn an_empty_body_or_a_null_means_the_default() {
    assert_eq!(parse_request(b" \n"), Ok(CreateSandbox::default()));
    let nulls = json!({"env": null, "limits": null, "name": null, "runtime": {"dns": null}});
    assert_eq!(parse(&nulls), Ok(CreateSandbox::default()));
    assert_eq!(parse_request(b""), Ok(KillRequest { signal: Signal::TERM }));
}

#[test]
fn a_body_that_is_no_json_object_is_invalid_json() {
    for body in ["{", "[]", "null", "{} x", &"[".repeat(100_000)] {
        let error = parse_request::<CreateSandbox>(body.as_bytes()).unwrap_err();
        assert_eq!(error.code, ErrorCode::InvalidJson);
    }
    let error = parse_request::<CreateSandbox>(&vec![b' '; MAX_JSON_BYTES + 1]).unwrap_err();
    assert_eq!(error.code, ErrorCode::TooLarge);
}

#[test]
fn a_bad_sandbox_field_is_refused_by_its_path() {
    let half = "x".repeat(100 << 10);
    let labels: serde_json::Map<_, _> = (0..65).map(|n| (n.to_string(), json!(""))).collect();
    for (body, field, words) in [
        (json!({"imgae": "x"}), "imgae", "unknown field"),
        (json!({"limits": {"cpus": 1}}), "limits.cpus", "unknown field"),
        (json!({"runtime": {"x": 1}}), "runtime.x", "unknown field"),
        (json!({"limits": [1]}), "limits", "object"),
        (json!({"limits": {"vcpus": half}}), "limits.vcpus", "invalid type"),
        (json!({"limits": {"vcpus": 0}}), "limits.vcpus", "at least 1"),
        (json!({"limits": {"memory_bytes": 126 << 20}}), "limits.memory_bytes", "128 MiB"),
        (json!({"limits": {"memory_bytes": 129 << 20}}), "limits.memory_bytes", "2 MiB"),
        (json!({"limits": {"disk_bytes": 1}}), "limits.disk_bytes", "from 8 GiB"),
        (json!({"region": "mars"}), "region", "`na`, `eu`, `ap`"),
        (json!({"checkpoint": {"every_seconds": 601}}), "checkpoint.every_seconds", "1 to 600"),
        (json!({"volumes": [["v", "/v"]]}), "volumes", "list of objects"),
        (json!({"env": {"A": 1}}), "env.A", "expected a string"),
        (json!({"env": {"A=B": ""}}), "env", "name"),
        (json!({"env": {"A": "\0"}}), "env.A", "NUL"),
        (json!({"env": {"A": half, "B": half, "C": half}}), "env", "256 KiB"),
        (json!({"env": {"A": half.repeat(2)}}), "env.A", "128 KiB"),
        (json!({"env": {"A": ""}, "secret_env": {"A": "s"}}), "secret_env.A", "also"),
        (json!({"metadata": labels}), "metadata", "64"),
        (json!({"hostname": "-a"}), "hostname", "host name"),
        (json!({"stop": {"signal": "NOPE"}}), "stop.signal", "not a signal"),
        (json!({"stop": {"grace_ms": 600_001}}), "stop.grace_ms", "10 minutes"),
        (json!({"expires_at": "2001-01-01T00:00:00Z"}), "expires_at", "future"),
        (json!({"runtime": {"ulimits": {"nofile": -1}}}), "runtime.ulimits.nofile", "524288"),
        (json!({"runtime": {"ulimits": {"files": 1}}}), "runtime.ulimits.files", "nofile"),
        (json!({"runtime": {"sysctls": {"../../etc/x": "1"}}}), "runtime.sysctls", "name"),
        (json!({"runtime": {"tmpfs": ["/."]}}), "runtime.tmpfs", "mount point"),
        (json!({"runtime": {"dns": ["example.com"]}}), "runtime.dns[0]", "IP address"),
    ] {
        refused::<CreateSandbox>(body, field, words);
    }
}

#[test]
fn a_bad_command_field_is_refused_by_its_path_alone_or_beside_a_sandbox() {
    for (body, field, words) in [
        (json!({}), "command", "required"),
        (json!({"command": []}), "command", "empty"),
        (json!({"command": ["a", 1]}), "command", "list of strings"),
        (json!({"command": "a", "timeout": 1}), "timeout", "timeout_ms"),
        (json!({"command": "a", "user": "a:"}), "user", "UID:GID"),
        (json!({"command": "a", "stdin": "!", "encoding": "base64"}), "stdin", "base64"),
        (json!({"tty": {"cols": 80}}), "tty.rows", "required"),
        (json!({"tty": {"cols": 0, "rows": 1}}), "tty.cols", "at least 1"),
        (json!({"tty": {"cols": 1, "rows": 1, "x": 1}}), "tty.x", "unknown field"),
    ] {
        refused::<CommandRequest>(body.clone(), field, words);
        refused::<RunOnce>(body, field, words);
    }
}

#[test]
fn the_product_label_is_reserved_at_creation_and_later() {
    let body = json!({"metadata": {"product": "x"}});
    assert_eq!(parse::<CreateSandbox>(&body).unwrap_err().code, ErrorCode::ReservedMetadata);
    assert_eq!(parse::<UpdateSandbox>(&body).unwrap_err().code, ErrorCode::ReservedMetadata);
}

#[test]
fn dockers_spellings_of_the_runtime_mean_the_same_as_ours() {
    let ours = json!({"runtime": {
        "ulimits": {"core": -1}, "tmpfs": {"/a": "", "/b": "size=1m"}, "sysctls": {"vm.x": "1"},
    }});
    let dockers = json!({"runtime": {
        "ulimits": [{"name": "core", "soft": -1, "hard": -1}],
        "tmpfs": ["/a", "/b:size=1m"],
        "sysctls": {"vm.x": 1},
    }});
    assert_eq!(parse::<CreateSandbox>(&ours).unwrap(), parse(&dockers).unwrap());
}

#[test]
fn a_one_off_run_splits_into_a_sandbox_and_a_command() {
    let body = json!({
        "image": "i", "env": {"A": "1"}, "command": ["x"], "cwd": "/", "user": "u", "stdin": "eA==",
        "open_stdin": true, "timeout_ms": 1, "encoding": "base64", "tty": {"cols": 1, "rows": 1},
    });
    let run: RunOnce = parse(&body).unwrap();
    assert_eq!(run.sandbox.env["A"], "1");
    assert_eq!(run.command.stdin_bytes().unwrap(), b"x");
    assert_eq!(serde_json::to_value(&run).unwrap(), body);

    let schema = serde_json::to_value(<RunOnce as utoipa::PartialSchema>::schema()).unwrap();
    assert!(body.as_object().unwrap().keys().all(|key| schema["properties"].get(key).is_some()));
}

#[test]
fn a_patch_leaves_absent_keys_alone_and_removes_null_ones() {
    let before = json!({"name": "a", "env": {"A": "1"}, "stop": {"signal": "INT", "grace_ms": 5}});
    let patch = json!({"name": null, "metadata": {"k": "v"}, "stop": {"grace_ms": null}});
    let after = json!({"env": {"A": "1"}, "metadata": {"k": "v"}, "stop": {"signal": "INT"}});
    let update: UpdateSandbox = parse(&patch).unwrap();
    assert_eq!(serde_json::to_value(&update).unwrap(), patch);
    assert_eq!(update.applied_to(&parse(&before).unwrap()), parse(&after));
}

#[test]
fn a_patch_of_a_fixed_field_says_that_it_is_fixed() {
    refused::<UpdateSandbox>(json!({"hostname": "a"}), "hostname", "fixed");
    refused::<UpdateSandbox>(json!({"limits": {"vcpus": 2}}), "limits.vcpus", "fixed");
}

#[test]
fn an_error_never_repeats_a_secret() {
    let error = parse::<PutSecret>(&json!({"value": 123_456})).unwrap_err();
    assert!(!error.message.contains("123456"));
}

#[test]
fn a_label_filter_may_repeat() {
    let query: SandboxQuery = parse_query("label=a=1&status=failed&label=b%3D2%3D3").unwrap();
    assert_eq!(query.label, [("a".into(), "1".into()), ("b".into(), "2=3".into())]);
    assert_eq!(query.status, Some(SandboxStatus::Failed));
}

#[test]
fn a_bad_parameter_is_refused_by_name() {
    for (query, field) in [
        ("", "path"),
        ("path=", "path"),
        ("path=a&path=b", "path"),
        ("path=%FF", "path"),
        ("path=a%00", "path"),
        ("path=a&mode=999", "mode"),
        ("path=a&offset=-1", "offset"),
        ("path=a&colour=red", "colour"),
    ] {
        let error = parse_query::<WriteFileQuery>(query).unwrap_err();
        assert_eq!(error.field.as_deref(), Some(field), "{query}");
    }
}

#[test]
fn a_folder_is_named_in_the_query_or_the_body() {
    let expected = MakeDir { path: "/a".into(), user: None, mode: Some(Mode::from_bits(0o700)) };
    assert_eq!(MakeDir::parse("path=/a&mode=700", b""), Ok(expected.clone()));
    assert_eq!(MakeDir::parse("mode=0700", br#"{"path": "/a"}"#), Ok(expected));
}

#[test]
fn output_lines_have_their_documented_form() {
    for line in [
        json!({"offset": 1, "stream": "stderr", "data": "/wA="}),
        json!({"offset": 0, "dropped": 5}),
        json!({"exit": {"exit_code": 137, "signal": 9, "timed_out": true}}),
        json!({"error": {"code": "command_lost", "message": "m", "retryable": false}}),
    ] {
        let parsed: OutputLine = serde_json::from_value(line.clone()).unwrap();
        assert_eq!(serde_json::to_value(parsed).unwrap(), line);
    }
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_path_survives_a_query(path in "[^\\x00]{1,40}", bits in 0..=0o7777u32) {
        let mode = Some(Mode::from_bits(bits));
        let query = WriteFileQuery { path, mode, ..WriteFileQuery::default() };
        prop_assert_eq!(parse_query(&serde_urlencoded::to_string(&query).unwrap()), Ok(query));
    }

    #[test]
    fn any_query_is_read_or_refused_with_a_field(query in "((label|limit|status|x)=[%=a-f0-9é]{0,6}&?){0,4}") {
        if let Err(error) = parse_query::<SandboxQuery>(&query) {
            prop_assert!(error.field.is_some_and(|field| field != "."));
        }
    }
}
