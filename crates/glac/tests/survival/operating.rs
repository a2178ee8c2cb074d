//! What an operator does: stopping, upgrading, and choosing where servers live.

use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use glac_testkit::leaks::{Traces, cgroups_of, delete_wholly, mounts};
use glac_testkit::{Method, SendRequest, Server, TestImage, eventually, json, output_of, patience};

use crate::support::*;

#[track_caller]
fn assert_nothing_runs(server: &Server) {
    assert_eq!(server.processes(), []);
    assert_eq!(mounts(server).len(), 0);
}

#[test]
fn a_shutdown_leaves_nothing_running_and_the_next_server_carries_on_with_every_process() {
    let server = server();
    let sandboxes = [small(&server), small(&server)];
    sandboxes.iter().for_each(mark);
    let add = "while read -r number; do echo $((sum += number)); done";
    let adder = sandboxes[0].exec(json!({"command": add, "open_stdin": true}));

    for server_is_running in [true, false] {
        adder.feed("1\n", false).expect(200);
        sandboxes[1].sh("echo unflushed >> /log");
        let cgroups: Vec<_> = server.vmms().into_iter().flat_map(cgroups_of).collect();
        if !server_is_running {
            crash(&server);
        }

        assert!(shut_down(&server).contains("2 saved sandboxes"));
        assert_nothing_runs(&server);
        assert!(!cgroups.is_empty() && !cgroups.iter().any(|cgroup| cgroup.exists()));
        assert_eq!(shut_down(&server), "Glac has stopped.\n");

        serve(&server);
        sandboxes.iter().for_each(assert_carried_on);
    }

    adder.feed("1\n", true).expect(200);
    assert_eq!(adder.output(), b"1\n2\n3\n");
    assert_eq!(sandboxes[1].sh("cat /log"), "unflushed\nunflushed");
    sandboxes.into_iter().for_each(delete_wholly);
}

#[test]
fn saved_memory_is_used_once_and_never_meets_a_newer_disk() {
    let server = server();
    let sandbox = small(&server);
    mark(&sandbox);
    shut_down(&server);
    serve(&server);
    sandbox.write("/later", "later").expect(200);

    crash(&server);
    sandbox.vmm().kill();
    serve(&server);

    assert_booted_from_its_disk(&sandbox);
    assert_eq!(sandbox.read("/later"), b"later");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn memory_that_another_vmm_saved_gives_way_to_a_boot_and_the_sandbox_says_why() {
    let server = server();
    let sandbox = small(&server);
    mark(&sandbox);
    assert_eq!(sandbox.get()["memory_lost"], json!(null));
    shut_down(&server);

    let path = server.data_dir.join(format!("host/instances/{}/saved/capture.json", sandbox.id));
    let mut capture: glac_testkit::Value =
        serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let ours = std::mem::replace(&mut capture["maker"]["fingerprint"], json!("Firecracker 0.9"));
    std::fs::write(path, capture.to_string()).unwrap();
    serve(&server);
    assert_booted_from_its_disk(&sandbox);

    crash_and_serve(&server);
    let why =
        format!("it was saved by Firecracker 0.9, and this host has {}", ours.as_str().unwrap());
    assert_eq!(sandbox.get()["memory_lost"], why);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_shutdown_during_a_first_boot_ends_it_and_the_next_server_starts_the_sandbox() {
    let server = empty_server();
    import_small(&server);
    let sandbox = server.sandbox(json!({"image": "small"}));
    eventually("the template boots", || !server.vmms().is_empty());

    shut_down(&server);
    assert_nothing_runs(&server);

    serve(&server);
    assert_eq!(sandbox.sh("hostname"), sandbox.id);
}

#[test]
fn an_upgrade_replaces_the_server_and_the_disk_server_under_running_guests() {
    let server = server();
    let sandbox = small(&server);
    mark(&sandbox);
    let vmm = sandbox.vmm();
    let copy = "until [ -e /stop ]; do cp /bin/busybox /copy && sync /copy || exit; done";
    let copier = sandbox.exec(json!({"command": copy}));

    let new = server.root.join("new");
    output_of(Command::new("cp").arg(server.program()).arg(&new));
    std::fs::rename(new, server.program()).unwrap();
    // The old server has to go on working without its file.
    TestImage::empty().import(&server, "meanwhile");
    server.end_with(libc::SIGTERM);
    serve(&server);

    let program = server.program().metadata().unwrap().ino();
    for process in server.disk_server() {
        assert_eq!(process.path("exe").metadata().unwrap().ino(), program);
    }
    sandbox.sh("touch /stop");
    assert_eq!(copier.wait().expect(200)["exit_code"], 0);
    assert_eq!(checksum_on_disk(&sandbox, "/copy"), checksum_on_disk(&sandbox, "/bin/busybox"));
    assert_eq!(sandbox.vmm(), vmm);
    assert_carried_on(&sandbox);
    assert_eq!(small(&server).sh("echo new"), "new");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn two_servers_side_by_side_leave_each_other_alone() {
    let (one, other) = (server(), empty_server());
    import_small(&other);
    let fields = json!({"image": "small", "name": "web"});
    let (ones, others) = (one.sandbox(fields.clone()), other.sandbox(fields));
    mark(&ones);
    mark(&others);
    let (traces, vmm) = (Traces::of(&ones), others.vmm());

    other.get(&format!("/v1/sandboxes/{}", ones.id)).expect_error(404, "not_found");
    let with_ones_key = other.anonymous(Method::GET, "/v1/sandboxes").bearer_auth(one.key());
    with_ones_key.reply().expect_error(401, "unauthorized");

    crash_and_serve(&one);
    assert_carried_on(&ones);
    traces.delete();
    shut_down(&one);
    assert_nothing_runs(&one);

    assert_eq!(others.vmm(), vmm);
    assert_eq!(others.sh("echo 3 > /proc/sys/vm/drop_caches; cat /mark"), others.id);
    assert_carried_on(&others);
}

#[test]
fn systemd_is_told_when_the_server_can_be_used() {
    let server = Server::unstarted("data");
    let socket = server.root.join("notify");
    let manager = UnixDatagram::bind(&socket).unwrap();
    server.set_variable("NOTIFY_SOCKET", socket.to_str().unwrap());
    manager.set_read_timeout(Some(patience())).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| server.start(&["--pool-size", "0"]));
        let mut told = [0; 64];
        let length = manager.recv(&mut told).unwrap();
        assert_eq!(&told[..length], b"READY=1");
        output_of(&mut server.glac(&["sandboxes", "list"]));
    });
}

#[test]
fn a_second_server_on_the_same_folder_is_refused_and_names_the_first() {
    let server = empty_server();
    let second = server.glac(&["serve", "--listen", "127.0.0.1:0"]).output().unwrap();
    let said = String::from_utf8_lossy(&second.stderr);
    assert!(!second.status.success() && said.contains(&format!("pid {}", server.pid())), "{said}");
    server.get("/v1/sandboxes").expect(200);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_data_folder_may_have_a_long_and_awkward_path() {
    let server = Server::unstarted(&format!("a, b=c/{}", "deep".repeat(38)));
    serve(&server);
    import_small(&server);
    let name = "n".repeat(63);
    let sandbox = server.sandbox(json!({"image": "small", "name": name}));
    mark(&sandbox);

    crash_and_serve(&server);
    shut_down(&server);
    assert_nothing_runs(&server);
    serve(&server);

    assert_eq!(server.get(&format!("/v1/sandboxes/{name}")).expect(200)["id"], sandbox.id);
    assert_carried_on(&sandbox);
    delete_wholly(sandbox);
}
