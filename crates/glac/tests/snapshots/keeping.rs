//! How long data lasts, and what it does not depend on.

use std::fs;

use glac_testkit::leaks::{Baseline, Traces, host_path, shared_files};
use glac_testkit::{Exec, json, output_of};

use crate::support::*;

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_templates_bytes_never_change_whatever_its_descendants_write() {
    let server = own_server();
    let mut sandbox = small_on(&server, 1, json!({}));
    let program = checksum(&sandbox, "/bin/busybox");
    let before = shared_files(&server);
    assert!(before.keys().any(|path| path.starts_with(host_path(&server, "templates"))));

    for _ in 0..2 {
        write_random(&sandbox, "/dev/shm/data /data", 8);
        sandbox.sh("cp /bin/busybox /b; echo >> /b; mv /b /bin/busybox; sync; fstrim /");
        sandbox = fork(&Snapshot::of(&sandbox).copy());
    }
    sandbox.settled();

    let after = shared_files(&server);
    before.iter().for_each(|(path, sum)| assert_eq!(after.get(path), Some(sum), "{path:?}"));
    let fresh = small_on(&server, 1, json!({}));
    assert_eq!(checksum(&fresh, "/bin/busybox"), program);
    fresh.sh("! test -e /data && ! test -e /dev/shm/data");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn data_stays_while_anything_refers_to_it_and_goes_with_the_last() {
    let server = empty_server();
    let baseline = Baseline::of(&server);
    import_small(&server);
    let source = small_on(&server, 1, json!({}));
    let sum = write_random(&source, "/dev/shm/data /data", 8);
    let snapshot = Snapshot::of(&source);

    // Its going shows that the collector has been by since the source and the image went.
    let decoy = Snapshot::of(&source);
    let traces = Traces::named(&server, decoy.id());
    drop(source);
    server.delete("/v1/images/small").expect(204);
    drop(decoy);
    traces.assert_go();

    let copy = snapshot.copy();
    drop(snapshot);
    let grandchild = fork(&copy);
    drop(copy);
    grandchild.settled();
    Traces::named(&server, "snp-").assert_go();
    for path in ["/dev/shm/data", "/data"] {
        assert_eq!(checksum(&grandchild, path), sum);
    }
    grandchild.post("/restart", json!({})).expect(200);
    assert_eq!(checksum(&grandchild, "/data"), sum);

    drop(grandchild);
    baseline.assert_returns();
}

#[test]
fn a_snapshot_and_its_copies_outlive_a_killed_server_and_a_shutdown() {
    let server = own_server();
    let source = small_on(&server, 1, json!({}));
    mark(&source, "lasting");
    let snapshot = Snapshot::with(&source, json!({"name": "lasting"}));
    let copy = fork(&source);
    drop(source);
    assert_marked(&copy, "lasting");

    // While its record cannot be read, the server starts all the same, and keeps its data.
    let file = host_path(&server, "snapshots").join(snapshot.id()).join("snapshot.json");
    let record = fs::read(&file).unwrap();
    fs::write(&file, "{").unwrap();
    crash_and_serve(&server);
    drop(Snapshot::of(&copy));
    fs::write(&file, record).unwrap();
    assert_marked(&snapshot.copy(), "lasting");
    assert_marked(&fork(&copy), "lasting");

    output_of(&mut server.glac(&["host", "shutdown"]));
    serve(&server);
    assert_eq!(list(&server, "snapshots"), std::slice::from_ref(&snapshot.record));
    assert_marked(&snapshot.copy(), "lasting");
    assert_marked(&fork(&copy), "lasting");
}

#[test]
fn a_snapshot_whose_memory_cannot_be_loaded_boots_from_its_disk_with_all_that_was_written() {
    let source = small();
    mark(&source, "unflushed");
    let exec = source.exec(json!({"command": "sleep 600"}));

    // As if another VMM had saved it, and then a later Glac.
    for (ours, theirs, why) in
        [("\"fingerprint\":\"", "another ", "saved by another"), ("\"format\":", "9", "format 9")]
    {
        let snapshot = Snapshot::of(&source);
        let file = host_path(shared(), "snapshots").join(snapshot.id()).join("capture.json");
        let text = fs::read_to_string(&file).unwrap();
        fs::write(file, text.replace(ours, &[ours, theirs].concat())).unwrap();

        let copy = snapshot.copy();
        assert_eq!(copy.sh("ls /dev/shm; cat /mark; hostname"), format!("unflushed\n{}", copy.id));
        assert_eq!(Exec { sandbox: &copy, id: exec.id.clone() }.get()["status"], "lost");
        let said = copy.get()["memory_lost"].to_string();
        assert!(said.contains(why), "{said}");
    }
}
