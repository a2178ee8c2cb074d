//! Removing and copying whole trees. Neither follows a symlink, and neither recurses: a deep tree
//! must not overflow the stack of PID 1.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::fs::{self, DirBuilder, File, Metadata};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{
    DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, lchown, symlink,
};
use std::path::{Path, PathBuf};

use glac_protocol::message::Time;
use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, XattrFlags};
use rustix::io::Errno;

use super::HARMLESS;
use super::change::set_modified;

pub fn remove(path: &Path) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // The folders being emptied, each with its name in the one before.
    let mut open = Vec::from_iter(unlink_or_open(CWD, &path)?.map(|dir| (dir, path)));
    while let Some((dir, _)) = open.last_mut() {
        let Some(entry) = dir.next().transpose()? else {
            let name = open.pop().map(|(_, name)| name).unwrap_or_default();
            let parent = open.last().map_or(Ok(CWD), |(dir, _)| dir.fd())?;
            rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?;
            continue;
        };
        let name = entry.file_name();
        if name != c"." && name != c".." {
            match unlink_or_open(dir.fd()?, name) {
                Ok(inner) => open.extend(inner.map(|dir| (dir, name.to_owned()))),
                // Something else removed it first.
                Err(Errno::NOENT) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
    Ok(())
}

/// Removes anything but a folder with entries, which it opens.
fn unlink_or_open(parent: BorrowedFd<'_>, name: &CStr) -> Result<Option<Dir>, Errno> {
    match rustix::fs::unlinkat(parent, name, AtFlags::empty()) {
        Err(Errno::ISDIR) => {}
        unlinked => return unlinked.map(|()| None),
    }
    match rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR) {
        Err(Errno::NOTEMPTY) => {}
        removed => return removed.map(|()| None),
    }
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Dir::new(rustix::fs::openat(parent, name, flags, Mode::empty())?).map(Some)
}

/// Copies `from` to the unused name `to`, with modes, times, hard links and, where allowed, owners
/// and extended attributes.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    copy_all(vec![(from.to_owned(), to.to_owned(), false)])
}

/// The same for what one folder holds, into another.
pub fn copy_content(from: &Path, to: &Path) -> io::Result<()> {
    copy_all(entries(from, to)?)
}

/// From, to, and whether it is a folder that has been filled, and lacks only its attributes.
type Task = (PathBuf, PathBuf, bool);

fn entries(from: &Path, to: &Path) -> io::Result<Vec<Task>> {
    fs::read_dir(from)?.map(|it| it.map(|it| (it.path(), to.join(it.file_name()), false))).collect()
}

fn copy_all(mut work: Vec<Task>) -> io::Result<()> {
    let mut linked = BTreeMap::new();
    while let Some((from, to, filled)) = work.pop() {
        let found = fs::symlink_metadata(&from)?;
        if found.is_dir() && !filled {
            DirBuilder::new().mode(0o700).create(&to)?;
            work.push((from.clone(), to.clone(), true));
            work.extend(entries(&from, &to)?);
            continue;
        }
        if !found.is_dir() && found.nlink() > 1 {
            let first = linked.entry((found.dev(), found.ino())).or_insert_with(|| to.clone());
            if *first != to {
                fs::hard_link(first, to)?;
                continue;
            }
        }
        if found.is_file() {
            let mut source = File::options().read(true).custom_flags(HARMLESS).open(&from)?;
            io::copy(
                &mut source,
                &mut File::options().write(true).create_new(true).mode(0o600).open(&to)?,
            )?;
        } else if found.is_symlink() {
            symlink(fs::read_link(&from)?, &to)?;
        } else if !found.is_dir() {
            let kind = FileType::from_raw_mode(found.mode());
            rustix::fs::mknodat(CWD, &to, kind, Mode::empty(), found.rdev())?;
        }
        copy_attributes(&from, &found, &to)?;
    }
    Ok(())
}

pub fn copy_attributes(path: &Path, from: &Metadata, to: &Path) -> io::Result<()> {
    // As with `mv`, what cannot keep its owner becomes the caller's and loses its set-id bits.
    let kept = if lchown(to, Some(from.uid()), Some(from.gid())).is_ok() { 0o7777 } else { 0o1777 };
    if !from.is_symlink() {
        fs::set_permissions(to, fs::Permissions::from_mode(from.mode() & kept))?;
    }
    copy_extended_attributes(path, to);
    set_modified(to, Time { seconds: from.mtime(), nanos: from.mtime_nsec() as u32 }, false)
}

/// Those that cannot be read or set are left out.
fn copy_extended_attributes(from: &Path, to: &Path) {
    const MOST: usize = 64 << 10;
    let Ok(length @ 1..) = rustix::fs::llistxattr(from, &mut [0; 0]) else { return };
    let (mut names, mut value) = (vec![0; length], vec![0; MOST]);
    let length = rustix::fs::llistxattr(from, &mut names[..]).unwrap_or_default();
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        if let Ok(length) = rustix::fs::lgetxattr(from, name, &mut value[..]) {
            let _ = rustix::fs::lsetxattr(to, name, &value[..length], XattrFlags::empty());
        }
    }
}
