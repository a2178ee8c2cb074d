//! What the host asks in order to judge whether a guest is idle, and to let it sleep.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

/// The most timers, and the most connections, in one [`Report`].
pub const MOST_REPORTED: usize = 4096;

/// Asks how the guest's programs are doing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Look {
    /// Also list its connections, which costs far more than the rest.
    pub connections: bool,
    /// It may be frozen after this. So no hold is answered until it is told that it is [`Awake`],
    /// or the time, or has a new session.
    pub is_last: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The CPU time of all but the agent and the kernel, since the boot.
    pub cpu_micros: u64,
    /// How many have crossed its link, either way.
    pub packets: u64,
    /// It changes when a process has started. New threads do not count.
    pub starts: u64,
    /// A program is running, or waiting for the disk, at this instant.
    pub is_busy: bool,
    /// The earliest of its programs' timers, and its commands' timeouts.
    pub timers: Vec<Timer>,
    pub holds: Holds,
    /// Those that cross its link, if they were asked for.
    pub connections: Option<Vec<Connection>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Timer {
    /// The same in each report until it fires or is set again.
    pub key: u64,
    pub in_micros: u64,
}

/// The state of `/run/sbx/awake`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Holds {
    pub count: u64,
    /// How long ago the count last fell to none, if it ever has.
    pub released_ms_ago: Option<u64>,
    /// How many connections would read a [`Notice`].
    pub listeners: u32,
}

/// A TCP connection.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    pub local: SocketAddr,
    pub peer: SocketAddr,
    /// The peer may yet send data, and a program is there to read it.
    pub is_open: bool,
    /// Something listens on its local port, so most likely the peer made it.
    pub is_accepted: bool,
    /// The guest has data that the peer has yet to take.
    pub has_unsent: bool,
}

/// Tells each connection to `/run/sbx/awake` that the guest is about to sleep.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub in_ms: u64,
    /// Holds can delay it no longer.
    pub is_final: bool,
}

/// The guest has woken, or is not going to sleep after all.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Awake {}
