//! Real services fall asleep, and then answer on a connection that was open before.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Once;
use std::thread;
use std::time::{Duration, Instant};

use glac_testkit::{Sandbox, TestImage, World, json, slowness};

use crate::support::*;

fn service(command: &str, port: u16) -> Sandbox<'static> {
    static IMPORTED: Once = Once::new();
    let server = &World::shared().server;
    IMPORTED.call_once(|| drop(TestImage::services().import(server, "services")));
    let fields = json!({"image": "services", "public_ports": [port]});
    let sandbox = running(server.sandbox(sleepless(fields)));
    let exec = sandbox.exec(json!({"command": command}));
    sandbox.until(&format!("grep -q ':{port:04X} 0*:0000 0A' /proc/net/tcp6"));
    assert_eq!(exec.get()["status"], "running", "{}", said(&exec));
    sandbox
}

fn assert_falls_asleep_for_good(sandbox: &Sandbox) {
    sandbox.patch(json!({"sleep_after_seconds": 2})).expect(200);
    assert_sleeps_through(sandbox, || thread::sleep(Duration::from_secs(2)));
    sandbox.sleep("saved");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn redis_sleeps_and_stays_asleep() {
    // Emulated on a busy machine, its usual ten beats a second take more than 2% of a core.
    let is_on_hardware = slowness() == 1 && std::env::var("GLAC_ACCEL").is_ok_and(|it| it == "kvm");
    let beats = if is_on_hardware { 10 } else { 1 };
    let sandbox = service(&format!("exec redis-server --protected-mode no --hz {beats}"), 6379);
    let client = connect(&sandbox, 6379);
    assert_answers(&client, b"SET kept yes\r\n", b"+OK\r\n");
    assert_falls_asleep_for_good(&sandbox);
    assert_answers(&client, b"GET kept\r\n", b"$3\r\nyes\r\n");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_node_server_with_a_ticker_sleeps_and_stays_asleep() {
    let program = "let ticks = 0, asked = 0; setInterval(() => ticks++, 1000); \
                   net.createServer(c => c.on(`data`, () => c.write(`${++asked}`))).listen(3000)";
    let sandbox = service(&format!("exec node -e '{program}'"), 3000);
    let client = connect(&sandbox, 3000);
    assert_answers(&client, b"?", b"1");
    // V8 tidies its heap on a timer of its own, which is owed once.
    sandbox.patch(json!({"sleep_after_seconds": 2})).expect(200);
    thread::sleep(Duration::from_secs(10));
    assert_falls_asleep_for_good(&sandbox);
    assert_answers(&client, b"?", b"2");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn an_idle_cron_sleeps_and_stays_asleep() {
    let sandbox = small(json!({}));
    // The wait that it begins with is owed, so the clock is set to make that short.
    let cron = sandbox.exec(json!({"command": "date -s 12:00:50; exec crond -f -L /log -c /tmp"}));
    sandbox.until("grep -q started /log");
    leave(&sandbox);
    let sleeps_through_a_minute = |_| {
        let since = until_asleep(&sandbox)["sleeping_since"].take();
        let end = Instant::now() + Duration::from_secs(62);
        let last = until(&sandbox, |now| now["sleeping_since"] != since || Instant::now() > end);
        last["sleeping_since"] == since
    };
    // So is one that it sets while it is still busy starting.
    assert!((0..3).any(sleeps_through_a_minute), "it wakes every minute");
    assert_eq!(cron.get()["status"], "running", "{}", said(&cron));
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn postgresql_sleeps_and_wakes_briefly_for_its_housekeeping() {
    let start = "echo 'postgres:x:70:70::/data:/bin/sh' >>/etc/passwd; mkdir /data; chown 70 /data
        exec su postgres -c 'PATH=/usr/lib/postgresql/15/bin:$PATH
            initdb --no-sync --no-locale /data && echo host all all all trust >/data/pg_hba.conf &&
            exec postgres -D /data -h :: -k /tmp'";
    let sandbox = service(start, 5432);
    let mut client = None;
    glac_testkit::eventually("it takes clients", || {
        let stream = connect(&sandbox, 5432);
        let is_in = exchange(&stream, b"", b"\0\x03\0\0user\0postgres\0\0").is_some();
        client = Some(stream);
        is_in
    });
    let query =
        |sql: &str| exchange(client.as_ref().unwrap(), b"Q", &[sql.as_bytes(), b"\0"].concat());
    query("SET my.kept = 'in-the-session'").unwrap();

    sandbox.patch(json!({"sleep_after_seconds": 2})).expect(200);
    let first = until_asleep(&sandbox)["sleeping_since"].take();
    sandbox.patch(json!({"sleep_after_seconds": 3600})).expect(200);
    until(&sandbox, |now| now["sleeping_since"].is_string() && now["sleeping_since"] != first);
    sandbox.post("/sleep", json!({"tier": "saved"})).expect(200);
    assert!(query("SHOW my.kept").unwrap().contains("in-the-session"));
}

/// Sends one message of PostgreSQL's protocol, and reads until the server is ready for the next.
fn exchange(mut stream: &TcpStream, kind: &[u8], body: &[u8]) -> Option<String> {
    stream.write_all(&[kind, &(body.len() as u32 + 4).to_be_bytes(), body].concat()).ok()?;
    let (mut answer, mut byte) = (Vec::new(), [0]);
    while !answer.ends_with(b"Z\0\0\0\x05I") {
        stream.read_exact(&mut byte).ok()?;
        answer.extend(byte);
    }
    Some(String::from_utf8_lossy(&answer).into_owned())
}
