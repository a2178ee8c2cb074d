//! An image: a disk or a file at one instant, as a manifest and some patches. This is the way from
//! files to images, and from images to disks and files.

use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;

use fs_err::File;
use rustix::fs::SeekFrom;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::blocks::{BlockSet, Blocks};
use super::capture::Instant;
use super::digest::Digest;
use super::header::{Header, Replication};
use super::layer::Layer;
use super::manifest::Manifest;
use super::objects::Objects;
use super::patch::{self, Outline};
use super::remote::side_by_side;
use super::trail::{Folding, Trail};
use super::{BLOCK, CHUNK, Disk, MAX_SIZE, Store, ZEROS, folder};
use crate::error::{Context, Error, Result};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    pub size: u64,
    pub manifest: Digest,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Digest>,
    /// What its chunks and patches come to, before compression and sharing.
    pub bytes: u64,
    /// These two are for the [`Header`] of a disk that carries on from it.
    pub inherited: u64,
    pub replication: Replication,
}

/// Tells a file from any other, and from itself before a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct FileVersion([u64; 5]);

impl Image {
    pub fn of(manifest: &Manifest, size: u64) -> Self {
        let (inherited, replication) = (manifest.count(), Replication::None);
        let (manifest, bytes) = (manifest.digest, inherited * CHUNK);
        Self { size, manifest, patches: Vec::new(), bytes, inherited, replication }
    }

    /// Gives `write` each block for which a patch counts.
    fn replay(
        &self,
        objects: &Objects,
        mut write: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<Trail> {
        objects.fetch(&[&self.patches[..], &[self.manifest]].concat())?;
        let (mut trail, mut settled) = (Trail::default(), BlockSet::default());
        for &digest in self.patches.iter().rev() {
            let bytes = objects.fetching(|| objects.load(digest))?;
            let parts = patch::decode(&bytes).ok_or_else(|| {
                Error::other(format!("patch {digest} is in an unknown format; upgrade Glac"))
            })?;
            for part in &parts {
                let open = !settled.get(part.chunk);
                for (offset, data) in part.runs(open).filter(|(offset, _)| *offset < self.size) {
                    write(offset, &data[..data.len().min((self.size - offset) as usize)])?;
                }
                trail.held.add(part.chunk, part.blocks & open);
                settled.add(part.chunk, if part.is_whole { Blocks::ALL } else { part.blocks });
            }
            trail.patches.insert(0, (digest, Outline::of(&parts)));
        }
        Ok(trail)
    }

    /// Fills an empty file, which is left with holes for the blocks of zeros in its chunks.
    pub(super) fn write_to(&self, file: &File, objects: &Objects) -> Result<()> {
        file.set_len(self.size)?;
        let write = |offset, data: &[u8]| Ok(file.file().write_all_at(data, offset)?);
        let entries =
            objects.fetching(|| objects.manifest(self.manifest)?.within(objects, 0..u64::MAX))?;
        side_by_side(&entries, |&(number, digest)| {
            let chunk = objects.fetching(|| objects.chunk(digest))?;
            let room = self.size.saturating_sub(number * CHUNK).min(CHUNK);
            let blocks = chunk.chunks(BLOCK as usize).enumerate();
            let used = blocks.filter(|(_, block)| **block != ZEROS[..BLOCK as usize]);
            Blocks(used.fold(0, |bits, (at, _)| bits | 1 << at)).runs(0).try_for_each(|run| {
                let data = &chunk[run.start.min(room) as usize..run.end.min(room) as usize];
                write(number * CHUNK + run.start, data)
            })
        })?;
        self.replay(objects, write).map(drop)
    }
}

impl Store {
    /// Makes a disk that holds what a file does.
    pub fn create_from_file(&self, name: &str, file: &Path) -> Result<()> {
        self.storing(|| self.create_from(name, &self.store_file(file)?, || Ok(true)))
    }

    /// Makes a disk that holds what another does at this instant, and is not replicated.
    pub fn copy(&self, from: &str, to: &str) -> Result<()> {
        let create = |image: &Image| {
            let (inherited, replication) = (image.bytes / CHUNK, Replication::None);
            self.create_from(to, &Image { inherited, replication, ..image.clone() }, || Ok(true))
        };
        let from = match self.disk(from) {
            Err(error) if error.is_not_found() && self.is_shared()? => {
                return self.borrow_disk(from, create);
            }
            from => from?,
        };
        self.storing(|| {
            let turn = from.turn.lock();
            let image = Instant::take(&from, Folding::WhereItPays)?.store()?;
            drop(turn);
            create(&image)
        })
    }

    /// Durably, if at the last moment it `may_replace` whatever has the name. The collector must be
    /// held off.
    pub(super) fn create_from(
        &self,
        name: &str,
        image: &Image,
        may_replace: impl FnOnce() -> Result<bool>,
    ) -> Result<()> {
        let (path, objects) = (self.folder().layer(name)?, &self.commons.objects);
        let Image { size, manifest, inherited, replication, .. } = *image;
        let base = objects.fetching(|| objects.manifest(manifest))?;
        let new = Header::new(size, manifest, base.count(), self.commons.epoch)?;
        let header = Header { inherited, replication, ..new };
        let draft = self.folder().draft()?;
        folder::ensure_room(&draft.file, BLOCK as usize)?;
        header.format(&draft.file)?;
        let mut layer =
            Layer::open(draft.file.try_clone()?, header, header.epoch, objects.clone())?;
        let trail = image.replay(objects, |at, data| objects.fetching(|| layer.write(at, data)))?;
        layer.flush()?;

        let disk = Arc::new(Disk::new(name, &header, self.commons.clone()));
        disk.changes.lock().fresh = (!trail.patches.is_empty()).then(BlockSet::default);
        *disk.trail.lock() = trail;
        self.reassign(name, &path, || {
            if !may_replace()? {
                return Ok(self.index.read().by_name.get(name).cloned());
            }
            draft.place(&path).map(|()| Some(disk.clone()))
        })?;
        disk.note(&mut disk.changes.lock());
        Ok(folder::sync_directory(&self.folder().layers)?)
    }

    /// Durably. The collector must be held off.
    pub(super) fn store_file(&self, path: &Path) -> Result<Image> {
        let it = fs_err::metadata(path)?;
        if !it.is_file() || !(1..=MAX_SIZE).contains(&it.len()) {
            let path = path.display();
            return Err(Error::other(format!("{path} must be a file of 1 byte to 8 TiB")));
        }
        // A template's memory and a kernel's modules are in every checkpoint, and never change.
        let version =
            FileVersion([it.dev(), it.ino(), it.len(), it.mtime() as u64, it.mtime_nsec() as u64]);
        if let Some(image) = self.files.lock().get(&version) {
            return Ok(image.clone());
        }
        let (file, mut batch) = (File::open(path)?, self.commons.objects.batch()?);
        let (mut buffer, mut chunks, mut offset) = (vec![0; CHUNK as usize], Vec::new(), 0);
        loop {
            offset = match rustix::fs::seek(&file, SeekFrom::Data(offset)) {
                Ok(data) if data < it.len() => data / CHUNK * CHUNK,
                Ok(_) | Err(Errno::NXIO) => break,
                Err(errno) => return Err(errno).context(path.display()),
            };
            let (data, padding) = buffer.split_at_mut((it.len() - offset).min(CHUNK) as usize);
            file.file().read_exact_at(data, offset).context(path.display())?;
            padding.fill(0);
            if buffer != ZEROS {
                chunks.push((offset / CHUNK, Some(batch.put(&buffer)?)));
            }
            offset += CHUNK;
        }
        let image = Image::of(&*Manifest::store(&[], &chunks, &mut batch)?, it.len());
        batch.sync()?;
        if it.permissions().readonly() {
            self.files.lock().insert(version, image.clone());
        } else {
            self.commons.chores.note_stored(image.bytes);
        }
        Ok(image)
    }
}
