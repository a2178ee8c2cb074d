//! Creating, finding, changing and deleting sandboxes.

use std::collections::HashSet;
use std::net::TcpListener;
use std::process::Command;
use std::sync::Mutex;

use glac_testkit::{
    Exec, Method, Reply, Sandbox, SendRequest, Server, Value, eventually, json, output_of,
};

use crate::support::{MIB, all_pages, assert_has, in_parallel, small, small_fields, small_with};

/// Sends a request with a time that is about to come, again if the time came first.
fn expiring(send: impl Fn(Value) -> Reply) -> Reply {
    loop {
        let soon = output_of(Command::new("date").args(["-d", "1 second", "+%FT%T.%N%:z"]));
        let reply = send(json!({"expires_at": soon.trim()}));
        if !reply.text().contains("has passed") {
            return reply;
        }
    }
}

#[test]
fn a_sandbox_shows_its_fields_and_their_defaults() {
    let server = Server::shared();
    let sandbox = server.sandbox(json!({}));
    let (shown, image) = (sandbox.settled(), server.get("/v1/images/glac%2Fbase").expect(200));
    let random = sandbox.id.strip_prefix("sbx-").unwrap();
    assert!(random.len() == 20 && random.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9')));
    assert_has(&shown, json!({"image": "glac/base", "image_digest": image["digest"]}));
    assert_has(&shown, json!({"status": "running", "name": null, "hostname": sandbox.id}));
    assert_has(&shown, json!({"failure": null, "failure_code": null, "sleep_tier": null}));
    assert_has(&shown, json!({"env": {}, "metadata": {"product": "sandbox"}, "expires_at": null}));
    assert_eq!(shown["stop"], json!({"signal": "SIGTERM", "grace_ms": 10_000}));
    assert_eq!(shown["limits"]["disk_bytes"], 8u64 << 30);
    assert_eq!(shown["limits"]["vcpus"].to_string(), sandbox.sh("nproc"));
    sandbox.sh(&format!("date -d {}", shown["created_at"]));
}

#[test]
fn a_name_is_unique_works_in_place_of_the_id_and_is_freed_with_its_sandbox() {
    let server = Server::shared();
    let (first, second) = (small_with(json!({"name": "unique"})), small());
    let result = server.post("/v1/sandboxes/unique/run", json!({"command": ["hostname"]}));
    assert_eq!(result.expect(200)["stdout"], format!("{}\n", first.id));

    let create = |name: &str| server.post("/v1/sandboxes", small_fields(json!({"name": name})));
    create("unique").expect_error(409, "name_taken");
    second.patch(json!({"name": "unique"})).expect_error(409, "name_taken");
    for name in ["", "Upper", "a_b", "a/b", &"a".repeat(64), &first.id] {
        assert_eq!(create(name).expect_error(400, "invalid_field")["field"], "name");
    }

    server.delete("/v1/sandboxes/unique").expect(204);
    server.delete("/v1/sandboxes/unique").expect_error(404, "not_found");
    second.patch(json!({"name": "unique"})).expect(200);
    assert_eq!(server.get("/v1/sandboxes/unique").expect(200)["id"], second.id);
}

#[test]
fn a_patch_leaves_absent_keys_alone_and_null_means_none() {
    let labels = json!({"team": "a"});
    let sandbox = small_with(json!({"name": "patched", "env": {"A": "a"}, "metadata": labels}));
    sandbox.settled();
    let changed = sandbox.patch(json!({"env": {"B": "b"}, "stop": {"grace_ms": 5}})).expect(200);
    let labels = json!({"team": "a", "product": "sandbox"});
    assert_has(&changed, json!({"name": "patched", "env": {"B": "b"}, "metadata": labels}));
    assert_eq!(changed["stop"], json!({"signal": "SIGTERM", "grace_ms": 5}));
    assert_eq!(sandbox.sh("tool"), "image b image");

    sandbox.patch(json!({"name": null, "env": null, "metadata": null, "stop": null})).expect(200);
    let cleared = sandbox.get();
    assert_has(&cleared, json!({"name": null, "env": {}, "metadata": {"product": "sandbox"}}));
    assert_eq!(cleared["stop"]["grace_ms"], 10_000);
    sandbox.server.get("/v1/sandboxes/patched").expect_error(404, "not_found");
}

#[test]
fn a_patch_that_is_refused_changes_nothing() {
    let sandbox = small();
    let before = sandbox.settled();
    for (mut fields, code, field) in [
        (json!({"image": "small"}), "invalid_field", "image"),
        (json!({"hostname": "a"}), "invalid_field", "hostname"),
        (json!({"runtime": {}}), "invalid_field", "runtime"),
        (json!({"limits": {"memory_bytes": 256 * MIB}}), "invalid_field", "limits.memory_bytes"),
        (json!({"metadata": {"product": "a"}}), "reserved_metadata", "metadata.product"),
    ] {
        fields["name"] = json!("never");
        assert_eq!(sandbox.patch(fields).expect_error(400, code)["field"], field);
    }
    assert_eq!(sandbox.get(), before);
}

#[test]
fn a_list_is_filtered_and_paged_oldest_first() {
    let labelled =
        |odd: bool| small_with(json!({"metadata": {"listed": "a=b", "odd": odd.to_string()}}));
    let made = [labelled(false), labelled(true), labelled(false)];
    let [a, b, c] = made.each_ref().map(|sandbox| sandbox.settled()["id"].take());
    let ids = |filter: &str, limit| -> Value {
        let path = format!("/v1/sandboxes?label=listed=a=b&{filter}");
        all_pages(&path, "sandboxes", limit).iter().map(|found| found["id"].clone()).collect()
    };
    for limit in 1..=4 {
        assert_eq!(ids("", limit), json!([a, b, c]));
    }
    assert_eq!(ids("label=odd=false&status=running&", 1), json!([a, c]));
    assert_eq!(ids("status=failed&", 1), json!([]));

    // A cursor outlives the sandbox that it came after.
    let page = Server::shared().get("/v1/sandboxes?label=listed=a=b&limit=1").expect(200);
    made[0].request(Method::DELETE, "").reply().expect(204);
    let cursor = format!("cursor={}&", page["next_cursor"].as_str().unwrap());
    assert_eq!(ids(&cursor, 2), json!([b, c]));
}

#[test]
fn racing_retries_of_a_create_make_one_sandbox() {
    let server = Server::shared();
    let send = |name: &str| {
        let request = server.request(Method::POST, "/v1/sandboxes").header("Idempotency-Key", "k");
        request.json(&small_fields(json!({"name": name}))).reply()
    };
    let ids = Mutex::new(HashSet::new());
    in_parallel(8, 8, |_| {
        let id = send("retried").expect(201)["id"].to_string();
        ids.lock().unwrap().insert(id);
    });
    assert_eq!(ids.into_inner().unwrap().len(), 1);
    assert_eq!(send("other").expect_error(400, "invalid_field")["field"], "Idempotency-Key");

    server.delete("/v1/sandboxes/retried").expect(204);
    send("retried").expect_error(404, "not_found");
}

#[test]
fn a_sandbox_is_stopped_and_deleted_when_it_expires_and_no_sooner() {
    let server = Server::shared();
    let spared = small_with(json!({"expires_at": "2999-01-01T01:00:00+01:00"}));
    assert_eq!(spared.get()["expires_at"], "2999-01-01T00:00:00Z");

    let created = expiring(|fields| server.post("/v1/sandboxes", small_fields(fields))).expect(201);
    let born_expiring = Sandbox { server, id: created["id"].as_str().unwrap().into() };
    let running = small();
    let exec =
        running.exec(json!({"command": "trap 'echo bye; exit' TERM; /bin/sleep 900 & wait"}));
    running.until("pidof sleep");
    let lines = exec.lines(0, true);
    expiring(|fields| running.patch(fields)).expect(200);
    assert_eq!(lines.flat_map(|line| Exec::data(&line)).collect::<Vec<_>>(), b"bye\n");
    for sandbox in [&born_expiring, &running] {
        eventually("it is gone", || sandbox.request(Method::GET, "").reply().status == 404);
    }
    assert_eq!(spared.patch(json!({"expires_at": null})).expect(200)["expires_at"], Value::Null);
}

#[test]
fn deletion_works_in_every_state() {
    let server = Server::shared();
    let assert_deletes = |sandbox: &Sandbox| {
        sandbox.request(Method::DELETE, "").reply().expect(204);
        sandbox.request(Method::GET, "").reply().expect_error(404, "not_found");
    };
    let silent_registry = TcpListener::bind("127.0.0.1:0").unwrap();
    let image = format!("{}/never", silent_registry.local_addr().unwrap());
    let pulling = server.sandbox(json!({"image": image}));
    assert_has(&pulling.get(), json!({"status": "starting", "image_digest": null}));
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| pulling.post("/run", json!({"command": "true"})));
        let _unanswered = silent_registry.accept().unwrap();
        assert_deletes(&pulling);
        waiting.join().unwrap().expect_error(404, "not_found");
    });

    // A size of its own, so that it has a boot to wait for.
    let mut fields = small_fields(json!({}));
    fields["limits"]["memory_bytes"] = json!(130 * MIB);
    assert_deletes(&server.sandbox(fields));

    let stopped = small();
    stopped.post("/run", json!({"command": "reboot -f"})).expect_error(409, "command_lost");
    assert_deletes(&stopped);
}
