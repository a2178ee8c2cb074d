//! The sizes that the tests share, and the calls that make copies.

use std::sync::Once;

use glac_testkit::{Method, Sandbox, Server, TestImage, Value, json};

pub const MIB: u64 = 1 << 20;

/// Some faults of a restore show only with one vCPU, and others only with several.
pub const VCPUS: [u32; 2] = [1, 2];

/// The shared server, with the image `small`.
pub fn shared() -> &'static Server {
    static IMPORTED: Once = Once::new();
    IMPORTED.call_once(|| import_small(Server::shared()));
    Server::shared()
}

pub fn import_small(server: &Server) {
    TestImage::busybox().import(server, "small");
}

/// Starts a server of a test's own. It has no pool, so all that it holds the test has made.
pub fn serve(server: &Server) {
    server.start(&["--pool-size", "0"]);
}

pub fn empty_server() -> Server {
    let server = Server::unstarted("data");
    serve(&server);
    server
}

pub fn own_server() -> Server {
    let server = Server::unstarted("data").stocked();
    serve(&server);
    server
}

pub fn crash_and_serve(server: &Server) {
    server.end_with(libc::SIGKILL);
    serve(server);
}

#[track_caller]
pub fn small_on(server: &Server, vcpus: u32, mut fields: Value) -> Sandbox<'_> {
    fields["image"] = json!("small");
    fields["limits"] = json!({"vcpus": vcpus, "memory_bytes": 128 * MIB});
    server.sandbox(fields)
}

pub fn small_with(fields: Value) -> Sandbox<'static> {
    small_on(shared(), 1, fields)
}

pub fn small() -> Sandbox<'static> {
    small_with(json!({}))
}

/// One sandbox for each of [`VCPUS`].
pub fn of_each_size() -> impl Iterator<Item = Sandbox<'static>> {
    VCPUS.into_iter().map(|vcpus| small_on(shared(), vcpus, json!({})))
}

/// Dropping it deletes the snapshot.
pub struct Snapshot<'a> {
    server: &'a Server,
    pub record: Value,
}

impl<'a> Snapshot<'a> {
    #[track_caller]
    pub fn of(source: &Sandbox<'a>) -> Self {
        Self::with(source, json!({}))
    }

    #[track_caller]
    pub fn with(source: &Sandbox<'a>, fields: Value) -> Self {
        Self::recorded(source.server, source.post("/snapshots", fields).expect(201))
    }

    pub fn recorded(server: &'a Server, record: Value) -> Self {
        Self { server, record }
    }

    pub fn id(&self) -> &str {
        self.record["id"].as_str().unwrap()
    }

    pub fn path(&self) -> String {
        format!("/v1/snapshots/{}", self.id())
    }

    pub fn saved_memory(&self) -> u64 {
        self.record["saved_memory_bytes"].as_u64().unwrap()
    }

    #[track_caller]
    pub fn copy(&self) -> Sandbox<'a> {
        self.copy_with(json!({}))
    }

    #[track_caller]
    pub fn copy_with(&self, mut fields: Value) -> Sandbox<'a> {
        fields["snapshot"] = json!(self.id());
        self.server.sandbox(fields)
    }
}

impl Drop for Snapshot<'_> {
    fn drop(&mut self) {
        let _ = self.server.request(Method::DELETE, &self.path()).send();
    }
}

#[track_caller]
pub fn forks<'a>(source: &Sandbox<'a>, count: usize) -> Vec<Sandbox<'a>> {
    let forks =
        sandboxes_in(source.server, &source.post("/fork", json!({"count": count})).expect(201));
    assert_eq!(forks.len(), count);
    forks
}

#[track_caller]
pub fn fork<'a>(source: &Sandbox<'a>) -> Sandbox<'a> {
    forks(source, 1).remove(0)
}

pub fn sandboxes_in<'a>(server: &'a Server, answer: &Value) -> Vec<Sandbox<'a>> {
    let sandbox = |record: &Value| Sandbox { server, id: record["id"].as_str().unwrap().into() };
    answer["sandboxes"].as_array().unwrap().iter().map(sandbox).collect()
}

#[track_caller]
pub fn list(server: &Server, plural: &str) -> Vec<Value> {
    server.get(&format!("/v1/{plural}")).expect(200)[plural].as_array().unwrap().clone()
}

/// Leaves a word in its memory, and in a file that it has not flushed.
#[track_caller]
pub fn mark(sandbox: &Sandbox, word: &str) {
    sandbox.sh(&format!("echo {word} > /dev/shm/mark; echo {word} > /mark"));
}

#[track_caller]
pub fn assert_marked(sandbox: &Sandbox, word: &str) {
    assert_eq!(sandbox.sh(&uncached("cat /dev/shm/mark /mark")), format!("{word}\n{word}"));
}

/// Makes a shell line read what the disk holds.
pub fn uncached(line: &str) -> String {
    format!("sync && echo 3 > /proc/sys/vm/drop_caches && {line}")
}

/// Fills a file with bytes that nothing else has, and gives their checksum.
#[track_caller]
pub fn write_random(sandbox: &Sandbox, path: &str, mib: u64) -> String {
    let random = format!("dd if=/dev/urandom bs=1M count={mib} iflag=fullblock");
    sandbox.sh(&format!("set -o pipefail; {random} | tee {path} | md5sum"))
}

#[track_caller]
pub fn checksum(sandbox: &Sandbox, path: &str) -> String {
    sandbox.sh(&uncached(&format!("md5sum < {path}")))
}
