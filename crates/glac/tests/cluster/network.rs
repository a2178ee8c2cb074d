//! A project's network, between hosts.

use glac_testkit::{Exec, Method, Sandbox, SendRequest, json};

use crate::shared::shared;
use crate::support::*;

/// A shell line that prints the name of the service at that host.
fn ask(host: &str) -> String {
    format!("wget -qO- http://{host}/ | cut -d ' ' -f 2")
}

#[test]
fn members_on_two_hosts_find_and_wake_each_other_and_nobody_else_does() {
    let shared = shared();
    let control = shared.control();
    let db = serving(control, json!({"name": "db", "project_network": true, "region": "eu"}));
    let app = serving(control, json!({"name": "app", "project_network": true}));
    let address = text(&db.get()["project_address"]);
    for host in ["db", "db.internal", &address] {
        assert_eq!(app.sh(&ask(host)), db.id, "{host}");
    }
    assert_eq!(db.sh(&ask("app")), app.id);
    // Packets of full size have to fit through the tunnel.
    let sum = db.sh("head -c 300000 /dev/urandom | tee /large | md5sum; httpd -p 81 -h /");
    assert_eq!(app.sh("wget -qO- http://db:81/large | md5sum"), sum);

    for tier in ["paused", "saved"] {
        db.sleep(tier);
        assert_eq!(app.sh(&ask("db")), db.id, "{tier}");
    }

    let loner = small(control, json!({}));
    loner.sh(&format!("! nc -w 1 db 80 && ! nc -w 1 {address} 80"));
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn another_projects_member_on_another_host_is_kept_out() {
    let shared = shared();
    let control = shared.control();
    let ours = serving(control, json!({"name": "vault", "project_network": true, "region": "eu"}));
    let (key, address) = (control.add_project(), text(&ours.get()["project_address"]));
    let call = |method, path: &str| control.anonymous(method, path).bearer_auth(&key);
    let fields =
        json!({"project_network": true, "egress": {"default": "deny", "allow": ["0.0.0.0/0"]}});
    let theirs = call(Method::POST, "/v1/sandboxes").json(&fields).reply().expect(201);
    let theirs = format!("/v1/sandboxes/{}", text(&theirs["id"]));

    ours.sleep("paused");
    for host in ["vault", &address] {
        let command = json!({"command": ["busybox", "nc", "-w", "2", host, "80"]});
        let ran = call(Method::POST, &format!("{theirs}/run")).json(&command).reply().expect(200);
        assert!(ran["exit_code"] == 1 && text(&ran["stderr"]).starts_with("nc: "), "{ran}");
    }
    assert_eq!(ours.get()["status"], "sleeping");
    call(Method::DELETE, &theirs).reply().expect(204);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_connection_between_members_outlives_a_drain_of_either_end() {
    let shared = shared();
    let (control, [first, second]) = (shared.control(), &shared.na);
    let fields = json!({"name": "near", "project_network": true});
    let near = shared.only_on(first, || small(control, fields));
    let far = small(control, json!({"name": "far", "project_network": true, "region": "eu"}));
    let address = near.get()["project_address"].take();
    let connections = [echoed(&near, &far), echoed(&far, &near)];
    let mut outputs = connections.each_ref().map(|connection| connection.lines(0, true));
    let mut assert_echo = |words: &'static str| {
        for (connection, output) in connections.iter().zip(&mut outputs) {
            connection.feed(words, false).expect(200);
            let echo = output.next().unwrap();
            assert_eq!(echo["stream"], "stdout", "{words}: {echo}");
            assert_eq!(Exec::data(&echo), words.as_bytes());
        }
    };
    assert_echo("before\n");

    control.drain(first);
    assert_eq!(
        [&near.get()["host"], &near.get()["project_address"]],
        [&json!(second.name), &address]
    );
    assert_echo("after\n");
    control.readmit(first);
}

/// A command whose input comes back by way of one connection to `server`, which takes no second.
fn echoed<'a>(client: &'a Sandbox<'a>, server: &Sandbox) -> Exec<'a> {
    server.exec(json!({"command": "nc -l -p 7 -e cat"}));
    server.until("grep -q ':0007 0*:0000 0A' /proc/net/tcp6");
    client.exec(json!({"command": ["nc", server.get()["name"], "7"], "open_stdin": true}))
}
