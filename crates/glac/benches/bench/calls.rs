//! Calls to a sandbox that is running.

use std::io::{self, Read};

use glac_testkit::{Method, json};
use glac_vmm::Vmm;

use crate::api::Api;
use crate::container::Container;
use crate::memory::{self, MIB};
use crate::report::{self, Samples, target, timed};

pub fn command(api: &Api, _: &Vmm) {
    let sandbox = api.create(json!({}));
    let containers = Container::installed();
    let mut glac = Samples::named("Glac: run [\"true\"]");
    let mut others: Vec<_> = containers.iter().map(|it| Samples::named(&it.name())).collect();
    // In turns, so that a busy moment of the machine falls on all alike. The first is a warm-up.
    for round in 0..=20 {
        for _ in 0..10 {
            glac.time_if(round > 0, || api.run_true(&sandbox));
        }
        for (container, samples) in containers.iter().zip(&mut others) {
            (0..3).for_each(|_| samples.time_if(round > 0, || container.run_true()));
        }
    }
    report::table("A command in a running sandbox", &glac, &others);
    target("p50 against runc", glac.ratio_to(&others[0], 50), 0.4, "×");
}

pub fn stop(api: &Api, _: &Vmm) {
    let mut glac = Samples::named("Glac: run a power-off, to its 409");
    let mut floor = [Samples::named("Glac: run an echo")];
    for round in 0..=10 {
        let sandbox = api.started(json!({}));
        let write =
            |path: &str| sandbox.post("/run", json!({"command": format!("echo o > {path}")}));
        floor[0].time_if(round > 0, || write("/dev/null")).expect(200);
        glac.time_if(round > 0, || write("/proc/sysrq-trigger; sleep 9")).expect(409);
    }
    report::table("Noticing that a guest has powered off", &glac, &floor);
    target("p50, the guest's own work included", glac.millis(50), 250.0, "ms");
}

pub fn file(api: &Api, _: &Vmm) {
    const SIZE: u64 = 1 << 30;
    let noise = || blake3::Hasher::new().finalize_xof().take(SIZE);
    let hash =
        |bytes: &mut dyn Read| blake3::Hasher::new().update_reader(bytes).unwrap().finalize();

    let sandbox = api.started(json!({"limits": {"memory_bytes": 128 << 20}}));
    let path = format!("/v1/sandboxes/{}/files?path=/big", sandbox.id);
    let (server, disk_server) = (api.server.pid(), api.server.disk_server().map(|it| it.pid));
    let before =
        [memory::reset_peak(server), disk_server.iter().map(|pid| memory::reset_peak(*pid)).sum()];

    let body = reqwest::blocking::Body::sized(noise(), SIZE);
    let up = timed(|| drop(api.send(api.request(Method::PUT, &path).body(body))));
    let mut received = None;
    let down = timed(|| received = Some(hash(&mut api.send(api.request(Method::GET, &path)))));
    assert_eq!(received, Some(hash(&mut noise())), "the file came back changed");
    let after = [memory::peak(server), disk_server.iter().map(|pid| memory::peak(*pid)).sum()];

    let mut plain = tempfile::tempfile_in(&api.server.root).unwrap();
    let host = timed(|| io::copy(&mut noise(), &mut plain).and_then(|_| plain.sync_all()).unwrap());
    println!("\n1 GiB in and out of a 128 MiB guest");
    for (name, time) in [("in", up), ("out", down), ("host: write, fsync", host)] {
        let (seconds, ratio) = (time.as_secs_f64(), time.div_duration_f64(host));
        println!("  {name:<36}{seconds:>7.1} s {:>6.0} MiB/s {ratio:>6.2} ×", 1024.0 / seconds);
    }
    let growth = [0, 1].map(|of| after[of].saturating_sub(before[of]) as f64 / MIB);
    println!("  the disk server's memory grew by {:.1} MiB", growth[1]);
    target("growth of the server's memory", growth[0], 32.0, "MiB");
}
