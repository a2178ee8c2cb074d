//! A VXLAN device that has no peers of its own: each route to it says where its packets go.
//!
//! It speaks the Generic Protocol Extension, which carries IP packets with no Ethernet header. So
//! there is no address to resolve, and none to learn.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, BorrowedFd};

use libc::{NLM_F_CREATE, NLM_F_EXCL, NLM_F_REPLACE};

use crate::message::Message;
use crate::{Link, Netlink, about_route, link_header};

const IFLA_VXLAN_LEARNING: u16 = 7;
const IFLA_VXLAN_PORT: u16 = 15;
const IFLA_VXLAN_COLLECT_METADATA: u16 = 25;
const IFLA_VXLAN_GPE: u16 = 27;

const RTA_ENCAP_TYPE: u16 = 21;
const RTA_ENCAP: u16 = 22;
const LWTUNNEL_ENCAP_IP: u16 = 2;
const LWTUNNEL_IP_DST: u16 = 2;
const LWTUNNEL_IP_FLAGS: u16 = 6;
const TUNNEL_CSUM: u16 = 1;

/// Not that of routes to a link, so that removing one kind never removes the other.
const SCOPE: u8 = libc::RT_SCOPE_UNIVERSE;

impl Netlink {
    /// Makes one in `namespace`, whose UDP socket is here. It sends to the port that it listens on.
    pub fn add_tunnel(&self, name: &str, port: u16, namespace: BorrowedFd<'_>) -> io::Result<()> {
        let settings = |it: Message| {
            it.attribute(IFLA_VXLAN_PORT, &port.to_be_bytes())
                .attribute(IFLA_VXLAN_LEARNING, &[0])
                .attribute(IFLA_VXLAN_COLLECT_METADATA, &[1])
                .attribute(IFLA_VXLAN_GPE, &[])
        };
        let kind = |it: Message| {
            it.attribute(libc::IFLA_INFO_KIND, b"vxlan").nested(libc::IFLA_INFO_DATA, settings)
        };
        let message = Message::new(libc::RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL)
            .bytes(&link_header(Link(0), 0))
            .attribute(libc::IFLA_IFNAME, name.as_bytes())
            .attribute(libc::IFLA_NET_NS_FD, &namespace.as_raw_fd().to_ne_bytes());
        self.0.request(message.nested(libc::IFLA_LINKINFO, kind))
    }

    /// Routes one address through a tunnel to `peer`, in place of any route that it has.
    pub fn tunnel_to(&self, address: Ipv4Addr, tunnel: Link, peer: Ipv4Addr) -> io::Result<()> {
        let outer = |it: Message| {
            it.attribute(LWTUNNEL_IP_DST, &peer.octets())
                .attribute(LWTUNNEL_IP_FLAGS, &TUNNEL_CSUM.to_be_bytes())
        };
        let message = Message::new(libc::RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE);
        let message = about_route(message, address.into(), 32, SCOPE, 0)
            .attribute(libc::RTA_OIF, &tunnel.0.to_ne_bytes())
            .attribute(RTA_ENCAP_TYPE, &LWTUNNEL_ENCAP_IP.to_ne_bytes());
        self.0.request(message.nested(RTA_ENCAP, outer))
    }

    /// Undoes [`Self::tunnel_to`], if there is such a route.
    pub fn remove_tunnel_route(&self, address: Ipv4Addr) -> io::Result<()> {
        self.remove_route_of(SCOPE, address.into())
    }
}
