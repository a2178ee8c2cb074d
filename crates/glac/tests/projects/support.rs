//! A server for each test, whose plans and prices it may change as it likes.

use glac_testkit::{
    Method, Namespace, Reply, Sandbox, SendRequest, Server, Value, eventually, json,
};

/// It moves the test onto a machine of its own, with no route out.
pub fn server(args: &[&str]) -> Server {
    Namespace::empty().enter();
    let server = Server::unstarted("data").stocked();
    serve(&server, args);
    server
}

pub fn serve(server: &Server, args: &[&str]) {
    server.start(&[&["--base-size", "1,128M", "--pool-size", "0"], args].concat());
}

pub fn restart(server: &Server, args: &[&str]) {
    server.end_with(libc::SIGKILL);
    serve(server, args);
}

/// The fields of a busybox that sleeps only when it is told to, unless `fields` say otherwise.
pub fn busybox(mut fields: Value) -> Value {
    fields["image"] = json!("small");
    fields.as_object_mut().unwrap().entry("sleep_after_seconds").or_insert(Value::Null);
    fields
}

/// A running one, with a mark that only its memory has.
#[track_caller]
pub fn small(server: &Server, fields: Value) -> Sandbox<'_> {
    let sandbox = server.sandbox(busybox(fields));
    sandbox.write("/dev/shm/mark", sandbox.id.clone()).expect(200);
    sandbox
}

#[track_caller]
pub fn assert_carried_on(sandbox: &Sandbox) {
    assert_eq!(sandbox.read("/dev/shm/mark"), sandbox.id.as_bytes());
}

#[track_caller]
pub fn run_true(sandbox: &Sandbox) -> Reply {
    sandbox.post("/run", json!({"command": "true"}))
}

#[track_caller]
pub fn until_tier(sandbox: &Sandbox, tier: &str) {
    eventually(&format!("it is {tier}"), || sandbox.get()["sleep_tier"] == tier);
}

/// Changes the plan of the operator's own account.
#[track_caller]
pub fn set_plan(server: &Server, fields: Value) {
    server.patch("/v1/plans/paid", fields).expect(200);
}

/// A call with another key than the operator's. Null is no body.
#[track_caller]
pub fn call(server: &Server, key: &str, method: Method, path: &str, body: Value) -> Reply {
    let request = server.anonymous(method, path).bearer_auth(key);
    if body.is_null() { request } else { request.json(&body) }.reply()
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

#[track_caller]
pub fn events(server: &Server, query: &str) -> Vec<Value> {
    let page = server.get(&format!("/v1/events?limit=1000&{query}")).expect(200);
    assert_eq!(page["next_cursor"], Value::Null);
    page["events"].as_array().unwrap().clone()
}

/// Each of its events as its type, tier and cause.
#[track_caller]
pub fn story(sandbox: &Sandbox) -> Vec<String> {
    let line = |event: &Value| {
        let words = [&event["type"], &event["data"]["tier"], &event["data"]["cause"]];
        Vec::from_iter(words.into_iter().filter_map(Value::as_str))
            .join(" ")
            .replace("sandbox.", "")
    };
    events(sandbox.server, &format!("sandbox={}", sandbox.id)).iter().map(line).collect()
}
