//! Requests to cubes, and what their keyed instances cost asleep.

use glac_testkit::leaks::host_path;
use glac_testkit::{Cube, Method, Namespace, Sandbox, TestImage, Value, json};
use glac_vmm::Vmm;
use reqwest::blocking::{Client, RequestBuilder};

use crate::api::Api;
use crate::container::Container;
use crate::memory::MIB;
use crate::report::{self, Samples, target};
use crate::sleep::{sleep, taken_by_sleepers};

pub fn requests(api: &Api, _: &Vmm) {
    let cube = deployed(api, json!({"scale": {"sleep_after_seconds": 3600}}));
    from_zero(api, &cube);

    let instance = ask(api, &cube, "/");
    let (runc, mut woken) =
        (Container::installed().remove(0), Samples::named("to a paused instance"));
    let mut floors = [Samples::named("to one that is awake"), Samples::named(&runc.name())];
    for round in 0..=60 {
        sleep(api, &instance, "paused");
        std::mem::forget(woken.time_if(round > 0, || ask(api, &cube, "/")));
        api.until_quiet();
        std::mem::forget(floors[0].time_if(round > 0, || ask(api, &cube, "/")));
        floors[1].time_if(round > 0, || runc.run_true());
    }
    report::table("A request", &woken, &floors);
    let added = woken.millis(50) - floors[0].millis(50);
    target("what the wake adds, against runc", added / floors[1].millis(50), 0.2, "×");

    instance.patch(json!({"public_ports": [80]})).expect(200);
    let hosts = [cube.host(), format!("80-{}.localhost", instance.id)];
    let mut all = ["through the router", "through a public link"].map(Samples::named);
    for round in 0..=60 {
        for (host, samples) in hosts.iter().zip(&mut all) {
            for _ in 0..50 {
                let request = api.anonymous(Method::GET, "/").header("Host", host);
                samples.time_if(round > 0, || answer(api, request));
            }
        }
    }
    report::table("A small request to one instance, on a kept connection", &all[0], &all[1..]);
    target("latency against the link", all[0].ratio_to(&all[1], 50), 1.1, "×");
}

fn from_zero(api: &Api, cube: &Cube) {
    let fabric = Namespace::at(&host_path(api.server, "network/namespace"));
    let direct =
        fabric.run(|| Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap());
    let (mut first, mut floor) = (
        Samples::named("to a cube at zero"),
        [Samples::named("restore, then straight to the guest")],
    );
    for round in 0..=40 {
        api.until_quiet();
        drop(first.time_if(round > 0, || ask(api, cube, "/")));
        api.until_quiet();
        drop(floor[0].time_if(round > 0, || {
            let sandbox = api.create(json!({"template": "same"}));
            let address =
                api.get(&format!("/v1/sandboxes/{}?wait=true", sandbox.id))["project_address"]
                    .take();
            answer(api, direct.get(format!("http://{}/", address.as_str().unwrap())));
            sandbox
        }));
    }
    report::table("A first request", &first, &floor);
    target("against the restore and the first answer", first.ratio_to(&floor[0], 50), 1.2, "×");
}

pub fn keys(api: &Api, _: &Vmm) {
    const COUNT: usize = 1000;
    let cube = deployed(api, json!({"keys": {"path_segment": 1}}));
    let save = |sandbox: Sandbox| {
        api.post(&format!("/v1/sandboxes/{}/sleep", sandbox.id), json!({"tier": "saved"}));
        std::mem::forget(sandbox);
    };
    let keyed = |number: usize| save(ask(api, &cube, &format!("/room-{number}")));
    let plain = |_| {
        let sandbox = api.create(json!({"template": "same", "public_ports": [80]}));
        answer(
            api,
            api.anonymous(Method::GET, "/").header("Host", format!("80-{}.localhost", sandbox.id)),
        );
        save(sandbox);
    };
    // By turns, so that neither pays for more of the growth of what they share.
    let (ways, mut costs): ([&dyn Fn(usize); 2], _) = ([&keyed, &plain], [[0.0; 2]; 2]);
    for turn in 0..=10 {
        let size = if turn == 0 { 20 } else { COUNT / 10 };
        for at in [turn % 2, 1 - turn % 2] {
            let before = taken_by_sleepers(api);
            (0..size).for_each(|number| ways[at](turn * COUNT + number));
            let after = taken_by_sleepers(api);
            for kind in [0, 1].into_iter().filter(|_| turn > 0) {
                costs[at][kind] += (after[kind] as f64 - before[kind] as f64) / COUNT as f64;
            }
        }
    }
    println!("\n{COUNT} of each, saved after one request");
    for (name, [memory, disk]) in ["keyed instances", "sandboxes"].into_iter().zip(costs) {
        println!(
            "  {name:<36}{:>7.1} KiB of memory   {:>5.2} MiB of disk, each",
            memory / 1024.0,
            disk / MIB
        );
    }
    target("memory against sandboxes", costs[0][0] / costs[1][0], 1.0, "×");
    target("disk against sandboxes", costs[0][1] / costs[1][1], 1.0, "×");
    // The server goes as a whole, with no need to wake each to stop it.
    std::mem::forget(cube);
}

/// Beside it is the template `same`, of its service.
fn deployed<'a>(api: &Api<'a>, fields: Value) -> Cube<'a> {
    TestImage::service().import(api.server, "service");
    let cube = Cube::ready(api.server, fields);
    let same = json!({
        "name": "same", "image": "service", "start": true, "ready": {"port": 80},
        "limits": cube.get("")["limits"], "project_network": true,
    });
    api.post("/v1/templates", same);
    assert_eq!(api.get("/v1/templates/same?wait=true")["status"], "ready");
    cube
}

/// Gives the instance that has answered.
fn ask<'a>(api: &Api<'a>, cube: &Cube, path: &str) -> Sandbox<'a> {
    let said = answer(api, api.anonymous(Method::GET, path).header("Host", cube.host()));
    Sandbox { server: api.server, id: said.split(' ').nth(1).unwrap().into() }
}

fn answer(api: &Api, request: RequestBuilder) -> String {
    api.send(request).text().unwrap()
}
