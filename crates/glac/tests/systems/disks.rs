//! Enlarging the root disk.

use glac_testkit::user::User;
use glac_testkit::{Sandbox, Value, json};

use crate::support::{running, shared, text};

fn disk(gib: u64) -> Value {
    json!({"limits": {"disk_bytes": gib << 30}})
}

#[track_caller]
fn assert_size(sandbox: &Sandbox, gib: u64) {
    assert_eq!(sandbox.get()["limits"]["disk_bytes"], gib << 30);
    let said = sandbox.sh("cat /sys/block/vda/size; stat -fc %b /");
    let [sectors, blocks] = [0, 1].map(|at| said.lines().nth(at).unwrap().parse::<u64>().unwrap());
    assert_eq!(sectors * 512, gib << 30);
    assert!(blocks * 4096 > (gib << 30) / 100 * 95, "{blocks}");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_disk_grows_under_a_writer_and_stays_so_in_sleep_copies_and_boots() {
    let sandbox = running(shared(), json!({"image": "small"}));
    let writer =
        "i=0; until [ -e /stop ]; do i=$((i+1)); echo $i >>/count; sync; done; seq $i | cmp /count";
    let writer = sandbox.exec(json!({"command": writer}));
    User::of(shared()).ok(&format!("glac sandboxes update {} --disk 12G", sandbox.id));
    sandbox.sh("touch /stop; fallocate -l 10G /large; echo far | dd of=/large bs=1M seek=10000 conv=notrunc");
    assert_eq!(writer.wait().expect(200)["exit_code"], 0);
    assert_size(&sandbox, 12);

    sandbox.sleep("saved");
    sandbox.patch(disk(20)).expect(200);
    let refusal = sandbox.patch(disk(12)).expect_error(400, "invalid_field");
    assert!(text(&refusal["message"]).contains("cannot shrink"), "{refusal}");
    let snapshot = sandbox.post("/snapshots", json!({})).expect(201)["id"].take();
    let copy_of = |gib| json!({"snapshot": snapshot, "limits": disk(gib)["limits"]});
    shared().post("/v1/sandboxes", copy_of(12)).expect_error(400, "invalid_field");
    let copy = running(shared(), copy_of(1024));
    sandbox.post("/restart", json!({})).expect(200);
    for (sandbox, gib) in [(&sandbox, 20), (&copy, 1024)] {
        assert_size(sandbox, gib);
        assert_eq!(sandbox.sh("dd if=/large bs=1M skip=10000 count=1 | head -c 3"), "far");
    }

    sandbox.sleep("disk");
    let path = glac_testkit::leaks::host_path(shared(), &format!("disks/mnt/{}", sandbox.id));
    glac_testkit::output_of(std::process::Command::new("e2fsck").arg("-fn").arg(path));
}

#[test]
fn a_new_sandbox_has_the_disk_that_it_asks_for() {
    assert_size(&running(shared(), json!({"image": "small", "limits": disk(100)["limits"]})), 100);
    for gib in [7, 1025] {
        let refusal = shared().post("/v1/sandboxes", disk(gib)).expect_error(400, "invalid_field");
        assert_eq!(refusal["field"], "limits.disk_bytes");
    }
}
