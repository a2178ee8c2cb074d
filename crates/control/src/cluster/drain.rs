//! Moving all that can leave off a host that still answers: for an operator, or for its own shutdown.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use glac_cluster::{Instance, Link};
use glac_host::{MoveReason, Tenure};
use glac_types::{DriveId, Error, ErrorCode, Host, SandboxId, SandboxStatus};

use super::Cluster;
use super::berth::Berth;
use super::takeover::can_leave;
use crate::store::Standing;
use crate::{Control, Operator, to_the_end};

/// How long a sandbox's transfers and requests have to finish before it is moved regardless.
const PATIENCE_FOR_CALLS: Duration = Duration::from_secs(30);

/// Each is stopped from the beginning of its move to its end, so few are on their way at once.
const MOVES_AT_ONCE: usize = 4;

impl Control {
    /// Answers once all that can leave has. If some could not, the first reason is the error.
    pub async fn drain_host(
        self: &Arc<Self>,
        operator: &Operator,
        name: &str,
    ) -> Result<Host, Error> {
        let (control, cluster) = (self.clone(), self.cluster_with(name)?);
        let berth = cluster.berth(name)?;
        to_the_end(async move {
            control.close(&berth).await?;
            control.move_all(&cluster, &berth, MoveReason::Drain).await
        })
        .await?;
        self.get_host(operator, name).await
    }

    /// For a host that is about to be shut down. What cannot leave now is taken over when its lease ends.
    pub(super) async fn see_off(
        self: &Arc<Self>,
        cluster: &Cluster,
        link: &Arc<Link>,
        name: &str,
        identity: &str,
    ) -> Result<(), Error> {
        let berth = cluster.berth(name)?;
        if berth.state.lock().row.identity.as_deref() != Some(identity) {
            return Err(Error::new(ErrorCode::Forbidden, "another host has this name"));
        }
        {
            let _door = berth.door.write().await;
            if berth.standing() == Standing::Lost {
                return Ok(());
            }
            berth.rewrite(&self.store, |row| row.standing = Standing::Stopped).await?;
            berth.state.lock().farewell = Some((link.clone(), true));
        }
        let moved = self.move_all(cluster, &berth, MoveReason::HostStopped).await;
        berth.state.lock().farewell = Some((link.clone(), false));
        moved
    }

    async fn close(&self, berth: &Berth) -> Result<(), Error> {
        let _door = berth.door.write().await;
        if berth.standing() == Standing::Active {
            berth.rewrite(&self.store, |row| row.standing = Standing::Draining).await?;
        }
        Ok(())
    }

    async fn move_all(
        self: &Arc<Self>,
        cluster: &Cluster,
        berth: &Berth,
        reason: MoveReason,
    ) -> Result<(), Error> {
        berth.node.set_draining(true).await?;
        let (mut tried, mut outcomes) = (HashSet::new(), Vec::new());
        // More may come meanwhile: forks, and those that had been placed already.
        loop {
            let mut ids = self.store.sandboxes_on(&berth.node.name).await?;
            ids.retain(|id| tried.insert(id.clone()));
            if ids.is_empty() {
                break;
            }
            let moves = stream::iter(ids).map(|id| self.move_away(cluster, berth, id, reason));
            outcomes.extend(moves.buffer_unordered(MOVES_AT_ONCE).collect::<Vec<_>>().await);
        }
        outcomes.push(self.move_idle_drives(cluster, berth).await);
        outcomes.into_iter().collect()
    }

    pub(super) async fn move_idle_drives(
        &self,
        cluster: &Cluster,
        berth: &Berth,
    ) -> Result<(), Error> {
        let (name, region) = (&berth.node.name, berth.node.region);
        for disk in self.store.disks_on(name).await? {
            let Some(id) = disk.parse::<DriveId>().ok().filter(|_| berth.has_store()) else {
                continue;
            };
            let to = cluster
                .heir_of(&berth.node)
                .ok()
                .filter(|to| to.region == region || berth.vacancy().is_some());
            // It is in the object store, and is taken over when it is wanted.
            let Some(to) = to else { continue };
            cluster.bring_drive(&id, &to, Some(name)).await?;
        }
        Ok(())
    }

    async fn move_away(
        self: &Arc<Self>,
        cluster: &Cluster,
        from: &Berth,
        id: SandboxId,
        reason: MoveReason,
    ) -> Result<(), Error> {
        let Some(mirror) = cluster.mirror(&id) else { return Ok(()) };
        let _ = mirror.arrival().await;
        let turn = mirror.turn.lock().await;
        let Some((row, false)) = self.store.any_sandbox(&id).await? else { return Ok(()) };
        if row.host != from.node.name
            || !can_leave(&row, from)
            || from.standing() == Standing::Active
        {
            return Ok(());
        }
        let no_heir = || {
            let message = format!(
                "{id} stays, since no other host in the region {} has an object store and the same \
                 VMM and CPU",
                from.node.region
            );
            Error::new(ErrorCode::NoCapacity, message)
        };
        let choose = || cluster.heir(&row, &mirror, true);
        let to = choose();
        // One that is being shut down stores all that it has even so.
        if to.is_none() && reason == MoveReason::Drain {
            return Err(no_heir());
        }
        mirror.is_here().then_some(()).ok_or_else(|| from.node.unavailable())?;

        let gate = mirror.close_gate(PATIENCE_FOR_CALLS).await;
        let instance = Instance::there(mirror.clone());
        let was_awake =
            matches!(instance.status().status, SandboxStatus::Starting | SandboxStatus::Running);
        let stored = from.node.hand_over(id.clone()).await;
        let to = to.filter(|to| cluster.is_open(to)).or_else(choose);
        if stored.is_ok() && to.is_none() && reason == MoveReason::HostStopped {
            // It must not wake, since what it did then would never reach the object store.
            mirror.set_away(from.node.unavailable());
            return Err(no_heir());
        }
        let moved = async {
            let (to, epoch) = (stored.and(to.ok_or_else(no_heir))?, cluster.raise_epoch().await?);
            let written = self.record_move(&row, &from.node, &to, reason, epoch).await;
            if written.is_ok() {
                mirror.expect_on(to);
            }
            // Whatever the row has come to say, the host is told that when it connects again.
            if written.is_err() || from.node.evict(id.clone()).await.is_err() {
                from.hang_up();
            }
            written
        };
        let moved = moved.await;
        self.deliver_in_turn(&mirror, None).await;
        drop((gate, turn));
        if was_awake && (moved.is_ok() || reason == MoveReason::Drain) {
            // If there is no room for it now, its next call wakes it.
            let _ = instance.running().await;
        }
        moved
    }
}

impl Cluster {
    /// Ends the lease of the host that has been seen off by this link, unless that has come back.
    pub(super) async fn release(&self, link: &Arc<Link>) {
        for berth in self.berths() {
            {
                let mut state = berth.state.lock();
                if state.farewell.take_if(|(by, _)| Arc::ptr_eq(by, link)).is_none() {
                    continue;
                }
                state.link.iter().for_each(|link| link.close());
                state.promise.release(Tenure::now());
            }
            self.once_hosts_allow(|| berth.vacancy()).await;
        }
    }
}
