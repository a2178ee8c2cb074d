//! Images, templates and snapshots in a cluster. They never change, so each is put in the object
//! store by the host that made it, under a head of its own name, and any other takes a copy.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use glac_disk::{Disks, Location};
use glac_platform::PlatformImage;
use glac_types::{Error, ErrorCode, ProjectId, Region, TemplateId};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::error::internal;
use crate::host::Host;
use crate::images::{ImageSource, RootImage};
use crate::mounts::outlast_outage;
use crate::shared::Shared;
use crate::snapshots::Snapshot;
use crate::templates::Template;
use crate::{OnProgress, stored, templates};

/// An image that a sandbox has pulled is given its name while it is still being sent.
const PATIENCE_FOR_IMAGE: Duration = Duration::from_secs(30);
const PATIENCE_FOR_STORE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Search {
    InTheRegion,
    Everywhere,
}

/// What a host has, for placing instances by.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Inventory {
    pub figures: glac_types::Host,
    /// The kernel, agent and VMM that its templates are made on.
    pub platform: String,
    pub platform_images: Vec<PlatformImage>,
    /// The names of its images, templates and snapshots.
    pub stock: HashSet<String>,
    pub spares: usize,
    pub pooled: HashMap<TemplateId, usize>,
}

impl Host {
    pub async fn inventory(&self) -> anyhow::Result<Inventory> {
        Ok(Inventory {
            stock: self.shared.disks.list().await?.snapshots.into_iter().collect(),
            figures: self.describe(),
            platform: templates::platform(&self.shared),
            platform_images: self.catalogue().all()?,
            spares: self.spares(),
            pooled: self.pooled(),
        })
    }

    pub fn set_stores_abroad(&self, stores: BTreeMap<Region, Location>) {
        *self.shared.abroad.lock() = stores;
    }

    /// For a sweep of the object store, which all of its hosts make together.
    pub fn disks(&self) -> &Disks {
        &self.shared.disks
    }

    /// Returns once other hosts can have it.
    pub async fn share_image(&self, image: &RootImage) -> Result<(), Error> {
        let name = &image.snapshot;
        self.shared.share_now(name, vec![name.clone()], None).await.map_err(internal)
    }

    /// The same.
    pub async fn share_snapshot(
        &self,
        Snapshot { id, original, .. }: &Snapshot,
    ) -> Result<(), Error> {
        let disks = original.slots().chain([original.disk.clone()]).collect();
        self.shared.share_now(id.as_str(), disks, Some(&original.dir)).await.map_err(internal)
    }

    /// Shares those of its own that have not been, such as all that it had before it was in a cluster.
    pub async fn share_all(&self, images: &[(ProjectId, RootImage)]) -> Result<(), Error> {
        for (_, image) in images {
            if self.has_image(image).await? {
                self.share_image(image).await?;
            }
        }
        let snapshots =
            Vec::from_iter(self.shared.snapshots.kept.lock().values().flatten().cloned());
        for snapshot in snapshots {
            self.share_snapshot(&snapshot).await?;
        }
        Ok(())
    }
}

impl Shared {
    pub fn shares(&self) -> bool {
        self.is_in_a_cluster && self.has_object_store
    }

    pub fn stores_in(&self, regions: &[Region]) -> Vec<Location> {
        let abroad = self.abroad.lock();
        regions.iter().filter_map(|region| abroad.get(region).cloned()).collect()
    }

    /// Makes an image ready to start instances from, wherever it was made.
    pub async fn fetch_image(
        self: &Arc<Self>,
        project: &ProjectId,
        source: &ImageSource,
        on_progress: &OnProgress,
    ) -> Result<RootImage, Error> {
        let image = self.images.fetch(project, source, on_progress).await?;
        let (host, name) = (self.clone(), image.snapshot.clone());
        match source {
            _ if !self.shares() => {}
            ImageSource::Platform(_) | ImageSource::Scratch => {}
            _ if self.disks.has_snapshot(&name).await.map_err(internal)? => {
                // If this fails, its next use tries again.
                tokio::spawn(async move { host.share(&name, vec![name.clone()], None).await });
            }
            _ => self.recall_image(&name).await?,
        }
        Ok(image)
    }

    /// It is sent in the background.
    pub async fn share(
        &self,
        head: &str,
        snapshots: Vec<String>,
        folder: Option<&Path>,
    ) -> anyhow::Result<()> {
        if self.shares() {
            self.disks.share(head, &snapshots, folder).await?;
        }
        Ok(())
    }

    /// Waits a while for that to be done, so that no other host of the region builds its own.
    pub async fn share_template(&self, Template { id, original, .. }: &Template) {
        let sharing = self.share_now(id.as_str(), vec![id.to_string()], Some(&original.dir));
        drop(timeout(PATIENCE_FOR_STORE, sharing).await);
    }

    pub async fn unshare(&self, head: &str) -> anyhow::Result<()> {
        if self.shares() {
            self.disks.forget(head).await?;
        }
        Ok(())
    }

    /// Makes `dir` in one step, with the snapshots that go with it. Says whether anyone has shared it.
    pub async fn fetch_folder(
        &self,
        head: &str,
        dir: &Path,
        search: Search,
    ) -> anyhow::Result<bool> {
        if !self.shares() {
            return Ok(false);
        }
        let draft = self.layout.scratch_folder()?;
        let abroad = self.stores_in(if search == Search::Everywhere { &Region::ALL } else { &[] });
        if !self.disks.recall_shared(head, Some(draft.path()), &abroad).await? {
            return Ok(false);
        }
        stored::rename(draft.path(), dir).await?;
        Ok(true)
    }

    async fn share_now(
        &self,
        head: &str,
        snapshots: Vec<String>,
        folder: Option<&Path>,
    ) -> anyhow::Result<()> {
        self.share(head, snapshots, folder).await?;
        if self.shares() {
            self.disks.catch_up(head).await?;
        }
        Ok(())
    }

    async fn recall_image(&self, name: &str) -> Result<(), Error> {
        let (since, abroad) = (Instant::now(), self.stores_in(&Region::ALL));
        while !outlast_outage(|| self.disks.recall_shared(name, None, &abroad))
            .await
            .map_err(internal)?
        {
            if since.elapsed() > PATIENCE_FOR_IMAGE {
                let message = "the image has been deleted, or is only on a host that is lost";
                return Err(Error::new(ErrorCode::InvalidImage, message));
            }
            sleep(Duration::from_millis(500)).await;
        }
        Ok(())
    }
}
