//! What keeps a guest from harming the host or a sibling.

use glac_testkit::leaks::{Traces, shared_files};
use glac_testkit::{eventually, json};

use crate::support::*;

/// Writes to the agent's link, the number of times given, bytes that are not its protocol. It
/// borrows the agent's descriptor, which is a serial port or a vsock connection.
const BABBLE: &str = r#"
import ctypes, os, socket, sys, time
PIDFD_GETFD = 438
def is_link(name, fd):
    if "socket:" not in name:
        return "vport" in name
    with socket.socket(fileno=os.dup(fd)) as it:
        listens = it.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
        return it.family == socket.AF_VSOCK and not listens
agent, left = os.pidfd_open(1), int(sys.argv[1])
while left:
    for theirs in os.listdir("/proc/1/fd"):
        fd = ctypes.CDLL(None).syscall(PIDFD_GETFD, agent, int(theirs), 0)
        try:
            if is_link(os.readlink(f"/proc/self/fd/{fd}"), fd):
                os.write(fd, b"GLAC" + b"\xff" * 60 + os.urandom(4000))
                left -= 1
        except OSError:
            pass
        os.closerange(fd, fd + 1)
    time.sleep(0.05)
print("done")
"#;

/// Tries to take the host's place. An agent that let it would wait for its greeting.
const KNOCK: &str = r#"
import socket, sys
with socket.socket(socket.AF_VSOCK) as it:
    try:
        it.connect((1, int(sys.argv[1])))
        assert it.recv(1) == b""
    except ConnectionError:
        pass
print("refused")
"#;

#[test]
fn nothing_in_a_guest_can_connect_to_its_agent() {
    let server = empty_server();
    let sandbox = server.sandbox(json!({}));
    sandbox.sh("/proc/1/exe -q -- vsock_loopback");
    let command = ["python3", "-c", KNOCK, &glac_protocol::VSOCK_PORT.to_string()];
    let knocked = sandbox.run(json!({"command": command, "user": "nobody"}));
    assert_eq!(knocked["stdout"], "refused\n", "{knocked}");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn garbage_from_the_agents_port_costs_no_call_and_a_stream_of_it_stops_only_that_guest() {
    let server = empty_server();
    let (babbler, bystander) = (server.sandbox(json!({})), server.sandbox(json!({})));
    mark(&babbler);
    mark(&bystander);
    let traces = Traces::of(&babbler);
    let babble = |times| babbler.post("/run", json!({"command": ["python3", "-c", BABBLE, times]}));

    let once = babble("1").expect(200);
    assert_eq!(once["stdout"], "done\n", "{once}");
    assert!(server.log().contains("not its protocol"));
    assert_carried_on(&babbler);

    babble("1000000").expect_error(409, "command_lost");
    assert_only_its_disk_is_left(&babbler);
    assert_carried_on(&bystander);
    assert_booted_from_its_disk(&babbler);
    traces.delete();
}

#[test]
fn a_templates_bytes_never_change_whatever_its_copies_do() {
    let server = server();
    let (vandal, sibling) = (small(&server), small(&server));
    let busybox = checksum_on_disk(&sibling, "/bin/busybox");
    let before = shared_files(&server);
    assert!(before.keys().any(|path| path.starts_with(host_path(&server, "templates"))));

    // Through the page cache this overwrites nearly all of its memory, and then frees it.
    vandal.sh(&write_data("/big", 128));
    vandal.sh("rm /big; touch /x; echo 3 > /proc/sys/vm/drop_caches");
    shut_down(&server);
    serve(&server);
    vandal.run(json!({"command": "blkdiscard /dev/vda; dd if=/dev/seed of=/dev/vda conv=fsync"}));
    vandal.vmm().kill();
    eventually("it counts as stopped", || vandal.get()["status"] == "sleeping");

    assert_eq!(shared_files(&server), before);
    for copy in [sibling, small(&server)] {
        assert_eq!(checksum_on_disk(&copy, "/bin/busybox"), busybox);
        copy.sh("test ! -e /x");
    }
}
