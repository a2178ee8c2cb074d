use std::io::{ErrorKind, Write};
use std::time::Duration;

use glac_protocol::network::GATEWAY;
use glac_types::ProjectId;

use super::neighbours::pair;
use super::rig::*;
use crate::passage;

fn is_open(host: &Host) -> bool {
    passage::is_open(&mut host.network().fabric.sets.lock()).unwrap()
}

#[test]
fn nothing_passes_once_a_grant_has_run_out_and_connections_carry_on_after_the_next() {
    let (mut hosts, switch) = cluster::<2>();
    let [web, db] = pair(&hosts);
    let [mut client, server] = web.connect(&db);
    hosts[0].grant(Duration::from_millis(50));
    until("it has closed", || !is_open(&hosts[0]));
    hosts[0].start(Some(PORT));

    let (host, fabric) = (&hosts[0], &hosts[0].network().fabric.namespace);
    // A table that sees packets before the fence does tells when they have all got there.
    let counter = "add table ip seen; add chain ip seen in { type filter hook prerouting priority \
        -600; }; add rule ip seen in udp length 12 counter";
    sh(fabric, &format!("nft '{counter}'"));
    let (own, gateway) = (web.socket(), udp(fabric, (GATEWAY, 0)));
    let (neighbour, outside) = (db.socket(), udp(&switch, (OUTSIDE, 0)));
    let ways = [(&own, &neighbour), (&neighbour, &own), (&own, &outside), (&own, &gateway)];
    ways.iter().for_each(|(from, to)| post(from, to, b"shut"));
    let refusal = gateway.send_to(b"shut", own.local_addr().unwrap()).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::PermissionDenied);
    client.write_all(b"held up").unwrap();
    until("all have come", || sh(fabric, "nft list table ip seen").contains("packets 4 "));

    host.grant(LONG);
    for (from, to) in ways {
        post(from, to, b"granted");
        assert_eq!(next(to), b"granted");
    }
    expect(&server, b"held up");
    converse([&client, &server]);
}

#[test]
fn what_was_held_for_a_sleeper_does_not_get_past_the_fence() {
    let ([host], _switch) = cluster();
    let mut guest = Guest::new("web", &ProjectId::random(), 1);
    let place = host.admit(&mut guest);
    let (own, gateway) = (guest.socket(), udp(&host.network().fabric.namespace, (GATEWAY, 0)));
    for (time, bytes) in [(Duration::ZERO, b"shut"), (LONG, b"open")] {
        host.run(place.porter().divert()).unwrap();
        post(&gateway, &own, bytes);
        until("it has mail", || place.porter().has_mail());
        host.grant(time);
        host.run(place.porter().step_aside()).unwrap();
        host.grant(LONG);
    }
    assert_eq!(next(&own), b"open");
}

#[test]
fn a_fabric_is_fenced_from_its_first_grant_or_from_when_it_has_an_overlay() {
    let ([mut host], _switch) = cluster();
    host.start(Some(PORT));
    assert!(is_open(&host));
    host.close();
    host.grant(LONG);
    host.start(Some(PORT));
    assert!(!is_open(&host));

    host.close();
    host.start(None);
    assert!(is_open(&host));
    // The kernel would take less than a tick to mean for ever.
    for time in [Duration::ZERO, Duration::from_millis(1)] {
        host.grant(LONG);
        assert!(is_open(&host));
        host.grant(time);
        assert!(!is_open(&host));
    }
}
