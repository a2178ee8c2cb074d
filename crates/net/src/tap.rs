//! The device between the fabric and one VM. It is named after the VM's address.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use fs_err::os::unix::fs::OpenOptionsExt;
use glac_netlink::{Link, Netlink};
use glac_protocol::network::{Addresses, MAC};

/// How long a name may stay taken, by a child process that has yet to close what it inherited.
const PATIENCE: Duration = Duration::from_secs(60);

/// Makes one in the thread's namespace, and routes `addresses` to it.
pub fn create(addresses: Addresses) -> io::Result<(OwnedFd, Link)> {
    let device = open(&name(addresses), libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_VNET_HDR)?;
    let netlink = Netlink::open()?;
    let link = find(&netlink, addresses)?;
    netlink.hush(link, MAC)?;
    netlink.raise(link)?;
    for address in addresses.iter() {
        netlink.add_neighbour(link, address, MAC)?;
        netlink.route_to(address, link)?;
    }
    Ok((device, link))
}

pub fn find(netlink: &Netlink, addresses: Addresses) -> io::Result<Link> {
    netlink.link(&name(addresses))?.ok_or_else(|| io::Error::other("the guest has no TAP device"))
}

/// Opens a TAP or TUN device without blocking, and makes it if there is none of this name.
pub fn open(name: &str, flags: libc::c_int) -> io::Result<OwnedFd> {
    let mut options = fs_err::File::options();
    let file =
        options.read(true).write(true).custom_flags(libc::O_NONBLOCK).open("/dev/net/tun")?;
    let ifr_ifru = libc::__c_anonymous_ifr_ifru { ifru_flags: flags as _ };
    let ifr_name = std::array::from_fn(|at| name.as_bytes().get(at).map_or(0, |it| *it as _));
    let (mut request, since) = (libc::ifreq { ifr_name, ifr_ifru }, Instant::now());
    // SAFETY: this ioctl reads one `ifreq`, and writes the device's name back into it.
    while unsafe { libc::ioctl(file.as_raw_fd(), libc::TUNSETIFF, &mut request) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::ResourceBusy || since.elapsed() > PATIENCE {
            return Err(error);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(file.into_file().into())
}

fn name(addresses: Addresses) -> String {
    format!("tap{:08x}", addresses.ipv4.to_bits())
}
