use std::io::{ErrorKind, Read, Write};
use std::net::{IpAddr, Shutdown};
use std::time::Duration;

use glac_protocol::idleness::Connection;
use glac_protocol::network::GATEWAY;
use glac_types::ProjectId;
use rustix::net::sockopt;

use super::rig::*;
use crate::{Forward, MEMBERS, Member, Neighbour, Policy};

/// Prints how many packets a namespace has taken in.
const RECEIVED: &str = "awk '/^Ip: [0-9]/ { print $4 }' /proc/net/snmp";

/// Two members of a project on the first two hosts, which every host has heard of.
pub fn pair(hosts: &[Host]) -> [Guest; 2] {
    let project = ProjectId::random();
    let [mut web, mut db] = [("web", 1), ("db", 2)].map(|(it, at)| Guest::new(it, &project, at));
    hosts[0].admit(&mut web);
    hosts[1].admit(&mut db);
    hosts.iter().for_each(|host| host.hear(&[(&web, &hosts[0]), (&db, &hosts[1])]));
    [web, db]
}

#[test]
fn members_find_and_reach_each_other_over_a_narrow_link_and_through_a_restart() {
    let (mut hosts, _switch) = cluster::<2>();
    let [web, db] = pair(&hosts);
    let [client, server] = web.connect(&db);
    converse([&client, &server]);
    let fragments = "awk '/^Ip: [0-9]/ { print $20 }' /proc/net/snmp";
    assert_eq!(sh(&hosts[0].machine, fragments), "0\n");
    let (from, to) = (web.socket(), db.socket());
    for len in [1472, 1472, 60_000] {
        post(&from, &to, &vec![7; len]);
        assert_eq!(next(&to), vec![7; len]);
    }
    assert_ne!(sh(&hosts[0].machine, fragments), "0\n");

    hosts.iter_mut().for_each(Host::stop);
    converse([&client, &server]);
    hosts.iter_mut().for_each(|host| host.start(Some(PORT)));
    converse([&client, &server]);
    converse(db.connect(&web).each_ref());

    let (host, network) = (&hosts[0], hosts[0].network());
    let look_up = |name: &str| host.run(network.look_up(&network.place(&web.id), name));
    for name in ["db", "db.internal", &db.id] {
        assert_eq!(look_up(name), [IpAddr::from(db.address)], "{name}");
    }
    host.run(network.set_neighbours(Vec::new())).unwrap();
    assert_eq!(network.roll.lock().find(&db.member.project, "db"), None);
    let listing = "nft flush set inet glac served; nft list ruleset; ip route";
    assert!(!sh(&network.fabric.namespace, listing).contains(&db.address.to_string()));
    assert_eq!(fs_err::read_dir(&network.neighbours).unwrap().count(), 0);
}

#[test]
fn each_host_keeps_projects_apart_whatever_the_other_believes() {
    let (hosts, switch) = cluster::<2>();
    let ([web, db], [here, there]) = (pair(&hosts), &hosts);
    let mut stranger = Guest::new("stranger", &ProjectId::random(), 3);
    here.admit(&mut stranger);
    there.hear(&[(&stranger, here)]);
    for (from, to) in [(&stranger, &db), (&db, &stranger)] {
        let refusal = from.dial(to.listen().local_addr().unwrap()).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::ConnectionRefused);
    }

    // The first host is misled into sending what it should not.
    let (fabric, peer) = (&here.network().fabric.namespace, there.overlay.ip());
    let route = format!("ip route add {OUTSIDE} encap ip dst {peer} dev overlay{PORT}");
    sh(fabric, &format!("nft flush table inet glac; {route}"));
    let (inbox, outside) = (db.socket(), udp(&switch, (OUTSIDE, 0)));
    post(&stranger.socket(), &inbox, b"from another project");
    post(&udp(fabric, (GATEWAY, 0)), &inbox, b"from no neighbour");
    post(&web.socket(), &outside, b"through the other's uplink");
    let arrivals = format!("grep overlay{PORT} /proc/net/dev | awk '{{ print $3 }}'");
    until("all have arrived", || sh(&there.network().fabric.namespace, &arrivals) == "3\n");
    post(&web.socket(), &inbox, b"from a member");
    assert_eq!(next(&inbox), b"from a member");

    // Nor may a guest pass for a host.
    let tunnel = udp(&switch, (OUTSIDE, PORT));
    post(&db.socket(), &tunnel, b"to the port");
    post(&udp(&db.stack, (db.address, PORT)), &outside, b"from the port");
    post(&db.socket(), &outside, b"any other");
    assert_eq!(next(&outside), b"any other");
    post(&udp(&there.machine, (peer, 0)), &tunnel, b"last");
    assert_eq!(next(&tunnel), b"last");
}

#[test]
fn connections_outlive_moves_in_any_order_of_calls() {
    let (hosts, _switch) = cluster::<3>();
    let ([web, mut db], [first, second, third]) = (pair(&hosts), &hosts);
    let [[a, b], [c, d], [mut closing, mut closed]] = [(); 3].map(|()| web.connect(&db));

    // To a host that has seen nothing, with the news first.
    hosts.iter().for_each(|host| host.hear(&[(&db, third)]));
    second.release(&mut db);
    third.admit(&mut db);
    converse([&a, &b]);
    converse([&d, &c]);
    closed.shutdown(Shutdown::Write).unwrap();
    closing.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(closing.read(&mut [0]).unwrap(), 0);

    // To its peer's, and back to where it was long ago, with the news last.
    third.release(&mut db);
    first.admit(&mut db);
    converse([&a, &b]);
    first.run(first.network().change_neighbours(Vec::new(), vec![db.id.clone()])).unwrap();
    first.release(&mut db);
    let received = || sh(&first.network().fabric.namespace, RECEIVED);
    let before = received();
    (&a).write_all(b"into the gap").unwrap();
    until("it has come to the host", || received() != before);
    second.admit(&mut db);
    first.hear(&[(&db, second)]);
    expect(&b, b"into the gap");
    converse([&b, &a]);
    converse([&c, &d]);
    closing.write_all(b"last").unwrap();
    closed.read_exact(&mut [0; 4]).unwrap();
}

#[test]
fn a_sleeper_has_a_neighbours_keepalives_answered_and_is_woken_by_its_data() {
    let (hosts, _switch) = cluster::<2>();
    let ([web, db], host) = (pair(&hosts), &hosts[1]);
    let ([mut client, server], place) = (web.connect(&db), host.network().place(&db.id));
    let connection = Connection {
        local: server.local_addr().unwrap(),
        peer: server.peer_addr().unwrap(),
        is_open: true,
        is_accepted: true,
        has_unsent: false,
    };
    host.run(place.porter().divert()).unwrap();
    place.porter().stand_in(Some(&host.run(place.porter().sound(&[connection])).unwrap()));

    let segments = || sh(&web.stack, "awk '/^Tcp: [0-9]/ { print $11 }' /proc/net/snmp");
    let before = segments();
    sockopt::set_tcp_keepidle(&client, Duration::from_secs(1)).unwrap();
    sockopt::set_socket_keepalive(&client, true).unwrap();
    until("a keepalive is answered", || segments() != before);
    assert!(!place.porter().has_mail());

    client.write_all(b"wake up").unwrap();
    until("it has mail", || place.porter().has_mail());
    host.run(place.porter().step_aside()).unwrap();
    expect(&server, b"wake up");
}

#[test]
fn a_cube_leads_to_an_instance_on_another_host_which_sees_it_served() {
    let (hosts, _switch) = cluster::<2>();
    let ([web, db], [here, there]) = (pair(&hosts), &hosts);
    let cube = here.run(here.network().place_at("cube", member_address(9))).unwrap();
    let lead = |to| {
        let member = Some(Member { name: Some("api".into()), ..web.member.clone() });
        cube.want(0, Policy { member, forward: Some(Forward::To(to)), ..Policy::default() });
        here.run(cube.enforce()).unwrap();
    };
    cube.porter().stand_in(None);
    lead(Vec::new());
    let (listener, instance) = (db.listen(), there.network().place(&db.id));
    assert_eq!(instance.served_at(), None);
    let to = (member_address(9), listener.local_addr().unwrap().port()).into();
    let client = std::thread::scope(|scope| {
        let client = scope.spawn(|| web.dial(to).unwrap());
        until("the cube is wanted", || cube.porter().has_mail());
        lead(vec![db.address]);
        cube.porter().forward_mail();
        client.join().unwrap()
    });
    converse([&client, &listener.accept().unwrap().0]);
    assert!(instance.served_at().is_some());
}

#[test]
fn a_bad_address_or_neighbour_is_named_and_holds_up_no_other() {
    let ([mut host], _switch) = cluster();
    let network = host.network().clone();
    let place_at = |id, at| host.run(network.place_at(id, at)).map(drop);
    let words = |result: anyhow::Result<()>| format!("{:#}", result.unwrap_err());
    place_at("a", member_address(1)).unwrap();
    assert!(words(place_at("b", member_address(1))).contains("which a has here"));
    assert!(words(place_at("b", GATEWAY)).contains("is not in 10.186.0.0/15"));
    place_at("a", member_address(2)).unwrap();
    place_at("b", member_address(1)).unwrap();

    let good = Guest::new("db", &ProjectId::random(), 3).on(&host);
    let bad = Neighbour { id: "bad".into(), address: member_address(4), ..good.clone() };
    for (bad, why) in [
        (Neighbour { id: "../a".into(), ..bad.clone() }, "is not an id"),
        (Neighbour { host: (OUTSIDE, 1).into(), ..bad.clone() }, "needs port 4790"),
        (Neighbour { host: "[2001:db8::1]:4790".parse().unwrap(), ..bad }, "needs IPv4"),
    ] {
        assert!(words(host.run(network.set_neighbours(vec![bad, good.clone()]))).contains(why));
        assert_eq!(network.roll.lock().find(&good.member.project, "db"), Some(good.address));
    }

    let is_in_effect = || network.roll.lock().find(&good.member.project, "db").is_some();
    assert!(!MEMBERS.contains(&host.run(async { network.place(&good.id) }).addresses().ipv4));
    until("the place hides the neighbour", || !is_in_effect());
    host.run(network.release(&good.id)).unwrap();
    assert!(is_in_effect());

    drop(network);
    let is_free = |host: &Host, port| {
        host.machine.enter(|| std::net::UdpSocket::bind(("0.0.0.0", port))).is_ok()
    };
    host.start(Some(PORT + 1));
    until("the old port is free", || is_free(&host, PORT));
    assert!(!is_free(&host, PORT + 1));
    let _a_vmm_that_lingers = crate::namespace::Namespace::open(host.dir.path()).unwrap();
    host.close();
    until("the new port is free", || is_free(&host, PORT + 1));
}
