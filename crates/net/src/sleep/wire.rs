//! Putting packets straight onto a TAP, and hearing what its guest sends, past routes and rules.
//!
//! A held packet has been through them already. Written back to the TUN device, it would be lost
//! to address translation or to the check of its source.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use glac_netlink::Link;
use glac_protocol::network::MAC;
use rustix::net::{AddressFamily, RecvFlags, SocketFlags, SocketType, sockopt};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

const ADDRESS_LEN: libc::socklen_t = size_of::<libc::sockaddr_ll>() as _;

/// Room for an answer from each of a few thousand connections.
const BUFFER_BYTES: usize = 4 << 20;

/// A packet socket. Closing one blocks for some milliseconds.
#[derive(Debug)]
pub struct Wire(AsyncFd<OwnedFd>);

impl Wire {
    /// In the thread's namespace. It hears nothing until it is told to listen.
    pub fn open() -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        register(rustix::net::socket_with(AddressFamily::PACKET, SocketType::DGRAM, flags, None)?)
            .map(Self)
    }

    pub fn listen(&self, link: Link) -> io::Result<()> {
        sockopt::set_socket_recv_buffer_size_force(&self.0, BUFFER_BYTES)?;
        let address = address(link, libc::ETH_P_ALL);
        // SAFETY: the kernel reads one address of that length.
        match unsafe { libc::bind(self.0.as_raw_fd(), (&raw const address).cast(), ADDRESS_LEN) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Sends an IP packet, which like any other may be lost.
    pub fn send(&self, link: Link, packet: &[u8]) {
        let is_ipv4 = packet.first().is_some_and(|byte| byte >> 4 == 4);
        let address = address(link, if is_ipv4 { libc::ETH_P_IP } else { libc::ETH_P_IPV6 });
        let (bytes, to) = (packet.as_ptr().cast(), (&raw const address).cast());
        // SAFETY: the kernel reads the packet and the address, each for its length.
        unsafe { libc::sendto(self.0.as_raw_fd(), bytes, packet.len(), 0, to, ADDRESS_LEN) };
    }

    pub async fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let receive = |it: &OwnedFd| Ok(rustix::net::recv(it, &mut *buffer, RecvFlags::empty())?.0);
        self.0.async_io(Interest::READABLE, receive).await
    }
}

fn address(Link(index): Link, protocol: libc::c_int) -> libc::sockaddr_ll {
    let mut sll_addr = [0; 8];
    sll_addr[..MAC.len()].copy_from_slice(&MAC);
    libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as _,
        sll_protocol: (protocol as u16).to_be(),
        sll_ifindex: index as _,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: MAC.len() as _,
        sll_addr,
    }
}

pub fn register(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, and the same, until it is dropped.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE)? })
}
