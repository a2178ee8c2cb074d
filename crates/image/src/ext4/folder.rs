//! Makes an ext4 file system from a folder on this machine.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fs_err::File;
use fs_err::os::unix::fs::FileExt;
use rustix::fs::{FileType, lgetxattr, llistxattr, major, minor};
use rustix::io::Errno;
use tempfile::NamedTempFile;

use crate::error::{Error, Result};
use crate::tree::{Attributes, Content, Device, Kind, Node, NodeId, Piece, ROOT, Time, Tree};

/// The most that Linux allows in an extended attribute, or in a list of their names.
const XATTR_BYTES: usize = 1 << 16;

/// Makes `out` a sparse file of [`ROOT_DISK_BYTES`](crate::ROOT_DISK_BYTES) that holds a copy of
/// `tree`, without its sockets. `out` appears only once it is whole. Blocks.
///
/// The disk's root folder takes the owner and mode of `tree` itself.
pub fn make_ext4(tree: &Path, out: &Path) -> Result<(), Error> {
    make(tree, out).map_err(|e| e.context(format!("cannot make a disk of {}", tree.display())))
}

fn make(root: &Path, out: &Path) -> Result<()> {
    let (tree, files) = scan(&fs_err::canonicalize(root)?)?;
    let out = std::path::absolute(out)?;
    let disk = NamedTempFile::new_in(out.parent().unwrap_or(&out))?;
    let mut open: Option<(NodeId, File)> = None;
    super::write(tree, b"folder", disk.as_file(), |id, buffer, at| {
        let file = match open.take() {
            Some((open, file)) if open == id => file,
            _ => File::open(&files[&id])?,
        };
        open.insert((id, file)).1.read_exact_at(buffer, at)
    })?;
    disk.persist(out).map_err(io::Error::from)?;
    Ok(())
}

/// The tree under `root`, and a path for each of its regular files.
fn scan(root: &Path) -> Result<(Tree, HashMap<NodeId, PathBuf>)> {
    let (mut tree, mut files, mut seen) = (Tree::new(), HashMap::new(), HashMap::new());
    let mut buffer = vec![0; XATTR_BYTES];
    tree[ROOT].attributes = attributes(root, &fs_err::metadata(root)?, &mut buffer)?;
    let mut folders = vec![(ROOT, root.to_owned())];
    while let Some((parent, folder)) = folders.pop() {
        for entry in fs_err::read_dir(folder)? {
            let entry = entry?;
            let (path, name, metadata) = (entry.path(), entry.file_name(), entry.metadata()?);
            let identity = (metadata.dev(), metadata.ino());
            if let Some(&id) = seen.get(&identity) {
                tree.link(parent, name.as_bytes(), id);
                continue;
            }
            let Some(kind) = kind(&path, &metadata, parent)? else { continue };
            let attributes = attributes(&path, &metadata, &mut buffer)?;
            let id = tree.add(parent, name.as_bytes(), Node { attributes, kind });
            if metadata.is_dir() {
                folders.push((id, path));
                continue;
            }
            if metadata.nlink() > 1 {
                seen.insert(identity, id);
            }
            if metadata.is_file() {
                files.insert(id, path);
            }
        }
    }
    Ok((tree, files))
}

fn kind(path: &Path, metadata: &Metadata, parent: NodeId) -> Result<Option<Kind>> {
    let (size, number) = (metadata.len(), (major(metadata.rdev()), minor(metadata.rdev())));
    Ok(Some(match FileType::from_raw_mode(metadata.mode()) {
        FileType::RegularFile => {
            let whole = (size > 0).then_some(Piece { offset: 0, length: size, source: 0 });
            Kind::File(Content { size, pieces: whole.into_iter().collect() })
        }
        FileType::Directory => Kind::directory(parent),
        FileType::Symlink => Kind::Symlink(fs_err::read_link(path)?.into_os_string().into_vec()),
        FileType::CharacterDevice => Kind::Device(Device::Char(number)),
        FileType::BlockDevice => Kind::Device(Device::Block(number)),
        FileType::Fifo => Kind::Device(Device::Fifo),
        FileType::Socket | FileType::Unknown => return Ok(None),
    }))
}

fn attributes(path: &Path, metadata: &Metadata, buffer: &mut [u8]) -> Result<Attributes> {
    let names = match llistxattr(path, &mut *buffer) {
        Err(Errno::NOTSUP) => Vec::new(),
        length => buffer[..length?].to_vec(),
    };
    let mut xattrs = Vec::new();
    // An SELinux label belongs to this machine's policy, and not to the file.
    for name in names.split(|&b| b == 0).filter(|n| !matches!(*n, b"" | b"security.selinux")) {
        let length = lgetxattr(path, name, &mut *buffer)?;
        xattrs.push((name.to_vec(), buffer[..length].to_vec()));
    }
    Ok(Attributes {
        mode: (metadata.mode() & 0o7777) as u16,
        uid: metadata.uid(),
        gid: metadata.gid(),
        mtime: Time { seconds: metadata.mtime(), nanos: metadata.mtime_nsec() as u32 },
        xattrs,
    })
}
