//! Template memory that an old QEMU can open for writing, but not write.
//!
//! Before 8.2, QEMU opens a memory file read-write even to map it privately, and keeps that
//! descriptor. Through it, a guest that took over its VMM could change every sibling. So these
//! versions are given a copy in a sealed memfd, which all copies of the template share.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Weak};

use rustix::fs::{MemfdFlags, SealFlags};
use tokio::sync::Mutex;

#[derive(Debug, Default)]
pub struct SealedCopies(Mutex<Copies>);

#[derive(Debug, Default)]
struct Copies {
    /// By the file's inode and time, since it has many names.
    in_use: HashMap<(u64, i64, i64), Weak<OwnedFd>>,
    /// Spares the copying when sandboxes of one template come and go one at a time.
    latest: Option<Arc<OwnedFd>>,
}

impl SealedCopies {
    pub async fn get(&self, path: &Path) -> anyhow::Result<Arc<OwnedFd>> {
        let file = fs_err::File::open(path)?;
        let about = file.metadata()?;
        let key = (about.ino(), about.mtime(), about.mtime_nsec());
        let mut copies = self.0.lock().await;
        let copy = match copies.in_use.get(&key).and_then(Weak::upgrade) {
            Some(copy) => copy,
            None => Arc::new(tokio::task::spawn_blocking(move || seal(&file)).await??),
        };
        copies.in_use.retain(|_, copy| copy.strong_count() > 0);
        copies.in_use.insert(key, Arc::downgrade(&copy));
        copies.latest = Some(copy.clone());
        Ok(copy)
    }
}

fn seal(file: &fs_err::File) -> io::Result<OwnedFd> {
    let copy =
        rustix::fs::memfd_create("template", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    crate::sparse::copy(file, &copy, || Ok(()))?;
    let seals = SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL;
    rustix::fs::fcntl_add_seals(&copy, seals)?;
    Ok(copy)
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::FileExt;

    use super::*;

    #[tokio::test]
    async fn a_copy_is_equal_shared_between_links_and_cannot_be_written() {
        let dir = tempfile::tempdir().unwrap();
        let (path, link) = (dir.path().join("base"), dir.path().join("link"));
        let file = std::fs::File::create(&path).unwrap();
        file.set_len(1 << 20).unwrap();
        file.write_all_at(b"early", 10).unwrap();
        file.write_all_at(b"late", 500_000).unwrap();
        std::fs::hard_link(&path, &link).unwrap();

        let copies = SealedCopies::default();
        let copy = copies.get(&path).await.unwrap();
        assert!(Arc::ptr_eq(&copy, &copies.get(&link).await.unwrap()));
        let reopened = format!("/proc/self/fd/{}", copy.as_raw_fd());
        assert!(std::fs::read(&reopened).unwrap() == std::fs::read(&path).unwrap());
        let writable = std::fs::File::options().write(true).open(&reopened).unwrap();
        assert!(writable.write_all_at(b"x", 10).is_err());
    }
}
