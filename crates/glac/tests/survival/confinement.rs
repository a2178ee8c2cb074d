//! What keeps a guest, and its VMM, from harming the host or a sibling.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use glac_testkit::leaks::{Traces, cgroups_of, shared_files};
use glac_testkit::{Process, eventually, json};

use crate::support::*;

/// Writes to the agent's port, the number of times given, bytes that are not its protocol. The
/// port can be opened only once, so it borrows the agent's descriptor.
const BABBLE: &str = r#"
import ctypes, os, sys, time
PIDFD_GETFD = 438
fds = os.listdir("/proc/1/fd")
theirs = next(fd for fd in fds if "vport" in os.path.realpath(f"/proc/1/fd/{fd}"))
port = ctypes.CDLL(None).syscall(PIDFD_GETFD, os.pidfd_open(1), int(theirs), 0)
left = int(sys.argv[1])
while left:
    try:
        os.write(port, b"GLAC" + b"\xff" * 60 + os.urandom(4000))
        left -= 1
    except BlockingIOError:
        pass
    time.sleep(0.05)
print("done")
"#;

#[test]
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
fn each_vmm_has_its_own_uid_and_root_no_capabilities_seccomp_and_limits() {
    let server = server();
    let (copied, booted) = (small(&server), small(&server));
    booted.post("/restart", json!({})).expect(200);
    let vmms = [copied.vmm(), booted.vmm()];

    for vmm in vmms {
        // Each of these is a property of a thread, not of its process.
        for thread in fs::read_dir(vmm.path("task")).unwrap() {
            let file = format!("task/{}/status", thread.unwrap().file_name().display());
            let status = vmm.read(&file);
            // An idle I/O thread may have ended since.
            if !status.is_empty() {
                assert_is_confined(&status);
            }
        }
        assert_eq!(fs::read_dir(vmm.path("root")).unwrap().count(), 0);
        assert_ne!(inode(&vmm.path("ns/net")), inode(Path::new("/proc/self/ns/net")));

        let memory = limit(vmm, &["memory.max", "memory.limit_in_bytes"]);
        assert!((128 * MIB..1024 * MIB).contains(&memory), "{memory}");
        assert!(limit(vmm, &["cpu.max", "cpu.cfs_quota_us"]) <= 200_000);
        assert!(limit(vmm, &["pids.max"]) <= 256);
    }
    let [one, other] = vmms;
    assert_ne!(one.field("status", "Uid"), other.field("status", "Uid"));
    assert_ne!(inode(&one.path("root")), inode(&other.path("root")));
    assert_ne!(cgroups_of(one), cgroups_of(other));
}

#[track_caller]
fn assert_is_confined(status: &str) {
    for line in status.lines() {
        let (key, values) = line.split_once(':').unwrap();
        let mut values = values.split_whitespace();
        let is_safe = match key {
            "Uid" | "Gid" | "Groups" => values.all(|id| id.parse::<u32>().unwrap() > 65_535),
            "CapPrm" | "CapEff" | "CapAmb" => values.eq(["0000000000000000"]),
            "NoNewPrivs" => values.eq(["1"]),
            "Seccomp" => values.eq(["2"]),
            _ => true,
        };
        assert!(is_safe, "{line}");
    }
}

fn inode(path: &Path) -> u64 {
    path.metadata().unwrap().ino()
}

/// The number in whichever of these files its version of cgroups has. "No limit" is not one.
#[track_caller]
fn limit(vmm: Process, names: &[&str]) -> u64 {
    let cgroups = cgroups_of(vmm);
    let mut files = cgroups.iter().flat_map(|cgroup| names.iter().map(|name| cgroup.join(name)));
    let text = files.find_map(|file| fs::read_to_string(file).ok()).unwrap();
    text.split_whitespace().next().unwrap().parse().unwrap()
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
