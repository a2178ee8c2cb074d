//! Building a template, once for all who are waiting for it.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Context;
use glac_protocol::idleness::Look;
use glac_protocol::message::Prepare;
use glac_types::{Stage, TemplateId};
use glac_vmm::Purpose;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{ABOUT, BUILDING, Recipe, TIED};
use crate::capture::Shot;
use crate::commands::Commands;
use crate::error::Failure;
use crate::guest::{Guest, PATIENCE, unless};
use crate::images::RootImage;
use crate::layout::Run;
use crate::service::{Service, exit_of};
use crate::shared::Shared;
use crate::sharing::Search;
use crate::stored;
use crate::warming::{TIME_IN_A_TEMPLATE, has_warming, warm};

const REPORTED_OUTPUT: usize = 256 << 10;
const REPORT_EVERY: Duration = Duration::from_millis(500);

/// How a build is getting on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BuildReport {
    pub stage: Stage,
    /// The end of what the service has written.
    pub output: String,
    outcome: Option<Result<(), Failure>>,
}

/// A share in a build. When the last goes, one with a service or warming is given up. A plain boot is not,
/// since it always ends and the next caller will want it.
#[derive(Debug)]
pub struct Build {
    report: watch::Receiver<BuildReport>,
    _wanted: DropGuard,
}

struct Builder {
    host: Arc<Shared>,
    id: TemplateId,
    recipe: Recipe,
    image: Arc<RootImage>,
    report: watch::Sender<BuildReport>,
    unwanted: CancellationToken,
}

impl Build {
    /// Joins the build of this template, beginning it if there is none.
    pub fn join(
        host: &Arc<Shared>,
        id: &TemplateId,
        recipe: &Recipe,
        image: &Arc<RootImage>,
    ) -> Arc<Self> {
        let mut builds = host.templates.builds.lock();
        let under_way = builds.get(id).and_then(Weak::upgrade);
        if let Some(build) = under_way.filter(|build| build.report.borrow().outcome.is_none()) {
            return build;
        }
        let report = BuildReport { stage: Stage::Booting, output: String::new(), outcome: None };
        let (report, unwanted) = (watch::Sender::new(report), CancellationToken::new());
        let build =
            Arc::new(Self { report: report.subscribe(), _wanted: unwanted.clone().drop_guard() });
        builds.retain(|_, build| build.strong_count() > 0);
        builds.insert(id.clone(), Arc::downgrade(&build));

        let (host, id, recipe, image) = (host.clone(), id.clone(), recipe.clone(), image.clone());
        // In a task of its own: it has a VM to clean up even if everyone goes away.
        tokio::spawn(Builder { host, id, recipe, image, report, unwanted }.run());
        build
    }

    pub async fn wait(&self, on_report: impl Fn(&BuildReport)) -> anyhow::Result<()> {
        let mut reports = self.report.clone();
        let ended = reports.wait_for(|report| {
            on_report(report);
            report.outcome.is_some()
        });
        let outcome = ended.await.context("the build was cut short")?.outcome.clone();
        Ok(outcome.transpose().map(drop)?)
    }
}

impl Builder {
    async fn run(self) {
        let _alone = self.host.templates.locks.get(self.id.as_str()).write_owned().await;
        let dir = self.host.layout.templates().join(self.id.as_str());
        let built =
            if dir.exists() || self.fetch(&dir).await { Ok(()) } else { self.build(&dir).await };
        let outcome = built.map_err(|error| {
            tracing::info!(template = %self.id, "was not built: {error:#}");
            Failure::of(&error)
        });
        self.report.send_modify(|report| report.outcome = Some(outcome));
        self.host.garbage.notify_one();
    }

    /// Says whether another host had built it.
    async fn fetch(&self, dir: &Path) -> bool {
        let fetched = self.host.fetch_folder(self.id.as_str(), dir, Search::InTheRegion).await;
        let template = &self.id;
        match fetched {
            Ok(true) => tracing::info!(%template, "fetched a template from the object store"),
            Ok(false) => {}
            Err(ref error) => tracing::warn!(%template, "building it here: {error:#}"),
        }
        fetched.unwrap_or(false)
    }

    async fn build(&self, dir: &Path) -> anyhow::Result<()> {
        let (host, name) = (&self.host, self.id.as_str());
        let draft = dir.with_extension(BUILDING);
        let run = Run(draft.join("run"));
        let captured = self.boot_and_capture(&draft, &run).await;
        run.destroy().await?;
        host.network.release(name).await?;
        host.disks.remove_disk(name).await?;
        if captured.is_err() {
            stored::remove_tree(&draft).await?;
            host.disks.remove_snapshot(name).await?;
            return captured;
        }
        stored::rename(&draft, dir).await?;
        // Its callers need not wait, and a host that does not find it builds its own.
        let (host, name, dir) = (host.clone(), name.to_owned(), dir.to_owned());
        tokio::spawn(async move {
            let _kept = host.templates.locks.get(&name).read_owned().await;
            if let Err(error) = host.share(&name, vec![name.clone()], Some(&dir)).await {
                tracing::warn!(template = %name, "sharing it: {error:#}");
            }
        });
        Ok(())
    }

    async fn boot_and_capture(&self, draft: &Path, run: &Run) -> anyhow::Result<()> {
        let Self { host, recipe, image, .. } = self;
        let (name, service) =
            (self.id.as_str(), recipe.startup.as_ref().and_then(|it| it.service.as_ref()));
        // What is bound to fail does so without a boot.
        service.map(|service| service.request(&image.config)).transpose()?;
        fs_err::create_dir(draft)?;
        host.disks.create(name, &image.snapshot).await.context("the image is not on this host")?;
        let addresses = recipe.place(host, name).addresses();
        // Only now, since the image could be deleted during the wait, and the disk does not mind.
        let boot = async {
            let _turn = host.boots.acquire().await?;
            let mut guest = host.boot(run, name, recipe.limits, recipe.init).await?;
            guest.ask(Prepare {}, PATIENCE).await?;
            Ok(guest)
        };
        let mut guest =
            if service.is_some() { unless(&self.unwanted, boot).await } else { boot.await }?;

        let folder = run.0.join("commands");
        fs_err::create_dir(&folder)?;
        let commands = Arc::new(Commands::load(folder));
        if recipe.startup.is_some() {
            recipe.identity(name).give(&mut guest, addresses).await?;
        }
        let warms = has_warming(&mut guest).await?;
        if warms {
            let warming = warm(&mut guest, &image.config, TIME_IN_A_TEMPLATE);
            unless(&self.unwanted, warming).await?.map_or(Ok(()), Err)?;
        }
        if let Some(service) = service {
            unless(&self.unwanted, self.start(service, &mut guest, &commands)).await?;
            let look = guest.ask(Look { connections: true, is_last: false }, PATIENCE).await?;
            if look.connections.iter().flatten().any(|it| it.is_open && !it.is_accepted) {
                stored::write(&draft.join(TIED), &serde_json::Map::new()).await?;
            }
        }
        if warms || recipe.startup.is_some() {
            guest.ask(Prepare {}, PATIENCE).await?;
        }
        let disk = vec![host.disks.capture(name, name).await?];
        Shot::take(&guest, run, disk, &commands, draft, Purpose::Template).await?.develop().await?;
        if service.is_some() {
            // The probe's answer can overtake what the service wrote before it.
            self.report_output(&commands);
        }
        if let Some(ended) = commands.service().filter(|service| !service.is_running()) {
            return Err(exit_of(&ended).await.into());
        }
        Ok(stored::write(&draft.join(ABOUT), &recipe.about(host, &image.snapshot)).await?)
    }

    async fn start(
        &self,
        service: &Service,
        guest: &mut Guest,
        commands: &Arc<Commands>,
    ) -> anyhow::Result<()> {
        let reporting = async {
            loop {
                self.report_output(commands);
                tokio::time::sleep(REPORT_EVERY).await;
            }
        };
        let started = tokio::select! {
            started = service.start(guest, commands, &self.image.config) => started,
            never = reporting => never,
        };
        self.report_output(commands);
        started
    }

    fn report_output(&self, commands: &Commands) {
        let output = commands.service().map(|service| service.last_output(REPORTED_OUTPUT));
        self.report.send_modify(|report| {
            (report.stage, report.output) = (Stage::StartingService, output.unwrap_or_default());
        });
    }
}
