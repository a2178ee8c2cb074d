//! A sandbox's place on the network, as it and its server come and go.

use std::io::{Read, Write};
use std::net::TcpListener;

use glac_testkit::leaks::{delete_wholly, host_path};
use glac_testkit::user::User;
use glac_testkit::{Namespace, Sandbox, Value, eventually, json, patience};

use crate::support::{World, assert_reaches, fetch, greet_from, token};

fn addresses(sandbox: &Sandbox) -> [Value; 3] {
    let (mut now, own) =
        (sandbox.get(), sandbox.sh("ip -o address show eth0 | grep -o 'inet[^/]*'"));
    [now["project_address"].take(), now["ipv6_address"].take(), own.into()]
}

#[test]
fn connections_addresses_and_rules_outlast_the_server() {
    let world = World::unstarted();
    world.serve(&[]);
    let (server, user) = (&world.server, User::of(&world.server));
    let egress = json!({"default": "deny", "allow": ["one.test"]});
    let app = world.small(json!({"project_network": true, "egress": egress}));
    let db = world.small(json!({"project_network": true, "name": "db"}));
    greet_from(&db);
    let (place, token) = (addresses(&app), token(&app, &["exec"]));
    let (host, port) = server.ssh_address.split_once(':').unwrap();
    let host_key = || user.ok(&format!("ssh-keyscan -T 100 -t ed25519 -p {port} {host}"));
    let first_key = host_key();

    let listener = world.outside.namespace.run(|| TcpListener::bind(":::9").unwrap());
    let open = app.exec(json!({"command": "nc one.test 9 -e cat"}));
    let mut connection = listener.accept().unwrap().0;
    connection.set_read_timeout(Some(patience())).unwrap();
    let mut assert_echoes = || {
        let mut byte = [0];
        connection.write_all(b"x").and(connection.read_exact(&mut byte)).unwrap();
        assert_eq!(&byte, b"x");
    };
    assert_echoes();
    server.end_with(libc::SIGKILL);
    assert_echoes();
    world.serve(&[]);
    assert_echoes();
    assert_eq!(open.get()["status"], "running");

    let assert_as_before = || {
        assert_eq!(addresses(&app), place);
        assert_reaches(&app, "one.test:80", "203.0.113.2:80");
        assert_eq!(app.sh(&fetch("db:80")), db.id);
    };
    assert_as_before();
    app.post("/restart", json!({})).expect(200);
    assert_as_before();
    user.ok("glac host shutdown");
    world.serve(&[]);
    assert_as_before();
    assert_eq!(host_key(), first_key);
    let (url, id) = (server.url(), &app.id);
    user.ok(&format!("GLAC_API_URL={url} GLAC_API_KEY={token} glac sandboxes exec {id} true"));
}

#[test]
fn a_deleted_sandbox_leaves_no_device_route_or_rule() {
    let world = World::unstarted();
    world.serve(&[]);
    let fabric = Namespace::at(&host_path(&world.server, "network/namespace"));
    let fabric = || fabric.sh("ip link; ip route; ip -6 route; nft list ruleset");
    let filled = fabric().matches("elements").count();
    let fields =
        json!({"project_network": true, "public_ports": [80], "egress": {"deny": ["two.test"]}});
    let sandbox = world.small(fields);
    assert_reaches(&sandbox, "one.test:80", "two.test:80");
    assert!(fabric().contains("203.0.113.2"));
    delete_wholly(sandbox);
    eventually("its device goes", || !fabric().contains("tap"));
    let after = fabric();
    assert!(!after.contains("from-") && after.matches("elements").count() == filled, "{after}");
}
