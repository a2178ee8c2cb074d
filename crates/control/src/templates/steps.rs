//! Templates whose images are built by steps, and the archives that those copy.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use glac_host::{Blueprint, ImageSource as Source, Reference, RootImage, Section};
use glac_types::{
    BuildRequest, BuildStage, CreateSandbox, Error, ErrorCode, ImageSource, ProjectId, SCRATCH,
    Step, TemplateId, Uploaded,
};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::TemplateRow;
use super::build::{Build, Setback};
use crate::spec::policy_of_build;
use crate::view::{image, limits};
use crate::{Caller, Control};

const MOST_BUILDS: usize = 8;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Construction {
    steps: Vec<Step>,
    stages: Vec<BuildStage>,
    /// A replacement inherits it, or it would find what a build without the cache has outdated.
    salt: String,
}

impl Construction {
    pub(super) fn of(request: BuildRequest, replaced: Option<&TemplateRow>) -> Option<Self> {
        let inherited = || Some(replaced?.details.construction.as_ref()?.salt.clone());
        let salt = request.no_cache.then(|| TemplateId::random().to_string()).or_else(inherited);
        Some(Self { steps: request.steps?, stages: request.stages, salt: salt.unwrap_or_default() })
    }
}

impl Control {
    pub async fn add_upload(
        &self,
        caller: &Caller,
        archive: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    ) -> Result<Uploaded, Error> {
        self.tenants.lock().check_cap(&caller.project)?;
        self.hosts
            .workshop(&caller.project)
            .await?
            .add_upload(caller.project.clone(), archive.boxed())
            .await
    }

    pub async fn get_upload(&self, caller: &Caller, digest: &str) -> Result<Uploaded, Error> {
        self.hosts
            .workshop(&caller.project)
            .await?
            .find_upload(caller.project.clone(), digest.into())
            .await
    }

    /// Refuses one whose image could not be had, or not be given `name`.
    pub(super) async fn check_construction(
        &self,
        project: &ProjectId,
        name: Option<&str>,
        settings: &CreateSandbox,
        construction: &Construction,
    ) -> Result<(), Error> {
        let bases = self.bases(project, settings, construction).await?;
        let Some(name) = name else { return Ok(()) };
        let canonical = |name: &str| name.parse::<Reference>().map(|it| it.to_string());
        let own =
            canonical(name).map_err(|error| Error::invalid_field("name", error.to_string()))?;
        let is_base = bases.iter().any(|(base, _)| canonical(base).is_ok_and(|it| it == own));
        let old = self.store.image(project, &own).await?;
        if is_base || old.is_some_and(|old| old.source == ImageSource::Imported) {
            let message = format!(
                "the built image would replace {name:?}, which it is built from or which was \
                 imported; choose another name"
            );
            return Err(Error::new(ErrorCode::NameTaken, message).with_field("name"));
        }
        Ok(())
    }

    /// Ends the builds that were to take over this name, which would undo a later one when they
    /// end. Refuses if too many others are under way.
    pub(super) async fn make_way(
        &self,
        project: &ProjectId,
        name: Option<&str>,
    ) -> Result<(), Error> {
        let _naming = self.naming_images.lock().await;
        let all: Vec<TemplateRow> =
            self.store.originals(project, &Default::default(), i64::MAX).await?;
        let mut under_way = 0;
        for row in all.iter().filter(|row| !row.details.was_built) {
            if name.is_some() && row.name.is_none() && row.details.replaces.as_deref() == name {
                self.store.delete_original(row.id.as_str()).await?;
                self.let_go_of(row).await?;
            } else if row.details.construction.is_some() && row.details.failure.is_none() {
                under_way += 1;
            }
        }
        let message = format!("a project runs {MOST_BUILDS} builds at once; wait, or delete one");
        (under_way < MOST_BUILDS).then_some(()).ok_or(Error::new(ErrorCode::RateLimited, message))
    }

    /// Whether building this would give what a template is already.
    pub(super) async fn is_up_to_date(
        &self,
        row: &TemplateRow,
        settings: &CreateSandbox,
        construction: &Construction,
    ) -> Result<bool, Error> {
        let has = row.details.image.as_ref();
        let Some(has) = has.filter(|_| row.details.was_built && row.details.settings == *settings)
        else {
            return Ok(false);
        };
        let mut bases = Vec::new();
        for (_, source) in self.bases(&row.project, settings, construction).await? {
            if let Source::Registry { .. } = source {
                return Ok(false);
            }
            bases.push(self.fetch_image(&row.project, source, |_| {}).await?);
        }
        Ok(blueprint(row, construction, bases).digest() == has.digest)
    }

    pub(super) async fn construct(
        self: &Arc<Self>,
        row: &TemplateRow,
        construction: &Construction,
        build: &watch::Sender<Build>,
    ) -> Result<RootImage, Setback> {
        let sources = self.bases(&row.project, &row.details.settings, construction).await;
        let mut bases = Vec::new();
        for (name, source) in sources? {
            bases.push(self.fetch(&row.project, name, source, build).await?);
        }
        build.send_modify(|build| build.progress = None);
        let blueprint = blueprint(row, construction, bases);
        let steps = self.hosts.workshop(&row.project).await?.build_image(blueprint).await?;
        Ok(steps.follow(|entry| build.send_modify(|it| it.tell(entry))).await??)
    }

    /// Those of its stages, then its own. As in Docker, one that the project has is not pulled again.
    async fn bases<'a>(
        &self,
        project: &ProjectId,
        settings: &'a CreateSandbox,
        construction: &'a Construction,
    ) -> Result<Vec<(&'a str, Source)>, Error> {
        let mut wanted = Vec::from_iter(construction.stages.iter().map(|it| (&*it.image, None)));
        wanted.push((image(settings), settings.image_pull_secret.as_deref()));
        let mut bases = Vec::new();
        for (name, secret) in wanted {
            let source = match self.image_source(project, name, secret).await? {
                _ if name == SCRATCH => Source::Scratch,
                Source::Registry { cached: Some(image), .. } => Source::Local(image),
                source => source,
            };
            bases.push((name, source));
        }
        Ok(bases)
    }
}

fn blueprint(row: &TemplateRow, construction: &Construction, bases: Vec<RootImage>) -> Blueprint {
    let (project, settings) = (row.project.clone(), &row.details.settings);
    let Construction { steps, stages, salt } = construction.clone();
    let parts = stages.into_iter().map(|it| (Some(it.name), it.steps)).chain([(None, steps)]);
    let sections = parts.zip(bases).map(|((name, steps), base)| Section { name, base, steps });
    let policy = policy_of_build(&project, settings);
    Blueprint { project, limits: limits(settings), policy, salt, sections: sections.collect() }
}
