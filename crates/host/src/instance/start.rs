//! Starting an instance: the first time as a copy of a template, and after that from its disk.

use std::sync::Arc;

use anyhow::anyhow;
use futures_util::FutureExt;
use glac_protocol::CallError;
use glac_protocol::message::{self, Adopt};
use glac_types::{Error, ErrorCode, FailureCode, Progress, Stage};
use tokio_util::sync::CancellationToken;

use super::jobs::{Jobs, Outcome, Record, mark_ready};
use super::lifecycle::Phase;
use super::{Failure, InstanceSpec};
use crate::error::{HostDiskFull, is_disk_full};
use crate::guest::{self, Guest, PATIENCE};
use crate::templates::Templates;
use crate::{OnProgress, stored};

const BOOTING: Progress = Progress { stage: Stage::Booting, done_bytes: 0, total_bytes: 0 };

impl Jobs {
    pub async fn start(&self, interrupt: &CancellationToken) -> Outcome {
        let error = match self.try_start(interrupt).await {
            Ok(guest) => return Outcome::Running(guest),
            Err(error) => error,
        };
        self.clear_run().await;
        if interrupt.is_cancelled() {
            return Outcome::OnDisk;
        }
        let record = self.record();
        if is_disk_full(&error) && record.as_ref().is_ok_and(|record| record.image.is_some()) {
            return Outcome::Postponed(Phase::OnDisk, HostDiskFull.into());
        }

        let failure = describe(&error);
        tracing::warn!(sandbox = %self.id, "failed to start: {error:#}");
        // If this cannot be noted, the next server tries the start again, which is no harm.
        if let Ok(record) = record {
            let record = Record { failure: Some(failure.clone()), ..record };
            let _ = stored::write(&self.dir.record(), &record).await;
        }
        Outcome::Failed(failure)
    }

    async fn try_start(&self, interrupt: &CancellationToken) -> anyhow::Result<Guest> {
        let spec = self.spec.lock().clone();
        self.host.layout.check_room()?;
        fs_err::create_dir_all(self.dir.commands())?;
        self.dir.run().destroy().await?;

        let record = self.record()?;
        if record.failure.is_some() {
            let record = Record { image: record.image.clone(), failure: None };
            stored::write(&self.dir.record(), &record).await?;
        }
        let guest = match record.image {
            None => self.copy_template(&spec, interrupt).await?,
            Some(_) => self.boot_from_disk(&spec, interrupt).await?,
        };
        mark_ready(&self.host.disks, &self.id, &self.dir.run())?;
        Ok(guest)
    }

    async fn copy_template(
        &self,
        spec: &InstanceSpec,
        interrupt: &CancellationToken,
    ) -> anyhow::Result<Guest> {
        let (host, disk) = (&self.host, self.id.as_str());
        let status = self.status.clone();
        let on_progress: OnProgress =
            Arc::new(move |progress| status.send_modify(|now| now.progress = Some(progress)));

        let (image, template) = unless(interrupt, async {
            let image =
                Arc::new(host.images.fetch(&spec.project, &spec.image, &on_progress).await?);
            self.status.send_modify(|now| (now.image, now.fetched) = (Some(image.clone()), true));
            let on_boot = || on_progress(BOOTING);
            let template =
                Templates::get(host, &spec.project, &image, spec.limits, on_boot).await?;
            Ok((image, template))
        })
        .await?;

        host.disks.create(disk, template.id.as_str()).await?;
        // Both at once, since one mostly waits for the host's disk and the other for its CPU.
        let run = self.dir.run();
        let start = async {
            let guest = host.restore(&run, disk, spec.limits, &template.dir).await?;
            guest.vm.resume().await?;
            make_own(guest, spec, interrupt).await
        };
        let keep_disk = async {
            host.disks.flush(disk).await?;
            stored::write(&self.dir.record(), &Record { image: Some(image), failure: None })
                .await?;
            anyhow::Ok(stored::sync_dir(&host.layout.instances()).await?)
        };
        let (guest, kept) = tokio::join!(start, keep_disk);
        kept.and(guest)
    }

    async fn boot_from_disk(
        &self,
        spec: &InstanceSpec,
        interrupt: &CancellationToken,
    ) -> anyhow::Result<Guest> {
        let run = self.dir.run();
        self.status.send_modify(|status| status.progress = Some(BOOTING));
        let _turn = unless(interrupt, async { Ok(self.host.boots.acquire().await?) }).await?;
        // Memory that could not be woken must never meet the disk once that has moved on.
        if self.dir.saved().exists() {
            stored::rename(&self.dir.saved(), &run.0).await?;
            run.destroy().await?;
        }
        // This also brings back a disk server that has died.
        anyhow::ensure!(self.host.disks.has_disk(self.id.as_str()).await?, "its disk is missing");
        let guest = unless(interrupt, self.host.boot(&run, self.id.as_str(), spec.limits)).await?;
        make_own(guest, spec, interrupt).await
    }
}

/// Runs a step that can be abandoned at any point.
async fn unless<T>(
    interrupt: &CancellationToken,
    step: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    interrupt.run_until_cancelled(step).await.unwrap_or_else(|| Err(anyhow!("interrupted")))
}

/// Gives a guest the instance's identity and settings.
async fn make_own(
    mut guest: Guest,
    spec: &InstanceSpec,
    interrupt: &CancellationToken,
) -> anyhow::Result<Guest> {
    let linked = guest.linked().map(Ok);
    unless(interrupt, guest.attend(PATIENCE, linked)).await?;
    let runtime = spec.runtime.clone();
    let ulimits = runtime.ulimits.into_iter().map(|(name, limit)| {
        (name, message::Ulimit { soft: limit.soft_limit(), hard: limit.hard_limit() })
    });
    let adopt = Adopt {
        hostname: spec.hostname.clone(),
        machine_id: blake3::hash(spec.id.as_str().as_bytes()).to_hex()[..32].to_owned(),
        runtime: message::Runtime {
            ulimits: ulimits.collect(),
            sysctls: runtime.sysctls,
            tmpfs: runtime.tmpfs,
            dns: runtime.dns.iter().map(ToString::to_string).collect(),
            shm_size_bytes: runtime.shm_size_bytes,
        },
        resume: guest::now(),
    };
    unless(interrupt, guest.ask(adopt, PATIENCE)).await?;
    Ok(guest)
}

fn describe(error: &anyhow::Error) -> Failure {
    if is_disk_full(error) {
        return Failure { code: FailureCode::StartFailed, message: HostDiskFull.to_string() };
    }
    let code = match (error.downcast_ref::<Error>().map(|error| error.code), error.downcast_ref()) {
        (Some(ErrorCode::InvalidImage), _) => FailureCode::InvalidImage,
        (Some(_), _) => FailureCode::ImagePullFailed,
        (_, Some(CallError::Fault(_))) => FailureCode::StartFailed,
        _ => FailureCode::BootFailed,
    };
    // These name the host's paths.
    if error.chain().any(|cause| cause.is::<std::io::Error>() || cause.is::<glac_disk::Error>()) {
        let message = "the host could not start it; the server's log has the cause".into();
        return Failure { code, message };
    }
    let mut message = format!("{error:#}");
    message.truncate(message.floor_char_boundary(2000));
    Failure { code, message }
}
