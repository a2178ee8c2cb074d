//! Starting an instance: the first time as a copy of its origin, and after that from its disk.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, ensure};
use futures_util::FutureExt;
use glac_types::{Progress, Stage};
use glac_vmm::Priority;
use tokio_util::sync::CancellationToken;

use super::jobs::{Jobs, Outcome, Record, keep_disk};
use super::recovery::mark_ready;
use super::{InstanceSpec, Origin};
use crate::capture::Original;
use crate::error::{Failure, HostDiskFull, is_disk_full};
use crate::guest::{Guest, PATIENCE, unless};
use crate::identity::Identity;
use crate::images::{ImageSource, RootImage};
use crate::mounts::Mount;
use crate::pool::{Spare, Stock};
use crate::sleep::Idle;
use crate::snapshots::{Snapshot, Snapshots};
use crate::templates::{BuildReport, Recipe, Templates};
use crate::{OnProgress, Service, stored};

/// One attempt to start.
struct Start<'a> {
    jobs: &'a Jobs,
    spec: InstanceSpec,
    interrupt: &'a CancellationToken,
}

impl Jobs {
    pub async fn start(&self, interrupt: &CancellationToken) -> Outcome {
        self.occupy();
        let spec = self.spec.lock().clone();
        if self.nap.lock().is_some() {
            self.forget_nap();
        }
        let error = match (Start { jobs: self, spec, interrupt }).run().await {
            Ok(guest) => {
                *self.idle.lock() = Idle::new(Instant::now());
                return Outcome::Running(guest);
            }
            Err(error) => error,
        };
        self.clear_away().await;
        if interrupt.is_cancelled() {
            return Outcome::OnDisk;
        }
        let record = self.record();
        if is_disk_full(&error) && record.as_ref().is_ok_and(|record| record.image.is_some()) {
            return Outcome::OnDisk.postponed(HostDiskFull.into());
        }

        let failure = Failure::of(&error);
        tracing::warn!(sandbox = %self.id, "failed to start: {error:#}");
        // If this cannot be noted, the next server tries the start again, which is no harm.
        if let Ok(record) = record {
            let record = Record { failure: Some(failure.clone()), ..record };
            let _ = stored::write(&self.dir.record(), &record).await;
        }
        Outcome::Failed(failure)
    }
}

impl Start<'_> {
    async fn run(self) -> anyhow::Result<Guest> {
        let Jobs { host, dir, .. } = self.jobs;
        let spare = self.jobs.spare.lock().take();
        if spare.is_none() {
            host.layout.check_room()?;
            fs_err::create_dir_all(dir.commands())?;
            dir.run().destroy().await?;
            let Record { image, failure, memory_lost } = self.jobs.record()?;
            if failure.is_some() {
                stored::write(
                    &dir.record(),
                    &Record { image: image.clone(), failure: None, memory_lost },
                )
                .await?;
            }
            if let Some(image) = image {
                return self.boot_from_disk(image).await;
            }
        }
        let origin = self.jobs.origin.lock().clone();
        match origin.context("its record is missing")? {
            Origin::Template(recipe) => self.copy_template(*recipe, spare).await,
            Origin::Held(snapshot) => self.copy_snapshot(&snapshot).await,
            Origin::Snapshot(id) => {
                self.copy_snapshot(&*unless(self.interrupt, Snapshots::fetch(host, &id)).await?)
                    .await
            }
            Origin::Missing(error) => Err(Failure::to_start(error).into()),
        }
    }

    async fn copy_template(&self, recipe: Recipe, spare: Option<Spare>) -> anyhow::Result<Guest> {
        let Jobs { host, id, dir, status, commands, .. } = self.jobs;
        // A spare's disk does not count until the registry has said that its tag still stands.
        if matches!(recipe.image, ImageSource::Registry { .. }) {
            stored::remove_file(&dir.record())?;
        }
        let publish = status.clone();
        let on_progress: OnProgress =
            Arc::new(move |progress| publish.send_modify(|now| now.progress = Some(progress)));
        let fetch =
            async { Ok(host.fetch_image(&recipe.project, &recipe.image, &on_progress).await?) };
        let image = Arc::new(unless(self.interrupt, fetch).await?);
        status.send_modify(|now| (now.image, now.fetched) = (Some(image.clone()), true));

        if recipe.startup.is_some() && !self.spec.mounts.is_empty() {
            // In a template its units would be running already.
            host.disks.create(id.as_str(), &image.snapshot).await?;
            keep_disk(host, id, image.clone()).await?;
            return self.boot_from_disk(image).await;
        }
        let unstarted = self.spec.service.as_ref().filter(|_| recipe.startup.is_none());
        if let Some(mut spare) = spare.filter(|spare| spare.stock.image.snapshot == image.snapshot)
        {
            match self.take_over(&mut spare).await {
                Ok(()) => {
                    commands.reload();
                    return self.make_own(spare.guest, image, 0, unstarted).await;
                }
                Err(error) => tracing::info!(sandbox = %id, "its spare is of no use: {error:#}"),
            }
        }
        stored::remove_file(&dir.record())?;
        // A spare that is of no use must not hold its memory for as long as a build takes.
        dir.run().destroy().await?;
        let on_report = |report: &BuildReport| self.report(report.stage);
        let template =
            unless(self.interrupt, Templates::get(host, &recipe, &image, on_report)).await?;
        let guest = self.copy(&template.original).await?;
        let guest = self.make_own(guest, image.clone(), 0, unstarted).await?;
        host.pool.open(Stock { template: template.id.clone(), recipe, image });
        Ok(guest)
    }

    async fn take_over(&self, spare: &mut Spare) -> anyhow::Result<()> {
        ensure!(!spare.guest.has_ended(), "its guest has stopped");
        self.jobs.place.enforce().await?;
        spare.guest.resume().await?;
        if spare.identity != self.identity() {
            unless(self.interrupt, self.give_identity(&mut spare.guest)).await?;
        }
        Ok(())
    }

    async fn copy_snapshot(&self, snapshot: &Snapshot) -> anyhow::Result<Guest> {
        let (Jobs { host, id, commands, .. }, image) = (self.jobs, snapshot.image.clone());
        self.jobs.status.send_modify(|now| now.image = Some(image.clone()));
        let Some(obstacle) = host.obstacle_to_loading(&snapshot.original.dir)? else {
            let guest = self.copy(&snapshot.original).await?;
            return self.make_own(guest, image, snapshot.original.mounts, None).await;
        };
        host.inherit(id, &snapshot.original).await?;
        commands.reload();
        commands.lose_all();
        keep_disk(host, id, image.clone()).await?;
        self.jobs.lose_memory(&obstacle.context(snapshot.id.clone())).await;
        self.boot_from_disk(image).await
    }

    async fn copy(&self, original: &Original) -> anyhow::Result<Guest> {
        let Jobs { host, id, commands, .. } = self.jobs;
        let _turn = unless(self.interrupt, async { Ok(host.copies.acquire().await?) }).await?;
        let mut guest = host.copy(id, original, self.spec.limits, Priority::Normal).await?;
        commands.reload();
        // While the guest has the CPU, so that keeping the disk finds little left to flush.
        let adopt = unless(self.interrupt, self.give_identity(&mut guest));
        tokio::join!(adopt, host.disks.flush(id.as_str())).0?;
        Ok(guest)
    }

    /// Makes a copy that has been given its identity count, with the service that it still lacks,
    /// and all mounts after those that it has.
    async fn make_own(
        &self,
        mut guest: Guest,
        image: Arc<RootImage>,
        mounted: usize,
        unstarted: Option<&Service>,
    ) -> anyhow::Result<Guest> {
        let Jobs { host, id, dir, commands, .. } = self.jobs;
        let fit = host.fit_disk(&mut guest, id.as_str(), self.spec.limits.disk_bytes);
        unless(self.interrupt, fit).await?;
        self.mount(&mut guest, mounted).await?;
        if let Some(service) = unstarted {
            self.serve(service, &mut guest, &image).await?;
        }
        // The record comes last. A crash must never leave it with a disk but without its memory.
        mark_ready(&host.disks, id, &dir.run())?;
        if !dir.record().exists() {
            keep_disk(host, id, image.clone()).await?;
        }
        self.jobs.has_disk_of(image);
        if unstarted.is_none() {
            commands.attach(&guest.agent());
        }
        Ok(guest)
    }

    async fn boot_from_disk(&self, image: Arc<RootImage>) -> anyhow::Result<Guest> {
        if self.spec.service.is_none() {
            return self.boot(image).await;
        }
        self.jobs.place.set_starting(true).await?;
        let booted = self.boot(image).await;
        self.jobs.place.set_starting(false).await.and(booted)
    }

    async fn boot(&self, image: Arc<RootImage>) -> anyhow::Result<Guest> {
        let (Jobs { host, id, .. }, run) = (self.jobs, self.jobs.dir.run());
        self.jobs.has_disk_of(image.clone());
        self.report(Stage::Booting);
        let turn = unless(self.interrupt, async { Ok(host.boots.acquire().await?) }).await?;
        // Memory that could not be woken must never meet the disk once that has moved on.
        self.jobs.discard_saved().await?;
        self.jobs.replica.end_life().await?;
        // This also brings back a disk server that has died.
        ensure!(host.disks.has_disk(id.as_str()).await?, "its disk is missing");
        let InstanceSpec { limits, init, .. } = self.spec;
        let mut guest = unless(self.interrupt, host.boot(&run, id.as_str(), limits, init)).await?;
        let mut turn = Some(turn);
        if !self.spec.mounts.is_empty() {
            let linked = guest.linked().map(Ok);
            unless(self.interrupt, guest.attend(PATIENCE, linked)).await?;
            // Mounting may wait for the object store, which other boots must not.
            turn = None;
            self.mount(&mut guest, 0).await?;
        }
        unless(self.interrupt, self.give_identity(&mut guest)).await?;
        drop(turn);

        if let Some(service) = &self.spec.service {
            self.serve(service, &mut guest, &image).await?;
        }
        mark_ready(&host.disks, id, &run)?;
        Ok(guest)
    }

    async fn mount(&self, guest: &mut Guest, present: usize) -> anyhow::Result<()> {
        let Jobs { host, id, mounts, .. } = self.jobs;
        unless(self.interrupt, Box::pin(host.mount(id, mounts, present, guest))).await
    }

    async fn serve(
        &self,
        it: &Service,
        guest: &mut Guest,
        image: &RootImage,
    ) -> anyhow::Result<()> {
        self.report(Stage::StartingService);
        let started =
            unless(self.interrupt, it.start(guest, &self.jobs.commands, &image.config)).await;
        // Its guest is about to be destroyed, and what it has written to a drive is to outlive that.
        if started.is_err() && self.spec.mounts.iter().any(Mount::is_shared) {
            let agent = guest.agent();
            let _ = guest.attend(PATIENCE, agent.flush().map(Ok)).await;
        }
        started
    }

    async fn give_identity(&self, guest: &mut Guest) -> anyhow::Result<()> {
        self.identity().give(guest, self.jobs.place.addresses()).await
    }

    fn identity(&self) -> Identity {
        let InstanceSpec { id, hostname, runtime, .. } = &self.spec;
        Identity::new(id.as_str(), hostname.as_deref(), runtime.clone())
    }

    fn report(&self, stage: Stage) {
        self.jobs.status.send_modify(|now| now.progress = Some(Progress::at(stage)));
    }
}
