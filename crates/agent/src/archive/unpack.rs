//! `unpack TO OWNER MODE`, which reads an archive from standard input.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{CWD, FileType, Mode, makedev, mknodat};
use tar::{Archive, Entry, EntryType};

use super::about;
use crate::accounts::Accounts;

struct Unpacker<'a> {
    to: &'a Path,
    owner: Option<(u32, u32)>,
    mode: Option<u32>,
}

/// An empty `owner` or `mode` leaves the archive's own. A file that is dated 0 is dated now.
pub fn unpack(archive: impl Read, to: &str, owner: &str, mode: &str) -> io::Result<()> {
    let owner = match owner {
        "" => None,
        // As in Docker, where a number alone is the group's too.
        _ if let Ok(number) = owner.parse() => Some((number, number)),
        _ => {
            let user = Accounts::load().user(Some(owner)).map_err(io::Error::other)?;
            Some((user.uid, user.gid))
        }
    };
    let unpacker = Unpacker { to: to.as_ref(), owner, mode: u32::from_str_radix(mode, 8).ok() };
    if to.ends_with('/') {
        unpacker.make_folder(unpacker.to).map_err(|error| about(unpacker.to, &error))?;
    }
    let mut is_folder = unpacker.to.is_dir();
    for (index, entry) in Archive::new(archive).entries()?.enumerate() {
        let entry = entry.map_err(|error| about("reading the tar archive".as_ref(), &error))?;
        is_folder |= index == 0 && entry.header().entry_type().is_dir();
        let path = match (is_folder, index) {
            (true, _) => unpacker.within(&entry.path()?)?,
            (false, 0) => to.into(),
            _ => return Err(io::Error::other(format!("for several files, {to} must end in /"))),
        };
        unpacker.place(entry, &path).map_err(|error| about(&path, &error))?;
    }
    Ok(())
}

impl Unpacker<'_> {
    fn within(&self, name: &Path) -> io::Result<PathBuf> {
        name.components().try_fold(self.to.to_owned(), |path, part| match part {
            Component::Normal(part) => Ok(path.join(part)),
            Component::ParentDir => Err(about(name, &io::Error::other("it leads upwards"))),
            _ => Ok(path),
        })
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let missing = Vec::from_iter(path.ancestors().take_while(|it| !it.is_dir()));
        missing.into_iter().rev().try_for_each(|folder| {
            fs::create_dir(folder)?;
            self.owner.map_or(Ok(()), |(uid, gid)| lchown(folder, Some(uid), Some(gid)))
        })
    }

    fn place(&self, mut entry: Entry<impl Read>, path: &Path) -> io::Result<()> {
        let header = entry.header().clone();
        let (kind, target) =
            (header.entry_type(), entry.link_name()?.unwrap_or_default().into_owned());
        // The destination, and a link to a folder, stay as they are.
        let is_kept = kind.is_dir() && path.is_dir() && (path == self.to || path.is_symlink());
        if is_kept || kind.is_pax_global_extensions() {
            return Ok(());
        }
        self.make_folder(path.parent().filter(|it| *it != "").unwrap_or(".".as_ref()))?;
        if fs::symlink_metadata(path).is_ok_and(|old| !old.is_dir()) {
            fs::remove_file(path)?;
        }
        let node = |kind| {
            let [major, minor] = [header.device_major(), header.device_minor()]
                .map(|it| it.ok().flatten().unwrap_or(0));
            io::Result::Ok(mknodat(CWD, path, kind, Mode::empty(), makedev(major, minor))?)
        };
        match kind {
            EntryType::Directory => self.make_folder(path)?,
            EntryType::Link => return fs::hard_link(self.within(&target)?, path),
            EntryType::Symlink => symlink(target, path)?,
            EntryType::Fifo => node(FileType::Fifo)?,
            EntryType::Char => node(FileType::CharacterDevice)?,
            EntryType::Block => node(FileType::BlockDevice)?,
            _ => {
                let mut file = File::create(path)?;
                if io::copy(&mut entry, &mut file)? < entry.size() {
                    return Err(io::Error::other("the archive is cut short"));
                }
                if let seconds @ 1.. = header.mtime()?.min(u32::MAX.into()) {
                    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))?;
                }
            }
        }
        let (uid, gid) = self.owner.unwrap_or((header.uid()? as u32, header.gid()? as u32));
        lchown(path, Some(uid), Some(gid))?;
        if kind.is_symlink() {
            return Ok(());
        }
        fs::set_permissions(path, Permissions::from_mode(self.mode.unwrap_or(header.mode()?)))
    }
}
