//! The host as the control plane sees it.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use futures_util::Stream;
use glac_disk::Disks;
use glac_platform::{Cache, Kernel, PlatformImage};
use glac_types::{Error, Image, ProjectId, SandboxId, StopRequest};
use glac_vmm::{Vm, Vmm};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::sleep;

use crate::error::internal;
use crate::guest::Guest;
use crate::images::{ImageSource, Images, RootImage};
use crate::instance::{Instance, InstanceSpec};
use crate::kernel::GuestKernel;
use crate::layout::Layout;
use crate::templates::Templates;
use crate::{OnProgress, stored};

#[derive(Debug)]
pub struct Config {
    /// An absolute path. Nothing else may use the folder meanwhile.
    pub dir: PathBuf,
    pub vmm: Vmm,
    pub cache: Cache,
    pub kernel: Kernel,
    /// Boots in place of the prepared kernel.
    pub custom_kernel: Option<PathBuf>,
    pub disk_server: glac_disk::Launcher,
    pub unpacker: glac_image::Launcher,
}

#[derive(Debug)]
pub struct Host {
    shared: Arc<Shared>,
    instances: Mutex<HashMap<SandboxId, Instance>>,
}

/// What all of a host's instances draw on.
#[derive(Debug)]
pub(crate) struct Shared {
    pub layout: Layout,
    pub vmm: Vmm,
    pub kernel: GuestKernel,
    pub disks: Disks,
    pub images: Images,
    pub templates: Templates,
    /// A boot takes a whole core for seconds. Too many at once would all miss their deadline.
    pub boots: Semaphore,
    /// Rung when something has been removed whose chunks may now be free.
    pub garbage: Notify,
    pub disks_lost: watch::Sender<()>,
}

impl Shared {
    pub fn guest(&self, vm: Vm) -> Guest {
        Guest::new(vm, &self.layout, self.disks_lost.subscribe())
    }
}

impl Host {
    /// Opens the host's folder, and clears away what a crash left half made and every image that
    /// is not in `images`. Instances stay as they are until they are launched.
    pub async fn open(config: Config, images: &[(ProjectId, RootImage)]) -> anyhow::Result<Self> {
        let layout = Layout::create(&config.dir)?;
        let custom_kernel = config.custom_kernel.as_deref();
        let kernel = GuestKernel::install(&layout.kernel(), &config.kernel, custom_kernel)?;
        let disks = Disks::open(&layout.disks(), config.disk_server).await;
        let disks = disks.context("starting the disk server")?;
        let shared = Arc::new(Shared {
            images: Images::new(&layout, &disks, config.cache, config.unpacker),
            templates: Templates::default(),
            boots: Semaphore::new(std::thread::available_parallelism()?.get()),
            garbage: Notify::new(),
            disks_lost: watch::Sender::new(()),
            vmm: config.vmm,
            layout,
            kernel,
            disks,
        });

        stored::remove_tree(&shared.layout.scratch()).await?;
        let kept = shared.images.sweep(images).await.context("clearing away unused images")?;
        Templates::sweep(&shared, &kept).await.context("clearing away unused templates")?;
        tokio::spawn(collect_garbage(shared.clone()));
        tokio::spawn(watch_disk_server(shared.clone()));
        Ok(Self { shared, instances: Mutex::default() })
    }

    /// Gives an instance its owner, who picks it up from wherever it was: for a new one, nowhere.
    pub fn launch(&self, spec: InstanceSpec) -> Instance {
        let mut instances = self.instances.lock();
        let entry = instances.entry(spec.id.clone());
        entry.or_insert_with(|| Instance::launch(self.shared.clone(), spec)).clone()
    }

    pub fn instance(&self, id: &SandboxId) -> Option<Instance> {
        self.instances.lock().get(id).cloned()
    }

    /// Stops a launched instance, whatever it is doing, and removes all that it has.
    pub async fn remove(&self, id: &SandboxId, stop: StopRequest) -> Result<(), Error> {
        if let Some(instance) = self.instance(id) {
            instance.remove(stop).await?;
            self.instances.lock().remove(id);
        }
        Ok(())
    }

    /// Refuses if the host could not start anything new.
    pub fn check_room(&self) -> Result<(), Error> {
        self.shared.layout.check_room().map_err(Into::into)
    }

    /// The platform images that have been built.
    pub fn platform_images(&self) -> Result<Vec<Image>, Error> {
        let describe = |image: PlatformImage| Image {
            name: image.name,
            digest: image.digest,
            source: glac_types::ImageSource::Platform,
            size_bytes: image.size_bytes,
            created_at: image.built_at,
        };
        let images = self.shared.images.platform_images().map_err(internal)?;
        Ok(images.into_iter().map(describe).collect())
    }

    /// A platform image as a source, or how to build it.
    pub fn platform_source(&self, name: &str) -> Result<ImageSource, Error> {
        self.shared.images.platform_image(name).map(ImageSource::Platform)
    }

    /// Makes an image ready to start instances from.
    pub async fn fetch_image(
        &self,
        project: &ProjectId,
        source: &ImageSource,
        on_progress: &OnProgress,
    ) -> Result<RootImage, Error> {
        self.shared.images.fetch(project, source, on_progress).await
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

async fn collect_garbage(shared: Arc<Shared>) {
    loop {
        let collected = async {
            Templates::evict_unused(&shared).await?;
            anyhow::Ok(shared.disks.collect().await?)
        };
        if let Err(error) = collected.await {
            tracing::warn!("collecting unused data: {error:#}");
        }
        // Many removals in a row share one pass.
        sleep(Duration::from_secs(1)).await;
        let _ = tokio::time::timeout(Duration::from_secs(3600), shared.garbage.notified()).await;
    }
}

async fn watch_disk_server(shared: Arc<Shared>) {
    loop {
        shared.disks.lost().await;
        tracing::error!("the disk server died; running sandboxes will boot again from their disks");
        shared.disks_lost.send_replace(());
        // Any call starts it again.
        while let Err(error) = shared.disks.list().await {
            tracing::error!("starting the disk server: {:#}", anyhow::Error::from(error));
            sleep(Duration::from_secs(5)).await;
        }
    }
}
