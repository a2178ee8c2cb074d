//! The connection to the kernel. The mount works for as long as some process holds it open.

use std::ffi::CString;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags};

use super::wire::{self, Body, Operation, Request};
use crate::error::{Context, Error, Result};

pub const MOUNT_POINT: &str = "mnt";

pub struct Device(OwnedFd);

impl Device {
    /// Mounts on `dir`'s mount point and agrees on the protocol.
    pub fn mount(dir: &Path) -> Result<Self> {
        let target = dir.join(MOUNT_POINT);
        fs_err::create_dir_all(&target)?;
        let file = fs_err::OpenOptions::new().read(true).write(true).open("/dev/fuse");
        let file = file.context("disks need root, and FUSE (`modprobe fuse`)")?;
        let device = Self(file.into_parts().0.into());

        // `allow_other` lets a VMM use the disks that it is given, and `default_permissions` has
        // the kernel keep it out of the folder, and so from any other.
        let options = format!(
            "fd={},rootmode=40700,user_id={},group_id={},max_read={},allow_other,default_permissions",
            device.0.as_raw_fd(),
            rustix::process::geteuid().as_raw(),
            rustix::process::getegid().as_raw(),
            wire::MAX_IO,
        );
        let options = CString::new(options).map_err(io::Error::from)?;
        let flags =
            MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC | MountFlags::NOATIME;
        rustix::mount::mount("glac", &target, "fuse.glac", flags, options.as_c_str())
            .context(format_args!("cannot mount {}", target.display()))?;

        let mut buffer = vec![0; wire::BUFFER];
        let length = device.receive(&mut buffer)?;
        let Some(Request { unique, operation: Operation::Init, .. }) =
            Request::parse(&buffer[..length])
        else {
            return Err(Error::other("the kernel's first FUSE request is not INIT"));
        };
        device.reply(unique, Ok(&Body::init().0))?;
        rustix::io::ioctl_fionbio(&device, true)?;
        Ok(device)
    }

    /// Has the kernel queue again each request that was received and not answered.
    /// Kernels before 6.9 refuse.
    pub fn resend(&self) -> Result<(), Errno> {
        self.send(0, wire::NOTIFY_RESEND, &[])
    }

    pub(super) fn receive(&self, buffer: &mut [u8]) -> Result<usize, Errno> {
        rustix::io::read(self, buffer)
    }

    pub(super) fn reply(&self, unique: u64, reply: Result<&[u8], Errno>) -> Result<(), Errno> {
        match reply {
            Ok(body) => self.send(unique, 0, body),
            Err(errno) => self.send(unique, wire::status(errno), &[]),
        }
    }

    fn send(&self, unique: u64, status: i32, body: &[u8]) -> Result<(), Errno> {
        let header = Body::header(unique, status, body.len());
        rustix::io::writev(self, &[IoSlice::new(&header.0), IoSlice::new(body)]).map(drop)
    }
}

impl From<OwnedFd> for Device {
    fn from(fd: OwnedFd) -> Self {
        Self(fd)
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Detaches what is mounted on `dir`'s mount point, even if files on it are open.
pub fn unmount(dir: &Path) -> Result<()> {
    let target = dir.join(MOUNT_POINT);
    match rustix::mount::unmount(&target, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW) {
        Err(Errno::INVAL | Errno::NOENT) => Ok(()),
        result => result.context(format_args!("cannot unmount {}", target.display())),
    }
}
