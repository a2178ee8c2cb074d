//! When a service counts as ready, and what its user is told when it never does.

use glac_testkit::{Method, SendRequest, json};

use crate::support::*;

#[test]
fn with_a_path_a_service_is_ready_only_once_it_answers_below_400() {
    // The path of a folder, without its last slash, answers 302.
    let line = format!("(sleep 2; mkdir /tmp/health) & {HTTPD}");
    let ready = json!({"port": 8000, "path": "/health"});
    let sandbox = shared().sandbox(small(json!({"start_command": line, "ready": ready})));
    sandbox.sh("test -d /tmp/health");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn start_runs_the_images_own_program_as_its_user_and_so_does_the_ready_command() {
    let options = [
        "--config.user=user",
        "--config.env=FROM=image",
        "--config.workingdir=/tmp",
        "--config.entrypoint=sh",
        "--config.entrypoint=-c",
        "--config.cmd=echo $(id -u) $PWD $FROM $ASKED; sleep 2; touch up; exec sleep 9999",
    ];
    image().config(&options).import(shared(), "app");
    let ready = json!({"command": "test -e /tmp/up && echo $(id -u) $FROM $ASKED >> /tmp/checks"});
    let fields = json!({"image": "app", "start": true, "env": {"ASKED": "yes"}, "ready": ready});
    let sandbox = shared().sandbox(small(fields));
    assert_eq!(sandbox.sh("cat /tmp/checks"), "1000 image yes");
    assert_eq!(output(&service(&sandbox)), "1000 /tmp image yes\n");
    assert_has(&sandbox.get(), json!({"start": true, "start_command": null}));
    let listed = sandbox.request(Method::GET, "/exec").reply();
    assert!(!listed.text().contains("test -e"), "the checks are not listed: {}", listed.text());
}

#[test]
fn with_no_ready_a_service_must_run_for_a_second_in_the_foreground() {
    let start = |command| shared().sandbox(small(json!({"start_command": command})));
    let [lasting, daemon] = [json!(["sleep", "9999"]), json!(["httpd", "-p", "8000"])].map(start);
    assert_has(&service(&lasting).get(), json!({"status": "running"}));
    let failure = failure(&daemon.settled(), "start_failed");
    assert!(failure.contains("exited with 0") && failure.ends_with("wrote nothing"), "{failure}");
}

#[test]
fn a_service_that_exits_fails_all_who_wait_with_its_last_2000_bytes() {
    let fields = json!({"start_command": "seq 100000; exit 3", "ready": {"port": 8000}});
    let written: String = (1..=100_000).map(|n| format!("{n}\n")).collect();
    for sandbox in &[(); 2].map(|()| shared().sandbox(small(fields.clone()))) {
        let failure = failure(&sandbox.settled(), "start_failed");
        let (why, output) = failure.split_once('\n').unwrap();
        assert!(why.contains("exited with 3"), "{why}");
        assert_eq!(output, written[written.len() - 2000..].trim());
        sandbox.post("/run", json!({"command": ":"})).expect_error(409, "sandbox_failed");
    }
    assert!(!shared().log().contains("99999\n"), "a user's output is not the operator's to read");
}

#[test]
fn a_service_that_is_not_ready_in_time_fails_with_the_last_answer_and_its_output() {
    let ready = json!({"port": 8000, "path": "/missing", "timeout_ms": 6000});
    let fields = json!({"start_command": format!("echo serving; {HTTPD}"), "ready": ready});
    let failure = failure(&shared().sandbox(small(fields)).settled(), "ready_timeout");
    assert!(failure.contains("6000 ms: GET /missing on port 8000 answers 404"), "{failure}");
    assert!(failure.ends_with("\nserving"), "{failure}");
}

#[test]
fn start_with_an_image_that_names_no_program_fails_with_the_remedy() {
    let sandbox = shared().sandbox(small(json!({"start": true})));
    assert!(failure(&sandbox.settled(), "invalid_image").contains("give `start_command`"));
}
