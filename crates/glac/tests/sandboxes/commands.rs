//! Starting, feeding and ending commands.

use glac_testkit::{Exec, Method, SendRequest, Server, Value, eventually, json};

use crate::support::{
    all_pages, assert_has, begin_post, in_parallel, small, small_fields, small_with,
};

#[track_caller]
fn kill(exec: &Exec, body: Value) -> Value {
    exec.request(Method::POST, "/kill").json(&body).reply().expect(200);
    exec.wait().expect(200)
}

#[test]
fn a_result_tells_how_the_command_ended() {
    let sandbox = small();
    let run = |command: Value| sandbox.run(json!({"command": command}));
    let result = run(json!("echo out; echo err >&2; sleep 0.1; exit 3"));
    assert_has(&result, json!({"exit_code": 3, "signal": null, "timed_out": false}));
    assert_has(&result, json!({"stdout": "out\n", "stderr": "err\n", "truncated": false}));
    assert!(result["duration_ms"].as_u64().unwrap() >= 100);
    assert!(result["id"].as_str().unwrap().starts_with("exe-"));
    assert_eq!(run(json!(["echo", "$A  *"]))["stdout"], "$A  *\n");
    assert_eq!(run(json!(["no-such-program"]))["exit_code"], 127);
    assert_eq!(run(json!(["/etc/passwd"]))["exit_code"], 126);
    assert_has(&run(json!("kill -USR1 $$")), json!({"exit_code": 138, "signal": 10}));
}

#[test]
fn the_environment_is_the_images_then_the_sandboxs_then_the_calls() {
    let sandbox = small_with(json!({"env": {"B": "sandbox", "C": "sandbox"}}));
    let call = json!({"command": ["tool"], "env": {"C": "call"}});
    assert_eq!(sandbox.run(call)["stdout"], "image sandbox call\n");
    let other_path = json!({"command": ["tool"], "env": {"PATH": "/bin"}});
    assert_eq!(sandbox.run(other_path)["exit_code"], 127);
}

#[test]
fn a_user_gets_its_groups_and_home_as_they_are_now() {
    let sandbox = small();
    sandbox.sh("echo staff:x:50:user >>/etc/group");
    for (user, expected) in [
        (None, "0 0 /root /root\n"),
        (Some("user"), "1000 1000 50 /home/user /home/user\n"),
        (Some("1234"), "1234 0 / /\n"),
        (Some("1234:50"), "1234 50 / /\n"),
    ] {
        let call = json!({"command": "echo $(id -u) $(id -G) $HOME $PWD", "user": user});
        assert_eq!(sandbox.run(call)["stdout"], expected);
    }
    assert_eq!(sandbox.run(json!({"command": "pwd", "cwd": "/opt"}))["stdout"], "/opt\n");
    for field in ["user", "cwd"] {
        let reply = sandbox.post("/run", json!({"command": "true", field: "absent"}));
        assert_eq!(reply.expect_error(400, "invalid_field")["field"], field);
    }
}

#[test]
fn input_ends_at_once_unless_it_is_kept_open() {
    let sandbox = small();
    assert_has(&sandbox.run(json!({"command": "cat"})), json!({"exit_code": 0, "stdout": ""}));
    assert_eq!(sandbox.run(json!({"command": "cat", "stdin": "é"}))["stdout"], "é");
    assert_eq!(sandbox.run(json!({"command": "echo hi", "open_stdin": true}))["stdout"], "hi\n");
    let cat = sandbox.exec(json!({"command": "cat", "stdin": "a", "open_stdin": true}));
    assert_eq!(cat.feed("b", false).expect(200)["status"], "running");
    cat.feed("c", true).expect(200);
    assert_eq!(cat.output(), b"abc");
    cat.feed("d", false).expect_error(409, "command_ended");
}

#[test]
fn output_is_bytes_until_the_last_step() {
    let sandbox = small();
    assert_eq!(sandbox.sh(r"printf '\344'; sleep .2; printf '\270\255'"), "中");
    assert_eq!(sandbox.sh(r"printf '\377\000'"), "\u{fffd}\0");
    let call = json!({"command": r"cat; printf '\376' >&2", "stdin": "/wA=", "encoding": "base64"});
    assert_has(&sandbox.run(call), json!({"stdout": "/wA=", "stderr": "/g=="}));
}

#[test]
fn a_background_child_neither_holds_the_call_nor_dies_with_it() {
    let sandbox = small();
    assert_eq!(sandbox.sh("mkfifo /go; (cat /go; seq 30000 && touch /alive) & echo hi"), "hi");
    sandbox.sh("echo late >/go");
    sandbox.until("test -e /alive");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn orphans_are_reaped_no_exit_code_is_stolen_and_the_last_256_stay() {
    let sandbox = small();
    let first = sandbox.exec(json!({"command": "true"}));
    first.wait().expect(200);
    in_parallel(500, 20, |_| {
        assert_eq!(sandbox.run(json!({"command": "sleep 0.1 & exit 7"}))["exit_code"], 7);
    });
    let kept = all_pages(&format!("/v1/sandboxes/{}/exec?", sandbox.id), "execs", 100);
    assert_eq!(kept.len(), 256);
    first.request(Method::GET, "").reply().expect_error(404, "not_found");
    sandbox.until("! grep -s 'State:.Z' /proc/[0-9]*/status | grep -q . && ! pidof sleep");
}

#[test]
fn a_signal_reaches_the_group_and_a_kill_or_a_timeout_everything() {
    let sandbox = small();
    let family = "/bin/sleep 600 & setsid /bin/sleep 601 & wait";
    let start = || {
        let exec = sandbox.exec(json!({"command": family}));
        sandbox.until("test $(pidof sleep | wc -w) = 2");
        exec
    };
    assert_has(&kill(&start(), json!({"signal": "KILL"})), json!({"exit_code": 137, "signal": 9}));
    sandbox.until("! pidof sleep");

    let result = sandbox.run(json!({"command": family, "timeout_ms": 1000}));
    assert_has(&result, json!({"exit_code": 137, "timed_out": true}));
    sandbox.until("! pidof sleep");

    assert_has(&kill(&start(), json!({})), json!({"exit_code": 143, "timed_out": false}));
    sandbox.until("grep -q 601 /proc/$(pidof sleep)/cmdline");
}

#[test]
fn a_command_outlives_its_caller() {
    let sandbox = small();
    let command = json!({"command": "mkfifo /go; cat /go >/got"});
    let caller = begin_post(&format!("/v1/sandboxes/{}/run", sandbox.id), command);
    sandbox.until("test -p /go");
    drop(caller);
    sandbox.sh("echo on >/go");
    sandbox.until("grep on /got");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_sandbox_runs_1024_commands_at_once_and_refuses_the_next() {
    let sandbox = Server::shared().sandbox(json!({}));
    let sleep = json!({"command": ["/bin/sleep", "3600"]});
    let first = sandbox.exec(sleep.clone());
    in_parallel(1023, 8, |_| drop(sandbox.exec(sleep.clone())));
    let reply = sandbox.post("/exec", sleep);
    let refusal = reply.expect_error(429, "rate_limited");
    assert!(refusal["retryable"] == true && reply.headers.contains_key("retry-after"));
    assert!(refusal["message"].as_str().unwrap().contains("1024"), "{refusal}");
    kill(&first, json!({}));
    assert_eq!(sandbox.sh("echo ok"), "ok");
}

#[test]
fn a_sandbox_for_one_request_goes_with_its_answer_or_its_caller() {
    let server = Server::shared();
    let path = "/v1/sandboxes/one-request";
    let body = |command| {
        small_fields(json!({"name": "one-request", "env": {"B": "mine"}, "command": command}))
    };
    assert_eq!(server.post("/v1/run", body("tool")).expect(200)["stdout"], "image mine image\n");
    server.get(path).expect_error(404, "not_found");

    let caller = begin_post("/v1/run", body("sleep 3600"));
    eventually("it runs", || server.get(&format!("{path}/exec")).text().contains("running"));
    drop(caller);
    eventually("it is gone", || server.get(path).status == 404);
}

#[test]
fn racing_retries_of_a_command_run_it_once() {
    let sandbox = small();
    let send = |command: &str| {
        let request = sandbox.request(Method::POST, "/run").header("Idempotency-Key", "k");
        request.json(&json!({"command": command})).reply()
    };
    in_parallel(8, 8, |_| assert_eq!(send("echo x >>/f; cat /f").expect(200)["stdout"], "x\n"));
    send("true").expect_error(400, "invalid_field");
    assert_eq!(sandbox.read("/f"), b"x\n");
}

#[test]
fn a_retry_of_a_one_off_run_does_not_run_it_again() {
    let send = || {
        let request = Server::shared().request(Method::POST, "/v1/run");
        let body = small_fields(json!({"command": "exit 3"}));
        request.header("Idempotency-Key", "once").json(&body).reply()
    };
    assert_eq!(send().expect(200)["exit_code"], 3);
    send().expect_error(404, "not_found");
}
