//! Reading a file.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use glac_protocol::MAX_DATA;
use glac_protocol::message::Fault;
use rustix::buffer::spare_capacity;

use super::HARMLESS;
use super::entry::nothing_below_a_file;
use crate::fault::{Context, refusal};

/// The longest file that can be read without knowing its size.
pub const MAX_UNSIZED: usize = 8 << 20;

/// Whether the kernel makes the file up as it is read. Its size then means nothing, and it cannot
/// be replaced.
pub fn is_synthetic(file: &File) -> io::Result<bool> {
    use libc::*;
    Ok(matches!(
        rustix::fs::fstatfs(file)?.f_type,
        PROC_SUPER_MAGIC
            | SYSFS_MAGIC
            | CGROUP_SUPER_MAGIC
            | CGROUP2_SUPER_MAGIC
            | DEBUGFS_MAGIC
            | TRACEFS_MAGIC
            | SECURITYFS_MAGIC
    ))
}

pub enum Download {
    Sized { file: File, size: u64, path: PathBuf },
    Whole(Bytes),
}

impl Download {
    pub fn open(path: &Path) -> io::Result<Self> {
        // Before opening, since merely opening a device can have effects.
        let found = fs::metadata(path).map_err(nothing_below_a_file)?;
        if found.is_dir() {
            return Err(io::Error::from_raw_os_error(libc::EISDIR));
        }
        if !found.is_file() {
            return Err(refusal("it is a device, a FIFO or a socket; read it with a command"));
        }
        let file = File::options().read(true).custom_flags(HARMLESS).open(path)?;
        let size = file.metadata()?.len();
        if !is_synthetic(&file)? {
            return Ok(Self::Sized { file, size, path: path.into() });
        }

        let mut content = Vec::with_capacity(4096);
        match file.take(MAX_UNSIZED as u64).read_to_end(&mut content) {
            Ok(MAX_UNSIZED) => {
                Err(refusal("it has no size and is over 8 MiB; read it with a command"))
            }
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
            _ => Ok(Self::Whole(content.into_boxed_slice().into())),
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Sized { size, .. } => *size,
            Self::Whole(content) => content.len() as u64,
        }
    }

    /// The memory that it takes.
    pub fn held(&self) -> usize {
        if let Self::Whole(content) = self { content.len() } else { 0 }
    }

    pub fn read(&self, offset: u64, len: usize) -> Result<Bytes, Fault> {
        let len = len.min(MAX_DATA);
        match self {
            Self::Whole(content) => {
                let start = content.len().min(offset as usize);
                Ok(content.slice(start..content.len().min(start + len)))
            }
            Self::Sized { file, path, .. } => {
                let mut data = Vec::with_capacity(len);
                while data.len() < len {
                    let at = offset.saturating_add(data.len() as u64);
                    let read = rustix::io::pread(file, spare_capacity(&mut data), at);
                    if read.context(format_args!("cannot read {}", path.display()))? == 0 {
                        break;
                    }
                }
                data.truncate(len);
                Ok(data.into())
            }
        }
    }
}
