//! Sleeps and wakes that fail, or that race with something else.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use glac_testkit::leaks::{Traces, host_path};
use glac_testkit::{Method, Sandbox, SendRequest, cramped, json, output_of};

use crate::support::*;

fn folder(sandbox: &Sandbox) -> PathBuf {
    host_path(sandbox.server, &format!("instances/{}", sandbox.id))
}

/// Makes whichever step next writes, renames or removes `path` fail, for as long as `work` runs.
fn with_read_only<T>(path: &Path, work: impl FnOnce() -> T) -> T {
    output_of(Command::new("mount").args(["--bind", "-o", "ro"]).args([path, path]));
    let done = work();
    output_of(Command::new("umount").arg("--lazy").arg(path));
    done
}

fn with_folder_at<T>(path: &Path, work: impl FnOnce() -> T) -> T {
    fs::create_dir(path).unwrap();
    let done = with_read_only(path, work);
    fs::remove_dir(path).unwrap();
    done
}

fn with_missing<T>(path: &Path, work: impl FnOnce() -> T) -> T {
    let aside = path.with_extension("aside");
    fs::rename(path, &aside).unwrap();
    let done = work();
    fs::rename(aside, path).unwrap();
    done
}

#[test]
fn whichever_step_of_a_save_fails_it_runs_on_with_its_memory_and_its_network() {
    let sandbox = small(json!({"public_ports": [7]}));
    mark(&sandbox);
    serve_echo(&sandbox);
    let (stream, dir) = (connect(&sandbox, 7), folder(&sandbox));
    let save = || {
        sandbox.post("/sleep", json!({"tier": "saved"})).expect_error(500, "internal");
        assert_eq!(sandbox.get()["status"], "running");
        assert_answers(&stream, b"still", b"still");
    };
    // Recording the sleep, beginning the capture, its modules, its maker and its devices.
    with_folder_at(&dir.join("nap.draft"), save);
    with_folder_at(&dir.join("run/capture"), save);
    with_missing(&dir.join("run/modules"), save);
    with_missing(&dir.join("run/vm/maker"), save);
    with_read_only(&dir.join("run/vm/jail"), save);
    // Linking its base, and making it count.
    with_read_only(&dir.join("run/vm/base"), save);
    std::os::unix::fs::symlink("nowhere", dir.join("saved")).unwrap();
    save();
    fs::remove_file(dir.join("saved")).unwrap();

    sandbox.sleep("saved");
    assert_carried_on(&sandbox);
}

#[test]
fn whichever_step_of_a_wake_fails_it_stays_saved_and_can_be_woken_later() {
    let sandbox = small(json!({}));
    mark(&sandbox);
    sandbox.sleep("saved");
    let dir = folder(&sandbox);
    let wake = || {
        sandbox.post("/run", json!({"command": "true"})).expect_error(500, "internal");
        assert_eq!(sandbox.get()["sleep_tier"], "saved");
    };
    with_folder_at(&dir.join("run"), wake);
    for file in ["modules", "base", "changes", "devices"] {
        with_missing(&dir.join("saved").join(file), wake);
    }
    let devices = fs::read(dir.join("saved/devices")).unwrap();
    fs::write(dir.join("saved/devices"), &devices[..devices.len() / 2]).unwrap();
    wake();
    fs::write(dir.join("saved/devices"), devices).unwrap();
    // The last step, when all has been loaded.
    with_read_only(&dir.join("saved"), wake);
    assert_carried_on(&sandbox);
}

#[test]
fn a_full_host_disk_refuses_a_save_or_a_wake_and_loses_nothing() {
    let server = cramped::unstarted();
    server.start(&["--base-size", "1,128M", "--pool-size", "0"]);
    let sandbox = running(server.sandbox(sleepless(json!({"image": "small"}))));
    mark(&sandbox);
    sandbox.sleep("paused");
    cramped::fill(&server);
    sandbox.post("/sleep", json!({"tier": "saved"})).expect_error(507, "disk_full");
    cramped::make_room(&server);
    sandbox.sleep("saved");
    cramped::fill(&server);
    sandbox.post("/run", json!({"command": "true"})).expect_error(503, "no_capacity");
    cramped::make_room(&server);
    assert_carried_on(&sandbox);
}

#[test]
fn a_paused_guest_whose_vmm_dies_is_left_on_its_disk_with_all_that_it_wrote() {
    let sandbox = small(json!({}));
    sandbox.sh("echo unflushed >/kept");
    sandbox.sleep("paused");
    sandbox.vmm().kill();
    until(&sandbox, |now| now["sleep_tier"] == "disk");
    assert_eq!(sandbox.sh("cat /kept"), "unflushed");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_call_succeeds_whenever_it_arrives_in_a_long_save() {
    let size =
        json!({"limits": {"memory_bytes": 4u64 << 30}, "runtime": {"shm_size_bytes": 1 << 30}});
    let sandbox = small(size);
    mark(&sandbox);
    sandbox.sh("dd if=/dev/zero of=/dev/shm/much bs=1M count=200");
    for delay in [0, 10, 20, 40, 70, 100, 150, 250, 500, 1000] {
        thread::scope(|scope| {
            scope.spawn(|| sandbox.post("/sleep", json!({"tier": "saved"})).expect(200));
            thread::sleep(Duration::from_millis(delay));
            assert_carried_on(&sandbox);
        });
    }
}

#[test]
fn a_deletion_wins_over_a_sleep_or_a_wake_whenever_it_comes() {
    for delay in [0, 20, 60] {
        for (call, body) in
            [("/sleep", json!({"tier": "saved"})), ("/run", json!({"command": ":"}))]
        {
            let sandbox = small(json!({}));
            let traces = Traces::of(&sandbox);
            sandbox.sleep(if call == "/run" { "saved" } else { "paused" });
            thread::scope(|scope| {
                let racing = scope.spawn(|| sandbox.post(call, body));
                thread::sleep(Duration::from_millis(delay));
                sandbox.request(Method::DELETE, "").reply().expect(204);
                assert!([200, 404, 409].contains(&racing.join().unwrap().status));
            });
            traces.assert_go();
        }
    }
}
