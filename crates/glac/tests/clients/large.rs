//! `glac/agents` and `glac/desktop`, which `scripts/test-images` builds.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::OnceLock;

use glac_testkit::manual::blocks;
use glac_testkit::outside::Daemon;
use glac_testkit::{Method, Sandbox, SendRequest, Value, eventually, json};

use crate::manual::run_example;
use crate::support::{client, node_tests, passes, pytest, repo, server, started, world};

const MODEL: &str = "http://203.0.113.1:8099";

fn large(image: &str) -> Sandbox<'static> {
    started(
        json!({"image": image, "limits": {"memory_bytes": 2u64 << 30}, "sleep_after_seconds": null}),
    )
}

/// Starts the stand-in model on the test host.
fn model() -> &'static str {
    static SERVING: OnceLock<Daemon> = OnceLock::new();
    let line =
        format!("python3 {}/tests/clients/model.py 203.0.113.1 8099", env!("CARGO_MANIFEST_DIR"));
    let world = world();
    SERVING.get_or_init(|| world.outside.namespace.run(|| Daemon::start(&line)));
    eventually("the model listens", || std::net::TcpStream::connect("203.0.113.1:8099").is_ok());
    MODEL
}

#[track_caller]
fn desktop(sandbox: &Sandbox, words: &[&str], input: &str) {
    run_slow(sandbox, &[&["glac-desktop"], words].concat(), input);
}

/// For a command that may take longer than a test waits for one answer. It must succeed.
#[track_caller]
fn run_slow(sandbox: &Sandbox, command: &[&str], input: &str) {
    let ran = sandbox.exec(json!({"command": command, "stdin": input, "timeout_ms": 900_000}));
    while ran.get()["status"] == "running" {
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    assert_eq!(ran.get()["exit_code"], 0, "{}", String::from_utf8_lossy(&ran.output()));
}

#[test]
#[ignore = "scripts/test-images builds its images"]
fn the_python_sdk_works_the_agents_and_the_desktop() {
    drop(["glac/agents", "glac/desktop"].map(large));
    passes(pytest("sdk/python/tests/large").env("GLAC_TEST_MODEL_URL", model()));
}

#[test]
#[ignore = "scripts/test-images builds its images"]
fn the_typescript_sdk_works_the_agents_and_the_desktop() {
    drop(["glac/agents", "glac/desktop"].map(large));
    passes(node_tests("tests/large").env("GLAC_TEST_MODEL_URL", model()));
}

#[test]
#[ignore = "scripts/test-images builds its images"]
fn their_examples_work() {
    let redirected = format!("env={{'ANTHROPIC_BASE_URL': '{}'}}, limits=", model());
    let agents = blocks("docs/agents.md", "python").concat().replace("limits=", &redirected);
    let said = run_example("python", &agents, &[("ANTHROPIC_API_KEY", "test-key")]);
    assert!(said.ends_with("result\nheard: Now make it shorter\n"), "{said}");
    let said = run_example("python", &blocks("docs/desktop.md", "python").concat(), &[]);
    assert!(said.starts_with("http://6080-sbx-"), "{said}");
}

#[test]
#[ignore = "scripts/test-images builds its image"]
fn an_agents_git_has_the_token_and_cancelling_ends_its_tools() {
    let sandbox = large("glac/agents");
    let put = server().request(Method::PUT, "/v1/secrets/git").json(&json!({"value": "t0ken"}));
    put.reply().expect(200);
    sandbox.patch(json!({"secret_env": {"GH_TOKEN": "git"}})).expect(200);
    let asked = json!({"command": "git credential fill", "stdin": "url=https://github.com/a/b\n", "user": "user", "cwd": "/"});
    let filled = sandbox.run(asked);
    assert!(filled["stdout"].as_str().unwrap().contains("password=t0ken\n"), "{filled}");

    let run = sandbox.exec(json!({
        "command": ["glac-run-agent", "codex"], "user": "user", "cwd": "/home/user",
        "stdin": "run: sudo setsid sleep 9999 & sleep 9999",
        "env": {"CODEX_API_KEY": "test-key", "OPENAI_BASE_URL": format!("{}/v1", model())},
    }));
    run_slow(&sandbox, &["sh"], "until [ $(pgrep -cfx 'sleep 9999') = 2 ]; do sleep 2; done");
    run.request(Method::POST, "/kill").json(&json!({})).reply().expect(200);
    assert_eq!(run.wait().expect(200)["exit_code"], 143);
    sandbox.until("! pgrep -u user && ! pgrep -x sleep");
}

#[test]
#[ignore = "scripts/test-images builds its image"]
fn a_window_gets_any_text_and_each_action_of_the_mouse_also_after_a_restart() {
    let sandbox = large("glac/desktop");
    sandbox.post("/restart", json!({})).expect(200);
    // xterm then reports the mouse as text: the button, the column and row, and M or m for down or up.
    let record = r"stty raw -echo; printf '\033[?1000h\033[?1006h'; exec cat >/tmp/got";
    desktop(&sandbox, &["launch", "xterm", "-fullscreen", "-e", "sh", "-c", record], "");
    sandbox.until("test -e /tmp/got");
    let text = String::from_iter("-a É é 😀 $(x) \"".chars().chain('一'..'亿'));
    desktop(&sandbox, &["type"], &text);
    for action in ["press ctrl+a", "click 5 5 right 2", "scroll 5 5 down 1", "drag 5 5 5 799"] {
        desktop(&sandbox, &Vec::from_iter(action.split(' ')), "");
    }
    let expected = format!("{text}\x01{}^65;1;1M^0;1;1M^0;1;", "^2;1;1M^2;1;1m".repeat(2));
    let got = || String::from_utf8_lossy(&sandbox.read("/tmp/got")).replace("\x1b[<", "^");
    eventually("the drag ends", || got().contains("^0;1;1M") && got().ends_with('m'));
    assert!(got().starts_with(&expected) && !got().ends_with(";1;1m"), "{:?}", got());
}

#[test]
#[ignore = "scripts/test-images builds its image"]
fn the_viewer_shows_the_screen_in_a_browser_takes_keys_and_keeps_the_sandbox_awake() {
    let sandbox = large("glac/desktop");
    let window =
        ["launch", "xterm", "-fullscreen", "-bg", "magenta", "-e", "sh", "-c", "cat >/tmp/got"];
    desktop(&sandbox, &window, "");
    let ask = format!(
        "from glac import *; print(Desktop(Glac().sandboxes.get('{}')).viewer_url())",
        sandbox.id
    );
    let url = run_example("python", &ask, &[]);
    sandbox.sleep("saved");

    let mut viewer = client("node");
    viewer
        .arg(repo().join("crates/glac/tests/clients/viewer.js"))
        .args([url.trim(), &server().address]);
    let mut viewer = viewer.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let said = BufReader::new(viewer.stdout.take().unwrap()).lines().next();
    assert_eq!(said.unwrap().unwrap(), "typed");
    sandbox.until("grep -x 'from the viewer' /tmp/got");
    assert_eq!(
        sandbox.patch(json!({"sleep_after_seconds": 2})).expect(200)["awake_connections"],
        1
    );
    assert!(viewer.wait().unwrap().success());
    eventually("it sleeps", || sandbox.get()["sleep_tier"] != Value::Null);
}

#[test]
#[ignore = "scripts/test-images builds its image"]
fn the_browser_opens_a_page_and_runs_its_script() {
    let sandbox = large("glac/desktop");
    sandbox.write("/tmp/page.html", "<script>document.title = 'is ' + 6 * 7</script>").expect(200);
    desktop(&sandbox, &["launch", "browser", "file:///tmp/page.html"], "");
    run_slow(&sandbox, &["sh"], "until wmctrl -l | grep 'is 42'; do sleep 5; done");
}
