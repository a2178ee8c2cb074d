//! An SFTP server on standard input and output, so that an image needs none.
//!
//! It is a process of its own that runs as the user, and each request is one or two system calls.
//! The requests are those of draft-ietf-secsh-filexfer-02, and of OpenSSH's `PROTOCOL` file.

mod listing;
mod wire;

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, Permissions, ReadDir};
use std::io::{self, BufReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, OFlags, RenameFlags, Timespec, Timestamps};

use self::wire::{Attributes, Fields, Packet, Status, kind};
use crate::accounts::Accounts;
use crate::fault::describe;

const SPOKEN_VERSION: u32 = 3;
const LONGEST_PACKET: usize = 256 << 10;
const LONGEST_DATA: usize = LONGEST_PACKET - 1024;
const NAMES_AT_ONCE: usize = 100;

/// Each is `NAME@openssh.com`, with its version.
const EXTENSIONS: [(&str, &str); 5] =
    [("posix-rename", "1"), ("statvfs", "2"), ("hardlink", "1"), ("fsync", "1"), ("limits", "1")];

enum Open {
    File(File),
    Folder(ReadDir),
}

#[derive(Default)]
struct Server {
    open: BTreeMap<Vec<u8>, Open>,
    handles_given: u64,
}

pub fn serve() -> io::Result<()> {
    let mut input = BufReader::new(io::stdin().lock());
    // The standard library's own would look through every answer for ends of lines.
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (mut server, mut length, mut packet) = (Server::default(), [0; 4], Vec::new());
    while input.read_exact(&mut length).is_ok() {
        let length = u32::from_be_bytes(length) as usize;
        if !(5..=LONGEST_PACKET).contains(&length) {
            return Err(io::Error::other(format!("an SFTP packet cannot have {length} bytes")));
        }
        packet.resize(length, 0);
        input.read_exact(&mut packet)?;
        let mut fields = Fields(&packet[1..]);
        let id = fields.u32()?;
        let answer = server.answer(packet[0], fields).unwrap_or_else(|error| failure(&error));
        // The first exchange has versions where the others have ids.
        let id = if packet[0] == kind::INIT { SPOKEN_VERSION } else { id };
        output.write_all(&answer.finish(id))?;
    }
    Ok(())
}

impl Server {
    fn answer(&mut self, request: u8, mut it: Fields) -> io::Result<Packet> {
        use kind::*;
        let described = |file| Packet::new(ATTRS).attributes(&file);
        let named = |path: PathBuf| {
            let path = path.as_os_str().as_bytes();
            Packet::new(NAME).u32(1).string(path).string(path).u32(0)
        };
        match request {
            INIT => {
                let offer = |it: Packet, (name, version)| {
                    it.string(format!("{name}@openssh.com")).string(version)
                };
                return Ok(EXTENSIONS.into_iter().fold(Packet::new(VERSION), offer));
            }
            OPEN => {
                return Ok(self.keep(Open::File(open(it.path()?, it.u32()?, it.attributes()?)?)));
            }
            OPENDIR => return Ok(self.keep(Open::Folder(fs::read_dir(it.path()?)?))),
            READ => return read(self.file(it.string()?)?, it.u64()?, it.u32()?),
            READDIR => return self.list(it.string()?),
            STAT => return fs::metadata(it.path()?).map(described),
            LSTAT => return fs::symlink_metadata(it.path()?).map(described),
            FSTAT => return self.file(it.string()?)?.metadata().map(described),
            REALPATH => return real_path(it.path()?).map(named),
            READLINK => return fs::read_link(it.path()?).map(named),
            EXTENDED => return self.extension(it),

            CLOSE => self.open.remove(it.string()?).map(drop).ok_or_else(bad_handle),
            WRITE => {
                let (file, offset) = (self.file(it.string()?)?, it.u64()?);
                file.write_all_at(it.string()?, offset)
            }
            SETSTAT => change(it.path()?, it.attributes()?),
            FSETSTAT => {
                let (file, mut attributes) = (self.file(it.string()?)?, it.attributes()?);
                // It may be open for writing though its mode forbids that.
                attributes.size.take().map(|size| file.set_len(size)).transpose()?;
                change(format!("/proc/self/fd/{}", file.as_raw_fd()).as_ref(), attributes)
            }
            REMOVE => fs::remove_file(it.path()?),
            RMDIR => fs::remove_dir(it.path()?),
            MKDIR => {
                let path = it.path()?;
                DirBuilder::new().mode(it.attributes()?.mode.unwrap_or(0o777)).create(path)
            }
            RENAME => Ok(rustix::fs::renameat_with(
                CWD,
                it.path()?,
                CWD,
                it.path()?,
                RenameFlags::NOREPLACE,
            )?),
            // OpenSSH has the target first, against the draft, and clients follow it.
            SYMLINK => symlink(it.path()?, it.path()?),
            _ => Err(io::ErrorKind::Unsupported.into()),
        }?;
        Ok(status(Status::Ok, ""))
    }

    fn extension(&self, mut it: Fields) -> io::Result<Packet> {
        let numbers =
            |all: &[u64]| all.iter().copied().fold(Packet::new(kind::EXTENDED_REPLY), Packet::u64);
        match it.string()?.strip_suffix(b"@openssh.com").unwrap_or_default() {
            b"limits" => {
                return Ok(numbers(
                    &[LONGEST_PACKET, LONGEST_DATA, LONGEST_DATA, 0].map(|it| it as u64),
                ));
            }
            b"statvfs" => {
                let fs = rustix::fs::statvfs(it.path()?)?;
                let space = [fs.f_bsize, fs.f_frsize, fs.f_blocks, fs.f_bfree, fs.f_bavail];
                let rest = [fs.f_files, fs.f_ffree, fs.f_favail, fs.f_fsid, fs.f_flag.bits() & 3];
                return Ok(numbers(&[&space[..], &rest, &[fs.f_namemax]].concat()));
            }
            b"posix-rename" => fs::rename(it.path()?, it.path()?),
            b"hardlink" => fs::hard_link(it.path()?, it.path()?),
            b"fsync" => self.file(it.string()?)?.sync_all(),
            _ => Err(io::ErrorKind::Unsupported.into()),
        }?;
        Ok(status(Status::Ok, ""))
    }

    fn keep(&mut self, open: Open) -> Packet {
        self.handles_given += 1;
        let handle = self.handles_given.to_be_bytes();
        self.open.insert(handle.into(), open);
        Packet::new(kind::HANDLE).string(handle)
    }

    fn file(&self, handle: &[u8]) -> io::Result<&File> {
        match self.open.get(handle) {
            Some(Open::File(file)) => Ok(file),
            _ => Err(bad_handle()),
        }
    }

    fn list(&mut self, handle: &[u8]) -> io::Result<Packet> {
        let Some(Open::Folder(folder)) = self.open.get_mut(handle) else {
            return Err(bad_handle());
        };
        // An entry may go between being listed and being looked at.
        let entries = folder.flatten().filter_map(|it| Some((it.file_name(), it.metadata().ok()?)));
        let entries: Vec<_> = entries.take(NAMES_AT_ONCE).collect();
        if entries.is_empty() {
            return Ok(status(Status::End, ""));
        }
        let (accounts, packet) =
            (Accounts::load(), Packet::new(kind::NAME).u32(entries.len() as u32));
        Ok(entries.iter().fold(packet, |packet, (name, file)| {
            let name = name.as_bytes();
            packet.string(name).string(listing::line(&accounts, name, file)).attributes(file)
        }))
    }
}

fn open(path: &Path, flags: u32, attributes: Attributes) -> io::Result<File> {
    let [read, write, others @ ..] = [0, 1, 2, 3, 4, 5].map(|bit| flags >> bit & 1 == 1);
    let others =
        others.into_iter().zip([OFlags::APPEND, OFlags::CREATE, OFlags::TRUNC, OFlags::EXCL]);
    let others =
        others.filter(|(is_set, _)| *is_set).fold(OFlags::NOCTTY, |all, (_, flag)| all | flag);
    let mut options = File::options();
    options.read(read || !write).write(write).custom_flags(others.bits() as i32);
    options.mode(attributes.mode.unwrap_or(0o666)).open(path)
}

fn read(file: &File, offset: u64, len: u32) -> io::Result<Packet> {
    let mut data = vec![0; LONGEST_DATA.min(len as usize)];
    Ok(match file.read_at(&mut data, offset)? {
        0 => status(Status::End, ""),
        len => Packet::new(kind::DATA).string(&data[..len]),
    })
}

/// Clients ask about a folder that they are about to make, so its last part need not exist.
fn real_path(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path).or_else(|error| {
        let path = std::path::absolute(path)?;
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(error)?;
        Ok(fs::canonicalize(folder)?.join(name))
    })
}

fn change(path: &Path, Attributes { size, owner, mode, times }: Attributes) -> io::Result<()> {
    size.map(|size| File::options().write(true).open(path)?.set_len(size)).transpose()?;
    owner.map(|[user, group]| chown(path, Some(user), Some(group))).transpose()?;
    mode.map(|mode| fs::set_permissions(path, Permissions::from_mode(mode & 0o7777)))
        .transpose()?;
    if let Some(times) = times {
        let [last_access, last_modification] =
            times.map(|it| Timespec { tv_sec: it.into(), tv_nsec: 0 });
        rustix::fs::utimensat(
            CWD,
            path,
            &Timestamps { last_access, last_modification },
            AtFlags::empty(),
        )?;
    }
    Ok(())
}

fn bad_handle() -> io::Error {
    io::Error::from_raw_os_error(libc::EBADF)
}

fn failure(error: &io::Error) -> Packet {
    let code = match (error.kind(), error.raw_os_error()) {
        (io::ErrorKind::NotFound | io::ErrorKind::NotADirectory, _) => Status::NoSuchFile,
        (io::ErrorKind::PermissionDenied, _) => Status::PermissionDenied,
        (io::ErrorKind::Unsupported, _) => Status::Unsupported,
        (_, Some(libc::EBADMSG)) => Status::BadMessage,
        _ => Status::Failure,
    };
    status(code, &describe(error))
}

fn status(code: Status, message: &str) -> Packet {
    Packet::new(kind::STATUS).u32(code as u32).string(message).string("en")
}
