//! Having the host build a named template, and keeping track of how that goes.

use std::sync::Arc;

use glac_host::{BuildReport, Failure, ImageSource as Source, OnProgress};
use glac_types::{Error, ImageSource, Progress, Stage, TemplateId};
use tokio::sync::{oneshot, watch};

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
    _wanted: oneshot::Sender<()>,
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
    /// Builds it in the background, until that ends or it is taken out of `builds`.
    pub(crate) fn build(self: &Arc<Self>, mut row: TemplateRow) {
        let (build, watcher) = watch::channel(Build::default());
        let (wanted, unwanted) = oneshot::channel();
        self.builds.lock().insert(row.id.clone(), Builder { build: watcher, _wanted: wanted });
        self.host.keep_template(row.id.clone());
        let control = self.clone();
        tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = control.fetch_and_build(&mut row, &build) => outcome,
                _ = unwanted => return,
            };
            let ended = Build { outcome: Some(outcome.clone()), ..build.borrow().clone() };
            // A later build that fails is tried again by each sandbox, and by the next server.
            if !row.details.was_built {
                (row.details.was_built, row.details.failure) = (outcome.is_ok(), outcome.err());
                let log = ended.log(image(&row.details.settings));
                if let Err(error) = control.store.update_original(&row, &log).await {
                    tracing::warn!(
                        "noting the build of {}: {:#}",
                        row.id,
                        anyhow::Error::from(error)
                    );
                }
            }
            build.send_replace(ended);
        });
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
                row.details.image = Some(fetched.clone());
                self.store.update_original(row, "").await?;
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
