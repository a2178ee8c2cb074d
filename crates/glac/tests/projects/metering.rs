//! Usage, held against what the host's kernel has counted.

use std::os::unix::fs::MetadataExt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use glac_testkit::leaks::host_path;
use glac_testkit::{Method, Sandbox, SendRequest, Server, Value, eventually, json};

use crate::support::{restart, serve, server, small, text};

/// A sandbox's usage, at some instant between two.
struct Reading {
    usage: Value,
    between: [Instant; 2],
}

impl Reading {
    fn of(sandbox: &Sandbox) -> Self {
        let before = Instant::now();
        let mut all = usage(sandbox.server, "group_by=sandbox").into_iter();
        let usage = all.find(|row| row["group"] == *sandbox.id).unwrap();
        Self { usage, between: [before, Instant::now()] }
    }

    fn get(&self, meter: &str) -> f64 {
        self.usage[meter].as_f64().unwrap()
    }

    /// Checks that a meter has grown at this rate since `earlier`, to 2%.
    #[track_caller]
    fn assert_rate(&self, earlier: &Self, meter: &str, each_second: f64) {
        let least = (self.between[0] - earlier.between[1]).as_secs_f64() * each_second * 0.98;
        let most = (self.between[1] - earlier.between[0]).as_secs_f64() * each_second * 1.02;
        let grown = self.get(meter) - earlier.get(meter);
        assert!((least..=most).contains(&grown), "{meter}: {grown}, not {least} to {most}");
    }
}

fn usage(server: &Server, query: &str) -> Vec<Value> {
    server.get(&format!("/v1/usage?{query}")).expect(200)["usage"].as_array().unwrap().clone()
}

/// Kills the server, and leaves the host without one for a time that must not go unmetered.
fn outage(server: &Server) {
    server.end_with(libc::SIGKILL);
    sleep(Duration::from_secs(2));
    serve(server, &[]);
}

#[test]
fn usage_over_a_run_with_outages_in_every_state_agrees_with_the_hosts_accounting() {
    let server = server(&[]);
    let created = Instant::now();
    let sandbox = small(&server, json!({}));
    let (vmm, first) = (sandbox.vmm(), Reading::of(&sandbox));
    assert!(first.get("memory_mib_ms") <= 128e3 * created.elapsed().as_secs_f64());

    sandbox.exec(json!({"command": "until [ -e /stop ]; do :; done"}));
    eventually("it has worked", || vmm.ticks() > 150);
    outage(&server);
    eventually("it has worked on", || vmm.ticks() > 300);
    sandbox.sh("touch /stop; head -c 4000000 /dev/urandom >/data");
    sandbox.sleep("paused");
    let paused = Reading::of(&sandbox);
    paused.assert_rate(&first, "memory_mib_ms", 128e3);
    let counted = vmm.ticks() as f64 * 10.0;
    assert!((paused.get("cpu_ms") / counted - 1.0).abs() < 0.02, "{} {counted}", paused.usage);

    outage(&server);
    let still = Reading::of(&sandbox);
    still.assert_rate(&paused, "memory_mib_ms", 128e3);
    let counted = vmm.ticks() as f64 * 10.0;
    assert!((still.get("cpu_ms") / counted - 1.0).abs() < 0.02, "{} {counted}", still.usage);

    sandbox.sleep("saved");
    let saved = Reading::of(&sandbox);
    outage(&server);
    let last = Reading::of(&sandbox);
    let folder = format!("instances/{}/saved", sandbox.id);
    let files =
        [folder.clone() + "/changes", folder + "/devices", format!("disks/layers/{}", sandbox.id)];
    let blocks: u64 =
        files.iter().map(|it| host_path(&server, it).metadata().unwrap().blocks()).sum();
    assert!(blocks * 512 > 8_000_000);
    last.assert_rate(&saved, "state_gb_months", blocks as f64 * 512.0 / 1e9 / (730.0 * 3600.0));
    last.assert_rate(&saved, "memory_mib_ms", 0.0);
    last.assert_rate(&saved, "cpu_ms", 0.0);

    let hours =
        last.get("cpu_ms") / 3.6e6 * 0.05 + last.get("memory_mib_ms") / 1024.0 / 3.6e6 * 0.01;
    let cost = hours + last.get("state_gb_months") * 0.02;
    assert!((last.get("cost_usd") / cost - 1.0).abs() < 0.001, "{} {cost}", last.usage);
}

#[test]
fn usage_outlives_its_sandboxes_and_every_grouping_comes_to_the_same() {
    let server = server(&[]);
    let odd = "a'; DROP TABLE usage; --";
    let labelled = [odd, odd, "b"].map(|team| small(&server, json!({"metadata": {"team": team}})));
    let ids = labelled.map(|sandbox| sandbox.id.clone());
    restart(&server, &[]);

    let since = format!("from={}", text(&server.get("/v1/project").expect(200)["created_at"]));
    let by = |group: &str| usage(&server, &format!("{since}&group_by={group}"));
    let groups = |rows: Vec<Value>| Vec::from_iter(rows.iter().map(|row| text(&row["group"])));
    assert_eq!(groups(by("label:team")), [odd, "b"]);
    assert_eq!([groups(by("product")), groups(by("label:product"))], [["sandbox"]; 2]);
    assert!(ids.iter().all(|id| groups(by("sandbox")).contains(id)));
    assert!(groups(by("day")).iter().all(|day| day.len() == "2030-01-31".len()));

    let cost =
        |rows: &[Value]| rows.iter().map(|row| row["cost_usd"].as_f64().unwrap()).sum::<f64>();
    let ours =
        Vec::from_iter(by("sandbox").into_iter().filter(|row| ids.contains(&text(&row["group"]))));
    let total = cost(&by("product"));
    for (sum, expected) in [
        (cost(&by("day")), total),
        (cost(&by("sandbox")), total),
        (cost(&by("label:team")), cost(&ours)),
    ] {
        assert!((sum / expected - 1.0).abs() < 1e-9, "{sum} {expected}");
    }
    server.patch("/v1/prices", json!({"cpu_hour_usd": 100})).expect(200);
    assert_eq!(cost(&by("product")), total);
    for query in ["from=2999-01-01", "from=2001-01-01&to=2002-01-01", "group_by=label:absent"] {
        assert_eq!(usage(&server, query), [Value::Null; 0]);
    }
    assert_eq!(
        server.get("/v1/usage?group_by=week").expect_error(400, "invalid_field")["field"],
        "group_by"
    );
}

#[test]
fn a_spare_costs_nothing_until_it_is_handed_out() {
    let server = server(&[]);
    server.end_with(libc::SIGKILL);
    server.start(&["--base-size", "1,128M", "--pool-size", "1"]);
    drop(small(&server, json!({})));
    eventually("there is a spare", || server.get("/metrics").text().contains("glac_pool_spares 1"));
    let (spare, asked) = (server.vmms()[0], Instant::now());
    let before = spare.ticks();
    let sandbox = small(&server, json!({}));
    let reading = Reading::of(&sandbox);
    assert_eq!(sandbox.vmm(), spare);
    assert!(
        reading.get("cpu_ms") <= (spare.ticks() - before + 3) as f64 * 10.0,
        "{}",
        reading.usage
    );
    assert!(reading.get("memory_mib_ms") <= 128e3 * asked.elapsed().as_secs_f64());
}

#[test]
fn samples_show_what_it_takes_and_reading_them_wakes_nothing() {
    let server = server(&[]);
    let sandbox = small(&server, json!({}));
    let samples = || sandbox.request(Method::GET, "/metrics").reply().expect(200)["samples"].take();
    let now = |field: &str| samples().as_array().unwrap().last().unwrap()[field].as_f64().unwrap();
    let (memory, disk) = (now("memory_bytes"), now("disk_bytes"));
    sandbox.sh("dd if=/dev/urandom of=/data bs=1M count=20; sync");
    assert!(now("memory_bytes") > memory + 10e6 && now("disk_bytes") > disk + 20e6);
    eventually("a sample is kept", || samples()[1].is_object());
    assert!(samples()[0]["cpu_percent"].as_f64().unwrap() > 0.0);

    sandbox.sleep("saved");
    assert!(now("memory_bytes") == 0.0 && now("disk_bytes") > 20e6 && samples()[1].is_object());
    assert_eq!(sandbox.get()["sleep_tier"], "saved");
}
