//! The MCP server. Its tools are tested by the official client, in `mcp_test.py`.

use glac_testkit::{Method, SendRequest, json};

use crate::support::{passes, pytest, server, server_with_code};

#[test]
fn the_official_client_can_use_every_tool_over_both_transports() {
    server_with_code();
    passes(&mut pytest("crates/glac/tests/clients/mcp_test.py"));
}

#[test]
fn it_takes_a_projects_key_and_shows_no_other_project() {
    let sandbox =
        server().sandbox(json!({"image": "small", "limits": {"memory_bytes": 128 << 20}}));
    let params =
        json!({"name": "sandbox_run", "arguments": {"sandbox": sandbox.id, "command": "echo a"}});
    let call = |key: &str| {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let request = server().anonymous(Method::POST, "/mcp").bearer_auth(key).json(&message);
        request
            .header("Accept", "application/json, text/event-stream")
            .header("Host", "glac.test")
            .reply()
    };
    assert_eq!(
        call(&server().key()).expect(200)["result"]["content"][0]["text"],
        "a\n[exit code 0]"
    );

    call("glac_unknown").expect_error(401, "unauthorized");
    let token = sandbox.post("/tokens", json!({"scopes": ["exec"]})).expect(201);
    call(token["token"].as_str().unwrap()).expect_error(403, "forbidden");
    let foreign = call(&server().add_project());
    assert_eq!(foreign.expect(200)["result"]["isError"], true);
    assert!(foreign.text().contains("there is no sandbox"), "{}", foreign.text());
}
