//! Giving a sandbox to the host that its row names, and taking it away for good.
//!
//! A creation, a host's reconnection, a takeover and a drain all end in the same delivery, which goes
//! by the row alone and can be made again.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use glac_cluster::{Instance, Launch, Mirror, Node};
use glac_host::{Addresses, Origin, Status};
use glac_types::{Error, SandboxStatus, SnapshotId};

use super::Cluster;
use crate::Control;
use crate::refusals::no_such_sandbox;
use crate::spec::policy;
use crate::sponsor::Leave;
use crate::store::SandboxRow;

const RETRY_AFTER: Duration = Duration::from_secs(1);
const PATIENCE_FOR_FETCH: Duration = Duration::from_secs(60);

/// A sandbox that has only just been recorded.
pub struct New {
    row: SandboxRow,
    origin: Origin,
    leave: Leave,
}

impl Cluster {
    /// Waits a while for the sandboxes that are starting from a snapshot.
    pub async fn until_fetched(&self, id: &SnapshotId) {
        let alone = self.snapshots.get(id.as_str()).write_owned();
        drop(tokio::time::timeout(PATIENCE_FOR_FETCH, alone).await);
    }
}

impl Control {
    /// A new one is delivered meanwhile, and any other when its host connects.
    pub(crate) fn launch_afar(
        self: &Arc<Self>,
        cluster: &Cluster,
        row: &SandboxRow,
        origin: Option<Origin>,
        leave: Leave,
    ) -> Instance {
        let is_member = row.settings.is_on_project_network();
        let address =
            is_member.then(|| cluster.directory.lock().address(row.id.as_str()).ok()).flatten();
        let addresses = Addresses { ipv4: address.unwrap_or(Ipv4Addr::UNSPECIFIED), ipv6: None };
        let status = Status::remembered(self.ledger.state(&row.project, &row.id), addresses);
        let is_running = status.status == SandboxStatus::Running;
        let mirror = Arc::new(Mirror::new(
            row.id.clone(),
            cluster.node(&row.host),
            leave.sponsor.clone(),
            status,
        ));
        mirror.set_policy(policy(&row.project, &row.settings));
        cluster.mirrors.write().insert(row.id.clone(), mirror.clone());
        match origin {
            Some(origin) => {
                mirror.expect();
                if let Origin::Snapshot(id) = &origin {
                    let held = cluster.snapshots.get(id.as_str()).try_read_owned();
                    let instance = Instance::there(mirror.clone());
                    tokio::spawn(async move {
                        instance.wait_for(|now| now.status != SandboxStatus::Starting).await;
                        drop(held);
                    });
                }
                tokio::spawn(
                    self.clone()
                        .deliver(mirror.clone(), Some(New { row: row.clone(), origin, leave })),
                );
            }
            None => {
                // Until its host says otherwise, or a plan's limit could be passed meanwhile.
                is_running.then(|| leave.sponsor.occupy());
                // If it cannot have an address, its delivery says so.
                let _ = cluster.list(row);
            }
        }
        Instance::there(mirror)
    }

    pub(super) fn deliver(
        self: Arc<Self>,
        mirror: Arc<Mirror>,
        new: Option<New>,
    ) -> BoxFuture<'static, ()> {
        async move {
            let _turn = mirror.turn.lock().await;
            if !mirror.is_here() && !mirror.is_removed() {
                self.deliver_in_turn(&mirror, new).await;
            }
        }
        .boxed()
    }

    /// If it fails though the host is connected, it is tried again.
    pub(super) async fn deliver_in_turn(self: &Arc<Self>, mirror: &Arc<Mirror>, new: Option<New>) {
        let Err(error) = self.try_to_deliver(mirror, new).await else { return };
        let node = mirror.node();
        mirror.set_away(if error.retryable { error.clone() } else { node.unavailable() });
        if node.is_connected() {
            tracing::warn!(sandbox = %mirror.id, host = node.name, "launching it: {error}");
            let (control, mirror) = (self.clone(), mirror.clone());
            tokio::spawn(async move {
                tokio::time::sleep(RETRY_AFTER).await;
                control.deliver(mirror, None).await;
            });
        }
    }

    async fn try_to_deliver(&self, mirror: &Mirror, new: Option<New>) -> Result<(), Error> {
        let cluster = self.hosts.cluster().expect("only a cluster has mirrors");
        let (row, origin, leave, is_deleted) = match new {
            Some(New { row, origin, leave }) => (row, origin, Some(leave), false),
            None => {
                let _turn = cluster.rereading.acquire().await;
                let found = self.store.any_sandbox(&mirror.id).await?;
                let (row, is_deleted) = found.ok_or_else(|| no_such_sandbox(mirror.id.as_str()))?;
                let origin = self.origin_of(&row).await;
                (row, origin, None, is_deleted)
            }
        };
        let node = cluster.node(&row.host);
        if !Arc::ptr_eq(&node, &mirror.node()) {
            mirror.expect_on(node.clone());
        }
        let link = node.open_link().ok_or_else(|| node.unavailable())?;
        if let Some(moved) = &row.moved {
            node.enter_epoch(moved.epoch).await?;
        }
        if !is_deleted {
            cluster.bring_mounts(&row, &node).await?;
        }
        let launch = Launch {
            address: cluster.publish(&row).await?,
            spec: self.spec(&row).await,
            ticket: leave.as_ref().and_then(|it| Some(it.ticket.as_ref()?.first.0)),
            is_to_carry_on: leave.is_none() && !is_deleted,
            moved: row.moved,
            origin,
        };
        node.launch(launch.into()).await?;
        mirror.settle(link);
        Ok(())
    }

    /// Removes a deleted sandbox from its host or, in the absence of that, from the object stores.
    pub(crate) async fn remove_afar(
        &self,
        cluster: &Cluster,
        row: &SandboxRow,
    ) -> Result<(), Error> {
        let Some(mirror) = cluster.mirror(&row.id) else { return Ok(()) };
        let is_vacant = cluster.berth(&mirror.node().name).is_ok_and(|it| it.vacancy().is_some());
        let arrival = if is_vacant { Ok(()) } else { mirror.arrival().await };
        let _turn = mirror.turn.lock().await;
        if mirror.is_removed() {
            return Ok(());
        }
        let node = mirror.node();
        if mirror.is_here() {
            node.remove(row.id.clone(), row.settings.stop).await?;
        } else {
            let berth = cluster.berth(&node.name).ok().filter(|berth| berth.vacancy().is_some());
            let berth = berth.ok_or_else(|| arrival.err().unwrap_or_else(|| node.unavailable()))?;
            if berth.has_store() {
                self.erase_in_its_place(cluster, row, &node).await?;
            }
            // It may be coming back just now, and must then be told that it no longer has this.
            berth.hang_up();
        }
        mirror.set_removed();
        mirror.sponsor.vacate();
        cluster.mirrors.write().remove(&row.id);
        cluster.unlist(row.id.as_str()).await;
        cluster.garbage.notify_one();
        Ok(())
    }

    async fn erase_in_its_place(
        &self,
        cluster: &Cluster,
        row: &SandboxRow,
        absent: &Node,
    ) -> Result<(), Error> {
        let other = cluster.heir_of(absent)?;
        let mut regions = row.moved.as_ref().map(|moved| moved.earlier.clone()).unwrap_or_default();
        regions.push(absent.region);
        other.erase_for_another(row.id.clone(), self.mounts_for_host(row).await, regions).await
    }
}
