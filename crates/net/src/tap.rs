//! The device between the fabric and one VM.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use fs_err::os::unix::fs::OpenOptionsExt;
use glac_netlink::Netlink;
use glac_protocol::network::{Addresses, MAC};

/// Makes one in the thread's namespace, and routes `addresses` to it.
pub fn create(addresses: Addresses) -> io::Result<OwnedFd> {
    let mut options = fs_err::File::options();
    let file =
        options.read(true).write(true).custom_flags(libc::O_NONBLOCK).open("/dev/net/tun")?;
    let flags = libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_VNET_HDR;
    let ifr_ifru = libc::__c_anonymous_ifr_ifru { ifru_flags: flags as _ };
    let mut request = libc::ifreq { ifr_name: [0; libc::IFNAMSIZ], ifr_ifru };
    // SAFETY: this ioctl reads one `ifreq`, and writes into it the name that the kernel chose.
    if unsafe { libc::ioctl(file.as_raw_fd(), libc::TUNSETIFF, &mut request) } < 0 {
        return Err(io::Error::last_os_error());
    }
    let name = request.ifr_name.map(|byte| byte as u8);
    let name = CStr::from_bytes_until_nul(&name).map_err(io::Error::other)?.to_string_lossy();

    let netlink = Netlink::open()?;
    let link = netlink.link(&name)?.ok_or(io::ErrorKind::NotFound)?;
    netlink.hush(link, MAC)?;
    netlink.raise(link)?;
    for address in addresses.iter() {
        netlink.add_neighbour(link, address, MAC)?;
        netlink.route_to(address, link)?;
    }
    Ok(file.into_file().into())
}
