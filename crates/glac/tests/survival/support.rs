//! Starting servers, and telling a guest that carried on from one that booted again.

pub use glac_testkit::leaks::host_path;
use glac_testkit::{
    Method, Reply, Sandbox, SendRequest, Server, TestImage, Value, json, output_of,
};

pub const MIB: u64 = 1 << 20;

/// Every server of these tests is started here. It has no pool, so each VMM is one that a test made.
pub fn serve_with(server: &Server, args: &[&str]) {
    server.start(&[&["--base-size", "1,128M", "--pool-size", "0"], args].concat());
}

pub fn serve(server: &Server) {
    serve_with(server, &[]);
}

pub fn empty_server() -> Server {
    let server = Server::unstarted("data");
    serve(&server);
    server
}

/// A server that has the image of [`small`], and its template.
pub fn server() -> Server {
    let server = Server::unstarted("data").stocked();
    serve(&server);
    server
}

pub fn import_small(server: &Server) {
    TestImage::busybox().import(server, "small");
}

/// A running sandbox.
#[track_caller]
pub fn small(server: &Server) -> Sandbox<'_> {
    let sandbox = server.sandbox(json!({"image": "small"}));
    assert_eq!(sandbox.settled()["status"], "running", "{}", sandbox.get());
    sandbox
}

pub fn crash(server: &Server) {
    server.end_with(libc::SIGKILL);
}

pub fn crash_and_serve(server: &Server) {
    crash(server);
    serve(server);
}

/// Runs `glac host shutdown`, and gives what it said.
#[track_caller]
pub fn shut_down(server: &Server) -> String {
    output_of(&mut server.glac(&["host", "shutdown"]))
}

#[track_caller]
pub fn list(server: &Server, plural: &str) -> Vec<Value> {
    server.get(&format!("/v1/{plural}")).expect(200)[plural].as_array().unwrap().clone()
}

pub fn import(server: &Server, name: &str, archive: Vec<u8>) -> Reply {
    server.request(Method::POST, "/v1/images").query(&[("name", name)]).body(archive).reply()
}

/// Leaves one mark in its memory, and one on its disk by a write that is acknowledged.
#[track_caller]
pub fn mark(sandbox: &Sandbox) {
    for path in ["/dev/shm/mark", "/mark"] {
        sandbox.write(path, sandbox.id.clone()).expect(200);
    }
}

#[track_caller]
pub fn assert_carried_on(sandbox: &Sandbox) {
    assert_eq!(sandbox.sh("cat /dev/shm/mark /mark"), sandbox.id.repeat(2));
}

#[track_caller]
pub fn assert_booted_from_its_disk(sandbox: &Sandbox) {
    assert_eq!(sandbox.sh("ls /dev/shm; cat /mark; hostname"), sandbox.id.repeat(2));
}

#[track_caller]
pub fn assert_only_its_disk_is_left(sandbox: &Sandbox) {
    let now = sandbox.get();
    assert_eq!([&now["status"], &now["sleep_tier"]], ["sleeping", "disk"], "{now}");
}

/// A shell line that writes this many MiB to `path`, and flushes them.
pub fn write_data(path: &str, mib: u64) -> String {
    format!(
        "head -c 1048576 /dev/urandom > /dev/seed && {} > {path} && sync {path}",
        repeat_seed(mib)
    )
}

/// What [`write_data`] last wrote should sum to, worked out without the disk.
#[track_caller]
pub fn checksum_of_data(sandbox: &Sandbox, mib: u64) -> String {
    sandbox.sh(&format!("{} | md5sum", repeat_seed(mib)))
}

fn repeat_seed(times: u64) -> String {
    format!("cat $(yes /dev/seed | head -n {times})")
}

/// The checksum of a file as the disk has it.
#[track_caller]
pub fn checksum_on_disk(sandbox: &Sandbox, path: &str) -> String {
    sandbox.sh(&format!("echo 3 > /proc/sys/vm/drop_caches && md5sum < {path}"))
}

/// Checks that its start fails with these `words`, and that calls are told the same.
#[track_caller]
pub fn assert_fails(sandbox: &Sandbox, code: &str, words: &str) {
    let now = sandbox.settled();
    assert_eq!([&now["status"], &now["failure_code"]], ["failed", code], "{now}");
    let failure = now["failure"].as_str().unwrap();
    assert!(failure.contains(words), "{failure}");
    let error =
        sandbox.post("/run", json!({"command": "true"})).expect_error(409, "sandbox_failed");
    assert!(error["message"].as_str().unwrap().contains(failure), "{error}");
}
