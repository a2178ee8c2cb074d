//! Netlink's framing. Numbers are in the machine's own byte order.
//!
//! ```text
//! message     length:u32 type:u16 flags:u16 sequence:u32 port:u32, a fixed part, attributes
//! attribute   length:u16 type:u16, bytes or more attributes, zeros up to a multiple of 4
//! answer      a message whose fixed part begins with minus the error number, as an i32
//! ```

use std::io;
use std::net::IpAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType};

const HEADER: usize = 16;

#[derive(Debug)]
pub struct Message(Vec<u8>);

impl Message {
    pub fn new(kind: u16, flags: i32) -> Self {
        Self::quiet(kind, flags | libc::NLM_F_ACK)
    }

    /// One that is answered only if it fails.
    pub fn quiet(kind: u16, flags: i32) -> Self {
        let flags = (flags | libc::NLM_F_REQUEST) as u16;
        Self([&[0; 4][..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]].concat())
    }

    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn attribute(self, kind: u16, value: &[u8]) -> Self {
        self.nested(kind, |message| message.bytes(value))
    }

    pub fn nested(self, kind: u16, fill: impl FnOnce(Self) -> Self) -> Self {
        let start = self.0.len();
        let Self(mut bytes) = fill(self.bytes(&[0; 2]).bytes(&kind.to_ne_bytes()));
        let length = (bytes.len() - start) as u16;
        bytes[start..][..2].copy_from_slice(&length.to_ne_bytes());
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        Self(bytes)
    }

    fn finish(self) -> Vec<u8> {
        let Self(mut bytes) = self;
        let length = bytes.len() as u32;
        bytes[..4].copy_from_slice(&length.to_ne_bytes());
        bytes
    }
}

#[derive(Debug)]
pub struct Socket(OwnedFd);

impl Socket {
    /// With no protocol, it is for routing.
    pub fn open(protocol: Option<Protocol>) -> io::Result<Self> {
        let (family, kind) = (AddressFamily::NETLINK, SocketType::RAW);
        Ok(Self(rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, protocol)?))
    }

    pub fn send(&self, message: Message) -> io::Result<()> {
        Ok(rustix::net::send(&self.0, &message.finish(), SendFlags::empty()).map(drop)?)
    }

    /// Sends quiet messages as one. The kernel has answered by the time that it has taken them.
    pub fn batch(&self, messages: impl IntoIterator<Item = Message>) -> io::Result<()> {
        let bytes = Vec::from_iter(messages.into_iter().flat_map(Message::finish));
        rustix::net::send(&self.0, &bytes, SendFlags::empty())?;
        let (mut buffer, mut all) = ([0; 512], Ok(()));
        loop {
            match rustix::net::recv(&self.0, &mut buffer, RecvFlags::DONTWAIT) {
                Ok(_) => all = all.and(outcome(&buffer)),
                Err(Errno::AGAIN) => return all,
                Err(error) => return Err(error.into()),
            }
        }
    }

    pub fn request(&self, message: Message) -> io::Result<()> {
        self.ask(message).map(drop)
    }

    /// Gives the body of the short message that comes before the answer, if one does.
    pub fn ask(&self, message: Message) -> io::Result<Vec<u8>> {
        self.send(message)?;
        let (mut buffer, mut body) = ([0; 512], Vec::new());
        loop {
            let (length, _) = rustix::net::recv(&self.0, &mut buffer, RecvFlags::empty())?;
            if buffer[4..6] != (libc::NLMSG_ERROR as u16).to_ne_bytes() {
                body = buffer[HEADER..length].into();
                continue;
            }
            return outcome(&buffer).map(|()| body);
        }
    }
}

fn outcome(answer: &[u8]) -> io::Result<()> {
    match i32::from_ne_bytes(std::array::from_fn(|at| answer[HEADER + at])) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The value of the first of these attributes that has this type.
pub fn attribute(mut all: &[u8], kind: u16) -> Option<&[u8]> {
    loop {
        let [a, b, c, d] = *all.first_chunk()?;
        let length = usize::from(u16::from_ne_bytes([a, b]));
        let value = all.get(4..length)?;
        if u16::from_ne_bytes([c, d]) & libc::NLA_TYPE_MASK as u16 == kind {
            return Some(value);
        }
        all = all.get(length.next_multiple_of(4)..)?;
    }
}

pub fn family(address: IpAddr) -> u8 {
    (if address.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 }) as u8
}

pub fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}
