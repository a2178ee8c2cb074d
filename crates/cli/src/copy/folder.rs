//! Writing what a hostile guest sends into a local folder, and nowhere else.
//!
//! Every operation takes one name and an open folder. A name is never a path, a folder is never
//! opened through a symlink, and a file is made under a new name and then renamed, which replaces
//! a symlink or hard link instead of writing through it. So no order of entries leads outside.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use glac_types::Entry;
use rustix::fs::{self, AtFlags, Mode, OFlags, ResolveFlags, Timespec, Timestamps};
use rustix::io::Errno;

/// Setuid and setgid are left out: they would lend the guest's programs this user's rights.
const KEPT_BITS: u32 = 0o1777;

#[derive(Debug)]
pub(super) struct Folder(OwnedFd);

/// A file or symlink under a temporary name. It is removed unless it is committed.
#[derive(Debug)]
pub(super) struct Staged<'a> {
    folder: &'a Folder,
    name: Option<OsString>,
}

impl Folder {
    /// Opens a folder that the user named.
    pub(super) fn open(path: &Path) -> Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = fs::open(path, flags, Mode::empty());
        folder.map(Self).with_context(|| format!("cannot open the folder {}", path.display()))
    }

    /// Opens a folder inside this one, making it if it is missing.
    pub(super) fn child(&self, name: &OsStr) -> Result<Self> {
        check_name(name)?;
        match fs::mkdirat(&self.0, name, Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(error) => return Err(error.into()),
        }
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let confined = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        match fs::openat2(&self.0, name, flags, Mode::empty(), confined) {
            Err(Errno::LOOP | Errno::NOTDIR) => {
                anyhow::bail!("a symlink or file is in the folder's place; remove it first")
            }
            result => Ok(Self(result?)),
        }
    }

    pub(super) fn stage_file(&self) -> Result<(File, Staged<'_>)> {
        let name = temporary_name();
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = fs::openat(&self.0, &name, flags, Mode::RUSR | Mode::WUSR)?;
        Ok((file.into(), Staged { folder: self, name: Some(name) }))
    }

    pub(super) fn symlink(&self, name: &OsStr, entry: &Entry) -> Result<()> {
        let target = entry.target.as_deref().context("the symlink has no target")?;
        let temporary = temporary_name();
        fs::symlinkat(target, &self.0, &temporary)?;
        let staged = Staged { folder: self, name: Some(temporary.clone()) };
        fs::utimensat(&self.0, &temporary, &times(entry), AtFlags::SYMLINK_NOFOLLOW)?;
        staged.commit(name)
    }

    /// Gives a folder from [`Self::child`] its mode and time, once all is in it.
    pub(super) fn finish(self, entry: &Entry) -> Result<()> {
        set_attributes(&self.0, entry)
    }
}

impl Staged<'_> {
    pub(super) fn commit(mut self, name: &OsStr) -> Result<()> {
        check_name(name)?;
        let temporary = self.name.as_ref().expect("it is taken only below");
        fs::renameat(&self.folder.0, temporary, &self.folder.0, name)?;
        self.name = None;
        Ok(())
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            // The failure that led here is the one to report.
            let _ = fs::unlinkat(&self.folder.0, name, AtFlags::empty());
        }
    }
}

pub(super) fn set_attributes(file: impl AsFd, entry: &Entry) -> Result<()> {
    fs::fchmod(&file, Mode::from_raw_mode(entry.mode.bits() & KEPT_BITS))?;
    Ok(fs::futimens(&file, &times(entry))?)
}

pub(super) fn check_name(name: &OsStr) -> Result<()> {
    let bytes = name.as_bytes();
    let is_name = !matches!(bytes, b"" | b"." | b"..") && !bytes.contains(&b'/');
    ensure!(is_name, "the sandbox lists {name:?}, which is no file's name");
    Ok(())
}

fn times(entry: &Entry) -> Timestamps {
    let nanos = entry.modified_at.as_nanosecond();
    let last_modification = Timespec {
        tv_sec: nanos.div_euclid(1_000_000_000) as i64,
        tv_nsec: nanos.rem_euclid(1_000_000_000) as _,
    };
    Timestamps { last_access: Timespec { tv_sec: 0, tv_nsec: fs::UTIME_OMIT }, last_modification }
}

fn temporary_name() -> OsString {
    format!(".glac-{}", hex::encode(&glac_types::random_bytes()[..8])).into()
}
