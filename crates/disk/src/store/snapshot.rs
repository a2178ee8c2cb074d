//! Making and removing snapshots. Each is a small JSON file that names a manifest.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::capture::Instant;
use super::digest::Digest;
use super::header::Replication;
use super::image::Image;
use super::trail::Folding;
use super::{CHUNK, MAX_SIZE, Store, folder};
use crate::error::{Error, Result};

const VERSION: u32 = 2;

/// Has all that it takes to make a disk, so that nothing else need be read for that.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    version: u32,
    pub manifest: Digest,
    pub size: u64,
    pub chunks: u64,
}

impl Record {
    pub fn image(&self) -> Image {
        let Self { manifest, size, chunks, .. } = *self;
        let (patches, replication) = (Vec::new(), Replication::None);
        Image { size, manifest, patches, bytes: chunks * CHUNK, inherited: chunks, replication }
    }
}

impl Store {
    pub fn import(&self, snapshot: &str, file: &Path) -> Result<()> {
        let path = self.folder().snapshot(snapshot)?;
        self.storing(|| self.name_snapshot(&path, &self.store_file(file)?, || Ok(())))
    }

    /// `cue` is called three times, and waits for the word to go on: before the instant is taken,
    /// before its chunks are stored, and before the snapshot gets its name.
    pub fn capture(&self, disk: &str, snapshot: &str, cue: impl Fn() -> Result<()>) -> Result<()> {
        let (path, disk) = (self.folder().snapshot(snapshot)?, self.disk(disk)?);
        self.storing(|| {
            let turn = disk.turn.lock();
            cue()?;
            let instant = Instant::take(&disk, Folding::All)?;
            cue()?;
            let image = instant.store()?;
            drop(turn);
            self.name_snapshot(&path, &image, &cue)
        })
    }

    pub fn remove_snapshot(&self, name: &str) -> Result<()> {
        let _names = self.names.lock();
        folder::remove_if_present(&self.folder().snapshot(name)?)
    }

    pub fn has_snapshot(&self, name: &str) -> Result<bool> {
        Ok(fs_err::exists(self.folder().snapshot(name)?)?)
    }

    pub(super) fn read_snapshot(&self, name: &str) -> Result<Record> {
        let path = self.folder().snapshot(name)?;
        let bytes = folder::if_present(fs_err::read(&path))?
            .ok_or_else(|| Error::not_found("snapshot", name))?;
        serde_json::from_slice::<Record>(&bytes)
            .ok()
            .filter(|record| record.version == VERSION && record.size <= MAX_SIZE)
            .ok_or_else(|| Error::unreadable(path.display()))
    }

    /// Names an image that has no patches, once `confirm` has agreed.
    pub(super) fn name_snapshot(
        &self,
        path: &Path,
        &Image { manifest, size, bytes, .. }: &Image,
        confirm: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let record = Record { version: VERSION, manifest, size, chunks: bytes / CHUNK };
        let draft = self.folder().durable_draft(&serde_json::to_vec(&record)?)?;
        confirm()?;
        let names = self.names.lock();
        draft.place(path)?;
        drop(names);
        Ok(folder::sync_directory(&self.folder().snapshots)?)
    }
}
