//! Calls that make images and templates. In a cluster an image is given once any host can have it.

use std::sync::Arc;

use futures_util::{FutureExt, stream};
use glac_host::{Blueprint, BuildReport, Failure, ImageSource, OnProgress, Recipe, RootImage};
use glac_types::{Error, Progress, ProjectId, Uploaded};
use tokio::sync::mpsc;

use super::Station;
use crate::calls::{Body, Flow, LogEntry, Progressing, Step};
use crate::talk::Petition;

impl Station {
    pub(crate) async fn fetch_image(
        self: &Arc<Self>,
        project: ProjectId,
        mut source: ImageSource,
    ) -> Result<Progressing<Progress, RootImage>, Error> {
        self.make_own(&mut source);
        Ok(self.narrate(async move |station, tell| {
            let on_progress: OnProgress = Arc::new(move |progress| tell.say(progress));
            station.shared(station.host.fetch_image(&project, &source, &on_progress).await?).await
        }))
    }

    pub(crate) async fn import_image(
        &self,
        project: ProjectId,
        body: Body,
    ) -> Result<RootImage, Error> {
        self.shared(self.host.import_image(&project, body).await?).await
    }

    pub(crate) async fn add_upload(
        &self,
        project: ProjectId,
        body: Body,
    ) -> Result<Uploaded, Error> {
        self.host.add_upload(&project, body).await
    }

    pub(crate) async fn find_upload(
        &self,
        project: ProjectId,
        digest: String,
    ) -> Result<Uploaded, Error> {
        self.host.upload(&project, &digest)
    }

    pub(crate) async fn build_image(
        self: &Arc<Self>,
        blueprint: Blueprint,
    ) -> Result<Progressing<LogEntry, Result<RootImage, Failure>>, Error> {
        Ok(self.narrate(async move |station, tell| {
            let log = |entry: glac_host::LogEntry| {
                tell.say(match entry {
                    glac_host::LogEntry::Heading(text) => LogEntry::Heading(text.into()),
                    glac_host::LogEntry::Output(bytes) => LogEntry::Output(bytes.into()),
                });
            };
            match station.host.build_image(&blueprint, &log).await {
                Ok(image) => station.shared(image).await.map(Ok),
                failed => Ok(failed),
            }
        }))
    }

    pub(crate) async fn build_template(
        self: &Arc<Self>,
        mut recipe: Recipe,
        image: Arc<RootImage>,
    ) -> Result<Progressing<BuildReport, Result<bool, Failure>>, Error> {
        self.make_own(&mut recipe.image);
        Ok(self.narrate(async move |station, tell| {
            Ok(station.host.build_template(recipe, image, |report| tell.say(report.clone())).await)
        }))
    }

    /// Puts what this host has in place of what only its sender could have meant.
    pub(super) fn make_own(&self, source: &mut ImageSource) {
        let Some(uplink) = self.uplink.clone() else { return };
        match source {
            ImageSource::Platform(image) => {
                *source = self
                    .host
                    .catalogue()
                    .source(&image.name)
                    .unwrap_or_else(ImageSource::Unavailable);
            }
            ImageSource::Pending(id, built) => {
                let petition = Petition::Image(id.clone());
                *built = Some(async move { uplink.insist(&petition).await }.boxed().shared());
            }
            _ => {}
        }
    }

    async fn shared(&self, image: RootImage) -> Result<RootImage, Error> {
        self.host.share_image(&image).await?;
        self.report_stock().await;
        Ok(image)
    }

    /// The work is done as its flow is read, and so never gets far ahead of that.
    fn narrate<Word: Send + 'static, Outcome: Send + 'static, F>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>, Teller<Word, Outcome>) -> F,
    ) -> Progressing<Word, Outcome>
    where
        F: Future<Output = Result<Outcome, Error>> + Send + 'static,
    {
        let (sender, mut steps) = mpsc::unbounded_channel();
        let work = work(self.clone(), Teller(sender.clone()))
            .map(move |done| drop(sender.send(done.map(Step::Done))));
        let mut work = work.boxed().fuse();
        let steps = stream::poll_fn(move |context| {
            if steps.is_empty() {
                let _ = work.poll_unpin(context);
            }
            steps.poll_recv(context)
        });
        Flow::new((), steps)
    }
}

struct Teller<Word, Outcome>(mpsc::UnboundedSender<Result<Step<Word, Outcome>, Error>>);

impl<Word, Outcome> Teller<Word, Outcome> {
    fn say(&self, word: Word) {
        // Its reader has gone only if the work is being dropped.
        let _ = self.0.send(Ok(Step::Word(word)));
    }
}
