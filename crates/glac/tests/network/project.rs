//! A project's private network.

use glac_testkit::{Method, SendRequest, json};

use crate::support::{World, as_other, assert_reaches, fetch, greet_from, sandbox, text};

#[test]
fn members_find_each_other_by_name_and_nobody_else_does() {
    let db = sandbox(json!({"name": "db", "project_network": true}));
    let app = sandbox(json!({"project_network": true, "egress": {"default": "deny"}}));
    let loner = sandbox(json!({}));
    let (address, ipv6) = (text(&db, "project_address"), text(&db, "ipv6_address"));
    assert!(db.sh("busybox ip address show eth0").contains(&format!("{address}/32")));
    greet_from(&db);
    assert_eq!(app.sh(&fetch("db:80")), db.id);
    let names = format!("db:80 DB.internal:80 {}:80 {address}:80", db.id);
    assert_reaches(&app, &names, "");
    assert_reaches(&loner, "", &format!("{names} [{ipv6}]:80"));

    assert_eq!(loner.get()["project_address"], json!(null));
    greet_from(&loner);
    let loners = loner.sh("busybox ip -4 -o address show eth0 | grep -o '10[.0-9]*'");
    assert_reaches(&app, "", &format!("{}:80 {loners}:80", loner.id));

    db.patch(json!({"name": "store"})).expect(200);
    assert_reaches(&app, "store:80", "db:80");
    drop(db);
    assert_reaches(&app, "", &format!("store:80 {address}:80"));
}

#[test]
fn another_project_is_out_of_reach_whatever_its_rules_say() {
    let ours = sandbox(json!({"name": "vault", "project_network": true}));
    greet_from(&ours);
    let egress = json!({"default": "deny", "allow": ["0.0.0.0/0", "::/0", "one.test", "vault"]});
    let fields = json!({"project_network": true, "egress": egress});
    let theirs = as_other(Method::POST, "/v1/sandboxes", Some(fields)).expect(201);
    let path = format!("/v1/sandboxes/{}", theirs["id"].as_str().unwrap());
    let reaches = |target: &str| {
        let command = json!({"command": fetch(target)});
        as_other(Method::POST, &format!("{path}/run"), Some(command)).expect(200)["exit_code"] == 0
    };
    assert!(reaches("one.test:80"));
    for host in ["vault".into(), text(&ours, "project_address"), text(&ours, "ipv6_address")] {
        assert!(!reaches(&format!("{host}:80")), "{host}");
    }
    as_other(Method::DELETE, &path, None).expect(204);
}

#[test]
fn a_service_is_on_the_network_before_it_starts() {
    let first = sandbox(json!({"name": "first", "project_network": true}));
    greet_from(&first);
    let look = "ip address; nslookup -type=a second.internal";
    let second = World::shared().small(json!({
        "name": "second",
        "project_network": true,
        "start_command": format!("({}; {look}) >/seen; touch /done; sleep 999", fetch("first:80")),
        "ready": {"command": "test -e /done"},
    }));
    let (seen, address) = (second.sh("cat /seen"), text(&second, "project_address"));
    assert!(seen.starts_with(&first.id), "{seen}");
    assert!(seen.contains(&format!("inet {address}/32")), "{seen}");
    assert!(seen.contains(&format!("Address: {address}")), "{seen}");
    assert_eq!(second.request(Method::GET, "/exec/service").reply().expect(200)["service"], true);
}

#[test]
fn a_members_service_that_fails_says_why() {
    let fields = json!({"project_network": true, "start_command": "echo no database; exit 3"});
    let server = &World::shared().server;
    let made = server.post("/v1/sandboxes", fields).expect(201);
    let path = format!("/v1/sandboxes/{}", made["id"].as_str().unwrap());
    let failed = server.get(&format!("{path}?wait=true")).expect(200);
    assert_eq!(failed["failure_code"], "start_failed");
    assert!(failed["failure"].as_str().unwrap().contains("no database"), "{failed}");
    server.request(Method::DELETE, &path).reply().expect(204);
}
