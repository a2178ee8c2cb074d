//! Waking, and what watching and sleeping cost the host.

use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use glac_testkit::leaks::host_path;
use glac_testkit::{Method, Sandbox, Stopwatch, json, output_of};
use glac_vmm::Vmm;

use crate::api::Api;
use crate::bare;
use crate::container::Container;
use crate::memory::{self, MIB};
use crate::report::{self, Samples, target};

const WATCHED_FOR: Duration = Duration::from_secs(60);

pub fn wake(api: &Api, vmm: &Vmm) {
    let bare = bare::prepare(vmm);
    let (runc, sandbox) = (Container::installed().remove(0), api.started(json!({})));
    for (tier, most) in [("paused", 0.2), ("saved", 2.5)] {
        let mut wake = Samples::named("Glac: the wake, by Server-Timing");
        let mut first = Samples::named("Glac: its first answer, a stat");
        let mut command = Samples::named("Glac: or its first command");
        let mut floor =
            [Samples::named(&runc.name()), Samples::named("bare VMM: restore, run true")];
        for round in 0..=40 {
            sleep(api, &sandbox, tier);
            wake.add_if(round > 0, first.time_if(round > 0, || first_answer(api, &sandbox)));
            sleep(api, &sandbox, tier);
            command.time_if(round > 0, || api.run_true(&sandbox));
            api.until_quiet();
            floor[0].time_if(round > 0, || runc.run_true());
            drop(floor[1].time_if(round > 0, || bare.started()));
        }
        let title = format!("Waking from {tier}");
        [&wake, &first].into_iter().for_each(|samples| report::table(&title, samples, &floor[..1]));
        report::table(&title, &command, &floor);
        target("the wake against runc", wake.ratio_to(&floor[0], 50), most, "×");
        target("the first answer against runc", first.ratio_to(&floor[0], 50), most, "×");
    }
}

pub fn wake_large(api: &Api, _: &Vmm) {
    let size =
        json!({"limits": {"memory_bytes": 2u64 << 30}, "runtime": {"shm_size_bytes": 1 << 30}});
    let mut large = Samples::named("with 1 GiB changed");
    let mut small = [Samples::named("with none")];
    for _ in 0..7 {
        let (changed, fresh) = (api.started(size.clone()), api.started(size.clone()));
        changed.sh("yes | head -c 1073741824 >/dev/shm/changed");
        for (sandbox, samples) in [(&changed, &mut large), (&fresh, &mut small[0])] {
            sleep(api, sandbox, "saved");
            samples.time_if(true, || first_answer(api, sandbox));
        }
    }
    report::table("The first answer after saved", &large, &small);
    target("p50 against none", large.ratio_to(&small[0], 50), 3.0, "×");
}

pub fn timer(api: &Api, _: &Vmm) {
    const WAIT: Duration = Duration::from_secs(4);
    let (sandbox, server) = (api.started(json!({})), api.server);
    let stopwatch = Stopwatch::start(&sandbox);
    let mut saved = Samples::named("after a save and a restart");
    let mut awake = [Samples::named("in a guest that stays awake")];
    for round in 0..=20 {
        let late = stopwatch.lateness(WAIT, || {
            sandbox.sleep("saved");
            server.kill_and_restart();
            // Asking would take time from the wake.
            thread::sleep(WAIT);
        });
        saved.add_if(round > 0, late);
        awake[0].add_if(round > 0, stopwatch.lateness(WAIT / 4, || thread::sleep(WAIT / 3)));
    }
    report::table("How late a timer fires", &saved, &awake);
    target("p95", saved.millis(95), 100.0, "ms");
}

pub fn sleepers(api: &Api, _: &Vmm) {
    const COUNT: usize = 1000;
    let saved = |_| {
        let sandbox = api.started(json!({}));
        api.post(&format!("/v1/sandboxes/{}/sleep", sandbox.id), json!({"tier": "saved"}));
        sandbox
    };
    // So that the template, and what the servers take whatever they hold, are not counted.
    let _first: Vec<_> = (0..20).map(saved).collect();
    let before = taken_by_sleepers(api);
    let _sandboxes: Vec<_> = (0..COUNT).map(saved).collect();
    let after = taken_by_sleepers(api);
    let [memory, disk] =
        [0, 1].map(|at| after[at].saturating_sub(before[at]) as f64 / COUNT as f64);
    let [cpu] = percent_of_a_core([&servers(api)]);

    println!("\n{COUNT} saved sandboxes, with {} VMMs running", api.server.vmms().len());
    target("memory of the two servers, each", memory / 1024.0, 64.0, "KiB");
    target("disk, each", disk / MIB, 16.0, "MiB");
    target("CPU of the two servers", cpu, 1.0, "% of a core");
}

pub fn watching(api: &Api, vmm: &Vmm) {
    const COUNT: usize = 10;
    let idle = |_| api.started(json!({}));
    let (sandboxes, bare) = (Vec::from_iter((0..COUNT).map(idle)), bare::prepare(vmm));
    let copies: Vec<_> = (0..COUNT).map(|_| bare.started()).collect();
    thread::sleep(Duration::from_secs(15));
    let glac = Vec::from_iter(api.server.processes().iter().map(|it| it.pid));
    let [glac, floor] =
        percent_of_a_core([&glac, &Vec::from_iter(copies.iter().map(bare::Copy::pid))])
            .map(|percent| percent / sandboxes.len() as f64);
    println!("\nHost CPU of an idle sandbox that is being watched, with {COUNT} running");
    println!("  {:<36}{glac:>7.2} % of a core", "its VMM and its share of the servers");
    println!("  {:<36}{floor:>7.2} % of a core", "bare VMM");
    target("above the bare VMM", glac - floor, 0.5, "% of a core");
}

/// The heaps and stacks of the two servers, and the disk.
pub fn taken_by_sleepers(api: &Api) -> [u64; 2] {
    api.until_quiet();
    [
        servers(api).into_iter().map(memory::anonymous).sum(),
        bytes_on_disk(&host_path(api.server, "")),
    ]
}

fn servers(api: &Api) -> Vec<u32> {
    [&[api.server.pid()][..], &api.server.disk_server().map(|it| it.pid)].concat()
}

/// A file with many links, such as a template's memory, counts once.
pub fn bytes_on_disk(folder: &Path) -> u64 {
    let said = output_of(Command::new("du").arg("-sxB1").arg(folder));
    said.split('\t').next().unwrap().parse().unwrap()
}

pub fn sleep(api: &Api, sandbox: &Sandbox, tier: &str) {
    let asleep = api.post(&format!("/v1/sandboxes/{}/sleep", sandbox.id), json!({"tier": tier}));
    assert_eq!(asleep["sleep_tier"], tier);
    api.until_quiet();
}

/// Gives the time that the server says the wake took.
fn first_answer(api: &Api, sandbox: &Sandbox) -> Duration {
    let path = format!("/v1/sandboxes/{}/files/stat?path=/", sandbox.id);
    let answer = api.send(api.request(Method::GET, &path));
    let timing = answer.headers()["server-timing"].to_str().unwrap();
    Duration::from_secs_f64(
        timing.strip_prefix("wake;dur=").unwrap().parse::<f64>().unwrap() / 1000.0,
    )
}

/// For each group of processes, over the same minute.
fn percent_of_a_core<const N: usize>(groups: [&[u32]; N]) -> [f64; N] {
    let nanos = |pid: &u32| {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: each call writes the one value that it is given.
        let status = unsafe {
            libc::clock_getcpuclockid(*pid as _, &mut clock) | libc::clock_gettime(clock, &mut time)
        };
        assert_eq!(status, 0);
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    };
    let used = || groups.map(|pids| pids.iter().map(nanos).sum::<u64>());
    let (before, since) = (used(), Instant::now());
    thread::sleep(WATCHED_FOR);
    let (after, elapsed) = (used(), since.elapsed().as_nanos() as f64);
    std::array::from_fn(|at| 100.0 * after[at].saturating_sub(before[at]) as f64 / elapsed)
}
