//! What an instance's owner waits for between jobs: that it falls idle, is wanted, or is to be saved.
//!
//! Each of these can be dropped and begun again at any point.

use std::future::pending;
use std::pin::pin;
use std::time::{Duration, Instant};

use bytes::Bytes;
use glac_protocol::idleness::{Look, MOST_REPORTED, Report};
use glac_types::Cause;
use tokio::time::{sleep, timeout};

use super::jobs::Jobs;
use crate::room::Turn;
use crate::session::Agent;
use crate::sleep::{Reason, Usage, Verdict, instant_of};

/// How long a look may take before the user is told that the agent does not answer.
const PATIENCE: Duration = Duration::from_secs(10);

/// The slowest that memory is expected to be saved.
const SAVED_BYTES_A_SECOND: u64 = 100 << 20;

const CHECK_ROOM_EVERY: Duration = Duration::from_secs(5);

impl Jobs {
    pub async fn until_idle(&self, agent: &Agent) {
        loop {
            self.demand.until(|rules| self.idle.lock().next_look(rules, self.usage(agent))).await;
            let rules = self.demand.rules();
            if self.idle.lock().note(&rules, Instant::now(), self.usage(agent)).is_some() {
                self.demand.set_reason(Reason::Used);
                continue;
            }
            let connections = self.idle.lock().needs_connections(&rules);
            let mut look = pin!(self.look(agent, Look { connections, is_last: false }));
            let report = match timeout(PATIENCE, &mut look).await {
                Ok(report) => report,
                Err(_) => {
                    self.demand.set_reason(Reason::Mute);
                    look.await
                }
            };
            match report {
                Some(report) if self.is_idle(agent, &report) => return,
                Some(_) => {}
                None => {
                    self.demand.set_reason(Reason::Mute);
                    sleep(PATIENCE).await;
                }
            }
        }
    }

    /// Resolves when a sleeper has a cause to wake other than a request to its owner.
    pub async fn until_wanted(&self, agent: &Agent) -> Cause {
        let used_at = agent.client.uses().last_answered;
        match &*self.nap.lock() {
            Some(nap) if nap.is_over => return Cause::Recovery,
            Some(nap) if nap.seen_at.is_some() && used_at > nap.seen_at => return Cause::Input,
            _ => {}
        }
        tokio::select! {
            () = agent.client.in_use() => Cause::Input,
            () = self.place.porter().mail() => Cause::Packet,
            () = self.demand.until(|rules| self.nap.lock().as_ref()?.alarm(rules)) => Cause::Timer,
        }
    }

    /// Resolves when a paused instance that takes this much memory is to be saved. A timer that is
    /// about to wake it puts that off, unless its last wake was refused.
    pub async fn until_ripe(&self, bytes: u64, was_refused: bool) -> Turn {
        let Some(since) = self.nap.lock().as_ref().map(|nap| nap.since) else {
            return pending().await;
        };
        let room = &self.host.room;
        // A save that fails would wake it.
        while self.host.settle(&self.id, &self.mounts).await.is_err() {
            sleep(CHECK_ROOM_EVERY).await;
        }
        let turn = room.turn_to_save(instant_of(since + room.settings.save_after)).await;
        while self.host.layout.check_room().is_err() {
            sleep(CHECK_ROOM_EVERY).await;
        }
        let done_at = Instant::now() + Duration::from_secs(1 + bytes / SAVED_BYTES_A_SECOND);
        let alarm = self.nap.lock().as_ref().and_then(|nap| nap.alarm(&self.demand.rules()));
        if !was_refused && alarm.is_some_and(|alarm| alarm < done_at) {
            drop(turn);
            return pending().await;
        }
        turn
    }

    pub async fn look(&self, agent: &Agent, look: Look) -> Option<Report> {
        let mut report = agent.client.call(look).await.ok()?;
        if let Some(connections) = &mut report.connections {
            let (addresses, policy) = (self.place.addresses(), self.place.policy());
            connections.truncate(MOST_REPORTED);
            connections.retain(|it| addresses.iter().any(|own| own == it.local.ip()));
            for connection in connections {
                connection.is_accepted |= policy.public_ports.contains(&connection.local.port());
            }
        }
        Some(report)
    }

    /// Puts a look to the idle rule, and does what that says short of sleeping.
    pub fn is_idle(&self, agent: &Agent, report: &Report) -> bool {
        let reason = match self.judge(agent, report) {
            Verdict::Sleep => return true,
            Verdict::Stay(reason) => reason,
            Verdict::Announce(notice) => {
                drop(agent.client.send(notice, Bytes::new()));
                Reason::Notice
            }
        };
        self.demand.set_reason(reason);
        false
    }

    pub fn judge(&self, agent: &Agent, report: &Report) -> Verdict {
        self.idle.lock().judge(&self.demand.rules(), Instant::now(), self.usage(agent), report)
    }

    /// A key in a terminal has no claim, but is a use all the same.
    fn usage(&self, agent: &Agent) -> Usage {
        let (usage, uses) = (self.demand.usage(), agent.client.uses());
        let served_at = self.demand.rules().is_served.then(|| self.place.served_at()).flatten();
        let last_ended = usage.last_ended.max(uses.last_answered).max(served_at);
        Usage { calls: usage.calls + uses.unanswered, last_ended, ..usage }
    }
}
