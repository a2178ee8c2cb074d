//! From a single machine on SQLite to a cluster.

use std::process::Command;

use glac_testkit::{Cluster, Cube, Method, SendRequest, assert_has, json, output_of, slowness};

use crate::shared::turn;
use crate::support::*;

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_single_machine_becomes_a_host_and_keeps_everything() {
    let _turn = turn();
    let cluster = Cluster::unstarted(15 * slowness());
    let (control, mut machine) = (&cluster.control, cluster.machine("h1"));
    cluster.bucket("na").give_to(&machine);
    machine.set_option("--base-size", "1,128M");
    machine.start();
    import_image(&machine);
    let other_key = machine.add_project();
    let secret = machine.request(Method::PUT, "/v1/secrets/kept");
    secret.json(&json!({"value": "hidden"})).reply().expect(200);
    let drives = drive(&machine, "kept", "async");
    let old = serving(&machine, json!({"drives": drives, "secret_env": {"SECRET": "kept"}}));
    old.sh("echo written >/data/file");
    let service = drawn(&machine, &old);
    let token = old.post("/tokens", json!({"scopes": ["exec"]})).expect(201)["token"].take();
    old.sleep("saved");
    let old_cube = Cube::ready(&machine, json!({"keys": {"path_segment": 1}}));
    let room = old_cube.ask("/room").greeting();
    let (sandbox, cube) = (old.through(control), old_cube.through(control));
    std::mem::forget((old, old_cube));

    machine.glac_host(&["shutdown"]);
    machine.glac_host(&["migrate", "--database-url", &cluster.database.url()]);
    let copy =
        r#"mkdir "$2/control"; cp -p "$1"/control/*.key "$2/control"; cp -p "$1/admin.key" "$2""#;
    output_of(
        Command::new("sh").args(["-ec", copy, "sh"]).args([&machine.data_dir, &control.data_dir]),
    );
    let key = machine.key();
    control.start();
    control.until_active();
    cluster.enrol(&mut machine, "na");
    cluster.join(&machine);

    assert_eq!(control.key(), key);
    control.anonymous(Method::GET, "/v1/sandboxes").bearer_auth(other_key).reply().expect(200);
    assert_has(&sandbox.get(), json!({"status": "sleeping", "host": "h1", "region": "na"}));
    let run = control.anonymous(Method::POST, &format!("/v1/sandboxes/{}/run", sandbox.id));
    let run =
        run.bearer_auth(text(&token)).json(&json!({"command": "echo $SECRET; cat /data/file"}));
    assert_eq!(run.reply().expect(200)["stdout"], "hidden\nwritten\n");
    assert_eq!(events(&sandbox, "sandbox.created").len(), 1);
    let again = cube.ask("/room").greeting();
    assert_eq!((again.instance, again.count), (room.instance, room.count + 1));

    let second = cluster.host("h2", "na");
    control.drain(&machine);
    assert_eq!(sandbox.get()["host"], second.name);
    assert_eq!(drawn(control, &sandbox), service);
    assert_eq!(small(control, json!({})).get()["host"], second.name);
}
