//! The guest as a whole: booting it, giving it an identity, and stopping it.

pub mod boot;
pub mod disk;
mod etc;
pub mod identity;
pub mod modules;
pub mod mounts;
pub mod network;
pub mod power;
pub mod settings;
pub mod sockets;
pub mod systemd;
pub mod warm;
