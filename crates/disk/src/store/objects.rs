//! Immutable files named by their hash: chunks and manifests. Nothing leaves here unchecked.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fmt;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use fs_err::File;
use parking_lot::Mutex;

use super::CHUNK;
use super::folder::{self, Folder};
use super::manifest::Manifest;
use crate::error::{Error, Result};

/// Checking a chunk means hashing all of it, so recent ones are kept for the small reads that
/// follow. All disks share these 8 MiB.
const CACHED_CHUNKS: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text, &mut bytes).ok().map(|()| Self(bytes))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        blake3::Hash::from(self.0).fmt(f)
    }
}

pub struct Objects {
    folder: Arc<Folder>,
    /// The most recently used is last.
    chunks: Mutex<VecDeque<(Digest, Arc<Vec<u8>>)>>,
    /// Disks with the same base share one copy of its manifest.
    manifests: Mutex<HashMap<Digest, Weak<Manifest>>>,
}

impl Objects {
    pub fn new(folder: Arc<Folder>) -> Self {
        Self { folder, chunks: Mutex::default(), manifests: Mutex::default() }
    }

    /// Stores `bytes`, not yet durably.
    pub fn put(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        let path = self.path(digest);
        // A name proves nothing: a power cut can leave a torn file that nothing refers to yet.
        // Comparing also lets an import mend a damaged chunk.
        if folder::if_present(fs_err::read(&path))?.is_some_and(|stored| stored == bytes) {
            return Ok(digest);
        }
        let mut draft = self.folder.draft()?;
        folder::ensure_room(&draft.file, bytes.len())?;
        draft.file.write_all(bytes)?;
        path.parent().map(fs_err::create_dir_all).transpose()?;
        draft.place(&path)?;
        Ok(digest)
    }

    /// Makes stored objects durable.
    pub fn sync(&self, digests: &[Digest]) -> Result<()> {
        let files: Vec<_> = digests.iter().map(|digest| self.path(*digest)).collect();
        let groups: BTreeSet<_> = files.iter().filter_map(|file| file.parent()).collect();
        for path in files.iter().map(PathBuf::as_path).chain(groups).chain([&*self.folder.objects])
        {
            File::open(path)?.sync_all()?;
        }
        Ok(())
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
        let chunk = self.load(digest, buffer.unwrap_or_default())?;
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
        let mut shared = self.manifests.lock();
        if let Some(manifest) = shared.get(&digest).and_then(Weak::upgrade) {
            return Ok(manifest);
        }
        let manifest = Manifest::decode(&self.load(digest, Vec::new())?).ok_or_else(|| {
            Error::other(format!("manifest {digest} is in an unknown format; upgrade Glac"))
        })?;
        let manifest = Arc::new(manifest);
        shared.retain(|_, manifest| manifest.strong_count() > 0);
        shared.insert(digest, Arc::downgrade(&manifest));
        Ok(manifest)
    }

    pub fn path(&self, digest: Digest) -> PathBuf {
        let name = digest.to_string();
        self.folder.objects.join(&name[..2]).join(name)
    }

    fn load(&self, digest: Digest, mut buffer: Vec<u8>) -> Result<Vec<u8>> {
        let mut file = File::open(self.path(digest))?;
        buffer.clear();
        file.file_mut().read_to_end(&mut buffer)?;
        if Digest::of(&buffer) != digest {
            let path = file.path().display();
            return Err(Error::other(format!("{path} is corrupt: it does not match its hash")));
        }
        Ok(buffer)
    }
}
