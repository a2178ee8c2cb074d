//! Joining, being listed, and being forgotten.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use glac_testkit::{Cluster, Value, assert_has, eventually, json, noise, patience};

use crate::shared::shared;
use crate::support::*;

#[test]
fn hosts_are_listed_with_their_regions_and_what_is_placed_on_them() {
    let shared = shared();
    let (control, first) = (shared.control(), &shared.na[0]);
    let sandbox = shared.only_on(first, || small(control, json!({})));
    assert_has(&sandbox.get(), json!({"host": "n1", "region": "na"}));

    let listed = shared.eu.get("/v1/hosts").expect(200)["hosts"].take();
    let row = |it: &Value| json!([it["name"], it["region"], it["status"], it["sandboxes"]]);
    let mut rows = Vec::from_iter(listed.as_array().unwrap().iter().map(row));
    rows.sort_by_key(|row| text(&row[0]));
    assert_eq!(
        json!(rows),
        json!([["e1", "eu", "ready", 0], ["n1", "na", "ready", 1], ["n2", "na", "ready", 0]])
    );
    eventually("its load is shown", || control.host(first)["memory_reserved_bytes"] == 128 << 20);

    control.get("/v1/hosts/absent").expect_error(404, "not_found");
    for action in ["drain", "readmit"] {
        control
            .post(&format!("/v1/hosts/absent/{action}"), json!({}))
            .expect_error(404, "not_found");
    }
    control.delete("/v1/hosts/n2").expect_error(409, "in_use");
}

#[test]
fn a_host_with_a_wrong_token_is_never_let_in_and_says_why() {
    let shared = shared();
    let mut host = shared.cluster.unstarted_host("mistaken", "na");
    host.set_option("--join-token", "a-token-of-another-cluster");
    host.start();
    eventually("it says why it cannot join", || host.log().contains("token"));
    assert_eq!(shared.control().host(&host), json!(null));
    for log in [host.log(), shared.control().log()] {
        assert!(!log.contains("a-token-of-another") && !log.contains(Cluster::TOKEN), "{log}");
    }
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_host_hangs_up_on_a_control_plane_without_the_token_and_never_sends_it() {
    let shared = shared();
    let mock = TcpListener::bind((Cluster::USERS, 0)).unwrap();
    let mut host = shared.cluster.unstarted_host("misdirected", "na");
    host.set_option("--join", &format!("http://{}", mock.local_addr().unwrap()));
    host.start();

    let mut accepted = None;
    mock.set_nonblocking(true).unwrap();
    eventually("it dials", || accepted.insert(mock.accept()).is_ok());
    let stream = accepted.unwrap().unwrap().0;
    stream.set_read_timeout(Some(patience())).unwrap();
    let (mut reader, mut head) = (BufReader::new(&stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(reader.read_line(&mut head).unwrap(), 0, "{head}");
    }
    let upgrade = head.lines().find(|line| line.to_lowercase().starts_with("upgrade:")).unwrap();
    let answer = format!("HTTP/1.1 101 \r\nConnection: upgrade\r\n{upgrade}\r\n\r\n");
    (&stream).write_all(&[answer.into_bytes(), noise(4096)].concat()).unwrap();

    let mut sent = head.into_bytes();
    if let Err(error) = reader.read_to_end(&mut sent) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    assert!(!String::from_utf8_lossy(&sent).contains(Cluster::TOKEN));
}

#[test]
fn a_token_that_could_be_guessed_is_refused_at_the_start() {
    let shared = shared();
    let (machine, control) = (shared.cluster.machine("careless"), shared.control().url());
    let role = ["serve", "--role", "host", "--join", &control, "--host-name", "careless"];
    let options = ["--region", "na", "--join-token", "short"];
    let ended = machine.run(|| machine.glac(&role).args(options).output().unwrap());
    let said = String::from_utf8_lossy(&ended.stderr);
    assert!(!ended.status.success() && said.contains("16"), "{said}");
}

#[test]
fn a_region_with_no_host_or_no_room_has_no_capacity_and_a_stopped_host_can_be_forgotten() {
    let shared = shared();
    let control = shared.control();
    let create = |region: &str| control.post("/v1/sandboxes", of_small(json!({"region": region})));
    assert_eq!(create("mars").expect_error(400, "invalid_field")["field"], "region");
    assert_unavailable(&create("ap"), "no_capacity");

    let mut cramped = shared.cluster.unstarted_host("cramped", "ap");
    cramped.set_option("--memory-capacity", "100M");
    shared.cluster.join(&cramped);
    assert_unavailable(&create("ap"), "no_capacity");

    cramped.glac_host(&["shutdown"]);
    control.until_host(&cramped, "stopped");
    control.delete("/v1/hosts/cramped").expect(204);
    assert_eq!(control.host(&cramped), json!(null));
}
