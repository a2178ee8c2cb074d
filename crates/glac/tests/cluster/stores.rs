//! What a failing store, or a stale host, can do to what is stored.

use std::time::{Duration, Instant};

use glac_testkit::{Cluster, Peer, Weather, eventually, json, patience};

use crate::shared::{shared, turn};
use crate::support::*;

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_stale_host_that_reaches_the_store_again_overwrites_nothing_of_the_new_owners() {
    let _turn = turn();
    let cluster = Cluster::started(short_lease());
    let (control, bucket) = (&cluster.control, cluster.bucket("na"));
    let stale = cluster.host("h1", "na");
    let [second, third] = ["h2", "h3"].map(|name| cluster.unstarted_host(name, "na"));
    import_image(control);
    let sandbox = small(control, json!({"drives": drive(control, "contested", "async")}));
    let write = |word: &str| sandbox.sh(&format!("echo {word} | tee -a /file >>/data/file; sync"));
    let read = || sandbox.sh("cat /file /data/file | xargs");
    let behind = || control.get("/v1/drives/contested").expect(200)["behind_seconds"].take();
    let until_stored = |host| {
        until_copied(bucket, host, &sandbox);
        eventually("the drive has caught up", || behind() == 0.0);
    };
    write("first");
    until_stored(&stale);
    cluster.join(&second);

    // It piles up more than the new owner will have stored.
    stale.cut_off(&[Peer::Store]);
    (0..10).for_each(|_| drop(write("stale")));
    stale.cut_off(Peer::CLUSTER);
    until_moved(&sandbox, [&stale, &second], json!({"reason": "host_lost"}));
    write("second");
    until_stored(&second);

    stale.cut_off(&[Peer::ControlPlanes]);
    assert_unavailable(&stale.get("/v1/hosts"), "fenced");
    cluster.join(&third);
    second.kill();
    until_moved(&sandbox, [&second, &third], json!({"reason": "host_lost"}));
    assert_eq!(read(), "first second first second");

    // Nor is its own disk believed, once it is back.
    stale.reconnect();
    control.readmit(&stale);
    control.drain(&third);
    assert_eq!(sandbox.get()["host"], stale.name);
    sandbox.sh("echo 3 >/proc/sys/vm/drop_caches");
    assert_eq!(read(), "first second first second");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn failed_uploads_spoil_no_later_sleep_and_one_that_never_arrived_gives_way_to_the_disk() {
    let _turn = turn();
    let cluster = Cluster::started(short_lease());
    let (control, bucket) = (&cluster.control, cluster.bucket("na"));
    let (lost, heir) = (cluster.host("h1", "na"), cluster.unstarted_host("h2", "na"));
    import_image(control);
    let [shaken, unsent] = [(); 2].map(|()| small(control, json!({})));
    cluster.join(&heir);

    bucket.set_weather(Weather { refusals: 3, lost_answers: 2, ..Weather::default() });
    for word in ["one", "two"] {
        shaken.sh(&format!("echo {word} >>/dev/shm/mark"));
        shaken.sleep("saved");
    }
    shaken.sh("echo three >>/dev/shm/mark");
    sleep_in_store(bucket, &lost, &shaken, "saved");
    assert_eq!((bucket.weather().refusals, bucket.weather().lost_answers), (0, 0));

    unsent.sh(MARK);
    until_copied(bucket, &lost, &unsent);
    lost.cut_off(&[Peer::Store]);
    unsent.sleep("saved");
    lost.kill();

    until_moved(&shaken, [&lost, &heir], json!({"with_processes": true}));
    assert_eq!(shaken.sh(MARKS), "one two three");
    until_moved(&unsent, [&lost, &heir], json!({"with_processes": false}));
    assert_eq!(unsent.sh(MARKS), "disk");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_shared_store_is_swept_of_a_deleted_drive_but_not_of_what_another_host_has_of_it() {
    let shared = shared();
    let (control, [first, second]) = (shared.control(), &shared.na);
    let bucket = shared.cluster.bucket("na");
    let with = |drives| small(control, json!({"drives": drives}));
    let (original, fill) = (drive(control, "original", "sync"), "head -c 8388608 /dev/urandom");
    let sum = shared.only_on(first, || {
        let writer = with(original);
        let sum = writer.sh(&format!("{fill} >/data/common; sync; md5sum </data/common"));
        control.post("/v1/drives/original/fork", json!({"name": "heir"})).expect(201);
        writer.sh(&format!("{fill} >/data/own; sync"));
        sum
    });
    let heir = json!([{"name": "heir", "path": "/data"}]);
    let reader = shared.only_on(second, || with(heir));

    let before = bucket.list();
    control.delete("/v1/drives/original").expect(204);
    let gone = || {
        let now = bucket.list();
        let gone = before.iter().filter(|(name, _)| !now.contains_key(*name));
        gone.map(|(_, bytes)| bytes).sum::<u64>()
    };
    // The writer's deletion began a sweep, and the next waits twenty times as long as that took.
    let deadline = Instant::now() + 3 * patience();
    while gone() < 8 << 20 {
        assert!(Instant::now() < deadline, "what was the original's alone is still there");
        std::thread::sleep(Duration::from_secs(1));
    }
    assert_eq!(reader.sh("md5sum </data/common"), sum);
}
