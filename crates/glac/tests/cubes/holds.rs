//! `/run/sbx/awake` in a cube's instance.

use std::thread;
use std::time::Duration;

use glac_testkit::{Cube, Exec, Method, Sandbox, SendRequest, json, slowness};

use crate::support::*;

const HOLDER: &str = "import _socket, time
s = _socket.socket(_socket.AF_UNIX)
s.connect('/run/sbx/awake')
s.send(b'+')
open('/answer', 'wb', 0).write(s.recv(99))
time.sleep(9999)";

/// A cube that has one instance.
fn serving(sleep_hold_max_ms: u32) -> Cube<'static> {
    let scale = json!({"sleep_after_seconds": 1, "sleep_hold_max_ms": sleep_hold_max_ms});
    let command = ["python3", "-m", "http.server", "80"];
    let fields = json!({"image": "glac/base", "command": command, "scale": scale});
    let cube = Cube::ready(shared(), fields);
    assert_eq!(cube.ask("/").status, 200);
    cube
}

fn take_hold<'a>(instance: &'a Sandbox) -> Exec<'a> {
    let holder = instance.exec(json!({"command": ["python3", "-S", "-c", HOLDER]}));
    instance.until("grep -q 'held 1' /answer");
    holder
}

#[test]
fn a_hold_keeps_an_instance_awake_until_its_program_goes() {
    let cube = serving(900_000);
    let instance = cube.instance(&text(&cube.instances()[0]["id"]));
    let holder = take_hold(&instance);
    // The time is the input here.
    thread::sleep(Duration::from_secs(4) * slowness());
    assert_eq!(instance.get()["status"], "running");

    holder.request(Method::POST, "/kill").reply().expect(200);
    cube.until_instances(0, 1);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_hold_delays_the_sleep_no_longer_than_the_cube_allows() {
    let cube = serving(1000);
    let instance = cube.instance(&text(&cube.instances()[0]["id"]));
    take_hold(&instance);
    cube.until_instances(0, 1);
    assert_eq!(instance.get()["sleep_hold_max_ms"], 1000);
}
