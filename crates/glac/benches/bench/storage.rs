//! Drives and checkpoints, with SeaweedFS on loopback as the object store.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;
use std::time::Duration;

use glac_testkit::leaks::host_path;
use glac_testkit::{Bucket, Method, Sandbox, Server, eventually, json, output_of};
use glac_vmm::Vmm;

use crate::api::Api;
use crate::memory::MIB;
use crate::report::{self, Samples, target};

const ROUNDS: usize = 40;

pub fn attach(_: &Api, _: &Vmm) {
    let (bucket, server) = (Bucket::empty(), Server::unstarted("data").stocked());
    bucket.give_to(&server);
    let serve = || server.start(&["--base-size", "1,128M", "--pool-size", "0"]);
    serve();
    let drives = [("large", 10 << 10), ("small", 100)];
    drives.iter().for_each(|(name, mib)| fill(&Api::new(&server), name, *mib));

    let mut samples = ["with 10 GiB of data", "with 100 MiB"].map(Samples::named);
    for round in 0..=10 {
        server.lose_host();
        server.restock_host();
        serve();
        let api = Api::new(&server);
        let _warm = api.started(json!({"image": "small"}));
        for index in [round % 2, 1 - round % 2] {
            api.until_filled();
            drop(samples[index].time_if(round > 0, || {
                let drives = [json!({"name": drives[index].0, "path": "/data"})];
                let sandbox = api.create(json!({"image": "small", "drives": drives}));
                assert_eq!(sandbox.read("/data/last"), b"last");
                sandbox
            }));
        }
        api.until_filled();
    }
    let [large, small] = samples;
    let ratio = large.ratio_to(&small, 50);
    report::table(
        "A sandbox with a drive that is only in the store, to a file of that",
        &large,
        &[small],
    );
    target("p50", ratio, 2.0, "×");
}

/// Through a mount on the host, which is quicker than an emulated guest. No two blocks are alike.
fn fill(api: &Api, name: &str, mib: u64) {
    let id = api.post("/v1/drives", json!({"name": name, "size_bytes": 12u64 << 30}))["id"].take();
    let disk = host_path(api.server, &format!("disks/mnt/{}", id.as_str().unwrap()));
    let folder = api.server.root.join(name);
    fs::create_dir(&folder).unwrap();
    output_of(Command::new("mount").args(["-o", "loop,noinit_itable"]).arg(disk).arg(&folder));
    let (mut file, mut piece) = (File::create(folder.join("data")).unwrap(), vec![1; 1 << 20]);
    for number in 0..mib {
        for (block, bytes) in (0..).zip(piece.chunks_mut(4096)) {
            bytes[..24].copy_from_slice([mib, number, block].map(u64::to_le_bytes).as_flattened());
        }
        file.write_all(&piece).unwrap();
    }
    drop(file);
    fs::write(folder.join("last"), "last").unwrap();
    output_of(Command::new("umount").arg(folder));
    while api.get(&format!("/v1/drives/{name}"))["behind_seconds"] != 0.0 {
        std::thread::sleep(Duration::from_millis(200));
    }
}

pub fn checkpoint(_: &Api, _: &Vmm) {
    let (bucket, server) = (Bucket::empty(), Server::unstarted("data"));
    bucket.give_to(&server);
    server.start(&["--base-size", "1,512M", "--pool-size", "0", "--log", "debug"]);
    let api = Api::new(&server);
    for changed in [0, 200] {
        let sandbox = api.started(json!({"runtime": {"shm_size_bytes": 256 << 20}}));
        sandbox.sh(&format!("head -c {changed}M /dev/urandom >/dev/shm/held"));
        let mut uploads = checkpoints(&api, &bucket, &sandbox, changed);
        uploads.sort_by(f64::total_cmp);
        println!("  it uploads {:.3} MiB at p50", uploads[ROUNDS / 2]);
        target("the largest upload", uploads[ROUNDS - 1], 2.0, "MiB");
    }
}

/// Takes turns with snapshots. Gives the MiB that each checkpoint but the first has sent.
fn checkpoints(api: &Api, bucket: &Bucket, sandbox: &Sandbox, changed: u64) -> Vec<f64> {
    let (mut pauses, mut floor) = (Samples::named("a checkpoint"), [Samples::named("a snapshot")]);
    let (sent, mut uploads) = (|| bucket.requests("PUT", "/").iter().sum::<u64>(), Vec::new());
    let last_at = || sandbox.get()["checkpoint"]["last_at"].take();
    for round in 0..=ROUNDS {
        api.until_quiet();
        let (before, earlier) = (sent(), last_at());
        // A change of the setting has one taken at once.
        sandbox.patch(json!({"checkpoint": {"every_seconds": 600 - round % 2}})).expect(200);
        api.until_quiet();
        eventually("it is stored", || last_at() != earlier);
        uploads.extend((round > 0).then(|| (sent() - before) as f64 / MIB));
        let log = api.server.log();
        let pause = log.rsplit("pause_us").next().unwrap().split('=').nth(1).unwrap();
        let pause =
            pause.chars().skip_while(|it| !it.is_ascii_digit()).take_while(char::is_ascii_digit);
        pauses.add_if(round > 0, Duration::from_micros(String::from_iter(pause).parse().unwrap()));

        api.until_quiet();
        let taken = api.post(&format!("/v1/sandboxes/{}/snapshots", sandbox.id), json!({}));
        floor[0].add_if(round > 0, Duration::from_micros(taken["pause_us"].as_u64().unwrap()));
        api.send(
            api.request(
                Method::DELETE,
                &format!("/v1/snapshots/{}", taken["id"].as_str().unwrap()),
            ),
        );
    }
    let title =
        format!("How long an idle sandbox stands still, with {changed} MiB more of its own");
    report::table(&title, &pauses, &floor);
    target("p50 against a snapshot", pauses.ratio_to(&floor[0], 50), 1.0, "×");
    uploads
}
