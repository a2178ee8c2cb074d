//! Making and removing snapshots. Each is a small JSON file that names a manifest.

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

use fs_err::File;
use rustix::fs::SeekFrom;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::folder::Draft;
use super::header::Header;
use super::manifest::Manifest;
use super::objects::Digest;
use super::{CHUNK, Disk, MAX_SIZE, Store, ZEROS, folder};
use crate::error::{Context, Error, Result};
use crate::log;

const VERSION: u32 = 1;
/// Syncing the whole file system is quicker for many objects, but waits for every other guest's
/// writes as well.
const MOST_SYNCED_SINGLY: usize = 64;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    manifest: String,
    /// As in the manifest, so that making a disk need not read that.
    size: u64,
}

impl Store {
    pub fn import(&self, snapshot: &str, image: &Path) -> Result<()> {
        let path = self.folder().snapshot(snapshot)?;
        let metadata = fs_err::metadata(image)?;
        if !metadata.is_file() || !(1..=MAX_SIZE).contains(&metadata.len()) {
            let image = image.display();
            return Err(Error::other(format!("{image} must be a file of 1 byte to 8 TiB")));
        }
        let image = File::open(image)?;
        let store_chunks = || {
            let manifest = self.store_image(&image, metadata.len())?;
            let stored = manifest.chunks.iter().map(|(_, digest)| *digest).collect();
            Ok((manifest, stored))
        };
        self.storing(|| self.publish(&path, store_chunks, || Ok(())).map(drop))
    }

    pub fn remove_snapshot(&self, name: &str) -> Result<()> {
        let _names = self.names.lock();
        folder::remove_if_present(&self.folder().snapshot(name)?)
    }

    pub fn has_snapshot(&self, name: &str) -> Result<bool> {
        Ok(fs_err::exists(self.folder().snapshot(name)?)?)
    }

    /// The snapshot's manifest and size.
    pub(super) fn read_snapshot(&self, name: &str) -> Result<(Digest, u64)> {
        let path = self.folder().snapshot(name)?;
        let bytes = folder::if_present(fs_err::read(&path))?
            .ok_or_else(|| Error::not_found("snapshot", name))?;
        serde_json::from_slice::<Record>(&bytes)
            .ok()
            .filter(|record| record.version == VERSION && record.size <= MAX_SIZE)
            .and_then(|record| Some((Digest::parse(&record.manifest)?, record.size)))
            .ok_or_else(|| {
                Error::other(format!("{} is corrupt, or from a newer Glac", path.display()))
            })
    }

    /// Runs `job` with the collector held off.
    pub(super) fn storing(&self, job: impl FnOnce() -> Result<()>) -> Result<()> {
        // This does not queue behind a waiting collector, which may itself wait for a long import
        // while the caller has a guest paused.
        let unreferenced = self.unreferenced.read_recursive();
        let outcome = job();
        drop(unreferenced);
        // What the job did store must not go on filling the disk.
        if outcome.as_ref().is_err_and(Error::is_disk_full)
            && let Err(error) = self.collect()
        {
            log::line(error);
        }
        outcome
    }

    /// Names the manifest that `store_chunks` returns, once that and the new chunks beside it are
    /// durable and `confirm` has agreed.
    pub(super) fn publish(
        &self,
        path: &Path,
        store_chunks: impl FnOnce() -> Result<(Manifest, Vec<Digest>)>,
        confirm: impl FnOnce() -> Result<()>,
    ) -> Result<Digest> {
        // `syncfs` reports the write errors since its descriptor was opened, so this comes first.
        let mut draft = self.folder().draft()?;
        let (manifest, mut stored) = store_chunks()?;
        let digest = self.commons.objects.put(&manifest.encode())?;
        stored.push(digest);
        let record = Record { version: VERSION, manifest: digest.to_string(), size: manifest.size };
        draft.file.write_all(&serde_json::to_vec(&record)?)?;
        if stored.len() <= MOST_SYNCED_SINGLY {
            self.commons.objects.sync(&stored)?;
            draft.file.sync_all()?;
        } else {
            rustix::fs::syncfs(&draft.file).context("cannot sync the chunk store")?;
        }
        confirm()?;
        let names = self.names.lock();
        draft.place(path)?;
        drop(names);
        folder::sync_directory(&self.folder().snapshots)?;
        Ok(digest)
    }

    fn store_image(&self, image: &File, size: u64) -> Result<Manifest> {
        let mut buffer = vec![0; CHUNK as usize];
        let mut chunks = Vec::new();
        let mut offset = 0;
        loop {
            offset = match rustix::fs::seek(image, SeekFrom::Data(offset)) {
                Ok(data) if data < size => data / CHUNK * CHUNK,
                Ok(_) | Err(Errno::NXIO) => return Ok(Manifest { size, chunks }),
                Err(errno) => return Err(errno).context(image.path().display()),
            };
            let (data, padding) = buffer.split_at_mut((size - offset).min(CHUNK) as usize);
            image.file().read_exact_at(data, offset).context(image.path().display())?;
            padding.fill(0);
            if buffer != ZEROS {
                chunks.push((offset / CHUNK, self.commons.objects.put(&buffer)?));
            }
            offset += CHUNK;
        }
    }

    /// A layer to replace that of `disk`, whose content `base` has. The disk's changes are then
    /// stored once, and its next capture costs only what changes from here.
    pub(super) fn empty_layer(&self, disk: &Disk, base: Digest) -> Result<Draft> {
        let draft = self.folder().draft()?;
        Header { id: disk.id, size: disk.size(), base, epoch: self.commons.epoch }
            .format(&draft.file)?;
        // The old layer holds flushed writes, so a power cut must not leave a blank in its place.
        draft.file.sync_data()?;
        Ok(draft)
    }
}
