//! Metering, and reading from a server that has much on record.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use glac_testkit::{Method, Server, Value, json, output_of};
use glac_vmm::Vmm;

use crate::api::Api;
use crate::report::{self, Samples, target};

/// The usage that [`fill`] makes up is all in this month.
const MONTH: &str = "from=2025-06-01&to=2025-07-01";

/// Each sandbox has run for 100 hours on end. The ledger keeps usage under each label too.
const USAGE: &str = "
    CREATE TEMP TABLE hours AS
        SELECT project, id, settings ->> '$.metadata.team' AS team,
            (unixepoch('2025-06-01') + (sandboxes.rowid * 37 + value) % 720 * 3600) * 1000000 AS at
        FROM sandboxes, generate_series(0, 99);
    INSERT INTO usage
        SELECT project, dimension, at, hex(randomblob(12)), name, at, at + 3600000000,
            count(*) * 9e4, count(*) * 512 * 36e5, 0, count(*) * 0.00625
        FROM (
            SELECT project, at, 'sandbox' AS dimension, id AS name FROM hours
            UNION ALL SELECT project, at, 'label:team', team FROM hours
            UNION ALL SELECT project, at, 'label:product', 'sandbox' FROM hours
        ) GROUP BY at, project, dimension, name;
";

pub fn records(full: &Api, _: &Vmm) {
    let other = Server::unstarted("data");
    other.start(&["--pool-size", "0"]);
    let tenth = &Api::new(&other);
    let servers = [(full, fill(full, 10_000)), (tenth, fill(tenth, 1_000))];

    let compare = |title: &str, rounds: usize, path: &dyn Fn(&str) -> String| {
        let mut samples = ["10,000 sandboxes, 1,000,000 hours", "a tenth"].map(Samples::named);
        for round in 0..=rounds {
            for ((api, ids), samples) in servers.iter().zip(&mut samples) {
                let request = api.request(Method::GET, &path(&ids[round * 7919 % ids.len()]));
                samples.time_if(round > 0, || api.send(request).bytes().unwrap());
            }
        }
        report::table(title, &samples[0], &samples[1..]);
        samples[0].ratio_to(&samples[1], 50)
    };
    let usage = |group: &str| format!("/v1/usage?{MONTH}&group_by={group}");
    let judge = |ratio| target("p50 against a tenth", ratio, 3.0, "×");
    judge(compare("Reading one sandbox", 500, &|id| format!("/v1/sandboxes/{id}")));
    judge(compare("Listing 100 sandboxes", 200, &|_| "/v1/sandboxes?limit=100".into()));
    judge(compare("A month's usage by a label of 20 values", 50, &|_| usage("label:team")));
    compare("The same by sandbox, whose answer is ten times as long", 5, &|_| usage("sandbox"));
}

/// Makes sandboxes that take no VM, since their image cannot be pulled, and gives them a past.
fn fill(api: &Api, count: usize) -> Vec<String> {
    let create = |nth: usize| {
        let labels = json!({"team": format!("team-{}", nth % 20)});
        let made = api.post("/v1/sandboxes", json!({"image": "127.0.0.1:1/a", "metadata": labels}));
        let id = made["id"].as_str().unwrap().to_owned();
        api.get(&format!("/v1/sandboxes/{id}?wait=true"));
        id
    };
    let ids = thread::scope(|scope| {
        let share = |first| scope.spawn(move || (first..count).step_by(50).map(create).collect());
        let makers = Vec::from_iter((0..50).map(share));
        makers.into_iter().flat_map::<Vec<_>, _>(|maker| maker.join().unwrap()).collect()
    });
    api.until_quiet();
    let database = api.server.data_dir.join("control/glac.db");
    output_of(Command::new("sqlite3").args(["-cmd", ".timeout 60000"]).arg(database).arg(USAGE));

    let teams = api.get(&format!("/v1/usage?{MONTH}&group_by=label:team"))["usage"].take();
    let cpu_ms = |team: &Value| team["cpu_ms"].as_u64().unwrap() as usize;
    assert_eq!(teams.as_array().unwrap().iter().map(cpu_ms).sum::<usize>(), count * 100 * 90_000);
    ids
}

/// Metering cannot be turned off, so it is multiplied. Asking for usage reads every meter and writes
/// the ledger, which the server by itself does each second and every four.
pub fn metering(api: &Api, _: &Vmm) {
    const TIMES: u32 = 10;
    let sandboxes = Vec::from_iter((0..10).map(|_| api.started(json!({}))));
    let meter_until = |is_done: &AtomicBool| {
        let mut due = Instant::now();
        while !is_done.load(Ordering::Relaxed) {
            api.get("/v1/usage");
            due += Duration::from_secs(1) / TIMES;
            thread::sleep(due.saturating_duration_since(Instant::now()));
        }
    };
    let mut samples = ["metered ten more times a second", "metered as usual"].map(Samples::named);
    for round in 0..=60 {
        for (samples, is_more) in samples.iter_mut().zip([true, false]) {
            let is_done = AtomicBool::new(!is_more);
            thread::scope(|scope| {
                scope.spawn(|| meter_until(&is_done));
                (0..50).for_each(|_| samples.time_if(round > 0, || api.run_true(&sandboxes[0])));
                is_done.store(true, Ordering::Relaxed);
            });
        }
    }
    report::table("A command, with 10 sandboxes running", &samples[0], &samples[1..]);
    let added = 100.0 * (samples[0].mean().div_duration_f64(samples[1].mean()) - 1.0);
    println!("  the mean is {added:.1} % longer");
    target("a tenth of that", added / f64::from(TIMES), 5.0, "%");
}
