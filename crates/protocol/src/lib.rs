//! The protocol between a Glac host and the agent in a guest.
//!
//! The two talk over one byte stream that may be cut at any byte: by a snapshot, or by the death
//! of the server. Three layers make that harmless.
//!
//! - `frame` finds message boundaries again after a cut.
//! - [`Client`] and [`Server`] carry numbered requests. The client sends every unanswered request
//!   again on a new connection, and the server carries one out twice only if that is harmless.
//! - [`message`] has no streams, only requests that name a position. A stream resumes because its
//!   next request says where, and is flow-controlled by how many requests its owner keeps in flight.
//!
//! Only the host asks; the agent only answers. So an idle agent sends nothing and sets no timer,
//! and the host never holds more of a guest's bytes than it asked for.

mod client;
mod frame;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod idleness;
mod link;
pub mod message;
pub mod network;
mod server;
#[cfg(test)]
mod tests;

pub use client::{CallError, Client, Pending, Uses};
pub use link::{Link, LinkError};
pub use server::{Answer, Handler, Server};

/// The version that this build speaks.
///
/// An agent lives on in every sleeping sandbox, so a host must keep speaking every version from
/// [`OLDEST_VERSION`] up.
pub const VERSION: u32 = 1;

/// The oldest agent that this build can talk to.
pub const OLDEST_VERSION: u32 = 1;

/// The most data that one request or answer carries.
pub const MAX_DATA: usize = 256 << 10;

/// The name of the virtio-serial port that the agent listens on.
pub const PORT_NAME: &str = "glac.agent";

/// The vsock port that it listens on where the VMM has no serial ports. Only root can bind it.
pub const VSOCK_PORT: u32 = 700;

/// As `NAME=MACHINE_ID` on the kernel's command line, it has the agent start the image's systemd.
pub const SYSTEMD_OPTION: &str = "glac_systemd";

/// As a command's program it is the agent itself, since a new process is still that.
pub const AGENT_PROGRAM: &str = "/proc/self/exe";
