//! Having the host build a named template, and keeping track of how that goes.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use glac_cluster::LogEntry;
use glac_host::{BuildReport, Failure, ImageSource as Source, RootImage};
use glac_types::{Error, ErrorCode, ImageSource, Progress, ProjectId, Stage, TemplateId};
use tokio::sync::watch;

use super::TemplateRow;
use crate::view::image;
use crate::{Control, to_the_end};

const KEPT_STORY_BYTES: usize = 256 << 10;
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// How this server's build of a template is getting on.
#[derive(Debug, Clone, Default)]
pub struct Build {
    pub progress: Option<Progress>,
    pub image: Option<RootImage>,
    pub outcome: Option<Result<(), Failure>>,
    /// The end of its headings and of what its steps wrote.
    story: Vec<u8>,
    /// The end of what its service wrote.
    output: String,
}

/// Why a build has not ended well.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(super) enum Setback {
    Refused(#[from] Error),
    Failed(#[from] Failure),
}

/// Dropping it ends the build.
#[derive(Debug)]
pub struct Builder {
    pub(super) build: watch::Receiver<Build>,
    project: ProjectId,
    /// The names of those that its service is given.
    secrets: HashSet<String>,
    again: watch::Sender<()>,
}

impl Build {
    /// Whether it did more than find the template built already.
    pub fn has_news(&self) -> bool {
        !self.story.is_empty() || matches!(self.outcome, Some(Err(_)))
    }

    pub fn log(&self) -> String {
        let end = self.outcome.as_ref().map(|outcome| match outcome {
            Ok(()) => "==> Ready".into(),
            Err(failure) => format!("==> Failed: {failure}"),
        });
        let story = String::from_utf8_lossy(&self.story);
        let lines = story.lines().chain(self.output.lines()).chain(end.as_deref());
        lines.flat_map(|line| [line, "\n"]).collect()
    }

    pub(super) fn tell(&mut self, entry: LogEntry) {
        match entry {
            LogEntry::Output(bytes) => self.story.extend(bytes),
            LogEntry::Heading(text) => {
                let gap =
                    if self.story.last().is_some_and(|last| *last != b'\n') { "\n" } else { "" };
                self.story.extend(format!("{gap}==> {text}\n").bytes());
            }
        }
        if self.story.len() > 2 * KEPT_STORY_BYTES {
            self.story.drain(..self.story.len() - KEPT_STORY_BYTES);
        }
    }

    fn advance(&mut self, progress: Progress, image: &str) {
        if self.progress.replace(progress).is_none_or(|last| last.stage != progress.stage) {
            self.tell(LogEntry::Heading(match progress.stage {
                Stage::Pulling => format!("Pulling {image}"),
                Stage::Unpacking => format!("Unpacking {image}"),
                Stage::Booting => "Booting".into(),
                Stage::StartingService => "Starting the service".into(),
            }));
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
        self.hosts.keep_template(&row.id, true);
        let control = self.clone();
        tokio::spawn(async move {
            loop {
                let is_wanted = tokio::select! {
                    outcome = control.build_on_some_host(&mut row, &build) => {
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

    /// For a template that was once built, and is about to be tried again by a sandbox. Its status
    /// then follows that attempt.
    pub(crate) fn build_again_if_failed(&self, id: &TemplateId) {
        if let Some(builder) = self.builds.lock().get(id)
            && matches!(builder.build.borrow().outcome, Some(Err(_)))
        {
            builder.again.send_replace(());
        }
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
        let log = ended.log();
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

    /// The image of a template whose steps are still being run.
    pub(crate) async fn pending_image(&self, id: &TemplateId) -> Source {
        let build = self.build_of(id).await;
        let built = async move {
            let mut build = build?;
            let ended = build.wait_for(|it| it.image.is_some() || it.outcome.is_some()).await;
            ended.ok()?.image.clone()
        };
        let message = "its template could not be built; see `glac templates logs`";
        let or_error = move |image: Option<_>| {
            image.ok_or_else(|| Error::new(ErrorCode::InvalidImage, message))
        };
        Source::Pending(id.clone(), Some(built.map(or_error).boxed().shared()))
    }

    /// If it comes from a registry, it becomes one of the project's images.
    pub(super) async fn fetch(
        self: &Arc<Self>,
        project: &ProjectId,
        name: &str,
        source: Source,
        build: &watch::Sender<Build>,
    ) -> Result<RootImage, Error> {
        let on_progress = |progress| build.send_modify(|it| it.advance(progress, name));
        let is_pulled = matches!(source, Source::Registry { .. });
        let fetched = async {
            let fetched = self.fetch_image(project, source, on_progress).await?;
            if is_pulled {
                self.name_image(project, name, ImageSource::Pulled, fetched.clone()).await?;
            }
            Ok(fetched)
        };
        let fetched = fetched.await;
        if fetched.is_err() {
            self.trim_layers(project).await;
        }
        fetched
    }

    /// A host that cannot be reached is no fault of the template's.
    async fn build_on_some_host(
        self: &Arc<Self>,
        row: &mut TemplateRow,
        build: &watch::Sender<Build>,
    ) -> Result<(), Failure> {
        loop {
            match self.fetch_and_build(row, build).await {
                Ok(()) => return Ok(()),
                Err(Setback::Failed(failure)) => return Err(failure),
                Err(Setback::Refused(error))
                    if error.retryable && self.hosts.cluster().is_some() =>
                {
                    tracing::info!(template = %row.id, "its build is begun again: {error}");
                    tokio::time::sleep(RETRY_AFTER).await;
                }
                Err(Setback::Refused(error)) => return Err(Failure::of(&error.into())),
            }
        }
    }

    async fn fetch_and_build(
        self: &Arc<Self>,
        row: &mut TemplateRow,
        build: &watch::Sender<Build>,
    ) -> Result<(), Setback> {
        let name = image(&row.details.settings).to_owned();
        let image = match (&row.details.image, &row.details.construction) {
            (None, Some(construction)) => self.construct(row, construction, build).await?,
            _ => self.fetch(&row.project, &name, self.recipe_of(row).await.image, build).await?,
        };
        if row.details.image.is_none() {
            self.pin(row, image.clone()).await?;
        }
        build.send_modify(|build| build.image = Some(image.clone()));

        let on_report = |report: BuildReport| {
            build.send_modify(|build| {
                build.advance(Progress::at(report.stage), &name);
                build.output = report.output;
            });
        };
        let (image, node) = (Arc::new(image), self.hosts.workshop(&row.project).await?);
        let reports = node.build_template(self.recipe_of(row).await, image.clone()).await?;
        let is_tied = reports.follow(on_report).await??;
        // A copy would find those connections broken, which many a service does not survive.
        if is_tied && row.details.settings.cube.is_some() {
            row.details.starts_anew = true;
            self.store.update_original(row, "").await.map_err(Error::from)?;
            self.hosts.keep_template(&row.id, false);
            node.build_template(self.recipe_of(row).await, image)
                .await?
                .follow(on_report)
                .await??;
        }
        if !row.details.was_built {
            to_the_end(self.clone().christen(row.clone())).await.map_err(Failure::to_start)?;
        }
        Ok(())
    }

    async fn pin(&self, row: &mut TemplateRow, image: RootImage) -> Result<(), Error> {
        let _naming = self.naming_images.lock().await;
        self.check_image(&image).await?;
        let mut pinned = row.clone();
        pinned.details.image = Some(image);
        self.store.update_original(&pinned, "").await?;
        *row = pinned;
        Ok(())
    }
}
