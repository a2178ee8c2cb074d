//! The guest's one link to its host.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use glac_netlink::{Link, Netlink, Via, reset_connection};
use glac_protocol::message::Fault;
use glac_protocol::network::{Addresses, GATEWAY, GATEWAY_V6, MAC};
use parking_lot::Mutex;

use super::sockets::{self, Socket, State};
use crate::fault::Context;

pub const DEVICE: &str = "eth0";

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
            added.chain(removed).fold(Ok(()), Result::and)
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
    for Socket { local, peer, state, .. } in sockets::all() {
        if state != State::Listening && addresses.contains(&local.ip()) {
            let _ = reset_connection(local, peer);
        }
    }
}
