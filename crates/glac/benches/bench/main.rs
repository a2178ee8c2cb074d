//! Measures Glac through its HTTP API and, in the same run, what it is compared with.
//!
//! `scripts/bench` runs this. Arguments choose among `command`, `create`, `file` and `idle`.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod api;
mod bare;
mod container;
mod memory;
mod report;

use std::io::{self, Read};
use std::time::{Duration, Instant};

use glac_testkit::{Method, Server, json};
use glac_vmm::{AccelChoice, Vmm};

use crate::api::Api;
use crate::bare::Bare;
use crate::container::Container;
use crate::memory::MIB;
use crate::report::{Samples, target, timed};

type Part = fn(&Api, &Vmm);

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let parts: [(&str, Part); 4] =
        [("command", command), ("create", create), ("file", file), ("idle", idle)];
    for name in &chosen {
        assert!(parts.iter().any(|(part, _)| part == name), "there is no benchmark {name:?}");
    }

    let vmm = Vmm::detect(AccelChoice::Auto).unwrap();
    let cores = std::thread::available_parallelism().unwrap();
    println!("{}, {cores} cores; guests of 1 vCPU and 512 MiB", vmm.fingerprint());
    let server = Server::unstarted("data");
    server.start(&["--base-size", "1,512M"]);
    let api = Api::new(&server);
    for (name, part) in parts {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            part(&api, &vmm);
        }
    }
}

fn command(api: &Api, _: &Vmm) {
    let sandbox = api.create(json!({}));
    let containers = Container::installed();
    let mut glac = Samples::named("Glac: run [\"true\"]");
    let mut others: Vec<_> = containers.iter().map(|it| Samples::named(&it.name())).collect();
    // In turns, so that a busy moment of the machine falls on all alike. The first is a warm-up.
    for round in 0..=20 {
        for _ in 0..10 {
            glac.add_if(round > 0, timed(|| api.run_true(&sandbox)));
        }
        for (container, samples) in containers.iter().zip(&mut others) {
            (0..3).for_each(|_| samples.add_if(round > 0, timed(|| container.run_true())));
        }
    }
    report::table("A command in a running sandbox", &glac, &others);
    target("p50 against runc", glac.ratio_to(&others[0]), 0.4, "×");
}

fn create(api: &Api, vmm: &Vmm) {
    let bare = Bare::prepare(vmm.accel());
    let mut glac = Samples::named("Glac: create, run [\"true\"]");
    let mut floor = Samples::named("bare QEMU: restore, run true");
    for round in 0..=40 {
        let started = Instant::now();
        let sandbox = api.create(json!({}));
        api.run_true(&sandbox);
        glac.add_if(round > 0, started.elapsed());
        drop(sandbox);

        let started = Instant::now();
        let copy = bare.restore_and_run_true();
        floor.add_if(round > 0, started.elapsed());
        drop(copy);
    }
    let floor = [floor];
    report::table("A new sandbox and its first command, with no pool", &glac, &floor);
    target("p50 against the bare VMM", glac.ratio_to(&floor[0]), 1.3, "×");
}

fn file(api: &Api, _: &Vmm) {
    const SIZE: u64 = 1 << 30;
    let noise = || blake3::Hasher::new().finalize_xof().take(SIZE);
    let hash =
        |bytes: &mut dyn Read| blake3::Hasher::new().update_reader(bytes).unwrap().finalize();

    let sandbox = api.create(json!({"limits": {"memory_bytes": 128 << 20}}));
    api.run_true(&sandbox);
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
        println!("  {name:<34}{seconds:>7.1} s {:>6.0} MiB/s {ratio:>6.2} ×", 1024.0 / seconds);
    }
    let growth = [0, 1].map(|of| after[of].saturating_sub(before[of]) as f64 / MIB);
    println!("  the disk server's memory grew by {:.1} MiB", growth[1]);
    target("growth of the server's memory", growth[0], 32.0, "MiB");
}

fn idle(api: &Api, vmm: &Vmm) {
    const COUNT: usize = 50;
    const SETTLE: Duration = Duration::from_secs(10);
    let started = || {
        let sandbox = api.create(json!({}));
        api.run_true(&sandbox);
        sandbox
    };
    let servers = [&[api.server.pid()][..], &api.server.disk_server().map(|it| it.pid)].concat();
    let mean = |pids: &[u32], count| {
        pids.iter().map(|pid| memory::private(*pid)).sum::<u64>() as f64 / MIB / count as f64
    };

    let sandboxes: Vec<_> = (0..COUNT).map(|_| started()).collect();
    let bare = Bare::prepare(vmm.accel());
    let copies: Vec<_> = (0..5).map(|_| bare.restore_and_run_true()).collect();
    std::thread::sleep(SETTLE);

    let vmms: Vec<_> = sandboxes.iter().map(|sandbox| sandbox.vmm().pid).collect();
    let (vmm, share) = (mean(&vmms, COUNT), mean(&servers, COUNT));
    let floor = mean(&copies.iter().map(bare::Copy::pid).collect::<Vec<_>>(), copies.len());
    println!("\nPrivate host memory of an idle sandbox, with {COUNT} running");
    println!("  {:<34}{vmm:>7.1} MiB", "its VMM");
    println!("  {:<34}{share:>7.1} MiB", "its share of the two servers");
    println!("  {:<34}{floor:>7.1} MiB {:>6.2} ×", "bare QEMU", (vmm + share) / floor);
    target("in all", vmm + share, 40.0, "MiB");
}
