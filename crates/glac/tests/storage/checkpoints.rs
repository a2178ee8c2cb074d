//! Checkpoints.

use glac_testkit::leaks::delete_wholly;
use glac_testkit::{Bucket, Sandbox, Server, Value, assert_has, eventually, json};
use jiff::Timestamp;

use crate::support::*;

/// Counts in its memory and on its drive, and stops if the two ever disagree. It reads the drive
/// itself, and not the guest's cache of it.
const COUNTER: &str = "n=0; echo 0 >/data/n; sync
    until [ -e /stop ]; do
        [ $(dd if=/data/n iflag=direct bs=4k status=none) = $n ] || exit 1
        n=$((n + 1)); echo $n | dd of=/data/n conv=notrunc,fsync status=none; echo $n; usleep 20000
    done";

const BOOT: &str = "cat /proc/sys/kernel/random/boot_id";

fn checkpoint(sandbox: &Sandbox) -> Value {
    sandbox.get()["checkpoint"].take()
}

/// Waits for one that is of an instant after this one.
fn until_checkpointed(sandbox: &Sandbox) {
    until_checkpointed_after(sandbox, Timestamp::now());
}

fn until_checkpointed_after(sandbox: &Sandbox, instant: Timestamp) {
    let last_at = || checkpoint(sandbox)["last_at"].as_str()?.parse::<Timestamp>().ok();
    eventually("it has a new checkpoint", || last_at() > Some(instant));
}

fn count(sandbox: &Sandbox) -> u64 {
    sandbox.sh("cat /data/n").parse().unwrap()
}

/// `end` does away with the host, twice over.
fn carry_on_through(bucket: Option<&Bucket>, end: fn(&Server)) {
    let server = server(bucket);
    let drive = Drive::new(&server, "sync");
    let fields = json!({"drives": [drive.at("/data")], "checkpoint": {"every_seconds": 600}});
    let mut began_at = Timestamp::now();
    let sandbox = small(&server, fields);
    let counter = sandbox.exec(json!({"command": COUNTER}));
    let boot = sandbox.sh(BOOT);
    for _ in 0..2 {
        sandbox.until("[ -s /data/n ]");
        let reached = count(&sandbox);
        // One is taken when it begins to run, and one at each change of the setting. With none
        // besides, the drive is sure to be ahead of the last, and has to go back.
        until_checkpointed_after(&sandbox, began_at);
        for every_seconds in [599, 600] {
            let before = Timestamp::now();
            sandbox.patch(json!({"checkpoint": {"every_seconds": every_seconds}})).expect(200);
            until_checkpointed_after(&sandbox, before);
        }
        let last = count(&sandbox);
        eventually("it counts on", || count(&sandbox) > last + 2);
        sandbox.sh("touch /data/lost /lost; sync");
        end(&server);
        began_at = Timestamp::now();
        serve(&server);

        eventually("it runs with no call", || sandbox.get()["status"] == "running");
        assert_eq!(
            sandbox.sh(&format!(
                "sync; echo 3 >/proc/sys/vm/drop_caches; ls /data; ls /lost 2>&-; {BOOT}"
            )),
            format!("n\n{boot}")
        );
        let back = count(&sandbox);
        assert!(back >= reached);
        eventually("it counts on from there", || count(&sandbox) > back + 2);
    }
    sandbox.sh("touch /stop");
    assert_eq!(counter.wait().expect(200)["exit_code"], 0);
    let said = String::from_utf8(counter.output()).unwrap();
    assert!(
        said.lines().map(|line| line.parse::<u64>().unwrap()).eq(1..=count(&sandbox)),
        "{said}"
    );
    let restored = events(&sandbox, "sandbox.restored");
    assert!(
        restored
            .last()
            .is_some_and(|it| it["with_processes"] == true && it["state_at"].is_string())
    );
    delete_wholly(sandbox);
    drive.fsck("-fn");
}

#[test]
fn after_its_host_is_lost_a_sandbox_carries_on_and_its_memory_and_its_drive_agree() {
    carry_on_through(Some(&Bucket::empty()), Server::lose_host);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn the_same_holds_after_a_reboot_with_no_object_store() {
    carry_on_through(None, Server::kill_host);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn an_idle_sandbox_sends_little_falls_asleep_all_the_same_and_is_then_not_behind() {
    let bucket = Bucket::empty();
    let server = server(Some(&bucket));
    let sandbox =
        small(&server, json!({"checkpoint": {"every_seconds": 1}, "sleep_after_seconds": null}));
    sandbox.sh(&write_noise("/dev/shm/held", 6));
    until_checkpointed(&sandbox);
    let sent = || bucket.requests("PUT", "/").iter().sum::<u64>();
    let before = sent();
    until_checkpointed(&sandbox);
    assert!(before > 6 * MIB && sent() - before < 2 * MIB, "{before} and {}", sent());
    let now = checkpoint(&sandbox);
    assert_has(&now, json!({"every_seconds": 1, "error": null}));
    assert!(
        now["stored_bytes"].as_u64() > Some(6 * MIB) && now["behind_seconds"].is_f64(),
        "{now}"
    );
    eventually("its checkpoint is metered", || {
        let usage = server.get("/v1/usage?group_by=sandbox").expect(200);
        usage["usage"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["group"] == sandbox.id && it["state_gb_months"].as_f64() > Some(0.0))
    });

    sandbox.patch(json!({"sleep_after_seconds": 3})).expect(200);
    eventually("it sleeps with nothing to lose", || {
        let now = sandbox.get();
        now["status"] == "sleeping" && now["checkpoint"]["behind_seconds"] == 0.0
    });
    assert_eq!(events(&sandbox, "sandbox.woke"), [] as [Value; 0]);
    let clock: u64 = sandbox.sh("date +%s").parse().unwrap();
    assert!(
        clock.abs_diff(Timestamp::now().as_second() as u64)
            < 5 * u64::from(glac_testkit::slowness())
    );
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_checkpoint_is_not_gone_back_to_once_it_is_off_or_its_guest_has_booted_or_died_alone() {
    let server = server(None);
    let [off, restarted, died] =
        [(); 3].map(|()| small(&server, json!({"sleep_after_seconds": null})));
    for sandbox in [&off, &restarted, &died] {
        assert_eq!(checkpoint(sandbox), Value::Null);
        sandbox.sh("echo >/dev/shm/old");
        assert_eq!(
            sandbox.patch(json!({"checkpoint": {}})).expect(200)["checkpoint"]["every_seconds"],
            10
        );
        sandbox.patch(json!({"checkpoint": {"every_seconds": 600}})).expect(200);
        eventually("it has a checkpoint", || checkpoint(sandbox)["last_at"].is_string());
    }
    let write = |sandbox: &Sandbox| sandbox.sh("echo later >/file; sync");
    let assert_booted =
        |sandbox: &Sandbox| assert_eq!(sandbox.sh("ls /dev/shm; cat /file"), "later");
    write(&died);
    let vmm = died.vmm();
    server.end_with(libc::SIGKILL);
    vmm.kill();
    serve(&server);
    assert_booted(&died);
    drop(died);

    assert_eq!(off.patch(json!({"checkpoint": null})).expect(200)["checkpoint"], Value::Null);
    write(&off);
    write(&restarted);
    restarted.sleep("disk");
    server.kill_host();
    serve(&server);
    assert_has(&checkpoint(&restarted), json!({"last_at": null, "stored_bytes": 0}));
    std::thread::scope(|scope| {
        [&off, &restarted].map(|it| drop(scope.spawn(|| assert_booted(it))))
    });
    [off, restarted].into_iter().for_each(delete_wholly);
}
