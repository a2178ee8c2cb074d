//! The guest's one link to its host.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use glac_netlink::{Link, Netlink, Via, reset_connection};
use glac_protocol::message::Fault;
use glac_protocol::network::{Addresses, GATEWAY, GATEWAY_V6, MAC};
use parking_lot::Mutex;

use crate::fault::Context;

const DEVICE: &str = "eth0";

/// Brings it up with its routes, which need no address and so serve every copy as they are.
pub fn raise() -> Result<(), Fault> {
    let steps = || {
        let netlink = Netlink::open()?;
        let link = find(&netlink)?;
        netlink.hush(link, MAC)?;
        netlink.raise(link)?;
        netlink.set_route(Ipv4Addr::UNSPECIFIED.into(), 0, Via::Router(link, GATEWAY.into()))?;
        netlink.set_route(Ipv6Addr::UNSPECIFIED.into(), 0, Via::Router(link, GATEWAY_V6.into()))
    };
    steps().context(format_args!("cannot bring up {DEVICE}"))
}

/// The addresses that it has been given.
#[derive(Default)]
pub struct Addressing(Mutex<Option<Addresses>>);

impl Addressing {
    /// The link is its user's to break, and a copy must start all the same. So this only complains.
    pub fn set(&self, new: Addresses) {
        let old = self.0.lock().replace(new);
        let had: Vec<IpAddr> = old.into_iter().flat_map(Addresses::iter).collect();
        let stale =
            Vec::from_iter(had.iter().copied().filter(|it| new.iter().all(|new| new != *it)));
        let steps = || {
            let netlink = Netlink::open()?;
            let link = find(&netlink)?;
            // The new come first, since a link's routes go with its last address.
            let added =
                new.iter().filter(|it| !had.contains(it)).map(|it| netlink.add_address(link, it));
            let removed = stale.iter().map(|it| netlink.remove_address(link, *it));
            added.chain(removed).collect::<Vec<_>>().into_iter().collect::<io::Result<()>>()
        };
        if old != Some(new)
            && let Err(fault) =
                steps().context(format_args!("cannot set the addresses of {DEVICE}"))
        {
            crate::log(&fault);
        }
        if !stale.is_empty() {
            end_connections_from(&stale);
        }
    }
}

fn find(netlink: &Netlink) -> io::Result<Link> {
    netlink.link(DEVICE)?.ok_or_else(|| io::Error::from_raw_os_error(libc::ENODEV))
}

/// They are the original's. In a copy they could only hang, for a quarter of an hour or for ever.
fn end_connections_from(addresses: &[IpAddr]) {
    for table in ["/proc/net/tcp", "/proc/net/tcp6"] {
        let text = std::fs::read_to_string(table).unwrap_or_default();
        for (local, peer) in text.lines().filter_map(ends) {
            if peer.port() != 0 && addresses.contains(&local.ip().to_canonical()) {
                let _ = reset_connection(local, peer);
            }
        }
    }
}

/// Reads `NUMBER: ADDRESS:PORT ADDRESS:PORT …`, in hexadecimal. An address is one or four words in
/// the machine's byte order.
fn ends(line: &str) -> Option<(SocketAddr, SocketAddr)> {
    let end = |field: &str| {
        let (digits, port) = field.split_once(':')?;
        let word =
            |at: usize| Some(u32::from_str_radix(digits.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
        let address: IpAddr = match digits.len() {
            8 => word(0)?.into(),
            _ => <[u8; 16]>::try_from([word(0)?, word(8)?, word(16)?, word(24)?].concat())
                .ok()?
                .into(),
        };
        Some(SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?))
    };
    let mut fields = line.split_whitespace().skip(1);
    end(fields.next()?).zip(end(fields.next()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_lists_of_sockets_are_read_in_both_families() {
        let read = |line| ends(line).map(|(local, peer)| format!("{local} {peer}"));
        assert_eq!(read("  sl  local_address rem_address   st"), None);
        assert_eq!(
            read(" 0: 0200B80A:1F90 0100B80A:C350 01").unwrap(),
            "10.184.0.2:8080 10.184.0.1:50000"
        );
        let line =
            "1: 0000000000000000FFFF00000200B80A:0016 B80D0120000000000000000001000000:0001 01";
        assert_eq!(read(line).unwrap(), "[::ffff:10.184.0.2]:22 [2001:db8::1]:1");
    }
}
