//! The fabric's nftables rules, as text. Only numbers, addresses and ids go into it.
//!
//! The first rule drops what comes from an address that is not routed to its sender. After that a
//! packet's source says whose it is, so no rule names a TAP, and a place with the default policy
//! needs no rule at all. Any other has [some of its own](place).

mod place;

use std::net::IpAddr;

use glac_protocol::network::{Addresses, GATEWAY};
use ipnet::IpNet;

pub use self::place::change;
use crate::cubes::{ROUTER_PORT, SERVED_FOR};
use crate::ranges::{self, GUESTS, Opening};
use crate::sleep::DEVICE;
use crate::uplink::INNER;

/// At once, so that a program does not wait for a timeout.
pub const REFUSE: &str =
    "meta l4proto tcp reject with tcp reset\nreject with icmpx type admin-prohibited";

const DNS: &str = "meta l4proto { tcp, udp } th dport 53";

/// Replaces the table with one that has no places.
///
/// `output` drops the multicast with which the kernel announces itself as a router on each new TAP.
/// A guest that has woken for a timer would take that for traffic, and stay awake.
///
/// `across` is for the [overlay](crate::overlay::rules), and so is `members`: the guests here that
/// other hosts may know of.
pub fn table(openings: &[Opening]) -> String {
    let never = each(ranges::never(), None, "goto refuse");
    let [services, opened] = [true, false].map(|has_port| {
        let openings = openings.iter().filter(|it| it.port.is_some() == has_port);
        String::from_iter(openings.map(|it| to(it.range, it.port) + " return\n"))
    });
    let private = each(ranges::private(), None, "goto refuse");
    let served_seconds = SERVED_FOR.as_secs();
    format!(
        r#"table inet glac
        delete table inet glac
        table inet glac {{
            map guarded_ip {{ type ipv4_addr : verdict; }}
            map guarded_ip6 {{ type ipv6_addr : verdict; }}
            set public {{ type ipv6_addr . inet_service; }}
            set machine_ip {{ type ipv4_addr; }}
            set machine_ip6 {{ type ipv6_addr; }}
            set starting_ip {{ type ipv4_addr; }}
            set starting_ip6 {{ type ipv6_addr; }}
            set members {{ type ipv4_addr; }}
            set named {{ type ipv4_addr; }}
            map forwarded {{ type ipv4_addr : verdict; }}
            set vacant {{ type ipv4_addr; }}
            set served {{ type ipv4_addr; flags dynamic, timeout; timeout {served_seconds}s; size 262144; }}

            chain refuse {{
                {REFUSE}
            }}
            chain fence {{
                oifname != "{INNER}" goto refuse
                {never}{services}
                ip daddr @machine_ip goto refuse
                ip6 daddr @machine_ip6 goto refuse
                {opened}{private}
            }}
            chain spoofing {{
                type filter hook prerouting priority raw
                iif != lo iifname != "{DEVICE}" fib saddr . iif oif missing drop
                ip daddr @vacant tcp flags & (syn | ack) == syn notrack
            }}
            chain steer {{
                type nat hook prerouting priority dstnat
                ip saddr @named ip daddr != {GUESTS} {DNS} dnat ip to {GATEWAY}
                ip daddr vmap @forwarded
            }}
            chain input {{
                type filter hook input priority filter
                tcp dport {ROUTER_PORT} ct status & dnat == 0 goto refuse
                iifname != "{INNER}" ip daddr {GATEWAY} accept
                ct state related accept
                goto refuse
            }}
            chain output {{
                type filter hook output priority filter
                ip6 daddr ff00::/8 oifname != "{INNER}" drop
            }}
            chain inbound {{
                ip6 daddr . tcp dport @public accept
                ct state related accept
                goto refuse
            }}
            chain across {{
            }}
            chain forward {{
                type filter hook forward priority filter
                ct state established tcp flags & (syn | psh) != 0 ct reply ip saddr {GUESTS} update @served {{ ct reply ip saddr }}
                ct direction reply accept
                ip daddr @starting_ip drop
                ip6 daddr @starting_ip6 drop
                iifname "{INNER}" goto inbound
                jump across
                ct state invalid drop
                ip saddr vmap @guarded_ip
                ip6 saddr vmap @guarded_ip6
                jump fence
            }}
            chain translate {{
                type nat hook postrouting priority srcnat
                oifname "{INNER}" meta nfproto ipv4 masquerade
            }}
        }}
        "#
    )
}

/// Sets the machine's own addresses. Its table closes them too, but a firewall may take that away
/// while no server is there to put it back.
pub fn machine(addresses: &[IpAddr]) -> String {
    let add = |it: &IpAddr| format!("add element inet glac machine_{} {{ {it} }}\n", family(*it));
    let flush = "flush set inet glac machine_ip\nflush set inet glac machine_ip6\n";
    flush.to_owned() + &String::from_iter(addresses.iter().map(add))
}

/// Begins or ends dropping all that is sent to these addresses, other than answers.
pub fn starting(addresses: Addresses, is_starting: bool) -> String {
    let verb = if is_starting { "add" } else { "delete" };
    let line = |it| format!("{verb} element inet glac starting_{} {{ {it} }}\n", family(it));
    addresses.iter().map(line).collect()
}

/// Matches what is sent to a range.
pub fn to(range: IpNet, port: Option<u16>) -> String {
    format!("{} daddr {range}{}", family(range.addr()), on(port))
}

/// A rule for each family that `ranges` has.
fn each(ranges: impl IntoIterator<Item = IpNet>, port: Option<u16>, verdict: &str) -> String {
    let (ipv4, ipv6): (Vec<_>, Vec<_>) = ranges.into_iter().partition(|it| it.addr().is_ipv4());
    let rule = |ranges: Vec<IpNet>| {
        let family = family(ranges.first()?.addr());
        let list = Vec::from_iter(ranges.iter().map(ToString::to_string)).join(", ");
        Some(format!("{family} daddr {{ {list} }}{} {verdict}\n", on(port)))
    };
    [ipv4, ipv6].into_iter().filter_map(rule).collect()
}

fn on(port: Option<u16>) -> String {
    port.map(|port| format!(" meta l4proto {{ tcp, udp }} th dport {port}")).unwrap_or_default()
}

fn family(address: IpAddr) -> &'static str {
    if address.is_ipv4() { "ip" } else { "ip6" }
}
