//! Standing in for guests that are asleep.
//!
//! All guests' addresses are routed to one TUN device, and those of a guest that is awake have a
//! more specific route to its TAP. So the server sees just the packets that a sleeper would have
//! had. For each, [`flow`] decides what it calls for, and the place's [`Porter`] does that.
//!
//! The device outlives the server. While nobody reads it, packets are dropped and senders try again.

mod flow;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod packet;
mod porter;
mod wire;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use glac_netlink::{Netlink, Via};
use ipnet::IpNet;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub use self::flow::Flow;
use self::packet::Packet;
pub use self::porter::Porter;
pub use self::wire::{Wire, register};
use crate::{Network, tap};

pub const DEVICE: &str = "sleepers";

/// The device offloads nothing, so the kernel cuts packets to its MTU.
const LARGEST_PACKET: usize = 1500;

/// Opens the device in the thread's namespace, making it if need be, and routes `ranges` to it.
pub fn open(ranges: impl IntoIterator<Item = IpNet>) -> io::Result<AsyncFd<OwnedFd>> {
    let device = tap::open(DEVICE, libc::IFF_TUN | libc::IFF_NO_PI)?;
    // SAFETY: this ioctl takes a number, and touches no memory.
    if unsafe { libc::ioctl(device.as_raw_fd(), libc::TUNSETPERSIST, 1) } < 0 {
        return Err(io::Error::last_os_error());
    }
    let netlink = Netlink::open()?;
    let link = netlink.link(DEVICE)?.ok_or(io::ErrorKind::NotFound)?;
    netlink.raise(link)?;
    // What has waited here for a cube is sent on from here, though its sender is routed elsewhere.
    for name in ["all", DEVICE] {
        fs_err::write(format!("/proc/sys/net/ipv4/conf/{name}/rp_filter"), "0")?;
    }
    for range in ranges {
        netlink.set_route(range.addr(), range.prefix_len(), Via::Link(link))?;
    }
    register(device)
}

pub async fn serve(network: Arc<Network>) {
    let (device, mut buffer) = (&network.fabric.sleepers, [0; LARGEST_PACKET]);
    loop {
        let read = device.async_io(Interest::READABLE, |it| Ok(rustix::io::read(it, &mut buffer)?));
        let len = match read.await {
            Ok(len) => len,
            Err(error) => return tracing::error!("packets can no longer wake sandboxes: {error}"),
        };
        if let Some(packet) = Packet::parse(&buffer[..len])
            && let Some(place) = network.at(packet.to)
        {
            place.porter().take(&packet);
        }
    }
}
