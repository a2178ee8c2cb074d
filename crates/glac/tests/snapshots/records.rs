//! The calls themselves: names, lists, refusals and retries.

use std::thread;

use glac_testkit::{Method, Reply, Sandbox, SendRequest, all_pages, assert_has, json};

use crate::support::*;

const CALLS: [&str; 2] = ["/snapshots", "/fork"];

fn ids_taken_of(source: &Sandbox, limit: usize) -> Vec<String> {
    let all = all_pages("/v1/snapshots?", "snapshots", limit);
    let ours = all.iter().filter(|snapshot| snapshot["sandbox"] == source.id);
    ours.map(|snapshot| snapshot["id"].as_str().unwrap().into()).collect()
}

fn count_forks_of(source: &Sandbox) -> usize {
    let all = all_pages("/v1/sandboxes?", "sandboxes", 100);
    all.iter().filter(|sandbox| sandbox["forked_from"] == source.id).count()
}

/// Sends a request several times at once, and gives the answers.
fn at_once(send: impl Fn() -> Reply + Sync) -> [Reply; 3] {
    thread::scope(|scope| [(); 3].map(|()| scope.spawn(&send)).map(|sent| sent.join().unwrap()))
}

#[test]
fn a_snapshot_says_what_it_is_of_and_its_name_works_wherever_its_id_does() {
    let (server, source) = (shared(), small_with(json!({"name": "by-name"})));
    mark(&source, "named");
    let record = server.post("/v1/sandboxes/by-name/snapshots", json!({"name": "by-name"}));
    let (snapshot, of) = (Snapshot::recorded(server, record.expect(201)), source.get());
    assert_has(
        &snapshot.record,
        json!({"name": "by-name", "sandbox": source.id, "image": "small"}),
    );
    assert_has(
        &snapshot.record,
        json!({"limits": of["limits"], "image_digest": of["image_digest"]}),
    );
    assert!(snapshot.id().starts_with("snp-") && snapshot.record["pause_us"].as_u64() > Some(0));
    for path in [&snapshot.path(), "/v1/snapshots/by-name"] {
        assert_eq!(server.get(path).expect(200), snapshot.record);
    }

    assert_eq!(server.sandbox(json!({"snapshot": "by-name"})).get()["snapshot"], snapshot.id());
    let once = json!({"snapshot": "by-name", "command": "cat /dev/shm/mark"});
    assert_eq!(server.post("/v1/run", once).expect(200)["stdout"], "named\n");
    server.delete("/v1/snapshots/by-name").expect(204);
    server.get(&snapshot.path()).expect_error(404, "not_found");
    server.delete(&snapshot.path()).expect_error(404, "not_found");
}

#[test]
fn one_snapshot_at_a_time_has_a_name() {
    let source = small();
    let mut replies = at_once(|| source.post("/snapshots", json!({"name": "contested"})));
    replies.sort_by_key(|reply| reply.status);
    let winner = Snapshot::recorded(shared(), replies[0].expect(201));
    for loser in &replies[1..] {
        assert_eq!(loser.expect_error(409, "name_taken")["field"], "name");
    }
    assert_eq!(ids_taken_of(&source, 100), [winner.id()]);

    drop(winner);
    Snapshot::with(&source, json!({"name": "contested"}));
}

#[test]
fn snapshots_are_listed_oldest_first_in_pages_and_a_fork_leaves_none() {
    let source = small();
    let snapshots = [(); 5].map(|()| Snapshot::of(&source));
    let forked = source.post("/fork", json!({})).expect(201);
    assert_eq!(sandboxes_in(shared(), &forked).len(), 1);
    for limit in [1, 2, 100] {
        assert_eq!(ids_taken_of(&source, limit), snapshots.each_ref().map(Snapshot::id));
    }
    for (field, query) in [("limit", "limit=0"), ("cursor", "cursor=nonsense")] {
        let refusal = shared().get(&format!("/v1/snapshots?{query}"));
        assert_eq!(refusal.expect_error(400, "invalid_field")["field"], field);
    }
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_fork_makes_up_to_a_hundred_which_can_be_deleted_while_they_start() {
    let source = small();
    let copies = forks(&source, 100);
    assert_eq!(count_forks_of(&source), 100);
    for copy in copies.iter().skip(1).rev() {
        copy.request(Method::DELETE, "").reply().expect(204);
    }
    assert_eq!(copies[0].sh("hostname"), copies[0].id);
    assert_eq!(count_forks_of(&source), 1);
}

#[test]
fn bad_input_is_refused_by_its_field_and_makes_nothing() {
    let source = small();
    for (call, field, value) in [
        ("/fork", "count", json!(0)),
        ("/fork", "count", json!(101)),
        ("/fork", "count", json!(-1)),
        ("/fork", "count", json!("2")),
        ("/fork", "name", json!("a")),
        ("/snapshots", "name", json!("")),
        ("/snapshots", "name", json!("Upper")),
        ("/snapshots", "name", json!("n".repeat(64))),
        ("/snapshots", "name", json!("snp-00000000000000000000")),
        ("/snapshots", "count", json!(1)),
    ] {
        let refusal = source.post(call, json!({field: value}));
        assert_eq!(refusal.expect_error(400, "invalid_field")["field"], field);
    }
    assert_eq!((ids_taken_of(&source, 100).len(), count_forks_of(&source)), (0, 0));
}

#[test]
fn an_unknown_snapshot_or_source_is_not_found() {
    for unknown in ["unknown", "snp-00000000000000000000"] {
        shared().get(&format!("/v1/snapshots/{unknown}")).expect_error(404, "not_found");
        let refusal = shared().post("/v1/sandboxes", json!({"snapshot": unknown}));
        assert_eq!(refusal.expect_error(404, "not_found")["field"], "snapshot");
    }
    for call in CALLS {
        let path = format!("/v1/sandboxes/unknown{call}");
        shared().post(&path, json!({})).expect_error(404, "not_found");
    }
}

#[test]
fn another_project_can_neither_see_nor_copy_nor_delete() {
    let (source, key) = (small(), &shared().add_project());
    let snapshot = Snapshot::with(&source, json!({"name": "private"}));
    let stranger = |method, path: &str| shared().anonymous(method, path).bearer_auth(key);

    assert_eq!(stranger(Method::GET, "/v1/snapshots").reply().expect(200)["snapshots"], json!([]));
    let mut requests = Vec::new();
    for name in [snapshot.id(), "private"] {
        let path = format!("/v1/snapshots/{name}");
        requests.extend([Method::GET, Method::DELETE].map(|method| stranger(method, &path)));
        requests.push(stranger(Method::POST, "/v1/sandboxes").json(&json!({"snapshot": name})));
    }
    for call in CALLS {
        let path = format!("/v1/sandboxes/{}{call}", source.id);
        requests.push(stranger(Method::POST, &path).json(&json!({})));
    }
    for request in requests {
        request.reply().expect_error(404, "not_found");
    }
    shared().get(&snapshot.path()).expect(200);
}

#[test]
fn a_failed_source_is_refused_with_its_failure() {
    let source = small_with(json!({"runtime": {"sysctls": {"no.such.thing": "1"}}}));
    for call in CALLS {
        let error = source.post(call, json!({})).expect_error(409, "sandbox_failed");
        assert!(error["message"].as_str().unwrap().contains("no.such.thing"), "{error}");
    }
}

#[test]
fn a_source_that_has_stopped_is_booted_first() {
    let source = small();
    source.write("/f", "kept").expect(200);
    source.post("/run", json!({"command": "reboot -f"})).expect_error(409, "command_lost");
    assert_eq!(fork(&source).read("/f"), b"kept");
    assert_eq!(source.get()["status"], "running");
}

#[test]
fn a_retried_snapshot_is_taken_once_and_answered_even_after_its_source_has_gone() {
    let source = small();
    let send = |name: &str| {
        let request = source.request(Method::POST, "/snapshots").header("Idempotency-Key", "snap");
        request.json(&json!({"name": name})).reply()
    };
    let records = at_once(|| send("retried")).map(|reply| reply.expect(201));
    assert!(records.iter().all(|record| *record == records[0]), "{records:?}");
    assert_eq!(ids_taken_of(&source, 100).len(), 1);
    assert_eq!(send("other").expect_error(400, "invalid_field")["field"], "Idempotency-Key");

    source.request(Method::DELETE, "").reply().expect(204);
    assert_eq!(send("retried").expect(201), records[0]);
    shared().delete("/v1/snapshots/retried").expect(204);
    send("retried").expect_error(404, "not_found");
}

#[test]
fn a_retried_fork_gives_the_same_sandboxes_in_the_same_order() {
    let source = small();
    let send = |count: u32| {
        let request = source.request(Method::POST, "/fork").header("Idempotency-Key", "fork");
        request.json(&json!({"count": count})).reply()
    };
    let answers = at_once(|| send(2)).map(|reply| sandboxes_in(shared(), &reply.expect(201)));
    let ids = answers.each_ref().map(|forks| forks.iter().map(|it| &it.id).collect::<Vec<_>>());
    assert!(ids.iter().all(|forks| *forks == ids[0]), "{ids:?}");
    assert_eq!(count_forks_of(&source), 2);
    assert_eq!(send(3).expect_error(400, "invalid_field")["field"], "Idempotency-Key");
}
