//! Turns OCI images into ext4 root disks.

mod error;
mod ext4;
mod image;

pub use error::{Error, ErrorKind};
pub use ext4::make_ext4;
pub use image::{Image, ImageConfig, Layer, OnProgress};

/// The size of every root disk when it is made.
pub const ROOT_DISK_BYTES: u64 = 8 << 30;
