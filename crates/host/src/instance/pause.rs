//! The job that puts a running instance to sleep: cutting it off, a last look, and freezing it.

use std::time::{Duration, Instant};

use anyhow::Context;
use glac_net::Flow;
use glac_protocol::idleness::{Look, Report};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::jobs::{Jobs, Outcome};
use crate::error::internal;
use crate::guest::Guest;
use crate::session::Agent;
use crate::sleep::Nap;
use crate::stored;

/// A guest that is told to sleep does so after this long even if its agent has said nothing.
const PATIENCE_FOR_LOOK: Duration = Duration::from_secs(30);

/// It first gets up to this long to finish what it is doing, and to see off a timer that would
/// otherwise wake it at once.
const SETTLING: Duration = Duration::from_millis(1500);
const SETTLE_EVERY: Duration = Duration::from_millis(25);

impl Jobs {
    /// Unless this is `asked` for, it happens only if the guest is still idle at the last moment.
    pub async fn pause(&self, guest: Guest, asked: bool, interrupt: &CancellationToken) -> Outcome {
        let paused = async {
            let Some(nap) = self.ready_for_sleep(&guest.agent(), asked, interrupt).await? else {
                return Ok(false);
            };
            guest.freeze().await?;
            stored::write(&self.dir.nap(), &nap).await?;
            self.lie_down(nap, true);
            anyhow::Ok(true)
        };
        let paused = paused.await;
        if let Ok(true) = paused {
            return Outcome::Paused(guest);
        }
        let outcome = self.thaw(guest).await;
        match paused.with_context(|| format!("pausing {}", self.id)) {
            Ok(_) => outcome,
            Err(error) => {
                self.idle.lock().woke(Instant::now(), false);
                outcome.postponed(internal(error))
            }
        }
    }

    /// Cuts the guest off from the network, and notes all that it must be woken for.
    async fn ready_for_sleep(
        &self,
        agent: &Agent,
        asked: bool,
        interrupt: &CancellationToken,
    ) -> anyhow::Result<Option<Nap>> {
        let mut seen_at = Instant::now();
        let prepare = async {
            if asked {
                self.settle(agent, &mut seen_at).await;
            }
            agent.flush().await;
        };
        interrupt.run_until_cancelled(prepare).await;
        agent.check_room()?;
        if interrupt.is_cancelled() && !asked {
            return Ok(None);
        }
        self.place.porter().divert().await.context("diverting its packets")?;
        let last_look = timeout(PATIENCE_FOR_LOOK, self.last_look(agent, asked)).await;
        let flows = match last_look.unwrap_or(Ok(None))? {
            Some(flows) if asked || !interrupt.is_cancelled() => flows,
            None if asked => Vec::new(),
            _ => return Ok(None),
        };
        Ok(Some(Nap::new(self.idle.lock().timers(), flows, seen_at)))
    }

    async fn settle(&self, agent: &Agent, seen_at: &mut Instant) {
        let until = Instant::now() + SETTLING;
        let looks = async {
            loop {
                *seen_at = Instant::now();
                let Some(report) = self.look(agent, Look::default()).await else { return };
                self.judge(agent, &report);
                let alarm = self.idle.lock().alarm(&self.demand.rules());
                let is_calm = !report.is_busy && alarm.is_none_or(|alarm| alarm > until);
                if is_calm || Instant::now() > until {
                    return;
                }
                sleep(SETTLE_EVERY).await;
            }
        };
        let _ = timeout(PATIENCE_FOR_LOOK, looks).await;
    }

    /// Gives its connections, unless its agent fails or it should stay awake after all.
    async fn last_look(&self, agent: &Agent, asked: bool) -> anyhow::Result<Option<Vec<Flow>>> {
        let listing = self.look(agent, Look { connections: true, is_last: false }).await;
        let Some(Report { packets, connections, .. }) = listing else { return Ok(None) };
        let flows = self.place.porter().sound(connections.as_deref().unwrap_or_default()).await?;
        let last = self.look(agent, Look { connections: false, is_last: true }).await;
        let Some(last) = last else { return Ok(None) };
        // Nothing but those probes can have crossed its link in between.
        let (with_probes, last) = (last.packets, Report { packets, connections, ..last });
        if asked {
            self.judge(agent, &last);
        }
        let may_sleep = asked || self.is_idle(agent, &last);
        self.idle.lock().discount(with_probes);
        Ok(may_sleep.then_some(flows))
    }
}
