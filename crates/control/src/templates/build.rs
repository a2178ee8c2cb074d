//! Having the host build a named template, and keeping track of how that goes.

use std::collections::HashSet;
use std::sync::Arc;

use glac_host::{BuildReport, Failure, ImageSource as Source, OnProgress};
use glac_types::{Error, ImageSource, Progress, ProjectId, Stage, TemplateId};
use tokio::sync::watch;

use super::TemplateRow;
use crate::Control;
use crate::view::image;

/// How this server's build of a template is getting on.
#[derive(Debug, Clone, Default)]
pub struct Build {
    pub progress: Option<Progress>,
    pub image_digest: Option<String>,
    pub outcome: Option<Result<(), Failure>>,
    stages: Vec<Stage>,
    output: String,
}

/// Dropping it ends the build.
#[derive(Debug)]
pub struct Builder {
    build: watch::Receiver<Build>,
    project: ProjectId,
    /// The names of those that its service is given.
    secrets: HashSet<String>,
    again: watch::Sender<()>,
}

impl Build {
    /// Whether it did more than find the template built already.
    pub fn has_news(&self) -> bool {
        !self.stages.is_empty() || matches!(self.outcome, Some(Err(_)))
    }

    pub fn log(&self, image: &str) -> String {
        let mut lines = Vec::from_iter(self.stages.iter().map(|stage| match stage {
            Stage::Pulling => format!("==> Pulling {image}"),
            Stage::Unpacking => format!("==> Unpacking {image}"),
            Stage::Booting => "==> Booting".into(),
            Stage::StartingService => "==> Starting the service".into(),
        }));
        lines.extend(self.output.lines().map(Into::into));
        lines.extend(self.outcome.as_ref().map(|outcome| match outcome {
            Ok(()) => "==> Ready".into(),
            Err(failure) => format!("==> Failed: {failure}"),
        }));
        lines.into_iter().map(|line| line + "\n").collect()
    }

    fn advance(&mut self, progress: Progress) {
        self.progress = Some(progress);
        if !self.stages.contains(&progress.stage) {
            self.stages.push(progress.stage);
        }
    }
}

impl Control {
    /// Keeps it built in the background, until it fails for good or is taken out of `builds`.
    pub(crate) fn build(self: &Arc<Self>, mut row: TemplateRow) {
        let (build, watcher) = watch::channel(Build::default());
        let (again, mut outdated) = watch::channel(());
        let settings = &row.details.settings;
        let secrets = settings.secret_env.values().filter(|_| settings.has_service());
        let secrets = secrets.cloned().collect();
        let builder = Builder { build: watcher, project: row.project.clone(), secrets, again };
        self.builds.lock().insert(row.id.clone(), builder);
        self.host.keep_template(row.id.clone());
        let control = self.clone();
        tokio::spawn(async move {
            loop {
                let is_wanted = tokio::select! {
                    outcome = control.fetch_and_build(&mut row, &build) => {
                        control.note_outcome(&mut row, &build, outcome).await;
                        row.details.failure.is_none() && outdated.changed().await.is_ok()
                    }
                    changed = outdated.changed() => changed.is_ok(),
                };
                if !is_wanted {
                    return;
                }
                build.send_replace(Build::default());
            }
        });
    }

    /// Renews the templates whose services have this secret. If its value is the same, that is free.
    pub(crate) fn build_again_with(&self, project: &ProjectId, secret: &str) {
        let builds = self.builds.lock();
        let users =
            builds.values().filter(|it| it.project == *project && it.secrets.contains(secret));
        users.for_each(|builder| builder.again.send_replace(()));
    }

    async fn note_outcome(
        &self,
        row: &mut TemplateRow,
        build: &watch::Sender<Build>,
        outcome: Result<(), Failure>,
    ) {
        let ended = Build { outcome: Some(outcome.clone()), ..build.borrow().clone() };
        let is_first = !row.details.was_built;
        let is_for_keeping = is_first || (outcome.is_ok() && ended.has_news());
        // A later build that fails is tried again by each sandbox, and by the next server.
        if is_first {
            (row.details.was_built, row.details.failure) = (outcome.is_ok(), outcome.err());
        }
        let log = ended.log(image(&row.details.settings));
        if is_for_keeping && let Err(error) = self.store.update_original(row, &log).await {
            tracing::warn!("noting the build of {}: {:#}", row.id, anyhow::Error::from(error));
        }
        build.send_replace(ended);
    }

    /// `None` if an earlier server's build failed, or it has been deleted.
    pub(super) async fn build_of(&self, id: &TemplateId) -> Option<watch::Receiver<Build>> {
        let find = || Some(self.builds.lock().get(id)?.build.clone());
        if find().is_none() {
            // Its row may be so new that its build has not begun.
            drop(self.naming_images.lock().await);
        }
        find()
    }

    async fn fetch_and_build(
        self: &Arc<Self>,
        row: &mut TemplateRow,
        build: &watch::Sender<Build>,
    ) -> Result<(), Failure> {
        let recipe = self.recipe_of(row).await;
        let report = build.clone();
        let on_progress: OnProgress =
            Arc::new(move |progress| report.send_modify(|it| it.advance(progress)));
        let fetched = async {
            let fetched = self.host.fetch_image(&row.project, &recipe.image, &on_progress).await?;
            if matches!(recipe.image, Source::Registry { .. }) {
                let name = image(&row.details.settings);
                self.name_image(&row.project, name, ImageSource::Pulled, fetched.clone()).await?;
            }
            if row.details.image.is_none() {
                let _naming = self.naming_images.lock().await;
                self.check_image(&fetched).await?;
                let mut pinned = row.clone();
                pinned.details.image = Some(fetched.clone());
                self.store.update_original(&pinned, "").await?;
                *row = pinned;
            }
            Ok::<_, Error>(fetched)
        };
        let fetched = match fetched.await {
            Ok(fetched) => fetched,
            Err(error) => {
                self.trim_layers(&row.project).await;
                return Err(Failure::of(&error.into()));
            }
        };
        build.send_modify(|build| build.image_digest = Some(fetched.digest.clone()));

        let on_report = |report: &BuildReport| {
            build.send_modify(|build| {
                build.advance(Progress::at(report.stage));
                build.output.clone_from(&report.output);
            });
        };
        self.host.build_template(recipe, fetched.into(), on_report).await
    }
}
