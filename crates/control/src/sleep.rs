//! Putting sandboxes to sleep, waking them for calls, and deleting those that sleep too long.

use std::sync::Arc;
use std::time::Duration;

use glac_cluster::{Instance, Running};
use glac_types::{Cause, Error, ProjectId, Sandbox, SleepRequest, SleepTier};

use crate::store::SandboxRow;
use crate::tenants::Bar;
use crate::view::describe;
use crate::wake_time::note_wake;
use crate::{Caller, Control};

const RETRY_AFTER: Duration = Duration::from_secs(5);

/// Waits until its guest runs, starting or waking it if need be.
pub(crate) async fn rouse(instance: &Instance) -> Result<Running, Error> {
    let running = instance.running().await?;
    running.waking().into_iter().for_each(note_wake);
    Ok(running)
}

impl Control {
    /// Answers once it is asleep.
    pub async fn sleep_sandbox(
        &self,
        caller: &Caller,
        id: &str,
        request: SleepRequest,
    ) -> Result<Sandbox, Error> {
        let (row, instance) = self.find(caller, id).await?;
        let status = instance.sleep(request.tier.unwrap_or(SleepTier::Paused), Cause::Call).await?;
        Ok(describe(row, &instance.node(), status))
    }

    /// Like [`rouse`], for a caller that has read the sandbox's row.
    pub(crate) async fn running(
        &self,
        row: &SandboxRow,
        instance: &Instance,
    ) -> Result<Running, Error> {
        self.refresh_service(row, instance).await?;
        rouse(instance).await
    }

    /// If it is booted next, the service gets its variables and secrets as they are now. The status
    /// cannot tell whether it will be, since the guest may have died this instant.
    pub(crate) async fn refresh_service(
        &self,
        row: &SandboxRow,
        instance: &Instance,
    ) -> Result<(), Error> {
        if row.settings.has_service() {
            instance.revise(self.spec(row).await).await?;
        }
        Ok(())
    }

    /// Lasts as long as the sandbox does. A cube's instances go by their own limits alone.
    pub(crate) async fn delete_when_overslept(
        self: Arc<Self>,
        project: ProjectId,
        instance: Instance,
        is_a_cubes: bool,
    ) {
        let mut limits = self.idle_limit_changed.subscribe();
        loop {
            limits.mark_unchanged();
            let days =
                self.tenants.lock().projects.get(&project).and_then(|it| it.delete_after_idle_days);
            let of_project =
                days.filter(|_| !is_a_cubes).map(|days| Duration::from_hours(24) * days.into());
            tokio::select! {
                biased;
                _ = limits.changed() => continue,
                overslept = instance.overslept(of_project) => if overslept.is_none() { return },
            }
            // It may not have been told yet that its sleep is now a forced one.
            if self.tenants.lock().check_cap(&project).is_err() {
                self.put_down(&instance.id(), Bar::SpendCap);
                tokio::time::sleep(RETRY_AFTER).await;
                continue;
            }
            if self.suspensions.check(&instance.id()).is_err() {
                let _ = Box::pin(instance.sleep(SleepTier::Saved, Cause::Suspension)).await;
                tokio::time::sleep(RETRY_AFTER).await;
                continue;
            }
            // On the heap, since every sandbox has this task and few come this far.
            let Err(error) = Box::pin(self.clone().delete_by_id(instance.id())).await else {
                return;
            };
            tracing::warn!("deleting {}, which has slept for too long: {error}", instance.id());
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }
}
