//! Snapshots and forks of an idle sandbox that has run one command.

use std::time::Duration;

use glac_testkit::{Method, Sandbox, json};
use glac_vmm::Vmm;

use crate::api::Api;
use crate::bare;
use crate::memory::MIB;
use crate::report::{self, Samples, target};

pub fn snapshot(api: &Api, vmm: &Vmm) {
    let bare = bare::prepare(vmm);
    let mut original = bare.started();
    let small = api.started(json!({}));
    let large = api.started(json!({"limits": {"memory_bytes": 8u64 << 30}}));
    let mut pauses = ["Glac, 512 MiB", "Glac, 8 GiB"].map(Samples::named);
    let mut floor = [Samples::named("bare VMM: save")];
    let mut calls = Samples::named("");
    let mut saved = [0; 2];
    for round in 0..=30 {
        for (index, sandbox) in [&small, &large].into_iter().enumerate() {
            api.until_quiet();
            let path = format!("/v1/sandboxes/{}/snapshots", sandbox.id);
            let taken = calls.time_if(round > 0 && index == 0, || api.post(&path, json!({})));
            let pause = Duration::from_micros(taken["pause_us"].as_u64().unwrap());
            pauses[index].add_if(round > 0, pause);
            saved[index] = taken["saved_memory_bytes"].as_u64().unwrap();
            let path = format!("/v1/snapshots/{}", taken["id"].as_str().unwrap());
            api.send(api.request(Method::DELETE, &path));
        }
        api.until_quiet();
        drop(floor[0].time_if(round > 0, || bare.save(&mut original)));
    }
    let [small, large] = pauses;
    report::table("How long a snapshot stops a sandbox", &small, &floor);
    let [of_small, of_large] = saved.map(|bytes| bytes as f64 / MIB);
    println!("  it saves {of_small:.1} MiB, and the whole call takes {:.1} ms", calls.millis(50));
    target("p50 against the bare VMM", small.ratio_to(&floor[0], 50), 2.0, "×");
    let growth = large.ratio_to(&small, 50);
    report::table("The same, by the size of the guest", &large, &[small]);
    println!("  it saves {of_large:.1} MiB");
    target("growth", growth, 2.0, "×");
}

pub fn fork(api: &Api, vmm: &Vmm) {
    let bare = bare::prepare(vmm);
    let (source, mut original) = (api.started(json!({})), bare.started());
    let mut glac = Samples::named("Glac: fork, run [\"true\"]");
    let mut floor = [Samples::named("bare VMM: save, restore, run true")];
    for round in 0..=40 {
        drop(glac.time_if(round > 0, || {
            let forks = api.post(&format!("/v1/sandboxes/{}/fork", source.id), json!({}));
            let id = forks["sandboxes"][0]["id"].as_str().unwrap().into();
            let copy = Sandbox { server: api.server, id };
            api.run_true(&copy);
            copy
        }));
        api.until_quiet();
        drop(floor[0].time_if(round > 0, || bare.started_from(&bare.save(&mut original))));
    }
    report::table("A fork, to its first answer", &glac, &floor);
    target("p50 against the bare VMM", glac.ratio_to(&floor[0], 50), 1.5, "×");
}
