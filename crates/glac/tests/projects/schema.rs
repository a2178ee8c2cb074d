//! The API against its own OpenAPI document, by schemathesis.

use std::process::Command;

use glac_testkit::{Server, json};

use crate::support::{server, small, text};

/// `fixed` are parameters that are given these values, in place of made-up ones.
fn check(server: &Server, key: &str, choice: &[&str], fixed: &str) {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("schemathesis.toml"), format!("[parameters]\n{fixed}")).unwrap();
    let examples = std::env::var("GLAC_SCHEMA_EXAMPLES").unwrap_or("8".into());
    let mut run = Command::new(glac_testkit::installed("schemathesis/bin/schemathesis"));
    run.current_dir(&dir).args(["run", &format!("{}/openapi.json", server.url())]).args(choice);
    run.args(["--header", &format!("Authorization: Bearer {key}"), "--max-examples", &examples]);
    run.args(["--seed", "1", "--phases", "fuzzing", "--mode", "all", "--request-timeout", "170"]);
    run.args(["--suppress-health-check", "all", "--no-shrink", "--no-color", "--checks"]);
    run.arg("not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance");
    let ran = run.output().unwrap();
    let said = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
    assert!(ran.status.success() && said.contains("passed"), "{said}");
}

#[test]
fn no_request_of_a_project_gets_a_5xx_or_an_answer_outside_the_schema() {
    let server = server(&[]);
    let sandbox = small(&server, json!({}));
    let exec = sandbox.exec(json!({"command": "echo a"})).id;
    let key = text(&server.post("/v1/projects/default/keys", json!({})).expect(201)["key"]);
    // Each new sandbox would cost a boot, and the tests of this program wait on the same cores.
    let plan = json!({"max_running_instances": 2, "max_vcpus": 1, "max_memory_bytes": 128 << 20});
    server.patch("/v1/plans/paid", plan).expect(200);

    let inside = "^/v1/sandboxes/.id./";
    let fixed = format!("id = '{}'\nexec = '{exec}'\nfollow = false", sandbox.id);
    check(
        &server,
        &key,
        &["--include-path-regex", inside, "--exclude-operation-id", "restart_sandbox"],
        &fixed,
    );
    check(&server, &key, &["--exclude-path-regex", inside, "--exclude-tag", "operator"], &fixed);
    check(&server, &key, &["--include-operation-id", "restart_sandbox"], "");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn no_request_of_the_operator_gets_a_5xx_or_an_answer_outside_the_schema() {
    let server = server(&[]);
    check(&server, &server.key(), &["--include-tag", "operator"], "id = 'default'");
}
