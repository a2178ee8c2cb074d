//! Ending another process's TCP connection.

use std::io;
use std::net::SocketAddr;

use crate::message::{Message, Socket, family, octets};

const SOCK_DESTROY: u16 = 21;

/// Its owner's next call on it fails with `ECONNABORTED`.
pub fn reset_connection(local: SocketAddr, peer: SocketAddr) -> io::Result<()> {
    let padded = |end: SocketAddr| [octets(end.ip()), vec![0; 12]].concat();
    // `struct inet_diag_req_v2`: in any state, on any link, and with any cookie.
    let message = Message::new(SOCK_DESTROY, 0)
        .bytes(&[family(local.ip()), libc::IPPROTO_TCP as u8, 0, 0])
        .bytes(&[0xff; 4])
        .bytes(&local.port().to_be_bytes())
        .bytes(&peer.port().to_be_bytes())
        .bytes(&padded(local)[..16])
        .bytes(&padded(peer)[..16])
        .bytes(&[0; 4])
        .bytes(&[0xff; 8]);
    Socket::open(Some(rustix::net::netlink::SOCK_DIAG))?.request(message)
}
