//! What Glac must survive, on real guests. Each test has a server of its own to harm.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod confinement;
mod deletion;
mod host_disk;
mod images;
mod jail;
mod killed_processes;
mod killed_server;
mod operating;
mod proxy;
mod registries;
mod slots;
mod support;
