//! What keeps a sandbox awake, one thing at a time. Holds are in their own file.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use glac_testkit::{Method, SendRequest, Site, Terminal, assert_has, json};

use crate::support::*;

#[test]
fn left_alone_it_sleeps_and_nothing_that_only_reads_wakes_it() {
    let sandbox = small(json!({}));
    let shell = sandbox.exec(json!({"tty": {"cols": 80, "rows": 24}}));
    let mut follower = shell.lines(0, true);
    follower.next().unwrap();
    assert_has(&sandbox.get(), json!({"awake_because": "it is set never to sleep"}));
    leave(&sandbox);
    assert_has(&until_asleep(&sandbox), json!({"sleep_tier": "paused", "awake_because": null}));

    assert_sleeps_through(&sandbox, || {
        sandbox.server.get("/v1/sandboxes").expect(200);
        sandbox.request(Method::GET, "/exec").reply().expect(200);
        sandbox.patch(json!({"metadata": {"seen": "yes"}})).expect(200);
        assert_eq!(shell.get()["status"], "running");
        for cols in 90..95 {
            Terminal::join(&shell, 0).control(json!({"resize": {"cols": cols, "rows": 30}}));
            thread::sleep(Duration::from_millis(100));
        }
    });
    shell.feed("stty size; exit\n", false).expect(200);
    assert!(follower.last().unwrap()["exit"].is_object());
    assert!(said(&shell).contains("30 94"), "{}", said(&shell));
}

#[test]
fn a_call_keeps_it_awake_for_as_long_as_it_waits() {
    let sandbox = small(json!({}));
    let cat = sandbox.exec(json!({"command": ["cat"], "open_stdin": true}));
    leave(&sandbox);
    thread::scope(|scope| {
        let waiting = scope.spawn(|| cat.wait().expect(200));
        assert_kept_awake(&sandbox, "is waiting on it");
        cat.feed("", true).expect(200);
        assert_eq!(waiting.join().unwrap()["exit_code"], 0);
    });
    until_asleep(&sandbox);

    let mut upload = TcpStream::connect(&sandbox.server.address).unwrap();
    let (id, key) = (&sandbox.id, sandbox.server.key());
    let head = format!("Host: glac\r\nAuthorization: Bearer {key}\r\nContent-Length: 2");
    write!(upload, "PUT /v1/sandboxes/{id}/files?path=/slow HTTP/1.1\r\n{head}\r\n\r\na").unwrap();
    assert_kept_awake(&sandbox, "is waiting on it");
    assert_answers(&upload, b"b", b"HTTP/1.1 200");
    until_asleep(&sandbox);
}

#[test]
fn a_request_keeps_it_awake_to_its_last_byte_and_a_silent_websocket_does_not() {
    let sandbox = full(json!({}));
    let site = Site::start(&sandbox, "::", 8000);
    let _silent = site.socket();
    let mut events = BufReader::new(site.request(Method::GET, "/events").send().unwrap());
    events.read_line(&mut String::new()).unwrap();
    leave(&sandbox);
    assert_kept_awake(&sandbox, "is waiting on it");
    site.request(Method::GET, "/go").reply().expect(200);
    events.read_to_end(&mut Vec::new()).unwrap();
    until_asleep(&sandbox);
}

#[test]
fn a_program_that_computes_keeps_it_awake() {
    let sandbox = small(json!({}));
    let spin = sandbox.exec(json!({"command": "while :; do :; done"}));
    leave(&sandbox);
    assert_kept_awake(&sandbox, "using the CPU");
    spin.request(Method::POST, "/kill").json(&json!({})).reply().expect(200);
    until_asleep(&sandbox);
}

#[test]
fn packets_keep_it_awake_and_the_connection_that_they_came_on_does_not() {
    let sandbox = small(json!({"public_ports": [7]}));
    // Nothing reads them, so they cost its programs no time.
    sandbox.exec(json!({"command": "exec nc -ll -p 7 -e sleep 9999"}));
    sandbox.until("grep -q ':0007 0*:0000 0A' /proc/net/tcp6");
    let mut stream = connect(&sandbox, 7);
    thread::scope(|scope| {
        let watching = scope.spawn(|| {
            sandbox.patch(json!({"sleep_after_seconds": 2})).expect(200);
            assert_kept_awake(&sandbox, "packets");
        });
        while !watching.is_finished() {
            stream.write_all(b".").unwrap();
            thread::sleep(Duration::from_millis(100));
        }
    });
    until_asleep(&sandbox);
}

#[test]
fn its_host_sends_it_no_packet_unasked_when_it_wakes_on_a_new_link() {
    let sandbox = small(json!({}));
    // As on Firecracker, whose device does not filter multicast.
    sandbox.sh("ip link set eth0 promisc on");
    let received = "cat /sys/class/net/eth0/statistics/rx_packets";
    let before = sandbox.sh(received);
    sandbox.sleep("saved");
    assert_eq!(sandbox.sh(&format!("sleep 2; {received}")), before);
}

#[test]
fn a_connection_that_it_has_made_keeps_it_awake_unless_that_is_to_a_member() {
    let member = small(json!({"project_network": true}));
    serve_echo(&member);
    let sandbox = small(json!({"project_network": true}));
    let open = |host: &str| {
        let nc = sandbox.exec(json!({"command": ["nc", host, "7"], "open_stdin": true}));
        nc.feed("open\n", false).expect(200);
        until_said(&nc, "open");
        nc
    };
    let inside = open(&member.id);
    leave(&sandbox);
    for (host, shown) in [("203.0.113.1", "203.0.113.1:7"), ("2001:db8::1", "[2001:db8::1]:7")] {
        let outside = open(host);
        assert_kept_awake(&sandbox, &format!("connection open to {shown}"));
        outside.feed("", true).expect(200);
        until_asleep(&sandbox);
    }
    member.sleep("saved");
    inside.feed("again\n", false).expect(200);
    until_said(&inside, "again");
}

#[test]
fn a_ticker_does_not_undo_a_sleep_that_is_asked_for_or_prevent_one_with_its_threads() {
    let sandbox = full(json!({}));
    let ticker = "import _thread, time\nprint(flush=True)\n\
                  while True: time.sleep(0.5); _thread.start_new_thread(int, ())";
    until_said(&sandbox.exec(json!({"command": ["python3", "-S", "-c", ticker]})), "\n");
    // A slow machine may use up the time for settling before the ticker's owed beat has come.
    glac_testkit::eventually("it stays asleep", || {
        sandbox.sleep("paused");
        thread::sleep(Duration::from_secs(2));
        sandbox.get()["status"] == "sleeping"
    });
    sandbox.sh("true");
    sandbox.patch(json!({"sleep_after_seconds": 2})).expect(200);
    until_asleep(&sandbox);
}

#[test]
fn a_timer_that_is_near_keeps_it_awake_if_it_is_owed() {
    let sandbox = full(json!({"wake_for_timers": "all"}));
    let ticker = "import time\nprint(flush=True)\nwhile True: time.sleep(4)";
    until_said(&sandbox.exec(json!({"command": ["python3", "-S", "-c", ticker]})), "\n");
    leave(&sandbox);
    assert_kept_awake(&sandbox, "timer is about to fire");
    sandbox.patch(json!({"wake_for_timers": null})).expect(200);
    assert_sleeps_through(&sandbox, || thread::sleep(Duration::from_secs(2)));
}
