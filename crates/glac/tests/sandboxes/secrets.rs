//! Secrets, and how they reach commands.

use std::process::Command;

use glac_testkit::{Method, SendRequest, Server, Value, json};

use crate::support::{all_pages, small, small_fields, small_with};

#[track_caller]
fn set(name: &str, value: &str) -> Value {
    let request = Server::shared().request(Method::PUT, &format!("/v1/secrets/{name}"));
    request.json(&json!({"value": value})).reply().expect(200)
}

#[test]
fn each_command_gets_the_value_that_is_current_when_it_starts() {
    set("rotated", "first");
    let sandbox = small_with(json!({"secret_env": {"TOKEN": "rotated"}}));
    let earlier = sandbox.exec(json!({"command": "cat; echo $TOKEN", "open_stdin": true}));
    set("rotated", "sécond\n'line'");
    assert_eq!(sandbox.sh("echo \"$TOKEN\""), "sécond\n'line'");
    earlier.feed("", true).expect(200);
    assert_eq!(earlier.output(), b"first\n");

    sandbox.patch(json!({"secret_env": {"OTHER": "rotated"}})).expect(200);
    assert_eq!(sandbox.sh("echo ${TOKEN-none} ${OTHER+set}"), "none set");
}

#[test]
fn a_missing_secret_is_refused_by_the_field_that_names_it() {
    let (server, sandbox) = (Server::shared(), small());
    let fields = json!({"secret_env": {"TOKEN": "fleeting"}});
    let create = server.post("/v1/sandboxes", small_fields(fields.clone()));
    let change = sandbox.patch(fields.clone());

    set("fleeting", "x");
    sandbox.patch(fields).expect(200);
    server.delete("/v1/secrets/fleeting").expect(204);
    server.delete("/v1/secrets/fleeting").expect_error(404, "not_found");
    for reply in [create, change, sandbox.post("/run", json!({"command": "true"}))] {
        assert_eq!(reply.expect_error(400, "invalid_field")["field"], "secret_env.TOKEN");
    }
}

#[test]
fn a_value_is_in_no_answer_and_in_no_record_on_the_host() {
    const VALUE: &str = "correct-horse-battery";
    let server = Server::shared();
    let stored = set("hidden", VALUE);
    let sandbox = small_with(json!({"secret_env": {"TOKEN": "hidden"}}));
    let exec = sandbox.exec(json!({"command": "echo ${#TOKEN} letters"}));
    assert_eq!(exec.output(), b"21 letters\n");

    let listed = all_pages("/v1/secrets?", "secrets", 1);
    assert!(listed.contains(&stored));
    let answers = json!([listed, sandbox.get(), exec.get(), server.log()]);
    assert!(!answers.to_string().contains(VALUE));

    // Disks and saved memory are the guests' own, and too large to search.
    let holds = |text: &str| {
        let mut find = Command::new("find");
        find.arg(&server.data_dir).args(["-xdev", "-type", "f", "("]);
        find.args(["-name", "*.db*", "-o", "-path", &format!("*{}*", exec.id), ")"]);
        let found = find.args(["-exec", "grep", "-lF", text, "{}", "+"]).output().unwrap();
        !found.stdout.is_empty()
    };
    assert!(holds("hidden") && holds("${#TOKEN}"));
    assert!(!holds(VALUE));
}
