//! The memory and disk that a copy gets, byte for byte.

use std::process::Command;
use std::thread;

use glac_testkit::leaks::host_path;
use glac_testkit::{Sandbox, json, output_of};

use crate::support::*;

/// Checks its file system from outside, while the guest keeps it still.
#[track_caller]
fn assert_fsck_is_clean(sandbox: &Sandbox) {
    sandbox.sh("fsfreeze --freeze /");
    let disk = host_path(sandbox.server, "disks/mnt").join(&sandbox.id);
    let report = output_of(Command::new("e2fsck").arg("-fn").arg(disk));
    assert!(!report.contains("? no") && !report.contains("skipping journal"), "{report}");
    sandbox.sh("fsfreeze --unfreeze /");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn the_last_of_a_chain_of_twenty_forks_has_what_each_deleted_ancestor_wrote() {
    for mut sandbox in of_each_size() {
        let mut sums = Vec::new();
        for link in 0..20 {
            // Every other link leaves its file for a descendant to flush.
            let flush = if link % 2 == 0 { "sync" } else { ":" };
            let random = "dd if=/dev/urandom bs=300k count=1 iflag=fullblock";
            let line = format!("{random} | tee /dev/shm/{link} /{link} | md5sum; {flush}");
            sums.push(sandbox.sh(&line));
            sandbox = fork(&sandbox);
        }
        for folder in ["/dev/shm", ""] {
            let line = format!("for link in $(seq 0 19); do md5sum < {folder}/$link; done");
            assert_eq!(sandbox.sh(&uncached(&line)), sums.join("\n"));
        }
        assert_fsck_is_clean(&sandbox);
    }
}

#[test]
fn copies_that_write_the_same_file_see_only_their_own_even_once_their_source_has_gone() {
    for source in of_each_size() {
        mark(&source, "before");
        let (copies, snapshot) = (forks(&source, 2), Snapshot::of(&source));
        mark(&source, "after");
        for copy in &copies {
            assert_marked(copy, "before");
            mark(copy, &copy.id);
        }
        assert_marked(&source, "after");

        drop(source);
        copies.iter().for_each(|copy| assert_marked(copy, &copy.id));
        assert_marked(&snapshot.copy(), "before");
    }
}

#[test]
fn memory_and_disk_are_of_one_instant_in_a_guest_that_keeps_making_and_deleting_files() {
    // Each file is named after its checksum, once it is whole.
    let churn = "mkdir /d; cd /d; until [ -e /stop ]; do
            dd if=/dev/urandom of=/new bs=70k count=1 conv=fsync 2>/dev/null || exit
            mv /new $(md5sum < /new | cut -c-32) && rm -f $(ls | tail -n +9) || exit
        done";
    let verify = "cd /d; for name in *; do echo \"$name  $name\"; done | md5sum -c";
    for source in of_each_size() {
        source.exec(json!({"command": format!("{churn}; touch /stopped")}));
        source.until("ls /d/*");
        let snapshots = [(); 3].map(|()| Snapshot::of(&source));

        for sandbox in [source].into_iter().chain(snapshots.iter().map(Snapshot::copy)) {
            sandbox.sh("touch /stop");
            sandbox.until("test -e /stopped");
            sandbox.sh(&uncached(verify));
            assert_fsck_is_clean(&sandbox);
        }
    }
}

#[test]
fn snapshots_and_forks_of_one_source_at_once_are_each_whole() {
    let source = small();
    mark(&source, "one");
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_marked(&Snapshot::of(&source).copy(), "one"));
            scope.spawn(|| assert_marked(&fork(&source), "one"));
        }
    });
    assert_marked(&source, "one");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn memory_above_3_gib_comes_back_and_pages_that_were_zeroed_stay_zero() {
    const NAME: &str = "/dev/shm/pattern";
    // The service puts the pattern in the template, so zeros have something to hide.
    let fill = format!("dd if=/dev/urandom of={NAME} bs=1M count=16; touch /filled; sleep 9999");
    let mut sandbox = shared().sandbox(json!({
        "image": "small",
        "limits": {"vcpus": 2, "memory_bytes": 4096 * MIB},
        "start_command": fill,
        "ready": {"command": "test -e /filled"},
    }));
    // The zone `Normal` is all that lies above the hole at 3 GiB. Each CPU counts a reserve apart.
    let free_above = |sandbox: &Sandbox| -> u64 {
        let line = r#"awk '/^Node/ { zone = $4 }
            zone == "Normal" && /pages free|count:/ { free += $NF } END { print free }'"#;
        sandbox.sh(&format!("{line} /proc/zoneinfo")).parse::<u64>().unwrap() * 4096
    };
    let before = free_above(&sandbox);
    let high = write_random(&sandbox, "/dev/shm/high", 32);
    assert!(free_above(&sandbox) < before - 16 * MIB);

    for round in 0..3 {
        let at = |mib: u64| format!("of={NAME} bs=1M count=2 seek={mib} conv=notrunc");
        // From the second round on, the zeros fall on what the last round wrote as well.
        let (zeros, noise) = (at(3 * round), at(3 * round + 2));
        let sum = sandbox.sh(&format!(
            "dd if=/dev/zero {zeros} && dd if=/dev/urandom {noise} && md5sum < {NAME}"
        ));
        let snapshot = Snapshot::of(&sandbox);
        assert!(snapshot.saved_memory() < 128 * MIB, "{}", snapshot.record);
        sandbox = snapshot.copy();
        assert_eq!(checksum(&sandbox, NAME), sum);
    }
    assert_eq!(checksum(&sandbox, "/dev/shm/high"), high);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn saved_memory_is_what_has_changed_since_the_template_or_after_a_restart_all_that_is_in_use() {
    let source = small();
    let idle = Snapshot::of(&source).saved_memory();
    assert!((1..12 * MIB).contains(&idle), "{idle}");

    let sum = write_random(&source, "/dev/shm/data", 16);
    let changed = Snapshot::of(&source).saved_memory();
    assert!((16 * MIB..idle + 28 * MIB).contains(&changed), "{changed}");
    let grandchild = fork(&fork(&source));
    let inherited = Snapshot::of(&grandchild).saved_memory();
    assert!((changed..changed + 8 * MIB).contains(&inherited), "{inherited}");
    assert_eq!(checksum(&grandchild, "/dev/shm/data"), sum);

    source.post("/restart", json!({})).expect(200);
    mark(&source, "booted");
    let whole = Snapshot::of(&source);
    assert!((idle + 12 * MIB..128 * MIB).contains(&whole.saved_memory()), "{}", whole.record);
    assert_marked(&fork(&whole.copy()), "booted");
}
