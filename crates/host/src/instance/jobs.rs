//! The work behind each [`Job`]: what all of them share, and the short ones that borrow its guest.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use glac_net::Place;
use glac_types::{Cause, Error, FailureCode, SandboxId};
use glac_vmm::Purpose;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::gauge::Gauge;
use super::lifecycle::{Job, Why};
use super::{InstanceSpec, Origin, Status};
use crate::capture::Shot;
use crate::commands::Commands;
use crate::error::{Failure, from_guest, internal};
use crate::guest::Guest;
use crate::images::RootImage;
use crate::layout::InstanceDir;
use crate::mounts::Mount;
use crate::pool::Spare;
use crate::replica::{Order, Replica, Still};
use crate::room::Booking;
use crate::session::{Agent, Session};
use crate::shared::Shared;
use crate::sleep::{Demand, Idle, Nap};
use crate::sponsor::{News, Sponsor};
use crate::stored;
use crate::transit::Move;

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
    pub demand: Arc<Demand>,
    pub idle: Mutex<Idle>,
    /// Present from when it has fallen asleep until it runs again.
    pub nap: Mutex<Option<Nap>>,
    /// What it was before it was handed out, until its first job takes that over.
    pub spare: Mutex<Option<Spare>>,
    pub sponsor: Arc<dyn Sponsor>,
    pub booking: Mutex<Option<Booking>>,
    pub gauge: Arc<Gauge>,
    /// Why the job under way is waking it, if that is not for a call.
    pub wanted_by: Mutex<Option<Cause>>,
    pub mounts: Vec<Mount>,
    pub replica: Arc<Replica>,
    /// An earlier server may have run it, and its replica has yet to be looked into.
    pub may_have_replica: AtomicBool,
    /// How it came to this host, if it was made on another.
    pub moved: Option<Move>,
}

#[derive(Debug)]
pub struct CaptureOrder {
    pub disks: Vec<glac_disk::Capture>,
    pub dir: PathBuf,
    /// With how long the guest stood still.
    pub answer: oneshot::Sender<anyhow::Result<(Shot, Duration)>>,
}

/// What has been enlarged, or is to be.
#[derive(Debug, Clone, Copy)]
pub enum Growth {
    RootDisk(u64),
    Drives,
}

/// What there is of an instance besides its disk.
#[derive(Debug)]
pub enum Life {
    None,
    /// Running or paused.
    Guest(Guest),
    Saved(Session),
}

#[derive(Debug)]
pub enum Outcome {
    Running(Guest),
    Paused(Guest),
    Saved(Session),
    OnDisk,
    Failed(Failure),
    Gone,
    /// The job could not be done now, for this reason, and has left the instance so.
    Postponed(Box<Outcome>, Error),
}

impl Life {
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::None)
    }

    pub fn agent(&self) -> Option<Agent> {
        match self {
            Self::None => None,
            Self::Guest(guest) => Some(guest.agent()),
            Self::Saved(session) => Some(session.agent().clone()),
        }
    }

    /// Of an instance that is asleep, and stays so.
    fn left_asleep(self) -> Outcome {
        match self {
            Self::None => Outcome::OnDisk,
            Self::Guest(guest) => Outcome::Paused(guest),
            Self::Saved(session) => Outcome::Saved(session),
        }
    }

    pub fn into_guest(self) -> Guest {
        let Self::Guest(guest) = self else { unreachable!("this job begins only with a VM") };
        guest
    }
}

impl Outcome {
    pub fn postponed(self, error: Error) -> Self {
        Self::Postponed(self.into(), error)
    }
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
        life: Life,
        interrupt: CancellationToken,
    ) -> Outcome {
        let needs_leave = matches!(job, Job::Start | Job::Wake { .. });
        let leave = if needs_leave { self.admit().await } else { Ok(()) };
        let outcome = match job {
            _ if let Err(refusal) = leave => life.left_asleep().postponed(refusal),
            Job::Start if !self.may_have_replica.load(Ordering::Relaxed) => {
                self.start(&interrupt).await
            }
            Job::Recover | Job::Start => self.recover(&interrupt).await.unwrap_or_else(|error| {
                let message = internal(error.context(self.id.clone())).message;
                Outcome::Failed(Failure { code: FailureCode::BootFailed, message })
            }),
            Job::Pause { asked } => self.pause(life.into_guest(), asked, &interrupt).await,
            Job::Save => self.save(life.into_guest(), &interrupt).await,
            Job::Wake { or_boot } => self.wake(life, or_boot).await,
            Job::Stop(why) => self.stop(why, life, &interrupt).await,
            Job::Remove => match self.remove().await {
                Ok(()) => Outcome::Gone,
                Err(error) => Outcome::OnDisk.postponed(internal(error)),
            },
        };
        let is_passing = matches!(job, Job::Stop(Why::Restart | Why::Remove) | Job::Remove);
        match if let Outcome::Postponed(left, _) = &outcome { left } else { &outcome } {
            Outcome::Running(_) => self.get_up().await,
            Outcome::OnDisk if !is_passing => self.lie_down_on_disk().await,
            _ => {}
        }
        outcome
    }

    pub async fn capture(self: Arc<Self>, guest: Guest, order: CaptureOrder) -> Outcome {
        let CaptureOrder { disks, dir, answer } = order;
        let run = self.dir.run();
        let shot = Shot::take(&guest, &run, disks, &self.commands, &dir, Purpose::Changes).await;
        let resumed = guest.resume().await;
        let _ = answer.send(resumed.and(shot).map(|shot| {
            let pause = shot.paused_at.elapsed();
            (shot, pause)
        }));
        Outcome::Running(guest)
    }

    pub async fn checkpoint(
        self: Arc<Self>,
        guest: Guest,
        order: Order,
        answer: oneshot::Sender<anyhow::Result<Still>>,
    ) -> Outcome {
        if !guest.agent().is_asleep() {
            let still = order.take(&self.replica, &guest, &self.commands).await;
            let still = guest.resume_quietly().await.and(still).inspect(|still| {
                let pause_us = still.paused_at.elapsed().as_micros();
                tracing::debug!(sandbox = %self.id, pause_us, "took a checkpoint");
            });
            let _ = answer.send(still);
            return Outcome::Running(guest);
        }
        // It tells a later server that the guest's clocks may have been stopped.
        let mark = self.dir.run().stale_capture();
        let still = async {
            fs_err::create_dir_all(&mark)?;
            let still = order.take(&self.replica, &guest, &self.commands).await;
            guest.vm.refreeze().await?;
            stored::remove_tree(&mark).await?;
            still
        };
        let _ = answer.send(still.await);
        Outcome::Paused(guest)
    }

    pub async fn grow(
        self: Arc<Self>,
        mut guest: Guest,
        growth: Growth,
        answer: oneshot::Sender<Result<(), Error>>,
    ) -> Outcome {
        let grown = match growth {
            Growth::RootDisk(bytes) => {
                self.host.fit_disk(&mut guest, self.id.as_str(), bytes).await
            }
            Growth::Drives => self.host.refit(&self.id, &self.mounts, &mut guest).await,
        };
        let _ =
            answer.send(grown.map_err(|error| error.downcast().map_or_else(internal, from_guest)));
        Outcome::Running(guest)
    }

    pub fn record(&self) -> anyhow::Result<Record> {
        Ok(stored::read(&self.dir.record())?.unwrap_or_default())
    }

    /// From here on it needs its origin no more, and lets go of it.
    pub fn has_disk_of(&self, image: Arc<RootImage>) {
        *self.origin.lock() = None;
        self.status.send_modify(|status| status.image = Some(image));
    }

    /// Notes, for its user too, why it will boot from its disk.
    pub async fn lose_memory(&self, error: &anyhow::Error) {
        tracing::warn!(sandbox = %self.id, "it will boot from its disk: {error:#}");
        let reason = error.root_cause().to_string();
        self.sponsor.hear(News::MemoryLost(reason.clone()));
        let memory_lost = Some(reason);
        self.status.send_modify(|status| status.memory_lost = memory_lost.clone());
        // If this cannot be kept, the log still has it.
        if let Ok(record) = self.record() {
            let _ = stored::write(&self.dir.record(), &Record { memory_lost, ..record }).await;
        }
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
