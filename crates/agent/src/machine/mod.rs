//! The guest as a whole: its boot, identity, clock, disks, network and settings, and its end.

pub mod boot;
pub mod clock;
pub mod disk;
pub mod etc;
pub mod identity;
pub mod modules;
pub mod mounts;
pub mod network;
pub mod power;
pub mod settings;
pub mod sockets;
pub mod systemd;
pub mod warm;
