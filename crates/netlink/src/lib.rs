//! The few netlink requests that Glac makes: for links, addresses and routes ([`Netlink`]), the
//! elements of nftables sets ([`Sets`]), new processes ([`Processes`]) and [`reset_connection`].
//!
//! The agent uses them too, so this has no runtime and next to no dependencies. Each call blocks
//! until the kernel has done the work.

mod message;
mod processes;
mod sets;
mod sockets;
mod tunnel;

use std::io;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, BorrowedFd};

use libc::{NLM_F_CREATE, NLM_F_EXCL, NLM_F_REPLACE};
use rustix::io::Errno;

use self::message::{Message, Socket, family, octets};
pub use self::processes::Processes;
pub use self::sets::Sets;
pub use self::sockets::reset_connection;

const VETH_INFO_PEER: u16 = 1;
const IFLA_INET6_ADDR_GEN_MODE: u16 = 8;
const IN6_ADDR_GEN_MODE_NONE: u8 = 1;
const RTNH_F_ONLINK: u32 = 4;

pub type Mac = [u8; 6];

/// A network device, by its index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Link(pub u32);

impl Link {
    pub const LOOPBACK: Self = Self(1);
}

/// Where a route leads.
#[derive(Debug, Clone, Copy)]
pub enum Via {
    Link(Link),
    /// To a router on that link, whatever addresses the link has.
    Router(Link, IpAddr),
}

/// It acts on the network namespace that it was opened in.
#[derive(Debug)]
pub struct Netlink(Socket);

impl Netlink {
    pub fn open() -> io::Result<Self> {
        Socket::open(None).map(Self)
    }

    pub fn link(&self, name: &str) -> io::Result<Option<Link>> {
        match rustix::net::netdevice::name_to_index(&self.0, name) {
            Err(Errno::NODEV) => Ok(None),
            index => Ok(Some(Link(index?))),
        }
    }

    /// Makes a pair of devices, one here and its peer in `namespace`. It fails if a name is taken.
    pub fn add_veth(
        &self,
        [name, peer]: [&str; 2],
        mac: Mac,
        namespace: BorrowedFd<'_>,
    ) -> io::Result<()> {
        let end = |message: Message, name: &str| {
            let message = message.bytes(&link_header(Link(0), 0));
            message
                .attribute(libc::IFLA_IFNAME, name.as_bytes())
                .attribute(libc::IFLA_ADDRESS, &mac)
        };
        let namespace = namespace.as_raw_fd().to_ne_bytes();
        let peer = |it| end(it, peer).attribute(libc::IFLA_NET_NS_FD, &namespace);
        let kind = |it: Message| {
            let it = it.attribute(libc::IFLA_INFO_KIND, b"veth");
            it.nested(libc::IFLA_INFO_DATA, |it| it.nested(VETH_INFO_PEER, peer))
        };
        let message = Message::new(libc::RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL);
        self.0.request(end(message, name).nested(libc::IFLA_LINKINFO, kind))
    }

    pub fn remove_link(&self, link: Link) -> io::Result<()> {
        self.0.request(Message::new(libc::RTM_DELLINK, 0).bytes(&link_header(link, 0)))
    }

    pub fn raise(&self, link: Link) -> io::Result<()> {
        self.0.request(set_link(link, libc::IFF_UP))
    }

    /// Readies a link, which is not up yet, whose two ends both have the address `mac`. It never
    /// asks for a neighbour or a router, and so sends nothing of its own accord.
    pub fn hush(&self, link: Link, mac: Mac) -> io::Result<()> {
        self.0.request(set_link(link, libc::IFF_NOARP).attribute(libc::IFLA_ADDRESS, &mac))?;
        let mode = |it: Message| it.attribute(IFLA_INET6_ADDR_GEN_MODE, &[IN6_ADDR_GEN_MODE_NONE]);
        let ipv6 = |it: Message| it.nested(libc::AF_INET6 as u16, mode);
        match self.0.request(set_link(link, 0).nested(libc::IFLA_AF_SPEC, ipv6)) {
            Err(error) if error.raw_os_error() == Some(libc::EAFNOSUPPORT) => Ok(()),
            done => done,
        }
    }

    /// Adds one address, with no subnet around it.
    pub fn add_address(&self, link: Link, address: IpAddr) -> io::Result<()> {
        let message = Message::new(libc::RTM_NEWADDR, NLM_F_CREATE | NLM_F_REPLACE);
        self.0.request(about_address(message, link, address))
    }

    pub fn remove_address(&self, link: Link, address: IpAddr) -> io::Result<()> {
        self.0.request(about_address(Message::new(libc::RTM_DELADDR, 0), link, address))
    }

    /// Adds an entry that never expires, and does not count against the kernel's limit on them.
    pub fn add_neighbour(&self, Link(index): Link, address: IpAddr, mac: Mac) -> io::Result<()> {
        let message = Message::new(libc::RTM_NEWNEIGH, NLM_F_CREATE | NLM_F_REPLACE)
            .bytes(&[family(address), 0, 0, 0])
            .bytes(&index.to_ne_bytes())
            .bytes(&libc::NUD_PERMANENT.to_ne_bytes())
            .bytes(&[0, 0])
            .attribute(libc::NDA_DST, &octets(address))
            .attribute(libc::NDA_LLADDR, &mac);
        self.0.request(message)
    }

    /// Routes the addresses whose first `bits` are those of `to`, in place of any such route.
    pub fn set_route(&self, to: IpAddr, bits: u8, via: Via) -> io::Result<()> {
        let (scope, flags, Link(index)) = match via {
            Via::Link(link) => (libc::RT_SCOPE_LINK, 0, link),
            Via::Router(link, _) => (libc::RT_SCOPE_UNIVERSE, RTNH_F_ONLINK, link),
        };
        let message = Message::new(libc::RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE);
        let mut message = about_route(message, to, bits, scope, flags)
            .attribute(libc::RTA_OIF, &index.to_ne_bytes());
        if let Via::Router(_, router) = via {
            message = message.attribute(libc::RTA_GATEWAY, &octets(router));
        }
        self.0.request(message)
    }

    /// Undoes [`Self::route_to`], if there is such a route.
    pub fn remove_route(&self, address: IpAddr) -> io::Result<()> {
        self.remove_route_of(libc::RT_SCOPE_LINK, address)
    }

    fn remove_route_of(&self, scope: u8, address: IpAddr) -> io::Result<()> {
        let (message, bits) = (Message::new(libc::RTM_DELROUTE, 0), all_bits(address));
        match self.0.request(about_route(message, address, bits, scope, 0)) {
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(()),
            done => done,
        }
    }

    /// Routes one address to a link.
    pub fn route_to(&self, address: IpAddr, link: Link) -> io::Result<()> {
        self.set_route(address, all_bits(address), Via::Link(link))
    }
}

fn all_bits(address: IpAddr) -> u8 {
    if address.is_ipv4() { 32 } else { 128 }
}

/// `struct ifinfomsg`, which sets `flags` and leaves the others.
fn link_header(Link(index): Link, flags: i32) -> Vec<u8> {
    [0, index, flags as u32, flags as u32].map(u32::to_ne_bytes).concat()
}

fn set_link(link: Link, flags: i32) -> Message {
    Message::new(libc::RTM_SETLINK, 0).bytes(&link_header(link, flags))
}

fn about_route(message: Message, to: IpAddr, bits: u8, scope: u8, flags: u32) -> Message {
    let (table, origin, kind) = (libc::RT_TABLE_MAIN, libc::RTPROT_STATIC, libc::RTN_UNICAST);
    message
        .bytes(&[family(to), bits, 0, 0, table, origin, scope, kind])
        .bytes(&flags.to_ne_bytes())
        .attribute(libc::RTA_DST, &octets(to))
}

fn about_address(message: Message, Link(index): Link, address: IpAddr) -> Message {
    let flags = libc::IFA_F_NODAD | libc::IFA_F_NOPREFIXROUTE;
    message
        .bytes(&[family(address), all_bits(address), 0, libc::RT_SCOPE_UNIVERSE])
        .bytes(&index.to_ne_bytes())
        .attribute(libc::IFA_LOCAL, &octets(address))
        .attribute(libc::IFA_FLAGS, &flags.to_ne_bytes())
}
