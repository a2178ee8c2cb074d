//! The pair of devices between the fabric and the machine's own network.
//!
//! The outer one is `glacN`. Names are exclusive, so making it also claims the two link-local IPv4
//! addresses that go with N, and several servers can share a machine. In the IPv6 prefix, the
//! machine is `::1` and the fabric `::2`.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use glac_netlink::{Link, Netlink, Via};
use glac_protocol::network::{GATEWAY, GATEWAY_V6, MAC};
use glac_types::random_bytes;
use ipnet::Ipv6Net;
use serde::{Deserialize, Serialize};

use crate::forwarding::Forwarding;
use crate::namespace::Namespace;
use crate::record;

pub const INNER: &str = "uplink";
const OUTER: &str = "glac";

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(169, 254, 112, 0);
const MOST: u32 = 1024;

/// Its record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Uplink {
    /// Random, and for good.
    id: String,
    /// These two hold while the devices exist.
    number: u32,
    prefix: Ipv6Net,
}

impl Uplink {
    pub fn recorded(dir: &Path) -> anyhow::Result<Option<Self>> {
        record::read(&path(dir))
    }

    /// Makes whatever is missing of it.
    pub fn connect(
        dir: &Path,
        fabric: &Namespace,
        prefix: Option<Ipv6Net>,
    ) -> anyhow::Result<Self> {
        let (outer, inner) = (Netlink::open()?, fabric.enter(Netlink::open)?);
        let recorded = Self::recorded(dir)?;
        let id = recorded.as_ref().map(|it| it.id.clone());
        let id = id.unwrap_or_else(|| hex::encode(&random_bytes()[..5]));
        let prefix = prefix.map_or_else(|| unique_local_prefix(&id), Ok)?;

        let forwarding = Forwarding::lock()?;
        let uplink = match recorded.clone().zip(inner.link(INNER)?) {
            Some((uplink, _)) => {
                ensure!(
                    uplink.prefix == prefix,
                    "sandboxes have addresses in {}; run `glac host shutdown` before changing \
                     --ipv6-prefix",
                    uplink.prefix
                );
                uplink
            }
            None => {
                let is_free = |it: &Self| outer.link(&it.name()).is_ok_and(|link| link.is_none());
                let mut all = (0..MOST).map(|number| Self { id: id.clone(), number, prefix });
                let uplink = all.find(is_free).context("this machine has too many Glac servers")?;
                if recorded.as_ref() != Some(&uplink) {
                    record::write(&path(dir), &uplink)?;
                    fs_err::File::open(path(dir))?.sync_all()?;
                }
                forwarding.note()?;
                let made = outer.add_veth([&uplink.name(), INNER], MAC, fabric.as_fd());
                made.context("making a veth pair; the kernel needs the veth module")?;
                uplink
            }
        };
        forwarding.turn_on().context("turning on IP forwarding")?;
        fabric.enter(|| uplink.wire_inside(&inner)).context("setting up the guests' network")?;
        uplink.wire_outside(&outer).with_context(|| format!("setting up {}", uplink.name()))?;
        Ok(uplink)
    }

    pub fn disconnect(&self, fabric: Option<&Namespace>) -> anyhow::Result<()> {
        let forwarding = Forwarding::lock()?;
        // From the inside, since by now the outer name may be another server's.
        if let Some(inner) = fabric.map(|fabric| fabric.enter(Netlink::open)).transpose()?
            && let Some(link) = inner.link(INNER)?
        {
            inner.remove_link(link)?;
        }
        Ok(forwarding.restore()?)
    }

    /// Tells this server's rules from those of others.
    pub fn tag(&self) -> String {
        format!("glac-{}", self.id)
    }

    pub fn name(&self) -> String {
        format!("{OUTER}{}", self.number)
    }

    pub fn prefix(&self) -> Option<Ipv6Net> {
        Path::new("/proc/sys/net/ipv6").exists().then_some(self.prefix)
    }

    /// The machine's and the fabric's. Guests' IPv4 packets reach the machine from the second.
    pub fn ipv4(&self) -> [IpAddr; 2] {
        let first = FIRST_ADDRESS.to_bits() + 2 * self.number;
        [first, first + 1].map(|bits| Ipv4Addr::from_bits(bits).into())
    }

    fn ipv6(&self) -> [IpAddr; 2] {
        [1, 2].map(|bits| (self.prefix.network() | Ipv6Addr::from_bits(bits)).into())
    }

    fn wire_inside(&self, netlink: &Netlink) -> io::Result<()> {
        // A new namespace takes over the machine's settings for IPv4.
        for (setting, value) in [("forwarding", "1"), ("accept_source_route", "0")] {
            fs_err::write(format!("/proc/sys/net/ipv4/conf/all/{setting}"), value)?;
        }
        netlink.raise(Link::LOOPBACK)?;
        netlink.add_address(Link::LOOPBACK, GATEWAY.into())?;
        let ([machine, fabric], link) = (self.ipv4(), raise(netlink, INNER)?);
        netlink.add_address(link, fabric)?;
        netlink.set_route(Ipv4Addr::UNSPECIFIED.into(), 0, Via::Router(link, machine))?;

        if self.prefix().is_none() {
            return Ok(());
        }
        fs_err::write("/proc/sys/net/ipv6/conf/all/forwarding", "1")?;
        let [machine, fabric] = self.ipv6();
        netlink.add_address(link, fabric)?;
        netlink.route_to(machine, link)?;
        netlink.set_route(Ipv6Addr::UNSPECIFIED.into(), 0, Via::Router(link, GATEWAY_V6.into()))
    }

    fn wire_outside(&self, netlink: &Netlink) -> io::Result<()> {
        let ([machine, fabric], link) = (self.ipv4(), raise(netlink, &self.name())?);
        netlink.add_address(link, machine)?;
        netlink.route_to(fabric, link)?;

        let Some(prefix) = self.prefix() else { return Ok(()) };
        fs_err::write(format!("/proc/sys/net/ipv6/conf/{}/disable_ipv6", self.name()), "0")?;
        netlink.add_address(link, self.ipv6()[0])?;
        let via = Via::Router(link, GATEWAY_V6.into());
        netlink.set_route(prefix.addr().into(), prefix.prefix_len(), via)
    }
}

/// Whether a device of the machine's is some server's uplink.
pub fn is_uplink(name: &str) -> bool {
    name.strip_prefix(OUTER).is_some_and(|number| number.parse::<u32>().is_ok())
}

fn raise(netlink: &Netlink, name: &str) -> io::Result<Link> {
    let link = netlink.link(name)?.ok_or(io::ErrorKind::NotFound)?;
    netlink.hush(link, MAC)?;
    netlink.raise(link)?;
    Ok(link)
}

/// RFC 4193: `fd`, and 40 random bits.
fn unique_local_prefix(id: &str) -> anyhow::Result<Ipv6Net> {
    let bits = u128::from_str_radix(&format!("fd{id}"), 16)? << 80;
    Ok(Ipv6Net::new(Ipv6Addr::from_bits(bits), 64)?)
}

fn path(dir: &Path) -> PathBuf {
    dir.join("network.json")
}
