//! Prometheus's metrics, and the log.

use std::time::Duration;

use glac_testkit::{Method, SendRequest, Value, assert_has, eventually, json};

use crate::support::{run_true, server, small};

#[test]
fn metrics_count_calls_by_route_and_sandboxes_by_state() {
    let server = server(&[]);
    let [woken, asleep] = [(); 2].map(|()| small(&server, json!({})));
    woken.sleep("paused");
    run_true(&woken).expect(200);
    asleep.sleep("saved");
    server.request(Method::from_bytes(b"BREW").unwrap(), "/made-up").reply().expect(404);

    let metrics = server.get("/metrics");
    assert!(metrics.headers["content-type"].as_bytes().starts_with(b"text/plain; version=0.0.4"));
    let text = metrics.text();
    for line in [
        r#"glac_sandboxes{state="running"} 1"#,
        r#"glac_sandboxes{state="saved"} 1"#,
        r#"glac_sandboxes{state="paused"} 0"#,
        r#"glac_requests_total{method="POST",route="/v1/sandboxes/{id}/sleep",status="200"} 2"#,
        r#"glac_requests_total{method="other",route="unknown",status="404"} 1"#,
        r#"glac_events_total{type="sandbox.slept"} 2"#,
        r#"glac_wake_duration_seconds_count{tier="paused"} 1"#,
        "glac_host_memory_reserved_bytes 134217728",
    ] {
        assert!(text.lines().any(|it| it == line), "{line} in {text}");
    }
    assert!(!text.contains("sbx-"));

    let manual = include_str!("../../../../docs/operating.md");
    for name in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(manual.contains(name), "the manual lacks {name}");
    }
}

#[test]
fn each_answer_has_an_id_by_which_its_line_is_found_in_the_log() {
    let server = server(&["--log-format", "json"]);
    let line_of = |given: &str, path: &str| {
        let reply = server.request(Method::GET, path).header("X-Request-Id", given).reply();
        let id = reply.headers["x-request-id"].to_str().unwrap().to_owned();
        let log = server.log();
        let mut lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        (lines.find(|line| line["span"]["request_id"] == *id).unwrap(), id)
    };
    let (line, id) = line_of("trace-1", "/v1/sandboxes/absent?wait=true");
    assert_has(&line, json!({"method": "GET", "path": "/v1/sandboxes/absent", "status": 404}));
    assert_eq!(
        (&*id, &line["span"]["project"]),
        ("trace-1", &server.get("/v1/project").expect(200)["id"])
    );

    let (_, id) = line_of("a\" b", "/v1/sandboxes/a/exec/b/tty?sandbox_token=hunter2");
    assert!(
        id.len() == 24
            && !server.log().contains("hunter2")
            && !server.log().contains(&server.key())
    );
}

#[test]
fn a_call_whose_client_hangs_up_is_logged_too() {
    let server = server(&[]);
    let sandbox = small(&server, json!({}));
    let request = sandbox.request(Method::POST, "/run").json(&json!({"command": "sleep 999"}));
    assert!(request.timeout(Duration::from_secs(1)).send().unwrap_err().is_timeout());
    eventually("it is logged", || server.log().contains("status=499"));
}
