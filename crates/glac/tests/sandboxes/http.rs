//! What holds on every route: keys, the form of errors, and the stated limits.

use std::io::Read;

use glac_testkit::{Method, Reply, SendRequest, Server, Value, json};
use reqwest::blocking::Body;

use crate::support::{MIB, assert_has, begin, small, small_fields, small_with};

#[track_caller]
fn assert_refuses(reply: Reply, field: &str, words: &str) {
    let error = reply.expect_error(400, "invalid_field");
    assert_has(&error, json!({"field": field, "retryable": false}));
    assert!(error["message"].as_str().unwrap().contains(words), "{error}");
}

/// Every operation under `/v1` that the server's own document lists.
fn operations() -> Vec<(Method, String)> {
    let document = Server::shared().anonymous(Method::GET, "/openapi.json").reply().expect(200);
    let mut operations = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys().filter(|_| path != "/healthz") {
            let path = path.replace(['{', '}'], "");
            operations.push((method.to_uppercase().parse().unwrap(), path));
        }
    }
    assert!(operations.len() > 30);
    operations
}

#[test]
fn every_route_needs_a_key_but_health_and_the_document() {
    let server = Server::shared();
    assert_eq!(server.anonymous(Method::GET, "/healthz").reply().expect(200)["status"], "ok");
    let key = server.key();
    for (method, path) in operations() {
        let request = || server.anonymous(method.clone(), &path);
        for request in [
            request(),
            request().bearer_auth(&key[..key.len() - 1]),
            request().header("Authorization", format!("Basic {key}")),
        ] {
            let reply = request.reply();
            assert_eq!(reply.status, 401, "{method} {path}");
            reply.expect_error(401, "unauthorized");
            assert_eq!(reply.headers["www-authenticate"], "Bearer");
        }
    }
}

#[test]
fn every_route_refuses_an_unknown_parameter_by_name() {
    for (method, path) in operations() {
        let reply = Server::shared().request(method, &format!("{path}?colour=red")).reply();
        assert_refuses(reply, "colour", "unknown");
    }
}

#[test]
fn every_failure_has_the_same_form() {
    let (server, sandbox) = (Server::shared(), small());
    let create = |body| server.request(Method::POST, "/v1/sandboxes").body(body).reply();
    create("{").expect_error(400, "invalid_json");
    create("[]").expect_error(400, "invalid_json");
    create(r#"{"metadata": {"product": "a"}}"#).expect_error(400, "reserved_metadata");
    assert_refuses(create(r#"{"imgae": "small"}"#), "imgae", "unknown");
    assert_refuses(create(r#"{"limits": {"vcpus": "two"}}"#), "limits.vcpus", "two");
    assert_refuses(create(r#"{"expires_at": "2001-01-01T00:00:00Z"}"#), "expires_at", "future");
    assert_refuses(sandbox.post("/run", json!({})), "command", "required");
    assert_refuses(server.get("/v1/sandboxes?cursor=x"), "cursor", "next_cursor");
    assert_refuses(server.get("/v1/sandboxes?limit=0"), "limit", "1000");

    let no_command = format!("/v1/sandboxes/{}/exec/exe-00000000000000000000", sandbox.id);
    for path in
        ["/x", "/v1/x", "/v1/sandboxes/x", "/v1/sandboxes/%FF", "/v1/sandboxes/%00", &no_command]
    {
        server.get(path).expect_error(404, "not_found");
    }
    server.delete("/v1/sandboxes").expect_error(405, "method_not_allowed");
}

#[test]
fn a_json_body_may_be_4_mib_and_a_longer_one_is_refused_unread() {
    let sandbox = small();
    let body = |len: usize| {
        let (start, end) = (r#"{"command": "wc -c", "stdin": ""#, r#""}"#);
        let input = len - start.len() - end.len();
        ([start, &"x".repeat(input), end].concat(), input)
    };
    let run = |body: Body| sandbox.request(Method::POST, "/run").body(body).reply();
    let (longest, input) = body(4 * MIB);
    assert_eq!(run(longest.into()).expect(200)["stdout"], format!("{input}\n"));
    let (too_long, _) = body(4 * MIB + 1);
    run(too_long.clone().into()).expect_error(413, "too_large");
    run(Body::new(std::io::Cursor::new(too_long))).expect_error(413, "too_large");

    let mut status = [0; 12];
    begin("POST /v1/sandboxes", "Content-Length: 9999999999", b"").read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
}

#[test]
fn variables_may_come_to_256_kib_and_labels_to_64() {
    let env = |extra: usize| {
        let value = "x".repeat((64 << 10) - 1);
        json!({"W": value, "X": value, "Y": value, "Z": value.clone() + &"x".repeat(extra)})
    };
    let labels = |count: usize| -> Value { (0..count).map(|key| (key.to_string(), "")).collect() };
    let sandbox = small_with(json!({"env": env(0), "metadata": labels(64)}));
    assert_eq!(sandbox.sh("echo ${#W} ${#Z}"), "65535 65535");

    let create = |fields| sandbox.server.post("/v1/sandboxes", small_fields(fields));
    assert_refuses(create(json!({"env": env(1)})), "env", "256 KiB");
    assert_refuses(create(json!({"metadata": labels(65)})), "metadata", "64");
}

#[test]
fn a_size_must_be_possible_and_within_the_plan() {
    let create = |limits| Server::shared().post("/v1/sandboxes", json!({"limits": limits}));
    for mib in [126, 129] {
        assert_refuses(create(json!({"memory_bytes": mib * MIB})), "limits.memory_bytes", "2 MiB");
    }
    for limits in [json!({"vcpus": 1000}), json!({"memory_bytes": 1u64 << 50})] {
        create(limits).expect_error(403, "plan_size_exceeded");
    }
}
