//! Removing and copying whole trees. Neither follows a symlink, and neither recurses: a deep tree
//! must not overflow the stack of PID 1.

use std::ffi::{CStr, CString};
use std::fs::{self, DirBuilder, File, Metadata};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{
    DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, lchown, symlink,
};
use std::path::Path;

use glac_protocol::message::Time;
use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::change::set_modified;
use super::read::HARMLESS;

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

/// Copies `from` to the unused name `to`, with modes, times and, where allowed, owners.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    // A folder comes up twice. It gets its attributes the second time, when it has been filled.
    let mut work = vec![(from.to_owned(), to.to_owned(), false)];
    while let Some((from, to, filled)) = work.pop() {
        let found = fs::symlink_metadata(&from)?;
        if found.is_dir() && !filled {
            DirBuilder::new().mode(0o700).create(&to)?;
            work.push((from.clone(), to.clone(), true));
            for entry in fs::read_dir(from)? {
                let entry = entry?;
                work.push((entry.path(), to.join(entry.file_name()), false));
            }
            continue;
        }
        if found.is_file() {
            let mut source = File::options().read(true).custom_flags(HARMLESS).open(from)?;
            io::copy(
                &mut source,
                &mut File::options().write(true).create_new(true).mode(0o600).open(&to)?,
            )?;
        } else if found.is_symlink() {
            symlink(fs::read_link(from)?, &to)?;
        } else if !found.is_dir() {
            let kind = FileType::from_raw_mode(found.mode());
            rustix::fs::mknodat(CWD, &to, kind, Mode::empty(), found.rdev())?;
        }
        copy_attributes(&found, &to)?;
    }
    Ok(())
}

fn copy_attributes(from: &Metadata, to: &Path) -> io::Result<()> {
    // As with `mv`, what cannot keep its owner becomes the caller's and loses its set-id bits.
    let kept = if lchown(to, Some(from.uid()), Some(from.gid())).is_ok() { 0o7777 } else { 0o1777 };
    if !from.is_symlink() {
        fs::set_permissions(to, fs::Permissions::from_mode(from.mode() & kept))?;
    }
    set_modified(to, Time { seconds: from.mtime(), nanos: from.mtime_nsec() as u32 }, false)
}
