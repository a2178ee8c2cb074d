//! Reading and writing the small files of `/etc`, in whose place an image may have anything.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::ptr::{self, NonNull};

use rustix::fs::FallocateFlags;
use rustix::mm::{MapFlags, ProtFlags};

use crate::files::HARMLESS;

const MAX_READ: u64 = 4 << 20;

/// The start of a file, or nothing. A FIFO in its place does not block.
pub fn read(path: impl AsRef<Path>) -> Vec<u8> {
    let mut content = Vec::with_capacity(4096);
    let file = File::options().read(true).custom_flags(HARMLESS).open(path);
    let _ = file.and_then(|file| file.take(MAX_READ).read_to_end(&mut content));
    content
}

/// Makes `path` an ordinary file with this content. On a full disk it keeps what it had.
pub fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(old) if old.is_file() && old.nlink() == 1 => {
            if read(path) == content {
                return Ok(());
            }
        }
        Ok(old) if old.is_dir() => fs::remove_dir(path)?,
        // Writing through a link of either kind would change some other file.
        Ok(_) => fs::remove_file(path)?,
        Err(_) => path.parent().map_or(Ok(()), fs::create_dir_all)?,
    }
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    let len = content.len() as u64;
    if len > file.metadata()?.len() {
        rustix::fs::fallocate(&file, FallocateFlags::KEEP_SIZE, 0, len)?;
    }
    file.write_all_at(content, 0)?;
    file.set_len(len)
}

/// A file whose pages are mapped and already dirty, so that changing them is a copy in memory.
///
/// A `write` would run the file system's journalling code, which an emulator takes many
/// milliseconds to translate in each new copy of a guest. The kernel writes the pages out later.
pub struct Mapped {
    file: File,
    bytes: NonNull<[u8]>,
}

// SAFETY: it owns its mapping, which belongs to no one thread.
unsafe impl Send for Mapped {}

impl Mapped {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        let len = file.metadata()?.len() as usize;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start =
            unsafe { rustix::mm::mmap(ptr::null_mut(), len, access, MapFlags::SHARED, &file, 0)? };
        let start = NonNull::new(start.cast()).ok_or(io::ErrorKind::AddrNotAvailable)?;
        let mapped = Self { file, bytes: NonNull::slice_from_raw_parts(start, len) };
        // SAFETY: this is the mapping's own range, and populating it changes no byte.
        unsafe {
            rustix::mm::madvise(start.as_ptr().cast(), len, rustix::mm::Advice::LinuxPopulateWrite)?
        };
        Ok(mapped)
    }

    /// Replaces the content, if it has the same length and the file is still in place.
    pub fn overwrite(&mut self, content: &[u8]) -> bool {
        let len = self.bytes.len();
        let fits = content.len() == len
            && rustix::fs::fstat(&self.file)
                .is_ok_and(|f| f.st_nlink > 0 && f.st_size as usize == len);
        if fits {
            // SAFETY: the mapping and the file behind it are both `len` bytes long, and no command
            // runs yet that could shorten the file.
            unsafe { ptr::copy_nonoverlapping(content.as_ptr(), self.bytes.as_ptr().cast(), len) };
        }
        fits
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing else points into it.
        let _ = unsafe { rustix::mm::munmap(self.bytes.as_ptr().cast(), self.bytes.len()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_replaced_and_its_target_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let path = |name| dir.path().join(name);
        fs::write(path("other"), "other").unwrap();
        fs::hard_link(path("other"), path("hard")).unwrap();
        std::os::unix::fs::symlink("other", path("soft")).unwrap();
        std::os::unix::fs::symlink("nowhere/at/all", path("dangling")).unwrap();
        for name in ["hard", "soft", "dangling", "etc/new"] {
            write(&path(name), b"new").unwrap();
            assert_eq!(fs::read(path(name)).unwrap(), b"new");
        }
        assert_eq!(fs::read(path("other")).unwrap(), b"other");
    }

    #[test]
    fn a_mapped_file_takes_only_content_of_its_own_length() {
        let file = tempfile::NamedTempFile::new().unwrap();
        write(file.path(), b"old").unwrap();
        let mut mapped = Mapped::open(file.path()).unwrap();
        assert!(mapped.overwrite(b"new") && !mapped.overwrite(b"longer"));
        assert_eq!(fs::read(file.path()).unwrap(), b"new");
        write(file.path(), b"").unwrap();
        assert!(!mapped.overwrite(b"new"));
    }
}
