//! Making and removing snapshots. Each is a small JSON file that names a manifest.

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

use fs_err::File;
use rustix::fs::SeekFrom;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::header::Header;
use super::manifest::Manifest;
use super::objects::Digest;
use super::{CHUNK, Disk, Store, ZEROS, folder};
use crate::error::{Context, Error, Result};
use crate::log;

const VERSION: u32 = 1;
/// A layer is one file a little longer than its disk, and ext4 ends files at 16 TiB.
const MAX_SIZE: u64 = 8 << 40;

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
        self.storing(|| self.publish(&path, || self.store_image(&image, metadata.len())).map(drop))
    }

    pub fn capture(&self, disk: &str, snapshot: &str) -> Result<()> {
        let path = self.folder().snapshot(snapshot)?;
        let disk = self.disk(disk)?;
        let capture = |disk: &Disk| {
            disk.exclusive(|layer| {
                let manifest = self.publish(&path, || layer.capture())?;
                // The snapshot stands whether or not this works, and so does the disk.
                if let Err(error) = self.rebase(disk, manifest) {
                    log::line(format_args!("disk {} keeps its layer: {error}", disk.name));
                }
                Ok(())
            })
        };
        self.storing(|| disk.visit(capture))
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
    fn storing(&self, job: impl FnOnce() -> Result<()>) -> Result<()> {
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

    /// Names the manifest that `store_chunks` returns, once all that it refers to is durable.
    fn publish(
        &self,
        path: &Path,
        store_chunks: impl FnOnce() -> Result<Manifest>,
    ) -> Result<Digest> {
        // `syncfs` reports the write errors since its descriptor was opened, so this comes first.
        let mut draft = self.folder().draft()?;
        let manifest = store_chunks()?;
        let digest = self.commons.objects.put(&manifest.encode())?;
        let record = Record { version: VERSION, manifest: digest.to_string(), size: manifest.size };
        draft.file.write_all(&serde_json::to_vec(&record)?)?;
        rustix::fs::syncfs(&draft.file).context("cannot sync the chunk store")?;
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

    /// Gives `disk` an empty layer over `base`, which has the same content as the disk. Its changes
    /// are then stored once, and the next capture costs only what changes from here.
    fn rebase(&self, disk: &Disk, base: Digest) -> Result<()> {
        let draft = self.folder().draft()?;
        Header { id: disk.id, size: disk.size, base, epoch: self.commons.epoch }
            .format(&draft.file)?;
        // The old layer holds flushed writes, so a power cut must not leave a blank in its place.
        draft.file.sync_data()?;
        let _names = self.names.lock();
        match self.disk_by_id(disk.id) {
            Some(_) => draft.place(&self.folder().layer(&disk.name)?),
            None => Ok(()),
        }
    }
}
