//! Turns OCI images into ext4 root disks.
//!
//! [`resolve`] asks a registry what a [`Reference`] stands for. [`Blobs::pull`] and
//! [`Blobs::import`] bring an image's layers into a cache, and [`Blobs::build_root_disk`] has a
//! confined child merge them and write the file system.
//!
//! An image is hostile input. Its layers are merged in memory and the ext4 is written from there,
//! so no name, link, device or setuid bit of an image ever exists on the host's file system.

mod archive;
mod blobs;
mod credentials;
mod digest;
mod error;
mod ext4;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod image;
mod import;
mod layer;
mod limits;
mod manifest;
mod merge;
mod reference;
mod registry;
mod tree;
mod unpack;

pub use blobs::Blobs;
pub use credentials::Credentials;
pub use error::{Error, ErrorKind};
pub use ext4::make_ext4;
pub use image::{Image, ImageConfig, Layer, OnProgress};
pub use limits::ROOT_DISK_BYTES;
pub use reference::Reference;
pub use registry::{Remote, resolve};
pub use unpack::{Launcher, unpack_main};

/// Property tests run the same cases every time and write no files.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
