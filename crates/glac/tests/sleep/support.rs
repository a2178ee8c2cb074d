//! Watching a sandbox's state without waking it, and talking to it over raw TCP.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use glac_testkit::{Exec, Sandbox, Value, World, eventually, json, patience};

/// Those in which it keeps its memory.
pub const TIERS: [&str; 2] = ["paused", "saved"];

/// Several times what an idle sandbox of these tests takes to fall asleep.
const A_WHILE: Duration = Duration::from_secs(3);

/// A running busybox on the shared server. It sleeps only when it is told to, or has been
/// [left](leave) to.
#[track_caller]
pub fn small(fields: Value) -> Sandbox<'static> {
    running(World::shared().small(sleepless(fields)))
}

/// The same with the default image, which has Python.
#[track_caller]
pub fn full(fields: Value) -> Sandbox<'static> {
    running(World::shared().server.sandbox(sleepless(fields)))
}

pub fn sleepless(mut fields: Value) -> Value {
    fields["sleep_after_seconds"] = Value::Null;
    fields
}

#[track_caller]
pub fn running(sandbox: Sandbox<'_>) -> Sandbox<'_> {
    assert_eq!(sandbox.settled()["status"], "running", "{}", sandbox.get());
    sandbox
}

/// From now on it sleeps after a second.
#[track_caller]
pub fn leave(sandbox: &Sandbox) {
    sandbox.patch(json!({"sleep_after_seconds": 1})).expect(200);
}

#[track_caller]
pub fn until(sandbox: &Sandbox, holds: impl Fn(&Value) -> bool) -> Value {
    let deadline = Instant::now() + patience();
    loop {
        let now = sandbox.get();
        if holds(&now) {
            return now;
        }
        assert!(Instant::now() < deadline, "it is still {now}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
pub fn until_asleep(sandbox: &Sandbox) -> Value {
    until(sandbox, |now| now["sleeping_since"].is_string())
}

#[track_caller]
pub fn until_awake_because(sandbox: &Sandbox, words: &str) {
    until(sandbox, |now| now["awake_because"].as_str().is_some_and(|why| why.contains(words)));
}

/// Checks that it gives this reason, and does not sleep.
#[track_caller]
pub fn assert_kept_awake(sandbox: &Sandbox, words: &str) {
    until_awake_because(sandbox, words);
    throughout(A_WHILE, || assert_eq!(sandbox.get()["status"], "running"));
}

/// Checks that `work`, and a while after it, leave it in the same sleep.
#[track_caller]
pub fn assert_sleeps_through(sandbox: &Sandbox, work: impl FnOnce()) {
    let since = until_asleep(sandbox)["sleeping_since"].take();
    work();
    std::thread::sleep(A_WHILE);
    assert_eq!(sandbox.get()["sleeping_since"], since, "{}", sandbox.get());
}

/// For what must not happen, the time that passes is the test's input.
pub fn throughout(time: Duration, mut step: impl FnMut()) {
    let since = Instant::now();
    while since.elapsed() < time {
        step();
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// All that a command has written so far. Reading it wakes nothing.
pub fn said(exec: &Exec) -> String {
    String::from_utf8(exec.lines(0, false).flat_map(|line| Exec::data(&line)).collect()).unwrap()
}

#[track_caller]
pub fn until_said(exec: &Exec, words: &str) {
    eventually(&format!("it says {words:?}"), || said(exec).contains(words));
}

/// Has it echo at port 7.
#[track_caller]
pub fn serve_echo(sandbox: &Sandbox) {
    sandbox.exec(json!({"command": "exec nc -ll -p 7 -e cat"}));
    sandbox.until("grep -q ':0007 0*:0000 0A' /proc/net/tcp6");
}

/// To a public port of its IPv6 address.
#[track_caller]
pub fn connect(sandbox: &Sandbox, port: u16) -> TcpStream {
    let stream =
        TcpStream::connect((sandbox.get()["ipv6_address"].as_str().unwrap(), port)).unwrap();
    stream.set_read_timeout(Some(patience())).unwrap();
    stream
}

#[track_caller]
pub fn assert_answers(mut stream: &TcpStream, question: &[u8], answer: &[u8]) {
    let mut got = vec![0; answer.len()];
    stream.write_all(question).and(stream.read_exact(&mut got)).unwrap();
    assert_eq!(String::from_utf8_lossy(&got), String::from_utf8_lossy(answer));
}

/// Leaves a mark that only its memory has.
#[track_caller]
pub fn mark(sandbox: &Sandbox) {
    sandbox.write("/dev/shm/mark", sandbox.id.clone()).expect(200);
}

#[track_caller]
pub fn assert_carried_on(sandbox: &Sandbox) {
    assert_eq!(sandbox.sh("cat /dev/shm/mark"), sandbox.id);
}
