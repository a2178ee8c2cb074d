//! Credentials for some uses of one sandbox.

use std::net::TcpStream;

use glac_testkit::{Method, SendRequest, Value, eventually, json};
use tokio_tungstenite::tungstenite;

use crate::support::{as_other, sandbox, token};

/// The scope that opens a route, if any does.
fn scope_of(path: &str) -> Option<&'static str> {
    let rest = path.strip_prefix("/v1/sandboxes/{id}/")?;
    match rest.split('/').next()? {
        "exec" if rest.ends_with("/tty") => Some("tty"),
        "exec" | "run" | "code" | "contexts" => Some("exec"),
        "files" => Some("files"),
        "ports" => Some("ports"),
        _ => None,
    }
}

#[test]
fn every_route_refuses_a_token_outside_its_scopes_or_its_sandbox() {
    const ALL: [&str; 4] = ["exec", "files", "tty", "ports"];
    let (sandbox, neighbour) = (sandbox(json!({})), sandbox(json!({})));
    let tokens = ALL.map(|scope| (scope, token(&sandbox, &[scope])));
    let neighbours = token(&neighbour, &ALL);
    let description = sandbox.server.get("/openapi.json").expect(200);
    let routes = description["paths"].as_object().unwrap();
    for (route, methods) in routes.iter().filter(|(route, _)| route.starts_with("/v1")) {
        let path = route.replace("{id}", &sandbox.id).replace("{exec}", "service");
        let path = path.replace("{port}", "80").replace("{name}", "x");
        for method in methods.as_object().unwrap().keys() {
            let status = |token: &str| {
                let request =
                    sandbox.server.anonymous(method.to_uppercase().parse().unwrap(), &path);
                request.bearer_auth(token).reply().status
            };
            for (scope, token) in &tokens {
                let is_open = scope_of(route) == Some(scope);
                assert_eq!(
                    ![401, 403].contains(&status(token)),
                    is_open,
                    "{scope}: {method} {route}"
                );
            }
            // What is malformed may be refused for that first.
            assert!([400, 403].contains(&status(&neighbours)), "{method} {route}");
        }
    }
}

#[test]
fn a_token_does_its_work_by_id_or_name_until_it_expires() {
    let (sandbox, neighbour) = (sandbox(json!({"name": "lent"})), sandbox(json!({})));
    let run = |id: &str, token: &str| {
        let request = sandbox.server.anonymous(Method::POST, &format!("/v1/sandboxes/{id}/run"));
        request.bearer_auth(token).json(&json!({"command": "echo hi"})).reply()
    };
    let lasting = token(&sandbox, &["exec"]);
    for id in [sandbox.id.as_str(), "lent"] {
        assert_eq!(run(id, &lasting).expect(200)["stdout"], "hi\n");
    }
    for id in [neighbour.id.as_str(), "absent"] {
        run(id, &lasting).expect_error(403, "forbidden");
    }

    let brief = sandbox.post("/tokens", json!({"scopes": ["exec"], "expires_in_seconds": 1}));
    let brief = brief.expect(201);
    assert!(brief["expires_at"].as_str().unwrap().ends_with('Z'));
    eventually("it expires", || run("lent", brief["token"].as_str().unwrap()).status == 401);

    drop(sandbox.request(Method::DELETE, "").reply());
    neighbour.patch(json!({"name": "lent"})).expect(200);
    run("lent", &lasting).expect_error(403, "forbidden");
}

#[test]
fn a_page_joins_a_terminal_with_a_token_in_the_url() {
    let sandbox = sandbox(json!({}));
    let exec = sandbox.exec(json!({"command": "echo shown; cat", "tty": {"cols": 80, "rows": 24}}));
    let (address, token) = (&sandbox.server.address, token(&sandbox, &["tty"]));
    let path = format!("/v1/sandboxes/{}/exec/{}/tty?sandbox_token={token}", sandbox.id, exec.id);
    let stream = TcpStream::connect(address).unwrap();
    let (mut socket, _) = tungstenite::client(format!("ws://{address}{path}"), stream).unwrap();
    let mut frames = std::iter::repeat_with(|| socket.read().unwrap());
    assert!(frames.find(|frame| frame.is_binary()).unwrap().into_data().starts_with(b"shown"));
}

#[test]
fn a_bad_request_for_a_token_is_refused_by_name() {
    let sandbox = sandbox(json!({}));
    let field = |body: Value| {
        sandbox.post("/tokens", body).expect_error(400, "invalid_field")["field"].take()
    };
    assert_eq!(field(json!({"scopes": []})), "scopes");
    assert_eq!(field(json!({"scopes": ["root"]})), "scopes[0]");
    assert_eq!(field(json!({"scopes": ["tty"], "expires_in_seconds": 0})), "expires_in_seconds");
    let path = format!("/v1/sandboxes/{}/tokens", sandbox.id);
    as_other(Method::POST, &path, Some(json!({"scopes": ["tty"]}))).expect_error(404, "not_found");
}
