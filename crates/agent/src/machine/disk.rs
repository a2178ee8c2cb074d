//! The sizes of disks and their file systems.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use glac_protocol::message::Fault;
use rustix::mount::{MountFlags, mount_remount};

use super::boot::await_device;
use crate::fault::{Context, check};

const EXT4_IOC_RESIZE_FS: u32 = rustix::ioctl::opcode::write::<u64>(b'f', 16);
const BLOCK: u64 = 4096;

/// Where ext4's superblock has the lower half of its count of blocks, which is enough for 16 TiB.
const BLOCK_COUNT_AT: u64 = 1028;

pub fn grow_root(bytes: u64) -> Result<(), Fault> {
    let device = await_size("/dev/vda", bytes)?;
    fill(&device, Path::new("/"), bytes).context("cannot enlarge the root file system")
}

pub fn used_bytes() -> Result<u64, Fault> {
    let space = rustix::fs::statvfs("/").context("cannot measure the root disk")?;
    Ok((space.f_blocks - space.f_bfree) * space.f_frsize)
}

/// Opens a disk, once its driver has heard that it is this large.
pub fn await_size(device: &str, bytes: u64) -> Result<File, Fault> {
    let file = File::open(device).context(format_args!("cannot open {device}"))?;
    let has_grown = || (&file).seek(SeekFrom::End(0)).ok().filter(|size| *size >= bytes);
    await_device(&format!("the new size of {device}"), has_grown)?;
    Ok(file)
}

/// Makes the file system of `device`, which is mounted at `path`, this large.
pub fn fill(device: &File, path: &Path, bytes: u64) -> io::Result<()> {
    let (mut count, blocks) = ([0; 4], bytes / BLOCK);
    device.read_exact_at(&mut count, BLOCK_COUNT_AT)?;
    if u64::from(u32::from_le_bytes(count)) >= blocks {
        return Ok(());
    }
    let top = File::open(path)?;
    // A kernel that may not clear the new inode tables later writes their zeros now.
    mount_remount(path, MountFlags::NOATIME, c"init_itable")?;
    // SAFETY: this ioctl reads one `u64`.
    let resized = check(unsafe { libc::ioctl(top.as_raw_fd(), EXT4_IOC_RESIZE_FS as _, &blocks) });
    mount_remount(path, MountFlags::NOATIME, c"noinit_itable")?;
    resized.map(drop)
}
