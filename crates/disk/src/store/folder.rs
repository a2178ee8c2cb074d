//! Where the store keeps its files, and the rules for making them.
//!
//! ```text
//! objects/ab/ab12…   chunks, patches and manifests, named by their BLAKE3 hash
//! cache/ab/ab12…     those that the object store has too
//! outbox/NAME        a head that has yet to be sent there
//! sending/NAME       one that is being sent
//! heads/NAME         the last that was
//! snapshots/NAME     points at a manifest
//! layers/NAME        a disk: points at a manifest, and holds the blocks written since
//! condemned.json     the objects that a joint sweep may be deleting from the object store
//! drafts/…           files being written, which are renamed into place when whole
//! ```

use std::io::{self, IoSlice, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use fs_err::File;
use rustix::io::ReadWriteFlags;
use rustix::rand::GetRandomFlags;

use crate::error::{Error, Result};

/// Space that the store leaves free, so that the database beside it keeps working, and so that
/// flushes and discards, which need a little, can finish.
pub const RESERVE: u64 = 32 << 20;
const MAX_NAME: usize = 128;

pub struct Folder {
    pub objects: PathBuf,
    pub snapshots: PathBuf,
    pub layers: PathBuf,
    pub cache: PathBuf,
    pub outbox: PathBuf,
    pub sending: PathBuf,
    pub heads: PathBuf,
    drafts: PathBuf,
    /// Begins the names of the drafts that may still be in use.
    tag: String,
}

impl Folder {
    pub fn at(dir: &Path) -> Result<Self> {
        Ok(Self {
            objects: dir.join("objects"),
            snapshots: dir.join("snapshots"),
            layers: dir.join("layers"),
            cache: dir.join("cache"),
            outbox: dir.join("outbox"),
            sending: dir.join("sending"),
            heads: dir.join("heads"),
            drafts: dir.join("drafts"),
            tag: format!("{:016x}", random()?),
        })
    }

    pub fn make(&self) -> io::Result<()> {
        [&self.objects, &self.snapshots, &self.layers, &self.cache, &self.drafts]
            .into_iter()
            .chain(self.of_heads())
            .try_for_each(fs_err::create_dir_all)?;
        self.objects.parent().map_or(Ok(()), sync_directory)
    }

    /// In the order that a head passes through them.
    pub fn of_heads(&self) -> [&PathBuf; 3] {
        [&self.outbox, &self.sending, &self.heads]
    }

    pub fn space(&self) -> Result<Space> {
        let it = rustix::fs::statvfs(&self.objects)?;
        let [total, free] =
            [it.f_blocks, it.f_bavail].map(|count| count.saturating_mul(it.f_frsize));
        Ok(Space { total, free: free.saturating_sub(RESERVE) })
    }

    pub fn snapshot(&self, name: &str) -> Result<PathBuf> {
        Ok(self.snapshots.join(checked(name)?))
    }

    pub fn layer(&self, name: &str) -> Result<PathBuf> {
        Ok(self.layers.join(checked(name)?))
    }

    pub fn draft(&self) -> Result<Draft> {
        let path = self.drafts.join(format!("{}-{:016x}", self.tag, random()?));
        let file = fs_err::OpenOptions::new().read(true).write(true).create_new(true).open(path)?;
        Ok(Draft { file, placed: false })
    }

    pub fn durable_draft(&self, content: &[u8]) -> Result<Draft> {
        let mut draft = self.draft()?;
        draft.file.write_all(content)?;
        draft.file.sync_all()?;
        Ok(draft)
    }

    /// Removes those that earlier processes left, and gives their size.
    pub fn sweep_drafts(&self) -> Result<u64> {
        super::collect::sweep(&self.drafts, |name| !name.starts_with(&self.tag))
    }
}

/// Of its file system, in bytes.
pub struct Space {
    pub total: u64,
    /// Above the reserve.
    pub free: u64,
}

/// A file that vanishes unless it is put in place.
pub struct Draft {
    pub file: File,
    placed: bool,
}

impl Draft {
    pub fn place(mut self, path: &Path) -> Result<()> {
        fs_err::rename(self.file.path(), path)?;
        self.placed = true;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.placed {
            // What stays behind is collected later.
            let _ = fs_err::remove_file(self.file.path());
        }
    }
}

fn is_name(name: &str) -> bool {
    (1..=MAX_NAME).contains(&name.len())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

pub fn checked(name: &str) -> Result<&str> {
    is_name(name).then_some(name).ok_or_else(|| {
        Error::other(format!("`{name:.200}` is not a name: use 1 to {MAX_NAME} of a-z, 0-9 and -"))
    })
}

/// The names in `dir`, sorted.
pub fn names(dir: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs_err::read_dir(dir)? {
        names.extend(entry?.file_name().into_string().ok().filter(|name| is_name(name)));
    }
    names.sort();
    Ok(names)
}

/// Fails unless the file system of `file` can take `bytes` more and keep its reserve.
pub fn ensure_room(file: impl AsFd, bytes: usize) -> Result<()> {
    let space = rustix::fs::fstatvfs(file)?;
    if space.f_bavail.saturating_mul(space.f_frsize) < RESERVE + bytes as u64 {
        return Err(Error::disk_full("the host's disk is full; free some space and try again"));
    }
    Ok(())
}

/// Syncs these bytes, which lie in one page, and none of the file's others.
pub fn write_durably(file: impl AsFd, bytes: &[u8], offset: u64) -> io::Result<()> {
    match rustix::io::pwritev2(file, &[IoSlice::new(bytes)], offset, ReadWriteFlags::DSYNC)? {
        written if written == bytes.len() => Ok(()),
        _ => Err(io::ErrorKind::WriteZero.into()),
    }
}

pub fn sync_directory(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}

/// Turns "no such file" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => Ok(Some(result?)),
    }
}

pub fn remove_if_present(path: &Path) -> Result<()> {
    if_present(fs_err::remove_file(path)).map(drop)
}

pub fn random() -> Result<u64> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(u64::from_ne_bytes(bytes))
}
