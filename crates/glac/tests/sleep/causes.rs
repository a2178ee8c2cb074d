//! What wakes a sandbox, from each tier that keeps its memory. Timers are in their own file.

use glac_testkit::user::User;
use glac_testkit::{Method, Reply, SendRequest, Site, Terminal, World, json};
use tokio_tungstenite::tungstenite::Message;

use crate::support::*;

#[track_caller]
fn assert_woke(reply: &Reply) {
    assert!(reply.status < 300, "{}", reply.text());
    let timing = reply.headers["server-timing"].to_str().unwrap();
    assert!(timing.strip_prefix("wake;dur=").unwrap().parse::<f64>().unwrap() > 0.0);
}

#[test]
fn each_call_that_needs_the_guest_wakes_it_and_says_how_long_that_took() {
    let sandbox = small(json!({}));
    mark(&sandbox);
    let read = || sandbox.file(Method::GET, "", "/dev/shm/mark").reply();
    for tier in TIERS {
        let calls: [&dyn Fn() -> Reply; 4] = [
            &|| sandbox.post("/run", json!({"command": "true"})),
            &read,
            &|| sandbox.post("/snapshots", json!({})),
            &|| sandbox.post("/fork", json!({})),
        ];
        for call in calls {
            sandbox.sleep(tier);
            assert_woke(&call());
            assert_eq!(sandbox.get()["status"], "running");
        }
    }
    assert!(!read().headers.contains_key("server-timing"));
    assert_carried_on(&sandbox);
}

#[test]
fn a_request_to_a_link_or_a_frame_on_its_websocket_wakes_it() {
    let sandbox = full(json!({}));
    for (address, port) in [("::", 8000), ("127.0.0.1", 8001)] {
        let site = Site::start(&sandbox, address, port);
        let mut socket = site.socket();
        for tier in TIERS {
            sandbox.sleep(tier);
            site.anonymous(Method::GET, "/").reply().expect_error(401, "unauthorized");
            assert_eq!(sandbox.get()["sleep_tier"], tier);
            assert_woke(&site.request(Method::GET, "/").reply());

            sandbox.sleep(tier);
            socket.send(Message::text(tier)).unwrap();
            assert_eq!(socket.read().unwrap(), Message::text(tier));
        }
    }
}

#[test]
fn a_new_connection_or_one_byte_on_an_old_one_wakes_it() {
    let sandbox = small(json!({"public_ports": [7]}));
    serve_echo(&sandbox);
    for tier in TIERS {
        sandbox.sleep(tier);
        let address = sandbox.get()["ipv6_address"].take();
        assert!(std::net::TcpStream::connect((address.as_str().unwrap(), 8)).is_err());
        assert_eq!(sandbox.get()["sleep_tier"], tier);
        let stream = connect(&sandbox, 7);
        assert_answers(&stream, b"new", b"new");
        sandbox.sleep(tier);
        assert_answers(&stream, b"k", b"k");
        assert_answers(&stream, b"once", b"once");
    }
}

/// Nothing sends a datagram again, so this shows that the very packet which woke it arrives.
#[test]
fn a_members_packet_wakes_it_and_arrives_once() {
    let sandbox = full(json!({"project_network": true}));
    let program = "import _socket as s\nu = s.socket(s.AF_INET, s.SOCK_DGRAM)\nu.bind(('', 9))\n\
                   print('ready', flush=True)\nwhile True: print(u.recv(99).decode(), flush=True)";
    let listener = sandbox.exec(json!({"command": ["python3", "-S", "-c", program]}));
    until_said(&listener, "ready");
    let member = full(json!({"project_network": true}));
    for tier in TIERS {
        sandbox.sleep(tier);
        let send = format!("printf {tier} >/dev/udp/{}/9", sandbox.id);
        assert_eq!(member.run(json!({"command": ["bash", "-c", send]}))["exit_code"], 0);
        until_said(&listener, tier);
    }
    assert_eq!(said(&listener), "ready\npaused\nsaved\n");
}

#[test]
fn a_key_in_a_terminal_wakes_it_and_arrives_once() {
    let sandbox = small(json!({}));
    let shell = sandbox.exec(json!({"tty": {"cols": 80, "rows": 24}}));
    let mut terminal = Terminal::join(&shell, 0);
    terminal.press("keys=");
    for tier in TIERS {
        terminal.until("keys=");
        sandbox.sleep(tier);
        terminal.press(&tier[..1]);
        terminal.until(if tier == "paused" { "keys=p" } else { "keys=ps" });
    }
    terminal.press("; echo \"<$keys>\"\n");
    terminal.until("<ps>");
}

#[test]
fn an_ssh_login_lets_it_sleep_and_is_there_at_the_next_key() {
    let server = &World::shared().server;
    let (user, sandbox) = (User::of(server), small(json!({})));
    user.ok("ssh-keygen -q -t ed25519 -N '' -f key; glac ssh-keys add key.pub");
    let (host, port) = server.ssh_address.split_once(':').unwrap();
    let options = "-F /dev/null -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -i key";
    let ssh = format!("ssh {options} -p {port} {}@{host}", sandbox.id);
    let mut shell = user.start_on_terminal(&format!("exec {ssh}"));
    shell.shows("# ");
    shell.types("kept=va''lue\n");
    leave(&sandbox);
    until_asleep(&sandbox);
    sandbox.sleep("saved");
    shell.types("echo $kept\n");
    shell.shows("value");

    // It falls asleep waiting for a reader that starts late, and the reader still gets it all.
    let asleep = format!("glac sandboxes get --json {} | grep -q '\"sleeping\"'", sandbox.id);
    let late = format!("head -c 1 >/dev/null; until {asleep}; do sleep 0.2; done; wc -c");
    assert_eq!(user.ok(&format!("{ssh} head -c 8000001 /dev/zero | ({late})")), "8000000");
}
