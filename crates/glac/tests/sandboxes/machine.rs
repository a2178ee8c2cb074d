//! What a guest looks like from inside.

use std::collections::HashSet;
use std::time::SystemTime;

use glac_testkit::{Method, Sandbox, SendRequest, Server, TestImage, json};

use crate::support::{MIB, assert_has, small, small_with};

#[test]
fn the_default_image_has_what_docker_supplies() {
    let sandbox = Server::shared().sandbox(json!({}));
    assert!(sandbox.sh("getent -s files hosts localhost").contains("localhost"));
    assert!(sandbox.sh("getent -s files hosts $(hostname)").contains(&sandbox.id));
    assert!(sandbox.sh("echo id | bash /dev/stdin").starts_with("uid=0(root)"));
    assert_eq!(sandbox.sh("bash -c 'cat <(echo x)'"), "x");
    let as_other = json!({"command": "echo a >/dev/stdout; echo b >/dev/stderr", "user": "1234"});
    assert_has(&sandbox.run(as_other), json!({"stdout": "a\n", "stderr": "b\n"}));
    let kinds = sandbox.sh("stat -fc %T / /dev/pts /dev/shm /sys/fs/cgroup");
    assert_eq!(kinds, "ext2/ext3\ndevpts\ntmpfs\ncgroup2fs");
    assert_eq!(sandbox.sh("cat /sys/block/vda/size"), ((8u64 << 30) / 512).to_string());
    assert_eq!(sandbox.sh("ulimit -n; ulimit -n 524288; ulimit -n"), "1024\n524288");
}

#[test]
fn no_program_finds_apparmor_or_selinux_on() {
    let sandbox = Server::shared().sandbox(json!({}));
    assert_eq!(sandbox.sh("cat /sys/module/apparmor/parameters/enabled"), "N");
    assert!(!sandbox.sh("cat /proc/filesystems").contains("selinuxfs"));
}

#[test]
fn the_modules_that_docker_needs_load_on_first_use() {
    let sandbox = Server::shared().sandbox(json!({}));
    let script = r#"
import fcntl, os, socket, struct
os.open("/dev/fuse", os.O_RDWR)
TUNSETIFF, IFF_TUN, SIOCBRADDBR, NETLINK_NETFILTER = 0x400454CA, 1, 0x89A0, 12
tun = os.open("/dev/net/tun", os.O_RDWR)
fcntl.ioctl(tun, TUNSETIFF, struct.pack("16sH22x", b"tun7", IFF_TUN))
fcntl.ioctl(socket.socket(), SIOCBRADDBR, struct.pack("40s", b"br7"))
netfilter = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_NETFILTER)
NFT_GETGEN = 10 << 8 | 16
netfilter.send(struct.pack("IHHII4x", 20, NFT_GETGEN, 1, 1, 0))
assert netfilter.recv(4096)[5] == 10
print([name for _, name in socket.if_nameindex() if name.endswith("7")])
"#;
    let result = sandbox.run(json!({"command": ["python3", "-c", script]}));
    assert_has(&result, json!({"exit_code": 0, "stdout": "['tun7', 'br7']\n"}));
    let overlay = "cd /tmp; mkdir l u w m; echo lower >l/f
        mount -t overlay -o lowerdir=l,upperdir=u,workdir=w overlay m && cat m/f";
    assert_eq!(sandbox.sh(overlay), "lower");
}

#[test]
fn loopback_and_names_work_over_an_empty_file_and_a_dangling_link() {
    let sandbox = small_with(json!({"hostname": "web.example"}));
    assert_eq!(sandbox.sh("hostname; cat /etc/hostname"), "web.example\nweb.example");
    sandbox.sh("ping -c 1 localhost && grep web.example /etc/hosts && test -f /etc/resolv.conf");
}

fn assert_each_is_itself(copies: &[Sandbox]) {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let mut seen = HashSet::new();
    for copy in copies {
        let before = now();
        let line = "head -c 16 /dev/urandom | base64; cat /etc/machine-id; hostname; date +%s";
        let output = copy.sh(line);
        let [random, machine, hostname, time] = *output.lines().collect::<Vec<_>>() else {
            panic!("{output}");
        };
        assert_eq!((hostname, machine.len()), (&*copy.id, 32));
        assert!(seen.insert(random.to_owned()) && seen.insert(machine.to_owned()), "{output}");
        // The clock is behind by as long as the message that set it was on its way.
        assert!((before - 5..=now() + 1).contains(&time.parse().unwrap()), "{before}: {output}");
    }
}

#[test]
fn each_copy_has_its_own_names_random_state_and_the_right_time() {
    assert_each_is_itself(&[small(), small(), small(), small()]);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn an_image_on_two_vcpus_gives_its_workdir_and_stop_signal_to_distinct_copies() {
    let server = Server::shared();
    let options =
        ["--config.workingdir=/srv/app", "--config.stopsignal=SIGUSR1", "--config.user=7"];
    TestImage::busybox().config(&options).import(server, "configured");
    let fields = json!({"image": "configured", "limits": {"vcpus": 2, "memory_bytes": 128 * MIB}});
    let sandbox = server.sandbox(fields.clone());
    assert_eq!(sandbox.sh("nproc; pwd; id -u"), "2\n/srv/app\n0");
    sandbox.write("relative", "x").expect(200);
    assert_eq!(sandbox.read("/srv/app/relative"), b"x");

    assert_eq!(sandbox.get()["stop"], json!({"signal": "SIGUSR1", "grace_ms": 10_000}));
    sandbox.exec(json!({"command": "trap 'echo USR1 >got; exit' USR1; /bin/sleep 600 & wait"}));
    sandbox.until("pidof sleep");
    sandbox.post("/restart", json!({})).expect(200);
    assert_eq!(sandbox.sh("cat got; nproc"), "USR1\n2");

    // By now the template's clock is behind by a boot.
    let copies = [server.sandbox(fields.clone()), server.sandbox(fields)];
    assert_each_is_itself(&copies);
    copies[0].sh("taskset 1 /bin/sleep 0.1 && taskset 2 /bin/sleep 0.1");
}

#[test]
fn every_runtime_setting_applies_and_outlives_a_restart() {
    let sandbox = small_with(json!({"runtime": {
        "ulimits": {"nofile": {"soft": 2000, "hard": 3000}, "core": 0},
        "sysctls": {"net.core.somaxconn": 77},
        "tmpfs": {"/scratch": "size=4m"},
        "dns": ["127.0.0.53"],
        "shm_size_bytes": 8 * MIB,
    }}));
    let line = "ulimit -Sn; ulimit -Hn; ulimit -Hc; cat /proc/sys/net/core/somaxconn
        stat -fc '%T %b' /scratch /dev/shm; cat /etc/resolv.conf";
    let expected = "2000\n3000\n0\n77\ntmpfs 1024\ntmpfs 2048\nnameserver 127.0.0.53";
    assert_eq!(sandbox.sh(line), expected);
    sandbox.post("/restart", json!({})).expect(200);
    assert_eq!(sandbox.sh(line), expected);
}

#[test]
fn a_bad_sysctl_fails_the_start_and_calls_are_told_why() {
    let sandbox = small_with(json!({"runtime": {"sysctls": {"no.such.thing": "1"}}}));
    let failed = sandbox.settled();
    assert_has(&failed, json!({"status": "failed", "failure_code": "start_failed"}));
    assert!(failed["failure"].as_str().unwrap().contains("no.such.thing"), "{failed}");
    for reply in [sandbox.post("/run", json!({"command": "true"})), sandbox.write("/f", "")] {
        reply.expect_error(409, "sandbox_failed");
        assert!(reply.text().contains("no.such.thing"));
    }
    sandbox.post("/restart", json!({})).expect_error(409, "sandbox_failed");
    sandbox.server.delete(&format!("/v1/sandboxes/{}", sandbox.id)).expect(204);
}

#[test]
fn running_out_of_memory_kills_commands_and_spares_the_agent() {
    let sandbox = small();
    assert_eq!(sandbox.sh("cat /proc/self/oom_score_adj"), "0");
    let hog = sandbox.run(json!({"command": ["tail", "/dev/zero"]}));
    assert_has(&hog, json!({"exit_code": 137, "signal": 9, "timed_out": false}));

    // Each holds its 5 MiB while it waits for a reader who never reads.
    let crowd = "mkfifo /f; exec 3<>/f; for i in $(seq 40); do
        (dd if=/dev/zero bs=5M count=1 >&3; echo killed) & done; wait";
    let crowd = sandbox.exec(json!({"command": crowd}));
    crowd.lines(0, true).next().unwrap();
    sandbox.until("echo ok");
    crowd.request(Method::POST, "/kill").json(&json!({"signal": "KILL"})).reply().expect(200);
    assert_eq!(crowd.wait().expect(200)["signal"], 9);
    assert_eq!(sandbox.sh("echo ok"), "ok");
}
