//! Making images into root disks in the chunk store, and removing them.

mod source;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::Stream;
use glac_disk::Disks;
use glac_image::{Blobs, ErrorKind, Image, Launcher};
use glac_platform::{Cache, PlatformImage};
use glac_types::{Error, ErrorCode, Progress, ProjectId, SCRATCH, Stage};
use parking_lot::Mutex;

pub use self::source::{ImageSource, RootImage, describe_config};
use self::source::{SNAPSHOT_PREFIX, snapshot_name};
use crate::catalogue::Catalogue;
use crate::error::{HostDiskFull, internal};
use crate::host::Host;
use crate::layout::Layout;
use crate::locks::Locks;
use crate::templates::Templates;
use crate::{OnProgress, stored};

#[derive(Debug)]
pub(crate) struct Images {
    layout: Layout,
    disks: Disks,
    pub cache: Cache,
    unpacker: Launcher,
    /// Not shared between projects: knowing a private layer's digest must not be enough to get it.
    layers: Mutex<HashMap<ProjectId, Blobs>>,
    /// By snapshot, for making it; by project, for its layers.
    locks: Locks,
}

impl Host {
    /// The platform images that have been built.
    pub fn catalogue(&self) -> Catalogue {
        Catalogue::Cached(self.shared.images.cache.clone())
    }

    /// Makes an image ready to start instances from.
    pub async fn fetch_image(
        &self,
        project: &ProjectId,
        source: &ImageSource,
        on_progress: &OnProgress,
    ) -> Result<RootImage, Error> {
        self.shared.fetch_image(project, source, on_progress).await
    }

    pub async fn import_image(
        &self,
        project: &ProjectId,
        archive: impl Stream<Item = io::Result<Bytes>> + Send + Unpin,
    ) -> Result<RootImage, Error> {
        self.shared.images.import(project, archive).await
    }

    pub async fn has_image(&self, image: &RootImage) -> Result<bool, Error> {
        self.shared.disks.has_snapshot(&image.snapshot).await.map_err(internal)
    }

    /// Removes an image and its templates, and the project's layers that `remaining` do not use.
    /// Instances that were made from it are not affected.
    pub async fn remove_image(
        &self,
        project: &ProjectId,
        image: &RootImage,
        remaining: &[RootImage],
    ) -> Result<(), Error> {
        let shared = &self.shared;
        shared.images.remove(project, image, remaining).await.map_err(internal)?;
        shared.unshare(&image.snapshot).await.map_err(internal)?;
        let evicted = Templates::evict(shared, |_, about| about.image == image.snapshot).await;
        shared.garbage.notify_one();
        evicted.map_err(internal)
    }

    /// Removes the project's layers that `kept` do not use.
    pub fn trim_layers<'a>(
        &self,
        project: &ProjectId,
        kept: impl Iterator<Item = &'a RootImage>,
    ) -> Result<(), Error> {
        self.shared.images.trim_layers(project, kept).map_err(internal)
    }
}

impl Images {
    pub fn new(layout: &Layout, disks: &Disks, cache: Cache, unpacker: Launcher) -> Self {
        let (layout, disks) = (layout.clone(), disks.clone());
        Self { layout, disks, cache, unpacker, layers: Mutex::default(), locks: Locks::default() }
    }

    pub async fn fetch(
        &self,
        project: &ProjectId,
        source: &ImageSource,
        on_progress: &OnProgress,
    ) -> Result<RootImage, Error> {
        let (reference, credentials, cached) = match source {
            ImageSource::Platform(image) => return self.platform(image.clone(), on_progress).await,
            ImageSource::Local(image) => return Ok(image.clone()),
            ImageSource::Scratch => return self.scratch().await.map_err(internal),
            ImageSource::Pending(_, Some(built)) => return built.clone().await,
            ImageSource::Pending(id, None) => {
                return Err(Error::not_found(format!("{id} has no image yet")));
            }
            ImageSource::Unavailable(error) => return Err(error.clone()),
            ImageSource::Registry { reference, credentials, cached } => {
                (reference, credentials, cached)
            }
        };
        let remote = match (glac_image::resolve(reference, credentials.as_ref()).await, cached) {
            (Err(error), Some(cached)) if error.kind() == ErrorKind::Unreachable => {
                tracing::warn!("using the cached {reference}: {error}");
                return Ok(cached.clone());
            }
            (remote, _) => remote.map_err(explain)?,
        };

        let snapshot = snapshot_name(Some(project), remote.digest());
        let _making = self.locks.get(&snapshot).write_owned().await;
        if let Some(cached) = cached.as_ref().filter(|cached| cached.snapshot == snapshot)
            && self.disks.has_snapshot(&snapshot).await.map_err(internal)?
        {
            return Ok(cached.clone());
        }
        let _using_layers = self.locks.get(project.as_str()).read_owned().await;
        let pull = self.layers(project)?.pull(remote, report(on_progress, Stage::Pulling)).await;
        self.unpack(project, pull.map_err(explain)?, on_progress).await
    }

    pub async fn import(
        &self,
        project: &ProjectId,
        archive: impl Stream<Item = io::Result<Bytes>> + Send + Unpin,
    ) -> Result<RootImage, Error> {
        self.layout.check_room()?;
        let _using_layers = self.locks.get(project.as_str()).read_owned().await;
        let image = self.layers(project)?.import(archive).await.map_err(explain)?;
        let snapshot = snapshot_name(Some(project), &image.digest);
        let _making = self.locks.get(&snapshot).write_owned().await;
        self.unpack(project, image, &(Arc::new(|_| {}) as OnProgress)).await
    }

    pub async fn remove(
        &self,
        project: &ProjectId,
        image: &RootImage,
        remaining: &[RootImage],
    ) -> anyhow::Result<()> {
        self.disks.remove_snapshot(&image.snapshot).await?;
        self.trim_layers(project, remaining.iter())
    }

    /// Removes all but `kept` and the platform's current images, and names the disks that stay.
    pub async fn sweep(&self, kept: &[(ProjectId, RootImage)]) -> anyhow::Result<HashSet<String>> {
        let platform = Catalogue::Cached(self.cache.clone()).all()?;
        let snapshots: HashSet<_> = (kept.iter().map(|(_, image)| image.snapshot.clone()))
            .chain(platform.iter().map(|image| snapshot_name(None, &image.digest)))
            .collect();
        for name in self.disks.list().await?.snapshots {
            if name.starts_with(SNAPSHOT_PREFIX) && !snapshots.contains(&name) {
                self.disks.remove_snapshot(&name).await?;
            }
        }
        for project in self.layout.projects_with_layers()? {
            let own = kept.iter().filter(|(owner, _)| *owner == project);
            self.trim_layers(&project, own.map(|(_, image)| image))?;
        }
        Ok(snapshots)
    }

    async fn platform(
        &self,
        image: PlatformImage,
        on_progress: &OnProgress,
    ) -> Result<RootImage, Error> {
        let snapshot = snapshot_name(None, &image.digest);
        let _making = self.locks.get(&snapshot).write_owned().await;
        if !self.disks.has_snapshot(&snapshot).await.map_err(internal)? {
            report(on_progress, Stage::Unpacking)(0, 0);
            self.disks.import(&snapshot, &image.root_disk).await.map_err(internal)?;
        }
        let PlatformImage { digest, config, size_bytes, .. } = image;
        Ok(RootImage { digest, config, size_bytes, snapshot, layers: Vec::new() })
    }

    async fn scratch(&self) -> anyhow::Result<RootImage> {
        let snapshot = snapshot_name(None, SCRATCH);
        let _making = self.locks.get(&snapshot).write_owned().await;
        if !self.disks.has_snapshot(&snapshot).await? {
            let dir = self.layout.scratch_folder()?;
            let (tree, disk) = (dir.path().join("tree"), dir.path().join("disk"));
            fs_err::create_dir(&tree)?;
            fs_err::set_permissions(&tree, PermissionsExt::from_mode(0o755))?;
            let make = move || glac_image::make_ext4(&tree, &disk).map(|()| disk);
            self.disks.import(&snapshot, &tokio::task::spawn_blocking(make).await??).await?;
        }
        let (config, layers) = Default::default();
        Ok(RootImage { digest: SCRATCH.into(), config, size_bytes: 0, snapshot, layers })
    }

    async fn unpack(
        &self,
        project: &ProjectId,
        image: Image,
        on_progress: &OnProgress,
    ) -> Result<RootImage, Error> {
        let snapshot = snapshot_name(Some(project), &image.digest);
        if !self.disks.has_snapshot(&snapshot).await.map_err(internal)? {
            let scratch = self.layout.scratch_folder().map_err(internal)?;
            let (layers, disk) = (self.layers(project)?, scratch.path().join("disk"));
            let report = report(on_progress, Stage::Unpacking);
            let built =
                layers.build_root_disk(&image, &disk, scratch.path(), &self.unpacker, report);
            built.await.map_err(explain)?;
            self.disks.import(&snapshot, &disk).await.map_err(internal)?;
            stored::remove_tree(&scratch.keep()).await.map_err(internal)?;
        }
        let Image { digest, config, size_bytes, layers } = image;
        let layers = layers.into_iter().map(|layer| layer.digest).collect();
        Ok(RootImage { digest, config, size_bytes, snapshot, layers })
    }

    /// Does nothing beside a pull. Layers are only a cache, and the next start trims them too.
    pub fn trim_layers<'a>(
        &self,
        project: &ProjectId,
        kept: impl Iterator<Item = &'a RootImage>,
    ) -> anyhow::Result<()> {
        if let Ok(_alone) = self.locks.get(project.as_str()).try_write_owned() {
            let kept: BTreeSet<_> = kept.flat_map(|image| image.layers.clone()).collect();
            self.layers(project)?.retain(&kept)?;
        }
        Ok(())
    }

    fn layers(&self, project: &ProjectId) -> Result<Blobs, Error> {
        let mut open = self.layers.lock();
        if !open.contains_key(project) {
            let blobs = Blobs::open(&self.layout.layers(project)).map_err(explain)?;
            open.insert(project.clone(), blobs);
        }
        Ok(open[project].clone())
    }
}

fn report(on_progress: &OnProgress, stage: Stage) -> glac_image::OnProgress {
    let on_progress = on_progress.clone();
    Arc::new(move |done_bytes, total_bytes| {
        on_progress(Progress { stage, done_bytes, total_bytes })
    })
}

fn explain(error: glac_image::Error) -> Error {
    let code = match error.kind() {
        ErrorKind::Invalid => ErrorCode::InvalidImage,
        ErrorKind::Denied | ErrorKind::NotFound | ErrorKind::Unreachable => {
            ErrorCode::ImagePullFailed
        }
        ErrorKind::DiskFull => return HostDiskFull.into(),
        ErrorKind::Host => return internal(error),
    };
    Error::new(code, format!("{:#}", anyhow::Error::from(error)))
}
