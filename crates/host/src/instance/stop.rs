//! The jobs that stop an instance's guest, and remove all that it has.

use std::time::Duration;

use glac_protocol::message::Shutdown;
use glac_vmm::Condition;
use tokio_util::sync::CancellationToken;

use super::jobs::{Jobs, Life, Outcome};
use super::lifecycle::Why;
use crate::error::HostDiskFull;
use crate::guest::{Guest, PATIENCE};
use crate::mounts::Mount;
use crate::transit::own_heads;

/// How long past its grace a guest that is being deleted may take to say that it has stopped.
const PATIENCE_BEFORE_REMOVAL: Duration = Duration::from_secs(5);

impl Jobs {
    pub async fn stop(&self, why: Why, life: Life, interrupt: &CancellationToken) -> Outcome {
        let has_service = || {
            self.spec.lock().init.is_some()
                || self.commands.service().is_some_and(|it| it.is_running())
        };
        let guest = match life {
            _ if why == Why::Died || self.replica.is_disowned() => None,
            Life::Guest(guest) if !guest.agent().is_asleep() => Some(guest),
            // Only a service is worth a restore, to be told that it is ending.
            Life::Saved(_) if !has_service() => None,
            Life::None => None,
            // It flushed its disk before it slept.
            _ if self.admit().await.is_err() => None,
            asleep => match self.wake(asleep, true).await {
                Outcome::Running(guest) => Some(guest),
                _ => None,
            },
        };
        guest.iter().for_each(|guest| self.gauge.attach(guest));
        self.commands.doom_all();
        // A boot does this too, and fails if it cannot.
        if matches!(why, Why::Restart | Why::Sleep) {
            let _ = self.replica.end_life().await;
        }
        if let Some(guest) = guest
            && let condition = guest.vm.condition()
            && let Err(error) = self.shut_down(guest, why, interrupt).await
            // systemd ends the machine itself.
            && *condition.borrow() != Condition::Stopped
        {
            tracing::warn!(sandbox = %self.id, "stopping by force: {error:#}");
        }
        self.clear_away().await
    }

    async fn shut_down(
        &self,
        mut guest: Guest,
        why: Why,
        interrupt: &CancellationToken,
    ) -> anyhow::Result<()> {
        let image_signal = self.status.borrow().stop_signal();
        let stop = self.spec.lock().stop.effective(image_signal);
        let flush = why != Why::Remove || self.mounts.iter().any(Mount::is_shared);
        let call = Shutdown { signal: stop.signal.number(), grace_ms: stop.grace_ms, flush };
        let grace = Duration::from_millis(stop.grace_ms);
        if why == Why::Remove {
            guest.ask(call, grace + if flush { PATIENCE } else { PATIENCE_BEFORE_REMOVAL }).await?;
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
        self.gauge.detach();
        if let Err(error) = self.dir.run().destroy().await {
            tracing::error!(sandbox = %self.id, "{error:#}");
        }
    }

    pub async fn remove(&self) -> anyhow::Result<()> {
        self.commands.lose_all();
        self.replica.doom();
        self.commands.spare_readers();
        self.dir.run().destroy().await?;
        if self.replica.is_disowned() {
            return self.host.disown(&self.id).await;
        }
        // First, which stops whatever may still be putting its drives back as they were.
        self.host.disks.forget(&self.replica.head()).await?;
        self.host.unmount(&self.id, &self.mounts).await?;
        self.host.erase(&self.id).await?;
        self.replica.erase().await?;
        let earlier = self.moved.as_ref().map_or(&[][..], |moved| &moved.earlier);
        self.host.forget_abroad(own_heads(&self.id, &self.mounts), earlier);
        Ok(())
    }
}
