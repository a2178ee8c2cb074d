//! Connections that are open while a sandbox sleeps, and those that keep it from sleeping.

use std::io::{ErrorKind, Read};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use glac_testkit::leaks::host_path;
use glac_testkit::{Namespace, Site, World, assert_has, json};
use rustix::net::sockopt;
use tokio_tungstenite::tungstenite::Message;

use crate::support::*;

/// Two that go unanswered break the connection.
fn send_keepalives(stream: &TcpStream, is_on: bool) {
    sockopt::set_tcp_keepidle(stream, Duration::from_secs(1)).unwrap();
    sockopt::set_tcp_keepintvl(stream, Duration::from_secs(1)).unwrap();
    sockopt::set_tcp_keepcnt(stream, 2 * glac_testkit::slowness()).unwrap();
    sockopt::set_socket_keepalive(stream, is_on).unwrap();
}

#[test]
fn keepalives_neither_break_a_sleepers_connection_nor_wake_it_whichever_server_answers() {
    let world = World::unstarted();
    world.serve(&[]);
    // The kernel forgets each connection before its next packet.
    let fabric = Namespace::at(&host_path(&world.server, "network/namespace"));
    fabric.sh("echo 1 >/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_established");
    let sandbox = running(world.small(sleepless(json!({"public_ports": [7]}))));
    serve_echo(&sandbox);
    let stream = connect(&sandbox, 7);
    for tier in TIERS {
        assert_answers(&stream, b"before", b"before");
        sandbox.sleep(tier);
        world.server.end_with(libc::SIGKILL);
        world.serve(&[]);
        assert_eq!(sandbox.get()["sleep_tier"], tier);
        send_keepalives(&stream, true);
        assert_sleeps_through(&sandbox, || thread::sleep(Duration::from_secs(1)));
        send_keepalives(&stream, false);
    }
    assert_answers(&stream, b"after", b"after");

    sandbox.sleep("disk");
    send_keepalives(&stream, true);
    assert_eq!(
        (&stream).read(&mut [0]).map_or_else(|it| it.kind(), |_| ErrorKind::ConnectionReset),
        ErrorKind::ConnectionReset
    );
    assert_eq!(sandbox.get()["sleep_tier"], "disk");
}

#[test]
fn a_slow_reader_wakes_it_for_the_rest() {
    let sandbox = small(json!({"public_ports": [7]}));
    sandbox.exec(json!({"command": "exec nc -ll -p 7 -e head -c 20000000 /dev/zero"}));
    sandbox.until("grep -q ':0007 0*:0000 0A' /proc/net/tcp6");
    let mut stream = connect(&sandbox, 7);
    leave(&sandbox);
    until_asleep(&sandbox);
    assert_eq!(std::io::copy(&mut stream, &mut std::io::sink()).unwrap(), 20_000_000);
}

#[test]
fn with_awake_ports_it_runs_exactly_while_one_has_a_client() {
    let sandbox = full(json!({"awake_ports": [8000]}));
    let (viewer, other) = (Site::start(&sandbox, "::", 8000), Site::start(&sandbox, "::", 8001));
    let (mut sockets, _uncounted) = (vec![viewer.socket(), viewer.socket()], other.socket());
    // Neither of these counts any more.
    sandbox.exec(json!({"command": "while :; do sleep 0.3; done"}));
    sandbox.exec(json!({"command": "busybox nc 203.0.113.1 7", "open_stdin": true}));
    leave(&sandbox);
    assert_kept_awake(&sandbox, "awake ports have 2 connections");
    assert_has(&sandbox.get(), json!({"awake_connections": 2, "awake_ports": [8000]}));
    sockets.pop();
    until_awake_because(&sandbox, "have 1 connection");

    sandbox.patch(json!({"connection_idle_seconds": 2 * glac_testkit::slowness()})).expect(200);
    assert!(sockets[0].read().is_err());
    assert_sleeps_through(&sandbox, || assert_eq!(sandbox.get()["awake_connections"], 0));

    let mut talker = viewer.socket();
    throughout(Duration::from_secs(3), || {
        talker.send(Message::text("here")).unwrap();
        assert_eq!(talker.read().unwrap(), Message::text("here"));
    });
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_client_of_an_awake_port_that_vanishes_is_found_out() {
    let sandbox = full(json!({"awake_ports": [8000]}));
    let socket = Site::start(&sandbox, "::", 8000).socket();
    leave(&sandbox);
    until_awake_because(&sandbox, "have 1 connection");

    let ends = [socket.get_ref().local_addr(), socket.get_ref().peer_addr()].map(Result::unwrap);
    let machine = &World::shared().machine;
    machine.sh(&format!(
        "nft 'add table ip cut; add chain ip cut out {{ type filter hook output priority 0; }}; \
         add rule ip cut out tcp sport {} tcp dport {} drop'",
        ends[0].port(),
        ends[1].port()
    ));
    assert_eq!(until_asleep(&sandbox)["awake_connections"], 0);
    machine.sh("nft delete table ip cut");
}
