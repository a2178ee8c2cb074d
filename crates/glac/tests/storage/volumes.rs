//! Volumes.

use glac_testkit::leaks::Traces;
use glac_testkit::{assert_has, json};

use crate::support::*;

const LOOK: &str = "cd /seeded; stat -c '%n %u:%g %a %h' . twin; cat link; ls -A";

#[test]
fn a_volume_is_made_on_first_use_has_one_sandbox_at_a_time_and_outlives_it() {
    let (server, name) = (shared(), name());
    let path = format!("/v1/volumes/{name}");
    let with =
        |size: u64| json!({"volumes": [{"name": name, "path": "/a b/c", "size_bytes": size}]});
    let first = small(server, with(32 * MIB));
    assert_eq!(first.sh("ls -A '/a b/c'; echo kept >'/a b/c/file'"), "");
    let volume = server.get(&path).expect(200);
    assert_has(&volume, json!({"name": name, "size_bytes": 32 * MIB, "sandbox": first.id}));
    assert_has(&first.get()["volumes"][0], json!({"id": volume["id"], "path": "/a b/c"}));
    assert!(server.get("/v1/volumes").expect(200)["volumes"].to_string().contains(&name));

    let refusal =
        server.post("/v1/sandboxes", of_small(with(64 * MIB))).expect_error(409, "drive_in_use");
    assert!(text(&refusal["message"]).contains(&first.id), "{refusal}");
    server.delete(&path).expect_error(409, "drive_in_use");
    assert_eq!(server.get(&path).expect(200)["size_bytes"], 32 * MIB);
    drop(first);

    let mut once = of_small(with(64 * MIB));
    once["command"] = json!("cd '/a b/c'; cat file; fallocate -l 40M large");
    assert_has(
        &server.post("/v1/run", once).expect(200),
        json!({"stdout": "kept\n", "exit_code": 0}),
    );
    assert_has(&server.get(&path).expect(200), json!({"size_bytes": 64 * MIB, "sandbox": null}));
    server.delete(&path).expect(204);
    server.get(&path).expect_error(404, "not_found");
    Traces::named(server, &text(&volume["id"])).assert_go();
}

#[test]
fn only_a_new_volume_with_copy_starts_with_what_the_image_has_there() {
    let (server, name) = (shared(), name());
    let with =
        |name: &str, copy| json!({"volumes": [{"name": name, "path": "/seeded", "copy": copy}]});
    let sandbox = small(server, with(&name, true));
    assert_eq!(sandbox.sh(LOOK), ". 70:71 710 3\ntwin 70:71 4750 2\nseed\ninner\nlink\ntwin");
    sandbox.sh("grep -q ' /seeded ext4' /proc/mounts && rm -r /seeded/*");
    drop(sandbox);
    assert_eq!(small(server, with(&name, true)).sh("ls -A /seeded"), "");
    let plain = small(server, with(&(name + "-plain"), false));
    assert_eq!(plain.sh("ls -A /seeded; stat -c '%u:%g %a' /seeded"), "70:71 710");
}

#[test]
fn a_sandbox_with_a_volume_has_no_checkpoints_and_a_refused_one_leaves_no_volume() {
    let (server, name) = (shared(), name());
    let volumes = json!([{"name": name, "path": "/data"}]);
    let create = |fields| server.post("/v1/sandboxes", of_small(fields));
    create(json!({"volumes": volumes, "checkpoint": {}}))
        .expect_error(409, "checkpoints_unavailable");
    let namesake = small(server, json!({"name": name}));
    create(json!({"volumes": volumes, "name": name})).expect_error(409, "name_taken");
    server.get(&format!("/v1/volumes/{name}")).expect_error(404, "not_found");
    drop(namesake);

    let sandbox = small(server, json!({"volumes": volumes}));
    sandbox.patch(json!({"checkpoint": {}})).expect_error(409, "checkpoints_unavailable");
    assert_eq!(sandbox.patch(json!({"volumes": []})).expect(400)["error"]["field"], "volumes");
    assert_eq!(sandbox.get()["checkpoint"], json!(null));
}
