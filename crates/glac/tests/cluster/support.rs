//! Sandboxes of the one image, and ways to tell what has become of them.

use std::net::TcpStream;

use glac_testkit::leaks::host_path;
use glac_testkit::{
    Bucket, Method, Node, Reply, Sandbox, SendRequest, Server, TestImage, Value, assert_has,
    eventually, json, patience, slowness,
};
use jiff::Timestamp;
use reqwest::blocking::RequestBuilder;
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

pub const MARK: &str = "echo memory >/dev/shm/mark; echo disk >/mark; sync";
pub const MARKS: &str = "cat /dev/shm/* /mark 2>/dev/null | xargs";

/// In seconds, for a cluster whose leases are to run out.
pub fn short_lease() -> u32 {
    4 * slowness()
}

/// The `checkpoint` of a sandbox that a test will wait for one of.
pub fn often() -> Value {
    json!({"every_seconds": 2 * slowness()})
}

pub fn import_image(server: &Server) {
    TestImage::service().import(server, "service");
}

/// What a request for a sandbox needs. It stays awake, and its port 80 is public.
pub fn of_small(fields: Value) -> Value {
    let mut all = json!({"image": "service", "sleep_after_seconds": null, "public_ports": [80]});
    all.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    all
}

#[track_caller]
pub fn small(server: &Server, fields: Value) -> Sandbox<'_> {
    running(server.sandbox(of_small(fields)))
}

#[track_caller]
pub fn running(sandbox: Sandbox<'_>) -> Sandbox<'_> {
    assert_eq!(sandbox.settled()["status"], "running", "{}", sandbox.get());
    sandbox
}

/// One that runs the service as a command, which a boot would not start again.
#[track_caller]
pub fn serving(server: &Server, fields: Value) -> Sandbox<'_> {
    let sandbox = small(server, fields);
    let said = sandbox.exec(json!({"command": ["/bin/service"]})).lines(0, true).next().unwrap();
    assert!(said["data"].is_string(), "{said}");
    sandbox
}

/// Makes a drive, and gives the `drives` of a sandbox that has it at `/data`.
#[track_caller]
pub fn drive(server: &Server, name: &str, durability: &str) -> Value {
    let fields = json!({"name": name, "size_bytes": 32 << 20, "durability": durability});
    server.post("/v1/drives", fields).expect(201);
    json!([{"name": name, "path": "/data"}])
}

/// The `volumes` of a sandbox that has one at `/data`.
pub fn volume(name: &str) -> Value {
    json!([{"name": name, "path": "/data", "size_bytes": 32 << 20}])
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).into()
}

pub fn time(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

/// A request to port 80 at this entry point, with no credential.
pub fn link(entry: &Server, sandbox: &Sandbox, path: &str) -> RequestBuilder {
    entry.anonymous(Method::POST, path).header("Host", format!("80-{}.localhost", sandbox.id))
}

/// A number that is its service's for as long as that process lives.
#[track_caller]
pub fn drawn(entry: &Server, sandbox: &Sandbox) -> u32 {
    link(entry, sandbox, "/").reply().greeting().drawn
}

pub fn socket(entry: &Server, sandbox: &Sandbox) -> WebSocket<TcpStream> {
    let stream = TcpStream::connect(&entry.address).unwrap();
    stream.set_read_timeout(Some(patience())).unwrap();
    tungstenite::client(format!("ws://80-{}.localhost/room", sandbox.id), stream).unwrap().0
}

/// Gives all that has been said in the room.
#[track_caller]
pub fn say(socket: &mut WebSocket<TcpStream>, words: &str) -> String {
    socket.send(Message::text(words)).unwrap();
    socket.read().unwrap().to_text().unwrap().into()
}

/// Checks that it is a 503 that tells a client to try again.
#[track_caller]
pub fn assert_unavailable(reply: &Reply, code: &str) {
    assert_eq!(reply.expect_error(503, code)["retryable"], true);
    assert!(reply.headers.contains_key("retry-after"), "{reply:?}");
}

/// Asks again for as long as the answer is `node_unavailable`.
#[track_caller]
pub fn once_available(request: impl Fn() -> RequestBuilder) -> Reply {
    let mut last = None;
    eventually("its host is available", || {
        let reply = last.insert(request().reply());
        if reply.status == 503 {
            assert_unavailable(reply, "node_unavailable");
        }
        reply.status != 503
    });
    last.unwrap()
}

/// The sandbox, as soon as it can be had. This does not wake it.
#[track_caller]
pub fn look_at(sandbox: &Sandbox) -> Value {
    once_available(|| sandbox.request(Method::GET, "")).expect(200)
}

#[track_caller]
pub fn events(sandbox: &Sandbox, kind: &str) -> Vec<Value> {
    let path = format!("/v1/events?sandbox={}&limit=1000", sandbox.id);
    let mut all = sandbox.server.get(&path).expect(200)["events"].as_array().unwrap().clone();
    all.retain(|event| event["type"] == kind);
    all
}

/// Waits for its one move from `from` to `to`, checks these details of it, and gives them all.
#[track_caller]
pub fn until_moved(sandbox: &Sandbox, [from, to]: [&Node; 2], details: Value) -> Value {
    let mut moves = Vec::new();
    eventually(&format!("{} has left {}", sandbox.id, from.name), || {
        moves = events(sandbox, "sandbox.moved");
        moves.retain(|event| event["data"]["from"] == from.name);
        !moves.is_empty()
    });
    let [moved] = &moves[..] else { panic!("{moves:?}") };
    assert_has(&moved["data"], details);
    assert_eq!(moved["data"]["to"], to.name, "{moved}");
    assert!(time(&moved["data"]["state_at"]) <= time(&moved["at"]), "{moved}");
    assert_eq!(look_at(sandbox)["host"], to.name);
    moved["data"].clone()
}

#[track_caller]
pub fn assert_never_moved(sandbox: &Sandbox) {
    assert_eq!(events(sandbox, "sandbox.moved"), Vec::<Value>::new());
}

/// Waits for a checkpoint of an instant after this one, and gives that instant.
#[track_caller]
pub fn until_checkpointed(sandbox: &Sandbox) -> Timestamp {
    let (now, mut last_at) = (Timestamp::now(), None);
    eventually("it has a new checkpoint", || {
        last_at = look_at(sandbox)["checkpoint"]["last_at"].as_str().map(|at| at.parse().unwrap());
        last_at > Some(now)
    });
    last_at.unwrap()
}

/// Waits until the control plane has heard from a host after this instant.
#[track_caller]
pub fn until_heard_from(control: &Server, host: &Node) {
    let now = Timestamp::now();
    eventually("the host reports in", || is_seen_since(&control.host(host), now));
}

/// A control plane that has just become active has seen none.
pub fn is_seen_since(host: &Value, since: Timestamp) -> bool {
    !host["last_seen_at"].is_null() && time(&host["last_seen_at"]) > since
}

/// Waits until no head is waiting to be sent.
#[track_caller]
pub fn until_sent(host: &Node) {
    let outbox = host_path(host, "disks/outbox");
    eventually("every head is sent", || outbox.read_dir().unwrap().next().is_none());
}

/// Waits until the store has all that a running sandbox has flushed to its root disk.
#[track_caller]
pub fn until_copied(bucket: &Bucket, host: &Node, sandbox: &Sandbox) {
    let sent = || bucket.requests("PUT", &format!("/heads/{}/", sandbox.id)).len();
    // The second upload from now is of an instant after this one.
    for _ in 0..2 {
        let before = sent();
        sandbox.sh("date +%s%N >>/stirred; sync /stirred");
        eventually("its root disk is copied", || sent() > before);
    }
    until_sent(host);
}

/// Puts it to sleep, and waits until the store has that.
#[track_caller]
pub fn sleep_in_store(bucket: &Bucket, host: &Node, sandbox: &Sandbox, tier: &str) {
    until_copied(bucket, host, sandbox);
    let sent = || bucket.requests("PUT", &format!("/heads/{}-state/", sandbox.id)).len();
    let before = sent();
    sandbox.sleep(tier);
    eventually("its state is sent", || sent() > before);
    until_sent(host);
}
