//! A real control plane and PostgreSQL, with many [simulated](crate::simulated) hosts.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use glac_cluster::JoinKey;
use glac_testkit::{Cluster, Process, eventually, json};
use glac_vmm::Vmm;
use tokio::runtime::Runtime;

use crate::api::Api;
use crate::cluster::LEASE_SECONDS;
use crate::report::{self, Samples, target};
use crate::simulated;

const ON_EACH: u32 = 200;

pub fn placement(_: &Api, _: &Vmm) {
    let most = std::env::var("GLAC_HOSTS").map_or(500, |it| it.parse().unwrap());
    // Each in a thread, since that stays on the cluster's network.
    let [few, many] = [5, most].map(|hosts| thread::spawn(move || measure(hosts)).join().unwrap());
    let ratio = many.ratio_to(&few, 50);
    report::table("Placing a sandbox and recording it", &many, &[few]);
    target("p50 against 5 hosts", ratio, 2.0, "×");
}

fn measure(hosts: u32) -> Samples {
    let cluster = Cluster::started(LEASE_SECONDS);
    let (control, runtime) = (&cluster.control, Runtime::new().unwrap());
    let (api, launched) = (Api::new(control), Arc::<AtomicUsize>::default());
    let key = JoinKey::of(Cluster::TOKEN).unwrap();
    for number in 0..hosts {
        let (control, key, launched) = (control.url(), key.clone(), launched.clone());
        let host = simulated::Host { number, control, key, launched };
        runtime.spawn(host.run());
    }
    let are_ready = || {
        let listed = api.get("/v1/hosts?limit=1000")["hosts"].take();
        let ready = listed.as_array().unwrap().iter().filter(|host| host["status"] == "ready");
        ready.count() == hosts.min(1000) as usize
    };
    eventually("the hosts have joined", are_ready);
    let create = || api.post("/v1/sandboxes", json!({"image": "glac/base"}));
    create();

    let count = hosts * ON_EACH;
    control.kill_server();
    cluster.database.sql(&format!(
        "INSERT INTO sandboxes (id, project, life, generation, settings, created_at, host)
         SELECT 'sbx-' || lpad(nth::text, 20, '0'), project, life, generation, settings,
             created_at - nth, 'h' || nth % {hosts}
         FROM sandboxes, generate_series(2, {count}) AS nth; ANALYZE"
    ));
    launched.store(0, Ordering::Relaxed);
    let began = Instant::now();
    control.start();
    control.until_active();
    let active = began.elapsed();
    while launched.load(Ordering::Relaxed) < count as usize {
        let is_well =
            began.elapsed() < Duration::from_secs(180) && !control.log().contains("is lost");
        assert!(is_well, "{launched:?} have been launched after {:?}", began.elapsed());
        thread::sleep(Duration::from_millis(250));
    }
    let known = began.elapsed();
    // The ledger notes where each has come to rest.
    thread::sleep(Duration::from_secs(10) + known / 2);

    let server = Process { pid: control.pid() };
    let before = server.ticks();
    thread::sleep(Duration::from_secs(10));
    let idle = (server.ticks() - before) as f64 / 10.0;
    let mut samples = Samples::named(&format!("{hosts} hosts, {count} sandboxes"));
    // Spread over several rounds of renewals.
    for round in 0..=1000 {
        samples.time_if(round > 0, create);
        thread::sleep(Duration::from_millis(10));
    }
    assert!(are_ready(), "a host has been lost");
    let status = server.read("status");
    let memory = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap().trim();
    println!(
        "\n{hosts} hosts: a new control plane is active in {active:.1?}, and has reached every \
         sandbox in {known:.1?}.\n  It takes {memory}, and at rest {idle:.1} % of a core"
    );
    samples
}
