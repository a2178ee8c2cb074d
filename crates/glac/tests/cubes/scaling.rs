//! From zero and back.

use std::io::{BufRead, BufReader};
use std::thread;

use glac_testkit::{Cube, Method, Value, assert_has, eventually, json};

use crate::support::*;

#[test]
fn instances_come_with_requests_up_to_the_most_and_then_a_bounded_queue() {
    let scale = json!({"max": 2, "concurrency": 2, "queue": 3, "sleep_after_seconds": 1});
    let cube = Cube::create(shared(), json!({"scale": scale}));
    let first = cube.ask("/early?password=x").greeting();
    let instance = cube.instance(&first.instance).get();
    assert_has(
        &instance["metadata"],
        json!({"app": cube.name, "app_version": "1", "product": "cube"}),
    );

    let answers = thread::scope(|scope| {
        let mut waiting = Vec::new();
        for count in 1..=7u32 {
            waiting.push(scope.spawn(|| cube.ask("/wait").greeting()));
            if count <= 4 {
                cube.until_logged("waiting", count as usize);
                assert_eq!(cube.instances().len(), count.div_ceil(2) as usize);
            }
        }
        eventually("three wait", || cube.get("/metrics")["queued"] == 3);
        let refused = cube.ask("/");
        assert!(text(&refused.expect_error(503, "no_capacity")["message"]).contains("queue of 3"));
        assert!(refused.headers.contains_key("retry-after"));
        assert_eq!(cube.get("/metrics")["in_flight"], 4);
        cube.instances()
            .iter()
            .for_each(|it| drop(cube.instance(&text(&it["id"])).sh("touch /go")));
        Vec::from_iter(waiting.into_iter().map(|it| it.join().unwrap()))
    });
    assert!(answers.iter().all(|it| it.drawn == first.drawn), "the service was started again");

    cube.until_instances(0, 2);
    let woken = cube.ask("/late");
    assert_eq!(woken.greeting().instance, first.instance);
    assert!(woken.headers["server-timing"].to_str().unwrap().starts_with("wake;dur="));
    for path in ["/early", "/late"] {
        let line = cube.until_logged(&format!("GET {path} 200"), 1).remove(0);
        assert_has(&line, json!({"source": "request", "version": 1, "instance": first.instance}));
        assert!(line["request"]["wake_ms"].as_f64().unwrap() > 0.0, "{line}");
    }
    let metrics = cube.get("/metrics");
    assert_has(&metrics, json!({"requests": 10, "errors": 1, "queued": 0}));
    assert!(
        metrics["latency_ms"]["p99"].as_f64()
            >= metrics["latency_ms"]["p50"].as_f64().or(Some(f64::MAX))
    );
    let usage = cube.server.get("/v1/usage?group_by=label:app").text();
    assert!(usage.contains(&cube.name), "{usage}");
}

#[test]
fn one_that_is_unused_is_deleted_and_the_next_request_gets_a_fresh_copy() {
    let cube = Cube::ready(shared(), json!({"delete_after_ms": 2000}));
    assert!(cube.instances().is_empty());
    let log =
        cube.server.request(Method::GET, &cube.path("/logs?follow=true&tail=0")).send().unwrap();
    let mut log =
        BufReader::new(log).lines().map(|it| serde_json::from_str::<Value>(&it.unwrap()).unwrap());

    let first = cube.ask("/").greeting();
    assert!(log.any(|line| line["text"] == "1 is listening" && line["source"] == "stdout"));
    cube.until_instances(0, 0);
    let second = cube.ask("/second").greeting();
    assert!(second.instance != first.instance && second.count == 1, "{second:?}");

    assert!(log.any(|line| line["request"]["path"] == "/second"));
    cube.server.delete(&cube.path("")).expect(204);
    assert!(log.all(|line| line["source"] != "request"));
}
