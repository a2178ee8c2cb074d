//! A network namespace that outlives the server.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use fs_err::File;
use rustix::io::Errno;
use rustix::mount::UnmountFlags;
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use crate::record::if_present;

/// The namespace of whichever thread opens it.
pub const CURRENT: &str = "/proc/thread-self/ns/net";

#[derive(Debug)]
pub struct Namespace {
    inner: File,
    /// The server's own.
    outer: File,
}

impl Namespace {
    pub fn open(dir: &Path) -> io::Result<Option<Self>> {
        let Some(inner) = if_present(File::open(mount_point(dir)))? else { return Ok(None) };
        let is_mounted = rustix::fs::fstatfs(&inner)?.f_type == libc::NSFS_MAGIC;
        let outer = File::open(CURRENT)?;
        Ok(is_mounted.then_some(Self { inner, outer }))
    }

    pub fn open_or_create(dir: &Path) -> io::Result<Self> {
        if let Some(namespace) = Self::open(dir)? {
            return Ok(namespace);
        }
        let path = mount_point(dir);
        File::create(&path)?;
        let create = move || {
            // SAFETY: this flag leaves the descriptor table alone.
            unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET)? };
            rustix::mount::mount_bind(CURRENT, path)
        };
        std::thread::spawn(create).join().expect("it does not panic")?;
        Self::open(dir)?.ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    pub fn remove(dir: &Path) -> anyhow::Result<()> {
        match rustix::mount::unmount(mount_point(dir), UnmountFlags::DETACH) {
            Ok(()) | Err(Errno::INVAL | Errno::NOENT) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Runs `work` with this thread inside. The sockets and processes that it makes stay there, and
    /// so would a thread.
    pub fn enter<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        struct Leave<'a>(&'a File);
        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                // A thread that stayed would do the server's other work in the wrong network.
                if move_to(self.0).is_err() {
                    std::process::abort();
                }
            }
        }
        move_to(&self.inner)?;
        let _leave = Leave(&self.outer);
        work()
    }
}

impl AsFd for Namespace {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner.as_fd()
    }
}

fn move_to(namespace: &File) -> io::Result<()> {
    Ok(move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?)
}

fn mount_point(dir: &Path) -> PathBuf {
    dir.join("namespace")
}
