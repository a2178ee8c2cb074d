//! What a sandbox starts from: an image, a named template or a snapshot.

use glac_host::{ImageSource as Source, Origin, Recipe, Startup};
use glac_types::{CreateSandbox, Error, ProjectId};

use crate::Control;
use crate::refusals::no_such;
use crate::snapshots::SnapshotDetails;
use crate::spec::policy_of_build;
use crate::store::SandboxRow;
use crate::templates::{TemplateDetails, TemplateRow};
use crate::view::{image, limits};

impl Control {
    /// A request on top of the settings of the template or snapshot that it names, if it does.
    pub(crate) async fn on_its_base(
        &self,
        project: &ProjectId,
        mut request: CreateSandbox,
    ) -> Result<CreateSandbox, Error> {
        if let Some(name) = &mut request.snapshot {
            let row = self.original::<SnapshotDetails>(project, name).await;
            let row = row.map_err(|error| error.with_field("snapshot"))?;
            *name = row.id.to_string();
            return request.based_on(&row.details.settings);
        }
        if let Some(name) = &mut request.template {
            let row = self.original::<TemplateDetails>(project, name).await;
            let row = row.map_err(|error| error.with_field("template"))?;
            if let Some(failure) = row.details.failure {
                let message =
                    format!("could not be built, so delete it and build it again: {failure}");
                return Err(Error::invalid_field("template", message));
            }
            if let Some(cube) = &row.details.settings.cube {
                let message =
                    format!("is a version of the cube {:?}, and only for that", cube.name);
                return Err(Error::invalid_field("template", message));
            }
            *name = row.id.to_string();
            self.build_again_if_failed(&row.id);
            let base = &row.details.settings;
            request.delete_after_idle_ms =
                request.delete_after_idle_ms.or(base.delete_after_idle_ms);
            return request.based_on(base);
        }
        Ok(request)
    }

    /// It may be [unusable](Origin::usable), which a sandbox that has its disk already does not mind.
    pub(crate) async fn origin(&self, project: &ProjectId, settings: &CreateSandbox) -> Origin {
        let origin = async {
            if let Some(id) = &settings.snapshot {
                return id.parse().map(Origin::Snapshot).map_err(|_| no_such("snapshot", id));
            }
            Ok(Origin::Template(Box::new(match &settings.template {
                Some(id) => self.recipe_of(&self.original(project, id).await?).await,
                None => {
                    let image = self.source(project, settings).await;
                    let mut recipe = self.recipe(project, settings, image).await;
                    // A member's service must find its own address and name, and today's peers.
                    recipe
                        .startup
                        .take_if(|it| it.service.is_some() && settings.is_on_project_network());
                    recipe
                }
            })))
        };
        origin.await.unwrap_or_else(Origin::Missing)
    }

    /// The same for a sandbox. Its service must find its drives, so that is not begun in a template.
    pub(crate) async fn origin_of(&self, row: &SandboxRow) -> Origin {
        let mut origin = self.origin(&row.project, &row.settings).await;
        if let Origin::Template(recipe) = &mut origin
            && recipe.startup.take_if(|it| it.service.is_some() && !row.mounts.is_empty()).is_some()
        {
            recipe.name = None;
        }
        origin
    }

    pub(crate) async fn recipe_of(&self, row: &TemplateRow) -> Recipe {
        let TemplateDetails { settings, image, construction, .. } = &row.details;
        let source = match image {
            Some(image) => Source::Local(image.clone()),
            None if construction.is_some() => self.pending_image(&row.id).await,
            None => self.source(&row.project, settings).await,
        };
        let recipe = self.recipe(&row.project, settings, source).await;
        match row.details.starts_anew {
            true => Recipe { startup: None, ..recipe },
            false => Recipe { name: Some(row.id.clone()), ..recipe },
        }
    }

    async fn source(&self, project: &ProjectId, settings: &CreateSandbox) -> Source {
        let source =
            self.image_source(project, image(settings), settings.image_pull_secret.as_deref());
        source.await.unwrap_or_else(Source::Unavailable)
    }

    async fn recipe(&self, project: &ProjectId, settings: &CreateSandbox, image: Source) -> Recipe {
        let (service, init) = (self.service(project, settings).await, settings.init);
        let startup = (service.is_some() || init.is_some()).then(|| Startup {
            service,
            hostname: settings.hostname.clone(),
            runtime: settings.runtime.clone(),
            policy: policy_of_build(project, settings),
        });
        Recipe {
            project: project.clone(),
            image,
            limits: limits(settings),
            init,
            name: None,
            startup,
        }
    }
}
