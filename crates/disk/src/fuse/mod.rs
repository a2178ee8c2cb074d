//! Shows each disk as a file, by speaking the kernel's FUSE protocol directly.
//!
//! The file system keeps no state of its own: a file's node id is its disk's stored id, a file
//! handle is only a flag, there are no lookup counts, and every request may be performed twice. That
//! is what lets a new process take over a live mount.

mod device;
mod operations;
mod outage;
mod pool;
mod wire;

pub(crate) use device::{Device, MOUNT_POINT, unmount};
pub(crate) use outage::Stranded;
pub(crate) use pool::Pool;
