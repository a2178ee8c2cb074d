//! Changes to names and attributes. Each is on the disk when it returns.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use glac_protocol::message::Time;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT};
use rustix::rand::GetRandomFlags;

use super::caller::as_root;
use super::{HARMLESS, tree};
use crate::fault::refusal;

/// An unused name beside a path, for something that is about to be renamed over it. Whatever still
/// has the name when this is dropped is removed.
pub struct Draft(PathBuf);

/// How the name of one begins.
pub const DRAFT: &str = ".glac-";

impl Draft {
    pub fn beside(path: &Path) -> io::Result<Self> {
        let mut random = [0; 8];
        rustix::rand::getrandom(&mut random, GetRandomFlags::INSECURE)?;
        Ok(Self(parent_of(path)?.join(format!("{DRAFT}{:016x}", u64::from_ne_bytes(random)))))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = tree::remove(&self.0);
    }
}

pub fn set_attributes(
    path: &Path,
    mode: Option<u32>,
    size: Option<u64>,
    modified: Option<Time>,
) -> io::Result<()> {
    let mode = mode.map(permissions).transpose()?;
    let follow = mode.is_some() || size.is_some();
    if let Some(size) = size {
        if !fs::metadata(path)?.is_file() {
            return Err(refusal("only a regular file has a size to set"));
        }
        File::options().write(true).custom_flags(HARMLESS).open(path)?.set_len(size)?;
    }
    if let Some(mode) = mode {
        fs::set_permissions(path, mode)?;
    }
    if let Some(time) = modified {
        set_modified(path, time, follow)?;
    }
    let found = if follow { fs::metadata(path) } else { fs::symlink_metadata(path) }?;
    if found.is_file() || found.is_dir() { flush_path(path) } else { flush_parent(path) }
}

pub fn set_modified(path: &Path, time: Time, follow: bool) -> io::Result<()> {
    let times = Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec: time.seconds, tv_nsec: time.nanos.into() },
    };
    let flags = if follow { AtFlags::empty() } else { AtFlags::SYMLINK_NOFOLLOW };
    Ok(rustix::fs::utimensat(CWD, path, &times, flags)?)
}

/// A folder that exists already keeps its mode.
pub fn make_dir(path: &Path, mode: Option<u32>) -> io::Result<()> {
    let mode = mode.map(permissions).transpose()?;
    make_parents(path)?;
    if make_one(path, mode.as_ref().map_or(0o755, Permissions::mode))? {
        // The umask has taken bits from the mode.
        mode.map_or(Ok(()), |mode| fs::set_permissions(path, mode))?;
        flush_path(path)?;
        flush_parent(path)?;
    }
    Ok(())
}

pub fn make_parents(path: &Path) -> io::Result<()> {
    let absent = |dir: &&Path| fs::metadata(dir).is_err_and(|e| e.kind() == ErrorKind::NotFound);
    let missing: Vec<_> = path.ancestors().skip(1).take_while(absent).collect();
    for dir in missing.into_iter().rev() {
        if make_one(dir, 0o755)? {
            flush_parent(dir)?;
        }
    }
    Ok(())
}

/// Says whether the folder is new.
fn make_one(path: &Path, mode: u32) -> io::Result<bool> {
    match DirBuilder::new().mode(mode).create(path) {
        Ok(()) => Ok(true),
        Err(_) if path.is_dir() => Ok(false),
        Err(error) => Err(error),
    }
}

pub fn make_symlink(path: &Path, target: &Path) -> io::Result<()> {
    if target.as_os_str().is_empty() {
        return Err(refusal("its target is empty"));
    }
    make_parents(path)?;
    let draft = Draft::beside(path)?;
    symlink(target, draft.path())?;
    fs::rename(draft.path(), path)?;
    flush_parent(path)
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    // A move that cannot start makes no folders.
    fs::symlink_metadata(from)?;
    let (source, _) = (parent_of(from)?, parent_of(to)?);
    make_parents(to)?;
    match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            rustix::fs::accessat(CWD, source, rustix::fs::Access::WRITE_OK, AtFlags::EACCESS)?;
            if fs::symlink_metadata(from)?.is_dir()
                && fs::canonicalize(parent_of(to)?)?.starts_with(fs::canonicalize(from)?)
            {
                return Err(refusal("a folder cannot be moved into itself"));
            }
            let draft = Draft::beside(to)?;
            tree::copy(from, draft.path())?;
            // The original goes only once the copy is safe.
            rustix::fs::syncfs(open_to_flush(parent_of(to)?)?)?;
            fs::rename(draft.path(), to)?;
            flush_parent(to)?;
            tree::remove(from)?;
        }
        renamed => renamed.and_then(|()| flush_parent(to))?,
    }
    flush_parent(from)
}

pub fn remove(path: &Path, recursive: bool) -> io::Result<()> {
    parent_of(path)?;
    if recursive {
        tree::remove(path)?;
    } else if fs::symlink_metadata(path)?.is_dir() {
        fs::remove_dir(path).map_err(|error| match error.kind() {
            ErrorKind::DirectoryNotEmpty => refusal("the folder is not empty; ask for `recursive`"),
            _ => error,
        })?;
    } else {
        fs::remove_file(path)?;
    }
    flush_parent(path)
}

pub fn permissions(mode: u32) -> io::Result<Permissions> {
    if mode > 0o7777 {
        return Err(refusal(format!("the mode {mode:o} is above 7777")));
    }
    Ok(Permissions::from_mode(mode))
}

/// The folder that holds `path`, which must end in a name.
pub fn parent_of(path: &Path) -> io::Result<&Path> {
    (path.file_name().and(path.parent()))
        .ok_or_else(|| refusal("the path must end in a name, not in / or .."))
}

pub fn flush(file: &File) -> io::Result<()> {
    match file.sync_all() {
        // Devices and the kernel's own files have nothing to flush.
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
        flushed => flushed,
    }
}

pub fn flush_parent(path: &Path) -> io::Result<()> {
    flush_path(path.parent().unwrap_or(path))
}

fn flush_path(path: &Path) -> io::Result<()> {
    flush(&open_to_flush(path)?)
}

/// A caller may change what it may not read.
fn open_to_flush(path: &Path) -> io::Result<File> {
    let open = || File::options().read(true).custom_flags(HARMLESS).open(path);
    open().or_else(|_| as_root(open))
}
