//! The code interpreter.

use base64::prelude::{BASE64_STANDARD, Engine};
use glac_testkit::user::User;
use glac_testkit::{Method, Sandbox, SendRequest, Value, assert_has, eventually, json};
use rustix::process::Signal;

use crate::support::{server, server_with_code, started};

fn interpreter() -> Sandbox<'static> {
    server_with_code().sandbox(json!({"image": "glac/code"}))
}

#[track_caller]
fn run(sandbox: &Sandbox, request: Value) -> Value {
    sandbox.post("/code", request).expect(200)
}

/// The text of the code's last expression.
#[track_caller]
pub fn value_of(sandbox: &Sandbox, code: &str) -> String {
    let result = run(sandbox, json!({"code": code}));
    assert_eq!(result["error"], Value::Null, "{code}");
    result["results"][0]["data"]["text/plain"].as_str().unwrap_or_default().into()
}

fn contexts(sandbox: &Sandbox, query: &str) -> Value {
    sandbox.request(Method::GET, &format!("/contexts{query}")).reply().expect(200)
}

#[test]
fn the_kernel_is_up_and_unused_and_gives_output_errors_plots_and_tables() {
    let sandbox = interpreter();
    assert_eq!(sandbox.sh("pgrep -cf 'glac_code[.]kernel'"), "1");
    let code =
        "import sys; print('中'); print('e', file=sys.stderr); x = 6; 'pandas' in sys.modules, _";
    let expected = json!({
        "stdout": "中\n", "stderr": "e\n", "error": null, "execution_count": 1,
        "results": [{"main": true, "data": {"text/plain": "(True, '')"}}],
        "timed_out": false, "restarted": false, "truncated": false,
    });
    assert_eq!(run(&sandbox, json!({"code": code})), expected);

    let error = &run(&sandbox, json!({"code": "def f():\n    x / 0\nf()"}))["error"];
    assert_has(error, json!({"name": "ZeroDivisionError", "value": "division by zero"}));
    assert!(error["traceback"].as_str().unwrap().contains("line 2 in f\n    x / 0\n"), "{error}");

    let group = run(&sandbox, json!({"code": "raise ExceptionGroup('both', [OSError()])"}));
    assert_eq!(group["error"]["name"], "ExceptionGroup");
    let child = "import subprocess; subprocess.run(['cat'], input='中'.encode() * 50_000);";
    assert!(run(&sandbox, json!({"code": child}))["stdout"] == "中".repeat(50_000));

    let code = "import pandas; table = pandas.DataFrame({'a': [x]}); table.plot(); table";
    let [table, plot] =
        &run(&sandbox, json!({"code": code}))["results"].as_array().unwrap().clone()[..]
    else {
        panic!("there are not two results");
    };
    assert!(table["data"]["text/html"].as_str().unwrap().contains("<td>6</td>"), "{table}");
    assert_eq!([&table["main"], &plot["main"]], [true, false]);
    let png = BASE64_STANDARD.decode(plot["data"]["image/png"].as_str().unwrap()).unwrap();
    assert!(png.starts_with(b"\x89PNG") && png.len() > 2000);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_variable_lasts_through_sleep_and_is_separate_in_a_fork() {
    let (sandbox, sibling) = (interpreter(), interpreter());
    let draw = "import random, numpy; x = [1]; f'{random.random()} {numpy.random.rand()}'";
    let [one, other] = [&sandbox, &sibling].map(|it| value_of(it, draw));
    assert!(one.split(' ').zip(other.split(' ')).all(|(a, b)| a != b), "{one} {other}");
    drop(sibling);

    sandbox.patch(json!({"sleep_after_seconds": 2})).expect(200);
    eventually("it falls asleep", || sandbox.get()["status"] == "sleeping");
    sandbox.patch(json!({"sleep_after_seconds": null})).expect(200);
    sandbox.sleep("saved");
    assert_eq!(value_of(&sandbox, "x"), "[1]");

    let id = &sandbox.post("/fork", json!({})).expect(201)["sandboxes"][0]["id"];
    let fork = Sandbox { server: server(), id: id.as_str().unwrap().into() };
    assert_eq!(value_of(&fork, "x.append(2); x"), "[1, 2]");
    assert_eq!(value_of(&sandbox, "x"), "[1]");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn an_endless_loop_is_interrupted_and_its_context_kept() {
    let sandbox = interpreter();
    value_of(&sandbox, "import asyncio; x = 42");
    for (code, exception) in
        [("while True: pass", "KeyboardInterrupt"), ("await asyncio.Future()", "CancelledError")]
    {
        let result = run(&sandbox, json!({"code": code, "timeout_ms": 3000}));
        assert_has(&result, json!({"timed_out": true, "restarted": false}));
        assert_eq!(result["error"]["name"], exception);
    }

    let user = User::of(server());
    let endless = "'print(\"in\", flush=True)\nwhile True: pass'";
    let mut running = user.start(&format!("exec glac sandboxes code {} {endless}", sandbox.id));
    running.shows("in");
    assert_eq!(contexts(&sandbox, "")["contexts"][0]["busy"], true);
    running.signal(Signal::INT);
    assert!(running.end().expect(1).stderr.contains("KeyboardInterrupt"));
    assert_eq!(value_of(&sandbox, "x"), "42");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn contexts_are_separate_and_a_dead_kernel_is_reported_and_restarted() {
    let sandbox = interpreter();
    value_of(&sandbox, "x = 1");
    let other = |code| run(&sandbox, json!({"code": code, "context": "other"}));
    assert_eq!(other("y = 2; x")["error"]["name"], "NameError");
    let first = contexts(&sandbox, "?limit=1");
    assert_eq!(
        first["contexts"],
        json!([{"name": "default", "busy": false, "execution_count": 1, "cwd": "/root"}])
    );
    let rest = contexts(&sandbox, &format!("?cursor={}", first["next_cursor"].as_str().unwrap()));
    assert_eq!(
        [&rest["contexts"][0]["name"], &rest["next_cursor"]],
        [&json!("other"), &Value::Null]
    );

    let died = other("import os; os.kill(os.getpid(), 11)");
    assert_eq!([&died["error"]["name"], &died["restarted"]], [&json!("KernelDied"), &json!(true)]);
    assert!(died["error"]["value"].as_str().unwrap().ends_with("it died of signal 11"), "{died}");
    let anew = other("print('y' in globals())");
    assert_has(&anew, json!({"stdout": "False\n", "execution_count": 1, "restarted": false}));

    let delete = || sandbox.request(Method::DELETE, "/contexts/other").reply();
    assert_eq!(delete().status, 204);
    delete().expect_error(404, "not_found");
    assert_eq!(sandbox.sh("pgrep -cf 'glac_code[.]kernel'"), "1");
    assert_eq!(value_of(&sandbox, "x"), "1");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn code_has_the_variables_and_secrets_of_the_moment_and_keeps_its_own() {
    let secret =
        |value| server().request(Method::PUT, "/v1/secrets/code").json(&json!({"value": value}));
    secret("old").reply().expect(200);
    let fields = json!({"image": "glac/code", "env": {"A": "a"}, "secret_env": {"S": "code"}});
    let sandbox = server_with_code().sandbox(fields);
    let show = "import os; print(*map(os.environ.get, 'ABS'), os.getcwd())";
    let first = json!({"code": format!("{show}; os.environ['A'] = 'own'"), "env": {"B": "b"}, "cwd": "/tmp"});
    assert_eq!(run(&sandbox, first)["stdout"], "a b old /tmp\n");
    secret("new").reply().expect(200);
    assert_eq!(run(&sandbox, json!({"code": show}))["stdout"], "own None new /tmp\n");

    sandbox.sh("echo a = 1 >/tmp/here.py; echo a = 2 >/srv/there.py");
    let both = json!({"code": "import here, there; print(here.a, there.a)", "env": {"PYTHONPATH": "/srv"}});
    assert_eq!(run(&sandbox, both)["stdout"], "1 2\n");
}

#[test]
fn output_streams_as_it_comes_and_a_retry_gets_it_again_without_a_second_run() {
    use std::io::{BufRead, BufReader};
    let sandbox = interpreter();
    let code = "import os, time; print('a', flush=True)\nwhile not os.path.exists('/go'): time.sleep(.1)\n7";
    let lines = || {
        let request =
            sandbox.request(Method::POST, "/code?stream=true").header("Idempotency-Key", "k");
        let lines = BufReader::new(request.json(&json!({"code": code})).send().unwrap()).lines();
        lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap())
    };
    let first = lines().next().unwrap();
    assert!(first["stdout"].as_str().unwrap().starts_with('a'), "{first}");
    sandbox.write("/go", "").expect(200);
    let all = Vec::from_iter(lines());
    let [again, .., value, end] = &all[..] else { panic!("{all:?}") };
    assert_eq!([again, &value["result"]["data"]["text/plain"]], [&first, &json!("7")]);
    assert_eq!(end["end"]["execution_count"], 1);
}

#[test]
fn a_wrong_image_or_request_is_refused_by_name() {
    let plain = server().sandbox(json!({"image": "small", "limits": {"memory_bytes": 128 << 20}}));
    for route in ["/code", "/code?stream=true"] {
        let refusal = plain.post(route, json!({"code": "1"}));
        refusal.expect_error(400, "invalid_image");
        assert!(refusal.text().contains("glac/code"));
    }
    for (field, value) in
        [("context", json!("A b")), ("timeout_ms", json!(0)), ("cwd", json!("/absent"))]
    {
        let refusal = plain.post("/code", json!({"code": "1", field: value}));
        assert_eq!(refusal.expect_error(400, "invalid_field")["field"], field);
    }
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn code_that_floods_or_will_not_stop_is_bounded_and_a_lost_kernel_is_reported_once() {
    let sandbox = interpreter();
    let flood =
        run(&sandbox, json!({"code": "for _ in range(14): print('a' * 2**20, flush=True)"}));
    assert_has(&flood, json!({"truncated": true, "error": null}));
    assert!((11 << 20..12 << 20).contains(&flood["stdout"].as_str().unwrap().len()));

    let deaf = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: pass";
    let killed = run(&sandbox, json!({"code": deaf, "timeout_ms": 3000}));
    assert_has(&killed, json!({"timed_out": true, "restarted": true}));
    let starved = run(&sandbox, json!({"code": "a = []\nwhile True: a.append(b'a' * 2**24)"}));
    assert!(starved["error"]["value"].as_str().unwrap().ends_with("lack of memory"), "{starved}");

    assert_eq!(value_of(&sandbox, "6 * 7"), "42");
    for (victim, gone) in [
        ("glac_code[.]kernel", "! ls -d /run/glac-code/kernel-*"),
        ("glac_cod[e]", "! pgrep python"),
    ] {
        sandbox.sh(&format!("pkill -f '{victim}'"));
        sandbox.until(gone);
        for restarted in [true, false] {
            let result = run(&sandbox, json!({"code": "1"}));
            assert_has(&result, json!({"restarted": restarted, "error": null}));
        }
    }

    let blocking = "import asyncio, time; asyncio.get_running_loop().call_later(1, lambda: (open('/in', 'w'), time.sleep(9999)));";
    value_of(&sandbox, blocking);
    sandbox.until("test -e /in");
    let blocked = run(&sandbox, json!({"code": "1", "timeout_ms": 100}));
    assert_has(&blocked, json!({"timed_out": true, "restarted": true}));
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn an_image_that_is_built_on_it_has_the_kernel_beside_a_service_and_after_a_restart() {
    let steps = json!([{"run": "echo 'answer = 42' >/root/mine.py"}]);
    let fields = json!({"image": "glac/code", "steps": steps, "start_command": "sleep 99999"});
    let template = server().post("/v1/templates", fields).expect(201);
    let sandbox = started(json!({"template": template["id"]}));
    assert_eq!(sandbox.sh("pgrep -cf 'glac_code[.]kernel'"), "1");
    assert_eq!(value_of(&sandbox, "import mine; mine.answer"), "42");
    sandbox.post("/restart", json!({})).expect(200);
    let anew = run(&sandbox, json!({"code": "print('mine' in globals())"}));
    assert_has(&anew, json!({"stdout": "False\n", "restarted": true}));
}
