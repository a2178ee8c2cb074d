//! Servers, and machines on them.

use std::sync::OnceLock;

use glac_testkit::{Sandbox, Server, Value, World, json};

pub fn shared() -> &'static Server {
    &world().server
}

/// For the tests that do it no harm. It has no pool, whose spares would only slow them down.
pub fn world() -> &'static World {
    static SHARED: OnceLock<World> = OnceLock::new();
    extern "C" fn clean_up() {
        SHARED.get().inspect(|world| world.server.clean_up());
    }
    let world = SHARED.get_or_init(|| {
        // SAFETY: the function lives as long as the program, and takes no arguments.
        unsafe { libc::atexit(clean_up) };
        own()
    });
    world.machine.enter();
    world
}

pub fn own() -> World {
    let world = World::unstarted();
    world.serve(&[]);
    world
}

/// It sleeps only when it is told to.
#[track_caller]
pub fn running(server: &Server, mut fields: Value) -> Sandbox<'_> {
    fields["sleep_after_seconds"] = Value::Null;
    let sandbox = server.sandbox(fields);
    assert_eq!(sandbox.settled()["status"], "running", "{}", sandbox.get());
    sandbox
}

pub fn system() -> Value {
    json!({"init": "systemd", "limits": {"memory_bytes": 256 << 20}, "env": {"OWN": "1"}})
}

#[track_caller]
pub fn machine() -> Sandbox<'static> {
    running(shared(), system())
}

#[track_caller]
pub fn assert_healthy(machine: &Sandbox) {
    let line = "systemctl is-system-running --wait; systemctl --failed --no-legend";
    assert_eq!(machine.sh(line), "running");
}

pub fn log_of(server: &Server, template: &Value) -> String {
    server.get(&format!("/v1/templates/{}/logs", text(&template["id"]))).text()
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}
