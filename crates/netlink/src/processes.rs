//! Hearing of new processes, from the kernel's process events connector.
//!
//! ```text
//! request   index:u32 value:u32 sequence:u32 ack:u32 length:u16 flags:u16, listen:u32
//! event     the same head, what:u32 cpu:u32 time:u64, and for a fork the ids of the parent's
//!           thread and process and of the child's, each u32
//! ```

use std::io;

use rustix::io::Errno;
use rustix::net::RecvFlags;
use rustix::net::netlink::{CONNECTOR, SocketAddrNetlink};

use crate::message::{Message, Socket};

/// The index, the value and the multicast group of process events are all this.
const PROCESSES: u32 = 1;
const LISTEN: u32 = 1;
const FORK: u32 = 1;

/// The parent of the kernel's own threads.
const KTHREADD: u32 = 2;

/// Events wait in the kernel, up to a bound, and wake nobody.
#[derive(Debug)]
pub struct Processes(Socket);

impl Processes {
    pub fn listen() -> io::Result<Self> {
        let socket = Socket::open(Some(CONNECTOR))?;
        rustix::net::bind(&socket, &SocketAddrNetlink::new(0, PROCESSES))?;
        let head = [PROCESSES, PROCESSES, 0, 0].map(u32::to_ne_bytes).concat();
        let message = Message::new(libc::NLMSG_DONE as u16, 0).bytes(&head);
        socket
            .send(message.bytes(&4u16.to_ne_bytes()).bytes(&[0; 2]).bytes(&LISTEN.to_ne_bytes()))?;
        Ok(Self(socket))
    }

    /// Whether one has started since this was last asked. Threads do not count.
    pub fn any_started(&self) -> bool {
        let mut has_started = false;
        loop {
            let mut words = [[0; 4]; 17];
            match rustix::net::recv(&self.0, words.as_flattened_mut(), RecvFlags::DONTWAIT) {
                Ok(_) => {
                    let [.., what, _, _, _, _, parent, thread, process] =
                        words.map(u32::from_ne_bytes);
                    has_started |= what == FORK && thread == process && parent != KTHREADD;
                }
                // Some were dropped.
                Err(Errno::NOBUFS) => has_started = true,
                Err(_) => return has_started,
            }
        }
    }
}
