//! Declaring hosts lost, and giving what they had to others.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, stream};
use glac_cluster::{Instance, Mirror, Node};
use glac_host::{Holding, Move, MoveReason, News, Reading, Tenure};
use glac_types::{Error, SandboxId, SandboxStatus};
use tokio::time::{sleep, timeout};

use super::berth::{Berth, State};
use super::homes::distinct;
use super::{Cluster, Need};
use crate::Control;
use crate::mounts::is_volume;
use crate::store::{SandboxRow, Standing};
use crate::view::limits;

const LOOK_EVERY: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// How often a host is looked for that has room for what is left over.
const OFFER_EVERY: Duration = Duration::from_secs(5);
const MOVES_AT_ONCE: usize = 16;

impl Control {
    pub(crate) fn begin_watching(self: &Arc<Self>, cluster: &Arc<Cluster>) {
        tokio::spawn(cluster.clone().sweep_stores());
        for berth in cluster.berths() {
            if berth.vacancy().is_some() {
                tokio::spawn(self.clone().empty(cluster.clone(), berth));
            } else {
                // It can report in only from now, however long it has taken to read the database.
                let State { promise, row, .. } = &mut *berth.state.lock();
                promise.renew(Tenure::now(), row.lease);
            }
        }
        let (control, cluster) = (self.clone(), cluster.clone());
        tokio::spawn(async move {
            loop {
                sleep(LOOK_EVERY).await;
                // The clock first: a control plane that was frozen past a lease has lost its own.
                let now = Tenure::now();
                if !cluster.settings.leadership.is_held() {
                    continue;
                }
                for berth in cluster.berths() {
                    if berth.state.lock().promise.revoke_if_due(now) {
                        tokio::spawn(control.clone().declare_lost(cluster.clone(), berth));
                    }
                }
            }
        });
    }

    async fn declare_lost(self: Arc<Self>, cluster: Arc<Cluster>, berth: Arc<Berth>) {
        berth.hang_up();
        let declare = async || {
            let _door = berth.door.write().await;
            if berth.state.lock().promise.is_revoked() {
                if berth.standing() != Standing::Stopped {
                    berth.rewrite(&self.store, |row| row.standing = Standing::Lost).await?;
                    tracing::warn!(
                        host = berth.node.name,
                        "it has been silent past its lease, and is lost"
                    );
                }
                cluster.raise_epoch().await?;
                berth.state.lock().is_vacant = true;
            }
            Ok::<_, Error>(())
        };
        while declare().await.is_err() {
            sleep(RETRY_AFTER).await;
        }
        cluster.changed.send_replace(());
        self.empty(cluster, berth).await;
    }

    /// Goes on for as long as the host is absent, since a sandbox may still be on its way there.
    async fn empty(self: Arc<Self>, cluster: Arc<Cluster>, berth: Arc<Berth>) {
        let (mut changes, mut settled) = (cluster.changed.subscribe(), HashSet::new());
        let is_listed = || cluster.berth(&berth.node.name).is_ok_and(|it| Arc::ptr_eq(&it, &berth));
        while berth.vacancy().is_some() && is_listed() {
            changes.mark_unchanged();
            if let Ok(mut ids) = self.store.sandboxes_on(&berth.node.name).await {
                ids.retain(|id| !settled.contains(id));
                let (control, cluster, berth) = (&self, &cluster, &berth);
                let moves = stream::iter(ids).map(|id| async move {
                    control.take_over(cluster, berth, id.clone()).await.ok().map(|()| id)
                });
                let done: Vec<_> = moves.buffer_unordered(MOVES_AT_ONCE).collect().await;
                settled.extend(done.into_iter().flatten());
            }
            let _ = timeout(OFFER_EVERY, changes.changed()).await;
        }
    }

    /// It fails if it is to be tried again.
    async fn take_over(
        self: &Arc<Self>,
        cluster: &Cluster,
        from: &Berth,
        id: SandboxId,
    ) -> Result<(), Error> {
        let Some(mirror) = cluster.mirror(&id) else { return Ok(()) };
        let turn = mirror.turn.lock().await;
        let Some((row, is_deleted)) = self.store.any_sandbox(&id).await? else { return Ok(()) };
        let door = from.door.read().await;
        let Some(reason) = from.vacancy().filter(|_| row.host == from.node.name) else {
            return Ok(());
        };
        // It uses nothing now, and is charged for nothing.
        mirror.sponsor.vacate();
        mirror
            .sponsor
            .hear(News::Reading(Reading { at: SystemTime::now(), holding: Holding::Bytes(0) }));
        let is_stateless =
            row.settings.cube.as_ref().is_some_and(|it| it.key.is_none()) && row.mounts.is_empty();
        if is_deleted || is_stateless {
            drop((door, turn));
            self.store.mark_deleted(&id).await?;
            return self.clone().remove(row).await;
        }
        if !can_leave(&row, from) {
            return Ok(());
        }
        let to = cluster.heir(&row, &mirror, false).ok_or_else(|| from.node.unavailable())?;
        self.record_move(&row, &from.node, &to, reason, cluster.epoch()).await?;
        drop(door);
        mirror.expect_on(to);
        self.deliver_in_turn(&mirror, None).await;
        Ok(())
    }

    pub(super) async fn record_move(
        &self,
        row: &SandboxRow,
        from: &Node,
        to: &Node,
        reason: MoveReason,
        epoch: u64,
    ) -> Result<(), Error> {
        let earlier = row.moved.iter().flat_map(|moved| moved.earlier.clone()).chain([from.region]);
        let how = Move {
            reason,
            from: from.name.clone(),
            to: to.name.clone(),
            epoch,
            earlier: distinct(earlier),
        };
        tracing::info!(sandbox = %row.id, "it moves from {} to {}", how.from, how.to);
        Ok(self.store.move_sandbox(&row.id, &how).await?)
    }
}

impl Cluster {
    /// The host that a sandbox should go to from the one that it is on.
    pub(super) fn heir(
        &self,
        row: &SandboxRow,
        mirror: &Arc<Mirror>,
        is_drained: bool,
    ) -> Option<Arc<Node>> {
        let (from, status) = (mirror.node(), Instance::there(mirror.clone()).status());
        let is_awake = matches!(status.status, SandboxStatus::Starting | SandboxStatus::Running);
        let vmm = self.vmm_of(&from).filter(|_| status.has_memory());
        let need = Need {
            // A drain takes nothing out of the region that it was made in.
            regions: if is_drained { vec![from.region] } else { from.region.and_next().into() },
            memory_bytes: if is_awake { limits(&row.settings).memory_bytes } else { 0 },
            vmm: vmm.as_deref(),
            keeps_its_memory: is_drained,
            needs_a_store: true,
            ..Need::default()
        };
        let to = self.place(&need).into_iter().find(|node| node.name != from.name)?;
        self.promise(&to, need.memory_bytes);
        Some(to)
    }
}

pub(super) fn can_leave(row: &SandboxRow, from: &Berth) -> bool {
    from.has_store() && !row.mounts.iter().any(is_volume)
}
