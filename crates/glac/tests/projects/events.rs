//! The event stream.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;

use glac_testkit::leaks::host_path;
use glac_testkit::{Method, SendRequest, Terminal, Value, assert_has, eventually, json, slowness};

use crate::support::{busybox, events, restart, run_true, serve, server, small, story, text};

#[test]
fn a_sandboxs_life_is_told_in_order_and_once_whatever_becomes_of_the_server() {
    let server = server(&[]);
    let sandbox = small(&server, json!({"name": "web"}));
    sandbox.sleep("saved");
    run_true(&sandbox).expect(200);
    assert_eq!(story(&sandbox).len(), 5);
    restart(&server, &[]);
    sandbox.post("/restart", json!({})).expect(200);
    sandbox.vmm().kill();
    eventually("its end is told", || story(&sandbox).len() == 8);
    sandbox.request(Method::DELETE, "").reply().expect(204);
    restart(&server, &[]);

    let expected = "created, started, slept paused call, saved, woke saved call, stopped restart, \
                    started restart, stopped guest, deleted";
    assert_eq!(story(&sandbox).join(", "), expected);
    let told = events(&server, &format!("sandbox={}", sandbox.id));
    assert_has(&told[0], json!({"sandbox": sandbox.id, "data": {"name": "web", "image": "small"}}));
    assert!(told[4]["data"]["duration_ms"].is_u64());
    assert!(told.is_sorted_by_key(|event| text(&event["id"])));
}

#[test]
fn a_wake_names_its_cause() {
    let server = server(&[]);
    let sandbox = small(&server, json!({"public_ports": [7]}));
    let woke = |cause: &str| {
        eventually("it wakes", || story(&sandbox).last().unwrap().starts_with("woke"));
        assert_eq!(*story(&sandbox).last().unwrap(), format!("woke paused {cause}"));
    };
    sandbox.exec(json!({"command": "exec nc -ll -p 7 -e cat"}));
    sandbox.until("grep -q ':0007 0*:0000 0A' /proc/net/tcp6");
    let shell = sandbox.exec(json!({"command": "cat", "tty": {"cols": 80, "rows": 24}}));
    let mut terminal = Terminal::join(&shell, 0);

    sandbox.sleep("paused");
    terminal.press("a");
    woke("input");
    sandbox.sleep("paused");
    drop(TcpStream::connect((text(&sandbox.get()["ipv6_address"]), 7)).unwrap());
    woke("packet");

    let timed = small(&server, json!({"wake_for_timers": "all", "sleep_after_seconds": 1}));
    timed.exec(json!({"command": format!("while sleep {}; do :; done", 8 + slowness())}));
    let wanted = ["slept paused idle", "woke paused timer"];
    eventually("a timer wakes it", || story(&timed).windows(2).any(|pair| pair == wanted));
}

#[test]
fn what_befell_sandboxes_with_no_server_running_is_told_when_one_starts() {
    let server = server(&[]);
    let [killed, forgetful] = [(); 2].map(|()| small(&server, json!({})));
    forgetful.sleep("saved");
    assert_eq!(story(&forgetful).len(), 4);
    let vmm = killed.vmm();
    server.end_with(libc::SIGKILL);
    vmm.kill();
    let capture = host_path(&server, &format!("instances/{}/saved/capture.json", forgetful.id));
    let saved = std::fs::read_to_string(&capture).unwrap();
    std::fs::write(capture, saved.replace(r#""fingerprint":""#, r#""fingerprint":"Another "#))
        .unwrap();
    serve(&server, &[]);

    assert_eq!(story(&killed)[2..], ["stopped recovery"]);
    assert_eq!(story(&forgetful)[4..], ["memory_lost"]);
    let lost = events(&server, &format!("sandbox={}", forgetful.id)).pop().unwrap();
    assert!(text(&lost["data"]["reason"]).contains("saved by Another"), "{lost}");
}

#[test]
fn a_follower_gets_what_a_list_has_and_either_resumes_from_a_cursor() {
    let server = server(&[]);
    let after = format!("after={}", text(&events(&server, "").last().unwrap()["id"]));
    let follower =
        server.request(Method::GET, &format!("/v1/events?follow=true&{after}")).send().unwrap();
    assert_eq!(follower.headers()["content-type"], "application/x-ndjson");

    let fields = busybox(json!({"start": true, "ready": {"port": 1, "timeout_ms": 1}}));
    assert_eq!(server.sandbox(fields).settled()["status"], "failed");
    let lines = BufReader::new(follower).lines().take(3);
    let followed: Vec<Value> =
        lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    let types = Vec::from_iter(followed.iter().map(|event| text(&event["type"])));
    assert_eq!(types, ["sandbox.created", "sandbox.failed", "sandbox.deleted"]);
    assert!(followed[1]["data"]["failure_code"].is_string());

    let first = server.get(&format!("/v1/events?limit=2&{after}")).expect(200);
    assert_eq!(first["events"], json!(followed[..2]));
    assert_eq!(
        events(&server, &format!("{after}&cursor={}", text(&first["next_cursor"]))),
        followed[2..]
    );
    assert_eq!(
        server.get("/v1/events?after=x").expect_error(400, "invalid_field")["field"],
        "after"
    );
}
