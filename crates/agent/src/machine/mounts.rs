//! Drives and volumes.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use glac_protocol::message::{Fault, Mount};
use rustix::mount::{MountFlags, mount_remount};

use super::boot::EXT4_OPTIONS;
use super::{disk, settings};
use crate::fault::{Context, check, refusal};
use crate::files::tree;

const BLKFLSBUF: u32 = rustix::ioctl::opcode::none(0x12, 97);

/// In ext4's superblock.
const MOUNT_COUNT_AT: u64 = 1024 + 0x34;
const UUID_AT: u64 = 1024 + 0x68;

/// By default, a write that nobody syncs would stay in the guest for half a minute.
const PROMPT_WRITEBACK: [(&str, &str); 2] =
    [("vm.dirty_expire_centisecs", "100"), ("vm.dirty_writeback_centisecs", "100")];

pub fn mount(call: &Mount) -> Result<(), Fault> {
    let name = format!("/dev/vd{}", char::from(b'c'.saturating_add(call.slot)));
    let (device, path) = (disk::await_size(&name, call.bytes)?, Path::new(&call.path));
    let is_mounted = (path.metadata())
        .is_ok_and(|folder| device.metadata().is_ok_and(|disk| folder.dev() == disk.rdev()));
    if !is_mounted {
        attach(&device, &name, call).or_invalid(format_args!("cannot mount on {path:?}"))?;
        PROMPT_WRITEBACK.iter().try_for_each(|(name, value)| settings::set_sysctl(name, value))?;
    }
    if call.read_only {
        let flags = MountFlags::NOATIME | MountFlags::RDONLY;
        return mount_remount(path, flags, c"").context(format_args!("cannot protect {path:?}"));
    }
    disk::fill(&device, path, call.bytes).context(format_args!("cannot enlarge {path:?}"))
}

/// Where they are mounted, the latest first.
pub fn all() -> Vec<PathBuf> {
    let table = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let of_slot = |line: &str| {
        let (disk, rest) = line.strip_prefix("/dev/vd")?.split_once(' ')?;
        let path = rest.split(' ').next().filter(|_| disk >= "c")?;
        let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
        Some(escapes.iter().fold(path.to_owned(), |path, (code, it)| path.replace(code, it)).into())
    };
    table.lines().rev().filter_map(of_slot).collect()
}

fn attach(device: &File, name: &str, call: &Mount) -> io::Result<()> {
    // SAFETY: this ioctl ignores its argument. It drops what was read of the slot while it was empty.
    check(unsafe { libc::ioctl(device.as_raw_fd(), BLKFLSBUF as _, 0) })?;
    let (mut uuid, mut mounts) = ([0; 16], [0; 2]);
    device.read_exact_at(&mut uuid, UUID_AT)?;
    device.read_exact_at(&mut mounts, MOUNT_COUNT_AT)?;
    if uuid != call.uuid {
        return Err(refusal(format!("{name} holds another file system than it should")));
    }

    let path = settings::mount_point(Path::new(&call.path))?;
    let covered = File::open(&path)?;
    rustix::mount::mount(name, &path, "ext4", MountFlags::NOATIME, EXT4_OPTIONS)?;
    if mounts != [0; 2] {
        return Ok(());
    }
    // Databases refuse a folder that is not empty, and fsck makes this one when it needs it.
    fs::remove_dir(path.join("lost+found"))?;
    let from = PathBuf::from(format!("/proc/self/fd/{}/.", covered.as_raw_fd()));
    if call.copy {
        tree::copy_content(&from, &path)?;
    }
    tree::copy_attributes(&from, &covered.metadata()?, &path)?;
    Ok(rustix::fs::syncfs(File::open(path)?)?)
}
