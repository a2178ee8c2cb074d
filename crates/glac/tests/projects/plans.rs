//! The limits of plans.

use std::collections::HashSet;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use glac_testkit::{Method, Reply, Sandbox, SendRequest, Server, Value, eventually, json};

use crate::support::{
    assert_carried_on, busybox, call, events, restart, run_true, server, set_plan, small, story,
    text, until_tier,
};

fn create(server: &Server) -> Reply {
    server.post("/v1/sandboxes", busybox(json!({})))
}

/// Has 50 callers at once create a sandbox or wake a sleeper, and gives those that came to run.
fn race(sleepers: &[Sandbox], then: impl Fn(&str) + Sync) -> HashSet<String> {
    let start = Barrier::new(50);
    let caller = |number: usize| {
        let sleeper = sleepers.get(number % (2 * sleepers.len()));
        start.wait();
        let reply = sleeper.map_or_else(|| create(sleepers[0].server), run_true);
        if reply.status == 403 {
            reply.expect_error(403, "plan_limit_reached");
            return None;
        }
        let answer = reply.expect(if sleeper.is_some() { 200 } else { 201 });
        Some(sleeper.map_or_else(|| text(&answer["id"]), |it| it.id.clone())).inspect(|id| then(id))
    };
    thread::scope(|scope| {
        let callers = Vec::from_iter((0..50).map(|number| scope.spawn(move || caller(number))));
        callers.into_iter().filter_map(|caller| caller.join().unwrap()).collect()
    })
}

#[test]
fn fifty_racing_creates_and_wakes_never_pass_the_limit() {
    let server = server(&[]);
    let sleepers = ["paused", "saved", "paused", "saved"].map(|tier| {
        let sandbox = small(&server, json!({}));
        sandbox.sleep(tier);
        sandbox
    });
    set_plan(&server, json!({"max_running_instances": 3}));
    let sleep = |id: &str| {
        server.post(&format!("/v1/sandboxes/{id}/sleep"), json!({"tier": "saved"})).expect(200);
    };

    let winners = race(&sleepers, |_| {});
    assert_eq!(winners.len(), 3);
    assert_eq!(server.get("/v1/accounts/default").expect(200)["running_instances"], 3);
    winners.iter().for_each(|id| sleep(id));

    // Now seats are given up while others are being fought over, and saves are cut short.
    thread::scope(|scope| {
        for round in 0..3 {
            scope.spawn(|| race(&sleepers, sleep));
            thread::sleep(Duration::from_millis(300 + 200 * round));
        }
    });
    // One that fell asleep under a command wakes by itself, and has its seat before its event.
    eventually("the seats that are taken are those of the sandboxes that run", || {
        let mut running = HashSet::new();
        for event in events(&server, "") {
            match event["type"].as_str().unwrap() {
                "sandbox.created" | "sandbox.woke" => running.insert(text(&event["sandbox"])),
                "sandbox.slept" | "sandbox.deleted" => running.remove(&text(&event["sandbox"])),
                _ => continue,
            };
            assert!(running.len() <= 3, "{event}");
        }
        server.get("/v1/accounts/default").expect(200)["running_instances"] == running.len()
    });
}

#[test]
fn the_limit_is_over_all_of_an_accounts_projects_and_holds_for_every_way_to_start() {
    let server = server(&[]);
    let [on_disk, running] = [(); 2].map(|()| small(&server, json!({})));
    on_disk.sleep("disk");
    set_plan(&server, json!({"max_running_instances": 2}));
    running.post("/fork", json!({"count": 2})).expect_error(403, "plan_limit_reached");

    // Refused forks have kept no seat, and a restart keeps its own.
    let second = small(&server, json!({}));
    restart(&server, &[]);
    second.post("/restart", json!({})).expect(200);
    let sibling = server.add_project();
    for refused in [
        call(&server, &sibling, Method::POST, "/v1/sandboxes", json!({})),
        server.post("/v1/run", json!({"image": "small", "command": "true"})),
        run_true(&on_disk),
        on_disk.post("/restart", json!({})),
        on_disk.post("/snapshots", json!({})),
    ] {
        assert_eq!(refused.expect_error(403, "plan_limit_reached")["retryable"], false);
    }
    assert_eq!(server.get("/v1/sandboxes").expect(200)["sandboxes"].as_array().unwrap().len(), 3);

    drop(second);
    create(&server).expect(201);
}

#[test]
fn lowering_a_plan_puts_the_newest_to_sleep_and_that_sleep_deletes_nothing() {
    let server = server(&[]);
    let older = small(&server, json!({}));
    let newer = small(&server, json!({"delete_after_idle_ms": 1}));
    set_plan(&server, json!({"max_running_instances": 1}));
    until_tier(&newer, "paused");
    run_true(&newer).expect_error(403, "plan_limit_reached");
    assert_carried_on(&older);
    assert_eq!(story(&newer)[2..], ["slept paused plan"]);

    restart(&server, &[]);
    // Several times what it would take to be deleted.
    thread::sleep(Duration::from_secs(3));
    older.sleep("paused");
    assert_carried_on(&newer);
    assert_eq!(story(&newer)[2..], ["slept paused plan", "woke paused call"]);

    newer.post("/sleep", json!({})).expect(200);
    let path = format!("/v1/sandboxes/{}", newer.id);
    eventually("a sleep of its own deletes it", || server.get(&path).status == 404);
}

#[test]
fn one_whose_timer_the_plan_refuses_is_saved_and_wakes_once_there_is_a_seat() {
    let server = server(&["--save-after-seconds", "4"]);
    let sleeper = small(&server, json!({"wake_for_timers": "all"}));
    sleeper.exec(json!({"command": ": >/began; while sleep 3; do :; done"}));
    sleeper.until("test -e /began");
    set_plan(&server, json!({"max_running_instances": 0}));
    until_tier(&sleeper, "saved");
    assert_eq!(story(&sleeper)[2..], ["slept paused plan", "saved"]);

    set_plan(&server, json!({"max_running_instances": null}));
    eventually("it wakes", || sleeper.get()["status"] == "running");
}

#[test]
fn a_sleeper_is_not_woken_past_the_limit_by_a_new_server_or_to_be_deleted() {
    let server = server(&[]);
    let stubborn = json!({"start_command": "trap '' TERM; while sleep 1; do :; done"});
    let sleeper = small(&server, stubborn);
    sleeper.patch(json!({"stop": {"grace_ms": 600_000}, "wake_for_timers": "none"})).expect(200);
    sleeper.sleep("saved");
    let running = small(&server, json!({}));
    set_plan(&server, json!({"max_running_instances": 1}));
    sleeper.patch(json!({"wake_for_timers": "all"})).expect(200);

    restart(&server, &[]);
    assert_carried_on(&running);
    assert_eq!(story(&sleeper).last().unwrap(), "saved");
    sleeper.request(Method::DELETE, "").reply().expect(204);
}

#[test]
fn a_sandbox_that_is_larger_than_its_new_plan_sleeps_and_new_ones_are_cut_down() {
    let server = server(&[]);
    let large = small(&server, json!({"limits": {"memory_bytes": 130 << 20}}));
    let plan = json!({"name": "tiny", "max_vcpus": 1, "max_memory_bytes": 128 << 20});
    server.post("/v1/plans", plan).expect(201);
    server.patch("/v1/accounts/default", json!({"plan": "tiny"})).expect(200);
    until_tier(&large, "paused");
    assert_eq!(
        run_true(&large).expect_error(403, "plan_size_exceeded")["field"],
        "limits.memory_bytes"
    );
    let two = busybox(json!({"limits": {"vcpus": 2}}));
    server.post("/v1/sandboxes", two).expect_error(403, "plan_size_exceeded");

    server.end_with(libc::SIGKILL);
    server.start(&["--base-size", "2,1G", "--pool-size", "0"]);
    let limits = create(&server).expect(201)["limits"].take();
    assert_eq!((&limits["vcpus"], &limits["memory_bytes"]), (&json!(1), &json!(128 << 20)));
    server.patch("/v1/accounts/default", json!({"plan": "paid"})).expect(200);
    assert_carried_on(&large);
}

#[test]
fn a_flood_of_calls_is_slowed_and_shuts_out_neither_other_accounts_nor_the_operator() {
    let server = server(&[]);
    server.post("/v1/accounts", json!({"name": "acme"})).expect(201);
    server.post("/v1/projects", json!({"name": "web", "account": "acme"})).expect(201);
    let bystander = text(&server.post("/v1/projects/web/keys", json!({})).expect(201)["key"]);
    set_plan(&server, json!({"max_requests_per_second": 1}));

    let mut replies = (0..1000).map(|_| server.get("/v1/project")).enumerate();
    let (allowed, refusal) = replies.find(|(_, reply)| reply.status != 200).unwrap();
    assert_eq!(refusal.expect_error(429, "rate_limited")["retryable"], true);
    assert!(allowed >= 5 && refusal.headers["retry-after"] == "1");
    for _ in 0..10 {
        call(&server, &bystander, Method::GET, "/v1/project", Value::Null).expect(200);
        server.get("/v1/plans").expect(200);
    }
    eventually("it is let in again", || server.get("/v1/project").status == 200);
}
