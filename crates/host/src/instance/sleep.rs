//! The jobs that save and wake an instance that has been [paused](super::pause).
//!
//! Its nap is recorded once it is frozen, and removed before it runs again. So a server that finds
//! no record lets it run, which is never wrong.

use std::future::pending;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use bytes::Bytes;
use glac_disk::Disks;
use glac_vmm::Purpose;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::jobs::{Jobs, Life, Outcome};
use super::recovery::mark_ready;
use crate::error::{internal, is_disk_full};
use crate::guest::Guest;
use crate::layout::{InstanceDir, modules_in};
use crate::mounts::{all_disks_of, disks_of};
use crate::session::Session;
use crate::sleep::{Nap, Reason};
use crate::stored;

/// A save that is this near to being durable when its guest is wanted is left to finish.
const GRACE_FOR_SAVE: Duration = Duration::from_millis(200);

impl Jobs {
    pub async fn save(&self, guest: Guest, interrupt: &CancellationToken) -> Outcome {
        let give_way = async {
            let cause = self.until_wanted(&guest.agent()).await;
            if self.admit().await.is_ok() {
                *self.wanted_by.lock() = Some(cause);
                interrupt.cancel();
            }
            pending().await
        };
        let save = async {
            self.host.layout.check_room()?;
            self.host.settle(&self.id, &self.mounts).await?;
            let disks = all_disks_of(&self.id, &self.mounts);
            save_memory(&self.host.disks, &disks, &self.dir, &guest, interrupt).await
        };
        let saved = tokio::select! {
            saved = save => saved,
            never = give_way => never,
        };
        let Err(error) = saved.with_context(|| format!("saving {}", self.id)) else {
            let session = guest.into_session();
            self.clear_run().await;
            return Outcome::Saved(session);
        };
        // A VMM that runs out of room does not say so in a way that can be told from other faults.
        let room = self.host.layout.check_room();
        // Its replica's keeper does this too, once it is seen to run.
        let _ = self.replica.end_sleep().await;
        self.forget_nap();
        self.get_up().await;
        // If this fails the VMM is on its way out, which its owner will notice.
        let _ = guest.resume().await;
        let _ = stored::remove_tree(&self.dir.run().stale_capture()).await;
        match interrupt.is_cancelled() {
            true => Outcome::Running(guest),
            false => Outcome::Running(guest)
                .postponed(room.map_or_else(Into::into, |()| internal(error))),
        }
    }

    /// If saved memory cannot be restored and `or_boot` is set, it is given up.
    pub async fn wake(&self, life: Life, or_boot: bool) -> Outcome {
        let session = match life {
            Life::Guest(guest) => {
                return match self.replica.end_sleep().await {
                    Ok(()) => self.thaw(guest).await,
                    Err(error) => Outcome::Paused(guest).postponed(internal(error)),
                };
            }
            Life::Saved(session) => session,
            Life::None => return Outcome::OnDisk,
        };
        let obstacle = self.host.obstacle_to_loading(&self.dir.saved());
        let is_hopeless = matches!(obstacle, Ok(Some(_)));
        let (session, error) = match obstacle {
            Ok(None) => match self.restore(session).await {
                Ok(guest) => return Outcome::Running(guest),
                Err(failure) => failure,
            },
            Ok(Some(error)) | Err(error) => (session, error),
        };
        let error = error.context(format!("waking {}", self.id));
        let is_given_up = or_boot && !is_disk_full(&error);
        if is_hopeless || is_given_up || !self.dir.saved().exists() {
            self.lose_memory(&error).await;
            // What only this host's VMM cannot load is kept until the boot, in case that is changed back.
            if !is_hopeless && let Err(error) = self.discard_saved().await {
                tracing::error!(sandbox = %self.id, "{error:#}");
            }
            return self.clear_away().await;
        }
        self.clear_run().await;
        Outcome::Saved(session).postponed(internal(error))
    }

    /// In one step, so that no part of it is ever taken for the whole.
    pub async fn discard_saved(&self) -> anyhow::Result<()> {
        let (saved, run) = (self.dir.saved(), self.dir.run());
        if saved.exists() {
            run.destroy().await?;
            stored::rename(&saved, &run.0).await?;
            run.destroy().await?;
        }
        Ok(())
    }

    /// Takes up a sleep, of this server's or of the last one's.
    pub fn lie_down(&self, nap: Nap, has_memory: bool) {
        self.place.porter().stand_in(has_memory.then_some(&nap.flows));
        *self.nap.lock() = Some(nap);
    }

    /// Notes that only its disk is left. If it was asleep already, that sleep goes on.
    pub async fn lie_down_on_disk(&self) {
        let before = self.nap.lock().clone();
        let nap = Nap::dreamless(before.as_ref().map_or_else(SystemTime::now, |nap| nap.since));
        if before.as_ref() != Some(&nap) || !self.dir.nap().exists() {
            // If this cannot be kept, the next server counts its sleep from its own start.
            let _ = stored::write(&self.dir.nap(), &nap).await;
        }
        self.lie_down(nap, false);
    }

    /// Ends a sleep, if there was one, now that the guest runs.
    pub async fn get_up(&self) {
        let (now, porter) = (Instant::now(), self.place.porter());
        let nap = self.nap.lock().take();
        if let Some(nap) = nap {
            let is_due = nap.alarm(&self.demand.rules()).is_some_and(|at| at <= Instant::now());
            self.idle.lock().woke(now, is_due && !porter.has_mail());
            self.demand.set_reason(Reason::Woke);
            self.status.send_modify(|status| status.woken_at = Some(now));
        }
        if let Err(error) = porter.step_aside().await {
            tracing::error!(sandbox = %self.id, "giving it back its network: {error}");
        }
    }

    pub fn forget_nap(&self) {
        if let Err(error) = stored::remove_file(&self.dir.nap()) {
            tracing::error!(sandbox = %self.id, "the next server will take it to be asleep: {error}");
        }
    }

    pub async fn thaw(&self, guest: Guest) -> Outcome {
        self.forget_nap();
        // First, or what the guest sends at once would be lost.
        self.get_up().await;
        // If this fails the VMM is on its way out, which its owner will notice.
        let _ = guest.thaw().await;
        Outcome::Running(guest)
    }

    async fn restore(&self, session: Session) -> Result<Guest, (Session, anyhow::Error)> {
        let (run, limits) = (self.dir.run(), self.spec.lock().limits);
        let load = async {
            self.host.layout.check_room()?;
            let _turn = self.host.copies.acquire().await?;
            run.destroy().await?;
            let vm = self.host.wake(&self.id, &disks_of(&self.id, &self.mounts), limits).await?;
            mark_ready(&self.host.disks, &self.id, &run)?;
            // From its first instruction on, the disk no longer matches the capture.
            let moved = async {
                stored::rename(&self.dir.saved(), &run.stale_capture()).await?;
                self.replica.end_sleep().await
            };
            let moved = moved.await;
            if moved.is_err() && !self.dir.saved().exists() {
                fs_err::rename(run.stale_capture(), self.dir.saved())?;
            }
            moved.map(|()| vm)
        };
        let mut guest = match load.await {
            Ok(vm) => self.host.guest_in(session, vm, self.id.as_str()),
            Err(error) => return Err((session, error)),
        };
        self.forget_nap();
        // The operator may have changed the prefix meanwhile.
        drop(guest.agent().client.send(self.place.addresses(), Bytes::new()));
        if let Err(error) = guest.resume_from_sleep().await {
            return Err((guest.into_session(), error));
        }
        // What stays is removed before the next save.
        let _ = stored::remove_tree(&run.stale_capture()).await;
        Ok(guest)
    }
}

/// Saves a guest's memory, after which its VM must never run again. `names` are those of its disks.
/// If this fails, the VM may be left paused, and a stale capture in its run.
pub async fn save_memory(
    disks: &Disks,
    names: &[String],
    dir: &InstanceDir,
    guest: &Guest,
    give_up: &CancellationToken,
) -> anyhow::Result<()> {
    let (run, draft) = (dir.run(), dir.run().stale_capture());
    stored::remove_tree(&draft).await?;
    fs_err::create_dir(&draft)?;
    fs_err::hard_link(modules_in(&run.0), modules_in(&draft))?;
    let paused = guest.vm.pause().await?;
    let memory = paused.capture(&draft, Purpose::Sleep(give_up.clone())).await?;
    let durable = async {
        for name in names {
            disks.flush(name).await?;
        }
        memory.finish().await
    };
    let too_late = async {
        give_up.cancelled().await;
        sleep(GRACE_FOR_SAVE).await;
    };
    tokio::select! {
        durable = durable => durable?,
        () = too_late => anyhow::bail!("the save was given up"),
    };
    match stored::rename(&draft, &dir.saved()).await {
        // Only its flush has failed, and the capture counts.
        Err(_) if dir.saved().exists() => Ok(()),
        renamed => Ok(renamed?),
    }
}
