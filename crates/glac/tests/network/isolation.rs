//! What no rule of a sandbox's can open, and who can reach it.

use std::io::read_to_string;
use std::net::{Ipv6Addr, TcpStream, UdpSocket};

use glac_testkit::outside::{MACHINE, MACHINE_V6};
use glac_testkit::{json, patience};

use crate::support::{World, assert_reaches, fetch, greet_from, sandbox, text};

#[test]
fn the_host_and_private_and_link_local_ranges_are_closed_whatever_the_rules_say() {
    let private = "10.9.9.9:80 192.168.7.2:80 192.168.8.1:80 169.254.7.7:80 [fd77::1]:80";
    let allow = ["0.0.0.0/0", "::/0", "10.9.9.9", "169.254.7.7", MACHINE];
    for egress in [json!({}), json!({"default": "deny", "allow": allow})] {
        let sandbox = sandbox(json!({"egress": egress}));
        let prefix = text(&sandbox, "ipv6_address").parse::<Ipv6Addr>().unwrap().to_bits() >> 64;
        let uplink = Ipv6Addr::from_bits(prefix << 64 | 1);
        let host = format!("{MACHINE}:80 [{MACHINE_V6}]:80 169.254.112.0:80 [{uplink}]:80");
        for target in private.split(' ').chain(host.split(' ')) {
            TcpStream::connect(target).expect("the machine itself reaches it");
        }
        assert_reaches(&sandbox, "", &format!("{private} {host} 10.184.0.1:80 private.test:80"));
    }
}

#[test]
fn the_operator_opens_a_range_a_port_or_one_service_on_the_host() {
    let sandbox = sandbox(json!({}));
    let opened = format!("192.168.7.1:80 192.168.7.1:81 192.168.8.1:81 {MACHINE}:81");
    assert_reaches(&sandbox, &opened, &format!("[{MACHINE_V6}]:81 192.168.7.2:81"));
    sandbox.patch(json!({"egress": {"default": "deny"}})).expect(200);
    assert_reaches(&sandbox, "", &opened);
}

#[test]
fn a_guest_cannot_send_from_an_address_that_is_not_its_own() {
    let listener = World::shared().outside.namespace.run(|| UdpSocket::bind(":::9").unwrap());
    listener.set_read_timeout(Some(patience())).unwrap();
    let free = sandbox(json!({"project_network": true}));
    let bound = sandbox(json!({"egress": {"default": "deny", "allow": ["0.0.0.0/0:10"]}}));
    let (ipv4, ipv6) = (text(&free, "project_address"), text(&free, "ipv6_address"));
    let send = |addresses: &str, word: &str| {
        format!(
            r#"python3 -S -c 'import _socket as s, sys
for source in sys.argv[1:]:
    six = ":" in source
    out = s.socket(s.AF_INET6 if six else s.AF_INET, s.SOCK_DGRAM)
    out.setsockopt(s.SOL_IP, s.IP_TRANSPARENT, 1)
    out.bind((source, 0))
    out.sendto(b"{word}", ("2001:db8::1" if six else "203.0.113.1", 9))' {addresses}"#
        )
    };
    let forged = format!("{ipv4} {ipv6} 10.187.9.9 10.184.0.1 198.51.100.77 2001:db8:9::9");
    bound.sh(&send(&forged, "forged"));
    free.sh(&send(&format!("{ipv4} {ipv6}"), "honest"));
    for _ in 0..2 {
        let mut word = [0; 6];
        listener.recv(&mut word).unwrap();
        assert_eq!(&word, b"honest");
    }
}

#[test]
fn a_public_port_takes_tcp_at_the_sandboxs_own_ipv6_address() {
    let sandbox = sandbox(json!({}));
    greet_from(&sandbox);
    let address = text(&sandbox, "ipv6_address");
    assert!(sandbox.sh("busybox ip address show eth0").contains(&format!("{address}/128")));
    let call = || TcpStream::connect((address.as_str(), 80)).and_then(read_to_string).ok();
    assert_eq!(call(), None);
    sandbox.patch(json!({"public_ports": [80]})).expect(200);
    assert_eq!(call(), Some(format!("{}\n", sandbox.id)));
    sandbox.patch(json!({"public_ports": [81]})).expect(200);
    assert_eq!(call(), None);
}

#[test]
fn with_a_global_prefix_the_outside_and_a_guest_see_each_others_own_addresses() {
    let world = World::unstarted();
    world.outside.namespace.sh(&format!("ip route add 2001:db8:5::/64 via {MACHINE_V6}"));
    world.serve(&["--ipv6-prefix", "2001:db8:5::/64"]);
    let sandbox = world.small(json!({"public_ports": [80]}));
    greet_from(&sandbox);
    let address = text(&sandbox, "ipv6_address");
    assert!(address.starts_with("2001:db8:5:"), "{address}");
    assert_eq!(sandbox.sh(&fetch("[2001:db8::1]:80")), address);
    let call = |port| TcpStream::connect((address.as_str(), port)).and_then(read_to_string).ok();
    let answers = world.outside.namespace.run(|| [80, 81].map(call));
    assert_eq!(answers, [Some(format!("{}\n", sandbox.id)), None]);
    assert_reaches(&world.small(json!({})), "", &format!("[{address}]:80"));
}

#[test]
fn a_copy_has_addresses_of_its_own_that_work_at_once_and_its_originals_rules() {
    let original = sandbox(json!({"egress": {"deny": ["203.0.113.2"]}}));
    let open = original.exec(json!({"command": "busybox nc 203.0.113.1 7", "open_stdin": true}));
    open.feed("1\n", false).expect(200);
    open.lines(0, true).next();

    let id = original.post("/fork", json!({})).expect(201)["sandboxes"][0]["id"].take();
    let copy = glac_testkit::Sandbox { server: original.server, id: id.as_str().unwrap().into() };
    // One ping of each family, which is not sent again if it is lost.
    copy.sh("busybox ping -c 1 -W 60 203.0.113.1 && busybox ping -c 1 -W 60 2001:db8::1");
    assert_reaches(&copy, "203.0.113.1:80", "203.0.113.2:80");
    let addresses = copy.sh("busybox ip address show eth0");
    assert!(addresses.contains(&text(&copy, "ipv6_address")), "{addresses}");
    assert_eq!(addresses.matches("inet").count(), 2, "{addresses}");

    copy.until("! pgrep -f '[b]usybox nc'");
    open.feed("2\n", true).expect(200);
    assert_eq!(open.output(), b"1\n2\n");
}
