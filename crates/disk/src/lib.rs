//! Copy-on-write disks on a content-addressed chunk store.
//!
//! A *snapshot* is an immutable, named list of chunks. A *disk* is such a list plus a local layer
//! of the blocks written since. One disk server per folder shows each disk as a file through FUSE,
//! for a VMM to open. It outlives the process that starts it, and the next one adopts it.
//!
//! ```text
//! Disks ── control socket ──┐            VMM ── DIR/mnt/NAME ── kernel
//!                           │                                     │
//!        supervisor ── worker: control requests, FUSE requests ───┘
//!                           │
//!                         store: snapshots, layers, chunks
//! ```
//!
//! | What ends | What a guest sees |
//! |---|---|
//! | The process that holds [`Disks`] | Nothing |
//! | The server's binary, replaced by another | A short wait |
//! | The worker, on Linux 6.9 or later | A short wait |
//! | The supervisor, or the worker on an older kernel | Its disk is cut ([`Disks::lost`]), and keeps every completed write |
//! | The host | Its disk keeps every flushed write |

mod client;
mod control;
mod error;
mod fuse;
mod link;
mod log;
mod server;
mod store;
mod waits;

pub use client::{Capture, Disks, TakenCapture};
pub use control::Launcher;
pub use error::Error;
pub use server::server_main;
pub use store::Listing;
