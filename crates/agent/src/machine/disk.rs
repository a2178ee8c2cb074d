//! The root disk's size.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use glac_protocol::message::Fault;
use rustix::mount::{MountFlags, mount_remount};

use super::boot::await_device;
use crate::fault::{Context, check};

const EXT4_IOC_RESIZE_FS: u32 = rustix::ioctl::opcode::write::<u64>(b'f', 16);
const BLOCK: u64 = 4096;

/// Where ext4's superblock has the lower half of its count of blocks, which is enough for 16 TiB.
const BLOCK_COUNT_AT: u64 = 1028;

pub fn grow(bytes: u64) -> Result<(), Fault> {
    let device = File::open("/dev/vda").context("cannot open the root disk")?;
    let has_grown = || (&device).seek(SeekFrom::End(0)).ok().filter(|size| *size >= bytes);
    await_device("the larger root disk", has_grown)?;
    resize(&device, bytes / BLOCK).context("cannot enlarge the root file system")
}

pub fn used_bytes() -> Result<u64, Fault> {
    let space = rustix::fs::statvfs("/").context("cannot measure the root disk")?;
    Ok((space.f_blocks - space.f_bfree) * space.f_frsize)
}

fn resize(device: &File, blocks: u64) -> io::Result<()> {
    let mut count = [0; 4];
    device.read_exact_at(&mut count, BLOCK_COUNT_AT)?;
    if u64::from(u32::from_le_bytes(count)) >= blocks {
        return Ok(());
    }
    let root = File::open("/")?;
    // A kernel that may not clear the new inode tables later writes their zeros now.
    mount_remount("/", MountFlags::NOATIME, c"init_itable")?;
    // SAFETY: this ioctl reads one `u64`.
    let resized = check(unsafe { libc::ioctl(root.as_raw_fd(), EXT4_IOC_RESIZE_FS as _, &blocks) });
    mount_remount("/", MountFlags::NOATIME, c"noinit_itable")?;
    resized.map(drop)
}
