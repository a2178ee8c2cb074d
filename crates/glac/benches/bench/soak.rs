//! One server under a mixed load for a long time, and what it holds whenever that load has gone.

use std::fs;
use std::path::Path;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use glac_testkit::leaks::{self, host_path};
use glac_testkit::{Method, Namespace, Process, Sandbox, Value, json, noise};
use glac_vmm::Vmm;

use crate::api::Api;
use crate::memory::{self, MIB};
use crate::report::target;
use crate::sleep::bytes_on_disk;

const USERS: usize = 3;
const ROUND: Duration = Duration::from_secs(300);

/// Long enough for every kind of life to have been led, and so for what is made once to be there.
const WARMING: Duration = Duration::from_secs(90);

/// The collectors of chunks and of the object store wait a while after a deletion.
const SETTLING: Duration = Duration::from_secs(30);

/// Something that the server holds, how to count it, and how much it may grow.
type Gauge = (&'static str, fn(&Api) -> f64, Option<f64>);

const GAUGES: [Gauge; 12] = [
    ("server, MiB", |api| anonymous(Process { pid: api.server.pid() }), Some(16.0)),
    ("disk server, MiB", |api| api.server.disk_server().map(anonymous).iter().sum(), Some(16.0)),
    ("descriptors", descriptors, Some(0.0)),
    ("processes", |api| api.server.processes().len() as f64, Some(0.0)),
    ("mounts", |api| leaks::mounts(api.server).len() as f64, Some(0.0)),
    ("devices", |api| lines_in_fabric(api, "ip -o link"), Some(0.0)),
    ("routes and rules", |api| lines_in_fabric(api, "ip route; nft list ruleset"), Some(0.0)),
    ("control groups", cgroups, Some(0.0)),
    ("host's files", files, Some(0.0)),
    ("host's disk, MiB", |api| disk_use(&host_path(api.server, "")), Some(16.0)),
    ("errors logged", |api| api.server.log().matches(" ERROR ").count() as f64, Some(0.0)),
    // It keeps events and usage, as it should.
    ("data folder, MiB", |api| disk_use(&api.server.data_dir), None),
];

pub fn soak(api: &Api, _: &Vmm) {
    let rounds = std::env::var("GLAC_SOAK_ROUNDS").map_or(6, |count| count.parse().unwrap());
    println!("\nWhat a server holds after each round of {USERS} users' sandboxes");
    let names: String = GAUGES.iter().map(|(name, ..)| format!("  {name}")).collect();
    println!("  minutes  lives{names}");

    let (mut readings, mut lives) = (Vec::new(), 0);
    for round in 0..=rounds {
        lives += load(api, if round == 0 { WARMING } else { ROUND });
        sleep(SETTLING);
        api.until_filled();
        let reading = GAUGES.map(|(_, count, _)| count(api));
        let cell = |((name, ..), value): (&Gauge, f64)| {
            format!("  {:>1$}", (value * 10.0).round() / 10.0, name.len())
        };
        let cells: String = GAUGES.iter().zip(reading).map(cell).collect();
        println!("  {:>7}  {lives:>5}{cells}", (ROUND * round).as_secs() / 60);
        readings.push(reading);
    }
    for (index, (name, _, most)) in GAUGES.into_iter().enumerate() {
        let growth = readings[rounds as usize][index] - readings[0][index];
        most.inspect(|most| target(name, growth, *most, "more"));
    }
}

/// Gives the number of lives that were led.
fn load(api: &Api, time: Duration) -> usize {
    let end = Instant::now() + time;
    let user = |first| (first..).take_while(|_| Instant::now() < end).map(|n| life(api, n)).count();
    thread::scope(|scope| {
        let users = Vec::from_iter((0..USERS).map(|first| scope.spawn(move || user(first))));
        users.into_iter().map(|user| user.join().unwrap()).sum()
    })
}

/// A sandbox from its creation to its deletion. What it has and what befalls it both go by turns.
fn life(api: &Api, turn: usize) {
    let size = json!({"size_bytes": 64 << 20});
    let drive = (turn % 5 == 4).then(|| api.post("/v1/drives", size)["id"].take());
    let sandbox = api.started(match turn % 5 {
        0 => json!({}),
        1 => json!({"metadata": {"turn": turn.to_string()}, "env": {"TURN": turn.to_string()}}),
        2 => json!({"project_network": true, "egress": {"default": "deny"}, "public_ports": [80]}),
        3 => json!({"checkpoint": {"every_seconds": 10}}),
        _ => json!({"drives": [{"name": drive, "path": "/data"}]}),
    });
    let data = [&turn.to_le_bytes()[..], &noise(300_000)].concat();
    sandbox.write("/data/file", data.clone()).expect(200);
    let cat = sandbox.exec(json!({"command": ["cat"], "open_stdin": true}));
    let _abandoned = sandbox.exec(json!({"command": "seq 10000; sleep 1000"}));
    let has_the_data = |sandbox: &Sandbox| assert!(sandbox.read("/data/file") == data);

    let path = format!("/v1/sandboxes/{}", sandbox.id);
    match turn % 4 {
        0 => sandbox.sleep("paused"),
        1 => sandbox.sleep("saved"),
        _ if drive.is_some() => sandbox.sleep("saved"),
        2 => {
            let forks = api.post(&format!("{path}/fork"), json!({"count": 2}));
            for fork in forks["sandboxes"].as_array().unwrap() {
                has_the_data(&Sandbox { server: api.server, id: text(&fork["id"]).into() });
            }
        }
        _ => {
            let snapshot = api.post(&format!("{path}/snapshots"), json!({}))["id"].take();
            has_the_data(&api.create(json!({"snapshot": snapshot})));
            api.send(api.request(Method::DELETE, &format!("/v1/snapshots/{}", text(&snapshot))));
        }
    }
    has_the_data(&sandbox);
    cat.feed("heard", true).expect(200);
    assert_eq!(cat.output(), b"heard");
    if turn.is_multiple_of(3) {
        sandbox.sleep("saved");
    }
    drop(sandbox);
    if let Some(drive) = drive {
        api.send(api.request(Method::DELETE, &format!("/v1/drives/{}", text(&drive))));
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn anonymous(process: Process) -> f64 {
    memory::anonymous(process.pid) as f64 / MIB
}

/// But for those of the database, whose few connections are opened as they are first needed.
fn descriptors(api: &Api) -> f64 {
    let [supervisor, worker] = api.server.disk_server();
    let count = |it: Process| {
        let all = fs::read_dir(it.path("fd")).unwrap().flatten();
        let files = all.filter_map(|descriptor| descriptor.path().read_link().ok());
        files.filter(|file| !file.to_string_lossy().contains("/glac.db")).count() as f64
    };
    [Process { pid: api.server.pid() }, supervisor, worker].map(count).iter().sum()
}

fn lines_in_fabric(api: &Api, script: &str) -> f64 {
    Namespace::at(&host_path(api.server, "network/namespace")).sh(script).lines().count() as f64
}

/// Those beside the groups of a spare's VMM.
fn cgroups(api: &Api) -> f64 {
    let groups = leaks::cgroups_of(api.server.vmms()[0]);
    let siblings = groups.iter().flat_map(|it| fs::read_dir(it.parent().unwrap()).unwrap());
    siblings.filter(|entry| entry.as_ref().unwrap().path().is_dir()).count() as f64
}

fn files(api: &Api) -> f64 {
    leaks::paths(api.server).iter().filter(|path| !path.is_dir()).count() as f64
}

fn disk_use(folder: &Path) -> f64 {
    bytes_on_disk(folder) as f64 / MIB
}
