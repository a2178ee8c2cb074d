//! What the control plane does by the clock: reading meters, writing the ledger, and putting to
//! sleep what is beyond its plan or its cap.

use std::sync::Arc;
use std::time::Duration;

use glac_types::{Cause, ProjectId, SandboxId, SleepTier};
use tokio::time::{sleep, timeout};

use crate::Control;
use crate::ledger::{DAY, micros_now};
use crate::tenants::Bar;

const READ_EVERY: Duration = Duration::from_secs(1);

/// So this is the most usage that a power cut can lose.
const WRITE_EVERY: Duration = Duration::from_secs(4);

/// Events that come together share a write, and stay out of the way of the calls that made them.
const GATHER_FOR: Duration = Duration::from_millis(50);

/// How often a sandbox that should be asleep, and is not, is told again.
const ENFORCE_EVERY: Duration = Duration::from_secs(5);

impl Control {
    pub(crate) fn begin_rounds(self: &Arc<Self>) {
        tokio::spawn(self.clone().watch_meters());
        tokio::spawn(self.clone().keep_ledger());
        let control = self.clone();
        tokio::spawn(async move {
            loop {
                control.enforce();
                sleep(ENFORCE_EVERY).await;
            }
        });
    }

    /// Of one project, or of all.
    pub(crate) fn read_meters(&self, project: Option<&ProjectId>) {
        let live = self.ledger.live(project);
        live.iter().filter_map(|id| self.hosts.instance(id)).for_each(|it| it.take_reading());
    }

    /// Finds out which projects are at their caps, and gives those that were not before.
    pub(crate) fn review_caps(&self) -> Vec<ProjectId> {
        let mut tenants = self.tenants.lock();
        let capped = tenants.projects.values().filter(|project| {
            project.spend_cap_usd.is_some_and(|cap| self.ledger.spent(&project.id) >= cap)
        });
        let capped = capped.map(|project| project.id.clone()).collect();
        let before = std::mem::replace(&mut tenants.capped, capped);
        tenants.capped.difference(&before).cloned().collect()
    }

    /// Acts on caps that have just been reached. Sleepers are told too: it keeps them from deletion,
    /// and a paused one would go on costing.
    pub(crate) fn enforce_caps(&self) {
        for project in self.review_caps() {
            tracing::info!(%project, "it has reached its spending cap");
            self.tenants.lock().review();
            self.ledger.sandboxes(&project).iter().for_each(|id| self.put_down(id, Bar::SpendCap));
        }
    }

    /// Puts to sleep all that run and should not.
    pub(crate) fn enforce(&self) {
        let barred = self.tenants.lock().review();
        barred.into_iter().for_each(|(id, bar)| self.put_down(&id, bar));
    }

    pub(crate) fn put_down(&self, id: &SandboxId, bar: Bar) {
        let Some(instance) = self.hosts.instance(id) else { return };
        let (tier, cause) = match bar {
            // A save that fails would leave it running.
            Bar::SpendCap if self.hosts.here().is_none_or(|host| host.check_room().is_ok()) => {
                (SleepTier::Saved, Cause::SpendCap)
            }
            Bar::SpendCap => (SleepTier::Paused, Cause::SpendCap),
            _ => (SleepTier::Paused, Cause::Plan),
        };
        // Its host logs a failure, and it is told again.
        tokio::spawn(async move { instance.sleep(tier, cause).await });
    }

    async fn watch_meters(self: Arc<Self>) {
        loop {
            sleep(READ_EVERY).await;
            self.read_meters(None);
            self.enforce_caps();
            self.enforce_suspensions();
        }
    }

    async fn keep_ledger(self: Arc<Self>) {
        let (mut day, mut is_failing) = (micros_now() / DAY, false);
        loop {
            if timeout(WRITE_EVERY, self.ledger.stirred.notified()).await.is_ok() {
                sleep(GATHER_FOR).await;
            }
            if std::mem::replace(&mut day, micros_now() / DAY) != day {
                self.ledger.settle_all();
            }
            let failure = self.ledger.write(None).await.err();
            if !std::mem::replace(&mut is_failing, failure.is_some())
                && let Some(error) = failure.map(anyhow::Error::from)
            {
                tracing::error!("usage and events are held in memory for now: {error:#}");
            }
        }
    }
}
