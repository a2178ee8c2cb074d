//! A control plane and its hosts, each in namespaces of its own on one bridge.

use std::thread;

use glac_testkit::{Cluster, Node, Sandbox, Value, eventually, json};
use glac_vmm::Vmm;
use jiff::Timestamp;

use crate::api::Api;
use crate::report::{self, Samples, target};

/// The default.
pub const LEASE_SECONDS: u32 = 15;

pub fn takeover(_: &Api, _: &Vmm) {
    with_cluster(|cluster| {
        let (control, hosts) = (&cluster.control, ["h1", "h2"].map(|it| cluster.host(it, "na")));
        let sandbox = started(&Api::new(control), json!({"every_seconds": 10}));
        sandbox.sh("touch /dev/shm/kept");
        let mut glac = Samples::named("to a command's end on another host");
        let mut floor = [Samples::named("to the host being declared lost")];
        for _ in 0..8 {
            until_checkpointed(&sandbox);
            let owner = hosts.iter().find(|host| sandbox.get()["host"] == host.name).unwrap();
            // Just after a renewal, so that all of the lease has yet to run out.
            let seen = control.host(owner)["last_seen_at"].take();
            eventually("it renews its lease", || control.host(owner)["last_seen_at"] != seen);
            let ran = glac.time_if(true, || {
                floor[0].time_if(true, || {
                    owner.kill();
                    control.until_host(owner, "lost");
                });
                let (check, mut last) = (json!({"command": "test -e /dev/shm/kept"}), None);
                eventually("it answers", || {
                    last.insert(sandbox.post("/run", check.clone())).status != 503
                });
                last.unwrap()
            });
            assert_eq!(ran.expect(200)["exit_code"], 0, "it came back without its memory");
            replace(control, owner);
        }
        let title = format!("From a host's death, with a lease of {LEASE_SECONDS} s");
        report::table(&title, &glac, &floor);
        target("the longest", glac.millis(100) / 1000.0, f64::from(LEASE_SECONDS + 5), "s");
    });
}

pub fn forwarding(_: &Api, _: &Vmm) {
    with_cluster(|cluster| {
        let (_host, alone) = (cluster.host("h1", "na"), cluster.machine("alone"));
        cluster.bucket("eu").give_to(&alone);
        alone.start();
        let apis = [Api::new(&cluster.control), Api::new(&alone)];
        let sandboxes = apis.each_ref().map(|api| started(api, json!(null)));
        let mut samples = ["through a control plane", "on a single machine"].map(Samples::named);
        // In turns, so that a busy moment of the machine falls on both alike. The first is a warm-up.
        for round in 0..=40 {
            for ((api, sandbox), samples) in apis.iter().zip(&sandboxes).zip(&mut samples) {
                (0..10).for_each(|_| samples.time_if(round > 0, || api.run_true(sandbox)));
            }
        }
        let [far, near] = samples;
        let added = far.millis(50) - near.millis(50);
        report::table("A command in a sandbox on another host", &far, &[near]);
        target("added at p50", added, 3.0, "ms");
    });
}

/// In a thread, since that stays on the cluster's network.
fn with_cluster(measure: impl FnOnce(&Cluster) + Send) {
    thread::scope(|scope| drop(scope.spawn(|| measure(&Cluster::started(LEASE_SECONDS)))));
}

fn started<'a>(api: &Api<'a>, checkpoint: Value) -> Sandbox<'a> {
    let limits = json!({"vcpus": 1, "memory_bytes": 512 << 20});
    api.started(json!({"limits": limits, "checkpoint": checkpoint}))
}

fn until_checkpointed(sandbox: &Sandbox) {
    let now = Timestamp::now();
    let last_at = || sandbox.get()["checkpoint"]["last_at"].as_str()?.parse::<Timestamp>().ok();
    eventually("it has a new checkpoint", || last_at() > Some(now));
}

/// With an empty disk, so that each takeover has to fetch all that it needs.
fn replace(control: &Node, host: &Node) {
    host.wipe();
    host.start();
    control.readmit(host);
}
