//! Immutable files named by their hash: chunks, patches and manifests. Nothing leaves here unchecked.
//!
//! An object is in `objects/` for as long as this host may have the only copy, and in `cache/` once
//! the object store has it too. One that is in neither is in the object store alone. Reading it is
//! then an error that names it, so that the caller can let go of its locks and fetch it.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use fs_err::File;
use parking_lot::Mutex;

use super::CHUNK;
use super::digest::Digest;
use super::folder::{self, Folder};
use super::manifest::Manifest;
use super::remote::Remote;
use crate::error::{Context, Error, Result};
use crate::log;

/// Checking a chunk means hashing all of it, so recent ones are kept for the small reads that
/// follow. All disks share these 8 MiB.
const CACHED_CHUNKS: usize = 32;

/// Syncing the whole file system is quicker for many objects, but waits for every other guest's
/// writes as well.
const MOST_SYNCED_SINGLY: usize = 64;

pub struct Objects {
    pub folder: Folder,
    pub remote: Remote,
    /// The most recently used is last.
    chunks: Mutex<VecDeque<(Digest, Arc<Vec<u8>>)>>,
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
        Self { folder, remote, chunks: Mutex::default(), manifests: Mutex::default() }
    }

    pub fn batch(&self) -> Result<Batch<'_>> {
        Ok(Batch { objects: self, stored: Vec::new(), witness: File::open(&self.folder.objects)? })
    }

    /// Stores `bytes`, not yet durably.
    pub fn put(&self, bytes: &[u8]) -> Result<Digest> {
        self.put_as(Digest::of(bytes), bytes)
    }

    pub fn chunk(&self, digest: Digest) -> Result<Arc<Vec<u8>>> {
        let mut cache = self.chunks.lock();
        let position = cache.iter().rposition(|(cached, _)| *cached == digest);
        if let Some((_, chunk)) = position.and_then(|position| cache.remove(position)) {
            cache.push_back((digest, chunk.clone()));
            return Ok(chunk);
        }
        // Reusing the evicted buffer keeps memory flat whichever thread's heap it came from.
        let evicted = (cache.len() >= CACHED_CHUNKS).then(|| cache.pop_front()).flatten();
        drop(cache);
        let buffer = evicted.and_then(|(_, chunk)| Arc::into_inner(chunk));
        let chunk = self.load_into(digest, buffer.unwrap_or_default())?;
        if chunk.len() != CHUNK as usize {
            return Err(Error::other(format!("object {digest} is not a chunk")));
        }
        let chunk = Arc::new(chunk);
        let mut cache = self.chunks.lock();
        cache.push_back((digest, chunk.clone()));
        if cache.len() > CACHED_CHUNKS {
            cache.pop_front();
        }
        Ok(chunk)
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
        self.load_into(digest, Vec::new())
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

    fn load_into(&self, digest: Digest, mut buffer: Vec<u8>) -> Result<Vec<u8>> {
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
                // The cache drops those that are dated earliest.
                let _ = file.set_modified(SystemTime::now());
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
