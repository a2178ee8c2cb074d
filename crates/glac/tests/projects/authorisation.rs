//! Every route, against every credential that must not open it.

use std::collections::{BTreeMap, BTreeSet};

use glac_testkit::{Method, SendRequest, Value, json};

use crate::support::{call, server, small, text};

const SCOPES: [&str; 4] = ["exec", "files", "tty", "ports"];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Access {
    Anyone,
    Operator,
    /// It acts on the key's own project, whichever that is.
    OwnProject,
    /// It names something that one project has.
    Object,
    /// The same, and a token with this scope will do.
    Scoped(&'static str),
}

/// For each operation: who may call it, and a query and a body that are valid.
fn cases() -> BTreeMap<&'static str, (Access, &'static str, Value)> {
    use Access::*;
    let (none, empty, file) = (Value::Null, json!({}), "?path=/tmp/a");
    let command = json!({"command": "true"});
    let cube = json!({"name": "mine", "image": "small", "port": 80, "secret_env": {"A": "mine"}});
    let groups = [
        (Anyone, "", &none, "health"),
        (Operator, "", &none, "metrics list_hosts list_accounts get_account delete_account"),
        (Operator, "", &none, "list_plans get_plan delete_plan list_projects get_project"),
        (Operator, "", &none, "delete_project list_keys revoke_key get_project_usage"),
        (Operator, "", &none, "get_host drain_host readmit_host remove_host"),
        (
            Operator,
            "",
            &empty,
            "update_account update_plan update_project create_key update_prices",
        ),
        (Operator, "", &json!({"name": "a"}), "create_account create_plan create_project"),
        (OwnProject, "", &none, "list_sandboxes list_snapshots list_templates list_images"),
        (
            OwnProject,
            "",
            &none,
            "list_secrets list_ssh_keys list_events get_own_project get_prices",
        ),
        (OwnProject, "?group_by=sandbox", &none, "get_usage"),
        (OwnProject, "", &json!({"spend_cap_usd": 0}), "update_own_project"),
        (OwnProject, "", &json!({"value": "theirs"}), "put_secret"),
        (OwnProject, "", &json!({"public_key": "none"}), "create_ssh_key"),
        (OwnProject, "", &none, "create_upload"),
        (Object, "", &none, "get_upload"),
        (OwnProject, "?name=small", &none, "import_image"),
        (OwnProject, "", &json!({"image": "glac/absent"}), "pull_image"),
        (Object, "", &json!({"snapshot": "mine"}), "create_sandbox"),
        (Object, "", &json!({"template": "mine", "command": "true"}), "run_once"),
        (OwnProject, "", &json!({"secret_env": {"A": "mine"}}), "create_template"),
        (Object, "", &none, "get_sandbox delete_sandbox get_sandbox_metrics get_snapshot"),
        (Object, "", &none, "delete_snapshot get_template get_template_logs delete_template"),
        (Object, "", &none, "get_image delete_image delete_secret get_ssh_key delete_ssh_key"),
        (Object, "", &empty, "update_sandbox restart_sandbox sleep_sandbox create_snapshot"),
        (Object, "", &empty, "fork_sandbox update_drive fork_drive"),
        (OwnProject, "", &none, "list_drives list_volumes"),
        (OwnProject, "", &json!({"name": "mine", "size_bytes": 16 << 20}), "create_drive"),
        (Object, "", &none, "get_drive delete_drive get_volume delete_volume"),
        (OwnProject, "", &none, "list_apps"),
        (OwnProject, "", &cube, "create_app"),
        (OwnProject, "", &json!({"apps": [cube]}), "create_deployment"),
        (Object, "", &none, "get_app delete_app list_versions get_version app_logs app_metrics"),
        (Object, "", &none, "get_deployment"),
        (Object, "", &empty, "create_version roll_back"),
        (Object, "", &json!({"scopes": ["exec"]}), "create_token"),
        (Scoped("exec"), "", &command, "run exec"),
        (Scoped("exec"), "", &none, "list_execs get_exec read_output write_stdin kill_exec"),
        (Scoped("exec"), "", &json!({"code": "1"}), "run_code"),
        (Scoped("exec"), "", &none, "list_contexts delete_context interrupt_context"),
        (Scoped("tty"), "", &none, "attach_terminal"),
        (Scoped("ports"), "", &none, "get_port_link"),
        (Scoped("files"), file, &none, "read_file write_file delete_file stat_file list_files"),
        (Scoped("files"), file, &none, "watch_files"),
        (Scoped("files"), file, &none, "make_dir"),
        (Scoped("files"), file, &json!({"size_bytes": 0}), "update_file"),
        (Scoped("files"), file, &json!({"target": "b"}), "make_symlink"),
        (Scoped("files"), "", &json!({"from": "/tmp/a", "to": "/tmp/b"}), "move_file"),
    ];
    let each = groups.into_iter().flat_map(|(access, query, body, names)| {
        names.split(' ').map(move |name| (name, (access, query, body.clone())))
    });
    each.collect()
}

#[test]
fn every_route_refuses_no_key_another_projects_key_and_a_token_without_its_scope() {
    let server = server(&[]);
    let volume = json!({"volumes": [{"name": "mine", "path": "/mine", "size_bytes": 16 << 20}]});
    let (sandbox, neighbour) = (small(&server, json!({})), small(&server, volume));
    let volume = text(&neighbour.get()["volumes"][0]["id"]);
    let exec = sandbox.exec(json!({"command": "true"})).id;
    let id = |made: glac_testkit::Reply| text(&made.expect(201)["id"]);
    let snapshot = id(sandbox.post("/snapshots", json!({"name": "mine"})));
    let template = id(server.post("/v1/templates", json!({"name": "mine", "image": "small"})));
    let drive = id(server.post("/v1/drives", json!({"name": "mine", "size_bytes": 16 << 20})));
    let public_key =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";
    let ssh_key = id(server.post("/v1/ssh-keys", json!({"public_key": public_key})));
    let api_key = id(server.post("/v1/projects/default/keys", json!({})));
    call(&server, &server.key(), Method::PUT, "/v1/secrets/mine", json!({"value": "x"}))
        .expect(200);
    let upload = text(&server.post("/v1/uploads", json!("mine")).expect(201)["digest"]);
    // Its image cannot be pulled, so it takes no boot.
    let cube = json!({"name": "mine", "image": "127.0.0.1:1/absent", "port": 80});
    let app = id(server.post("/v1/apps", cube.clone()));
    let deployment = id(server.post("/v1/deployments", json!({"apps": [cube]})));
    let project = text(&server.get("/v1/project").expect(200)["id"]);
    let host = text(&sandbox.get()["host"]);
    let objects = BTreeMap::from([
        ("sandboxes", &*sandbox.id),
        ("snapshots", &snapshot),
        ("templates", &template),
        ("drives", &drive),
        ("apps", &app),
        ("deployments", &deployment),
        ("volumes", &volume),
        ("ssh-keys", &ssh_key),
        ("projects", &project),
        ("hosts", &host),
        ("images", "small"),
        ("secrets", "mine"),
        ("accounts", "default"),
        ("plans", "free"),
    ]);
    let token = |of: &glac_testkit::Sandbox, scopes: Vec<&str>| {
        text(&of.post("/tokens", json!({"scopes": scopes})).expect(201)["token"])
    };

    let (document, cases) = (server.get("/openapi.json").expect(200), cases());
    let mut walked = BTreeSet::new();
    for (pattern, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let name = operation["operationId"].as_str().unwrap();
            let (access, query, body) =
                cases.get(name).unwrap_or_else(|| panic!("{name} has no case"));
            walked.insert(name);
            let object = pattern.split('/').nth(2).and_then(|it| objects.get(it)).unwrap_or(&"");
            let path = (pattern.replace("contexts/{name}", "contexts/default"))
                .replace("{id}", object)
                .replace("{name}", object)
                .replace("{digest}", &upload)
                .replace("{exec}", &exec)
                .replace("{key}", &api_key)
                .replace("{version}", "1")
                .replace("{port}", "80")
                + query;
            let method = Method::from_bytes(method.to_uppercase().as_bytes()).unwrap();
            let with = |key: &str| call(&server, key, method.clone(), &path, body.clone());
            eprintln!("{name}");

            let anonymous = server.anonymous(method.clone(), &path).reply();
            assert_eq!(operation["security"].is_null(), *access == Access::Anyone);
            if *access == Access::Anyone {
                anonymous.expect(200);
                continue;
            }
            anonymous.expect_error(401, "unauthorized");
            with("glac_unknown").expect_error(401, "unauthorized");

            // A new one each time, so that what a stranger does to its own project changes no case.
            let foreign = with(&server.add_project());
            match access {
                Access::Operator => drop(foreign.expect_error(403, "forbidden")),
                Access::OwnProject => {
                    assert!([200, 201, 400].contains(&foreign.status), "{}", foreign.text());
                    let ids = [&sandbox.id, &snapshot, &template, &ssh_key, &project, &app];
                    assert!(
                        !ids.iter().any(|id| foreign.text().contains(*id)),
                        "{}",
                        foreign.text()
                    );
                }
                _ => drop(foreign.expect_error(404, "not_found")),
            }

            let others = SCOPES.into_iter().filter(|scope| *access != Access::Scoped(scope));
            with(&token(&sandbox, others.collect())).expect_error(403, "forbidden");
            with(&token(&neighbour, SCOPES.into())).expect_error(403, "forbidden");
            if let Access::Scoped(scope) = access {
                let allowed = with(&token(&sandbox, vec![scope]));
                assert!(![401, 403].contains(&allowed.status), "{}", allowed.text());
            }
        }
    }
    assert_eq!(walked, cases.into_keys().collect());

    for (kind, id) in objects.iter().filter(|(kind, _)| **kind != "secrets") {
        server.get(&format!("/v1/{kind}/{id}")).expect(200);
    }
    sandbox.patch(json!({"secret_env": {"S": "mine"}})).expect(200);
    assert_eq!(sandbox.sh("echo $S"), "x");
}
