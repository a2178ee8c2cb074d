//! What an image's name means to a project.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use glac_cluster::talk::Order;
use glac_host::{
    ImageSource as Source, OnProgress, Reference, RootImage, describe_config, is_platform_name,
};
use glac_types::{
    Error, ErrorCode, Image, ImageList, ImageSource, PageQuery, Progress, ProjectId, PullImage,
};

use crate::store::{ImageRow, now};
use crate::templates::TemplateRow;
use crate::{Caller, Control, page, to_the_end};

impl Control {
    pub async fn list_images(&self, caller: &Caller, page: PageQuery) -> Result<ImageList, Error> {
        let mut images = self.hosts.catalogue().await?.describe()?;
        images.extend(self.store.images(&caller.project).await?.iter().map(describe));
        images.retain(|image| page.cursor.as_ref().is_none_or(|after| image.name > *after));
        images.sort_by(|a, b| a.name.cmp(&b.name));
        let next_cursor = page::cut(&mut images, page.size(), |image| image.name.clone());
        Ok(ImageList { images, next_cursor })
    }

    pub async fn get_image(&self, caller: &Caller, name: &str) -> Result<Image, Error> {
        let platform = if is_platform_name(name) {
            self.hosts.catalogue().await?.describe()?
        } else {
            Vec::new()
        };
        match platform.into_iter().find(|image| image.name == name) {
            Some(image) => Ok(image),
            None => self.find_image(&caller.project, name).await.map(|row| describe(&row)),
        }
    }

    /// Checks the request. The future that it gives does the pull, and dropping that cancels it.
    pub async fn pull_image(
        self: &Arc<Self>,
        caller: &Caller,
        PullImage { image: name, image_pull_secret }: PullImage,
        on_progress: OnProgress,
    ) -> Result<impl Future<Output = Result<Image, Error>> + use<>, Error> {
        let source =
            self.image_source(&caller.project, &name, image_pull_secret.as_deref()).await?;
        let (control, caller) = (self.clone(), caller.clone());
        Ok(async move {
            let project = &caller.project;
            if let Source::Registry { reference, credentials, .. } = source {
                // Without the cached copy to fall back on: whoever pulls wants the registry's word.
                let source = Source::Registry { reference, credentials, cached: None };
                let image = control.fetch_image(project, source, &*on_progress).await;
                // After any other failure, the next attempt has use for what has come so far.
                if image.as_ref().is_err_and(|error| error.code == ErrorCode::InvalidImage) {
                    control.trim_layers(project).await;
                }
                control.name_image(project, &name, ImageSource::Pulled, image?).await?;
            }
            control.get_image(&caller, &name).await
        })
    }

    pub async fn import_image(
        self: &Arc<Self>,
        caller: &Caller,
        name: &str,
        archive: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    ) -> Result<Image, Error> {
        if is_platform_name(name) {
            return Err(Error::invalid_field("name", "names under glac/ are the platform's own"));
        }
        name.parse::<Reference>()
            .map_err(|error| Error::invalid_field("name", error.to_string()))?;
        let node = self.hosts.workshop(&caller.project).await?;
        let image = node.import_image(caller.project.clone(), archive.boxed()).await;
        if image.is_err() {
            self.trim_layers(&caller.project).await;
        }
        self.name_image(&caller.project, name, ImageSource::Imported, image?).await?;
        self.get_image(caller, name).await
    }

    /// Sandboxes that have started from it are not affected.
    pub async fn delete_image(self: &Arc<Self>, caller: &Caller, name: &str) -> Result<(), Error> {
        if is_platform_name(name) {
            let message = "platform images belong to the host, and cannot be deleted here";
            return Err(Error::new(ErrorCode::Forbidden, message));
        }
        let (control, project, name) = (self.clone(), caller.project.clone(), name.to_owned());
        to_the_end(async move {
            let Self { naming_images, reserve, store, .. } = &*control;
            let _naming = naming_images.lock().await;
            let row = control.find_image(&project, &name).await?;
            reserve.with(|| store.delete_image(&row.project, &row.reference)).await?;
            control.release_image(&project, &row.image).await
        })
        .await
    }

    /// Where a sandbox of this image would come from.
    pub(crate) async fn image_source(
        &self,
        project: &ProjectId,
        name: &str,
        pull_secret: Option<&str>,
    ) -> Result<Source, Error> {
        const FIELD: &str = "image_pull_secret";
        let credentials = match pull_secret {
            None => None,
            Some(secret) => {
                Some(self.secret(project, FIELD, secret).await?.parse().map_err(|_| {
                    Error::invalid_field(FIELD, format!("{secret:?} must hold username:password"))
                })?)
            }
        };
        if is_platform_name(name) {
            return self.hosts.catalogue().await?.source(name);
        }
        let reference = parse(name)?;
        Ok(match self.store.image(project, &reference.to_string()).await? {
            Some(row) if row.source != ImageSource::Pulled || reference.is_pinned() => {
                Source::Local(row.image)
            }
            row => Source::Registry { reference, credentials, cached: row.map(|row| row.image) },
        })
    }

    /// Makes an image ready to start instances from.
    pub(crate) async fn fetch_image(
        &self,
        project: &ProjectId,
        source: Source,
        on_progress: impl FnMut(Progress),
    ) -> Result<RootImage, Error> {
        let node = self.hosts.workshop(project).await?;
        node.fetch_image(project.clone(), source).await?.follow(on_progress).await
    }

    /// Makes a name mean this image, and clears away what it meant before.
    pub(crate) async fn name_image(
        self: &Arc<Self>,
        project: &ProjectId,
        name: &str,
        source: ImageSource,
        image: RootImage,
    ) -> Result<(), Error> {
        let (project, reference) = (project.clone(), parse(name)?.to_string());
        let row =
            ImageRow { project, reference, name: name.into(), source, image, created_at: now() };
        to_the_end(self.clone().put_image(row)).await
    }

    async fn put_image(self: Arc<Self>, row: ImageRow) -> Result<(), Error> {
        let _naming = self.naming_images.lock().await;
        let old = self.store.image(&row.project, &row.reference).await?;
        // A pull never replaces an import or a build, which may be the only copy.
        let stays = |old: &ImageRow| old.image == row.image || old.source != ImageSource::Pulled;
        if row.source == ImageSource::Pulled && old.as_ref().is_some_and(stays) {
            return Ok(());
        }
        self.check_image(&row.image).await?;
        self.store.put_image(&row).await?;
        match old {
            Some(old) => self.release_image(&old.project, &old.image).await,
            None => Ok(()),
        }
    }

    /// Clears away an image that has lost a name, unless it has another or a template keeps it.
    pub(crate) async fn release_image(
        &self,
        project: &ProjectId,
        old: &RootImage,
    ) -> Result<(), Error> {
        let remaining = self.kept_images(project).await?;
        if remaining.iter().any(|image| image.digest == old.digest) {
            return Ok(());
        }
        self.hosts.order(Order::RemoveImage(project.clone(), old.clone().into(), remaining)).await
    }

    /// For whoever holds `naming_images`, and is about to keep an image that it fetched before.
    pub(crate) async fn check_image(&self, image: &RootImage) -> Result<(), Error> {
        let message = "the same image was deleted meanwhile under another name; try again";
        // In a cluster it may be on any host, or on its way to the object store.
        let Some(host) = self.hosts.here() else { return Ok(()) };
        let is_there = host.has_image(image).await?;
        is_there.then_some(()).ok_or_else(|| Error::new(ErrorCode::NoCapacity, message))
    }

    async fn kept_images(&self, project: &ProjectId) -> Result<Vec<RootImage>, Error> {
        let named = self.store.images(project).await?.into_iter().map(|row| row.image);
        let templates: Vec<TemplateRow> =
            self.store.originals(project, &Default::default(), i64::MAX).await?;
        Ok(named.chain(templates.into_iter().filter_map(|row| row.details.image)).collect())
    }

    /// Clears away the layers that were fetched for an image that never came to be.
    pub(crate) async fn trim_layers(&self, project: &ProjectId) {
        let trimmed = async {
            let _naming = self.naming_images.lock().await;
            self.hosts
                .order(Order::TrimLayers(project.clone(), self.kept_images(project).await?))
                .await
        };
        if let Err(error) = trimmed.await {
            tracing::warn!("clearing away unused layers: {error}");
        }
    }

    async fn find_image(&self, project: &ProjectId, name: &str) -> Result<ImageRow, Error> {
        let missing =
            || Error::not_found(format!("there is no image {name:?}; see `glac images list`"));
        let reference = parse(name).map_err(|_| missing())?;
        self.store.image(project, &reference.to_string()).await?.ok_or_else(missing)
    }
}

fn parse(name: &str) -> Result<Reference, Error> {
    let invalid =
        |error| Error::new(ErrorCode::InvalidImage, format!("{error}")).with_field("image");
    name.parse().map_err(invalid)
}

fn describe(row: &ImageRow) -> Image {
    Image {
        name: row.name.clone(),
        digest: row.image.digest.clone(),
        source: row.source,
        size_bytes: row.image.size_bytes,
        created_at: row.created_at,
        config: describe_config(&row.image.config),
    }
}
