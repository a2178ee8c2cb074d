//! The work behind each [`Job`], apart from starting, which is in [`super::start`].
//!
//! The server can die between any two lines. What it leaves is always one of these, and
//! [`Jobs::recover`] reads it in this order:
//!
//! | In the instance's folder | Meaning |
//! |---|---|
//! | no image in the record | It has never been used. Unless it has failed, it starts again |
//! | `saved/` | The capture counts. A VM beside it has not run since, and is destroyed |
//! | `run/stopping`, and the VMM lives | It was being restarted, and that is finished |
//! | `run/ready`, and the VMM lives | It is running, or paused in the middle of a save or a wake |
//! | a failure in the record | It has failed |
//! | a run that is not ready | It was starting, and starts again |
//! | anything else | Only its disk is left |

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use glac_disk::Disks;
use glac_net::Place;
use glac_protocol::message::Shutdown;
use glac_types::{Error, FailureCode, SandboxId};
use glac_vmm::{Purpose, Vm};
use parking_lot::Mutex;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::lifecycle::{Job, Phase, Why};
use super::{InstanceSpec, Origin, Status};
use crate::capture::Shot;
use crate::commands::Commands;
use crate::error::{Failure, HostDiskFull, internal};
use crate::guest::{Guest, PATIENCE};
use crate::host::Shared;
use crate::images::RootImage;
use crate::layout::{InstanceDir, Run, modules_in};
use crate::pool::Spare;
use crate::stored;

/// How long past its grace a guest that is being deleted may take to say that it has stopped.
const PATIENCE_BEFORE_REMOVAL: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Jobs {
    pub host: Arc<Shared>,
    pub id: SandboxId,
    pub dir: InstanceDir,
    pub spec: Arc<Mutex<InstanceSpec>>,
    pub origin: Arc<Mutex<Option<Origin>>>,
    pub place: Arc<Place>,
    pub commands: Arc<Commands>,
    pub status: watch::Sender<Status>,
    /// What it was before it was handed out, until its first job takes that over.
    pub spare: Mutex<Option<Spare>>,
}

#[derive(Debug)]
pub struct CaptureOrder {
    pub disk: glac_disk::Capture,
    pub dir: PathBuf,
    /// With how long the guest stood still.
    pub answer: oneshot::Sender<anyhow::Result<(Shot, Duration)>>,
}

#[derive(Debug)]
pub enum Outcome {
    Running(Guest),
    OnDisk,
    Failed(Failure),
    Postponed(Phase, Error),
    Gone,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// Set once the instance has a disk, which from then on is never replaced.
    pub image: Option<Arc<RootImage>>,
    pub failure: Option<Failure>,
    pub memory_lost: Option<String>,
}

impl Jobs {
    pub async fn run(
        self: Arc<Self>,
        job: Job,
        guest: Option<Guest>,
        interrupt: CancellationToken,
    ) -> Outcome {
        match job {
            Job::Recover => self.recover(&interrupt).await.unwrap_or_else(|error| {
                let message = internal(error.context(self.id.clone())).message;
                Outcome::Failed(Failure { code: FailureCode::BootFailed, message })
            }),
            Job::Start => self.start(&interrupt).await,
            Job::Wake { or_boot } => self.wake(or_boot).await,
            Job::Stop(why) => self.stop(why, guest, &interrupt).await,
            Job::Remove => match self.remove().await {
                Ok(()) => Outcome::Gone,
                Err(error) => Outcome::Postponed(Phase::OnDisk, internal(error)),
            },
        }
    }

    pub async fn capture(self: Arc<Self>, guest: Guest, order: CaptureOrder) -> Outcome {
        let CaptureOrder { disk, dir, answer } = order;
        let run = self.dir.run();
        let shot = Shot::take(&guest, &run, disk, &self.commands, &dir, Purpose::Changes).await;
        let resumed = guest.resume().await;
        let _ = answer.send(resumed.and(shot).map(|shot| {
            let pause = shot.paused_at.elapsed();
            (shot, pause)
        }));
        Outcome::Running(guest)
    }

    pub fn record(&self) -> anyhow::Result<Record> {
        Ok(stored::read(&self.dir.record())?.unwrap_or_default())
    }

    async fn recover(&self, interrupt: &CancellationToken) -> anyhow::Result<Outcome> {
        let is_spare = self.spare.lock().is_some();
        let Record { image, failure, memory_lost } =
            if is_spare { Record::default() } else { self.record()? };
        self.status.send_modify(|status| status.memory_lost = memory_lost);
        let run = self.dir.run();
        let was_starting = image.is_none() || (run.0.exists() && !run.ready().exists());
        if let Some(image) = image {
            self.has_disk_of(image);
            if let Some(outcome) = self.pick_up(interrupt).await? {
                return Ok(outcome);
            }
            self.commands.lose_all();
        }
        Ok(match failure {
            Some(failure) => {
                self.clear_away().await;
                Outcome::Failed(failure)
            }
            None if was_starting => {
                self.status.send_modify(|status| status.recovered = true);
                self.start(interrupt).await
            }
            None => Outcome::OnDisk,
        })
    }

    /// Carries on with its memory, if that is in a VM or saved.
    async fn pick_up(&self, interrupt: &CancellationToken) -> anyhow::Result<Option<Outcome>> {
        let Some(vm) = adopt(&self.host.disks, &self.id, &self.dir).await? else {
            // It was running when the host was shut down.
            return Ok(if self.dir.saved().exists() { Some(self.wake(false).await) } else { None });
        };
        // The last server may have died between recording new rules and enforcing them.
        if let Err(error) = self.place.enforce().await {
            tracing::error!(sandbox = %self.id, "its network rules are out of date: {error:#}");
        }
        let guest = self.host.guest(vm, self.id.as_str());
        // If this fails the VMM is on its way out, which its owner will notice.
        let _ = guest.resume().await;
        self.commands.attach(&guest.agent());
        if !self.dir.run().stopping().exists() {
            return Ok(Some(Outcome::Running(guest)));
        }
        self.status.send_modify(|status| status.recovered = true);
        self.stop(Why::Restart, Some(guest), interrupt).await;
        Ok(Some(self.start(interrupt).await))
    }

    /// From here on it needs its origin no more, and lets go of it.
    pub fn has_disk_of(&self, image: Arc<RootImage>) {
        *self.origin.lock() = None;
        self.status.send_modify(|status| status.image = Some(image));
    }

    async fn wake(&self, or_boot: bool) -> Outcome {
        let (run, saved) = (self.dir.run(), self.dir.saved());
        let obstacle = self.host.obstacle_to_loading(&saved);
        let give_up_on_failure = or_boot || matches!(obstacle, Ok(Some(_)));
        let woken = async {
            obstacle?.map_or(Ok(()), Err)?;
            run.destroy().await?;
            let limits = self.spec.lock().limits;
            let guest = self.host.wake(&self.id, limits).await?;
            mark_ready(&self.host.disks, &self.id, &run)?;
            // From its first instruction on, the disk no longer matches the capture.
            stored::rename(&saved, &run.stale_capture()).await?;
            // The operator may have changed the prefix meanwhile.
            drop(guest.agent().client.send(self.place.addresses(), Bytes::new()));
            guest.resume().await?;
            stored::remove_tree(&run.stale_capture()).await?;
            anyhow::Ok(guest)
        };
        match woken.await.with_context(|| format!("waking {}", self.id)) {
            Ok(guest) => {
                self.commands.attach(&guest.agent());
                Outcome::Running(guest)
            }
            Err(error) if give_up_on_failure || !saved.exists() => {
                self.lose_memory(&error).await;
                self.clear_away().await
            }
            Err(error) => {
                self.clear_run().await;
                Outcome::Postponed(Phase::Saved, internal(error))
            }
        }
    }

    /// Notes, for its user too, why it will boot from its disk.
    pub async fn lose_memory(&self, error: &anyhow::Error) {
        tracing::warn!(sandbox = %self.id, "it will boot from its disk: {error:#}");
        let memory_lost = Some(error.root_cause().to_string());
        self.status.send_modify(|status| status.memory_lost = memory_lost.clone());
        // If this cannot be kept, the log still has it.
        if let Ok(record) = self.record() {
            let _ = stored::write(&self.dir.record(), &Record { memory_lost, ..record }).await;
        }
    }

    async fn stop(&self, why: Why, guest: Option<Guest>, interrupt: &CancellationToken) -> Outcome {
        self.commands.doom_all();
        if let Some(guest) = guest.filter(|_| why != Why::Died)
            && let Err(error) = self.shut_down(guest, why == Why::Restart, interrupt).await
        {
            tracing::warn!(sandbox = %self.id, "stopping by force: {error:#}");
        }
        self.clear_away().await
    }

    async fn shut_down(
        &self,
        mut guest: Guest,
        flush: bool,
        interrupt: &CancellationToken,
    ) -> anyhow::Result<()> {
        let image_signal = self.status.borrow().stop_signal();
        let stop = self.spec.lock().stop.effective(image_signal);
        let call = Shutdown { signal: stop.signal.number(), grace_ms: stop.grace_ms, flush };
        let grace = Duration::from_millis(stop.grace_ms);
        if !flush {
            guest.ask(call, grace + PATIENCE_BEFORE_REMOVAL).await?;
            self.commands.drained().await;
            return Ok(());
        }
        // If there is no room for this, it matters only should the server die as well.
        let _ = fs_err::write(self.dir.run().stopping(), "");
        while let Err(error) = guest.ask(call.clone(), grace + PATIENCE).await {
            // Ending a guest that is waiting for room would lose what it has yet to write.
            let (agent, is_waiting) = (guest.agent(), error.is::<HostDiskFull>());
            if !is_waiting || interrupt.run_until_cancelled(agent.unstalled()).await.is_none() {
                return Err(error);
            }
        }
        self.commands.drained().await;
        Ok(())
    }

    pub async fn clear_away(&self) -> Outcome {
        self.commands.lose_all();
        self.clear_run().await;
        Outcome::OnDisk
    }

    /// A failure here is met again, and reported, by whichever job comes next.
    pub async fn clear_run(&self) {
        if let Err(error) = self.dir.run().destroy().await {
            tracing::error!(sandbox = %self.id, "{error:#}");
        }
    }

    async fn remove(&self) -> anyhow::Result<()> {
        self.commands.lose_all();
        self.commands.spare_readers();
        self.host.erase(&self.id).await
    }
}

/// Makes an instance's disk its own for good.
pub async fn keep_disk(host: &Shared, id: &SandboxId, image: Arc<RootImage>) -> anyhow::Result<()> {
    let (record, instances) = (host.layout.instance(id).record(), host.layout.instances());
    let (flushed, listed) = tokio::join!(host.disks.flush(id.as_str()), stored::sync(&instances));
    flushed?;
    listed?;
    Ok(stored::write(&record, &Record { image: Some(image), ..Record::default() }).await?)
}

/// Notes that the guest is this instance, and which mount of the disk server its disk is on.
pub fn mark_ready(disks: &Disks, id: &SandboxId, run: &Run) -> io::Result<()> {
    fs_err::write(run.ready(), mount_of(disks, id)?)
}

fn mount_of(disks: &Disks, id: &SandboxId) -> io::Result<String> {
    Ok(fs_err::metadata(disks.path(id.as_str()))?.dev().to_string())
}

/// The instance's VM, if it is one that can carry on. Any other is destroyed.
pub async fn adopt(disks: &Disks, id: &SandboxId, dir: &InstanceDir) -> anyhow::Result<Option<Vm>> {
    let run = dir.run();
    // While a VMM holds a dead mount open, no new mount can have its device number.
    let has_its_disk = |noted| mount_of(disks, id).is_ok_and(|now| now == noted);
    let ready = stored::if_present(fs_err::read_to_string(run.ready()))?;
    if ready.is_some_and(has_its_disk) && !dir.saved().exists() {
        match Vm::adopt(&run.vm()).await {
            Ok(Some(vm)) => {
                stored::remove_tree(&run.stale_capture()).await?;
                return Ok(Some(vm));
            }
            Ok(None) => {}
            Err(error) => tracing::warn!(sandbox = %id, "its VMM cannot be adopted: {error:#}"),
        }
    }
    run.destroy().await?;
    Ok(None)
}

/// Saves a guest's memory and ends its VM. If that fails, it goes on running.
pub async fn save(
    disks: &Disks,
    id: &SandboxId,
    dir: &InstanceDir,
    mut guest: Guest,
) -> anyhow::Result<()> {
    let run = dir.run();
    guest.resume().await?;
    if run.stopping().exists() {
        let end = Shutdown { signal: Signal::KILL.as_raw(), grace_ms: 0, flush: true };
        guest.ask(end, PATIENCE).await?;
        return run.destroy().await;
    }
    guest.agent().flush().await;

    let draft = run.stale_capture();
    let saved = async {
        let paused = guest.vm.pause().await?;
        disks.flush(id.as_str()).await?;
        fs_err::create_dir(&draft)?;
        fs_err::hard_link(modules_in(&run.0), modules_in(&draft))?;
        paused.capture(&draft, Purpose::Changes).await?.finish().await?;
        anyhow::Ok(stored::rename(&draft, &dir.saved()).await?)
    };
    if let Err(error) = saved.await {
        // The rename may have happened, and only its flush have failed.
        stored::remove_tree(&dir.saved()).await?;
        stored::remove_tree(&draft).await?;
        guest.resume().await?;
        return Err(error);
    }
    run.destroy().await
}
