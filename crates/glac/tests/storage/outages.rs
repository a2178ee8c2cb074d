//! An object store that is slow, fails, or is down.

use std::thread;
use std::time::{Duration, Instant};

use glac_testkit::{Bucket, Weather, eventually, json};

use crate::support::*;

const DOWN: Weather =
    Weather { is_down: true, delay: Duration::ZERO, refusals: 0, lost_answers: 0, turned_away: 0 };

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_store_that_is_down_for_a_minute_loses_nothing_and_catches_up() {
    let bucket = Bucket::empty();
    let server = server(Some(&bucket));
    let [lazy, strict, doomed] = ["async", "sync", "sync"].map(|it| Drive::new(&server, it));
    let drives = [lazy.at("/lazy"), strict.at("/strict")];
    let sandbox = small(&server, json!({"drives": drives, "sleep_after_seconds": null}));
    let checkpointed =
        small(&server, json!({"checkpoint": {"every_seconds": 5}, "sleep_after_seconds": null}));
    let stuck = doomed.mounted();
    eventually("it has a checkpoint", || checkpointed.get()["checkpoint"]["last_at"].is_string());

    bucket.set_weather(DOWN);
    let began = Instant::now();
    let sum = sandbox.sh(&(write_noise("/lazy/file", 2) + "; sync /lazy/file"));
    let sync = "echo acknowledged | dd of=/strict/file conv=fsync";
    let waiting = sandbox.exec(json!({"command": sync}));
    lazy.until("it shows the outage", |now| {
        now["behind_seconds"].as_f64() > Some(3.0) && now["error"].is_string()
    });
    eventually("so do checkpoints", || checkpointed.get()["checkpoint"]["error"].is_string());

    // A VMM that waits for the store can be killed, and the rest of the platform goes on.
    stuck.exec(json!({"command": "echo x | dd of=/data/file conv=fsync"}));
    doomed.until("it waits", |now| now["error"].is_string());
    stuck.vmm().kill();
    drop(stuck);
    doomed.delete();
    let late = Drive::new(&server, "async");
    late.mounted().sh("echo late >/data/file");
    server.disk_server()[1].kill();
    server.end_with(libc::SIGKILL);
    serve(&server);

    thread::sleep(Duration::from_mins(1).saturating_sub(began.elapsed()));
    assert_eq!(waiting.get()["status"], "running", "an fsync has returned with nothing stored");
    bucket.set_weather(Weather::default());
    assert_eq!(waiting.wait().expect(200)["exit_code"], 0);
    for drive in [&lazy, &strict, &late] {
        drive.until("it is well", |now| now["behind_seconds"] == 0.0 && now["error"].is_null());
    }
    eventually("checkpoints are too", || checkpointed.get()["checkpoint"]["error"].is_null());
    drop((sandbox, checkpointed));

    replace_host(&server);
    let drives = [lazy.at("/lazy"), strict.at("/strict"), late.at("/late")];
    let found = small(&server, json!({"drives": drives}))
        .sh("md5sum </lazy/file; cat /strict/file /late/file");
    assert_eq!(found, sum + "\nacknowledged\nlate");
}

#[test]
fn uploads_that_fail_lose_nothing_and_a_guest_that_needs_the_store_waits_for_it() {
    let bucket = Bucket::empty();
    let server = server(Some(&bucket));
    let drive = Drive::new(&server, "sync");
    let sandbox =
        small(&server, json!({"drives": [drive.at("/data")], "sleep_after_seconds": null}));
    let sum = sandbox.sh(&write_noise("/data/large", 8));
    until_copied(&bucket, &sandbox, &drive);
    let delay = Duration::from_millis(30);
    for (refusals, lost_answers) in [(1, 0), (0, 1), (3, 3)] {
        bucket.set_weather(Weather { delay, refusals, lost_answers, ..Weather::default() });
        sandbox.sh("echo line | dd of=/data/log oflag=append conv=notrunc,fsync");
        let left = bucket.weather();
        assert_eq!(left.refusals + left.lost_answers, 0);
    }

    server.lose_host();
    serve(&server);
    sandbox.sh("md5sum </dev/null | wc");
    bucket.set_weather(DOWN);
    let reader = sandbox.exec(json!({"command": "md5sum </data/large; wc -l </data/log"}));
    eventually("it has tried again and again", || bucket.weather().turned_away > 8);
    bucket.set_weather(Weather::default());
    assert_eq!(String::from_utf8(reader.output()).unwrap(), sum + "\n3\n");
}
