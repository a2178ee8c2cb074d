//! Which addresses are whose.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use glac_protocol::network::GATEWAY;
use glac_types::{EgressRule, Target};
use ipnet::{IpNet, Ipv4Net, Ipv6Net};

/// It begins with the gateway.
pub const GUESTS: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 184, 0, 0), 14);

/// The upper half of [`GUESTS`]. The control plane gives these to the members of projects' networks,
/// which keep them on whichever host they are. Each host gives out the lower half by itself.
pub const MEMBERS: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 186, 0, 0), 15);

/// No guest reaches these: this machine, link-local and multicast ranges, IPv4 addresses in IPv6
/// form, and the metadata services that clouds have outside the link-local range.
const NEVER: &str = "0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 224.0.0.0/3 100.100.100.200/32 \
    168.63.129.16/32 192.0.0.0/24 ::/8 2001::/32 2002::/16 fe80::/10 ff00::/8 fd00:ec2::/32 \
    fd20:ce::254/128";

/// Nor these, unless the operator opens them.
const PRIVATE: &str =
    "10.0.0.0/8 100.64.0.0/10 172.16.0.0/12 192.168.0.0/16 198.18.0.0/15 fc00::/7 fec0::/10";

/// Leaves 48 bits for the hash of an instance's id.
const LONGEST_PREFIX: u8 = 80;

pub fn never() -> impl Iterator<Item = IpNet> {
    list(NEVER)
}

pub fn private() -> impl Iterator<Item = IpNet> {
    list(PRIVATE)
}

fn list(text: &str) -> impl Iterator<Item = IpNet> {
    text.split_whitespace().map(|range| range.parse().expect("it is a constant"))
}

/// Whether it is the gateway's, or on a project's network.
pub fn is_inside(address: IpAddr) -> bool {
    IpNet::from(GUESTS).contains(&address)
}

/// Every address that a host gives out, beginning after `latest`.
pub fn guests_after(latest: Option<Ipv4Addr>) -> impl Iterator<Item = Ipv4Addr> {
    let (first, end) = (GATEWAY.to_bits() + 1, MEMBERS.network().to_bits());
    let next = latest.map_or(first, |latest| end.min(latest.to_bits() + 1));
    (next..end).chain(first..next).map(Ipv4Addr::from_bits)
}

/// It follows from the id, so no later instance gets the connections that were meant for this one.
pub fn ipv6_of(prefix: Ipv6Net, id: &str) -> Ipv6Addr {
    let mut hash = [0; 16];
    blake3::Hasher::new().update(id.as_bytes()).finalize_xof().fill(&mut hash);
    prefix.network() | (Ipv6Addr::from(hash) & prefix.hostmask())
}

/// Reads the operator's `--ipv6-prefix`.
pub fn parse_prefix(text: &str) -> Result<Ipv6Net, String> {
    let prefix: Ipv6Net = text.parse().map_err(|_| "is not a prefix such as 2001:db8:1::/64")?;
    if prefix.prefix_len() > LONGEST_PREFIX {
        return Err(format!("is too small; give a /{LONGEST_PREFIX} or a larger one"));
    }
    if never().any(|never| never.contains(&IpNet::V6(prefix))) {
        return Err("is reserved; give a global or a unique local prefix".into());
    }
    Ok(prefix.trunc())
}

/// A private range that the operator has opened. With a port, it opens that on the host too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Opening {
    pub(crate) range: IpNet,
    pub(crate) port: Option<u16>,
}

impl FromStr for Opening {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let EgressRule { target: Target::Range(range), port } = text.parse()? else {
            return Err(format!("{text:?} is a name; give an address or a CIDR range"));
        };
        if range.addr().is_loopback() {
            let remedy =
                "have the service listen on another of the host's addresses, and give that";
            return Err(format!("{text:?} is a guest's own loopback; {remedy}"));
        }
        match never().find(|never| never.contains(&range)) {
            Some(never) => Err(format!("{text:?} is in {never}, which is never opened to guests")),
            None => Ok(Self { range, port }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_given_in_turn_and_wrap_around_the_gateway() {
        let after = |latest: &str| guests_after(latest.parse().ok()).next().unwrap().to_string();
        assert_eq!(after("none"), "10.184.0.2");
        assert_eq!(after("10.184.0.255"), "10.184.1.0");
        assert_eq!(after("10.185.255.255"), "10.184.0.2");
        assert_eq!(after("10.187.0.9"), "10.184.0.2");
        assert!(!guests_after("10.187.0.9".parse().ok()).any(|it| MEMBERS.contains(&it)));
    }

    #[test]
    fn an_ipv6_address_is_in_the_prefix_and_follows_from_the_id() {
        let prefix = parse_prefix("2001:db8:0:1:2::/80").unwrap();
        assert!(prefix.contains(&ipv6_of(prefix, "a")));
        assert_eq!(ipv6_of(prefix, "a"), ipv6_of(prefix, "a"));
        assert_ne!(ipv6_of(prefix, "a"), ipv6_of(prefix, "b"));
        for bad in ["2001:db8::/96", "fe80::/64", "10.0.0.0/8", "2001:db8::"] {
            assert!(parse_prefix(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn the_operator_cannot_open_loopback_or_metadata_addresses() {
        assert!("192.168.1.5:11434".parse::<Opening>().is_ok());
        for (text, words) in [
            ("127.0.0.1:11434", "own loopback"),
            ("169.254.169.254", "never opened"),
            ("[fd00:ec2::254]:80", "never opened"),
            ("mirror.example", "is a name"),
        ] {
            assert!(text.parse::<Opening>().unwrap_err().contains(words), "{text}");
        }
    }
}
