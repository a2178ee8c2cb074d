//! What comes back from the object store alone.

use glac_testkit::leaks::host_path;
use glac_testkit::{Bucket, Server, assert_has, eventually, json, output_of};

use crate::support::*;

const MARK: &str = "echo memory >/dev/shm/mark; echo disk >/mark; sync";
const MARKS: &str = "cat /dev/shm/* /mark 2>/dev/null | xargs";

#[test]
#[ignore = "scripts/test-long has the time"]
fn sleepers_come_back_as_they_slept_and_the_others_boot_from_their_disks_unasked() {
    let bucket = Bucket::empty();
    let server = server(Some(&bucket));
    let drive = Drive::new(&server, "sync");
    let never = json!({"sleep_after_seconds": null});
    let [paused, saved, stopped] = [(); 3].map(|()| small(&server, never.clone()));
    let woken = drive.mounted();
    let waiter =
        saved.exec(json!({"command": "echo before; read word; echo $word", "open_stdin": true}));
    for (sandbox, tier) in
        [(&paused, "paused"), (&saved, "saved"), (&stopped, "disk"), (&woken, "saved")]
    {
        sandbox.sh(MARK);
        until_copied(&bucket, sandbox, &drive);
        until_state_sent(&bucket, sandbox, || sandbox.sleep(tier));
    }
    // Going back to its sleep would lose this.
    woken.sh("echo acknowledged >/data/file; sync /data/file");
    server.lose_host();
    serve(&server);

    eventually("it boots with no call", || woken.get()["status"] == "running");
    assert_eq!([woken.sh(MARKS), woken.sh("cat /data/file")], ["disk", "acknowledged"]);
    for (sandbox, tier) in [(&paused, "saved"), (&saved, "saved"), (&stopped, "disk")] {
        assert_has(&sandbox.settled(), json!({"status": "sleeping", "sleep_tier": tier}));
    }
    assert_eq!([&paused, &saved].map(|it| it.sh(MARKS)), ["memory disk"; 2]);
    waiter.feed("after\n", true).expect(200);
    assert_eq!(waiter.output(), b"before\nafter\n");
    assert_eq!(events(&saved, "sandbox.restored")[0]["with_processes"], true);
    assert_eq!(events(&woken, "sandbox.restored"), [json!({"with_processes": false})]);
}

#[test]
fn a_drive_is_read_on_demand_and_a_corrupt_chunk_is_named_and_never_served() {
    let bucket = Bucket::empty();
    let server = server(Some(&bucket));
    let drive = Drive::new(&server, "async");
    let sandbox = drive.mounted();
    sandbox.sh("echo small >/data/small; sync");
    let sum = sandbox.sh(&write_noise("/data/large", 12));
    drop(sandbox);
    drive.catch_up();
    let stored = drive.get()["stored_bytes"].clone();
    replace_host(&server);

    assert_has(&drive.get(), json!({"stored_bytes": stored, "behind_seconds": 0.0, "error": null}));
    let fetches = || bucket.requests("GET", "/objects/").len();
    let before = fetches();
    let sandbox = drive.mounted();
    assert_eq!(sandbox.sh("cat /data/small"), "small");
    assert!(fetches() - before < 40, "{}", fetches() - before);

    let is_here =
        |name: &str| host_path(&server, "disks/cache").join(&name["objects/".len()..]).exists();
    let is_noise = |size: u64| (256 << 10..257 << 10).contains(&size);
    let listed = bucket.list();
    let (victim, _) =
        listed.iter().find(|(name, size)| is_noise(**size) && !is_here(name)).unwrap();
    bucket.alter(victim, |bytes| bytes[9000] ^= 1);
    let failed = sandbox.run(json!({"command": "cat /data/large >/dev/null"}));
    assert!(text(&failed["stderr"]).contains("Input/output error"), "{failed}");
    let error = text(&drive.get()["error"]);
    assert!(error.contains(victim) && error.contains("corrupt"), "{error}");

    bucket.alter(victim, |bytes| bytes[9000] ^= 1);
    assert_eq!(sandbox.sh("md5sum </data/large"), sum);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn what_a_guest_deletes_leaves_the_host_and_the_bucket_and_in_the_end_so_does_all() {
    let bucket = Bucket::empty();
    let server = server(Some(&bucket));
    let drive = Drive::new(&server, "async");
    let sandbox =
        small(&server, json!({"drives": [drive.at("/data")], "sleep_after_seconds": null}));
    until_copied(&bucket, &sandbox, &drive);
    let used = || [bucket.bytes(), glac_testkit::leaks::bytes_used(&server)];
    let empty = used();
    let is_above = |more: u64| [0, 1].map(|n| used()[n] > empty[n] + more * MIB);

    // Nothing syncs it but the guest's own haste.
    sandbox.sh(&write_noise("/data/large", 24));
    eventually("it is in both", || is_above(23) == [true; 2]);
    sandbox.sh("rm /data/large; sync");
    eventually("it has left both", || is_above(4) == [false; 2]);

    drop(sandbox);
    drive.delete();
    let is_a_head = |name: &String| name.starts_with("heads/");
    // The image and the template are still this host's to use.
    eventually("no head is left", || !bucket.list().keys().any(is_a_head));
    server.delete("/v1/images/small").expect(204);
    eventually("only the marker is left", || bucket.list().into_keys().eq(["glac.json"]));
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_backup_has_what_was_only_in_the_store_and_a_store_is_never_left_or_shared_by_mistake() {
    let server = Server::unstarted("data").stocked();
    let folder = server.root.join("store");
    let refusal = |server: &Server, args: &[&str]| {
        let listen = ["serve", "--listen", &server.address, "--ssh-listen", "off"];
        String::from_utf8(server.glac(&listen).args(args).output().unwrap().stderr).unwrap()
    };
    let store = ["--object-store", folder.to_str().unwrap()];
    server.start(&store);
    let drive = Drive::new(&server, "sync");
    let sum = drive.mounted().sh(&write_noise("/data/file", 2));
    server.lose_host();
    server.restock_host();
    server.start(&store);
    let backup = server.root.join("backup");
    output_of(server.glac(&["host", "backup"]).arg(&backup));
    output_of(&mut server.glac(&["host", "shutdown"]));
    assert!(refusal(&server, &[]).contains("only in the object store"));

    let other = Server::unstarted("data");
    assert!(refusal(&other, &store).contains("another installation"));
    assert!(refusal(&other, &["--object-store", "https://s3.test/b"]).contains("AWS_ENDPOINT_URL"));
    other.set_variable("AWS_ENDPOINT_URL", "http://127.0.0.1:9");
    other.set_variable("AWS_ACCESS_KEY_ID", "key");
    other.set_variable("AWS_SECRET_ACCESS_KEY", "secret");
    assert!(refusal(&other, &["--object-store", "s3://b"]).contains("Connection refused"));

    std::fs::remove_dir_all(folder).unwrap();
    let restored = Server::unstarted("data");
    output_of(restored.glac(&["host", "restore"]).arg(backup));
    serve(&restored);
    assert_eq!(
        small(&restored, json!({"drives": [drive.at("/data")]})).sh("md5sum </data/file"),
        sum
    );
}
