//! Cubes through MCP.

use glac_testkit::{Cube, Method, SendRequest, Value, json};

use crate::support::*;

#[test]
fn a_model_can_deploy_read_roll_back_and_delete_a_cube() {
    let cube = Cube::unmade(shared());
    let call = |tool: &str, arguments: Value| {
        let params = json!({"name": tool, "arguments": arguments});
        let request = cube
            .server
            .request(Method::POST, "/mcp")
            .header("Accept", "application/json, text/event-stream");
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let result = request.json(&body).reply().expect(200)["result"].take();
        (text(&result["content"][0]["text"]), result["isError"] == true)
    };
    let (name, named) = (&cube.name, json!({"cube": cube.name}));
    assert!(call("cube_deploy", json!({"name": name})).0.contains("`image`: is required"));
    let first = json!({"name": name, "image": "service", "port": 80, "memory_mib": 128, "data_path": "/data"});
    assert!(call("cube_deploy", first).0.contains(&cube.host()));
    cube.get("?wait=true");
    assert!(!call("cube_deploy", json!({"name": name, "env": {"VERSION": "2"}})).1);
    assert_eq!(cube.get("?wait=true")["drive"]["path"], "/data");
    assert_eq!(cube.ask("/").greeting().version, "2");

    assert!(!call("cube_rollback", named.clone()).1);
    assert_eq!(cube.get("?wait=true")["version"], 1);
    assert!(call("cube_logs", named.clone()).0.contains("GET / 200"));
    assert!(call("cube_list", json!({})).0.contains(name));
    assert!(!call("cube_delete", named.clone()).1);
    assert!(call("cube_logs", named).1);
}
