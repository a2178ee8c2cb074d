//! Immutable files named by their hash: chunks, patches and manifests. Nothing leaves here unchecked.
//!
//! An object is in `objects/` for as long as this host may have the only copy, and in `cache/` once
//! the object store has it too. One that is in neither is in the object store alone. Reading it is
//! then an error that names it, so that the caller can let go of its locks and fetch it.
//!
//! One that is fetched while a [joint sweep](super::joint_sweep) may be deleting it, or something
//! that it refers to, goes to `objects/`.

use std::collections::{BTreeSet, HashMap};
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use fs_err::File;
use parking_lot::Mutex;
use rustix::fs::Advice;

use super::digest::Digest;
use super::folder::{self, Folder};
use super::manifest::Manifest;
use super::remote::Remote;
use super::seals::{Seal, Seals};
use super::{BLOCK, CHUNK};
use crate::error::{Context, Error, Result};
use crate::log;

/// Syncing the whole file system is quicker for many objects, but waits for every other guest's
/// writes as well.
const MOST_SYNCED_SINGLY: usize = 64;

pub struct Objects {
    pub folder: Folder,
    pub remote: Remote,
    seals: Seals,
    /// Disks with the same base share one copy of its manifest.
    manifests: Mutex<HashMap<Digest, Weak<Manifest>>>,
}

/// Objects that are made durable together.
pub struct Batch<'a> {
    pub objects: &'a Objects,
    pub stored: Vec<Digest>,
    /// `syncfs` reports the write errors since its descriptor was opened.
    witness: File,
}

impl Objects {
    pub fn new(folder: Folder, remote: Remote) -> Self {
        Self { folder, remote, seals: Seals::default(), manifests: Mutex::default() }
    }

    pub fn batch(&self) -> Result<Batch<'_>> {
        Ok(Batch { objects: self, stored: Vec::new(), witness: File::open(&self.folder.objects)? })
    }

    /// Stores `bytes`, not yet durably.
    pub fn put(&self, bytes: &[u8]) -> Result<Digest> {
        self.put_as(Digest::of(bytes), bytes)
    }

    pub fn chunk(&self, digest: Digest) -> Result<Box<[u8; CHUNK as usize]>> {
        let chunk = self.load(digest)?.try_into();
        chunk.map_err(|_| Error::other(format!("object {digest} is not a chunk")))
    }

    /// Reads a part of a chunk.
    pub fn read(&self, digest: Digest, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let end = offset + buffer.len() as u64;
        let blocks = offset / BLOCK * BLOCK..end.next_multiple_of(BLOCK);
        if blocks != (offset..end) {
            let mut whole = vec![0; (blocks.end - blocks.start) as usize];
            self.read(digest, blocks.start, &mut whole)?;
            buffer.copy_from_slice(&whole[(offset - blocks.start) as usize..][..buffer.len()]);
        } else if self.read_sealed(digest, offset, buffer).is_none() {
            buffer.copy_from_slice(&self.seal(digest)?[offset as usize..end as usize]);
        }
        Ok(())
    }

    /// Makes these chunks quick to read, if they are here. The read will tell of any fault.
    pub fn expect(&self, chunks: &[Digest]) {
        for file in chunks.iter().filter_map(|digest| self.open(*digest)) {
            let _ = rustix::fs::fadvise(file, 0, None, Advice::WillNeed);
        }
        for digest in chunks.iter().filter(|digest| self.seals.get(**digest).is_none()) {
            let _ = self.seal(*digest);
        }
    }

    pub fn manifest(&self, digest: Digest) -> Result<Arc<Manifest>> {
        if let Some(manifest) = self.manifests.lock().get(&digest).and_then(Weak::upgrade) {
            return Ok(manifest);
        }
        Ok(self.share(Manifest::decode(digest, &self.load(digest)?)?))
    }

    pub fn share(&self, manifest: Manifest) -> Arc<Manifest> {
        let (manifest, mut shared) = (Arc::new(manifest), self.manifests.lock());
        shared.retain(|_, manifest| manifest.strong_count() > 0);
        shared.insert(manifest.digest, Arc::downgrade(&manifest));
        manifest
    }

    pub fn load(&self, digest: Digest) -> Result<Vec<u8>> {
        let mut buffer = Vec::new();
        let mut read = |file: &mut File| {
            buffer.clear();
            file.file_mut().read_to_end(&mut buffer).map(|_| digest.matches(&buffer))
        };
        let corrupt = |file: &File| {
            Error::other(format!(
                "{} is corrupt: it does not match its hash",
                file.path().display()
            ))
        };
        if let Some(mut file) = folder::if_present(File::open(self.path(digest)))? {
            if read(&mut file)? {
                return Ok(buffer);
            }
            // A power cut can tear a second copy of one that had been sent and evicted.
            return match self.remote.bucket().map(|bucket| bucket.get_object(digest)) {
                Some(Ok(bytes)) => self.write(file.path(), &bytes).map(|()| bytes),
                Some(Err(error)) if error.is_unavailable() => Err(error),
                _ => Err(corrupt(&file)),
            };
        }
        if let Some(mut file) = folder::if_present(File::open(self.cached_path(digest)))? {
            if read(&mut file)? {
                note_use(file.file());
                return Ok(buffer);
            }
            log::line(format_args!("{}; fetching it again", corrupt(&file)));
            folder::remove_if_present(file.path())?;
        }
        match self.remote.bucket() {
            Some(_) => Err(Error::elsewhere(digest)),
            None => Err(Error::other(format!("{} is missing", self.path(digest).display()))),
        }
    }

    /// Where it is while this host may have the only copy.
    pub fn path(&self, digest: Digest) -> PathBuf {
        self.folder.objects.join(digest.path())
    }

    pub fn cached_path(&self, digest: Digest) -> PathBuf {
        self.folder.cache.join(digest.path())
    }

    pub fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let mut draft = self.folder.draft()?;
        folder::ensure_room(&draft.file, bytes.len())?;
        draft.file.write_all(bytes)?;
        path.parent().map(fs_err::create_dir_all).transpose()?;
        draft.place(path)
    }

    fn seal(&self, digest: Digest) -> Result<Box<[u8; CHUNK as usize]>> {
        self.chunk(digest).inspect(|chunk| self.seals.add(digest, Seal::of(chunk)))
    }

    /// Whatever makes this fail is mended or named when the whole chunk is loaded.
    fn read_sealed(&self, digest: Digest, offset: u64, blocks: &mut [u8]) -> Option<()> {
        let seal = self.seals.get(digest)?;
        self.open(digest)?.read_exact_at(blocks, offset).ok()?;
        seal.covers(offset, blocks).then_some(())
    }

    fn open(&self, digest: Digest) -> Option<std::fs::File> {
        let cached = || std::fs::File::open(self.cached_path(digest)).inspect(note_use);
        std::fs::File::open(self.path(digest)).or_else(|_| cached()).ok()
    }

    fn put_as(&self, digest: Digest, bytes: &[u8]) -> Result<Digest> {
        let path = self.path(digest);
        // A name proves nothing: a power cut can leave a torn file that nothing refers to yet.
        // Comparing also lets an import mend a damaged chunk.
        let is_stored = match folder::if_present(fs_err::read(&path))? {
            Some(stored) => stored == bytes,
            None => self.cached_path(digest).exists(),
        };
        if is_stored { Ok(digest) } else { self.write(&path, bytes).map(|()| digest) }
    }
}

/// The cache drops those that are dated earliest.
fn note_use(file: &std::fs::File) {
    let _ = file.set_modified(SystemTime::now());
}

impl Batch<'_> {
    pub fn put(&mut self, bytes: &[u8]) -> Result<Digest> {
        self.objects.put(bytes).inspect(|digest| self.stored.push(*digest))
    }

    pub fn put_index(&mut self, bytes: &[u8]) -> Result<Digest> {
        self.objects.put_as(Digest::of_index(bytes), bytes).inspect(|it| self.stored.push(*it))
    }

    pub fn sync(self) -> Result<()> {
        if self.stored.len() > MOST_SYNCED_SINGLY {
            return rustix::fs::syncfs(&self.witness).context("cannot sync the chunk store");
        }
        let files = Vec::from_iter(self.stored.iter().map(|digest| self.objects.path(*digest)));
        let groups = BTreeSet::from_iter(files.iter().filter_map(|file| file.parent()));
        for path in files.iter().map(PathBuf::as_path).chain(groups) {
            // What is not here is in the object store.
            folder::if_present(File::open(path))?.iter().try_for_each(File::sync_all)?;
        }
        if files.is_empty() { Ok(()) } else { Ok(self.witness.sync_all()?) }
    }
}
