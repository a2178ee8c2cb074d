//! Writing a file, in one step wherever that is possible.
//!
//! The new content goes into a file with no name (`O_TMPFILE`), which vanishes by itself if the
//! upload or the whole guest dies. A commit flushes it, gives it a name, renames it over the old
//! file, and flushes the folder.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{
    FileExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown,
};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use glac_protocol::message::{Entry, Fault};
use rustix::fs::{
    Access, AtFlags, CWD, StatxAttributes, StatxFlags, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT,
};

use super::HARMLESS;
use super::caller::{Caller, as_root};
use super::change::{Draft, flush, flush_parent, make_parents, parent_of, permissions};
use super::entry::describe;
use super::read::is_synthetic;
use crate::fault::{Context, refusal};

/// The kernel's own limit on following symlinks.
const MAX_LINKS: usize = 40;

pub struct Upload {
    caller: Arc<Caller>,
    file: File,
    path: PathBuf,
    mode: Option<Permissions>,
    method: Method,
    /// A failed write leaves a hole, so the upload must not be committed.
    failure: OnceLock<Fault>,
}

enum Method {
    InPlace,
    Replace {
        old: Option<Box<Metadata>>,
        /// The new file's name, on a file system that has no files without one.
        draft: Option<Draft>,
    },
}

impl Upload {
    pub fn open(
        caller: &Arc<Caller>,
        path: &Path,
        mode: Option<u32>,
        in_place: bool,
    ) -> io::Result<Self> {
        let mode = mode.map(permissions).transpose()?;
        let (path, old) = follow(path)?;
        match &old {
            None => make_parents(&path)?,
            Some(old) if old.is_dir() => return Err(io::Error::from_raw_os_error(libc::EISDIR)),
            Some(old) if old.file_type().is_fifo() || old.file_type().is_socket() => {
                return Err(refusal("it is a FIFO or a socket; write to it with a command"));
            }
            Some(old) => {
                rustix::fs::accessat(CWD, &path, Access::WRITE_OK, AtFlags::EACCESS)?;
                let changes_mode =
                    mode.as_ref().is_some_and(|new| new.mode() != old.mode() & 0o7777);
                if changes_mode && is_stranger(caller, old) {
                    return Err(io::Error::from_raw_os_error(libc::EPERM));
                }
            }
        }

        let mut options = File::options();
        options.write(true).custom_flags(HARMLESS);
        let (file, method) = if in_place {
            (options.create(old.is_none()).mode(0o644).open(&path)?, Method::InPlace)
        } else if old.as_ref().map_or(Ok(false), |old| is_fixed(&path, old))? {
            (options.truncate(true).open(&path)?, Method::InPlace)
        } else {
            let (file, draft) = create_unseen(&path)?;
            (file, Method::Replace { old: old.map(Box::new), draft })
        };
        Ok(Self { caller: caller.clone(), file, path, mode, method, failure: OnceLock::new() })
    }

    pub fn write(&self, offset: u64, data: &[u8]) -> Result<(), Fault> {
        let _rights = self.caller.assume()?;
        (self.file.write_all_at(data, offset))
            .context(format_args!("cannot write {}", self.path.display()))
            .map_err(|fault| self.failure.get_or_init(|| fault).clone())
    }

    pub fn commit(&self) -> Result<Entry, Fault> {
        if let Some(fault) = self.failure.get() {
            return Err(fault.clone());
        }
        let _rights = self.caller.assume()?;
        match &self.method {
            Method::InPlace => self.finish_in_place(),
            Method::Replace { old, draft } => {
                self.replace(old.as_deref(), draft.as_ref()).map(|()| self.announce())
            }
        }
        .and_then(|()| flush_parent(&self.path))
        .and_then(|()| describe(&self.caller, &self.path))
        .context(format_args!("cannot write {}", self.path.display()))
    }

    /// Its content was written before it had a name. Setting its time alone counts as a write to inotify.
    fn announce(&self) {
        let at = |tv_nsec| Timespec { tv_sec: 0, tv_nsec };
        let times = Timestamps { last_access: at(UTIME_OMIT), last_modification: at(UTIME_NOW) };
        let _ = rustix::fs::utimensat(CWD, &self.path, &times, AtFlags::SYMLINK_NOFOLLOW);
    }

    fn finish_in_place(&self) -> io::Result<()> {
        if let Some(mode) = &self.mode
            && mode.mode() != self.file.metadata()?.mode() & 0o7777
        {
            self.file.set_permissions(mode.clone())?;
        }
        flush(&self.file)
    }

    fn replace(&self, old: Option<&Metadata>, draft: Option<&Draft>) -> io::Result<()> {
        let mode =
            self.mode.as_ref().map(Permissions::mode).or(old.map(Metadata::mode)).unwrap_or(0o644);
        let set_mode = |mask| self.file.set_permissions(Permissions::from_mode(mode & mask));
        if let Some(old) = old {
            let new = self.file.metadata()?;
            if (new.uid(), new.gid()) != (old.uid(), old.gid()) {
                as_root(|| fchown(&self.file, Some(old.uid()), Some(old.gid())))?;
            }
        }
        // As in any write, content from someone else does not get to run as the file's owner.
        if old.is_some_and(|old| is_stranger(&self.caller, old)) {
            as_root(|| set_mode(0o777))?;
        } else {
            set_mode(0o7777)?;
        }
        flush(&self.file)?;

        if let Some(draft) = draft {
            return fs::rename(draft.path(), &self.path);
        }
        // Linking a descriptor takes a capability. The folder is held by descriptor too, and the
        // caller's right to write in it is checked first.
        let folder =
            File::options().read(true).custom_flags(libc::O_PATH).open(parent_of(&self.path)?)?;
        rustix::fs::accessat(&folder, ".", Access::WRITE_OK, AtFlags::EACCESS)?;
        let link = |path: &Path| {
            let name = path.file_name().unwrap_or_default();
            as_root(|| Ok(rustix::fs::linkat(&self.file, "", &folder, name, AtFlags::EMPTY_PATH)?))
        };
        match link(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                let draft = Draft::beside(&self.path)?;
                link(draft.path())?;
                fs::rename(draft.path(), &self.path).inspect_err(|_| {
                    // In a sticky folder the caller cannot remove a file that it has given away.
                    let name = draft.path().file_name().unwrap_or_default();
                    let _ = as_root(|| Ok(rustix::fs::unlinkat(&folder, name, AtFlags::empty())?));
                })
            }
            linked => linked,
        }
    }
}

fn is_stranger(caller: &Caller, file: &Metadata) -> bool {
    ![0, file.uid()].contains(&caller.user.uid)
}

/// Where a write to `path` lands, even through a dangling symlink, and what is there now.
fn follow(path: &Path) -> io::Result<(PathBuf, Option<Metadata>)> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        match fs::symlink_metadata(&path) {
            Ok(found) if found.is_symlink() => {
                // Lets the kernel refuse a link that it would not follow for this user.
                match fs::metadata(&path) {
                    Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                    _ => path = parent_of(&path)?.join(fs::read_link(&path)?),
                }
            }
            Ok(found) => return Ok((path, Some(found))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok((path, None)),
            Err(error) => return Err(error),
        }
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

/// Whether it is something that no other file can take the place of: a device, one of the kernel's
/// own files, or a mount point.
fn is_fixed(path: &Path, found: &Metadata) -> io::Result<bool> {
    let file = File::options().read(true).custom_flags(libc::O_PATH).open(path)?;
    let status = rustix::fs::statx(&file, "", AtFlags::EMPTY_PATH, StatxFlags::empty())?;
    Ok(!found.is_file()
        || status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)
        || is_synthetic(&file)?)
}

fn create_unseen(path: &Path) -> io::Result<(File, Option<Draft>)> {
    let mut options = File::options();
    options.write(true).mode(0o600);
    match options.clone().custom_flags(libc::O_TMPFILE).open(parent_of(path)?) {
        Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => {
            let draft = Draft::beside(path)?;
            Ok((options.create_new(true).open(draft.path())?, Some(draft)))
        }
        file => Ok((file?, None)),
    }
}
