//! Cubes as services of their project, and what keeps their instances awake.

use std::thread;
use std::time::Duration;

use glac_testkit::{Cube, Method, SendRequest, json, slowness};

use crate::support::*;

#[test]
fn a_connection_to_any_port_of_its_name_starts_it_and_only_such_connections_keep_it_awake() {
    let command = "nc -ll -p 9000 -e cat & exec service";
    let scale = json!({"sleep_after_seconds": 4 * slowness()});
    let cube = Cube::ready(shared(), json!({"command": command, "public": false, "scale": scale}));
    let (name, client) = (&cube.name, member(shared()));
    cube.ask("/").expect_error(404, "not_found");
    let address = client.sh(&format!("nslookup -type=a {name} | sed -n 's/^Address: //p'"));

    let outsider = shared().sandbox(json!({"image": "service", "limits": client.get()["limits"]}));
    outsider.sh(&format!("! wget -qO- {address} && ! wget -qO- {name}"));
    drop(outsider);
    assert!(cube.instances().is_empty());

    // By its address, as a program that has looked the name up long ago would.
    let greeting = client.sh(&format!("wget -qO- {address}"));
    let instance = cube.instance(greeting.split(' ').nth(1).unwrap());
    assert!(instance.sh(&format!("wget -qO- {name}")).contains(&instance.id));

    let underscored = name.replace('-', "_");
    client.sh(&format!("mkfifo /in; nc {underscored}.internal 9000 0<>/in >/out 2>&1 &"));
    client.sh("echo one >/in");
    client.until("grep -q one /out");
    let events = || {
        cube.server.get(&format!("/v1/events?sandbox={}", instance.id)).expect(200)["events"].take()
    };
    let chatter = client.exec(json!({"command": "while echo . >/in; do sleep 0.2; done"}));
    client.until("grep -q '[.]' /out");
    let before = events();
    // The time is the input here.
    thread::sleep(Duration::from_secs(7) * slowness());
    assert_eq!(events(), before, "it slept while data passed");
    chatter.request(Method::POST, "/kill").reply().expect(200);

    client.exec(json!({"command": "nc -l -p 7000 -e sh -c 'while echo . && echo >>/sent; do sleep 0.2; done'"}));
    client.until("grep -q ':1B58 ' /proc/net/tcp6");
    let busy = format!("nc {} 7000 >/heard & while :; do sleep 0.05; done", client.id);
    instance.exec(json!({"command": format!("sleep 999 | {busy}")}));
    client.until("test -s /sent");
    cube.until_instances(0, 1);
    let before = events();
    client.sh(": >/sent; until test $(wc -l </sent) -ge 5; do sleep 0.2; done");
    assert_eq!(events(), before, "a connection of its own woke it");

    client.sh("echo two >/in");
    client.until("grep -q two /out");
    instance.sleep("saved");
    client.sh("echo three >/in");
    client.until("grep -q three /out");

    instance.request(Method::DELETE, "").reply().expect(204);
    assert!(!client.sh(&format!("wget -qO- {address}")).contains(&instance.id));
}
