//! Deleting sandboxes, when asked and when they expire.
//!
//! The row is marked first, which is the moment of deletion as far as any caller can tell. It is
//! removed last, so whatever a crash interrupts in between is finished by the reaper.

use std::sync::Arc;
use std::time::Duration;

use glac_types::{Error, ErrorCode, SandboxId, Timestamp};

use crate::hosts::Hosts;
use crate::store::{self, SandboxRow, now};
use crate::{Caller, Control, to_the_end};

/// How often a removal that failed is tried again.
const RETRY_EVERY: Duration = Duration::from_secs(60);

const IDEMPOTENCY_KEYS_LAST: Duration = Duration::from_secs(24 * 3600);
const DEPLOYMENTS_LAST: Duration = Duration::from_secs(7 * 24 * 3600);
const EVENTS_LAST: Duration = Duration::from_secs(30 * 24 * 3600);

impl Control {
    /// Answers once nothing is left of it, unless its host cannot be reached.
    pub async fn delete_sandbox(self: &Arc<Self>, caller: &Caller, id: &str) -> Result<(), Error> {
        let (row, _) = self.find(caller, id).await?;
        to_the_end(self.clone().delete(row)).await
    }

    pub(crate) async fn delete(self: Arc<Self>, row: SandboxRow) -> Result<(), Error> {
        self.reserve.with(|| self.store.mark_deleted(&row.id)).await?;
        // The reaper finishes it, when the host is back or has been declared lost.
        self.remove(row)
            .await
            .or_else(|error| (error.code == ErrorCode::NodeUnavailable).then_some(()).ok_or(error))
    }

    pub(crate) async fn delete_by_id(self: Arc<Self>, id: SandboxId) -> Result<(), Error> {
        let Some(row) = self.store.sandbox_in_any_project(&id).await? else { return Ok(()) };
        self.delete(row).await
    }

    pub(crate) async fn remove(self: Arc<Self>, row: SandboxRow) -> Result<(), Error> {
        self.discharge(&row);
        if self.instance(&row.id).await.is_some() {
            match &self.hosts {
                Hosts::One(node, _) => node.remove(row.id.clone(), row.settings.stop).await?,
                Hosts::Many(cluster) => self.remove_afar(cluster, &row).await?,
            }
        }
        self.ledger.close(&row.project, &row.id).await?;
        self.suspensions.forget(&row.id);
        self.reserve.adjust();
        Ok(())
    }

    /// Deletes what has expired, finishes deletions and forgets old records, for ever.
    pub(crate) async fn reap(self: Arc<Self>) {
        loop {
            let pause = self.reap_once().await.unwrap_or_else(|error| {
                tracing::error!("deleting expired sandboxes: {:#}", anyhow::Error::from(error));
                Duration::from_secs(5)
            });
            let _ = tokio::time::timeout(pause, self.reaper_bell.notified()).await;
        }
    }

    /// Says how long there is until the next thing to do.
    async fn reap_once(self: &Arc<Self>) -> store::Result<Duration> {
        self.reserve.with(|| self.store.mark_expired(now())).await?;
        for row in self.store.deleted_sandboxes().await? {
            // Each has its own grace to wait out. Removing one twice at once does no harm.
            tokio::spawn(self.clone().remove(row));
        }
        self.store.forget_keys(now() - IDEMPOTENCY_KEYS_LAST).await?;
        self.store.forget_events(now() - EVENTS_LAST).await?;
        self.store.forget_deployments(now() - DEPLOYMENTS_LAST).await?;
        let until = |at: Timestamp| at.duration_since(now()).try_into().unwrap_or_default();
        Ok(self.store.next_expiry().await?.map_or(RETRY_EVERY, until).min(RETRY_EVERY))
    }
}
