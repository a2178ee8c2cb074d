//! Disk space set aside, because the way out of a full disk is a deletion, and that must be
//! written down before it frees anything.

use std::path::PathBuf;

use rustix::fs::FallocateFlags;

use crate::store;

#[derive(Debug)]
pub struct Reserve(PathBuf);

impl Reserve {
    const BYTES: u64 = 8 << 20;

    pub fn new(file: PathBuf) -> Self {
        Self(file)
    }

    /// Sets the space aside if there is plenty, and gives it up if there is none.
    pub fn adjust(&self) {
        let Some(Ok(space)) = self.0.parent().map(rustix::fs::statvfs) else { return };
        let free = space.f_bavail * space.f_frsize;
        if free < Self::BYTES / 8 {
            self.release();
        } else if free > 4 * Self::BYTES
            && let Ok(file) = std::fs::File::create_new(&self.0)
        {
            let _ = rustix::fs::fallocate(file, FallocateFlags::empty(), 0, Self::BYTES);
        }
    }

    /// Makes a write, with the reserve if it needs it.
    pub async fn with<T, F>(&self, write: impl Fn() -> F) -> store::Result<T>
    where
        F: Future<Output = store::Result<T>>,
    {
        match write().await {
            Err(error) if error.is_disk_full() => {
                self.release();
                write().await
            }
            written => written,
        }
    }

    fn release(&self) {
        let _ = std::fs::remove_file(&self.0);
    }
}
