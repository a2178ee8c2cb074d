//! Sharing a machine with Docker, a firewall and other servers.

use std::net::TcpListener;

use glac_testkit::outside::MACHINE;
use glac_testkit::user::User;
use glac_testkit::{Namespace, Server, eventually, json};

use crate::support::{World, assert_reaches, fetch, greet_from, text};

/// What Docker does to a host: it drops forwarded packets, and publishes a port by translating it.
const DOCKER: &str = "for tables in iptables-nft ip6tables-nft; do
        $tables -P FORWARD DROP; $tables -N DOCKER-USER; $tables -A FORWARD -j DOCKER-USER
    done
    iptables-nft -t nat -A PREROUTING -m addrtype --dst-type LOCAL -p tcp --dport 8080 \
        -j DNAT --to-destination 192.168.7.2:80";

/// One that starts from nothing each time, and rejects what it does not know.
const FIREWALL: &str = "nft -f - <<END
flush ruleset
table inet filter {
    chain input {
        type filter hook input priority filter + 10
        iif lo accept; ct state established,related accept; meta l4proto icmpv6 accept; reject
    }
    chain forward { type filter hook forward priority filter + 10; reject; }
}
END";

const LOOK: &str = "ip -o link; ip -o address; ip route show table all; ip -6 rule; nft -s list ruleset
    cd /proc/sys/net; grep -r . ipv4/ip_forward ipv4/conf; grep . ipv6/conf/*/forwarding ipv6/conf/*/accept_ra";

#[test]
fn guests_get_out_past_docker_and_a_firewall_and_shutdown_leaves_the_network_as_it_was() {
    let world = World::unstarted();
    let rules = || world.machine.sh(&format!("{FIREWALL}\n{DOCKER}"));
    rules();
    let before = world.machine.sh(LOOK);
    world.serve(&["--allow-private", &format!("{MACHINE}:81")]);
    let sandbox = world.small(json!({"public_ports": [80]}));
    greet_from(&sandbox);
    let assert_works = || {
        let open = format!("one.test:80 203.0.113.1:80 [2001:db8::1]:80 {MACHINE}:81");
        assert_reaches(&sandbox, &open, &format!("{MACHINE}:80 {MACHINE}:8080"));
    };
    assert_works();
    let with_passes = world.machine.sh("nft list ruleset").matches("glac").count();
    // Docker must still be able to read its own tables.
    assert!(world.machine.sh("iptables-nft -S FORWARD").contains("-A FORWARD -i glac0"));

    rules();
    eventually("the rules are put back", || {
        world.machine.sh("nft list ruleset").matches("glac").count() == with_passes
    });
    assert_works();

    User::of(&world.server).ok("glac host shutdown");
    assert_eq!(world.machine.sh(LOOK), before);
}

#[test]
fn servers_side_by_side_keep_their_guests_apart_and_the_last_one_tidies_up() {
    let world = World::unstarted();
    let before = world.machine.sh(LOOK);
    let first = Server::unstarted("data");
    first.start(&["--pool-size", "0"]);
    world.serve(&[]);
    let sandbox = world.small(json!({}));
    assert_reaches(&sandbox, "one.test:80", "169.254.112.0:80 169.254.112.1:53");

    User::of(&first).ok("glac host shutdown");
    assert_eq!(sandbox.sh(&fetch("203.0.113.1:80")), MACHINE);
    // With no server to ask, too.
    world.server.end_with(libc::SIGKILL);
    User::of(&world.server).ok("glac host shutdown");
    assert_eq!(world.machine.sh(LOOK), before);
}

#[test]
fn the_older_iptables_is_passed_too_and_a_narrow_link_is_allowed_for() {
    let world = World::unstarted();
    world.machine.sh("iptables-legacy -P FORWARD DROP; ip link set wan mtu 1400");
    let before = world.machine.sh("iptables-legacy -S");
    world.serve(&[]);
    let sandbox = world.small(json!({}));
    let listener = world.outside.namespace.run(|| TcpListener::bind("203.0.113.1:82").unwrap());
    sandbox.exec(json!({"command": "nc 203.0.113.1 82", "open_stdin": true}));
    let _connection = listener.accept().unwrap();
    // That is 1,400 less the headers of IP and TCP, and timestamps.
    let shown = world.outside.namespace.sh("ss -Hti sport = :82");
    assert!(shown.contains(" mss:1348 "), "{shown}");

    User::of(&world.server).ok("glac host shutdown");
    assert_eq!(world.machine.sh("iptables-legacy -S"), before);
}

#[test]
fn the_machine_is_no_router_for_others_and_stays_closed_when_its_rules_are_gone() {
    let (world, office) = (World::unstarted(), Namespace::empty());
    world.machine.sh(&format!(
        "ip link add office type veth peer name lan netns {}
        ip address add 172.20.0.1/24 dev office; ip link set office up",
        office.path()
    ));
    office.sh("ip address add 172.20.0.2/24 dev lan; ip link set lan up
        ip route add default via 172.20.0.1");
    world.outside.namespace.sh(&format!("ip route add 172.20.0.0/24 via {MACHINE}"));
    let ping = "busybox ping -c 1 -W 2 203.0.113.1";
    world.serve(&["--allow-private", "10.0.0.0/8,172.20.0.0/24"]);
    let (sandbox, other) = (world.small(json!({})), world.small(json!({"project_network": true})));
    greet_from(&other);
    office.sh(&format!("! {ping}"));

    let closed = format!("{MACHINE}:80 172.20.0.1:80 {}:80", text(&other, "project_address"));
    assert_reaches(&sandbox, "10.9.9.9:80", &closed);

    // Its table is there, so the server leaves it as it is.
    world.machine.sh("table=$(nft list tables | grep -o 'glac-.*')
        nft flush chain inet $table guard; nft flush chain inet $table forward");
    eventually("it would be a router", || office.sh(&format!("{ping} || true")).contains(" 0%"));
    assert_reaches(&sandbox, "10.9.9.9:80", &closed);
}
