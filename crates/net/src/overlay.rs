//! The tunnel between this fabric and those of other hosts, and the rules that go with it.
//!
//! Its device is in the fabric and its UDP socket on the machine. It is named after its port, which
//! is the same on every host. It takes packets as large as a guest's, and the machine fragments
//! those that then do not fit its own network. TCP is told to send none so large.

use std::io;
use std::os::fd::AsFd;

use anyhow::Context;
use glac_netlink::{Link, Netlink};

use crate::forwarding;
use crate::namespace::Namespace;
use crate::ranges::MEMBERS;
use crate::uplink::INNER;

const DEVICE: &str = "overlay";

/// WireGuard's MTU, less the tunnel's IP, UDP and VXLAN headers and the guest's IP and TCP headers.
const LARGEST_SEGMENT: u16 = 1420 - (20 + 8 + 8) - (20 + 20);

#[derive(Debug, Clone, Copy)]
pub struct Overlay {
    pub link: Link,
    pub port: u16,
}

impl Overlay {
    /// Makes whatever is missing of it. Its [`rules`] must be in force.
    pub fn connect(fabric: &Namespace, port: u16) -> anyhow::Result<Self> {
        let (outer, inner, name) = (Netlink::open()?, fabric.enter(Netlink::open)?, name(port));
        let make = || {
            if inner.link(&name)?.is_none() {
                outer.add_tunnel(&name, port, fabric.as_fd())?;
            }
            let link = inner.link(&name)?.ok_or(io::ErrorKind::NotFound)?;
            inner.raise(link).map(|()| link)
        };
        let link = make().with_context(|| {
            format!(
                "making a tunnel on UDP port {port}; the port must be free, and the kernel needs \
                 the vxlan module"
            )
        })?;
        // A guest that comes back has sent much that this host did not see.
        let setting = "/proc/sys/net/netfilter/nf_conntrack_tcp_be_liberal";
        fabric.enter(|| fs_err::write(setting, "1"))?;
        Ok(Self { link, port })
    }

    /// Removes the fabric's tunnel, unless it is on the port `kept`.
    pub fn disconnect(fabric: &Namespace, kept: Option<u16>) -> io::Result<()> {
        fabric.enter(|| {
            let (netlink, kept) = (Netlink::open()?, kept.map(name));
            for device in forwarding::devices(forwarding::IPV4)? {
                if device.starts_with(DEVICE)
                    && Some(&device) != kept.as_ref()
                    && let Some(link) = netlink.link(&device)?
                {
                    netlink.remove_link(link)?;
                }
            }
            Ok(())
        })
    }
}

fn name(port: u16) -> String {
    format!("{DEVICE}{port}")
}

/// What the fabric's table needs besides.
///
/// `arriving` comes before connection tracking and translation, so that neither can be used to get
/// anywhere else. In `across`, which sees the packets of whoever began a connection:
///
/// - No guest may send to a tunnel's port, where it could claim to be anyone.
/// - An address that nobody is known to have may be that of a guest on the move. A refusal would
///   end its connections.
/// - A connection that has come with a guest is unknown here, and may even begin with its last
///   packet. Between members, the rules need no tracking.
///
/// Segments between two members of this host are kept small too, since either may move.
pub fn rules(port: u16) -> String {
    let device = name(port);
    format!(
        r#"table inet glac {{
            map neighbours {{ type ipv4_addr : verdict; }}

            chain arriving {{
                type filter hook prerouting priority raw - 1
                iifname != "{device}" accept
                ip daddr @members ip saddr vmap @neighbours
                drop
            }}
            chain across {{
                iifname "{device}" accept
                oifname "{INNER}" udp dport {port} goto refuse
                ip daddr @vacant return
                ip daddr {MEMBERS} ip daddr != @members oifname != "{device}" drop
                ip daddr {MEMBERS} ct state invalid ip saddr vmap @guarded_ip
            }}
            chain leaving {{
                type filter hook postrouting priority filter
                ip saddr {MEMBERS} ip daddr {MEMBERS} tcp flags syn tcp option maxseg size set {LARGEST_SEGMENT}
                oifname != "{device}" accept
                ip saddr @members accept
                drop
            }}
        }}
        "#
    )
}
