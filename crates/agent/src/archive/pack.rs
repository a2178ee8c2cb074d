//! `pack PATH…`, which writes an archive to standard output.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use tar::{Builder, EntryType, Header};

use super::about;

struct Packer<W: Write> {
    archive: Builder<W>,
    /// The first name of each file that has several, by device and inode.
    linked: HashMap<(u64, u64), PathBuf>,
}

/// A path with a wildcard may match nothing. Other file systems below a folder are left out.
pub fn pack(paths: &[&str], out: impl Write) -> io::Result<()> {
    let archive = Builder::new(BufWriter::with_capacity(64 << 10, out));
    let mut packer = Packer { archive, linked: HashMap::new() };
    packer.archive.follow_symlinks(false);
    for pattern in paths {
        let found = match pattern.contains(['*', '?', '[']) {
            true => glob::glob(pattern).map_err(io::Error::other)?.flatten().collect(),
            false => vec![PathBuf::from(pattern)],
        };
        for path in found {
            let real = fs::canonicalize(&path).map_err(|error| about(&path, &error))?;
            let metadata = fs::metadata(&real)?;
            let name = path.file_name().filter(|_| !metadata.is_dir()).unwrap_or(".".as_ref());
            packer.add(&real, name.as_ref(), &metadata)?;
        }
    }
    packer.archive.into_inner()?.flush()
}

impl<W: Write> Packer<W> {
    fn add(&mut self, path: &Path, name: &Path, metadata: &Metadata) -> io::Result<()> {
        self.append(path, name, metadata).map_err(|error| about(path, &error))?;
        if !metadata.is_dir() {
            return Ok(());
        }
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let inner = entry.metadata()?;
            if inner.dev() == metadata.dev() && !inner.file_type().is_socket() {
                self.add(&entry.path(), &name.join(entry.file_name()), &inner)?;
            }
        }
        Ok(())
    }

    fn append(&mut self, path: &Path, name: &Path, metadata: &Metadata) -> io::Result<()> {
        if metadata.is_file() && metadata.nlink() > 1 {
            let file = (metadata.dev(), metadata.ino());
            let first = self.linked.entry(file).or_insert_with(|| name.into());
            if first != name {
                let mut header = Header::new_gnu();
                header.set_metadata(metadata);
                header.set_entry_type(EntryType::Link);
                header.set_size(0);
                return self.archive.append_link(&mut header, name, first);
            }
        }
        self.archive.append_path_with_name(path, name)
    }
}
