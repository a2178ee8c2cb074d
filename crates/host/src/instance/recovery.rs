//! Picking an instance up from whatever the last server left.
//!
//! The server can die between any two lines. What it leaves is always one of these, and
//! [`Jobs::recover`] reads it in this order, once [`Jobs::recall`] has put back what the host lost:
//!
//! | In the instance's folder | Meaning |
//! |---|---|
//! | no image in the record | It has never been used. Unless it has failed, it starts again |
//! | `saved/` | The capture counts, and a VM beside it is destroyed. With no nap, it is woken |
//! | `run/stopping`, and the VMM lives | It was being restarted, and that is finished |
//! | a nap, no `run/capture`, and the VMM lives | It is paused |
//! | `run/ready`, and the VMM lives | It is running, or was on its way into a sleep or out of one |
//! | a failure in the record | It has failed |
//! | a run that is not ready | It was starting, and starts again |
//! | anything else | Only its disk is left |

use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering;

use glac_disk::Disks;
use glac_types::SandboxId;
use glac_vmm::Vm;
use tokio_util::sync::CancellationToken;

use super::jobs::{Jobs, Life, Outcome, Record};
use super::lifecycle::Why;
use super::recall::Recalled;
use crate::guest::unless;
use crate::layout::{InstanceDir, Run};
use crate::session::Session;
use crate::sleep::Nap;
use crate::stored;

impl Jobs {
    pub async fn recover(&self, interrupt: &CancellationToken) -> anyhow::Result<Outcome> {
        let mut recalled = Recalled::No;
        if self.may_have_replica.load(Ordering::Relaxed) {
            let Some(outcome) = interrupt.run_until_cancelled(Box::pin(self.recall())).await else {
                return Ok(Outcome::OnDisk);
            };
            recalled = outcome?;
            self.may_have_replica.store(false, Ordering::Relaxed);
        }
        let is_spare = self.spare.lock().is_some();
        let Record { image, failure, memory_lost } =
            if is_spare { Record::default() } else { self.record()? };
        self.status.send_modify(|status| status.memory_lost = memory_lost);
        let run = self.dir.run();
        let was_starting = image.is_none() || (run.0.exists() && !run.ready().exists());
        if let Some(image) = image {
            self.has_disk_of(image);
            if let Some(mut outcome) = self.pick_up(interrupt).await? {
                if let (true, Outcome::Running(guest)) =
                    (recalled == Recalled::WithMemory, &mut outcome)
                {
                    // Its drives may have grown since. If this fails, its next boot sees to them.
                    let _ = unless(interrupt, self.host.refit(&self.id, &self.mounts, guest)).await;
                }
                return Ok(outcome);
            }
            self.commands.lose_all();
        }
        Ok(match failure {
            Some(failure) => {
                self.clear_away().await;
                Outcome::Failed(failure)
            }
            None if was_starting || recalled == Recalled::ToBoot => {
                self.status.send_modify(|status| status.recovered = true);
                self.start(interrupt).await
            }
            None => Outcome::OnDisk,
        })
    }

    /// Carries on with its memory, if that is in a VM or saved.
    async fn pick_up(&self, interrupt: &CancellationToken) -> anyhow::Result<Option<Outcome>> {
        // The last server may have died between recording new rules and enforcing them.
        if let Err(error) = self.place.enforce().await {
            tracing::error!(sandbox = %self.id, "its network rules are out of date: {error:#}");
        }
        // A guest that was frozen may run from here until it is frozen again.
        let vm = adopt(&self.host.disks, &self.id, &self.dir).await?;
        *self.nap.lock() = stored::read(&self.dir.nap())?;
        let nap = self.nap.lock().clone();
        let Some(vm) = vm else {
            return Ok(if self.dir.saved().exists() {
                Some(self.take_up_saved(nap).await)
            } else {
                None
            });
        };
        let session = if nap.is_some() { Session::asleep() } else { Session::default() };
        let guest = self.host.guest_in(session, vm, self.id.as_str());
        self.commands.attach(&guest.agent());
        // If either of these fails the VMM is on its way out, which its owner will notice.
        if let Some(nap) = nap {
            let _ = guest.freeze().await;
            self.lie_down(nap, true);
            return Ok(Some(Outcome::Paused(guest)));
        }
        let _ = guest.resume().await;
        if !self.dir.run().stopping().exists() {
            return Ok(Some(Outcome::Running(guest)));
        }
        self.status.send_modify(|status| status.recovered = true);
        self.stop(Why::Restart, Life::Guest(guest), interrupt).await;
        Ok(Some(self.start(interrupt).await))
    }

    /// Without a nap, it was running when the host was shut down.
    async fn take_up_saved(&self, nap: Option<Nap>) -> Outcome {
        let session = Session::asleep();
        self.commands.attach(session.agent());
        let is_loadable = !matches!(self.host.obstacle_to_loading(&self.dir.saved()), Ok(Some(_)));
        let is_refused = is_loadable && nap.is_none() && self.admit().await.is_err();
        if is_refused {
            self.set_forced(true);
        }
        let stays_asleep = is_refused || (is_loadable && nap.is_some());
        self.lie_down(nap.unwrap_or_else(Nap::over), true);
        match stays_asleep {
            true => Outcome::Saved(session),
            false => self.wake(Life::Saved(session), false).await,
        }
    }
}

/// Notes that the guest is this instance, and which mount of the disk server its disk is on.
pub fn mark_ready(disks: &Disks, id: &SandboxId, run: &Run) -> io::Result<()> {
    fs_err::write(run.ready(), mount_of(disks, id)?)
}

fn mount_of(disks: &Disks, id: &SandboxId) -> io::Result<String> {
    Ok(fs_err::metadata(disks.path(id.as_str()))?.dev().to_string())
}

/// The instance's VM, if it is one that can carry on. Any other is destroyed. A VM that was being
/// saved or restored has its clocks stopped, so its nap is ended.
pub async fn adopt(disks: &Disks, id: &SandboxId, dir: &InstanceDir) -> anyhow::Result<Option<Vm>> {
    let run = dir.run();
    // While a VMM holds a dead mount open, no new mount can have its device number.
    let has_its_disk = |noted| mount_of(disks, id).is_ok_and(|now| now == noted);
    let ready = stored::if_present(fs_err::read_to_string(run.ready()))?;
    if ready.is_some_and(has_its_disk) && !dir.saved().exists() {
        match Vm::adopt(&run.vm()).await {
            Ok(Some(vm)) => {
                if run.stale_capture().exists() {
                    stored::remove_file(&dir.nap())?;
                    stored::remove_tree(&run.stale_capture()).await?;
                }
                return Ok(Some(vm));
            }
            Ok(None) => {}
            Err(error) => tracing::warn!(sandbox = %id, "its VMM cannot be adopted: {error:#}"),
        }
    }
    run.destroy().await?;
    Ok(None)
}
