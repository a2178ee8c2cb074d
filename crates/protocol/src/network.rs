//! What a guest and its host both know of the link between them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};

/// Both ends of every link have this address, so a copy has no neighbour to forget.
pub const MAC: [u8; 6] = *b"\x02glac0";

/// A guest's router and resolver, and where port links come from.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 184, 0, 1);

pub const GATEWAY_V6: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1);

/// A guest's own addresses. As a request, it gives up any that it had for these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addresses {
    pub ipv4: Ipv4Addr,
    /// Absent on a host whose kernel has no IPv6.
    pub ipv6: Option<Ipv6Addr>,
}

impl Addresses {
    pub fn iter(self) -> impl Iterator<Item = IpAddr> {
        [self.ipv4.into()].into_iter().chain(self.ipv6.map(Into::into))
    }
}
