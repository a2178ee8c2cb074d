//! Asking a guest what it can reach.

use std::sync::OnceLock;

pub use glac_testkit::World;
use glac_testkit::{Method, Sandbox, SendRequest, Value, json};

/// One of the shared world's, with the default image.
pub fn sandbox(fields: Value) -> Sandbox<'static> {
    World::shared().server.sandbox(fields)
}

pub fn text(sandbox: &Sandbox, field: &str) -> String {
    sandbox.get()[field].as_str().unwrap().into()
}

/// A shell line that prints the greeting at `HOST:PORT`, and fails if it is refused.
pub fn fetch(target: &str) -> String {
    let (host, port) = target.rsplit_once(':').unwrap();
    format!("busybox nc {} {port} -e sh -c 'head -n 1 >&3' 3>&1", host.trim_matches(['[', ']']))
}

/// Each is a list of `HOST:PORT`. A target that neither answers nor refuses fails the test.
#[track_caller]
pub fn assert_reaches(sandbox: &Sandbox, open: &str, closed: &str) {
    let targets = open.split_whitespace().chain(closed.split_whitespace());
    let script: String =
        targets.map(|it| format!("({}) >/dev/null 2>&1 && echo '{it}';", fetch(it))).collect();
    let reached = sandbox.sh(&(script + "true"));
    assert_eq!(Vec::from_iter(reached.lines()), Vec::from_iter(open.split_whitespace()));
}

/// Has it greet with its host name, at port 80 of all its addresses.
#[track_caller]
pub fn greet_from(sandbox: &Sandbox) {
    sandbox.exec(json!({"command": "busybox nc -ll -p 80 -e hostname"}));
    sandbox.until("grep -q ':0050 0*:0000 0A' /proc/net/tcp6");
}

#[track_caller]
pub fn token(sandbox: &Sandbox, scopes: &[&str]) -> String {
    sandbox.post("/tokens", json!({"scopes": scopes})).expect(201)["token"].as_str().unwrap().into()
}

/// The key of a second project on the shared server.
pub fn other_key() -> &'static str {
    static KEY: OnceLock<String> = OnceLock::new();
    KEY.get_or_init(|| World::shared().server.add_project())
}

/// A call by that project.
#[track_caller]
pub fn as_other(method: Method, path: &str, body: Option<Value>) -> glac_testkit::Reply {
    let request = World::shared().server.anonymous(method, path).bearer_auth(other_key());
    body.iter().fold(request, |request, body| request.json(body)).reply()
}
