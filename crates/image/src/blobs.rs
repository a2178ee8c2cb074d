//! The layer cache.
//!
//! `v1/layers/HEX` holds the layer with that SHA-256, as it was stored in its registry or archive.
//! A file is checked and synced in `v1/partial/` first, so one that has a name is whole.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use futures_util::Stream;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tempfile::NamedTempFile;
use tokio::sync::Semaphore;

use crate::error::{Error, Result};
use crate::image::{Image, Layer, OnProgress};
use crate::registry::Remote;
use crate::unpack::{self, Launcher};
use crate::{digest, import};

const PARALLEL_DOWNLOADS: usize = 4;

/// A folder of layers, shared by the images that use them.
///
/// Dropping any future that it returns ends that work and removes its files.
#[derive(Clone, Debug)]
pub struct Blobs {
    layers: PathBuf,
    pub(crate) partial: PathBuf,
    /// Whoever fetches a layer holds its lock, so others wait and then find it cached.
    fetching: Arc<Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>>,
}

impl Blobs {
    /// Opens or makes the cache in `dir`, and clears what an earlier process left half made.
    pub fn open(dir: &Path) -> Result<Self, Error> {
        let dir = std::path::absolute(dir)?;
        let (layers, partial) = (dir.join("v1/layers"), dir.join("v1/partial"));
        fs_err::create_dir_all(&layers)?;
        if partial.exists() {
            fs_err::remove_dir_all(&partial)?;
        }
        fs_err::create_dir(&partial)?;
        Ok(Self { layers, partial, fetching: Arc::default() })
    }

    /// Fetches the image's config, and those of its layers that are not here yet.
    pub async fn pull(&self, remote: Remote, on_progress: OnProgress) -> Result<Image, Error> {
        let failed = |error: Error| error.context(format!("cannot pull {}", remote.reference));
        let image = remote.image().await.map_err(failed)?;
        let done = Mutex::new(0);
        let advance = |bytes| {
            let mut done = done.lock();
            *done += bytes;
            on_progress(*done, image.size_bytes);
        };
        advance(0);
        let slots = Semaphore::new(PARALLEL_DOWNLOADS);
        let fetches = image.layers.iter().map(|layer| async {
            let _slot = slots.acquire().await;
            let fetched = self.fetch(&remote, layer, &advance).await;
            fetched.map_err(|error| error.context(format!("layer {}", layer.digest)))
        });
        try_join_all(fetches).await.map_err(failed)?;
        self.sync().await?;
        Ok(image)
    }

    /// Takes in an OCI archive or the output of `docker save`, plain or compressed with gzip or
    /// zstd. Nothing is kept unless all of the image is sound.
    pub async fn import(
        &self,
        archive: impl Stream<Item = io::Result<Bytes>> + Send + Unpin,
    ) -> Result<Image, Error> {
        let imported = import::import(self.clone(), archive).await;
        let image = imported.map_err(|error| error.context("cannot import the archive"))?;
        self.sync().await?;
        Ok(image)
    }

    /// Merges the image's layers into a sparse ext4 file, which appears at `out` once it is whole.
    /// The same image always gives the same bytes. `scratch` must be on the same file system as
    /// `out`, with room for the unpacked image twice over.
    pub async fn build_root_disk(
        &self,
        image: &Image,
        out: &Path,
        scratch: &Path,
        unpacker: &Launcher,
        on_progress: OnProgress,
    ) -> Result<(), Error> {
        let built = unpack::run(self, image, out, scratch, unpacker, on_progress).await;
        built.map_err(|error| error.context("cannot build the root disk"))
    }

    /// Removes every layer but those with the digests in `keep`. Must not run beside a pull, an
    /// import or a build.
    pub fn retain(&self, keep: &BTreeSet<String>) -> Result<(), Error> {
        for entry in fs_err::read_dir(&self.layers)? {
            let entry = entry?;
            if !keep.contains(&format!("sha256:{}", entry.file_name().display())) {
                fs_err::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    pub(crate) fn path(&self, layer: &Layer) -> Result<PathBuf> {
        Ok(self.layers.join(digest::hex(&layer.digest)?))
    }

    async fn fetch(
        &self,
        remote: &Remote,
        layer: &Layer,
        advance: &(dyn Fn(u64) + Sync),
    ) -> Result<()> {
        let path = self.path(layer)?;
        let _fetching = self.lock_of(layer).lock_owned().await;
        if path.metadata().is_ok_and(|cached| cached.len() == layer.size_bytes) {
            advance(layer.size_bytes);
            return Ok(());
        }
        let (file, partial) = NamedTempFile::new_in(&self.partial)?.into_parts();
        remote.download(layer, file, advance).await?;
        Ok(partial.persist(path).map_err(io::Error::from)?)
    }

    fn lock_of(&self, layer: &Layer) -> Arc<tokio::sync::Mutex<()>> {
        let mut fetching = self.fetching.lock();
        fetching.retain(|_, lock| lock.strong_count() > 0);
        let slot = fetching.entry(layer.digest.clone()).or_default();
        let lock = slot.upgrade().unwrap_or_default();
        *slot = Arc::downgrade(&lock);
        lock
    }

    /// Makes the layers' names survive a power cut.
    async fn sync(&self) -> Result<()> {
        Ok(tokio::fs::File::open(&self.layers).await?.sync_all().await?)
    }
}
