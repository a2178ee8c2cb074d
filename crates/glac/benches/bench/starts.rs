//! New sandboxes, each to the end of its first command.

use std::time::Instant;

use glac_testkit::json;
use glac_vmm::Vmm;

use crate::api::Api;
use crate::bare;
use crate::container::Container;
use crate::report::{self, Samples, target};

const GLAC: &str = "Glac: create, run [\"true\"]";

pub fn from_the_pool(api: &Api, _: &Vmm) {
    let containers = Container::installed();
    let mut glac = Samples::named(GLAC);
    let mut others: Vec<_> = containers.iter().map(|it| Samples::named(&it.name())).collect();
    for round in 0..=60 {
        drop(glac.time_if(round > 0, || api.started(json!({}))));
        // The pool is filled again before anything else is timed.
        api.until_quiet();
        for (container, samples) in containers.iter().zip(&mut others) {
            samples.time_if(round > 0, || container.run_true());
        }
    }
    report::table("A new sandbox and its first command, from the pool", &glac, &others);
    target("p50 against runc", glac.ratio_to(&others[0], 50), 1.0, "×");
    target("p95 against runc", glac.ratio_to(&others[0], 95), 2.0, "×");

    let bystander = api.started(json!({}));
    let mut meanwhile = Samples::named("while a pool is being filled");
    let mut otherwise = [Samples::named("otherwise")];
    for _ in 0..10 {
        api.until_quiet();
        (0..30).for_each(|_| otherwise[0].time_if(true, || api.run_true(&bystander)));
        let _taken = api.started(json!({}));
        (0..30).for_each(|_| meanwhile.time_if(true, || api.run_true(&bystander)));
    }
    report::table("A command in another sandbox", &meanwhile, &otherwise);
}

pub fn with_no_pool(api: &Api, vmm: &Vmm) {
    let bare = bare::prepare(vmm);
    let mut glac = Samples::named(GLAC);
    let mut floor = [Samples::named("bare VMM: restore, run true")];
    for round in 0..=40 {
        drop(glac.time_if(round > 0, || api.started(json!({}))));
        drop(floor[0].time_if(round > 0, || bare.started()));
    }
    report::table("A new sandbox and its first command, with no pool", &glac, &floor);
    target("p50 against the bare VMM", glac.ratio_to(&floor[0], 50), 1.3, "×");
}

pub fn burst(api: &Api, vmm: &Vmm) {
    const COUNT: usize = 50;
    drop(api.started(json!({})));
    let bare = bare::prepare(vmm);
    api.until_quiet();

    let (glac, sandboxes) = at_once(GLAC, COUNT, || api.started(json!({})));
    drop(sandboxes);
    api.until_quiet();
    let (floor, _) = at_once("bare VMM: restore, run true", COUNT, || bare.started());
    let last = [&glac, &floor].map(|samples| samples.millis(100) / 1000.0);
    report::table(&format!("{COUNT} new sandboxes at once"), &glac, &[floor]);
    println!(
        "  the last answered after {:.1} s, and on the bare VMM after {:.1} s",
        last[0], last[1]
    );
}

/// Each has rules of its own, which is what could make a later one slower.
pub fn crowd(api: &Api, _: &Vmm) {
    const COUNT: usize = 200;
    const TIMED: usize = 20;
    let egress = json!({"default": "deny", "allow": ["203.0.113.0/24:443", "example.test"]});
    let fields = json!({"project_network": true, "public_ports": [80], "egress": egress});
    drop(api.started(fields.clone()));
    let mut last = Samples::named(&format!("the last {TIMED} of {COUNT}"));
    // The first are made before any guest has been looked at, which is dear the first time.
    let mut first = ["first", "next"].map(|it| Samples::named(&format!("the {it} {TIMED}")));
    let mut running = Vec::new();
    for nth in 0..COUNT {
        let samples = first.get_mut(nth / TIMED).unwrap_or(&mut last);
        let counts = !(2 * TIMED..COUNT - TIMED).contains(&nth);
        running.push(samples.time_if(counts, || api.started(fields.clone())));
    }
    report::table("A new sandbox with egress rules, as more are running", &last, &first);
    target("p50 against the first", last.ratio_to(&first[0], 50), 1.1, "×");
}

/// Times each from the start of all.
fn at_once<T: Send>(name: &str, count: usize, make: impl Fn() -> T + Sync) -> (Samples, Vec<T>) {
    let (mut samples, started) = (Samples::named(name), Instant::now());
    let made = std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..count).map(|_| scope.spawn(|| (make(), started.elapsed()))).collect();
        let ends = threads.into_iter().map(|thread| thread.join().unwrap());
        ends.inspect(|(_, time)| samples.add_if(true, *time)).map(|(made, _)| made).collect()
    });
    (samples, made)
}
